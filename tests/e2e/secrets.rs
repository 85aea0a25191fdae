//! The store of secrets, and where a value is put in.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;

use crate::support::*;

fn everywhere(s: &Scene) -> Value {
    s.post("/p/{$KEY}?q={$KEY}", "{$KEY}").with("headers.x-key", "{$KEY}")
}

fn placeholder(run: &Run) -> &str {
    run.output("a")[0]["KEY"].as_str().unwrap()
}

fn assert_private(path: &Path) {
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    fs::read_dir(path).into_iter().flatten().for_each(|entry| assert_private(&entry.unwrap().path()));
}

#[test]
fn secrets_are_set_listed_and_removed_in_private() {
    let s = Scene::with_secret();
    for line in ["secret list", "--json secret list"] {
        assert!(!s.exits(0, line).mentions("KEY").stdout.contains("canary"));
    }
    assert_private(&s.home.join("secrets"));
    s.exits(0, "secret remove KEY");
    assert!(!s.exits(0, "secret list").stdout.contains("KEY"));
    assert!(!tree(&s.home).concat().contains("canary7Qx"));
    s.exits(2, "secret remove KEY");
}

#[test]
fn an_empty_value_or_a_path_for_a_name_is_refused() {
    let s = Scene::new();
    s.feeds(2, "secret set KEY", "\n");
    s.feeds(2, "secret set ../policy.toml", CANARY);
    assert_eq!(s.exits(0, "--json secret list").json(), json!([]));
}

#[test]
fn a_plan_that_names_a_missing_secret_is_refused_even_if_another_namespace_has_it() {
    let s = Scene::with_secret();
    s.plan([s.entrust(s.probe("a", [s.pay()]), &["header"])]);
    s.exits(2, "--namespace other --json run plan.json").error("secret-missing");
    assert_eq!(s.exits(0, "--namespace other --json secret list").json(), json!([]));
    assert_eq!(s.server.connections(), 0);
}

#[test]
fn the_placeholder_is_the_same_in_every_run_and_after_rotation() {
    let s = Scene::with_secret();
    s.plan([s.entrust(s.probe("a", [op("env")]), &["header"]), s.probe("b", [op("env")])]);
    let first = s.run(0);
    let digits = placeholder(&first).strip_prefix("stepwell-secret-").unwrap();
    assert_eq!(hex::decode(digits).unwrap().len(), 8);
    assert_eq!(first.output("b")[0], json!({}));
    s.feeds(0, "secret set KEY", "another-value");
    assert_eq!(placeholder(&s.run(0)), placeholder(&first));
}

#[test]
fn the_value_goes_only_where_the_grant_says() {
    let grants = [
        (json!("KEY"), [true, false, false, false]),
        (json!({"name": "KEY", "in": "path"}), [false, true, false, false]),
        (json!({"name": "KEY", "in": "query"}), [false, false, true, false]),
        (json!({"name": "KEY", "in": ["body", "header"]}), [true, false, false, true]),
    ];
    for (grant, expected) in grants {
        let s = Scene::with_secret();
        s.plan([s.probe("a", [op("env"), everywhere(&s)]).with("grants.http.0.secrets", json!([grant]))]);
        let run = s.run(0);
        let sent = s.server.only(&s.server.targets()[0]);
        let (path, query) = sent.target.strip_prefix("/p/").unwrap().split_once("?q=").unwrap();
        assert!(!query.contains(['&', '+']), "{}", sent.target);
        let [path, query] = [path, query].map(|text| percent_decode_str(text).decode_utf8().unwrap());
        let found: [&str; 4] = [&sent.headers["x-key"], &path, &query, &sent.body];
        assert_eq!(found, expected.map(|put_in| if put_in { CANARY } else { placeholder(&run) }));
    }
}

