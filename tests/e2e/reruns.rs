//! The same command typed again, and `retry`.

use crate::support::*;

/// A run whose step `pay` has paid and then failed. Its next attempt succeeds.
fn paid_and_failed(s: &Scene) -> (String, Value) {
    let step = s.probe("pay", [s.pay(), s.fail(1)]).with("retry.attempts", 1);
    s.plan([step.clone()]);
    (s.run(1).id().to_owned(), step)
}

#[track_caller]
fn assert_offers_a_choice(outcome: Outcome) {
    outcome.mentions("retry").mentions("--new").error("earlier-run");
}

#[test]
fn a_run_that_is_still_going_is_joined() {
    let s = Scene::new();
    let (hold, gate) = s.hold();
    s.config("concurrency = 1");
    s.plan([s.probe("pay", [s.pay(), hold]), s.probe("aside", [s.get("/aside")]).with("needs", json!([]))]);
    let first = s.run_until("/hold");
    // The first process has no room for the other step, so its request shows that the second has joined.
    let second = s.spawn("--json run plan.json");
    s.server.wait_for("/aside", 1);
    gate.open();
    assert_eq!(second.exits(0).report().id(), first.exits(0).report().id());
    s.server.only("/pay");
}

#[test]
fn a_success_that_nobody_was_told_of_is_reported_once() {
    let s = Scene::new();
    s.plan([s.probe("pay", [s.pay(), s.hold().0])]);
    s.run_until("/hold").kill();
    let id = s.only_run();
    s.exits(0, "work --until-idle");
    assert_eq!(s.run(0).id(), id);
    s.server.only("/pay");
    assert_ne!(s.run(0).id(), id);
    assert_eq!(s.server.count("/pay"), 2);
}

#[test]
fn a_success_that_nobody_was_told_of_is_forgotten_after_an_hour() {
    let s = Scene::new();
    s.plan([s.probe("pay", [s.pay(), s.hold().0])]);
    s.run_until("/hold").kill();
    s.exits(0, "work --until-idle");
    Clock::new(&s, 2).spawn("run plan.json").exits(0);
    assert_eq!((s.runs().len(), s.server.count("/pay")), (2, 2));
}

#[test]
fn a_recent_failure_is_continued() {
    let s = Scene::new();
    let (id, _) = paid_and_failed(&s);
    assert_eq!(s.run(0).id(), id);
    s.server.only("/pay");
}

#[test]
fn an_old_failure_with_effects_needs_a_choice() {
    let s = Scene::new();
    let (id, _) = paid_and_failed(&s);
    assert_offers_a_choice(Clock::new(&s, 2).spawn("--json run plan.json").exits(3));
    assert_eq!(s.retry(0, &id).id(), s.only_run());
    s.server.only("/pay");
}

#[test]
fn an_edited_plan_with_earlier_effects_needs_a_choice() {
    let s = Scene::new();
    let (id, step) = paid_and_failed(&s);
    s.plan([step, module("added", "noop", "x")]);
    assert_offers_a_choice(s.exits(3, "--json run plan.json"));
    s.server.only("/pay");
    assert_ne!(s.exits(0, "--json run plan.json --new").report().id(), id);
    assert_eq!(s.server.count("/pay"), 2);
}

#[test]
fn a_cancelled_run_with_effects_needs_a_choice() {
    let s = Scene::new();
    s.plan([s.probe("pay", [s.pay(), s.hold().0])]);
    let process = s.run_until("/hold");
    s.exits(0, &format!("cancel {}", s.only_run()));
    process.exits(1);
    assert_offers_a_choice(s.exits(3, "--json run plan.json"));
    s.server.only("/pay");
}

#[test]
fn an_edited_plan_without_earlier_effects_starts_anew() {
    let s = Scene::new();
    s.plan([s.probe("a", [op("exit")])]);
    let failed = s.run(1);
    s.plan([s.probe("a", [])]);
    assert_ne!(s.run(0).id(), failed.id());
}

#[test]
fn other_inputs_start_a_new_run() {
    let s = Scene::new();
    let step = s.probe("pay", [s.pay(), s.fail(1)]).with("retry.attempts", 1);
    s.write("plan.json", json!({"inputs": {"order": {"type": "string"}}, "steps": [step]}).to_string());
    s.exits(1, "run plan.json --input order=1");
    s.exits(0, "run plan.json --input order=2");
    assert_eq!((s.runs().len(), s.server.count("/pay")), (2, 2));
}

#[test]
fn submit_never_joins_and_run_works_only_on_its_own() {
    let s = Scene::new();
    s.plan([module("echo", "noop", "x")]);
    let (first, second) = (s.submit(), s.submit());
    assert_eq!(s.runs(), [second, first.clone()]);
    s.exits(0, "run plan.json --new");
    assert_eq!(s.show(&first).status(), "pending");
}

#[test]
fn retry_keeps_what_is_done_and_runs_what_was_skipped() {
    let s = Scene::new();
    let steps =
        [s.probe("read", [s.get("/read")]), s.probe("pay", [s.pay(), s.fail(4)]), module("end", "noop", "x")];
    s.plan(steps);
    let failed = s.run(1);
    assert_eq!(failed.step("end")["status"], "skipped");
    s.exits(0, &format!("retry {} --no-wait", failed.id()));
    assert_eq!(s.server.count("/check"), 3);
    let run = s.work(failed.id());
    assert_eq!((run.status(), run.attempts("read"), run.attempts("pay")), ("succeeded", 1, 5));
    assert_eq!((s.server.count("/read"), s.server.count("/pay")), (1, 1));
}

#[test]
fn an_edit_keeps_the_journal_of_a_step_that_keeps_its_name() {
    let s = Scene::new();
    let (id, step) = paid_and_failed(&s);
    s.plan([step, module("added", "noop", "x")]);
    assert_eq!(s.retry(0, &format!("{id} --plan plan.json")).output("added"), "x");
    s.server.only("/pay");
}

#[test]
fn an_edit_that_renames_a_step_with_effects_must_map_it() {
    let s = Scene::new();
    let (id, step) = paid_and_failed(&s);
    s.plan([step.with("id", "charge")]);
    s.exits(2, &format!("--json retry {id} --plan plan.json")).mentions("--map").error("edit-refused");
    assert_eq!(s.show(&id).step("pay")["status"], "failed");
    let run = s.retry(0, &format!("{id} --plan plan.json --map pay=charge"));
    assert_eq!(run.output("charge")[0]["body"], "/pay 1");
    s.server.only("/pay");
}

#[test]
fn an_edit_that_drops_a_step_with_effects_must_abandon_it() {
    let s = Scene::new();
    let (id, _) = paid_and_failed(&s);
    s.plan([module("other", "noop", "x")]);
    s.exits(2, &format!("--json retry {id} --plan plan.json")).error("edit-refused");
    assert_eq!(s.retry(0, &format!("{id} --plan plan.json --abandon pay")).output("other"), "x");
}
