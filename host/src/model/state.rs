//! The states of steps and runs, and every rule that moves between them.

use super::spec::Retry;
use crate::error::{Blame, Code, Error};

super::words! {
    /// Where a step or a run stands, as users are told.
    Status "a status" {
        AwaitingApproval "awaiting-approval",
        Pending "pending",
        Running "running",
        Waiting "waiting",
        Succeeded "succeeded",
        Failed "failed",
        InDoubt "in-doubt",
        Diverged "diverged",
        Skipped "skipped",
        Cancelled "cancelled",
    }
}

impl Status {
    pub fn is_active(self) -> bool {
        matches!(self, Self::Pending | Self::Running | Self::Waiting)
    }

    pub fn needs_person(self) -> bool {
        matches!(self, Self::AwaitingApproval | Self::InDoubt | Self::Diverged)
    }
}

super::words! {
    /// Where a step or a run stands, as the ledger has it.
    State "a state" {
        /// Some of its `needs` are met.
        Blocked "blocked",
        /// An item that waits for a free lane.
        Queued "queued",
        AwaitingApproval "awaiting-approval",
        Pending "pending",
        Running "running",
        /// Another step holds its key, or a file that it changes.
        Waiting "waiting",
        /// For a timer or a signal.
        Sleeping "sleeping",
        /// By `pause` or `halt`.
        Paused "paused",
        /// Its items are under way.
        Expanded "expanded",
        Succeeded "succeeded",
        Skipped "skipped",
        /// It failed, and the run goes on.
        Tolerated "tolerated",
        /// It succeeded, and has been compensated for.
        Undone "undone",
        Failed "failed",
        InDoubt "in-doubt",
        Diverged "diverged",
        Cancelled "cancelled",
    }
}

impl State {
    /// A run has the first of these that any of its steps has.
    pub const BY_URGENCY: [Self; 9] = [
        Self::Running,
        Self::Pending,
        Self::Waiting,
        Self::Paused,
        Self::AwaitingApproval,
        Self::InDoubt,
        Self::Diverged,
        Self::Failed,
        Self::Sleeping,
    ];

    /// Whether it moves on without a person, given workers, time and signals.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Pending | Self::Running | Self::Waiting | Self::Sleeping)
    }

    /// Whether the steps that need it can start.
    pub fn is_done(self) -> bool {
        matches!(self, Self::Succeeded | Self::Skipped | Self::Tolerated)
    }

    /// Whether an item in this state counts against its step's `concurrency`.
    pub fn holds_lane(self) -> bool {
        self.is_active() || self == Self::Paused || self.status().needs_person()
    }

    /// Whether a run in this state has ended.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }

    pub fn status(self) -> Status {
        match self {
            Self::Blocked | Self::Queued | Self::Pending => Status::Pending,
            Self::AwaitingApproval => Status::AwaitingApproval,
            Self::Running | Self::Expanded => Status::Running,
            Self::Waiting | Self::Sleeping | Self::Paused => Status::Waiting,
            Self::Succeeded | Self::Undone => Status::Succeeded,
            Self::Skipped => Status::Skipped,
            Self::Failed | Self::Tolerated => Status::Failed,
            Self::InDoubt => Status::InDoubt,
            Self::Diverged => Status::Diverged,
            Self::Cancelled => Status::Cancelled,
        }
    }
}

super::words! {
    /// Why a run starts no further step.
    Stop "a reason to stop" {
        /// A step failed. Attempts that are running go on to their end.
        Failing "failing",
        Cancelled "cancelled",
        /// Its deadline passed.
        Expired "expired",
    }
}

/// A run, and what its steps are doing.
#[derive(Clone, Copy, Debug)]
pub struct Outlook {
    pub state: State,
    pub stop: Option<Stop>,
    /// Its finished steps are to be compensated for if it stops.
    pub undoes: bool,
    pub most_urgent: Option<State>,
    pub has_failure: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    /// Stop it as failing, and look again.
    Stop,
    /// Queue the next compensation and look again. If there is none, the run ends in this state.
    Undo(State),
    Become(State),
}

