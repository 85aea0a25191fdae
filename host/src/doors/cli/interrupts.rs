//! Ctrl-C, and its equivalent from a service manager.

use stepwell::{Result, Worker};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::output::note;
use super::{Exit, fault};

pub struct Interrupts([Signal; 2]);

impl Interrupts {
    pub fn listen() -> Result<Self> {
        Ok(Self([
            signal(SignalKind::interrupt()).map_err(fault)?,
            signal(SignalKind::terminate()).map_err(fault)?,
        ]))
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }

    /// Runs `work` to its end. One signal calls `stop`, and a second ends the process.
    pub async fn guard(&mut self, stop: impl FnOnce(), work: impl Future<Output = Result<()>>) -> Result<()> {
        let stop = async {
            self.next().await;
            stop();
            self.next().await;
            std::process::exit(Exit::Interrupted as i32)
        };
        tokio::select! {
            result = work => result,
            never = stop => never,
        }
    }

    pub async fn guard_worker(
        &mut self,
        worker: &Worker,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let stop = || {
            worker.stop();
            note(
                "Stopping once the requests in flight have finished. Ctrl-C again stops now, and leaves them in doubt.",
            );
        };
        self.guard(stop, work).await
    }
}
