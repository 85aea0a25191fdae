//! The worker of `stepwell mcp`. It starts with the first run, and takes only the runs that its client asks about.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use stepwell::{Result, Stepwell, Worker};
use tokio::sync::OnceCell;
use tokio_util::task::TaskTracker;

pub struct Working {
    stepwell: Stepwell,
    worker: OnceCell<Worker>,
    runs: Mutex<HashSet<String>>,
    tasks: TaskTracker,
}

impl Working {
    pub fn new(stepwell: Stepwell) -> Self {
        Self { stepwell, worker: OnceCell::new(), runs: Mutex::default(), tasks: TaskTracker::new() }
    }

    /// Works on a run in the background, until it has ended or needs a person.
    pub async fn take_up(self: &Arc<Self>, id: &str) -> Result<()> {
        let run = self.stepwell.find(id).await?;
        if !self.stepwell.is_active(&run).await? {
            return Ok(());
        }
        self.worker.get_or_try_init(|| self.stepwell.worker(Stepwell::DEFAULT_LEASE)).await?;
        if self.runs.lock().insert(run.id.clone()) {
            let this = self.clone();
            self.tasks.spawn(async move {
                if let Some(worker) = this.worker.get() {
                    drop(
                        worker
                            .work_on(&run)
                            .await
                            .inspect_err(|error| eprintln!("cannot work on run {}: {error}", run.id)),
                    );
                }
                this.runs.lock().remove(&run.id);
            });
        }
        Ok(())
    }

    /// Lets the effects that are in flight finish.
    pub async fn finish(&self) {
        self.worker.get().inspect(|worker| worker.stop());
        self.tasks.close();
        self.tasks.wait().await;
    }
}
