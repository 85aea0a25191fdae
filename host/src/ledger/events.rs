//! A run's story in order: attempts that ended, log text and denials.

use serde::{Deserialize, Serialize};

use super::RunRef;
use super::db::Bind;
use super::effects::destination;
use super::leases::Lease;
use super::slots::RunSeq;
use super::tx::{Json, Tx, params};
use super::views::AttemptView;
use crate::error::{Blame, Code, Error, Result};

/// A request that was not sent, because no grant or policy let it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Denial {
    pub request: String,
    pub reason: String,
    /// The grant that would have allowed it, as it is written in a plan.
    pub grant: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Progress {
    pub fraction: f64,
    pub message: String,
}

/// What an attempt has said since it was last asked.
#[derive(Debug, Default)]
pub struct Notes {
    pub log: Vec<u8>,
    pub denials: Vec<Denial>,
    pub would_send: Vec<Vec<String>>,
    pub progress: Option<Progress>,
}

impl Notes {
    pub fn is_empty(&self) -> bool {
        self.log.is_empty()
            && self.denials.is_empty()
            && self.would_send.is_empty()
            && self.progress.is_none()
    }
}

#[derive(Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Event {
    /// Greater for each later event.
    pub id: i64,
    pub step: String,
    /// Tells the step's attempts apart.
    pub fence: u32,
    #[serde(flatten)]
    pub kind: EventKind,
}

#[derive(Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(tag = "kind", content = "data", rename_all = "kebab-case")]
pub enum EventKind {
    Attempt(Box<AttemptView>),
    /// It may end in the middle of a line.
    Log(String),
    Denial(Denial),
    /// An effect that a dry run did not send, line by line.
    WouldSend(Vec<String>),
}

impl Tx<'_> {
    /// Stores what a running attempt has said, and tells it whether to go on.
    pub fn note(&self, lease: &Lease, notes: &Notes) -> Result<Result<()>> {
        self.fence(lease)?;
        self.write_notes(lease, notes)?;
        match self.may_go_on(lease) {
            Err(fault) if fault.code.blame() == Blame::Host => Err(fault),
            verdict => Ok(verdict),
        }
    }

    pub(super) fn write_notes(&self, lease: &Lease, notes: &Notes) -> Result<()> {
        let append =
            |kind, data: &dyn Bind| self.append(lease.slot.run(), &lease.label(), lease.fence, kind, data);
        for denial in &notes.denials {
            append("denial", &Json(denial))?;
            let detail = serde_json::json!({ "step": lease.label(), "to": destination(&denial.request), "why": denial.reason });
            self.audit_run(&lease.context, "deny", &detail)?;
        }
        notes.would_send.iter().try_for_each(|lines| append("would-send", &Json(lines)))?;
        if !notes.log.is_empty() {
            append("log", &notes.log)?;
        }
        if let Some(progress) = &notes.progress {
            self.execute("UPDATE steps SET progress = ? WHERE id = ?", params![Json(progress), lease.key()])?;
        }
        Ok(())
    }

    pub(super) fn record_attempt(&self, run: RunSeq, step: &str, attempt: &AttemptView) -> Result<()> {
        self.append(run, step, attempt.fence, "attempt", &Json(attempt))
    }

    fn append(&self, run: RunSeq, step: &str, fence: u32, kind: &str, data: &dyn Bind) -> Result<()> {
        self.execute(
            "INSERT INTO events (run, step, fence, at, kind, data) VALUES (?, ?, ?, ?, ?, ?)",
            params![run, step, fence, self.now.wall, kind, data],
        )
    }

    /// Up to `most` of a run's events that come after the one with the id `after`.
    pub fn events(&self, run: &RunRef, after: i64, most: u32, with_logs: bool) -> Result<Vec<Event>> {
        let rows: Vec<(i64, String, u32, String, Vec<u8>)> = self.all(
            "SELECT id, step, fence, kind, data FROM events WHERE run = ? AND id > ? AND (? OR kind <> 'log') ORDER BY id LIMIT ?",
            params![run.seq, after, with_logs, most],
        )?;
        let events = rows.into_iter().map(|(id, step, fence, kind, data)| {
            let kind = match kind.as_str() {
                "log" => Some(EventKind::Log(String::from_utf8_lossy(&data).into())),
                "attempt" => serde_json::from_slice(&data).ok().map(EventKind::Attempt),
                "denial" => serde_json::from_slice(&data).ok().map(EventKind::Denial),
                "would-send" => serde_json::from_slice(&data).ok().map(EventKind::WouldSend),
                _ => None,
            };
            let kind =
                kind.ok_or_else(|| Error::new(Code::Ledger, format!("the stored event {id} is damaged")))?;
            Ok(Event { id, step, fence, kind })
        });
        events.collect()
    }

    pub fn last_event(&self, run: &RunRef) -> Result<i64> {
        self.value("SELECT coalesce(max(id), 0) FROM events WHERE run = ?", [run.seq])
    }
}
