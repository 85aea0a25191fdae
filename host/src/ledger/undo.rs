//! Compensation: finished steps are undone one at a time, the last to finish first.

use super::effects::JournalId;
use super::slots::{RunRow, RunSeq, Slot, StepKey};
use super::tx::{Json, Tx, params};
use crate::error::Result;
use crate::model::state::State;

impl Tx<'_> {
    pub(super) fn mark_undoable(&self, slot: Slot) -> Result<()> {
        self.execute(
            "UPDATE steps SET finished = (SELECT coalesce(max(finished), 0) + 1 FROM steps WHERE run = ? AND finished IS NOT NULL) WHERE id = ?",
            params![slot.run(), slot.key],
        )
    }

    /// Whether an undo has begun and is not done.
    pub(super) fn is_undoing(&self, run: RunSeq) -> Result<bool> {
        // Two ranges of the index, since `<>` would read every undo that has succeeded.
        self.value(
            "SELECT EXISTS (SELECT 1 FROM steps INDEXED BY undos WHERE run = ?1 AND undoes IS NOT NULL AND status < 'succeeded' AND status <> 'skipped')
                 OR EXISTS (SELECT 1 FROM steps INDEXED BY undos WHERE run = ?1 AND undoes IS NOT NULL AND status > 'succeeded')",
            [run],
        )
    }

    /// Whether this run has begun to undo what the journal holds, so that its result may not last.
    pub(super) fn is_being_undone(&self, journal: JournalId, run: Option<RunSeq>) -> Result<bool> {
        Ok(run.is_some()
            && self.value(
                "SELECT EXISTS (SELECT 1 FROM steps AS undo INDEXED BY undos
             WHERE run = ? AND undoes IS NOT NULL AND status NOT IN ('succeeded', 'skipped')
             AND (SELECT journal FROM steps WHERE id = undo.undoes) = ?)",
                params![run, journal],
            )?)
    }

    /// Queues the next piece of compensation of a run that is at rest, and says whether there was one.
    pub(super) fn undo_next(&self, run: &RunRow) -> Result<bool> {
        // What came before a step that could not be undone may be what that step rests on.
        if self.is_undoing(run.seq)? {
            return Ok(false);
        }
        if self.finish_cut_short(run)? {
            return Ok(true);
        }
        let last = self.optional(
            "SELECT id FROM steps WHERE run = ? AND finished IS NOT NULL ORDER BY finished DESC",
            [run.seq],
        )?;
        let Some((original,)): Option<(StepKey,)> = last else { return Ok(false) };
        let key = self.extra_keys(run.seq, 1)?.next().unwrap_or(original);
        self.execute(
            "INSERT INTO steps (id, run, node, item, undoes, status, data, previous)
             SELECT ?, run, node, item, id, 'blocked', data, coalesce(output, 'null') FROM steps WHERE id = ?",
            [key, original],
        )?;
        self.put(key, run.ready(self.slot(key)?), 0).map(|()| true)
    }

    /// A step that was stopped after its effects has no result to be undone by. It replays to it, if it can.
    fn finish_cut_short(&self, run: &RunRow) -> Result<bool> {
        let plan = self.plan(run.plan)?;
        let untried: Vec<Slot> = self.all(
            "SELECT id, node, item, undoes FROM steps INDEXED BY steps_open
             WHERE status = 'cancelled' AND status <> 'succeeded' AND run = ? AND finishing = 0 AND journal IS NOT NULL",
            [run.seq],
        )?;
        for slot in untried.into_iter().filter(|slot| slot.step(&plan).undo.is_some()) {
            if self.has_sent(self.journal_of(slot.key)?, slot.key)? {
                self.execute("UPDATE steps SET finishing = 1 WHERE id = ?", [slot.key])?;
                return self.put(slot.key, State::Pending, 0).map(|()| true);
            }
        }
        Ok(false)
    }

    /// After an undo that succeeded, the step's journal and key are retired, so that doing it again is new work.
    /// After one that a person skipped, the step stays done.
    pub(super) fn mark_undone(&self, original: StepKey, undo: StepKey) -> Result<()> {
        self.execute("UPDATE steps SET finished = NULL WHERE id = ?", [original])?;
        let journal = self.journal_of(original)?;
        journal.map_or(Ok(()), |journal| self.wake(journal, None))?;
        if self.value::<State>("SELECT status FROM steps WHERE id = ?", [undo])? != State::Succeeded {
            return Ok(());
        }
        self.execute("UPDATE journals SET key = NULL WHERE id = ?", [journal])?;
        self.retire_journal(original)?;
        self.execute("UPDATE steps SET status = 'undone', kept = NULL WHERE id = ?", [original])?;
        self.execute("UPDATE runs SET recount = 1 WHERE seq = ?", [original.run()])
    }

    /// Whether a step has made effects, in any of its rounds, that were not undone.
    pub(super) fn has_made_effects(&self, step: StepKey) -> Result<bool> {
        let (journal, retired, round) = self.journals(step)?;
        let mut journals = retired.into_iter().filter(|_| round > 0).chain(journal);
        journals.try_fold(false, |any, journal| Ok(any || self.has_sent(Some(journal), step)?))
    }

    /// A step's journal, those that it has retired, and its round.
    fn journals(&self, step: StepKey) -> Result<(Option<JournalId>, Vec<JournalId>, u32)> {
        let row =
            self.optional("SELECT journal, coalesce(retired, '[]'), round FROM steps WHERE id = ?", [step])?;
        Ok(row.map(|(journal, Json(retired), round)| (journal, retired, round)).unwrap_or_default())
    }

    /// The step's effects stay on record, and are never replayed again.
    pub(super) fn retire_journal(&self, step: StepKey) -> Result<()> {
        let (Some(journal), mut retired, _) = self.journals(step)? else { return Ok(()) };
        retired.push(journal);
        self.execute(
            "UPDATE steps SET retired = ?, journal = NULL WHERE id = ?",
            params![Json(retired), step],
        )
    }
}
