//! Registering tools, what a call gets, and calls as effects.

use std::fs;

use sha2::{Digest, Sha256};

use crate::support::*;

#[test]
fn a_tool_is_recorded_by_its_path_and_digest() {
    let s = Scene::for_tools();
    s.tool("", "");
    let digest = hex::encode(Sha256::digest(s.read("job.sh")));
    s.exits(0, "--json tool list").mentions(&digest).mentions(&s.dir.join("job.sh").display().to_string());
    s.exits(0, "tool remove job");
    assert_eq!(s.exits(0, "--json tool list").json(), json!([]));
    s.plan([s.job("a")]);
    s.exits(2, "--json run plan.json").error("tool-unknown");
    s.exits(2, "tool remove job");
}

#[test]
fn what_cannot_run_or_would_run_a_guests_code_is_refused() {
    let s = Scene::for_tools();
    s.write("plain.txt", "text");
    for command in ["./missing", "./plain.txt", "./data", "sh", "sh -c", "/bin/sh -e", "sh -s", "env sh -c"] {
        s.exits(2, &format!("--json tool add job -- {command}")).error("tool-invalid");
    }
    s.script("");
    s.exits(0, "tool add job -- sh job.sh");
}

#[test]
fn a_changed_executable_is_refused_until_it_is_added_again() {
    let s = Scene::for_tools();
    s.tool("", "printf old");
    s.plan([s.job("a")]);
    let id = s.submit();
    s.script("printf new");
    let run = s.work(&id);
    assert_eq!((run.status(), run.error("a"), s.calls()), ("failed", "tool-changed", 0));
    s.exits(0, "tool add job -- ./job.sh");
    assert_eq!(s.retry(0, &id).output("a")["stdout"], "new");
}

#[test]
fn an_executable_that_changes_between_two_calls_of_one_worker_is_refused() {
    let s = Scene::for_tools();
    s.tool("", "printf old");
    let (hold, gate) = s.hold();
    s.plan([s.job("a"), s.probe("pause", [hold]), s.job("b")]);
    let process = s.run_until("/hold");
    let modified = s.dir.join("job.sh").metadata().unwrap().modified().unwrap();
    s.script("printf new");
    fs::File::open(s.dir.join("job.sh")).unwrap().set_modified(modified).unwrap();
    gate.open();
    assert_eq!((process.exits(1).report().error("b"), s.calls()), ("tool-changed", 1));
}

#[test]
fn a_tool_gets_its_recorded_directory_and_path_and_only_the_variables_named() {
    let s = Scene::for_tools();
    let mut add = s.command("tool add job --env PASSED --env UNSET -- printenv");
    add.env("PATH", "/usr/bin:/bin");
    Process::spawn(add).exits(0);
    s.plan([s.job("a").with("env.GUEST", "1")]);
    let mut run = s.command("--json run plan.json");
    run.envs([("PASSED", "yes"), ("PRIVATE", "no")]);
    let report = Process::spawn(run).exits(0).report();
    let mut variables: Vec<_> = report.output("a")["stdout"].as_str().unwrap().lines().collect();
    variables.sort();
    assert_eq!(variables, ["PASSED=yes", "PATH=/usr/bin:/bin"]);

    s.tool("", "pwd");
    let mut run = s.command("--json run ../plan.json");
    run.current_dir(s.dir.join("data"));
    assert_eq!(Process::spawn(run).exits(0).report().output("a")["stdout"], format!("{}\n", s.dir.display()));
}

