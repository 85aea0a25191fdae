//! The one place where a guest learns that something has happened.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::tape::Event;
use super::{Exchange, Journal, Revealed};
use crate::error::{Code, Error, Result};
use crate::model::effect::Answer;

#[derive(Clone, Copy, Debug)]
pub struct Timer {
    ordinal: u64,
    /// On the guest's steady clock.
    due: u64,
}

/// Something that has not happened yet, as far as the guest knows.
#[derive(Clone)]
pub enum Pending {
    Timer(Timer),
    Answer(Arc<Exchange>),
}

impl Pending {
    fn event(&self) -> Event {
        match self {
            Self::Timer(timer) => Event::Timer(timer.ordinal),
            Self::Answer(exchange) => Event::Answer(exchange.id),
        }
    }

    fn has_happened(&self, now: u64) -> bool {
        match self {
            Self::Timer(timer) => timer.due <= now,
            Self::Answer(exchange) => exchange.has_answer(),
        }
    }
}

impl Journal {
    /// A timer for the moment that `due` works out from the present one.
    pub fn timer(&self, due: impl FnOnce(u64) -> u64) -> Timer {
        let mut state = self.state.lock();
        state.timers += 1;
        Timer { ordinal: state.timers, due: due(state.tape.steady_now()) }
    }

    /// Says which of these have happened. If `block`, at least one has.
    pub async fn wait(&self, pending: &[Pending], block: bool) -> Result<Vec<bool>> {
        let happened = match self.replay_wait(pending, block) {
            Some(happened) => happened,
            None => self.live_wait(pending, block).await?,
        };
        for (pending, _) in pending.iter().zip(&happened).filter(|(_, happened)| **happened) {
            match pending {
                Pending::Timer(timer) => self.state.lock().tape.advance_to(timer.due),
                Pending::Answer(exchange) => self.reveal(exchange)?,
            }
        }
        Ok(happened)
    }

    /// A recorded sleep is over at once.
    fn replay_wait(&self, pending: &[Pending], block: bool) -> Option<Vec<bool>> {
        let fits = |events: &[Event]| {
            let awaited: HashMap<Event, &Pending> = pending.iter().map(|one| (one.event(), one)).collect();
            let possible = |event| awaited.get(event).is_some_and(|one| one.has_happened(u64::MAX));
            events.iter().all(possible) && !(block && events.is_empty())
        };
        let events: HashSet<Event> = self.state.lock().tape.play_wait(fits)?.into_iter().collect();
        Some(pending.iter().map(|one| events.contains(&one.event())).collect())
    }

    async fn live_wait(&self, pending: &[Pending], block: bool) -> Result<Vec<bool>> {
        let next_timer = pending
            .iter()
            .filter_map(|one| if let Pending::Timer(timer) = one { Some(timer.due) } else { None })
            .min();
        let happened = loop {
            let changed = self.changed.notified();
            let (now, stuck) = self.look(pending);
            let happened: Vec<bool> = pending.iter().map(|one| one.has_happened(now)).collect();
            if happened.contains(&true) {
                break happened;
            }
            if !block {
                // A guest that polls in a loop must let its own requests run.
                tokio::task::yield_now().await;
                break happened;
            }
            stuck.map_err(|divergence| self.stop(divergence))?;
            match next_timer {
                Some(due) => drop(tokio::time::timeout(Duration::from_nanos(due - now), changed).await),
                None => changed.await,
            }
        };
        let events =
            pending.iter().zip(&happened).filter(|(_, happened)| **happened).map(|(one, _)| one.event());
        self.observe(|tape| tape.record_wait(events.collect()));
        Ok(happened)
    }

    /// The guest's steady time, and whether it waits for effects that will never be sent.
    fn look(&self, pending: &[Pending]) -> (u64, Result<()>) {
        let state = self.state.lock();
        let held = |one: &Pending| matches!(one, Pending::Answer(exchange) if exchange.is_effect() && !exchange.has_answer());
        let stuck = match () {
            () if self.lease.context.dry && pending.iter().any(held) => Err(state.end_of_sight()),
            () if state.unreplayed > 0 && pending.iter().all(held) => Err(state.divergence()),
            () => Ok(()),
        };
        (state.tape.steady_now(), stuck)
    }

    /// Lets the guest see an answer. From now on a retry must see the same one.
    fn reveal(&self, exchange: &Exchange) -> Result<()> {
        let Some((Revealed { answer, charge }, observation)) = exchange.reveal() else { return Ok(()) };
        if observation && self.state.lock().tape.record_answer(exchange.id, &answer) {
            charge.keep();
        }
        if let Some(grant) = exchange.charged_to.get().filter(|_| observation) {
            self.state.lock().spent.entry(*grant).and_modify(|spent| *spent -= 1);
        }
        match &*answer {
            Answer::Withheld(why) => {
                Err(self.stop(Error::new(Code::SecretUnsafe, format!("a response was withheld: {why}"))))
            }
            Answer::TooLarge => Err(self.stop(self.limits.exceeded(Code::ResponseLimit))),
            _ => Ok(()),
        }
    }
}
