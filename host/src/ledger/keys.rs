//! Step keys: one lease, journal and result for every run that uses the key.

use super::effects::{JournalId, Recorded};
use super::endings::{Success, Verdict};
use super::leases::Lease;
use super::slots::RunSeq;
use super::tx::{Json, Tx, params};
use crate::error::{Code, Error, Result};
use crate::model::grants::WORKSPACE;
use crate::model::names::Digest;
use crate::model::spec::OnConflict;
use crate::model::state::{KeyState, KeyUse, State, use_of_key};

pub enum Opening {
    /// Run the guest, after replaying this.
    Execute(Option<Recorded>),
    /// The key has a result, which ends the step.
    Reuse(Success),
    /// The step waits for the key, or was refused it. The lease is over.
    Settled,
}

impl Tx<'_> {
    /// Finds the journal that an attempt works with. `key` comes with what it would be bound to.
    pub fn open_journal(&self, lease: &Lease, key: Option<(String, Digest)>) -> Result<Opening> {
        self.may_go_on(lease)?;
        let journal = self.attach(lease, key.as_ref().map(|(key, _)| &**key))?;
        let (Some(journal), Some((key, binding))) = (journal, key) else {
            return Ok(Opening::Execute(journal.map(|journal| self.recorded(journal)).transpose()?));
        };
        let (bound_to, performed_by): (Option<Digest>, Option<RunSeq>) =
            self.one("SELECT binding, performed_by FROM journals WHERE id = ?", [journal])?;
        let other_run = performed_by.filter(|run| *run != lease.slot.run());
        let state = KeyState { held: self.is_held(Some(journal), Some(lease.key()))? || self.is_being_undone(journal, other_run)? || self.is_parked_with(journal)?,
            awaited: self.has_user(Some(journal), State::Pending, None)?,
            bound: self.value(
                "SELECT EXISTS (SELECT 1 FROM effects WHERE journal = ? AND status IN ('applied', 'unknown'))",
                [journal],
            )?,
            matches: bound_to == Some(binding),
            has_result: performed_by.is_some(),
        };
        let key_use = use_of_key(&state, lease.step().spec.on_conflict == OnConflict::Reuse);
        if matches!(key_use, KeyUse::Reuse | KeyUse::Conflict) {
            self.execute("UPDATE steps SET attempts = attempts - 1 WHERE id = ?", [lease.key()])?;
        }
        match key_use {
            KeyUse::Execute => return self.execute_under_key(journal, binding, state.matches),
            KeyUse::Wait => self.put_back(lease, State::Waiting, 0)?,
            KeyUse::Reuse => {
                let (output, Json(metrics), in_workspace): (_, _, bool) =
                    self.one("SELECT output, metrics, in_workspace FROM journals WHERE id = ?", [journal])?;
                if in_workspace && performed_by != Some(lease.slot.run()) {
                    let first = self.run_row(performed_by.unwrap_or_default())?.id;
                    return Err(Error::new(Code::KeyConflict, format!("run {first} has done this under the key `{key}`, and left files in its workspace that this run lacks"))
                        .hint("let the step that has the key return its result, and a later step write the files"));
                }
                return Ok(Opening::Reuse(Success {
                    output,
                    metrics,
                    reused_from: performed_by,
                    ..Success::default()
                }));
            }
            KeyUse::Conflict => self.refuse_key(lease, journal, &key, state.has_result)?,
        }
        Ok(Opening::Settled)
    }

    /// Whether a restored step has the key, and may have made effects under it since the backup.
    fn is_parked_with(&self, journal: JournalId) -> Result<bool> {
        self.value(
            "SELECT EXISTS (SELECT 1 FROM steps INDEXED BY steps_by_journal CROSS JOIN runs
             WHERE journal = ? AND steps.status = 'paused' AND seq = run AND parked = 1)",
            [journal],
        )
    }

    fn execute_under_key(&self, journal: JournalId, binding: Digest, matches: bool) -> Result<Opening> {
        if !matches {
            self.execute(
                "UPDATE journals SET binding = ?, performed_by = NULL, output = NULL WHERE id = ?",
                params![binding, journal],
            )?;
            self.execute(
                "UPDATE effects SET status = 'refused' WHERE journal = ? AND status IN ('not-applied', 'held', 'approved')",
                [journal],
            )?;
        }
        Ok(Opening::Execute(Some(self.recorded(journal)?)))
    }

    fn refuse_key(&self, lease: &Lease, journal: JournalId, key: &str, has_result: bool) -> Result<()> {
        let first: String = self.value(
            "SELECT runs.id FROM effects JOIN runs ON runs.seq = effects.run
             WHERE journal = ? AND effects.status IN ('applied', 'unknown') ORDER BY effects.id",
            [journal],
        )?;
        let message = format!("the key `{key}` was used by run {first} with another input or destination");
        let hint = match has_result {
            true => {
                "use a new key for new work, or `on_conflict = \"reuse\"` for the first result".to_owned()
            }
            false => format!("that run has not finished the step; see `stepwell show {first}`"),
        };
        // The doubts of the run that bound the key are not this step's.
        if !self.has_sent(Some(journal), lease.key())? {
            self.execute("UPDATE steps SET journal = NULL WHERE id = ?", [lease.key()])?;
        }
        self.execute("UPDATE steps SET attempt = NULL WHERE id = ?", [lease.key()])?;
        self.end_without_success(lease.slot, Error::new(Code::KeyConflict, message).hint(hint).into())?;
        self.wake(journal, Some(lease.key()))
    }

    /// Gives the step its key's journal. One that it has made effects in stays its own, whatever an edit did to the key.
    fn attach(&self, lease: &Lease, key: Option<&str>) -> Result<Option<JournalId>> {
        let current = self.journal_of(lease.key())?;
        let current_key: Option<String> =
            self.optional("SELECT key FROM journals WHERE id = ?", [current])?.and_then(|(key,)| key);
        if current_key.as_deref() == key {
            return Ok(current);
        }
        let namespace = &lease.context.namespace;
        let keyed = self
            .optional("SELECT id FROM journals WHERE namespace = ? AND key = ?", params![namespace, key])?;
        if self.has_sent(current, lease.key())? {
            return Err(Error::new(Code::KeyConflict, "the step's key has changed since it made effects")
                .hint("put the key back, or forget those effects with `stepwell retry RUN --plan FILE --abandon STEP`"));
        }
        let journal = match (keyed, key) {
            (Some((journal,)), _) => Some(journal),
            (None, Some(key)) => Some(self.create_journal(lease.key(), rand::random(), Some(key))?),
            (None, None) => None,
        };
        self.execute("UPDATE steps SET journal = ? WHERE id = ?", params![journal, lease.key()])?;
        current.map_or(Ok(()), |left| self.wake(left, None))?;
        Ok(journal)
    }

    pub(super) fn release_key(&self, lease: &Lease, success: &Success) -> Result<()> {
        let Some(journal) = self.journal_of(lease.key())? else { return Ok(()) };
        if success.reused_from.is_none() && success.verdict == Verdict::Succeeded {
            let in_workspace = lease.step().spec.grants.workspace
                && success.files.changes.iter().any(|change| change.path.starts_with(WORKSPACE));
            let result =
                params![lease.context.run.seq, in_workspace, success.output, Json(&success.metrics), journal];
            self.execute(
                "UPDATE journals SET performed_by = ?, in_workspace = ?, output = ?, metrics = ? WHERE id = ?",
                result,
            )?;
        }
        self.wake(journal, None)
    }
}
