//! JSON and JSON Lines: a list of rows, an object that holds one, or a row on each line.

use std::borrow::Cow;
use std::fmt;

use laas_evalset::{column, normalize_name};
use memchr::{memchr_iter, memmem};
use rayon::prelude::*;
use serde::Deserializer as _;
use serde::de::{self, DeserializeSeed, MapAccess, Visitor};
use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::json_parts;
use super::json_row::{RowList, Sink, Text, put_fields};
use super::rows::{Grid, RowNumbers, Rows};
use crate::Fault;
use crate::harness::{self, inspect, promptfoo};

/// Where the standard's reference harness keeps its rows.
const DEFAULT_ROWS_KEY: &str = "samples";
const PART_LINES: usize = 4096;

/// A value of a JSON Lines file, and the line that it starts on.
pub(crate) type Line<'a> = (u64, &'a RawValue);

/// Reads one document or, if more follows it, JSON Lines.
pub(super) fn read(text: &str, rows_key: Option<&str>) -> Result<Grid, Fault> {
    let rows_key = rows_key.unwrap_or(DEFAULT_ROWS_KEY);
    // Few files have a `NaN`, so none is searched for one until it fails to parse.
    read_strictly(text, rows_key).or_else(|fault| match without_non_finite(text) {
        Cow::Owned(text) => read_strictly(&text, rows_key),
        Cow::Borrowed(_) => Err(fault),
    })
}

/// One value's rows and keys, and whether the text ends after it.
struct Parsed {
    rows: Rows,
    keys: Vec<String>,
    end: serde_json::Result<()>,
}

fn is_list(text: &str) -> bool {
    text.trim_start().starts_with('[')
}

fn parse(text: &str, rows_key: &str, mut rows: Rows) -> Result<Parsed, Fault> {
    let (mut parser, mut sink) = (Deserializer::from_str(text), Sink::new(&mut rows));
    let keys = match is_list(text) {
        true => RowList(&mut sink).deserialize(&mut parser).map(|()| Vec::new()),
        false => parser.deserialize_map(Document { sink: &mut sink, rows_key }),
    };
    let keys = keys.map_err(|error| sink.explain(error))?;
    Ok(Parsed { rows, keys, end: parser.end() })
}

/// Reads a long document on every core. Nothing means that it has to be read whole, which is also
/// how a fault gets its right place.
fn read_in_parts(text: &str, rows_key: &str) -> Option<Grid> {
    let (parts, bare) = (json_parts::split(text), is_list(text));
    let last = Some(parts.len() - 1).filter(|&last| last > 0)?;
    let (open, close) = match bare {
        true => ("[".to_owned(), "]"),
        false => (format!("{{{}:[", serde_json::Value::from(rows_key)), "]}"),
    };
    let read = |(at, part): (usize, &&str)| {
        let text = [if at > 0 { &open } else { "" }, part, if at < last { close } else { "" }];
        let Parsed { rows, keys, end } =
            parse(&text.concat(), rows_key, Rows::one_of(last + 1)).ok()?;
        let ends_in_rows = bare || keys.last().is_some_and(|key| key == rows_key);
        (end.is_ok() && (ends_in_rows || at == last)).then_some((rows, keys))
    };
    let (rows, keys): (Vec<_>, Vec<_>) =
        parts.par_iter().enumerate().map(read).collect::<Option<_>>()?;
    let grid = (!inspect::is_log(&keys.concat())).then(|| Rows::join(rows, "JSON").ok())??;
    Some(Grid { numbers: RowNumbers::default(), ..grid })
}

fn read_strictly(text: &str, rows_key: &str) -> Result<Grid, Fault> {
    if let Some(grid) = read_in_parts(text, rows_key) {
        return Ok(grid);
    }
    let Parsed { rows, keys, end } = parse(text, rows_key, Rows::default())?;
    if is_list(text) {
        return end.map_err(Fault::json).and_then(|()| finish(rows, "JSON"));
    }
    let has = |key: &str| keys.iter().any(|held| held == key);
    match end {
        Ok(()) if inspect::is_log(&keys) => inspect::read_json(text),
        Ok(()) if has("results") && !has(rows_key) && promptfoo::is_log(text) => {
            promptfoo::read_json(text)
        }
        Ok(()) if has(rows_key) => finish(rows, "JSON"),
        Err(error) if has(rows_key) => Err(Fault::json(error)),
        Ok(()) if !keys.iter().any(|key| normalize_name(key) == column::ACTION_ID) => {
            Err(Fault::NoRows { key: rows_key.to_owned(), found: keys })
        }
        _ => read_lines(text),
    }
}

pub(super) fn read_lines(text: &str) -> Result<Grid, Fault> {
    let text = &*without_non_finite(text);
    let lines = lines(text)?;
    if let Some(log) = harness::read_lines(&lines) {
        return log;
    }
    let read = |lines: &[Line], mut rows: Rows| {
        for &(number, line) in lines {
            rows.start(number)?;
            put_fields(&mut rows, line).map_err(on_line(number))?;
        }
        Ok(rows)
    };
    let count = lines.len().div_ceil(PART_LINES);
    let parts = lines.par_chunks(PART_LINES).map(|lines| read(lines, Rows::one_of(count)));
    // Read whole, the fault that is found is the first.
    parts
        .collect::<Result<_, Fault>>()
        .and_then(|parts| Rows::join(parts, "JSON Lines"))
        .or_else(|_| finish(read(&lines, Rows::default())?, "JSON Lines"))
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
}

impl<'de> Visitor<'de> for Document<'_, '_> {
    type Value = Vec<String>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of rows or an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Vec<String>, A::Error> {
        let mut keys: Vec<String> = Vec::new();
        while let Some(Text(key)) = map.next_key()? {
            if key != self.rows_key || inspect::is_log(&keys) {
                map.next_value::<de::IgnoredAny>()?;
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
                    out.extend([text.get(copied..at).unwrap_or_default(), "null"]);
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
