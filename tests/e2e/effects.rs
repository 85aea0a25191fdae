//! What becomes of an effect: applied, refused or unknown, and who may send it again.

use std::net::TcpStream;

use crate::support::*;

fn keyed(step: Value) -> Value {
    step.with("grants.http.0.resend", "keyed")
}

#[track_caller]
fn assert_in_doubt(run: &Run) {
    assert_eq!(run.status(), "in-doubt");
    assert_eq!(run.step("pay")["status"], "in-doubt");
    assert_eq!(run.effects("pay"), ["unknown"]);
    assert_eq!(run.waits(), ["effect"]);
}

#[track_caller]
fn assert_sent_alike(s: &Scene, times: usize) {
    let sent = s.server.received("/pay");
    assert_eq!(sent.len(), times);
    assert!(sent[0].headers.contains_key("idempotency-key"));
    for again in &sent[1..] {
        assert_eq!((&again.headers, &again.body), (&sent[0].headers, &sent[0].body));
    }
}

#[test]
fn an_applied_effect_is_answered_from_the_journal() {
    for (method, status) in [("POST", 201), ("POST", 303), ("DELETE", 200)] {
        let s = Scene::new();
        s.server.script("/pay", [Reply::status(status)]);
        let step = s.probe("pay", [s.pay().with("method", method), s.fail(2)]);
        s.plan([step.with("grants.http.0.methods.1", method)]);
        let run = s.run(0);
        assert_eq!(run.attempts("pay"), 3);
        assert_eq!(run.output("pay")[0], json!({"status": status, "body": "/pay 1"}));
        assert_eq!(run.effects("pay"), ["applied"]);
        assert_eq!(s.server.only("/pay").method, method);
    }
}

#[test]
fn the_intent_is_in_the_ledger_while_the_server_holds_the_request() {
    let s = Scene::new();
    let gate = s.server.hold("/pay");
    s.plan([s.probe("pay", [s.pay()])]);
    let process = s.run_until("/pay");
    let effect = s.show(&s.only_run()).step("pay")["effects"][0].clone();
    assert_eq!(effect["idempotency_key"], s.server.only("/pay").headers["idempotency-key"]);
    gate.open();
    process.exits(0);
}

#[test]
fn a_retry_gets_past_a_429() {
    let s = Scene::new();
    s.server.script("/pay", [Reply::status(429)]);
    s.plan([s.probe("pay", [s.pay().with("must", true)])]);
    let run = s.run(0);
    assert_eq!(run.attempts("pay"), 2);
    assert_eq!(run.output("pay")[0]["body"], "/pay 2");
}

#[test]
fn a_refusal_before_an_applied_effect_is_replayed() {
    let s = Scene::new();
    s.server.script("/reserve", [Reply::status(402)]);
    s.plan([s.probe("pay", [s.post("/reserve", "seat"), s.pay(), s.fail(1)])]);
    assert_eq!(s.run(0).output("pay")[0]["status"], 402);
    assert_eq!(s.server.targets(), ["/reserve", "/pay", "/check", "/check"]);
}

#[test]
fn a_request_that_never_left_is_not_in_doubt() {
    let s = Scene::new();
    // The near end of a connection is a port that this test holds, and that refuses connections.
    let holder = TcpStream::connect(s.server.address).unwrap();
    let url = format!("http://{}/", holder.local_addr().unwrap());
    s.policy(&format!("[allow]\nhttp = [{{ url = '{url}', methods = ['GET', 'POST'] }}]"));
    let step = s.probe("pay", [s.pay().with("url", url.clone()).with("must", true)]);
    s.plan([step.with("grants.http.0.url", url).with("grants.dirs", json!([]))]);
    let run = s.run(1);
    assert_eq!((run.status(), run.error("pay"), run.attempts("pay")), ("failed", "exit", 3));
    assert!(run.effects("pay").iter().all(|status| *status == "refused"));
    s.exits(0, &format!("logs {}", run.id())).mentions("ConnectionRefused");
}

