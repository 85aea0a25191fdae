//! `approve = true` on a step.

use super::*;

fn gated(s: &Scene, id: &str) -> Value {
    s.probe(id, [s.post(&format!("/{id}"), "5")]).with("approve", true)
}

#[test]
fn it_parks_with_the_evaluated_input_and_costs_no_attempt() {
    let s = Scene::new();
    let pay = s.probe("pay", [s.post("/pay", "${{ steps.price.output.echo }}")]);
    s.plan([
        module("price", "typed", json!({"echo": "1250"})),
        pay.with("approve", true).with("retry.attempts", 1),
    ]);
    let id = parked(&s);
    s.exits(0, &format!("show {id}")).mentions(r#""body":"1250""#).mentions("it may");
    assert_eq!(s.server.connections(), 0);
    assert_eq!(approve(&s, &id).status(), "succeeded");
    assert_eq!(s.server.only("/pay").body, "1250");
}

#[test]
fn an_answer_reaches_only_its_own_gate_and_once() {
    let s = Scene::new();
    s.plan([gated(&s, "left"), gated(&s, "right").with("needs", json!([]))]);
    let run = s.run(3);
    let (id, waits) = (run.id(), run.0["waiting_on"].as_array().unwrap());
    let of = |step: &str| waits.iter().find(|wait| wait["step"] == step).unwrap()["id"].as_str().unwrap();
    s.exits(2, &format!("--json approve {id}")).error("ambiguous");
    s.exits(0, &format!("approve {id} --id {}", of("right")));
    s.exits(2, &format!("--json approve {id} --id {}", of("right"))).error("not-found");
    assert_eq!(wait_id(&s.work(id)), of("left"));
    s.exits(0, &format!("reject {id} --id {}", of("left")));
    assert_eq!(s.work(id).error("left"), "rejected");
    assert_eq!(s.server.targets(), ["/right"]);
}

#[test]
fn approving_the_grants_does_not_approve_the_step() {
    let s = without_policy();
    s.plan([gated(&s, "pay")]);
    let id = parked(&s);
    assert_eq!(only_wait(&approve(&s, &id))["step"], "pay");
    s.exits(2, &format!("--json approve {id} --remember")).error("usage");
    assert_eq!(s.server.connections(), 0);
}

#[test]
fn a_rejected_step_asks_again_however_it_is_started() {
    let s = Scene::new();
    s.plan([gated(&s, "pay")]);
    let id = parked(&s);
    for line in ["retry ID", "run plan.json", "retry ID --plan plan.json"] {
        s.exits(0, &format!("reject {id} --id {}", wait_id(&s.show(&id))));
        assert_eq!(s.exits(3, &format!("--json {}", line.replace("ID", &id))).report().id(), id);
    }
    s.exits(3, "run plan.json --new");
    s.exits(0, "run plan.json --dry-run").mentions("would send");
    assert_eq!(s.server.connections(), 0);
}

#[test]
fn a_dry_run_sends_no_post_of_a_step_that_needs_approval() {
    let s = Scene::new();
    s.plan([gated(&s, "ask").with("grants.http.0.resend", "always")]);
    s.spawn("run plan.json --dry-run").finish();
    assert_eq!(s.server.count("/ask"), 0);
}

#[test]
fn each_round_is_approved_by_itself_also_after_a_retry() {
    let s = Scene::new();
    s.plan([gated(&s, "pay").with("repeat", json!({"until": "${{ false }}", "max": 1}))]);
    let id = parked(&s);
    assert_eq!(approve(&s, &id).error("pay"), "repeat-limit");
    assert_eq!(s.retry(3, &id).waits(), ["approval"]);
    s.server.only("/pay");
}

#[test]
fn an_edit_after_the_approval_of_a_list_asks_again() {
    let s = Scene::new();
    let plan = |cents: &str| {
        let step = s.probe("pay", [s.post("/pay", "{$CENTS}")]).with("env.CENTS", cents);
        s.plan([step.with("for_each", json!(["a", "b"])).with("approve", true)]);
    };
    plan("5");
    let id = parked(&s);
    s.exits(0, &format!("approve {id}"));
    plan("5000");
    assert_eq!(
        (s.retry(3, &format!("{id} --plan plan.json")).waits(), s.server.connections()),
        (vec!["approval"], 0)
    );
}

#[test]
fn a_list_is_shown_with_all_that_its_items_get() {
    let s = Scene::new();
    let step = gated(&s, "pay").with("env.CENTS", "five thousand").with("args", json!(["--live"]));
    s.plan([step.with("for_each", json!(["first", "second"]))]);
    s.exits(0, &format!("show {}", parked(&s)))
        .mentions("second")
        .mentions("five thousand")
        .mentions("--live");
}

#[test]
fn an_answer_without_an_id_is_refused_after_any_edit_of_what_was_shown() {
    for before in ["retry ID --no-wait", "retry ID --no-wait --plan plan.json"] {
        let s = Scene::new();
        s.plan([gated(&s, "pay")]);
        let id = parked(&s);
        s.exits(0, &before.replace("ID", &id));
        s.plan([gated(&s, "pay").with("input.0.body", "5000")]);
        s.retry(3, &format!("{id} --plan plan.json"));
        s.exits(2, &format!("--json approve {id}")).error("ambiguous");
    }
}

#[test]
fn an_edit_does_not_change_the_items_of_an_approved_list() {
    let s = Scene::new();
    let plan = |ops: Vec<Value>| {
        s.plan([s.probe("pay", ops).with("for_each", json!(["a"])).with("approve", true)]);
    };
    plan(vec![op("exit")]);
    let id = parked(&s);
    assert_eq!(approve(&s, &id).status(), "failed");
    plan(vec![s.pay()]);
    assert_eq!(
        (s.retry(3, &format!("{id} --plan plan.json")).waits(), s.server.connections()),
        (vec!["approval"], 0)
    );
}

#[test]
fn it_does_not_outlast_a_cancellation() {
    for on_step in [true, false] {
        let s = Scene::new();
        s.plan([gated(&s, "pay").with("approve", on_step).with("grants.http.0.approve", !on_step)]);
        let id = parked(&s);
        s.exits(0, &format!("approve {id}"));
        s.exits(0, &format!("cancel {id}"));
        assert_eq!((s.retry(3, &id).waits(), s.server.count("/pay")), (vec!["approval"], 0));
        assert_eq!((approve(&s, &id).status(), s.server.count("/pay")), ("succeeded", 1));
    }
}
