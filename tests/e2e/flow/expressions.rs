//! Mistakes in expressions, and the bounds on them.

use super::*;

#[test]
fn validate_finds_what_it_can() {
    let s = Scene::new();
    let cases = [
        (echo("b", "${{ 1 + }}"), "is not an expression"),
        (echo("b", "${{ item }}"), "`item` is unknown"),
        (echo("b", "${{ previous }}"), "`previous` is unknown"),
        (echo("b", "${{ steps.aa.output }}"), "no step `aa`"),
        (echo("b", "${{ inputs.order }}"), "no input `order`"),
        (echo("b", "${{ lenght([]) }}"), "no function `lenght`"),
        (echo("b", 1).with("if", "${{ 1 }} == 1"), "always"),
        (echo("b", 1).with("for_each", 3), "always"),
        (echo("b", 1).with("concurrency", 3), "goes with `for_each`"),
        (echo("b", 1).with("repeat", json!({ "until": true })), "max"),
        (wait_for("b", "go").with("input", 1), "only waits"),
    ];
    for (step, cause) in cases {
        s.plan([echo("a", 1), step]);
        s.exits(2, "validate plan.json").mentions(cause);
    }
}

#[test]
fn a_mistake_at_run_time_names_the_step_the_expression_and_the_value() {
    let s = Scene::new();
    let cases = [
        (echo("b", "${{ steps.a.output.echo.totl }}"), "steps.a.output.echo.totl"),
        (echo("b", "${{ steps.a.output.echo.total + 1 }}"), "steps.a.output.echo.total + 1"),
        (echo("b", 1).with("if", "steps.a.output.echo.total"), "not true or false"),
        (echo("b", 1).with("for_each", "steps.a.output.echo"), "not a list"),
        (echo("b", "seven").with("repeat", json!({ "until": "output.echo > 1", "max": 2 })), "repeat.until"),
    ];
    for (step, cause) in cases {
        s.plan([echo("a", json!({ "total": "seven" })), step]);
        let run = s.run(1);
        let message = run.0["error"]["message"].as_str().unwrap();
        assert!(["step `b`", cause, "seven"].iter().all(|part| message.contains(part)), "{message}");
        assert_eq!((run.error("b"), run.attempts("b")), ("expression", 1));
    }
}

#[test]
fn evaluation_is_bounded_in_time_and_memory() {
    let s = Scene::new();
    let list = "steps.a.output.echo";
    let endless = format!("{list}.all(a, {list}.all(b, {list}.all(c, {list}.all(d, true))))");
    let huge = format!("['ab']{}", ".map(x, x + x)".repeat(40));
    for expression in [endless, huge] {
        s.plan([echo("a", Value::from_iter(0..1000)), echo("b", format!("${{{{ {expression} }}}}"))]);
        let run = s.run(1);
        let message = run.0["error"]["message"].as_str().unwrap();
        assert!(
            message.contains("it ran for more than") || message.contains("it built more than"),
            "{message}"
        );
    }
}
