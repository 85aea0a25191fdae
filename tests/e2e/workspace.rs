//! A run's own folder, file inputs and `get`.

use std::fs;

use crate::support::*;

fn worker(id: &str, ops: impl IntoIterator<Item = Value>) -> Value {
    module(id, "probe", Value::from_iter(ops)).with("stdout", "json").with("grants.workspace", true)
}

fn plan_with_document(s: &Scene, then: Value) {
    let step =
        worker("a", [op("text").with("text", "${{ inputs.doc }}"), file("read", "${{ inputs.doc }}"), then]);
    s.write("plan.json", json!({"inputs": {"doc": {"type": "file"}}, "steps": [step]}).to_string());
}

#[test]
fn a_workspace_is_shared_by_the_steps_of_one_run_and_needs_no_approval() {
    let s = Scene::new();
    s.policy("");
    let blind = module("c", "probe", vec![file("read", "/work/note")]).with("stdout", "json");
    s.plan([worker("a", [append("/work/note", "x")]), worker("b", [file("read", "/work/note")]), blind]);
    for _ in 0..2 {
        let run = s.run(0);
        assert_eq!(run.output("b")[0]["ok"], "x");
        assert!(run.output("c")[0]["error"].is_string());
    }
    assert_eq!(s.runs().len(), 2);
}

#[test]
fn get_prints_saves_and_lists() {
    let s = Scene::new();
    s.plan([worker("a", [file("mkdir", "/work/out"), put("/work/out/report", "é\n")])]);
    let id = s.run(0).id().to_owned();
    for path in ["out/report", "/work/out/report"] {
        assert_eq!(s.exits(0, &format!("get {id} {path}")).stdout, "é\n");
    }
    s.exits(0, &format!("get {id} out/report --out copy"));
    assert_eq!(s.read("copy"), "é\n");
    s.exits(0, &format!("get {id} out")).mentions("report");
    s.exits(0, &format!("get {id} /work")).mentions("out");
    s.exits(2, &format!("get {id} missing"));
}

#[test]
fn get_reads_nothing_outside_the_workspace() {
    let s = Scene::new();
    s.plan([worker("a", [put("/work/note", "x")])]);
    let id = s.run(0).id().to_owned();
    let absolute = s.home.join("policy.toml").display().to_string();
    for path in ["..", "../../policy.toml", "/work/../../policy.toml", "../../../policy.toml", &absolute] {
        assert_eq!(s.exits(2, &format!("get {id} {path}")).stdout, "");
    }
    s.exits(2, &format!("--namespace other get {id} note"));
}

#[test]
fn a_file_input_is_copied_at_submission() {
    let s = Scene::new();
    plan_with_document(&s, put("/work/doc.csv", "edited"));
    s.write("orders.csv", "first");
    let id = s.exits(0, "submit plan.json --input doc=orders.csv").stdout.trim_end().to_owned();
    s.write("orders.csv", "second");
    let run = s.work(&id);
    assert_eq!((&run.output("a")[0], &run.output("a")[1]["ok"]), (&json!("/work/doc.csv"), &json!("first")));
    assert_eq!(s.read("orders.csv"), "second");
    assert_eq!(s.exits(0, &format!("get {id} doc.csv")).stdout, "edited");
}

#[test]
fn a_file_inputs_content_is_part_of_the_runs_identity() {
    let s = Scene::new();
    plan_with_document(&s, put("/work/doc.csv", "edited"));
    s.write("one.csv", "same");
    s.write("two.csv", "same");
    let run = |code, name| s.exits(code, &format!("--json run plan.json --key k --input doc={name}"));
    let first = run(0, "one.csv").report();
    assert_eq!(run(0, "two.csv").report().id(), first.id());
    assert_eq!(s.exits(0, &format!("get {} doc.csv", first.id())).stdout, "edited");
    s.write("one.csv", "different");
    run(2, "one.csv");
    assert_eq!(s.runs().len(), 1);
}

#[test]
fn a_file_input_that_cannot_be_read_submits_nothing() {
    let s = Scene::new();
    plan_with_document(&s, op("args"));
    fs::create_dir(s.dir.join("folder")).unwrap();
    for name in ["missing.csv", "folder"] {
        s.exits(2, &format!("run plan.json --input doc={name}")).mentions(name);
    }
    assert!(s.runs().is_empty());
}

#[test]
fn a_step_never_succeeds_by_its_key_without_its_outputs() {
    let s = Scene::new();
    s.plan([worker("a", [put("/work/report", "r")])
        .with("key", "k")
        .with("outputs", json!(["/work/report"]))]);
    for _ in 0..2 {
        let outcome = s.spawn("--json run plan.json --new").finish();
        if outcome.code == Some(0) {
            assert_eq!(s.exits(0, &format!("get {} report", outcome.report().id())).stdout, "r");
        } else {
            outcome.mentions("workspace");
        }
    }
}
