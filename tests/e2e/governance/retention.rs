//! `delete` and `prune`.

use super::*;

fn rows(s: &Scene, table: &str) -> u32 {
    ledger(s).query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap()
}

#[test]
fn a_deleted_run_leaves_no_data() {
    let s = Scene::new();
    let ops = [put("/work/model", "weights"), op("log").with("text", "hello"), s.pay()];
    s.plan([s.probe("a", ops).with("grants.workspace", true).with("metrics.n", 1)]);
    let id = s.run(0).id().to_owned();
    let tables = ["steps", "effects", "observations", "journals", "events", "metrics", "plans"];
    assert!(tables.iter().all(|table| rows(&s, table) > 0));
    s.exits(0, &format!("delete {id}"));
    assert_eq!(tables.map(|table| rows(&s, table)), [0; 7]);
    assert!(s.runs().is_empty() && tree(&s.home.join("workspaces")).is_empty());
    s.exits(2, &format!("--json show {id}")).error("not-found");
    s.run(0);
}

#[test]
fn keys_still_guard() {
    let s = Scene::new();
    let plan = |body: &str| s.plan([s.probe("a", [s.post("/pay", body)]).with("key", "order-1")]);
    plan("5");
    let first = s.exits(0, "--json run plan.json --key monday").report();
    assert_eq!(s.exits(0, "--json prune --older-than 0s").json()["pruned"], 1);
    s.exits(2, "--json run plan.json --key monday").error("key-conflict");
    assert_eq!(s.run(0).output("a"), first.output("a"));
    plan("6");
    assert_eq!(s.spawn("--json run plan.json").finish().report().error("a"), "key-conflict");
    s.server.only("/pay");
}

#[test]
fn a_half_done_run_is_not_repeated_after_it_was_pruned() {
    let s = Scene::new();
    s.plan([s.probe("a", [s.pay(), s.fail(3)]).with("key", "order-1")]);
    s.run(1);
    s.exits(0, "prune --older-than 0s");
    s.exits(3, "--json run plan.json").error("earlier-run");
    s.exits(0, "run plan.json --new");
    s.server.only("/pay");
}

#[test]
fn what_is_young_unfinished_in_doubt_or_another_tenants_stays() {
    let s = Scene::new();
    s.server.script("/pay", [Reply::hang_up()]);
    s.plan([s.probe("a", [s.pay()])]);
    let doubt = s.run(3).id().to_owned();
    s.exits(0, &format!("cancel {doubt}"));
    s.plan([s.probe("a", [])]);
    s.exits(0, "run plan.json --new");
    s.exits(0, "--namespace other run plan.json");
    let queued = s.submit();
    for id in [&doubt, &queued] {
        s.exits(2, &format!("--json delete {id}")).error("wrong-state");
    }
    assert_eq!(s.exits(0, "--json prune").json()["pruned"], 0);
    assert_eq!(Clock::new(&s, 31 * 24).spawn("--json prune").exits(0).json()["pruned"], 1);
    assert_eq!(s.runs(), [queued, doubt]);
    assert_eq!(s.exits(0, "--json --namespace other list").json()[0]["status"], "succeeded");
}

#[test]
fn a_large_prune_takes_no_lease_and_locks_nobody_out() {
    const RUNS: u32 = 3000;
    let s = Scene::new();
    let home = stepwell::Stepwell::open(&s.home).unwrap();
    let text = json!({"name": "old", "steps": [{"id": "a", "sleep": "1h"}]}).to_string();
    let ended = async || {
        let plan = stepwell::PlanSource::text(&text, stepwell::Format::Json).unwrap();
        home.cancel(&home.submit(plan, Default::default()).await.unwrap(), false).await.unwrap();
    };
    tokio::runtime::Runtime::new().unwrap().block_on(futures::future::join_all((0..RUNS).map(|_| ended())));

    let (hold, gate) = s.hold();
    s.plan([s.probe("long", [s.pay(), hold]).with("limits.time", "1h")]);
    let long = s.spawn("--json run plan.json --lease 2s");
    s.server.wait_for("/hold", 1);
    let rival = s.spawn("work --lease 2s");
    let prune = s.spawn("--json prune --older-than 0s");
    s.write("short.json", json!({"steps": [s.probe("short", [])]}).to_string());
    until("the old runs are gone", || {
        s.exits(0, "run short.json");
        s.exits(0, "--json list --status cancelled --limit 1").json() == json!([])
    });
    assert!(prune.exits(0).json()["pruned"].as_u64().unwrap() >= RUNS.into());
    gate.open();
    assert_eq!(long.exits(0).report().attempts("long"), 1);
    rival.kill();
    assert!(entries(&s, "recover").is_empty());
    s.exits(0, "audit verify");
}
