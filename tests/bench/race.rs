//! The peers' workloads, through `stepwell serve`. Each gives the same JSON fields as the peers' program.

use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::{Value, json};

use crate::rig::{Home, Rig, Setup, assert_succeeded, chain_of, noop_step, post_step};
use crate::{Options, header, median, peers, rounded};

/// Each workload, with its figures: the field, and what the table calls it. The first decides who is far behind.
const WORKLOADS: [(&str, &[(&str, &str)]); 6] = [
    ("chain", &[("steps_per_s", "steps/s")]),
    ("fan", &[("steps_per_s", "steps/s"), ("idle_mib", "MiB idle"), ("after_mib", "MiB after")]),
    ("effects", &[("steps_per_s", "steps/s")]),
    ("single", &[("p50_ms", "median ms")]),
    ("cold", &[("cold_ms", "ms")]),
    ("recovery", &[("recovery_ms", "ms")]),
];
/// A peer's repeated POST has no key, and so stalls again. That is not counted against it.
const STALL_MS: f64 = 1000.0;

pub async fn table(options: &Options, setup: Setup) {
    let is_whole = !setup.postgres && setup.sync_ms.is_none();
    let rivals: Vec<&str> = peers::NAMES
        .into_iter()
        .filter(|peer| !options.no_peers && (!setup.postgres || *peer == "dbos-postgres"))
        .collect();
    header(&[&["Workload", "Stepwell", "Its syncs a step"], &rivals[..], &["To the best"]].concat());
    for (name, figures) in
        WORKLOADS.into_iter().take(if is_whole { 6 } else { 3 }).filter(|(name, _)| options.wants(name))
    {
        let mut ours = Vec::new();
        for _ in 0..options.repeats {
            ours.push(measure(options, name, setup).await);
        }
        let syncs = match setup.sync_ms {
            None if !setup.postgres && !matches!(name, "cold" | "recovery") => {
                measure(options, name, Setup { sync_ms: Some(0), ..setup }).await["syncs_per_step"].as_f64()
            }
            _ => ours[0]["syncs_per_step"].as_f64().filter(|syncs| *syncs > 0.0),
        };
        let theirs = measure_peers(options, &rivals, name, figures[0].0, setup);
        for (field, unit) in figures.iter().take(if is_whole { 3 } else { 1 }) {
            let (ours, theirs) = (figure(&ours, field), theirs.iter().map(|lines| figure(lines, field)));
            let theirs: Vec<f64> =
                theirs.map(|value| if name == "recovery" { value - STALL_MS } else { value }).collect();
            let ratio = theirs.iter().map(|value| advantage(field, ours, *value)).reduce(f64::min);
            let cells =
                [rounded(ours), syncs.filter(|_| !unit.contains("MiB")).map(rounded).unwrap_or_default()]
                    .into_iter();
            let cells = cells
                .chain(theirs.into_iter().map(rounded))
                .chain([ratio.map(|ratio| format!("{ratio:.1}x")).unwrap_or_default()]);
            println!("| `{name}`, {unit} | {} |", cells.collect::<Vec<_>>().join(" | "));
        }
    }
    for workload in ["syncs", "effect-syncs"]
        .into_iter()
        .filter(|workload| is_whole && !rivals.is_empty() && options.wants(workload))
    {
        let counts = rivals
            .iter()
            .map(|peer| rounded(figure(&[peers::measure(peer, workload, setup)], "syncs_per_step")));
        println!("| The peers' `{workload}` a step | | | {} | |", counts.collect::<Vec<_>>().join(" | "));
    }
}

fn figure(lines: &[Value], field: &str) -> f64 {
    median(
        lines
            .iter()
            .map(|line| line[field].as_f64().unwrap_or_else(|| panic!("{line} has no `{field}`")))
            .collect(),
    )
}

fn advantage(field: &str, ours: f64, theirs: f64) -> f64 {
    if field.ends_with("per_s") { ours / theirs } else { theirs / ours }
}

