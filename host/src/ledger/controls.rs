//! What a person can do to a run: cancel, retry, pause, skip a step, and halt everything.

use super::RunRef;
use super::endings::Success;
use super::runs::wrong_state;
use super::slots::{RunRow, RunSeq, Slot, StepKey};
use super::tx::{Tx, params};
use crate::error::{Code, Error, Result};
use crate::model::names::Digest;
use crate::model::policy::Ask;
use crate::model::state::{State, Stop};

/// What `halts` holds for a halt of everything.
const EVERYTHING: Digest = Digest([0; 32]);

impl Tx<'_> {
    /// Starts no further attempt. Those that are running stop when their worker next looks.
    pub fn cancel(&self, run: &RunRef, why: &str, undo: bool) -> Result<()> {
        let row = self.run_row(run.seq)?;
        if matches!(row.state, State::Succeeded | State::Failed) {
            return Err(wrong_state(run, row.state, "has ended already"));
        }
        self.execute("UPDATE runs SET undoes = ? WHERE seq = ?", params![undo && row.undoes, run.seq])?;
        self.stop(run.seq, Stop::Cancelled, Some(&Error::new(Code::Cancelled, why)))?;
        self.recover()?;
        self.settle(run.seq)
    }

    /// Fails the runs whose deadline has passed.
    pub(super) fn expire_runs(&self) -> Result<()> {
        for run in self.column("SELECT seq FROM runs WHERE deadline <= ?", [self.now.steady])? {
            self.stop(
                run,
                Stop::Expired,
                Some(&Error::new(Code::Deadline, "the run's deadline has passed")),
            )?;
            self.settle(run)?;
        }
        Ok(())
    }

    /// Queues every step that stopped, with a fresh budget. `asks` is what the policy leaves to a person now.
    pub fn retry(&self, run: &RunRef, asks: &[Ask]) -> Result<()> {
        self.recover()?;
        let row = self.run_row(run.seq)?;
        if row.state == State::Succeeded {
            return Err(wrong_state(run, row.state, "has nothing to retry")
                .hint("`stepwell run PLAN` does it all again"));
        }
        // A run that is under way, also with its undo, is left to go on.
        let under_way = row.state.is_active() || row.state == State::Paused;
        if under_way && row.stop.is_some() {
            return Ok(());
        }
        for slot in self.slots_in(run.seq, State::InDoubt)? {
            if self.may_resend(slot.key)? {
                self.put(slot.key, State::Failed, 0)?;
            }
        }
        if under_way && !self.has_step(run.seq, State::Failed)? && !self.has_step(run.seq, State::Diverged)? {
            return Ok(());
        }
        self.renew_rounds(run.seq)?;
        self.reopen(run, asks, self.is_undoing(run.seq)?)
    }

    /// Gives each `repeat` that failed as many rounds again.
    pub(super) fn renew_rounds(&self, run: RunSeq) -> Result<()> {
        self.execute(
            "UPDATE steps SET round_base = round WHERE id BETWEEN ? AND ? AND status = 'failed'",
            StepKey::range(run),
        )
    }

    /// Lets a run go on from where it stopped. One that stopped while `undoing` goes on with that.
    pub(super) fn reopen(&self, run: &RunRef, asks: &[Ask], undoing: bool) -> Result<()> {
        self.ask(run.seq, asks)?;
        let (row, plan) = (self.run_row(run.seq)?, self.plan_of(run)?);
        if !undoing {
            self.execute(
                "UPDATE steps SET finishing = 0, failures = CASE status WHEN 'failed' THEN 0 ELSE failures END
                 WHERE id BETWEEN ? AND ? AND (finishing = 1 OR status = 'failed')",
                StepKey::range(run.seq),
            )?;
            self.recount(run.seq, &plan)?;
            self.execute(
                "UPDATE runs SET stop = NULL, error = NULL, status = 'pending' WHERE seq = ?",
                [run.seq],
            )?;
            self.set_deadline(run.seq, plan.head.deadline)?;
        }
        self.execute(
            "UPDATE runs SET undoes = ?, updated_at = ? WHERE seq = ?",
            params![plan.has_undo() && !row.dry, self.now.wall, run.seq],
        )?;
        let row = self.run_row(run.seq)?;
        for state in [State::Failed, State::Diverged, State::Cancelled, State::AwaitingApproval] {
            for slot in
                self.slots_in(run.seq, state)?.into_iter().filter(|slot| slot.undoes.is_some() == undoing)
            {
                self.execute("UPDATE steps SET failures = 0 WHERE id = ?", [slot.key])?;
                // An item in doubt has kept its lane. In the queue, nothing would see its doubt.
                match slot.item.is_some() && !undoing && !self.has_unknown(slot.key)? {
                    true => self.queue_item(slot.key)?,
                    false => self.put(slot.key, row.ready(slot), 0)?,
                }
            }
        }
        self.refill_lanes(&row, &plan)?;
        self.settle(run.seq)
    }

    /// Unless it has one already.
    pub(super) fn set_deadline(&self, run: RunSeq, deadline: Option<crate::Span>) -> Result<()> {
        let Some(span) = deadline else { return Ok(()) };
        let moments = [self.now.steady + span.millis(), self.now.wall + span.millis(), run];
        self.execute(
            "UPDATE runs SET deadline = ?, deadline_at = ? WHERE seq = ? AND deadline IS NULL",
            moments,
        )
    }

    /// A paused run starts no attempt. Those that are running go on to their end. Resuming also releases a run
    /// that a restore has parked.
    pub fn set_paused(&self, run: &RunRef, paused: bool) -> Result<()> {
        let row = self.run_row(run.seq)?;
        if row.state.is_final() && (paused || !row.parked) {
            return Err(wrong_state(run, row.state, "has ended already"));
        }
        self.execute(
            "UPDATE runs SET paused = ?1, parked = parked * ?1 WHERE seq = ?2",
            params![paused, run.seq],
        )?;
        let row = self.run_row(run.seq)?;
        for &state in if paused { &[State::Pending, State::Sleeping][..] } else { &[State::Paused] } {
            self.release_paused(&row, state)?;
        }
        self.settle(run.seq)
    }

    /// Looks again at where the steps in a state belong. A step keeps what is left of its back-off or timer.
    /// The caller settles the run.
    pub(super) fn release_paused(&self, run: &RunRow, state: State) -> Result<()> {
        let plan = self.plan(run.plan)?;
        for slot in self.slots_in(run.seq, state)? {
            let finishing = state == State::Pending && run.has_stopped(slot);
            if !finishing && !self.has_committed(slot.key)? {
                let (left, has_timer, replays): (i64, bool, bool) = self.one(
                    "SELECT CASE WHEN due > ?1 THEN due - ?1 ELSE 0 END, coalesce(wake > ?1, FALSE), finishing FROM steps WHERE id = ?2",
                    params![self.now.steady, slot.key],
                )?;
                match run.ready(slot) {
                    State::Cancelled if replays && run.undoes => self.put(slot.key, State::Pending, 0)?,
                    // Its signal may have come meanwhile.
                    ready if slot.step(&plan).module.is_none() => self.put(slot.key, ready, 0)?,
                    State::Pending if has_timer => self.put(slot.key, State::Sleeping, left)?,
                    ready => self.put(slot.key, ready, left)?,
                }
                self.step_aside(slot.key)?;
            }
        }
        Ok(())
    }

    /// Counts a step as done without running it, with this JSON text as its output. `asks` is as for [`Self::retry`].
    pub fn skip(&self, run: &RunRef, label: &str, output: Option<String>, asks: &[Ask]) -> Result<()> {
        self.recover()?;
        let (slot, plan, row) = (self.find_step(run, label)?, self.plan_of(run)?, self.run_row(run.seq)?);
        self.execute(
            "INSERT INTO steps (id, run, node, status, unmet) VALUES (?, ?, ?, 'blocked', ?) ON CONFLICT DO NOTHING",
            params![slot.key, run.seq, slot.node, slot.step(&plan).needs.len() as u32],
        )?;
        let state: State = self.value("SELECT coalesce(kept, status) FROM steps WHERE id = ?", [slot.key])?;
        let busy = matches!(state, State::Running | State::Expanded | State::Undone)
            || self.has_committed(slot.key)?;
        if busy || state.is_done() || self.has_unknown(slot.key)? {
            let why = if self.has_unknown(slot.key)? {
                "has an effect in doubt; resolve that first".into()
            } else {
                format!("is {}", state.status())
            };
            return Err(Error::new(Code::WrongState, format!("step `{label}` cannot be skipped: it {why}")));
        }
        self.execute("UPDATE runs SET careful = 1 WHERE seq = ?", [run.seq])?;
        // Having an output tells this from a step whose condition was false.
        let output = output.or_else(|| Some("null".into()));
        if state == State::Blocked {
            return self.execute(
                "UPDATE steps SET kept = 'skipped', output = ? WHERE id = ?",
                params![output, slot.key],
            );
        }
        // After a restore, skipping says that the step was done. So its key has a result.
        self.execute(
            "UPDATE journals SET performed_by = ?, output = ? WHERE id = ? AND ? AND key IS NOT NULL AND performed_by IS NULL",
            params![run.seq, output, self.journal_of(slot.key)?, row.parked],
        )?;
        self.settle_as(&row, slot, State::Skipped, output)?;
        // Skipping what made a run fail lets it go on, unless it has begun to undo its work.
        let untouched =
            !self.has_step(run.seq, State::Undone)? && !self.is_undoing(run.seq)? && slot.undoes.is_none();
        if row.stop == Some(Stop::Failing) && untouched && !self.has_step(run.seq, State::Failed)? {
            return self.reopen(run, asks, false);
        }
        self.settle(run.seq)
    }

    /// Completes a step on a person's word. The caller settles the run.
    pub(super) fn settle_as(
        &self,
        run: &RunRow,
        slot: Slot,
        state: State,
        output: Option<String>,
    ) -> Result<()> {
        let plan = self.plan(run.plan)?;
        self.complete(run, &plan, slot, state, &Success { output, ..Success::default() }, None)?;
        self.step_aside(slot.key)?;
        if slot.item.is_none() || slot.undoes.is_some() {
            return self.advance(run, &plan, slot, None);
        }
        // It may have held no lane, or have kept others from theirs.
        self.item_done(run, &plan, slot.node, 0)?;
        self.refill_lanes(run, &plan)
    }

    /// Halts these modules, or with none everything, or lifts that halt.
    pub fn set_halted(&self, modules: Option<&[Digest]>, halted: bool) -> Result<()> {
        let sql = if halted {
            "INSERT INTO halts VALUES (?) ON CONFLICT DO NOTHING"
        } else {
            "DELETE FROM halts WHERE digest = ?"
        };
        let changed = modules
            .unwrap_or(&[EVERYTHING])
            .iter()
            .try_fold(false, |any, module| self.changes(sql, [module]).map(|one| any || one))?;
        if halted {
            return Ok(());
        }
        if !changed {
            return Err(Error::new(Code::WrongState, "there is no such halt")
                .hint("`stepwell policy show` lists the halts"));
        }
        let runs = self
            .column("SELECT DISTINCT run FROM steps WHERE status = 'paused' AND status <> 'succeeded'", [])?;
        runs.into_iter().try_for_each(|run| {
            self.release_paused(&self.run_row(run)?, State::Paused).and_then(|()| self.settle(run))
        })
    }

    /// The halted modules. No digest stands for everything.
    pub fn halts(&self) -> Result<Vec<Option<Digest>>> {
        Ok(self
            .column("SELECT digest FROM halts", [])?
            .into_iter()
            .map(|digest| Some(digest).filter(|digest| *digest != EVERYTHING))
            .collect())
    }

    /// Why a step with this module may not run now.
    pub(super) fn obstacle(&self, module: Option<Digest>) -> Result<Option<Error>> {
        let known = self.memo.borrow().obstacles.get(&module).copied();
        let look = || {
            self.one(
            "SELECT EXISTS (SELECT 1 FROM modules WHERE digest = ?1 AND revoked_at IS NOT NULL),
             EXISTS (SELECT 1 FROM halts WHERE digest = ?1) OR EXISTS (SELECT 1 FROM halts WHERE digest = ?2)",
            params![module, EVERYTHING],
        )
        };
        let (revoked, halted) = known.map_or_else(look, Ok)?;
        self.memo.borrow_mut().obstacles.insert(module, (revoked, halted));
        let halted = halted.then(|| {
            Error::new(Code::Halted, "the operator has halted it")
                .hint("`stepwell halt --lift` lets it go on")
        });
        Ok(module.filter(|_| revoked).map(super::modules::revoked).or(halted))
    }
}
