//! Steps and people that change the same file.

use crate::support::*;

fn at_once(step: Value) -> Value {
    step.with("needs", json!([])).with("retry.attempts", 1)
}

#[test]
fn parallel_steps_lose_no_append_and_spend_no_attempt() {
    let s = Scene::writable();
    let ids = ["a", "b", "c", "d", "e", "f"];
    let gates = ids.map(|_| s.server.hold("/hold"));
    s.plan(ids.map(|id| at_once(s.writer(id, [append("/data/log", id), s.get("/hold")]))));
    let process = s.spawn("run plan.json");
    s.server.wait_for("/hold", ids.len());
    gates.iter().for_each(Gate::open);
    process.exits(0);
    let mut letters: Vec<_> = s.read("data/log").chars().map(String::from).collect();
    letters.sort();
    assert_eq!(letters, ids);
    assert_eq!(s.data().len(), 1);
}

#[test]
fn parallel_processes_lose_no_append_and_repeat_no_effect() {
    let s = Scene::writable();
    let step = |index| at_once(s.writer(&format!("s{index}"), [append("/data/log", "x"), s.pay()]));
    s.plan((0..5).map(step));
    for process in [(); 3].map(|()| s.spawn("run plan.json --new")) {
        process.exits(0);
    }
    assert_eq!(s.data(), [format!("log={}", "x".repeat(15))]);
    assert_eq!(s.server.count("/pay"), 15);
}

#[test]
fn a_persons_edit_restarts_the_step_which_has_sent_nothing() {
    let s = Scene::writable();
    s.write("data/log", "old");
    let (hold, gate) = s.hold();
    let ops = [append("/data/log", " step"), hold, file("read", "/data/log"), s.post("/pay", "{ok}")];
    s.plan([at_once(s.writer("a", ops))]);
    let process = s.run_until("/hold");
    s.write("data/log", "person");
    gate.open();
    process.exits(0);
    assert_eq!(s.data(), ["log=person step"]);
    assert_eq!(s.server.only("/pay").body, "person step");
}

#[test]
fn an_edit_of_another_file_is_no_conflict() {
    let s = Scene::writable();
    let (hold, gate) = s.hold();
    s.plan([s.writer("a", [append("/data/log", "step"), hold])]);
    let process = s.run_until("/hold");
    s.write("data/other", "person");
    gate.open();
    process.exits(0);
    assert_eq!(s.data(), ["log=step", "other=person"]);
    s.server.only("/hold");
}

/// Starts a run that has appended to `log` and is held in the middle of an effect.
fn reserving(s: &Scene) -> (Process, Gate) {
    let gate = s.server.hold("/first");
    s.plan([s.writer("first", [append("/data/log", "1"), s.post("/first", "")])]);
    (s.run_until("/first"), gate)
}

fn rival(s: &Scene) -> Process {
    let ops = [append("/data/log", "2"), file("read", "/data/log"), s.post("/second", "{ok}")];
    s.write("rival.json", json!({"name": "rival", "steps": [at_once(s.writer("second", ops))]}).to_string());
    let id = s.exits(0, "submit rival.json").stdout.trim_end().to_owned();
    let process = s.spawn("work --until-idle");
    until("the rival waits for the file", || s.show(&id).waits() == ["file"]);
    process
}

#[test]
fn the_loser_waits_for_a_reserved_file_and_sends_nothing_meanwhile() {
    let s = Scene::writable();
    let (first, gate) = reserving(&s);
    let second = rival(&s);
    assert_eq!(s.server.count("/second"), 0);
    gate.open();
    first.exits(0);
    second.exits(0);
    assert_eq!(s.work(&s.runs()[0]).status(), "succeeded");
    assert_eq!(s.data(), ["log=12"]);
    assert_eq!(s.server.only("/second").body, "12");
}

#[test]
fn cancelling_the_holder_of_a_file_frees_it() {
    let s = Scene::writable();
    let (hold, _gate) = s.hold();
    s.plan([s.writer("first", [append("/data/log", "1"), s.pay(), hold])]);
    let first = s.run_until("/hold");
    let holder = s.only_run();
    let second = rival(&s);
    s.exits(0, &format!("cancel {holder}"));
    first.exits(1);
    second.exits(0);
    assert_eq!(s.work(&s.runs()[0]).status(), "succeeded");
    assert_eq!(s.data(), ["log=2"]);
}

