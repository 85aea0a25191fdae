//! Calls one registered tool.

use serde::{Deserialize, Serialize};
use stepwell_sdk::{Error, tools};

/// How many bytes of the end of stderr an error quotes.
const EXCERPT: usize = 2048;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Input {
    name: String,
    argument: Option<String>,
    #[serde(default)]
    stdin: String,
    /// Exit codes that succeed, beside 0.
    #[serde(default)]
    accept_exit: Vec<i32>,
}

#[derive(Serialize)]
struct Output {
    exit_code: i32,
    stdout: String,
    stderr: String,
}

#[stepwell_sdk::step]
fn call(input: Input) -> Result<Output, Error> {
    let reply = tools::call(&input.name, input.argument.as_deref(), input.stdin.as_bytes())?;
    let exit_code = reply.exit_code;
    let [stdout, stderr] =
        [reply.stdout, reply.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if exit_code != 0 && !input.accept_exit.contains(&exit_code) {
        let end = &stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(EXCERPT))..];
        // The call is in the journal, so a retry would get this same reply.
        return Err(Error::permanent(
            format!("exit-{exit_code}"),
            format!("{} exited with {exit_code}: {}", input.name, end.trim_end()),
        ));
    }
    Ok(Output { exit_code, stdout, stderr })
}
