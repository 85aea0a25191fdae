//! `--dry-run`.

use super::*;

const DRY: &str = "--json run plan.json --dry-run";

#[test]
fn it_runs_the_steps_and_shows_what_it_would_change_and_send() {
    let s = Scene::writable();
    s.write("data/old", "x");
    s.plan([
        s.probe("look", [s.get("/look")]),
        s.writer("write", [put("/data/new", "text"), file("remove", "/data/old")]),
        json!({ "id": "nap", "sleep": "1h" }),
        s.probe("pay", [s.post("/pay", "for ${{ steps.look.output[0].body }}")]),
        echo("receipt", "${{ steps.pay.output }}"),
        s.probe("each", [s.effect("/${{ item }}")]).with("for_each", json!(["a", "b"])),
        wait_for("ok", "review"),
    ]);
    let said = s.exits(0, "run plan.json --dry-run");
    for text in [
        "created: /data/new",
        "deleted: /data/old",
        "would send: POST",
        "for /look 1",
        "/b",
        "it reads `pay`",
        "signal `review`",
    ] {
        said.mentions(text);
    }
    said.mentions("3 effects").mentions("2 file changes");
    assert_eq!((s.server.targets(), s.data()), (vec!["/look".to_owned()], vec!["old=x".to_owned()]));
}

#[test]
fn it_joins_nothing_binds_no_key_and_undoes_nothing() {
    let s = Scene::new();
    s.plan([s.undoable("a").with("key", "the-a"), s.stumble("last")]);
    let dry = s.exits(1, &format!("{DRY} --key nightly")).report();
    assert_eq!(s.posts(), [""; 0]);
    assert_ne!(s.exits(0, "--json run plan.json --key nightly").report().id(), dry.id());
    assert_eq!(s.exits(0, DRY).json()["dry_run"], true);
    assert_eq!((s.runs().len(), s.posts()), (3, vec!["/a".to_owned()]));
}

#[test]
fn it_stays_dry_when_another_worker_recovers_it() {
    let s = Scene::new();
    let (hold, _gate) = s.hold();
    s.plan([s.probe("pay", [hold, s.pay()])]);
    let process = s.spawn(DRY);
    s.server.wait_for("/hold", 1);
    process.kill();
    let run = s.work(&s.only_run());
    assert_eq!((run.error("pay"), run.step("pay")["would_send"].as_array().unwrap().len()), ("dry-run", 1));
    assert_eq!(s.posts(), [""; 0]);
}

#[test]
fn an_output_that_it_cannot_know_is_no_error() {
    let s = Scene::new();
    s.plan_with(json!({ "output": "${{ steps.pay.output }}" }), [s.sender("pay")]);
    let run = s.exits(0, DRY).report();
    assert_eq!((run.status(), &run.0["error"], &run.0["output"]), ("succeeded", &Value::Null, &Value::Null));
}
