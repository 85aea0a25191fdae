//! `stepwell check`: the heartbeat of a state file, and the detached process that does its work.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use clap::Args;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use stepwell::{Code, Error, Phase, Result, Sequencer, Standing, Variables};

use super::output::{count, one_line};
use super::{Exit, Session, fault};

/// A longer delay is left to the keeper alone.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_secs(10);
/// The pause between looks doubles from the first of these to the second.
const LOOK_EVERY: [Duration; 2] = [Duration::from_millis(10), Duration::from_millis(250)];
/// So that something which kills every keeper does not keep a heartbeat for ever.
const MAX_KEEPERS: u32 = 8;

#[derive(Args)]
pub struct CheckArgs {
    /// A state file of agent-step-sequencer
    #[arg(default_value = "state.json")]
    state: PathBuf,
    /// Start again from the first step, whatever has run
    #[arg(long)]
    new: bool,
    /// Be the keeper. Stdout is its lock.
    #[arg(long, hide = true, conflicts_with = "new")]
    keep: bool,
}

impl Session {
    pub(super) async fn check(&self, args: CheckArgs) -> Result<Exit> {
        let standing = match self.home()?.sequencer(&args.state)? {
            Some(sequencer) if args.keep => return sequencer.keep().await.map(|()| Exit::Done),
            Some(sequencer) => self.beat(&sequencer, args.new).await?,
            None => None,
        };
        let name = one_line(&args.state.to_string_lossy());
        match standing {
            _ if args.keep => {}
            Some(standing) => self.output.result(&standing, || describe(&name, &standing))?,
            None => self.output.result(&json!({ "status": "absent" }), || {
                format!("There is no {name}, so there is nothing to do.")
            })?,
        }
        Ok(Exit::Done)
    }

    /// Sees that the work has a keeper, and waits for it. This process itself runs no step.
    async fn beat(&self, sequencer: &Sequencer, new: bool) -> Result<Option<Standing>> {
        let variables = Variables::from_environment();
        let Some(first) = sequencer.beat(&variables, new).await? else { return Ok(None) };
        // An agent that calls this from within its step would wait for itself.
        if first.phase == Phase::AtRest || sequencer.is_within_step() {
            return Ok(Some(first));
        }
        let (mut keepers, mut pause) = (0, LOOK_EVERY[0]);
        let last = loop {
            let standing = match sequencer.vacant_post()? {
                Some(mut post) => {
                    let standing = sequencer.refresh().await?;
                    if standing.as_ref().is_some_and(|standing| standing.phase != Phase::AtRest) {
                        if keepers > 0 {
                            last_words(&mut post, keepers)?;
                        }
                        self.start_keeper(sequencer, post)
                            .map_err(|cause| fault(cause).at("cannot start the keeper"))?;
                        keepers += 1;
                    }
                    Some(standing)
                }
                None if is_far(sequencer.phase().await?) => Some(sequencer.refresh().await?),
                None => None,
            };
            let is_over = |standing: &Standing| standing.phase == Phase::AtRest || is_far(standing.phase);
            if let Some(last) = standing.filter(|standing| standing.as_ref().is_none_or(is_over)) {
                break last;
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LOOK_EVERY[1]);
        };
        // The agent's executable may have changed meanwhile.
        if last.as_ref().is_some_and(|last| !last.blockers.is_empty()) {
            sequencer.verify(&variables).await?;
        }
        Ok(last.map(|last| Standing { stale: first.stale || last.stale, ..last }))
    }

    /// The lock passes to the keeper with its stdout, so there is no moment at which a second could start.
    fn start_keeper(&self, sequencer: &Sequencer, post: File) -> io::Result<()> {
        post.set_len(0)?;
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(["--json", "--namespace", sequencer.namespace(), "check", "--keep"])
            .arg(sequencer.path());
        command.env("STEPWELL_HOME", self.home().map_err(io::Error::other)?.home_path()).current_dir("/");
        command.stdin(Stdio::null()).stderr(post.try_clone()?).stdout(post);
        // SAFETY: `detach` makes only async-signal-safe calls.
        unsafe { command.pre_exec(detach) };
        command.status().map(drop)
    }
}

/// Leaves the caller's session, its tree of processes and its descriptors: whatever ends it, or waits for it, misses this.
fn detach() -> io::Result<()> {
    rustix::process::setsid()?;
    // SAFETY: system calls that take no memory, in a process that has one thread.
    unsafe {
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC);
        match libc::fork() {
            ..0 => Err(io::Error::last_os_error()),
            0 => Ok(()),
            _ => libc::_exit(0),
        }
    }
}

/// A keeper has ended with work left. Unless it was killed, its output says why.
fn last_words(post: &mut File, keepers: u32) -> Result<()> {
    let mut bytes = Vec::new();
    post.read_to_end(&mut bytes).map_err(fault)?;
    let said = serde_json::from_slice(&bytes)
        .and_then(|mut said: serde_json::Value| serde_json::from_value(said["error"].take()));
    match said {
        // The file has been mended since, or it could not have been read just now.
        Ok(Error { code: Code::StateInvalid, .. }) | Err(_) if keepers < MAX_KEEPERS => Ok(()),
        Ok(error) => Err(error),
        Err(_) => Err(Error::new(
            Code::Internal,
            format!("the keeper died {keepers} times: {:.2000}", String::from_utf8_lossy(&bytes)),
        )
        .hint("nothing is lost; the next heartbeat goes on")),
    }
}

fn is_far(phase: Phase) -> bool {
    matches!(phase, Phase::Due(at) if at.duration_since(Timestamp::now()) > LONGEST_WAIT)
}

fn describe(name: &str, standing: &Standing) -> String {
    let run = standing.run.as_ref().map(|run| format!(" (run {run})")).unwrap_or_default();
    let mut lines =
        vec![format!("{name}: {} of {} done{run}.", standing.done, count(standing.steps, "step"))];
    lines.extend(standing.stale.then(|| {
        format!("{name} was an older copy. Nothing was run again; `stepwell check --new {name}` would start from the first step.")
    }));
    lines.extend(standing.blockers.iter().map(|blocker| format!("Blocked: {}", one_line(blocker))));
    lines.extend(standing.due_at.map(|at| format!("The next step is due at {at:.0}, and starts by itself.")));
    lines.join("\n")
}
