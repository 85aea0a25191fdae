//! A step's own errors.

use std::fmt;

use crate::bindings::Failure;

/// Why a step did not succeed, and whether to try it again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// A short, stable name, such as `card-declined`. The run reports it as `step_code`.
    pub code: String,
    pub message: String,
    /// Whether another attempt could end differently.
    pub retry: bool,
}

impl Error {
    /// An error after which the step runs again, while it has attempts left.
    pub fn retryable(code: impl Into<String>, message: impl fmt::Display) -> Self {
        Self { code: code.into(), message: message.to_string(), retry: true }
    }

    /// An error that fails the step at once.
    pub fn permanent(code: impl Into<String>, message: impl fmt::Display) -> Self {
        Self { retry: false, ..Self::retryable(code, message) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}

impl std::error::Error for Error {}

/// A file that is missing or not granted will be so in the next attempt too.
impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self::permanent("io", cause)
    }
}

impl From<serde_json::Error> for Error {
    fn from(cause: serde_json::Error) -> Self {
        Self::permanent("json", cause)
    }
}

impl From<Error> for Failure {
    fn from(Error { code, message, retry }: Error) -> Self {
        Self { code, message, retry }
    }
}

impl From<Failure> for Error {
    fn from(Failure { code, message, retry }: Failure) -> Self {
        Self { code, message, retry }
    }
}
