//! Writable directories: what is published, when, and how far it reaches.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

#[test]
fn a_step_reads_its_writes_and_others_see_them_at_its_commit() {
    let s = Scene::writable();
    for name in ["log", "gone", "old/inner"] {
        s.write(&format!("data/{name}"), "1");
    }
    let before = s.data();
    let (hold, gate) = s.hold();
    let ops = [
        append("/data/log", "2"),
        put("/data/new", "é"),
        file("remove", "/data/gone"),
        file("rename", "/data/old").with("to", "/data/moved"),
        file("read", "/data/log"),
        file("list", "/data"),
        hold,
    ];
    s.plan([s.writer("a", ops), s.probe("b", [file("read", "/data/log")])]);
    let process = s.run_until("/hold");
    assert_eq!(s.data(), before);
    gate.open();
    let run = process.exits(0).report();
    assert_eq!(run.output("a")[4]["ok"], "12");
    assert_eq!(run.output("a")[5]["ok"], json!(["log", "moved", "new"]));
    assert_eq!(run.output("b")[0]["ok"], "12");
    assert_eq!(s.data(), ["log=12", "moved/", "moved/inner=1", "new=é"]);
}

#[test]
fn show_lists_what_a_step_changed() {
    let s = Scene::writable();
    s.write("data/log", "1");
    s.write("data/gone", "1");
    s.plan([s.writer("a", [append("/data/log", "23"), put("/data/new", "n"), file("remove", "/data/gone")])]);
    let run = s.run(0);
    let changes = run.step("a")["changes"].as_array().unwrap();
    let change = |path: &str| changes.iter().find(|change| change["path"] == path).unwrap();
    assert_eq!(changes.len(), 3);
    let kinds = ["/data/log", "/data/new", "/data/gone"].map(|path| &change(path)["kind"]);
    assert_eq!(kinds, ["modified", "created", "deleted"]);
    assert_eq!(change("/data/log")["size"], 3);
    s.exits(0, &format!("show {}", run.id())).mentions("/data/log").mentions("/data/gone");
}

#[test]
fn a_retried_append_appends_once() {
    let s = Scene::writable();
    s.plan([s.writer("a", [append("/data/log", "x"), s.pay(), s.fail(2)])]);
    assert_eq!(s.run(0).attempts("a"), 3);
    assert_eq!(s.data(), ["log=x"]);
    s.server.only("/pay");
}

#[test]
fn a_failed_attempt_leaves_no_trace() {
    let s = Scene::writable();
    s.write("data/log", "1");
    for end in [op("exit"), op("trap")] {
        s.plan([s.writer("a", [append("/data/log", "2"), file("mkdir", "/data/dir"), end])]);
        s.run(1);
        assert_eq!(s.data(), ["log=1"]);
    }
}

#[test]
fn a_killed_attempt_leaves_no_trace_even_in_the_home() {
    let s = Scene::writable();
    s.plan([s.writer("a", [append("/data/log", "{random}"), s.hold().0])]);
    s.run_until("/hold").kill();
    assert!(s.data().is_empty());
    assert_eq!(s.work(&s.only_run()).status(), "succeeded");
    assert_eq!(s.read("data/log").len(), 48);
    assert!(tree(&s.home.join("scratch")).iter().all(|line| line.ends_with('/')));
}

#[test]
fn a_cancelled_or_newly_denied_step_publishes_nothing() {
    for cancel in [true, false] {
        let s = Scene::writable();
        let (hold, gate) = s.hold();
        s.plan([s.writer("a", [put("/data/new", "n"), hold])]);
        let process = s.run_until("/hold");
        if cancel {
            s.exits(0, &format!("cancel {}", s.only_run()));
        } else {
            s.policy(&format!("[deny]\ndirs = [{{ path = '{}/data' }}]", s.dir.display()));
        }
        gate.open();
        process.exits(1);
        assert_eq!(s.data(), [""; 0]);
    }
}

#[test]
fn writing_needs_its_own_word_in_the_policy() {
    let s = Scene::new();
    s.plan([s.writer("a", [put("/data/new", "n")])]);
    assert_eq!(s.run(3).status(), "awaiting-approval");
    assert!(s.data().is_empty());
}

#[test]
fn a_replaced_file_keeps_its_mode() {
    let s = Scene::writable();
    let path = s.dir.join("data/script");
    s.write("data/script", "old");
    fs::set_permissions(&path, Permissions::from_mode(0o750)).unwrap();
    s.plan([s.writer("a", [put("/data/script", "new")])]);
    s.run(0);
    assert_eq!(s.data(), ["script=new"]);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o7777, 0o750);
}

