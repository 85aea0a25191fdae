//! Leases: claiming a step, and checking that a claim still stands.
//!
//! Queries on `steps_open` repeat its condition, `status <> 'succeeded'`, or SQLite would not use it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use rusqlite::params;
use rusqlite::types::{Assign, FromSql, FromSqlResult, ToSql, ValueRef};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::RunRef;
use super::modules::revoked;
use super::runs::RunSeq;
use super::tx::{Json, Tx};
use super::workers::WorkerId;
use crate::error::{Code, Error, Result};
use crate::model::names::{Digest, Name};
use crate::model::plan::{Plan, Step};
use crate::model::state::Status;

/// A step's row: its run, then its position in the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct StepKey(i64);

impl StepKey {
    const BITS: u32 = 24;

    pub fn new(run: RunSeq, index: usize) -> Self {
        Self(run << Self::BITS | index as i64)
    }

    /// The first and last key that a run's steps can have.
    pub fn range(run: RunSeq) -> [Self; 2] {
        [Self::new(run, 0), Self::new(run, (1 << Self::BITS) - 1)]
    }

    pub fn run(self) -> RunSeq {
        self.0 >> Self::BITS
    }

    pub fn index(self) -> usize {
        (self.0 & ((1 << Self::BITS) - 1)) as usize
    }
}

impl ToSql for StepKey {
    fn to_sql(&self, slot: Assign<'_>) -> rusqlite::Result<()> {
        self.0.to_sql(slot)
    }
}

impl FromSql for StepKey {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_i64().map(Self)
    }
}

/// The runs that a worker takes steps from.
#[derive(Clone, Debug)]
pub enum Reach {
    All,
    /// This run, any step that it waits for under a key, and any publication that was cut short.
    Run(RunRef),
}

/// What a worker needs to know of a run.
#[derive(Debug)]
pub struct RunContext {
    pub run: RunRef,
    pub namespace: Name,
    pub plan: Arc<Plan>,
    pub inputs: Arc<Map<String, Value>>,
    /// The digests of its input files.
    pub files: BTreeMap<String, Digest>,
    /// Whether a step may start while its claim is still being committed.
    pub pipelined: bool,
}

/// The right to run one attempt. Every write under it checks `fence` and `attempt`.
#[derive(Clone, Debug)]
pub struct Lease {
    pub context: Arc<RunContext>,
    pub index: usize,
    pub fence: u32,
    /// Tells two first claims of a step apart, when one of them was made ahead and then refused.
    pub attempt: Uuid,
    pub worker: WorkerId,
    pub has_journal: bool,
    /// An earlier attempt committed its file changes, so this one only puts them in place.
    pub committed: bool,
    pub previous_error: Option<Arc<Error>>,
}

impl Lease {
    pub fn step(&self) -> &Step {
        &self.context.plan.steps[self.index]
    }

    /// The lease that the completion of this step will claim for the step that follows it, if any.
    pub fn follower(&self) -> Option<Self> {
        let index = self.context.plan.follower(self.index).filter(|_| self.context.pipelined)?;
        Some(Self {
            index,
            fence: 1,
            attempt: Uuid::new_v4(),
            has_journal: false,
            committed: false,
            previous_error: None,
            ..self.clone()
        })
    }

    pub(super) fn key(&self) -> StepKey {
        StepKey::new(self.context.run.seq, self.index)
    }
}

