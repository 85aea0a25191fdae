//! What an HTTP grant reaches, and how.

use crate::support::*;

#[track_caller]
fn assert_all_denied(run: &Run, count: usize) {
    let results = run.output("a").as_array().unwrap();
    assert_eq!(results.len(), count);
    for result in results {
        assert!(
            result["error"].as_str().is_some_and(|error| error.contains("HttpRequestDenied")),
            "{result}"
        );
    }
    assert_eq!(run.denials("a").len(), count);
}

#[test]
fn a_grant_covers_whole_segments_under_its_path() {
    let s = Scene::new();
    let paths = ["/v1", "/v1/", "/v1/orders/7", "/v1/search?q=a%20b&next=/../admin"];
    s.plan([s.probe("a", paths.map(|path| s.get(path))).with("grants.http", s.grant("/v1"))]);
    s.run(0);
    assert_eq!(s.server.targets(), paths);
}

#[test]
fn path_tricks_are_denied() {
    let s = Scene::new();
    let paths = [
        "/v1/../admin",
        "/v1/%2e%2e/",
        "/v1/%2E%2e/admin",
        "/v1/..%2fadmin",
        "/v1/..%5cadmin",
        "/v10",
        "/admin?/v1",
        "/",
    ];
    s.plan([s.probe("a", paths.map(|path| s.get(path))).with("grants.http", s.grant("/v1"))]);
    assert_all_denied(&s.run(0), paths.len());
    assert_eq!(s.server.connections(), 0);
}

#[test]
fn another_method_port_or_scheme_is_denied() {
    let s = Scene::new();
    let other = Server::start();
    let ops = [
        s.pay(),
        s.get("/a").with("method", "DELETE"),
        s.get("/").with("url", other.url("/b")),
        s.get("/").with("url", format!("https://{}/c", s.server.address)),
    ];
    s.plan([s.probe("a", ops).with("grants.http", json!([{"url": s.server.url("/")}]))]);
    let run = s.run(0);
    assert_all_denied(&run, 4);
    assert!(run.effects("a").is_empty());
    assert_eq!((s.server.connections(), other.connections()), (0, 0));
    s.exits(0, &format!("show {}", run.id())).mentions(&other.url("/b"));
}

#[test]
fn a_redirect_is_handed_to_the_guest_and_widens_nothing() {
    let s = Scene::new();
    let other = Server::start();
    let target = other.url("/landing");
    s.server.script("/read", [Reply::redirect(302, &target)]);
    s.server.script("/pay", [Reply::redirect(307, &target)]);
    s.plan([s.probe("a", [s.get("/read"), s.pay(), s.pay().with("url", target)])]);
    let run = s.run(0);
    assert_eq!([&run.output("a")[0]["status"], &run.output("a")[1]["status"]], [302, 307]);
    assert_eq!(run.denials("a").len(), 1);
    assert_eq!(other.connections(), 0);
}

#[test]
fn headers_and_a_large_body_arrive_whole() {
    let s = Scene::new();
    s.plan([
        s.probe("a", [s.post("/pay", "é0123456").with("repeat", 100_000).with("headers.X-Note", "hello")])
    ]);
    s.run(0);
    let sent = s.server.only("/pay");
    assert!(sent.body == "é0123456".repeat(100_000));
    assert_eq!(sent.headers["x-note"], "hello");
    assert_eq!(sent.headers["host"], s.server.address.to_string());
}

#[test]
fn https_works_with_a_configured_root_and_reuses_connections() {
    let (server, authority) = Server::start_tls();
    let s = Scene::around(server);
    s.write("root.pem", authority);
    s.config(&format!("ca_roots = ['{}/root.pem']", s.dir.display()));
    s.plan(["a", "b", "c"].map(|id| s.probe(id, [s.get("/read"), s.pay(), s.get("/read"), s.pay()])));
    assert_eq!(s.run(0).output("c")[3]["body"], "/pay 6");
    assert!(s.server.connections() <= 6, "{} connections for 12 requests", s.server.connections());
}

#[test]
fn an_untrusted_certificate_refuses_the_effect() {
    let s = Scene::around(Server::start_tls().0);
    s.plan([s.probe("a", [s.pay()])]);
    let run = s.run(0);
    assert!(run.output("a")[0]["error"].as_str().unwrap().contains("Tls"));
    assert_eq!(run.effects("a"), ["refused"]);
    assert!(s.server.targets().is_empty());
}

#[test]
fn steps_share_plain_connections() {
    let s = Scene::new();
    s.plan((0..10).map(|index| s.probe(&format!("s{index}"), [s.get("/read")])));
    s.run(0);
    assert_eq!(s.server.count("/read"), 10);
    assert!(s.server.connections() <= 5, "{} connections for 10 requests", s.server.connections());
}

#[test]
fn a_private_address_bypasses_the_proxy() {
    let (s, proxy) = (Scene::new(), Server::start());
    s.config(&format!("proxy = {{ url = '{}' }}", proxy.url("")));
    s.plan([s.probe("a", [s.pay()])]);
    s.run(0);
    assert_eq!((s.server.count("/pay"), proxy.connections()), (1, 0));
}

#[test]
fn the_grant_that_a_denial_prints_allows_the_request() {
    let s = Scene::new();
    let step = module("a", "probe", vec![s.post("/v1/refunds?dry=1", "").with("must", true)]);
    s.plan([step.clone()]);
    let run = s.run(1);
    let line = run.step("a")["denials"][0]["grant"].as_str().unwrap();
    s.exits(0, &format!("show {}", run.id())).mentions(line);
    s.plan([step.with("grants", toml::from_str::<Value>(line).unwrap()["grants"].take())]);
    s.run(0);
    s.server.only("/v1/refunds?dry=1");
}

#[test]
fn a_guest_cannot_choose_the_host_header() {
    let s = Scene::new();
    let disguised = s.get("/").with("url", format!("http://other.test@{}/b", s.server.address));
    s.plan([s.probe("a", [s.get("/a").with("headers.Host", "other.test"), disguised])]);
    let run = s.run(0);
    assert!(run.output("a").as_array().unwrap().iter().all(|result| result["error"].is_string()));
    assert_eq!(s.server.connections(), 0);
}

#[test]
fn reaching_private_addresses_needs_its_own_word_in_the_policy() {
    let s = Scene::new();
    s.plan([s.probe("a", []).with("grants.http.0.private", true)]);
    s.run(3);
    s.policy(&s.allowance().replace("resend =", "private = true, resend ="));
    s.exits(0, "run plan.json --new");
}

#[test]
fn server_sent_events_arrive_whole_and_replay() {
    let s = Scene::new();
    let events: Vec<_> = (0..5000).map(|index| format!("data: {{\"token\": \"é{index}\"}}\n\n")).collect();
    s.server.script("/chat", [Reply::chunks(events.clone()).header("content-type", "text/event-stream")]);
    s.plan([s.probe("a", [s.post("/chat", "hello"), s.fail(1)])]);
    assert!(s.run(0).output("a")[0]["body"] == events.concat());
    s.server.only("/chat");
}

#[test]
fn a_stream_is_cut_off_at_the_limit() {
    let s = Scene::new();
    s.server.script("/events", [Reply::chunks(["data: x\n\n"; 200])]);
    s.plan([s.probe("a", [s.get("/events")]).with("limits.response", "1KiB")]);
    assert_eq!(s.run(1).error("a"), "response-limit");
}
