//! Many workers on one home: races, frozen workers and a clock that jumps.

use std::time::UNIX_EPOCH;

use crate::support::*;

fn race(s: &Scene, line: &str) -> Vec<Outcome> {
    let racers: Vec<_> = (0..32).map(|_| s.spawn(line)).collect();
    racers.into_iter().map(|racer| racer.exits(0)).collect()
}

#[test]
fn thirty_two_workers_execute_a_run_once() {
    let s = Scene::new();
    s.plan([s.probe("pay", [s.pay(), s.fail(1)]), s.probe("mail", [s.post("/mail", "{random}")])]);
    let id = s.submit();
    race(&s, "work --until-idle --lease 5m");
    let run = s.show(&id);
    assert_eq!((run.status(), run.attempts("pay"), run.attempts("mail")), ("succeeded", 2, 1));
    assert_eq!(s.server.targets(), ["/pay", "/check", "/check", "/mail"]);
}

#[test]
fn thirty_two_callers_with_one_key_share_one_run() {
    let s = Scene::new();
    s.plan([s.probe("pay", [s.get("/started"), s.pay()])]);
    let outcomes = race(&s, "--json run plan.json --key today --lease 5m");
    let id = s.only_run();
    for run in outcomes.iter().map(Outcome::report) {
        assert_eq!((run.id(), run.attempts("pay")), (id.as_str(), 1));
    }
    assert_eq!(s.server.targets(), ["/started", "/pay"]);
}

#[test]
fn recovery_racing_a_fresh_submission_executes_once() {
    let s = Scene::new();
    s.plan([s.probe("pay", [s.hold().0, s.pay()])]);
    let doomed = s.spawn("run plan.json --key today");
    s.server.wait_for("/hold", 1);
    doomed.kill();
    let racers =
        ["work --until-idle", "run plan.json --key today"].repeat(4).into_iter().map(|line| s.spawn(line));
    for racer in racers.collect::<Vec<_>>() {
        racer.exits(0);
    }
    assert_eq!(s.show(&s.only_run()).attempts("pay"), 2);
    assert_eq!(s.server.targets(), ["/hold", "/hold", "/pay"]);
}

#[test]
fn a_step_that_outlasts_many_leases_is_one_attempt() {
    let s = Scene::new();
    s.plan([s.probe("pay", [s.get("/started"), op("sleep").with("ms", 6500), s.pay()])]);
    let owner = s.spawn("--json run plan.json --lease 2s");
    s.server.wait_for("/started", 1);
    let rival = s.spawn("work --until-idle --lease 2s");
    assert_eq!(owner.exits(0).report().attempts("pay"), 1);
    rival.exits(0);
    assert_eq!(s.server.targets(), ["/started", "/pay"]);
}

fn frozen_at(s: &Scene, path: &str) -> Process {
    let worker = s.spawn("--json run plan.json --lease 1s");
    s.server.wait_for(path, 1);
    worker.freeze(s);
    worker
}

/// Runs a plan whose first step begins with a GET of `/hold`. A worker is frozen there, and thawed
/// with its answer, `/hold 1`, while the worker that took over still waits for its own.
fn thaw_under_an_heir(s: &Scene) -> Run {
    let (stale_gate, heir_gate) = (s.server.hold("/hold"), s.server.hold("/hold"));
    s.config("concurrency = 1");
    let id = s.submit();
    let stale = s.spawn("work --lease 1s");
    s.server.wait_for("/hold", 1);
    stale.freeze(s);
    let heir = s.spawn("--json run plan.json");
    s.server.wait_for("/hold", 2);

    // Only the stale worker can take this run, and only once its old attempt is over.
    s.write("marker.json", json!({"steps": [s.probe("marker", [s.get("/marker")])]}).to_string());
    s.exits(0, "submit marker.json");
    stale_gate.open();
    stale.thaw();
    s.server.wait_for("/marker", 1);
    assert_eq!(s.show(&id).0["steps"][0]["status"], "running");
    assert_eq!(s.server.count("/pay"), 0);

    heir_gate.open();
    let run = heir.exits(0).report();
    assert_eq!(run.0["steps"][0]["history"][0]["error"]["code"], "worker-lost");
    run
}

