//! Journals: intents, their outcomes, and the observations that led up to them.

use serde_json::json;

use super::leases::Lease;
use super::slots::StepKey;
use super::tx::{Tx, params, row};
use crate::error::{Code, Error, Result};
use crate::model::effect::{CallId, EffectStatus};
use crate::model::state::State;
use crate::model::units::Span;

pub(super) type JournalId = i64;
pub type EffectId = i64;

/// The idempotency key that an effect carries.
#[derive(Clone, Debug, PartialEq)]
pub struct SentKey {
    pub header: String,
    pub value: String,
}

/// An effect that is about to be sent, or to wait for approval.
pub struct Intent {
    /// `Unknown` if it is to be sent now, `Held` if a person is to approve it, and `Refused` if it cannot leave.
    pub status: EffectStatus,
    pub nonce: [u8; 32],
    /// The observations that are not stored yet, each with its number.
    pub segments: Vec<(u32, Vec<u8>)>,
    /// The last segment that led up to this effect.
    pub segment: u32,
    pub id: CallId,
    pub summary: String,
    pub call: Vec<u8>,
    pub key: Option<SentKey>,
    pub resend_for: Option<Span>,
}

/// What a retry must see again.
pub struct Recorded {
    pub nonce: [u8; 32],
    pub segments: Vec<Vec<u8>>,
    pub effects: Vec<RecordedEffect>,
}

row! {
    pub struct RecordedEffect {
        pub id: EffectId,
        pub call_id: [u8; 16],
        pub status: EffectStatus,
        /// Nothing new is sent until it has been replayed.
        pub required: bool,
        pub key_header: Option<String>,
        pub key_value: Option<String>,
        pub call: Vec<u8>,
        pub answer: Option<Vec<u8>>,
    }
}