#[test]
fn an_unknown_outcome_stops_the_step_and_never_reaches_the_guest() {
    for reply in [Reply::status(500), Reply::hang_up(), Reply::cut_short()] {
        let s = Scene::new();
        s.server.script("/pay", [reply]);
        s.plan([s.probe("pay", [s.pay(), s.get("/saw-it"), s.pay()]), s.probe("next", [s.get("/next")])]);
        let run = s.run(3);
        assert_in_doubt(&run);
        assert_in_doubt(&s.work(run.id()));
        assert_eq!(s.run(3).id(), run.id());
        assert_eq!(s.server.targets(), ["/pay"]);
        s.exits(0, &format!("show {}", run.id())).mentions("resolve");
    }
}

#[test]
fn a_server_that_takes_a_post_and_hangs_gets_one_post() {
    let s = Scene::new();
    s.server.hold("/pay");
    s.plan([s.probe("pay", [s.pay()]).with("limits.time", "2s")]);
    assert_in_doubt(&s.run(3));
    s.server.only("/pay");
}

#[test]
fn an_unknown_effect_on_the_last_attempt_is_in_doubt_and_a_retry_does_not_settle_it() {
    let s = Scene::new();
    s.server.script("/pay", [Reply::status(502)]);
    s.plan([s.probe("pay", [s.pay()]).with("retry.attempts", 1)]);
    let run = s.run(3);
    assert_ne!(s.spawn(&format!("retry {}", run.id())).finish().code, Some(0));
    assert_in_doubt(&s.show(run.id()));
    s.server.only("/pay");
}

#[test]
fn requests_in_flight_finish_before_an_unknown_one_ends_the_attempt() {
    let s = Scene::new();
    let (slow, ready) = (s.server.hold("/slow"), s.server.hold("/ready"));
    s.server.script("/pay", [Reply::status(500)]);
    s.plan([s.probe("pay", [start(s.post("/slow", "a")), s.get("/ready"), s.pay()])]);
    let process = s.run_until("/slow");
    ready.open();
    s.server.wait_for("/pay", 1);
    slow.open();
    assert_eq!(process.exits(3).report().effects("pay"), ["applied", "unknown"]);
}

#[test]
fn resolving_as_applied_gives_the_guest_the_supplied_response() {
    let supplied = ("--response answer.txt --status 201", json!({"status": 201, "body": "paid by hand"}));
    for (flags, reply) in [supplied, ("", json!({"status": 200, "body": ""}))] {
        let s = Scene::new();
        s.write("answer.txt", "paid by hand");
        s.server.script("/pay", [Reply::hang_up()]);
        s.plan([s.probe("pay", [s.pay()]).with("retry.attempts", 1)]);
        let id = s.run(3).id().to_owned();
        s.exits(0, &format!("resolve {id} pay --applied {flags}"));
        let run = s.work(&id);
        assert_eq!(run.output("pay")[0], reply);
        assert_eq!(run.effects("pay"), ["applied"]);
        s.server.only("/pay");
        s.exits(2, &format!("resolve {id} pay --not-applied"));
    }
}

#[test]
fn resolving_as_not_applied_sends_once_more() {
    let s = Scene::new();
    s.server.script("/pay", [Reply::hang_up()]);
    s.plan([s.probe("pay", [s.pay()])]);
    let id = s.run(3).id().to_owned();
    s.exits(0, &format!("resolve {id} pay --not-applied"));
    assert_eq!(s.work(&id).output("pay")[0]["body"], "/pay 2");
    assert_eq!(s.server.count("/pay"), 2);
}

