//! A grant's budget of effects, and the policy's ceilings.

use crate::support::*;

fn paying(s: &Scene, max: u32, ops: impl IntoIterator<Item = Value>) -> Value {
    s.probe("a", ops).with("grants.http.0.max", max)
}

#[test]
fn an_effect_over_the_budget_is_denied_and_reads_are_free() {
    let s = Scene::new();
    s.plan([paying(&s, 2, [s.pay(), s.get("/read"), s.pay(), s.pay(), s.get("/read")])]);
    let run = s.run(0);
    assert!(run.output("a")[3]["error"].as_str().unwrap().contains("Denied"));
    assert_eq!((s.server.count("/pay"), s.server.count("/read"), run.denials("a").len()), (2, 2, 1));
    s.exits(0, &format!("show {}", run.id())).mentions("max");
}

#[test]
fn the_budget_holds_for_requests_in_flight_together() {
    let s = Scene::new();
    s.plan([paying(&s, 2, (0..8).map(|_| start(s.pay())).chain([op("wait")]))]);
    s.run(0);
    assert_eq!(s.server.count("/pay"), 2);
}

#[test]
fn the_budget_is_the_steps_and_not_each_attempts() {
    let s = Scene::new();
    s.plan([paying(&s, 1, [s.pay().with("must", true), s.fail(1), s.pay()])]);
    let run = s.run(0);
    assert_eq!((run.attempts("a"), s.server.count("/pay")), (2, 1));
}

#[test]
fn a_refused_effect_costs_nothing_even_in_a_replay() {
    let s = Scene::new();
    s.server.script("/pay", [Reply::status(429)]);
    s.plan([paying(&s, 1, [s.pay(), s.pay().with("must", true), s.fail(1), s.pay()])]);
    assert_eq!(s.run(0).effects("a"), ["refused", "applied"]);
    assert_eq!(s.server.count("/pay"), 2);
}

#[test]
fn a_tool_has_a_budget_too() {
    let s = Scene::for_tools();
    s.tool("", "printf ran");
    s.plan([s.jobs("a", &["1", "2"]).with("grants.tools", json!([{"name": "job", "max": 1}]))]);
    assert_eq!((&s.run(0).output("a")["echo"], s.calls()), (&json!(["ran", "tool-denied"]), 1));
}

#[test]
fn an_entrys_budget_is_a_ceiling() {
    let s = Scene::new();
    s.policy(&s.allowance().replace("resend =", "max = 2, resend ="));
    for (step, code) in [(paying(&s, 2, []), 0), (paying(&s, 3, []), 3), (s.probe("a", []), 3)] {
        s.plan([step]);
        s.exits(code, "run plan.json --new");
    }
}

#[test]
fn a_limit_above_its_ceiling_is_refused_and_a_default_is_lowered() {
    let s = Scene::new();
    s.policy("[limits]\ndisk = '1KiB'");
    let ops = vec![file("resize", "/work/big").with("bytes", 1025)];
    let step = module("a", "probe", ops).with("grants.workspace", true);
    s.plan([step.clone().with("limits.disk", "2KiB")]);
    s.exits(2, "--json run plan.json").mentions("limits.disk").error("denied");
    s.plan([step]);
    assert_eq!(s.run(1).error("a"), "disk-limit");
}

#[test]
fn only_listed_modules_run_at_all() {
    let s = Scene::new();
    s.policy("[allow]\nmodules = ['noop']");
    s.plan([module("a", "noop", "x")]);
    s.run(0);
    for name in ["probe", "http"] {
        s.plan([module("a", name, "[]")]);
        s.exits(2, "--json run plan.json").error("denied");
    }
}