impl Tx<'_> {
    /// Loads a journal up to its last effect that counts. What was observed after that is forgotten.
    pub(super) fn recorded(&self, journal: JournalId) -> Result<Recorded> {
        self.execute("UPDATE effects SET status = 'held' WHERE journal = ? AND status = 'approved' AND approved_until <= ?", [journal, self.now.wall])?;
        self.execute(
            "DELETE FROM observations WHERE journal = ?1
             AND segment > (SELECT coalesce(max(segment), -1) FROM effects WHERE journal = ?1 AND status <> 'refused')",
            [journal],
        )?;
        Ok(Recorded {
            nonce: self.value("SELECT nonce FROM journals WHERE id = ?", [journal])?,
            segments: self.column("SELECT data FROM observations WHERE journal = ? ORDER BY segment", [journal])?,
            effects: self.all(
                "SELECT id, call_id, status, status <> 'not-applied' AND waived = 0, key_header, key_value, call, answer
                 FROM effects WHERE journal = ? AND status <> 'refused' ORDER BY id",
                [journal],
            )?,
        })
    }

    /// Records that an effect may be under way from now on. Nothing is sent until this is synced.
    pub fn intend(&self, lease: &Lease, intent: &Intent) -> Result<EffectId> {
        let journal = self.may_act(lease)?.journal;
        // An earlier intent of this attempt may have failed, and with it what was observed up to there.
        let stored = intent.segments.first().map_or(intent.segment + 1, |(number, _)| *number);
        let has_last = "SELECT EXISTS (SELECT 1 FROM observations WHERE journal = ? AND segment = ?)";
        if stored > 0 && !self.value(has_last, params![journal, stored - 1])? {
            return Err(Error::new(Code::Interrupted, "what led up to the effect could not be recorded"));
        }
        self.past_refusal();
        let journal = journal.map_or_else(|| self.create_journal(lease.key(), intent.nonce, None), Ok)?;
        for (number, data) in &intent.segments {
            self.execute("INSERT INTO observations VALUES (?, ?, ?)", params![journal, number, data])?;
        }
        let sending = intent.status == EffectStatus::Unknown;
        let effect = self.insert(
            "INSERT INTO effects (journal, run, attempt, call_id, segment, status, sends, sender, sent_at, sent, resend_for, summary, key_header, key_value, call)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
            params![
                journal,
                lease.slot.run(),
                lease.attempt.as_bytes(),
                intent.id.0,
                intent.segment,
                intent.status,
                sending,
                lease.worker,
                self.now.wall,
                self.now.steady,
                intent.resend_for.map(Span::millis),
                intent.summary,
                intent.key.as_ref().map(|key| &key.header),
                intent.key.as_ref().map(|key| &key.value),
                intent.call,
            ],
        )?;
        if sending {
            self.audit_send(lease, effect, &intent.summary)?;
        }
        Ok(effect)
    }

    /// Records that a stored effect is sent: one that was approved, one that is known not to have happened, or an
    /// unknown one whose key is younger than `window` and than the window that it was first sent under.
    pub fn intend_again(&self, lease: &Lease, effect: EffectId, window: Option<Span>) -> Result<()> {
        let unknown =
            self.unknown(self.may_act(lease)?.journal)?.into_iter().find(|unknown| unknown.id == effect);
        if let Some(unknown) = unknown
            && unknown.resendable_age(self.now).zip(window).is_none_or(|(age, window)| age >= window.millis())
        {
            return Err(Error::new(Code::InDoubt, format!("{} may not be sent again", unknown.summary)));
        }
        let sending = self.changes(
            "UPDATE effects SET status = 'unknown', sends = sends + 1, sender = ?1, note = NULL,
             sent_at = CASE sends WHEN 0 THEN ?2 ELSE sent_at END, sent = CASE sends WHEN 0 THEN ?3 ELSE sent END
             WHERE id = ?4 AND (status <> 'approved' OR coalesce(approved_until > ?2, TRUE))",
            [lease.worker, self.now.wall, self.now.steady, effect],
        )?;
        if !sending {
            return Err(Error::new(Code::Interrupted, "the approval of an effect has expired"));
        }
        self.audit_send(
            lease,
            effect,
            &self.value::<String>("SELECT summary FROM effects WHERE id = ?", [effect])?,
        )
    }

    /// The log outlives the run, so it names where an effect went, and not what it said.
    fn audit_send(&self, lease: &Lease, effect: EffectId, summary: &str) -> Result<()> {
        let detail = json!({ "step": lease.label(), "module": lease.step().digest(), "effect": public_id(effect), "to": destination(summary) });
        self.audit_run(&lease.context, "send", &detail)
    }

    /// Records what became of an effect. A cancelled run still does.
    pub fn record(
        &self,
        lease: &Lease,
        effect: EffectId,
        status: EffectStatus,
        note: &str,
        answer: Option<&[u8]>,
    ) -> Result<()> {
        self.fence(lease)?;
        self.past_refusal();
        self.execute(
            "UPDATE effects SET status = ?, note = ?, answer = ? WHERE id = ?",
            params![status, note, answer, effect],
        )
    }

    /// A step that has no row has no journal.
    pub(super) fn journal_of(&self, step: StepKey) -> Result<Option<JournalId>> {
        self.value("SELECT (SELECT journal FROM steps WHERE id = ?)", [step])
    }

    pub(super) fn create_journal(
        &self,
        step: StepKey,
        nonce: [u8; 32],
        key: Option<&str>,
    ) -> Result<JournalId> {
        let journal = self.insert(
            "INSERT INTO journals (nonce, key, namespace) SELECT ?, ?, namespace FROM runs WHERE seq = ? RETURNING id",
            params![nonce, key, step.run()],
        )?;
        self.execute("UPDATE steps SET journal = ? WHERE id = ?", params![journal, step]).map(|_| journal)
    }

    /// Queues the steps that waited for a journal: for its key, or for its doubts or approvals, if those are settled.
    pub(super) fn wake(&self, journal: JournalId, except: Option<StepKey>) -> Result<()> {
        let sleepers: Vec<(StepKey, State)> = self.all(
            "SELECT id, status FROM steps WHERE journal = ?1 AND status IN ('waiting', 'in-doubt', 'awaiting-approval') AND id IS DISTINCT FROM ?2
             AND CASE status WHEN 'waiting' THEN TRUE
                 WHEN 'in-doubt' THEN NOT EXISTS (SELECT 1 FROM effects WHERE journal = ?1 AND status = 'unknown')
                 ELSE NOT EXISTS (SELECT 1 FROM effects WHERE journal = ?1 AND status = 'held') END",
            params![journal, except],
        )?;
        for (step, state) in sleepers {
            if state == State::InDoubt {
                self.execute("UPDATE steps SET failures = 0, error = NULL WHERE id = ?", [step])?;
            }
            self.requeue(step)?;
        }
        Ok(())
    }

    /// Whether a step other than `except` is executing with this journal.
    pub(super) fn is_held(&self, journal: Option<JournalId>, except: Option<StepKey>) -> Result<bool> {
        self.has_user(journal, State::Running, except)
    }

    pub(super) fn has_user(
        &self,
        journal: Option<JournalId>,
        state: State,
        except: Option<StepKey>,
    ) -> Result<bool> {
        self.value(
            "SELECT EXISTS (SELECT 1 FROM steps WHERE journal = ? AND status = +? AND id IS DISTINCT FROM ?)",
            params![journal, state, except],
        )
    }

    /// Whether this step's own run made an effect in the journal that happened, or may have.
    pub(super) fn has_sent(&self, journal: Option<JournalId>, step: StepKey) -> Result<bool> {
        self.value(
            "SELECT EXISTS (SELECT 1 FROM effects INDEXED BY effects_by_journal WHERE journal = ? AND status IN ('applied', 'unknown') AND run = ?)",
            params![journal, step.run()],
        )
    }
}

/// What `waiting_on` and `--id` call an effect.
pub(super) fn public_id(effect: EffectId) -> String {
    format!("effect-{effect}")
}

/// A call's summary without its query or argument.
pub(super) fn destination(summary: &str) -> &str {
    summary.split(['?', '"']).next().unwrap_or_default().trim_end()
}
