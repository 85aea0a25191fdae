//! A backup while work goes on, and a restore that knows that the world has moved on.

use super::*;

#[test]
fn a_restored_run_sends_nothing_until_it_is_released_from_and_to_either_database() {
    for (s, target) in [
        (Scene::on_sqlite(Server::start()), true),
        (shared(), false),
        (Scene::on_sqlite(Server::start()), false),
    ] {
        let note = || append("/work/note", "x");
        s.plan([
            in_workspace("a", [note()]),
            wait_for("go"),
            s.probe("pay", [s.pay()]),
            in_workspace("b", [note()]),
        ]);
        let id = s.submit();
        s.work(&id);
        s.exits(0, "backup backup");
        s.exits(0, &format!("signal {id} go"));
        assert_eq!((s.work(&id).status(), s.server.count("/pay")), ("succeeded", 1));

        let new = restored(&s, target.then(Database::new));
        new.exits(0, &format!("signal {id} go"));
        new.exits(3, &format!("retry {id}")).mentions("restored from a backup");
        assert_eq!((new.work(&id).waits(), s.server.count("/pay")), (vec!["restore"], 1));
        new.exits(0, &format!("skip {id} pay"));
        new.exits(0, &format!("resume {id}"));
        assert_eq!((new.work(&id).status(), s.server.count("/pay")), ("succeeded", 1));
        assert_eq!(new.exits(0, &format!("get {id} note")).stdout, "xx");
        new.exits(0, "doctor");
    }
}

#[test]
fn a_run_that_had_failed_or_was_sending_is_held_too() {
    let s = Scene::new();
    s.plan([s.probe("pay", [s.fail(1), s.pay()]).with("retry.attempts", 1)]);
    let failed = s.run(1).id().to_owned();
    s.plan([s.probe("pay", [s.post("/slow", "")]).with("grants.http.0.resend", "keyed")]);
    let gate = s.server.hold("/slow");
    let worker = s.run_until("/slow");
    s.exits(0, "backup backup");
    gate.open();
    let sending = worker.exits(0).report().id().to_owned();

    let new = restored(&s, None);
    assert_eq!(new.retry(3, &failed).waits(), ["restore"]);
    assert_eq!(new.work(&sending).waits(), ["restore"]);
    assert_eq!((s.server.count("/pay"), s.server.count("/slow")), (0, 1));
    new.exits(0, "resume --restored").mentions("2 runs");
    assert_eq!([new.work(&failed).status(), new.show(&sending).status()], ["succeeded"; 2]);
}

#[test]
fn a_backup_among_busy_workers_has_each_workspace_as_its_ledger_has_it() {
    let s = Scene::new();
    s.plan((0..150).map(|at| in_workspace(&format!("s{at}"), [append("/work/count", "x")])));
    let (id, worker) = (s.submit(), s.spawn("work --until-idle"));
    until("a step is done", || s.show(&id).step("s3")["status"] == "succeeded");
    s.exits(0, "backup backup");
    worker.exits(0);
    let new = restored(&s, None);
    new.exits(0, "resume --restored");
    assert_eq!(new.work(&id).status(), "succeeded");
    assert_eq!(new.exits(0, &format!("get {id} count")).stdout.len(), 150);
}

#[test]
fn schedules_go_on_from_the_restore() {
    let s = Scene::on_sqlite(Server::start());
    s.plan([wait_for("go")]);
    Clock::new(&s, -48).spawn("schedule add hourly plan.json --every 1h").exits(0);
    s.exits(0, "backup backup");
    let next = restored(&s, None).exits(0, "--json schedule list").json()[0]["next_at"].take();
    assert!(next.as_str().unwrap().parse::<jiff::Timestamp>().unwrap() > jiff::Timestamp::now());
}

#[test]
fn secrets_go_in_only_when_asked_for() {
    let s = Scene::with_secret();
    s.exits(0, "backup plain").mentions("1 secret");
    assert!(!String::from_utf8_lossy(&std::fs::read(s.dir.join("plain")).unwrap()).contains(CANARY));
    s.exits(0, "backup backup --with-secrets");
    let new = restored(&s, None);
    assert_eq!(std::fs::read_to_string(new.home.join("secrets/default/KEY")).unwrap(), CANARY);
}

#[test]
fn nothing_is_overwritten_and_no_other_file_passes_for_a_backup() {
    let s = Scene::on_sqlite(Server::start());
    s.exits(0, "backup backup");
    s.exits(2, "backup backup").mentions("exists");
    s.exits(2, "--json restore backup").error("wrong-state");
    let whole = std::fs::read(s.dir.join("backup")).unwrap();
    let new = Scene::empty();
    for bytes in [&b""[..], b"text", &whole[..whole.len() / 2], &std::fs::read(s.ledger()).unwrap()] {
        new.write("backup", bytes);
        new.exits(2, "--json restore backup").error("file-unreadable");
    }
    std::fs::write(new.ledger(), whole).unwrap();
    new.exits(4, "list").mentions("stepwell restore");
}

#[test]
fn a_restore_and_a_migration_need_the_pin() {
    let s = Scene::empty();
    s.feeds(0, "pin set --pin-stdin", "correct horse\n");
    for line in ["restore backup", "migrate postgres://localhost/none"] {
        s.exits(2, &format!("--json {line}")).error("pin-required");
    }
}

#[test]
fn a_key_that_a_parked_step_has_is_not_used_by_a_new_run() {
    let s = Scene::new();
    let (hold, gate) = s.hold();
    s.plan([s.probe("pay", [hold, s.pay()]).with("key", "order")]);
    let worker = s.run_until("/hold");
    s.exits(0, "backup backup");
    gate.open();
    let first = worker.exits(0).report().id().to_owned();

    let new = restored(&s, None);
    let second = new.submit();
    let _worker = new.spawn("work");
    until("it waits for the key", || new.show(&second).waits() == ["key"]);
    new.exits(0, &format!("skip {first} pay"));
    until("it has the key's result", || new.show(&second).status() == "succeeded");
    assert_eq!(s.server.count("/pay"), 1);
}
