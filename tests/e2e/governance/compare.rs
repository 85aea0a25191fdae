//! `compare`.

use super::*;

/// Runs whose keys name them, oldest first.
fn sweep() -> Scene {
    let s = Scene::new();
    let runs = [
        ("zero", "sweep.json --tag gpu", json!([["loss", 0.0], ["accuracy", 0.5]])),
        ("high", "sweep.json --tag gpu --tag big", json!([["loss", 2.0], ["accuracy", 0.9]])),
        ("negative", "other.json --tag gpu", json!([["loss", -1.0]])),
        ("silent", "sweep.json", json!([])),
        ("dry", "sweep.json --dry-run", json!([["loss", -9.0]])),
    ];
    for (key, arguments, metrics) in runs {
        let plan = json!({"steps": [module("train", "typed", json!({"metrics": metrics}))]});
        s.write(arguments.split(' ').next().unwrap(), plan.to_string());
        s.exits(0, &format!("run {arguments} --key {key}"));
    }
    s
}

/// The runs in their order, with a `!` before each that fails.
#[track_caller]
fn ranking(s: &Scene, code: i32, options: &str) -> String {
    let runs = s.exits(code, &format!("--json compare {options}")).json();
    let name = |run: &Value| {
        format!("{}{}", if run["passed"] == true { "" } else { "!" }, run["key"].as_str().unwrap())
    };
    runs.as_array().unwrap().iter().map(name).collect::<Vec<_>>().join(" ")
}

#[test]
fn it_filters_and_ranks_with_zero_as_a_value_and_the_missing_last() {
    let s = sweep();
    assert_eq!(ranking(&s, 0, "--plan sweep --by loss --lower"), "zero high silent");
    assert_eq!(ranking(&s, 0, "--plan sweep --by loss --higher"), "high zero silent");
    s.exits(0, "metric add loss --lower");
    assert_eq!(ranking(&s, 0, "--tag gpu --by loss"), "negative zero high");
    assert_eq!(ranking(&s, 0, "--tag gpu --tag big"), "high");
    assert_eq!(ranking(&s, 0, &s.runs()[4]), "zero");
    assert_eq!(ranking(&s, 1, "--tag none"), "");
    assert_eq!(ranking(&s, 1, "--namespace other"), "");
}

#[test]
fn gates_are_anded_and_it_exits_1_when_no_run_passes() {
    let s = sweep();
    for (gates, code, expected) in [
        ("loss:le:0", 0, "zero !high !silent"),
        ("loss:lt:0", 1, "!zero !high !silent"),
        ("loss:ge:0", 0, "high zero !silent"),
        ("loss:gt:0", 0, "high !zero !silent"),
        ("loss:le:0 --gate accuracy:ge:0.9", 1, "!zero !high !silent"),
    ] {
        assert_eq!(ranking(&s, code, &format!("--plan sweep --gate {gates}")), expected);
    }
    s.exits(0, "metric add accuracy --higher --threshold 0.9");
    assert_eq!(ranking(&s, 0, "--plan sweep --thresholds"), "high !zero !silent");
    s.exits(0, "compare --plan sweep --gate accuracy")
        .mentions("accuracy  loss  GATES")
        .mentions("fails accuracy:ge:0.9 (it is 0.5)")
        .mentions("(it was not reported)");
}

#[test]
fn what_it_does_not_understand_is_refused() {
    let s = sweep();
    for (options, cause) in [
        ("--gate loss:eq:0", "`eq` is not"),
        ("--gate loss:lt", "an operator and a value"),
        ("--gate loss<1", "an operator and a value"),
        ("--gate :lt:1", "needs a metric"),
        ("--gate loss:lt:low", "not a number"),
        ("--gate loss:lt:inf", "not a number"),
        ("--gate loss", "no threshold"),
        ("--thresholds", "no metric has a threshold"),
        ("--by loss", "whether a higher"),
        ("--by los --lower", "has reported `los`"),
        ("--lower", "a metric to rank by"),
    ] {
        s.exits(2, &format!("compare {options}")).mentions(cause);
    }
}
