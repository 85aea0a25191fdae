//! The same workloads on other durable executors.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

const PEERS: [&str; 4] = ["restate", "dbos", "dbos-postgres", "temporal-tuned"];

/// The median of each peer.
pub fn measure(run: &Path, workload: &str, field: &str, repeats: usize) -> Vec<(&'static str, f64)> {
    let once = |peer: &str| {
        let output = Command::new(run).args([peer, workload]).output().expect("the peers' program starts");
        let figures =
            serde_json::from_slice::<Value>(&output.stdout).ok().and_then(|line| line[field].as_f64());
        figures.unwrap_or_else(|| {
            panic!("{peer} gave no `{field}`: {}", String::from_utf8_lossy(&output.stderr))
        })
    };
    PEERS.into_iter().map(|peer| (peer, crate::median((0..repeats).map(|_| once(peer)).collect()))).collect()
}

/// The peers' figures in words, and by how much ours is better than the best of them.
pub fn compare(ours: f64, theirs: &[(&str, f64)], more_is_better: bool) -> (String, String) {
    let listed: Vec<String> = theirs.iter().map(|(peer, value)| format!("{peer} {value:.1}")).collect();
    let ratios = theirs.iter().map(|(_, value)| if more_is_better { ours / value } else { value / ours });
    (listed.join(", "), format!("{:.1}x", ratios.fold(f64::INFINITY, f64::min)))
}
