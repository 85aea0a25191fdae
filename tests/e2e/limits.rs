//! Each limit has its own error, and a guest that hits one harms no other step.

use crate::support::*;

/// Runs a step that must fail with `code`, without a retry.
#[track_caller]
fn assert_hits(s: &Scene, step: Value, code: &str) {
    s.plan([step]);
    let run = s.exits(1, "--json run plan.json --new").report();
    assert_eq!((run.error("a"), run.attempts("a")), (code, 1));
    assert!(run.step("a")["error"]["hint"].is_string());
}

#[track_caller]
fn assert_fits(s: &Scene, step: Value) -> Run {
    s.plan([step]);
    s.exits(0, "--json run plan.json --new").report()
}

#[test]
fn time_stops_a_guest_that_spins_sleeps_or_waits_and_is_retried() {
    let s = Scene::new();
    s.server.hold("/never");
    s.server.hold("/never");
    let stalls =
        [("spin", op("spin")), ("sleep", op("sleep").with("ms", 3_600_000)), ("wait", s.get("/never"))];
    s.plan(stalls.map(|(id, stall)| {
        s.probe(id, [stall]).with("limits.time", "300ms").with("retry.attempts", 2).with("needs", json!([]))
    }));
    let run = s.run(1);
    for id in ["spin", "sleep", "wait"] {
        assert_eq!((run.error(id), run.attempts(id)), ("time-limit", 2));
    }
}

#[test]
fn memory() {
    let s = Scene::new();
    let allocate = |mib: u32| s.probe("a", [op("allocate").with("bytes", mib << 20)]);
    assert_fits(&s, allocate(8).with("limits.memory", "16MiB"));
    assert_hits(&s, allocate(17).with("limits.memory", "16MiB"), "memory-limit");
    assert_hits(&s, allocate(129), "memory-limit");
    assert_fits(&s, allocate(129).with("limits.memory", "256MiB"));
}

#[test]
fn output_to_the_byte() {
    let s = Scene::new();
    let flood = |bytes: u32| s.probe("a", [op("flood-stdout").with("bytes", bytes)]).with("stdout", "text");
    assert_eq!(assert_fits(&s, flood(5000).with("limits.output", 5000)).output("a"), &"x".repeat(5000));
    assert_hits(&s, flood(5001).with("limits.output", 5000), "output-limit");
    assert_hits(&s, flood((16 << 20) + 1), "output-limit");
    let typed = module("a", "typed", json!({"echo": "x".repeat(2000)}));
    assert_hits(&s, typed.with("limits.output", "1KiB"), "output-limit");
}

#[test]
fn log_to_the_byte() {
    let s = Scene::new();
    let flood = |bytes: u32| s.probe("a", [op("flood-stderr").with("bytes", bytes)]);
    assert_fits(&s, flood(8192).with("limits.log", "8KiB"));
    assert_hits(&s, flood(8193).with("limits.log", "8KiB"), "log-limit");
    assert_hits(&s, flood((4 << 20) + 1), "log-limit");
}

#[test]
fn request_to_the_byte() {
    let s = Scene::new();
    let send =
        |bytes: u32| s.probe("a", [s.post("/pay", "x").with("repeat", bytes)]).with("limits.request", 9000);
    assert_fits(&s, send(9000));
    assert_hits(&s, send(9001), "request-limit");
    assert_eq!(s.server.only("/pay").body.len(), 9000);
}

#[test]
fn response_to_the_byte() {
    let s = Scene::new();
    s.server.script("/read", [9000, 9001].map(|bytes| Reply::body("x".repeat(bytes))));
    let step = s.probe("a", [s.get("/read")]).with("limits.response", 9000);
    assert_eq!(assert_fits(&s, step.clone()).output("a")[0]["body"], "x".repeat(9000));
    assert_hits(&s, step, "response-limit");
}

#[test]
fn an_effect_whose_answer_is_too_large_is_not_sent_again() {
    let s = Scene::new();
    s.server.script("/pay", [Reply::body("x".repeat(9001))]);
    s.plan([s.probe("a", [s.pay()]).with("limits.response", 9000)]);
    for _ in 0..2 {
        assert!(matches!(s.spawn("run plan.json").finish().code, Some(1 | 3)));
    }
    s.server.only("/pay");
}

#[test]
fn handles() {
    let s = Scene::new();
    let leak = |handles: u32| s.probe("a", [op("leak").with("handles", handles)]);
    assert_fits(&s, leak(900));
    assert_hits(&s, leak(1025), "handle-limit");
    assert_hits(&s, leak(65).with("limits.handles", 64), "handle-limit");
}

#[test]
fn effects_are_counted_once_however_often_they_replay() {
    let s = Scene::new();
    assert_fits(&s, s.probe("a", [s.pay(), s.pay(), s.fail(2)]).with("limits.effects", 2));
    assert_hits(&s, s.probe("a", [s.pay(), s.pay(), s.pay()]).with("limits.effects", 2), "effect-limit");
    assert_eq!(s.server.count("/pay"), 4);
}

#[test]
fn journal() {
    let s = Scene::new();
    s.server.script("/read", vec![Reply::body("x".repeat(40_000)); 2]);
    let step = s.probe("a", [s.get("/read"), s.get("/read"), s.pay()]);
    assert_hits(&s, step.with("limits.journal", "64KiB"), "journal-limit");
    assert_eq!(s.server.count("/pay"), 0);
}

#[test]
fn unruly_guests_harm_no_other_step() {
    let s = Scene::new();
    s.config("concurrency = 16");
    let spinners = (0..4).map(|index| s.probe(&format!("spin{index}"), [s.get("/spinning"), op("spin")]));
    let others = [
        s.probe("sleep", [op("sleep").with("ms", 3_600_000)]),
        s.probe("flood", [op("flood-stderr").with("bytes", 1 << 30)]),
        s.probe("trap", [op("recurse")]),
        s.probe("good", [s.get("/hold"), s.pay()]),
    ];
    let gate = s.server.hold("/hold");
    s.plan(spinners.chain(others).map(|step| step.with("needs", json!([])).with("limits.time", "2h")));
    let process = s.spawn("--json run plan.json");
    s.server.wait_for("/spinning", 4);
    gate.open();
    let id = s.only_run();
    until("the good step succeeds", || s.show(&id).step("good")["status"] == "succeeded");
    s.exits(0, &format!("cancel {id}"));
    assert_eq!(process.exits(1).report().attempts("good"), 1);
    s.server.only("/pay");
}
