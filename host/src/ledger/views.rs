//! Runs as every door shows them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::claims::StepKey;
use super::effects::{JournalId, public_id};
use super::events::{Denial, EventKind, Progress};
use super::files::FileReport;
use super::runs::APPROVAL_ID;
use super::tx::{Json, Tx, row};
use super::{RunRef, WorkerId};
use crate::error::{Error, Result};
use crate::model::effect::EffectStatus;
use crate::model::names::{Digest, ModuleRef, Name};
use crate::model::plan::Step;
use crate::model::policy::Ask;
use crate::model::state::Status;

#[derive(Debug, Serialize)]
pub struct RunSummary {
    pub id: String,
    pub plan: String,
    pub status: Status,
    pub key: Option<String>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Debug, Serialize)]
pub struct RunView {
    #[serde(flatten)]
    pub run: RunSummary,
    pub inputs: Map<String, Value>,
    /// Why it was cancelled, or the error of the first step that stopped it.
    pub error: Option<Error>,
    pub waiting_on: Vec<Wait>,
    pub steps: Vec<StepView>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum WaitKind {
    Approval,
    Effect,
    Divergence,
    Key,
    File,
}

/// One thing that a run waits for.
#[derive(Debug, Serialize)]
pub struct Wait {
    pub id: String,
    pub kind: WaitKind,
    pub step: Option<Name>,
    pub summary: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<Ask>,
}

#[derive(Debug, Serialize)]
pub struct StepView {
    pub id: Name,
    pub status: Status,
    pub attempts: u32,
    pub output: Value,
    pub error: Option<Error>,
    pub module: ModuleRef,
    pub digest: Digest,
    /// The step is running by the ledger, but its worker is dead.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub orphaned: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    /// The run that did the work, when the result came from the step's key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reused_from: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<String, f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub effects: Vec<EffectView>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denials: Vec<Denial>,
    #[serde(flatten)]
    pub files: FileReport,
    pub history: Vec<AttemptView>,
    #[serde(skip)]
    waits_for_file: bool,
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
    pub step: Name,
    pub progress: Option<Progress>,
}

row! {
    struct StepRow {
        key: StepKey,
        status: Option<Status>,
        attempts: u32,
        owner: Option<WorkerId>,
        journal: Option<JournalId>,
        reused_from: Option<String>,
        progress: Option<Json<Progress>>,
        error: Option<Json<Error>>,
        metrics: Option<Json<BTreeMap<String, f64>>>,
        waits_for_file: bool,
        files: Option<Json<FileReport>>,
        output: Option<Json<Value>>,
    }
}

pub(super) fn timestamp(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(millis).unwrap_or_default()
}

fn summary(
    (id, plan, status, key, created, updated): (String, String, Status, Option<String>, i64, i64),
) -> RunSummary {
    RunSummary { id, plan, status, key, created_at: timestamp(created), updated_at: timestamp(updated) }
}

impl Tx<'_> {
    /// The newest runs first.
    pub fn list(&self, namespace: &Name, status: Option<Status>, most: u32) -> Result<Vec<RunSummary>> {
        let rows = self.all(
            "SELECT id, name, status, key, created_at, updated_at FROM runs INDEXED BY runs_by_namespace
             WHERE namespace = ?1 AND (?2 IS NULL OR status = ?2) ORDER BY seq DESC LIMIT ?3",
            params![namespace, status, most],
        )?;
        Ok(rows.into_iter().map(summary).collect())
    }

    /// How many of a run's steps have succeeded.
    pub fn succeeded(&self, run: &RunRef) -> Result<usize> {
        let sql = "SELECT count(*) FROM steps WHERE id BETWEEN ? AND ? AND status = 'succeeded'";
        self.value(sql, StepKey::range(run.seq)).map(|count: u32| count as usize)
    }

    /// A few of a run's running steps.
    pub fn activity(&self, run: &RunRef, most: u32) -> Result<Vec<Activity>> {
        let plan = self.plan_of(run)?;
        let rows: Vec<(StepKey, Option<Json<Progress>>)> = self.all(
            "SELECT id, progress FROM steps WHERE status = 'running' AND status <> 'succeeded' AND run = ? LIMIT ?",
            params![run.seq, most],
        )?;
        let activity = |(key, progress): (StepKey, Option<Json<Progress>>)| Activity {
            step: plan.steps[key.index()].spec.id.clone(),
            progress: progress.map(|Json(progress)| progress),
        };
        Ok(rows.into_iter().map(activity).collect())
    }

