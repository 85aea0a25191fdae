//! What the console's pages ask for, in a ledger of a thousand runs and then of a million.

use std::time::Instant;

use crate::rig::{Rig, Setup, chain_of, noop_step};
use crate::{Options, header, median, rounded};

/// Each copies the first thousand runs' rows `?1` runs further on.
const COPIES: [&str; 3] = [
    "INSERT INTO runs (seq, id, plan, status, undoes, dry, created_at, updated_at, namespace, name, submitted_by, identity, tags, files, inputs)
     SELECT seq + ?1, lower(hex(randomblob(8))), plan, status, undoes, dry, created_at, updated_at, namespace, name, submitted_by, identity, tags, files, inputs
     FROM runs WHERE seq <= 1000",
    "INSERT INTO steps (id, run, node, status, fence, attempts, attempt, output)
     SELECT id + (?1 << 24), run + ?1, node, status, fence, attempts, attempt, output FROM steps WHERE id < 1001 << 24",
    "INSERT INTO events (run, step, fence, at, kind, data) SELECT run + ?1, step, fence, at, kind, data FROM events WHERE run <= 1000",
];

pub async fn table(options: &Options) {
    let (rig, plan) = (Rig::warm(options, Setup::default()).await, chain_of(1, &noop_step()));
    for _ in 20..999 {
        rig.complete(&plan).await;
    }
    let run = format!("/v1/runs/{}?wait=true", rig.submit(&plan).await);
    let pages = [
        ("list", "GET", "/v1/runs"),
        ("list of the failed", "GET", "/v1/runs?status=failed"),
        ("show", "GET", &run),
        ("inbox", "GET", "/v1/inbox"),
        ("compare", "POST", "/v1/compare?limit=200"),
        ("compare one plan", "POST", "/v1/compare?limit=200&plan=other"),
        ("metrics", "GET", "/metrics"),
        ("a new run", "POST", "/v1/runs?wait=true"),
    ];
    let measure = async || {
        let mut medians = Vec::new();
        for (name, method, target) in pages {
            let (mut times, body) = (
                Vec::new(),
                if name == "a new run" { format!(r#"{{"plan":{plan}}}"#) } else { String::new() },
            );
            for _ in 0..51 {
                let began = Instant::now();
                rig.request(method, target, body.clone()).await;
                times.push(began.elapsed().as_secs_f64() * 1000.0);
            }
            medians.push(median(times));
        }
        medians
    };
    let small = measure().await;
    let mut ledger = rusqlite::Connection::open(rig.home.path("home/ledger.sqlite")).unwrap();
    ledger.pragma_update(None, "cache_size", -500_000).unwrap();
    let copying = ledger.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate).unwrap();
    for offset in (2..=1000).map(|thousands| thousands * 1000) {
        COPIES.iter().for_each(|sql| _ = copying.execute(sql, [offset]).unwrap());
    }
    copying.commit().unwrap();
    header(&["Milliseconds over HTTP", "1,000 runs", "1,000,000 runs", "Ratio"]);
    for (((name, ..), small), large) in pages.iter().zip(small).zip(measure().await) {
        println!("| {name} | {} | {} | {:.1}x |", rounded(small), rounded(large), large / small);
    }
}
