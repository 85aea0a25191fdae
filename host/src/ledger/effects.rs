//! Journals: intents, their outcomes, and the observations that led up to them.

use rusqlite::params;

use super::claims::{Lease, StepKey};
use super::tx::{Tx, row};
use super::{RunRef, WorkerId};
use crate::error::{Code, Error, Result};
use crate::model::effect::{CallId, EffectStatus};
use crate::model::state::{Doubt, Status};
use crate::model::units::{Moment, Span};

pub(super) type JournalId = i64;
pub type EffectId = i64;

/// The idempotency key that an effect carries.
#[derive(Clone, Debug, PartialEq)]
pub struct SentKey {
    pub header: String,
    pub value: String,
}

/// An effect that is about to be sent.
pub struct Intent {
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
        pub key_header: Option<String>,
        pub key_value: Option<String>,
        pub call: Vec<u8>,
        pub answer: Option<Vec<u8>>,
    }
}

row! {
    struct Unknown {
        id: EffectId,
        sender: WorkerId,
        sent_at: i64,
        sent: i64,
        resend_for: Option<i64>,
        summary: String,
        note: Option<String>,
    }
}

impl Unknown {
    /// How long ago it was first sent, if it may be sent again now.
    fn resendable_age(&self, now: Moment) -> Option<i64> {
        let age = now.since(Moment { wall: self.sent_at, steady: self.sent });
        self.resend_for.is_some_and(|window| age < window).then_some(age)
    }
}

