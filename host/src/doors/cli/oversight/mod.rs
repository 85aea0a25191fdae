//! `stepwell policy`, `stepwell halt` and `stepwell audit`.

mod policy_view;

use clap::{Args, Subcommand};
use serde_json::json;
use stepwell::{Code, Digest, Error, ModuleRef, Result};

use self::policy_view::describe;
use super::advice::spelt_out;
use super::output::{self, count, note, safe};
use super::{Exit, Session};
use crate::doors::door::Door;
use crate::doors::ops::{AcceptPolicy, Halt, ListAudit, PolicyText, ShowPolicy, ShowPolicyText, VerifyAudit};

#[derive(Subcommand)]
pub enum PolicyCommand {
    /// Say what can run, what it can reach, and who allowed that
    Show,
    /// Let an edited policy.toml count, once a PIN is set or the ledger is shared
    Accept {
        /// Take this file's text, and put it in policy.toml
        file: Option<std::path::PathBuf>,
    },
}

#[derive(Args)]
pub struct HaltArgs {
    /// Only this module, in every version that has had the name
    #[arg(long)]
    module: Option<ModuleRef>,
    /// Let what was halted go on
    #[arg(long)]
    lift: bool,
}

#[derive(Subcommand)]
pub enum AuditCommand {
    /// Check that no entry was edited, removed or moved, and print the head
    Verify {
        /// A head that an earlier check printed, to find a cut tail
        #[arg(long, value_name = "DIGEST")]
        head: Option<Digest>,
    },
    /// Print the log as JSON Lines
    Export {
        /// Start after the entry with this number
        #[arg(long, value_name = "SEQ", default_value_t = 0)]
        after: i64,
    },
}

impl Session {
    pub(super) async fn policy(&self, command: PolicyCommand) -> Result<Exit> {
        if let PolicyCommand::Accept { file } = command {
            let PolicyText { accepted, text: current } = self.door.call(ShowPolicyText {}).await?;
            let given = file.map(|file| stepwell::read_file(&file, stepwell::Size::mib(64))).transpose()?;
            let given = given
                .map(String::from_utf8)
                .transpose()
                .map_err(|cause| Error::new(Code::PolicyInvalid, cause.to_string()))?;
            let text = given.clone().unwrap_or_else(|| current.clone());
            let old: Vec<&str> = accepted.as_deref().unwrap_or(&current).lines().collect();
            let new: Vec<&str> = text.lines().collect();
            // Whether a line allows or denies depends on where it stands, so all of the new text is shown.
            old.iter()
                .filter(|line| !new.contains(line))
                .for_each(|line| note(&format!("- {}", spelt_out(line))));
            new.iter().for_each(|line| {
                note(&format!("{} {}", if old.contains(line) { ' ' } else { '+' }, spelt_out(line)))
            });
            match (self.unlocked().await?, given) {
                (Door::Home(stepwell), None) => stepwell.accept_policy(text.clone(), false).await?,
                (door, _) => door.call(AcceptPolicy { text: text.clone() }).await.map(drop)?,
            }
            return self.done(&json!({ "accepted": Digest::of(&text) }), || "This is the policy now.".into());
        }
        let view = self.door.call(ShowPolicy {}).await?;
        self.done(&view, || describe(&view))
    }

    pub(super) async fn halt(&self, HaltArgs { module, lift }: HaltArgs) -> Result<Exit> {
        let door = if lift { self.unlocked().await? } else { &self.door };
        let halts = door.call(Halt { module: module.clone(), lift }).await?.halts;
        let others = if lift { halts.len() } else { 0 };
        if others > 0 {
            note(&format!("Still in force: {}. See `stepwell policy show`.", count(others, "other halt")));
        }
        let (what, flag) = module.as_ref().map_or(("everything".into(), String::new()), |module| {
            (module.to_string(), format!(" --module {module}"))
        });
        let text = || {
            if lift {
                format!("Lifted the halt of {what}.")
            } else {
                format!("Halted {what}. `stepwell halt --lift{flag}` lets it go on.")
            }
        };
        self.done(&json!({ "module": module, "halted": !lift }), text)
    }

    pub(super) async fn audit(&self, command: AuditCommand) -> Result<Exit> {
        let mut after = match command {
            AuditCommand::Export { after } => after,
            AuditCommand::Verify { head } => {
                let whole = self.door.call(VerifyAudit { head }).await?;
                return self.done(&whole, || {
                    format!(
                        "The audit log is whole, up to entry {}. Keep its head elsewhere, for `--head`:\n{}",
                        whole.entries, whole.head
                    )
                });
            }
        };
        let page =
            |after| ListAudit { after: Some(after), before: None, limit: Some(std::num::NonZeroU32::MAX) };
        while let entries @ [.., last] = self.door.call(page(after)).await?.entries.as_slice() {
            let lines =
                entries.iter().map(|entry| serde_json::to_string(entry).map(|line| safe(&line) + "\n"));
            output::write(
                lines
                    .collect::<Result<String, _>>()
                    .map_err(|cause| Error::new(Code::Internal, cause.to_string()))?
                    .as_bytes(),
            )?;
            after = last.seq;
        }
        Ok(Exit::Done)
    }
}