#[test]
fn an_answer_reaches_only_the_effect_that_it_names() {
    let s = Scene::new();
    s.server.script("/pay", [Reply::status(500), Reply::status(500)]);
    s.plan(["a", "b"].map(|id| s.probe(id, [s.pay()]).with("needs", json!([]))));
    let run = s.run(3);
    assert_eq!(run.waits(), ["effect", "effect"]);
    s.exits(0, &format!("resolve {} b --applied", run.id()));
    let run = s.work(run.id());
    assert_eq!(run.step("a")["status"], "in-doubt");
    assert_eq!(run.step("b")["status"], "succeeded");
    assert_eq!(s.server.count("/pay"), 2);
}

#[test]
fn a_keyed_effect_is_resent_byte_for_byte() {
    let s = Scene::new();
    s.server.script("/pay", [Reply::status(503), Reply::hang_up()]);
    s.plan([keyed(s.probe("pay", [s.pay().with("repeat", 2000)]))]);
    let run = s.run(0);
    assert_eq!(run.output("pay")[0], json!({"status": 200, "body": "/pay 3"}));
    assert_eq!(run.effects("pay"), ["applied"]);
    assert_eq!(run.step("pay")["effects"][0]["sends"], 3);
    assert_sent_alike(&s, 3);
}

#[test]
fn a_keyed_effect_is_in_doubt_once_attempts_run_out() {
    let s = Scene::new();
    s.server.script("/pay", vec![Reply::status(500); 10]);
    s.plan([keyed(s.probe("pay", [s.pay()]))]);
    assert_in_doubt(&s.run(3));
    assert_sent_alike(&s, 3);
}

#[test]
fn a_refused_resend_settles_nothing() {
    let s = Scene::new();
    s.server.script("/pay", [500, 401, 401, 401].map(Reply::status));
    s.plan([keyed(s.probe("pay", [s.pay(), s.get("/saw-it")]))]);
    assert_in_doubt(&s.run(3));
    assert!(s.server.count("/pay") > 1);
    assert_eq!(s.server.count("/saw-it"), 0);
}

#[test]
fn a_409_to_a_resend_means_still_in_progress() {
    let s = Scene::new();
    s.server.script("/pay", [500, 409].map(Reply::status));
    s.plan([keyed(s.probe("pay", [s.pay()])).with("retry.attempts", 2)]);
    assert_eq!(s.run(0).output("pay")[0], json!({"status": 200, "body": "/pay 3"}));
    assert_sent_alike(&s, 3);
}

#[test]
fn a_key_older_than_its_retention_is_not_resent() {
    let s = Scene::new();
    s.server.hold("/pay");
    s.plan([keyed(s.probe("pay", [s.pay()])).with("grants.http.0.idempotency.retention", "1h")]);
    s.run_until("/pay").kill();
    Clock::new(&s, 2).spawn("work --until-idle").exits(0);
    assert_in_doubt(&s.show(&s.only_run()));
    s.server.only("/pay");
}

#[test]
fn a_call_that_is_always_safe_is_asked_afresh() {
    let s = Scene::new();
    s.server.script("/ask", [Reply::status(500)]);
    let step = s.probe("ask", [s.post("/ask", "{random}").with("must", true), s.fail(1)]);
    s.plan([step.with("grants.http.0.resend", "always")]);
    let run = s.run(0);
    assert_eq!(run.output("ask")[0]["body"], "/ask 3");
    assert!(run.effects("ask").is_empty());
}

#[test]
fn a_call_that_is_always_safe_is_replayed_once_an_effect_followed() {
    let s = Scene::new();
    let grants = json!([
        {"url": s.server.url("/ask"), "methods": ["POST"], "resend": "always"},
        {"url": s.server.url("/pay"), "methods": ["POST"]},
        {"url": s.server.url("/check")},
    ]);
    let step = s.probe("pay", [s.post("/ask", "how much?"), s.post("/pay", "{last}"), s.fail(1)]);
    s.plan([step.with("grants.http", grants)]);
    assert_eq!(s.run(0).output("pay")[0]["body"], "/ask 1");
    assert_eq!(s.server.targets(), ["/ask", "/pay", "/check", "/check"]);
}

