//! The commands by which a person answers, steers or removes a run.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::{Args, Subcommand};
use serde_json::Value;
use stepwell::{Name, Result, RunView, Size, Span, parse_json, read_file};

use super::output::{count, note, one_line};
use super::{Exit, Session, advice, report};
use crate::doors::ops::{self, Outcome};

#[derive(Subcommand)]
pub enum AnswerCommand {
    /// Approve what a run waits for: its grants, a step or one effect
    Approve {
        #[command(flatten)]
        which: Which,
        /// Ask again for whatever has not been used by then
        #[arg(long, value_name = "DURATION")]
        expires: Option<Span>,
        /// Also write the narrowest policy entry, for this code only
        #[arg(long, conflicts_with = "expires")]
        remember: bool,
    },
    /// Refuse it: that cancels a run, or fails a step
    Reject(Which),
    /// Say whether an effect that is in doubt happened, or let a diverged step go on
    Resolve(ResolveArgs),
    /// Give a `wait_for` its data, now or when it is reached
    Signal {
        run: String,
        name: Name,
        #[arg(id = "data", value_name = "JSON", value_parser = data, allow_hyphen_values = true)]
        data: Option<Value>,
        /// A signal that repeats a key counts once
        #[arg(long)]
        key: Option<String>,
    },
    /// Count a step as done without running it
    Skip {
        run: String,
        step: String,
        /// What later steps read as its output [default: null]
        #[arg(long, value_name = "JSON", value_parser = data)]
        output: Option<Value>,
    },
    /// Let a run start no further attempt until it is resumed
    Pause { run: String },
    /// Let a run go on that was paused, or parked by a restore
    Resume {
        #[arg(required_unless_present = "restored")]
        run: Option<String>,
        /// Every run that a restore has parked, in every namespace
        #[arg(long, conflicts_with = "run")]
        restored: bool,
    },
    /// Stop a run, and undo its finished steps; a request in flight finishes
    Cancel {
        run: String,
        /// Only stop
        #[arg(long)]
        no_undo: bool,
    },
    /// Free the data of a run that has ended; its keys still guard against duplicates
    Delete { run: String },
    /// Delete every run that ended long ago
    Prune {
        #[arg(long, value_name = "DURATION", default_value = "30days")]
        older_than: Span,
    },
}

#[derive(Args)]
pub struct Which {
    run: String,
    /// Which of the things that the run waits for is meant, exactly as it was shown
    #[arg(long)]
    id: Option<String>,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("outcome").required(true))]
pub struct ResolveArgs {
    run: String,
    step: String,
    /// It happened: never send it again
    #[arg(long, group = "outcome")]
    applied: bool,
    /// It did not happen: send it once more
    #[arg(long, group = "outcome")]
    not_applied: bool,
    /// The step has diverged: let it make new effects beside those that it made before
    #[arg(long = "continue", group = "outcome")]
    go_on: bool,
    /// The body of the answer that the step gets [default: empty]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["not_applied", "go_on"])]
    response: Option<PathBuf>,
    /// The status of that answer [default: 200, or a tool's 0]
    #[arg(long, value_name = "N", conflicts_with_all = ["not_applied", "go_on"])]
    status: Option<u16>,
    /// Which effect or divergence is meant; it is needed if the step has several effects in doubt
    #[arg(long)]
    id: Option<String>,
}

fn data(text: &str) -> Result<Value, String> {
    parse_json(text)
        .map_err(|cause| format!("this is not JSON ({cause}); text needs double quotes, as in '\"yes\"'"))
}

impl Session {
    pub(super) async fn answer(&self, command: AnswerCommand) -> Result<Exit> {
        let view = match command {
            AnswerCommand::Approve { which, expires, remember } => {
                let Which { run, id } = self.present(which).await?;
                let view = self.guarded(ops::Approve { run, id, valid_for: expires, remember }).await?;
                if remember {
                    note("policy.toml now allows this code these grants. `stepwell policy show` lists them.");
                }
                view
            }
            AnswerCommand::Reject(which) => {
                let Which { run, id } = self.present(which).await?;
                self.guarded(ops::Reject { run, id }).await?
            }
            AnswerCommand::Resolve(args) => self.resolve(args).await?,
            AnswerCommand::Signal { run, name, data, key } => {
                let signalled =
                    self.door.call(ops::Signal { run, name, data: data.unwrap_or_default(), key }).await?;
                if !signalled.counts {
                    note("A signal with this key came before, so this one does not count.");
                }
                signalled.run
            }
            AnswerCommand::Skip { run, step, output } => {
                self.guarded(ops::Skip { run, step, output }).await?
            }
            AnswerCommand::Pause { run } => self.door.call(ops::Pause { run }).await?,
            AnswerCommand::Resume { run: Some(run), .. } => self.guarded(ops::Resume { run }).await?,
            AnswerCommand::Resume { run: None, .. } => {
                let resumed = self.guarded(ops::ResumeRestored {}).await?;
                return self.done(&resumed, || format!("Resumed {}.", count(resumed.resumed, "run")));
            }
            AnswerCommand::Cancel { run, no_undo } => self.guarded(ops::Cancel { run, no_undo }).await?,
            AnswerCommand::Delete { run } => {
                let deleted = self.guarded(ops::DeleteRun { run }).await?;
                return self.done(&deleted, || format!("Deleted run {}.", deleted.id));
            }
            AnswerCommand::Prune { older_than } => {
                let pruned = self.guarded(ops::Prune { older_than }).await?;
                return self.done(&pruned, || format!("Deleted {}.", count(pruned.pruned, "run")));
            }
        };
        self.done(&view, || report::render(&view, false))
    }

    /// Shows what an answer is for before the PIN is asked, and gives its id, so that the answer reaches nothing else.
    async fn present(&self, Which { run, id }: Which) -> Result<Which> {
        let id = self.door.call(ops::ChooseApproval { run: run.clone(), id }).await?.id;
        if self.output.can_ask() {
            let view = self.view(&run).await?;
            view.waiting_on.iter().filter(|wait| wait.id == id).for_each(|wait| advice::present(&view, wait));
        }
        Ok(Which { run, id: Some(id) })
    }

    async fn resolve(&self, args: ResolveArgs) -> Result<RunView> {
        let ResolveArgs { run, step, status, id, .. } = args;
        let body = args.response.map(|file| read_file(&file, Size::mib(256))).transpose()?;
        let outcome = match (args.applied, args.not_applied) {
            (true, _) => Outcome::Applied,
            (_, true) => Outcome::NotApplied,
            _ => Outcome::Continue,
        };
        let response_base64 = body.map(|body| BASE64_STANDARD.encode(body));
        let resolved = self
            .guarded(ops::Resolve { run, step, outcome, id, status, response: None, response_base64 })
            .await?;
        for effect in &resolved.standing {
            note(&format!("This has happened, and stays so: {}", one_line(effect)));
        }
        if let Some(pid) = resolved.live_sender.filter(|_| outcome == Outcome::NotApplied) {
            note(&format!(
                "warning: process {pid}, which was sending this, is still alive. If it was frozen just before \
                 sending, it may yet do so when it wakes. Kill it before you go on."
            ));
        }
        Ok(resolved.run)
    }
}
