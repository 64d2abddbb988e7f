//! JSON and JSON Lines: a table, an object that holds one, or a row on each line.

use std::borrow::Cow;
use std::fmt;

use laas_evalset::{column, normalize_name};
use memchr::{memchr_iter, memmem};
use rayon::prelude::*;
use serde::de::{self, DeserializeSeed, MapAccess, Visitor};
use serde::{Deserialize, Deserializer as _};
use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::json_beside::{self, SEARCHED_DEPTH, holds_rows};
use super::json_path::Entries;
use super::json_row::{RowList, Sink, Text, put_fields};
use super::rows::{Grid, Rows};
use super::{Hints, json_layouts, json_parts, json_path};
use crate::Fault;

/// Where the standard's reference harness keeps its rows.
const DEFAULT_ROWS_KEY: &str = "samples";

/// A value of a JSON Lines file, and the line that it starts on.
pub(crate) type Line<'a> = (u64, &'a RawValue);

/// Reads one document or, if more follows it, JSON Lines.
pub(super) fn read(text: &str, rows_key: Option<&str>, hints: &Hints) -> Result<Grid, Fault> {
    // Few files have a `NaN`, so none is searched for one until it fails to parse.
    read_strictly(text, rows_key, hints).or_else(|fault| match without_non_finite(text) {
        Cow::Owned(text) => read_strictly(&text, rows_key, hints),
        Cow::Borrowed(_) => Err(fault),
    })
}

/// One value's rows and keys, and whether the text ends after it.
struct Parsed {
    rows: Rows,
    keys: Vec<String>,
    /// Whether another key holds rows too, or may say how many there are.
    has_other_rows: bool,
    end: serde_json::Result<()>,
}

fn is_list(text: &str) -> bool {
    text.trim_start().starts_with('[')
}

fn parse(text: &str, rows_key: &str, hints: &Hints, mut rows: Rows) -> Result<Parsed, Fault> {
    let (mut parser, mut sink) = (Deserializer::from_str(text), Sink::new(&mut rows));
    let has_other_rows = &mut false;
    let keys = match is_list(text) {
        true => RowList(&mut sink).deserialize(&mut parser).map(|()| Vec::new()),
        false => {
            parser.deserialize_map(Document { sink: &mut sink, rows_key, hints, has_other_rows })
        }
    };
    let keys = keys.map_err(|error| sink.explain(error))?;
    Ok(Parsed { rows, keys, has_other_rows: *has_other_rows, end: parser.end() })
}

/// Reads a long document on every core. Nothing means that it has to be read whole, which is also
/// how a fault gets its right place.
fn read_in_parts(text: &str, rows_key: &str, hints: &Hints) -> Option<Grid> {
    let (parts, bare) = (json_parts::split(text), is_list(text));
    let last = Some(parts.len() - 1).filter(|&last| last > 0)?;
    let (open, close) = match bare {
        true => ("[".to_owned(), "]"),
        false => (format!("{{{}:[", serde_json::Value::from(rows_key)), "]}"),
    };
    let read = |(at, part): (usize, &&str)| {
        let text = [if at > 0 { &open } else { "" }, part, if at < last { close } else { "" }];
        let Parsed { rows, keys, has_other_rows, end } =
            parse(&text.concat(), rows_key, hints, Rows::one_of(last + 1, &hints.whole)).ok()?;
        let ends_in_rows = bare || keys.last().is_some_and(|key| key == rows_key);
        (end.is_ok() && !has_other_rows && (ends_in_rows || at == last)).then_some(rows)
    };
    let rows = parts.par_iter().enumerate().map(read).collect::<Option<_>>()?;
    Rows::join(rows, "JSON").ok()
}

fn read_strictly(text: &str, rows_key: Option<&str>, hints: &Hints) -> Result<Grid, Fault> {
    let key = rows_key.unwrap_or(DEFAULT_ROWS_KEY);
    if let Some(grid) = read_in_parts(text, key, hints) {
        return Ok(grid);
    }
    let mut parser = Deserializer::from_str(text);
    let first = <&RawValue>::deserialize(&mut parser).map_err(Fault::json)?.get();
    let keys: Vec<_> =
        json_path::entries(first).into_iter().flatten().map(|(key, _)| key.into_owned()).collect();
    if keys.iter().filter(|held| *held == key).count() > 1 {
        return Err(Fault::json(format_args!("`{key}` is given more than once")));
    }
    // A key that was named is the user's choice. The usual one is not, if rows are elsewhere too.
    if rows_key.is_none() && keys.iter().any(|held| held == key) {
        let lists = json_path::entries(first).into_iter().flatten();
        let rows = lists.filter(|(name, list)| {
            name == key || holds_rows(name, list.get(), hints, SEARCHED_DEPTH)
        });
        let names: Vec<_> = rows.map(|(name, _)| name.into_owned()).collect();
        if names.len() > 1 {
            return Err(Fault::SeveralLists(names));
        }
    }
    let has = |name: &str| keys.iter().any(|held| normalize_name(held) == name);
    let table = match json_path::find(first, key).filter(|_| !is_list(first)) {
        Some(table) => Some(table),
        // pandas' `orient="table"`.
        None if keys == ["schema", "data"] => json_path::find(first, "data"),
        None => (rows_key.is_none() || is_list(first)).then_some(first),
    };
    match parser.end() {
        Err(error) if is_list(first) || has(key) => Err(Fault::json(error)),
        Err(_) => read_lines(text, hints),
        Ok(()) => match table.and_then(|table| read_table(table, key, hints)) {
            Some(grid) => {
                let stated = json_beside::stated(first, table.unwrap_or(first), hints);
                Ok(Grid { stated, ..grid? })
            }
            None if has(column::ACTION_ID) => read_lines(text, hints),
            None => Err(Fault::NoRows { key: key.to_owned(), found: keys }),
        },
    }
}

