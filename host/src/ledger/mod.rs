//! The ledger: named, conditional transactions, and all the SQL.
//!
//! Each operation is a method of [`Tx`]. [`Ledger::write`] runs one on the process's single writing
//! connection, where many share one commit; [`Ledger::read`] runs one on a snapshot.

mod access;
mod advance;
mod approvals;
mod audit;
mod blobs;
mod cache;
mod claims;
mod controls;
mod copy;
mod db;
mod doubts;
mod edits;
mod effects;
mod endings;
mod events;
mod files;
mod items;
mod keys;
mod leases;
mod lists;
mod metrics;
mod modules;
mod news;
mod notices;
mod placement;
mod retention;
mod runs;
mod schedules;
mod sequences;
mod show;
mod slots;
mod submit;
#[cfg(test)]
pub mod tests;
mod tools;
mod turns;
mod tx;
mod undo;
mod uploads;
pub mod views;
mod waits;
mod workers;
mod workspaces;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering};

use parking_lot::Mutex;

use tokio::sync::Semaphore;

pub use self::audit::{AuditEntry, GENESIS};
pub use self::blobs::{BlobSink, module_blob};
pub use self::claims::Reach;
use self::db::{Access, Connection};
pub use self::db::{Address, Kind, MIGRATIONS, Server};
pub use self::doubts::Resolved;
pub use self::effects::{EffectId, Intent, Recorded, SentKey};
pub use self::endings::{Link, Report, Success, Verdict};
pub use self::events::{Denial, Event, EventKind, Notes, Progress};
pub use self::files::{Committed, FileReport};
pub use self::keys::Opening;
pub use self::leases::Lease;
pub use self::lists::Load;
pub use self::modules::{ModuleInfo, ModuleKind, NewModule};
pub use self::news::{Rest, Signals};
pub use self::notices::Notice;
pub use self::placement::Site;
pub use self::runs::RunRef;
pub use self::schedules::Schedule;
pub use self::sequences::{Reached, StatePath};
pub use self::submit::{ELSEWHERE, NewRun, StoredPlan, Submitted};
pub use self::tx::Tx;
pub use self::uploads::upload_blob;
pub use self::waits::Awaited;
pub use self::workers::{Presence, WorkerId};
pub use self::workspaces::{Node, Update, blobs_of, join};
pub use self::writer::{Commit, Receipt, Standing};
use crate::error::{Code, Error, Result};

const MAX_READERS: usize = 4;

/// What every transaction of this process can use.
pub(crate) struct Shared {
    address: Address,
    site: Site,
    cache: cache::Cache,
    signals: Signals,
    /// The namespace whose turn it was last.
    last_turn: Mutex<String>,
    in_turn: AtomicBool,
    /// How many commits this process has synced.
    syncs: AtomicU64,
    pid: u32,
    /// Of any worker of this process, in milliseconds.
    longest_lease: AtomicI64,
    readers: Mutex<Vec<Box<dyn Connection>>>,
}

impl Shared {
    fn new(address: Address, site: Site) -> Self {
        Self {
            address,
            site,
            cache: cache::Cache::default(),
            signals: Signals::default(),
            last_turn: Mutex::default(),
            in_turn: true.into(),
            syncs: 0.into(),
            pid: std::process::id(),
            longest_lease: 0.into(),
            readers: Mutex::default(),
        }
    }

    fn is_shared(&self) -> bool {
        matches!(self.address, Address::Server(_))
    }

    fn transact<T>(
        &self,
        connection: &dyn Connection,
        access: Access,
        work: impl FnOnce(&Tx<'_>) -> Result<T>,
    ) -> Result<T> {
        let tx = Tx::new(connection, self, connection.begin(access)?);
        work(&tx)
            .and_then(|result| connection.commit(&tx.news.take()).map(|()| result))
            .inspect_err(|_| connection.rollback())
    }

    fn read<T>(&self, query: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        let idle = self.readers.lock().pop();
        let connection = idle.map_or_else(|| self.address.connect(false), Ok)?;
        let result = self.transact(&*connection, Access::Read, query);
        let mut readers = self.readers.lock();
        if readers.len() < 2 * MAX_READERS {
            readers.push(connection);
        }
        result
    }
}

/// A ledger that one thread has to itself, for a copy. All of this blocks.
pub struct Direct {
    shared: Shared,
    connection: Box<dyn Connection>,
}

impl Direct {
    pub fn open(address: Address, site: Site) -> Result<Self> {
        Ok(Self { connection: address.connect(true)?, shared: Shared::new(address, site) })
    }

