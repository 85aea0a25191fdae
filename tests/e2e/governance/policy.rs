//! The policy under a PIN, and `policy show`.

use super::*;

#[test]
fn an_edit_counts_only_once_it_is_accepted() {
    let s = without_policy();
    set_pin(&s);
    s.policy(&s.allowance());
    s.plan([s.probe("pay", [s.pay()])]);
    parked(&s);
    assert!(!s.exits(0, "policy show").mentions("do not count").stdout.contains(&s.server.url("/")));
    with_pin(&s, 0, "policy accept").mentions("+ [allow]");
    s.exits(0, "run plan.json --new");
    s.server.only("/pay");
}

#[test]
fn removing_or_breaking_the_file_lifts_no_denial() {
    let s = Scene::new();
    s.policy("deny.modules = ['probe']");
    set_pin(&s);
    s.plan([module("a", "probe", json!([]))]);
    std::fs::remove_file(s.home.join("policy.toml")).unwrap();
    s.exits(2, "--json run plan.json").error("denied");
    s.policy("deny = [");
    s.exits(2, "--json run plan.json").error("denied");
    with_pin(&s, 2, "--json policy accept").error("policy-invalid");
    s.policy("");
    with_pin(&s, 0, "pin clear");
    s.run(0);
}

#[test]
fn it_says_what_can_run_what_it_reaches_and_on_whose_word() {
    let s = Scene::new();
    set_pin(&s);
    s.script("true");
    s.write("token", with_pin(&s, 0, "token add setup --action policy,tools").stdout);
    s.policy(
        "allow.http = [{ url = 'https://api.pay.test/v1', methods = ['POST'], secrets = ['KEY'], approve = true, modules = ['http'] }]
         allow.dirs = [{ path = '/srv/work', write = true }]
         allow.tools = ['job']
         deny.http = [{ url = 'https://api.pay.test/v1/payouts' }]
         deny.modules = ['noop']
         limits.time = '15m'",
    );
    s.exits(0, "--token-file token policy accept");
    s.exits(0, "--token-file token tool add job -- ./job.sh");
    s.exits(0, "halt --module typed");
    s.exits(0, "policy show")
        .mentions("accepted by token:setup")
        .mentions(
            "http may send POST to https://api.pay.test/v1; with the secret KEY; each effect once a person",
        )
        .mentions("any code may read or write /srv/work")
        .mentions("any code may call the tool job")
        .mentions("any code may not send anything to https://api.pay.test/v1/payouts")
        .mentions("may not run: noop")
        .mentions("time 15m")
        .mentions("HALTED: typed@sha256:");
    let view = s.exits(0, "--json policy show").json();
    assert_eq!(
        (&view["tools"][0]["name"], &view["tools"][0]["added"]["by"]),
        (&json!("job"), &json!("token:setup"))
    );
    let mut modules = view["modules"].as_array().unwrap().iter();
    assert!(modules.all(|module| module["added"].is_null() == (module["builtin"] == true)));
}
