//! What is measured. `chain`, `fan` and `single` are the peers' workloads of those names.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::{Value, json};
use stepwell::Status;

use crate::rig::{Rig, chain_of, noop_step};
use crate::scripts::scripts;

pub struct Figure {
    pub label: String,
    pub value: f64,
    pub unit: &'static str,
    /// What the peers' program calls the same figure.
    pub peers_field: Option<&'static str>,
}

pub fn figure(label: impl Into<String>, value: f64, unit: &'static str) -> Figure {
    Figure { label: label.into(), value, unit, peers_field: None }
}

type Workload = fn(Arc<Rig>) -> Pin<Box<dyn Future<Output = Vec<Figure>>>>;

macro_rules! workloads {
    ($($name:ident),+) => { &[$((stringify!($name), |rig| Box::pin($name(rig)))),+] };
}

pub const WORKLOADS: &[(&str, Workload)] =
    workloads!(chain, fan, single, effects, steps, items, payload, files, waiting, command, scripts);

async fn chain(rig: Arc<Rig>) -> Vec<Figure> {
    let rate = 1000.0 / rig.complete(chain_of(1000, &noop_step())).await;
    vec![Figure { peers_field: Some("steps_per_s"), ..figure("", rate, "steps/s") }]
}

async fn fan(rig: Arc<Rig>) -> Vec<Figure> {
    let (plan, began) = (chain_of(10, &noop_step()), Instant::now());
    let runs = (0..200)
        .map(|_| (rig.clone(), plan.clone()))
        .map(|(rig, plan)| tokio::spawn(async move { rig.complete(plan).await }));
    assert!(join_all(runs).await.iter().all(Result::is_ok));
    vec![Figure {
        peers_field: Some("steps_per_s"),
        ..figure("", 2000.0 / began.elapsed().as_secs_f64(), "steps/s")
    }]
}

async fn median_ms(rig: &Rig, plan: &str, count: usize) -> f64 {
    let mut times = Vec::new();
    for _ in 0..count {
        times.push(rig.complete(plan.to_owned()).await * 1000.0);
    }
    crate::median(times)
}

async fn single(rig: Arc<Rig>) -> Vec<Figure> {
    vec![Figure {
        peers_field: Some("p50_ms"),
        ..figure(", median", median_ms(&rig, &chain_of(1, &noop_step()), 200).await, "ms")
    }]
}

/// A chain whose every step POSTs.
async fn effects(rig: Arc<Rig>) -> Vec<Figure> {
    let grants = json!({ "http": [{ "url": rig.url, "methods": ["POST"] }] });
    let step = json!({ "module": "http", "input": { "method": "POST", "url": rig.url, "body": "effect" }, "grants": grants });
    rig.complete(chain_of(1, &step)).await;
    let seconds = rig.complete(chain_of(1000, &step)).await;
    assert_eq!(rig.posts.load(Ordering::Relaxed), 1001);
    vec![figure("", 1000.0 / seconds, "steps/s")]
}

async fn at_two_sizes(rig: &Rig, plan: impl Fn(usize) -> String) -> Vec<Figure> {
    let mut figures = Vec::new();
    for count in [1000, 100_000] {
        figures.push(figure(
            format!(", {count}"),
            rig.complete(plan(count)).await * 1e6 / count as f64,
            "µs each",
        ));
    }
    figures
}

/// A chain in which each step reads the one before.
async fn steps(rig: Arc<Rig>) -> Vec<Figure> {
    let step = |at: usize| {
        let input = if at == 0 { "1".into() } else { format!("${{{{ steps.s{}.output }}}}", at - 1) };
        json!({ "id": format!("s{at}"), "module": "noop", "input": input })
    };
    at_two_sizes(&rig, |count| {
        json!({ "name": "bench", "steps": (0..count).map(step).collect::<Value>() }).to_string()
    })
    .await
}

