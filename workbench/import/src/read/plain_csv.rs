//! Delimited text that needs only splitting: no quotes, empty rows or decimal commas.
//!
//! This is what scripts write, and so what the largest files are. A general parser copies every
//! cell, which alone takes longer than the rest of a backtest. Here the scan's threads split one
//! chunk at a time into views of the file's own bytes, and only for the columns that they need.

use std::sync::{Arc, OnceLock};

use arrow_array::{ArrayRef, BinaryViewArray};
use arrow_buffer::Buffer;
use arrow_schema::DataType;
use bytes::Bytes;
use laas_evalset::{Batches, Piece, ScanError, Source, Usage};
use laas_evidence::Digest;
use memchr::{memchr, memchr_iter};
use rayon::prelude::*;

use super::regular_csv::chunks;
use crate::cells::place;
use crate::limits;

/// A chunk and its views fit in cache together.
const CHUNK_BYTES: usize = 128 << 10;
/// Arrow keeps a value of up to this length inside its view.
pub(crate) const INLINE_BYTES: usize = 12;

/// The lines below a header.
pub(super) struct Lines {
    separator: u8,
    columns: Vec<String>,
    first_row: u64,
    chunks: Vec<Chunk>,
}

struct Chunk {
    /// Whole lines, without the last one's end.
    text: Bytes,
    start: u64,
    rows: usize,
}

impl Lines {
    /// Nothing if `body` is not plain.
    pub fn new(body: &Bytes, separator: u8, columns: &[String], first_row: u64) -> Option<Self> {
        let texts = chunks(body, CHUNK_BYTES);
        let rows = texts.par_iter().map(|text| count_rows(text, separator, columns.len()));
        let (mut chunks, mut start) = (Vec::new(), 0);
        for (text, rows) in texts.iter().zip(rows.collect::<Option<Vec<_>>>()?) {
            let text = text.strip_suffix(b"\n").unwrap_or(text);
            chunks.push(Chunk { text: body.slice_ref(text), start, rows });
            start += rows as u64;
        }
        Some(Self { separator, columns: columns.to_vec(), first_row, chunks })
    }
}

fn count_rows(text: &[u8], separator: u8, columns: usize) -> Option<usize> {
    let text = text.strip_suffix(b"\n").map_or(text, |t| t.strip_suffix(b"\r").unwrap_or(t));
    let rows = 1 + memchr_iter(b'\n', text).count();
    // An empty row starts with a separator or a space, some of which are not ASCII.
    let may_be_empty = |first: u8| !(b'!'..=b'~').contains(&first) | (first == separator);
    // Without branches or an early exit, this is compiled to vector instructions.
    let irregular = text.iter().zip(text.get(1..)?).fold(false, |found, (&byte, &next)| {
        found | ((byte == b'\n') & may_be_empty(next)) | ((byte == b'\r') & (next != b'\n'))
    });
    let plain = !irregular
        && !may_be_empty(*text.first()?)
        && !text.ends_with(b"\r")
        && text.len() <= limits::CELL_BYTES
        && memchr(b'"', text).is_none()
        && (separator == b',' || memchr(b',', text).is_none())
        && memchr_iter(separator, text).count() == rows * columns.checked_sub(1)?;
    plain.then_some(rows)
}

pub(super) struct PlainCsv {
    name: String,
    file: Bytes,
    digest: OnceLock<Digest>,
    lines: Lines,
}

impl PlainCsv {
    pub fn new(name: String, file: Bytes, lines: Lines) -> Self {
        Self { name, file, digest: OnceLock::new(), lines }
    }

    /// The separators add up over a chunk, but a long row can still make up for a short one.
    fn check_rows(&self, chunk: &Chunk, ends: &[u32]) -> Result<(), ScanError> {
        let columns = self.lines.columns.len();
        let ends_line = |end: &u32| chunk.text.get(*end as usize).is_none_or(|&end| end == b'\n');
        let Some(at) = ends.chunks(columns).position(|row| !row.last().is_some_and(ends_line))
        else {
            return Ok(());
        };
        let line = chunk.text.split(|&byte| byte == b'\n').nth(at).unwrap_or_default();
        Err(ScanError::Value {
            place: place(self, chunk.start + at as u64),
            column: self.lines.columns.last().cloned().unwrap_or_default(),
            value: String::from_utf8_lossy(line).trim().to_owned(),
            expected: "a row with one cell for each column",
            fix: "give every row all its cells, and quote cells that hold the separator",
        })
    }

