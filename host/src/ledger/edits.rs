//! Giving a run an edited plan, while keeping what it has done.

use std::collections::{HashMap, HashSet};

use rusqlite::params;

use super::RunRef;
use super::claims::StepKey;
use super::effects::JournalId;
use super::runs::wrong_state;
use super::submit::StoredPlan;
use super::tx::Tx;
use crate::error::{Code, Error, Result};
use crate::model::edit::Edit;
use crate::model::policy::Ask;
use crate::model::state::Status;

impl Tx<'_> {
    /// Retries a run under another plan. A step keeps its result and its journal by its id.
    pub fn retry_edited(&self, run: &RunRef, new: &StoredPlan, edit: &Edit, asks: &[Ask]) -> Result<()> {
        self.recover()?;
        let status = self.run_status(run.seq)?;
        if status == Status::Succeeded || self.has_step(run.seq, Status::Running)? {
            return Err(wrong_state(run, status, "its plan cannot be edited now"));
        }
        self.check_inputs(run, new)?;
        let old = self.plan_of(run)?;
        let rows: Vec<(StepKey, bool, Option<JournalId>)> = self.all(
            "SELECT id, status = 'succeeded', journal FROM steps WHERE id BETWEEN ? AND ?",
            StepKey::range(run.seq),
        )?;
        let mut with_effects = HashSet::new();
        for (step, _, journal) in &rows {
            if self.has_committed(*step)? {
                return Err(wrong_state(run, status, "has files to put in place first; retry it as it is"));
            }
            self.release_files(*step)?;
            if self.has_sent(*journal, *step)? {
                with_effects.insert(step.index());
            }
        }
        let positions = edit.positions(&old, &new.plan, &with_effects)?;

        // Rows step aside to negative ids, so that none lands on another that has yet to move.
        self.execute("UPDATE steps SET id = -id WHERE id BETWEEN ? AND ?", StepKey::range(run.seq))?;
        let mut done = HashMap::new();
        for (step, succeeded, _) in &rows {
            match positions[step.index()] {
                Some(index) => {
                    done.insert(index, *succeeded);
                    self.execute(
                        "UPDATE steps SET id = ? WHERE id = -?",
                        [StepKey::new(run.seq, index), *step],
                    )?
                }
                None => self.execute("DELETE FROM steps WHERE id = -?", [step])?,
            };
        }
        self.count_needs_again(run, new, &done)?;
        self.rename_events(run, edit)?;
        self.store_plan(new)?;
        self.execute("UPDATE runs SET plan = ?, careful = 1 WHERE seq = ?", params![new.digest, run.seq])?;
        self.queue(run, asks, &[Status::Failed])?;
        rows.iter().filter_map(|(_, _, journal)| *journal).try_for_each(|journal| self.wake(journal, None))
    }

    /// The run's inputs stay as they are, so the plan can read only those.
    fn check_inputs(&self, run: &RunRef, new: &StoredPlan) -> Result<()> {
        let inputs = self.inputs(run.seq, &run.id)?;
        for (name, spec) in &new.plan.inputs {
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

    /// `done` says, for each step that has a row, whether it succeeded. Those that can start are left as failed.
    fn count_needs_again(&self, run: &RunRef, new: &StoredPlan, done: &HashMap<usize, bool>) -> Result<()> {
        let succeeded = |index: &usize| done.get(index) == Some(&true);
        for (index, step) in new.plan.steps.iter().enumerate().filter(|(index, _)| !succeeded(index)) {
            // A finished step may now stand behind an unfinished one, whose output this step reads through it.
            if let Some(source) =
                step.reads.iter().find(|source| !succeeded(source) && !step.needs.contains(source))
                && new
                    .plan
                    .steps
                    .iter()
                    .enumerate()
                    .any(|(at, between)| succeeded(&at) && !between.needs.iter().all(succeeded))
            {
                let (reader, source) = (&step.spec.id, &new.plan.steps[*source].spec.id);
                return Err(Error::new(
                    Code::EditRefused,
                    format!("`{reader}` could start before `{source}`, whose output it reads"),
                )
                .hint(format!("add \"{source}\" to its `needs`")));
            }
            let unmet = step.needs.iter().filter(|need| !succeeded(need)).count();
            if unmet == 0 || unmet < step.needs.len() || done.contains_key(&index) {
                self.execute(
                    "INSERT INTO steps (id, run, status, unmet) VALUES (?1, ?2, iif(?3 = 0, 'failed', 'blocked'), ?3)
                     ON CONFLICT DO UPDATE SET status = excluded.status, unmet = ?3, failures = 0",
                    params![StepKey::new(run.seq, index), run.seq, unmet as i64],
                )?;
            }
        }
        Ok(())
    }

    fn rename_events(&self, run: &RunRef, edit: &Edit) -> Result<()> {
        let renamed: HashMap<_, _> = edit.map.iter().map(|(from, to)| (from, to)).collect();
        self.execute(
            "UPDATE events SET step = names.value FROM json_each(?) AS names WHERE run = ? AND step = names.key",
            params![super::tx::Json(renamed), run.seq],
        )
        .map(drop)
    }
}
