//! Claim, run an attempt, commit.

mod attempt;
mod chain;
mod dispatch;
mod prepare;
mod publish;
mod scope;

use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::sync::watch;

use crate::error::{Code, Error, Result};
use crate::journal::Outside;
use crate::ledger::{Commit, Presence, Reach, RunRef, WorkerId};
use crate::model::units::Span;
use crate::registry::Registry;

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
            weak.upgrade()
                .filter(|outside| outside.ledger.is_shared())
                .map(|outside| outside.ledger.write(Commit::Nothing, |_| Ok(())));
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
}
