//! The path for automation.

use super::*;

fn with_token(options: &str) -> Scene {
    let s = without_policy();
    set_pin(&s);
    s.write("token", with_pin(&s, 0, &format!("token add robot {options}")).stdout);
    s
}

#[test]
fn a_token_does_only_its_actions_and_in_its_own_name() {
    let s = with_token("--action approve,prune");
    s.plan([s.probe("pay", [s.pay()])]);
    let id = parked(&s);
    s.exits(2, &format!("--token-file token cancel {id}")).mentions("is not for `cancel`");
    s.exits(2, &format!("--token-file token approve {id} --remember")).mentions("is not for `policy`");
    s.exits(2, "--token-file token --namespace other prune").mentions("namespace `default`");
    s.exits(0, &format!("--token-file token approve {id}"));
    assert_eq!(s.work(&id).status(), "succeeded");
    assert_eq!(entries(&s, "approve")[0]["actor"], "token:robot");
}

#[test]
fn it_expires_and_can_be_revoked() {
    let s = with_token("--role operator --expires 1h");
    s.exits(0, "--token-file token prune");
    Clock::new(&s, 2).spawn("--token-file token prune").exits(2).mentions("expired");
    with_pin(&s, 0, "token revoke robot");
    s.exits(2, "--token-file token prune").mentions("revoked");
}

#[test]
fn no_token_manages_operators_or_the_pin() {
    let s = with_token("--role operator");
    for line in ["token add more --role operator", "token revoke robot", "pin clear"] {
        s.exits(2, &format!("--json --token-file token {line}")).error("token-refused");
    }
    for options in ["--action access", "--role agent --action approve", "--action everything"] {
        with_pin(&s, 2, &format!("--json token add more {options}")).error("usage");
    }
    with_pin(&s, 2, "token add robot --role viewer").mentions("already");
}

#[test]
fn its_text_is_not_kept() {
    let s = with_token("--role operator");
    let text = s.read("token");
    assert!(!s.exits(0, "token list").mentions("robot").stdout.contains(text.trim()));
    assert!(!s.home_text().contains(text.trim()));
}

#[test]
fn a_new_pin_names_the_tokens_that_get_past_it() {
    let s = Scene::empty();
    s.exits(0, "token add early --role operator");
    s.feeds(0, "pin set --pin-stdin", PIN).mentions("early");
}
