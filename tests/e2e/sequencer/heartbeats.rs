//! Many heartbeats, killed heartbeats, the keeper and delays.

use std::fs;
use std::os::unix::process::CommandExt;

use rustix::process::{Pid, Signal, kill_process_group};

use super::desk::*;
use crate::support::*;

#[test]
fn sixty_four_heartbeats_launch_each_step_once() {
    let d = Desk::new(plan(&["a", "b", "c"]));
    d.on("a", HOLD);
    let heartbeats: Vec<_> = (0..64).map(|_| Process::spawn(d.heartbeat("--json"))).collect();
    d.await_hold();
    assert_eq!(d.keepers().len(), 1);
    d.release();
    for heartbeat in heartbeats {
        let standing = heartbeat.exits(0).json();
        assert_eq!((&standing["status"], &standing["stale"]), (&json!("done"), &json!(false)));
    }
    d.assert_done("a b c");
    assert_eq!(d.runs().len(), 1);
    d.await_no_keeper();
}

#[test]
fn the_work_outlives_a_killed_check() {
    let d = Desk::new(plan(&["a", "b"]));
    d.on("a", HOLD);
    let mut command = d.heartbeat("");
    command.process_group(0);
    let check = Process::spawn(command);
    d.await_hold();
    kill_process_group(Pid::from_raw(check.pid() as i32).unwrap(), Signal::KILL).unwrap();
    // This also reads its stdout and stderr to their ends, which nothing else may hold open.
    assert_eq!(check.finish().code, None);
    d.release();
    d.await_no_keeper();
    d.assert_done("a b");
}

#[test]
fn a_check_from_within_a_step_does_not_wait_for_itself() {
    let d = Desk::new(plan(&["a", "b"]));
    let (home, binary) = (d.home.display(), env!("CARGO_BIN_EXE_stepwell"));
    d.on("a", &format!("STEPWELL_HOME='{home}' STEP_AGENT_CMD=./agent '{binary}' --json check >inner"));
    d.check();
    d.assert_done("a b");
    assert!(d.read("inner").contains(r#""status":"running""#));
}

#[test]
fn short_delays_are_waited_through() {
    let d = Desk::new(plan(&["a", "b", "c"]).with("stepDelayMinutes", 0.002));
    d.on("b", "rm on/b; exit 1");
    d.check();
    d.assert_done("a b b c");
    let run = d.show(&d.only_run());
    let is_delay = |step: &Value| step["id"].as_str().unwrap().starts_with("delay-");
    assert_eq!(
        Vec::from_iter(run.0["steps"].as_array().unwrap().iter().map(is_delay)),
        [false, true, false, true, false]
    );
}

#[test]
fn a_long_delay_is_a_timer_that_outlives_the_keeper() {
    for (first, launches) in [("", "a b c"), ("rm on/a; exit 1", "a a b c")] {
        let d = Desk::new(plan(&["a", "b"]).with("stepDelayMinutes", 60));
        d.on("a", first);
        let due = || Process::spawn(d.heartbeat("--json")).exits(0).json()["due_at"].take();
        let before = due();
        assert!(before.is_string());
        assert_eq!((d.keepers().len(), d.launches().as_str()), (1, "a"));
        d.kill_keeper();
        d.await_no_keeper();
        assert_eq!(due(), before);
        d.edit(|state| appended(state, "c"));
        d.check().mentions("The next step is due at");
        assert_eq!((d.keepers().len(), d.launches().as_str()), (1, "a"));

        d.edit(|state| state.with("stepDelayMinutes", 0));
        d.await_no_keeper();
        d.assert_done(launches);
    }
}

#[test]
fn the_keeper_ends_when_its_home_is_gone() {
    let d = Desk::new(plan(&["a", "b"]).with("stepDelayMinutes", 60));
    d.check();
    assert_eq!(d.keepers().len(), 1);
    fs::remove_dir_all(&d.home).unwrap();
    d.await_no_keeper();
    assert_eq!(d.launches(), "a");
}
