//! Running a step and then its followers, each while the commit that claims it is still in flight.
//!
//! That is safe because a follower can do nothing outside, and commit nothing, without the ledger checking its
//! lease, and the ledger does so only after the commit that granted or refused it.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Crew;
use super::scope::Results;
use crate::error::{Code, Error, Result};
use crate::ledger::{Commit, Lease, Notes, Receipt, Report, Verdict};

/// How far a chain may run ahead of the disk.
const MAX_STEPS_AHEAD: usize = 1024;
const MAX_BYTES_AHEAD: usize = 16 << 20;

/// Completions that are queued, each with the size of its output.
#[derive(Default)]
struct Unconfirmed {
    receipts: VecDeque<(Receipt<bool>, usize, Lease)>,
    /// The first lease whose end could not be written.
    failed: Option<Lease>,
    bytes: usize,
}

impl Unconfirmed {
    /// Takes in the answers that have come, and waits for more while too much is open or if `all` are wanted.
    /// Says whether every follower so far got its lease.
    async fn confirm(&mut self, all: bool) -> Result<bool> {
        let mut claimed = true;
        loop {
            let must_wait =
                all || !claimed || self.receipts.len() > MAX_STEPS_AHEAD || self.bytes > MAX_BYTES_AHEAD;
            let Some((receipt, size, _)) = self.receipts.front_mut() else { return Ok(claimed) };
            let answer = if must_wait { Some(receipt.await) } else { receipt.try_take() };
            let Some(answer) = answer else { return Ok(claimed) };
            self.bytes -= *size;
            let lease = self.receipts.pop_front().map(|(.., lease)| lease);
            claimed &= match answer {
                Err(error) if error.code == Code::WorkerLost => false,
                answer => answer.inspect_err(|_| self.failed = lease)?,
            };
        }
    }
}

impl Crew {
    /// An error is a fault of the host, after which the worker stops.
    pub(super) async fn run_chain(self: Arc<Self>, mut lease: Lease, follow: bool) -> Result<()> {
        let mut unconfirmed = Unconfirmed::default();
        let mut results = Results::default();
        loop {
            let Some(report) = self.attempt(&lease, &mut results).await else {
                return self.end_chain(unconfirmed, None).await;
            };
            let size = match &report.result {
                Err(failure)
                    if matches!(
                        failure.error.code,
                        Code::Ledger | Code::LedgerInterrupted | Code::DiskFull | Code::Home
                    ) =>
                {
                    return self.end_chain(unconfirmed, Some((lease, failure.error.clone()))).await;
                }
                result => result
                    .as_ref()
                    .ok()
                    .map(|success| success.output.as_ref().map_or(0, String::len) + report.notes.log.len()),
            };
            let goes_on = report
                .result
                .as_ref()
                .is_ok_and(|success| success.verdict != Verdict::Again && success.files.changes.is_empty());
            let follower = (follow && goes_on && !self.is_stopping()).then(|| lease.follower()).flatten();
            // Other dependents are claimed from the ledger, so they should not have to wait for company.
            let commit = if follower.is_some() && lease.step().dependents.len() == 1 {
                Commit::Deferred
            } else {
                Commit::Synced
            };
            let (ended, claimed) = (lease.clone(), follower.clone());
            let receipt =
                self.outside.ledger.write(commit, move |tx| tx.finish(&ended, report, claimed.as_ref()));
            unconfirmed.bytes += size.unwrap_or_default();
            unconfirmed.receipts.push_back((receipt, size.unwrap_or_default(), lease.clone()));
            match (unconfirmed.confirm(follower.is_none()).await, follower) {
                (Ok(true), Some(follower)) => lease = follower,
                (Ok(_), _) => return Ok(()),
                (Err(fault), _) => return self.give_back(unconfirmed.failed.unwrap_or(lease), fault).await,
            }
            tokio::task::consume_budget().await;
        }
    }

    /// `open` is a lease that this chain could not use, and why.
    async fn end_chain(&self, mut unconfirmed: Unconfirmed, open: Option<(Lease, Error)>) -> Result<()> {
        let earlier = unconfirmed.confirm(true).await.err();
        match unconfirmed.failed.zip(earlier).or(open) {
            Some((lease, fault)) => self.give_back(lease, fault).await,
            None => Ok(()),
        }
    }

    /// The step is not to blame for the fault. If even this cannot be written, recovery finds the step.
    /// A worker outlives a lost connection, and no other fault.
    async fn give_back(&self, lease: Lease, fault: Error) -> Result<()> {
        let why = Error::new(Code::Interrupted, format!("its worker had to stop: {fault}"));
        let report = move || Report { result: Err(why.clone().into()), notes: Notes::default() };
        let given =
            self.outside.ledger.insist(Commit::Synced, move |tx| tx.finish(&lease, report(), None)).await;
        match given {
            _ if fault.code != Code::LedgerInterrupted => Err(fault),
            Err(error) if error.code != Code::WorkerLost => Err(error),
            _ => Ok(()),
        }
    }
}
