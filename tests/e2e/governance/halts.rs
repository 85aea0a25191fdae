//! `halt` stops everything, and destroys nothing.

use std::fs::File;

use super::*;

#[test]
fn a_running_guest_stops_and_goes_on_after_the_lift_without_repeating() {
    let s = Scene::new();
    set_pin(&s);
    let ops = [s.pay(), s.include([s.get("/spinning"), op("spin")])];
    s.plan([s.probe("a", ops).with("retry.attempts", 1).with("limits.time", "1h")]);
    let process = s.run_until("/spinning");
    s.exits(0, "halt");
    let run = process.exits(3).report();
    assert_eq!(run.waits(), ["halt"]);
    s.include([s.post("/after", "")]);
    s.exits(2, "--json halt --lift").error("pin-required");
    with_pin(&s, 0, "halt --lift");
    assert_eq!(s.work(run.id()).status(), "succeeded");
    assert_eq!(s.server.targets(), ["/pay", "/spinning", "/after"]);
}

#[test]
fn a_request_in_flight_is_recorded_and_none_follows_it() {
    let s = Scene::new();
    let gate = s.server.hold("/pay");
    s.plan([s.probe("a", [s.pay(), s.post("/after", "")])]);
    let process = s.run_until("/pay");
    s.exits(0, "halt");
    gate.open();
    let run = process.exits(3).report();
    assert_eq!((run.effects("a"), s.server.count("/after")), (vec!["applied"], 0));
    s.exits(0, "halt --lift");
    s.retry(0, run.id());
    assert_eq!(s.server.targets(), ["/pay", "/after"]);
}

#[test]
fn a_running_tool_is_stopped_and_left_in_doubt() {
    let s = Scene::for_tools();
    s.tool("", "exec 9>alive; flock 9; touch started; sleep 600");
    s.plan([s.job("a").with("limits.time", "1h")]);
    let process = s.spawn("--json run plan.json");
    until("the tool has started", || s.dir.join("started").exists());
    s.exits(0, "halt");
    let run = process.exits(3).report();
    until("the tool has gone", || File::open(s.dir.join("alive")).unwrap().try_lock().is_ok());
    s.exits(0, "halt --lift");
    assert_eq!((s.work(run.id()).status(), s.calls()), ("in-doubt", 1));
}

#[test]
fn no_command_gets_past_it() {
    let s = Scene::new();
    s.plan([s.probe("a", [s.get("/look"), s.pay()])]);
    s.exits(0, "halt");
    let id = s.run(3).id().to_owned();
    for line in [
        "retry ID",
        "retry ID --plan plan.json",
        "run plan.json --new",
        "run plan.json --dry-run",
        "--namespace other run plan.json",
    ] {
        s.exits(3, &line.replace("ID", &id)).mentions("halt --lift");
    }
    for line in ["pause ID", "resume ID", "work --until-idle"] {
        s.exits(0, &line.replace("ID", &id));
    }
    assert_eq!((s.show(&id).waits(), s.server.connections()), (vec!["halt"], 0));
}

#[test]
fn one_module_is_halted_by_itself_under_any_name() {
    let s = Scene::new();
    s.exits(0, "halt --module probe");
    s.add(&component("probe"), "alias");
    s.plan([module("free", "typed", json!({})), s.probe("a", [s.pay()]).with("module", "alias")]);
    let run = s.run(3);
    assert_eq!((run.step("free")["status"].as_str(), run.waits()), (Some("succeeded"), vec!["halt"]));
    s.exits(2, "halt --lift").mentions("no such halt");
    s.exits(0, "halt");
    s.exits(0, "halt --lift").mentions("1 other halt");
    assert_eq!((s.work(run.id()).waits(), s.server.connections()), (vec!["halt"], 0));
    s.exits(0, "halt --lift --module probe");
    assert_eq!(s.work(run.id()).status(), "succeeded");
}
