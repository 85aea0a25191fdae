//! Group commit: one thread runs whatever is queued in one transaction, with one sync.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

use super::db::{Access, Connection};
use super::{Shared, Tx};
use crate::error::{Blame, Error, Result};

/// How long an operation that nobody waits for may wait for company.
const LINGER: Duration = Duration::from_millis(2);

/// What must hold of an operation before its caller hears of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Commit {
    /// It only reads, and sees all that was queued before it.
    Nothing,
    /// As `Unsynced`, but it waits a little for company.
    Lazy,
    /// It survives this process. It survives the machine once any later commit is synced.
    Unsynced,
    /// As `Lazy`, and synced.
    Deferred,
    /// It is on disk.
    Synced,
}

/// Hears how the commit went, and answers the caller.
type Answer = Box<dyn FnOnce(&Result<()>) + Send>;
/// Runs in the transaction if there is one, and says whether the transaction may go on.
type Job = Box<dyn FnOnce(Result<&Tx<'_>, &Error>) -> (Answer, Result<()>) + Send>;
/// Whoever takes the job runs it.
type Held = Arc<Mutex<Option<Job>>>;
/// A write that nobody waits for.
type Debt = Box<dyn Fn(&Tx<'_>) -> Result<()> + Send>;

#[derive(Default)]
struct Queue {
    jobs: Vec<(Commit, Job)>,
    /// Each runs at the end of the next transaction that queues a step.
    standing: Vec<Held>,
    /// Every transaction that writes starts with these, until one has been committed.
    debts: Vec<Debt>,
    urgent: bool,
    closed: bool,
}

pub struct Writer {
    queue: Arc<(Mutex<Queue>, Condvar)>,
    thread: Option<JoinHandle<()>>,
}

/// An operation that waits for a step to be queued, so that it can claim the step in the same commit.
pub struct Standing<T> {
    job: Held,
    pub receipt: Receipt<T>,
}

impl<T> Standing<T> {
    /// Gives its receipt if it has begun. If not, it never will.
    pub fn withdraw(self) -> Option<Receipt<T>> {
        self.job.lock().take().is_none().then_some(self.receipt)
    }
}

fn job<T: Send + 'static>(
    commit: Commit,
    operation: impl FnOnce(&Tx<'_>) -> Result<T> + Send + 'static,
) -> (Job, Receipt<T>) {
    let (sender, receiver) = oneshot::channel();
    let job: Job = Box::new(move |tx| {
        // So also a standing claim is not made for a worker that has gone.
        if commit == Commit::Nothing && sender.is_closed() {
            return (Box::new(|_| {}), Ok(()));
        }
        let result = tx.map_err(Error::clone).and_then(|tx| tx.atomically(operation));
        let fault = fault_in(&result);
        let answer = move |committed: &Result<()>| drop(sender.send(committed.clone().and(result)));
        (Box::new(answer), fault.map_or(Ok(()), Err))
    });
    (job, Receipt(receiver))
}

fn fault_in<T>(result: &Result<T>) -> Option<Error> {
    result.as_ref().err().filter(|error| error.code.blame() == Blame::Host).cloned()
}

impl Writer {
    pub(super) fn start(name: &str, connection: Box<dyn Connection>, shared: Arc<Shared>) -> Result<Self> {
        let queue = Arc::new((Mutex::default(), Condvar::new()));
        let theirs = queue.clone();
        let thread = std::thread::Builder::new().name(name.into()).stack_size(4 << 20).spawn(move || {
            while let Some(jobs) = next_batch(&theirs) {
                run(&*connection, &shared, jobs, &theirs.0);
            }
        });
        Ok(Self { queue, thread: Some(thread.map_err(Error::internal)?) })
    }

    pub fn queue<T: Send + 'static>(
        &self,
        commit: Commit,
        operation: impl FnOnce(&Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Receipt<T> {
        let ((job, receipt), (queue, wake)) = (job(commit, operation), &*self.queue);
        let mut queue = queue.lock();
        queue.jobs.push((commit, job));
        let is_urgent = !matches!(commit, Commit::Lazy | Commit::Deferred);
        queue.urgent |= is_urgent;
        if is_urgent || queue.jobs.len() == 1 {
            wake.notify_one();
        }
        receipt
    }

    pub fn owe(&self, operation: impl Fn(&Tx<'_>) -> Result<()> + Send + 'static) {
        self.queue.0.lock().debts.push(Box::new(operation));
        drop(self.queue(Commit::Lazy, |_| Ok(())));
    }

    pub fn stand<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Standing<T> {
        let (job, receipt) = job(Commit::Nothing, operation);
        let job = Arc::new(Mutex::new(Some(job)));
        let standing = &mut self.queue.0.lock().standing;
        standing.retain(|held| Arc::strong_count(held) > 1);
        standing.push(job.clone());
        Standing { job, receipt }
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
fn run(connection: &dyn Connection, shared: &Shared, jobs: Vec<(Commit, Job)>, queue: &Mutex<Queue>) {
    let commit = jobs.iter().map(|(commit, _)| *commit).max().unwrap_or(Commit::Nothing);
    let sync = commit >= Commit::Deferred;
    let access = if commit == Commit::Nothing { Access::Read } else { Access::Write { sync } };
    let mut answers = Vec::with_capacity(jobs.len() + 1);
    let mut perform = |state: Result<_>, job: Job| {
        let (answer, outcome) = job(state.as_ref());
        answers.push(answer);
        state.and_then(|tx| outcome.map(|()| tx))
    };
    let debts = if access == Access::Read { Vec::new() } else { std::mem::take(&mut queue.lock().debts) };
    let begun = connection.begin(access).map(|now| Tx::new(connection, shared, now)).and_then(|tx| {
        let fault = debts.iter().find_map(|debt| fault_in(&tx.atomically(debt)));
        fault.map_or(Ok(tx), Err)
    });
    let mut state = jobs.into_iter().map(|(_, job)| job).fold(begun, &mut perform);
    if state.as_ref().is_ok_and(|tx| tx.news.borrow().queued) {
        let standing = std::mem::take(&mut queue.lock().standing);
        state = standing.iter().filter_map(|held| held.lock().take()).fold(state, &mut perform);
    }
    if access == Access::Read {
        // What was read stands, however the transaction ends.
        let read = state.map(drop);
        answers.into_iter().for_each(|answer| answer(&read));
        return connection.rollback();
    }
    let committed = state.and_then(|tx| {
        // A commit that changes nothing syncs nothing, and what its caller has read may not be on disk.
        if commit == Commit::Synced && !tx.has_grown() && !tx.is_shared() {
            tx.sync_point()?;
        }
        let news = tx.news.take();
        connection.commit(&news)?;
        shared
            .syncs
            .fetch_add(u64::from(commit == Commit::Synced || (sync && tx.has_grown())), Ordering::Release);
        shared.signals.raise(news);
        Ok(())
    });
    if committed.is_err() {
        connection.rollback();
        queue.lock().debts.splice(..0, debts);
    }
    answers.into_iter().for_each(|answer| answer(&committed));
}

/// The result of a queued operation. Dropping it withdraws none that writes.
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
