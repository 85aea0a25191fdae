//! A retry observes what the earlier attempt did, up to its last effect.

use crate::support::*;

fn fresh() -> Value {
    op("text").with("text", "{random} {time} {ticks}")
}

#[test]
fn observations_repeat_up_to_the_last_effect_and_are_live_after_it() {
    let s = Scene::new();
    let ops = [
        s.get("/price"),
        s.post("/reserve", "{last}"),
        fresh(),
        s.post("/pay", "{last}"),
        s.get("/stock"),
        op("log").with("text", "late:{random}"),
        s.fail(1),
    ];
    s.plan([s.probe("pay", ops)]);
    let run = s.run(0);
    let output = run.output("pay");
    assert_eq!(output[0]["body"], "/price 1");
    assert_eq!(output[2], s.server.only("/pay").body);
    assert_eq!(output[4]["body"], "/stock 2");
    assert_eq!(s.server.targets(), ["/price", "/reserve", "/pay", "/stock", "/check", "/stock", "/check"]);

    let logs = s.exits(0, &format!("logs {}", run.id())).stdout;
    let late: Vec<_> = logs.split("late:").skip(1).map(|rest| &rest[..32]).collect();
    assert_eq!(late.len(), 2);
    assert_ne!(late[0][..16], late[1][..16], "secure randomness");
    assert_ne!(late[0][16..], late[1][16..], "insecure randomness");
}

#[test]
fn a_step_without_effects_starts_afresh() {
    let s = Scene::new();
    s.plan([s.probe("read", [s.get("/price"), s.get("/n/{random}"), s.fail(1)])]);
    assert_eq!(s.run(0).output("read")[0]["body"], "/price 2");
    let targets = s.server.targets();
    assert_ne!(targets[1], targets[4]);
}

#[test]
fn two_equal_requests_are_two_effects() {
    let s = Scene::new();
    s.plan([s.probe("pay", [s.post("/pay", "same"), s.post("/pay", "same"), s.fail(1)])]);
    let run = s.run(0);
    assert_eq!([&run.output("pay")[0]["body"], &run.output("pay")[1]["body"]], ["/pay 1", "/pay 2"]);
    assert_eq!(s.server.count("/pay"), 2);
}

#[test]
fn a_retry_goes_on_to_new_effects_after_the_recorded_ones() {
    let s = Scene::new();
    s.plan([s.probe("pay", [s.pay(), s.fail(1), s.post("/mail", "{random}")])]);
    assert_eq!(s.run(0).effects("pay"), ["applied", "applied"]);
    assert_eq!(s.server.targets(), ["/pay", "/check", "/check", "/mail"]);
}

#[test]
fn a_replayed_error_is_the_identical_error() {
    let s = Scene::new();
    s.server.script("/flaky", [Reply::hang_up()]);
    s.plan([s.probe("pay", [s.get("/flaky"), s.post("/pay", "{last}"), s.fail(1)])]);
    let run = s.run(0);
    assert!(run.output("pay")[0]["error"].is_string());
    assert_eq!(run.output("pay")[0], s.server.only("/pay").body.parse::<Value>().unwrap());
    s.server.only("/flaky");
}

#[test]
fn a_guests_own_time_out_is_replayed() {
    let s = Scene::new();
    s.server.hold("/slow");
    s.plan([s.probe("pay", [start(s.get("/slow")), abandon(), s.post("/pay", "{last}"), s.fail(1)])]);
    assert_eq!(s.run(0).output("pay")[1]["error"], "gave up");
    s.server.only("/pay");
}

