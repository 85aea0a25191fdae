//! Reading and writing the state file itself.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use super::desk::*;
use crate::support::*;

#[test]
fn no_file_or_a_finished_plan_needs_no_set_up() {
    let d = Desk::unregistered(plan(&["a"]).with("status", "DONE"));
    assert_eq!(d.exits(0, "--json check missing.json").json()["status"], "absent");
    assert!(!d.dir.join("missing.json").exists());
    for finished in [d.state(), plan(&["b"]).with("currentStep", 1), plan(&[])] {
        d.save(&finished);
        d.check_with(0, &[("STEP_AGENT_CMD", ""), ("STEP_RUNNER", "/a/path")]);
        assert!(d.state()["lastHeartbeatIso"].is_string());
    }
    assert_eq!(d.runs().len(), 0);
}

#[test]
fn unknown_fields_keep_their_place_and_their_spelling() {
    let d = Desk::new(plan(&[]));
    let text = r#"{"zeta": 123456789012345678901234567890.10, "stepQueue": ["a"], "blockers": [{"by": "me"}],
        "plan": {"goal": "\u00e9", "steps": {"a": {"owner": null, "instruction": "a"}}},
        "stepRuns": {"old": 5, "a": {"note": "mine"}}, "alpha": null}"#;
    d.write("state.json", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    d.check();
    d.assert_done("a");
    let (text, state) = (d.read("state.json"), d.state());
    assert!(
        text.contains("123456789012345678901234567890.10") && text.contains(r#"{"goal": "\u00e9", "steps""#)
    );
    let fields: Vec<_> = state.as_object().unwrap().keys().take(6).collect();
    assert_eq!(fields, ["zeta", "stepQueue", "blockers", "plan", "stepRuns", "alpha"]);
    assert_eq!((&state["stepRuns"]["old"], &state["stepRuns"]["a"]["note"]), (&json!(5), &json!("mine")));
    assert_eq!(state["blockers"], json!([{"by": "me"}]));
}

#[test]
fn a_link_stays_a_link_and_the_file_keeps_its_mode() {
    let d = Desk::new(plan(&["a"]));
    let file = d.dir.join("state.json");
    fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
    symlink("../state.json", d.dir.join("data/link.json")).unwrap();
    Process::spawn(d.heartbeat("data/link.json")).exits(0);
    d.save(&plan(&["a"]));
    fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
    d.check();
    d.assert_done("a");
    assert_eq!(
        (d.data(), file.metadata().unwrap().mode() & 0o777),
        (vec!["link.json->../state.json".to_owned()], 0o640)
    );
    assert!(!tree(&d.dir).iter().any(|name| name.starts_with('.')));
}

#[test]
fn a_broken_file_is_named_and_never_overwritten() {
    let d = Desk::new(plan(&["a"]));
    let whole = d.read("state.json");
    let with = |field, value: Value| format!("{:#}", plan(&["a"]).with(field, value)).into_bytes();
    for (bytes, cause) in [
        (Vec::new(), "is empty"),
        (whole.as_bytes()[..60].to_vec(), "half-written"),
        (b"{'stepQueue': []}".to_vec(), "state.json:1:2"),
        (b"{\n\"a\": \"\xe9\"}".to_vec(), "state.json:2: this is not UTF-8"),
        (b"[]".to_vec(), "expected a table"),
        (br#"{"name": "another kind of file"}"#.to_vec(), "stepQueue"),
        (br#"{"stepQueue": [], "stepQueue": []}"#.to_vec(), "given twice"),
        (with("currentStep", json!(-1)), "state.json:13:18: currentStep"),
        (with("stepDelayMinutes", json!(-1)), "stepDelayMinutes"),
        (with("stepRuns.a.status", json!("DOEN")), "did you mean `DONE`?"),
        (with("plan.steps.a.requiredOutputs", json!("out")), "plan.steps.a.requiredOutputs"),
        (with("plan.steps.a.idempotent", json!("no")), "plan.steps.a.idempotent"),
    ] {
        d.write("state.json", &bytes);
        d.check_with(2, &[]).mentions("state-invalid").mentions(cause).mentions("hint:");
        assert_eq!(fs::read(d.dir.join("state.json")).unwrap(), bytes);
    }
    Process::spawn(d.heartbeat("data")).exits(2).mentions("not a regular file");
    assert_eq!((d.launches().as_str(), d.runs().len()), ("", 0));
}

#[test]
fn a_file_that_a_step_breaks_loses_nothing() {
    let d = Desk::new(plan(&["a", "b"]));
    d.on("a", "cp state.json backup.json; printf '{\"plan\": ' >state.json");
    d.check_with(2, &[]).mentions("half-written");
    assert_eq!((d.read("state.json").as_str(), d.launches().as_str()), ("{\"plan\": ", "a"));
    d.write("state.json", d.read("backup.json"));
    d.check();
    d.assert_done("a b");
}

#[test]
fn a_queued_step_without_an_instruction_is_refused() {
    let d = Desk::new(plan(&["a", "gather"]).with("stepQueue", json!(["a", "gahter"])));
    d.check_with(2, &[]).mentions("stepQueue[1]: `gahter` is queued").mentions("did you mean `gather`?");
    d.save(&plan(&["a"]).with("plan.steps.a.instruction", " "));
    d.check_with(2, &[]).mentions("has no `instruction`");
    assert_eq!((d.launches().as_str(), d.runs().len()), ("", 0));
}

#[test]
fn a_reader_never_sees_half_of_the_file() {
    let ids: Vec<String> = (0..12).map(|number| format!("s{number}")).collect();
    let d = Desk::new(
        plan(&Vec::from_iter(ids.iter().map(String::as_str))).with("artifacts", "x".repeat(100_000)),
    );
    let (opened_before, text_before) =
        (fs::File::open(d.dir.join("state.json")).unwrap(), d.read("state.json"));
    let check = Process::spawn(d.heartbeat(""));
    until("the plan is done", || d.state()["status"] == "DONE");
    check.exits(0);
    assert_eq!(std::io::read_to_string(opened_before).unwrap(), text_before);
}

#[test]
fn a_write_at_the_same_moment_is_not_lost() {
    let d = Desk::new(plan(&["a"]).with("count", 0));
    d.check();
    std::thread::scope(|scope| {
        let heartbeats = scope.spawn(|| (0..20).for_each(|_| drop(d.check())));
        let mut count = 0;
        // A write that was displaced is put back, so it may be out of sight for a moment but never for good.
        while !heartbeats.is_finished() {
            count += 1;
            d.edit(|state| state.with("count", count));
            std::thread::sleep(std::time::Duration::from_millis(count % 40));
            until("the write is in the file", || d.state()["count"] == count);
        }
        assert!(count > 0);
    });
}

#[test]
fn a_steps_text_stays_text_on_the_terminal() {
    let d = Desk::new(plan(&["a\u{1b}[2J\nb"]));
    d.on("b", "exit 1");
    let said = d.check().stdout;
    assert!(said.contains("a\\u001b[2J\\nb: max retries") && !said.contains('\u{1b}'));
}