#[test]
fn a_guests_text_is_one_argument_and_never_an_option() {
    let s = Scene::for_tools();
    s.script(r#"printf '[%s]' "$@""#);
    s.plan([s.jobs("a", &["a b; $(id) *", "", "--force", "-", "a\0b"])]);
    s.exits(0, "tool add job -- ./job.sh fixed");
    let run = s.run(0);
    let denied = "tool-denied";
    assert_eq!(
        run.output("a")["echo"],
        json!(["[fixed][a b; $(id) *]", "[fixed][]", denied, denied, denied])
    );
    assert_eq!((run.denials("a").is_empty(), s.calls()), (false, 2));

    s.exits(0, "tool add job -- ./job.sh fixed --");
    assert_eq!(s.run(0).output("a")["echo"][2], "[fixed][--][--force]");
}

#[test]
fn a_tool_needs_a_grant_and_the_grant_needs_the_policy() {
    let s = Scene::new();
    s.tool("", "");
    s.plan([s.job("a").with("grants", json!({}))]);
    let run = s.run(1);
    assert_eq!(run.attempts("a"), 1);
    s.exits(0, &format!("show {}", run.id())).mentions(r#"grants.tools = ["job"]"#);
    s.plan([s.job("a")]);
    assert_eq!(s.run(3).status(), "awaiting-approval");
    s.policy("[allow]\ntools = [{ name = 'job', modules = ['typed'] }]");
    s.exits(3, "run plan.json --new");
    s.policy("[allow]\ntools = ['job']\n[deny]\ntools = ['job']");
    s.exits(2, "--json run plan.json --new").error("denied");
    assert_eq!(s.calls(), 0);
}

#[test]
fn a_call_is_replayed_and_not_repeated() {
    let s = Scene::for_tools();
    s.tool("", "wc -l <calls; exit 7");
    s.fail(2);
    s.plan([s.jobs("a", &["same", "same"]).with("input.check", s.server.url("/check"))]);
    let run = s.run(0);
    assert_eq!(run.output("a")["echo"], json!(["1\n", "2\n"]));
    assert_eq!((run.attempts("a"), run.effects("a"), s.calls()), (3, vec!["applied"; 2], 2));
}

#[test]
fn a_recorded_call_replays_after_its_tool_has_changed() {
    let s = Scene::for_tools();
    s.tool("", "printf old");
    s.fail(1);
    s.plan([s.jobs("a", &["x"]).with("input.check", s.server.url("/check")).with("retry.attempts", 1)]);
    let id = s.run(1).id().to_owned();
    s.tool("", "printf new");
    assert_eq!((&s.retry(0, &id).output("a")["echo"], s.calls()), (&json!(["old"]), 1));
}

#[test]
fn an_unknown_exit_or_a_signal_is_in_doubt_until_it_is_resolved() {
    for code in ["exit 75", "kill -KILL $$"] {
        let s = Scene::for_tools();
        s.tool("--unknown-exit 75", code);
        s.plan([s.job("a").with("input.accept_exit", json!([4]))]);
        let run = s.run(3);
        assert_eq!((run.status(), run.effects("a")), ("in-doubt", vec!["unknown"]));
        s.write("reply.txt", "done");
        s.exits(0, &format!("resolve {} a --applied --response reply.txt --status 4", run.id()));
        assert_eq!(s.work(run.id()).output("a"), &json!({"exit_code": 4, "stdout": "done", "stderr": ""}));
        assert_eq!(s.calls(), 1);
    }
}

const FAILS_ONCE: &str = "echo \"$STEPWELL_IDEMPOTENCY_KEY\" >>keys; [ $(wc -l <calls) -gt 1 ] || exit 75";

#[test]
fn a_keyed_call_is_repeated_under_the_same_key() {
    let s = Scene::for_tools();
    s.tool("--unknown-exit 75", FAILS_ONCE);
    s.plan([s.jobs("a", &["x", "x"]).with("grants.tools", json!([{"name": "job", "resend": "keyed"}]))]);
    s.run(0);
    let keys = s.read("keys");
    let [first, again, second] = keys.lines().collect::<Vec<_>>().try_into().unwrap();
    assert!(!first.is_empty() && first == again && first != second, "{keys}");
}

#[test]
fn a_call_that_is_always_safe_is_made_afresh() {
    let s = Scene::for_tools();
    s.tool("--unknown-exit 75", FAILS_ONCE);
    s.plan([s.job("a").with("grants.tools", json!([{"name": "job", "resend": "always"}]))]);
    assert!(s.run(0).effects("a").is_empty());
    assert_eq!(s.read("keys"), "\n\n");
}

#[test]
fn large_input_and_output_pass_at_once_and_unread_input_is_no_fault() {
    let s = Scene::for_tools();
    let text = "0123456789".repeat(50_000);
    s.plan([s.job("a").with("input.stdin", &*text)]);
    s.tool("", "tee /dev/stderr");
    assert!(s.run(0).output("a") == &json!({"exit_code": 0, "stdout": text, "stderr": text}));
    s.tool("", "printf early");
    assert_eq!(s.run(0).output("a")["stdout"], "early");
}

#[test]
fn output_past_the_limit_fails_the_step_and_is_not_asked_for_again() {
    let s = Scene::for_tools();
    s.tool("", "head -c 300000 /dev/zero");
    s.plan([s.job("a").with("limits.response", "1KiB")]);
    let run = s.run(1);
    assert_eq!(run.error("a"), "response-limit");
    s.retry(1, run.id());
    assert_eq!(s.calls(), 1);
}

#[test]
fn an_options_value_is_not_taken_for_a_shells_code() {
    let s = Scene::for_tools();
    for command in
        ["sh -o errexit -c", "sh -eo nounset", "sh -es name", "env -u NAME sh -c", "timeout 5 sh -c"]
    {
        s.exits(2, &format!("--json tool add job -- {command}")).error("tool-invalid");
    }
}
