//! `repeat`.

use super::*;

#[test]
fn each_round_sees_its_number_and_the_output_before() {
    let s = Scene::new();
    let next = "${{ (round == 0 ? 'go' : previous.echo) + string(round) }}";
    s.plan([echo("loop", next).with("repeat", json!({ "until": "output.echo.size() == 5", "max": 9 }))]);
    assert_eq!(s.run(0).output("loop")["echo"], "go012");
}

#[test]
fn each_round_makes_its_own_effect_once_across_a_crash() {
    let s = Scene::new();
    let _gate = s.server.hold("/hold-1");
    let step = s.probe("loop", [s.post("/turn", "the same"), s.get("/hold-${{ round }}")]);
    s.plan([step.with("repeat", json!({ "until": "output[0].body == '/turn 3'", "max": 5 }))]);
    s.run_until("/hold-1").kill();
    assert_eq!(s.run(0).effects("loop"), ["applied"; 3]);
    let keys = s.server.received("/turn").into_iter().map(|turn| turn.headers["idempotency-key"].clone());
    assert_eq!(keys.collect::<std::collections::HashSet<_>>().len(), 3);
    assert_eq!(s.server.count("/turn"), 3);
}

#[test]
fn the_bound_fails_the_step_and_a_retry_or_an_edit_gives_as_many_again() {
    let s = Scene::new();
    s.plan([s.sender("poll").with("repeat", json!({ "until": "round == 5", "max": 2 }))]);
    let run = s.run(1);
    assert_eq!((run.error("poll"), s.server.count("/poll")), ("repeat-limit", 2));
    s.retry(1, run.id());
    assert_eq!(s.server.count("/poll"), 4);
    s.edit(0, run.id(), "");
    assert_eq!(s.server.count("/poll"), 6);
}

#[test]
fn the_pause_between_rounds_is_a_durable_timer() {
    let s = Scene::new();
    s.plan([s.sender("poll").with("repeat", json!({ "until": false, "max": 2, "every": "1h" }))]);
    let id = s.submit();
    assert_eq!(s.work(&id).waits(), ["timer"]);
    s.exits(0, &format!("pause {id}"));
    assert_eq!(s.exits(0, &format!("--json resume {id}")).report().waits(), ["timer"]);
    assert_eq!((s.work(&id).status(), s.server.count("/poll")), ("waiting", 1));
}

#[test]
fn an_edit_cannot_drop_a_step_whose_earlier_rounds_made_effects() {
    let s = Scene::new();
    s.plan([s.sender("poll").with("repeat", json!({ "until": false, "max": 1 }))]);
    let run = s.run(1);
    s.plan([s.sender("other")]);
    s.edit(2, run.id(), "").error("edit-refused");
}

#[test]
fn an_edit_does_not_cut_short_the_delay_between_rounds() {
    let s = Scene::new();
    let poll = s.sender("poll").with("repeat", json!({ "until": false, "max": 2, "every": "1h" }));
    s.plan([poll.clone()]);
    let id = s.work(&s.submit()).id().to_owned();
    s.plan([poll, s.sender("later")]);
    s.exits(0, &format!("retry {id} --plan plan.json --no-wait"));
    assert_eq!(s.work(&id).waits(), ["timer"]);
    assert_eq!(s.posts(), ["/poll"]);
}
