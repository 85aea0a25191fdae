//! `for_each`.

use super::*;

/// Posts to `/ITEM`, one at a time, and then performs `more`.
fn each(s: &Scene, items: &[&str], more: impl IntoIterator<Item = Value>) -> Value {
    let ops = [s.effect("/${{ item }}")].into_iter().chain(more);
    once(s.probe("each", ops)).with("for_each", items).with("concurrency", 1)
}

#[test]
fn outputs_keep_the_order_of_the_list_and_lanes_bound_the_items() {
    let s = Scene::new();
    let [a, b] = ["/a", "/b"].map(|path| s.server.hold(path));
    s.plan([each(&s, &["a", "b", "c", "d"], []).with("concurrency", 2)]);
    let process = s.run_until("/a");
    s.server.wait_for("/b", 1);
    assert_eq!(statuses(&s.show(&s.only_run()), ["each[2]", "each[3]"]), ["pending", "pending"]);
    b.open();
    s.server.wait_for("/d", 1);
    a.open();
    let run = process.exits(0).report();
    let bodies: Vec<_> = run.output("each").as_array().unwrap().iter().map(|ops| &ops[0]["body"]).collect();
    assert_eq!(bodies, ["/a 1", "/b 1", "/c 1", "/d 1"]);
}

#[test]
fn items_see_their_index_and_a_condition_can_hold_for_each() {
    let s = Scene::new();
    s.plan([
        echo("list", json!([5, null, 7])),
        echo("some", "${{ item * 10 + index }}")
            .with("for_each", "steps.list.output.echo")
            .with("if", "item != null"),
        echo("none", 1).with("for_each", json!([])),
        echo("never", 1).with("for_each", json!([1])).with("if", false),
    ]);
    let run = s.run(0);
    let some: Vec<_> = run.output("some").as_array().unwrap().iter().map(|one| one["echo"].clone()).collect();
    assert_eq!(json!(some), json!([50, null, 72]));
    assert_eq!(statuses(&run, ["some[1]", "none", "never"]), ["skipped", "succeeded", "skipped"]);
    assert_eq!(*run.output("none"), json!([]));
}

#[test]
fn a_failure_starts_no_further_item_and_a_retry_does_the_rest() {
    let s = Scene::new();
    s.server.script("/b", [Reply::status(400)]);
    s.plan([each(&s, &["a", "b", "c"], [])]);
    let run = s.run(1);
    assert_eq!(
        statuses(&run, ["each", "each[0]", "each[1]", "each[2]"]),
        ["failed", "succeeded", "failed", "skipped"]
    );
    s.retry(0, run.id());
    assert_eq!(s.posts(), ["/a", "/b", "/b", "/c"]);
}

#[test]
fn the_error_of_the_run_is_that_of_the_item_that_failed() {
    let s = Scene::new();
    s.plan([broken("each").with("for_each", json!([1]))]);
    let error = s.exits(1, "--json run plan.json").error("step-error");
    assert!(error["message"].as_str().unwrap().contains("each[0]"));
}

#[test]
fn without_fail_fast_every_item_is_tried_before_the_run_fails_or_undoes() {
    let s = Scene::new();
    s.server.script("/b", [Reply::status(400)]);
    s.plan([s.undoable("first"), each(&s, &["a", "b", "c"], []).with("fail_fast", false), s.sender("never")]);
    s.run(1);
    assert_eq!(s.posts(), ["/first", "/a", "/b", "/c", "/un-first"]);
}

#[test]
fn without_fail_fast_an_item_between_rounds_is_waited_for() {
    let s = Scene::new();
    s.server.script("/a", [Reply::status(400)]);
    let repeat = json!({ "until": "round == 1", "max": 2, "every": "50ms" });
    s.plan([each(&s, &["a", "b"], []).with("fail_fast", false).with("repeat", repeat)]);
    assert_eq!(statuses(&s.run(1), ["each[0]", "each[1]"]), ["failed", "succeeded"]);
}

#[test]
fn errors_are_collected_in_place() {
    let s = Scene::new();
    s.server.script("/b", [Reply::status(400)]);
    s.plan([each(&s, &["a", "b", "c"], []).with("continue_on_error", true)]);
    let run = s.run(0);
    let output = run.output("each");
    assert_eq!((&output[1]["error"]["code"], &output[2][0]["body"]), (&json!("exit"), &json!("/c 1")));
}

#[test]
fn a_crash_among_items_sends_nothing_twice() {
    let s = Scene::new();
    let _gate = s.server.hold("/hold-b");
    s.plan([each(&s, &["a", "b", "c"], [s.get("/hold-${{ item }}")]).with("retry.attempts", 2)]);
    s.run_until("/hold-b").kill();
    let run = s.run(0);
    assert_eq!([run.attempts("each[0]"), run.attempts("each[1]")], [1, 2]);
    assert_eq!(s.posts(), ["/a", "/b", "/c"]);
}

#[test]
fn an_item_in_doubt_is_resolved_by_its_label() {
    let s = Scene::new();
    let _gate = s.server.hold("/d");
    s.plan([each(&s, &["a", "b", "c", "d", "e"], [])]);
    s.run_until("/d").kill();
    let run = s.run(3);
    s.exits(0, &format!("show {}", run.id())).mentions("'each[3]' --applied");
    s.exits(2, &format!("--json resolve {} each[9] --applied", run.id())).error("not-found");
    s.exits(0, &format!("resolve {} each[3] --applied", run.id()));
    assert_eq!(s.work(run.id()).status(), "succeeded");
    assert_eq!(s.posts(), ["/a", "/b", "/c", "/d", "/e"]);
}

#[test]
fn an_items_key_guards_it_across_runs() {
    let s = Scene::new();
    s.plan([each(&s, &["a", "b", "a"], []).with("key", "send-${{ item }}")]);
    let first = s.run(0);
    s.plan([each(&s, &["c", "b"], []).with("key", "send-${{ item }}")]);
    assert_eq!(s.run(0).step("each[1]")["reused_from"], first.id());
    assert_eq!(s.posts(), ["/a", "/b", "/c"]);
}

#[test]
fn an_edit_can_reorder_items_and_drop_only_those_without_effects() {
    let s = Scene::new();
    s.server.script("/c", [Reply::status(400)]);
    s.plan([each(&s, &["a", "b", "c", "d"], [])]);
    let run = s.run(1);
    s.plan([each(&s, &["e", "b"], [])]);
    assert_eq!(
        s.edit(1, run.id(), "").mentions("--abandon 'each[0]'").report().error("each"),
        "edit-refused"
    );
    let run = s.edit(0, run.id(), "--abandon each[0]").report();
    assert_eq!([&run.output("each")[0][0]["body"], &run.output("each")[1][0]["body"]], ["/e 1", "/b 1"]);
    assert_eq!(s.posts(), ["/a", "/b", "/c", "/e"]);
}

#[test]
fn an_edit_gives_a_failed_item_all_its_attempts_again() {
    let s = Scene::new();
    s.server.script("/a", std::iter::repeat_n(Reply::status(400), 3));
    s.plan([each(&s, &["a"], []).with("retry.attempts", 2)]);
    let run = s.run(1);
    assert_eq!(s.edit(0, run.id(), "").report().attempts("each[0]"), 4);
}