impl Tx<'_> {
    /// Milliseconds until a step within reach is due, if any is pending.
    pub fn next_due(&self, reach: &Reach) -> Result<Option<i64>> {
        Ok(self.pending(reach, i64::MAX, 1)?.iter().map(|(_, due)| due - self.now.steady).min())
    }

    /// Whether any step within reach is running, or will run without a person.
    pub fn is_busy(&self, reach: &Reach) -> Result<bool> {
        let [first, last] = match reach {
            Reach::All => [0, RunSeq::MAX],
            Reach::Run(run) => [run.seq; 2],
        };
        self.value(
            "SELECT EXISTS (SELECT 1 FROM steps WHERE status IN ('running', 'pending', 'waiting')
                            AND status <> 'succeeded' AND run BETWEEN ? AND ?)",
            [first, last],
        )
    }

    fn pending(&self, reach: &Reach, due_by: i64, most: usize) -> Result<Vec<(StepKey, i64)>> {
        let most = most as i64;
        let Reach::Run(run) = reach else {
            return self.all(
                "SELECT id, due FROM steps INDEXED BY steps_due WHERE status = 'pending' AND due <= ? ORDER BY due LIMIT ?",
                [due_by, most],
            );
        };
        let mut due = self.all(
            "SELECT id, due FROM steps INDEXED BY steps_open
             WHERE status = 'pending' AND status <> 'succeeded' AND run = ? AND due <= ? ORDER BY due LIMIT ?",
            [run.seq, due_by, most],
        )?;
        due.extend(self.all::<(StepKey, i64)>(
            "SELECT id, due FROM steps INDEXED BY steps_by_journal
             WHERE journal IN (SELECT journal FROM steps WHERE status = 'waiting' AND status <> 'succeeded' AND run = ?1)
             AND status = 'pending' AND run <> ?1 AND due <= ?2 ORDER BY due LIMIT ?3",
            [run.seq, due_by, most],
        )?);
        due.extend(self.all::<(StepKey, i64)>(
            "SELECT id, due FROM staging CROSS JOIN steps ON id = step WHERE committed IS NOT NULL AND +status = 'pending' AND run <> ?",
            [run.seq],
        )?);
        Ok(due)
    }

    /// Claims up to `most` steps that are due, longest waiting first.
    pub fn claim(&self, worker: WorkerId, reach: &Reach, most: usize) -> Result<Vec<Lease>> {
        let mut contexts: HashMap<RunSeq, Arc<RunContext>> = HashMap::new();
        let mut leases = Vec::new();
        for (key, _) in self.pending(reach, self.now.steady, most)?.into_iter().take(most) {
            let context = match contexts.get(&key.run()) {
                Some(context) => context.clone(),
                None => contexts.entry(key.run()).or_insert(self.context(key.run(), reach)?).clone(),
            };
            let digest = context.plan.steps[key.index()].module.digest;
            let committed = !context.pipelined && self.has_committed(key)?;
            if !context.pipelined && !committed && self.is_revoked(digest)? {
                self.end_without_success(key, revoked(digest).into())?;
                continue;
            }
            let attempt = Uuid::new_v4();
            self.execute(
                "UPDATE steps SET status = 'running', fence = fence + 1, attempts = attempts + ?, waits_for = NULL,
                 attempt = ?, owner = ?, started_at = ? WHERE id = ? AND status = 'pending'",
                params![!committed, attempt.as_bytes(), worker, self.now.wall, key],
            )?;
            let (fence, has_journal, error): (_, _, Option<Json<Error>>) =
                self.one("SELECT fence, journal IS NOT NULL, error FROM steps WHERE id = ?", [key])?;
            let previous_error = error.map(|Json(error)| Arc::new(error));
            leases.push(Lease {
                context,
                index: key.index(),
                fence,
                attempt,
                worker,
                has_journal,
                committed,
                previous_error,
            });
        }
        contexts.into_keys().try_for_each(|run| self.settle(run))?;
        Ok(leases)
    }

    fn context(&self, seq: RunSeq, reach: &Reach) -> Result<Arc<RunContext>> {
        let (id, namespace, plan, careful, Json(files)): (String, _, _, bool, _) =
            self.one("SELECT id, namespace, plan, careful, files FROM runs WHERE seq = ?", [seq])?;
        let plan = self.plan(plan)?;
        let mut pipelined = !careful && !matches!(reach, Reach::Run(own) if own.seq != seq);
        for pin in plan.pins.values() {
            pipelined &= !self.is_revoked(pin.digest)?;
        }
        let inputs = self.inputs(seq, &id)?;
        Ok(Arc::new(RunContext { run: RunRef { seq, id }, namespace, plan, inputs, files, pipelined }))
    }

    /// Refuses a worker that has lost this lease.
    pub(super) fn fence(&self, lease: &Lease) -> Result<()> {
        let holds = self.value(
            "SELECT EXISTS (SELECT 1 FROM steps WHERE id = ? AND fence = ? AND attempt = ? AND status = 'running')",
            params![lease.key(), lease.fence, lease.attempt.as_bytes()],
        )?;
        if holds { Ok(()) } else { Err(lease_lost()) }
    }

    /// Refuses an attempt that must stop: its lease is lost, its run cancelled or its module revoked.
    pub fn may_go_on(&self, lease: &Lease) -> Result<()> {
        self.fence(lease)?;
        if self.run_status(lease.context.run.seq)? == Status::Cancelled {
            return Err(Error::new(Code::Cancelled, "the run was cancelled"));
        }
        self.refuse_revoked(lease.step().module.digest)
    }

    /// The outputs of finished steps of a lease's run, as JSON text.
    pub fn outputs(&self, lease: &Lease, indices: &[usize]) -> Result<Vec<String>> {
        self.fence(lease)?;
        let key = |index: &usize| StepKey::new(lease.context.run.seq, *index);
        indices
            .iter()
            .map(|index| self.value("SELECT output FROM steps WHERE id = ?", [key(index)]))
            .collect()
    }
}

pub(super) fn lease_lost() -> Error {
    Error::new(Code::WorkerLost, "this worker no longer holds the step's lease")
}
