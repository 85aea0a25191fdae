//! What a step that is done sets in motion, and how a run's state follows from its steps'.

use std::sync::LazyLock;

use super::endings::Success;
use super::leases::Lease;
use super::slots::{RunRow, RunSeq, Slot, StepKey};
use super::tx::{Json, Tx, params};
use crate::error::{Code, Error, Result};
use crate::model::plan::Plan;
use crate::model::state::{Move, Outlook, State, Stop};

impl Tx<'_> {
    /// Writes the result of a step that is done. One whose claim is `unwritten` has no row yet.
    pub(super) fn complete(
        &self,
        run: &RunRow,
        plan: &Plan,
        slot: Slot,
        state: State,
        success: &Success,
        unwritten: Option<&Lease>,
    ) -> Result<()> {
        let files = (!success.files.changes.is_empty()).then_some(Json(&success.files));
        let metrics = (!success.metrics.is_empty()).then_some(Json(&success.metrics));
        let error = success.error.as_ref().map(Json);
        let result = params![state, error, success.reused_from, metrics, files, success.output, slot.key];
        match unwritten {
            None => self.execute(
                "UPDATE steps SET status = ?, progress = NULL, throttle = NULL, error = ?, reused_from = ?, metrics = ?, files = ?, output = ? WHERE id = ?",
                result,
            )?,
            Some(lease) => self.execute(
                "INSERT INTO steps (status, error, reused_from, metrics, files, output, id, run, node, fence, attempts, attempt, owner, started_at)
                 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 1, ?, ?, ?)",
                &*[result, params![run.seq, slot.node, lease.fence, lease.attempt.as_bytes(), lease.worker, self.now.wall]].concat(),
            )?,
        }
        self.keep_metrics(slot, &success.metrics)?;
        let step = slot.step(plan);
        let did_work = state == State::Succeeded
            && success.reused_from.is_none()
            && step.spec.for_each.is_some() == slot.item.is_some();
        if did_work && step.undo.is_some() && !run.dry {
            self.mark_undoable(slot)?;
        }
        Ok(())
    }

    /// Queues what waited for a step that is done, apart from the step that was `claimed` with it.
    pub(super) fn advance(
        &self,
        run: &RunRow,
        plan: &Plan,
        slot: Slot,
        claimed: Option<usize>,
    ) -> Result<()> {
        if let Some(original) = slot.undoes {
            return self.mark_undone(original, slot.key);
        }
        if slot.item.is_some() {
            return self.item_done(run, plan, slot.node, 1);
        }
        for &next in slot.step(plan).dependents.iter().filter(|next| Some(**next) != claimed) {
            let (next, needs) = (Slot::of_node(run.seq, next), plan.steps[next].needs.len() as i64);
            self.news.borrow_mut().queued = true;
            self.execute(
                "INSERT INTO steps (id, run, node, status, unmet, due) VALUES (?1, ?2, ?3, CASE WHEN ?4 = 1 THEN ?5 ELSE 'blocked' END, ?4 - 1, ?6)
                 ON CONFLICT (id) DO UPDATE SET status = CASE WHEN steps.unmet = 1 THEN ?5 ELSE 'blocked' END,
                 unmet = steps.unmet - 1, due = ?6 WHERE steps.status = 'blocked'",
                params![next.key, run.seq, next.node, needs, run.ready(next), self.now.steady],
            )?;
        }
        Ok(())
    }

    /// Starts a step over with a new journal, so that its next round makes effects of its own.
    pub(super) fn next_round(&self, run: &RunRow, lease: &Lease, success: &Success) -> Result<()> {
        self.retire_journal(lease.key())?;
        self.keep_metrics(lease.slot, &success.metrics)?;
        self.execute(
            "UPDATE steps SET round = round + 1, failures = 0, progress = NULL, throttle = NULL, error = NULL, previous = ? WHERE id = ?",
            params![success.output, lease.key()],
        )?;
        let pause = lease
            .step()
            .spec
            .rounds()
            .filter(|(most, _)| lease.carried.rounds_used + 1 < *most)
            .and_then(|(_, pause)| pause);
        match (run.ready(lease.slot), pause) {
            (State::Pending, Some(pause)) => self.sleep(lease.key(), Some(pause.millis()))?,
            (ready, _) => self.put(lease.key(), ready, 0)?,
        }
        self.settle(run.seq)
    }

    /// Queues a step that waited for another.
    pub(super) fn requeue(&self, step: StepKey) -> Result<()> {
        self.put(step, self.run_row(step.run())?.ready(self.slot(step)?), 0)?;
        self.settle(step.run())
    }

    /// Brings a run into line with its steps.
    pub(super) fn settle(&self, seq: RunSeq) -> Result<()> {
        let (before, after) = loop {
            let run = self.run_row(seq)?;
            let mut most_urgent = self.most_urgent(seq, true)?;
            if most_urgent == Some(State::Paused) && self.pass_kept(&run)? {
                continue;
            }
            let mut has_failure =
                most_urgent == Some(State::Failed) || (run.undoes && self.has_step(seq, State::Failed)?);
            if has_failure && run.stop.is_none() && self.tries_every_item(&run)? {
                (most_urgent, has_failure) = (self.most_urgent(seq, false)?, false);
            }
            match (Outlook { state: run.state, stop: run.stop, undoes: run.undoes, most_urgent, has_failure })
                .next()
            {
                Move::Stop => self.stop(seq, Stop::Failing, None)?,
                Move::Undo(_) if self.undo_next(&run)? => {}
                Move::Undo(state) | Move::Become(state) => break (run.state, state),
            }
        };
        if after != before {
            // Only this run's row changes.
            let mut others = std::mem::take(&mut self.memo.borrow_mut().runs);

            self.execute(
                "UPDATE runs SET status = ?1, updated_at = ?2, deadline = CASE WHEN ?1 <> 'succeeded' THEN deadline END WHERE seq = ?3",
                params![after, self.now.wall, seq],
            )?;
            others.remove(&seq);
            self.memo.borrow_mut().runs = others;
        }
        if !after.is_active() {
            self.news.borrow_mut().at_rest.push(seq);
        }
        Ok(())
    }

    /// A step whose result stands starts no attempt, so a pause does not hold it. Says whether there was one.
    fn pass_kept(&self, run: &RunRow) -> Result<bool> {
        let kept: Vec<Slot> = self.all(
            "UPDATE steps INDEXED BY steps_open SET status = kept, kept = NULL
             WHERE status = 'paused' AND status <> 'succeeded' AND run = ? AND kept IS NOT NULL RETURNING id, node, item, undoes",
            [run.seq],
        )?;
        let plan = self.plan(run.plan)?;
        kept.iter().try_for_each(|slot| self.advance(run, &plan, *slot, None))?;
        Ok(!kept.is_empty())
    }

    fn most_urgent(&self, run: RunSeq, with_failures: bool) -> Result<Option<State>> {
        static SQL: LazyLock<String> = LazyLock::new(|| {
            let case = |state: State| {
                let condition = if state == State::Failed { "?2 AND " } else { "" };
                format!(
                    "WHEN {condition}EXISTS (SELECT 1 FROM steps INDEXED BY steps_open
                         WHERE status = '{state}' AND status <> 'succeeded' AND run = ?1) THEN '{state}' "
                )
            };
            format!("SELECT CASE {}END", State::BY_URGENCY.map(case).concat())
        });
        self.value(&SQL, params![run, with_failures])
    }

    /// Lets a run start no further step. The caller settles it.
    pub(super) fn stop(&self, seq: RunSeq, stop: Stop, why: Option<&Error>) -> Result<()> {
        self.execute(
            "UPDATE runs SET stop = ?, deadline = NULL, paused = 0, error = ?, updated_at = ? WHERE seq = ?",
            params![stop, why.map(Json), self.now.wall, seq],
        )?;
        let run = self.run_row(seq)?;
        self.cancel_begun_items(seq)?;
        for state in [
            State::AwaitingApproval,
            State::Pending,
            State::Waiting,
            State::Sleeping,
            State::Paused,
            State::Diverged,
        ] {
            let unfinished = self.slots_in(seq, state)?.into_iter().filter(|slot| run.has_stopped(*slot));
            // A person must still see a divergence before a failed run undoes anything.
            for slot in unfinished.filter(|_| state != State::Diverged || stop != Stop::Failing) {
                self.fail(slot, Error::new(Code::Cancelled, "the run was stopped").into())?;
            }
        }
        // The pause is over, also for an undo.
        self.release_paused(&run, State::Paused)
    }
}
