//! Ctrl-C, SIGTERM and `cancel`.

use rustix::process::Signal;

use crate::support::*;

#[test]
fn a_signal_lets_the_request_in_flight_finish_and_costs_no_attempt() {
    for (line, signal, code) in
        [("run plan.json", Signal::INT, 130), ("run plan.json", Signal::TERM, 130), ("work", Signal::INT, 0)]
    {
        let s = Scene::new();
        let gate = s.server.hold("/pay");
        let step = s.probe("pay", [s.pay(), s.include([op("spin")])]);
        s.plan([step.with("retry.attempts", 1).with("limits.time", "1h")]);
        let id = s.submit();
        let process = s.spawn(line);
        s.server.wait_for("/pay", 1);
        process.signal(signal);
        assert_eq!(s.show(&id).status(), "running");
        gate.open();
        process.exits(code);
        assert_eq!(s.show(&id).effects("pay"), ["applied"]);

        s.include([]);
        let run = s.run(0);
        assert_eq!(run.id(), id);
        assert_eq!(run.output("pay")[0]["body"], "/pay 1");
        s.server.only("/pay");
    }
}

#[test]
fn cancel_stops_a_guest_that_spins_sleeps_or_waits() {
    let s = Scene::new();
    s.server.hold("/never");
    for (index, stall) in
        [op("spin"), op("sleep").with("ms", 3_600_000), s.get("/never")].into_iter().enumerate()
    {
        let step = s.probe("stall", [s.get("/started"), stall, s.pay()]).with("limits.time", "2h");
        s.plan([step, s.probe("next", [s.pay()])]);
        let process = s.spawn("--json run plan.json --new");
        s.server.wait_for("/started", index + 1);
        s.exits(0, &format!("cancel {}", s.runs()[0]));
        let run = process.exits(1).report();
        assert_eq!(run.status(), "cancelled");
        assert_eq!(s.work(run.id()).attempts("next"), 0);
    }
    assert_eq!(s.server.count("/pay"), 0);
}

#[test]
fn no_effect_follows_a_cancel() {
    let s = Scene::new();
    let (hold, gate) = s.hold();
    s.plan([s.probe("pay", [hold, s.pay()])]);
    let process = s.run_until("/hold");
    s.exits(0, &format!("cancel {}", s.only_run()));
    gate.open();
    assert_eq!(process.exits(1).report().status(), "cancelled");
    assert_eq!(s.server.targets(), ["/hold"]);
}

#[test]
fn a_run_that_is_cancelled_in_the_queue_never_starts() {
    let s = Scene::new();
    s.plan([s.probe("pay", [s.pay()])]);
    let id = s.submit();
    s.exits(0, &format!("cancel {id}"));
    assert_eq!(s.work(&id).status(), "cancelled");
    assert_eq!(s.server.connections(), 0);
}

#[test]
fn a_run_that_succeeded_cannot_be_cancelled() {
    let s = Scene::new();
    s.plan([module("echo", "noop", "hi")]);
    let run = s.run(0);
    s.exits(2, &format!("--json cancel {}", run.id())).error("wrong-state");
    assert_eq!(s.show(run.id()).status(), "succeeded");
}
