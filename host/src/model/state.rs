//! The states of steps and runs, and every rule that moves between them.

use std::fmt;
use std::str::FromStr;

use super::plan::Retry;
use crate::error::{Code, Error};

macro_rules! statuses {
    ($($(#[$doc:meta])* $name:ident $text:literal,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Status { $($(#[$doc])* $name,)+ }

        impl Status {
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$name => $text,)+ }
            }
        }

        impl FromStr for Status {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text {
                    $($text => Ok(Self::$name),)+
                    _ => Err(format!("`{text}` is not a status; those are {}", [$($text),+].join(", "))),
                }
            }
        }
    };
}

statuses! {
    AwaitingApproval "awaiting-approval",
    Pending "pending",
    Running "running",
    /// Another step holds its key, or a file that it changes.
    Waiting "waiting",
    Succeeded "succeeded",
    Failed "failed",
    InDoubt "in-doubt",
    Diverged "diverged",
    Skipped "skipped",
    Cancelled "cancelled",
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

super::serde_as_string!(Status);

impl Status {
    /// A run has the first of these that any of its steps has.
    pub const BY_URGENCY: [Self; 7] = [
        Self::AwaitingApproval,
        Self::Running,
        Self::Pending,
        Self::Waiting,
        Self::InDoubt,
        Self::Diverged,
        Self::Failed,
    ];

    /// Whether workers alone can move it on.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Pending | Self::Running | Self::Waiting)
    }

    pub fn needs_person(self) -> bool {
        matches!(self, Self::AwaitingApproval | Self::InDoubt | Self::Diverged)
    }

    /// A run's status, from the most urgent status among its steps. Between two steps it is still running.
    pub fn of_run(before: Self, most_urgent: Option<Self>) -> Self {
        match (before, most_urgent) {
            (Self::Cancelled, _) => Self::Cancelled,
            (Self::Running, Some(Self::Pending)) => Self::Running,
            (_, Some(status)) => status,
            (_, None) => Self::Succeeded,
        }
    }
}

/// An attempt that did not succeed.
#[derive(Clone, Debug)]
pub struct Failure {
    pub error: Error,
    /// Whether another attempt could end differently.
    pub retry: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        use Code::{Exit, InDoubt, Internal, OutputMissing, PolicyInvalid, TimeLimit, Trap, WorkerLost};
        let retry = matches!(
            error.code,
            Exit | Trap | TimeLimit | OutputMissing | WorkerLost | InDoubt | PolicyInvalid | Internal
        );
        Self { error, retry }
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
    pub status: Status,
    /// How much of the budget of attempts is now spent.
    pub failures: u32,
    pub delay_ms: i64,
}

#[derive(Clone, Copy)]
pub struct Situation {
    pub retry: Retry,
    /// Before this attempt.
    pub failures: u32,
    pub doubt: Doubt,
    pub cancelled: bool,
    /// Its file changes are committed, so it can only go forward.
    pub committed: bool,
    /// Another step has reserved a path that it changes.
    pub blocked: bool,
    /// From 0 to 1.
    pub jitter: f64,
}

/// Being told to stop, or losing a race, is not the step's fault. A cancelled run may have been retried since.
pub fn is_blameless(code: Code) -> bool {
    matches!(code, Code::Interrupted | Code::Cancelled | Code::Restart)
}

pub fn after_failure(failure: &Failure, at: &Situation) -> Next {
    let code = failure.error.code;

    let blameless = is_blameless(code);
    if at.committed {
        let status = if code == Code::PublishFailed { Status::Failed } else { Status::Pending };
        return Next { status, failures: at.failures, delay_ms: 0 };
    }
    let failures = at.failures + u32::from(!blameless);
    let again = !at.cancelled && (blameless || (failure.retry && failures < at.retry.attempts));
    let status = match at.doubt {
        Doubt::None | Doubt::Resendable if again && at.blocked => Status::Waiting,
        Doubt::None | Doubt::Resendable if again => Status::Pending,
        Doubt::Resendable | Doubt::Stuck => Status::InDoubt,
        Doubt::None if at.cancelled => Status::Cancelled,
        Doubt::None if matches!(code, Code::Diverged | Code::FileConflict) => Status::Diverged,
        Doubt::None => Status::Failed,
    };
    let at_once = blameless || code == Code::WorkerLost || status != Status::Pending;
    Next { status, failures, delay_ms: if at_once { 0 } else { at.retry.delay_ms(failures, at.jitter) } }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn next(code: Code, failures: u32, doubt: Doubt, cancelled: bool) -> Next {
        let situation = Situation {
            retry: Retry::default(),
            failures,
            doubt,
            cancelled,
            committed: false,
            blocked: false,
            jitter: 1.0,
        };
        after_failure(&Error::new(code, "").into(), &situation)
    }

    #[test]
    fn an_unknown_effect_never_ends_as_failed_or_cancelled() {
        for &code in Code::ALL {
            for (failures, cancelled) in [(0, false), (2, false), (0, true)] {
                assert_eq!(next(code, failures, Doubt::Stuck, cancelled).status, Status::InDoubt);
                let keyed = next(code, failures, Doubt::Resendable, cancelled).status;
                assert!(keyed == Status::InDoubt || (keyed == Status::Pending && !cancelled), "{code}");
            }
        }
    }

    #[test]
    fn the_budget_runs_out_and_the_pause_doubles() {
        let after = |failures| next(Code::Exit, failures, Doubt::None, false);
        assert_eq!(after(0), Next { status: Status::Pending, failures: 1, delay_ms: 1500 });
        assert_eq!(after(1), Next { status: Status::Pending, failures: 2, delay_ms: 3000 });
        assert_eq!(after(2).status, Status::Failed);
        assert_eq!(Retry::default().delay_ms(u32::MAX, 0.0), 300_000);
    }

    #[test]
    fn a_crash_costs_an_attempt_and_an_interruption_does_not() {
        let pending = |failures| Next { status: Status::Pending, failures, delay_ms: 0 };
        assert_eq!(next(Code::WorkerLost, 1, Doubt::None, false), pending(2));
        assert_eq!(next(Code::Interrupted, 2, Doubt::None, false), pending(2));
    }
}
