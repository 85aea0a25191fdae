//! Values on their way into a statement, and out of a row.

use std::borrow::Cow;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Code, Error, Result};
use crate::model::effect::EffectStatus;
use crate::model::names::{Digest, Name};
use crate::model::state::{State, Stop};

#[derive(Clone, Debug)]
pub enum Cell<'a> {
    Null,
    /// A condition, or 0 or 1 in a column.
    Bool(bool),
    Int(i64),
    Real(f64),
    Text(Cow<'a, str>),
    Blob(Cow<'a, [u8]>),
    /// Why a value cannot be stored. Its statement fails.
    Unfit(String),
}

impl Cell<'_> {
    pub fn into_owned(self) -> Cell<'static> {
        match self {
            Self::Null => Cell::Null,
            Self::Unfit(why) => Cell::Unfit(why),
            Self::Bool(flag) => Cell::Bool(flag),
            Self::Int(number) => Cell::Int(number),
            Self::Real(number) => Cell::Real(number),
            Self::Text(text) => Cell::Text(text.into_owned().into()),
            Self::Blob(bytes) => Cell::Blob(bytes.into_owned().into()),
        }
    }
}

pub trait Bind {
    fn cell(&self) -> Cell<'_>;
}

pub trait FromCell: Sized {
    /// What is not understood is an error.
    fn read(cell: Cell<'_>) -> Result<Self, String>;
}

pub trait Row {
    fn cell(&self, column: usize) -> Result<Cell<'_>>;
}

pub trait FromRow: Sized {
    fn from_row(row: &dyn Row) -> Result<Self>;
}

pub trait Params {
    fn cells(&self) -> Vec<Cell<'_>>;
}

pub fn get<T: FromCell>(row: &dyn Row, column: usize) -> Result<T> {
    T::read(row.cell(column)?).map_err(|cause| {
        Error::new(
            Code::Ledger,
            format!("cannot use the ledger: column {column} of a row is damaged: {cause}"),
        )
    })
}

/// Values of several types, for one statement.
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$(&$value as &dyn $crate::ledger::db::Bind),*] as &[&dyn $crate::ledger::db::Bind] };
}
pub(crate) use params;

/// Declares a struct that a query fills, with a column for each field, in order.
macro_rules! row {
    ($(#[$meta:meta])* $vis:vis struct $name:ident { $($(#[$doc:meta])* $field_vis:vis $field:ident: $type:ty,)+ }) => {
        $(#[$meta])*
        $vis struct $name { $($(#[$doc])* $field_vis $field: $type,)+ }

        impl $crate::ledger::db::FromRow for $name {
            fn from_row(row: &dyn $crate::ledger::db::Row) -> $crate::Result<Self> {
                let mut columns = 0_usize..;
                Ok(Self { $($field: $crate::ledger::db::get(row, columns.next().unwrap_or_default())?,)+ })
            }
        }
    };
}
pub(crate) use row;

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: FromCell, $($rest: FromCell),*> FromRow for ($first, $($rest,)*) {
            fn from_row(row: &dyn Row) -> Result<Self> {
                let mut columns = 0_usize..;
                let mut next = || columns.next().unwrap_or_default();
                Ok((get::<$first>(row, next())?, $(get::<$rest>(row, next())?,)*))
            }
        }
        tuples!($($rest)*);
    };
}
tuples!(A B C D E F G H I J);

impl Params for &[&dyn Bind] {
    fn cells(&self) -> Vec<Cell<'_>> {
        self.iter().map(|value| value.cell()).collect()
    }
}

/// Each length has its own, so that `[]` needs no type.
macro_rules! arrays {
    ($($length:literal)+) => {$(
        impl<T: Bind> Params for [T; $length] {
            fn cells(&self) -> Vec<Cell<'_>> {
                self.iter().map(Bind::cell).collect()
            }
        }
    )+};
}
arrays!(1 2 3 4);

impl Params for [(); 0] {
    fn cells(&self) -> Vec<Cell<'_>> {
        Vec::new()
    }
}

