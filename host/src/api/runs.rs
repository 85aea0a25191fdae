//! Looking at runs, and waiting for them.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Stepwell;
use crate::error::Result;
use crate::ledger::views::{Activity, Attention, RunSummary, RunView};
use crate::ledger::{Commit, Event, Rest, RunRef, Tx};
use crate::model::authority::Clearance;
use crate::model::names::Name;

use crate::model::state::Status;
use crate::worker::Worker;

/// In one answer of [`Stepwell::events`].
pub const MAX_EVENTS: usize = 256;
/// How often a waiter looks for what workers of other processes did, unless and if it is told of that.
const LOOK_EVERY: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(1)];

/// How far a run has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Position {
    pub status: Status,
    /// It moves on without a person, given workers, time and signals.
    pub active: bool,
    pub last_event: i64,
    /// Steps and items.
    pub done: usize,
    pub known: usize,
}

/// A run's plan as it was checked, and the order of its steps.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Graph {
    pub plan: serde_json::Value,
    pub nodes: Vec<Node>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Node {
    pub id: Name,
    pub needs: Vec<Name>,
}

impl Stepwell {
    /// Finds a run of this namespace by its id, or a unique prefix of it.
    pub async fn find(&self, id: &str) -> Result<RunRef> {
        let (namespace, id) = (self.admit(Clearance::Viewer)?.clone(), id.to_owned());
        self.ledger().glance(move |tx| tx.find_run(&namespace, &id)).await
    }

    /// The newest runs first. A page goes on from the id that the last one ended with.
    pub async fn list(
        &self,
        status: Option<Status>,
        before: Option<String>,
        most: u32,
    ) -> Result<Vec<RunSummary>> {
        let namespace = self.admit(Clearance::Viewer)?.clone();
        let page = move |tx: &Tx<'_>| {
            tx.list(
                &namespace,
                status,
                before.map(|id| tx.cursor(Some(&namespace), &id)).transpose()?.as_ref(),
                most,
            )
        };
        self.ledger().read(page).await
    }

    /// The runs that have a question for a person, paged as [`Self::list`] is.
    pub async fn inbox(
        &self,
        all_namespaces: bool,
        before: Option<String>,
        most: u32,
    ) -> Result<Vec<Attention>> {
        let me = self.identity()?;
        let namespace = (!(all_namespaces && me.all_namespaces)).then_some(me.namespace);
        let page = move |tx: &Tx<'_>| {
            let runs = tx.inbox(
                namespace.as_ref(),
                before.map(|id| tx.cursor(namespace.as_ref(), &id)).transpose()?.as_ref(),
                most,
            )?;
            runs.iter().map(|run| tx.attention(run)).collect()
        };
        self.ledger().read(page).await
    }

    pub async fn graph(&self, run: &RunRef) -> Result<Graph> {
        self.read(run, |tx, run| {
            let plan = tx.plan_of(run)?;
            let id = |node: &usize| plan.steps[*node].spec.id.clone();
            let nodes = plan
                .written()
                .iter()
                .map(|step| Node { id: step.spec.id.clone(), needs: step.needs.iter().map(id).collect() });
            Ok(Graph {
                plan: serde_json::from_str(&plan.text()).map_err(crate::Error::internal)?,
                nodes: nodes.collect(),
            })
        })
        .await
    }

    pub async fn show(&self, run: &RunRef) -> Result<RunView> {
        let small = run.clone();
        match self
            .ledger()
            .glance(move |tx| tx.is_small(&small)?.then(|| tx.show(&small)).transpose())
            .await?
        {
            Some(view) => Ok(view),
            None => self.read(run, |tx, run| tx.show(run)).await,
        }
    }

    /// Whether it moves on without a person, given workers, time and signals.
    pub async fn is_active(&self, run: &RunRef) -> Result<bool> {
        let run = run.clone();
        self.ledger().glance(move |tx| tx.is_active(&run)).await
    }

    /// Waits until the run has ended or needs a person. Some worker must be working on it.
    pub async fn wait(&self, run: &RunRef) -> Result<Status> {
        self.wait_for(run, self.ledger().signals().at_rest(run)).await
    }

    pub(super) async fn wait_for(&self, run: &RunRef, mut rest: Rest) -> Result<Status> {
        loop {
            let run = run.clone();
            match self.ledger().glance(move |tx| Ok((tx.is_active(&run)?, tx.status(&run)?))).await {
                Ok((false, status)) => return Ok(status),
                Err(error) if error.code != crate::Code::LedgerInterrupted => return Err(error),
                _ => drop(self.next_look(&mut rest).await),
            }
        }
    }

    /// Says whether the run has come to rest, if only for a moment.
    pub(super) async fn next_look(&self, rest: &mut Rest) -> bool {
        tokio::time::timeout(LOOK_EVERY[usize::from(self.ledger().is_heard())], rest.reached()).await.is_ok()
    }

    /// The next few of a run's events, after the one with the id `after`.
    pub async fn events(&self, run: &RunRef, after: i64) -> Result<Vec<Event>> {
        self.read(run, move |tx, run| tx.events(run, after, MAX_EVENTS as u32, true)).await
    }

    pub async fn position(&self, run: &RunRef) -> Result<Position> {
        self.read(run, |tx, run| {
            let (done, known) = tx.tally(run)?;
            Ok(Position {
                status: tx.status(run)?,
                active: tx.is_active(run)?,
                last_event: tx.last_event(run)?,
                done,
                known,
            })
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
        self.admit(Clearance::Agent)?;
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
