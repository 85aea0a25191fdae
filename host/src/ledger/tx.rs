//! A transaction.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use super::db::{Connection, FromCell, FromRow, Params};
pub(super) use super::db::{Json, params, row};
use super::news::News;
use super::slots::{RunRow, RunSeq};
use super::{Shared, WorkerId};
use crate::error::{Code, Error, Result};
use crate::model::names::Digest;
use crate::model::units::Moment;

pub struct Tx<'a> {
    pub(super) connection: &'a dyn Connection,
    pub(super) shared: &'a Shared,
    pub(super) now: Moment,
    pub(super) news: RefCell<News>,
    pub(super) memo: RefCell<Memo>,
    /// Within [`Self::atomically`]: whether its savepoint is set, which its first write does.
    savepoint: Cell<Option<bool>>,
    has_written: Cell<bool>,
}

/// What many operations of one transaction read again and again. Nobody else writes meanwhile.
#[derive(Default)]
pub(super) struct Memo {
    pub runs: HashMap<RunSeq, RunRow>,
    /// Whether a module is revoked, and whether it is halted.
    pub obstacles: HashMap<Option<Digest>, (bool, bool)>,
    pub audit_head: Option<(i64, Digest)>,
    pub attending: Option<Vec<WorkerId>>,
}

impl<'a> Tx<'a> {
    pub(super) fn new(connection: &'a dyn Connection, shared: &'a Shared, now: Moment) -> Self {
        Self {
            connection,
            shared,
            now,
            news: RefCell::default(),
            memo: RefCell::default(),
            savepoint: None.into(),
            has_written: false.into(),
        }
    }

    /// Runs an operation so that, if it is refused, nothing of it remains.
    pub(super) fn atomically<T>(&self, operation: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        self.savepoint.set(Some(false));
        let result = operation(self);
        if self.savepoint.take() != Some(true) || !self.connection.is_open() {
            return result;
        }
        if result.is_err() {
            self.memo.take();
            self.connection.queue("ROLLBACK TO operation", Vec::new())?;
        }
        self.connection.queue("RELEASE operation", Vec::new())?;
        result
    }

    /// How many commits this process has synced before this one.
    pub fn syncs(&self) -> u64 {
        self.shared.syncs.load(std::sync::atomic::Ordering::Acquire)
    }

    pub(super) fn has_written(&self) -> bool {
        self.has_written.get()
    }

    /// Every statement passes here, so that no write leaves the memo stale.
    fn before(&self, sql: &str) -> Result<()> {
        let Some(table) =
            ["UPDATE ", "INSERT INTO ", "DELETE FROM "].iter().find_map(|verb| sql.strip_prefix(verb))
        else {
            return Ok(());
        };
        if sql.starts_with("UPDATE runs") {
            self.memo.borrow_mut().runs.clear();
        } else if table.starts_with("halts") || table.starts_with("modules") {
            self.memo.borrow_mut().obstacles.clear();
        }
        self.has_written.set(true);
        if self.savepoint.get() == Some(false) {
            self.savepoint.set(Some(true));
            self.connection.queue("SAVEPOINT operation", Vec::new())?;
        }
        Ok(())
    }

    pub(super) fn execute(&self, sql: &str, params: impl Params) -> Result<()> {
        self.before(sql)?;
        self.connection.queue(sql, params.cells())
    }

    /// As [`Self::execute`], and says whether any row was changed. On a server, that costs a round trip.
    pub(super) fn changes(&self, sql: &str, params: impl Params) -> Result<bool> {
        self.before(sql)?;
        self.connection.execute(sql, params.cells()).map(|rows| rows > 0)
    }

    /// For a statement that ends in `RETURNING` and its table's key.
    pub(super) fn insert(&self, sql: &str, params: impl Params) -> Result<i64> {
        self.before(sql)?;
        self.connection.insert(sql, params.cells())
    }

    pub(super) fn optional<T: FromRow>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        let mut found = None;
        self.before(sql)?;
        self.connection
            .query(sql, params.cells(), true, &mut |row| T::from_row(row).map(|row| found = Some(row)))?;
        Ok(found)
    }

    pub(super) fn one<T: FromRow>(&self, sql: &str, params: impl Params) -> Result<T> {
        self.optional(sql, params)?.ok_or_else(|| {
            Error::new(Code::Ledger, "cannot use the ledger: a row that it must have is missing")
        })
    }

    pub(super) fn value<T: FromCell>(&self, sql: &str, params: impl Params) -> Result<T> {
        self.one::<(T,)>(sql, params).map(|(value,)| value)
    }

    pub(super) fn all<T: FromRow>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.before(sql)?;
        self.connection
            .query(sql, params.cells(), false, &mut |row| T::from_row(row).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    pub(super) fn column<T: FromCell>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        Ok(self.all::<(T,)>(sql, params)?.into_iter().map(|(value,)| value).collect())
    }

    /// Refuses if an error that was passed over has ended the transaction.
    pub fn still_reads(&self) -> Result<()> {
        if self.connection.is_open() { Ok(()) } else { self.value("SELECT 1", []).map(|_: i64| ()) }
    }

    /// Whether other machines may use the ledger.
    pub fn is_shared(&self) -> bool {
        self.shared.is_shared()
    }
}