impl Outlook {
    pub fn next(self) -> Move {
        // Nothing runs, waits or is in doubt. A timer alone does not keep a failed run going.
        let at_rest = matches!(self.most_urgent, None | Some(State::Failed));
        let end = |stop| if stop == Stop::Cancelled { State::Cancelled } else { State::Failed };
        match (self.stop, self.most_urgent) {
            (None, _) if self.has_failure && (at_rest || self.undoes) => Move::Stop,
            (Some(stop), _) if !self.undoes => Move::Become(end(stop)),
            (Some(stop), _) if at_rest => Move::Undo(end(stop)),
            // Between two steps it is still running.
            (_, Some(State::Pending)) if self.state == State::Running || self.stop.is_some() => {
                Move::Become(State::Running)
            }
            (_, Some(state)) => Move::Become(state),
            (_, None) => Move::Become(State::Succeeded),
        }
    }
}

/// An attempt that did not succeed.
#[derive(Clone, Debug)]
pub struct Failure {
    pub error: Error,
    /// Whether another attempt could end differently.
    pub retry: bool,
    /// How long a server asked to be left alone.
    pub not_before_ms: i64,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        use Code::{Exit, InDoubt, Internal, OutputMissing, PolicyInvalid, TimeLimit, Trap, WorkerLost};
        let retry = matches!(
            error.code,
            Exit | Trap | TimeLimit | OutputMissing | WorkerLost | InDoubt | PolicyInvalid | Internal
        );
        Self { error, retry, not_before_ms: 0 }
    }
}

/// What a step's journal says about effects whose outcome is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    None,
    /// Each of them may be sent again under its key.
    Resendable,
    Stuck,
}

/// Where a step goes after an attempt that did not succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Next {
    pub state: State,
    /// How much of the budget of attempts is now spent.
    pub failures: u32,
    pub delay_ms: i64,
}

#[derive(Clone, Copy)]
pub struct Situation {
    pub retry: Retry,
    pub continue_on_error: bool,
    /// Before this attempt.
    pub failures: u32,
    pub doubt: Doubt,
    /// Its run starts no further attempt of it.
    pub stopped: bool,
    /// Its file changes are committed, so it can only go forward.
    pub committed: bool,
    /// Another step has reserved a path that it changes.
    pub blocked: bool,
    /// From 0 to 1.
    pub jitter: f64,
}

/// Being told to stop, or losing a race, is not the step's fault. A cancelled run may have been retried since.
pub fn is_blameless(code: Code) -> bool {
    matches!(code, Code::Interrupted | Code::Cancelled | Code::Restart | Code::Halted | Code::ApprovalNeeded)
}

/// Whether an attempt that ends so is not even counted as one.
pub fn is_uncounted(code: Code) -> bool {
    matches!(code, Code::Restart | Code::ApprovalNeeded | Code::RepeatLimit | Code::Gate)
}

pub fn after_failure(failure: &Failure, at: &Situation) -> Next {
    let code = failure.error.code;
    if at.committed {
        let state = if code == Code::PublishFailed { State::Failed } else { State::Pending };
        return Next { state, failures: at.failures, delay_ms: 0 };
    }
    let blameless = is_blameless(code);
    let failures = at.failures + u32::from(!blameless);
    let again = !at.stopped && (blameless || (failure.retry && failures < at.retry.attempts));
    // A plan can forgive its own steps, but not overrule the operator or a broken machine.
    let forgiven =
        at.continue_on_error && code.blame() == Blame::Step && !matches!(code, Code::Rejected | Code::Gate);
    let state = match at.doubt {
        Doubt::Stuck => State::InDoubt,
        Doubt::Resendable if !again => State::InDoubt,
        _ if again && at.blocked => State::Waiting,
        _ if again && code == Code::Halted => State::Paused,
        Doubt::None if again && code == Code::ApprovalNeeded => State::AwaitingApproval,
        _ if again => State::Pending,
        _ if at.stopped => State::Cancelled,
        _ if matches!(code, Code::Diverged | Code::FileConflict) => State::Diverged,
        _ if forgiven => State::Tolerated,
        _ => State::Failed,
    };
    let at_once = blameless || code == Code::WorkerLost || state != State::Pending;
    Next {
        state,
        failures,
        delay_ms: if at_once { 0 } else { at.retry.delay_ms(failures, at.jitter).max(failure.not_before_ms) },
    }
}

