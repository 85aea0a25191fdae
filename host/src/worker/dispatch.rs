//! Keeping a worker's room filled: claiming what is due, and looking for what other processes did.

use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::Instant;

use super::Worker;
use crate::error::{Code, Error, Result};
use crate::ledger::{Commit, Lease, Reach, Standing};

/// How often a worker looks for what other processes did: queued steps, and deaths.
const LOOK_EVERY: Duration = Duration::from_millis(50);
/// After this long with nothing to do, it looks less often.
const DOZE_AFTER: Duration = Duration::from_secs(5);
const DOZING_LOOK_EVERY: Duration = Duration::from_millis(250);
/// A step that was queued may be due a little later, which a look finds out.
const SOON: Duration = Duration::from_millis(5);

/// The leases, and whether more may be due.
type Claimed = (Vec<Lease>, bool);

struct Dispatch<'a> {
    worker: &'a Worker,
    reach: Reach,
    chains: JoinSet<Result<()>>,
    /// A claim for the room that there was, made with whichever commit of this process next queues a step.
    standing: Option<Standing<Claimed>>,
    may_be_due: bool,
    last_work: Instant,
}

impl Worker {
    pub(super) async fn dispatch(&self, reach: Reach, until_idle: bool) -> Result<()> {
        let mut dispatch = Dispatch {
            worker: self,
            reach,
            chains: JoinSet::new(),
            standing: None,
            may_be_due: true,
            last_work: Instant::now(),
        };
        let mut result = tokio::select! {
            result = dispatch.until_done(until_idle) => result,
            never = self.crew.tidy() => match never {},
        };
        if result.is_err() {
            self.stop();
        }
        result = result.and(dispatch.withdraw().await);
        while let Some(ended) = dispatch.chains.join_next().await {
            result = result.and(joined(ended));
        }
        result
    }

    /// Recovers what dead workers held. Says how long it is until a step is due, or nothing if it is time to end.
    pub(super) async fn look(&self, reach: &Reach, end_if_idle: bool) -> Result<Option<Duration>> {
        let (ledger, id, reach) = (&self.crew.outside.ledger, self.id(), reach.clone());
        let look = ledger.insist(Commit::Nothing, move |tx| {
            Ok((tx.has_orphans(id)?, tx.next_due(&reach)?, end_if_idle && !tx.is_busy(&reach)?))
        });
        let (orphans, due_in, done) = look.await?;
        if orphans && !done {
            ledger.insist(Commit::Synced, |tx| tx.recover()).await?;
            self.crew.sweep().await?;
        }
        Ok((!done)
            .then(|| due_in.map_or(Duration::MAX, |millis| Duration::from_millis(millis.max(0) as u64))))
    }
}

impl Dispatch<'_> {
    async fn until_done(&mut self, until_idle: bool) -> Result<()> {
        let (crew, id) = (&self.worker.crew, self.worker.id());
        let ledger = &crew.outside.ledger;
        let (mut queued, mut next_look) = (ledger.signals().queued(), Instant::now());
        while !crew.is_stopping() {
            std::iter::from_fn(|| self.chains.try_join_next()).try_for_each(joined)?;
            if self.may_be_due && self.room() > 0 {
                self.withdraw().await?;
            }
            if let (true, room @ 1..) = (self.may_be_due, self.room()) {
                queued.mark_unchanged();
                let reach = self.reach.clone();
                self.start(ledger.write(Commit::Unsynced, move |tx| tx.claim(id, &reach, room)).await)?;
            }
            let may_end = until_idle && self.chains.is_empty();
            if Instant::now() >= next_look || may_end {
                let Some(due_in) = self.worker.look(&self.reach, may_end).await? else { break };
                self.may_be_due |= due_in.is_zero();
                let every =
                    if self.last_work.elapsed() > DOZE_AFTER { DOZING_LOOK_EVERY } else { LOOK_EVERY };
                next_look = Instant::now() + if due_in.is_zero() { every } else { due_in.min(every) };
            }
            match (self.may_be_due, self.room()) {
                (true, 1..) => continue,
                (false, room @ 1..) if self.standing.is_none() => {
                    let reach = self.reach.clone();
                    self.standing = Some(ledger.stand(move |tx| tx.claim(id, &reach, room)));
                }
                _ => {}
            }
            let standing = futures::future::OptionFuture::from(
                self.standing.as_mut().map(|standing| &mut standing.receipt),
            );
            tokio::select! {
                biased;
                () = crew.stopping() => {}
                Some(claimed) = standing => {
                    self.standing = None;
                    next_look = next_look.min(Instant::now() + SOON);
                    self.start(claimed)?;
                }
                Some(ended) = self.chains.join_next() => joined(ended)?,
                _ = queued.changed(), if !self.may_be_due => (self.may_be_due, next_look) = (true, next_look.min(Instant::now() + SOON)),
                () = tokio::time::sleep_until(next_look) => {}
            }
        }
        Ok(())
    }

    fn room(&self) -> usize {
        self.worker.concurrency - self.chains.len()
    }

    /// A standing claim that has been made is seen through.
    async fn withdraw(&mut self) -> Result<()> {
        let Some(receipt) = self.standing.take().and_then(Standing::withdraw) else { return Ok(()) };
        let was_due = self.may_be_due;
        self.start(receipt.await).map(|()| self.may_be_due |= was_due)
    }

    fn start(&mut self, claimed: Result<Claimed>) -> Result<()> {
        let (leases, more) = match claimed {
            Err(error) if error.code == Code::LedgerInterrupted => (Vec::new(), true),
            claimed => claimed?,
        };
        (self.may_be_due, self.last_work) = (more, Instant::now());
        leases
            .into_iter()
            .for_each(|lease| drop(self.chains.spawn(self.worker.crew.clone().run_chain(lease, true))));
        Ok(())
    }
}

fn joined(ended: Result<Result<()>, tokio::task::JoinError>) -> Result<()> {
    ended.map_err(Error::internal)?
}
