//! Finding a run, and what a person can do to it.

use std::sync::Arc;

use rusqlite::params;

use super::WorkerId;
use super::claims::StepKey;
use super::tx::{Json, Tx};
use crate::error::{Code, Error, Result};
use crate::model::names::{Name, did_you_mean};
use crate::model::plan::Plan;
use crate::model::policy::Ask;
use crate::model::state::Status;

pub(super) type RunSeq = i64;

/// What `waiting_on` and `--id` call a run's approval.
pub(super) const APPROVAL_ID: &str = "grants";

/// A run that is known to exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunRef {
    pub(super) seq: RunSeq,
    pub id: String,
}

impl Tx<'_> {
    pub fn find_run(&self, namespace: &Name, prefix: &str) -> Result<RunRef> {
        let from = prefix.trim().to_ascii_lowercase();
        let mut found: Vec<(RunSeq, String)> = self.all(
            "SELECT seq, id FROM runs WHERE id >= ?1 AND id < ?1 || 'g' AND ?1 <> '' AND +namespace = ?2 ORDER BY id LIMIT 5",
            params![from, namespace],
        )?;
        if found.len() > 1 {
            let ids: Vec<&str> = found.iter().map(|(_, id)| id.as_str()).collect();
            return Err(Error::new(
                Code::Ambiguous,
                format!("several runs start with `{prefix}`: {}", ids.join(", ")),
            )
            .hint("type more of the id"));
        }
        let (seq, id) = found.pop().ok_or_else(|| {
            Error::new(Code::NotFound, format!("there is no run `{prefix}`"))
                .hint("`stepwell list` shows the runs")
        })?;
        Ok(RunRef { seq, id })
    }

    pub fn plan_of(&self, run: &RunRef) -> Result<Arc<Plan>> {
        self.plan(self.value("SELECT plan FROM runs WHERE seq = ?", [run.seq])?)
    }

    pub fn status(&self, run: &RunRef) -> Result<Status> {
        self.run_status(run.seq)
    }

    pub fn require_step(&self, run: &RunRef, step: &str) -> Result<()> {
        self.find_step(run, step).map(drop)
    }

    pub(super) fn find_step(&self, run: &RunRef, step: &str) -> Result<StepKey> {
        let plan = self.plan_of(run)?;
        let index = plan.positions.get(step).ok_or_else(|| Error {
            hint: did_you_mean(step, plan.steps.iter().map(|step| &*step.spec.id)),
            ..Error::new(Code::NotFound, format!("run {} has no step `{step}`", run.id))
        })?;
        Ok(StepKey::new(run.seq, *index))
    }

    /// Answers a run's request for approval. If `shown` is given, it must still be what the run asks.
    pub fn answer_approval(
        &self,
        run: &RunRef,
        chosen: Option<&str>,
        shown: Option<&[Ask]>,
        approve: bool,
    ) -> Result<()> {
        let status = self.run_status(run.seq)?;
        if status != Status::AwaitingApproval {
            return Err(wrong_state(run, status, "does not wait for approval"));
        }
        if let Some(id) = chosen.filter(|id| *id != APPROVAL_ID) {
            return Err(Error::new(
                Code::NotFound,
                format!("run {} waits for `{APPROVAL_ID}`, not for `{id}`", run.id),
            ));
        }
        let Json::<Vec<Ask>>(asks) = self.value("SELECT asks FROM runs WHERE seq = ?", [run.seq])?;
        if shown.is_some_and(|shown| shown != asks) {
            return Err(wrong_state(run, status, "was edited after its grants were shown"));
        }
        if !approve {
            return self.cancel(run, Error::new(Code::Rejected, "the run's grants were rejected"));
        }
        let approved = [self.approved(run)?, asks].concat();
        self.execute("UPDATE runs SET approved = ? WHERE seq = ?", params![Json(approved), run.seq])?;
        self.queue(run, &[], &[Status::AwaitingApproval])
    }

    fn approved(&self, run: &RunRef) -> Result<Vec<Ask>> {
        self.value("SELECT coalesce(approved, '[]') FROM runs WHERE seq = ?", [run.seq])
            .map(|Json(approved)| approved)
    }

    /// Starts no further attempt. Those that are running stop when their worker next looks.
    pub fn cancel(&self, run: &RunRef, why: Error) -> Result<()> {
        match self.run_status(run.seq)? {
            Status::Cancelled => return self.recover(),
            status @ (Status::Succeeded | Status::Failed) => {
                return Err(wrong_state(run, status, "has ended already"));
            }
            _ => {}
        }
        self.execute(
            "UPDATE runs SET status = 'cancelled', error = ?, updated_at = ? WHERE seq = ?",
            params![Json(&why), self.now.wall, run.seq],
        )?;
        self.recover()?;
        let waiting: Vec<StepKey> = self.column(
            "SELECT id FROM steps WHERE status IN ('awaiting-approval', 'pending', 'waiting') AND status <> 'succeeded' AND run = ?",
            [run.seq],
        )?;
        waiting.into_iter().try_for_each(|step| self.end_without_success(step, why.clone().into()))?;
        self.settle(run.seq)
    }

    /// Queues every step that stopped, with a fresh budget. `asks` is what the policy leaves to a person now.
    pub fn retry(&self, run: &RunRef, asks: &[Ask]) -> Result<()> {
        self.recover()?;
        let status = self.run_status(run.seq)?;
        if status == Status::Succeeded {
            return Err(Error::new(
                Code::WrongState,
                format!("run {} has succeeded, so there is nothing to retry", run.id),
            )
            .hint("`stepwell run PLAN` does it all again"));
        }
        let resendable: Vec<StepKey> = self.column(
            "SELECT id FROM steps WHERE status = 'in-doubt' AND status <> 'succeeded' AND run = ?",
            [run.seq],
        )?;
        for step in resendable {
            if self.may_resend(step)? {
                self.execute("UPDATE steps SET status = 'failed' WHERE id = ?", [step])?;
            }
        }
        if status.is_active()
            && !self.has_step(run.seq, Status::Failed)?
            && !self.has_step(run.seq, Status::Diverged)?
        {
            return Ok(());
        }
        self.queue(
            run,
            asks,
            &[Status::Failed, Status::Diverged, Status::Cancelled, Status::AwaitingApproval],
        )
    }

    /// Makes the steps that have one of these statuses pending, or holds the run for an approval that is missing.
    pub(super) fn queue(&self, run: &RunRef, asks: &[Ask], statuses: &[Status]) -> Result<()> {
        let approved = self.approved(run)?;
        let approved: std::collections::HashSet<&Ask> = approved.iter().collect();
        let missing: Vec<&Ask> = asks.iter().filter(|ask| !approved.contains(ask)).collect();
        let ready = if missing.is_empty() { Status::Pending } else { Status::AwaitingApproval };
        for status in statuses {
            self.execute(
                "UPDATE steps INDEXED BY steps_open SET status = ?1, failures = 0, due = ?2, queued = ?2
                 WHERE status = +?3 AND status <> 'succeeded' AND run = ?4",
                params![ready, self.now.steady, status, run.seq],
            )?;
        }
        self.execute(
            "UPDATE runs SET status = ?, error = NULL, asks = ?, updated_at = ? WHERE seq = ?",
            params![ready, (!missing.is_empty()).then_some(Json(&missing)), self.now.wall, run.seq],
        )?;
        self.news.borrow_mut().queued = true;
        self.settle(run.seq)
    }

    /// Names the worker that is to report a run's success, or none once it has.
    pub fn set_caller(&self, run: &RunRef, caller: Option<WorkerId>) -> Result<()> {
        self.execute("UPDATE runs SET caller = ? WHERE seq = ?", params![caller, run.seq]).map(drop)
    }
}

pub(super) fn wrong_state(run: &RunRef, status: Status, why: &str) -> Error {
    Error::new(Code::WrongState, format!("run {} is {status}, and {why}", run.id))
        .hint(format!("`stepwell show {}` says where it stands", run.id))
}
