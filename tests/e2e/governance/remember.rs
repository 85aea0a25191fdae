//! `approve --remember`.

use sha2::{Digest, Sha256};

use super::*;

fn remember(s: &Scene) -> toml::Value {
    let id = parked(s);
    s.exits(0, &format!("approve {id} --remember"));
    println!("{}", policy_text(s));
    assert_eq!(s.work(&id).status(), "succeeded");
    toml::from_str(&policy_text(s)).unwrap()
}

fn asks(s: &Scene) -> usize {
    s.exits(0, "--json validate plan.json").json()["needs_approval"].as_array().unwrap().len()
}

fn paying(s: &Scene) -> Value {
    module("pay", "probe", json!([s.pay()]))
        .with("grants.http", json!([{"url": s.server.url("/pay"), "methods": ["POST"], "max": 1}]))
}

#[test]
fn it_writes_the_narrowest_entry_for_that_code_only() {
    let s = without_policy();
    s.plan([paying(&s)]);
    let policy = json!(remember(&s));
    let digest = s.run(0).step("pay")["digest"].clone();
    let entry = json!({"url": s.server.url("/pay"), "methods": ["POST"], "max": 1, "modules": [digest]});
    assert_eq!(policy, json!({"allow": {"http": [entry]}}));
    for (field, wider) in [
        ("url", json!(s.server.url("/"))),
        ("methods", json!(["DELETE"])),
        ("max", json!(2)),
        ("resend", json!("keyed")),
    ] {
        s.plan([paying(&s).with(&format!("grants.http.0.{field}"), wider)]);
        assert_eq!(asks(&s), 1, "{field}");
    }
    s.plan([paying(&s)]);
    s.add(&component("noop"), "probe");
    assert_eq!(asks(&s), 1);
}

#[test]
fn it_keeps_comments_and_entries_in_every_layout() {
    let layouts = [
        "# mine\n",
        "# mine\n[allow]\nhttp = [{ url = 'https://old.test/' }] # beside\n",
        "[allow]\nhttp = [\n  # mine\n  { url = 'https://old.test/' }, # beside\n]\n\n[deny]\ntools = ['x']\n",
        "[allow]\nhttp = [\n  # mine\n  { url = 'https://old.test/' } # beside\n]\n",
        "# mine\n[[allow.http]]\nurl = 'https://old.test/' # beside\n\n[deny]\ntools = ['x']\n",
        "# mine\nallow = { http = [{ url = 'https://old.test/' }] }\n",
        "# mine\nallow.http = [{ url = 'https://old.test/' }]\n",
    ];
    let s = Scene::new();
    s.plan([s.probe("pay", [s.pay()])]);
    for layout in layouts {
        s.policy(layout);
        remember(&s);
        let text = policy_text(&s);
        for kept in ["# mine", "'https://old.test/'", "[[allow.http]]", "[deny]\ntools = ['x']"] {
            assert_eq!(text.contains(kept), layout.contains(kept), "{kept}");
        }
        let remark = text.lines().find(|line| line.contains("# beside"));
        assert_eq!(remark.is_some(), layout.contains("# beside"));
        assert!(remark.is_none_or(|line| !line.contains("sha256")), "a comment has moved to the new entry");
        assert_eq!(asks(&s), 0);
    }
}

#[test]
fn it_covers_secrets_tools_and_directories() {
    let s = Scene::with_secret();
    s.policy("");
    s.tool("", "true");
    let pay = s.entrust(s.probe("pay", [s.pay()]), &["body"]).with("grants.http.0.resend", "keyed");
    let job = s.job("other").with("grants.tools", json!([{"name": "job", "max": 2}]));
    s.plan([pay.clone().with("grants.dirs.0.write", true), job, s.job("plain")]);
    remember(&s);
    assert_eq!(asks(&s), 0);
    s.exits(0, "policy show")
        .mentions("with the secret KEY (in body); resend keyed")
        .mentions("at most 2 effects");
    s.plan([pay.with("grants.http.0.secrets.0.in", json!(["header"]))]);
    assert_eq!(asks(&s), 1);
}

#[test]
fn it_writes_only_what_was_shown() {
    let s = Scene::new();
    s.policy(&format!("allow.dirs = [{{ path = '{}/data' }}]", s.dir.display()));
    s.plan([s.probe("pay", [s.pay()])]);
    let id = parked(&s);
    s.policy("");
    s.exits(0, &format!("approve {id} --remember"));
    assert!(policy_text(&s).contains("http") && !policy_text(&s).contains("dirs"));
}

#[test]
fn it_accepts_nobody_elses_edit() {
    let s = without_policy();
    set_pin(&s);
    s.plan([paying(&s)]);
    let id = parked(&s);
    s.policy("allow.tools = ['agent']\n");
    with_pin(&s, 2, &format!("approve {id} --remember")).mentions("not accepted");
    assert_eq!(s.show(&id).status(), "awaiting-approval");
    s.policy("");
    with_pin(&s, 0, &format!("approve {id} --remember"));
    assert_eq!(asks(&s), 0);
    assert_eq!(s.exits(0, "--json policy show").json()["unaccepted_edits"], false);
}

/// `noop` with the import that marks a module as one that runs scripts.
fn script_runner() -> Vec<u8> {
    let mut wasm = std::fs::read(component("noop")).unwrap();
    let types = wasmparser::Validator::new().validate_all(&wasm).unwrap().as_ref().component_type_count();
    let name = b"stepwell:step/script@0.1.0";
    let index = [types as u8 | 0x80, (types >> 7) as u8];
    let import = [&[1, 0, name.len() as u8][..], name, &[5], &index].concat();
    // A type section with one empty instance type, and an import section that uses it.
    wasm.extend([7, 3, 1, 0x42, 0, 10, import.len() as u8].into_iter().chain(import));
    wasm
}

#[test]
fn a_script_is_shown_and_remembered_by_its_own_hash() {
    let s = without_policy();
    s.write("runner.wasm", script_runner());
    s.add("runner.wasm", "python");
    let plan = |script: &str| {
        s.plan([json!({"id": "a", "module": "python", "script": script, "grants": {"http": s.grant("/")}})])
    };
    let script = "def main(input):\n    return 1\n";
    plan(script);
    let id = parked(&s);
    s.exits(0, &format!("show {id}")).mentions("a |     return 1");
    s.exits(0, &format!("approve {id} --remember"));
    assert!(
        policy_text(&s).contains(&format!("modules = [\"sha256:{}\"]", hex::encode(Sha256::digest(script))))
    );
    assert_eq!(asks(&s), 0);
    plan(&script.replace('1', "2"));
    assert_eq!(asks(&s), 1);
}
