//! The two databases behind one connection. Every statement is written once, in SQL that both understand.
//!
//! In both, one transaction writes at a time, so a decision sees all that was decided before it.

mod cells;
mod postgres;
mod sqlite;
mod sqlite_file;

use std::path::PathBuf;

pub use self::cells::{Bind, Cell, FromCell, FromRow, Json, Params, Row, get};
pub(super) use self::cells::{params, row};
pub use self::postgres::{Server, listen};
pub use self::sqlite::Sqlite;
pub use self::sqlite_file::Kind;
use super::WorkerId;
use super::news::News;
use crate::error::{Code, Error, Result};
use crate::model::units::Moment;

/// The ledger's format is the number of these that have run. A released one never changes.
pub const MIGRATIONS: [&str; 3] = [
    include_str!("../migrations/1.sql"),
    include_str!("../migrations/2.sql"),
    include_str!("../migrations/3.sql"),
];

/// Where a ledger is.
#[derive(Clone, Debug)]
pub enum Address {
    File(PathBuf, Kind),
    Server(Box<Server>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write { sync: bool },
}

impl Address {
    /// One that `writes` makes the tables, or brings them up to date.
    pub fn connect(&self, writes: bool) -> Result<Box<dyn Connection>> {
        Ok(match self {
            Self::File(path, kind) if writes => Box::new(Sqlite::new(sqlite_file::for_writing(path, *kind)?)),
            Self::File(path, _) => Box::new(Sqlite::new(sqlite_file::for_reading(path)?)),
            Self::Server(server) => Box::new(postgres::Postgres::open(server, writes)?),
        })
    }
}

/// All of these block, and none may be called from within an async task.
pub trait Connection: Send {
    /// Returns the ledger's time.
    fn begin(&self, access: Access) -> Result<Moment>;

    /// An error means that nothing was committed, unless its code is `ledger`.
    fn commit(&self, news: &News) -> Result<()>;

    fn rollback(&self);

    /// Whether the transaction has outlived every error so far.
    fn is_open(&self) -> bool;

    /// It may return before the statement has run. Its error is then that of a later call.
    fn queue(&self, sql: &str, params: Vec<Cell<'_>>) -> Result<()>;

    /// Returns the number of rows changed.
    fn execute(&self, sql: &str, params: Vec<Cell<'_>>) -> Result<usize>;

    /// For an `INSERT` that ends in `RETURNING` and its table's key.
    fn insert(&self, sql: &str, params: Vec<Cell<'_>>) -> Result<i64>;

    fn query(
        &self,
        sql: &str,
        params: Vec<Cell<'_>>,
        only_first: bool,
        each: &mut dyn FnMut(&dyn Row) -> Result<()>,
    ) -> Result<()>;

    /// Runs a query that reads once for each key, which is its one parameter. A row comes with its key's position.
    fn query_each(
        &self,
        sql: &str,
        keys: &[Cell<'_>],
        each: &mut dyn FnMut(usize, &dyn Row) -> Result<()>,
    ) -> Result<()> {
        (keys.iter().enumerate())
            .try_for_each(|(at, key)| self.query(sql, vec![key.clone()], false, &mut |row| each(at, row)))
    }

    /// Where the database says which workers are alive: has it say so of this one, for as long as the token lives.
    fn attend(&self, _: WorkerId, _: std::sync::Weak<()>) -> Result<()> {
        Ok(())
    }

    /// The workers that may be alive, where the database knows.
    fn attending(&self) -> Result<Vec<WorkerId>> {
        Ok(Vec::new())
    }

    /// Makes new ids follow those of rows that were copied in.
    fn follow_ids(&self, _table: &str, _key: &str) -> Result<()> {
        Ok(())
    }

    /// What is wrong with the database, or with its settings.
    fn faults(&self) -> Result<Vec<String>>;
}

pub fn missing_row() -> Error {
    Error::new(Code::Ledger, "cannot use the ledger: a row that it must have is missing")
}

/// The migrations that a ledger of this format lacks.
fn missing(format: usize) -> Result<&'static [&'static str]> {
    MIGRATIONS.get(format..).ok_or_else(|| {
        let message = format!(
            "the ledger has format {format}, and this Stepwell knows only up to {}",
            MIGRATIONS.len()
        );
        Error::new(Code::LedgerNewer, message).hint("upgrade Stepwell; the ledger was not changed")
    })
}
