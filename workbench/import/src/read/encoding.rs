//! Bytes into text. A broken character spoils only the column that it is in.

use std::borrow::Cow;

use arrow_array::cast::AsArray;
use encoding_rs::{Encoding, UTF_8};
use laas_evalset::UnusableColumn;

use super::rows::Grid;
use crate::Fault;

const BROKEN: char = char::REPLACEMENT_CHARACTER;

/// Text in which nothing may be broken. A byte-order mark overrides `encoding`.
pub(crate) fn decode<'a>(
    bytes: &'a [u8],
    encoding: &'static Encoding,
) -> Result<Cow<'a, str>, Fault> {
    match decode_leniently(bytes, encoding)? {
        (text, None) => Ok(text),
        (_, Some(fault)) => Err(fault),
    }
}

/// The text, and the fault of its first broken character if it has one.
pub(super) fn decode_leniently<'a>(
    bytes: &'a [u8],
    encoding: &'static Encoding,
) -> Result<(Cow<'a, str>, Option<Fault>), Fault> {
    // One name serves a whole set. A UTF-8 file in it would otherwise spell each accent differently.
    let is_utf8 =
        encoding != UTF_8 && encoding.is_ascii_compatible() && str::from_utf8(bytes).is_ok();
    let (text, encoding, malformed) = if is_utf8 { UTF_8 } else { encoding }.decode(bytes);
    let line = |at| 1 + text.bytes().take(at).filter(|&byte| byte == b'\n').count();
    // No table holds a NUL, but a half-written file or UTF-16 read as UTF-8 does.
    if let Some(at) = memchr::memchr(0, text.as_bytes()) {
        return Err(Fault::Nul { line: line(at) });
    }
    let broken = malformed.then(|| text.find(BROKEN)).flatten();
    match broken.map(|at| Fault::Encoding { encoding: encoding.name(), line: line(at) }) {
        // Half a character at the very end is where a file was cut.
        Some(fault) if text.ends_with(BROKEN) => Err(fault),
        fault => Ok((text, fault)),
    }
}

/// Makes each column with a broken character unusable. A broken name could hide any column.
pub(super) fn mark_broken_columns(mut grid: Grid, fault: Fault) -> Result<Grid, Fault> {
    let Fault::Encoding { encoding, .. } = fault else { return Err(fault) };
    if grid.columns.iter().any(|name| name.contains(BROKEN)) {
        return Err(fault);
    }
    for at in 0..grid.columns.len() {
        let arrays = grid.batches.iter().filter_map(|batch| batch.column(at).as_string_view_opt());
        if let Some(row) =
            arrays.flatten().position(|cell| cell.is_some_and(|c| c.contains(BROKEN)))
        {
            let cause = format!("row {} is not {encoding} text", grid.numbers.get(row as u64));
            grid.unusable.insert(at, UnusableColumn { cause, fix: fault.help() });
        }
    }
    Ok(grid)
}
