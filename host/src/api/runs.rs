//! Looking at runs, and waiting for them.

use std::time::Duration;

use super::Stepwell;
use crate::error::Result;
use crate::ledger::views::{Activity, RunSummary, RunView};
use crate::ledger::{Commit, Event, RunRef, Tx};

use crate::model::state::Status;
use crate::worker::Worker;

/// How often a waiter looks for what workers of other processes did.
const LOOK_EVERY: Duration = Duration::from_millis(100);

impl Stepwell {
    /// Finds a run of this namespace by its id, or a unique prefix of it.
    pub async fn find(&self, id: &str) -> Result<RunRef> {
        let (namespace, id) = (self.namespace.clone(), id.to_owned());
        self.ledger().read(move |tx| tx.find_run(&namespace, &id)).await
    }

    /// The newest runs first.
    pub async fn list(&self, status: Option<Status>, most: u32) -> Result<Vec<RunSummary>> {
        let namespace = self.namespace.clone();
        self.ledger().read(move |tx| tx.list(&namespace, status, most)).await
    }

    pub async fn show(&self, run: &RunRef) -> Result<RunView> {
        self.read(run, |tx, run| tx.show(run)).await
    }

    /// Whether it moves on without a person, given workers, time and signals.
    pub async fn is_active(&self, run: &RunRef) -> Result<bool> {
        self.change(Commit::Nothing, run, |tx, run| tx.is_active(run)).await
    }

    /// Waits until the run has ended or needs a person. Some worker must be working on it.
    pub async fn wait(&self, run: &RunRef) -> Result<Status> {
        let at_rest = self.ledger().signals().at_rest(run);
        loop {
            let woken = at_rest.notified();
            let (active, status) = self
                .change(Commit::Nothing, run, |tx, run| Ok((tx.is_active(run)?, tx.status(run)?)))
                .await?;
            if !active {
                return Ok(status);
            }
            let _time_to_look = tokio::time::timeout(LOOK_EVERY, woken).await;
        }
    }

    /// The next few of a run's events, after the one with the id `after`.
    pub async fn events(&self, run: &RunRef, after: i64) -> Result<Vec<Event>> {
        self.read(run, move |tx, run| tx.events(run, after, 256, true)).await
    }

    /// How far a run has come: its last event, and how many of how many steps and items are done.
    pub async fn position(&self, run: &RunRef) -> Result<(i64, usize, usize)> {
        self.read(run, |tx, run| {
            tx.tally(run).and_then(|(done, known)| Ok((tx.last_event(run)?, done, known)))
        })
        .await
    }

    /// A few of the steps that are running.
    pub async fn activity(&self, run: &RunRef) -> Result<Vec<Activity>> {
        self.read(run, |tx, run| tx.activity(run, 4)).await
    }

    /// Refuses a step that the run does not have.
    pub async fn require_step(&self, run: &RunRef, step: String) -> Result<()> {
        self.read(run, move |tx, run| tx.require_step(run, &step)).await
    }

    /// Says that `caller` waits for this run, and will pass on its result.
    pub async fn attend(&self, run: &RunRef, caller: &Worker) -> Result<()> {
        let caller = caller.id();
        self.change(Commit::Unsynced, run, move |tx, run| tx.set_caller(run, Some(caller))).await
    }

    /// Says that a success was passed on, so that the same call again starts a new run.
    pub async fn reported(&self, run: &RunRef) -> Result<()> {
        self.change(Commit::Unsynced, run, |tx, run| tx.set_caller(run, None)).await
    }

    pub(super) async fn read<T: Send + 'static>(
        &self,
        run: &RunRef,
        query: impl FnOnce(&Tx<'_>, &RunRef) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let run = run.clone();
        self.ledger().read(move |tx| query(tx, &run)).await
    }

    pub(super) async fn change<T: Send + 'static>(
        &self,
        commit: Commit,
        run: &RunRef,
        operation: impl FnOnce(&Tx<'_>, &RunRef) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let run = run.clone();
        self.ledger().write(commit, move |tx| operation(tx, &run)).await
    }
}
