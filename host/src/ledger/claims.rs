//! Finding the steps that are due, and claiming them.
//!
//! Queries repeat the condition of the partial index that they are meant to use, or SQLite would not use it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use indexmap::IndexSet;

use serde_json::{Map, Value};
use uuid::Uuid;

use super::endings::Claim;
use super::leases::{Carried, Lease, RunContext};
use super::placement::ASIDE;
use super::slots::{RunRow, RunSeq, Slot, StepKey};
use super::tx::{Json, Tx, params, row};
use super::{RunRef, WorkerId};
use crate::error::{Code, Error, Result};
use crate::model::state::State;

/// The runs that a worker takes steps from.
#[derive(Clone, Debug)]
pub enum Reach {
    All,
    /// This run, any step that it waits for under a key or for a file, and any publication that was cut short.
    Run(RunRef),
}

const DUE: &str =
    "SELECT node, item, undoes, status, fence, kept, finishing, journal IS NOT NULL, round, round_base,
    error, data, previous FROM steps WHERE id = ?";

row! {
    struct Due {
        node: u32,
        item: Option<u32>,
        undoes: Option<StepKey>,
        state: State,
        fence: u32,
        kept: Option<State>,
        finishing: bool,
        has_journal: bool,
        round: u32,
        round_base: u32,
        error: Option<Json<Error>>,
        data: Option<Json<Value>>,
        previous: Option<Json<Value>>,
    }
}

