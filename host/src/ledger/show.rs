//! Reading the views of runs.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use super::effects::{JournalId, public_id};
use super::events::{EventKind, Progress};
use super::files::FileReport;
use super::placement::ASIDE;
use super::slots::{RunRow, RunSeq, Slot, StepKey};
use super::tx::{Json, Tx, params, row};
use super::views::{
    Activity, Attention, EffectView, RunSummary, RunView, StepView, Wait, WaitKind, timestamp,
};
use super::{RunRef, WorkerId};
use crate::error::{Code, Error, Result};
use crate::model::effect::{Call, decode};
use crate::model::names::Name;
use crate::model::plan::Plan;
use crate::model::state::{State, Status};

row! {
    #[derive(Default)]
    struct StepRow {
        key: Option<StepKey>,
        node: u32,
        item: Option<u32>,
        undoes: Option<StepKey>,
        state: Option<State>,
        attempts: u32,
        owner: Option<WorkerId>,
        round: u32,
        started_at: Option<i64>,
        wake_at: Option<i64>,
        waits_for_file: bool,
is_aside: bool,
        journal: Option<JournalId>,
        retired: Option<Json<Vec<JournalId>>>,
        reused_from: Option<String>,
        progress: Option<Json<Progress>>,
        error: Option<Json<Error>>,
        metrics: Option<Json<BTreeMap<String, f64>>>,
        files: Option<Json<FileReport>>,
        previous: Option<Json<Value>>,
        output: Option<Json<Value>>,
    }
}

impl StepRow {
    fn journals(&self) -> impl Iterator<Item = JournalId> {
        self.retired.iter().flat_map(|Json(retired)| retired).copied().chain(self.journal)
    }
}

