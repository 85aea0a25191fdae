//! What waits for a person's yes: a run's grants, a step with its input, or one exact effect.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::RunRef;
use super::effects::{EffectId, public_id};
use super::leases::Lease;
use super::runs::wrong_state;
use super::slots::{RunRow, RunSeq, Slot};
use super::tx::{Json, Tx};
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
    shown: Vec<String>,
    approved_until: Option<i64>,
}

fn short_digest(value: &impl Serialize) -> String {
    format!("{:.16}", Digest::of(serde_json::json!(value).to_string()).hex())
}

impl Tx<'_> {
    /// Refuses a step until a person has approved it with exactly what is `shown`.
    pub fn pass_gate(&self, lease: &Lease, shown: Vec<String>) -> Result<Result<()>> {
        self.may_go_on(lease)?;
        let gate: Option<Json<StepGate>> =
            self.value("SELECT gate FROM steps WHERE id = ?", [lease.key()])?;
        if gate.is_some_and(|Json(gate)| {
            gate.shown == shown && gate.approved_until.is_some_and(|until| self.now.wall < until)
        }) {
            return Ok(Ok(()));
        }
        self.execute(
            "UPDATE steps SET gate = ? WHERE id = ?",
            params![Json(StepGate { shown, approved_until: None }), lease.key()],
        )?;
        Ok(Err(Error::new(Code::ApprovalNeeded, "the step waits for approval")))
    }

    pub fn approvals(&self, run: &RunRef) -> Result<Vec<Approval>> {
        let (row, plan) = (self.run_row(run.seq)?, self.plan_of(run)?);
        let waiting = self.slots_in(run.seq, State::AwaitingApproval)?;
        if row.asks && !waiting.is_empty() {
            let (Json::<Vec<Ask>>(grants), inputs, files): (_, String, String) =
                self.one("SELECT asks, inputs, files FROM runs WHERE seq = ?", [run.seq])?;
            let id = format!("grants-{}", short_digest(&(&run.id, row.plan, inputs, files, &grants)));
            let asked: std::collections::HashSet<_> = grants.iter().filter_map(|ask| ask.script).collect();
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
            if let Some(Json(StepGate { shown, approved_until: None })) = gate {
                approvals.push(approval(
                    format!("step-{}", short_digest(&(&run.id, &step, &shown))),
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
                let approved = [self.approved(run.seq)?, approval.grants.clone()].concat();
                self.execute(
                    "UPDATE runs SET asks = NULL, approved = ?1, approved_until = coalesce(min(?2, approved_until), ?2, approved_until),
                     careful = careful OR ?2 IS NOT NULL WHERE seq = ?3",
                    params![Json(approved), until, run.seq],
                )?;
                let row = self.run_row(run.seq)?;
                self.slots_in(run.seq, State::AwaitingApproval)?
                    .into_iter()
                    .try_for_each(|slot| self.put(slot.key, row.ready(slot), 0))?;
                self.settle(run.seq)
            }
            Subject::Step(slot) => {
                let gate =
                    StepGate { shown: approval.shown.clone(), approved_until: until.or(Some(i64::MAX)) };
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

    fn approved(&self, run: RunSeq) -> Result<Vec<Ask>> {
        self.value("SELECT coalesce(approved, '[]') FROM runs WHERE seq = ?", [run])
            .map(|Json(approved)| approved)
    }

    /// Makes a run wait for those of these grants that nobody has approved for it yet.
    pub(super) fn ask(&self, run: RunSeq, asks: &[Ask]) -> Result<()> {
        let approved = self.approved(run)?;
        let approved: std::collections::HashSet<&Ask> = approved.iter().collect();
        let missing: Vec<&Ask> = asks.iter().filter(|ask| !approved.contains(ask)).collect();
        self.execute(
            "UPDATE runs SET asks = ? WHERE seq = ?",
            params![(!missing.is_empty()).then_some(Json(&missing)), run],
        )
        .map(drop)
    }

    pub(super) fn expire_approval(&self, run: RunRow) -> Result<RunRow> {
        if run.approved_until.is_none_or(|until| self.now.wall < until) {
            return Ok(run);
        }
        let Json::<Vec<Ask>>(open) =
            self.value("SELECT coalesce(asks, '[]') FROM runs WHERE seq = ?", [run.seq])?;
        let asks = [self.approved(run.seq)?, open].concat();
        self.execute(
            "UPDATE runs SET asks = ?, approved = NULL, approved_until = NULL WHERE seq = ?",
            params![Json(asks), run.seq],
        )?;
        self.run_row(run.seq)
    }
}
