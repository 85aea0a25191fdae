//! Reporting metrics, and gating a step on them.

use super::*;

fn promotion(s: &Scene, accuracy: f64, gate: &str) {
    let train = module("train", "typed", json!({"metrics": [["accuracy", accuracy]]}));
    s.plan([train, s.probe("promote", [s.post("/promote", "")]).with("gates", json!([gate]))]);
}

#[test]
fn a_step_reports_through_the_sdk_or_has_them_picked_from_its_output() {
    let s = Scene::new();
    let step = module("a", "typed", json!({"metrics": [["loss", 0.0]], "echo": {"top": 0.75, "n": 3}}));
    s.plan(
        [step.with("metrics", json!({"accuracy": "${{ output.echo.top }}", "n": "${{ output.echo.n }}"}))],
    );
    let run = s.run(0);
    assert_eq!(run.step("a")["metrics"], json!({"accuracy": 0.75, "loss": 0.0, "n": 3.0}));
    s.exits(0, &format!("show {}", run.id())).mentions("metric: accuracy = 0.75");
}

#[test]
fn a_pick_that_is_no_number_fails_the_step_and_names_the_metric() {
    let s = Scene::new();
    s.plan([module("a", "typed", json!({"echo": "high"})).with("metrics.accuracy", "${{ output.echo }}")]);
    assert!(s.run(1).step("a")["error"]["message"].as_str().unwrap().contains("accuracy"));
}

#[test]
fn a_model_is_promoted_only_if_it_passes() {
    let s = Scene::new();
    for gate in ["accuracy:gt:0.9", "recall:ge:0"] {
        promotion(&s, 0.9, gate);
        let run = s.run(1);
        assert_eq!((run.error("promote"), s.retry(1, run.id()).error("promote")), ("gate", "gate"));
    }
    assert_eq!(s.server.connections(), 0);
    promotion(&s, 0.9, "accuracy:ge:0.9");
    s.run(0);
    s.server.only("/promote");
}

#[test]
fn a_bare_gate_takes_the_registered_threshold_and_never_passes_without_one() {
    let s = Scene::new();
    promotion(&s, 0.8, "accuracy");
    let run = s.spawn("--json run plan.json").finish().report();
    assert!(run.step("promote")["error"]["message"].as_str().unwrap().contains("no threshold"));
    s.exits(0, "metric add accuracy --higher --threshold 0.9");
    assert_eq!((s.retry(1, run.id()).error("promote"), s.server.connections()), ("gate", 0));
    s.exits(0, "metric add accuracy --higher --threshold 0.8");
    s.retry(0, run.id());
    s.server.only("/promote");
}

#[test]
fn a_malformed_gate_in_a_plan_is_refused() {
    let s = Scene::new();
    promotion(&s, 1.0, "accuracy:above:0.9");
    s.exits(2, "run plan.json").mentions("`above` is not lt, le, gt or ge");
}

#[test]
fn a_result_that_a_key_gave_brings_its_metrics() {
    let s = Scene::new();
    let train = module("train", "typed", json!({"metrics": [["accuracy", 0.9]]})).with("key", "model-1");
    s.plan([train, s.probe("promote", []).with("gates", json!(["accuracy:ge:0.9"]))]);
    s.run(0);
    assert!(s.run(0).step("train")["reused_from"].is_string());
}

#[test]
fn the_registry_keeps_direction_threshold_and_group() {
    let s = Scene::empty();
    s.exits(0, "metric add loss --lower --threshold -0.5 --group fit");
    let expected = json!([{"name": "loss", "higher_is_better": false, "threshold": -0.5, "group": "fit"}]);
    assert_eq!(s.exits(0, "--json metric list").json(), expected);
    assert_eq!(s.exits(0, "--json --namespace other metric list").json(), json!([]));
    for line in ["add x", "add x --higher --lower", "add x --higher --threshold NaN", "remove x"] {
        s.exits(2, &format!("metric {line}"));
    }
    s.exits(0, "metric remove loss");
    s.exits(0, "metric list").mentions("No metrics");
}
