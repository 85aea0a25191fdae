//! `retry --plan`, and the way on from a divergence.

use super::*;

#[test]
fn an_edit_keeps_finished_steps_and_shows_what_changes() {
    let s = Scene::new();
    s.plan([s.sender("a"), broken("b"), echo("gone", 1)]);
    let run = s.run(1);
    s.plan([s.sender("a").with("args", json!(["new"])), echo("b", 2), s.sender("c")]);
    let said = s.exits(0, &format!("retry {} --plan plan.json", run.id()));
    for change in ["changed args", "changed input", "removed", "added"] {
        said.mentions(change);
    }
    assert_eq!(s.posts(), ["/a", "/c"]);
    assert!(s.audited("edit"));
    s.edit(2, run.id(), "").error("wrong-state");
}

#[test]
fn wider_grants_are_asked_for_again() {
    let (s, other) = (Scene::new(), Server::start());
    s.plan([s.sender("a"), broken("b")]);
    let run = s.run(1);
    let wider =
        s.probe("b", [s.pay().with("url", other.url("/b"))]).with("grants.http.0.url", other.url("/"));
    s.plan([s.sender("a"), wider]);
    assert_eq!((s.edit(3, run.id(), "").report().waits(), other.count("/b")), (vec!["approval"], 0));
    s.exits(0, &format!("approve {}", run.id()));
    assert_eq!((s.work(run.id()).status(), other.count("/b"), s.server.count("/a")), ("succeeded", 1, 1));
}

#[test]
fn a_step_with_effects_is_dropped_or_renamed_only_on_the_operators_word() {
    for (flags, posts) in [("--map a=b", 1), ("--abandon a", 2)] {
        let s = Scene::new();
        s.plan([s.sender("a"), s.stumble("last")]);
        let run = s.run(1);
        s.plan([s.sender("a").with("id", "b"), echo("last", 1)]);
        s.edit(2, run.id(), "").mentions("--map a=NEW").error("edit-refused");
        s.edit(2, run.id(), "--map a=nope").mentions("no step `nope`");
        s.edit(0, run.id(), flags);
        assert_eq!(s.server.count("/a"), posts);
    }
}

#[test]
fn a_step_added_before_a_finished_one_runs_and_that_one_stays_done() {
    let s = Scene::new();
    s.plan([s.sender("a"), broken("last")]);
    let run = s.run(1);
    let (hold, _gate) = s.hold();
    s.plan([s.probe("new", [s.effect("/new"), hold]), s.sender("a"), s.sender("last")]);
    let process = s.spawn(&format!("retry {} --plan plan.json", run.id()));
    s.server.wait_for("/hold", 1);
    s.edit(2, run.id(), "").error("wrong-state");
    process.kill();
    s.retry(0, run.id());
    assert_eq!(s.posts(), ["/a", "/new", "/last"]);
}

#[test]
fn a_fixed_module_replays_the_journal_of_the_one_that_it_replaces() {
    let s = Scene::new();
    s.plan([once(s.probe("pay", [s.pay(), op("trap")]))]);
    let run = s.run(1);
    // An empty custom section makes another digest.
    s.write("fixed.wasm", [std::fs::read(component("probe")).unwrap(), b"\0\x02\x01x".to_vec()].concat());
    let digest = s.add("fixed.wasm", "probe");
    s.plan([s.probe("pay", [s.pay(), s.effect("/receipt")])]);
    assert_eq!(s.edit(0, run.id(), "").report().step("pay")["digest"], digest);
    assert_eq!(s.posts(), ["/pay", "/receipt"]);
}

#[test]
fn a_fix_that_diverges_sends_nothing_until_a_person_lets_it_go_on() {
    let s = Scene::new();
    s.plan([once(s.probe("pay", [s.post("/pay", "10"), op("trap")]))]);
    let id = s.run(1).id().to_owned();
    s.exits(2, &format!("--json resolve {id} pay --continue")).error("wrong-state");
    let (hold, _gate) = s.hold();
    s.plan([s.probe("pay", [s.post("/pay", "12"), hold])]);
    assert_eq!((s.edit(3, &id, "").report().status(), s.server.count("/pay")), ("diverged", 1));
    s.exits(0, &format!("show {id}")).mentions("pay --continue");

    s.exits(0, &format!("resolve {id} pay --continue")).mentions("This has happened");
    let worker = s.spawn("work");
    s.server.wait_for("/hold", 1);
    worker.kill();
    assert_eq!(s.work(&id).effects("pay"), ["applied"; 2]);
    assert_eq!(s.server.received("/pay").iter().map(|pay| &*pay.body).collect::<Vec<_>>(), ["10", "12"]);
    assert!(s.audited("accept-divergence"));
}
