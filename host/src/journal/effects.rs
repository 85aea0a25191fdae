//! Seeing an effect through: the intent is synced, then it is sent, then its outcome is recorded.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::way::{Outcome, Permit, Ready};
use super::{Exchange, Journal, Past, needs_approval};
use crate::error::{Blame, Code, Error, Result};
use crate::ledger::{Commit, EffectId, Intent, Receipt, SentKey, Tx};
use crate::model::effect::{Answer, Call, CallId, EffectStatus, encode};

/// An effect that starts at the end of the attempt's time still gets this long, or it would be in doubt for nothing.
const GRACE: Duration = Duration::from_secs(10);
/// A worker that took longer than this over an intent may have been frozen, and asks whether it still has its lease.
const SUSPICIOUS: Duration = Duration::from_millis(100);
/// No write passes an answer that the ledger owes, so one that may be too large to write is waited for instead.
const MAX_OWED: usize = 64 << 10;
/// The pauses after a server says that it is still working on a key.
const STILL_IN_PROGRESS_MS: [u64; 6] = [50, 100, 200, 400, 800, 1600];

pub(super) struct Effect {
    pub call: Arc<Call>,
    pub permit: Permit,
    pub segment: u32,
    /// Abandoned effects that must be answered first.
    pub after: Vec<Arc<Exchange>>,
    /// Its record, if a person approved it or found that it did not happen.
    pub past: Option<Past>,
}

impl Journal {
    pub(super) async fn see_through(self: Arc<Self>, effect: Effect, exchange: Arc<Exchange>) {
        if let Some(result) = self.perform(&effect, exchange.id).await.transpose() {
            self.answer(&exchange, result);
        }
        self.state.lock().unfinished -= 1;
        self.changed.notify_waiters();
    }

    /// The answer and whether it is an observation, or nothing if the attempt ended before the effect's turn.
    async fn perform(&self, effect: &Effect, id: CallId) -> Result<Option<(Answer, bool)>> {
        let prepare = async {
            let turn =
                |unreplayed| unreplayed == 0 && effect.after.iter().all(|earlier| earlier.has_answer());
            self.until(|state| turn(state.unreplayed).then_some(())).await;
            self.claim_files_for_effect().await?;
            if effect.permit.approve && effect.past.is_none() && self.outside.understudy.is_none() {
                self.intend(effect, id, EffectStatus::Held).0.await?;
                return Err(needs_approval());
            }
            self.prepare(&effect.call, &effect.permit).await
        };
        let ready = tokio::select! {
            biased;
            () = self.until(|state| (state.closed || state.stop.is_some()).then_some(())) => return Ok(None),
            ready = prepare => ready?,
        };
        let asked = Instant::now();
        let (intent, key) = self.intend(
            effect,
            id,
            if ready.can_send() { EffectStatus::Unknown } else { EffectStatus::Refused },
        );
        let row = intent.await?;
        let outcome = self.send(ready, &effect.call, key.as_ref(), asked).await?;
        self.record(row, &outcome).await?;
        if self.outside.understudy.as_ref().is_some_and(|understudy| {
            outcome.status == EffectStatus::Applied && understudy.interrupt_after(&effect.call)
        }) {
            return Err(Error::new(Code::Interrupted, "the rehearsal interrupted it"));
        }
        match outcome.status {
            EffectStatus::Unknown => Err(in_doubt(&effect.call, &outcome.note)),
            status => Ok(Some((outcome.answer, status == EffectStatus::Refused))),
        }
    }

    /// Queues the intent while the state is locked, so that segments reach the ledger in order.
    fn intend(
        &self,
        effect: &Effect,
        id: CallId,
        status: EffectStatus,
    ) -> (Receipt<EffectId>, Option<SentKey>) {
        let commit = if status == EffectStatus::Refused { Commit::Unsynced } else { Commit::Synced };
        let (ledger, lease) = (&self.outside.ledger, self.lease.clone());
        if let Some(Past { row, key, .. }) = &effect.past {
            let row = *row;
            return (
                ledger.write(commit, move |tx| tx.intend_again(&lease, row, None).map(|()| row)),
                key.clone(),
            );
        }
        let call = encode(&effect.call);
        let mut state = self.state.lock();
        state.has_sent = true;
        let nonce = *state.nonce.get_or_insert_with(rand::random);
        let key = effect.permit.key_for(&effect.call, || id.idempotency_key(&nonce));
        let due = state.unsaved.iter().take_while(|(number, _)| *number <= effect.segment).count();
        let intent = Intent {
            status,
            nonce,
            segments: state.unsaved.drain(..due).collect(),
            segment: effect.segment,
            id,
            summary: effect.call.summary(),
            call,
            key: key.clone(),
            resend_for: effect.permit.resend_window,
        };
        (ledger.write(commit, move |tx| tx.intend(&lease, &intent)), key)
    }

