//! Running a step and then its followers, each while the commit that claims it is still in flight.
//!
//! That is safe because a follower can do nothing outside, and commit nothing, without the ledger checking its
//! lease, and the ledger does so only after the commit that granted or refused it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Crew;
use super::scope::Results;
use crate::error::{Code, Error, Result};
use crate::ledger::{Commit, Lease, Ledger, Link, Notes, Receipt, Report, Verdict};
use crate::model::state::Failure;

/// How far a chain may run ahead of the disk.
const MAX_STEPS_AHEAD: usize = 1024;
const MAX_BYTES_AHEAD: usize = 16 << 20;
/// A step that ran for longer may have queued its log, which its end must not overtake.
const STRETCH_OPEN_FOR: Duration = Duration::from_millis(100);

/// An operation that is queued, with the ends of some steps in a row.
struct Queued {
    receipt: Receipt<bool>,
    first: Lease,
    steps: usize,
    bytes: usize,
}

/// Completions that the ledger has yet to confirm.
#[derive(Default)]
struct Unconfirmed {
    queued: VecDeque<Queued>,
    /// The links of the last operation, which can take more until the writer has emptied it.
    stretch: Option<(Arc<Mutex<Vec<Link>>>, Instant)>,
    /// The first lease whose end could not be written.
    failed: Option<Lease>,
}

impl Unconfirmed {
    fn push(&mut self, ledger: &Ledger, link: Link, bytes: usize) {
        // Other dependents are claimed from the ledger, so they should not have to wait for company.
        let can_wait = link.follower.is_some() && link.lease.step().dependents.len() == 1;
        let stretch =
            self.stretch.take().filter(|(_, opened)| can_wait && opened.elapsed() < STRETCH_OPEN_FOR);
        if let Some(((links, opened), last)) = stretch.zip(self.queued.back_mut()) {
            let mut open = links.lock();
            if !open.is_empty() {
                open.push(link);
                (last.steps, last.bytes) = (last.steps + 1, last.bytes + bytes);
                self.stretch = Some((links.clone(), opened));
                return;
            }
        }
        let (first, links) = (link.lease.clone(), Arc::new(Mutex::new(vec![link])));
        self.stretch = can_wait.then(|| (links.clone(), Instant::now()));
        let finish = move |tx: &crate::ledger::Tx<'_>| {
            let links = std::mem::take(&mut *links.lock());
            tx.finish(links)
        };
        let receipt = ledger.write(if can_wait { Commit::Deferred } else { Commit::Synced }, finish);
        self.queued.push_back(Queued { receipt, first, steps: 1, bytes });
    }

    /// Takes in the answers that have come, and waits for more while too much is open or if `all` are wanted.
    /// Says whether every follower so far got its lease.
    async fn confirm(&mut self, all: bool) -> Result<bool> {
        let mut claimed = true;
        loop {
            let (steps, bytes) =
                self.queued.iter().fold((0, 0), |(steps, bytes), one| (steps + one.steps, bytes + one.bytes));
            let must_wait = all || !claimed || steps > MAX_STEPS_AHEAD || bytes > MAX_BYTES_AHEAD;
            let Some(Queued { receipt, .. }) = self.queued.front_mut() else { return Ok(claimed) };
            let answer = if must_wait { Some(receipt.await) } else { receipt.try_take() };
            let Some(answer) = answer else { return Ok(claimed) };
            let first = self.queued.pop_front().map(|queued| queued.first);
            claimed &= match answer {
                Err(error) if error.code == Code::WorkerLost => false,
                answer => answer.inspect_err(|_| self.failed = first)?,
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
                Err(Failure { error, .. })
                    if matches!(
                        error.code,
                        Code::Ledger | Code::LedgerInterrupted | Code::DiskFull | Code::Home
                    ) =>
                {
                    return self.end_chain(unconfirmed, Some((lease, error.clone()))).await;
                }
                Err(_) => 0,
                Ok(success) => success.output.as_ref().map_or(0, String::len) + report.notes.log.len(),
            };
            let goes_on = (report.result.as_ref())
                .is_ok_and(|success| success.verdict != Verdict::Again && success.files.changes.is_empty());
            let follower = (follow && goes_on && !self.is_stopping()).then(|| lease.follower()).flatten();
            unconfirmed.push(
                &self.outside.ledger,
                Link { lease: lease.clone(), report, follower: follower.clone() },
                size,
            );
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
        let link = move || Link { lease: lease.clone(), report: report(), follower: None };
        match self.outside.ledger.insist(Commit::Synced, move |tx| tx.finish(vec![link()])).await {
            _ if fault.code != Code::LedgerInterrupted => Err(fault),
            Err(error) if error.code != Code::WorkerLost => Err(error),
            _ => Ok(()),
        }
    }
}
