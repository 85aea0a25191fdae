//! Why a run stands still, and what to type, as the lines of `blockers`.

use super::progress::Progress;
use super::record::Record;
use crate::error::Blame;
use crate::ledger::views::{StepView, WaitKind};
use crate::model::state::Status;

const RETRY_CAP: &str = ": max retries (";

/// Whether this is a step's blocker at its retry cap, from Stepwell or from agent-step-sequencer.
pub fn is_retry_cap(blocker: &str, id: &str) -> bool {
    let cap =
        blocker.strip_prefix(id).and_then(|rest| rest.strip_prefix(RETRY_CAP)?.strip_suffix(") exceeded"));
    cap.is_some_and(|cap| cap.parse::<u32>().is_ok())
}

/// `program` is how a command for this namespace begins.
pub fn blockers(record: &Record, progress: &Progress, superseded: bool, program: &str) -> Vec<String> {
    let run = &record.run;
    let anew = format!("`{program} check --new` starts again from the first step");
    let is_finished = record.unfinished().next().is_none();
    let view = match &progress.view {
        _ if is_finished && (superseded || progress.can_be_edited()) => return Vec::new(),
        _ if superseded => {
            return vec![format!("a later plan in this file took the place of this one; {anew}")];
        }
        None if record.planned.is_empty() => return Vec::new(),
        None => return vec![format!("run {run} was deleted; edit the plan to go on, or {anew}")],
        Some(view) => view,
    };
    let of_step = |step: &StepView| {
        // A step in doubt is in the run even after it has left the queue.
        let task = record.unfinished().find(|task| task.name() == step.id);
        let id = task.map_or(&step.id, |task| &task.id);
        match (task.and_then(|task| progress.spent_tries(task)), &record.settings) {
            (Some(_), Some(settings)) => format!("{id}{RETRY_CAP}{}) exceeded", settings.max_tries),
            _ => format!("{id}: {}", trouble(step, run, program)),
        }
    };
    let stopped = view
        .steps
        .iter()
        .filter(|step| matches!(step.status, Status::InDoubt | Status::Failed | Status::Diverged));
    let of_run = view.waiting_on.iter().filter_map(|wait| match wait.kind {
        WaitKind::Approval => Some(format!(
            "run {run} is awaiting-approval: read `{program} show {run}`, then type `{program} approve {run} --id {}`",
            wait.id
        )),
        WaitKind::Halt => Some(format!("run {run} is halted; `{program} halt --lift` lets it go on")),
        WaitKind::Pause => Some(format!("run {run} is paused; `{program} resume {run}` lets it go on")),
        _ => None,
    });
    let cancelled = view.error.as_ref().filter(|_| view.run.status == Status::Cancelled).map(|why| {
        format!("run {run} was cancelled ({why}); `{program} retry {run} --no-wait` goes on, and {anew}")
    });
    stopped.map(of_step).chain(of_run).chain(cancelled).collect()
}

fn trouble(step: &StepView, run: &str, program: &str) -> String {
    let Some(error) = step.error.as_ref().filter(|_| step.status != Status::InDoubt) else {
        return format!(
            "in-doubt: the agent may or may not have done this step ({}); find out, then type \
             `{program} resolve {run} {} --applied` or `--not-applied`",
            step.effects.last().and_then(|call| call.note.as_deref()).unwrap_or("it was cut off"),
            step.id
        );
    };
    let remedy = error.hint.clone().filter(|_| error.code.blame() == Blame::Caller);
    let remedy =
        remedy.unwrap_or_else(|| format!("edit the step, or type `{program} retry {run} --no-wait`"));
    format!("{}: {:.500}; {remedy}", error.code, error.message.lines().next().unwrap_or_default())
}
