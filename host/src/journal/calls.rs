//! Deciding what a call is: one to replay, an observation, a new effect, or denied.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::effects::Effect;
use super::way::Permit;
use super::{Charge, Journal, State};
use crate::error::{Code, Error, Result};
use crate::files::Seen;
use crate::ledger::Denial;
use crate::model::effect::{Answer, Call, CallId, EffectStatus, Fingerprint, encode};
use crate::net::Patience;

/// The time-outs that a guest set on a request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timeouts {
    pub connect: Option<Duration>,
    /// An effect ignores this: giving up on it would show the guest an unknown outcome.
    pub response: Patience,
}

/// A call, and its answer once there is one.
pub struct Exchange {
    pub(super) id: CallId,
    fingerprint: Fingerprint,
    /// Only an effect has one.
    destination: Option<(String, Arc<Call>)>,
    /// The grant whose budget it was charged to, until a refusal is seen.
    pub(super) charged_to: std::sync::OnceLock<usize>,
    progress: Mutex<Progress>,
}

/// An answer that the guest may see. It counts against the step's limit for as long as it is held.
#[derive(Clone)]
pub struct Revealed {
    pub answer: Arc<Answer>,
    pub(super) charge: Arc<Charge>,
}

#[derive(Default)]
struct Progress {
    answer: Option<Revealed>,
    /// The answer is neither an effect's nor from the tape, so it goes on the tape when the guest sees it.
    observation: bool,
    revealed: bool,
    task: Option<AbortHandle>,
}

impl Exchange {
    /// The answer, if a wait has shown it to the guest.
    pub fn revealed(&self) -> Option<Revealed> {
        let progress = self.progress.lock();
        progress.answer.clone().filter(|_| progress.revealed)
    }

    pub fn is_revealed(&self) -> bool {
        self.progress.lock().revealed
    }

    pub(super) fn is_effect(&self) -> bool {
        self.destination.is_some()
    }

    pub(super) fn has_answer(&self) -> bool {
        self.progress.lock().answer.is_some()
    }

    /// The answer, and whether it is an observation that the guest sees for the first time.
    pub(super) fn reveal(&self) -> Option<(Revealed, bool)> {
        let mut progress = self.progress.lock();
        progress.revealed = true;
        Some((progress.answer.clone()?, std::mem::take(&mut progress.observation)))
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.progress.get_mut().task.take().inspect(|task| task.abort());
    }
}

impl Journal {
    /// Takes a whole call from the guest. An error ends the attempt.
    pub fn call(self: &Arc<Self>, call: Call, timeouts: Timeouts) -> Result<Arc<Exchange>> {
        let begun = self.begin(Arc::new(call), timeouts).map_err(|why| self.stop(why));
        self.changed.notify_waiters();
        begun
    }

    fn begin(self: &Arc<Self>, call: Arc<Call>, timeouts: Timeouts) -> Result<Arc<Exchange>> {
        let charge = self.charge(call.size())?;
        let fingerprint = call.fingerprint();
        let permit = self.authorise(&call, timeouts);
        let destination = permit.as_ref().ok().and_then(|permit| permit.destination.clone());
        let files = if destination.is_some() { self.files_read() } else { Vec::new() };
        let mut state = self.state.lock();
        state.stop.clone().map_or(Ok(()), Err)?;
        if let Some(destination) = &destination
            && let Some(adopted) = state.adopt(destination, fingerprint, &call)?
        {
            return Ok(adopted);
        }
        state.effects += u32::from(destination.is_some());
        if state.effects > self.limits.effects {
            return Err(self.limits.exceeded(Code::EffectLimit));
        }
        // Every distinct call is remembered, even one that is denied.
        state.tape.weight += size_of::<(Fingerprint, u32)>();
        if state.tape.weight > self.limits.journal.bytes() {
            return Err(self.limits.exceeded(Code::JournalLimit));
        }
        let ordinal = state.seen.entry(fingerprint).and_modify(|count| *count += 1).or_default();
        let id = fingerprint.nth(*ordinal);
        let destination = destination.map(|destination| (destination, call.clone()));
        let exchange = Arc::new(Exchange {
            id,
            fingerprint,
            destination,
            charged_to: Default::default(),
            progress: Mutex::default(),
        });

        let past = state.recorded.remove(&id);
        state.unreplayed -= usize::from(past.as_ref().is_some_and(|past| past.required));
        if let Some(answer) =
            past.as_ref().and_then(|past| past.answer.clone()).or_else(|| state.tape.play_answer(id))
        {
            drop(state);
            self.give(&exchange, answer, false)?;
            return Ok(exchange);
        }
        match permit.and_then(|permit| state.spend(&permit, &exchange, &call).map(|()| permit)) {
            Ok(_) if self.lease.context.dry && (exchange.is_effect() || self.is_unapproved(&call)) => {
                charge.keep();
                state.held_back.get_or_insert_with(|| call.clone());
                self.would_send(call.lines());
            }
            Ok(permit) if exchange.is_effect() => {
                charge.keep();
                let effect = Effect {
                    segment: state.cut(files),
                    after: state.unanswered_abandoned(),
                    past,
                    permit,
                    call,
                };
                if state.unreplayed > 0 {
                    state.held_back.get_or_insert_with(|| effect.call.clone());
                }
                state.unfinished += 1;
                tokio::spawn(self.clone().see_through(effect, exchange.clone()));
            }
            Ok(permit) => {
                let (journal, weak) = (self.clone(), Arc::downgrade(&exchange));
                let task = tokio::spawn(async move {
                    let (answer, _charge) = (journal.fetch(&call, &permit).await, charge);
                    weak.upgrade()
                        .inspect(|exchange| journal.answer(exchange, answer.map(|answer| (answer, true))));
                });
                exchange.progress.lock().task = Some(task.abort_handle());
            }
            Err(denial) => {
                drop(state);
                self.answer(&exchange, Ok((Answer::Denied(denial.reason.clone()), true)));
                self.deny(denial);
            }
        }
        Ok(exchange)
    }

