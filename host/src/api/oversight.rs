//! The operator's view of the whole home: the policy, halts and the audit log.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::Stepwell;
use crate::error::{Code, Error, Result};
use crate::ledger::{AuditEntry, Commit, GENESIS, ModuleInfo, Tx};
use crate::model::authority::{Action, Clearance, Token};
use crate::model::names::{Digest, ModuleRef};
use crate::model::tool::Tool;

/// Who last decided something.
#[derive(Clone, Debug, Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Word {
    pub by: String,
    #[schemars(with = "String")]
    pub at: Timestamp,
}

/// A module or a tool, and who added it. Nobody added a built-in module.
#[derive(Debug, Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Registered<T> {
    #[serde(flatten)]
    pub entry: T,
    pub added: Option<Word>,
}

/// What can run, what it can reach, and on whose word.
#[derive(Debug, Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct PolicyView {
    /// The policy that counts.
    pub policy: Value,
    pub pin: bool,
    /// The ledger, and so the policy, is that of several homes.
    pub shared: bool,
    /// `policy.toml` has been edited, and that is not accepted yet.
    pub unaccepted_edits: bool,
    pub accepted: Option<Word>,
    /// A digest, or nothing for everything.
    pub halts: Vec<Option<Digest>>,
    pub modules: Vec<Registered<ModuleInfo>>,
    pub tools: Vec<Registered<Tool>>,
    pub tokens: Vec<Token>,
}

/// The last entry of an audit log that was found whole. Keep it elsewhere to find a cut tail later.
#[derive(Clone, Copy, Debug, Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct AuditHead {
    pub entries: i64,
    pub head: Digest,
}

impl Stepwell {
    pub async fn policy(&self) -> Result<PolicyView> {
        self.admit(Clearance::Home)?;
        let (modules, outside) = (self.modules().await?, self.core.outside.clone());

        let view = move |tx: &Tx<'_>| {
            let words = tx.words()?;
            let word = |subject: &str| {
                words
                    .iter()
                    .find(|(of, ..)| of == subject)
                    .map(|(_, by, at)| Word { by: by.clone(), at: *at })
            };
            let (accepted, _) = outside.follow_file(tx)?;
            Ok(PolicyView {
                policy: json!(*outside.policy.now(accepted.clone(), None)?),
                pin: tx.has_pin()?,
                shared: tx.is_shared(),
                unaccepted_edits: accepted.as_ref().is_some_and(|accepted| {
                    outside
                        .policy
                        .text()
                        .ok()
                        .is_none_or(|text| text != *accepted && !(text.is_empty() && tx.is_shared()))
                }),
                accepted: accepted.and_then(|_| word("policy.toml")),
                halts: tx.halts()?,
                modules: modules
                    .into_iter()
                    .map(|module| Registered { added: word(&module.digest.to_string()), entry: module })
                    .collect(),
                tools: tx
                    .tools()?
                    .into_iter()
                    .map(|tool| Registered { added: word(&tool.name), entry: tool })
                    .collect(),
                tokens: tx.tokens()?,
            })
        };
        self.ledger().read(view).await
    }

    /// Where a shared ledger follows this home's `policy.toml`, passes on an edit now, and not with the next run.
    pub async fn share_policy(&self) -> Result<()> {
        let outside = self.core.outside.clone();
        if !outside.ledger.is_shared() {
            return Ok(());
        }
        match self.ledger().read(move |tx| outside.follow_file(tx)).await? {
            (_, Some(passed_on)) => passed_on.await,
            (_, None) => Ok(()),
        }
    }

    /// The accepted text of the policy, if there is a PIN, and the text of `policy.toml`.
    pub async fn policy_texts(&self) -> Result<(Option<String>, String)> {
        self.admit(Clearance::Home)?;
        Ok((self.ledger().read(|tx| tx.accepted_policy()).await?, self.core.outside.policy.checked_text()?))
    }

    /// Makes a text from [`Self::policy_texts`] the policy: what was shown, whatever the file says by now.
    /// A caller that `writes_file` makes it the file's text too.
    pub async fn accept_policy(&self, text: String, writes_file: bool) -> Result<()> {
        let (warrant, outside) = (self.authorise(Action::Policy).await?, self.core.outside.clone());
        outside.policy.parse(text.clone().into_bytes())?;

        self.ledger()
            .write(Commit::Synced, move |tx| {
                if writes_file {
                    outside.policy.replace(&text)?;
                }
                tx.accept_policy(&text)?;
                warrant.record(
                    tx,
                    "policy-accept",
                    "policy.toml",
                    json!({ "accepted": Digest::of(&text), "text": text }),
                )
            })
            .await
    }

    /// Stops one module, or everything, in every namespace. That destroys nothing, so only lifting it is guarded.
    pub async fn set_halted(&self, module: Option<ModuleRef>, halted: bool) -> Result<()> {
        if module.is_some() {
            self.register_builtins().await?;
        }
        let warrant =
            if halted { self.unguarded(Clearance::Home)? } else { self.authorise(Action::Lift).await? };
        let set = move |tx: &Tx<'_>| {
            // A name may have moved on from the digests that runs are pinned to.
            let digests = module.as_ref().map(|module| tx.digests_of(module)).transpose()?;
            tx.set_halted(digests.as_deref(), halted)?;
            let subject = module.map_or_else(|| "everything".into(), |module| module.to_string());
            warrant.record(tx, if halted { "halt" } else { "lift" }, &subject, json!({ "digests": digests }))
        };
        self.ledger().write(Commit::Synced, set).await
    }

    /// The digests that are halted. One that is missing stands for everything.
    pub async fn halts(&self) -> Result<Vec<Option<Digest>>> {
        self.admit(Clearance::Home)?;
        self.ledger().read(|tx| tx.halts()).await
    }

    /// The next few entries of the audit log, after the one with this number.
    pub async fn audit_entries(&self, after: i64) -> Result<Vec<AuditEntry>> {
        self.audit_page(after, false, 4096).await
    }

    /// Up to `most` entries after the one with this number, or before it, going `backwards`.
    pub async fn audit_page(&self, from: i64, backwards: bool, most: u32) -> Result<Vec<AuditEntry>> {
        self.admit(Clearance::Home)?;
        self.ledger().read(move |tx| tx.audit_entries(from, backwards, most)).await
    }

    /// Follows the whole chain. With the head of an earlier check, it also finds a tail that was cut or written anew.
    pub async fn verify_audit(&self, earlier: Option<Digest>) -> Result<AuditHead> {
        let broken = |message: String| {
            Error::new(Code::AuditBroken, message)
                .hint("compare it with a backup, or with an earlier `stepwell audit export`")
        };
        let mut reached = AuditHead { entries: 0, head: GENESIS };
        let mut passed_earlier = earlier.is_none_or(|earlier| earlier == GENESIS);
        let mut after = i64::MIN;
        while let entries @ [.., last] = self.audit_entries(after).await?.as_slice() {
            for entry in entries {
                if entry.seq != reached.entries + 1 {
                    return Err(broken(format!("entry {} of the audit log is missing", reached.entries + 1)));
                }
                if entry.hash != entry.expected_hash(reached.head) {
                    return Err(broken(format!(
                        "entry {} of the audit log was edited, moved or put in the place of another",
                        entry.seq
                    )));
                }
                reached = AuditHead { entries: entry.seq, head: entry.hash };
                passed_earlier |= earlier == Some(entry.hash);
            }
            after = last.seq;
        }
        if passed_earlier {
            Ok(reached)
        } else {
            Err(broken(
                "the audit log no longer holds the earlier head: it was cut short, or written anew".into(),
            ))
        }
    }
}
