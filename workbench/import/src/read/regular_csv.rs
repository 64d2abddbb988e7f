//! Delimited text with exactly one full row on each line, parsed in parallel by polars.
//!
//! Polars pads short rows and does not say which line a row came from, so it is given only text
//! where neither can matter.

use std::io::Cursor;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringViewArray};
use arrow_buffer::{Buffer, NullBuffer};
use bytes::Bytes;
use memchr::{memchr, memchr_iter};
use polars::prelude::{Column, CsvReadOptions, DataType, Field, Schema, SerReader, StringChunked};
use rayon::prelude::*;

use super::header::is_blank;
use super::quotes;
use super::rows::batch;
use crate::limits;

/// Small enough that a chunk is still in cache when it is parsed, having been checked.
const CHUNK_BYTES: usize = 1 << 20;

/// The rows of `body`, or nothing if it is not regular.
pub(super) fn read(body: &str, separator: u8, columns: usize) -> Option<Vec<RecordBatch>> {
    let fields = (0..columns).map(|at| Field::new(at.to_string().into(), DataType::String));
    let options = CsvReadOptions::default()
        .with_has_header(false)
        .with_schema(Some(Arc::new(Schema::from_iter(fields))))
        .with_n_threads(Some(1))
        .map_parse_options(|options| options.with_separator(separator));
    let chunks = chunks(body.as_bytes(), CHUNK_BYTES);
    chunks.into_par_iter().map(|chunk| parse(chunk, separator, columns, options.clone())).collect()
}

/// Runs of whole lines, of about `size` bytes each.
pub(super) fn chunks(mut text: &[u8], size: usize) -> Vec<&[u8]> {
    let mut chunks = Vec::new();
    while !text.is_empty() {
        let line_end = text.get(size..).and_then(|rest| memchr(b'\n', rest));
        let (chunk, rest) = text.split_at(line_end.map_or(text.len(), |at| size + at + 1));
        chunks.push(chunk);
        text = rest;
    }
    chunks
}

fn parse(
    chunk: &[u8],
    separator: u8,
    columns: usize,
    options: CsvReadOptions,
) -> Option<RecordBatch> {
    let separators = |text| {
        let quoted = quotes::survey(text, separator).ok().filter(|quoted| !quoted.irregular)?;
        Some(memchr_iter(separator, text).count() - quoted.separators)
    };
    let unended = chunk.strip_suffix(b"\n").unwrap_or(chunk);
    let lines = 1 + memchr_iter(b'\n', unended).count();
    if chunk.len() > limits::CELL_BYTES
        || columns < 2
        // Polars would drop a byte-order mark from the chunk's first cell.
        || chunk.starts_with("\u{feff}".as_bytes())
        || separators(chunk)? != lines * (columns - 1)
        || memchr_iter(b'\r', chunk).any(|at| chunk.get(at + 1) != Some(&b'\n'))
    {
        return None;
    }
    let frame = options.into_reader_with_file_handle(Cursor::new(chunk)).finish().ok()?;
    let cells: Vec<_> = frame.columns().iter().map(Column::str).collect::<Result<_, _>>().ok()?;

    let has_blank = |cells: &&StringChunked| cells.iter().any(|cell| cell.is_none_or(is_blank));
    let is_full = |line| separators(line) == Some(columns - 1);
    let may_have_empty_rows = cells.iter().all(has_blank);
    // A long row can make up for a short one in the count above.
    let padded = cells.last()?.has_nulls() && !unended.split(|&b| b == b'\n').all(is_full);
    if frame.height() != lines || may_have_empty_rows || padded {
        return None;
    }
    batch(cells.into_iter().map(to_arrow).collect::<Option<_>>()?).ok()
}

/// Polars has its own Arrow types, with the same layout. The text itself is not copied.
fn to_arrow(cells: &StringChunked) -> Option<ArrayRef> {
    let cells = cells.rechunk();
    let array = cells.downcast_iter().next()?;
    let views = array.views().iter().map(|view| view.as_u128()).collect();
    let text = array.data_buffers().iter().map(|text| Bytes::from_owner(text.clone()).into());
    let nulls = cells.rechunk_validity().map(|valid| valid.iter().collect::<NullBuffer>());
    Some(Arc::new(StringViewArray::try_new(views, text.collect::<Vec<Buffer>>(), nulls).ok()?))
}
