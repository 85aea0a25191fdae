//! What every attempt of a process shares, and the policy that they are held to.

use std::sync::Arc;

use serde_json::json;

use super::Understudy;
use crate::error::Result;
use crate::home::{Home, PolicyFile};
use crate::ledger::{Commit, Ledger, Receipt, Tx};
use crate::model::names::{Digest, Name};
use crate::model::policy::Policy;
use crate::net::Client;
use crate::secrets::Vault;

pub struct Outside {
    pub home: Home,
    pub ledger: Ledger,
    pub client: Client,
    pub policy: PolicyFile,
    pub vault: Vault,
    /// Present in a rehearsal, where nothing leaves.
    pub understudy: Option<Arc<dyn Understudy>>,
}

impl Outside {
    /// What anything that leaves is checked against.
    pub async fn policy_now(self: &Arc<Self>, namespace: &Name) -> Result<Arc<Policy>> {
        let (this, namespace) = (self.clone(), namespace.clone());
        self.ledger.glance(move |tx| this.policy_in(tx, Some(&namespace))).await
    }

    /// Good enough to start an attempt by.
    pub async fn recent_policy(self: &Arc<Self>, namespace: &Name) -> Result<Arc<Policy>> {
        match self.policy.recent(namespace) {
            Some(policy) => Ok(policy),
            None => self.policy_now(namespace).await,
        }
    }

    /// For a namespace, or as it is written.
    pub fn policy_in(&self, tx: &Tx<'_>, namespace: Option<&Name>) -> Result<Arc<Policy>> {
        self.policy.now(self.follow_file(tx)?.0, namespace)
    }

    /// The text that counts, unless that is simply the file's. Where a shared ledger follows this home's file, an edit
    /// is passed on to it.
    pub fn follow_file(&self, tx: &Tx<'_>) -> Result<(Option<String>, Option<Receipt<()>>)> {
        let (accepted, follows) = tx.policy_source()?;
        if !follows || accepted.as_ref() == Some(&self.policy.text()?) {
            return Ok((accepted, None));
        }
        let text = self.policy.checked_text()?;
        let counts = Some(text.clone());
        let passed_on = self.ledger.write(Commit::Synced, move |tx| {
            if tx.policy_source()? != (accepted, true) {
                return Ok(());
            }
            tx.accept_policy(&text)?;
            let detail = json!({ "accepted": Digest::of(&text), "text": text });
            tx.audit("policy.toml", &Name::default_namespace(), "policy-accept", "policy.toml", &detail)
        });
        Ok((counts, Some(passed_on)))
    }
}
