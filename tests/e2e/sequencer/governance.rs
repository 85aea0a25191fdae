//! A state file's run is governed like any other.

use super::desk::*;
use crate::support::*;

#[test]
fn one_approval_covers_the_plan_and_its_only_grant_is_the_agent() {
    let d = Desk::new(plan(&["a", "b"]));
    d.policy("");
    for _ in 0..2 {
        d.check().mentions("stepwell approve");
        assert_eq!((d.launches().as_str(), d.blockers().len()), ("", 1));
    }
    let run = d.show(&d.only_run());
    let grants: Vec<_> =
        run.0["waiting_on"][0]["grants"].as_array().unwrap().iter().map(|ask| &ask["grant"]).collect();
    assert_eq!(grants, [&json!("call the tool agent"); 2]);
    d.exits(0, &format!("approve {}", run.id()));
    d.check();
    d.assert_done("a b");
    assert_eq!(d.blockers().len(), 0);
}

#[test]
fn an_edit_after_approval_needs_another() {
    let d = Desk::new(plan(&["a", "b"]));
    d.policy("");
    d.check();
    d.follow_blocker("approve");
    d.on("a", r#"sed -i 's/"instruction": "b"/"instruction": "unseen"/' state.json"#);
    d.check().mentions("awaiting-approval");
    assert_eq!(d.launches(), "a");
    d.follow_blocker("approve");
    d.check();
    d.assert_done("a unseen");
}

#[test]
fn a_denied_agent_is_a_wrong_set_up_and_a_ceiling_is_not() {
    let d = Desk::new(plan(&["a"]));
    let before = d.read("state.json");
    d.policy("[deny]\ntools = ['agent']");
    d.check_with(2, &[]).mentions("denies");
    assert_eq!(d.read("state.json"), before);
    d.policy("[allow]\ntools = ['agent']\n[limits]\ntime = '5m'");
    d.check();
    d.assert_done("a");
}

#[test]
fn a_halt_is_a_blocker_until_it_is_lifted() {
    let d = Desk::new(plan(&["a"]));
    d.exits(0, "halt");
    d.check().mentions("halted");
    assert_eq!(d.launches(), "");
    d.follow_blocker("halt");
    d.check();
    d.assert_done("a");
    assert_eq!(d.blockers().len(), 0);
}

#[test]
fn a_cancelled_run_stays_so_whatever_the_file_says() {
    let d = Desk::new(plan(&["a", "b"]).with("stepDelayMinutes", 60));
    d.check();
    d.exits(0, &format!("cancel {}", d.only_run()));
    d.await_no_keeper();
    d.edit(|state| appended(state, "c").with("stepDelayMinutes", 0));
    d.check().mentions("was cancelled");
    assert_eq!(d.launches(), "a");
    d.follow_blocker("retry");
    d.check();
    d.assert_done("a b c");
}

#[test]
fn check_needs_no_pin() {
    let d = Desk::new(plan(&["a", "b"]).with("stepDelayMinutes", 60));
    d.feeds(0, "pin set --pin-stdin", "314159\n");
    d.check();
    d.exits(2, &format!("cancel {}", d.only_run())).mentions("pin-required");
    d.save(&plan(&["x"]));
    d.check();
    d.edit(|state| appended(state, "y"));
    d.check();
    d.assert_done("a x y");
    d.exits(0, "audit verify");
}

#[test]
fn a_blockers_command_names_its_namespace() {
    let d = Desk::new(plan(&["a"]));
    d.policy("");
    Process::spawn(d.heartbeat("--namespace team")).exits(0);
    d.follow_blocker("--namespace team approve");
    Process::spawn(d.heartbeat("--namespace team")).exits(0);
    d.assert_done("a");
    assert_eq!(d.runs().len(), 0);
}
