//! Fields of a step that are out of range, or that do not go together.

use serde_json::Value;

use super::{Contract, field};
use crate::model::limits::LimitsSpec;
use crate::model::names::Pin;
use crate::model::problem::{Problem, Problems};
use crate::model::spec::StepSpec;

/// What a step that only waits can have.
const WITHOUT_MODULE: [&str; 9] =
    ["id", "description", "needs", "if", "sleep", "wait_for", "timeout", "continue_on_error", "gates"];

pub(super) fn check(spec: &StepSpec, trusted: bool, found: &mut Vec<Problem>) {
    let actions = [spec.module.is_some(), spec.sleep.is_some(), spec.wait_for.is_some()];
    let idle_throttle = spec
        .throttle
        .as_ref()
        .is_some_and(|throttle| throttle.concurrency.is_none() && throttle.rate.is_none());
    let mistakes = [
        (
            actions.into_iter().filter(|given| *given).count() != 1,
            "module",
            "a step has exactly one of `module`, `sleep` and `wait_for`",
        ),
        (
            spec.timeout.is_some() && spec.wait_for.is_none(),
            "timeout",
            "this goes with `wait_for`; a module's time is `limits.time`",
        ),
        (
            spec.concurrency.is_some() && spec.for_each.is_none(),
            "concurrency",
            "this goes with `for_each`; see also `throttle`",
        ),
        (spec.fail_fast.is_some() && spec.for_each.is_none(), "fail_fast", "this goes with `for_each`"),
        (
            spec.fail_fast == Some(true) && spec.continue_on_error,
            "fail_fast",
            "with `continue_on_error`, no failure stops the items",
        ),
        (
            spec.repeat.is_some() && spec.key.is_some(),
            "key",
            "a key has one journal, and each round of `repeat` needs its own",
        ),
        (
            spec.repeat.is_some() && spec.undo.is_some(),
            "undo",
            "one undo cannot compensate for several rounds of `repeat`",
        ),
        (
            spec.metrics.keys().any(|name| name.len() > 256),
            "metrics",
            "a metric's name has at most 256 bytes",
        ),
        (spec.key.as_deref() == Some(""), "key", "a key cannot be empty"),
        (
            spec.for_each.is_some() && spec.key.as_ref().is_some_and(|key| !key.contains("${{")),
            "key",
            "every item would have this same key",
        ),
        (
            spec.retry.attempts == 0,
            "retry",
            "`attempts` counts the first one too; for no retries, write `attempts = 1`",
        ),
        (idle_throttle, "throttle", "this needs `concurrency`, `rate` or both"),
        (spec.agent.is_some() && !trusted, "agent", "unknown field `agent`"),
    ];
    found.extend(
        mistakes
            .into_iter()
            .filter(|(wrong, ..)| *wrong)
            .map(|(_, name, cause)| Problem::new(field(name), cause)),
    );
    if spec.module.is_none() && actions.contains(&true) {
        let given = serde_json::json!(spec);
        let extra = given
            .as_object()
            .into_iter()
            .flat_map(|table| table.keys())
            .filter(|name| !WITHOUT_MODULE.contains(&name.as_str()));
        found.extend(extra.map(|name| Problem::new(field(name), "a step that only waits cannot have this")));
    }
    if let Some((limit, most)) = spec.limits.above(&LimitsSpec::MOST) {
        found.push(Problem::new(field("limits").field(limit), format!("this can be at most {most}")));
    }
    for name in spec.env.keys().filter(|name| name.is_empty() || name.contains(['=', '\0'])) {
        found.push(Problem::new(
            field("env").field(name),
            "a variable's name cannot be empty, or hold `=` or NUL",
        ));
    }
}

pub(super) fn check_contract(spec: &StepSpec, module: &Pin, contract: &Contract, found: &mut Vec<Problem>) {
    // A policy can trust a script's hash only because the operator chose what runs it.
    let is_runtime = module.names.iter().any(|name| matches!(&**name, "python" | "javascript"));
    match &spec.script {
        Some(_) if !(is_runtime && contract.needs_script) => {
            found.push(Problem::new(
                field("script"),
                "only the modules `python` and `javascript` run a script",
            ));
        }
        None if contract.needs_script => found
            .push(Problem::new(field("module"), "this module needs a `script` that defines `main(input)`")),
        _ => {}
    }
    if let Some(schema) = &contract.input {
        let problems = schema.check(spec.input.as_ref().unwrap_or(&Value::Null));
        found.extend(problems.into_iter().take(Problems::MAX).map(|problem| problem.within(field("input"))));
    }
}
