//! The commands and their flags.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use stepwell::{Digest, Given, ModuleRef, Name, Span, Status, Stepwell, Submission};

use super::access::{PinCommand, TokenCommand, Unlock};
use super::answers::AnswerCommand;
use super::capabilities::{SecretCommand, ToolCommand};
use super::compare::{CompareArgs, MetricCommand};
use super::oversight::{AuditCommand, HaltArgs, PolicyCommand};

const EXIT_CODES: &str = "\
Exit codes:
  0    Done
  1    The run failed, or a check did not pass
  2    The call or a file was refused; nothing changed
  3    The run needs a person: approval, in doubt, diverged, paused or halted
  4    Stepwell or its machine is at fault
  130  Interrupted; the same command continues

$STEPWELL_HOME holds the settings and, unless they name a database, all state.";

/// Runs the steps of a plan as sandboxed WebAssembly components, and never repeats a side effect.
#[derive(Parser)]
#[command(name = "stepwell", version, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print the result, or the error, as JSON
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    /// The tenant whose runs and keys are meant [default: the token's, or `default`]
    #[arg(long, global = true, help_heading = "Global options")]
    pub namespace: Option<Name>,
    #[command(flatten)]
    pub unlock: Unlock,
}

#[derive(Subcommand)]
pub enum Command {
    /// Submit a plan, work on it and wait for it
    Run {
        #[command(flatten)]
        plan: PlanArgs,
        /// Start a new run, even if an earlier one made effects and did not succeed
        #[arg(long, conflicts_with = "key")]
        new: bool,
        #[command(flatten)]
        work: WorkArgs,
    },
    /// Queue a plan for any worker, and print the run's id
    Submit {
        #[command(flatten)]
        plan: PlanArgs,
    },
    /// Work on every queued run
    Work {
        /// Stop once all that is left waits for a person, a signal or a `sleep`
        #[arg(long)]
        until_idle: bool,
        #[command(flatten)]
        work: WorkArgs,
    },
    /// Work on every queued run, and serve the HTTP API, MCP and the console
    Serve(super::serving::ServeArgs),
    /// Be an MCP server on stdin and stdout, with the role `agent`
    Mcp,
    /// Run plans by the clock
    #[command(subcommand)]
    Schedule(super::schedules::ScheduleCommand),
    /// The heartbeat of an agent-step-sequencer state file: run its steps that are left
    Check(super::check::CheckArgs),
    /// Find every mistake in a plan, and the grants that would need approval
    Validate { plan: PathBuf },
    /// List runs, newest first
    List {
        /// Only runs that have this status
        #[arg(long)]
        status: Option<Status>,
        /// The most runs to list
        #[arg(long, default_value_t = 100, value_name = "N")]
        limit: u32,
    },
    /// Say what happened in a run, and what to type next
    Show {
        /// The run's id, or a unique prefix of it
        run: String,
        /// Leave nothing out of a long plan or output
        #[arg(long)]
        all: bool,
    },
    /// Print what a run's steps wrote to their logs
    Logs {
        run: String,
        step: Option<String>,
        /// Keep printing until the run ends or needs a person
        #[arg(long, short, conflicts_with = "json")]
        follow: bool,
    },
    /// Print a file of a run's workspace, or list a directory
    Get {
        run: String,
        path: PathBuf,
        /// Write the file here instead
        #[arg(long, short, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Go on with a run that stopped, keeping what is done
    Retry(RetryArgs),
    #[command(flatten)]
    Answer(AnswerCommand),
    /// Rank runs by their metrics, and gate them
    Compare(CompareArgs),
    /// Say what metrics mean
    #[command(subcommand)]
    Metric(MetricCommand),
    /// Register and look at modules
    #[command(subcommand)]
    Module(ModuleCommand),
    /// Keep values that steps use and never see
    #[command(subcommand)]
    Secret(SecretCommand),
    /// Register native programs that steps may be granted
    #[command(subcommand)]
    Tool(ToolCommand),
    /// Look at the policy, or accept an edit of it
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Stop everything now, reversibly
    Halt(HaltArgs),
    /// Guard approvals and changes with a PIN
    #[command(subcommand)]
    Pin(PinCommand),
    /// Make the tokens that a server asks for, and that let automation past the PIN
    #[command(subcommand)]
    Token(TokenCommand),
    /// Check or export the log of who did what
    #[command(subcommand)]
    Audit(AuditCommand),
    #[command(flatten)]
    Upkeep(super::upkeep::UpkeepCommand),
    /// Print the JSON Schema of a plan or of the policy
    Schema {
        #[arg(default_value = "plan")]
        of: crate::doors::ops::Document,
    },
    #[command(flatten)]
    Authoring(super::authoring::AuthoringCommand),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct PlanArgs {
    /// A .toml or .json file
    pub plan: PathBuf,
    /// A value for one of the plan's inputs
    #[arg(long = "input", short, value_name = "NAME=VALUE", value_parser = pair)]
    pub inputs: Vec<(String, String)>,
    /// Names the run for good: the same key never starts another
    #[arg(long)]
    pub key: Option<String>,
    /// A label that `compare` can select the run by
    #[arg(long = "tag", value_name = "TAG")]
    pub tags: Vec<String>,
    /// Run the steps, but send no effect and publish no file
    #[arg(long)]
    pub dry_run: bool,
}

impl PlanArgs {
    pub fn submission(self) -> Submission {
        Submission {
            inputs: self.inputs.into_iter().map(|(name, text)| (name, Given::Text(text))).collect(),
            key: self.key,
            tags: self.tags,
            dry_run: self.dry_run,
        }
    }
}

#[derive(Args)]
pub struct WorkArgs {
    /// How long this process may be frozen before others take over its steps
    #[arg(long, default_value_t = Stepwell::DEFAULT_LEASE, value_name = "DURATION")]
    pub lease: Span,
    /// Print no progress and no logs
    #[arg(long, short)]
    pub quiet: bool,
}

#[derive(Args)]
pub struct RetryArgs {
    pub run: String,
    /// An edited plan to go on with; its modules are pinned anew
    #[arg(long, value_name = "FILE")]
    pub plan: Option<PathBuf>,
    /// A step that the edited plan renames
    #[arg(long, value_name = "OLD=NEW", requires = "plan", value_parser = renaming)]
    pub map: Vec<(Name, Name)>,
    /// A step or item whose result and effects are to be forgotten; if the plan still has it, it sends everything again
    #[arg(long, value_name = "STEP", requires = "plan")]
    pub abandon: Vec<String>,
    /// Only queue the run, for any worker
    #[arg(long)]
    pub no_wait: bool,
    #[command(flatten)]
    pub work: WorkArgs,
}

#[derive(Subcommand)]
pub enum ModuleCommand {
    /// Validate, store and compile a module, and print its digest
    Add {
        /// A WASI 0.2 component, or a preview 1 module
        file: PathBuf,
        /// What plans call it
        #[arg(long)]
        name: Name,
        /// Refuse the file unless it has this digest
        #[arg(long, value_name = "DIGEST")]
        sha256: Option<Digest>,
        /// Accept a new version that asks for more than the one before
        #[arg(long, short)]
        yes: bool,
    },
    /// List the registered modules
    List,
    /// Describe a module, and check its stored bytes
    Inspect { module: ModuleRef },
    /// Let a module start no more attempts, and stop those that are running
    Revoke {
        module: ModuleRef,
        /// Take a revocation back
        #[arg(long)]
        undo: bool,
    },
}

pub fn pair(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("an `=` is missing")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

fn renaming(text: &str) -> Result<(Name, Name), String> {
    let (old, new) = pair(text)?;
    Ok((old.parse()?, new.parse()?))
}
