//! Delimited text as programs write it: UTF-8, every row whole, and quotes only around cells.
//!
//! The largest files are of this kind. A general parser copies every cell, which alone takes longer
//! than the rest of a backtest. Here a cell is a view of the file's own bytes, and is made only for
//! the columns that a job needs.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryViewArray};
use arrow_buffer::Buffer;
use arrow_schema::DataType;
use bytes::Bytes;
use memchr::{memchr, memchr_iter, memchr2, memmem};

use super::cell_ends::cell_ends;
use super::contents::Contents;
use super::delimited::Header;
use super::header::is_blank;
use super::quotes::BareLines;
use super::streamed::{CHUNK_BYTES, Chunk, ChunkFormat, utf8_without_nul};
use super::{decimal_comma, footer};
use crate::limits;

/// Arrow keeps a value of up to this length inside its view.
pub(crate) const INLINE_BYTES: usize = 12;

/// From this mean length of a cell, finding its end again costs more than remembering it.
const LONG_CELL_BYTES: usize = 12;

pub(super) struct RegularCsv {
    pub separator: u8,
    pub columns: usize,
    /// Whether `kept` may be filled.
    pub keeps: bool,
    /// For each chunk, where its cells end, if its text is long enough for that to save time.
    pub kept: Vec<Option<Vec<u32>>>,
}

impl RegularCsv {
    /// The rows from the offset `start` on, or nothing if they are not regular.
    pub fn chunks(
        &mut self,
        contents: &Contents,
        mut start: u64,
        header: &Header,
    ) -> Option<Vec<Chunk>> {
        let (mut chunks, mut size, mut captions) = (Vec::new(), CHUNK_BYTES, [false; 2]);
        while start < contents.len() {
            let (window, is_last) =
                (contents.read(start..start + size).ok()?, start + size >= contents.len());
            let end =
                window.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |at| at + 1);
            let window = window.get(..if is_last { end } else { window.len() })?;
            if window.is_empty() {
                break;
            }
            let mut ends = cell_ends(window, self.separator)?;
            if !is_last {
                ends.pop_if(|end| *end as usize == window.len());
                ends.truncate(ends.len() / self.columns * self.columns);
            }
            let Some(&end) = ends.last() else {
                (!is_last && size < limits::CELL_BYTES as u64).then_some(())?;
                size *= 2;
                continue;
            };
            (!is_last || end as usize == window.len() && ends.len() % self.columns == 0)
                .then_some(())?;
            let text = utf8_without_nul(window.get(..end as usize)?)?;
            let (rows, lines) =
                (ends.len() / self.columns, 1 + memchr_iter(b'\n', text.as_bytes()).count());
            let bare = BareLines { body: &text, separator: self.separator, columns: self.columns };
            // Two stray quotes would make one cell of the rows between them.
            if lines > rows && bare.are_rows()
                || memmem::find(text.as_bytes(), header.line.as_bytes()).is_some()
            {
                return None;
            }
            captions = [captions[1], self.check_rows(&text, &ends)?];
            self.kept.push(
                (self.keeps && ends.len() * LONG_CELL_BYTES < text.len()).then(|| ends.clone()),
            );
            chunks.push(Chunk { bytes: start..start + u64::from(end), rows, lines: lines as u64 });
            (start, size) =
                (if is_last { contents.len() } else { start + u64::from(end) + 1 }, CHUNK_BYTES);
        }
        (captions == [false; 2]).then_some(chunks)
    }

    /// Nothing if a row is ragged or empty, or has a decimal comma. Otherwise, whether one of the
    /// last rows may be a total.
    fn check_rows(&self, text: &str, ends: &[u32]) -> Option<bool> {
        let bytes = text.as_bytes();
        let hides_commas = if self.separator == b',' { b'"' } else { b',' };
        if memchr(hides_commas, bytes).is_some() {
            let mut cells =
                spans(ends, 0, 1).filter(|span| self.separator != b',' || is_quoted(bytes, span));
            let is_decimal = |span| {
                text.get(content(bytes, span))
                    .and_then(|cell| decimal_comma::split(cell.trim_start()))
            };
            cells.find_map(is_decimal).is_none().then_some(())?;
        }
        let (mut has_caption, rows) = (false, ends.len() / self.columns);
        for (at, row) in ends.chunks_exact(self.columns).enumerate() {
            let separates = |end: &u32| bytes.get(*end as usize) == Some(&self.separator);
            let (last, others) = row.split_last()?;
            (others.iter().all(separates) && !separates(last)).then_some(())?;
            let start =
                ends.get((at * self.columns).wrapping_sub(1)).map_or(0, |&end| end as usize + 1);
            if at + footer::LAST_ROWS < rows
                && bytes.get(start).is_some_and(u8::is_ascii_alphanumeric)
            {
                continue;
            }
            let cells = spans(ends, at * self.columns, 1).take(self.columns);
            let mut cells = cells.filter_map(|span| text.get(content(bytes, span)));
            let first = cells
                .find(|cell| cell.starts_with(|c: char| c.is_ascii_graphic()) || !is_blank(cell))?;
            has_caption |= at + footer::LAST_ROWS >= rows && footer::is_caption(first.trim());
        }
        Some(has_caption)
    }
}

