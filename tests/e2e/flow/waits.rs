//! `sleep`, `wait_for` and `deadline`.

use std::time::{Duration, Instant};

use super::*;

fn until_waiting(s: &Scene, id: &str, kind: &str) -> Run {
    until("the run waits", || s.show(id).waits() == [kind]);
    s.show(id)
}

#[test]
fn a_sleep_lasts_at_least_its_time() {
    let s = Scene::new();
    s.plan([json!({ "id": "nap", "sleep": "700ms" }), s.sender("after")]);
    let started = Instant::now();
    assert_eq!(s.run(0).attempts("nap"), 1);
    assert!(started.elapsed() >= Duration::from_millis(700));
}

#[test]
fn a_sleep_holds_no_lease_and_neither_a_crash_nor_the_clock_moves_it() {
    let s = Scene::new();
    s.plan([s.sender("before"), json!({ "id": "nap", "sleep": "1h" }), s.sender("after")]);
    let (id, worker) = (s.submit(), s.spawn("work"));
    let asleep = until_waiting(&s, &id, "timer");
    worker.kill();
    for hours in [2, -2] {
        Clock::new(&s, hours).spawn("work --until-idle").exits(0);
        assert_eq!(s.show(&id).step("nap"), asleep.step("nap"));
    }
    assert!(!s.audited("recover"));

    s.plan([s.sender("before"), json!({ "id": "nap", "sleep": "1ms" }), s.sender("after")]);
    s.edit(0, &id, "");
    assert_eq!(s.posts(), ["/before", "/after"]);
}

#[test]
fn a_clock_that_jumps_back_does_not_stall_a_timer() {
    let s = Scene::new();
    s.plan([json!({ "id": "nap", "sleep": "1s" }), s.sender("after")]);
    s.work(&s.submit());
    let _worker = Clock::new(&s, -5).spawn("work");
    s.server.wait_for("/after", 1);
}

#[test]
fn a_signal_reaches_a_run_whose_worker_was_killed() {
    let s = Scene::new();
    s.plan([
        s.sender("before"),
        wait_for("ok", "review"),
        s.probe("after", [s.post("/after", "by ${{ steps.ok.output.by }}")]),
    ]);
    let process = s.run_until("/before");
    let id = s.only_run();
    assert_eq!(until_waiting(&s, &id, "signal").0["waiting_on"][0]["id"], "review");
    process.kill();
    s.exits(0, &format!(r#"signal {id} review {{"by":"ops"}}"#));
    assert_eq!(s.run(0).id(), id);
    assert_eq!((s.server.count("/before"), &*s.server.only("/after").body), (1, "by ops"));
}

#[test]
fn a_signal_wakes_a_process_that_waits() {
    let s = Scene::new();
    s.plan([s.sender("before"), wait_for("ok", "review").with("timeout", "1h")]);
    let process = s.run_until("/before");
    let run = until_waiting(&s, &s.only_run(), "signal");
    s.exits(0, &format!("signal {} review 7", run.id()));
    assert_eq!(*process.exits(0).report().output("ok"), 7);
}

#[test]
fn early_signals_are_kept_in_order_and_a_key_counts_once() {
    let s = Scene::new();
    s.plan(["one", "two", "three"].map(|id| wait_for(id, "go")));
    let id = s.submit();
    s.exits(0, &format!("signal {id} go 1 --key a"));
    s.exits(0, &format!("signal {id} go 9 --key a")).mentions("does not count");
    s.exits(0, &format!("signal {id} go 2 --key b"));
    let run = s.work(&id);
    assert_eq!([run.output("one"), run.output("two")], [1, 2]);
    assert_eq!(run.waits(), ["signal"]);

    s.exits(2, &format!("signal {id} og")).mentions("waits for `og`");
    s.exits(2, &format!("signal {id} go yes")).mentions("not JSON");
    s.exits(0, &format!("signal {id} go --key c"));
    assert_eq!(s.work(&id).status(), "succeeded");
    s.exits(0, &format!("signal {id} go --key c"));
    s.exits(2, &format!("--json signal {id} go")).error("wrong-state");
}

#[test]
fn a_timeout_fails_the_step_and_a_late_signal_serves_the_retry() {
    let s = Scene::new();
    s.plan([
        wait_for("optional", "extra").with("timeout", "20ms").with("continue_on_error", true),
        wait_for("ok", "review").with("timeout", "20ms"),
    ]);
    let run = s.run(1);
    assert_eq!([run.error("optional"), run.error("ok")], ["timeout"; 2]);
    s.exits(0, &format!("signal {} review true", run.id()));
    assert_eq!(*s.retry(0, run.id()).output("ok"), true);
}

#[test]
fn a_deadline_stops_a_guest_and_a_wait() {
    let s = Scene::new();
    let steps = [s.probe("spin", [op("spin")]), wait_for("ok", "review").with("needs", json!([]))];
    s.plan_with(json!({ "deadline": "500ms" }), steps);
    let run = s.run(1);
    assert_eq!(run.0["error"]["code"], "deadline");
    assert_eq!(statuses(&run, ["spin", "ok"]), ["cancelled"; 2]);
}

#[test]
fn a_deadline_outlives_its_worker_and_the_run_is_undone() {
    let s = Scene::new();
    s.plan([s.undoable("book"), wait_for("ok", "review")]);
    let id = s.submit();
    s.work(&id);
    s.plan_with(json!({ "deadline": "300ms" }), [s.undoable("book"), wait_for("ok", "review")]);
    s.edit(0, &id, "--no-wait");
    until("the deadline has passed", || s.work(&id).status() == "failed");
    assert_eq!(s.show(&id).0["error"]["code"], "deadline");
    assert_eq!(s.posts(), ["/book", "/un-book"]);
}
