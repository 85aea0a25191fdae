//! The ledger: named, conditional transactions, and all the SQL.
//!
//! Each operation is a method of [`Tx`]. [`Ledger::write`] runs one on the process's single writing
//! connection, where many share one commit; [`Ledger::read`] runs one on a snapshot.

mod cache;
mod claims;
mod edits;
mod effects;
mod endings;
mod events;
mod files;
mod keys;
mod modules;
mod open;
mod runs;
mod signals;
mod submit;
mod tools;
mod tx;
pub mod views;
mod workers;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::Semaphore;

pub use self::claims::{Lease, Reach};
pub use self::effects::{EffectId, Intent, Recorded, SentKey};
pub use self::endings::{Report, Success};
pub use self::events::{Denial, Event, EventKind, Notes, Progress};
pub use self::files::{Committed, FileReport};
pub use self::keys::Opening;
pub use self::modules::{ModuleInfo, ModuleKind, NewModule};
pub use self::runs::RunRef;
pub use self::signals::Signals;
pub use self::submit::{NewRun, StoredPlan, Submitted};
pub use self::tx::Tx;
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
        let task = tokio::task::spawn_blocking(move || {
            let idle = shared.readers.lock().pop();
            let mut connection = idle.map_or_else(|| open::for_reading(&shared.path), Ok)?;
            let result = query(&Tx::new(&*connection.transaction()?, &shared));
            shared.readers.lock().push(connection);
            drop(turn);
            result
        });
        task.await.map_err(Error::internal)?
    }

    pub fn signals(&self) -> &Signals {
        &self.shared.signals
    }
}
