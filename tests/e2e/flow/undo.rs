//! Compensation.

use super::*;

/// Leaves the run of `steps` waiting for a signal.
fn parked(s: &Scene, steps: impl IntoIterator<Item = Value>) -> String {
    s.plan(steps.into_iter().chain([wait_for("ok", "review")]));
    s.work(&s.submit()).id().to_owned()
}

#[test]
fn steps_and_items_are_undone_in_reverse_with_their_outputs() {
    let s = Scene::new();
    let each = s
        .probe("each", [s.effect("/${{ item }}")])
        .with("for_each", json!(["x", "y"]))
        .with("concurrency", 1);
    let each = s.undone_by(each, [s.post("/un-${{ item }}", "was ${{ output[0].body }}")]);
    s.plan([
        s.undoable("a"),
        s.undoable("skipped").with("if", false),
        each,
        s.sender("plain"),
        broken("last"),
    ]);
    let run = s.run(1);
    assert_eq!(s.posts(), ["/a", "/x", "/y", "/plain", "/un-y", "/un-x", "/un-a"]);
    assert_eq!(s.server.only("/un-x").body, "was /x 1");
    assert_eq!(statuses(&run, ["a.undo", "each[1].undo"]), ["succeeded"; 2]);
    assert_eq!((&run.step("a")["undone"], &run.0["error"]["code"]), (&json!(true), &json!("step-error")));
    s.exits(0, &format!("show {}", run.id())).mentions("then undone");
}

#[test]
fn parallel_steps_are_undone_by_when_they_finished() {
    let s = Scene::new();
    let gate = s.server.hold("/slow");
    s.plan([
        s.undoable("slow"),
        s.undoable("quick").with("needs", json!([])),
        s.probe("sync", [s.get("/sync")]),
        broken("last").with("needs", json!(["slow", "sync"])),
    ]);
    let process = s.run_until("/sync");
    gate.open();
    process.exits(1);
    assert_eq!(s.posts()[2..], ["/un-slow", "/un-quick"]);
}

#[test]
fn cancel_undoes_unless_it_is_told_only_to_stop() {
    for (flag, posts) in [("", &["/a", "/un-a"][..]), ("--no-undo", &["/a"])] {
        let s = Scene::new();
        let id = parked(&s, [s.undoable("a")]);
        s.exits(0, &format!("cancel {id} {flag}"));
        assert_eq!(s.work(&id).status(), "cancelled");
        assert_eq!(s.posts(), posts);
    }
}

#[test]
fn a_crash_in_an_undo_sends_nothing_twice() {
    let s = Scene::new();
    let (hold, _gate) = s.hold();
    let b = s.undone_by(s.sender("b"), [s.effect("/un-b"), hold]).with("undo.retry.attempts", 2);
    s.plan([s.undoable("a"), b, broken("last")]);
    s.run_until("/hold").kill();
    assert_eq!(s.run(1).attempts("b.undo"), 2);
    assert_eq!(s.posts(), ["/a", "/b", "/un-b", "/un-a"]);
}

#[test]
fn a_step_that_is_cancelled_after_its_effect_is_undone_even_across_a_crash() {
    let s = Scene::new();
    let _gates = [s.server.hold("/hold"), s.server.hold("/hold")];
    s.plan([s.undone_by(s.probe("a", [s.effect("/a"), s.get("/hold")]), [s.effect("/un-a")])]);
    let process = s.run_until("/hold");
    let id = s.only_run();
    s.exits(0, &format!("cancel {id}"));
    s.server.wait_for("/hold", 2);
    process.kill();
    assert_eq!(s.work(&id).status(), "cancelled");
    assert_eq!(s.posts(), ["/a", "/un-a"]);
}

#[test]
fn nothing_is_undone_while_an_outcome_is_in_doubt() {
    for (word, undone) in [("--applied", &["/un-b", "/un-a"][..]), ("--not-applied", &["/un-a"])] {
        let s = Scene::new();
        s.server.script("/b", [Reply::hang_up()]);
        s.plan([s.undoable("a"), s.undoable("b")]);
        let id = s.run(3).id().to_owned();
        s.exits(0, &format!("cancel {id}"));
        assert_eq!((s.work(&id).status(), s.posts().len()), ("in-doubt", 2));
        s.exits(0, &format!("resolve {id} b {word}"));
        assert_eq!(s.work(&id).status(), "cancelled");
        assert_eq!(s.posts()[2..], *undone);
    }
}

#[test]
fn an_undo_in_doubt_holds_back_those_before_it() {
    let s = Scene::new();
    let _gate = s.server.hold("/un-b");
    s.plan([s.undoable("a"), s.undoable("b"), broken("last")]);
    s.run_until("/un-b").kill();
    let id = s.only_run();
    assert_eq!((s.work(&id).status(), s.server.count("/un-a")), ("in-doubt", 0));
    s.exits(0, &format!("resolve {id} b.undo --applied"));
    assert_eq!(s.work(&id).status(), "failed");
    assert_eq!(s.posts(), ["/a", "/b", "/un-b", "/un-a"]);
}

