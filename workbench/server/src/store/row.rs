//! Parameters and rows, the same for both databases. SQLite's kinds of value serve for both.

use jiff::Timestamp;
use rusqlite::types::{FromSql, Value, ValueRef};
use tokio_postgres::types::Type;

use crate::Error;

/// A time as it is stored.
pub(super) fn micros(time: Timestamp) -> i64 {
    time.as_microsecond()
}

pub(super) fn time(micros: i64) -> Timestamp {
    Timestamp::from_microsecond(micros).unwrap_or_default()
}

/// What one parameter can be.
pub(super) trait Param {
    fn value(&self) -> ValueRef<'_>;
}

/// A statement's parameters, as a tuple or an array.
pub(super) trait Params {
    fn list(&self) -> Vec<ValueRef<'_>>;
}

/// One row of a result.
pub(super) enum Row<'a> {
    Sqlite(&'a rusqlite::Row<'a>),
    Postgres(&'a tokio_postgres::Row),
}

/// What a whole row is read as.
pub(super) trait FromRow: Sized {
    fn from_row(row: &Row) -> Result<Self, Error>;
}

impl Row<'_> {
    pub fn get<T: FromSql>(&self, at: usize) -> Result<T, Error> {
        let row = match self {
            Self::Sqlite(row) => return Ok(row.get(at)?),
            Self::Postgres(row) => row,
        };
        let value = match row.columns().get(at).map(|column| column.type_()) {
            Some(&Type::BOOL) => {
                row.try_get::<_, Option<bool>>(at)?.map(i64::from).map(ValueRef::Integer)
            }
            Some(&Type::INT4) => {
                row.try_get::<_, Option<i32>>(at)?.map(i64::from).map(ValueRef::Integer)
            }
            Some(&Type::INT8) => row.try_get::<_, Option<i64>>(at)?.map(ValueRef::Integer),
            Some(&Type::BYTEA) => row.try_get::<_, Option<&[u8]>>(at)?.map(ValueRef::Blob),
            _ => row.try_get::<_, Option<&str>>(at)?.map(ValueRef::from),
        };
        T::column_result(value.unwrap_or(ValueRef::Null))
            .map_err(|cause| Error::Database(format!("column {at} cannot be read: {cause}")))
    }
}

macro_rules! params {
    ($($kind:ty, |$own:ident| $value:expr;)+) => {$(
        impl Param for $kind {
            fn value(&self) -> ValueRef<'_> {
                let $own = self;
                $value
            }
        }
    )+};
}

params! {
    bool, |own| ValueRef::Integer((*own).into());
    u8, |own| ValueRef::Integer((*own).into());
    u16, |own| ValueRef::Integer((*own).into());
    u32, |own| ValueRef::Integer((*own).into());
    i64, |own| ValueRef::Integer(*own);
    str, |own| own.into();
    String, |own| own.as_str().into();
    std::borrow::Cow<'_, str>, |own| ValueRef::Text(own.as_bytes());
    Value, |own| own.into();
}

impl<const N: usize> Param for [u8; N] {
    fn value(&self) -> ValueRef<'_> {
        ValueRef::Blob(self)
    }
}

impl<T: Param> Param for Option<T> {
    fn value(&self) -> ValueRef<'_> {
        self.as_ref().map_or(ValueRef::Null, T::value)
    }
}

impl<T: Param + ?Sized> Param for &T {
    fn value(&self) -> ValueRef<'_> {
        T::value(self)
    }
}

impl Params for () {
    fn list(&self) -> Vec<ValueRef<'_>> {
        Vec::new()
    }
}

impl<T: Param> Params for &[T] {
    fn list(&self) -> Vec<ValueRef<'_>> {
        self.iter().map(T::value).collect()
    }
}

impl<T: Param, const N: usize> Params for [T; N] {
    fn list(&self) -> Vec<ValueRef<'_>> {
        self.iter().map(T::value).collect()
    }
}

macro_rules! tuples {
    ($(($($kind:ident $at:tt),+))+) => {$(
        impl<$($kind: Param),+> Params for ($($kind,)+) {
            fn list(&self) -> Vec<ValueRef<'_>> {
                vec![$(self.$at.value()),+]
            }
        }

        impl<$($kind: FromSql),+> FromRow for ($($kind,)+) {
            fn from_row(row: &Row) -> Result<Self, Error> {
                Ok(($(row.get($at)?,)+))
            }
        }
    )+};
}

tuples! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
