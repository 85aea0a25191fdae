//! Running the steps: prompts, tries, required outputs and half-finished plans.

use super::desk::*;
use crate::support::*;

#[test]
fn the_steps_run_in_order_and_the_file_says_so() {
    let d = Desk::new(plan(&["a", "b", "c"]));
    d.on("b", "cp state.json during.json; printf 'é%.0s' $(seq 600)");
    d.check().mentions("3 of 3 steps done");
    d.assert_done("a b c");
    let state = d.state();
    let entry = &state["stepRuns"]["a"];
    assert_eq!(
        (&entry["status"], &entry["tries"], &entry["stdout"]),
        (&json!("DONE"), &json!(1), &json!("did a\n"))
    );
    assert_eq!(state["stepRuns"]["b"]["stdout"].as_str().unwrap().chars().count(), 500);
    for time in [&entry["lastRunIso"], &state["lastHeartbeatIso"]] {
        assert!(
            time.as_str().unwrap().ends_with('Z')
                && time.as_str().unwrap().parse::<jiff::Timestamp>().is_ok()
        );
    }
    let during: Value = serde_json::from_str(&d.read("during.json")).unwrap();
    assert_eq!(
        (&during["currentStep"], &during["stepRuns"]["b"]["status"]),
        (&json!(1), &json!("IN_PROGRESS"))
    );

    d.check();
    d.assert_done("a b c");
    assert_ne!(d.state()["lastHeartbeatIso"], state["lastHeartbeatIso"]);
    let run = d.show(&d.only_run());
    assert_eq!((run.status(), &run.step("a")["module"]), ("succeeded", &json!("agent")));
}

#[test]
fn an_instruction_is_sent_word_for_word() {
    let instructions = ["${{ steps.a.output }} $${{ '", "  \"ü\" $(touch hacked) `x`\n\\n\t}}\n", "${{"];
    let d = Desk::new(plan(&["a", "b", "c", "d"]).with("plan.steps.d.instruction", "- a list"));
    for (id, instruction) in ["a", "b", "c"].into_iter().zip(instructions) {
        d.edit(|state| state.with(&format!("plan.steps.{id}.instruction"), instruction));
    }
    d.check();
    assert_eq!(d.prompts(), [&instructions[..], &[" - a list"]].concat());
}

#[test]
fn any_id_will_do_and_a_repeated_one_runs_once() {
    let d = Desk::new(plan(&["step 1", "step.1", "-x", "step 1", "1", "output", "${{"]));
    d.check();
    d.assert_done("step 1 step.1  -x 1 output ${{");
    assert_eq!(d.state()["stepRuns"]["step.1"]["stdout"], "did step.1\n");
}

#[test]
fn a_failed_try_is_followed_by_the_troubleshooting_prompt() {
    let d = Desk::new(plan(&["fetch", "b"]).with("plan.steps.fetch.instruction", "a"));
    d.on("a", "rm on/a; echo 'the disk is full' >&2; exit 1");
    d.check();
    d.assert_done("a a b");
    let prompts = d.prompts();
    assert_eq!(prompts[0], "a");
    for part in ["fetch", "tries: 1", "the disk is full", "troubleshoot"] {
        assert!(prompts[1].contains(part), "{part}");
    }
    let entry = &d.state()["stepRuns"]["fetch"];
    assert_eq!((&entry["tries"], &entry["error"]), (&json!(2), &Value::Null));
    assert_eq!(d.show(&d.only_run()).effects("fetch"), ["applied", "applied"]);
}

#[test]
fn a_missing_output_is_asked_for_again() {
    for field in ["requiredOutputs", "required_outputs"] {
        let d = Desk::new(plan(&["a"]).with(&format!("plan.steps.a.{field}"), json!(["data/out.md"])));
        d.on("a", "echo 'touch data/out.md' >on/a");
        let mut elsewhere = d.heartbeat("../state.json");
        elsewhere.current_dir(d.dir.join("data"));
        Process::spawn(elsewhere).exits(0);
        d.assert_done("a a");
        assert!(d.prompts()[1].contains("Missing required outputs: data/out.md"));
    }
}

#[test]
fn an_output_outside_the_folder_counts_as_missing() {
    let d = Desk::new(plan(&["a"]).with("plan.steps.a.requiredOutputs", json!(["../outside", "link"])));
    d.on("a", "touch ../outside; ln -sf ../outside link");
    d.check_with(0, &[("STEP_MAX_RETRIES", "1")]);
    let entry = &d.state()["stepRuns"]["a"];
    assert_eq!(
        (&entry["error"], &entry["stdout"]),
        (&json!("Missing required outputs: ../outside, link"), &json!("did a\n"))
    );
}

#[test]
fn the_retry_cap_is_one_blocker_however_many_heartbeats() {
    let d = Desk::new(plan(&["a", "b"]).with("blockers", json!(["the agent's own"])));
    d.on("a", "seq 1000 >&2; exit 7");
    for _ in 0..3 {
        d.check().mentions("a: max retries (3) exceeded");
        assert_eq!(d.blockers(), ["the agent's own", "a: max retries (3) exceeded"]);
    }
    let state = d.state();
    let entry = &state["stepRuns"]["a"];
    assert_eq!(
        (d.launches().as_str(), &entry["status"], &entry["tries"]),
        ("a a a", &json!("FAILED"), &json!(3))
    );
    assert_eq!((entry["error"].as_str().unwrap().len(), &state["status"]), (500, &json!("IN_PROGRESS")));

    d.on("a", "");
    d.check_with(0, &[("STEP_MAX_RETRIES", "4")]);
    d.assert_done("a a a a b");
    assert_eq!(d.blockers(), ["the agent's own"]);
}

#[test]
fn a_half_finished_plan_goes_on_and_no_done_step_runs() {
    let runs = json!({
        "b": {"status": "FAILED", "tries": 2, "error": "no route", "lastRunIso": "2026-01-05T10:00:00+00:00"},
        "c": {"status": "DONE", "tries": 2, "stdout": "earlier"},
    });
    let d = Desk::new(plan(&["a", "b", "c", "d"]).with("currentStep", 1.0).with("stepRuns", runs.clone()));
    d.check();
    d.assert_done("b d");
    assert!(d.prompts()[0].contains("no route"));
    assert_eq!((&d.state()["stepRuns"]["b"]["tries"], &d.state()["stepRuns"]["c"]), (&json!(3), &runs["c"]));

    d.edit(|state| state.with("currentStep", 0).with("stepRuns", json!({})).with("status", "IN_PROGRESS"));
    d.check().mentions("--new");
    d.assert_done("b d");
}

#[test]
fn a_plan_that_arrives_blocked_stays_so_with_its_blocker_once() {
    let blocker = "a: max retries (3) exceeded";
    let entry = json!({"status": "FAILED", "tries": 3, "error": "no route"});
    let d = Desk::new(plan(&["a"]).with("stepRuns.a", entry).with("blockers", json!([blocker, blocker])));
    d.check();
    assert_eq!((d.launches(), d.blockers()), (String::new(), vec![blocker.to_owned()]));
    assert_eq!(
        (&d.state()["stepRuns"]["a"]["error"], &d.state()["stepRuns"]["a"]["tries"]),
        (&json!("no route"), &json!(3))
    );
    d.exits(0, &format!("retry {} --no-wait", d.only_run()));
    d.check();
    d.assert_done("a");
}