    fn column(&self, text: &Bytes, ends: &[u32], at: usize) -> Result<ArrayRef, ScanError> {
        let mut row_start = 0;
        let cell = |row: &[u32]| {
            let after = |end: &u32| *end as usize + 1;
            let start = row.get(at.wrapping_sub(1)).map_or(row_start, after);
            row_start = row.last().map_or(0, after);
            let end = row.get(at).map_or(start, |&end| end as usize);
            let carriage_return = end > start && text.get(end - 1) == Some(&b'\r');
            view(text, start, end - start - usize::from(carriage_return))
        };
        let views = ends.chunks_exact(self.lines.columns.len()).map(cell).collect::<Vec<_>>();
        let array = BinaryViewArray::try_new(views.into(), vec![Buffer::from(text.clone())], None);
        let unreadable = |cause| ScanError::Io { file: self.name.clone(), cause };
        Ok(Arc::new(array.map_err(std::io::Error::other).map_err(unreadable)?))
    }
}

/// The offset at which each cell ends. Eight bytes are compared at a time.
fn cell_ends(text: &[u8], separator: u8, cells: usize) -> Vec<u32> {
    const LOW_BITS: u64 = u64::from_ne_bytes([0x7f; 8]);
    // Sets the top bit of each byte that equals `byte`.
    let equal = |word: u64, byte: u8| {
        let difference = word ^ u64::from_ne_bytes([byte; 8]);
        !((difference & LOW_BITS).wrapping_add(LOW_BITS) | difference | LOW_BITS)
    };
    let mut ends = Vec::with_capacity(cells);
    let (blocks, rest) = text.as_chunks::<64>();
    for (block, start) in blocks.iter().zip((0_u32..).step_by(64)) {
        let mut found = block.as_chunks::<8>().0.iter().rev().fold(0_u64, |found, word| {
            let word = u64::from_le_bytes(*word);
            let marks = equal(word, separator) | equal(word, b'\n');
            // The product gathers the eight top bits into its highest byte.
            found << 8 | marks.wrapping_mul(0x0002_0408_1020_4081) >> 56
        });
        ends.extend((0..found.count_ones()).map(|_| {
            let end = start | found.trailing_zeros();
            found &= found.wrapping_sub(1);
            end
        }));
    }
    let last = rest.iter().zip((text.len() - rest.len()) as u32..);
    ends.extend(last.filter(|(byte, _)| [separator, b'\n'].contains(byte)).map(|(_, end)| end));
    ends.push(text.len() as u32);
    ends
}

/// Arrow's view of a value in buffer 0: its length, then the value or its first bytes and offset.
#[inline]
pub(crate) fn view(text: &[u8], start: usize, length: usize) -> u128 {
    let rest = text.get(start..).unwrap_or_default();
    let bytes = rest.first_chunk().map_or_else(
        || rest.iter().rev().fold(0, |bytes, &byte| bytes << 8 | u128::from(byte)),
        |bytes| u128::from_le_bytes(*bytes),
    );
    let body = match length {
        ..=INLINE_BYTES => bytes & !(u128::MAX << (8 * length)),
        _ => u128::from(bytes as u32) | (start as u128) << 64,
    };
    body << 32 | length as u128
}

impl Source for PlainCsv {
    fn name(&self) -> &str {
        &self.name
    }

    fn columns(&self) -> &[String] {
        &self.lines.columns
    }

    fn pieces(&self) -> Vec<Piece> {
        let chunks = self.lines.chunks.iter().enumerate();
        chunks.map(|(part, chunk)| Piece { part, offset: 0, rows: chunk.rows }).collect()
    }

    fn read(&self, piece: Piece, columns: &[(usize, Usage)]) -> Result<Batches<'_>, ScanError> {
        let batch = self.lines.chunks.get(piece.part).map(|chunk| {
            let cells = chunk.rows * self.lines.columns.len();
            let ends = cell_ends(&chunk.text, self.lines.separator, cells);
            self.check_rows(chunk, &ends)?;
            columns.iter().map(|&(at, _)| self.column(&chunk.text, &ends, at)).collect()
        });
        Ok(Box::new(batch.into_iter()))
    }

    fn data_type(&self, column: usize) -> Option<DataType> {
        (column < self.lines.columns.len()).then_some(DataType::BinaryView)
    }

    fn digest(&self, _: &dyn Fn() -> bool) -> Result<Option<Digest>, ScanError> {
        Ok(Some(*self.digest.get_or_init(|| Digest::of(&self.file))))
    }

    fn row_number(&self, position: u64) -> u64 {
        self.lines.first_row + position
    }
}
