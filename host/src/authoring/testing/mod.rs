//! Runs a project's cases in a rehearsal: once straight through, and once interrupted after every effect.

mod cases;
mod folders;
mod judge;
mod outside;

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use self::cases::Case;
pub use self::cases::Cases;
use self::folders::Folders;
use self::judge::{Take, problems, show};
use self::outside::Outside;
use super::scratch;
use crate::api::{AddOptions, PlanSource, Stepwell, Submission};
use crate::error::{Blame, Code, Error, Result};
use crate::home::Home;
use crate::ledger::{EventKind, RunRef};
use crate::model::document::Format;
use crate::model::inputs::Given;
use crate::worker::Worker;

/// How a case went.
#[derive(Debug, Serialize)]
pub struct Verdict {
    pub name: String,
    pub passed: bool,
    pub effects: usize,
    /// How often the step was interrupted and replayed.
    pub replays: usize,
    pub problems: Vec<String>,
    /// Of the run that had the problems.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub log: String,
}

struct Rehearsal {
    stepwell: Stepwell,
    worker: Worker,
    outside: Arc<Outside>,
    /// What the manifest asks for. A case gets no more, so that it also tests the manifest.
    grants: Value,
}

impl Cases {
    /// Runs every case against a module, in a home of its own. Nothing reaches the network or runs a tool.
    pub async fn run(&self, wasm: Vec<u8>) -> Result<Vec<Verdict>> {
        let (home, outside) = (scratch()?, Arc::new(Outside::default()));
        let stepwell = Stepwell::rehearsal(home.path(), outside.clone())?;
        let name = "step".parse().map_err(Error::internal)?;
        let manifest = stepwell.add_module(name, wasm, AddOptions::default()).await?.module.manifest;
        let worker = stepwell.worker(Stepwell::DEFAULT_LEASE).await?;
        let rehearsal =
            Rehearsal { stepwell, worker, outside, grants: json!(manifest.unwrap_or_default().grants) };
        let mut verdicts = Vec::new();
        for case in &self.cases {
            let verdict = rehearsal.judge(case).await;
            verdicts.push(verdict.map_err(|error| error.at(format!("the case `{}`", case.name)))?);
        }
        Ok(verdicts)
    }
}

impl Rehearsal {
    async fn judge(&self, case: &Case) -> Result<Verdict> {
        let straight = self.take(case, false).await?;
        let mut problems = problems(&case.expect, &straight);
        let (mut replays, mut log) = (0, straight.log.clone());
        if problems.is_empty() && !straight.seen.effects.is_empty() {
            let interrupted = self.take(case, true).await?;
            let changes = self.changes(case, &straight, &interrupted).await?;
            problems.extend(changes.iter().map(|change| format!("when interrupted and replayed, {change}")));
            (replays, log) = (interrupted.seen.interruptions, interrupted.log);
        }
        let (name, passed, effects) = (case.name.clone(), problems.is_empty(), straight.seen.effects.len());
        Ok(Verdict {
            name,
            passed,
            effects,
            replays,
            problems,
            log: if passed { String::new() } else { log },
        })
    }

    async fn changes(&self, case: &Case, straight: &Take, interrupted: &Take) -> Result<Vec<String>> {
        if let Err(error @ Error { code: Code::Diverged, .. }) = &interrupted.result {
            return Ok(vec![format!("it diverged: {error}")]);
        }
        let mut changes = problems(&case.expect, interrupted);
        let (before, after) = (straight.seen.effects.len(), interrupted.seen.effects.len());
        if changes.is_empty() && before != after {
            changes.push(format!("the number of effects went from {before} to {after}"));
        }
        let (before, after) = (straight.outcome(), interrupted.outcome());
        // A result that holds the time or a random value differs between any two runs.
        if changes.is_empty() && before != after && case.expect.output.is_none() {
            let repeats = self.take(case, false).await?.outcome() == before;
            changes.extend(
                repeats.then(|| format!("the result went from {} to {}", show(&before), show(&after))),
            );
        }
        Ok(changes)
    }

    async fn take(&self, case: &Case, interrupt: bool) -> Result<Take> {
        let (run, folders) = self.submit(case).await?;
        folders.write(&case.files)?;
        let changes = folders.locate(&case.files_on_replay)?;
        self.outside.begin(case, interrupt.then_some(changes));
        self.worker.work_on(&run).await?;
        let seen = self.outside.end()?;
        let step = self
            .stepwell
            .show(&run)
            .await?
            .steps
            .pop()
            .ok_or_else(|| Error::internal("a run has no step"))?;
        let result = match step.error {
            Some(fault) if fault.code.blame() == Blame::Host => return Err(fault),
            Some(error) => Err(error),
            None => Ok(step.output),
        };
        let files = folders.read(&case.expect.files)?;
        Ok(Take { result, seen, files, denials: step.denials, log: self.log(&run).await? })
    }

    async fn submit(&self, case: &Case) -> Result<(RunRef, Folders)> {
        // As a value of the plan's inputs, the case's input is never read as an expression.
        let mut step = json!({
            "id": "step", "module": "step", "input": "${{ inputs.case.input }}",
            "retry": {"backoff": "1ms"}, "grants": self.grants,
        });
        for (field, value) in &case.step {
            match (step[field].as_object_mut(), value) {
                (Some(table), Value::Object(more)) => table.extend(more.clone()),
                _ => step[field] = value.clone(),
            }
        }
        let mut folders = Folders::behind(&mut step["grants"])?;
        let plan = json!({"name": "case", "inputs": {"case": {"type": "object"}}, "steps": [step]});
        let inputs = vec![("case".to_owned(), Given::Value(json!({"input": case.input})))];
        let source = PlanSource::text(plan.to_string(), Format::Json)?;
        let run = self.stepwell.submit(source, Submission { inputs, ..Submission::default() }).await?;
        if step["grants"]["workspace"] == true {
            let id = self.stepwell.show(&run).await?.run.id;
            folders.add("/work", Home::open(self.stepwell.home_path())?.create_workspace(&id)?);
        }
        Ok((run, folders))
    }

    async fn log(&self, run: &RunRef) -> Result<String> {
        let (mut log, mut after) = (String::new(), 0);
        loop {
            let events = self.stepwell.events(run, after).await?;
            let Some(last) = events.last() else { return Ok(log) };
            after = last.id;
            for event in events {
                if let EventKind::Log(text) = event.kind {
                    log += &text;
                }
            }
        }
    }
}
