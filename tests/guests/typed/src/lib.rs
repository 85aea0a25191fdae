//! A `stepwell:step` guest. It acts on the fields of its input in the order of their declaration.

use serde::Deserialize;
use serde_json::{Value, json};
use stepwell_sdk::{Error, http, tools};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Input {
    /// Returned as it is.
    echo: Value,
    metrics: Vec<(String, f64)>,
    progress: Option<String>,
    tool: Option<String>,
    /// Tools to call, each with its argument. The stdout or the error code of each replaces `echo`.
    calls: Vec<(String, Option<String>)>,
    /// A URL that is sent the previous error.
    post: Option<String>,
    /// A URL that must answer a GET with 2xx.
    check: Option<String>,
    /// The code and message of a permanent error.
    fail: Option<(String, String)>,
}

fn previous_code() -> Option<String> {
    stepwell_sdk::previous_error().map(|error| error.code)
}

#[stepwell_sdk::step]
fn act(mut input: Input) -> Result<Value, Error> {
    for (name, value) in &input.metrics {
        stepwell_sdk::metric(name, *value);
    }
    if let Some(message) = &input.progress {
        stepwell_sdk::progress(0.5, message);
    }
    if let Some(tool) = &input.tool {
        tools::call(tool, None, b"")?;
    }
    if !input.calls.is_empty() {
        let replies = input.calls.iter().map(|(name, argument)| tools::call(name, argument.as_deref(), b""));
        input.echo = replies
            .map(|reply| {
                reply.map_or_else(|error| error.code, |reply| String::from_utf8_lossy(&reply.stdout).into())
            })
            .collect();
    }
    let before = previous_code();
    if let Some(url) = input.post {
        http::post(url).json(&before)?.send()?.success()?;
    }
    if let Some(url) = input.check {
        http::get(url).send()?.success()?;
    }
    match input.fail {
        Some((code, message)) => Err(Error::permanent(code, message)),
        None => Ok(json!({"echo": input.echo, "error_before": before, "error_after": previous_code()})),
    }
}
