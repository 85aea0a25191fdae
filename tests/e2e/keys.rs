//! The keys of runs and of steps.

use crate::support::*;

const NEW: &str = "--json run plan.json --new";

fn refund(s: &Scene, ops: impl IntoIterator<Item = Value>) -> Value {
    s.probe("pay", ops).with("key", "refund-${{ 1000 + 42 }}")
}

#[test]
fn a_runs_key_names_it_for_good() {
    let s = Scene::new();
    s.plan([s.probe("pay", [s.pay()])]);
    let line = "--json run plan.json --key monday";
    let first = s.exits(0, line).report();
    assert_eq!(Clock::new(&s, 24 * 30).spawn(line).exits(0).report().id(), first.id());
    assert_eq!(s.exits(0, "submit plan.json --key monday").stdout.trim_end(), first.id());
    s.server.only("/pay");
    assert_ne!(s.exits(0, "--json run plan.json --key tuesday").report().id(), first.id());
}

#[test]
fn a_runs_key_reports_a_failure_without_retrying_it() {
    let s = Scene::new();
    s.plan([s.probe("pay", [s.fail(1)]).with("retry.attempts", 1)]);
    s.exits(1, "run plan.json --key monday");
    s.exits(1, "run plan.json --key monday");
    s.server.only("/check");
}

#[test]
fn a_runs_key_refuses_another_plan_or_input() {
    let s = Scene::new();
    let plan = json!({"inputs": {"n": {"type": "integer"}}, "steps": [module("echo", "noop", "x")]});
    s.write("plan.json", plan.to_string());
    s.exits(0, "run plan.json --key k --input n=1");
    s.exits(2, "--json run plan.json --key k --input n=2").error("key-conflict");
    s.write("plan.json", plan.with("steps.0.input", "y").to_string());
    s.exits(2, "--json run plan.json --key k --input n=1").error("key-conflict");
    s.only_run();
}

#[test]
fn namespaces_share_neither_keys_nor_runs() {
    let s = Scene::new();
    s.plan([refund(&s, [s.pay()])]);
    let ours = s.exits(0, "--json run plan.json --key k").report();
    let theirs = s.exits(0, "--json --namespace other run plan.json --key k").report();
    assert_eq!(s.server.count("/pay"), 2);
    assert_eq!(s.only_run(), ours.id());
    s.exits(2, &format!("--json show {}", theirs.id())).error("not-found");
}

#[test]
fn a_replanned_payment_gets_the_first_result() {
    let s = Scene::new();
    s.plan([refund(&s, [s.pay()])]);
    let first = s.run(0);
    let steps = [module("think", "noop", "x"), refund(&s, [s.pay()]).with("id", "refund")];
    s.write("other.json", json!({"steps": steps}).to_string());
    let second = s.exits(0, "--json run other.json").report();
    assert_eq!(second.output("refund"), first.output("pay"));
    assert_eq!(second.step("refund")["reused_from"], first.id());
    assert_eq!(second.attempts("refund"), 0);
    s.server.only("/pay");
}

#[test]
fn one_run_executes_a_key_and_the_others_wait() {
    let s = Scene::new();
    let (hold, gate) = s.hold();
    s.plan([refund(&s, [hold, s.pay()])]);
    let first = s.run_until("/hold");
    let second = s.spawn(NEW);
    until("the second run waits for the key", || s.show(&s.runs()[0]).waits() == ["key"]);
    gate.open();
    let (first, second) = (first.exits(0).report(), second.exits(0).report());
    assert_eq!(second.step("pay")["reused_from"], first.id());
    assert_eq!(s.server.targets(), ["/hold", "/pay"]);
}

#[test]
fn a_key_carries_its_journal_into_another_run() {
    let s = Scene::new();
    s.plan([refund(&s, [s.pay(), s.fail(1)]).with("retry.attempts", 1)]);
    s.run(1);
    assert_eq!(s.exits(0, NEW).report().output("pay")[0]["body"], "/pay 1");
    s.server.only("/pay");
}

#[test]
fn a_key_in_doubt_is_not_sent_by_another_run() {
    let s = Scene::new();
    s.server.script("/pay", [Reply::status(500)]);
    s.plan([refund(&s, [s.pay()])]);
    let first = s.run(3);
    let second = s.submit();
    assert!(!s.work(&second).waits().is_empty());
    s.exits(0, &format!("resolve {} pay --applied", first.id()));
    assert_eq!(s.work(&second).status(), "succeeded");
    s.server.only("/pay");
}

#[test]
fn a_bound_key_refuses_another_input_or_destination() {
    let s = Scene::new();
    let step = refund(&s, [s.post("/pay", "10")]).with("grants.http", s.grant("/pay"));
    s.plan([step.clone()]);
    s.run(0);
    for changed in [step.clone().with("input.0.body", "99"), step.with("grants.http", s.grant("/elsewhere"))]
    {
        s.plan([changed]);
        assert_ne!(s.spawn(NEW).finish().mentions("key-conflict").code, Some(0));
    }
    assert_eq!(s.server.only("/pay").body, "10");
}

#[test]
fn a_conflict_can_reuse_the_first_result() {
    let s = Scene::new();
    s.plan([refund(&s, [s.post("/pay", "10")])]);
    let first = s.run(0);
    s.plan([refund(&s, [s.post("/pay", "99")]).with("on_conflict", "reuse")]);
    assert_eq!(s.run(0).output("pay"), first.output("pay"));
    assert_eq!(s.server.only("/pay").body, "10");
}

#[test]
fn a_refused_effect_binds_no_key() {
    let s = Scene::new();
    s.server.script("/pay", [Reply::status(422)]);
    s.plan([refund(&s, [s.post("/pay", "typo").with("must", true)]).with("retry.attempts", 1)]);
    s.run(1);
    s.plan([refund(&s, [s.post("/pay", "10")])]);
    assert_eq!(s.run(0).output("pay")[0]["body"], "/pay 2");
}
