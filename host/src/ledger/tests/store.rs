//! A ledger in memory or in PostgreSQL, whose clock moves only when it is told to.

use std::cell::Cell;

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tempfile::TempDir;

use super::plans;
use crate::error::Result;
use crate::ledger::db::{Access, Connection, Sqlite};
use crate::ledger::{Address, Kind, NewRun, Presence, Reach, RunRef, Shared, Site, Tx};
use crate::model::units::{Moment, Span};

const FOR_EVER: Span = Span::secs(1 << 30);

pub struct Store {
    connection: Box<dyn Connection>,
    writes: Cell<u64>,
    shared: Shared,
    now: Cell<i64>,
    _locks: TempDir,
    _turn: MutexGuard<'static, ()>,
}

/// The cases share one database, and its worker locks end with each one's connection.
fn postgres() -> Option<Address> {
    let server = std::env::var("STEPWELL_TEST_DATABASE")
        .ok()
        .filter(|_| std::env::var_os("STEPWELL_TEST_SHARED").is_some())?;
    let address = Address::Server(Box::new(server.parse().unwrap()));
    let connection = address.connect(true).unwrap();
    connection.execute("DROP SCHEMA stepwell CASCADE", Vec::new()).unwrap();
    Some(address)
}

impl Store {
    pub fn new() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock();
        let locks = tempfile::tempdir().unwrap();
        let site = Site { id: String::new(), locks: locks.path().into(), secrets: locks.path().into() };
        let address = postgres().unwrap_or(Address::File(locks.path().into(), Kind::Ledger));
        let connection = match &address {
            Address::Server(_) => address.connect(true).unwrap(),
            Address::File(..) => Box::new(Sqlite::in_memory().unwrap()),
        };
        let shared = Shared::new(address, site);
        Self { connection, writes: 0.into(), shared, now: Cell::new(1000), _locks: locks, _turn: turn }
    }

    /// An operation that is refused leaves nothing behind.
    pub fn attempt<T>(&self, operation: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        let now = self.now.get();
        self.connection.begin(Access::Write { sync: false })?;
        let tx = Tx::new(&*self.connection, &self.shared, Moment { wall: now, steady: now, awake: now });
        let result = operation(&tx).and_then(|value| self.connection.commit(&tx.news.take()).map(|()| value));
        self.writes.set(self.writes.get() + u64::from(tx.has_written()));
        result.inspect_err(|_| self.connection.rollback())
    }

    #[track_caller]
    pub fn must<T>(&self, operation: impl FnOnce(&Tx<'_>) -> Result<T>) -> T {
        self.attempt(operation).unwrap()
    }

    pub fn changes(&self) -> u64 {
        self.writes.get()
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
        self.must(|tx| tx.enrol(FOR_EVER))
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
            workspace: None,
        };
        self.must(|tx| tx.submit(&new)).0
    }
}
