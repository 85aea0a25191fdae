//! Runs the programs of a language's toolchain.

use std::io::ErrorKind;
use std::process::{Command, Output, Stdio};

use crate::error::{Code, Error, Result};

/// The most of a failed program's words that an error quotes, from their end.
const MAX_QUOTED: usize = 16 << 10;

/// A program that the user provides.
pub struct Prerequisite {
    pub program: &'static str,
    /// The command that installs it.
    pub remedy: &'static str,
}

impl Prerequisite {
    pub fn command(&self) -> Command {
        Command::new(self.program)
    }

    /// Runs the program, which must be there and succeed, or else `lack` is what is wrong.
    pub fn check(&self, arguments: &[&str], lack: &str) -> Result<String> {
        match output(self.command().args(arguments)) {
            Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            Ok(_) => Err(self.missing(lack)),
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                Err(self.missing(&format!("`{}` is not installed, or is not on the PATH", self.program)))
            }
            Err(cause) => Err(self.missing(&format!("cannot run `{}`: {cause}", self.program))),
        }
    }

    fn missing(&self, message: &str) -> Error {
        Error::new(Code::ToolchainMissing, message).hint(self.remedy)
    }
}

/// Gives the program's stdout. `doing` completes "cannot …".
pub fn run(command: &mut Command, doing: &str) -> Result<String> {
    let failed = |cause: &str| Error::new(Code::BuildFailed, format!("cannot {doing}:{cause}"));
    let output =
        output(command).map_err(|cause| failed(&format!(" {}: {cause}", command.get_program().display())))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let said =
        String::from_utf8_lossy(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
    let said = console::strip_ansi_codes(said.trim());
    let end = &said[said.ceil_char_boundary(said.len().saturating_sub(MAX_QUOTED))..];
    Err(failed(&if end.is_empty() { format!(" {}", output.status) } else { format!("\n{end}") }))
}

fn output(command: &mut Command) -> std::io::Result<Output> {
    command.stdin(Stdio::null()).env("RUST_BACKTRACE", "0").output()
}
