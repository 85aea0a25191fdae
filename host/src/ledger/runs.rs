//! Finding a run, and a step in it.

use std::sync::Arc;

use super::WorkerId;
use super::slots::{RunSeq, Slot};
use super::tx::{Tx, params};
use crate::error::{Code, Error, Result};
use crate::model::names::{Name, did_you_mean};
use crate::model::plan::Plan;
use crate::model::state::{State, Status};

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
            "SELECT seq, id FROM runs WHERE id >= ?1 AND id < ?1 || 'g' AND ?1 <> '' AND +namespace = ?2 AND deleted IS NULL ORDER BY id LIMIT 5",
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
        let missing = || {
            Error::new(Code::NotFound, format!("there is no run `{prefix}`"))
                .hint("`stepwell list` shows the runs")
        };
        found.pop().map(|(seq, id)| RunRef { seq, id }).ok_or_else(missing)
    }

    pub fn plan_of(&self, run: &RunRef) -> Result<Arc<Plan>> {
        let row = self.run_row(run.seq)?;
        if row.deleted {
            Err(Error::new(Code::NotFound, format!("run {} was deleted", run.id)))
        } else {
            self.plan(row.plan)
        }
    }

    pub fn status(&self, run: &RunRef) -> Result<Status> {
        Ok(self.run_row(run.seq)?.state.status())
    }

    /// Whether it moves on without a person.
    pub fn is_active(&self, run: &RunRef) -> Result<bool> {
        Ok(self.run_row(run.seq)?.state.is_active())
    }

    /// Whether showing it takes so little that it is not worth another thread.
    pub fn is_small(&self, run: &RunRef) -> Result<bool> {
        let plan = self.plan_of(run)?;
        Ok(plan.steps.len() <= 32
            && plan.steps.iter().all(|step| step.spec.for_each.is_none() && step.spec.rounds().is_none()))
    }

    /// Changes when the run stops being active, also in this transaction.
    pub fn watch(&self, run: &RunRef) -> super::Rest {
        self.shared.signals.at_rest(run)
    }

    pub fn require_step(&self, run: &RunRef, label: &str) -> Result<()> {
        self.find_step(run, label).map(drop)
    }

    /// Finds `pay`, `pay[17]` or either with `.undo`. A step of the plan itself need not have a row yet.
    pub(super) fn find_step(&self, run: &RunRef, label: &str) -> Result<Slot> {
        let plan = self.plan_of(run)?;
        let (rest, undo) = label.strip_suffix(".undo").map_or((label, false), |rest| (rest, true));
        let indexed = rest
            .strip_suffix(']')
            .and_then(|rest| rest.split_once('['))
            .and_then(|(id, item)| Some((id, item.parse::<u32>().ok()?)));
        let (id, item) = indexed.map_or((rest, None), |(id, item)| (id, Some(item)));
        let slot = match (plan.positions.get(id), item, undo) {
            (None, ..) => None,
            (Some(node), None, false) => Some(Slot::of_node(run.seq, *node)),
            (Some(node), _, false) => self.optional(
                "SELECT id, node, item, undoes FROM steps WHERE run = ? AND node = ? AND item = ? AND undoes IS NULL",
                params![run.seq, *node as u32, item],
            )?,
            (Some(node), _, true) => self.optional(
                "SELECT id, node, item, undoes FROM steps WHERE run = ? AND node = ? AND item IS NOT DISTINCT FROM ? AND undoes IS NOT NULL",
                params![run.seq, *node as u32, item],
            )?,
        };
        slot.ok_or_else(|| Error {
            hint: did_you_mean(id, plan.written().iter().map(|step| &*step.spec.id))
                .filter(|_| !plan.positions.contains_key(id)),
            ..Error::new(Code::NotFound, format!("run {} has no step `{label}`", run.id))
        })
    }

    /// Names the worker that is to report a run's success, or none once it has.
    pub fn set_caller(&self, run: &RunRef, caller: Option<WorkerId>) -> Result<()> {
        self.execute("UPDATE runs SET caller = ? WHERE seq = ?", params![caller, run.seq])
    }
}

pub(super) fn wrong_state(run: &RunRef, state: State, why: &str) -> Error {
    Error::new(Code::WrongState, format!("run {} is {}, and {why}", run.id, state.status()))
        .hint(format!("`stepwell show {}` says where it stands", run.id))
}
