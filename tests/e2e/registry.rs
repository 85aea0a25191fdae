//! Adding, naming, revoking and damaging modules.

use std::fs;
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use crate::support::*;

fn hex_of(name: &str) -> String {
    hex::encode(Sha256::digest(fs::read(component(name)).unwrap()))
}

fn stored(s: &Scene, name: &str) -> PathBuf {
    s.home.join(format!("modules/{}.wasm", hex_of(name)))
}

fn compiled(s: &Scene, name: &str) -> PathBuf {
    let prefix = hex_of(name);
    let mut files = fs::read_dir(s.home.join("compiled")).unwrap().map(Result::unwrap);
    files.find(|file| file.file_name().to_string_lossy().starts_with(&prefix)).unwrap().path()
}

fn replace(path: PathBuf, bytes: &[u8]) {
    fs::remove_file(&path).unwrap();
    fs::write(path, bytes).unwrap();
}

#[test]
fn a_module_is_known_by_the_digest_of_its_bytes() {
    let s = Scene::new();
    let digest = format!("sha256:{}", hex_of("noop"));
    assert_eq!(s.add(&component("noop"), "echo"), digest);

    let module = s.exits(0, "--json module inspect echo").json();
    assert_eq!((&module["digest"], &module["kind"]), (&json!(digest), &json!("command")));
    assert_eq!(module["size"], fs::metadata(component("noop")).unwrap().len());
    assert_eq!(module["names"].as_array().unwrap().len(), 2);
    assert!(module["imports"].to_string().contains("wasi:cli/stdin"));
    assert_eq!(s.exits(0, "--json module inspect typed").json()["kind"], "step");
    assert_eq!(s.added_modules(), 3);
}

#[test]
fn a_plan_names_a_module_by_name_digest_or_both() {
    let s = Scene::new();
    let digest = format!("sha256:{}", hex_of("noop"));
    s.plan([
        module("a", "noop", "1"),
        module("b", &digest, "2"),
        module("c", &format!("noop@{digest}"), "3"),
    ]);
    let run = s.run(0);
    assert_eq!(["a", "b", "c"].map(|id| run.output(id)), ["1", "2", "3"]);
}

#[test]
fn a_plan_cannot_name_a_path_or_a_url() {
    let s = Scene::new();
    fs::copy(component("noop"), s.dir.join("echo.wasm")).unwrap();
    for name in ["./echo.wasm", "echo.wasm", &component("noop"), &s.server.url("/echo.wasm")] {
        s.plan([module("echo", name, "x")]);
        s.exits(2, "run plan.json");
    }
    assert!(s.runs().is_empty());
    assert_eq!(s.server.connections(), 0);
}

#[test]
fn a_file_with_another_digest_is_refused() {
    let s = Scene::new();
    fs::copy(component("noop"), s.dir.join("echo.wasm")).unwrap();
    let add = |name| format!("--json module add echo.wasm --name echo --sha256 {}", hex_of(name));
    s.exits(2, &add("probe")).error("digest-mismatch");
    s.exits(2, "--json module inspect echo").error("module-unknown");
    s.exits(0, &add("noop"));
}

#[test]
fn what_is_not_a_step_is_refused() {
    let s = Scene::empty();
    let whole = fs::read(component("noop")).unwrap();
    let (bare_module, bare_component) = (b"\0asm\x01\0\0\0", b"\0asm\x0d\0\x01\0");
    for bytes in [&b""[..], b"#!/bin/sh\n", &whole[..whole.len() / 2], bare_module, bare_component] {
        s.write("bad.wasm", bytes);
        let error =
            s.exits(2, "--json module add bad.wasm --name bad").mentions("bad.wasm").error("module-invalid");
        assert!(error["hint"].is_string());
    }
    s.exits(2, "--json module add absent.wasm --name bad").mentions("absent.wasm").error("file-unreadable");
    assert_eq!(s.added_modules(), 0);
}

#[test]
fn a_preview_1_module_runs_under_the_digest_of_its_own_bytes() {
    let s = Scene::empty();
    let digest = hex::encode(Sha256::digest(fs::read(preview1()).unwrap()));
    assert_eq!(s.add(&preview1(), "legacy"), format!("sha256:{digest}"));
    s.plan([module("shout", "legacy", "hello").with("args", json!(["-v"])).with("env.LANG", "C")]);
    assert_eq!(s.run(0).output("shout"), "HELLO -v LANG=C");
}

#[test]
fn moving_a_name_does_not_change_a_submitted_run() {
    let s = Scene::new();
    s.add(&component("noop"), "tool");
    s.plan([module("a", "tool", "[ ]")]);
    let id = s.submit();
    s.add(&component("probe"), "tool");
    assert_eq!(s.work(&id).output("a"), "[ ]");
    assert_eq!(s.run(0).output("a"), "[]");
}

#[test]
fn a_revoked_module_starts_nothing_until_it_is_restored() {
    let s = Scene::new();
    s.plan([s.probe("pay", [s.pay()])]);
    let id = s.submit();
    s.exits(0, "module revoke probe");
    assert_eq!(s.exits(0, "--json module inspect probe").json()["revoked"], true);
    s.exits(2, "--json submit plan.json").error("module-revoked");
    assert_eq!(s.work(&id).error("pay"), "module-revoked");
    assert_eq!(s.server.connections(), 0);

    s.exits(0, &format!("module revoke sha256:{} --undo", hex_of("probe")));
    s.retry(0, &id);
    s.server.only("/pay");
}

#[test]
fn revoking_stops_the_next_request_of_a_running_step() {
    let s = Scene::new();
    let (hold, gate) = s.hold();
    s.plan([s.probe("pay", [hold, s.pay()])]);
    let process = s.run_until("/hold");
    s.exits(0, "module revoke probe");
    gate.open();
    assert_eq!(process.exits(1).report().error("pay"), "module-revoked");
    assert_eq!(s.server.targets(), ["/hold"]);
}

#[test]
fn a_damaged_compiled_file_is_rebuilt() {
    let s = Scene::new();
    s.plan([module("echo", "noop", "[ ]")]);
    let mut flipped = fs::read(compiled(&s, "noop")).unwrap();
    let middle = flipped.len() / 2;
    flipped[middle] ^= 1;
    let another_modules = fs::read(compiled(&s, "probe")).unwrap();
    for damaged in [flipped, another_modules, Vec::new()] {
        replace(compiled(&s, "noop"), &damaged);
        assert_eq!(s.run(0).output("echo"), "[ ]");
        assert!(fs::read(compiled(&s, "noop")).unwrap() != damaged);
    }
}

#[test]
fn a_damaged_module_is_never_executed_and_adding_it_again_mends_it() {
    let s = Scene::new();
    s.plan([module("echo", "noop", json!([s.pay()])).with("grants.http", s.grant("/"))]);
    replace(stored(&s, "noop"), &fs::read(component("probe")).unwrap());
    fs::remove_file(compiled(&s, "noop")).unwrap();
    assert_eq!(s.run(4).error("echo"), "module-damaged");

    s.add(&component("noop"), "noop");
    s.run(0);
    assert_eq!(s.server.connections(), 0);
}