impl Tx<'_> {
    /// Milliseconds until a step within reach is due, if any ever is.
    pub fn next_due(&self, reach: &Reach) -> Result<Option<i64>> {
        Ok(self.due(reach, i64::MAX - 1, 1)?.iter().map(|(_, due)| due - self.now.steady).min())
    }

    /// Whether a worker that is to stop when idle should stay. For one run, it stays through timers and signals too.
    pub fn is_busy(&self, reach: &Reach) -> Result<bool> {
        match reach {
            Reach::Run(run) => Ok(self.is_active(run)? || self.has_step(run.seq, State::Running)? || self.has_step(run.seq, State::Pending)?),
            Reach::All => Ok(self.next_due(reach)?.is_some_and(|due_in| due_in <= 0)
                || self.value("SELECT EXISTS (SELECT 1 FROM steps WHERE status IN ('running', 'pending', 'waiting') AND status <> 'succeeded'
 AND (status <> 'pending' OR due < ?))", [ASIDE / 2])?),
        }
    }

    fn due(&self, reach: &Reach, by: i64, most: usize) -> Result<Vec<(StepKey, i64)>> {
        let (most, by) = (most as i64, by.min(ASIDE / 2));
        let mut due = self.due_here(if let Reach::Run(run) = reach { Some(run.seq) } else { None }, most)?;
        due.extend(self.due_anywhere(reach, by, most)?);
        Ok(due)
    }

    fn due_anywhere(&self, reach: &Reach, by: i64, most: i64) -> Result<Vec<(StepKey, i64)>> {
        let Reach::Run(run) = reach else {
            return self.all(
                "SELECT id, due FROM steps INDEXED BY steps_due WHERE status IN ('pending', 'sleeping') AND due <= ? ORDER BY due LIMIT ?",
                [by, most],
            );
        };
        let mut due: Vec<(StepKey, i64)> = self.all(
            "SELECT id, due FROM staging CROSS JOIN steps WHERE id = step AND committed IS NOT NULL AND +status = 'pending' AND run <> ?1
             UNION SELECT id, due FROM steps INDEXED BY steps_by_journal
             WHERE journal IN (SELECT journal FROM steps WHERE status = 'waiting' AND status <> 'succeeded' AND run = ?1)
             AND status = 'pending' AND run <> ?1 AND due <= ?2
             UNION SELECT id, due FROM steps WHERE id IN (SELECT waits_for FROM steps WHERE status = 'waiting' AND status <> 'succeeded' AND run = ?1)
             AND +status = 'pending' AND +run <> ?1 AND due <= ?2",
            [run.seq, by],
        )?;
        for state in [State::Sleeping, State::Pending] {
            due.extend(self.all::<(StepKey, i64)>(
                "SELECT id, due FROM steps INDEXED BY steps_open
                 WHERE status = +? AND status <> 'succeeded' AND run = ? AND due <= ? ORDER BY due LIMIT ?",
                params![state, run.seq, by, most],
            )?);
        }
        Ok(due)
    }

    /// Claims up to `most` steps that are due, longest waiting first. Also says whether more may be due.
    pub fn claim(&self, worker: WorkerId, reach: &Reach, most: usize) -> Result<(Vec<Lease>, bool)> {
        self.past_refusal();
        let mut contexts: HashMap<RunSeq, Arc<RunContext>> = HashMap::new();
        let mut leases = Vec::new();
        let was_queued = std::mem::take(&mut self.news.borrow_mut().queued);
        let mut due: IndexSet<_> =
            self.due(reach, self.now.steady, most + 1)?.into_iter().map(|(key, _)| key).collect();
        // Half of the time, so that whatever no turn reaches still comes up by its age.
        if due.len() > most && matches!(reach, Reach::All) && self.shared.in_turn.fetch_not(Ordering::Relaxed)
        {
            due = self.due_in_turn(most)?.into_iter().map(|(key, _)| key).chain(due).collect();
        }
        let keys = Vec::from_iter(due.iter().take(most).copied());
        for (before, (&key, row)) in keys.iter().zip(self.one_of_each(DUE, &keys)?).enumerate() {
            // A step that could not be claimed may have moved others, for one by stopping its run.
            let row = if leases.len() == before { row } else { self.one(DUE, [key])? };
            let run = self.expire_approval(self.run_row(key.run())?)?;
            let context = match contexts.entry(run.seq) {
                Entry::Occupied(known) => known.get().clone(),
                Entry::Vacant(new) => new.insert(self.context(&run, reach)?).clone(),
            };
            leases.extend(self.claim_one(worker, &run, context, key, row)?);
        }
        if !leases.is_empty() {
            self.stay_enrolled(worker)?;
        }
        contexts.into_keys().try_for_each(|run| self.settle(run))?;
        let more = due.len() > most;
        // If all that was queued is taken, nobody need be woken for it.
        let news = &mut *self.news.borrow_mut();
        news.queued |= was_queued && (more || news.timed || !matches!(reach, Reach::All));
        Ok((leases, more))
    }

    fn claim_one(
        &self,
        worker: WorkerId,
        run: &RunRow,
        context: Arc<RunContext>,
        key: StepKey,
        due: Due,
    ) -> Result<Option<Lease>> {
        let slot = Slot { key, node: due.node, item: due.item, undoes: due.undoes };
        let committed = due.fence > 0 && self.has_committed(slot.key)?;
        let is_due = matches!(due.state, State::Pending | State::Sleeping);
        if !(is_due
            && (committed || self.may_start(run, &context, slot, &due)?)
            && self.place(&context, slot, committed)?)
        {
            return Ok(None);
        }
        // Taking a workspace over from another home drops what was committed there.
        let committed = committed && self.has_committed(slot.key)?;
        let attempt = Uuid::new_v4();
        self.execute(
            "UPDATE steps SET status = 'running', fence = fence + 1, attempts = attempts + ?, waits_for = NULL, need = NULL, throttle = NULL,
             attempt = ?, owner = ?, started_at = ? WHERE id = ?",
            params![!committed, attempt.as_bytes(), worker, self.now.wall, slot.key],
        )?;
        let mut locals = Map::new();
        locals.extend(
            slot.item
                .zip(due.data)
                .into_iter()
                .flat_map(|(index, Json(item))| [("index".into(), index.into()), ("item".into(), item)]),
        );
        let previous = due.previous.map(|Json(previous)| {
            (if slot.undoes.is_some() { "output" } else { "previous" }.into(), previous)
        });
        locals
            .extend(previous.into_iter().chain((due.round > 0).then(|| ("round".into(), due.round.into()))));
        let carried = Carried {
            has_journal: due.has_journal,
            committed,
            finishing: due.finishing,
            previous_error: due.error.map(|Json(error)| error),
            rounds_used: due.round - due.round_base,
            locals,
        };
        Ok(Some(Lease { context, slot, fence: due.fence + 1, attempt, worker, carried: Arc::new(carried) }))
    }

    /// If it may not, this also moves the step to where it belongs.
    fn may_start(&self, run: &RunRow, context: &RunContext, slot: Slot, due: &Due) -> Result<bool> {
        let ready = if due.finishing && run.parked { State::Paused } else { run.ready(slot) };
        if ready != State::Pending && !(due.finishing && ready == State::Cancelled) {
            self.put(slot.key, ready, 0)?;
        } else if let Some(kept) = due.kept {
            self.execute("UPDATE steps SET status = ?, kept = NULL WHERE id = ?", params![kept, slot.key])?;
            self.advance(run, &context.plan, slot, None)?;
        } else if let Some(obstacle) = self.obstacle(slot.step(&context.plan).digest())? {
            match obstacle.code {
                Code::Halted => self.put(slot.key, State::Paused, 0)?,
                _ => self.end_without_success(slot, obstacle.into())?,
            }
        } else {
            return Ok(true);
        }
        self.step_aside(slot.key).map(|()| false)
    }

    /// Lets others have what a step holds that is not going to run now.
    pub(super) fn step_aside(&self, step: StepKey) -> Result<()> {
        self.release_files(step)?;
        self.journal_of(step)?.map_or(Ok(()), |journal| self.wake(journal, Some(step)))
    }

    pub(super) fn context(&self, run: &RunRow, reach: &Reach) -> Result<Arc<RunContext>> {
        let (namespace, submitted_by, careful, Json(files), has_inputs): (_, _, bool, _, bool) = self.one(
            "SELECT namespace, submitted_by, careful, files, octet_length(inputs) > 2 FROM runs WHERE seq = ?",
            [run.seq],
        )?;
        let plan = self.plan(run.plan)?;
        let mut pipelined = !careful && !matches!(reach, Reach::Run(own) if own.seq != run.seq);
        for pin in plan.pins.values() {
            pipelined &= self.obstacle(Some(pin.digest))?.is_none();
        }
        let (inputs, dry) =
            (if has_inputs { self.inputs(run.seq, &run.id)? } else { Arc::default() }, run.dry);
        Ok(Arc::new(RunContext {
            run: RunRef { seq: run.seq, id: run.id.clone() },
            namespace,
            submitted_by,
            plan,
            inputs,
            files,
            pipelined,
            dry,
        }))
    }

    /// Claims a step that has no row yet, for the worker that has just finished the only one that it needs.
    pub(super) fn claim_follower(&self, run: &RunRow, lease: &Lease, claim: Claim) -> Result<bool> {
        if run.ready(lease.slot) != State::Pending
            || self.obstacle(lease.step().digest())?.is_some()
            || !self.may_follow(&lease.context, lease.step())?
        {
            return Ok(false);
        }
        let sql = "INSERT INTO steps (id, run, node, status, fence, attempts, attempt, owner, started_at)
                   VALUES (?, ?, ?, 'running', ?, 1, ?, ?, ?) ON CONFLICT DO NOTHING";
        let row = params![
            lease.key(),
            run.seq,
            lease.slot.node,
            lease.fence,
            lease.attempt.as_bytes(),
            lease.worker,
            self.now.wall
        ];
        match claim {
            Claim::IfNew => self.changes(sql, row),
            Claim::New => self.execute(sql, row).map(|()| true),
            Claim::Unwritten => Ok(true),
        }
    }
}
