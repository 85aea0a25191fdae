//! A native program that steps may call, as the operator registered it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::names::{Digest, Name};
use super::units::Span;

const SHELLS: [&str; 12] =
    ["sh", "bash", "dash", "zsh", "ksh", "mksh", "ash", "csh", "tcsh", "fish", "pwsh", "nu"];
/// Programs that run whatever their arguments name.
const LAUNCHERS: [&str; 10] =
    ["env", "timeout", "xargs", "sudo", "doas", "nohup", "setsid", "nice", "busybox", "exec"];
const INTERPRETERS: [&str; 8] = ["python", "pypy", "node", "perl", "ruby", "php", "lua", "awk"];

/// The ledger stores this as it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Tool {
    pub name: Name,
    /// Absolute. Links are kept, since some programs go by the name that they are called by.
    pub path: PathBuf,
    pub sha256: Digest,
    pub args: Vec<String>,
    /// The variables that it gets from the worker's environment. A final `*` stands for any ending.
    pub env: Vec<String>,
    /// Its `PATH`, unless `env` has that.
    pub search_path: String,
    pub directory: PathBuf,
    pub timeout: Span,
    /// Exit codes after which it may or may not have acted.
    pub unknown_exits: Vec<i32>,
    /// A guest's argument goes on stdin instead.
    pub stdin: bool,
}

impl Tool {
    pub fn passes(&self, variable: &str) -> bool {
        self.env
            .iter()
            .any(|name| name.strip_suffix('*').map_or(name == variable, |start| variable.starts_with(start)))
    }

    /// Adds what OpenClaw needs. It exits 2 after a time-out, when its turn may still have acted.
    pub fn with_presets(mut self) -> Self {
        if self.path.file_name().is_some_and(|name| name == "openclaw") {
            self.env.extend(["HOME", "PATH", "OPENCLAW_*"].map(str::to_owned));
            self.unknown_exits.push(2);
            self.stdin |= self.args.windows(2).any(|pair| pair == ["--message-file", "-"]);
        }
        self.env.sort();
        self.env.dedup();
        self.unknown_exits.sort_unstable();
        self.unknown_exits.dedup();
        self
    }

    /// As a shell would take it.
    pub fn command(&self) -> String {
        let path = self.path.to_string_lossy();
        shlex::try_join([&*path].into_iter().chain(self.args.iter().map(String::as_str))).unwrap_or_default()
    }

    /// The command line that registers it as it is.
    pub fn registration(&self) -> String {
        let env =
            self.env.iter().map(|name| format!(" --env {}", shlex::try_quote(name).unwrap_or_default()));
        let flags: String =
            env.chain(self.unknown_exits.iter().map(|code| format!(" --unknown-exit {code}"))).collect();
        let timeout = self.timeout.to_string().replace(' ', "");
        format!(
            "stepwell tool add {} --timeout {timeout}{flags}{} -- {}",
            self.name,
            if self.stdin { " --stdin" } else { "" },
            self.command()
        )
    }

    /// Why a guest's text cannot be passed as the last argument, if it cannot.
    pub fn refuses(&self, argument: &str) -> Option<&'static str> {
        match argument {
            _ if self.stdin => None,
            _ if argument.contains('\0') => Some("an argument cannot hold a NUL character"),
            _ if argument.len() >= 128 << 10 => {
                Some("an argument has less than 128 KiB; pass long text on stdin")
            }
            _ if argument.starts_with('-') && self.args.last().is_none_or(|last| last != "--") => Some(
                "an argument that starts with `-` could be taken for an option; pass it on stdin, or register the tool with a final `--`",
            ),
            _ => None,
        }
    }
}

pub fn is_shell(program: &str) -> bool {
    SHELLS.contains(&program)
}

/// Whether a guest's argument or stdin would be the code that this command runs.
pub fn runs_its_input(program: &str, args: &[String]) -> bool {
    let program = program
        .rsplit('/')
        .next()
        .unwrap_or(program)
        .trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let flags = |arg: &str, letters: &[char]| {
        !arg.starts_with("--") && arg.starts_with(['-', '+']) && arg.contains(letters)
    };
    // What follows one of these is the option's value, and not a script or a program.
    let takes_value = |arg: &str| {
        flags(arg, if is_shell(program) { &['o', 'O'] } else { &['u', 'W', 'X'] })
            && !(program.starts_with("py") && arg == "-u")
    };
    let is_operand = |at: &usize| {
        let arg = &args[*at];
        let is_setting = LAUNCHERS.contains(&program)
            && (arg.contains('=') || arg.starts_with(|c: char| c.is_ascii_digit()));
        !(arg.starts_with(['-', '+']) || is_setting || (*at > 0 && takes_value(&args[at - 1])))
    };
    match (0..args.len()).find(is_operand) {
        Some(at) if LAUNCHERS.contains(&program) => runs_its_input(&args[at], &args[at + 1..]),
        Some(at) => is_shell(program) && args[..at].iter().any(|arg| flags(arg, &['s'])),
        None => is_shell(program) || LAUNCHERS.contains(&program) || INTERPRETERS.contains(&program),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_must_bring_its_own_code() {
        let runs = |line: &str| {
            let words: Vec<String> = line.split(' ').map(str::to_owned).collect();
            runs_its_input(&words[0], &words[1..])
        };
        for line in [
            "sh",
            "bash -c",
            "bash -lc",
            "python3.12 -c",
            "node -e",
            "env",
            "env A=1 /bin/sh -c",
            "sh -s x",
            "bash -euo pipefail -c",
            "sh -es x",
            "env -u X sh -c",
            "timeout 5 sh -c",
            "sudo",
        ] {
            assert!(runs(line), "{line}");
        }
        for line in [
            "sh agent.sh",
            "sh -c true",
            "python3 -u agent.py",
            "timeout 5 agent",
            "python3 agent.py",
            "env A=1 agent",
            "openclaw agent exec",
            "grep -e",
        ] {
            assert!(!runs(line), "{line}");
        }
    }
}
