//! What the tests share. Each command's output is printed, so a failed test shows its whole story.

mod clock;
mod database;
mod files;
mod guests;
mod plan;
mod process;
mod report;
mod scene;
mod secrets;
mod server;
mod terminal;
mod tools;
mod trace;

use std::time::{Duration, Instant};

pub use clock::Clock;
pub use database::Database;
pub use files::{append, file, put, tree};
pub use guests::{component, example, preview1, root, shop_service};
pub use plan::{With, abandon, module, op, start};
pub use process::{Outcome, Process};
pub use report::Run;
pub use scene::Scene;
pub use secrets::CANARY;
pub use serde_json::{Value, json};
pub use server::{Gate, Reply, Server};
pub use terminal::on_terminal;

/// How long anything is awaited. It ends a test that hangs, and is no measure of speed.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Waits for a state that another process reaches without announcing it.
#[track_caller]
pub fn until(what: &str, mut reached: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    let mut pause = Duration::from_millis(2);
    while !reached() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(40));
    }
}