    pub fn read<T>(&self, query: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        self.shared.transact(&*self.connection, Access::Read, query)
    }

    pub fn write<T>(&self, change: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        self.shared.transact(&*self.connection, Access::Write { sync: true }, change)
    }
}

pub struct Ledger {
    shared: Arc<Shared>,
    reading: Arc<Semaphore>,
    writer: writer::Writer,
    /// On a server, quick reads share a transaction too.
    glancer: Option<writer::Writer>,
    listening: std::sync::Once,
}

impl Ledger {
    pub fn open(address: Address, site: Site) -> Result<Self> {
        let connection = match address {
            Address::File(..) => address.connect(true)?,
            // This thread may be a runtime's, on which a connection cannot wait.
            Address::Server(_) => std::thread::scope(|scope| scope.spawn(|| address.connect(true)).join())
                .map_err(|_| Error::internal("connecting to the ledger has panicked"))??,
        };
        let shared = Arc::new(Shared::new(address, site));
        let (writer, reading) = (
            writer::Writer::start("ledger", connection, shared.clone())?,
            Semaphore::new(MAX_READERS).into(),
        );
        let glancer = shared
            .is_shared()
            .then(|| writer::Writer::start("ledger reader", shared.address.connect(false)?, shared.clone()));
        Ok(Self { glancer: glancer.transpose()?, shared, reading, writer, listening: std::sync::Once::new() })
    }

    /// Whether other machines may use it.
    pub fn is_shared(&self) -> bool {
        self.shared.is_shared()
    }

    pub fn address(&self) -> &Address {
        &self.shared.address
    }

    pub fn is_heard(&self) -> bool {
        self.listening.is_completed()
    }

    /// From now on, [`Self::signals`] also has what other machines commit.
    pub fn listen(&self) {
        if let Address::Server(server) = &self.shared.address {
            self.listening.call_once(|| {
                drop(tokio::spawn(db::listen((**server).clone(), Arc::downgrade(&self.shared))))
            });
        }
    }

    /// As [`Self::write`], and again if a lost connection kept it from happening.
    pub async fn insist<T: Send + 'static>(
        &self,
        commit: Commit,
        operation: impl Fn(&Tx<'_>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let operation = Arc::new(operation);
        loop {
            let operation = operation.clone();
            match self.write(commit, move |tx| operation(tx)).await {
                Err(error) if error.code == Code::LedgerInterrupted => {}
                result => return result,
            }
        }
    }

    /// Queues an operation at once. Operations take effect in the order in which they were queued.
    pub fn write<T: Send + 'static>(
        &self,
        commit: Commit,
        operation: impl FnOnce(&Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Receipt<T> {
        self.writer.queue(commit, operation)
    }

    /// Queues a write that nobody waits for. No later write is committed without it, unless it is refused.
    pub fn owe(&self, operation: impl Fn(&Tx<'_>) -> Result<()> + Send + 'static) {
        self.writer.owe(operation);
    }

    /// Runs an operation at the end of this process's next transaction that queues a step.
    pub fn stand<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Standing<T> {
        self.writer.stand(operation)
    }

    /// Makes sure that all is on disk which was committed when [`Tx::syncs`] said this.
    pub async fn sync_since(&self, syncs: u64) -> Result<()> {
        if self.is_shared() || self.shared.syncs.load(Ordering::Acquire) > syncs {
            return Ok(());
        }
        self.write(Commit::Synced, |_| Ok(())).await
    }

    /// Reads what is committed, without holding up the writer.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.reading.clone().acquire_owned().await.map_err(Error::internal)?;
        let shared = self.shared.clone();
        let task = tokio::task::spawn_blocking(move || (shared.read(query), turn).0);
        task.await.map_err(Error::internal)?
    }

    /// As [`Self::read`], on this thread. This blocks.
    pub fn read_here<T>(&self, query: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        self.shared.read(query)
    }

    /// As [`Self::read`], for a query that takes microseconds.
    pub async fn glance<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match &self.glancer {
            // One caller's error is not the others'.
            Some(glancer) => glancer.queue(Commit::Nothing, move |tx| Ok(query(tx))).await.flatten(),
            None => self.shared.read(query),
        }
    }

    pub fn signals(&self) -> &Signals {
        &self.shared.signals
    }
}
