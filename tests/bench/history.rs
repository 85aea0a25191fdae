//! Looking at runs, in a ledger of a thousand and then of a million.

use std::time::Instant;

use serde_json::json;

use crate::rig::{Rig, Setup, chain_of};
use crate::{Options, console, header, median, rounded};

const SHIFTS: &str = "WITH RECURSIVE shifts (shift) AS
    (SELECT CAST(1000 AS BIGINT) UNION ALL SELECT shift + 1000 FROM shifts WHERE shift < 999000)";

/// Each copies the rows of the first thousand runs to each shift.
const COPIES: [&str; 4] = [
    "INSERT INTO runs (seq, id, plan, status, undoes, dry, created_at, updated_at, namespace, name, submitted_by, identity, tags, files, inputs)
     SELECT seq + shift, substr(id, 1, 8) || (10000000 + shift), plan, status, undoes, dry, created_at, updated_at, namespace, name,
     submitted_by, identity, tags, files, inputs FROM shifts CROSS JOIN runs WHERE seq <= 1000",
    "INSERT INTO steps (id, run, node, status, fence, attempts, attempt, output)
     SELECT id + (shift << 24), run + shift, node, status, fence, attempts, attempt, output FROM shifts CROSS JOIN steps WHERE id < 1001 * CAST(16777216 AS BIGINT)",
    "INSERT INTO events (run, step, fence, at, kind, data)
     SELECT run + shift, step, fence, at, kind, data FROM shifts CROSS JOIN events WHERE run <= 1000",
    "INSERT INTO metrics SELECT run + shift, name, rank, value FROM shifts CROSS JOIN metrics WHERE run <= 1000",
];

const PAGES: [&str; 3] = ["runs", "inbox", "metrics"];

pub async fn table(options: &Options) {
    let mut columns = Vec::new();
    for postgres in [false, true] {
        columns.push(measure(&Rig::warm(options, Setup { postgres, ..Setup::default() }).await).await);
    }
    header(&["Milliseconds with 1,000 runs, and with 1,000,000", "SQLite", "PostgreSQL"]);
    for ((name, sqlite), (_, postgres)) in columns[0].iter().zip(&columns[1]) {
        println!("| {name} | {sqlite} | {postgres} |");
    }
}

/// Each row's name, and its two times.
async fn measure(rig: &Rig) -> Vec<(String, String)> {
    let plan = chain_of(1, &json!({ "module": "noop", "input": "1", "metrics": { "score": 1 } }));
    for _ in 20..999 {
        rig.complete(&plan).await;
    }
    let (run, new) =
        (format!("/v1/runs/{}?wait=true", rig.submit(&plan).await), format!(r#"{{"plan":{plan}}}"#));
    let requests = [
        ("list", "GET", "/v1/runs", ""),
        ("list of the failed", "GET", "/v1/runs?status=failed", ""),
        ("show", "GET", &run, ""),
        ("inbox", "GET", "/v1/inbox", ""),
        ("compare", "POST", "/v1/compare?limit=200", ""),
        ("compare, for a plan that has no run", "POST", "/v1/compare?limit=200&plan=other", ""),
        ("Prometheus metrics", "GET", "/metrics", ""),
        ("a new run", "POST", "/v1/runs?wait=true", &new),
    ];
    let medians = async || {
        let mut medians = Vec::new();
        for (_, method, target, body) in requests {
            let mut times = Vec::new();
            for _ in 0..21 {
                let began = Instant::now();
                rig.request(method, target, body.to_owned()).await;
                times.push(began.elapsed().as_secs_f64() * 1000.0);
            }
            medians.push(median(times));
        }
        [medians, console::pages_ms(rig, &PAGES)].concat()
    };
    let small = medians().await;
    // The runs that the measurement itself made are in the copies' way.
    let made = ["metrics", "events", "steps"].map(|table| format!("DELETE FROM {table} WHERE run > 1000;"));
    let copies = COPIES.map(|copy| format!("{SHIFTS} {copy}"));
    rig.home.execute(&format!("{} DELETE FROM runs WHERE seq > 1000; {}", made.concat(), copies.join(";")));
    let names = requests.iter().map(|(name, ..)| name.to_string());
    let times = small.into_iter().zip(medians().await);
    names
        .chain(PAGES.map(|page| format!("the console's {page}")))
        .zip(times.map(|(small, large)| format!("{}, {}", rounded(small), rounded(large))))
        .collect()
}