impl Tx<'_> {
    /// Loads a journal up to its last effect that counts. What was observed after that is forgotten.
    pub(super) fn recorded(&self, journal: JournalId) -> Result<Recorded> {
        self.execute(
            "DELETE FROM observations WHERE journal = ?1
             AND segment > (SELECT coalesce(max(segment), -1) FROM effects WHERE journal = ?1 AND status <> 'refused')",
            [journal],
        )?;
        Ok(Recorded {
            nonce: self.value("SELECT nonce FROM journals WHERE id = ?", [journal])?,
            segments: self
                .column("SELECT data FROM observations WHERE journal = ? ORDER BY segment", [journal])?,
            effects: self.all(
                "SELECT id, call_id, status, key_header, key_value, call, answer FROM effects
                 WHERE journal = ? AND status <> 'refused' ORDER BY id",
                [journal],
            )?,
        })
    }

    /// Records that an effect may be under way from now on. Nothing is sent until this is synced.
    pub fn intend(&self, lease: &Lease, intent: &Intent) -> Result<EffectId> {
        self.may_go_on(lease)?;
        let journal = match self.journal_of(lease.key())? {
            Some(journal) => journal,
            None => self.create_journal(lease, intent.nonce, None)?,
        };
        for (number, data) in &intent.segments {
            self.execute("INSERT INTO observations VALUES (?, ?, ?)", params![journal, number, data])?;
        }
        self.insert(
            "INSERT INTO effects (journal, run, attempt, call_id, segment, status, sends, sender, sent_at, sent, resend_for,
                                  summary, key_header, key_value, call)
             VALUES (?, ?, ?, ?, ?, 'unknown', 1, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                journal,
                lease.context.run.seq,
                lease.attempt.as_bytes(),
                intent.id.0,
                intent.segment,
                lease.worker,
                self.now.wall,
                self.now.steady,
                intent.resend_for.map(Span::millis),
                intent.summary,
                intent.key.as_ref().map(|key| &key.header),
                intent.key.as_ref().map(|key| &key.value),
                intent.call,
            ],
        )
    }

    /// Records that an effect is sent again: one that is known not to have happened, or an unknown one whose
    /// key is younger than `window` and than the window that it was first sent under.
    pub fn intend_again(&self, lease: &Lease, effect: EffectId, window: Option<Span>) -> Result<()> {
        self.may_go_on(lease)?;
        let unknown =
            self.unknown(self.journal_of(lease.key())?)?.into_iter().find(|unknown| unknown.id == effect);
        if let Some(unknown) = unknown
            && unknown.resendable_age(self.now).zip(window).is_none_or(|(age, window)| age >= window.millis())
        {
            return Err(Error::new(Code::InDoubt, format!("{} may not be sent again", unknown.summary)));
        }
        self.execute(
            "UPDATE effects SET status = 'unknown', sends = sends + 1, sender = ?, note = NULL WHERE id = ?",
            [lease.worker, effect],
        )
        .map(drop)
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
        self.execute(
            "UPDATE effects SET status = ?, note = ?, answer = ? WHERE id = ?",
            params![status, note, answer, effect],
        )
        .map(drop)
    }

    /// Whether a step that ends with `cause` leaves effects unknown, and the first of them in words.
    pub(super) fn doubt(
        &self,
        journal: Option<JournalId>,
        step: StepKey,
        cause: &Error,
    ) -> Result<(Doubt, Option<String>)> {
        let unknown = self.unknown(journal)?;
        let stuck = unknown.iter().find(|effect| effect.resendable_age(self.now).is_none());
        let Some(first) = stuck.or(unknown.first()) else { return Ok((Doubt::None, None)) };
        // They are in flight for another run, unless this step was the one that had the key.
        if self.is_held(journal, Some(step))? && !self.has_sent(journal, step)? {
            return Ok((Doubt::None, None));
        }
        let what = format!(
            "{} may or may not have happened: {}",
            first.summary,
            first.note.as_ref().unwrap_or(&cause.message)
        );
        Ok((if stuck.is_some() { Doubt::Stuck } else { Doubt::Resendable }, Some(what)))
    }

    pub(super) fn may_resend(&self, step: StepKey) -> Result<bool> {
        Ok(self
            .unknown(self.journal_of(step)?)?
            .iter()
            .all(|effect| effect.resendable_age(self.now).is_some()))
    }

    fn unknown(&self, journal: Option<JournalId>) -> Result<Vec<Unknown>> {
        self.all(
            "SELECT id, sender, sent_at, sent, resend_for, summary, note FROM effects
             WHERE journal = ? AND status = 'unknown' ORDER BY id",
            [journal],
        )
    }

    /// Settles an unknown effect of a step, and queues the step once it has no other. `answer` is made for the
    /// stored call, and is absent if the effect did not happen. Returns the process that sent it, if that may still wake.
    pub fn resolve(
        &self,
        run: &RunRef,
        step: &str,
        chosen: Option<&str>,
        answer: Option<impl FnOnce(&[u8]) -> Result<Vec<u8>>>,
    ) -> Result<Option<u32>> {
        self.recover()?;
        let key = self.find_step(run, step)?;
        let found = self.optional(
            "SELECT journal FROM steps WHERE id = ? AND status IN ('in-doubt', 'pending')",
            [key],
        )?;
        let journal: Option<JournalId> = found.and_then(|(journal,)| journal);
        let unknown = self.unknown(journal)?;
        let Some(journal) = journal.filter(|_| !unknown.is_empty()) else {
            return Err(Error::new(Code::WrongState, format!("step `{step}` has no effect in doubt"))
                .hint(format!("`stepwell show {}` says what the run waits for", run.id)));
        };
        if self.is_held(Some(journal), None)? {
            return Err(Error::new(Code::WrongState, "another run is working under this step's key")
                .hint("wait for it to end"));
        }
        let effect = choose(&unknown, chosen)?;
        let call: Vec<u8> = self.value("SELECT call FROM effects WHERE id = ?", [effect.id])?;
        let answer = answer.map(|make| make(&call)).transpose()?;
        let status = if answer.is_some() { EffectStatus::Applied } else { EffectStatus::NotApplied };
        self.execute(
            "UPDATE effects SET status = ?, note = 'a person resolved it', answer = ? WHERE id = ?",
            params![status, answer, effect.id],
        )?;
        self.wake(journal, None)?;
        // A sender that recorded what it saw has nothing left to send.
        let frozen = effect.note.is_none() && self.is_alive(effect.sender);
        let pid =
            self.optional("SELECT pid FROM workers WHERE id = ? AND ?", params![effect.sender, frozen])?;
        Ok(pid.map(|(pid,)| pid))
    }

    pub(super) fn journal_of(&self, step: StepKey) -> Result<Option<JournalId>> {
        self.value("SELECT journal FROM steps WHERE id = ?", [step])
    }

    /// Whether a step other than `except` is executing with this journal.
    pub(super) fn is_held(&self, journal: Option<JournalId>, except: Option<StepKey>) -> Result<bool> {
        self.has_user(journal, Status::Running, except)
    }

    pub(super) fn has_user(
        &self,
        journal: Option<JournalId>,
        status: Status,
        except: Option<StepKey>,
    ) -> Result<bool> {
        self.value(
            "SELECT EXISTS (SELECT 1 FROM steps WHERE journal = ? AND status = +? AND id IS NOT ?)",
            params![journal, status, except],
        )
    }

    /// Whether this step's own run made an effect in the journal that happened, or may have.
    pub(super) fn has_sent(&self, journal: Option<JournalId>, step: StepKey) -> Result<bool> {
        self.value(
            "SELECT EXISTS (SELECT 1 FROM effects INDEXED BY effects_by_journal
                            WHERE journal = ? AND status IN ('applied', 'unknown') AND run = ?)",
            params![journal, step.run()],
        )
    }
}

/// What `waiting_on` and `--id` call an effect.
pub(super) fn public_id(effect: EffectId) -> String {
    format!("effect-{effect}")
}

fn choose<'a>(unknown: &'a [Unknown], chosen: Option<&str>) -> Result<&'a Unknown> {
    let listed = || {
        unknown
            .iter()
            .map(|one| format!("`--id {}` ({})", public_id(one.id), one.summary))
            .collect::<Vec<_>>()
    };
    let refuse =
        |code, message: String| Error::new(code, message).hint(format!("pass {}", listed().join(" or ")));
    match (chosen, unknown) {
        (None, [only]) => Ok(only),
        (None, _) => Err(refuse(Code::Ambiguous, format!("the step has {} effects in doubt", unknown.len()))),
        (Some(id), _) => (unknown.iter().find(|one| public_id(one.id) == id))
            .ok_or_else(|| refuse(Code::NotFound, format!("the step has no effect `{id}` in doubt"))),
    }
}