    pub fn show(&self, run: &RunRef) -> Result<RunView> {
        let about = summary(self.one(
            "SELECT id, name, status, key, created_at, updated_at FROM runs WHERE seq = ?",
            [run.seq],
        )?);
        let (error, asks, Json(inputs)): (Option<Json<Error>>, Option<Json<Vec<Ask>>>, _) =
            self.one("SELECT error, asks, inputs FROM runs WHERE seq = ?", [run.seq])?;
        let steps = self.steps(run, about.status)?;
        let mut waiting_on: Vec<Wait> = steps.iter().flat_map(waits).collect();
        if let (Status::AwaitingApproval, Some(Json(grants))) = (about.status, asks) {
            let summary =
                format!("approval of {} grant{}", grants.len(), if grants.len() == 1 { "" } else { "s" });
            waiting_on.push(Wait {
                id: APPROVAL_ID.into(),
                kind: WaitKind::Approval,
                step: None,
                summary,
                grants,
            });
        }
        let stopper = steps.iter().find(|step| step.status == about.status && !step.status.is_active());
        let error = (error.map(|Json(error)| error)).or_else(|| {
            stopper.and_then(|step| Some(step.error.clone()?.at(format_args!("step `{}`", step.id))))
        });
        Ok(RunView { run: about, inputs, error, waiting_on, steps })
    }

    fn steps(&self, run: &RunRef, status: Status) -> Result<Vec<StepView>> {
        let plan = self.plan_of(run)?;
        let unreached = match status {
            Status::Failed => Status::Skipped,
            Status::Cancelled => Status::Cancelled,
            _ => Status::Pending,
        };
        let mut steps: Vec<StepView> =
            plan.steps.iter().map(|step| StepView::unreached(step, unreached)).collect();
        let rows: Vec<StepRow> = self.all(
            "SELECT id, nullif(status, 'blocked'), attempts, owner, journal, (SELECT id FROM runs WHERE seq = reused_from),
                    progress, error, metrics, waits_for IS NOT NULL, files, output FROM steps WHERE id BETWEEN ? AND ?",
            StepKey::range(run.seq),
        )?;
        for row in rows {
            let view = &mut steps[row.key.index()];
            view.status = row.status.unwrap_or(unreached);
            view.attempts = row.attempts;
            view.orphaned =
                view.status == Status::Running && row.owner.is_some_and(|owner| !self.is_alive(owner));
            view.reused_from = row.reused_from;
            view.progress = row.progress.map(|Json(progress)| progress);
            view.error = row.error.map(|Json(error)| error);
            view.metrics = row.metrics.map(|Json(metrics)| metrics).unwrap_or_default();
            view.files = row.files.map(|Json(files)| files).unwrap_or_default();
            view.waits_for_file = row.waits_for_file;
            view.output = row.output.map(|Json(output)| output).unwrap_or_default();
            view.effects = row.journal.map(|journal| self.effects(journal)).transpose()?.unwrap_or_default();
        }
        for event in self.events(run, 0, u32::MAX, false)? {
            let Some(view) = plan.positions.get(&event.step).map(|index| &mut steps[*index]) else {
                continue;
            };
            match event.kind {
                EventKind::Attempt(attempt) => view.history.push(*attempt),
                EventKind::Denial(denial) if !view.denials.contains(&denial) => view.denials.push(denial),
                EventKind::Denial(_) | EventKind::Log(_) => {}
            }
        }
        Ok(steps)
    }

    /// In the order in which the guest asked for them.
    fn effects(&self, journal: JournalId) -> Result<Vec<EffectView>> {
        let rows = self.all(
            "SELECT id, status, summary, note, key_value, sends, sent_at FROM effects WHERE journal = ?
             ORDER BY min(id) OVER (PARTITION BY attempt), segment",
            [journal],
        )?;
        let view = |(id, status, summary, note, idempotency_key, sends, sent_at)| EffectView {
            id: public_id(id),
            status,
            summary,
            note,
            idempotency_key,
            sends,
            sent_at: timestamp(sent_at),
        };
        Ok(rows.into_iter().map(view).collect())
    }
}

impl StepView {
    fn unreached(step: &Step, status: Status) -> Self {
        Self {
            id: step.spec.id.clone(),
            status,
            attempts: 0,
            output: Value::Null,
            error: None,
            module: step.spec.module.clone(),
            digest: step.module.digest,
            orphaned: false,
            progress: None,
            reused_from: None,
            metrics: BTreeMap::new(),
            effects: Vec::new(),
            denials: Vec::new(),
            files: FileReport::default(),
            history: Vec::new(),
            waits_for_file: false,
        }
    }
}

fn waits(step: &StepView) -> Vec<Wait> {
    let wait = |id: String, kind, summary: &str| Wait {
        id,
        kind,
        step: Some(step.id.clone()),
        summary: summary.into(),
        grants: Vec::new(),
    };
    match step.status {
        Status::InDoubt => (step.effects.iter().filter(|effect| effect.status == EffectStatus::Unknown))
            .map(|effect| wait(effect.id.clone(), WaitKind::Effect, &effect.summary))
            .collect(),
        Status::Diverged => vec![wait(
            format!("divergence-{}", step.id),
            WaitKind::Divergence,
            step.error.as_ref().and_then(|error| error.message.lines().next()).unwrap_or_default(),
        )],
        Status::Waiting if step.waits_for_file => {
            vec![wait(format!("file-{}", step.id), WaitKind::File, "another step is changing the same file")]
        }
        Status::Waiting => vec![wait(
            format!("key-{}", step.id),
            WaitKind::Key,
            "another step is working under the same key",
        )],
        _ => Vec::new(),
    }
}
