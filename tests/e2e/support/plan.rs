//! Pieces of plans, and of scripts for the `probe` guest.

use serde_json::{Value, json};

pub trait With {
    /// Sets the field at a dotted path, in which a number indexes a list.
    fn with(self, path: &str, value: impl Into<Value>) -> Value;
}

impl With for Value {
    fn with(mut self, path: &str, value: impl Into<Value>) -> Value {
        let field = path.split('.').fold(&mut self, |place, part| match part.parse::<usize>() {
            Ok(index) => &mut place[index],
            Err(_) => &mut place[part],
        });
        *field = value.into();
        self
    }
}

/// A step without grants, whose retries come quickly.
pub fn module(id: &str, module: &str, input: impl Into<Value>) -> Value {
    json!({"id": id, "module": module, "input": input.into(), "retry": {"attempts": 3, "backoff": "10ms"}})
}

pub fn op(name: &str) -> Value {
    json!({"op": name})
}

/// Sends a request without waiting for its reply.
pub fn start(request: Value) -> Value {
    request.with("op", "start")
}

/// Drops the reply of the request that was started last, after the guest's own short time-out.
pub fn abandon() -> Value {
    op("give-up").with("ms", 50)
}
