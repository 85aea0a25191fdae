//! Giving a run an edited plan, and working out again what is left of a run to do.

use std::collections::{HashMap, HashSet};

use super::RunRef;
use super::effects::JournalId;
use super::runs::wrong_state;
use super::slots::{RunSeq, Slot, StepKey};
use super::submit::StoredPlan;
use super::tx::{Tx, params, row};
use crate::error::{Code, Error, Result};
use crate::model::edit::{Difference, Edit, differences};
use crate::model::plan::{Plan, Step};
use crate::model::policy::Ask;
use crate::model::state::State;

row! {
    struct Row {
        key: StepKey,
        node: u32,
        item: Option<u32>,
        undoes: Option<StepKey>,
        state: State,
        journal: Option<JournalId>,
        changed_files: bool,
        has_output: bool,
    }
}

impl Row {
    fn slot(&self) -> Slot {
        Slot { key: self.key, node: self.node, item: self.item, undoes: self.undoes }
    }
}

impl Tx<'_> {
    fn rows(&self, run: RunSeq) -> Result<Vec<Row>> {
        self.all(
            "SELECT id, node, item, undoes, coalesce(kept, status), journal, files IS NOT NULL, output IS NOT NULL FROM steps WHERE id BETWEEN ? AND ? ORDER BY id", StepKey::range(run), )
    }

    /// Retries a run under another plan. A step keeps its result and its journal by its id.
    pub fn retry_edited(
        &self,
        run: &RunRef,
        new: &StoredPlan,
        edit: &Edit,
        asks: &[Ask],
    ) -> Result<Vec<Difference>> {
        self.recover()?;
        let (state, old) = (self.run_row(run.seq)?.state, self.plan_of(run)?);
        if (state == State::Succeeded && !edit.follows_file) || self.has_step(run.seq, State::Running)? {
            return Err(wrong_state(run, state, "its plan cannot be edited now"));
        }
        self.check_inputs(run, &new.plan)?;
        let (was_shown, undoing) = (self.has_asked(run)?, self.is_undoing(run.seq)?);
        for label in edit.abandon.iter().filter(|label| label.contains(['[', '.'])) {
            self.forget(self.find_step(run, label)?)?;
        }
        let (rows, mut with_effects) = (self.rows(run.seq)?, HashSet::new());
        for row in &rows {
            if self.has_committed(row.key)? {
                return Err(wrong_state(run, state, "has files to put in place first; retry it as it is"));
            }
            with_effects.extend(self.has_made_effects(row.key)?.then_some(row.node as usize));
            self.release_files(row.key)?;
            self.execute(
                "UPDATE effects SET status = 'refused' WHERE journal = ? AND status IN ('held', 'approved')",
                [row.journal],
            )?;
        }
        let positions = edit.positions(&old, &new.plan, &with_effects)?;
        self.move_rows(run.seq, &rows, &positions, &new.plan)?;
        self.reset_timers(run.seq, &old, &new.plan, &positions)?;
        self.follow_renames(run.seq, edit, &new.plan)?;
        self.store_plan(new)?;
        self.execute(
            "UPDATE runs SET plan = ?, careful = 1, recount = 1, edited_unapproved = edited_unapproved | ?, deadline = NULL WHERE seq = ?",
            params![new.digest, was_shown, run.seq],
        )?;
        let done = rows.iter().filter(|row| row.slot().is_node() && row.state.is_done());
        let finished: HashSet<usize> = done.filter_map(|row| positions[row.node as usize]).collect();
        if !edit.follows_file {
            self.renew_rounds(run.seq)?;
        }
        self.reopen(run, asks, undoing)?;
        self.resume_delays(run.seq)?;
        self.check_doubts(run.seq, &new.plan)?;
        rows.iter().filter_map(|row| row.journal).try_for_each(|journal| self.wake(journal, None))?;
        Ok(differences(&old, &new.plan, &positions, |node| finished.contains(&node)))
    }

    /// Whether a person may have read a question that is still open, though a retry may have queued its step again.
    fn has_asked(&self, run: &RunRef) -> Result<bool> {
        let [first, last] = StepKey::range(run.seq);
        Ok(!self.approvals(run)?.is_empty()
            || self.value(
                "SELECT EXISTS (SELECT 1 FROM steps WHERE id BETWEEN ? AND ? AND status = 'pending'
                    AND (gate IS NOT NULL OR EXISTS (SELECT 1 FROM effects WHERE journal = steps.journal AND status = 'held')))",
                [first, last],
            )?)
    }

    /// The run's inputs stay as they are, so the plan can read only those.
    fn check_inputs(&self, run: &RunRef, plan: &Plan) -> Result<()> {
        let inputs = self.inputs(run.seq, &run.id)?;
        for (name, spec) in &plan.head.inputs {
            let fits = inputs
                .get(&**name)
                .ok_or("the run has no value for it".into())
                .and_then(|value| spec.kind.accept(value.clone()));
            fits.map_err(|cause| {
                Error::new(Code::EditRefused, format!("input `{name}`: {cause}"))
                    .hint("an edit cannot change a run's inputs")
            })?;
        }
        Ok(())
    }

    /// A step that waits for its needs or for a lane would hide its doubt, from a person and from an undo.
    fn check_doubts(&self, run: RunSeq, plan: &Plan) -> Result<()> {
        for row in self.rows(run)?.iter().filter(|row| matches!(row.state, State::Blocked | State::Queued)) {
            if self.has_sent(row.journal, row.key)? && self.has_unknown(row.key)? {
                let label = row.slot().label(plan);
                return Err(Error::new(Code::EditRefused, format!("step `{label}` has an effect in doubt"))
                    .hint("settle that with `stepwell resolve`, and then edit the plan"));
            }
        }
        Ok(())
    }

    /// A timer whose length was edited starts again.
    fn reset_timers(&self, run: RunSeq, old: &Plan, new: &Plan, positions: &[Option<usize>]) -> Result<()> {
        let timer = |step: &Step| {
            (step.spec.sleep, step.spec.timeout, step.spec.rounds().and_then(|(_, delay)| delay))
        };
        let kept = old.steps.iter().zip(positions).filter_map(|(step, node)| Some((step, (*node)?)));
        for (_, node) in kept.filter(|(step, node)| timer(step) != timer(&new.steps[*node])) {
            self.execute(
                "UPDATE steps SET wake = NULL, wake_at = NULL WHERE id = ?",
                [StepKey::new(run, node)],
            )?;
        }
        Ok(())
    }

    /// An edit makes every step due. One that was between two rounds waits for the rest of its delay.
    fn resume_delays(&self, run: RunSeq) -> Result<()> {
        self.execute(
            "UPDATE steps SET status = 'sleeping', due = wake
             WHERE status = 'pending' AND status <> 'succeeded' AND run = ? AND round > 0 AND wake > ?",
            [run, self.now.steady],
        )?;
        self.settle(run)
    }

    /// Removes an item or an undo, so that it is made again if it is still wanted.
    fn forget(&self, slot: Slot) -> Result<()> {
        self.execute("DELETE FROM steps WHERE id = ?", [slot.key])?;
        let parent = StepKey::new(slot.run(), slot.node as usize);
        self.execute(
            "UPDATE steps SET status = 'failed', kept = NULL WHERE id = ? AND ?",
            params![parent, slot.undoes.is_none()],
        )
    }

    fn move_rows(&self, run: RunSeq, rows: &[Row], positions: &[Option<usize>], plan: &Plan) -> Result<()> {
        // Rows step aside to negative ids, so that none lands on another that has yet to move.
        self.execute("UPDATE steps SET id = -id WHERE id BETWEEN ? AND ?", StepKey::range(run))?;
        for row in rows {
            let node = positions[row.node as usize]
                .filter(|node| row.undoes.is_none() || plan.steps[*node].undo.is_some());
            let Some(node) = node else {
                self.execute("DELETE FROM steps WHERE id = -?", [row.key])?;
                continue;
            };
            let own = StepKey::new(run, node);
            let (key, undoes) = (
                if row.slot().is_node() { own } else { row.key },
                row.undoes.map(|of| if row.item.is_some() { of } else { own }),
            );
            self.execute(
                "UPDATE steps SET id = ?, node = ?, undoes = ?, waits_for = NULL, finished = CASE WHEN ? THEN finished END WHERE id = -?",
                params![key, node as u32, undoes, plan.steps[node].undo.is_some(), row.key],
            )?;
        }
        Ok(())
    }

    fn follow_renames(&self, run: RunSeq, edit: &Edit, plan: &Plan) -> Result<()> {
        let renamed: HashMap<_, _> = edit.map.iter().map(|(from, to)| (from.as_str(), to)).collect();
        let events = if renamed.is_empty() {
            Vec::new()
        } else {
            self.all("SELECT id, step FROM events WHERE run = ?", [run])?
        };
        for (event, label) in events as Vec<(i64, String)> {
            let (id, rest) = label.split_at(label.find(['[', '.']).unwrap_or(label.len()));
            if let Some(new) = renamed.get(id) {
                self.execute(
                    "UPDATE events SET step = ? WHERE id = ?",
                    params![format!("{new}{rest}"), event],
                )?;
            }
        }
        for node in edit.restart.iter().filter_map(|id| plan.positions.get(id)) {
            self.execute(
                "UPDATE steps SET round = 0, round_base = 0, previous = NULL WHERE id = ?",
                [StepKey::new(run, *node)],
            )?;
        }
        Ok(())
    }

    /// After an edit or an undo, gives each step the state that follows from those that are done. Steps that can
    /// start are left as failed. One that is done, behind one that is not, keeps its result and its place in the order.
    pub(super) fn recount(&self, run: RunSeq, plan: &Plan) -> Result<()> {
        if !self.changes("UPDATE runs SET recount = 0 WHERE seq = ? AND recount = 1", [run])? {
            return Ok(());
        }
        self.execute("DELETE FROM steps WHERE run = ? AND undoes IS NOT NULL", [run])?;
        let rows = self.rows(run)?;
        let stale = self.stale(&rows, plan)?;
        let done: HashMap<usize, State> = (rows.iter())
            .filter(|row| row.item.is_none() && row.state.is_done())
            .map(|row| (row.node as usize, row.state))
            .filter(|(node, _)| !stale.contains_key(node))
            .collect();
        let mut unmet: Vec<usize> = plan.steps.iter().map(|step| step.needs.len()).collect();
        let mut passable: Vec<usize> = (0..unmet.len()).filter(|node| unmet[*node] == 0).collect();
        while let Some(node) = passable.pop() {
            for &next in plan.steps[node].dependents.iter().filter(|_| done.contains_key(&node)) {
                unmet[next] -= 1;
                passable.extend((unmet[next] == 0).then_some(next));
            }
        }
        let mut has_row = vec![false; plan.steps.len()];
        for row in &rows {
            has_row[row.node as usize] = true;
            let afresh = stale.get(&(row.node as usize)) == Some(&Stale::Wholly);
            if afresh || row.state == State::Undone {
                self.execute(
                    "UPDATE steps SET failures = 0, round = 0, round_base = 0, previous = NULL, output = NULL WHERE id = ?",
                    [row.key],
                )?;
            }
            if row.item.is_some() && (afresh || !row.state.is_done()) {
                self.queue_item(row.key)?;
            }
        }
        for (node, step) in plan
            .steps
            .iter()
            .enumerate()
            .filter(|(node, step)| has_row[*node] || unmet[*node] < step.needs.len().max(1))
        {
            let (state, kept) = match (unmet[node], done.get(&node).copied()) {
                (0, done) => (done.unwrap_or(State::Failed), None),
                (_, done) => (State::Blocked, done),
            };
            self.execute(
                "INSERT INTO steps (id, run, node, status, unmet, kept) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                 ON CONFLICT (id) DO UPDATE SET status = ?4, unmet = ?5, kept = ?6, gate = CASE WHEN ?7 THEN steps.gate END",
                params![
                    StepKey::new(run, node),
                    run,
                    node as u32,
                    state,
                    unmet[node] as u32,
                    kept,
                    step.spec.approve
                ],
            )?;
        }
        Ok(())
    }

    /// The steps to do again: those that were undone, and later ones that left no trace outside, since their
    /// outputs may rest on what was undone.
    fn stale(&self, rows: &[Row], plan: &Plan) -> Result<HashMap<usize, Stale>> {
        let undone = rows.iter().filter(|row| row.state == State::Undone);
        let mut stale: HashMap<_, _> = undone.map(|row| (row.node as usize, Stale::WhereUndone)).collect();
        if stale.is_empty() {
            return Ok(stale);
        }
        let mut lasting = HashSet::new();
        for row in rows {
            let spec = &plan.steps[row.node as usize].spec;
            let waited = spec.sleep.is_some() || spec.wait_for.is_some();
            let by_a_person = row.state == State::Skipped && row.has_output;
            if by_a_person && row.item.is_none() {
                stale.remove(&(row.node as usize));
            }
            if waited || by_a_person || row.changed_files || self.has_made_effects(row.key)? {
                lasting.insert(row.node as usize);
            }
        }
        let mut open: Vec<usize> = stale.keys().copied().collect();
        let mut seen: HashSet<usize> = open.iter().copied().collect();
        while let Some(node) = open.pop() {
            for &next in plan.steps[node].dependents.iter().filter(|next| seen.insert(**next)) {
                open.push(next);
                stale.extend((!lasting.contains(&next)).then_some((next, Stale::Wholly)));
            }
        }
        Ok(stale)
    }
}

/// How much of a step is to be done again.
#[derive(PartialEq)]
enum Stale {
    /// Items that were not undone keep their results.
    WhereUndone,
    Wholly,
}
