//! The commands by which a person answers, steers or removes a run.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::{Value, json};
use stepwell::{ApproveOptions, Name, Resolution, Result, RunRef, Size, Span, parse_json, read_file};

use super::output::{count, note, one_line};
use super::{Exit, Session, advice};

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
    /// Let a paused run go on
    Resume { run: String },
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
    /// Which effect is meant, if the step has several in doubt
    #[arg(long, conflicts_with = "go_on")]
    id: Option<String>,
}

fn data(text: &str) -> Result<Value, String> {
    parse_json(text)
        .map_err(|cause| format!("this is not JSON ({cause}); text needs double quotes, as in '\"yes\"'"))
}

impl Session {
    pub(super) async fn answer(&self, command: AnswerCommand) -> Result<Exit> {
        use AnswerCommand::{Approve, Cancel, Delete, Pause, Prune, Reject, Resolve, Resume, Signal, Skip};
        let id = match &command {
            Prune { older_than } => {
                let pruned = self.unlocked().await?.prune(*older_than).await?;
                return self
                    .done(&json!({ "pruned": pruned }), || format!("Deleted {}.", count(pruned, "run")));
            }
            Approve { which: Which { run, .. }, .. }
            | Reject(Which { run, .. })
            | Resolve(ResolveArgs { run, .. }) => run,
            Signal { run, .. }
            | Skip { run, .. }
            | Pause { run }
            | Resume { run }
            | Cancel { run, .. }
            | Delete { run } => run,
        };
        let run = self.stepwell.find(id).await?;
        match command {
            Approve { which, expires, remember } => {
                let id = Some(self.present(&run, which.id).await?);
                self.unlocked()
                    .await?
                    .approve(&run, ApproveOptions { id, valid_for: expires, remember })
                    .await?;
                if remember {
                    note("policy.toml now allows this code these grants. `stepwell policy show` lists them.");
                }
            }
            Reject(which) => {
                let id = Some(self.present(&run, which.id).await?);
                self.unlocked().await?.reject(&run, id).await?
            }
            Resolve(args) => self.resolve(&run, args).await?,
            Signal { name, data, key, .. } => {
                if !self.stepwell.signal(&run, name, &data.unwrap_or_default(), key).await? {
                    note("A signal with this key came before, so this one does not count.");
                }
            }
            Skip { step, output, .. } => self.unlocked().await?.skip(&run, step, output).await?,
            Pause { .. } => self.stepwell.set_paused(&run, true).await?,
            Resume { .. } => self.unlocked().await?.set_paused(&run, false).await?,
            Cancel { no_undo, .. } => self.unlocked().await?.cancel(&run, !no_undo).await?,
            Delete { .. } | Prune { .. } => {
                self.unlocked().await?.delete(&run).await?;
                return self
                    .done(&json!({ "id": run.id, "deleted": true }), || format!("Deleted run {}.", run.id));
            }
        }
        self.print(&run, false).await
    }

    /// Shows what an answer is for before the PIN is asked, and gives its id, so that the answer reaches nothing else.
    async fn present(&self, run: &RunRef, id: Option<String>) -> Result<String> {
        let id = self.stepwell.approval_id(run, id).await?;
        if self.output.can_ask() {
            let view = self.stepwell.show(run).await?;
            for (name, value) in &view.inputs {
                note(&format!("The input {name} is {}", advice::spelt_out(&value.to_string())));
            }
            view.waiting_on
                .iter()
                .filter(|wait| wait.id == id)
                .for_each(|wait| note(&advice::approval(wait, true)));
        }
        Ok(id)
    }

    async fn resolve(&self, run: &RunRef, args: ResolveArgs) -> Result<()> {
        let body =
            args.response.map(|file| read_file(&file, Size::mib(256))).transpose()?.unwrap_or_default();
        let stepwell = self.unlocked().await?;
        if args.go_on {
            let effects = stepwell.accept_divergence(run, args.step).await?;
            effects
                .iter()
                .for_each(|effect| note(&format!("This has happened, and stays so: {}", one_line(effect))));
            return Ok(());
        }
        let resolution = if args.applied {
            Resolution::Applied { status: args.status, body }
        } else {
            Resolution::NotApplied
        };
        if let Some(pid) = stepwell
            .resolve(run, args.step, args.id, resolution)
            .await?
            .live_sender
            .filter(|_| args.not_applied)
        {
            note(&format!(
                "warning: process {pid}, which was sending this, is still alive. If it was frozen just before \
                 sending, it may yet do so when it wakes. Kill it before you go on."
            ));
        }
        Ok(())
    }
}
