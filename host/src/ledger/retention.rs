//! Deleting a run's data, and keeping what guards against duplicates: its key, its steps' keys, and whether it made effects.

use super::RunRef;
use super::effects::JournalId;
use super::runs::wrong_state;
use super::slots::StepKey;
use super::tx::{Tx, params};
use crate::error::Result;
use crate::model::names::Name;
use crate::model::state::State;
use crate::model::units::Span;

impl Tx<'_> {
    /// Refuses a run that has not ended, or that still has an effect in doubt or files to publish.
    pub fn delete(&self, run: &RunRef) -> Result<()> {
        let row = self.run_row(run.seq)?;
        if !self.is_settled(run)? {
            let why = if row.state.is_final() {
                "a step of it is still running, in doubt or publishing"
            } else {
                "has not ended; cancel it first"
            };
            return Err(wrong_state(run, row.state, why));
        }
        self.execute(
            "UPDATE runs SET deleted = CASE WHEN EXISTS (SELECT 1 FROM effects WHERE run = seq AND status = 'applied') THEN 1 ELSE 0 END,
             inputs = '{}', files = '{}', tags = '[]', asks = NULL, approved = NULL, error = NULL, caller = NULL WHERE seq = ?",
            [run.seq],
        )?;
        let journals: Vec<JournalId> = self.column(
            "SELECT id FROM journals WHERE key IS NULL AND id IN (SELECT journal FROM effects WHERE run = ?1 UNION SELECT journal FROM steps WHERE id BETWEEN ?2 AND ?3)",
            params![run.seq, StepKey::range(run.seq)[0], StepKey::range(run.seq)[1]],
        )?;
        self.execute("DELETE FROM steps WHERE id BETWEEN ? AND ?", StepKey::range(run.seq))?;
        for journal in journals {
            // A key that was undone leaves its journal with the runs that reused it.
            if !self.value("SELECT EXISTS (SELECT 1 FROM steps WHERE journal = ?)", [journal])? {
                for sql in [
                    "DELETE FROM effects WHERE journal = ?",
                    "DELETE FROM observations WHERE journal = ?",
                    "DELETE FROM journals WHERE id = ?",
                ] {
                    self.execute(sql, [journal])?;
                }
            }
        }
        for sql in [
            // A key that has its result replays nothing any more.
            "DELETE FROM observations WHERE journal IN (SELECT journal FROM effects JOIN journals ON journals.id = journal WHERE run = ? AND performed_by IS NOT NULL)",
            "UPDATE effects SET call = substr(call, 1, 0), answer = NULL WHERE run = ? AND (SELECT performed_by FROM journals WHERE id = journal) IS NOT NULL",
            "DELETE FROM events WHERE run = ?",
            "DELETE FROM signals WHERE run = ?",
            "DELETE FROM metrics WHERE run = ?",
            "DELETE FROM notices WHERE run = ?",
        ] {
            self.execute(sql, [run.seq])?;
        }
        self.forget_workspace(run)?;
        self.execute("DELETE FROM plans WHERE digest = ?1 AND NOT EXISTS (SELECT 1 FROM runs WHERE plan = ?1 AND deleted IS NULL)", [row.plan])
    }

    pub fn is_settled(&self, run: &RunRef) -> Result<bool> {
        let publishing = self.value::<bool>(
            "SELECT EXISTS (SELECT 1 FROM staging WHERE step BETWEEN ? AND ? AND committed IS NOT NULL)",
            StepKey::range(run.seq),
        )?;
        Ok(self.run_row(run.seq)?.state.is_final()
            && !publishing
            && !self.has_step(run.seq, State::Running)?
            && !self.has_step(run.seq, State::InDoubt)?)
    }

    /// The next few runs, after `after`, that ended more than `age` ago.
    pub fn ended_before(&self, namespace: &Name, age: Span, after: Option<&RunRef>) -> Result<Vec<RunRef>> {
        let rows = self.all(
            "SELECT seq, id FROM runs WHERE namespace = ? AND deleted IS NULL AND seq > ? AND updated_at <= ?
             AND status IN ('succeeded', 'failed', 'cancelled') ORDER BY seq LIMIT 64",
            params![namespace, after.map_or(0, |run| run.seq), self.now.wall - age.millis()],
        )?;
        Ok(rows.into_iter().map(|(seq, id)| RunRef { seq, id }).collect())
    }
}
