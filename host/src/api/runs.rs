//! Looking at runs, and answering what they wait for.

use std::time::Duration;

use super::Stepwell;
use crate::error::{Code, Error, Result};
use crate::journal::resolved_answer;
use crate::ledger::views::{Activity, RunSummary, RunView};
use crate::ledger::{Commit, Event, RunRef, Tx};
use crate::model::policy::Ask;
use crate::model::state::Status;
use crate::worker::Worker;

/// How often a waiter looks for what workers of other processes did.
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// What a person found out about an effect in doubt.
#[derive(Clone, Debug)]
pub enum Resolution {
    /// It happened. The step gets this as its answer.
    Applied {
        status: Option<u16>,
        body: Vec<u8>,
    },
    NotApplied,
}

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

    pub async fn status(&self, run: &RunRef) -> Result<Status> {
        self.change(Commit::Nothing, run, |tx, run| tx.status(run)).await
    }

    /// Waits until the run has ended or needs a person. Some worker must be working on it.
    pub async fn wait(&self, run: &RunRef) -> Result<Status> {
        let at_rest = self.ledger().signals().at_rest(run);
        loop {
            let woken = at_rest.notified();
            let status = self.status(run).await?;
            if !status.is_active() {
                return Ok(status);
            }
            let _time_to_look = tokio::time::timeout(LOOK_EVERY, woken).await;
        }
    }

    /// The next few of a run's events, after the one with the id `after`.
    pub async fn events(&self, run: &RunRef, after: i64) -> Result<Vec<Event>> {
        self.read(run, move |tx, run| tx.events(run, after, 256, true)).await
    }

    /// How far a run has come: its last event, and how many of how many steps have succeeded.
    pub async fn position(&self, run: &RunRef) -> Result<(i64, usize, usize)> {
        self.read(run, |tx, run| Ok((tx.last_event(run)?, tx.succeeded(run)?, tx.plan_of(run)?.steps.len())))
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

    /// Approves the grants that a run waits for. If `shown` is given, they must still be those.
    pub async fn approve(&self, run: &RunRef, id: Option<String>, shown: Option<Vec<Ask>>) -> Result<()> {
        let policy = self.core.outside.policy.now()?;
        let approve = move |tx: &Tx<'_>, run: &RunRef| {
            policy.review(&*tx.plan_of(run)?)?;
            tx.answer_approval(run, id.as_deref(), shown.as_deref(), true)
        };
        self.change(Commit::Synced, run, approve).await
    }

    pub async fn reject(&self, run: &RunRef, id: Option<String>) -> Result<()> {
        self.change(Commit::Synced, run, move |tx, run| tx.answer_approval(run, id.as_deref(), None, false))
            .await
    }

    /// Settles an effect in doubt, and queues its step. Returns the process that sent it, if that is frozen and may yet wake.
    pub async fn resolve(
        &self,
        run: &RunRef,
        step: String,
        id: Option<String>,
        resolution: Resolution,
    ) -> Result<Option<u32>> {
        let answer = match resolution {
            Resolution::Applied { status, body } => {
                Some(move |call: &[u8]| resolved_answer(call, status, body))
            }
            Resolution::NotApplied => None,
        };
        self.change(Commit::Synced, run, move |tx, run| tx.resolve(run, &step, id.as_deref(), answer)).await
    }

    /// Queues the steps that stopped, with a fresh budget of attempts. What is done stays done.
    pub async fn retry(&self, run: &RunRef) -> Result<()> {
        let policy = self.core.outside.policy.now()?;
        let asks = self.read(run, move |tx, run| policy.review(&*tx.plan_of(run)?)).await?;
        self.change(Commit::Synced, run, move |tx, run| tx.retry(run, &asks)).await
    }

    /// Stops a run. An effect in flight is seen through, and none follows it.
    pub async fn cancel(&self, run: &RunRef) -> Result<()> {
        self.change(Commit::Synced, run, |tx, run| {
            tx.cancel(run, Error::new(Code::Cancelled, "the run was cancelled"))
        })
        .await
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

    async fn read<T: Send + 'static>(
        &self,
        run: &RunRef,
        query: impl FnOnce(&Tx<'_>, &RunRef) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let run = run.clone();
        self.ledger().read(move |tx| query(tx, &run)).await
    }

    async fn change<T: Send + 'static>(
        &self,
        commit: Commit,
        run: &RunRef,
        operation: impl FnOnce(&Tx<'_>, &RunRef) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let run = run.clone();
        self.ledger().write(commit, move |tx| operation(tx, &run)).await
    }
}
