//! What waits for a person's yes: a run's grants, a step with its input, or one exact effect.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::RunRef;
use super::effects::{EffectId, public_id};
use super::leases::Lease;
use super::runs::wrong_state;
use super::slots::{RunRow, RunSeq, Slot, StepKey};
use super::tx::{Json, Tx, params};
use crate::error::{Code, Error, Result};
use crate::model::effect::{Call, decode};
use crate::model::names::Digest;
use crate::model::policy::Ask;
use crate::model::state::{State, Stop};
use crate::model::units::Span;

/// One thing to approve. Its id changes with anything that is shown of it, so a yes cannot reach anything else.
#[derive(Clone, Debug, Serialize)]
pub struct Approval {
    pub id: String,
    pub step: Option<String>,
    /// For a run's grants: who may reach what.
    pub grants: Vec<Ask>,
    /// The scripts, the step's input or the whole effect, line by line.
    pub shown: Vec<String>,
    #[serde(skip)]
    subject: Subject,
}

#[derive(Clone, Debug)]
enum Subject {
    Grants,
    Step(Slot),
    Effect(Slot, EffectId),
}

/// A step's own gate.
#[derive(Serialize, Deserialize)]
struct StepGate {
    /// Of the plan, the round and what is shown.
    binding: String,
    shown: Vec<String>,
    approved_until: Option<i64>,
}

/// The grants that a person approved. They hold for one plan: an edit of any step can change what reaches them.
#[derive(Serialize, Deserialize)]
struct Approved {
    plan: Digest,
    grants: Vec<Ask>,
}

fn short_digest(value: &impl Serialize) -> String {
    format!("{:.16}", Digest::of(serde_json::json!(value).to_string()).hex())
}

