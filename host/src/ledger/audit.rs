//! The audit log: who did what, each entry chained to the one before by its hash.

use jiff::Timestamp;
use rusqlite::params;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::slots::RunSeq;
use super::tx::Tx;
use super::views::timestamp;
use crate::error::{Error, Result};
use crate::model::names::Digest;

/// What the first entry is chained to.
pub const GENESIS: Digest = Digest([0; 32]);

#[derive(Debug, Serialize)]
pub struct AuditEntry {
    pub seq: i64,
    pub at: Timestamp,
    pub actor: String,
    pub namespace: String,
    pub action: String,
    pub subject: String,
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
        let (last, before) = self
            .optional("SELECT seq, hash FROM audit ORDER BY seq DESC LIMIT 1", [])?
            .unwrap_or((0_i64, GENESIS));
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
        self.execute(
            "INSERT INTO audit VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                entry.seq,
                self.now.wall,
                entry.expected_hash(before),
                entry.actor,
                entry.namespace,
                entry.action,
                entry.subject,
                entry.detail.get()
            ],
        )
        .map(drop)
    }

    /// For what a run does, on behalf of whoever submitted it.
    pub(super) fn audit_run(&self, run: RunSeq, action: &str, detail: &Value) -> Result<()> {
        let (id, namespace, actor): (String, String, String) =
            self.one("SELECT id, namespace, submitted_by FROM runs WHERE seq = ?", [run])?;
        self.audit(&actor, &namespace, action, &id, detail)
    }

    /// The next few entries after this one. Whatever was done to a row, it is returned, and then fails its hash.
    pub fn audit_entries(&self, after: i64) -> Result<Vec<AuditEntry>> {
        let rows = self.all("SELECT seq, at, hash, actor, namespace, action, subject, detail FROM audit WHERE seq > ? ORDER BY seq LIMIT 4096", [after])?;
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

    /// Who last did any of these to each subject, and when.
    pub fn last_word(&self, actions: &[&str]) -> Result<Vec<(String, String, Timestamp)>> {
        let rows = self.all(
            "SELECT subject, actor, at, max(seq) FROM audit WHERE action IN (SELECT value FROM json_each(?)) GROUP BY subject",
            [super::tx::Json(actions)],
        )?;
        Ok(rows
            .into_iter()
            .map(|(subject, actor, at, _): (_, _, _, i64)| (subject, actor, timestamp(at)))
            .collect())
    }
}