/// Nothing if `json` is an object that is no table.
fn read_table(json: &str, rows_key: &str, hints: &Hints) -> Option<Result<Grid, Fault>> {
    let objects =
        || parse(json, rows_key, hints, Rows::one_of(1, &hints.whole)).map(|parsed| parsed.rows);
    let rows = json_layouts::read(json, hints).or_else(|| is_list(json).then(objects))?;
    Some(rows.and_then(|rows| finish(rows, "JSON")))
}

/// For lines that `json_lines` does not take, such as objects that run over several.
pub(super) fn read_lines(text: &str, hints: &Hints) -> Result<Grid, Fault> {
    let (text, mut rows) = (without_non_finite(text), Rows::one_of(1, &hints.whole));
    for (number, line) in lines(&text)? {
        rows.start(number)?;
        put_fields(&mut rows, line).map_err(on_line(number))?;
    }
    finish(rows, "JSON Lines")
}

/// Whether text starts as JSON Lines do, and not as a document.
pub(super) fn starts_with_a_row(text: &str) -> bool {
    text.split_once('\n').is_some_and(|(first, rest)| {
        let first = without_non_finite(first);
        let is_row =
            |keys: Entries| keys.iter().all(|(key, _)| normalize_name(key) != DEFAULT_ROWS_KEY);
        json_path::entries(&first).is_some_and(is_row) && !rest.trim().is_empty()
    })
}

pub(crate) fn lines(text: &str) -> Result<Vec<Line<'_>>, Fault> {
    let mut values = Deserializer::from_str(text).into_iter::<&RawValue>();
    let (mut lines, mut counted, mut number) = (Vec::new(), 0, 1);
    while let Some(value) = values.next().transpose().map_err(Fault::json)? {
        let start = values.byte_offset() - value.get().len();
        let passed = text.as_bytes().get(counted..start).unwrap_or_default();
        number += memchr_iter(b'\n', passed).count() as u64;
        counted = start;
        lines.push((number, value));
    }
    Ok(lines)
}

/// Restates an error that was found in one line alone, where serde counts from that line.
pub(crate) fn on_line(number: u64) -> impl Fn(Fault) -> Fault {
    move |fault| match fault {
        Fault::Malformed { format, cause } => {
            let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
            Fault::malformed(format, format_args!("{cause} at line {number}"))
        }
        other => other,
    }
}

fn finish(rows: Rows, format: &'static str) -> Result<Grid, Fault> {
    if rows.len() > 0 {
        return rows.finish(format);
    }
    // With no rows to name the columns, the set has the ones that every job needs.
    let needed = [column::ACTION_ID, column::GROUND_TRUTH, column::VERDICT];
    Rows::with_columns(&needed.map(str::to_owned)).finish(format)
}

/// The outer object. Gives its keys, having read the rows under `rows_key` on the way.
struct Document<'a, 'r> {
    sink: &'a mut Sink<'r>,
    rows_key: &'a str,
    hints: &'a Hints,
    has_other_rows: &'a mut bool,
}

impl<'de> Visitor<'de> for Document<'_, '_> {
    type Value = Vec<String>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of rows or an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Vec<String>, A::Error> {
        let mut keys: Vec<String> = Vec::new();
        while let Some(Text(key)) = map.next_key()? {
            if key != self.rows_key {
                let value = map.next_value::<&RawValue>()?.get();
                *self.has_other_rows |= json_beside::may_state(&key)
                    || holds_rows(&key, value, self.hints, SEARCHED_DEPTH);
            } else if keys.iter().any(|held| *held == key) {
                return Err(de::Error::custom(format_args!("`{key}` is given more than once")));
            } else {
                map.next_value_seed(RowList(self.sink))?;
            }
            keys.push(key.into_owned());
        }
        Ok(keys)
    }
}

/// Turns the `NaN` and `Infinity` that Python writes, which are not JSON, into `null`.
pub(crate) fn without_non_finite(text: &str) -> Cow<'_, str> {
    non_finite_as(text, "null")
}

/// JSON as Python writes it, with `other` in place of each `NaN` and `Infinity`.
pub fn non_finite_as<'a>(text: &'a str, other: &str) -> Cow<'a, str> {
    const WORDS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];
    let bytes = text.as_bytes();
    if memmem::find(bytes, b"NaN").or_else(|| memmem::find(bytes, b"Infinity")).is_none() {
        return text.into();
    }
    let (mut out, mut copied, mut at, mut in_string) = (String::new(), 0, 0, false);
    while let Some(rest @ [byte, ..]) = bytes.get(at..) {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' if in_string => at += 1,
            b'N' | b'I' | b'-' if !in_string => {
                if let Some(word) = WORDS.iter().find(|word| rest.starts_with(word.as_bytes())) {
                    out.extend([text.get(copied..at).unwrap_or_default(), other]);
                    copied = at + word.len();
                    at = copied - 1;
                }
            }
            _ => {}
        }
        at += 1;
    }
    if copied == 0 { text.into() } else { (out + text.get(copied..).unwrap_or_default()).into() }
}
