//! What the command line prints, and where.

use crate::support::*;

#[test]
fn results_go_to_stdout_and_logs_do_not() {
    let s = Scene::new();
    s.plan([s.probe("a", [op("log").with("text", "chatter")]), module("b", "noop", "the result")]);
    let outcome = s.exits(0, "run plan.json");
    assert!(outcome.stdout.contains("the result") && !outcome.stdout.contains("chatter"));
    assert!(
        !outcome.stdout.contains('\x1b') && !outcome.stderr.contains('\x1b'),
        "no styling off a terminal"
    );
}

#[test]
fn run_submit_and_show_give_the_same_shape() {
    let s = Scene::new();
    s.plan([module("a", "noop", "x")]);
    let submitted = s.exits(0, "--json submit plan.json").report();
    assert_eq!((submitted.status(), submitted.attempts("a")), ("pending", 0));
    for run in [s.run(0), s.show(submitted.id())] {
        assert_eq!((run.id(), run.status()), (submitted.id(), "succeeded"));
        assert_eq!(run.0["waiting_on"], json!([]));
        assert_eq!((run.output("a"), run.attempts("a")), (&json!("x"), 1));
        assert_eq!(run.step("a").get("error"), Some(&Value::Null));
    }
    let listed = s.exits(0, "list --json").json();
    assert_eq!([&listed[0]["plan"], &listed[0]["status"]], ["plan", "succeeded"]);
}

#[test]
fn a_unique_prefix_names_a_run() {
    let s = Scene::new();
    s.plan([module("a", "noop", "x")]);
    // There are more runs than first characters, so two ids begin alike.
    let mut seen = std::collections::HashSet::new();
    let id = std::iter::repeat_with(|| s.submit()).find(|id| !seen.insert(id[..1].to_owned())).unwrap();
    assert_eq!(s.show(&id[..id.len() - 1]).id(), id);
    s.exits(2, &format!("--json show {}", &id[..1])).error("ambiguous");
    s.exits(2, &format!("--json show {id}0")).error("not-found");
    s.exits(2, &format!("--json logs {id} ghost")).error("not-found");
}

#[test]
fn show_says_what_failed_and_what_to_type() {
    let s = Scene::new();
    s.plan([module("charge", "typed", json!({"fail": ["card-declined", "no funds"]}))]);
    let id = s.run(1).id().to_owned();
    s.exits(0, &format!("show {id}")).mentions("charge").mentions("no funds").mentions("stepwell retry");
}

#[test]
fn a_wrong_command_line_exits_2() {
    let s = Scene::empty();
    for line in [
        "frobnicate",
        "run",
        "work --lease soon",
        "resolve run step",
        "resolve run step --applied --not-applied",
    ] {
        let outcome = s.exits(2, line);
        assert!(outcome.stdout.is_empty() && !outcome.stderr.is_empty());
    }
    s.exits(2, "--json frobnicate").error("usage");
}

#[test]
fn a_steps_text_cannot_drive_the_terminal() {
    // These set the title, clear the screen (with a one-character CSI) and ring the bell.
    const ESCAPES: &str = "before\x1b]0;title\x07\u{9b}2Jafter";
    let s = Scene::new();
    let steps = [
        module("output", "noop", ESCAPES),
        s.probe("log", [op("log").with("text", ESCAPES), s.post("/pay", ESCAPES), op("exit")]),
        module("error", "typed", json!({"progress": ESCAPES, "fail": [ESCAPES, ESCAPES]})),
        module("metric", "typed", json!({"metrics": [[ESCAPES, 1.0]]})),
    ];
    s.plan(steps.map(|step| step.with("needs", json!([]))));
    let mut screen = on_terminal(s.command("run plan.json"), "", 1);
    for command in ["show", "logs"] {
        let shown = on_terminal(s.command(&format!("{command} {}", s.only_run())), "", 0);
        assert!(shown.contains("before") && shown.contains("after"));
        screen += &shown;
    }
    s.plan([module("output", "noop", ESCAPES)]);
    screen += &on_terminal(s.command("run plan.json --new"), "", 0);
    for escape in ["\x1b]", "\x07", "\u{9b}"] {
        assert!(!screen.contains(escape), "{escape:?} reached the terminal");
    }
}

#[test]
fn completions_need_no_home() {
    let s = Scene::empty();
    for shell in ["bash", "zsh", "fish"] {
        s.exits(0, &format!("completions {shell}")).mentions("resolve").mentions("until-idle");
    }
    assert!(!s.home.exists());
}

#[test]
fn the_manual_lists_every_error_code() {
    let manual = include_str!("../../docs/cli.md");
    let listed = |code: &&stepwell::Code| manual.contains(&format!("`{}`", code.as_str()));
    let missing: Vec<_> = stepwell::Code::ALL.iter().filter(|code| !listed(code)).collect();
    assert!(missing.is_empty(), "docs/cli.md lacks {missing:?}");
}
