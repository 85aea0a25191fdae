//! SIGKILL around a POST whose body holds a random id and the time.

use crate::support::*;

#[test]
fn killed_before_the_post() {
    let s = Scene::new();
    s.plan([s.probe("pay", [s.hold().0, s.pay()])]);
    // Only the death of the owner can end so long a lease within the test's patience.
    let doomed = s.spawn("run plan.json --lease 1h");
    s.server.wait_for("/hold", 1);
    let pid = doomed.pid();
    doomed.kill();
    let run = s.run(0);
    s.server.only("/pay");
    assert_eq!((run.id(), run.attempts("pay")), (s.only_run().as_str(), 2));

    let [first, second] = [0, 1].map(|index| &run.step("pay")["history"][index]);
    assert_eq!(first["worker_pid"], pid);
    assert_eq!(first["error"]["code"], "worker-lost");
    assert_ne!(first["id"], second["id"]);
    assert!(first["fence"].as_u64().unwrap() < second["fence"].as_u64().unwrap());
}

#[test]
fn killed_during_the_post() {
    let s = Scene::new();
    s.server.hold("/pay");
    s.plan([s.probe("pay", [s.pay()])]);
    s.run_until("/pay").kill();
    let run = s.run(3);
    assert_eq!(
        (run.status(), run.effects("pay"), run.waits()),
        ("in-doubt", vec!["unknown"], vec!["effect"])
    );
    s.exits(0, &format!("resolve {} pay --applied", run.id()));
    assert_eq!(s.work(run.id()).status(), "succeeded");
    s.server.only("/pay");
}

#[test]
fn killed_during_a_keyed_post_and_again_during_its_resend() {
    let s = Scene::new();
    s.plan([s.probe("pay", [s.pay()]).with("grants.http.0.resend", "keyed")]);
    for sends in 1..=2 {
        s.server.hold("/pay");
        let doomed = s.spawn("run plan.json");
        s.server.wait_for("/pay", sends);
        doomed.kill();
    }
    assert_eq!(s.run(0).output("pay")[0]["body"], "/pay 3");
    let sent = s.server.received("/pay");
    assert_eq!(sent.len(), 3);
    assert!(sent.iter().all(|again| again.body == sent[0].body && again.headers == sent[0].headers));
}

#[test]
fn killed_after_the_post() {
    let s = Scene::new();
    let fresh = op("text").with("text", "{random} {time}");
    s.plan([s.probe("pay", [fresh, s.post("/pay", "{last}"), s.hold().0])]);
    s.run_until("/hold").kill();
    let run = s.run(0);
    assert_eq!(run.output("pay")[0], s.server.only("/pay").body);
    assert_eq!(run.output("pay")[1]["body"], "/pay 1");
}

#[test]
fn killed_after_the_answer_came_and_before_the_guest_read_it() {
    let s = Scene::new();
    s.plan([s.probe("pay", [start(s.pay()), s.hold().0, op("wait")])]);
    let doomed = s.run_until("/hold");
    let id = s.only_run();
    until("the answer is recorded", || s.show(&id).effects("pay") == ["applied"]);
    doomed.kill();
    assert_eq!(s.run(0).output("pay")[2][0]["body"], "/pay 1");
    s.server.only("/pay");
}

#[test]
fn killed_between_steps_keeps_what_is_done() {
    let s = Scene::new();
    s.plan([s.probe("pay", [s.pay()]), s.probe("mail", [s.hold().0, s.post("/mail", "{random}")])]);
    s.run_until("/hold").kill();
    let run = s.work(&s.only_run());
    assert_eq!(run.status(), "succeeded");
    assert_eq!(s.server.targets(), ["/pay", "/hold", "/hold", "/mail"]);
}

#[test]
fn the_budget_runs_out_though_each_attempt_makes_progress() {
    let s = Scene::new();
    let stages = ["/0", "/1", "/2", "/3"];
    s.plan([s.probe("pay", stages.iter().flat_map(|stage| [s.pay(), s.get(stage)]))]);
    let id = s.submit();
    for stage in &stages[..3] {
        s.server.hold(stage);
        let doomed = s.spawn("work");
        s.server.wait_for(stage, 1);
        doomed.kill();
    }
    let run = s.work(&id);
    assert_eq!((run.status(), run.error("pay"), run.attempts("pay")), ("failed", "worker-lost", 3));
    assert_eq!(s.server.count("/pay"), 3);
}

#[test]
fn wherever_the_kill_lands_the_run_finishes_or_says_what_it_waits_for() {
    const STEPS: usize = 8;
    for kill_at in 0..STEPS - 1 {
        let s = Scene::new();
        let path = |index: usize| format!("/pay/{index}");
        s.plan(
            (0..STEPS).map(|index| s.probe(&format!("s{index}"), [s.post(&path(index), "{random} {time}")])),
        );
        let id = s.submit();
        // No gate holds the worker, so it dies at an arbitrary point after this request.
        let doomed = s.spawn("work");
        s.server.wait_for(&path(kill_at), 1);
        doomed.kill();

        let mut run = s.work(&id);
        if run.status() != "succeeded" {
            assert_eq!((run.status(), run.waits()), ("in-doubt", vec!["effect"]));
            let step = run.0["waiting_on"][0]["step"].as_str().unwrap();
            let arrived = s.server.count(&path(step[1..].parse().unwrap())) > 0;
            s.exits(
                0,
                &format!("resolve {id} {step} {}", if arrived { "--applied" } else { "--not-applied" }),
            );
            run = s.work(&id);
        }
        assert_eq!(run.status(), "succeeded");
        assert_eq!(s.server.targets(), (0..STEPS).map(path).collect::<Vec<_>>());
    }
}