impl Tx<'_> {
    pub fn summary(&self, run: &RunRef) -> Result<RunSummary> {
        self.summaries(&[run.seq]).map(|mut one| one.remove(0))
    }

    pub(super) fn summaries(&self, runs: &[RunSeq]) -> Result<Vec<RunSummary>> {
        let rows = self.one_of_each(
            "SELECT id, namespace, name, status, key, tags, dry, created_at, updated_at FROM runs WHERE seq = ?",
            runs,
        )?;
        let summary = |(id, namespace, plan, state, key, Json(tags), dry_run, created, updated)| RunSummary {
            id,
            namespace,
            plan,
            status: State::status(state),
            key,
            tags,
            dry_run,
            created_at: timestamp(created),
            updated_at: timestamp(updated),
        };
        Ok(rows.into_iter().map(summary).collect())
    }

    /// How many of a run's steps and items are done, and how many are known.
    pub fn tally(&self, run: &RunRef) -> Result<(usize, usize)> {
        let (done, extra): (u32, u32) = self.one(
            "SELECT count(*) FILTER (WHERE status IN ('succeeded', 'skipped', 'tolerated', 'undone')), count(coalesce(item, undoes))
             FROM steps WHERE id BETWEEN ? AND ?",
            StepKey::range(run.seq),
        )?;
        Ok((done as usize, self.plan_of(run)?.steps.len() + extra as usize))
    }

    /// A few of the steps that are running or asleep.
    pub fn activity(&self, run: &RunRef, most: u32) -> Result<Vec<Activity>> {
        let plan = self.plan_of(run)?;
        let rows: Vec<(StepKey, Option<Json<Progress>>)> = self.all(
            "SELECT id, progress FROM steps WHERE status IN ('running', 'sleeping') AND status <> 'succeeded' AND run = ? LIMIT ?",
            params![run.seq, most],
        )?;
        rows.into_iter()
            .map(|(key, progress)| {
                Ok(Activity { step: self.slot(key)?.label(&plan), progress: progress.map(Json::into_inner) })
            })
            .collect()
    }

    pub fn show(&self, run: &RunRef) -> Result<RunView> {
        let (plan, row, about) = (self.plan_of(run)?, self.run_row(run.seq)?, self.summary(run)?);
        let (stopped, Json(inputs)): (Option<Json<Error>>, _) =
            self.one("SELECT error, inputs FROM runs WHERE seq = ?", [run.seq])?;
        let mut waiting_on = self.approval_waits(run)?;
        let mut steps = self.steps(&row, &plan, &mut waiting_on)?;
        self.add_events(run, &mut steps)?;
        // The plan's output is shown as a step only if it went wrong.
        let output = steps
            .pop_if(|last| last.id == *Name::of_output() && last.error.is_none())
            .map(|last| last.output)
            .unwrap_or_default();

        let own_error = |step: &StepView| Some(step.error.clone()?.at(format_args!("step `{}`", step.id)));
        let failed_undo = steps
            .iter()
            .find(|step| step.id.ends_with(".undo") && step.status == Status::Failed)
            .and_then(own_error);
        let failed_undo = failed_undo
            .map(|error| Error { code: Code::UndoFailed, ..error.at("the run is only partly undone") });
        let stopper = steps.iter().find(|step| {
            step.status == about.status && !step.tolerated && !step.status.is_active() && step.error.is_some()
        });
        let error = failed_undo
            .or(stopped.map(Json::into_inner))
            .or(stopper.filter(|_| row.state != State::Succeeded).and_then(own_error));
        let follows_file = plan.steps.iter().any(|step| step.spec.agent.is_some());
        let state_file = plan.head.description.clone().filter(|_| follows_file);
        Ok(RunView { run: about, inputs, output, error, waiting_on, steps, state_file })
    }

    pub fn attention(&self, run: &RunRef) -> Result<Attention> {
        let RunView { run, inputs, mut waiting_on, .. } = self.show(run)?;
        waiting_on.retain(|wait| wait.kind.is_question());
        Ok(Attention { run, inputs, waiting_on })
    }

    fn approval_waits(&self, run: &RunRef) -> Result<Vec<Wait>> {
        let waits = self.approvals(run)?.into_iter().map(|approval| {
            let summary = match approval.step {
                Some(_) => format!("{:.300}", approval.shown.first().map_or("", String::as_str)),
                None => "approval of the run's grants".into(),
            };
            Wait {
                id: approval.id,
                kind: WaitKind::Approval,
                step: approval.step,
                summary,
                grants: approval.grants,
                shown: approval.shown,
                live_sender: None,
            }
        });
        Ok(waits.collect())
    }

    fn steps(&self, run: &RunRow, plan: &Plan, waits: &mut Vec<Wait>) -> Result<Vec<StepView>> {
        let [first, last] = StepKey::range(run.seq);
        let mut rows: Vec<StepRow> = self.all(
            "SELECT id, node, item, undoes, coalesce(kept, status), attempts, owner, round, started_at, wake_at, waits_for IS NOT NULL,
 need IS NOT NULL AND due > ?3, journal, retired,
                    (SELECT id FROM runs WHERE seq = reused_from), progress, error, metrics, files, previous, output FROM steps WHERE id BETWEEN ?1 AND ?2", params![first, last, ASIDE / 2],
        )?;
        let reached: HashSet<u32> = rows.iter().map(|row| row.node).collect();
        rows.extend(
            (0..plan.steps.len() as u32)
                .filter(|node| !reached.contains(node))
                .map(|node| StepRow { node, ..StepRow::default() }),
        );
        rows.sort_by_key(|row| (row.node, row.undoes.is_some(), row.item));
        let effects = self.effects(rows.iter().flat_map(StepRow::journals).collect())?;
        let mut views = Vec::with_capacity(rows.len());
        for row in rows {
            let slot = Slot {
                key: row.key.unwrap_or(StepKey::new(run.seq, row.node as usize)),
                node: row.node,
                item: row.item,
                undoes: row.undoes,
            };
            let (state, waits_for_file) = (row.state.unwrap_or(State::Blocked), row.waits_for_file);
            let (journal, is_aside) = (row.journal, row.is_aside);
            let effects = row.journals().flat_map(|journal| effects[&journal].clone()).collect();
            let view = StepView { effects, ..self.step(run, plan, slot, state, row)? };
            let wait = |kind, name: &str, summary: String| Wait {
                id: format!("{name}-{}", view.id),
                kind,
                step: Some(view.id.clone()),
                summary,
                grants: Vec::new(),
                shown: Vec::new(),
                live_sender: None,
            };
            let cause = || {
                view.error
                    .as_ref()
                    .and_then(|error| error.message.lines().next())
                    .unwrap_or_default()
                    .to_owned()
            };
            for effect in self.unknown(journal.filter(|_| state == State::InDoubt))? {
                let call: Vec<u8> = self.value("SELECT call FROM effects WHERE id = ?", [effect.id])?;
                let (id, shown) = (public_id(effect.id), decode::<Call>(&call)?.lines());
                waits.push(Wait {
                    id,
                    shown,
                    live_sender: self.live_sender(&effect)?,
                    ..wait(WaitKind::Effect, "", effect.summary)
                });
            }
            waits.extend(match (state, &slot.step(plan).spec.wait_for) {
                (State::Pending, _) if is_aside => {
                    Some(wait(WaitKind::Worker, "worker", self.need_in_words(slot.key)?))
                }
                (State::Paused, _) if run.parked => Some(wait(
                    WaitKind::Restore,
                    "restore",
                    "it was restored from a backup, and may have gone further since that was made".into(),
                )),
                (State::Diverged, _) => Some(Wait {
                    id: self.divergence_id(slot.key, &view.id)?,
                    ..wait(WaitKind::Divergence, "", cause())
                }),
                (State::Failed, _) if slot.undoes.is_some() => Some(wait(WaitKind::Undo, "undo", cause())),
                (State::Waiting, _) if waits_for_file => {
                    Some(wait(WaitKind::File, "file", "another step is changing the same file".into()))
                }
                (State::Waiting, _) => {
                    Some(wait(WaitKind::Key, "key", "another step is working under the same key".into()))
                }
                (State::Sleeping, Some(name)) => Some(Wait {
                    id: name.to_string(),
                    ..wait(WaitKind::Signal, "", format!("the signal `{name}`"))
                }),
                (State::Sleeping, None) => {
                    Some(wait(WaitKind::Timer, "timer", format!("{:.0}", view.wake_at.unwrap_or_default())))
                }
                (State::Paused, _) if run.paused => {
                    Some(wait(WaitKind::Pause, "pause", "the run is paused".into()))
                }
                (State::Paused, _) => Some(wait(WaitKind::Halt, "halt", "the operator has halted it".into())),
                _ => None,
            });
            views.push(view);
        }
        Ok(views)
    }

    fn step(&self, run: &RunRow, plan: &Plan, slot: Slot, state: State, row: StepRow) -> Result<StepView> {
        let status = match (state, run.state) {
            (State::Blocked | State::Queued, State::Failed) => Status::Skipped,
            (State::Blocked | State::Queued, State::Cancelled) => Status::Cancelled,
            (State::Expanded, run) if run != State::Running => run.status(),
            _ => state.status(),
        };

        Ok(StepView {
            id: slot.label(plan),
            status,
            attempts: row.attempts,
            output: row.output.map(Json::into_inner).unwrap_or_default(),
            error: row.error.map(Json::into_inner),
            module: slot.step(plan).spec.module.clone(),
            digest: slot.step(plan).digest(),
            orphaned: state == State::Running
                && row.owner.map(|owner| self.is_alive(owner)).transpose()? == Some(false),
            undone: state == State::Undone,
            tolerated: state == State::Tolerated,
            round: row.round,
            previous: row.previous.map(Json::into_inner).filter(|_| slot.undoes.is_none()),
            started_at: row.started_at.filter(|_| state == State::Running).map(timestamp),
            wake_at: row.wake_at.filter(|_| state == State::Sleeping).map(timestamp),
            progress: row.progress.map(Json::into_inner),
            reused_from: row.reused_from,
            metrics: row.metrics.map(Json::into_inner).unwrap_or_default(),
            effects: Vec::new(),
            would_send: Vec::new(),
            denials: Vec::new(),
            files: row.files.map(Json::into_inner).unwrap_or_default(),
            history: Vec::new(),
        })
    }

    fn add_events(&self, run: &RunRef, steps: &mut [StepView]) -> Result<()> {
        let positions: HashMap<String, usize> =
            steps.iter().enumerate().map(|(at, step)| (step.id.clone(), at)).collect();
        for event in self.events(run, 0, u32::MAX, false)? {
            let Some(view) = positions.get(&event.step).map(|at| &mut steps[*at]) else { continue };
            match event.kind {
                EventKind::Attempt(attempt) => view.history.push(*attempt),
                EventKind::Denial(denial) if !view.denials.contains(&denial) => view.denials.push(denial),
                EventKind::WouldSend(lines) => view.would_send.push(lines),
                EventKind::Denial(_) | EventKind::Log(_) => {}
            }
        }
        Ok(())
    }

    /// In the order in which the guest asked for them.
    fn effects(&self, journals: Vec<JournalId>) -> Result<HashMap<JournalId, Vec<EffectView>>> {
        let rows = self.all_of_each(
            "SELECT id, status, summary, note, key_value, sends, sent_at FROM effects WHERE journal = ?
             ORDER BY min(id) OVER (PARTITION BY attempt), segment",
            &journals,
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
        Ok(journals
            .into_iter()
            .zip(rows.into_iter().map(|rows| rows.into_iter().map(view).collect()))
            .collect())
    }
}
