//! Runs as every door shows them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::events::{Denial, Progress};
use super::files::FileReport;
use crate::error::Error;
use crate::model::effect::EffectStatus;
use crate::model::names::{Digest, ModuleRef};
use crate::model::policy::Ask;
use crate::model::state::Status;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub(super) fn timestamp(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(millis).unwrap_or_default()
}

#[derive(Debug, Serialize)]
pub struct RunSummary {
    pub id: String,
    pub plan: String,
    pub status: Status,
    pub key: Option<String>,
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub dry_run: bool,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Debug, Serialize)]
pub struct RunView {
    #[serde(flatten)]
    pub run: RunSummary,
    pub inputs: Map<String, Value>,
    /// The plan's own `output`, once the run has succeeded.
    pub output: Value,
    /// Why it was stopped, or the error of the first step that stopped it. An undo that failed comes before both.
    pub error: Option<Error>,
    pub waiting_on: Vec<Wait>,
    /// Each step of the plan, followed by its items and its undos.
    pub steps: Vec<StepView>,
    /// The sequencer's file, for a run that `check` drives.
    #[serde(skip_serializing_if = "is_default")]
    pub state_file: Option<String>,
}

impl RunView {
    /// Whether it stands still until a person acts.
    pub fn needs_person(&self) -> bool {
        let held = self.waiting_on.iter().any(|wait| matches!(wait.kind, WaitKind::Pause | WaitKind::Halt));
        self.run.status.needs_person() || (held && self.run.status == Status::Waiting)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum WaitKind {
    Approval,
    Effect,
    Divergence,
    Key,
    File,
    Timer,
    Signal,
    Pause,
    Halt,
    /// An undo has failed.
    Undo,
}

/// One thing that a run waits for.
#[derive(Debug, Serialize)]
pub struct Wait {
    pub id: String,
    pub kind: WaitKind,
    pub step: Option<String>,
    pub summary: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<Ask>,
    /// What else an approval is for, line by line.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shown: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct StepView {
    /// Such as `pay`, `pay[17]` or `pay.undo`.
    pub id: String,
    pub status: Status,
    pub attempts: u32,
    pub output: Value,
    pub error: Option<Error>,
    pub module: Option<ModuleRef>,
    pub digest: Option<Digest>,
    /// The step is running by the ledger, but its worker is dead.
    #[serde(skip_serializing_if = "is_default")]
    pub orphaned: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub undone: bool,
    /// It failed, and the run went on.
    #[serde(skip_serializing_if = "is_default")]
    pub tolerated: bool,
    /// The rounds before this one, and what the last of them left.
    #[serde(skip_serializing_if = "is_default")]
    pub round: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub previous: Option<Value>,
    /// When its timer is due.
    #[serde(skip_serializing_if = "is_default")]
    pub wake_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub progress: Option<Progress>,
    /// The run that did the work, when the result came from the step's key.
    #[serde(skip_serializing_if = "is_default")]
    pub reused_from: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub metrics: BTreeMap<String, f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub effects: Vec<EffectView>,
    /// In a dry run: each effect that was not sent, line by line.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub would_send: Vec<Vec<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denials: Vec<Denial>,
    #[serde(flatten)]
    pub files: FileReport,
    pub history: Vec<AttemptView>,
}

/// An attempt that has ended. The ledger stores this as it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AttemptView {
    pub id: Uuid,
    pub fence: u32,
    pub worker_pid: Option<u32>,
    pub started_at: Timestamp,
    pub ended_at: Timestamp,
    /// What the step became.
    pub status: Status,
    pub error: Option<Error>,
}

#[derive(Debug, Serialize)]
pub struct EffectView {
    pub id: String,
    pub status: EffectStatus,
    pub summary: String,
    pub note: Option<String>,
    pub idempotency_key: Option<String>,
    pub sends: u32,
    pub sent_at: Timestamp,
}

/// The little that a live display needs, at a cost that does not grow with the plan.
#[derive(Debug)]
pub struct Activity {
    pub step: String,
    pub progress: Option<Progress>,
}
