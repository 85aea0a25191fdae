//! One attempt's dealings with the outside: each is replayed from the step's journal, or made and recorded.
//!
//! Whatever a guest can observe changes only inside [`Journal::wait`], and each wait is on the tape. So a retry
//! takes the same path even when requests overlap or race with timers.

mod calls;
mod effects;
mod files;
mod http;
mod notes;
mod outside;
mod tape;
mod tool;
mod waits;
mod way;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::time::Instant;

pub use self::calls::{Exchange, Revealed, Timeouts};
pub use self::files::explain as explain_files;
pub use self::outside::Outside;
pub use self::tape::PreviousError;
use self::tape::{Segment, Tape};
pub use self::waits::{Pending, Timer};
pub use self::way::Understudy;
use crate::error::{Code, Error, Result};
use crate::files::View;

use crate::ledger::{EffectId, Lease, Recorded, SentKey};
use crate::model::effect::{Answer, Call, CallId, EffectStatus, Fingerprint, ToolReply, decode, encode};
use crate::model::limits::Limits;

/// Calls of one attempt that are on the wire at once. Further ones wait their turn.
const MAX_IN_FLIGHT: usize = 64;

pub struct Journal {
    outside: Arc<Outside>,
    lease: Lease,
    pub limits: Limits,
    pub view: View,
    state: Mutex<State>,
    notes: Mutex<notes::Notepad>,
    /// Wakes every waiter after any change to `state` or to an exchange.
    changed: Notify,
    in_flight: Semaphore,
    /// Bytes of requests and answers that are held for the guest.
    held: Arc<AtomicUsize>,
}

struct State {
    tape: Tape,
    nonce: Option<[u8; 32]>,
    /// Effects of earlier attempts that this one has not reached yet.
    recorded: HashMap<CallId, Past>,
    /// How many of those must be replayed before anything new is sent.
    unreplayed: usize,
    /// The first new effect that has to wait for them.
    held_back: Option<Arc<Call>>,
    seen: HashMap<Fingerprint, u32>,
    /// Effects whose answers the guest gave up on, by destination.
    abandoned: HashMap<String, Vec<Arc<Exchange>>>,
    unsaved: VecDeque<(u32, Vec<u8>)>,
    next_segment: u32,
    effects: u32,
    /// Effects that count against each grant's `max`.
    spent: HashMap<usize, u32>,
    /// Some effect of the step has an intent.
    has_sent: bool,
    /// The longest that a server has asked to be left alone for.
    retry_after_ms: i64,
    /// Effects that are being seen through.
    unfinished: usize,
    timers: u64,
    deadline: Instant,
    /// Once set, nothing new is sent, and this is how the attempt ends.
    stop: Option<Error>,
    /// The attempt has lost its right to run, so even a tool in flight is stopped.
    revoked: Option<Error>,
    /// The guest has failed. What it asked for and is not sent yet never will be.
    closed: bool,
}

/// An effect of an earlier attempt.
struct Past {
    row: EffectId,
    status: EffectStatus,
    /// Nothing new is sent until it has been replayed.
    required: bool,
    call: Arc<Call>,
    key: Option<SentKey>,
    answer: Option<Arc<Answer>>,
}

/// The stored answer for an effect that a person says has happened.
pub fn resolved_answer(call: &[u8], status: Option<u16>, body: Vec<u8>) -> Result<Vec<u8>> {
    Ok(encode(&match decode(call)? {
        Call::Http(_) => http::supplied_response(status, body)?,
        Call::Tool(_) => Answer::Tool(ToolReply {
            exit_code: status.unwrap_or(0).into(),
            stdout: body,
            stderr: Vec::new(),
        }),
    }))
}

fn needs_approval() -> Error {
    Error::new(Code::ApprovalNeeded, "an effect waits for approval")
}

impl Journal {
    pub fn new(
        outside: Arc<Outside>,
        lease: Lease,
        limits: Limits,
        stored: Option<Recorded>,
    ) -> Result<Arc<Self>> {
        let (nonce, segments, effects) =
            stored.map(|all| (Some(all.nonce), all.segments, all.effects)).unwrap_or_default();
        let segments: Vec<Segment> = segments.iter().map(|segment| decode(segment)).collect::<Result<_>>()?;
        let mut recorded = HashMap::with_capacity(effects.len());
        for effect in effects {
            if effect.status == EffectStatus::Held {
                return Err(needs_approval());
            }
            let past = Past {
                required: effect.required,
                row: effect.id,
                status: effect.status,
                call: decode(&effect.call)?,
                key: effect.key_header.zip(effect.key_value).map(|(header, value)| SentKey { header, value }),
                answer: effect.answer.as_deref().map(decode).transpose()?,
            };
            recorded.insert(CallId(effect.call_id), past);
        }
        let state = State {
            next_segment: segments.len() as u32,
            tape: Tape::new(segments, lease.step().spec.grants.allow_effects()),
            nonce,
            has_sent: !recorded.is_empty(),
            spent: HashMap::new(),
            revoked: None,
            retry_after_ms: 0,
            unreplayed: recorded.values().filter(|past| past.required).count(),
            recorded,
            held_back: None,
            seen: HashMap::new(),
            abandoned: HashMap::new(),
            unsaved: VecDeque::new(),
            effects: 0,
            unfinished: 0,
            timers: 0,
            deadline: Instant::now() + limits.time.0,
            stop: None,
            closed: false,
        };
        let mut opened = Ok(());
        let journal = Arc::new_cyclic(|this| Self {
            view: files::open(&outside, &lease, &limits, this.clone()).unwrap_or_else(|error| {
                opened = Err(error);
                View::empty()
            }),
            outside,
            lease,
            limits,
            state: Mutex::new(state),
            notes: Mutex::default(),
            changed: Notify::new(),
            in_flight: Semaphore::new(MAX_IN_FLIGHT),
            held: Arc::default(),
        });
        journal.count_recorded();
        opened.map(|()| journal)
    }

