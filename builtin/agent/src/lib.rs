//! Gives the agent one step of a state file.

use serde::{Deserialize, Serialize};
use stepwell_sdk::{Error, tools};

/// How many bytes of each end of a long complaint are kept.
const EXCERPT: usize = 1024;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Input {
    id: String,
    instruction: String,
    /// Those that have failed so far.
    #[serde(default)]
    tries: u32,
    last_error: Option<String>,
}

#[derive(Serialize)]
struct Output {
    stdout: String,
}

#[stepwell_sdk::step]
fn ask(input: Input) -> Result<Output, Error> {
    let reply = tools::call("agent", Some(&prompt(input)), &[])?;
    let [stdout, stderr] =
        [reply.stdout, reply.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if reply.exit_code == 0 {
        return Ok(Output { stdout });
    }
    // An agent that answers in JSON reports its failure on stdout.
    let said = [stderr.trim(), stdout.trim()].into_iter().filter(|text| !text.is_empty()).map(excerpt);
    let said: Vec<String> = said.collect();
    let separator = if said.is_empty() { "" } else { ": " };
    Err(Error::permanent(
        format!("exit-{}", reply.exit_code),
        format!("the agent exited with {}{separator}{}", reply.exit_code, said.join("\n")),
    ))
}

fn prompt(Input { id, instruction, tries, last_error }: Input) -> String {
    match last_error {
        // The prompt is an argument, which can hold no NUL, and must not read as an option.
        Some(error) => format!(
            "Step {id} failed (tries: {tries}). Please troubleshoot: find the cause, fix it, and finish the step.\n\n\
             Last error:\n{}\n\nInstruction:\n{instruction}",
            error.replace('\0', "\u{fffd}")
        ),
        None if instruction.starts_with('-') => format!(" {instruction}"),
        None => instruction,
    }
}

fn excerpt(text: &str) -> String {
    if text.len() <= 2 * EXCERPT {
        return text.to_owned();
    }
    let (head, tail) = (text.floor_char_boundary(EXCERPT), text.ceil_char_boundary(text.len() - EXCERPT));
    format!("{} … {}", &text[..head], &text[tail..])
}
