//! The environment picks no code, and the agent gets none of it unasked.

use super::desk::*;
use crate::support::*;

/// Runs the command with which a refusal ends.
#[track_caller]
fn register_as_told(d: &Desk, refusal: &Outcome) {
    let (_, line) = refusal.stderr.trim_end().rsplit_once(": stepwell ").unwrap();
    let mut command = d.command("");
    command.args(shlex::split(line).unwrap());
    Process::spawn(command).exits(0);
}

#[test]
fn a_wrong_variable_exits_2_and_changes_nothing() {
    let d = Desk::new(plan(&["a"]));
    let before = d.read("state.json");
    for (name, value, cause) in [
        ("STEP_AGENT_CMD", " ", "STEP_AGENT_CMD is not set"),
        ("STEP_AGENT_CMD", "no-such-agent --message", "not found on PATH"),
        ("STEP_AGENT_CMD", "/bin/sh agent", "cannot be a shell"),
        ("STEP_AGENT_CMD", "./agent -c", "`-c`"),
        ("STEP_AGENT_CMD", "./agent -e", "`-e`"),
        ("STEP_AGENT_CMD", "./agent --other", "stepwell tool add agent"),
        ("STEP_AGENT_CMD", "echo", "stepwell tool add agent -- /"),
        ("STEP_MAX_RETRIES", "many", "STEP_MAX_RETRIES"),
        ("STEP_RUNNER", "unknown", "STEP_RUNNER"),
    ] {
        d.check_with(2, &[(name, value)]).mentions(cause);
    }
    assert_eq!((d.read("state.json"), d.launches(), d.runs().len()), (before, String::new(), 0));
}

#[test]
fn a_refusal_gives_the_exact_command_that_registers_the_agent() {
    let d = Desk::unregistered(plan(&["a"]));
    register_as_told(&d, &d.check_with(2, &[]));
    let search_path = format!("{}:/usr/bin:/bin", d.dir.display());
    d.check_with(0, &[("STEP_AGENT_CMD", "agent"), ("PATH", &search_path)]);
    d.assert_done("a");

    d.edit(|state| appended(state, "b"));
    let other = [("STEP_AGENT_CMD", "./agent  it's")];
    register_as_told(&d, &d.check_with(2, &other));
    d.check_with(0, &other);
    d.assert_done("a it's");
}

#[test]
fn a_changed_executable_stops_the_plan_until_it_is_registered_again() {
    let d = Desk::new(plan(&["a", "b"]));
    d.on("a", "cp -p agent next; echo '# new' >>next; mv next agent");
    d.check_with(2, &[]).mentions("tool-changed");
    assert!(d.blockers()[0].contains("stepwell tool add agent"));
    let refusal = d.check_with(2, &[]);
    assert_eq!(d.launches(), "a");
    register_as_told(&d, refusal.mentions("has changed"));
    d.check();
    d.assert_done("a b");
    assert_eq!(d.blockers().len(), 0);
}

#[test]
fn a_runner_is_a_registered_module_and_never_a_path() {
    let d = Desk::new(plan(&["a"]));
    for path in ["./agent", &component("noop"), "runner.py"] {
        d.check_with(2, &[("STEP_RUNNER", path)]).mentions("STEP_RUNNER");
    }
    let digest = d.add(&component("noop"), "echo");
    for (runner, id) in [("echo", "a"), (&digest, "b")] {
        d.save(&plan(&[id]).with(&format!("plan.steps.{id}.instruction"), "do it"));
        d.check_with(0, &[("STEP_RUNNER", runner)]);
        d.assert_done("");
        let input: Value =
            serde_json::from_str(d.state()["stepRuns"][id]["stdout"].as_str().unwrap()).unwrap();
        assert_eq!(input, json!({"id": id, "instruction": "do it", "tries": 0, "last_error": null}));
    }
}

#[test]
fn the_agent_gets_only_the_variables_registered_for_it() {
    let d = Desk::unregistered(plan(&["a"]));
    d.exits(0, "tool add agent --env WANTED -- ./agent");
    d.on("a", "env >seen");
    d.check_with(0, &[("WANTED", "yes"), ("CLOUD_KEY", "private")]);
    let seen = d.read("seen");
    assert!(seen.contains("WANTED=yes"));
    assert!(["CLOUD_KEY", "STEP_AGENT_CMD", "STEPWELL_HOME"].iter().all(|name| !seen.contains(name)));
}
