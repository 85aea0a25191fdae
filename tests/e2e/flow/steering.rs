//! `skip`, `pause` and `resume`.

use super::*;

#[test]
fn skipping_the_step_that_failed_lets_the_run_go_on_with_the_given_output() {
    let s = Scene::new();
    s.plan([s.sender("a"), broken("b"), echo("c", "${{ steps.b.output }}"), s.sender("d")]);
    let id = s.run(1).id().to_owned();
    s.exits(2, &format!("--json skip {id} a")).error("wrong-state");
    s.exits(0, &format!("skip {id} d"));
    s.exits(0, &format!("skip {id} b --output 7"));
    let run = s.work(&id);
    assert_eq!((run.status(), &run.output("c")["echo"]), ("succeeded", &json!(7)));
    assert_eq!(s.posts(), ["/a"]);
    assert!(s.audited("skip"));
}

#[test]
fn a_step_in_doubt_cannot_be_skipped() {
    let s = Scene::new();
    s.server.script("/a", [Reply::hang_up()]);
    s.plan([s.sender("a")]);
    s.exits(2, &format!("skip {} a", s.run(3).id())).mentions("resolve that first");
}

#[test]
fn a_pause_lets_an_attempt_end_and_outlives_the_worker() {
    let s = Scene::new();
    let gate = s.server.hold("/a");
    s.plan([s.sender("a"), s.sender("b")]);
    let (id, worker) = (s.submit(), s.spawn("work"));
    s.server.wait_for("/a", 1);
    s.exits(0, &format!("pause {id}"));
    gate.open();
    until("the run stands still", || s.show(&id).waits() == ["pause"]);
    worker.kill();
    assert_eq!(statuses(&s.work(&id), ["a", "b"]), ["succeeded", "waiting"]);
    s.exits(3, &format!("retry {id}")).mentions("stepwell resume");
    s.exits(0, &format!("resume {id}"));
    assert_eq!(s.work(&id).status(), "succeeded");
    assert_eq!(s.posts(), ["/a", "/b"]);
    s.exits(2, &format!("--json pause {id}")).error("wrong-state");
}

#[test]
fn a_pause_passes_over_a_step_that_was_skipped_ahead() {
    let s = Scene::new();
    s.plan([s.sender("a"), s.sender("b"), s.sender("c")]);
    let id = s.submit();
    for command in [format!("pause {id}"), format!("skip {id} b"), format!("skip {id} a")] {
        s.exits(0, &command);
    }
    assert_eq!(s.work(&id).0["waiting_on"][0]["step"], "c");
}

#[test]
fn a_paused_run_says_so_while_it_waits_and_keeps_its_signal() {
    let s = Scene::new();
    s.plan([wait_for("ok", "review"), s.sender("after")]);
    let id = s.submit();
    s.work(&id);
    s.exits(0, &format!("pause {id}")).mentions("stepwell resume");
    s.exits(0, &format!("signal {id} review"));
    assert_eq!((s.work(&id).waits(), s.posts().len()), (vec!["pause"], 0));
    s.exits(0, &format!("resume {id}"));
    assert_eq!(s.work(&id).status(), "succeeded");
}
