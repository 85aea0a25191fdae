//! The benchmark. `scripts/bench` runs it, and `docs/performance.md` explains it.

mod capacity;
mod console;
mod doors;
mod floor;
mod history;
mod peers;
mod race;
mod rig;
mod scripts;
mod shop;
mod sizes;
mod waiting;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

/// The binary's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, ValueEnum)]
enum Table {
    /// Beside the peers, through `stepwell serve`
    Race,
    /// The same with a sync that takes 5 ms
    SlowSync,
    /// The same on PostgreSQL
    Postgres,
    /// One server on PostgreSQL, and ten
    Capacity,
    /// A whole `stepwell run`, beside a process that only runs the module
    Command,
    /// Each feature through each interface, at two sizes
    Sizes,
    /// Looking at runs in a ledger of a thousand, and of a million
    History,
    /// A run's page in Chromium, at two sizes
    Console,
    /// Many runs that wait for a signal, and many steps that wait for a server
    Waiting,
    /// A script, beside a component of the same language that only echoes
    Scripts,
}

#[derive(Parser)]
#[command(name = "scripts/bench")]
pub struct Options {
    #[arg(default_values = ["race", "slow-sync", "postgres"])]
    tables: Vec<Table>,
    /// Only the rows whose names have one of these
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// Measure Stepwell alone
    #[arg(long)]
    no_peers: bool,
    #[arg(long, default_value_t = 3)]
    repeats: usize,
    /// Where the guests `noop` and `probe` are built
    #[arg(long, hide = true)]
    guests: PathBuf,
    /// Where the homes go. It is on the disk that the peers use.
    #[arg(long, hide = true)]
    data: PathBuf,
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn wants(&self, row: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|word| row.contains(word))
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// With about three digits that matter.
fn rounded(value: f64) -> String {
    format!("{value:.*}", (2 - value.abs().max(0.001).log10().floor() as i32).max(0) as usize)
}

fn header(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), " --- |".repeat(columns.len()));
}

fn main() {
    if let Some(code) = std::env::var_os(floor::VARIABLE) {
        return floor::run(code.as_ref());
    }
    let options = Options::parse();
    let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: files.maximum, ..files },
    )
    .unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for table in &options.tables {
        runtime.block_on(async {
            match table {
                Table::Race => race::table(&options, rig::Setup::default()).await,
                Table::SlowSync => {
                    race::table(&options, rig::Setup { sync_ms: Some(5), ..Default::default() }).await
                }
                Table::Postgres => {
                    race::table(&options, rig::Setup { postgres: true, ..Default::default() }).await
                }
                Table::Capacity => capacity::table(&options).await,
                Table::Command => floor::table(&options),
                Table::Sizes => sizes::table(&options).await,
                Table::History => history::table(&options).await,
                Table::Console => console::table(&options).await,
                Table::Waiting => waiting::table(&options).await,
                Table::Scripts => scripts::table(&options).await,
            }
        });
    }
}