#[test]
fn a_get_is_an_effect_where_its_grant_says_so() {
    let s = Scene::new();
    let grants = json!([{"url": s.server.url("/fire"), "effect": true}, {"url": s.server.url("/check")}]);
    s.plan([s.probe("fire", [s.get("/fire"), s.fail(1)]).with("grants.http", grants)]);
    assert_eq!(s.run(0).effects("fire"), ["applied"]);
    s.server.only("/fire");
}

#[test]
fn each_effect_has_a_key_of_its_own_and_a_get_has_none() {
    let s = Scene::new();
    s.plan([s.probe("a", [s.post("/pay", "x"), s.post("/pay", "x"), s.get("/read")])]);
    s.run(0);
    s.run(0);
    let sent = s.server.received("/pay");
    let keys: std::collections::HashSet<_> =
        sent.iter().map(|sent| &sent.headers["idempotency-key"]).collect();
    assert_eq!(keys.len(), 4);
    assert!(!s.server.received("/read")[0].headers.contains_key("idempotency-key"));
}

#[test]
fn a_guests_own_key_is_kept_across_resends() {
    let s = Scene::new();
    s.server.script("/pay", [Reply::status(500)]);
    s.plan([keyed(s.probe("pay", [s.pay().with("headers.Idempotency-Key", "mine")]))]);
    s.run(0);
    assert_sent_alike(&s, 2);
    assert_eq!(s.server.received("/pay")[0].headers["idempotency-key"], "mine");
}

#[test]
fn the_grant_names_and_quotes_the_key() {
    let s = Scene::new();
    let settings = json!({"header": "Request-Id", "quoted": true});
    s.plan([s.probe("pay", [s.pay()]).with("grants.http.0.idempotency", settings)]);
    s.run(0);
    let headers = s.server.only("/pay").headers;
    let key = &headers["request-id"];
    assert!(key.len() > 2 && key.starts_with('"') && key.ends_with('"'), "{key}");
    assert!(!headers.contains_key("idempotency-key"));
}

/// Runs a guest that gives up on a POST of `first` to `/pay`, and then performs `then`.
fn after_abandoning(s: &Scene, then: impl IntoIterator<Item = Value>, code: i32) -> Run {
    let gate = s.server.hold("/pay");
    let ops = [start(s.post("/pay", "first")), abandon(), s.get("/gave-up")];
    s.plan([s.probe("pay", ops.into_iter().chain(then))]);
    let process = s.run_until("/gave-up");
    s.server.wait_for("/pay", 1);
    assert_eq!(s.show(&s.only_run()).status(), "running");
    assert_eq!(s.server.targets().len(), 2, "nothing overtakes the abandoned effect");
    gate.open();
    process.exits(code).report()
}

#[test]
fn the_commit_waits_for_an_abandoned_effect() {
    let s = Scene::new();
    let run = after_abandoning(&s, [], 0);
    assert_eq!(run.output("pay")[1]["error"], "gave up");
    assert_eq!(run.effects("pay"), ["applied"]);
}

#[test]
fn a_new_effect_waits_for_an_abandoned_one() {
    let s = Scene::new();
    assert_eq!(after_abandoning(&s, [s.post("/mail", "hello")], 0).effects("pay"), ["applied", "applied"]);
    s.server.only("/mail");
}

#[test]
fn a_guests_own_resend_gets_the_abandoned_effects_answer() {
    let s = Scene::new();
    assert_eq!(after_abandoning(&s, [s.post("/pay", "first")], 0).output("pay")[3]["body"], "/pay 1");
    s.server.only("/pay");
}

#[test]
fn a_guests_own_resend_that_differs_has_diverged() {
    let s = Scene::new();
    assert_eq!(after_abandoning(&s, [s.post("/pay", "second")], 3).status(), "diverged");
    assert_eq!(s.server.only("/pay").body, "first");
}