/// A step's key, as the ledger has it.
pub struct KeyState {
    /// Another step is executing under it right now.
    pub held: bool,
    /// Another step that uses it has an attempt to come.
    pub awaited: bool,
    /// It has an applied or unknown effect.
    pub bound: bool,
    /// It was last used with this step's input and destinations.
    pub matches: bool,
    pub has_result: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyUse {
    Execute,
    Wait,
    Reuse,
    Conflict,
}

pub fn use_of_key(key: &KeyState, reuse_on_conflict: bool) -> KeyUse {
    match key {
        KeyState { held: true, .. } => KeyUse::Wait,
        KeyState { has_result: true, .. } if key.matches || (key.bound && reuse_on_conflict) => KeyUse::Reuse,
        KeyState { matches: true, .. } | KeyState { bound: false, .. } => KeyUse::Execute,
        KeyState { awaited: true, .. } if reuse_on_conflict => KeyUse::Wait,
        _ => KeyUse::Conflict,
    }
}

/// A rate limit's memory, in microseconds of the steady clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pace {
    /// When the next start is due, if all so far had been on time.
    pub next: i64,
    /// The last turn that was promised to a step which has to wait.
    pub promised: i64,
}

impl Pace {
    /// Lets an attempt start now, or says when it should ask again.
    pub fn admit(&mut self, now: i64, interval: i64) -> Result<(), i64> {
        // A worker wakes a little late for its turn, and that must not cost the next one its own.
        const LATENESS: i64 = 20_000;
        if now + LATENESS >= self.next {
            self.next = self.next.max(now) + interval;
            return Ok(());
        }
        self.promised = (self.promised + interval).max(self.next);
        Err(self.promised)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(code: Code, failures: u32, doubt: Doubt, stopped: bool) -> Next {
        let retry = Retry::default();
        let situation = Situation {
            retry,
            continue_on_error: true,
            failures,
            doubt,
            stopped,
            committed: false,
            blocked: false,
            jitter: 1.0,
        };
        after_failure(&Error::new(code, "").into(), &situation)
    }

    #[test]
    fn an_unknown_effect_never_ends_as_failed_tolerated_or_cancelled() {
        for &code in Code::ALL {
            for (failures, stopped) in [(0, false), (2, false), (0, true)] {
                assert_eq!(next(code, failures, Doubt::Stuck, stopped).state, State::InDoubt);
                let keyed = next(code, failures, Doubt::Resendable, stopped).state;
                assert!(
                    keyed == State::InDoubt || (matches!(keyed, State::Pending | State::Paused) && !stopped),
                    "{code}"
                );
            }
        }
    }

    #[test]
    fn the_budget_runs_out_and_the_pause_doubles() {
        let after = |failures| next(Code::Exit, failures, Doubt::None, false);
        assert_eq!(after(0), Next { state: State::Pending, failures: 1, delay_ms: 1500 });
        assert_eq!(after(1), Next { state: State::Pending, failures: 2, delay_ms: 3000 });
        assert_eq!(after(2).state, State::Tolerated);
        assert_eq!(Retry::default().delay_ms(u32::MAX, 0.0), 300_000);
    }

    #[test]
    fn a_crash_costs_an_attempt_and_an_interruption_does_not() {
        let pending = |failures| Next { state: State::Pending, failures, delay_ms: 0 };
        assert_eq!(next(Code::WorkerLost, 1, Doubt::None, false), pending(2));
        assert_eq!(next(Code::Interrupted, 2, Doubt::None, false), pending(2));
    }

    #[test]
    fn a_plan_cannot_forgive_a_denial_a_rejection_or_a_gate() {
        for code in [Code::Denied, Code::Rejected, Code::Gate, Code::ModuleRevoked] {
            assert_eq!(next(code, 0, Doubt::None, false).state, State::Failed);
        }
    }

    #[test]
    fn a_pace_gives_each_waiter_a_turn_of_its_own() {
        let mut pace = Pace::default();
        let asked: Vec<_> = (0..3).map(|_| pace.admit(1_000_000, 100_000)).collect();
        assert_eq!(asked, [Ok(()), Err(1_100_000), Err(1_200_000)]);
        assert_eq!([pace.admit(1_105_000, 100_000), pace.admit(1_200_000, 100_000)], [Ok(()), Ok(())]);
    }
}
