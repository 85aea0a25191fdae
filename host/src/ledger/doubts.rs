//! Effects whose outcome is unknown, and a person's word on them and on divergences.

use super::effects::{EffectId, JournalId, public_id};
use super::runs::wrong_state;
use super::slots::StepKey;
use super::tx::{Json, Tx, params, row};
use super::{RunRef, WorkerId};
use crate::error::{Code, Error, Result};
use crate::model::effect::{Call, EffectStatus, ToolCall, encode};
use crate::model::state::{Doubt, State};
use crate::model::units::Moment;

/// The call id of an effect that another program began, so that no guest can replay it.
const IMPORTED: [u8; 16] = [0; 16];

row! {
    pub(super) struct Unknown {
        pub id: EffectId,
        call_id: [u8; 16],
        sender: WorkerId,
        sent_at: i64,
        sent: i64,
        resend_for: Option<i64>,
        pub summary: String,
        note: Option<String>,
    }
}

impl Unknown {
    /// How long ago it was first sent, if it may be sent again now.
    pub fn resendable_age(&self, now: Moment) -> Option<i64> {
        let age = now.since(self.sent_at, self.sent);
        self.resend_for.is_some_and(|window| age < window).then_some(age)
    }
}

/// An effect that was resolved.
#[derive(Debug, serde::Serialize)]
pub struct Resolved {
    pub effect: String,
    pub summary: String,
    /// The process that was sending it, if that is frozen and may yet wake.
    pub live_sender: Option<u32>,
}

