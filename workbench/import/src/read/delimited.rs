//! CSV and its relatives, as spreadsheets and scripts save them.
//!
//! The rows go to the fastest reader that is sure to get them right: `plain_csv` if they need only
//! splitting, polars if each is one full line, and otherwise the csv crate.

use bytes::Bytes;
use csv::{ReaderBuilder, StringRecord};
use memchr::{memchr, memchr_iter, memmem};

use super::header::{self, Hints, Record, SEARCHED_ROWS};
use super::plain_csv::Lines;
use super::quotes::BareLines;
use super::rows::{Grid, RowNumbers, Rows};
use super::{Parsed, decimal_comma, footer, quotes, regular_csv};
use crate::Fault;

/// Of two separators that fit equally well, the later one is used.
const SEPARATORS: [(u8, &str); 4] = [(b'|', "CSV"), (b';', "CSV"), (b'\t', "TSV"), (b',', "CSV")];

/// `file` is what `text` was decoded from.
pub(super) fn read(text: &str, file: &Bytes, hints: &Hints) -> Result<Parsed, Fault> {
    let candidates = SEPARATORS.into_iter().filter_map(|(separator, format)| {
        let head = Records::new(text, separator).head();
        let (at, likeness) = header::find(&head, hints)?;
        // Commas in one row's text can make it wide, but not as wide as all the others.
        let width = head.get(at)?.1.len();
        let agreeing = head.iter().filter(|(_, cells)| width > 1 && cells.len() == width).count();
        Some(((likeness.known_names, agreeing, likeness), separator, format, head, at))
    });
    let (_, separator, format, head, at) =
        candidates.max_by_key(|(likeness, ..)| *likeness).ok_or(Fault::Empty)?;
    let columns = header::names(&head, at)?;

    let mut records = Records::new(text, separator);
    (0..=at).try_for_each(|_| records.advance().map(drop))?;
    let (body_start, first_row) = records.next_start();
    let (top, body) = text.split_at_checked(body_start).ok_or(Fault::Empty)?;
    let line_at = |at| Records::new(text, separator).line_at(at);
    let check_quotes = |text: &str| {
        quotes::survey(text.as_bytes(), separator).map_err(|at| Fault::Quote { row: line_at(at) })
    };
    check_quotes(top)?;

    let body = body.trim_end_matches(['\r', '\n']);
    let header = top.trim_end_matches(['\r', '\n']).lines().last().unwrap_or_default();
    let may_repeat_header = memmem::find(body.as_bytes(), header.as_bytes()).is_some();
    if file.as_ptr_range().contains(&body.as_ptr())
        && !may_repeat_header
        && !footer::is_possible(body, separator)
        && let Some(lines) =
            Lines::new(&file.slice_ref(body.as_bytes()), separator, &columns, first_row)
    {
        return Ok(Parsed::Lines(lines, format));
    }
    let regular = (!may_repeat_header).then(|| regular_csv::read(body, separator, columns.len()));
    let mut grid = match regular.flatten() {
        Some(batches) => Grid::new(format, columns, batches, RowNumbers::starting_at(first_row)),
        None => {
            let lines = BareLines { body, separator, columns: columns.len() };
            let quoted = check_quotes(text).and_then(|quoted| match quoted.spans_lines {
                Some(at) if lines.has_row_after(at.saturating_sub(body_start)) => {
                    Err(Fault::QuotedRows { row: line_at(at) })
                }
                _ => records.rows(&columns),
            });
            // Plain TSV has no quoting. Text that stops within its last line may be cut, though.
            let may_be_cut = |fault: &Fault| matches!(fault, Fault::Quote { row } if *row == line_at(text.len()));
            let is_plain_tsv = || separator == b'\t' && !header.contains('"') && lines.are_rows();
            match quoted {
                Err(fault) if !may_be_cut(&fault) && is_plain_tsv() => {
                    let mut records = Records::with_quoting(text, separator, false);
                    while records.advance()?.is_some() && records.next_start().0 < body_start {}
                    records.rows(&columns)?
                }
                quoted => quoted?,
            }
            .finish(format)?
        }
    };
    footer::check(&grid)?;
    if separator != b',' || memchr(b'"', body.as_bytes()).is_some() {
        decimal_comma::convert(&mut grid, separator == b';')?;
    }
    Ok(Parsed::Grid(grid))
}

/// Reads record by record, which is slower than polars but knows each record's line and length.
struct Records<'a> {
    text: &'a [u8],
    reader: csv::Reader<&'a [u8]>,
    record: StringRecord,
    line_end: u8,
    /// An offset, and the line that it is on.
    counted: (usize, u64),
}

impl<'a> Records<'a> {
    fn new(text: &'a str, separator: u8) -> Self {
        Self::with_quoting(text, separator, true)
    }

    fn with_quoting(text: &'a str, separator: u8, quoting: bool) -> Self {
        let text = text.as_bytes();
        let mut builder = ReaderBuilder::new();
        let reader =
            builder.has_headers(false).flexible(true).delimiter(separator).quoting(quoting);
        Self {
            text,
            reader: reader.from_reader(text),
            record: StringRecord::new(),
            line_end: if memchr(b'\n', text).is_some() { b'\n' } else { b'\r' },
            counted: (0, 1),
        }
    }

    /// Reads the next record and gives its line.
    fn advance(&mut self) -> Result<Option<u64>, Fault> {
        let (_, line) = self.next_start();
        let read = self.reader.read_record(&mut self.record);
        Ok(read.map_err(|cause| Fault::malformed("CSV", cause))?.then_some(line))
    }

    /// The next record's offset and line. The reader's own position is before any empty lines.
    fn next_start(&mut self) -> (usize, u64) {
        let from = self.reader.position().byte() as usize;
        let rest = self.text.get(from..).unwrap_or_default();
        let start = from + rest.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
        (start, self.line_at(start))
    }

    fn line_at(&mut self, offset: usize) -> u64 {
        let (from, line) = self.counted;
        let passed = self.text.get(from..offset).unwrap_or_default();
        self.counted = (offset, line + memchr_iter(self.line_end, passed).count() as u64);
        self.counted.1
    }

    fn head(mut self) -> Vec<Record> {
        let next = || {
            let line = self.advance().ok()??;
            // One cell past the limit is enough to refuse the header by.
            let cells = self.record.iter().take(crate::limits::COLUMNS + 1);
            Some((line, cells.map(str::to_owned).collect()))
        };
        std::iter::from_fn(next).take(SEARCHED_ROWS).collect()
    }

    fn rows(&mut self, columns: &[String]) -> Result<Rows, Fault> {
        let (mut rows, expected) = (Rows::with_columns(columns), columns.len());
        // A separator after the header's last name does not oblige the rows to have one.
        let named = self.record.iter().map(str::to_owned).collect::<Vec<_>>();
        let needed = named.iter().rposition(|name| !header::is_blank(name)).map_or(0, |at| at + 1);
        while let Some(row) = self.advance()? {
            let found = self.record.len();
            if found < needed && !self.record.iter().all(header::is_blank) {
                return Err(Fault::Ragged { row, found, expected });
            }
            header::check_not_header(row, self.record.iter(), &named)?;
            header::add_row(&mut rows, row, self.record.iter(), expected)?;
        }
        Ok(rows)
    }
}