#[test]
fn quotas_stop_the_step_and_publish_nothing() {
    let s = Scene::writable();
    let sparse = |bytes: u64| vec![file("resize", "/data/big").with("bytes", bytes)];
    let many = |count| (0..count).map(|index| put(&format!("/data/{index}"), "")).collect::<Vec<_>>();
    let limited = |ops| s.writer("a", ops).with("limits", json!({"disk": "1KiB", "files": 3}));
    let cases = [
        (sparse(1025), "disk-limit"),
        (vec![append("/data/log", &"x".repeat(600)); 2], "disk-limit"),
        (many(4), "file-limit"),
    ];
    for (ops, code) in cases {
        s.plan([limited(ops)]);
        let run = s.run(1);
        assert_eq!((run.error("a"), run.attempts("a")), (code, 1));
        assert!(s.data().is_empty());
    }
    s.plan([limited([sparse(1024), many(2)].concat())]);
    s.run(0);
    assert_eq!(s.data().len(), 3);
}

#[test]
fn a_missing_output_fails_the_step_and_publishes_nothing() {
    let s = Scene::writable();
    let step = |ops: Vec<Value>| s.writer("a", ops).with("outputs", json!(["/data/report"]));
    s.plan([step(vec![put("/data/other", "o")])]);
    assert_eq!(s.run(1).error("a"), "output-missing");
    assert!(s.data().is_empty());
    s.plan([step(vec![put("/data/report", "r")])]);
    s.run(0);
    s.plan([step(vec![file("remove", "/data/report")])]);
    assert_eq!(s.run(1).error("a"), "output-missing");
    assert_eq!(s.data(), ["report=r"]);
}

#[test]
fn no_write_gets_out_through_a_link_or_dots() {
    let s = Scene::writable();
    s.write("outside/private", "private");
    symlink("../outside", s.dir.join("data/relative")).unwrap();
    symlink(s.dir.join("outside/private"), s.dir.join("data/absolute")).unwrap();
    fs::hard_link(s.dir.join("outside/private"), s.dir.join("data/hard")).unwrap();
    let refused = [
        put("/data/../outside/new", "x"),
        put("/data/relative/new", "x"),
        append("/data/absolute", "x"),
        file("remove", "/data/relative/private"),
        file("rename", "/data/hard").with("to", "/data/relative/stolen"),
        file("link", "/data/relative/private").with("to", "/data/mine"),
    ];
    s.plan([s.writer("a", refused), s.writer("b", [append("/data/hard", "!")])]);
    let run = s.run(0);
    assert!(run.output("a").as_array().unwrap().iter().all(|result| result["error"].is_string()));
    assert_eq!(s.read("data/hard"), "private!");
    assert_eq!(tree(&s.dir.join("outside")), ["private=private"]);
}

#[test]
fn no_published_link_points_outside() {
    let s = Scene::writable();
    let link = |path: &str, to: &str| file("symlink", path).with("to", to);
    let moved_up = [
        file("mkdir", "/data/dir"),
        link("/data/dir/link", "../plan.json"),
        file("rename", "/data/dir/link").with("to", "/data/link"),
    ];
    s.plan([s.writer("a", moved_up)]);
    assert_eq!(s.run(1).error("a"), "link-escapes");
    assert!(s.data().is_empty());
    s.plan([s.writer(
        "a",
        [link("/data/up", "../plan.json"), link("/data/root", "/"), link("/data/link", "inside")],
    )]);
    s.run(0);
    assert_eq!(s.data(), ["link->inside"]);
}

#[test]
fn the_home_is_hidden_under_a_grant_of_its_parent() {
    let s = Scene::new();
    let parent = s.home.parent().unwrap();
    let policy = format!("[allow]\ndirs = [{{ path = '{}', write = true }}]", parent.display());
    s.policy(&policy);
    symlink("../home", s.dir.join("shortcut")).unwrap();
    let ops = [
        file("list", "/all"),
        file("read", "/all/home/policy.toml"),
        file("read", "/all/project/shortcut/policy.toml"),
        put("/all/home/policy.toml", ""),
        file("mkdir", "/all/home"),
        file("rename", "/all/home").with("to", "/all/mine"),
        file("rename", "/all/project/data").with("to", "/all/home"),
    ];
    s.plan([s
        .probe("a", ops)
        .with("grants", json!({"dirs": [{"path": parent, "at": "/all", "write": true}]}))]);
    let run = s.run(0);
    let results = run.output("a").as_array().unwrap();
    assert_eq!(results[0]["ok"], json!(["project"]));
    assert!(results[1..].iter().all(|result| result["error"].is_string()), "{results:?}");
    assert_eq!(fs::read_to_string(s.home.join("policy.toml")).unwrap(), policy);
}

#[test]
fn the_home_and_its_folders_cannot_be_granted() {
    let s = Scene::new();
    s.policy(&format!("[allow]\ndirs = [{{ path = '{}' }}]", s.home.parent().unwrap().display()));
    s.feeds(0, "secret set KEY", "a-long-value");
    for path in [s.home.clone(), s.home.join("secrets")] {
        let grants = json!({"dirs": [{"path": path, "at": "/home"}]});
        s.plan([s.probe("a", [file("list", "/home")]).with("grants", grants)]);
        s.exits(2, "run plan.json");
    }
}
