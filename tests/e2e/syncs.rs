//! What is synced before an effect leaves, and how often.

use crate::support::*;

/// With `-z`, strace prints each call once it has returned.
const CALLS: &str = "-z -y -s 70000 -e trace=fsync,fdatasync,pwrite64,write,writev,sendto,sendmsg";

fn is_sync(line: &str) -> bool {
    line.contains(" fsync(") || line.contains(" fdatasync(")
}

fn marker(index: usize) -> String {
    format!("/effect-{index}-of-the-chain")
}

fn in_one_step(s: &Scene, count: usize) -> Vec<Value> {
    vec![s.probe("a", (0..count).map(|index| s.post(&marker(index), "")))]
}

fn in_a_step_each(s: &Scene, count: usize) -> Vec<Value> {
    (0..count).map(|index| s.probe(&format!("s{index}"), [s.post(&marker(index), "")])).collect()
}

type Chain = fn(&Scene, usize) -> Vec<Value>;

fn trace_of(chain: Chain, count: usize) -> String {
    let s = Scene::new();
    s.plan(chain(&s, count));
    s.submit();
    s.traced(CALLS, "work --until-idle --lease 10m").exits(0);
    assert_eq!(s.server.targets().len(), count);
    s.trace()
}

#[test]
fn an_intent_is_written_and_synced_before_the_first_byte_of_its_effect() {
    for chain in [in_one_step, in_a_step_each] {
        let trace = trace_of(chain, 5);
        let lines: Vec<_> = trace.lines().collect();
        for target in (0..5).map(marker) {
            let sent =
                lines.iter().position(|line| line.contains(&format!("POST {target} HTTP/1.1"))).unwrap();
            // An intent's summary names the whole URL after the method, which the plan does not.
            let is_intent = |line: &&str| {
                let mut summaries = line.split("POST http://").skip(1);
                summaries.any(|rest| rest.trim_start_matches(|c| c != '/').starts_with(&target))
            };
            let log = lines[..sent].iter().copied().filter(|line| line.contains("ledger.sqlite-wal>"));
            assert!(log.skip_while(|line| !is_intent(line)).any(is_sync), "{target} left before a sync");
        }
    }
}

#[test]
fn a_workspace_that_a_dead_worker_made_is_synced_before_anything_is_published_into_it() {
    let s = Scene::new();
    let write = json!({"op": "write", "path": "/work/log", "text": "x"});
    s.plan([s.probe("a", [write]).with("grants.workspace", true)]);
    std::fs::create_dir_all(s.home.join("workspaces").join(s.submit())).unwrap();
    s.traced("-z -y -e trace=fsync,renameat,renameat2", "work --until-idle").exits(0);
    let trace = s.trace();
    let (before, _) = trace.split_once("rename").unwrap();
    assert!(before.contains("/workspaces>)"), "{trace}");
}

/// The syncs that twenty more effects cost.
fn syncs_for_twenty(chain: Chain) -> usize {
    let [short, long] =
        [2, 22].map(|count| trace_of(chain, count).lines().filter(|line| is_sync(line)).count());
    long - short
}

#[test]
fn a_chain_of_effects_costs_about_one_sync_each() {
    let syncs = syncs_for_twenty(in_one_step);
    assert!((20..=24).contains(&syncs), "{syncs} syncs");
}

/// A completion shares the next intent's sync only if that comes soon, which a traced process cannot promise.
#[test]
fn a_step_adds_at_most_one_sync_to_its_effects() {
    let syncs = syncs_for_twenty(in_a_step_each);
    assert!(syncs <= 44, "{syncs} syncs");
}
