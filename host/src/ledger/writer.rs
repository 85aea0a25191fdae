//! Group commit: one thread runs whatever is queued in one transaction, with one sync.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use tokio::sync::oneshot;

use super::db::{Access, Connection};
use super::{Shared, Tx};
use crate::error::{Blame, Error, Result};

/// How long a deferred operation waits for company.
const LINGER: Duration = Duration::from_millis(2);

/// What must hold of an operation before its caller hears of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Commit {
    /// It only reads, and sees all that was queued before it.
    Nothing,
    /// It survives this process. It survives the machine once any later commit is synced.
    Unsynced,
    /// As `Synced`, but nobody waits for it. It must not fail after its first write, but for a fault of the host.
    Deferred,
    /// It is on disk.
    Synced,
}

/// Hears how the commit went, and answers the caller.
type Answer = Box<dyn FnOnce(&Result<()>) + Send>;
/// Runs in the transaction if there is one, and says whether the transaction may go on.
type Job = Box<dyn FnOnce(Result<&Tx<'_>, &Error>) -> (Answer, Result<()>) + Send>;

#[derive(Default)]
struct Queue {
    jobs: Vec<(Commit, Job)>,
    urgent: bool,
    closed: bool,
}

pub struct Writer {
    queue: Arc<(Mutex<Queue>, Condvar)>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    pub(super) fn start(connection: Box<dyn Connection>, shared: Arc<Shared>) -> Result<Self> {
        let queue = Arc::new((Mutex::default(), Condvar::new()));
        let theirs = queue.clone();
        let thread = std::thread::Builder::new().name("ledger".into()).spawn(move || {
            while let Some(jobs) = next_batch(&theirs) {
                run(&*connection, &shared, jobs);
            }
        });
        Ok(Self { queue, thread: Some(thread.map_err(Error::internal)?) })
    }

    pub fn queue<T: Send + 'static>(
        &self,
        commit: Commit,
        operation: impl FnOnce(&Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Receipt<T> {
        let (sender, receiver) = oneshot::channel();
        let job: Job = Box::new(move |tx| {
            let result = tx.map_err(Error::clone).and_then(|tx| match commit {
                Commit::Nothing | Commit::Deferred => operation(tx),
                Commit::Unsynced | Commit::Synced => tx.atomically(operation),
            });
            let fault = result.as_ref().err().filter(|error| error.code.blame() == Blame::Host).cloned();
            let answer = move |committed: &Result<()>| drop(sender.send(committed.clone().and(result)));
            (Box::new(answer), fault.map_or(Ok(()), Err))
        });
        let (queue, wake) = &*self.queue;
        let mut queue = queue.lock();
        queue.jobs.push((commit, job));
        queue.urgent |= commit != Commit::Deferred;
        if commit != Commit::Deferred || queue.jobs.len() == 1 {
            wake.notify_one();
        }
        Receipt(receiver)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.queue.0.lock().closed = true;
        self.queue.1.notify_one();
        // An operation may own the last handle to the ledger, and a thread cannot wait for itself.
        if let Some(thread) =
            self.thread.take().filter(|thread| thread.thread().id() != std::thread::current().id())
        {
            let _already_reported = thread.join();
        }
    }
}

fn next_batch((queue, wake): &(Mutex<Queue>, Condvar)) -> Option<Vec<(Commit, Job)>> {
    let mut queue = queue.lock();
    wake.wait_while(&mut queue, |queue| queue.jobs.is_empty() && !queue.closed);
    wake.wait_while_until(&mut queue, |queue| !queue.urgent && !queue.closed, Instant::now() + LINGER);
    queue.urgent = false;
    Some(std::mem::take(&mut queue.jobs)).filter(|jobs| !jobs.is_empty())
}

/// A fault of the host fails the whole batch, since the database may have rolled back any part of it.
fn run(connection: &dyn Connection, shared: &Shared, jobs: Vec<(Commit, Job)>) {
    let commit = jobs.iter().map(|(commit, _)| *commit).max().unwrap_or(Commit::Nothing);
    let access = if commit == Commit::Nothing {
        Access::Read
    } else {
        Access::Write { sync: commit >= Commit::Deferred }
    };
    let mut state = connection.begin(access).map(|now| Tx::new(connection, shared, now));
    let mut answers = Vec::with_capacity(jobs.len());
    for (_, job) in jobs {
        let (answer, outcome) = job(state.as_ref());
        answers.push(answer);
        state = state.and_then(|tx| outcome.map(|()| tx));
    }
    let committed = state.and_then(|tx| {
        // A commit that changes nothing syncs nothing, and what its caller has read may not be on disk.
        if commit == Commit::Synced && !tx.has_written() && !tx.is_shared() {
            tx.sync_point()?;
        }
        let news = tx.news.take();
        connection.commit(&news).map(|()| shared.signals.raise(news))
    });
    if committed.is_err() {
        connection.rollback();
    }
    answers.into_iter().for_each(|answer| answer(&committed));
}

/// The result of a queued operation. Dropping it does not withdraw the operation.
pub struct Receipt<T>(oneshot::Receiver<Result<T>>);

impl<T> Receipt<T> {
    /// This blocks.
    pub fn wait(self) -> Result<T> {
        self.0.blocking_recv().unwrap_or_else(|_| Err(writer_gone()))
    }

    /// The result, if it has come. It is given once.
    pub fn try_take(&mut self) -> Option<Result<T>> {
        match self.0.try_recv() {
            Ok(result) => Some(result),
            Err(oneshot::error::TryRecvError::Empty) => None,
            Err(oneshot::error::TryRecvError::Closed) => Some(Err(writer_gone())),
        }
    }
}

impl<T> Future for Receipt<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        Pin::new(&mut self.0).poll(context).map(|result| result.unwrap_or_else(|_| Err(writer_gone())))
    }
}

fn writer_gone() -> Error {
    Error::internal("the ledger's writer has stopped")
}
