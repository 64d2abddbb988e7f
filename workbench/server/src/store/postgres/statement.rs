//! The store's SQL and values, in the form that PostgreSQL takes.

use rusqlite::types::{Value, ValueRef};
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};

/// Only these many rows go in one statement, so that few statements need be prepared.
const ROW_COUNTS: [usize; 4] = [32, 8, 2, 1];

/// A statement, as the store wrote it, with its parameters.
pub(super) struct Request {
    pub sql: String,
    pub parameters: Vec<Parameter>,
}

#[derive(Debug)]
pub(super) struct Parameter(Value);

impl Request {
    pub fn new(sql: &str, parameters: &[ValueRef]) -> Self {
        let owned = |parameter: &ValueRef| match *parameter {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => Value::Integer(number),
            ValueRef::Real(number) => Value::Real(number),
            ValueRef::Blob(bytes) => Value::Blob(bytes.to_vec()),
            // PostgreSQL refuses a NUL, and with it the whole transaction. No stored text has one,
            // but a caller may look one up.
            ValueRef::Text(text) => {
                Value::Text(String::from_utf8_lossy(text).replace('\0', "\u{fffd}"))
            }
        };
        Self {
            sql: sql.to_owned(),
            parameters: parameters.iter().map(owned).map(Parameter).collect(),
        }
    }
}

/// Writes that wait. The inserts between two other writes are gathered by table.
#[derive(Default)]
pub(super) struct Unsent {
    settled: Vec<Request>,
    /// In the order in which each table was first inserted into.
    inserts: Vec<(String, Vec<Vec<Parameter>>)>,
    pub count: usize,
}

impl Unsent {
    pub fn write(&mut self, request: Request) {
        self.settle_inserts();
        self.settled.push(request);
        self.count += 1;
    }

    pub fn insert(&mut self, Request { sql, parameters }: Request) {
        match self.inserts.iter_mut().find(|(known, _)| *known == sql) {
            Some((_, rows)) => rows.push(parameters),
            None => self.inserts.push((sql, vec![parameters])),
        }
        self.count += 1;
    }

    fn settle_inserts(&mut self) {
        for (insert, rows) in self.inserts.drain(..) {
            let (places, mut rows) =
                (insert.rsplit("VALUES").next().unwrap_or_default(), rows.into_iter());
            while let Some(count) = ROW_COUNTS.into_iter().find(|count| *count <= rows.len()) {
                let parameters = rows.by_ref().take(count).flatten().collect();
                self.settled.push(Request {
                    sql: insert.clone() + &format!(",{places}").repeat(count - 1),
                    parameters,
                });
            }
        }
    }

    pub fn into_requests(mut self) -> Vec<Request> {
        self.settle_inserts();
        self.settled
    }
}

/// Numbers the parameters, and leaves out SQLite's `INDEXED BY`.
pub(super) fn translate(sql: &str) -> String {
    let mut hinted = sql.split(" INDEXED BY ");
    let mut plain = hinted.next().unwrap_or_default().to_owned();
    plain.extend(hinted.map(|rest| rest.trim_start_matches(|c: char| !c.is_whitespace())));
    let mut parts = plain.split('?');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.zip(1..).fold(first, |done, (part, number)| {
        match part.starts_with(|c: char| c.is_ascii_digit()) {
            true => format!("{done}${part}"),
            false => format!("{done}${number}{part}"),
        }
    })
}

impl ToSql for Parameter {
    fn to_sql(
        &self,
        kind: &Type,
        out: &mut bytes::BytesMut,
    ) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        match &self.0 {
            Value::Null => Ok(IsNull::Yes),
            Value::Integer(number) if *kind == Type::BOOL => {
                (*number != 0).to_sql_checked(kind, out)
            }
            Value::Integer(number) => number.to_sql_checked(kind, out),
            Value::Real(number) => number.to_sql_checked(kind, out),
            Value::Text(text) => text.to_sql_checked(kind, out),
            Value::Blob(bytes) => bytes.to_sql_checked(kind, out),
        }
    }

    /// Each value is checked as it is written.
    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
