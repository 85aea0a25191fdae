//! `stepwell policy`, `stepwell halt` and `stepwell audit`.

use clap::{Args, Subcommand};
use serde_json::json;
use stepwell::{Code, Digest, Error, ModuleRef, PolicyView, Result, Word};

use super::access::list_tokens;
use super::output::{self, note, one_line, safe, table};
use super::{Exit, Session};

#[derive(Subcommand)]
pub enum PolicyCommand {
    /// Say what can run, what it can reach, and who allowed that
    Show,
    /// Let an edited policy.toml count, once a PIN is set
    Accept,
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
        if let PolicyCommand::Accept = command {
            let (accepted, text) = self.stepwell.policy_texts().await?;
            let old: Vec<&str> = accepted.as_deref().unwrap_or(&text).lines().collect();
            let new: Vec<&str> = text.lines().collect();
            // Whether a line allows or denies depends on where it stands, so all of the new text is shown.
            old.iter()
                .filter(|line| !new.contains(line))
                .for_each(|line| note(&format!("- {}", one_line(line))));
            new.iter().for_each(|line| {
                note(&format!("{} {}", if old.contains(line) { ' ' } else { '+' }, one_line(line)))
            });
            self.unlocked().await?.accept_policy(text.clone()).await?;
            return self.done(&json!({ "accepted": Digest::of(&text) }), || "This is the policy now.".into());
        }
        let view = self.stepwell.policy().await?;
        self.done(&view, || describe(&view))
    }

    pub(super) async fn halt(&self, HaltArgs { module, lift }: HaltArgs) -> Result<Exit> {
        let stepwell = if lift { self.unlocked().await? } else { &self.stepwell };
        stepwell.set_halted(module.clone(), !lift).await?;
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
                let whole = self.stepwell.verify_audit(head).await?;
                return self.done(&whole, || {
                    format!(
                        "The audit log is whole: {} entries. Keep its head elsewhere:\n{}",
                        whole.entries, whole.head
                    )
                });
            }
        };
        while let entries @ [.., last] = self.stepwell.audit_entries(after).await?.as_slice() {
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

fn said(word: Option<&Word>, otherwise: &str) -> String {
    word.map_or_else(|| otherwise.to_owned(), |word| format!("{} at {:.0}", one_line(&word.by), word.at))
}

fn describe(view: &PolicyView) -> String {
    let mut parts = vec![match view.pin {
        true => format!(
            "A PIN is set. The policy was accepted by {}.",
            said(view.accepted.as_ref(), "an unknown user")
        ),
        false => "No PIN is set, so whoever can write policy.toml decides.".to_owned(),
    }];
    parts.extend(
        view.unaccepted_edits
            .then(|| "policy.toml has edits that do not count until `stepwell policy accept`.".to_owned()),
    );
    parts.extend(view.halts.iter().map(|halt| {
        format!("HALTED: {}", halt.map_or_else(|| "everything".into(), |digest| digest.to_string()))
    }));
    for (section, title) in [("allow", "Runs unattended"), ("deny", "Never runs"), ("limits", "Ceilings")] {
        let lists = view.policy[section].as_object().into_iter().flatten();
        let entries = lists.flat_map(|(list, entries)| {
            let entries = entries.as_array().map_or(std::slice::from_ref(entries), Vec::as_slice).iter();
            entries
                .filter(|entry| !entry.is_null())
                .map(move |entry| format!("\n  {list}: {}", one_line(&without_defaults(entry).to_string())))
        });
        let entries: String = entries.collect();
        parts.push(format!("{title}:{}", if entries.is_empty() { " nothing is listed" } else { &entries }));
    }
    let modules = view.modules.iter().map(|(module, word)| {
        [super::modules::names(module), module.digest.to_string(), said(word.as_ref(), "Stepwell")]
    });
    parts.push(table(["MODULE", "DIGEST", "ADDED BY"], modules));
    let tools = view
        .tools
        .iter()
        .map(|(tool, word)| [tool.name.to_string(), one_line(&tool.command()), said(word.as_ref(), "")]);
    parts.extend((!view.tools.is_empty()).then(|| table(["TOOL", "COMMAND", "ADDED BY"], tools)));
    parts.extend((!view.tokens.is_empty()).then(|| list_tokens(&view.tokens)));
    parts.join("\n\n")
}

fn without_defaults(entry: &serde_json::Value) -> serde_json::Value {
    let says_something =
        |value: &serde_json::Value| ![json!(null), json!(false), json!([]), json!("never")].contains(value);
    entry.as_object().map_or_else(
        || entry.clone(),
        |fields| {
            fields
                .iter()
                .filter(|(_, value)| says_something(value))
                .map(|(name, value)| (name, value.clone()))
                .collect()
        },
    )
}