#[test]
fn a_failed_undo_is_loud_and_is_retried_or_skipped() {
    let s = Scene::new();
    s.server.script("/un-b", [Reply::status(400), Reply::status(400)]);
    s.plan([s.undoable("a"), s.undoable("b"), broken("last")]);
    let run = s.run(1);
    assert_eq!((&run.0["error"]["code"], run.waits()), (&json!("undo-failed"), vec!["undo"]));
    s.exits(0, &format!("show {}", run.id())).mentions("ONLY PARTLY UNDONE");
    s.retry(1, run.id());
    s.exits(0, &format!("skip {} b.undo", run.id()));
    assert_eq!(s.work(run.id()).0["error"]["code"], "step-error");
    assert_eq!(s.posts(), ["/a", "/b", "/un-b", "/un-b", "/un-a"]);
}

#[test]
fn what_was_undone_is_done_again_under_a_new_idempotency_key() {
    let s = Scene::new();
    s.plan([
        s.undoable("a").with("key", "the-a"),
        echo("read", "${{ steps.a.output[0].body }}"),
        echo("each", "${{ steps.a.output[0].body }}").with("for_each", json!([1])),
        s.sender("plain"),
        s.sender("by-hand"),
        s.stumble("last"),
    ]);
    let id = s.submit();
    s.exits(0, &format!("skip {id} by-hand"));
    assert_eq!(s.work(&id).status(), "failed");
    let run = s.retry(0, &id);
    assert_eq!(s.posts(), ["/a", "/plain", "/un-a", "/a"]);
    assert_eq!([&run.output("read")["echo"], &run.output("each")[0]["echo"]], ["/a 2"; 2]);
    let sent = s.server.received("/a");
    assert_ne!(sent[0].headers["idempotency-key"], sent[1].headers["idempotency-key"]);
}

#[test]
fn only_the_run_that_performed_a_step_undoes_it_and_that_frees_the_key() {
    let s = Scene::new();
    let keyed = s.undoable("a").with("key", "the-a");
    let first = parked(&s, [keyed.clone()]);
    s.plan([keyed.clone(), broken("last")]);
    assert_eq!(s.work(&s.submit()).step("a")["reused_from"], first);
    assert_eq!(s.posts(), ["/a"]);
    s.exits(0, &format!("cancel {first}"));
    s.work(&first);
    parked(&s, [keyed]);
    assert_eq!(s.posts(), ["/a", "/un-a", "/a"]);
}

#[test]
fn a_result_that_is_being_undone_is_not_reused() {
    let s = Scene::new();
    let keyed = s.undoable("a").with("key", "the-a");
    let first = parked(&s, [keyed.clone()]);
    s.exits(0, &format!("cancel {first}"));
    s.plan([keyed]);
    assert_eq!(s.work(&s.submit()).status(), "succeeded");
    assert_eq!(s.posts(), ["/a", "/un-a", "/a"]);
}

#[test]
fn the_grants_of_an_undo_are_approved_with_the_plan() {
    let (s, other) = (Scene::new(), Server::start());
    let step = s.undone_by(s.sender("a"), [s.pay().with("url", other.url("/un-a"))]);
    s.plan([step.with("undo.grants.http.0.url", other.url("/")), broken("last")]);
    let run = s.run(3);
    assert_eq!((&run.0["waiting_on"][0]["grants"][0]["step"], s.posts().len()), (&json!("a.undo"), 0));
    s.exits(0, &format!("approve {}", run.id()));
    assert_eq!((s.work(run.id()).status(), other.count("/un-a")), ("failed", 1));
}

#[test]
fn an_edit_that_abandons_a_failed_undo_goes_on_undoing() {
    let s = Scene::new();
    let b = |ops: Vec<Value>| s.undone_by(s.sender("b"), ops);
    let id = parked(&s, [s.undoable("a"), b(vec![s.effect("/wrong"), op("trap")])]);
    s.exits(0, &format!("cancel {id}"));
    assert_eq!(s.work(&id).waits(), ["undo"]);
    s.plan([s.undoable("a"), b(vec![s.effect("/un-b")]), s.sender("never")]);
    assert_eq!(s.edit(1, &id, "--abandon b.undo").report().status(), "cancelled");
    assert_eq!(s.posts(), ["/a", "/b", "/wrong", "/un-b", "/un-a"]);
}

#[test]
fn a_step_that_failed_after_its_effect_is_not_undone_and_the_report_says_so() {
    let s = Scene::new();
    let b = once(s.probe("b", [s.effect("/b"), op("trap")]));
    s.plan([s.undoable("a"), s.undone_by(b, [s.effect("/un-b")])]);
    s.exits(1, "run plan.json").mentions("no undo covers what it applied");
    assert_eq!(s.posts(), ["/a", "/b", "/un-a"]);
}
