//! Native programs that the operator registered. A call is an effect.

use crate::Error;
use crate::bindings::stepwell::step::tools::{self, CallError};

/// What a tool left when it exited.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    pub exit_code: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

/// Runs a tool, with at most one argument after its fixed ones.
///
/// # Errors
///
/// `tool-denied` (permanent) if the step has no grant for it, and `tool-refused` (retryable) if it
/// did not start. An exit code other than 0 is not an error.
pub fn call(name: &str, argument: Option<&str>, stdin: &[u8]) -> Result<Reply, Error> {
    match tools::call(name, argument, stdin) {
        Ok(tools::Reply { exit_code, stdout, stderr }) => Ok(Reply { exit_code, stdout, stderr }),
        Err(CallError::Denied(why)) => Err(Error::permanent("tool-denied", why)),
        Err(CallError::Refused(why)) => Err(Error::retryable("tool-refused", why)),
    }
}