async fn items(rig: Arc<Rig>) -> Vec<Figure> {
    at_two_sizes(&rig, |count| {
        chain_of(
            1,
            &json!({ "module": "noop", "for_each": Vec::from_iter(0..count), "input": "${{ item }}" }),
        )
    })
    .await
}

/// One step that echoes its input.
async fn payload(rig: Arc<Rig>) -> Vec<Figure> {
    let mut figures = Vec::new();
    for (label, bytes) in [(", 1 KB", 1000), (", 1.6 MB", 1_600_000), (", 16 MB", 16_000_000)] {
        figures.push(figure(
            label,
            median_ms(&rig, &chain_of(1, &json!({ "module": "noop", "input": "x".repeat(bytes) })), 5).await,
            "ms",
        ));
    }
    figures
}

/// One step that appends to a file, alone in its directory and then beside many.
async fn files(rig: Arc<Rig>) -> Vec<Figure> {
    let folder = rig.directory.path().join("data");
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(
        rig.stepwell.home_path().join("policy.toml"),
        format!("allow.dirs = [{{ path = {}, write = true }}]", json!(folder)),
    )
    .unwrap();
    let plan = chain_of(
        1,
        &json!({ "module": "probe", "input": [{ "op": "append", "path": "/data/log", "text": "line\n" }], "grants": { "dirs": [{ "path": folder, "at": "/data", "write": true }] } }),
    );
    let alone = median_ms(&rig, &plan, 101).await;
    (0..100_000).for_each(|number| std::fs::write(folder.join(number.to_string()), "").unwrap());
    rustix::fs::sync();
    let beside = median_ms(&rig, &plan, 101).await;
    assert_eq!(std::fs::read_to_string(folder.join("log")).unwrap().lines().count(), 202);
    vec![figure(", alone", alone, "ms"), figure(", beside 100,000 files", beside, "ms")]
}

/// A whole `stepwell run`, from the start of its process to the end.
async fn command(rig: Arc<Rig>) -> Vec<Figure> {
    // The rig's own worker must not take the steps.
    rig.stop_worker();
    let plan = rig.directory.path().join("plan.json");
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_stepwell"));
    command.env("STEPWELL_HOME", rig.stepwell.home_path()).arg("run").arg(&plan);
    let mut at = |steps: usize, label: &str| {
        std::fs::write(&plan, chain_of(steps, &noop_step())).unwrap();
        let once = |_| {
            let began = Instant::now();
            assert!(command.output().unwrap().status.success());
            began.elapsed().as_secs_f64() * 1000.0
        };
        figure(label, crate::median((0..11).map(once).collect()), "ms")
    };
    vec![at(1, ", 1 step"), at(1000, ", 1,000 steps")]
}

/// What 100,000 runs that wait for a signal cost a worker that has nothing else to do.
async fn waiting(rig: Arc<Rig>) -> Vec<Figure> {
    let plan = chain_of(1, &json!({ "wait_for": "go" }));
    let cpu_before = idle_cpu_percent().await;
    let memory_before = resident_mib();
    for _ in 0..1000 {
        let runs = join_all((0..100).map(|_| rig.submit(plan.clone()))).await;
        assert_eq!(runs.len(), 100);
    }
    while rig.stepwell.list(None, None, 1000).await.unwrap().iter().any(|run| run.status != Status::Waiting) {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let cpu = idle_cpu_percent().await;
    vec![
        figure(", memory added", resident_mib() - memory_before, "MiB"),
        figure(", idle CPU with none", cpu_before, "%"),
        figure(", idle CPU with 100,000", cpu, "%"),
    ]
}

async fn idle_cpu_percent() -> f64 {
    let used =
        || Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime)).unwrap();
    tokio::time::sleep(Duration::from_secs(6)).await;
    let (before, span) = (used(), Duration::from_secs(4));
    tokio::time::sleep(span).await;
    100.0 * (used() - before).div_duration_f64(span)
}

fn resident_mib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
    kib.unwrap() / 1024.0
}
