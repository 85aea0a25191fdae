//! `policy.toml`, `approve` and `reject`.

use crate::support::*;

fn without_policy() -> Scene {
    let s = Scene::new();
    std::fs::remove_file(s.home.join("policy.toml")).unwrap();
    s
}

fn deny_payments(s: &Scene) {
    let deny = format!("[deny]\nhttp = [{{ url = '{}', methods = ['POST'] }}]", s.server.url("/pay"));
    s.policy(&(s.allowance() + &deny));
}

#[test]
fn without_a_policy_only_what_reaches_nothing_runs_unattended() {
    let s = without_policy();
    s.plan([module("echo", "noop", "x").with("env.LANG", "C")]);
    s.run(0);
    for grants in [json!({"http": s.grant("/")}), json!({"dirs": [{"path": "data", "at": "/data"}]})] {
        s.plan([module("echo", "noop", "x").with("grants", grants)]);
        let run = s.run(3);
        assert_eq!(
            (run.status(), run.waits(), run.attempts("echo")),
            ("awaiting-approval", vec!["approval"], 0)
        );
    }
}

#[test]
fn an_approval_runs_one_run_and_costs_no_attempt() {
    let s = without_policy();
    s.plan([s.probe("pay", [s.pay()]).with("retry.attempts", 1)]);
    let id = s.exits(3, "submit plan.json").stdout.trim_end().to_owned();
    assert_eq!(s.work(&id).status(), "awaiting-approval");
    s.exits(0, &format!("show {id}")).mentions(&s.server.url("/")).mentions("approve");
    assert_eq!(s.server.connections(), 0);

    s.exits(0, &format!("approve {id}"));
    let run = s.work(&id);
    assert_eq!((run.status(), run.attempts("pay")), ("succeeded", 1));
    s.exits(2, &format!("approve {id}"));
    assert_eq!(s.run(3).status(), "awaiting-approval");
    s.server.only("/pay");
}

#[test]
fn a_rejected_run_is_cancelled_for_good() {
    let s = without_policy();
    s.plan([s.probe("pay", [s.pay()])]);
    let id = s.run(3).id().to_owned();
    s.exits(0, &format!("reject {id}"));
    s.exits(2, &format!("approve {id}"));
    let run = s.work(&id);
    assert_eq!(run.status(), "cancelled");
    assert_eq!(run.0["error"]["code"], "rejected");
    assert_ne!(s.spawn(&format!("retry {id}")).finish().code, Some(0));
    assert_eq!(s.server.connections(), 0);
}

#[test]
fn a_terminal_is_asked_for_the_approval() {
    let s = without_policy();
    s.plan([s.probe("pay", [s.pay()])]);
    assert!(on_terminal(s.command("run plan.json"), "y\n", 0).contains(&s.server.url("/")));
    s.server.only("/pay");
}

#[test]
fn what_runs_is_what_was_shown() {
    let s = without_policy();
    s.plan([s.probe("pay", [s.post("/pay", "shown")])]);
    let id = s.run(3).id().to_owned();
    s.plan([s.probe("pay", [s.post("/pay", "swapped")])]);
    s.add(&component("noop"), "probe");
    s.exits(0, &format!("approve {id}"));
    s.work(&id);
    assert_eq!(s.server.only("/pay").body, "shown");
}

#[test]
fn an_edit_cannot_widen_an_approval() {
    let s = without_policy();
    s.plan([s.probe("a", [op("exit")]).with("grants.http", s.grant("/read"))]);
    let id = s.run(3).id().to_owned();
    s.exits(0, &format!("approve {id}"));
    assert_eq!(s.work(&id).status(), "failed");
    s.plan([s.probe("a", [s.pay()])]);
    assert_eq!(s.retry(3, &format!("{id} --plan plan.json")).status(), "awaiting-approval");
    assert_eq!(s.server.connections(), 0);
}

