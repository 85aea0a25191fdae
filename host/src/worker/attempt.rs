//! One attempt, from its lease to its report.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use super::Crew;
use super::outputs::Outputs;
use crate::error::{Code, Error, Result};
use crate::journal::Journal;
use crate::ledger::{Commit, Lease, Notes, Opening, Report, Success};
use crate::model::plan::StepData;
use crate::model::state::Failure;
use crate::sandbox::Returned;

/// How often a running attempt stores its log, and asks whether to go on.
const CHECK_EVERY: Duration = Duration::from_millis(200);

enum Prepared {
    Run(StepData, Arc<Journal>),
    Reused(Success),
    Settled,
}

impl Crew {
    /// Returns nothing if the ledger has already moved the step on.
    pub(super) async fn attempt(&self, lease: &Lease, outputs: &mut Outputs) -> Option<Report> {
        if lease.committed {
            let (ledger, held) = (&self.outside.ledger, lease.clone());
            let result = async {
                self.apply(ledger.write(Commit::Nothing, move |tx| tx.committed(&held)).await?).await
            };
            return Some(Report { result: result.await.map_err(Into::into), notes: Notes::default() });
        }
        let (data, journal) = match self.prepare(lease, outputs).await {
            Ok(Prepared::Run(data, journal)) => (data, journal),
            Ok(Prepared::Reused(success)) => {
                return Some(Report { result: Ok(success), notes: Notes::default() });
            }
            Ok(Prepared::Settled) => return None,
            Err(error) => return Some(Report { result: Err(error.into()), notes: Notes::default() }),
        };
        let returned = tokio::select! {
            biased;
            returned = self.execute(lease, data, &journal) => returned,
            never = self.supervise(lease, &journal) => match never {},
        };
        let result = async {
            let Returned { output, metrics } = returned?;
            let success = self
                .publish(
                    lease,
                    &journal,
                    Success { output: output.to_string(), metrics, ..Success::default() },
                )
                .await?;
            if lease.step().is_read {
                outputs.keep(lease.index, output, success.output.len());
            }
            Ok(success)
        };
        Some(Report { result: result.await, notes: journal.take_notes() })
    }

    async fn prepare(&self, lease: &Lease, outputs: &mut Outputs) -> Result<Prepared> {
        let (step, ledger) = (lease.step(), &self.outside.ledger);
        let policy = self.outside.policy.recent()?;
        policy.permit(step)?;
        let data = outputs.evaluate(ledger, lease).await?;
        let mut recorded = None;
        if lease.has_journal || data.key.is_some() {
            let (lease, key) =
                (lease.clone(), data.key.clone().map(|key| (key, step.binding(&data, &lease.context.files))));
            match ledger.write(Commit::Unsynced, move |tx| tx.open_journal(&lease, key)).await? {
                Opening::Execute(found) => recorded = found,
                Opening::Reuse(success) => return Ok(Prepared::Reused(success)),
                Opening::Settled => return Ok(Prepared::Settled),
            }
        }
        let limits = step.spec.limits.resolve(&policy.limits);
        Ok(Prepared::Run(data, Journal::new(self.outside.clone(), lease.clone(), limits, recorded)?))
    }

    async fn execute(
        &self,
        lease: &Lease,
        data: StepData,
        journal: &Arc<Journal>,
    ) -> Result<Returned, Failure> {
        let program = self.registry.program(lease.step().module.digest).await?;
        journal.settle_doubts().await?;
        let deadline = journal.start_clock();
        let returned = tokio::select! {
            biased;
            why = journal.stopped() => Err(why.into()),
            returned = self.registry.sandbox.run(&program, &lease.step().spec, data, journal) => returned,
            () = async { tokio::time::sleep_until(deadline).await } => Err(journal.stop(journal.limits.exceeded(Code::TimeLimit)).into()),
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
                let (lease, notes) = (lease.clone(), journal.take_notes());
                let commit = if notes.is_empty() { Commit::Nothing } else { Commit::Unsynced };
                if let Err(why) =
                    self.outside.ledger.write(commit, move |tx| tx.note(&lease, &notes)).await.flatten()
                {
                    journal.stop(why);
                }
            }
        };
        tokio::join!(interrupt, check).1
    }
}
