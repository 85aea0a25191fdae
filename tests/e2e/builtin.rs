//! The modules inside the binary.

use std::fs;

use sha2::{Digest, Sha256};

use crate::support::*;

fn http(s: &Scene, path: &str, input: Value) -> Value {
    module("a", "http", input.with("url", s.server.url(path))).with("grants.http", s.grant("/"))
}

#[test]
fn a_new_home_has_them_under_the_digests_of_their_files() {
    let s = Scene::empty();
    let list = s.exits(0, "--json module list").json();
    for name in ["http", "tool"] {
        let entry = list.as_array().unwrap().iter().find(|entry| entry["names"] == json!([name])).unwrap();
        let digest = Sha256::digest(fs::read(root().join(format!("host/builtin/{name}.wasm"))).unwrap());
        assert_eq!(entry["digest"], format!("sha256:{}", hex::encode(digest)));
        assert_eq!(entry["builtin"], true);
    }
    s.policy(&s.allowance());
    s.plan([http(&s, "/read", json!({}))]);
    assert_eq!(s.run(0).output("a")["body"], "/read 1");
}

#[test]
fn a_users_module_may_take_the_name() {
    let s = Scene::new();
    s.add(&component("noop"), "http");
    s.plan([module("a", "http", "mine")]);
    assert_eq!(s.run(0).output("a"), "mine");
}

#[test]
fn one_can_be_revoked() {
    let s = Scene::new();
    s.exits(0, "module revoke http");
    s.plan([http(&s, "/read", json!({}))]);
    s.exits(2, "run plan.json");
    assert_eq!(s.server.connections(), 0);
}

#[test]
fn http_sends_a_query_headers_and_json() {
    let s = Scene::new();
    s.server.otherwise(
        Reply::body(r#"{"id": 7}"#).header("Content-Type", "application/problem+json; charset=utf-8"),
    );
    let input = json!({
        "method": "post",
        "query": {"a b": "é&", "n": [1, true]},
        "headers": {"X-Count": 2},
        "json": {"z": 9007199254740993_u64, "a": null},
    });
    s.plan([http(&s, "/pay?x=1#part", input)]);
    let run = s.run(0);
    let sent = s.server.only("/pay?x=1&a%20b=%C3%A9%26&n=1&n=true");
    assert_eq!((&*sent.method, &*sent.body), ("POST", r#"{"z":9007199254740993,"a":null}"#));
    assert_eq!((&*sent.headers["content-type"], &*sent.headers["x-count"]), ("application/json", "2"));
    let output = run.output("a");
    assert_eq!((&output["status"], &output["json"]), (&json!(200), &json!({"id": 7})));
    assert_eq!(output["body"], r#"{"id": 7}"#);
}

#[test]
fn http_gives_other_bodies_as_text_or_base64() {
    let s = Scene::new();
    let broken = Reply::body("{").header("content-type", "application/json");
    s.server.script("/read", [Reply::body([0xff, 0]), Reply::body("{}"), broken]);
    s.plan([http(&s, "/read", json!({}))]);
    for (field, text) in [("body_base64", "/wA="), ("body", "{}"), ("body", "{")] {
        let mut output = s.run(0).output("a").clone();
        output.as_object_mut().unwrap().remove("headers");
        assert_eq!(output, json!({"status": 200, field: text}));
    }
}

#[test]
fn http_retries_only_what_could_end_differently() {
    let s = Scene::new();
    let passing = [408, 425, 429, 503].map(Reply::status).into_iter().chain([Reply::cut_short()]);
    s.server.script("/read", passing.chain([Reply::body("no such order").with_status(404)]));
    s.plan([http(&s, "/read", json!({})).with("retry.attempts", 9)]);
    let outcome = s.exits(1, "--json run plan.json");
    let run = outcome.mentions("no such order").report();
    assert_eq!((run.attempts("a"), &run.step("a")["error"]["step_code"]), (6, &json!("http-404")));

    s.plan([http(&s, "/read", json!({})).with("grants", json!({}))]);
    let run = s.run(1);
    assert_eq!((run.attempts("a"), run.denials("a").len()), (1, 1));
}

#[test]
fn http_accepts_redirects_and_listed_statuses() {
    let s = Scene::new();
    s.server.script("/read", [Reply::status(404), Reply::redirect(302, "/next")]);
    s.plan([http(&s, "/read", json!({"accept_status": [404]}))]);
    assert_eq!(s.run(0).output("a")["status"], 404);
    assert_eq!(s.run(0).output("a")["headers"]["location"], "/next");
}

#[test]
fn http_names_secrets_by_their_variables() {
    let s = Scene::with_secret();
    s.feeds(0, "secret set KEY", "plain-value");
    let key = "{secret:KEY}";
    let input = json!({"method": "POST", "auth": {"bearer": "KEY"}, "headers": {"x-key": key}, "query": {"k": key}, "json": [key]});
    s.plan([s.entrust(http(&s, "/{secret:KEY}", input), &["header", "path", "query", "body"])]);
    s.run(0);
    let sent = s.server.only("/plain-value?k=plain-value");
    assert_eq!(
        [&sent.headers["authorization"], &sent.headers["x-key"]],
        ["Bearer plain-value", "plain-value"]
    );
    assert_eq!(sent.body, r#"["plain-value"]"#);
}

#[test]
fn a_wrong_input_fails_at_once_and_sends_nothing() {
    let s = Scene::new();
    let inputs = [
        json!({"header": {}}),
        json!({"body": "", "json": 1}),
        json!({"auth": {"bearer": "UNSET"}}),
        json!({"auth": {}}),
        json!({"body": "{secret:UNSET}"}),
        json!({"query": {"a": {}}}),
    ];
    let unknown = module("a", "tool", json!({"name": "job", "args": []}));
    for step in inputs.map(|input| http(&s, "/read", input)).into_iter().chain([unknown]) {
        s.plan([step]);
        let run = s.run(1);
        assert_eq!((run.attempts("a"), &run.step("a")["error"]["step_code"]), (1, &json!("input-invalid")));
    }
    assert_eq!(s.server.connections(), 0);
}

#[test]
fn tool_passes_an_argument_and_stdin_and_fails_with_the_end_of_stderr() {
    let s = Scene::for_tools();
    s.tool("", "printf '%s ' \"$1\"; cat; seq 5000 >&2; exit 3");
    let step = s.job("a").with("input.argument", "two words").with("input.stdin", "é");
    s.plan([step.clone()]);
    let run = s.run(1);
    let error = &run.step("a")["error"];
    assert_eq!((&error["step_code"], run.attempts("a")), (&json!("exit-3"), 1));
    assert!(error["message"].as_str().unwrap().ends_with("5000"));

    s.plan([step.with("input.accept_exit", json!([3]))]);
    let run = s.exits(0, "--json run plan.json --new").report();
    assert_eq!(
        (&run.output("a")["exit_code"], &run.output("a")["stdout"]),
        (&json!(3), &json!("two words é"))
    );
}
