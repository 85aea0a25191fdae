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
mod open;
mod retention;
mod runs;
mod schedules;
mod sequences;
mod show;
mod slots;
mod submit;
#[cfg(test)]
mod tests;
mod tools;
mod tx;
mod undo;
mod uploads;
pub mod views;
mod waits;
mod workers;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::Semaphore;

pub use self::audit::{AuditEntry, GENESIS};
pub use self::claims::Reach;
pub use self::doubts::Resolved;
pub use self::effects::{EffectId, Intent, Recorded, SentKey};
pub use self::endings::{Report, Success, Verdict};
pub use self::events::{Denial, Event, EventKind, Notes, Progress};
pub use self::files::{Committed, FileReport};
pub use self::keys::Opening;
pub use self::leases::Lease;
pub use self::lists::Load;
pub use self::modules::{ModuleInfo, ModuleKind, NewModule};
pub use self::news::Signals;
pub use self::notices::Notice;
pub use self::runs::RunRef;
pub use self::schedules::Schedule;
pub use self::sequences::{Reached, Site};
pub use self::submit::{NewRun, StoredPlan, Submitted};
pub use self::tx::Tx;
pub use self::uploads::upload_blob;
pub use self::waits::Awaited;
pub use self::workers::{Presence, WorkerId};
pub use self::writer::{Commit, Receipt};
use crate::error::{Error, Result};

const MAX_READERS: usize = 4;

/// What every transaction of this process can use.
struct Shared {
    path: PathBuf,
    locks: PathBuf,
    cache: cache::Cache,
    signals: Signals,
    readers: Mutex<Vec<Connection>>,
}

impl Shared {
    fn read<T>(&self, query: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        let idle = self.readers.lock().pop();
        let mut connection = idle.map_or_else(|| open::for_reading(&self.path), Ok)?;
        let result = query(&Tx::new(&*connection.transaction()?, self));
        self.readers.lock().push(connection);
        result
    }
}

pub struct Ledger {
    shared: Arc<Shared>,
    reading: Arc<Semaphore>,
    writer: writer::Writer,
}

impl Ledger {
    pub fn open(path: &Path, locks: PathBuf) -> Result<Self> {
        let connection = open::for_writing(path)?;
        let shared = Arc::new(Shared {
            path: path.to_owned(),
            locks,
            cache: cache::Cache::default(),
            signals: Signals::default(),
            readers: Mutex::default(),
        });
        Ok(Self {
            writer: writer::Writer::start(connection, shared.clone())?,
            reading: Arc::new(Semaphore::new(MAX_READERS)),
            shared,
        })
    }

    /// Queues an operation at once. Operations take effect in the order in which they were queued.
    pub fn write<T: Send + 'static>(
        &self,
        commit: Commit,
        operation: impl FnOnce(&Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Receipt<T> {
        self.writer.queue(commit, operation)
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

    /// As [`Self::read`], on this thread, for a query that takes microseconds.
    pub fn peek<T>(&self, query: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        self.shared.read(query)
    }

    /// As [`Self::read`], for a query that takes microseconds.
    pub async fn glance<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Tx<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.peek(query)
    }

    pub fn signals(&self) -> &Signals {
        &self.shared.signals
    }
}