impl Tx<'_> {
    /// Refuses a step until a person has approved it with exactly what is `shown`.
    pub fn pass_gate(&self, lease: &Lease, shown: Vec<String>) -> Result<Result<()>> {
        self.may_go_on(lease)?;
        let (gate, round): (Option<Json<StepGate>>, u32) =
            self.one("SELECT gate, round FROM steps WHERE id = ?", [lease.key()])?;
        let binding = short_digest(&(self.run_row(lease.slot.run())?.plan, round, &shown));
        if gate.is_some_and(|Json(gate)| {
            gate.binding == binding && gate.approved_until.is_some_and(|until| self.now.wall < until)
        }) {
            return Ok(Ok(()));
        }
        self.execute(
            "UPDATE steps SET gate = ? WHERE id = ?",
            params![Json(StepGate { binding, shown, approved_until: None }), lease.key()],
        )?;
        Ok(Err(Error::new(Code::ApprovalNeeded, "the step waits for approval")))
    }

    pub fn approvals(&self, run: &RunRef) -> Result<Vec<Approval>> {
        let (row, plan) = (self.run_row(run.seq)?, self.plan_of(run)?);
        if row.state == State::Succeeded {
            return Ok(Vec::new());
        }
        let waiting = self.slots_in(run.seq, State::AwaitingApproval)?;
        if row.asks && !waiting.is_empty() {
            let (Json::<Vec<Ask>>(grants), inputs, files): (_, String, String) =
                self.one("SELECT asks, inputs, files FROM runs WHERE seq = ?", [run.seq])?;
            let id = format!("grants-{}", short_digest(&(&run.id, row.plan, inputs, files, &grants)));
            let asked: HashSet<_> = grants.iter().filter_map(|ask| ask.script).collect();
            let scripts =
                plan.with_code().filter(|(step, _)| step.script.is_some_and(|hash| asked.contains(&hash)));
            let shown = scripts.flat_map(|(step, _)| {
                step.spec
                    .script
                    .iter()
                    .flat_map(|script| script.lines())
                    .map(|line| format!("{} | {line}", step.spec.id))
            });
            return Ok(vec![Approval {
                id,
                step: None,
                shown: shown.collect(),
                grants,
                subject: Subject::Grants,
            }]);
        }
        let mut approvals = Vec::new();
        for slot in waiting {
            let step = slot.label(&plan);
            let approval = |id, shown, subject| Approval {
                id,
                step: Some(step.clone()),
                grants: Vec::new(),
                shown,
                subject,
            };
            let gate: Option<Json<StepGate>> =
                self.value("SELECT gate FROM steps WHERE id = ?", [slot.key])?;
            if let Some(Json(StepGate { binding, shown, approved_until: None })) = gate {
                approvals.push(approval(
                    format!("step-{}", short_digest(&(&run.id, &step, binding))),
                    shown,
                    Subject::Step(slot),
                ));
                continue;
            }
            let held: Vec<(EffectId, Vec<u8>)> = self.all(
                "SELECT id, call FROM effects WHERE journal = ? AND status = 'held' ORDER BY id",
                [self.journal_of(slot.key)?],
            )?;
            for (effect, call) in held {
                approvals.push(approval(
                    public_id(effect),
                    decode::<Call>(&call)?.lines(),
                    Subject::Effect(slot, effect),
                ));
            }
        }
        Ok(approvals)
    }

    /// The approval that a person means. Without an id, that must be beyond doubt.
    pub fn choose_approval(&self, run: &RunRef, chosen: Option<&str>) -> Result<Approval> {
        let mut open = self.approvals(run)?;
        let ids = open
            .iter()
            .take(20)
            .map(|one| format!("`--id {}` ({})", one.id, one.step.as_deref().unwrap_or("the run's grants")));
        let hint =
            format!("see `stepwell show {}`, then pass {}", run.id, ids.collect::<Vec<_>>().join(" or "));
        let edited: bool = self.value("SELECT edited_unapproved FROM runs WHERE seq = ?", [run.seq])?;
        let refuse = |code, message: String| Err(Error::new(code, message).hint(hint.clone()));
        match (chosen, open.iter().position(|one| Some(&*one.id) == chosen)) {
            _ if open.is_empty() => {
                Err(wrong_state(run, self.run_row(run.seq)?.state, "does not wait for approval"))
            }
            (_, Some(position)) => Ok(open.swap_remove(position)),
            (Some(id), None) => refuse(
                Code::NotFound,
                format!("run {} does not wait for `{id}`; it was answered, or has changed", run.id),
            ),
            (None, _) if open.len() > 1 => {
                refuse(Code::Ambiguous, format!("run {} waits for {} approvals", run.id, open.len()))
            }
            (None, _) if edited => {
                refuse(Code::Ambiguous, format!("run {} was edited while it waited for approval", run.id))
            }
            (None, _) => Ok(open.swap_remove(0)),
        }
    }

    /// What is not used within `valid_for` is asked for again.
    pub fn approve(&self, run: &RunRef, approval: &Approval, valid_for: Option<Span>) -> Result<()> {
        let until = valid_for.map(|span| self.now.wall + span.millis());
        self.execute("UPDATE runs SET edited_unapproved = 0 WHERE seq = ?", [run.seq])?;
        match approval.subject {
            Subject::Grants => {
                let row = self.run_row(run.seq)?;
                let grants = [self.approved(&row)?, approval.grants.clone()].concat();
                let earliest = until.into_iter().chain(row.approved_until).min();
                self.execute(
                    "UPDATE runs SET asks = NULL, approved = ?, approved_until = ?, careful = CASE WHEN ? THEN 1 ELSE careful END WHERE seq = ?",
                    params![Json(Approved { plan: row.plan, grants }), earliest, until.is_some(), run.seq],
                )?;
                let row = self.run_row(run.seq)?;
                self.slots_in(run.seq, State::AwaitingApproval)?
                    .into_iter()
                    .try_for_each(|slot| self.put(slot.key, row.ready(slot), 0))?;
                self.settle(run.seq)
            }
            Subject::Step(slot) => {
                let Json::<StepGate>(gate) = self.value("SELECT gate FROM steps WHERE id = ?", [slot.key])?;
                let gate = StepGate { approved_until: until.or(Some(i64::MAX)), ..gate };
                self.execute("UPDATE steps SET gate = ? WHERE id = ?", params![Json(gate), slot.key])?;
                self.requeue(slot.key)
            }
            Subject::Effect(slot, effect) => {
                self.execute(
                    "UPDATE effects SET status = 'approved', approved_until = ? WHERE id = ?",
                    params![until, effect],
                )?;
                self.journal_of(slot.key)?.map_or(Ok(()), |journal| self.wake(journal, None))
            }
        }
    }

    /// Rejecting its grants cancels a run. Rejecting a step or an effect fails that step.
    pub fn reject(&self, run: &RunRef, approval: &Approval) -> Result<()> {
        let rejected = |what| Error::new(Code::Rejected, format!("a person rejected {what}"));
        match approval.subject {
            Subject::Grants => {
                // What was not approved includes any undo.
                self.execute("UPDATE runs SET undoes = 0 WHERE seq = ?", [run.seq])?;
                self.stop(run.seq, Stop::Cancelled, Some(&rejected("the run's grants")))?;
                self.settle(run.seq)
            }
            Subject::Step(slot) => self.end_without_success(slot, rejected("the step").into()),
            Subject::Effect(slot, effect) => {
                self.execute(
                    "UPDATE effects SET status = 'refused', note = 'a person rejected it' WHERE id = ?",
                    [effect],
                )?;
                self.end_without_success(slot, rejected("an effect of the step").into())
            }
        }
    }

    fn approved(&self, run: &RunRow) -> Result<Vec<Ask>> {
        let approved: Option<Json<Approved>> =
            self.value("SELECT approved FROM runs WHERE seq = ?", [run.seq])?;
        let current = approved.map(Json::into_inner).filter(|approved| approved.plan == run.plan);
        Ok(current.map(|approved| approved.grants).unwrap_or_default())
    }

    /// Anyone may retry a run, so a yes outlasts neither a cancellation nor the undoing of what it allowed.
    fn withdraw_spent_approvals(&self, run: &RunRow) -> Result<()> {
        let spent = run.stop == Some(Stop::Cancelled) || self.has_step(run.seq, State::Undone)?;
        if spent && !self.is_undoing(run.seq)? {
            self.execute("UPDATE runs SET approved = NULL WHERE seq = ?", [run.seq])?;
            self.execute(
                "UPDATE steps SET gate = NULL WHERE id BETWEEN ? AND ? AND gate IS NOT NULL",
                StepKey::range(run.seq),
            )?;
            self.execute(
                "UPDATE effects SET status = 'held' WHERE run = ? AND status = 'approved'",
                [run.seq],
            )?;
        }
        Ok(())
    }

    /// Makes a run that is about to go on wait for those of these grants that have no approval which still holds.
    pub(super) fn ask(&self, run: RunSeq, asks: &[Ask]) -> Result<()> {
        let row = self.run_row(run)?;
        self.withdraw_spent_approvals(&row)?;
        let approved = self.approved(&row)?;
        let approved: HashSet<&Ask> = approved.iter().collect();
        let missing: Vec<&Ask> = asks.iter().filter(|ask| !approved.contains(ask)).collect();
        self.execute(
            "UPDATE runs SET asks = ?, approved_until = CASE WHEN NOT ? THEN approved_until END WHERE seq = ?",
            params![(!missing.is_empty()).then_some(Json(&missing)), approved.is_empty(), run],
        )
    }

    pub(super) fn expire_approval(&self, run: RunRow) -> Result<RunRow> {
        if run.approved_until.is_none_or(|until| self.now.wall < until) {
            return Ok(run);
        }
        let Json::<Vec<Ask>>(open) =
            self.value("SELECT coalesce(asks, '[]') FROM runs WHERE seq = ?", [run.seq])?;
        let asks = [self.approved(&run)?, open].concat();
        self.execute(
            "UPDATE runs SET asks = ?, approved = NULL, approved_until = NULL WHERE seq = ?",
            params![Json(asks), run.seq],
        )?;
        self.run_row(run.seq)
    }
}
