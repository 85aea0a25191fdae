//! How far a run has come, in the terms of its state file.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::state::Task;
use crate::error::Code;
use crate::ledger::Reached;
use crate::ledger::views::{RunView, StepView};
use crate::model::state::{State, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Working,
    /// Nothing happens until then.
    Due(Timestamp),
    /// It has ended, or waits for a person.
    AtRest,
}

/// Steps go by their names in the run.
#[derive(Default)]
pub struct Progress {
    /// Absent before the run is submitted, and after it is deleted.
    pub view: Option<RunView>,
    positions: HashMap<String, usize>,
    pub done: HashSet<String>,
    /// Running, in doubt, or with a recorded call that only the same prompt can replay.
    unsettled: HashSet<String>,
    pub last_event: i64,
}

impl Progress {
    pub fn new(view: RunView, reached: Vec<Reached>, last_event: i64) -> Self {
        let (done, open): (Vec<_>, Vec<_>) = reached.into_iter().partition(|step| step.state.is_done());
        let is_unsettled = |step: &Reached| match step.state {
            State::Running | State::InDoubt => true,
            State::Failed | State::Diverged => false,
            _ => step.has_called,
        };
        let unsettled = open.into_iter().filter(is_unsettled).map(|step| step.name).collect();
        let done = done.into_iter().map(|step| step.name).collect();
        let positions = view.steps.iter().enumerate().map(|(at, step)| (step.id.clone(), at)).collect();
        Self { view: Some(view), positions, done, unsettled, last_event }
    }

    pub fn status(&self) -> Option<Status> {
        self.view.as_ref().map(|view| view.run.status)
    }

    pub fn steps(&self) -> &[StepView] {
        self.view.as_ref().map_or(&[], |view| &view.steps)
    }

    pub fn step(&self, task: &Task) -> Option<&StepView> {
        self.positions.get(&task.name()).map(|at| &self.steps()[*at])
    }

    pub fn is_done(&self, task: &Task) -> bool {
        self.done.contains(&task.name())
    }

    pub fn is_unsettled(&self, task: &Task) -> bool {
        self.unsettled.contains(&task.name())
    }

    pub fn can_be_edited(&self) -> bool {
        self.unsettled.is_empty()
    }

    pub fn is_running(&self) -> bool {
        self.steps().iter().any(|step| step.status == Status::Running)
    }

    /// How many tries a step has had, if it has failed for having no more.
    pub fn spent_tries(&self, task: &Task) -> Option<u32> {
        let step = self.step(task).filter(|step| step.status == Status::Failed)?;
        (step.error.as_ref()?.code == Code::RepeatLimit).then_some(step.round)
    }

    pub fn phase(&self) -> Phase {
        match &self.view {
            _ if self.is_running() => Phase::Working,
            Some(view) if view.run.status.is_active() && !view.needs_person() => {
                view.steps.iter().find_map(|step| step.wake_at).map_or(Phase::Working, Phase::Due)
            }
            _ => Phase::AtRest,
        }
    }
}
