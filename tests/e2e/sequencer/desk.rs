//! A scene with a state file and an agent.

use std::fs::{self, Permissions};
use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

/// Records its prompt, whose last line is the instruction, and then runs the file in `on/` of that name.
const AGENT: &str = r#"#!/bin/sh
printf '%s\0' "$1" >>prompts
word=$(printf '%s\n' "$1" | tail -n 1)
echo "did $word"
[ ! -f "on/$word" ] || . "./on/$word"
"#;

/// Keeps the agent in its step until [`Desk::release`].
pub const HOLD: &str = "touch held; until [ -e released ]; do sleep 0.02; done";

pub struct Desk(Scene);

/// A plan whose steps each have their id as their instruction.
pub fn plan(ids: &[&str]) -> Value {
    let empty = json!({"plan": {"steps": {}}, "stepQueue": [], "currentStep": 0, "stepRuns": {}, "stepDelayMinutes": 0, "status": "IN_PROGRESS"});
    ids.iter().fold(empty, |state, id| appended(state, id))
}

pub fn appended(mut state: Value, id: &str) -> Value {
    state["plan"]["steps"][id] = json!({"title": "A step", "instruction": id});
    state["stepQueue"].as_array_mut().unwrap().push(id.into());
    state
}

impl Desk {
    /// The agent is registered, and the policy allows it.
    pub fn new(state: Value) -> Self {
        let desk = Self::unregistered(state);
        desk.exits(0, "tool add agent -- ./agent");
        desk
    }

    pub fn unregistered(state: Value) -> Self {
        let desk = Self(Scene::new());
        desk.policy("[allow]\ntools = [{ name = 'agent', resend = 'always' }]\n");
        desk.executable("agent", AGENT);
        desk.save(&state);
        desk
    }

    pub fn executable(&self, name: &str, text: &str) {
        self.write(name, text);
        fs::set_permissions(self.dir.join(name), Permissions::from_mode(0o755)).unwrap();
    }

    pub fn on(&self, instruction: &str, code: &str) {
        self.write(&format!("on/{instruction}"), code);
    }

    pub fn state(&self) -> Value {
        serde_json::from_str(&self.read("state.json")).unwrap()
    }

    pub fn save(&self, state: &Value) {
        self.write("draft.json", format!("{state:#}"));
        fs::rename(self.dir.join("draft.json"), self.dir.join("state.json")).unwrap();
    }

    pub fn edit(&self, change: impl FnOnce(Value) -> Value) {
        self.save(&change(self.state()));
    }

    pub fn heartbeat(&self, options: &str) -> Command {
        let mut command = self.command(&format!("check {options}"));
        command
            .env("STEP_AGENT_CMD", self.dir.join("agent"))
            .env_remove("STEP_RUNNER")
            .env_remove("STEP_MAX_RETRIES");
        command
    }

    #[track_caller]
    pub fn check(&self) -> Outcome {
        self.check_with(0, &[])
    }

    #[track_caller]
    pub fn check_with(&self, code: i32, variables: &[(&str, &str)]) -> Outcome {
        let mut command = self.heartbeat("state.json");
        command.envs(variables.iter().copied());
        Process::spawn(command).exits(code)
    }

    /// Starts a heartbeat, and returns once the agent has reached [`HOLD`].
    pub fn check_until_held(&self) -> Process {
        let process = Process::spawn(self.heartbeat(""));
        self.await_hold();
        process
    }

    pub fn await_hold(&self) {
        until("the agent is at work", || self.dir.join("held").exists());
    }

    pub fn release(&self) {
        self.write("released", "");
    }

    pub fn prompts(&self) -> Vec<String> {
        let all = fs::read_to_string(self.dir.join("prompts")).unwrap_or_default();
        all.split_terminator('\0').map(str::to_owned).collect()
    }

    /// The instruction of each launch of the agent, with spaces between.
    pub fn launches(&self) -> String {
        self.prompts().iter().map(|prompt| prompt.lines().last().unwrap()).collect::<Vec<_>>().join(" ")
    }

    pub fn blockers(&self) -> Vec<String> {
        serde_json::from_value::<Option<_>>(self.state()["blockers"].take()).unwrap().unwrap_or_default()
    }

    /// Runs the command of the only blocker that begins with `start`.
    #[track_caller]
    pub fn follow_blocker(&self, start: &str) {
        let [blocker] = self.blockers().try_into().expect("one blocker");
        let mut commands = blocker.split('`').filter_map(|quoted| quoted.strip_prefix("stepwell "));
        self.exits(0, commands.find(|command| command.starts_with(start)).expect("such a command"));
    }

    #[track_caller]
    pub fn assert_done(&self, launches: &str) {
        let state = self.state();
        assert_eq!((self.launches().as_str(), &state["status"]), (launches, &json!("DONE")));
        assert_eq!(state["currentStep"], state["stepQueue"].as_array().unwrap().len());
    }

    /// The keepers of this scene's home: each has its lock there as its stdout.
    pub fn keepers(&self) -> Vec<Pid> {
        let keeper = |process: fs::DirEntry| {
            let is_ours =
                process.path().join("fd/1").read_link().ok()?.starts_with(self.home.join("sequences"));
            Pid::from_raw(process.file_name().to_str()?.parse().ok()?).filter(|_| is_ours)
        };
        fs::read_dir("/proc").unwrap().filter_map(|process| keeper(process.ok()?)).collect()
    }

    pub fn await_no_keeper(&self) {
        until("the keeper has ended", || self.keepers().is_empty());
    }

    pub fn kill_keeper(&self) {
        for keeper in self.keepers() {
            let _may_have_ended = kill_process(keeper, Signal::KILL);
        }
    }
}

impl Deref for Desk {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.0
    }
}

impl Drop for Desk {
    /// Every test also shows that no keeper outlives its file.
    fn drop(&mut self) {
        let _may_be_gone = fs::remove_file(self.dir.join("state.json"));
        if std::thread::panicking() { self.kill_keeper() } else { self.await_no_keeper() }
    }
}
