//! An agent that changes its plan is obeyed.

use super::desk::*;
use crate::support::*;

/// `a` is done, and `b` is at its retry cap.
fn blocked() -> Desk {
    let d = Desk::new(plan(&["a", "b", "c"]));
    d.on("b", "exit 1");
    d.check();
    assert_eq!((d.launches().as_str(), d.blockers().len()), ("a b b b", 1));
    d
}

#[test]
fn edits_made_during_a_step_hold_for_the_next() {
    let d = Desk::new(plan(&["a", "b", "c", "d", "e"]));
    d.on("a", HOLD);
    let check = d.check_until_held();
    d.edit(|state| {
        let state = state.with("stepQueue", json!(["a", "e", "b", "c"])).with("stepRuns.c.status", "DONE");
        appended(state, "f").with("plan.steps.b.instruction", "better").with("artifacts", json!(["x"]))
    });
    let second = Process::spawn(d.heartbeat(""));
    until("the second heartbeat has written", || d.state()["stepRuns"]["c"]["status"] == "DONE");
    d.release();
    check.exits(0);
    second.exits(0);
    d.assert_done("a e better f");
    assert_eq!((d.runs().len(), &d.state()["artifacts"]), (1, &json!(["x"])));
}

#[test]
fn a_blocked_step_that_is_edited_starts_afresh() {
    let d = blocked();
    d.edit(|state| state.with("plan.steps.b.instruction", "better"));
    d.check();
    d.assert_done("a b b b better c");
    assert_eq!((d.prompts()[4].as_str(), d.blockers().len(), d.runs().len()), ("better", 0, 1));
    assert_eq!(d.state()["stepRuns"]["b"]["tries"], 1);
}

#[test]
fn a_blocked_step_can_be_marked_done_passed_over_removed_or_reset() {
    for (field, value, launches) in [
        ("stepRuns.b.status", json!("DONE"), "a b b b c"),
        ("currentStep", json!(2), "a b b b c"),
        ("stepQueue", json!(["a", "c"]), "a b b b c"),
        ("status", json!("DONE"), "a b b b"),
        ("stepRuns.b.tries", json!(0), "a b b b b c"),
        ("stepRuns.b.status", json!("PENDING"), "a b b b b c"),
    ] {
        let d = blocked();
        d.on("b", "");
        d.edit(|state| state.with(field, value));
        d.check();
        d.assert_done(launches);
        assert_eq!((d.blockers().len(), d.show(&d.only_run()).status()), (0, "succeeded"));
    }
}

#[test]
fn other_edits_give_a_blocked_step_no_more_tries() {
    let d = blocked();
    d.edit(|state| {
        appended(appended(state, "d"), "first").with("stepQueue", json!(["first", "a", "b", "c", "d"]))
    });
    d.check().mentions("b: max retries (3) exceeded");
    assert_eq!((d.launches().as_str(), &d.state()["currentStep"]), ("a b b b first", &json!(2)));
}

#[test]
fn a_step_appended_to_a_finished_plan_runs_alone() {
    let d = Desk::new(plan(&["a"]));
    d.check();
    d.edit(|state| appended(state, "b"));
    d.check();
    d.assert_done("a b");
    d.exits(0, &format!("delete {}", d.only_run()));
    d.edit(|state| appended(state, "c"));
    d.check();
    d.assert_done("a b c");
}

#[test]
fn a_plan_whose_only_step_is_marked_done_can_still_grow() {
    let d = Desk::new(plan(&["a"]));
    d.on("a", "exit 1");
    d.check();
    d.edit(|state| state.with("stepRuns.a.status", "DONE"));
    d.check();
    d.assert_done("a a a");
    d.edit(|state| appended(state, "b"));
    d.check();
    d.assert_done("a a a b");
}

#[test]
fn a_finished_step_runs_again_only_if_changed_and_reopened() {
    let d = Desk::new(plan(&["a", "b", "c"]));
    d.check();
    d.edit(|state| state.with("plan.steps.a.instruction", "reworded"));
    d.check();
    d.assert_done("a b c");
    d.edit(|state| {
        let state = state.with("plan.steps.b.instruction", "again").with("stepRuns.b.status", "PENDING");
        state.with("currentStep", 1).with("status", "IN_PROGRESS")
    });
    d.check();
    d.assert_done("a b c again");
}

#[test]
fn an_edit_can_be_taken_back() {
    let d = blocked();
    d.on("worse", "exit 1");
    d.edit(|state| state.with("plan.steps.b.instruction", "worse"));
    d.check();
    d.on("b", "");
    d.edit(|state| state.with("plan.steps.b.instruction", "b"));
    d.check();
    d.assert_done("a b b b worse worse worse b c");
}

#[test]
fn an_agent_cannot_pass_its_own_step_or_give_it_more_tries() {
    let d = Desk::new(plan(&["a", "b"]).with("plan.steps.a.requiredOutputs", json!(["out"])));
    d.on("a", r#"sed -i 's/"IN_PROGRESS",/"DONE",/; s/"instruction": "/&more\\n/; s/^  "status": "DONE"/  "status": "IN_PROGRESS"/' state.json"#);
    d.check().mentions("a: max retries (3) exceeded");
    assert_eq!(d.launches(), "a a a");
    assert_eq!(d.state()["plan"]["steps"]["a"]["instruction"], "more\nmore\nmore\na");
}