#[test]
fn validate_lists_the_grants_that_lie_outside_allow() {
    let s = Scene::new();
    let url = |path| s.server.url(path);
    s.policy(&format!(
        "[allow]\nhttp = [{{ url = '{}', methods = ['GET', 'POST'], resend = 'keyed' }}]",
        url("/v1")
    ));
    let grants = [
        ("under", json!({"url": url("/v1/orders")})),
        ("keyed", json!({"url": url("/v1"), "methods": ["POST"], "resend": "keyed"})),
        ("sibling", json!({"url": url("/v10")})),
        ("above", json!({"url": url("/")})),
        ("method", json!({"url": url("/v1"), "methods": ["DELETE"]})),
        ("always", json!({"url": url("/v1"), "methods": ["POST"], "resend": "always"})),
    ];
    s.plan(grants.map(|(id, grant)| module(id, "noop", "x").with("grants.http", json!([grant]))));
    let report = s.exits(0, "--json validate plan.json").json();
    assert_eq!((&report["valid"], &report["steps"]), (&json!(true), &json!(6)));
    let steps: Vec<_> =
        report["needs_approval"].as_array().unwrap().iter().map(|need| &need["step"]).collect();
    assert_eq!(steps, ["sibling", "above", "method", "always"]);
    assert!(s.runs().is_empty());
}

#[test]
fn an_entry_for_named_modules_holds_for_those_only() {
    let s = Scene::new();
    let entry = format!("url = '{}', methods = ['GET', 'POST'], modules = ['noop']", s.server.url("/"));
    s.policy(&format!("[allow]\nhttp = [{{ {entry} }}]"));
    for (name, code) in [("noop", 0), ("probe", 3)] {
        s.plan([module("a", name, "[]").with("grants.http", s.grant("/"))]);
        s.run(code);
    }
}

#[test]
fn a_grant_that_touches_deny_is_refused() {
    let s = Scene::new();
    deny_payments(&s);
    for path in ["/", "/pay", "/pay/large"] {
        s.plan([s.probe("a", []).with("grants.http", s.grant(path))]);
        s.exits(2, "--json run plan.json").error("denied");
    }
    assert!(s.runs().is_empty());
    s.plan([s.probe("a", []).with("grants.http", s.grant("/payroll"))]);
    s.run(0);
}

#[test]
fn a_denied_directory_or_module_is_refused() {
    let s = Scene::new();
    std::fs::create_dir(s.dir.join("data/keys")).unwrap();
    s.plan([s.probe("a", [])]);
    for entry in
        [format!("dirs = [{{ path = '{}/data/keys' }}]", s.dir.display()), "modules = ['probe']".into()]
    {
        s.policy(&format!("{}[deny]\n{entry}", s.allowance()));
        s.exits(2, "--json run plan.json").error("denied");
    }
}

#[test]
fn deny_stops_a_run_that_is_under_way() {
    let s = Scene::new();
    let (hold, gate) = s.hold();
    s.plan([s.probe("pay", [hold, s.pay()])]);
    let process = s.run_until("/hold");
    deny_payments(&s);
    gate.open();
    let run = process.exits(1).report();
    assert_eq!((run.error("pay"), run.attempts("pay")), ("denied", 1));
    assert_eq!(s.server.targets(), ["/hold"]);
}

#[test]
fn deny_overrules_an_earlier_approval() {
    let s = without_policy();
    s.plan([s.probe("pay", [s.pay()])]);
    let id = s.run(3).id().to_owned();
    s.exits(0, &format!("approve {id}"));
    deny_payments(&s);
    assert_eq!(s.work(&id).error("pay"), "denied");
    assert_eq!(s.server.connections(), 0);
}

#[test]
fn a_mistake_in_the_policy_runs_nothing() {
    let s = Scene::new();
    s.plan([s.probe("pay", [s.pay()])]);
    s.policy(&(s.allowance() + "[denny]\n"));
    s.exits(2, "--json run plan.json").mentions("policy.toml:4:").error("policy-invalid");
    assert_eq!(s.server.connections(), 0);
}
