//! The benchmark. `scripts/bench` runs it, and `docs/performance.md` explains it.

mod peers;
mod rig;
mod scripts;
mod workloads;

use std::path::PathBuf;

use clap::Parser;

use self::rig::Rig;
use self::workloads::{Figure, WORKLOADS};

/// The binary's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Options {
    /// Only these workloads
    workloads: Vec<String>,
    /// Where the guests `noop` and `probe` are built
    #[arg(long)]
    guests: PathBuf,
    /// Where the homes go; keep it on the disk that the peers use, and not on tmpfs
    #[arg(long)]
    data: PathBuf,
    /// A program that takes `PEER WORKLOAD`, and prints the peer's figures as JSON
    #[arg(long)]
    peers: Option<PathBuf>,
    #[arg(long, default_value_t = 3)]
    repeats: usize,
    #[arg(long, hide = true)]
    bench: bool,
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() {
    let options = Options::parse();

    println!("| Workload | Stepwell | Peers | Ratio to the best |\n| --- | --- | --- | --- |");
    for (name, workload) in WORKLOADS
        .iter()
        .filter(|(name, _)| options.workloads.is_empty() || options.workloads.iter().any(|one| one == name))
    {
        let measure = || {
            let runtime = tokio::runtime::Runtime::new().expect("a runtime starts");
            runtime.block_on(async { workload(Rig::start(&options.data, &options.guests).await).await })
        };
        let repeats: Vec<Vec<Figure>> = std::iter::repeat_with(measure).take(options.repeats).collect();
        for (at, figure) in repeats[0].iter().enumerate() {
            let ours = median(repeats.iter().map(|figures| figures[at].value).collect());
            let theirs = options
                .peers
                .as_deref()
                .zip(figure.peers_field)
                .map(|(run, field)| peers::measure(run, name, field, options.repeats));
            let (listed, ratio) = theirs
                .map(|theirs| peers::compare(ours, &theirs, figure.unit.ends_with("/s")))
                .unwrap_or_default();
            println!(
                "| `{name}`{} | {ours:.*} {} | {listed} | {ratio} |",
                figure.label,
                if ours < 100.0 { 2 } else { 0 },
                figure.unit
            );
        }
    }
}
