//! One JSON object as one row. Nested objects become dotted columns; lists stay as their text.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::header::names_errors;
use super::rows::Rows;
use crate::{Fault, limits};

/// A string, borrowed unless it has escapes.
#[derive(Deserialize)]
pub(crate) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Where the values go while serde drives the parse.
pub(crate) struct Sink<'r> {
    rows: &'r mut Rows,
    /// serde's errors carry only text, so the real fault waits here.
    fault: Option<Fault>,
}

impl<'r> Sink<'r> {
    pub fn new(rows: &'r mut Rows) -> Self {
        Self { rows, fault: None }
    }

    pub fn explain(&mut self, error: serde_json::Error) -> Fault {
        self.fault.take().unwrap_or_else(|| Fault::json(error))
    }

    fn stop<E: de::Error>(&mut self, fault: Fault) -> E {
        self.fault = Some(fault);
        E::custom("refused")
    }
}

/// Adds the fields of `object` to the current row.
pub(crate) fn put_fields(rows: &mut Rows, object: &RawValue) -> Result<(), Fault> {
    put_object(rows, "", object.get(), 0)
}

/// Adds a row from a line that holds one object and nothing else.
pub(super) fn put_line(rows: &mut Rows, line: &str) -> serde_json::Result<()> {
    let (sink, mut parser) = (&mut Sink::new(rows), serde_json::Deserializer::from_str(line));
    Fields { sink, prefix: "", depth: 0, starts_row: true }.deserialize(&mut parser)?;
    parser.end()
}

/// Adds `value` to the current row, as the column `name` or, for an object, as columns below it.
pub(crate) fn put_value(rows: &mut Rows, name: &str, value: &RawValue) -> Result<(), Fault> {
    put(rows, name, value.get(), 0)
}

#[inline]
fn put(rows: &mut Rows, name: &str, json: &str, depth: usize) -> Result<(), Fault> {
    if json.starts_with('{') {
        // The object takes its own name too, so that a second value for the key is noticed.
        // JavaScript writes an error as `{}`.
        let is_kept = rows.keeps_whole(name) || json == "{}" && names_errors(name);
        rows.put(name, is_kept.then_some(json))?;
        put_object(rows, &format!("{name}."), json, depth + 1)
    } else {
        rows.put(name, cell(json)?.as_deref())
    }
}

/// A value as a cell's text. Numbers are not parsed, so none loses a digit.
#[inline]
pub(crate) fn cell(json: &str) -> Result<Option<Cow<'_, str>>, Fault> {
    Ok(match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(text) if !text.bytes().fold(false, |found, byte| found | (byte == b'\\')) => {
            Some(text.into())
        }
        Some(_) => {
            let text = serde_json::Deserializer::from_str(json).deserialize_bytes(LossyText);
            Some(text.map_err(Fault::json)?.into())
        }
        None if json == "null" => None,
        // pandas writes a column of integers as floats once one of them is missing.
        None => Some(json.strip_suffix(".0").unwrap_or(json).into()),
    })
}

/// Python writes half an emoji where text was cut inside one. serde accepts that only as bytes.
struct LossyText;

impl Visitor<'_> for LossyText {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}

fn put_object(rows: &mut Rows, prefix: &str, json: &str, depth: usize) -> Result<(), Fault> {
    Fault::check(depth, limits::NESTING, "levels of nesting")?;
    let mut sink = Sink::new(rows);
    let fields = Fields { sink: &mut sink, prefix, depth, starts_row: false };
    let read = fields.deserialize(&mut serde_json::Deserializer::from_str(json));
    read.map_err(|error| sink.explain(error))
}

struct Fields<'a, 'r> {
    sink: &'a mut Sink<'r>,
    prefix: &'a str,
    depth: usize,
    starts_row: bool,
}

impl<'de> DeserializeSeed<'de> for Fields<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Fields<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a row, written as an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Self { sink, prefix, depth, starts_row } = self;
        if starts_row {
            sink.rows.start(sink.rows.len() as u64 + 1).map_err(|fault| sink.stop(fault))?;
        }
        while let Some((Text(key), value)) = map.next_entry::<Text, &RawValue>()? {
            let name = if prefix.is_empty() { key } else { format!("{prefix}{key}").into() };
            put(sink.rows, &name, value.get(), depth).map_err(|fault| sink.stop(fault))?;
        }
        Ok(())
    }
}

/// Reads a list of objects as rows, in one pass.
pub(crate) struct RowList<'a, 'r>(pub &'a mut Sink<'r>);

impl<'de> DeserializeSeed<'de> for RowList<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for RowList<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of rows")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        loop {
            let row = Fields { sink: self.0, prefix: "", depth: 0, starts_row: true };
            if list.next_element_seed(row)?.is_none() {
                return Ok(());
            }
        }
    }
}
