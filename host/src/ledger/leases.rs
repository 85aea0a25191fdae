//! The right to run one attempt, and the checks that it still stands.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value};
use uuid::Uuid;

use super::effects::JournalId;
use super::slots::{Slot, StepKey};
use super::tx::{Tx, params};
use super::{RunRef, WorkerId};
use crate::error::{Code, Error, Result};
use crate::model::names::{Digest, Name};
use crate::model::plan::{Plan, Step};
use crate::model::state::{State, Stop};

/// What a worker needs to know of a run.
#[derive(Debug)]
pub struct RunContext {
    pub run: RunRef,
    pub namespace: Name,
    pub submitted_by: String,
    pub plan: Arc<Plan>,
    pub inputs: Arc<Map<String, Value>>,
    /// The digests of its input files.
    pub files: BTreeMap<String, Digest>,
    /// Whether a step may start while its claim is still being committed.
    pub pipelined: bool,
    pub dry: bool,
}

/// What an attempt takes over from the step's row. A first attempt has little or none.
#[derive(Debug, Default)]
pub struct Carried {
    pub has_journal: bool,
    /// An earlier attempt committed its file changes, so this one only puts them in place.
    pub committed: bool,
    /// Its run has stopped. It may replay its effects to reach its result, so that it can be undone, and make no new one.
    pub finishing: bool,
    pub previous_error: Option<Error>,
    /// The rounds that count against the step's limit.
    pub rounds_used: u32,
    /// The values of `item`, `index`, `round`, `previous` and an undo's `output`.
    pub locals: Map<String, Value>,
}

/// Every write under it checks `fence` and `attempt`.
#[derive(Clone, Debug)]
pub struct Lease {
    pub context: Arc<RunContext>,
    pub(super) slot: Slot,
    pub fence: u32,
    /// Tells two first claims of a step apart, when one of them was made ahead and then refused.
    pub attempt: Uuid,
    pub worker: WorkerId,
    pub carried: Arc<Carried>,
}

impl Lease {
    pub fn step(&self) -> &Step {
        self.slot.step(&self.context.plan)
    }

    pub fn label(&self) -> String {
        self.slot.label(&self.context.plan)
    }

    /// Its position in the plan, unless it is an item or an undo.
    pub fn node(&self) -> Option<usize> {
        self.slot.is_node().then_some(self.slot.node as usize)
    }

    /// The lease that the completion of this step will claim for the step that follows it, if any.
    pub fn follower(&self) -> Option<Self> {
        let node = self.context.plan.follower(self.node().filter(|_| self.context.pipelined)?)?;
        let (context, slot) = (self.context.clone(), Slot::of_node(self.slot.run(), node));
        Some(Self {
            context,
            slot,
            fence: 1,
            attempt: Uuid::new_v4(),
            worker: self.worker,
            carried: Arc::default(),
        })
    }

    pub(super) fn key(&self) -> StepKey {
        self.slot.key
    }
}

/// The row of a step whose lease stands.
pub(super) struct Held {
    pub started_at: i64,
    pub journal: Option<JournalId>,
}

impl Tx<'_> {
    /// Refuses a worker that has lost this lease.
    pub(super) fn fence(&self, lease: &Lease) -> Result<Held> {
        // In `WHERE`, the status would lead PostgreSQL through all the steps that are running.
        let row: Option<(Option<i64>, _)> = self.optional(
            "SELECT CASE WHEN TRUE AND fence = ? AND attempt = ? AND status = 'running' THEN started_at END, journal FROM steps WHERE id = ?",
            params![lease.fence, lease.attempt.as_bytes(), lease.key()],
        )?;
        row.and_then(|(started_at, journal)| Some(Held { started_at: started_at?, journal }))
            .ok_or_else(|| Error::new(Code::WorkerLost, "this worker no longer holds the step's lease"))
    }

    /// Refuses an attempt that must stop: its lease is lost, its run is over, or its module is revoked or halted.
    pub fn may_go_on(&self, lease: &Lease) -> Result<()> {
        self.held(lease).map(drop)
    }

    fn held(&self, lease: &Lease) -> Result<Held> {
        let held = self.fence(lease)?;
        let run = self.run_row(lease.slot.run())?;
        let cut_short = run.has_stopped(lease.slot)
            && run.stop != Some(Stop::Failing)
            && !(lease.carried.finishing && run.undoes);
        if cut_short || run.deadline.is_some_and(|deadline| deadline <= self.now.steady) {
            return Err(Error::new(Code::Cancelled, "the run was stopped"));
        }
        self.obstacle(lease.step().digest())?.map_or(Ok(held), Err)
    }

    /// As [`Self::may_go_on`], before anything leaves for good.
    pub(super) fn may_act(&self, lease: &Lease) -> Result<Held> {
        let held = self.held(lease)?;
        let run = self.run_row(lease.slot.run())?;
        if lease.carried.finishing && run.stop.is_some() {
            return Err(Error::new(
                Code::Cancelled,
                "the run was stopped before this step had made all of its effects",
            ));
        }
        if run.asks || run.approved_until.is_some_and(|until| until <= self.now.wall) {
            return Err(Error::new(Code::Interrupted, "the approval of its grants has expired"));
        }
        Ok(held)
    }

    /// Ends a lease under which nothing ran. That is no attempt.
    pub(super) fn put_back(&self, lease: &Lease, state: State, delay_ms: i64) -> Result<()> {
        self.execute("UPDATE steps SET attempts = attempts - 1 WHERE id = ?", [lease.key()])?;
        let stopped = state != State::Expanded && self.run_row(lease.slot.run())?.has_stopped(lease.slot);
        self.put(lease.key(), if stopped { State::Cancelled } else { state }, delay_ms)?;
        self.settle(lease.slot.run())
    }

    /// For each of these steps of a lease's run, which have ended, a JSON table of its `output`, `status` and `error`.
    pub fn results(&self, lease: &Lease, nodes: &[usize]) -> Result<Vec<String>> {
        self.fence(lease)?;
        let rows = self.one_of_each(
            "SELECT status, coalesce(output, 'null'), coalesce(error, 'null') FROM steps WHERE id = ?",
            &Vec::from_iter(nodes.iter().map(|node| StepKey::new(lease.slot.run(), *node))),
        )?;
        let result = |(state, output, error): (State, String, String)| {
            format!(r#"{{"output":{output},"status":"{}","error":{error}}}"#, state.status())
        };
        Ok(rows.into_iter().map(result).collect())
    }
}
