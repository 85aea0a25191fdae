//! The home: its creation, a newer ledger, and a machine that cannot write.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rusqlite::Connection;

use crate::support::*;

#[track_caller]
fn assert_sound(s: &Scene) {
    let ledger = Connection::open(s.ledger()).unwrap();
    assert_eq!(ledger.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
}

#[test]
fn thirty_two_processes_create_one_private_home() {
    let s = Scene::empty();
    fs::copy(component("noop"), s.dir.join("noop.wasm")).unwrap();
    let line = |index: usize| match index % 16 {
        0 => format!("module add noop.wasm --name echo{index}"),
        1..8 => "work --until-idle".to_owned(),
        _ => "list".to_owned(),
    };
    let racers: Vec<_> = (0..32).map(|index| s.spawn(&line(index))).collect();
    for racer in racers {
        racer.exits(0);
    }
    assert_eq!(fs::metadata(&s.home).unwrap().permissions().mode() & 0o777, 0o700);
    assert_sound(&s);
    s.plan([module("a", "echo0", "x"), module("b", "echo16", "y")]);
    assert_eq!(s.run(0).output("b"), "y");
}

#[test]
fn a_newer_ledger_is_refused_untouched() {
    let s = Scene::new();
    s.plan([module("a", "noop", "x")]);
    Connection::open(s.ledger()).unwrap().pragma_update(None, "user_version", 9999).unwrap();
    let before = fs::read(s.ledger()).unwrap();
    for line in ["list", "run plan.json", "work --until-idle", "module revoke noop"] {
        assert!(s.exits(4, &format!("--json {line}")).error("ledger-newer")["hint"].is_string());
    }
    assert!(fs::read(s.ledger()).unwrap() == before);
}

#[test]
fn a_file_that_is_no_ledger_is_refused_untouched() {
    let s = Scene::empty();
    let text = "not a database\n".repeat(500);
    fs::create_dir(&s.home).unwrap();
    fs::write(s.ledger(), &text).unwrap();
    s.exits(4, "--json list").error("ledger");
    assert_eq!(fs::read_to_string(s.ledger()).unwrap(), text);
}

#[test]
fn an_unwritable_home_is_named() {
    let mut s = Scene::empty();
    // Permissions would not stop root, but nobody can make a directory under a file.
    s.write("file", "");
    s.home = s.dir.join("file/home");
    s.exits(4, "--json list").mentions("file/home").mentions("STEPWELL_HOME").error("home");
}

#[test]
fn a_mistake_in_the_settings_is_named() {
    let s = Scene::new();
    s.plan([module("a", "noop", "x")]);
    s.config("\nconcurency = 4");
    s.exits(2, "--json run plan.json").mentions("config.toml:2:").error("config-invalid");
}

#[test]
fn a_full_disk_at_the_commit_loses_nothing() {
    let s = Scene::new();
    s.plan([s.probe("pay", [s.pay(), op("flood-stdout").with("bytes", 4 << 20)]).with("stdout", "text")]);
    Process::spawn(s.cramped(1024, "run plan.json")).exits(4).mentions("disk-full");
    s.server.only("/pay");
    assert_sound(&s);
    assert_eq!(s.run(0).output("pay").as_str().unwrap().len(), 4 << 20);
    s.server.only("/pay");
}

#[test]
fn nothing_leaves_while_its_intent_cannot_be_written() {
    let s = Scene::new();
    let large = s.post("/pay", "x").with("repeat", 4 << 20);
    s.plan([s.probe("pay", [large]).with("grants.http.0.resend", "keyed")]);
    Process::spawn(s.cramped(1024, "run plan.json")).exits(4).mentions("disk-full");
    assert_eq!(s.server.count("/pay"), 0);
    s.run(0);
    s.server.only("/pay");
}

#[test]
fn a_full_disk_leaves_no_half_registered_module() {
    let s = Scene::empty();
    s.exits(0, "list");
    fs::copy(component("noop"), s.dir.join("noop.wasm")).unwrap();
    Process::spawn(s.cramped(40, "--json module add noop.wasm --name noop")).exits(4).error("disk-full");
    assert_eq!(s.added_modules(), 0);
    s.add("noop.wasm", "noop");
    s.plan([module("a", "noop", "x")]);
    assert_eq!(s.run(0).output("a"), "x");
}
