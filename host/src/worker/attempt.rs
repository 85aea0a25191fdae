//! One attempt, from its lease to its report.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::Crew;
use super::prepare::Prepared;
use super::scope::Results;
use crate::error::{Code, Error, Result};
use crate::journal::Journal;
use crate::ledger::{Commit, Lease, Notes, Report, Success, Verdict};
use crate::model::plan::StepData;
use crate::model::spec::AgentSpec;
use crate::model::state::Failure;
use crate::sandbox::Returned;

/// How often a running attempt stores its log, and asks whether to go on.
const CHECK_EVERY: Duration = Duration::from_millis(200);

impl Crew {
    /// Returns nothing if the ledger has already moved the step on.
    pub(super) async fn attempt(&self, lease: &Lease, results: &mut Results) -> Option<Report> {
        let prepared = if lease.carried.committed {
            self.finish_publication(lease).await.map(Prepared::Done)
        } else {
            self.prepare(lease, results).await
        };
        let (result, notes) = match prepared {
            Ok(Prepared::Run(data, journal)) => {
                (self.run(lease, data, &journal, results).await, journal.take_notes())
            }
            Ok(Prepared::Done(success)) => (Ok(success), Notes::default()),
            Ok(Prepared::Settled) => return None,
            Err(error) if error.code == Code::DryRun => (Ok(unseen(error)), Notes::default()),
            Err(error) => (Err(error.into()), Notes::default()),
        };
        Some(Report { result, notes })
    }

    async fn run(
        &self,
        lease: &Lease,
        data: StepData,
        journal: &Arc<Journal>,
        results: &mut Results,
    ) -> Result<Success, Failure> {
        let returned = tokio::select! {
            biased;
            returned = self.execute(lease, data, journal) => returned,
            never = self.supervise(lease, journal) => match never {},
        };
        let step = lease.step();
        let Returned { output, mut metrics } = match (returned, &step.spec.agent) {
            (Ok(returned), _) => returned,
            (Err(failure), _) if failure.error.code == Code::DryRun => {
                return Ok(self.publish(lease, journal, unseen(failure.error)).await?);
            }
            (Err(failure), Some(_)) if matches!(failure.error.code, Code::Exit | Code::StepError) => {
                return Ok(try_again(failure.error, &Value::Null));
            }
            (Err(failure), _) => return Err(Failure { not_before_ms: journal.retry_after_ms(), ..failure }),
        };
        if let Some(Err(missing)) = step.spec.agent.as_deref().map(check_required_outputs) {
            return Ok(try_again(missing, &output));
        }
        let verdict = {
            let scope = results.scope(lease, Some(&output));
            metrics.extend(step.metrics(&scope)?);
            if step.is_last_round(&scope)? { Verdict::Succeeded } else { Verdict::Again }
        };
        let text = output.to_string();
        let size = text.len();
        let success = self
            .publish(lease, journal, Success { verdict, output: Some(text), metrics, ..Success::default() })
            .await?;
        if let Some(node) = lease.node().filter(|_| step.is_read && verdict == Verdict::Succeeded) {
            results.keep(node, output, size);
        }
        Ok(success)
    }

    async fn execute(
        &self,
        lease: &Lease,
        data: StepData,
        journal: &Arc<Journal>,
    ) -> Result<Returned, Failure> {
        let digest =
            lease.step().digest().ok_or_else(|| Error::internal("a step without a module was run"))?;
        let program = self.registry.program(digest).await?;
        journal.settle_doubts().await?;
        let deadline = journal.start_clock();
        let time_is_up = async {
            tokio::time::sleep_until(deadline).await;
            journal.stop(journal.limits.exceeded(Code::TimeLimit))
        };
        let returned = tokio::select! {
            biased;
            why = journal.stopped() => Err(why.into()),
            returned = self.registry.sandbox.run(&program, &lease.step().spec, data, journal) => returned,
            why = time_is_up => Err(why.into()),
        };
        journal.close(returned.is_ok()).await?;
        returned
    }

    async fn supervise(&self, lease: &Lease, journal: &Journal) -> Infallible {
        let interrupt = async {
            self.stopping().await;
            journal.stop(Error::new(Code::Interrupted, "its worker was asked to stop"));
        };
        let check = async {
            loop {
                tokio::time::sleep(CHECK_EVERY).await;
                let (lease, notes) = (lease.clone(), journal.take_notes_so_far());
                let commit = if notes.is_empty() { Commit::Nothing } else { Commit::Unsynced };
                if let Err(why) =
                    self.outside.ledger.insist(commit, move |tx| tx.note(&lease, &notes)).await.flatten()
                {
                    journal.stop(why);
                }
            }
        };
        tokio::join!(interrupt, check).1
    }
}

/// A step that a dry run could not follow to its end.
fn unseen(why: Error) -> Success {
    Success { verdict: Verdict::Skipped, error: Some(why), ..Success::default() }
}

/// An agent's try that failed. The next is a new call, which is told of it.
fn try_again(error: Error, output: &Value) -> Success {
    let message = error
        .step_code
        .as_ref()
        .and_then(|code| error.message.strip_prefix(&format!("{code}: ")))
        .unwrap_or(&error.message);
    let output = Some(json!({ "error": message, "output": output }).to_string());
    Success { verdict: Verdict::Again, output, error: Some(error), ..Success::default() }
}

/// A path that leads out of the folder counts as missing.
fn check_required_outputs(agent: &AgentSpec) -> Result<()> {
    let folder = agent.folder.canonicalize().unwrap_or_else(|_| agent.folder.clone());
    let exists = |path: &str| folder.join(path).canonicalize().is_ok_and(|real| real.starts_with(&folder));
    let missing: Vec<&str> =
        agent.required_outputs.iter().map(String::as_str).filter(|path| !exists(path)).collect();
    if missing.is_empty() {
        Ok(())
    } else {
        Err(Error::new(Code::OutputMissing, format!("Missing required outputs: {}", missing.join(", "))))
    }
}
