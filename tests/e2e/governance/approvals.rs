//! An approval of a run's grants holds for what was shown, once.

use super::*;

fn paying() -> (Scene, String) {
    let s = without_policy();
    s.plan([s.probe("pay", [s.post("/pay", "5")])]);
    let id = parked(&s);
    (s, id)
}

#[test]
fn it_shows_who_may_reach_what() {
    let (s, id) = paying();
    let digest = s.show(&id).step("pay")["digest"].as_str().unwrap().to_owned();
    s.exits(0, &format!("show {id}"))
        .mentions(&format!("step pay runs probe ({digest})"))
        .mentions(&s.server.url("/"))
        .mentions(&format!("{}/data", s.dir.display()))
        .mentions(r#""body":"5""#)
        .mentions(&format!("stepwell approve {id} --id {}", wait_id(&s.show(&id))));
}

#[test]
fn it_is_used_once_and_by_one_run() {
    let (s, id) = paying();
    let shown = wait_id(&s.show(&id)).to_owned();
    let answers: Vec<_> = (0..4).map(|_| s.spawn(&format!("approve {id} --id {shown}"))).collect();
    let mut codes: Vec<_> = answers.into_iter().map(|answer| answer.finish().code.unwrap()).collect();
    codes.sort();
    assert_eq!(codes, [0, 2, 2, 2]);
    assert_eq!(s.work(&id).status(), "succeeded");
    let again = parked(&s);
    s.exits(2, &format!("--json approve {again} --id {shown}")).error("not-found");
    s.server.only("/pay");
}

#[test]
fn no_other_command_gets_past_it() {
    let (s, id) = paying();
    for line in [
        "retry ID",
        "retry ID --plan plan.json",
        "run plan.json",
        "run plan.json --new",
        "run plan.json --dry-run",
        "run plan.json --key k",
        "submit plan.json",
    ] {
        s.exits(3, &line.replace("ID", &id));
    }
    for line in ["pause ID", "resume ID", "halt", "halt --lift", "work --until-idle"] {
        s.exits(0, &line.replace("ID", &id));
    }
    assert_eq!((s.show(&id).status(), s.server.connections()), ("awaiting-approval", 0));
}

#[test]
fn skipping_one_step_approves_no_other() {
    let s = without_policy();
    s.plan([s.probe("first", []), s.probe("pay", [s.pay()])]);
    let id = parked(&s);
    s.exits(0, &format!("skip {id} first"));
    assert_eq!((s.work(&id).status(), s.server.connections()), ("awaiting-approval", 0));
}

#[test]
fn a_rejected_run_asks_again_when_it_is_retried() {
    let (s, id) = paying();
    assert_eq!(s.exits(0, &format!("--json reject {id}")).report().0["error"]["code"], "rejected");
    s.exits(2, &format!("--json approve {id}")).error("wrong-state");
    assert_eq!((s.retry(3, &id).waits(), s.server.connections()), (vec!["approval"], 0));
}

#[test]
fn an_answer_to_what_was_shown_before_an_edit_is_refused() {
    let (s, id) = paying();
    let before = s.show(&id);
    s.plan([s.probe("pay", [s.post("/pay", "5000")])]);
    let after = s.retry(3, &format!("{id} --plan plan.json"));
    s.exits(2, &format!("--json approve {id}")).error("ambiguous");
    s.exits(2, &format!("--json approve {id} --id {}", wait_id(&before))).error("not-found");
    s.exits(0, &format!("approve {id} --id {}", wait_id(&after)));
    s.work(&id);
    assert_eq!(s.server.only("/pay").body, "5000");
}

#[test]
fn an_edit_of_what_feeds_an_approved_step_asks_again() {
    let s = without_policy();
    let plan = |cents: &str| {
        let pay = s.probe("pay", [s.post("/pay", "${{ steps.price.output.echo }}")]);
        s.plan([module("price", "typed", json!({"echo": cents})), pay]);
    };
    plan("5");
    let id = parked(&s);
    s.exits(0, &format!("approve {id}"));
    plan("5000");
    assert_eq!(s.retry(3, &format!("{id} --plan plan.json")).waits(), ["approval"]);
    assert_eq!(s.server.connections(), 0);
}

#[test]
fn a_retry_after_a_failure_keeps_it() {
    let s = without_policy();
    s.plan([s.probe("pay", [s.pay(), s.fail(3)])]);
    let id = parked(&s);
    assert_eq!(approve(&s, &id).status(), "failed");
    s.retry(0, &id);
    s.server.only("/pay");
}

#[test]
fn it_does_not_outlast_a_cancellation() {
    let (s, id) = paying();
    s.exits(0, &format!("approve {id}"));
    s.exits(0, &format!("cancel {id}"));
    assert_eq!((s.retry(3, &id).waits(), s.server.connections()), (vec!["approval"], 0));
    assert_eq!(approve(&s, &id).status(), "succeeded");
}

#[test]
fn it_does_not_pay_again_for_what_was_undone() {
    let s = without_policy();
    s.plan([s.probe("pay", [s.pay()]).with("undo", undo(&s)), s.probe("ship", [s.fail(3)])]);
    let id = parked(&s);
    assert_eq!(approve(&s, &id).status(), "failed");
    assert_eq!(s.retry(3, &id).waits(), ["approval"]);
    assert_eq!((s.server.count("/pay"), s.server.count("/refund")), (1, 1));
    assert_eq!((approve(&s, &id).status(), s.server.count("/pay")), ("succeeded", 2));
}

#[test]
fn each_kind_of_approval_can_expire() {
    for kind in ["grants", "step", "effect"] {
        let s = if kind == "grants" { without_policy() } else { Scene::new() };
        let step = s.probe("pay", [s.pay()]);
        s.plan([step.with("approve", kind == "step").with("grants.http.0.approve", kind == "effect")]);
        let id = parked(&s);
        s.exits(0, &format!("approve {id} --expires 1h"));
        Clock::new(&s, 2).spawn("work --until-idle").exits(0);
        assert!(wait_id(&s.show(&id)).starts_with(kind));
        assert_eq!(s.server.count("/pay"), 0);
        s.exits(0, &format!("approve {id} --expires 1h"));
        assert_eq!((s.work(&id).status(), s.server.count("/pay")), ("succeeded", 1));
    }
}

#[test]
fn hidden_characters_are_spelt_out_in_each_kind() {
    let text = "a\u{1b}[2K\r\u{202e}\u{200b}\u{200d}\u{fe0f}\u{3164}\u{a0}\u{e0041}\u{e0100}z";
    for kind in ["grants", "step", "effect"] {
        let s = if kind == "grants" { without_policy() } else { Scene::new() };
        let step = s.probe("pay", [s.post("/pay", text)]);
        s.plan([step.with("approve", kind == "step").with("grants.http.0.approve", kind == "effect")]);
        let shown = s.exits(0, &format!("show {}", parked(&s)));
        shown
            .mentions(r"a\u001b[2K\")
            .mentions(r"\u202e\u200b\u200d\ufe0f\u3164\u00a0\udb40\udc41\udb40\udd00z");
        assert!(!shown.stdout.contains(|c: char| !c.is_ascii_graphic() && c != ' ' && text.contains(c)));
    }
}
