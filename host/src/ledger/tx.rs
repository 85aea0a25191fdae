//! A transaction, and how the model's types are stored in columns.

use std::cell::RefCell;
use std::time::{SystemTime, UNIX_EPOCH};

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, Row};
use rustix::time::{ClockId, clock_gettime};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Shared;
use super::news::News;
use crate::error::Result;
use crate::model::effect::EffectStatus;
use crate::model::names::{Digest, Name};
use crate::model::state::{State, Stop};
use crate::model::units::Moment;

pub struct Tx<'a> {
    connection: &'a Connection,
    pub(super) shared: &'a Shared,
    pub(super) now: Moment,
    pub(super) news: RefCell<News>,
}

impl<'a> Tx<'a> {
    pub(super) fn new(connection: &'a Connection, shared: &'a Shared) -> Self {
        let wall = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        let [steady, awake] = [ClockId::Boottime, ClockId::Monotonic]
            .map(clock_gettime)
            .map(|time| time.tv_sec * 1000 + time.tv_nsec / 1_000_000);
        let now = Moment { wall, steady, awake };
        Self { connection, shared, now, news: RefCell::default() }
    }

    /// Runs an operation so that, if it is refused, nothing of it remains.
    pub(super) fn atomically<T>(&self, operation: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        self.execute("SAVEPOINT operation", [])?;
        let result = operation(self);
        if self.connection.is_autocommit() {
            return result;
        }
        if result.is_err() {
            self.execute("ROLLBACK TO operation", [])?;
        }
        self.execute("RELEASE operation", [])?;
        result
    }

    /// Returns the number of rows changed.
    pub(super) fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)?)
    }

    /// Returns the new row's id.
    pub(super) fn insert(&self, sql: &str, params: impl Params) -> Result<i64> {
        self.execute(sql, params).map(|_| self.connection.last_insert_rowid())
    }

    pub(super) fn optional<T: FromRow>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_row(params, T::from_row).optional()?)
    }

    pub(super) fn one<T: FromRow>(&self, sql: &str, params: impl Params) -> Result<T> {
        Ok(self.connection.prepare_cached(sql)?.query_row(params, T::from_row)?)
    }

    pub(super) fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<T> {
        self.one::<(T,)>(sql, params).map(|(value,)| value)
    }

    pub(super) fn all<T: FromRow>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_map(params, T::from_row)?.collect::<Result<_, _>>()?)
    }

    pub(super) fn column<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        Ok(self.all::<(T,)>(sql, params)?.into_iter().map(|(value,)| value).collect())
    }
}

pub(super) trait FromRow: Sized {
    fn from_row(row: &Row<'_>) -> rusqlite::Result<Self>;
}

impl<T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>> FromRow for T {
    fn from_row(row: &Row<'_>) -> rusqlite::Result<Self> {
        row.try_into()
    }
}

/// Declares a struct that a query fills, with a column for each field, in order.
macro_rules! row {
    ($(#[$meta:meta])* $vis:vis struct $name:ident { $($(#[$doc:meta])* $field_vis:vis $field:ident: $type:ty,)+ }) => {
        $(#[$meta])* $vis struct $name { $($(#[$doc])* $field_vis $field: $type,)+ }

        impl TryFrom<&rusqlite::Row<'_>> for $name {
            type Error = rusqlite::Error;

            fn try_from(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
                let mut columns = 0_usize..;
                Ok(Self { $($field: row.get(columns.next().unwrap_or_default())?,)+ })
            }
        }
    };
}
pub(super) use row;

/// A value that is stored as JSON text.
#[derive(Debug)]
pub(super) struct Json<T>(pub T);

impl<T> Json<T> {
    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, slot: Assign<'_>) -> rusqlite::Result<()> {
        let text = serde_json::to_string(&self.0);
        text.map_err(|cause| rusqlite::Error::ToSqlConversionFailure(cause.into()))?.into_sql(slot)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}

impl ToSql for Digest {
    fn to_sql(&self, slot: Assign<'_>) -> rusqlite::Result<()> {
        self.0.to_sql(slot)
    }
}

impl FromSql for Digest {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        FromSql::column_result(value).map(Self)
    }
}

/// Stores a type as text. What is not understood on the way back is an error.
macro_rules! sql_as_text {
    ($($type:ty),+) => {$(
        impl ToSql for $type {
            fn to_sql(&self, slot: Assign<'_>) -> rusqlite::Result<()> {
                self.as_str().to_sql(slot)
            }
        }

        impl FromSql for $type {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                value.as_str()?.parse().map_err(|cause: String| FromSqlError::Other(cause.into()))
            }
        }
    )+};
}

sql_as_text!(Name, State, Stop, EffectStatus, super::ModuleKind);
