//! Reaching PostgreSQL.

use super::*;

#[test]
fn tls_verifies_the_certificate_and_its_name() {
    let (database, ca, s) = (Database::new(), std::env::var("STEPWELL_TEST_CA").unwrap(), Scene::empty());
    std::fs::create_dir(&s.home).unwrap();
    let by_name = database.url.replace("127.0.0.1", "localhost");
    for refused in [
        format!("{by_name}?sslmode=require"),
        format!("{}?sslmode=verify-full&sslrootcert={ca}", database.url),
    ] {
        s.config(&format!("database = '{refused}'"));
        s.exits(4, "list").mentions("certificate");
    }
    s.config(&format!("database = '{by_name}?sslmode=verify-full&sslrootcert={ca}'"));
    let _worker = s.spawn("work");
    let sessions = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name LIKE 'stepwell%' AND datname = current_database()";
    until("the worker has connected", || database.query(sessions) == "t");
}

#[test]
fn a_wrong_url_is_explained_without_its_password() {
    let (database, s) = (Database::new(), Scene::empty());
    std::fs::create_dir(&s.home).unwrap();
    let url = database.url.replace("stepwell@", "stepwell:hunter2@");
    for (code, url, cause) in [
        (2, url.replace("postgres:", "mysql:"), "postgres://"),
        (2, format!("{url}?colour=red"), "colour"),
        (4, format!("{url}_none"), "does not exist"),
    ] {
        s.config(&format!("database = '{url}'"));
        assert!(!s.exits(code, "list").mentions(cause).stderr.contains("hunter2"));
    }
}

#[test]
fn a_worker_outlives_the_loss_of_its_connections() {
    let s = shared();
    s.plan((0..40).map(|at| {
        s.probe(&format!("s{at}"), [s.post("/pay", &at.to_string())])
            .with("grants.http.0.resend", "keyed")
            .with("retry.attempts", 50)
    }));
    let (id, worker) = (s.submit(), s.spawn("work --until-idle"));
    for count in [5, 15, 25] {
        s.server.wait_for("/pay", count);
        s.database.as_ref().unwrap().cut_connections();
    }
    worker.exits(0);
    assert_eq!((s.show(&id).status(), s.server.count("/pay")), ("succeeded", 40));
}

#[test]
fn text_that_postgresql_cannot_hold_comes_back_as_it_was() {
    let s = shared();
    let step = module("a", "noop", "\0\u{1}0").with("key", "\0\u{1}");
    s.write("plan.json", json!({"name": "a\0b", "steps": [step]}).to_string());
    let first = s.run(0);
    assert_eq!((&first.0["plan"], first.output("a")), (&json!("a\0b"), &json!("\0\u{1}0")));
    assert_eq!(s.run(0).step("a")["reused_from"], first.id());
}

#[test]
fn a_newer_format_is_refused() {
    let s = shared();
    s.database.as_ref().unwrap().query("UPDATE stepwell.format SET version = 999");
    s.exits(4, "--json list").error("ledger-newer");
}
