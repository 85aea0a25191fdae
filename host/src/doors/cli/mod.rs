//! The command line: it translates a call for the library, and renders the answer.

mod access;
mod advice;
mod answers;
mod args;
mod authoring;
mod capabilities;
mod check;
mod compare;
mod feed;
mod interrupts;
mod modules;
mod output;
mod oversight;
mod report;
mod runs;
mod schedules;
mod serving;
mod upkeep;
mod working;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use stepwell::{Blame, Code, Error, Result, Stepwell};
use tokio::signal::unix::{SignalKind, signal};

use self::args::{Cli, Command};
use self::output::Output;
use super::door::Door;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Done = 0,
    Failed = 1,
    Refused = 2,
    NeedsPerson = 3,
    HostFault = 4,
    Interrupted = 130,
}

impl From<Blame> for Exit {
    fn from(blame: Blame) -> Self {
        match blame {
            Blame::Step => Self::Failed,
            Blame::Caller => Self::Refused,
            Blame::Person => Self::NeedsPerson,
            Blame::Host => Self::HostFault,
        }
    }
}

/// What every command works with.
struct Session {
    door: Door,
    output: Output,
    unlock: access::Unlock,
    /// Set once the PIN or the token has been read.
    unlocked: tokio::sync::OnceCell<Door>,
}

pub fn main() -> ExitCode {
    let (output, result) = match Cli::try_parse() {
        Ok(cli) => (Output { json: cli.json }, run(cli)),
        Err(wrong) if wrong.use_stderr() && std::env::args_os().any(|arg| arg == "--json") => {
            let text = wrong.to_string();
            let message = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
            (Output { json: true }, Err(Error::new(Code::Usage, message).hint("see `stepwell --help`")))
        }
        Err(wrong) => wrong.exit(),
    };
    let exit = result.unwrap_or_else(|error| {
        output.error(&error);
        error.code.blame().into()
    });
    ExitCode::from(exit as u8)
}

fn run(cli: Cli) -> Result<Exit> {
    if let Command::Completions { shell } = cli.command {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Cli::command(), "stepwell", &mut script);
        return output::write(&script).map(|()| Exit::Done);
    }
    if let Command::Schema { of } = &cli.command {
        return output::write(format!("{:#}\n", of.schema()).as_bytes()).map(|()| Exit::Done);
    }
    // Every request in flight needs a descriptor, and the usual soft limit is only 1,024.
    let files = getrlimit(Resource::Nofile);
    let _keeps_the_old_limit = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(4 << 20)
        .build()
        .map_err(fault)?;
    let result = runtime.block_on(async {
        // With a handler, a limit on file size is an error to report, not a death.
        let _handled = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw())).map_err(fault)?;
        let door = cli.unlock.open(cli.namespace)?;
        Session { door, output: Output { json: cli.json }, unlock: cli.unlock, unlocked: Default::default() }
            .dispatch(cli.command)
            .await
    });
    // A prompt may still be blocked on the terminal.
    runtime.shutdown_background();
    result
}

impl Session {
    /// For a command that no server can do for its caller.
    fn home(&self) -> Result<&Stepwell> {
        match &self.door {
            Door::Home(stepwell) => Ok(stepwell),
            Door::Server(_) => {
                Err(Error::new(Code::Usage, "this command works on a home, and not through a server")
                    .hint("type it on the server's machine, without `--server` and STEPWELL_SERVER"))
            }
        }
    }

    /// Prints the result of a command that is done.
    fn done(&self, value: &impl serde::Serialize, text: impl FnOnce() -> String) -> Result<Exit> {
        self.output.result(value, text).map(|()| Exit::Done)
    }

    async fn dispatch(&self, command: Command) -> Result<Exit> {
        if let (Door::Home(stepwell), false) = (&self.door, matches!(command, Command::Upkeep(_))) {
            let _reported_by_what_needs_it = stepwell.share_policy().await;
        }
        match command {
            Command::Run { plan, new, work } => self.run(plan, new, &work).await,
            Command::Submit { plan } => self.submit(plan).await,
            Command::Work { until_idle, work } => self.work(until_idle, &work).await,
            Command::Serve(args) => self.serve(args).await,
            Command::Upkeep(command) => self.upkeep(command).await,
            Command::Mcp => self.mcp().await,
            Command::Schedule(command) => self.schedule(command).await,
            Command::Retry(args) => self.retry(args).await,
            Command::Check(args) => self.check(args).await,
            Command::Validate { plan } => self.validate(&plan).await,
            Command::List { status, limit } => self.list(status, limit).await,
            Command::Show { run, all } => self.show(&run, all).await,
            Command::Logs { run, step, follow } => self.logs(&run, step, follow).await,
            Command::Answer(command) => self.answer(command).await,
            Command::Compare(args) => self.compare(args).await,
            Command::Metric(command) => self.metric(command).await,
            Command::Policy(command) => self.policy(command).await,
            Command::Halt(args) => self.halt(args).await,
            Command::Pin(command) => self.pin(command).await,
            Command::Token(command) => self.token(command).await,
            Command::Audit(command) => self.audit(command).await,
            Command::Module(command) => self.module(command).await,
            Command::Get { run, path, out } => self.get(&run, &path, out).await,
            Command::Secret(command) => self.secret(command).await,
            Command::Tool(command) => self.tool(command).await,
            Command::Authoring(command) => self.author(command).await,
            Command::Completions { .. } | Command::Schema { .. } => {
                unreachable!("it needs no home, and was answered before one was opened")
            }
        }
    }
}

fn fault(cause: std::io::Error) -> Error {
    Error::new(Code::Internal, cause.to_string())
}