    pub fn step(&self) -> &crate::model::plan::Step {
        self.lease.step()
    }

    /// Starts the guest's time, and says when it is up.
    pub fn start_clock(&self) -> Instant {
        let deadline = Instant::now() + self.limits.time.0;
        self.state.lock().deadline = deadline;
        deadline
    }

    /// Ends the attempt with this error, unless it is ending already. Returns the error, to trap with.
    pub fn stop(&self, why: Error) -> Error {
        let mut state = self.state.lock();
        if matches!(why.code, Code::Cancelled | Code::WorkerLost | Code::ModuleRevoked | Code::Halted) {
            state.revoked = Some(why.clone());
        }
        let why = state.stop.get_or_insert(why).clone();
        drop(state);
        self.changed.notify_waiters();
        why
    }

    pub async fn stopped(&self) -> Error {
        self.until(|state| state.stop.clone()).await
    }

    /// Sees every effect through once the guest has ended, and says whether the attempt stands.
    pub async fn close(&self, succeeded: bool) -> Result<()> {
        {
            let mut state = self.state.lock();
            let out_of_time = state.stop.as_ref().is_none_or(|stop| stop.code == Code::TimeLimit);
            if self.lease.context.dry && out_of_time && state.held_back.is_some() {
                state.stop = Some(state.end_of_sight());
            } else if state.unreplayed > 0 && out_of_time && (succeeded || state.held_back.is_some()) {
                state.stop = Some(state.divergence());
            }
            state.closed = !succeeded;
        }
        self.changed.notify_waiters();
        self.until(|state| (state.unfinished == 0).then(|| state.stop.clone().map_or(Ok(()), Err))).await
    }

    async fn until<T>(&self, mut reached: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(result) = reached(&mut self.state.lock()) {
                return result;
            }
            changed.await;
        }
    }

    pub fn retry_after_ms(&self) -> i64 {
        self.state.lock().retry_after_ms
    }

    pub fn wall_clock(&self) -> Duration {
        self.observe(Tape::wall_clock)
    }

    pub fn steady_clock(&self) -> u64 {
        self.observe(Tape::steady_clock)
    }

    pub fn random(&self, bytes: &mut [u8]) {
        self.observe(|tape| tape.random(bytes));
    }

    pub fn previous_error(&self) -> Option<PreviousError> {
        let live = self.lease.carried.previous_error.as_ref().map(|error| PreviousError {
            code: error.step_code.as_deref().unwrap_or(error.code.as_str()).to_owned(),
            message: error.message.clone(),
        });
        self.observe(|tape| tape.previous_error(live))
    }

    fn observe<T>(&self, observation: impl FnOnce(&mut Tape) -> T) -> T {
        let mut state = self.state.lock();
        let value = observation(&mut state.tape);
        if state.tape.weight > self.limits.journal.bytes() {
            drop(state);
            self.stop(self.limits.exceeded(Code::JournalLimit));
        }
        value
    }

    /// Counts bytes against the step's limit until the charge is dropped.
    pub fn charge(&self, bytes: usize) -> Result<Charge> {
        let charge = Charge { held: self.held.clone(), bytes: bytes.into() };
        match self.held.fetch_add(bytes, Ordering::Relaxed) + bytes > self.limits.journal.bytes() {
            true => Err(self.stop(self.limits.exceeded(Code::JournalLimit))),
            false => Ok(charge),
        }
    }
}

impl State {
    /// Where a dry run stops.
    fn end_of_sight(&self) -> Error {
        let effect = self.held_back.as_ref().map(|call| call.summary()).unwrap_or_default();
        Error::new(Code::DryRun, format!("what it does next depends on the answer to {effect}"))
    }

    /// The error for a guest that cannot reach the effects that its journal records.
    fn divergence(&self) -> Error {
        let unreplayed = self.recorded.values().filter(|past| past.required);
        let similar =
            |past: &Past| self.held_back.as_ref().is_some_and(|new| new.summary() == past.call.summary());
        let Some(past) = unreplayed.min_by_key(|past| (!similar(past), past.row)) else {
            return Error::internal("a divergence without a recorded effect");
        };
        let sent = if past.status == EffectStatus::Approved { "had approval for" } else { "sent" };
        let message = match &self.held_back {
            Some(new) => format!(
                "an earlier attempt {sent} {}, and this one asks for something else, which was not sent (- then, + now):{}",
                past.call.summary(),
                past.call.difference(new)
            ),
            None => format!(
                "an earlier attempt {sent} {}, and this one finished without doing so",
                past.call.summary()
            ),
        };
        Error::new(Code::Diverged, message).hint(
            "the likely cause is a changed file, module or input: put it back and type `stepwell retry RUN`, \
             or let the step go its new way with `stepwell resolve RUN STEP --continue`",
        )
    }
}

pub struct Charge {
    held: Arc<AtomicUsize>,
    bytes: AtomicUsize,
}

impl Charge {
    pub fn absorb(&mut self, mut other: Self) {
        *self.bytes.get_mut() += std::mem::take(other.bytes.get_mut());
    }

    /// Leaves the bytes counted for the rest of the attempt.
    fn keep(&self) {
        self.bytes.store(0, Ordering::Relaxed);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.held.fetch_sub(*self.bytes.get_mut(), Ordering::Relaxed);
    }
}
