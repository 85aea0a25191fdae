//! Throttles, `Retry-After` and fairness.

use std::time::{Duration, Instant};

use super::*;

#[test]
fn a_lane_is_shared_across_processes_and_a_dead_holder_frees_it() {
    let s = Scene::new();
    let throttled = |step: Value| step.with("throttle", json!({ "name": "api", "concurrency": 1 }));
    let (hold, _gate) = s.hold();
    s.plan([throttled(s.probe("first", [s.effect("/first"), hold]))]);
    let holder = s.run_until("/hold");
    s.plan([throttled(s.sender("second")), s.probe("free", [s.get("/free")]).with("needs", json!([]))]);
    let (second, _worker) = (s.submit(), s.spawn("work"));
    until("the second step has asked for the lane", || {
        statuses(&s.show(&second), ["second", "free"]) == ["pending", "succeeded"]
    });
    assert_eq!(s.posts(), ["/first"]);
    holder.kill();
    until("both runs end", || s.runs().iter().all(|run| s.show(run).status() == "succeeded"));
    assert_eq!(s.show(&second).attempts("second"), 1);
    assert_eq!(s.posts(), ["/first", "/second"]);
}

#[test]
fn a_rate_is_shared_across_runs_and_processes() {
    let s = Scene::new();
    let step = s.probe("each", [s.post("/tick", "{time}")]).with("for_each", json!([1, 2, 3]));
    s.plan([step.with("throttle", json!({ "name": "api", "rate": "4/s" }))]);
    let started = Instant::now();
    let processes = ["a", "b"].map(|key| s.spawn(&format!("run plan.json --key {key}")));
    processes.into_iter().for_each(|process| drop(process.exits(0)));
    // Five gaps, less the 20 ms by which a start may be early.
    assert!(started.elapsed() >= Duration::from_millis(1230));
    assert_eq!(s.server.count("/tick"), 6);
}

#[test]
fn retry_after_outlasts_the_backoff_and_the_worker() {
    let s = Scene::new();
    s.server.script("/pay", [Reply::status(429).header("retry-after", "2")]);
    s.plan([s.sender("pay")]);
    let (id, started, worker) = (s.submit(), Instant::now(), s.spawn("work"));
    until("the first attempt has ended", || s.show(&id).step("pay")["history"][0].is_object());
    worker.kill();
    assert_eq!(s.work(&id).effects("pay"), ["refused", "applied"]);
    assert!(started.elapsed() >= Duration::from_secs(2));
}

#[test]
fn a_large_run_does_not_starve_a_small_one() {
    for lanes in [32, 20_000] {
        let s = Scene::new();
        let large = s.probe("each", [s.get("/large")]).with("for_each", Value::from_iter(0..20_000));
        s.plan([large.with("concurrency", lanes)]);
        s.submit();
        let worker = s.spawn("work");
        s.server.wait_for("/large", 1);
        worker.kill();
        s.plan([s.sender("small")]);
        s.submit();
        let (before, _worker) = (s.server.count("/large"), s.spawn("work"));
        s.server.wait_for("/small", 1);
        let ahead = s.server.targets().iter().position(|target| target == "/small").unwrap() - before;
        assert!(ahead < 5000, "{ahead} items went first");
    }
}
