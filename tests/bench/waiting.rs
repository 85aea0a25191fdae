//! What waiting costs: runs that wait for a signal, and steps that wait for a server.

use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::json;

use crate::rig::{Rig, Setup, assert_succeeded, chain_of};
use crate::{Options, header, rounded};

const AT_ONCE: usize = 10_000;

pub async fn table(options: &Options) {
    header(&["Waiting", "Result"]);
    if options.wants("signal") {
        for_signals(&Rig::warm(options, Setup::default()).await).await;
    }
    if options.wants("HTTP") {
        for_a_server(&Rig::warm(options, Setup { config: "concurrency = 10000", ..Setup::default() }).await)
            .await;
    }
}

async fn for_signals(rig: &Rig) {
    let (plan, before) = (chain_of(1, &json!({ "wait_for": "go" })), rig.mib("smaps_rollup", "Pss"));
    for _ in 0..1000 {
        join_all((0..100).map(|_| rig.submit(&plan))).await;
    }
    // In hundredths of a second, so that over ten seconds it is tenths of a percent.
    let used = || {
        rig.proc("stat").split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>()
    };
    tokio::time::sleep(Duration::from_secs(6)).await;
    let began = used();
    tokio::time::sleep(Duration::from_secs(10)).await;
    let (added, busy) = (rig.mib("smaps_rollup", "Pss") - before, (used() - began) / 10.0);
    println!("| 100,000 runs, for a signal | {} MiB more; {busy:.1}% of a core |", rounded(added));
}

async fn for_a_server(rig: &Rig) {
    let url = format!("{}hold", rig.home.shop.url);
    let step = json!({ "module": "http", "needs": [], "input": { "url": url }, "grants": { "http": [{ "url": url }] }, "limits": { "time": "2m" } });
    let (run, began) = (rig.submit(&chain_of(AT_ONCE, &step)).await, Instant::now());
    while rig.home.shop.requests() < AT_ONCE {
        let waiting = rig.home.shop.requests();
        assert!(
            began.elapsed().as_secs() < 30,
            "only {waiting} wait: {}",
            std::fs::read_to_string(rig.home.path("log")).unwrap()
        );
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let (seconds, memory) = (began.elapsed().as_secs_f64(), rig.mib("smaps_rollup", "Pss"));
    rig.home.shop.release();
    assert_succeeded(&rig.request("GET", &format!("/v1/runs/{run}?wait=true"), "").await);
    assert_eq!(rig.home.shop.requests(), AT_ONCE);
    println!(
        "| 10,000 steps at once, on HTTP | all waiting after {} s; {} MiB |",
        rounded(seconds),
        rounded(memory)
    );
}
