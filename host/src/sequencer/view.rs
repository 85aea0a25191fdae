//! A state file as it should read, by its record and its run.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value, json};

use super::blockers::is_retry_cap;
use super::progress::Progress;
use super::record::Record;
use super::state::{MARKER, Marker, Stage, StateFile, Task};
use crate::error::Code;
use crate::ledger::views::StepView;
use crate::model::state::Status;
use crate::model::template::as_text;

/// How many characters of `stdout` and `error` an entry has.
const EXCERPT: usize = 500;
/// A step is shown in progress just before it is, so that the file need not be written while its agent works.
const LEAD: SignedDuration = SignedDuration::from_millis(500);

impl Record {
    /// The step whose agent is working, or is about to.
    pub fn step_at_hand(&self, progress: &Progress, now: Timestamp) -> Option<String> {
        let is_running =
            |task: &&Task| progress.step(task).is_some_and(|step| step.status == Status::Running);
        let next = progress.steps().iter().find(|step| !progress.done.contains(&step.id))?;
        let retried = next.error.as_ref().is_some_and(|error| error.code == Code::RepeatLimit);
        let has_tries = retried || next.round < self.settings.as_ref()?.max_tries;
        let is_due = next.status == Status::Pending || next.wake_at.is_some_and(|at| at <= now + LEAD);
        let is_next = |task: &&Task| has_tries && is_due && task.name() == next.id;
        self.unfinished().find(|task| is_running(task) || is_next(task)).map(|task| task.id.clone())
    }

    /// All else in the file stays as it is, and where it is.
    pub fn render(&self, file: &StateFile, progress: &Progress, blockers: &[String]) -> Value {
        let (mut next, version) = (file.value.clone(), &self.version);
        if file.fingerprint() != version.fingerprint {
            next["stepQueue"] = json!(version.queue);
            for (id, definition) in &version.definitions {
                next["plan"]["steps"][id] = definition.clone();
            }
        }
        for task in &version.tasks {
            let mut entry = file.value["stepRuns"][&task.id].as_object().cloned().unwrap_or_default();
            self.update(&mut entry, task, progress);
            if !entry.is_empty() {
                next["stepRuns"][&task.id] = entry.into();
            }
        }
        let current = version.queue.iter().position(|id| !self.done.contains(id));
        if !version.queue.is_empty() {
            next["currentStep"] = current.unwrap_or(version.queue.len()).into();
            next["status"] = if current.is_some() { "IN_PROGRESS" } else { "DONE" }.into();
        }
        let all = merged(file, blockers);
        if all != file.blockers {
            next["blockers"] = all.into();
        }
        next[MARKER] =
            json!(Marker { run: self.run.clone(), plan: version.fingerprint, blockers: blockers.to_vec() });
        next
    }

    fn update(&self, entry: &mut Map<String, Value>, task: &Task, progress: &Progress) {
        let step = progress.step(task).filter(|_| !self.afresh.contains(&task.id));
        let previous =
            |field| step.and_then(|step| step.previous.as_ref()).map_or(&Value::Null, |last| &last[field]);
        let (stage, tries, output, error) = match step {
            Some(step) if progress.is_done(task) => (Stage::Done, step.round + 1, &step.output, None),
            _ if self.done.contains(&task.id) => {
                return drop(entry.insert("status".into(), json!(Stage::Done)));
            }
            Some(step) if self.in_progress.as_ref() == Some(&task.id) || progress.is_unsettled(task) => {
                (Stage::InProgress, step.round + 1, &Value::Null, previous("error").as_str())
            }
            Some(step) if is_stopped(step) && progress.spent_tries(task).is_none() => (
                Stage::Failed,
                step.round + 1,
                &Value::Null,
                step.error.as_ref().map(|error| &*error.message),
            ),
            Some(step) if step.round > 0 => {
                (Stage::Failed, step.round, previous("output"), previous("error").as_str())
            }
            None if progress.view.is_none()
                && (self.inherited.contains_key(&task.id) || !self.planned.is_empty()) =>
            {
                return;
            }
            _ if entry.is_empty() => return,
            _ => (Stage::Pending, 0, &Value::Null, None),
        };
        let mut set = |field: &str, value: Option<Value>| match value {
            Some(value) => drop(entry.insert(field.into(), value)),
            None => drop(entry.shift_remove(field)),
        };
        let excerpt = |text: &str| Value::from(format!("{text:.EXCERPT$}"));
        set("status", Some(json!(stage)));
        set("tries", Some(tries.into()));
        let last_run = step.and_then(|step| step.history.last()).map(|attempt| attempt.ended_at);
        if last_run.is_some() || stage == Stage::Pending {
            set("lastRunIso", last_run.map(iso));
        }
        let stdout = Some(output.get("stdout").unwrap_or(output)).filter(|stdout| !stdout.is_null());
        set("stdout", stdout.map(|stdout| excerpt(&as_text(stdout.clone()))));
        set("error", error.map(excerpt));
    }
}

pub fn iso(moment: Timestamp) -> Value {
    format!("{moment:.6}").into()
}

fn is_stopped(step: &StepView) -> bool {
    matches!(step.status, Status::Failed | Status::Diverged)
}

/// The agent's own blockers, and then ours, each once.
fn merged(file: &StateFile, ours: &[String]) -> Vec<Value> {
    let written = file.marker.iter().flat_map(|marker| &marker.blockers);
    let is_ours = |text: &str| {
        written.clone().chain(ours).any(|known| known == text)
            || file.queue.iter().any(|id| is_retry_cap(text, id))
    };
    let theirs = file.blockers.iter().filter(|blocker| !blocker.as_str().is_some_and(is_ours));
    theirs.cloned().chain(ours.iter().map(|text| json!(text))).collect()
}
