//! Steps that may or may not have been done.

use super::desk::*;
use crate::support::*;

#[track_caller]
fn assert_in_doubt(d: &Desk, launches: &str) {
    for _ in 0..2 {
        d.check().mentions("in-doubt").mentions("stepwell resolve");
        assert_eq!((d.blockers().len(), d.launches().as_str()), (1, launches));
        assert_eq!(d.state()["stepRuns"]["a"]["status"], "IN_PROGRESS");
    }
    assert_eq!(d.show(&d.only_run()).status(), "in-doubt");
}

fn found_in_progress() -> Value {
    plan(&["a", "b"]).with("stepRuns.a", json!({"status": "IN_PROGRESS", "tries": 1}))
}

/// The first try of `a` loses its keeper.
fn cut_off(state: Value) -> Desk {
    let d = Desk::new(state);
    d.on("a", &format!("rm on/a; {HOLD}"));
    let check = d.check_until_held();
    d.kill_keeper();
    check.exits(0);
    d
}

#[test]
fn a_step_found_in_progress_is_in_doubt() {
    for (answer, launches) in [("--applied", "b"), ("--not-applied", "a b")] {
        let d = Desk::new(found_in_progress());
        assert_in_doubt(&d, "");
        d.exits(0, &format!("resolve {} a {answer}", d.only_run()));
        d.check();
        d.assert_done(launches);
        assert_eq!((d.prompts().join(" ").as_str(), d.blockers().len()), (launches, 0));
    }
}

#[test]
fn a_step_that_was_cut_off_is_in_doubt() {
    for (answer, launches) in [("--applied", "a b"), ("--not-applied", "a a b")] {
        let d = cut_off(plan(&["a", "b"]));
        assert_in_doubt(&d, "a");
        d.exits(0, &format!("resolve {} a {answer}", d.only_run()));
        d.check();
        d.assert_done(launches);
    }
}

#[test]
fn an_idempotent_step_is_run_again_instead() {
    cut_off(plan(&["a", "b"]).with("plan.steps.a.idempotent", true)).assert_done("a a b");
    let d = Desk::new(found_in_progress().with("plan.steps.a.idempotent", true));
    d.check();
    d.assert_done("a b");
}

#[test]
fn no_edit_settles_a_doubt() {
    let d = cut_off(plan(&["a", "b"]));
    let edits = [("stepRuns.a.status", json!("DONE")), ("currentStep", json!(1)), ("status", json!("DONE"))];
    let definitions =
        [("plan.steps.a.idempotent", json!(true)), ("plan.steps.a.instruction", json!("other"))];
    for (field, value) in edits.into_iter().chain(definitions) {
        d.edit(|state| state.with(field, value));
        assert_in_doubt(&d, "a");
    }
    d.edit(|state| appended(state, "c"));
    d.follow_blocker("resolve");
    d.check();
    // Setting `status` passed over the step that was pending.
    d.assert_done("a c");
}

#[test]
fn a_step_in_doubt_cannot_be_taken_out_of_the_queue() {
    let d = cut_off(plan(&["a", "b"]));
    d.edit(|state| state.with("stepQueue", json!(["b"])));
    d.check().mentions("in-doubt");
    assert_eq!(d.launches(), "a");
    d.follow_blocker("resolve");
    d.check();
    d.assert_done("a b");
}

#[test]
fn an_agent_past_its_time_limit_is_in_doubt() {
    let d = Desk::unregistered(plan(&["a", "b"]));
    d.exits(0, "tool add agent --timeout 2s -- ./agent");
    d.on("a", HOLD);
    d.check().mentions("time limit");
    assert_in_doubt(&d, "a");
}

#[test]
fn openclaws_time_out_is_in_doubt_and_its_prompt_goes_on_stdin() {
    for (idempotent, launches) in [(false, "a"), (true, "a a b")] {
        let d = Desk::unregistered(plan(&["a", "b"]).with("plan.steps.a.idempotent", idempotent));
        d.executable("openclaw", "#!/bin/sh\necho \"$# $OPENCLAW_SHELL\" >seen\nexec ./agent \"$(cat)\"\n");
        let command = "./openclaw agent exec --message-file - --json";
        d.exits(0, &format!("tool add agent -- {command}"));
        d.on("a", "rm on/a; exit 2");
        d.check_with(0, &[("STEP_AGENT_CMD", command), ("OPENCLAW_SHELL", "exec")]);
        assert_eq!((d.launches().as_str(), d.read("seen").as_str()), (launches, "5 exec\n"));
        assert_eq!(
            d.blockers().iter().filter(|blocker| blocker.contains("in-doubt")).count(),
            usize::from(!idempotent)
        );
    }
}
