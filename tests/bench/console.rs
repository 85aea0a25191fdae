//! How long the console takes to draw a page in Chromium.

use std::process::Command;

use serde_json::json;

use crate::rig::{Rig, Setup, assert_succeeded, chain_of, plan_of, succeed};
use crate::sizes::reads_last;
use crate::{Options, header, rounded};

const PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/bench/console/run");

type Plan = fn(usize) -> String;

/// Each with the tab that shows it.
const RUNS: [(&str, &str, Plan); 3] = [
    ("steps deep", "", |size| plan_of(size, reads_last)),
    ("items", "", |size| {
        chain_of(1, &json!({ "module": "noop", "for_each": Vec::from_iter(0..size), "input": "${{ item }}" }))
    }),
    ("lines of log", "logs", |size| {
        chain_of(
            1,
            &json!({ "module": "probe", "input": [{ "op": "log", "text": "a line\n".repeat(size) }] }),
        )
    }),
];

pub async fn table(options: &Options) {
    let rig = Rig::warm(options, Setup::default()).await;
    header(&["Milliseconds to open a run", "Of 1,000", "Of 10,000", "Of 100,000"]);
    for (name, tab, plan) in RUNS.into_iter().filter(|(name, ..)| options.wants(name)) {
        let mut routes = Vec::new();
        for size in [1000, 10_000, 100_000] {
            let run = rig.submit(&plan(size)).await;
            assert_succeeded(&rig.request("GET", &format!("/v1/runs/{run}?wait=true"), "").await);
            routes.push(format!("runs/{run}?tab={tab}"));
        }
        println!(
            "| {name} | {} |",
            Vec::from_iter(pages_ms(&rig, &routes).into_iter().map(rounded)).join(" | ")
        );
    }
}

pub fn pages_ms(rig: &Rig, routes: &[impl AsRef<std::ffi::OsStr>]) -> Vec<f64> {
    let mut command = Command::new(PROGRAM);
    command.arg(format!("http://{}", rig.address)).args(routes).env("STEPWELL_TOKEN", &rig.token);
    succeed(&mut command).lines().map(|line| line.parse().unwrap()).collect()
}
