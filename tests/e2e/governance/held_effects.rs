//! `approve = true` on a grant: each effect waits for a person, and leaves as it was shown.

use super::*;

fn shown_body(run: &Run) -> String {
    let lines = only_wait(run)["shown"].as_array().unwrap();
    lines.iter().find_map(|line| line.as_str()?.strip_prefix("body: ")).unwrap().to_owned()
}

#[test]
fn what_was_shown_is_sent_though_the_worker_was_killed() {
    let s = Scene::new();
    s.config("concurrency = 1");
    s.plan([held(s.probe("pay", [s.get("/quote"), s.pay().with("headers.x-nonce", "{random}")]))
        .with("retry.attempts", 1)]);
    let (id, worker) = (s.submit(), s.spawn("work"));
    until("the run parks", || s.show(&id).status() == "awaiting-approval");
    s.plan([s.probe("other", [])]);
    let other = s.submit();
    until("the only worker has done another run", || s.show(&other).status() == "succeeded");
    worker.kill();

    let run = s.show(&id);
    assert_eq!((run.effects("pay"), s.server.count("/pay")), (vec!["held"], 0));
    assert_eq!(approve(&s, &id).status(), "succeeded");
    let (sent, lines) = (s.server.only("/pay"), only_wait(&run)["shown"].as_array().unwrap());
    assert_eq!(sent.body, shown_body(&run));
    assert_eq!(lines[0], format!("POST {}", s.server.url("/pay")));
    assert!(lines.contains(&json!(format!("x-nonce: {}", sent.headers["x-nonce"]))));
    s.server.only("/quote");
}

#[test]
fn one_that_was_cut_off_is_in_doubt_and_is_not_sent_again() {
    let s = Scene::new();
    s.plan([held(s.probe("pay", [s.pay()]))]);
    let (id, _gate) = (parked(&s), s.server.hold("/pay"));
    s.exits(0, &format!("approve {id}"));
    s.run_until("/pay").kill();
    assert_eq!(s.work(&id).status(), "in-doubt");
    s.server.only("/pay");
}

#[test]
fn two_equal_requests_need_two_approvals() {
    let s = Scene::new();
    s.plan([held(s.probe("pay", [s.post("/pay", "5"), s.post("/pay", "5")]))]);
    let first = s.run(3);
    assert_ne!(wait_id(&approve(&s, first.id())), wait_id(&first));
    s.server.only("/pay");
    assert_eq!((approve(&s, first.id()).status(), s.server.count("/pay")), ("succeeded", 2));
}

#[test]
fn a_request_that_the_server_refused_needs_a_new_approval() {
    let s = Scene::new();
    s.server.script("/pay", [Reply::status(429)]);
    s.plan([held(s.probe("pay", [s.pay().with("must", true)]))]);
    assert_eq!(approve(&s, &parked(&s)).waits(), ["approval"]);
    s.server.only("/pay");
}

#[test]
fn a_step_that_asks_for_something_else_sends_nothing() {
    let s = Scene::new();
    s.plan([held(s.probe("pay", [s.include([s.post("/pay", "5")])]))]);
    let id = parked(&s);
    s.include([s.post("/pay", "5000")]);
    assert_eq!((approve(&s, &id).status(), s.server.count("/pay")), ("diverged", 0));
}

#[test]
fn of_two_parallel_steps_only_the_approved_one_sends() {
    let s = Scene::new();
    s.plan(["left", "right"].map(|id| held(s.probe(id, [s.post("/pay", id)])).with("needs", json!([]))));
    let run = s.run(3);
    let (id, wait) = (run.id(), &run.0["waiting_on"][1]);
    s.exits(2, &format!("--json approve {id}")).error("ambiguous");
    s.exits(0, &format!("approve {id} --id {}", wait["id"].as_str().unwrap()));
    assert_eq!(s.work(id).waits(), ["approval"]);
    assert_eq!(wait["step"], s.server.only("/pay").body);
}

#[test]
fn a_rejected_effect_is_held_again_on_a_retry() {
    let s = Scene::new();
    s.plan([held(s.probe("pay", [s.pay()]))]);
    let id = parked(&s);
    s.exits(0, &format!("reject {id}"));
    assert_eq!(s.work(&id).error("pay"), "rejected");
    assert_eq!(s.retry(3, &id).waits(), ["approval"]);
    s.exits(3, "run plan.json --new");
    s.spawn("run plan.json --dry-run").finish().mentions("would send");
    assert_eq!(s.server.count("/pay"), 0);
}

#[test]
fn a_plan_cannot_drop_what_the_policy_asks_for() {
    let s = Scene::new();
    s.policy(&s.allowance().replace("resend =", "approve = true, resend ="));
    s.plan([held(s.probe("pay", [s.pay()]))]);
    let run = s.run(3);
    assert!(wait_id(&run).starts_with("effect"));
    s.plan([s.probe("pay", [s.pay()])]);
    assert!(wait_id(&s.retry(3, &format!("{} --plan plan.json", run.id()))).starts_with("grants"));
    assert_eq!(s.server.count("/pay"), 0);
}

#[test]
fn a_secret_is_not_shown() {
    let s = Scene::with_secret();
    s.plan([held(s.entrust(s.probe("pay", [s.pay().with("headers.x-key", "{$KEY}")]), &["header"]))]);
    let id = parked(&s);
    assert!(!s.exits(0, &format!("show {id} --all")).mentions("x-key: ").stdout.contains("canary"));
    approve(&s, &id);
    assert_eq!(s.server.only("/pay").headers["x-key"], CANARY);
}

#[test]
fn a_tool_is_called_with_what_was_shown() {
    let s = Scene::for_tools();
    s.tool("", "printf '%s ' \"$1\"; cat");
    let step = s.job("a").with("input.argument", "staging").with("input.stdin", "drop it");
    s.plan([step.with("grants.tools", json!([{"name": "job", "approve": true}]))]);
    let run = s.run(3);
    assert_eq!(only_wait(&run)["shown"], json!(["tool job", "argument: staging", "stdin: drop it"]));
    assert_eq!(s.calls(), 0);
    assert_eq!(approve(&s, run.id()).output("a")["stdout"], "staging drop it");
    assert_eq!(s.calls(), 1);
}
