//! The audit log: who did what, each entry chained to the one before by its hash.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::leases::RunContext;
use super::tx::{Tx, params};
use super::views::timestamp;
use crate::error::{Error, Result};
use crate::model::names::Digest;

/// What the first entry is chained to.
pub const GENESIS: Digest = Digest([0; 32]);

#[derive(Debug, Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct AuditEntry {
    pub seq: i64,
    #[schemars(with = "String")]
    pub at: Timestamp,
    pub actor: String,
    pub namespace: String,
    pub action: String,
    pub subject: String,
    #[schemars(with = "Value")]
    pub detail: Box<RawValue>,
    pub hash: Digest,
}

impl AuditEntry {
    /// The SHA-256 of a compact JSON list: the hash before, then each field in order, with the time in
    /// milliseconds and the detail as a string.
    pub fn expected_hash(&self, before: Digest) -> Digest {
        let Self { seq, at, actor, namespace, action, subject, detail, .. } = self;
        Digest::of(
            json!([before, seq, at.as_millisecond(), actor, namespace, action, subject, detail.get()])
                .to_string(),
        )
    }
}

impl Tx<'_> {
    /// It is committed with what it records, or not at all.
    pub fn audit(
        &self,
        actor: &str,
        namespace: &str,
        action: &str,
        subject: &str,
        detail: &Value,
    ) -> Result<()> {
        let known = self.memo.borrow().audit_head;
        let head = known.map_or_else(
            || self.optional("SELECT seq, hash FROM audit ORDER BY seq DESC LIMIT 1", []),
            |head| Ok(Some(head)),
        )?;
        let (last, before) = head.unwrap_or((0_i64, GENESIS));
        let detail = serde_json::value::to_raw_value(detail).map_err(Error::internal)?;
        let [actor, namespace, action, subject] = [actor, namespace, action, subject].map(str::to_owned);
        let entry = AuditEntry {
            seq: last + 1,
            at: timestamp(self.now.wall),
            actor,
            namespace,
            action,
            subject,
            detail,
            hash: GENESIS,
        };
        let hash = entry.expected_hash(before);
        self.memo.borrow_mut().audit_head = Some((entry.seq, hash));
        self.execute(
            "INSERT INTO audit VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                entry.seq,
                self.now.wall,
                hash,
                entry.actor,
                entry.namespace,
                entry.action,
                entry.subject,
                entry.detail.get()
            ],
        )
    }

    /// For what a run does, on behalf of whoever submitted it.
    pub(super) fn audit_run(&self, context: &RunContext, action: &str, detail: &Value) -> Result<()> {
        self.audit(&context.submitted_by, &context.namespace, action, &context.run.id, detail)
    }

    /// Up to `most` entries after this one, or before it, going `backwards`. Whatever was done to a row, it is
    /// returned, and then fails its hash.
    pub fn audit_entries(&self, from: i64, backwards: bool, most: u32) -> Result<Vec<AuditEntry>> {
        let sql = match backwards {
            false => {
                "SELECT seq, at, hash, actor, namespace, action, subject, detail FROM audit WHERE seq > ? ORDER BY seq LIMIT ?"
            }
            true => {
                "SELECT seq, at, hash, actor, namespace, action, subject, detail FROM audit WHERE seq < ? ORDER BY seq DESC LIMIT ?"
            }
        };
        let rows = self.all(sql, params![from, most])?;
        let entry = |(seq, at, hash, actor, namespace, action, subject, detail): (
            _,
            _,
            Vec<u8>,
            _,
            _,
            _,
            _,
            String,
        )| {
            let detail = RawValue::from_string(detail.clone())
                .or_else(|_| serde_json::value::to_raw_value(&detail))
                .map_err(Error::internal)?;
            Ok(AuditEntry {
                seq,
                at: timestamp(at),
                actor,
                namespace,
                action,
                subject,
                detail,
                hash: hash.try_into().map_or(GENESIS, Digest),
            })
        };
        rows.into_iter().map(entry).collect()
    }

    /// Who added each module and tool, and who accepted the policy, and when. The latest come first.
    pub fn words(&self) -> Result<Vec<(String, String, Timestamp)>> {
        let rows = self.all(
            "SELECT subject, actor, at FROM audit INDEXED BY audit_words
             WHERE action IN ('module-add', 'tool-add', 'pin-set', 'policy-accept', 'policy-remember') ORDER BY seq DESC",
            [],
        )?;
        Ok(rows.into_iter().map(|(subject, actor, at)| (subject, actor, timestamp(at))).collect())
    }
}
