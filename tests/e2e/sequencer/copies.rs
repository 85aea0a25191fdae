//! Older copies of a file, and new plans in its place.

use super::desk::*;
use crate::support::*;

#[test]
fn a_restored_copy_reruns_nothing_and_says_that_new_would() {
    let d = Desk::new(plan(&["a", "b"]));
    d.on("b", "cp state.json during.json");
    assert!(!d.check().stdout.contains("--new"));
    for copy in [plan(&["a", "b"]), serde_json::from_str(&d.read("during.json")).unwrap()] {
        d.save(&copy);
        d.check().mentions("--new");
        d.assert_done("a b");
    }
    assert!(!d.check().stdout.contains("--new"));
    Process::spawn(d.heartbeat("--new")).exits(0);
    d.assert_done("a b a b");
    assert_eq!(d.runs().len(), 2);
}

#[test]
fn a_restored_copy_gives_a_blocked_step_no_more_tries() {
    let d = Desk::new(plan(&["a"]));
    d.on("a", "[ -e during.json ] || cp state.json during.json; exit 1");
    d.check();
    d.save(&plan(&["a"]));
    d.check().mentions("--new").mentions("max retries");
    d.write("state.json", d.read("during.json"));
    d.check().mentions("max retries");
    assert_eq!((d.launches().as_str(), &d.state()["stepRuns"]["a"]["tries"]), ("a a a", &json!(3)));
}

#[test]
fn a_copy_from_before_an_edit_does_not_take_it_back() {
    let d = Desk::new(plan(&["a", "b"]));
    d.on("b", "exit 1");
    d.check();
    let before = d.state();
    d.edit(|state| appended(state, "c").with("plan.steps.b.instruction", "better"));
    d.check();
    d.save(&before);
    d.check().mentions("--new");
    d.assert_done("a b b b better c");
    assert_eq!((&d.state()["plan"]["steps"]["b"]["instruction"], d.blockers().len()), (&json!("better"), 0));
}

#[test]
fn a_copy_reruns_nothing_after_its_run_is_deleted() {
    let d = Desk::new(plan(&["a"]));
    d.check();
    d.exits(0, &format!("delete {}", d.only_run()));
    d.save(&plan(&["a"]));
    d.check().mentions("--new");
    d.assert_done("a");
}

#[test]
fn a_plan_that_was_finished_elsewhere_is_remembered_too() {
    let d = Desk::new(plan(&["a"]).with("status", "DONE"));
    d.check();
    d.save(&plan(&["a"]));
    d.check().mentions("--new");
    d.assert_done("");
}

#[test]
fn a_new_plan_at_the_same_path_is_a_new_run() {
    let d = Desk::new(plan(&["a", "b"]));
    d.check();
    d.save(&plan(&["a", "b"]).with("plan.steps.b.instruction", "other"));
    d.check();
    d.assert_done("a b a other");
    d.edit(|state| {
        let state = appended(state.with("stepQueue", json!([])), "c");
        state.with("currentStep", 0).with("status", "IN_PROGRESS")
    });
    d.check();
    d.assert_done("a b a other c");
    assert_eq!(d.runs().len(), 3);

    d.save(&plan(&["a", "b"]));
    d.check().mentions("--new");
    d.assert_done("a b a other c");
}

#[test]
fn a_new_plan_lets_the_running_step_end_and_cancels_the_rest() {
    let d = Desk::new(plan(&["a", "b"]));
    d.on("a", HOLD);
    let first = d.check_until_held();
    let earlier = d.only_run();
    d.save(&plan(&["x"]));
    let second = Process::spawn(d.heartbeat(""));
    until("the new plan is taken in", || d.state()["stepwell"].is_object());
    assert_eq!(d.launches(), "a");
    d.release();
    first.exits(0);
    second.exits(0);
    d.assert_done("a x");
    let earlier = d.show(&earlier);
    assert_eq!((earlier.status(), &earlier.step("a")["status"]), ("cancelled", &json!("succeeded")));

    d.save(&plan(&["a", "b"]));
    d.check().mentions("a later plan");
    assert_eq!(d.launches(), "a x");
}
