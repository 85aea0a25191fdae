//! What `doctor` finds.

use super::*;

fn unwell(s: &Scene, code: i32) -> Vec<String> {
    let findings = s.exits(code, "--json doctor").json();
    let bad = findings
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["health"] != "ok" && finding["check"] != "disk");
    bad.map(|finding| format!("{} {}", finding["check"], finding["health"]).replace('"', "")).collect()
}

#[test]
fn each_ailment_is_named() {
    let s = Scene::on_sqlite(Server::start());
    s.tool("", "true");
    assert_eq!(unwell(&s, 0), [""; 0]);
    s.plan([s.job("asks")]);
    s.run(3);
    s.plan([s.probe("queued", [])]);
    s.submit();
    assert_eq!(unwell(&s, 0), ["workers warning", "runs warning"]);
    s.script("false");
    s.policy("[allow");
    let digest =
        s.exits(0, "--json module inspect noop").json()["digest"].as_str().unwrap().replace("sha256:", "");
    std::fs::write(s.home.join(format!("modules/{digest}.wasm")), "").unwrap();
    rusqlite::Connection::open(s.ledger()).unwrap().execute("UPDATE audit SET actor = 'other'", []).unwrap();
    assert_eq!(
        unwell(&s, 1),
        ["modules fault", "tools fault", "workers warning", "runs warning", "audit fault", "policy fault"]
    );
}

#[test]
fn a_shared_ledger_is_checked_too() {
    let s = shared();
    assert_eq!(unwell(&second_home(&s), 0), [""; 0]);
    s.database.as_ref().unwrap().query("UPDATE stepwell.blobs SET data = 'x'");
    assert_eq!(unwell(&second_home(&s), 1), ["modules fault"]);
}