/// A peer that the best one beats more than twofold is measured once.
fn measure_peers(
    options: &Options,
    rivals: &[&str],
    workload: &str,
    field: &str,
    setup: Setup,
) -> Vec<Vec<Value>> {
    let mut all: Vec<Vec<Value>> =
        rivals.iter().map(|peer| vec![peers::measure(peer, workload, setup)]).collect();
    let firsts: Vec<f64> = all.iter().map(|lines| figure(lines, field)).collect();
    for ((peer, lines), own) in rivals.iter().zip(&mut all).zip(&firsts) {
        if firsts.iter().all(|other| advantage(field, *other, *own) <= 2.0) {
            lines.extend((1..options.repeats).map(|_| peers::measure(peer, workload, setup)));
        }
    }
    all
}

async fn measure(options: &Options, workload: &str, setup: Setup) -> Value {
    if workload == "cold" {
        return cold(Home::new(options, setup)).await;
    }
    let mut rig = Rig::warm(options, setup).await;
    let long = if setup.sync_ms.is_some_and(|millis| millis > 0) { 200 } else { 1000 };
    let post = post_step(&rig.home.shop.url, "never");
    if matches!(workload, "effects" | "recovery") {
        // The built-in module is compiled when it is first used, as any other is when it is registered.
        rig.complete(&chain_of(1, &post)).await;
    }
    let syncs = rig.home.syncs();
    let (steps, mut figures) = match workload {
        "chain" => {
            (long, json!({ "steps_per_s": long as f64 / rig.complete(&chain_of(long, &noop_step())).await }))
        }
        "effects" => {
            let seconds = rig.complete(&chain_of(long, &post)).await;
            assert_eq!(rig.home.shop.requests(), long + 1);
            (long, json!({ "steps_per_s": long as f64 / seconds }))
        }
        "fan" => (2000, fan(&rig).await),
        "single" => (200, single(&rig).await),
        _ => (1, recovery(&mut rig).await),
    };
    figures["syncs_per_step"] = ((rig.home.syncs() - syncs) / steps as f64).into();
    figures
}

async fn fan(rig: &Rig) -> Value {
    let (plan, idle) = (chain_of(10, &noop_step()), rig.mib("smaps_rollup", "Pss"));
    let began = Instant::now();
    join_all((0..200).map(|_| rig.complete(&plan))).await;
    json!({ "steps_per_s": 2000.0 / began.elapsed().as_secs_f64(), "idle_mib": idle, "after_mib": rig.mib("smaps_rollup", "Pss") })
}

async fn single(rig: &Rig) -> Value {
    let (plan, mut times) = (chain_of(1, &noop_step()), Vec::new());
    for _ in 0..200 {
        times.push(rig.complete(&plan).await * 1000.0);
    }
    json!({ "p50_ms": median(times) })
}

/// Making the ledger and a token, starting the server, registering and compiling a module, and a run.
async fn cold(home: Home) -> Value {
    let (wasm, began) = (std::fs::read(home.guests.join("noop.wasm")).unwrap(), Instant::now());
    let rig = Rig::start(home);
    rig.request("PUT", "/v1/modules/noop", wasm).await;
    rig.complete(&chain_of(1, &noop_step())).await;
    json!({ "cold_ms": began.elapsed().as_secs_f64() * 1000.0 })
}

/// From the death of the server, 300 ms into a keyed POST, to the run's result from a new one.
async fn recovery(rig: &mut Rig) -> Value {
    let run = rig.submit(&chain_of(1, &post_step(&format!("{}stall", rig.home.shop.url), "keyed"))).await;
    while rig.home.shop.requests() < 2 {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    tokio::time::sleep(Duration::from_millis(300)).await;
    rig.kill();
    let began = Instant::now();
    rig.restart();
    assert_succeeded(&rig.request("GET", &format!("/v1/runs/{run}?wait=true"), "").await);
    json!({ "recovery_ms": began.elapsed().as_secs_f64() * 1000.0 })
}
