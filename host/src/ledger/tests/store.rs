//! A ledger in memory, whose clock moves only when it is told to.

use std::cell::Cell;

use rusqlite::Connection;
use serde_json::Value;
use tempfile::TempDir;

use super::plans;
use crate::error::Result;
use crate::ledger::{NewRun, Presence, Reach, RunRef, Shared, Tx};
use crate::model::units::{Moment, Span};

const FOR_EVER: Span = Span::secs(1 << 30);

pub struct Store {
    connection: Connection,
    shared: Shared,
    now: Cell<i64>,
    _locks: TempDir,
}

impl Store {
    pub fn new() -> Self {
        let (connection, locks) = (Connection::open_in_memory().unwrap(), tempfile::tempdir().unwrap());
        connection.set_prepared_statement_cache_capacity(256);
        connection.execute_batch(&crate::ledger::open::MIGRATIONS.concat()).unwrap();
        let shared = Shared {
            path: locks.path().into(),
            locks: locks.path().into(),
            cache: Default::default(),
            signals: Default::default(),
            readers: Default::default(),
        };
        Self { connection, shared, now: Cell::new(1000), _locks: locks }
    }

    /// An operation that is refused leaves nothing behind.
    pub fn attempt<T>(&self, operation: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        let (transaction, now) = (self.connection.unchecked_transaction()?, self.now.get());
        let mut tx = Tx::new(&self.connection, &self.shared);
        tx.now = Moment { wall: now, steady: now, awake: now };
        let value = operation(&tx)?;
        transaction.commit()?;
        Ok(value)
    }

    #[track_caller]
    pub fn must<T>(&self, operation: impl FnOnce(&Tx<'_>) -> Result<T>) -> T {
        self.attempt(operation).unwrap()
    }

    pub fn changes(&self) -> u64 {
        self.connection.total_changes()
    }

    pub fn wait(&self, millis: i64) {
        self.now.set(self.now.get() + millis);
    }

    /// A step that waits for a signal alone is never due.
    pub fn next_due(&self) -> Option<i64> {
        self.must(|tx| tx.next_due(&Reach::All))
    }

    /// Forgets what a process would lose with its life.
    pub fn restart(&mut self) {
        self.shared.cache = Default::default();
    }

    pub fn enrol(&self) -> Presence {
        self.must(|tx| tx.enrol(FOR_EVER, "boot"))
    }

    pub fn submit(&self, steps: &[Value]) -> RunRef {
        let new = NewRun {
            id: "0123456789abcdef".into(),
            namespace: "default".parse().unwrap(),
            plan: plans::stored(steps),
            inputs: Default::default(),
            files: Default::default(),
            asks: Vec::new(),
            key: None,
            caller: None,
            fresh: true,
            dry: false,
            tags: Vec::new(),
            actor: "test".into(),
        };
        self.must(|tx| tx.submit(&new)).0
    }
}
