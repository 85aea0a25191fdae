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

#[derive(Debug, Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct RunSummary {
    pub id: String,
    pub namespace: crate::Name,
    pub plan: String,
    pub status: Status,
    pub key: Option<String>,
    pub tags: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub dry_run: bool,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    #[schemars(with = "String")]
    pub updated_at: Timestamp,
}

#[derive(Debug, Serialize, serde::Deserialize, schemars::JsonSchema)]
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
    #[serde(default, skip_serializing_if = "is_default")]
    pub state_file: Option<String>,
}

impl RunView {
    /// Whether it stands still until a person acts.
    pub fn needs_person(&self) -> bool {
        let held = self
            .waiting_on
            .iter()
            .any(|wait| matches!(wait.kind, WaitKind::Pause | WaitKind::Halt | WaitKind::Restore));
        self.run.status.needs_person() || (held && self.run.status == Status::Waiting)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize, schemars::JsonSchema)]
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
    /// No worker that is free has what the step needs.
    Worker,
    /// A restore has parked the run.
    Restore,
}

impl WaitKind {
    /// Whether only an answer to this very run ends it.
    pub fn is_question(self) -> bool {
        matches!(self, Self::Approval | Self::Effect | Self::Divergence | Self::Undo)
    }
}

/// A run, and the questions that it has for a person.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Attention {
    #[serde(flatten)]
    pub run: RunSummary,
    pub inputs: Map<String, Value>,
    pub waiting_on: Vec<Wait>,
}

/// One thing that a run waits for.
#[derive(Debug, Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Wait {
    pub id: String,
    pub kind: WaitKind,
    pub step: Option<String>,
    pub summary: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<Ask>,
    /// What else an approval is for, or the whole of an effect in doubt, line by line.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shown: Vec<String>,
    /// The process that was sending an effect in doubt, if that is frozen and may yet wake. End it before you answer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub live_sender: Option<u32>,
}

#[derive(Debug, Serialize, serde::Deserialize, schemars::JsonSchema)]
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
    #[serde(default, skip_serializing_if = "is_default")]
    pub orphaned: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub undone: bool,
    /// It failed, and the run went on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tolerated: bool,
    /// The rounds before this one, and what the last of them left.
    #[serde(default, skip_serializing_if = "is_default")]
    pub round: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub previous: Option<Value>,
    /// When the attempt that is running began.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub started_at: Option<Timestamp>,
    /// When its timer is due.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub wake_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub progress: Option<Progress>,
    /// The run that did the work, when the result came from the step's key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reused_from: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub metrics: BTreeMap<String, f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub effects: Vec<EffectView>,
    /// In a dry run: each effect that was not sent, line by line.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub would_send: Vec<Vec<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denials: Vec<Denial>,
    #[serde(flatten)]
    pub files: FileReport,
    pub history: Vec<AttemptView>,
}

/// An attempt that has ended. The ledger stores this as it is.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct AttemptView {
    #[schemars(with = "String")]
    pub id: Uuid,
    pub fence: u32,
    pub worker_pid: Option<u32>,
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    #[schemars(with = "String")]
    pub ended_at: Timestamp,
    /// What the step became.
    pub status: Status,
    pub error: Option<Error>,
}

#[derive(Clone, Debug, Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct EffectView {
    pub id: String,
    pub status: EffectStatus,
    pub summary: String,
    pub note: Option<String>,
    pub idempotency_key: Option<String>,
    pub sends: u32,
    #[schemars(with = "String")]
    pub sent_at: Timestamp,
}

/// The little that a live display needs, at a cost that does not grow with the plan.
#[derive(Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Activity {
    pub step: String,
    pub progress: Option<Progress>,
}
