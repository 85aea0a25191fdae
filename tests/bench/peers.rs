//! The same workloads on other durable executors, by the program in `peers/`.

use std::process::Command;

use serde_json::Value;

use crate::rig::Setup;

pub const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/bench/peers");
pub const NAMES: [&str; 4] = ["restate", "dbos", "dbos-postgres", "temporal-tuned"];

pub fn measure(peer: &str, workload: &str, setup: Setup) -> Value {
    let mut command = Command::new(format!("{FOLDER}/run"));
    command
        .args([peer, workload])
        .args(setup.sync_ms.iter().flat_map(|millis| ["--sync-ms".into(), millis.to_string()]));
    serde_json::from_str(&crate::rig::succeed(&mut command)).expect("the peers' program prints JSON")
}