#[test]
fn requests_overlap_and_replay_in_the_order_that_they_finished() {
    let s = Scene::new();
    let paths = ["/a", "/b", "/c"];
    let gates = paths.map(|path| s.server.hold(path));
    let started = paths.map(|path| start(s.post(path, "{random}")));
    s.plan([s.probe("pay", started.into_iter().chain([op("wait"), s.post("/sum", "{last}"), s.fail(1)]))]);
    let process = s.run_until("/a");
    s.server.wait_for("/b", 1);
    s.server.wait_for("/c", 1);
    let id = s.only_run();
    for (index, gate) in gates.iter().enumerate().rev() {
        gate.open();
        until("the answer is recorded", || s.show(&id).effects("pay")[index] == "applied");
    }
    let run = process.exits(0).report();
    assert_eq!(run.attempts("pay"), 2);
    assert_eq!(run.output("pay")[3], s.server.only("/sum").body.parse::<Value>().unwrap());
    assert_eq!(paths.map(|path| s.server.count(path)), [1, 1, 1]);
}

#[test]
fn the_previous_error_is_an_observation() {
    let s = Scene::new();
    s.server.script("/check", [Reply::status(503)]);
    let input = json!({"post": s.server.url("/pay"), "check": s.server.url("/check")});
    s.plan([module("pay", "typed", input).with("grants.http", s.grant("/"))]);
    let run = s.run(0);
    assert_eq!(run.output("pay")["error_before"], Value::Null);
    assert_eq!(run.output("pay")["error_after"], "http-503");
    assert_eq!(s.server.only("/pay").body, "null");
}

/// Fails a step after it has posted to `/a` and `/b`, and has it perform `ops` when it is retried.
fn retry_with(s: &Scene, ops: impl IntoIterator<Item = Value>) -> (Outcome, String) {
    let script = s.include([s.post("/a", "apples"), s.post("/b", "bread"), op("exit")]);
    s.plan([s.probe("pay", [script]).with("retry.attempts", 1)]);
    let id = s.run(1).id().to_owned();
    s.include(ops);
    let outcome = s.spawn(&format!("--json retry {id}")).finish();
    assert_eq!(s.server.targets(), ["/a", "/b"], "nothing new is sent");
    (outcome, id)
}

#[track_caller]
fn assert_diverged(outcome: &Outcome) {
    let run = outcome.report();
    assert_eq!((outcome.code, run.status(), run.waits()), (Some(3), "diverged", vec!["divergence"]));
}

#[test]
fn a_changed_request_has_diverged_and_show_prints_the_difference() {
    let s = Scene::new();
    let (outcome, id) = retry_with(&s, [s.post("/a", "apples"), s.post("/b", "butter")]);
    assert_diverged(&outcome);
    s.exits(0, &format!("show {id}")).mentions("bread").mentions("butter");
}

#[test]
fn a_new_effect_ahead_of_the_recorded_ones_has_diverged() {
    let s = Scene::new();
    let (outcome, _) = retry_with(&s, [s.post("/new", "x"), s.post("/a", "apples"), s.post("/b", "bread")]);
    assert_diverged(&outcome);
}

#[test]
fn succeeding_short_of_the_journal_has_diverged() {
    let s = Scene::new();
    assert_diverged(&retry_with(&s, [s.post("/a", "apples")]).0);
}

#[test]
fn calls_in_another_order_never_get_each_others_answers() {
    let s = Scene::new();
    let (outcome, _) = retry_with(&s, [s.post("/b", "bread"), s.post("/a", "apples")]);
    if outcome.code == Some(0) {
        let run = outcome.report();
        assert_eq!([&run.output("pay")[0]["body"], &run.output("pay")[1]["body"]], ["/b 1", "/a 1"]);
    } else {
        assert_diverged(&outcome);
    }
}

#[test]
fn a_diverged_step_succeeds_once_it_repeats_itself() {
    let s = Scene::new();
    let (outcome, id) = retry_with(&s, []);
    assert_diverged(&outcome);
    s.include([s.post("/a", "apples"), s.post("/b", "bread")]);
    assert_eq!(s.retry(0, &id).output("pay")[1]["body"], "/b 1");
    assert_eq!(s.server.targets(), ["/a", "/b"]);
}
