//! SQLite: one machine, with its clocks and its file locks.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use rusqlite::CachedStatement;
use rusqlite::types::ValueRef;
use rustix::time::{ClockId, clock_gettime};

use super::{Access, Cell, Connection, Row};
use crate::error::{Code, Error, Result};
use crate::ledger::news::News;
use crate::model::units::Moment;

pub struct Sqlite {
    connection: rusqlite::Connection,
    syncing: std::cell::Cell<Option<bool>>,
    /// When the log's size was last looked at, if this connection writes.
    looked: std::cell::Cell<Instant>,
}

impl Sqlite {
    pub fn new(connection: rusqlite::Connection) -> Self {
        connection.set_prepared_statement_cache_capacity(512);
        Self { connection, syncing: None.into(), looked: Instant::now().into() }
    }

    /// An empty ledger that is kept nowhere.
    pub fn in_memory() -> Result<Self> {
        let connection = rusqlite::Connection::open_in_memory()?;
        connection.execute_batch(&super::MIGRATIONS.concat())?;
        Ok(Self::new(connection))
    }

    fn bound(&self, sql: &str, params: Vec<Cell<'_>>) -> Result<CachedStatement<'_>> {
        let mut statement = self.connection.prepare_cached(sql)?;
        for (index, cell) in (1_usize..).zip(&params) {
            let value = match cell {
                Cell::Null => ValueRef::Null,
                Cell::Bool(flag) => ValueRef::Integer((*flag).into()),
                Cell::Int(number) => ValueRef::Integer(*number),
                Cell::Real(number) => ValueRef::Real(*number),
                Cell::Text(text) => ValueRef::Text(text.as_bytes()),
                Cell::Blob(bytes) => ValueRef::Blob(bytes),
                Cell::Unfit(why) => return Err(Error::internal(why)),
            };
            statement.raw_bind_parameter(index, value)?;
        }
        Ok(statement)
    }
}

impl Connection for Sqlite {
    fn begin(&self, access: Access) -> Result<Moment> {
        if let Access::Write { sync } = access
            && self.syncing.get() != Some(sync)
        {
            self.connection.pragma_update(None, "synchronous", if sync { "FULL" } else { "NORMAL" })?;
            self.syncing.set(Some(sync));
        }
        self.queue(if access == Access::Read { "BEGIN" } else { "BEGIN IMMEDIATE" }, Vec::new())?;
        let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        let [steady, awake] = [ClockId::Boottime, ClockId::Monotonic]
            .map(clock_gettime)
            .map(|time| time.tv_sec * 1000 + time.tv_nsec / 1_000_000);
        Ok(Moment { wall, steady, awake })
    }

    fn commit(&self, _: &News) -> Result<()> {
        self.queue("COMMIT", Vec::new())?;
        if self.syncing.get().is_some() && self.looked.get().elapsed() > Duration::from_secs(1) {
            let _tried_again_soon = super::sqlite_file::bound_log(&self.connection);
            self.looked.set(Instant::now());
        }
        Ok(())
    }

    fn rollback(&self) {
        let _may_be_over_already = self.queue("ROLLBACK", Vec::new());
    }

    fn is_open(&self) -> bool {
        !self.connection.is_autocommit()
    }

    fn queue(&self, sql: &str, params: Vec<Cell<'_>>) -> Result<()> {
        self.execute(sql, params).map(drop)
    }

    fn execute(&self, sql: &str, params: Vec<Cell<'_>>) -> Result<usize> {
        Ok(self.bound(sql, params)?.raw_execute()?)
    }

    fn insert(&self, sql: &str, params: Vec<Cell<'_>>) -> Result<i64> {
        // `RETURNING` would cost a temporary table.
        self.execute(sql.rsplit_once("RETURNING").map_or(sql, |(insert, _)| insert), params)?;
        Ok(self.connection.last_insert_rowid())
    }

    fn query(
        &self,
        sql: &str,
        params: Vec<Cell<'_>>,
        only_first: bool,
        each: &mut dyn FnMut(&dyn Row) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.bound(sql, params)?;
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next()? {
            each(row)?;
            if only_first {
                break;
            }
        }
        Ok(())
    }

    fn faults(&self) -> Result<Vec<String>> {
        let mut check = self.connection.prepare("PRAGMA quick_check(10)")?;
        let lines = check.query_map([], |row| row.get(0))?.collect::<Result<Vec<String>, _>>()?;
        Ok(lines.into_iter().filter(|line| line != "ok").collect())
    }
}

impl Row for rusqlite::Row<'_> {
    fn cell(&self, column: usize) -> Result<Cell<'_>> {
        let damaged =
            |cause| Error::new(Code::Ledger, format!("cannot use the ledger: a text is damaged: {cause}"));
        Ok(match self.get_ref(column)? {
            ValueRef::Null => Cell::Null,
            ValueRef::Integer(number) => Cell::Int(number),
            ValueRef::Real(number) => Cell::Real(number),
            ValueRef::Text(text) => Cell::Text(str::from_utf8(text).map_err(damaged)?.into()),
            ValueRef::Blob(bytes) => Cell::Blob(bytes.into()),
        })
    }
}