#[test]
fn a_value_in_a_json_body_is_escaped() {
    let s = Scene::with_secret();
    let post = s.post("/pay", r#"{"key": "{$KEY}"}"#).with("headers.content-type", "application/json");
    s.plan([s.entrust(s.probe("a", [post]), &["body"])]);
    s.run(0);
    assert_eq!(serde_json::from_str::<Value>(&s.server.only("/pay").body).unwrap(), json!({"key": CANARY}));
}

#[test]
fn basic_credentials_are_filled_in() {
    let s = Scene::with_secret();
    let input = json!({"url": s.server.url("/read"), "auth": {"user": "shop", "password": "KEY"}});
    s.plan([s.entrust(module("a", "http", input), &["header"])]);
    s.run(0);
    let expected = format!("Basic {}", BASE64_STANDARD.encode(format!("shop:{CANARY}")));
    assert_eq!(s.server.only("/read").headers["authorization"], expected);
}

#[test]
fn only_the_grant_that_names_a_secret_gets_it() {
    let s = Scene::with_secret();
    let grants = json!([
        {"url": s.server.url("/trusted"), "secrets": [{"name": "KEY", "as": "TOKEN"}]},
        {"url": s.server.url("/other")},
    ]);
    let ops = ["/trusted", "/other"].map(|path| s.get(path).with("headers.x-key", "{$TOKEN}"));
    s.plan([s.probe("a", ops).with("grants.http", grants)]);
    s.run(0);
    assert_eq!(s.server.only("/trusted").headers["x-key"], CANARY);
    assert!(s.server.only("/other").headers["x-key"].starts_with("stepwell-secret-"));
}

#[test]
fn a_placeholder_is_of_no_use_to_a_step_without_the_grant() {
    let s = Scene::with_secret();
    let thief = s.probe("b", [s.get("/read").with("headers.x-key", "${{ steps.a.output[0].KEY }}")]);
    s.plan([s.entrust(s.probe("a", [op("env")]), &["header"]), thief]);
    let run = s.run(0);
    assert_eq!(s.server.only("/read").headers["x-key"], placeholder(&run));
}

#[test]
fn the_policy_says_which_secret_may_go_where() {
    let s = Scene::with_secret();
    let cases = [
        ("", "header", 3),
        ("'KEY'", "body", 0),
        ("{ name = 'KEY', in = 'header' }", "body", 3),
        ("{ name = 'KEY', in = 'header' }", "header", 0),
    ];
    for (entry, place, code) in cases {
        s.policy(&s.allowance().replace("resend =", &format!("secrets = [{entry}], resend =")));
        s.plan([s.entrust(s.probe("a", []), &[place])]);
        s.exits(code, "run plan.json --new");
    }
}

#[test]
fn rotation_does_not_break_replay() {
    let s = Scene::with_secret();
    s.server.script("/pay", [Reply::echo()]);
    let signed = |request: Value| request.with("headers.x-key", "{$KEY}");
    let ops = [signed(s.pay()), s.post("/confirm", "{last}"), s.fail(1), signed(s.get("/after"))];
    s.plan([s.entrust(s.probe("a", ops), &["header"]).with("retry.attempts", 1)]);
    let id = s.run(1).id().to_owned();
    s.feeds(0, "secret set KEY", "the-next-value");
    s.retry(0, &id);
    assert_eq!(s.server.only("/pay").headers["x-key"], CANARY);
    assert_eq!(s.server.only("/after").headers["x-key"], "the-next-value");
    s.server.only("/confirm");
}

#[test]
fn a_secret_that_was_removed_after_submission_sends_nothing() {
    let s = Scene::with_secret();
    s.plan([s.entrust(s.probe("a", [everywhere(&s)]), &["header"])]);
    let id = s.submit();
    s.exits(0, "secret remove KEY");
    let run = s.work(&id);
    assert_eq!((run.status(), run.error("a")), ("failed", "secret-missing"));
    assert!(s.server.targets().is_empty());
}

#[test]
fn a_value_with_a_line_break_cannot_go_into_a_header() {
    let s = Scene::with_secret();
    s.feeds(0, "secret set KEY", "first-line\r\nx-second: line");
    s.plan([s.entrust(s.probe("a", [everywhere(&s)]), &["header"])]);
    let outcome = s.exits(1, "--json run plan.json");
    assert_eq!(outcome.report().error("a"), "secret-unsafe");
    assert!(s.server.targets().is_empty() && !outcome.stdout.contains("first-line"));
}
