//! The two contracts: a plain command, and a `stepwell:step` component.

use crate::support::*;

#[test]
fn a_string_arrives_as_it_is_and_anything_else_as_json() {
    let s = Scene::new();
    let value = json!({"list": [1, 2.5, null], "big": 9_007_199_254_740_993_i64});
    s.plan([
        module("text", "noop", "crème \"brûlée\"\n"),
        module("number", "noop", 42),
        module("value", "noop", value.clone()).with("stdout", "json"),
    ]);
    let run = s.run(0);
    assert_eq!(run.output("text"), "crème \"brûlée\"\n");
    assert_eq!(run.output("number"), "42", "the type of stdout is never guessed");
    assert_eq!(run.output("value"), &value);
}

#[test]
fn output_that_is_not_what_was_promised_is_not_retried() {
    let s = Scene::new();
    let bytes = s.probe("bytes", [op("print").with("bytes", json!([0xff, 0xfe]))]).with("stdout", "text");
    s.plan([bytes, module("json", "noop", "{oops").with("stdout", "json").with("needs", json!([]))]);
    let run = s.run(1);
    for id in ["bytes", "json"] {
        assert_eq!((run.error(id), run.attempts(id)), ("output-invalid", 1));
    }
}

#[test]
fn an_exit_and_a_trap_are_told_apart_and_retried() {
    let s = Scene::new();
    s.plan(["exit", "trap", "recurse"].map(|name| s.probe(name, [op(name)]).with("needs", json!([]))));
    let run = s.run(1);
    for (id, code) in [("exit", "exit"), ("trap", "trap"), ("recurse", "trap")] {
        assert_eq!((run.error(id), run.attempts(id)), (code, 3));
    }
}

#[test]
fn stderr_is_the_log_of_its_step() {
    let s = Scene::new();
    let log = |text: &str| op("log").with("text", text);
    s.plan([s.probe("a", [log("first words")]), s.probe("b", [log("last words"), op("trap")])]);
    let id = s.run(1).id().to_owned();
    let all = s.exits(0, &format!("logs {id}")).stdout;
    assert!(all.contains("first words") && all.contains("last words"));
    let one = s.exits(0, &format!("logs {id} b")).stdout;
    assert!(!one.contains("first words") && one.contains("last words"));
}

#[test]
fn a_typed_step_exchanges_json_and_keeps_its_last_metrics() {
    let s = Scene::new();
    let metrics = json!([["loss", 0.9], ["rows", 2.5], ["loss", 0.25]]);
    s.plan([module("a", "typed", json!({"echo": [1, "é"], "metrics": metrics, "progress": "halfway"}))]);
    let run = s.run(0);
    assert_eq!(run.output("a")["echo"], json!([1, "é"]));
    assert_eq!(run.step("a")["metrics"], json!({"loss": 0.25, "rows": 2.5}));
}

#[test]
fn a_typed_error_says_whether_to_retry() {
    let s = Scene::new();
    s.server.script("/check", vec![Reply::status(503); 3]);
    let steps = [
        module("declined", "typed", json!({"fail": ["card-declined", "no funds"]})),
        module("misfit", "typed", json!({"unheard-of": 1})),
        module("tool", "typed", json!({"tool": "agent"})),
        module("ungranted", "typed", json!({"post": s.server.url("/pay")})),
        module("busy", "typed", json!({"check": s.server.url("/check")})).with("grants.http", s.grant("/")),
    ];
    s.plan(steps.map(|step| step.with("needs", json!([]))));
    let run = s.run(1);
    for (id, step_code, attempts) in [
        ("declined", "card-declined", 1),
        ("misfit", "input-invalid", 1),
        ("tool", "tool-denied", 1),
        ("ungranted", "http-denied", 1),
        ("busy", "http-503", 3),
    ] {
        assert_eq!((run.error(id), run.attempts(id)), ("step-error", attempts));
        assert_eq!(run.step(id)["error"]["step_code"], step_code);
    }
    assert!(run.step("declined")["error"]["message"].as_str().unwrap().contains("no funds"));
    assert_eq!(s.server.count("/pay"), 0);
}
