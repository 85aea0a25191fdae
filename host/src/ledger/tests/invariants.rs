//! What must hold whenever a step starts, after every transaction, and when a run is at rest.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::Case;
use crate::ledger::Lease;
use crate::ledger::slots::StepKey;
use crate::model::plan::Plan;
use crate::model::state::State;

/// A step, an item by its value, or the undo of either. No edit changes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Name {
    pub step: String,
    pub item: Option<String>,
    pub undo: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Row {
    state: State,
    failures: u32,
    finishing: bool,
    in_doubt: bool,
    is_blocked: bool,
}

impl Case {
    fn read_rows(&self, plan: &Plan) -> HashMap<Name, Row> {
        let sql = "SELECT node, data, undoes IS NOT NULL, coalesce(kept, status), failures, finishing,
                   EXISTS (SELECT 1 FROM effects WHERE effects.journal = steps.journal AND effects.status = 'unknown'),
                   status = 'blocked' FROM steps";
        let row = |(node, item, undo, state, failures, finishing, in_doubt, is_blocked): (
            u32,
            _,
            _,
            _,
            _,
            _,
            _,
            _,
        )| {
            let step = plan.steps[node as usize].spec.id.to_string();
            (Name { step, item, undo }, Row { state, failures, finishing, in_doubt, is_blocked })
        };
        self.store.must(|tx| tx.all(sql, [])).into_iter().map(row).collect()
    }

    fn has_happened(&self, name: &Name) -> bool {
        self.world.iter().any(|(happened, _)| happened == name)
    }

    pub fn check_start(&self, lease: &Lease, name: &Name) {
        let (plan, run) = (&lease.context.plan, self.store.must(|tx| tx.run_row(self.run.seq)));
        if name.undo {
            let rows = self.read_rows(plan);
            assert!(
                rows.iter().all(|(other, row)| other == name || !row.in_doubt),
                "an undo started in doubt"
            );
            assert_eq!(
                self.finished.last(),
                Some(&Name { undo: false, ..name.clone() }),
                "undone out of order"
            );
        } else if !lease.carried.finishing {
            assert!(run.stop.is_none() && !run.paused, "{name:?} started in a run that stands still");
            for need in &plan.steps[lease.slot.node as usize].needs {
                let key = StepKey::new(run.seq, *need);
                let state: State =
                    self.store.must(|tx| tx.value("SELECT status FROM steps WHERE id = ?", [key]));
                assert!(state.is_done(), "{name:?} started while step {need} was {state:?}");
            }
        }
    }

    pub fn check(&mut self) {
        let plan = self.store.must(|tx| tx.plan_of(&self.run));
        let rows = self.read_rows(&plan);
        let before = std::mem::replace(&mut self.rows, rows);
        self.follow_undos(&plan, &before);
        for (name, old) in before.iter().filter(|(name, _)| !name.undo) {
            let has_happened = self.has_happened(name);
            let Some(new) = self.rows.get(name) else {
                assert!(!has_happened && !old.in_doubt, "{name:?} was forgotten with its effect");
                continue;
            };
            let may_repeat =
                new.state == State::Undone || (self.shaken.contains(&name.step) && !has_happened);
            assert!(!old.state.is_done() || new.state.is_done() || may_repeat, "{name:?} is no longer done");
        }
        for (name, row) in self.rows.iter().filter(|(_, row)| row.in_doubt) {
            let is_hidden = !row.state.holds_lane();
            assert!(!is_hidden, "{name:?} is {:?} with an effect in doubt", row.state);
        }
        self.check_lanes(&plan);
    }

    fn follow_undos(&mut self, plan: &Plan, before: &HashMap<Name, Row>) {
        for (name, row) in self.rows.iter().filter(|(name, row)| name.undo && row.state.is_done()) {
            if before.get(name).is_some_and(|old| old.state.is_done()) {
                continue;
            }
            let original = Name { undo: false, ..name.clone() };
            assert_eq!(self.finished.pop(), Some(original.clone()), "undone out of order");
            self.world.remove(&(name.clone(), 0));
            if row.state == State::Succeeded {
                assert_eq!(self.rows[&original].state, State::Undone);
                self.world.remove(&(original, 0));
                self.shaken.insert(name.step.clone());
            }
        }
        self.finished.retain(|name| self.rows.contains_key(name));
        // The plans list every step after those that it needs.
        for step in &plan.steps {
            if step.needs.iter().any(|need| self.shaken.contains(&*plan.steps[*need].spec.id)) {
                self.shaken.insert(step.spec.id.to_string());
            }
        }
    }

    fn check_lanes(&self, plan: &Plan) {
        for spec in plan.steps.iter().map(|step| &step.spec) {
            let items = self
                .rows
                .iter()
                .filter(|(name, _)| name.step == *spec.id && name.item.is_some() && !name.undo);
            let busy = items.filter(|(_, row)| row.state.is_active() && !row.finishing).count();
            assert!(busy <= spec.lanes() as usize, "`{}` has {busy} items under way", spec.id);
        }
    }

    pub fn check_rest(&mut self) {
        self.check();
        let (run, view) = (self.store.must(|tx| tx.run_row(self.run.seq)), self.view());
        assert!(
            run.state.is_final() || !view.waiting_on.is_empty(),
            "it is {:?}, and waits for nothing",
            run.state
        );
        if run.state == State::Succeeded {
            let nodes = self
                .rows
                .iter()
                .filter(|(name, row)| name.item.is_none() && !name.undo && row.state.is_done());
            assert_eq!(nodes.count(), self.steps.len(), "it succeeded with a step to do");
            assert!(self.rows.values().all(|row| !row.in_doubt), "it succeeded in doubt");
        } else if run.state.is_final() && run.undoes && view.waiting_on.is_empty() {
            assert_eq!(self.finished, [], "the run ended with work to undo");
            self.check_nothing_was_cut_short();
        }
    }

    /// A step that was stopped after its effect is undone too, unless crashes used up its attempts, or an edit
    /// gave it a need that is not met.
    fn check_nothing_was_cut_short(&self) {
        let plan = self.store.must(|tx| tx.plan_of(&self.run));
        for (name, row) in self
            .rows
            .iter()
            .filter(|(_, row)| matches!(row.state, State::Cancelled | State::Queued | State::Blocked))
        {
            let spec = &plan.steps[plan.positions[&*name.step]].spec;
            let own = Name { item: None, ..name.clone() };
            let is_owed =
                !name.undo && spec.undo.is_some() && self.has_happened(name) && !self.rows[&own].is_blocked;
            assert!(
                !is_owed || (row.finishing && row.failures >= spec.retry.attempts),
                "{name:?} was not undone"
            );
        }
    }
}