#[test]
fn a_thawed_worker_sends_nothing() {
    let s = Scene::new();
    s.plan([s.probe("pay", [s.get("/hold"), s.post("/pay", "{last} {random}")])]);
    assert_eq!(thaw_under_an_heir(&s).attempts("pay"), 2);
    assert!(s.server.only("/pay").body.contains("/hold 2"));
}

#[test]
fn a_thawed_worker_commits_nothing() {
    let s = Scene::new();
    let pay = s.probe("pay", [s.post("/pay", "${{ steps.read.output[0].body }}")]);
    s.plan([s.probe("read", [s.get("/hold")]), pay]);
    assert_eq!(thaw_under_an_heir(&s).output("read")[0]["body"], "/hold 2");
    assert_eq!(s.server.only("/pay").body, "/hold 2");
}

#[test]
fn a_worker_frozen_during_a_post_leaves_it_in_doubt() {
    let s = Scene::new();
    let gate = s.server.hold("/pay");
    s.plan([s.probe("pay", [s.pay(), s.post("/mail", "paid")])]);
    let stale = frozen_at(&s, "/pay");
    assert_eq!(s.run(3).status(), "in-doubt");
    gate.open();
    stale.thaw();
    assert_eq!(stale.exits(3).report().effects("pay"), ["unknown"]);
    assert_eq!(s.server.targets(), ["/pay"]);
}

#[test]
fn resolve_warns_that_a_frozen_sender_is_alive() {
    let s = Scene::new();
    s.server.hold("/pay");
    s.plan([s.probe("pay", [s.pay()])]);
    let stale = frozen_at(&s, "/pay");
    let run = s.run(3);
    s.exits(0, &format!("resolve {} pay --not-applied", run.id())).mentions(&stale.pid().to_string());
}

fn a_jump_takes_no_live_lease(hours: i64) {
    let s = Scene::new();
    let clock = Clock::new(&s, 0);
    let (hold, gate) = s.hold();
    s.plan([s.probe("pay", [hold, op("sleep").with("ms", 3000), s.post("/pay", "{time}")])]);
    let owner = clock.spawn("--json run plan.json --lease 2s");
    s.server.wait_for("/hold", 1);
    let early_rival = clock.spawn("work --until-idle --lease 2s");
    clock.set(hours);
    let late_rival = clock.spawn("work --until-idle --lease 2s");
    gate.open();
    assert_eq!(owner.exits(0).report().attempts("pay"), 1);
    early_rival.exits(0);
    late_rival.exits(0);

    let seen = s.server.only("/pay").body.parse::<f64>().unwrap() / 1e9;
    let offset = (seen - UNIX_EPOCH.elapsed().unwrap().as_secs_f64()) / 3600.0;
    assert_eq!(offset.round() as i64, hours, "the worker's clock did jump");
}

#[test]
fn a_jump_forward_takes_no_live_lease() {
    a_jump_takes_no_live_lease(1);
}

#[test]
fn a_jump_back_takes_no_live_lease() {
    a_jump_takes_no_live_lease(-1);
}

#[test]
fn a_jump_back_does_not_stall_the_takeover_of_a_frozen_worker() {
    let s = Scene::new();
    s.plan([s.probe("pay", [s.hold().0, s.pay()])]);
    let _stale = frozen_at(&s, "/hold");
    assert_eq!(Clock::new(&s, -1).spawn("--json run plan.json").exits(0).report().attempts("pay"), 2);
    s.server.only("/pay");
}

#[test]
fn a_jump_back_does_not_stall_a_backoff() {
    let s = Scene::new();
    let clock = Clock::new(&s, 0);
    s.plan([s.probe("pay", [s.pay(), s.fail(1)]).with("retry.backoff", "2s")]);
    let id = s.submit();
    let worker = clock.spawn("work --until-idle");
    until("the first attempt has failed", || !s.show(&id).step("pay")["history"][0]["error"].is_null());
    clock.set(-1);
    worker.exits(0);
    assert_eq!(s.show(&id).status(), "succeeded");
    s.server.only("/pay");
}
