//! A publisher that is killed or frozen at each of its system calls.

use std::fs;

use crate::support::*;

const BEFORE: [&str; 4] = ["gone=1", "log=1", "old/", "old/inner=1"];
const AFTER: [&str; 5] = ["log=12", "made/", "made/new=2", "moved/", "moved/inner=1"];

/// A step with one attempt, so that recovery cannot hide a lost publication by running it again.
fn submitted() -> (Scene, String) {
    let s = Scene::writable();
    for name in ["gone", "log", "old/inner"] {
        s.write(&format!("data/{name}"), "1");
    }
    let ops = [
        append("/data/log", "2"),
        file("remove", "/data/gone"),
        file("rename", "/data/old").with("to", "/data/moved"),
        file("mkdir", "/data/made"),
        put("/data/made/new", "2"),
    ];
    s.plan([s.writer("a", ops).with("retry.attempts", 1), s.probe("next", [file("list", "/data")])]);
    let id = s.submit();
    (s, id)
}

/// Says whether the step was published.
#[track_caller]
fn assert_all_or_none(s: &Scene, run: &Run) -> bool {
    let published = run.step("a")["status"] == "succeeded";
    if published {
        assert_eq!(s.data(), AFTER);
        assert_eq!(run.output("next")[0]["ok"], json!(["log", "made", "moved"]));
    } else {
        assert_eq!(s.data(), BEFORE);
        assert_eq!(run.error("a"), "worker-lost");
    }
    published
}

/// Kills a worker at its first such call, another at its second, and so on. Gives whether each published.
fn kill_at_each(syscall: &str) -> Vec<bool> {
    let killed = |nth| {
        let (s, id) = submitted();
        let ended = s.interrupted(syscall, nth, "KILL", "work --until-idle").finish();
        let published = assert_all_or_none(&s, &s.work(&id));
        ended.code.is_none().then_some(published)
    };
    (1..).map_while(killed).collect()
}

#[test]
fn a_kill_at_any_rename_leaves_all_or_none() {
    let published = kill_at_each("renameat2");
    assert!(published.iter().filter(|all| **all).count() >= 4, "{published:?}");
}

#[test]
fn a_kill_at_any_removal_leaves_all_or_none() {
    assert!(kill_at_each("unlinkat").contains(&true));
}

#[test]
fn a_kill_at_any_sync_or_new_directory_leaves_all_or_none() {
    let published = [kill_at_each("fsync"), kill_at_each("fdatasync"), kill_at_each("mkdirat")].concat();
    assert!(published.contains(&true) && published.contains(&false), "{published:?}");
}

/// Gives a scene whose worker was killed after the commit, with `log` still to be replaced.
fn half_published() -> (Scene, String) {
    let killed = |nth| {
        let (s, id) = submitted();
        assert_eq!(s.interrupted("renameat2", nth, "KILL", "work --until-idle").finish().code, None);
        (!s.dir.join("data/old").exists()).then_some((s, id))
    };
    let (s, id) = (1..).find_map(killed).unwrap();
    assert_eq!(s.read("data/log"), "1");
    (s, id)
}

#[test]
fn recovery_that_is_killed_too_is_recovered() {
    let (s, id) = half_published();
    for _ in 0..3 {
        s.interrupted("renameat2", 2, "KILL", "work --until-idle").finish();
    }
    assert!(assert_all_or_none(&s, &s.work(&id)));
}

#[test]
fn cancelling_a_half_published_step_does_not_leave_it_half() {
    let (s, id) = half_published();
    s.spawn(&format!("cancel {id}")).finish();
    s.work(&id);
    assert_eq!(s.data(), AFTER);
}

#[test]
fn another_run_never_builds_on_a_half_published_step() {
    let (s, _) = half_published();
    s.plan([s.writer("b", [append("/data/log", "3")])]);
    s.run(0);
    assert_eq!(s.read("data/log"), "123");
    assert_eq!(s.data()[1..], AFTER[1..]);
}

#[test]
fn an_edit_between_a_crash_and_recovery_is_kept_and_reported() {
    let (s, id) = half_published();
    s.write("data/log", "person");
    let run = s.work(&id);
    assert_eq!(s.read("data/log"), "12");
    let kept = run.step("a")["kept"][0]["kept_as"].as_str().unwrap();
    assert_eq!(fs::read_to_string(kept).unwrap(), "person");
    s.exits(0, &format!("show {id}")).mentions("log.conflict-");
}

#[test]
fn a_publisher_that_thaws_after_recovery_overwrites_nothing() {
    let mut finished_by_another = 0;
    for nth in (1..).step_by(2) {
        let (s, id) = submitted();
        let frozen = s.interrupted("renameat2", nth, "STOP", "work --until-idle --lease 1s");
        if !frozen.stops() {
            break;
        }
        if !frozen.stays_frozen(&s) {
            continue;
        }
        let run = s.work(&id);
        finished_by_another += usize::from(assert_all_or_none(&s, &run));
        for name in ["log", "gone", "old/inner", "made/new"] {
            s.write(&format!("data/{name}"), "later");
        }
        let later = s.data();
        // Calls are counted for each thread, so another one may stop the process again.
        frozen.thaw();
        while frozen.stops() {
            frozen.thaw();
        }
        frozen.exits(0);
        assert_eq!(s.data(), later);
        assert_eq!(s.show(&id).status(), run.status());
    }
    assert!(finished_by_another > 0);
}

/// Gives a scene whose publication met an error of the disk after the commit.
fn obstructed() -> (Scene, String) {
    let failed = |nth| {
        let (s, id) = submitted();
        s.traced(
            &format!("-e trace=renameat2 -e inject=renameat2:error=EIO:when={nth}+"),
            "work --until-idle",
        )
        .finish();
        (!s.dir.join("data/old").exists()).then_some((s, id))
    };
    let (s, id) = (1..).find_map(failed).unwrap();
    assert_eq!(s.show(&id).error("a"), "publish-failed");
    (s, id)
}

#[test]
fn a_retry_finishes_a_publication_that_failed() {
    let (s, id) = obstructed();
    assert!(assert_all_or_none(&s, &s.retry(0, &id)));
}

#[test]
fn a_publication_that_failed_loses_no_other_steps_update() {
    let (s, id) = obstructed();
    s.plan([s.writer("b", [append("/data/log", "3")])]);
    let other = s.submit();
    assert_eq!(s.work(&other).error("b"), "publish-failed");
    s.retry(0, &id);
    s.retry(0, &other);
    assert_eq!(s.read("data/log"), "123");
}
