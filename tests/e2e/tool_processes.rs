//! However a call ends, nothing that the tool started goes on.

use std::fs::{self, File};

use rustix::process::Signal;

use crate::support::*;

/// Starts a child, an orphan and an orphan in a session of its own, which all ignore polite signals.
/// They share a lock on the file `alive`, which is free only when every one of them has gone.
const FAMILY: &str = "trap '' TERM INT HUP; exec 9>alive; flock 9
sleep 600 &
(sleep 600 &)
(setsid sh -c 'touch started; exec sleep 600' &)
until [ -e started ]; do sleep 0.01; done";

fn scene(options: &str, then: &str) -> Scene {
    let s = Scene::for_tools();
    s.tool(options, &format!("{FAMILY}\n{then}"));
    s.plan([s.job("a").with("limits.time", "1h"), s.probe("next", [s.pay()])]);
    s
}

fn started(s: &Scene) -> Process {
    let process = s.spawn("--json run plan.json");
    until("the tool has started its children", || s.dir.join("started").exists());
    assert!(!all_gone(s));
    process
}

fn all_gone(s: &Scene) -> bool {
    File::open(s.dir.join("alive")).unwrap().try_lock().is_ok()
}

#[track_caller]
fn assert_ended_in_doubt(s: &Scene, run: &Run) {
    until("the tool's processes have gone", || all_gone(s));
    assert_eq!((run.effects("a"), s.calls(), s.server.count("/pay")), (vec!["unknown"], 1, 0));
}

#[test]
fn what_a_tool_leaves_running_is_killed_when_it_exits() {
    let s = scene("", "printf done");
    assert_eq!(s.run(0).output("a")["stdout"], "done");
    assert!(all_gone(&s));
}

#[test]
fn the_tools_time_limit_ends_the_tree() {
    let s = scene("--timeout 2s", "wait");
    assert_ended_in_doubt(&s, &s.run(3));
}

#[test]
fn the_steps_time_limit_ends_the_tree() {
    let s = scene("", "wait");
    s.plan([s.job("a").with("limits.time", "2s")]);
    assert_ended_in_doubt(&s, &s.run(3));
}

#[test]
fn cancel_ends_the_tree() {
    let s = scene("", "wait");
    let process = started(&s);
    s.exits(0, &format!("cancel {}", s.only_run()));
    let run = process.finish().report();
    assert_ne!(run.status(), "succeeded");
    assert_ended_in_doubt(&s, &run);
}

#[test]
fn a_dead_worker_ends_the_tree() {
    let s = scene("", "wait");
    started(&s).kill();
    until("the tool's processes have gone", || all_gone(&s));
    let run = s.work(&s.only_run());
    assert_eq!(run.status(), "in-doubt");
    assert_ended_in_doubt(&s, &run);
}

#[test]
fn ctrl_c_lets_the_tool_finish() {
    let s = scene("", "until [ -e go ]; do sleep 0.01; done; printf done");
    let process = started(&s);
    process.signal(Signal::INT);
    assert_eq!(s.show(&s.only_run()).status(), "running");
    fs::write(s.dir.join("go"), "").unwrap();
    process.exits(130);
    assert_eq!((&s.run(0).output("a")["stdout"], s.calls()), (&json!("done"), 1));
}