    /// `asked` is when the ledger was asked for the intent.
    async fn send(
        &self,
        ready: Ready<'_>,
        call: &Call,
        key: Option<&SentKey>,
        asked: Instant,
    ) -> Result<Outcome> {
        // Without the ledger's word, it may have lost its lease.
        if asked.elapsed() > SUSPICIOUS
            && let Err(lost) = self.check_lease().await
            && (lost.code == Code::WorkerLost || lost.code.blame() == Blame::Host)
        {
            return Err(lost);
        }
        let deadline = self.state.lock().deadline.max(Instant::now() + GRACE.min(self.limits.time.0));
        let outcome = tokio::time::timeout_at(deadline, self.transmit(ready, call, key)).await;
        Ok(outcome.unwrap_or_else(|_| {
            Outcome::unknown(format!("no answer came within the step's {}", self.limits.time))
        }))
    }

    /// A small answer shares the commit of whatever follows it, which keeps an effect at one commit. Nothing that the guest
    /// does with it can leave sooner, and a crash before then leaves the effect in doubt, as one a moment earlier would.
    async fn record(&self, row: EffectId, outcome: &Outcome) -> Result<()> {
        let (ledger, lease, status, note) =
            (&self.outside.ledger, self.lease.clone(), outcome.status, outcome.note.clone());
        let answer = (status == EffectStatus::Applied).then(|| encode(&outcome.answer));
        let is_owed = answer.as_ref().is_some_and(|answer| answer.len() <= MAX_OWED);
        let record = move |tx: &Tx<'_>| tx.record(&lease, row, status, &note, answer.as_deref());
        if is_owed {
            ledger.owe(record);
            return Ok(());
        }
        ledger.insist(Commit::Unsynced, record).await
    }

    pub(super) async fn check_lease(&self) -> Result<()> {
        let lease = self.lease.clone();
        self.outside.ledger.insist(Commit::Nothing, move |tx| tx.may_go_on(&lease)).await
    }

    /// Settles the unknown effects of earlier attempts, by sending each again where its grant says that is safe.
    /// The guest starts only after this, so it never sees an unknown outcome.
    pub async fn settle_doubts(&self) -> Result<()> {
        let unknown = |(id, past): (&CallId, &Past)| {
            (past.status == EffectStatus::Unknown)
                .then(|| (*id, past.row, past.call.clone(), past.key.clone()))
        };
        let unknown: Vec<_> = self.state.lock().recorded.iter().filter_map(unknown).collect();
        let resends = unknown.iter().map(async |(id, row, call, key)| {
            let answer = self.resend(*row, call, key.as_ref()).await?;
            self.state.lock().recorded.entry(*id).and_modify(|past| past.answer = Some(Arc::new(answer)));
            Ok(())
        });
        futures::future::join_all(resends).await.into_iter().collect()
    }

    async fn resend(&self, row: EffectId, call: &Call, key: Option<&SentKey>) -> Result<Answer> {
        let forbidden =
            || Error::new(Code::InDoubt, format!("no grant lets {} be sent again", call.summary()));
        let permit = self.authorise(call, Default::default()).map_err(|_| forbidden())?;
        let window = Some(permit.resend_window.ok_or_else(forbidden)?);
        let mut pauses = STILL_IN_PROGRESS_MS.into_iter();
        loop {
            self.state.lock().stop.clone().map_or(Ok(()), Err)?;
            let ready = self.prepare(call, &permit).await?;
            let (asked, lease) = (Instant::now(), self.lease.clone());
            if ready.can_send() {
                self.outside
                    .ledger
                    .write(Commit::Synced, move |tx| tx.intend_again(&lease, row, window))
                    .await?;
            }
            let outcome = self.send(ready, call, key, asked).await?;
            // Only a success settles it: a refusal now says nothing about the first sending.
            if outcome.status == EffectStatus::Applied {
                self.record(row, &outcome).await?;
                return Ok(outcome.answer);
            }
            let note = format!("when it was sent again, {}", outcome.note);
            self.record(row, &Outcome::unknown(&note)).await?;
            match (outcome.answer, pauses.next()) {
                (Answer::Response(response), Some(pause)) if response.status == 409 => {
                    tokio::time::sleep(Duration::from_millis(pause)).await;
                }
                _ => return Err(in_doubt(call, &note)),
            }
        }
    }
}

fn in_doubt(call: &Call, note: &str) -> Error {
    Error::new(Code::InDoubt, format!("{} may or may not have happened: {note}", call.summary()))
}
