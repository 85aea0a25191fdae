//! `if`, `continue_on_error` and the plan's `output`.

use super::*;

#[test]
fn a_false_condition_skips_a_step_and_not_those_after_it() {
    let s = Scene::new();
    s.plan([
        echo("total", 7),
        s.sender("small").with("if", "steps.total.output.echo < 5"),
        s.sender("large").with("if", "${{ steps.total.output.echo >= 5 }}"),
        echo("after", json!(["${{ steps.small.status }}", "${{ steps.small.output }}"])),
    ]);
    let run = s.run(0);
    assert_eq!(statuses(&run, ["small", "large"]), ["skipped", "succeeded"]);
    assert_eq!((run.attempts("small"), &run.output("after")["echo"]), (0, &json!(["skipped", null])));
    assert_eq!(s.posts(), ["/large"]);
}

#[test]
fn a_tolerated_failure_and_a_skip_outlive_a_crash() {
    let s = Scene::new();
    let (hold, _gate) = s.hold();
    let output = json!({ "why": "${{ steps.try.error.code }}", "was": "${{ steps.never.status }}" });
    s.plan_with(
        json!({ "output": output }),
        [
            once(s.probe("try", [s.pay(), op("exit")])).with("continue_on_error", true),
            s.sender("never").with("if", "steps.try.status == 'succeeded'"),
            s.probe("fallback", [s.effect("/fallback"), hold]).with("if", "steps.try.status == 'failed'"),
        ],
    );
    s.run_until("/hold").kill();
    let run = s.run(0);
    assert_eq!(run.0["output"], json!({ "why": "exit", "was": "skipped" }));
    assert_eq!((run.attempts("try"), &run.step("try")["tolerated"]), (1, &json!(true)));
    assert_eq!(run.0["steps"].as_array().unwrap().len(), 3);
    assert_eq!(s.posts(), ["/pay", "/fallback"]);
}

#[test]
fn an_outcome_in_doubt_is_never_tolerated() {
    let s = Scene::new();
    s.server.script("/pay", [Reply::hang_up()]);
    s.plan([s.sender("pay").with("continue_on_error", true), s.sender("next")]);
    assert_eq!(s.run(3).status(), "in-doubt");
    assert_eq!(s.posts(), ["/pay"]);
}

#[test]
fn a_mistake_in_the_output_fails_the_run_and_an_edit_mends_it() {
    let s = Scene::new();
    s.plan_with(json!({ "output": "${{ steps.pay.output[0].nope }}" }), [s.sender("pay")]);
    let run = s.run(1);
    assert_eq!(run.0["error"]["code"], "expression");
    s.plan_with(json!({ "output": "${{ steps.pay.output[0].status }}" }), [s.sender("pay")]);
    assert_eq!(s.edit(0, run.id(), "").json()["output"], 200);
    assert_eq!(s.posts(), ["/pay"]);
}