impl Tx<'_> {
    pub(super) fn unknown(&self, journal: Option<JournalId>) -> Result<Vec<Unknown>> {
        let Some(journal) = journal else { return Ok(Vec::new()) };
        self.all(
            "SELECT id, call_id, sender, sent_at, sent, resend_for, summary, note FROM effects WHERE journal = ? AND status = 'unknown' ORDER BY id",
            [journal],
        )
    }

    pub(super) fn has_unknown(&self, step: StepKey) -> Result<bool> {
        Ok(!self.unknown(self.journal_of(step)?)?.is_empty())
    }

    pub(super) fn may_resend(&self, step: StepKey) -> Result<bool> {
        Ok(self
            .unknown(self.journal_of(step)?)?
            .iter()
            .all(|effect| effect.resendable_age(self.now).is_some()))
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
        // They are in flight for another run, unless this step was the one that had the key: it sent them, or met them.
        if cause.code != Code::InDoubt
            && self.is_held(journal, Some(step))?
            && !self.has_sent(journal, step)?
        {
            return Ok((Doubt::None, None));
        }
        let what = format!(
            "{} may or may not have happened: {}",
            first.summary,
            first.note.as_ref().unwrap_or(&cause.message)
        );
        Ok((if stuck.is_some() { Doubt::Stuck } else { Doubt::Resendable }, Some(what)))
    }

    /// Settles an unknown effect of a step, and queues the step once it has no other. `answer` is made for the
    /// stored call, and is absent if the effect did not happen.
    pub fn resolve(
        &self,
        run: &RunRef,
        step: &str,
        chosen: Option<&str>,
        answer: Option<impl FnOnce(&[u8]) -> Result<Vec<u8>>>,
    ) -> Result<Resolved> {
        self.recover()?;
        let slot = self.find_step(run, step)?;
        let journal = self.journal_of(slot.key)?;
        let unknown = self.unknown(journal)?;
        let Some(journal) = journal.filter(|_| !unknown.is_empty()) else {
            return Err(wrong_state(
                run,
                self.run_row(run.seq)?.state,
                &format!("step `{step}` has no effect in doubt"),
            ));
        };
        if self.is_held(Some(journal), None)? {
            return Err(Error::new(Code::WrongState, "the effect is still in flight")
                .hint("wait for its attempt to end"));
        }
        let effect = choose(&unknown, chosen)?;
        let call: Vec<u8> = self.value("SELECT call FROM effects WHERE id = ?", [effect.id])?;
        let answer = answer.map(|make| make(&call)).transpose()?;
        let status = match (&answer, effect.call_id) {
            (Some(_), _) => EffectStatus::Applied,
            (None, IMPORTED) => EffectStatus::Refused,
            (None, _) => EffectStatus::NotApplied,
        };
        self.execute(
            "UPDATE effects SET status = ?, note = 'a person resolved it', answer = ? WHERE id = ?",
            params![status, answer, effect.id],
        )?;
        if (status, effect.call_id) == (EffectStatus::Applied, IMPORTED) {
            self.settle_as(&self.run_row(run.seq)?, slot, State::Succeeded, None)?;
            self.settle(run.seq)?;
        }
        self.wake(journal, None)?;
        Ok(Resolved {
            effect: public_id(effect.id),
            summary: effect.summary.clone(),
            live_sender: self.live_sender(effect)?,
        })
    }

    /// It is another for each attempt, so that an answer reaches only what was shown.
    pub(super) fn divergence_id(&self, step: StepKey, label: &str) -> Result<String> {
        Ok(format!(
            "divergence-{label}-{}",
            self.value::<u32>("SELECT fence FROM steps WHERE id = ?", [step])?
        ))
    }

    /// The process that was sending an effect, if that is frozen and may yet wake.
    pub(super) fn live_sender(&self, effect: &Unknown) -> Result<Option<u32>> {
        // A sender that recorded what it saw has nothing left to send.
        let frozen = effect.note.is_none() && self.is_alive(effect.sender)?;
        self.value("SELECT (SELECT pid FROM workers WHERE id = ? AND ?)", params![effect.sender, frozen])
    }

    /// Lets a diverged step make new effects without first repeating the recorded ones. Those still happened, and
    /// are still never sent again. Returns them in words.
    pub fn accept_divergence(&self, run: &RunRef, step: &str, id: Option<&str>) -> Result<Vec<String>> {
        let slot = self.find_step(run, step)?;
        if !self.slots_in(run.seq, State::Diverged)?.iter().any(|diverged| diverged.key == slot.key) {
            return Err(wrong_state(
                run,
                self.run_row(run.seq)?.state,
                &format!("step `{step}` has not diverged"),
            ));
        }
        if let Some(id) = id.filter(|id| self.divergence_id(slot.key, step).as_deref() != Ok(id)) {
            return Err(Error::new(
                Code::NotFound,
                format!("step `{step}` does not wait for `{id}`; it has diverged anew"),
            )
            .hint(format!("see `stepwell show {}`", run.id)));
        }
        let journal = self.journal_of(slot.key)?;
        self.execute("UPDATE effects SET waived = 1 WHERE journal = ? AND status = 'applied'", [journal])?;
        self.execute("UPDATE steps SET failures = 0 WHERE id = ?", [slot.key])?;
        self.requeue(slot.key)?;
        self.column(
            "SELECT summary FROM effects WHERE journal = ? AND status = 'applied' ORDER BY id",
            [journal],
        )
    }

    /// Imports a step that another program has tried `round` times, and may have been running when it stopped.
    pub fn seed(
        &self,
        run: &RunRef,
        step: &str,
        round: u32,
        previous: Option<&serde_json::Value>,
        in_doubt: bool,
    ) -> Result<()> {
        let (slot, plan) = (self.find_step(run, step)?, self.plan_of(run)?);
        self.execute(
            "INSERT INTO steps (id, run, node, status, unmet, round, previous) VALUES (?1, ?2, ?3, 'blocked', ?4, ?5, ?6)
             ON CONFLICT (id) DO UPDATE SET round = ?5, previous = ?6",
            params![slot.key, run.seq, slot.node, slot.step(&plan).needs.len() as u32, round, previous.map(Json)],
        )?;
        self.execute("UPDATE runs SET careful = 1 WHERE seq = ?", [run.seq])?;
        if in_doubt {
            let journal = self.create_journal(slot.key, rand::random(), None)?;
            let call = Call::Tool(ToolCall { name: "agent".into(), argument: None, stdin: Vec::new() });
            self.execute(
                "INSERT INTO effects (journal, run, attempt, call_id, segment, status, sends, sender, sent_at, sent, summary, note, call)
                 VALUES (?1, ?2, ?3, ?3, -1, 'unknown', 1, 0, ?4, ?5, ?6, 'it was in progress when its plan was imported', ?7)",
                params![journal, run.seq, IMPORTED, self.now.wall, self.now.steady, call.summary(), encode(&call)],
            )?;
        }
        Ok(())
    }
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
