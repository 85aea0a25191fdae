//! What a step can learn about its attempt, and tell about its work.

use crate::Error;
use crate::bindings::stepwell::step::context;

/// Why the attempt before this one failed.
///
/// Until the step's last recorded effect has been replayed, this answers as it did when that
/// effect was made, so it cannot steer a retry away from its journal.
pub fn previous_error() -> Option<Error> {
    context::previous_error().map(Error::from)
}

/// Says how far the work has come, from 0 to 1.
pub fn progress(fraction: f64, message: &str) {
    context::progress(fraction, message);
}

/// Reports a number. The last value under a name is kept with the step's result.
pub fn metric(name: &str, value: f64) {
    context::metric(name, value);
}
