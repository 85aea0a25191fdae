//! A transaction.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use super::db::{Bind, Connection, FromCell, FromRow, Params, missing_row};
pub(super) use super::db::{Json, params, row};
use super::news::News;
use super::slots::{RunRow, RunSeq};
use super::{Shared, WorkerId};
use crate::error::{Blame, Error, Result};
use crate::model::names::Digest;
use crate::model::units::Moment;

pub struct Tx<'a> {
    pub(super) connection: &'a dyn Connection,
    pub(super) shared: &'a Shared,
    pub(super) now: Moment,
    pub(super) news: RefCell<News>,
    pub(super) memo: RefCell<Memo>,
    savepoint: Cell<Savepoint>,
    has_grown: Cell<bool>,
}

/// What can take back the writes of the operation that is running.
#[derive(Clone, Copy, PartialEq)]
enum Savepoint {
    /// Its first write sets one.
    Due,
    Set,
    Waived,
    /// It has written without one.
    Missed,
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
            savepoint: Savepoint::Waived.into(),
            has_grown: false.into(),
        }
    }

    /// Runs an operation so that, if it is refused, nothing of it remains.
    pub(super) fn atomically<T>(&self, operation: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        self.savepoint.set(Savepoint::Due);
        let result = operation(self);
        match (self.savepoint.replace(Savepoint::Waived), &result) {
            (Savepoint::Set, _) if self.connection.is_open() => {}
            (Savepoint::Missed, Err(error)) if error.code.blame() != Blame::Host => {
                return Err(Error::internal(format!("a change was refused when it was half made: {error}")));
            }
            _ => return result,
        }
        if result.is_err() {
            self.memo.take();
            self.connection.queue("ROLLBACK TO operation", Vec::new())?;
        }
        self.connection.queue("RELEASE operation", Vec::new())?;
        result
    }

    /// Says that the operation will not be refused any more, which saves it a savepoint. If it fails all the same,
    /// that is a fault of the host, and nothing of the transaction remains.
    pub fn past_refusal(&self) {
        if self.savepoint.get() == Savepoint::Due {
            self.savepoint.set(Savepoint::Waived);
        }
    }

    /// How many commits this process has synced before this one.
    pub fn syncs(&self) -> u64 {
        self.shared.syncs.load(std::sync::atomic::Ordering::Acquire)
    }

    /// Whether a row was surely added. Any other write may have changed no byte.
    pub(super) fn has_grown(&self) -> bool {
        self.has_grown.get()
    }

    #[cfg(test)]
    pub(super) fn has_written(&self) -> bool {
        self.savepoint.get() == Savepoint::Missed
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
        if !self.has_grown() && sql.starts_with("INSERT") {
            self.has_grown.set(!sql.contains("SELECT") && !sql.contains("CONFLICT"));
        }
        match self.savepoint.get() {
            Savepoint::Due => {
                self.savepoint.set(Savepoint::Set);
                self.connection.queue("SAVEPOINT operation", Vec::new())?;
            }
            Savepoint::Waived => self.savepoint.set(Savepoint::Missed),
            Savepoint::Set | Savepoint::Missed => {}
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
        self.optional(sql, params)?.ok_or_else(missing_row)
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

    /// The rows of a query for each of these keys. On a server, that saves a round trip a key.
    pub(super) fn all_of_each<T: FromRow>(&self, sql: &str, keys: &[impl Bind]) -> Result<Vec<Vec<T>>> {
        let mut rows = Vec::from_iter(keys.iter().map(|_| Vec::new()));
        let keys = Vec::from_iter(keys.iter().map(Bind::cell));
        self.connection
            .query_each(sql, &keys, &mut |at, row| T::from_row(row).map(|row| rows[at].push(row)))?;
        Ok(rows)
    }

    pub(super) fn one_of_each<T: FromRow>(&self, sql: &str, keys: &[impl Bind]) -> Result<Vec<T>> {
        self.all_of_each(sql, keys)?.into_iter().map(|mut rows| rows.pop().ok_or_else(missing_row)).collect()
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