macro_rules! bind {
    ($($type:ty: |$value:ident| $cell:expr;)+) => {$(
        impl Bind for $type {
            fn cell(&self) -> Cell<'_> {
                let $value = self;
                $cell
            }
        }
    )+};
}

bind! {
    bool: |flag| Cell::Bool(*flag);
    i64: |number| Cell::Int(*number);
    u32: |number| Cell::Int((*number).into());
    f64: |number| Cell::Real(*number);
    str: |text| Cell::Text(text.into());
    String: |text| Cell::Text(text.into());
    Cow<'_, str>: |text| Cell::Text((&**text).into());
    [u8]: |bytes| Cell::Blob(bytes.into());
    Vec<u8>: |bytes| Cell::Blob(bytes.into());
    Digest: |digest| digest.0.cell();
}

impl<const N: usize> Bind for [u8; N] {
    fn cell(&self) -> Cell<'_> {
        self[..].cell()
    }
}

impl<T: Bind + ?Sized> Bind for &T {
    fn cell(&self) -> Cell<'_> {
        (**self).cell()
    }
}

impl<T: Bind> Bind for Option<T> {
    fn cell(&self) -> Cell<'_> {
        self.as_ref().map_or(Cell::Null, T::cell)
    }
}

macro_rules! read {
    ($($type:ty { $($pattern:pat => $value:expr),+ })+) => {$(
        impl FromCell for $type {
            fn read(cell: Cell<'_>) -> Result<Self, String> {
                match cell {
                    $($pattern => $value,)+
                    _ => Err(format!("it is no {}", stringify!($type))),
                }
            }
        }
    )+};
}

read! {
    bool { Cell::Bool(flag) => Ok(flag), Cell::Int(number) => Ok(number != 0) }
    i64 { Cell::Int(number) => Ok(number) }
    u32 { Cell::Int(number) => number.try_into().map_err(|_| format!("{number} is out of range")) }
    f64 { Cell::Real(number) => Ok(number) }
    String { Cell::Text(text) => Ok(text.into_owned()) }
    Vec<u8> { Cell::Blob(bytes) => Ok(bytes.into_owned()), Cell::Text(text) => Ok(text.into_owned().into_bytes()) }
}

impl<const N: usize> FromCell for [u8; N] {
    fn read(cell: Cell<'_>) -> Result<Self, String> {
        let bytes = if let Cell::Blob(bytes) = cell { Self::try_from(&*bytes).ok() } else { None };
        bytes.ok_or_else(|| format!("it is not {N} bytes"))
    }
}

impl FromCell for Digest {
    fn read(cell: Cell<'_>) -> Result<Self, String> {
        FromCell::read(cell).map(Self)
    }
}

impl<T: FromCell> FromCell for Option<T> {
    fn read(cell: Cell<'_>) -> Result<Self, String> {
        if matches!(cell, Cell::Null) { Ok(None) } else { T::read(cell).map(Some) }
    }
}

fn text(cell: Cell<'_>) -> Result<Cow<'_, str>, String> {
    if let Cell::Text(text) = cell { Ok(text) } else { Err("it is no text".into()) }
}

/// A value that is stored as JSON text.
#[derive(Debug)]
pub struct Json<T>(pub T);

impl<T> Json<T> {
    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T: Serialize> Bind for Json<T> {
    fn cell(&self) -> Cell<'_> {
        serde_json::to_string(&self.0)
            .map_or_else(|cause| Cell::Unfit(cause.to_string()), |text| Cell::Text(text.into()))
    }
}

impl<T: DeserializeOwned> FromCell for Json<T> {
    fn read(cell: Cell<'_>) -> Result<Self, String> {
        serde_json::from_str(&text(cell)?).map(Self).map_err(|cause| cause.to_string())
    }
}

macro_rules! as_text {
    ($($type:ty),+) => {$(
        bind! { $type: |word| word.as_str().cell(); }

        impl FromCell for $type {
            fn read(cell: Cell<'_>) -> Result<Self, String> {
                text(cell)?.parse()
            }
        }
    )+};
}

as_text!(Name, State, Stop, EffectStatus, crate::ledger::ModuleKind);
