//! Approvals, the PIN, tokens, halts, the audit log, retention and metrics.

mod approvals;
mod audit;
mod compare;
mod example;
mod guarded;
mod halts;
mod held_effects;
mod metrics;
mod pin;
mod policy;
mod remember;
mod retention;
mod step_approvals;
mod tokens;
mod typist;

use rusqlite::Connection;

use crate::support::*;

const PIN: &str = "correct horse";

fn set_pin(s: &Scene) {
    s.feeds(0, "pin set --pin-stdin", &format!("{PIN}\n"));
}

#[track_caller]
fn with_pin(s: &Scene, code: i32, line: &str) -> Outcome {
    s.feeds(code, &format!("--pin-stdin {line}"), &format!("{PIN}\n"))
}

/// A scene in which every grant needs approval.
fn without_policy() -> Scene {
    let s = Scene::new();
    s.policy("");
    s
}

/// Starts a new run of the plan, works until it needs a person, and gives its id.
#[track_caller]
fn parked(s: &Scene) -> String {
    let run = s.exits(3, "--json run plan.json --new").report();
    assert_eq!(run.status(), "awaiting-approval");
    run.id().to_owned()
}

/// The one thing that a run waits for.
#[track_caller]
fn only_wait(run: &Run) -> &Value {
    assert_eq!(run.waits(), ["approval"]);
    &run.0["waiting_on"][0]
}

#[track_caller]
fn wait_id(run: &Run) -> &str {
    only_wait(run)["id"].as_str().unwrap()
}

#[track_caller]
fn approve(s: &Scene, run: &str) -> Run {
    s.exits(0, &format!("approve {run}"));
    s.work(run)
}

/// A step whose every effect needs approval.
fn held(step: Value) -> Value {
    step.with("grants.http.0.approve", true)
}

fn undo(s: &Scene) -> Value {
    json!({"module": "probe", "input": [s.post("/refund", "")], "grants": {"http": s.grant("/")}})
}

fn audit_log(s: &Scene) -> Vec<Value> {
    s.exits(0, "audit export").stdout.lines().map(|line| line.parse().unwrap()).collect()
}

fn entries(s: &Scene, action: &str) -> Vec<Value> {
    audit_log(s).into_iter().filter(|entry| entry["action"] == action).collect()
}

fn ledger(s: &Scene) -> Connection {
    Connection::open(s.ledger()).unwrap()
}

fn policy_text(s: &Scene) -> String {
    std::fs::read_to_string(s.home.join("policy.toml")).unwrap()
}
