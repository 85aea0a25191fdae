//! The plan that a record asks for, and how a run gets there.

use std::collections::HashSet;
use std::path::Path;

use serde_json::{Value, json};

use super::progress::Progress;
use super::record::Record;
use super::setup::{Settings, TOOL};
use super::state::{Stage, Task};
use crate::model::edit::Edit;
use crate::model::names::Digest;

/// What another program had made of a step.
pub struct Seed {
    pub step: String,
    pub round: u32,
    pub previous: Option<Value>,
    pub in_doubt: bool,
}

impl Record {
    /// Each step follows the one above, so those that have run come first, exactly as they were approved.
    /// One that is done without having run is left out. Progress alone never changes the result.
    pub fn steps(&self, settings: &Settings, folder: &Path, progress: &Progress) -> Vec<Value> {
        let open: HashSet<String> = self.unfinished().map(Task::name).collect();
        let has_run = |step: &&Value| progress.done.contains(name_of(step)) && !open.contains(name_of(step));
        let mut steps: Vec<Value> = self.planned.iter().filter(has_run).cloned().collect();
        for (index, task) in self.unfinished().enumerate() {
            let pause = format!("delay-{:.12}", Digest::of(&task.id).hex());
            let is_first = index == 0 && self.done.is_empty();
            let has_begun = self.inherited.contains_key(&task.id) || progress.done.contains(&pause);
            if let Some(delay) = self.delay.filter(|_| !is_first && !has_begun) {
                steps.push(json!({ "id": pause, "sleep": delay }));
            }
            steps.push(json!({
                "id": task.name(),
                "module": settings.runner,
                "input": {
                    "id": literal(&task.id),
                    "instruction": literal(&task.instruction),
                    "tries": "${{ round }}",
                    "last_error": "${{ previous == null ? null : previous.error }}",
                },
                "grants": { "tools": [{ "name": TOOL, "resend": if task.idempotent { "always" } else { "never" } }] },
                "limits": { "time": settings.time },
                "agent": {
                    "folder": folder,
                    "required_outputs": task.required_outputs,
                    "max_tries": settings.max_tries,
                    "delay": self.delay,
                },
            }));
        }
        steps
    }

    /// For a run that is given `steps`. A step at its retry cap keeps the record of its calls when it starts afresh.
    pub fn edit(&self, steps: &[Value], progress: &Progress) -> Edit {
        let afresh = self.unfinished().filter(|task| self.afresh.contains(&task.id));
        let (restart, forget): (Vec<_>, Vec<_>) =
            afresh.partition(|task| progress.spent_tries(task).is_some());
        let forget: HashSet<String> = forget.into_iter().map(Task::name).collect();
        let kept: HashSet<&str> = steps.iter().map(name_of).filter(|name| !forget.contains(*name)).collect();
        let names = progress.steps().iter().map(|step| &step.id);
        Edit {
            map: Vec::new(),
            abandon: names.filter(|name| !kept.contains(name.as_str())).cloned().collect(),
            restart: restart.into_iter().filter_map(|task| task.name().parse().ok()).collect(),
            follows_file: true,
        }
    }

    pub fn seeds(&self) -> Vec<Seed> {
        let seed = |task: &Task| {
            let entry = self.inherited.get(&task.id)?;
            let cut_off = entry.status == Stage::InProgress;
            let in_doubt = cut_off && !task.idempotent;
            // A try that was cut off has not failed.
            let round = entry.tries.saturating_sub(cut_off.into());
            let error = entry.error.as_deref().unwrap_or("none was recorded");
            let previous = (round > 0).then(|| json!({ "error": error, "output": null }));
            (in_doubt || !self.afresh.contains(&task.id)).then(|| Seed {
                step: task.name(),
                round,
                previous,
                in_doubt,
            })
        };
        self.unfinished().filter_map(seed).collect()
    }
}

fn name_of(step: &Value) -> &str {
    step["id"].as_str().unwrap_or_default()
}

/// A state file has no expressions.
fn literal(text: &str) -> String {
    text.replace("${{", "${{ '${{' }}")
}