    /// A dry run passes a step's gate unasked, so nothing but reads may leave from behind it.
    fn is_unapproved(&self, call: &Call) -> bool {
        let is_read = matches!(call, Call::Http(request) if crate::model::grants::is_read(&request.method));
        self.lease.step().spec.approve && !is_read
    }

    /// Gives an exchange its answer, with whether that is an observation, or else ends the attempt.
    pub(super) fn answer(&self, exchange: &Exchange, result: Result<(Answer, bool)>) {
        match result.and_then(|(answer, observation)| self.give(exchange, Arc::new(answer), observation)) {
            Ok(()) => self.changed.notify_waiters(),
            Err(why) => drop(self.stop(why)),
        }
    }

    fn give(&self, exchange: &Exchange, answer: Arc<Answer>, observation: bool) -> Result<()> {
        let charge = Arc::new(self.charge(answer.size() + size_of::<Exchange>())?);
        if !observation {
            charge.keep();
        }
        let mut progress = exchange.progress.lock();
        (progress.answer, progress.observation) = (Some(Revealed { answer, charge }), observation);
        Ok(())
    }

    /// Effects of earlier attempts count from the start: a new one may be asked for before they are replayed.
    pub(super) fn count_recorded(&self) {
        let state = &mut *self.state.lock();
        for past in state
            .recorded
            .values()
            .filter(|past| matches!(past.status, EffectStatus::Applied | EffectStatus::Unknown))
        {
            if let Ok(Permit { budget: Some((grant, _)), .. }) =
                self.authorise(&past.call, Timeouts::default())
            {
                *state.spent.entry(grant).or_default() += 1;
            }
        }
    }

    /// The guest has let go of a call. If it never saw an effect's answer, it cannot know that it must not repeat it.
    pub fn release(&self, exchange: Arc<Exchange>) {
        if let Some((destination, _)) = exchange.destination.as_ref().filter(|_| !exchange.is_revealed()) {
            self.state.lock().abandoned.entry(destination.clone()).or_default().push(exchange.clone());
        }
    }
}

impl State {
    /// A guest that gave up on an effect and turns to its destination again is retrying it.
    fn adopt(
        &mut self,
        destination: &str,
        fingerprint: Fingerprint,
        call: &Call,
    ) -> Result<Option<Arc<Exchange>>> {
        let Some(abandoned) = self.abandoned.get_mut(destination) else { return Ok(None) };
        if let Some(equal) = abandoned.iter().position(|exchange| exchange.fingerprint == fingerprint) {
            return Ok(Some(abandoned.remove(equal)));
        }
        let Some((_, first)) = abandoned.first().and_then(|exchange| exchange.destination.as_ref()) else {
            return Ok(None);
        };
        let message = format!(
            "the program gave up waiting for {}, and then asked for a different request there, which was not sent (- first, + then):{}",
            first.summary(),
            first.difference(call)
        );
        Err(Error::new(Code::Diverged, message)
            .hint("`stepwell retry RUN` gives the program the first request's answer at once"))
    }

    fn spend(&mut self, permit: &Permit, exchange: &Exchange, call: &Call) -> Result<(), Denial> {
        let Some((grant, max)) = permit.budget.filter(|_| exchange.is_effect()) else { return Ok(()) };
        let spent = self.spent.entry(grant).or_default();
        if *spent >= max {
            let reason = format!("its grant's budget of effects, `max = {max}`, is spent");
            return Err(Denial {
                request: call.summary(),
                reason,
                grant: Some(format!("max = {}", u64::from(max) + 1)),
            });
        }
        *spent += 1;
        exchange.charged_to.get_or_init(|| grant);
        Ok(())
    }

    fn unanswered_abandoned(&self) -> Vec<Arc<Exchange>> {
        self.abandoned.values().flatten().filter(|exchange| !exchange.has_answer()).cloned().collect()
    }

    /// Marks where a retry will go live if this effect is the last. It is now, and not when the intent is
    /// written: a time-out that strikes while the effect is on its way must not strike again in every retry.
    fn cut(&mut self, files: Vec<Seen>) -> u32 {
        let number = self.next_segment;
        self.next_segment += 1;
        self.unsaved.push_back((number, encode(&self.tape.cut(files))));
        number
    }
}
