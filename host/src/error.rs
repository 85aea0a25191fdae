//! The one error type, and every stable error code.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose problem an error is. It decides the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// A step did not succeed.
    Step,
    /// The call or a file was refused, and nothing changed.
    Caller,
    /// Only a person can decide how to go on.
    Person,
    /// Stepwell or its machine is at fault.
    Host,
}

macro_rules! codes {
    ($($blame:ident: $($name:ident $text:literal $meaning:literal,)+;)+) => {
        /// A stable name for a kind of error.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
        #[non_exhaustive]
        pub enum Code {
            $($(#[doc = $meaning] #[serde(rename = $text)] $name,)+)+
        }

        impl Code {
            pub const ALL: &[Code] = &[$($(Code::$name,)+)+];

            pub fn as_str(self) -> &'static str {
                match self { $($(Code::$name => $text,)+)+ }
            }

            pub fn meaning(self) -> &'static str {
                match self { $($(Code::$name => $meaning,)+)+ }
            }

            pub fn blame(self) -> Blame {
                match self { $($(Code::$name)|+ => Blame::$blame,)+ }
            }
        }
    };
}

codes! {
    Caller:
    Usage "usage" "The command line, or the request, is wrong.",
    FileUnreadable "file-unreadable" "A file that the call names cannot be read.",
    PlanInvalid "plan-invalid" "The plan has a mistake, or is past a limit.",
    InputInvalid "input-invalid" "An input is missing, undeclared or of the wrong type.",
    PolicyInvalid "policy-invalid" "`policy.toml` has a mistake. Nothing runs until it is mended.",
    ConfigInvalid "config-invalid" "`config.toml` has a mistake.",
    StateInvalid "state-invalid" "The state file of `check` is broken or half-written. It is left as it is.",
    StateUnwritable "state-unwritable" "The state file of `check` cannot be replaced.",
    SetupInvalid "setup-invalid" "A `STEP_` variable is missing or wrong, or does not match what is registered.",
    ModuleInvalid "module-invalid" "The file is not a module that can run as a step.",
    DigestMismatch "digest-mismatch" "The file does not have the digest that was asked for.",
    AsksMore "asks-more" "A new version of a module asks for more than the one before, and that was not confirmed.",
    ModuleUnknown "module-unknown" "No such module is registered.",
    ModuleRevoked "module-revoked" "The module was revoked.",
    Denied "denied" "The policy forbids the module or one of its grants.",
    NotFound "not-found" "There is no such run, step or thing that waits.",
    Ambiguous "ambiguous" "The call could mean several things.",
    WrongState "wrong-state" "The run is not in a state that allows this.",
    KeyConflict "key-conflict" "The key is already bound to another plan, input or destination.",
    SecretMissing "secret-missing" "No such secret is stored in this namespace.",
    ToolUnknown "tool-unknown" "No such tool is registered.",
    ToolInvalid "tool-invalid" "The command cannot be registered as a tool.",
    ToolChanged "tool-changed" "The tool's executable is not the one that was registered.",
    PinRequired "pin-required" "A PIN is set, and the call has neither it nor a token.",
    PinWrong "pin-wrong" "The PIN is wrong.",
    PinLocked "pin-locked" "After wrong guesses, the next one has to wait.",
    TokenRefused "token-refused" "The token is unknown, expired or not for this action.",
    Unauthenticated "unauthenticated" "A server was shown no token, or one that is unknown, expired or revoked.",
        Forbidden "forbidden" "The request names a host, or comes from a site, that the server does not answer.",
        TooLarge "too-large" "The request's body is past the server's limit.",
        Busy "busy" "The server has too much waiting. Nothing changed; try again later.",
        ScheduleInvalid "schedule-invalid" "The schedule has a mistake.",
        ProjectInvalid "project-invalid" "The folder is not a step project, or one of its files has a mistake.",
    ToolchainMissing "toolchain-missing" "A program that the build needs is not installed.",
    BuildFailed "build-failed" "The step's code does not build, or its tools could not be installed.",
    EditRefused "edit-refused" "The edited plan would lose track of effects that were made.",
    ;
    Step:
    Exit "exit" "The program exited with a status other than 0.",
    Trap "trap" "The program crashed.",
    StepError "step-error" "The step returned an error of its own.",
    Expression "expression" "An expression could not be evaluated.",
    OutputInvalid "output-invalid" "The output is not UTF-8 text, or not the JSON that was promised.",
    DirUnavailable "dir-unavailable" "A granted directory is gone, or is no longer the one that was granted.",
    OutputMissing "output-missing" "A path in the step's `outputs` does not exist.",
    LinkEscapes "link-escapes" "The step would publish a link that leads out of its directory.",
    SecretUnsafe "secret-unsafe" "A secret cannot go where it should, or a response cannot be searched for it.",
    DiskLimit "disk-limit" "The step's files need more than `limits.disk`.",
    FileLimit "file-limit" "The step made more than `limits.files` files, or used too many paths.",
    TimeLimit "time-limit" "The attempt ran past `limits.time`.",
    MemoryLimit "memory-limit" "The program needed more than `limits.memory`.",
    OutputLimit "output-limit" "The output is larger than `limits.output`.",
    LogLimit "log-limit" "The log is larger than `limits.log`.",
    RequestLimit "request-limit" "A request body is larger than `limits.request`.",
    ResponseLimit "response-limit" "A response body is larger than `limits.response`.",
    HandleLimit "handle-limit" "The program held more than `limits.handles` handles at once.",
    EffectLimit "effect-limit" "The step tried more than `limits.effects` effects.",
    JournalLimit "journal-limit" "Requests and responses held for the step exceed `limits.journal`.",
    WorkerLost "worker-lost" "The attempt's worker died, or did not renew its lease.",
    Interrupted "interrupted" "The worker was asked to stop. This costs no attempt.",
    Restart "restart" "Someone else changed a file that the step changes. This costs no attempt.",
    Halted "halted" "The operator halted the module, or everything. This costs no attempt.",
    ApprovalNeeded "approval-needed" "The step or one of its effects waits for approval. This costs no attempt.",
    Timeout "timeout" "No signal came within the step's `timeout`.",
    Deadline "deadline" "The run's `deadline` passed.",
    RepeatLimit "repeat-limit" "The step has used all of its rounds.",
    Gate "gate" "The run's metrics do not pass the step's `gates`.",
    UndoFailed "undo-failed" "A step could not be compensated for.",
    DryRun "dry-run" "A dry run could see no further in this step.",
    AuditBroken "audit-broken" "The audit log was changed.",
    Cancelled "cancelled" "The run was cancelled.",
    Rejected "rejected" "A person rejected the run's grants, the step or one of its effects.",
    ;
    Person:
    InDoubt "in-doubt" "An effect may or may not have happened.",
    Diverged "diverged" "The program did not repeat what its journal records.",
    FileConflict "file-conflict" "Someone else changed a file that the step changes, after an effect that rests on it or 32 times over.",
    EarlierRun "earlier-run" "An earlier run of this plan made effects and did not succeed.",
    ;
    Host:
    Home "home" "The home directory cannot be read or written.",
    DiskFull "disk-full" "The disk is full.",
    Ledger "ledger" "The ledger cannot be read or written.",
    LedgerInterrupted "ledger-interrupted" "The connection to PostgreSQL was lost, and nothing changed.",
        LedgerNewer "ledger-newer" "The ledger was written by a newer Stepwell.",
    ModuleDamaged "module-damaged" "A stored module no longer matches its digest.",
    PublishFailed "publish-failed" "A step's file changes are committed, but could not all be put in place.",
    Unreachable "unreachable" "The server gave no answer, or none of Stepwell's.",
        Internal "internal" "A fault in Stepwell, or a machine that is out of resources.",
    ;
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// What failed and on which thing, with the remedy as a separate hint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error, schemars::JsonSchema)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub hint: Option<String>,
    /// The code that a step gave to an error of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step_code: Option<Box<str>>,
    /// Further mistakes that were found in the same file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub more: Vec<Error>,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: None, step_code: None, more: Vec::new() }
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Says where the error happened, ahead of its message.
    pub fn at(mut self, place: impl fmt::Display) -> Self {
        self.message = format!("{place}: {}", self.message);
        self
    }

    /// Folds a list of mistakes into one error, if there are any.
    pub(crate) fn all(errors: impl IntoIterator<Item = Error>) -> Result<()> {
        let mut errors = errors.into_iter();
        errors.next().map_or(Ok(()), |first| Err(Error { more: errors.collect(), ..first }))
    }

    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(Code::Internal, format!("{cause:#}"))
    }

    pub(crate) fn disk_full(what: impl fmt::Display) -> Self {
        Self::new(
            Code::DiskFull,
            format!("cannot write {what}: the disk is full, or takes no more from this user"),
        )
        .hint("free some space and type the command again; nothing that was recorded is lost")
    }

    /// A failure to use a file of Stepwell's own.
    pub fn home(path: &Path, cause: std::io::Error) -> Self {
        use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        match cause.kind() {
            StorageFull | QuotaExceeded | FileTooLarge => Self::disk_full(path.display()),
            _ => Self::new(Code::Home, format!("cannot use {}: {cause}", path.display()))
                .hint("STEPWELL_HOME must name a directory that this user can write"),
        }
    }
}