#[test]
fn a_reservation_outlives_a_crash() {
    let s = Scene::writable();
    let ops = [append("/data/log", "1"), file("read", "/data/log"), s.post("/first", "{ok}"), s.hold().0];
    s.plan([s.writer("first", ops)]);
    s.run_until("/hold").kill();
    s.plan([s.writer("second", [append("/data/log", "2")])]);
    s.submit();
    s.exits(0, "work --until-idle");
    assert_eq!(s.data(), ["log=12"]);
    s.server.only("/first");
}

#[test]
fn steps_that_reserve_files_in_opposite_orders_do_not_wait_for_ever() {
    let s = Scene::writable();
    let gates = [s.server.hold("/hold"), s.server.hold("/hold")];
    let step = |id: &str, mine: &str, theirs: &str| {
        at_once(s.writer(
            id,
            [append(mine, id), s.post(&format!("/{id}"), ""), s.get("/hold"), append(theirs, id)],
        ))
    };
    s.plan([step("a", "/data/x", "/data/y"), step("b", "/data/y", "/data/x")]);
    let process = s.spawn("--json run plan.json");
    s.server.wait_for("/hold", 2);
    gates.iter().for_each(Gate::open);
    let mut run = process.finish().report();
    if run.status() == "diverged" {
        run = s.retry(0, run.id());
    }
    assert_eq!(run.status(), "succeeded");
    assert_eq!([s.read("data/x").len(), s.read("data/y").len()], [2, 2]);
    assert_eq!([s.server.count("/a"), s.server.count("/b")], [1, 1]);
}

#[test]
fn a_conflict_on_a_file_that_was_read_before_an_effect_stops_for_a_person() {
    let s = Scene::writable();
    s.write("data/stock", "5");
    let gate = s.server.hold("/pay");
    s.plan([s.writer("a", [file("read", "/data/stock"), s.pay(), append("/data/stock", "-1")])]);
    let process = s.run_until("/pay");
    s.write("data/stock", "70");
    gate.open();
    let run = process.exits(3).report();
    assert_eq!((run.status(), run.error("a")), ("diverged", "file-conflict"));
    assert_eq!(s.data(), ["stock=70"]);
    s.exits(0, &format!("show {}", run.id())).mentions("stock").mentions("retry");

    s.retry(0, run.id());
    assert_eq!(s.data(), ["stock=70-1"]);
    s.server.only("/pay");
}

#[test]
fn a_conflict_on_a_file_first_used_after_the_effects_only_restarts() {
    let s = Scene::writable();
    let (hold, gate) = s.hold();
    s.plan([at_once(s.writer("a", [s.pay(), append("/data/log", " step"), hold]))]);
    let process = s.run_until("/hold");
    s.write("data/log", "person");
    gate.open();
    process.exits(0);
    assert_eq!(s.data(), ["log=person step"]);
    s.server.only("/pay");
}

#[test]
fn of_two_steps_that_read_then_send_then_write_one_stops_for_a_person() {
    let s = Scene::writable();
    s.write("data/counter", "0");
    let gates = [s.server.hold("/pay"), s.server.hold("/pay")];
    let count = |id| {
        let read = || file("read", "/data/counter");
        at_once(s.writer(id, [read(), s.post("/pay", "{ok}"), read(), put("/data/counter", "{ok}+")]))
    };
    s.plan(["a", "b"].map(count));
    let process = s.spawn("--json run plan.json");
    s.server.wait_for("/pay", 2);
    gates.iter().for_each(Gate::open);
    assert_eq!(process.exits(3).report().status(), "diverged");
    assert_eq!((s.data(), s.server.count("/pay")), (vec!["counter=0+".to_owned()], 2));
}

#[test]
fn a_file_that_never_stops_changing_does_not_restart_a_step_for_ever() {
    const EDITS: usize = 100;
    let s = Scene::writable();
    let gates: Vec<_> = (0..EDITS).map(|_| s.server.hold("/hold")).collect();
    s.plan([s.writer("a", [append("/data/log", "step"), s.get("/hold")])]);
    let id = s.submit();
    let _worker = s.spawn("work");
    for (edits, gate) in gates.iter().enumerate() {
        let restarted = || s.server.count("/hold") > edits;
        until("the step restarts or stops", || {
            restarted() || ["diverged", "failed"].contains(&s.show(&id).status())
        });
        if !restarted() {
            return assert_eq!(s.read("data/log").len(), edits);
        }
        s.write("data/log", "p".repeat(edits + 1));
        gate.open();
    }
    panic!("the step was still restarting after {EDITS} edits");
}
