//! Moving a SQLite home into PostgreSQL.

use super::*;

#[test]
fn runs_in_flight_move_whole_and_go_on_in_another_home() {
    let mut s = Scene::on_sqlite(Server::start());
    let (hold, gate) = s.hold();
    s.plan([
        in_workspace("a", [put("/work/note", "kept")]),
        s.probe("pay", [s.pay(), hold]),
        in_workspace("b", [file("read", "/work/note")]),
    ]);
    let worker = s.run_until("/hold");
    let (id, database) = (s.only_run(), Database::new());
    s.exits(2, &format!("migrate {}", database.url)).mentions("is working on the ledger");
    worker.kill();
    gate.open();
    s.write("nap.json", json!({"steps": [{"id": "nap", "sleep": "1h"}]}).to_string());
    let asleep = s.exits(0, "submit nap.json").stdout.trim().to_owned();
    s.exits(0, &format!("pause {id}"));
    let wakes = s.work(&asleep).step("nap")["wake_at"].clone();
    let head = s.exits(0, "--json audit verify").json()["head"].take();

    s.migrate();
    let other = second_home(&s);
    other.exits(0, &format!("resume {id}"));
    assert_eq!((&other.work(&id).output("b")[0]["ok"], s.server.count("/pay")), (&json!("kept"), 1));
    assert_eq!(other.show(&asleep).step("nap")["wake_at"], wakes);
    other.exits(0, &format!("audit verify --head {}", head.as_str().unwrap()));
}

#[test]
fn a_kill_at_any_sync_leaves_one_ledger_and_the_same_command_finishes() {
    for nth in 1.. {
        let (s, database) = (Scene::on_sqlite(Server::start()), Database::new());
        s.plan([s.probe("pay", [s.pay()])]);
        let (id, line) = (s.submit(), format!("migrate {}", database.url));
        let was_killed = s.interrupted("fsync", nth, "KILL", &line).finish().code != Some(0);
        let again = s.spawn(&line).finish();
        assert!(again.code == Some(0) || again.stderr.contains("already"));
        assert_eq!((s.work(&id).status(), s.server.count("/pay")), ("succeeded", 1));
        if !was_killed {
            return assert!(nth > 1);
        }
    }
}

#[test]
fn the_old_ledger_cannot_be_used_beside_the_new_one() {
    let mut s = Scene::on_sqlite(Server::start());
    s.plan([s.probe("pay", [s.pay()])]);
    s.submit();
    let database = Database::new();
    s.config(&format!("database = '{}'", database.url));
    s.exits(2, "list").mentions("stepwell migrate");
    s.config("# mine\n");
    s.migrate();
    assert!(std::fs::read_to_string(s.home.join("config.toml")).unwrap().contains("# mine"));
    std::fs::remove_file(s.home.join("config.toml")).unwrap();
    s.exits(4, "work --until-idle").mentions("moved to PostgreSQL");
    assert_eq!(s.server.count("/pay"), 0);
}

#[test]
fn a_database_that_is_in_use_is_refused_and_the_home_goes_on() {
    let (first, s) = (shared(), Scene::on_sqlite(Server::start()));
    s.exits(2, &format!("--json migrate {}", first.database.as_ref().unwrap().url)).error("wrong-state");
    s.plan([module("a", "noop", "")]);
    s.run(0);
}
