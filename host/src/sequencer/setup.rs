//! The variables of agent-step-sequencer. They can name what the operator registered, and nothing else.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::{Code, Error, Result};
use crate::model::names::ModuleRef;
use crate::model::tool::{Tool, is_shell};
use crate::model::units::Span;
use crate::tools;

/// The name of the tool, and of the built-in module that calls it.
pub const TOOL: &str = "agent";
const DEFAULT_TRIES: u32 = 3;

/// What a heartbeat's environment says. A blank variable is one that is not set.
#[derive(Clone, Debug, Default)]
pub struct Variables {
    /// `STEP_AGENT_CMD`
    pub agent_command: Option<String>,
    /// `STEP_MAX_RETRIES`
    pub max_retries: Option<String>,
    /// `STEP_RUNNER`
    pub runner: Option<String>,
    /// `PATH`
    pub search_path: Option<String>,
}

/// How each step is run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub runner: ModuleRef,
    pub max_tries: u32,
    pub time: Span,
}

impl Variables {
    pub fn from_environment() -> Self {
        let read = |name| {
            let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
            (!value.is_empty()).then_some(value)
        };
        Self {
            agent_command: read("STEP_AGENT_CMD"),
            max_retries: read("STEP_MAX_RETRIES"),
            runner: read("STEP_RUNNER"),
            search_path: read("PATH"),
        }
    }

    pub(crate) fn runner(&self) -> Result<ModuleRef> {
        self.runner.as_deref().unwrap_or(TOOL).parse().map_err(|cause| {
            wrong(format!("STEP_RUNNER: {cause}"))
                .hint("unset it, or give the name or digest of a module in `stepwell module list`")
        })
    }

    /// Every step gets its first try, even at 0.
    pub(crate) fn max_tries(&self) -> Result<u32> {
        let Some(text) = &self.max_retries else { return Ok(DEFAULT_TRIES) };
        text.parse().map(|tries: u32| tries.max(1)).map_err(|_| {
            wrong(format!("STEP_MAX_RETRIES is `{text}`, which is not a whole number from 0 up"))
                .hint(format!("it counts all the tries of a step; unset, it is {DEFAULT_TRIES}"))
        })
    }

    /// The registered agent, if `STEP_AGENT_CMD` is that command and its executable is unchanged. This blocks.
    pub(crate) fn agent(&self, registered: Option<Tool>) -> Result<Tool> {
        let words: Vec<&str> = self.agent_command.iter().flat_map(|line| line.split_whitespace()).collect();
        let Some((program, args)) = words.split_first() else {
            return Err(wrong("STEP_AGENT_CMD is not set").hint(match registered {
                Some(tool) => format!("set it to the registered agent: {}", tool.command()),
                None => format!(
                    "set it to your agent's command, and register that: stepwell tool add {TOOL} -- COMMAND…"
                ),
            }));
        };
        let advice = "a prompt would be run as code; name the agent itself, or an executable script";
        if Path::new(program).file_name().is_some_and(|name| is_shell(&name.to_string_lossy())) {
            return Err(
                wrong(format!("STEP_AGENT_CMD cannot be a shell, and `{program}` is one")).hint(advice)
            );
        }
        if let Some(flag) = args.iter().find(|arg| ["-c", "-e"].contains(arg)) {
            return Err(wrong(format!("STEP_AGENT_CMD cannot have `{flag}`")).hint(advice));
        }
        let path = tools::locate(program, self.search_path.as_deref().unwrap_or_default()).map_err(|_| {
            wrong(format!("STEP_AGENT_CMD: `{program}` was not found on PATH, or is not executable")).hint(
                "give its absolute path; the variable is split at spaces, and quotes mean nothing in it",
            )
        })?;
        let fresh = || {
            let path = path.to_string_lossy();
            let command = shlex::try_join([&*path].into_iter().chain(args.iter().copied()));
            format!("stepwell tool add {TOOL} -- {}", command.unwrap_or_default())
        };
        let Some(tool) = registered else {
            return Err(Error::new(
                Code::ToolUnknown,
                format!("STEP_AGENT_CMD is not registered as the tool `{TOOL}`"),
            )
            .hint(format!("if you trust it, register it: {}", fresh())));
        };
        let same_program = path.canonicalize().ok() == tool.path.canonicalize().ok();
        if same_program && tool.args == args {
            return tools::verify(&tool).map(|()| tool);
        }
        let message =
            format!("STEP_AGENT_CMD is `{}`, but the tool `{TOOL}` is `{}`", words.join(" "), tool.command());
        let registration = match same_program {
            true => Tool { args: args.iter().map(|arg| (*arg).to_owned()).collect(), ..tool }.registration(),
            false => fresh(),
        };
        Err(wrong(message)
            .hint(format!("correct the variable or, if you trust it, register it: {registration}")))
    }
}

fn wrong(message: impl Into<String>) -> Error {
    Error::new(Code::SetupInvalid, message)
}
