//! The audit log.

use sha2::{Digest, Sha256};

use super::*;

/// A log of six entries, and its head.
fn logged() -> (Scene, String) {
    let s = Scene::empty();
    for number in 1..=6 {
        s.exits(0, &format!("metric add m{number} --higher --threshold 0.{number} --group größe\u{202e}"));
    }
    let head = s.exits(0, "--json audit verify").json()["head"].as_str().unwrap().to_owned();
    (s, head)
}

#[test]
fn it_says_who_did_each_thing_and_holds_no_payload() {
    let s = Scene::with_secret();
    s.tool("", "true");
    s.policy("deny.modules = ['noop']");
    s.plan([module("a", "noop", "")]);
    s.exits(2, "run plan.json");
    let _gate = s.server.hold("/pay?card=4242");
    let ops =
        [s.post("/pay?card=4242", "private words"), s.get("/x").with("method", "PUT"), put("/data/f", "")];
    s.plan([s.probe("a", ops).with("grants.dirs.0.write", true)]);
    let id = parked(&s);
    s.exits(0, &format!("approve {id} --remember"));
    s.run_until("/pay?card=4242").kill();
    s.work(&id);
    s.exits(0, &format!("resolve {id} a --applied"));
    s.work(&id);
    s.exits(0, &format!("delete {id}"));

    let log = audit_log(&s);
    let actions: Vec<_> = log.iter().map(|entry| entry["action"].as_str().unwrap()).collect();
    let expected = "module-add module-add module-add secret-set tool-add deny submit approve policy-remember send recover resolve publish deny delete";
    assert_eq!(actions.join(" "), expected);
    let user = std::process::Command::new("id").arg("-u").output().unwrap().stdout;
    let uid: u32 = String::from_utf8(user).unwrap().trim().parse().unwrap();
    let name = uzers::get_user_by_uid(uid).map(|user| format!("user:{}", user.name().display()));
    assert!(log.iter().all(|entry| entry["actor"] == name.clone().unwrap_or(format!("uid:{uid}"))));
    let sent = &entries(&s, "send")[0];
    assert_eq!(
        (&sent["subject"], &sent["detail"]["to"]),
        (&json!(id), &json!(format!("POST {}", s.server.url("/pay"))))
    );
    let text = json!(log).to_string();
    assert!(["card=", "private words", "canary"].iter().all(|private| !text.contains(private)));
    s.exits(0, "audit verify");
}

#[test]
fn each_control_leaves_an_entry() {
    let s = without_policy();
    s.plan([s.probe("a", []), s.probe("b", [])]);
    let id = parked(&s);
    let controls = [
        ("pause ID", "pause"),
        ("resume ID", "resume"),
        ("skip ID b", "skip"),
        ("reject ID", "reject"),
        ("retry ID --no-wait", "retry"),
        ("retry ID --no-wait --plan plan.json", "edit"),
        ("cancel ID", "cancel"),
        ("prune --older-than 0s", "prune"),
        ("halt", "halt"),
        ("halt --lift", "lift"),
        ("module revoke noop", "module-revoke"),
        ("token add robot --role viewer", "token-add"),
        ("token revoke robot", "token-revoke"),
        ("--pin-stdin pin set", "pin-set"),
        ("--pin-stdin policy accept", "policy-accept"),
        ("--pin-stdin pin set", "pin-change"),
        ("--pin-stdin pin clear", "pin-clear"),
    ];
    for (line, action) in controls {
        let code = if line.starts_with("retry") { 3 } else { 0 };
        s.feeds(code, &line.replace("ID", &id), &format!("{PIN}\n{PIN}\n"));
        assert_eq!(audit_log(&s).pop().unwrap()["action"], action);
    }
}

#[test]
fn verify_finds_an_edit_a_removal_and_a_reordering() {
    let edits = [
        "at = at + 1",
        "actor = 'user:x'",
        "namespace = 'x'",
        "action = 'x'",
        "subject = 'x'",
        "detail = '{'",
        "hash = x'00'",
    ];
    let edits = edits.map(|edit| format!("UPDATE audit SET {edit} WHERE seq = 3"));
    let others = [
        "DELETE FROM audit WHERE seq = 3",
        "DELETE FROM audit WHERE seq = 3; UPDATE audit SET seq = seq - 1 WHERE seq > 3",
        "UPDATE audit SET seq = -seq WHERE seq IN (3, 4); UPDATE audit SET seq = 7 + seq WHERE seq < 0",
    ];
    let (s, head) = logged();
    ledger(&s).execute_batch("CREATE TABLE intact AS SELECT * FROM audit").unwrap();
    for damage in edits.iter().map(String::as_str).chain(others) {
        ledger(&s).execute_batch(damage).unwrap();
        s.exits(1, "audit verify").mentions("entry 3 ");
        ledger(&s).execute_batch("DELETE FROM audit; INSERT INTO audit SELECT * FROM intact").unwrap();
    }
    s.exits(0, "audit verify").mentions(&head);
}

#[test]
fn an_earlier_head_finds_a_cut_tail_also_once_the_log_has_grown_again() {
    let (s, head) = logged();
    let verify = format!("--json audit verify --head {head}");
    s.exits(0, "halt");
    assert_eq!(s.exits(0, &verify).json()["entries"], 7);
    ledger(&s).execute_batch("DELETE FROM audit WHERE seq > 5").unwrap();
    s.exits(1, &verify).error("audit-broken");
    s.exits(0, "halt --lift");
    s.exits(1, &verify).error("audit-broken");
}

#[test]
fn the_chain_can_be_checked_from_an_export_alone() {
    let (s, head) = logged();
    let last = audit_log(&s).iter().fold(format!("sha256:{:064}", 0), |before, entry| {
        let at = entry["at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond();
        let [seq, actor, namespace, action, subject, detail] =
            ["seq", "actor", "namespace", "action", "subject", "detail"].map(|field| &entry[field]);
        let list = json!([before, seq, at, actor, namespace, action, subject, detail.to_string()]);
        format!("sha256:{}", hex::encode(Sha256::digest(list.to_string())))
    });
    assert_eq!(last, head);
    assert_eq!(s.exits(0, "audit export --after 5").json()["subject"], "m6");
}
