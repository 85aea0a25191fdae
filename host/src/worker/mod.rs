//! Claim, run an attempt, commit.

mod attempt;
mod chain;
mod prepare;
mod publish;
mod scope;

use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::error::{Code, Error, Result};
use crate::journal::Outside;
use crate::ledger::{Commit, Presence, Reach, RunRef, WorkerId};
use crate::model::units::Span;
use crate::registry::Registry;

/// How often a worker looks for what other processes did: queued steps, and deaths.
const LOOK_EVERY: Duration = Duration::from_millis(50);
/// After this long with nothing to do, it looks less often.
const DOZE_AFTER: Duration = Duration::from_secs(5);
const DOZING_LOOK_EVERY: Duration = Duration::from_millis(250);
/// A step that was queued may be due a little later, which a look finds out.
const SOON: Duration = Duration::from_millis(5);

const MIN_LEASE: Duration = Duration::from_millis(100);

/// Runs steps. When it is dropped, other workers at once recover whatever it still holds.
pub struct Worker {
    crew: Arc<Crew>,
    concurrency: usize,
    presence: Presence,
    _renewals: mpsc::Sender<()>,
}

/// What a worker's attempts share.
struct Crew {
    outside: Arc<Outside>,
    registry: Arc<Registry>,
    stopping: watch::Sender<bool>,
}

impl Crew {
    fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    async fn stopping(&self) {
        drop(self.stopping.subscribe().wait_for(|stopping| *stopping).await);
    }
}

impl Worker {
    pub(crate) async fn start(
        outside: Arc<Outside>,
        registry: Arc<Registry>,
        concurrency: usize,
        lease: Span,
    ) -> Result<Self> {
        if lease.0 < MIN_LEASE {
            return Err(Error::new(
                Code::Usage,
                format!("a lease of {lease} is too short; the least is {MIN_LEASE:?}"),
            ));
        }
        outside.ledger.listen();
        let presence = outside.ledger.insist(Commit::Unsynced, move |tx| tx.enrol(lease)).await?;
        let (renewals, ended) = mpsc::channel();
        let (id, weak) = (presence.id, Arc::downgrade(&outside));
        // On a thread of its own, so that no number of busy guests can cost the worker its leases.
        let renew = move || {
            while ended.recv_timeout(lease.0 / 3) == Err(mpsc::RecvTimeoutError::Timeout) {
                weak.upgrade()
                    .map(|outside| outside.ledger.write(Commit::Unsynced, move |tx| tx.renew(id, lease)));
            }
            // A server hears that the worker has ended with the next transaction.
            weak.upgrade().map(|outside| outside.ledger.write(Commit::Nothing, |_| Ok(())));
        };
        std::thread::Builder::new().name("lease".into()).spawn(renew).map_err(Error::internal)?;
        let crew = Arc::new(Crew { outside, registry, stopping: watch::Sender::new(false) });
        crew.sweep().await?;
        Ok(Self { crew, concurrency, presence, _renewals: renewals })
    }

    pub(crate) fn id(&self) -> WorkerId {
        self.presence.id
    }

    /// Makes the work end soon and cleanly: guests stop, effects in flight finish, and no attempt is spent.
    pub fn stop(&self) {
        self.crew.stopping.send_replace(true);
    }

    pub fn is_stopping(&self) -> bool {
        self.crew.is_stopping()
    }

    /// Works on every run until [`Self::stop`].
    pub async fn work(&self) -> Result<()> {
        self.dispatch(Reach::All, false).await
    }

    /// Works until all that is left waits for a person, a signal or a timer.
    pub async fn work_until_idle(&self) -> Result<()> {
        self.dispatch(Reach::All, true).await
    }

    /// Works on one run, until it has ended or waits for a person.
    pub async fn work_on(&self, run: &RunRef) -> Result<()> {
        self.dispatch(Reach::Run(run.clone()), true).await
    }

    /// Runs at most one attempt of a run, and says whether there was one.
    pub(crate) async fn work_once(&self, run: &RunRef) -> Result<bool> {
        let (id, reach) = (self.id(), Reach::Run(run.clone()));
        self.look(&reach, false).await?;
        let (mut leases, more) =
            self.crew.outside.ledger.insist(Commit::Unsynced, move |tx| tx.claim(id, &reach, 1)).await?;
        let Some(lease) = leases.pop() else { return Ok(more) };
        self.crew.clone().run_chain(lease, false).await.map(|()| true)
    }

    async fn dispatch(&self, reach: Reach, until_idle: bool) -> Result<()> {
        let mut chains = JoinSet::new();
        let mut result = tokio::select! {
        result = self.claim_until_done(&reach, until_idle, &mut chains) => result,
        never = self.crew.tidy() => match never {},
        };
        if result.is_err() {
            self.stop();
        }
        while let Some(ended) = chains.join_next().await {
            result = result.and(joined(ended));
        }
        result
    }

    async fn claim_until_done(
        &self,
        reach: &Reach,
        until_idle: bool,
        chains: &mut JoinSet<Result<()>>,
    ) -> Result<()> {
        let (ledger, id) = (&self.crew.outside.ledger, self.id());
        let mut queued = ledger.signals().queued();
        let mut may_be_due = true;
        let (mut next_look, mut last_work) = (Instant::now(), Instant::now());
        while !self.crew.is_stopping() {
            std::iter::from_fn(|| chains.try_join_next()).try_for_each(joined)?;
            let free = self.concurrency - chains.len();
            if may_be_due && free > 0 {
                queued.mark_unchanged();
                let reach = reach.clone();
                let (leases, more) =
                    ledger.insist(Commit::Unsynced, move |tx| tx.claim(id, &reach, free)).await?;
                (may_be_due, last_work) = (more, Instant::now());
                leases
                    .into_iter()
                    .for_each(|lease| drop(chains.spawn(self.crew.clone().run_chain(lease, true))));
            }
            if Instant::now() >= next_look || (until_idle && chains.is_empty()) {
                let Some(due_in) = self.look(reach, until_idle && chains.is_empty()).await? else { break };
                may_be_due |= due_in.is_zero();
                if due_in.is_zero() && chains.len() < self.concurrency {
                    continue;
                }
                let every = if last_work.elapsed() > DOZE_AFTER { DOZING_LOOK_EVERY } else { LOOK_EVERY };
                next_look = Instant::now() + if due_in.is_zero() { every } else { due_in.min(every) };
            }
            tokio::select! {
                () = self.crew.stopping() => {}
                Some(ended) = chains.join_next() => joined(ended)?,
                _ = queued.changed(), if !may_be_due => (may_be_due, next_look) = (true, next_look.min(Instant::now() + SOON)),
                () = tokio::time::sleep_until(next_look) => {}
            }
        }
        Ok(())
    }

    /// Recovers what dead workers held. Says how long it is until a step is due, or nothing if it is time to end.
    async fn look(&self, reach: &Reach, end_if_idle: bool) -> Result<Option<Duration>> {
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

fn joined(ended: Result<Result<()>, tokio::task::JoinError>) -> Result<()> {
    ended.map_err(Error::internal)?
}