/// Where every `step`th cell lies, from the one with the number `first`.
#[inline(always)]
fn spans(
    ends: &[u32],
    first: usize,
    step: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
    (0..ends.len().saturating_sub(first).div_ceil(step)).map(move |at| {
        let number = at.wrapping_mul(step).wrapping_add(first);
        let start = ends.get(number.wrapping_sub(1)).map_or(0, |&end| end as usize + 1);
        start..ends.get(number).map_or(start, |&end| end as usize)
    })
}

#[inline(always)]
fn is_quoted(text: &[u8], cell: &Range<usize>) -> bool {
    text.get(cell.start) == Some(&b'"')
}

/// A cell without its quotes or its line's end.
#[inline(always)]
fn content(text: &[u8], cell: Range<usize>) -> Range<usize> {
    let carriage_return = usize::from(text.get(cell.end.wrapping_sub(1)) == Some(&b'\r'));
    let quotes = usize::from(is_quoted(text, &cell));
    cell.start + quotes..cell.end.saturating_sub(carriage_return + quotes)
}

impl ChunkFormat for RegularCsv {
    const TYPE: DataType = DataType::BinaryView;

    fn arrays(&self, at: usize, text: &Bytes, columns: &[usize]) -> Option<Vec<ArrayRef>> {
        let ends = match self.kept.get(at)? {
            Some(ends) => Cow::from(ends),
            None => cell_ends(text, self.separator)?.into(),
        };
        let is_bare = memchr2(b'"', b'\r', text).is_none();
        let may_be_doubled = !is_bare && memmem::find(text, b"\"\"").is_some();
        let buffer = Buffer::from(text.clone());
        let column = |&at: &usize| {
            let cells = spans(&ends, at, self.columns);
            let inner = |cell| text.get(content(text, cell)).unwrap_or_default();
            let has_doubled_quotes = |cell| is_quoted(text, &cell) && inner(cell).contains(&b'"');
            let array = if may_be_doubled && cells.clone().any(has_doubled_quotes) {
                let single = |cell| String::from_utf8_lossy(inner(cell)).replace("\"\"", "\"");
                BinaryViewArray::from_iter_values(cells.map(single))
            } else {
                let text: &[u8] = text;
                let view = |cell: Range<usize>| view(text, cell.start, cell.len());
                let views: Vec<_> = match is_bare {
                    true => cells.map(view).collect(),
                    false => cells.map(|cell| view(content(text, cell))).collect(),
                };
                BinaryViewArray::try_new(views.into(), vec![buffer.clone()], None).ok()?
            };
            Some(Arc::new(array) as ArrayRef)
        };
        columns.iter().map(column).collect()
    }

    fn lines_before(&self, text: &[u8], row: usize) -> Option<usize> {
        let start = spans(&cell_ends(text, self.separator)?, row * self.columns, 1).next()?.start;
        Some(memchr_iter(b'\n', text.get(..start)?).count())
    }
}

/// Arrow's view of a value in buffer 0: its length, then the value or its first bytes and offset.
#[inline(always)]
pub(crate) fn view(text: &[u8], start: usize, length: usize) -> u128 {
    let rest = text.get(start..).unwrap_or_default();
    let bytes = rest.first_chunk().map_or_else(
        || rest.iter().rev().fold(0, |bytes, &byte| bytes << 8 | u128::from(byte)),
        |bytes| u128::from_le_bytes(*bytes),
    );
    /// For each length that is kept inside a view, the bits that it takes.
    const MASKS: [u128; INLINE_BYTES + 1] = {
        let (mut masks, mut length) = ([0; INLINE_BYTES + 1], 0);
        #[expect(clippy::indexing_slicing, reason = "checked when it is compiled")]
        while length <= INLINE_BYTES {
            masks[length] = (1 << (8 * length)) - 1;
            length += 1;
        }
        masks
    };
    let body = match MASKS.get(length) {
        Some(mask) => bytes & mask,
        None => u128::from(bytes as u32) | (start as u128) << 64,
    };
    body << 32 | length as u128
}
