//! CSV and its relatives, as spreadsheets and scripts save them.
//!
//! This finds the header, and reads the files that `regular_csv` does not take.

use csv::{ReaderBuilder, StringRecord};
use memchr::{memchr, memchr_iter};

use super::header::{self, Hints, Record, SEARCHED_ROWS};
use super::quotes::BareLines;
use super::rows::{Grid, Rows};
use super::{decimal_comma, footer, quotes};
use crate::Fault;

/// Of two separators that fit equally well, the later one is used.
const SEPARATORS: [(u8, &str); 4] = [(b'|', "CSV"), (b';', "CSV"), (b'\t', "TSV"), (b',', "CSV")];

/// What the top of a file shows.
pub(super) struct Header {
    pub separator: u8,
    pub format: &'static str,
    pub columns: Vec<String>,
    /// The names as they are written.
    pub line: String,
    /// The offset and the line at which the rows start.
    pub body: (usize, u64),
    /// How many records lie above it.
    titles: usize,
}

impl Header {
    pub fn find(text: &str, hints: &Hints) -> Result<Self, Fault> {
        let candidates = SEPARATORS.into_iter().filter_map(|(separator, format)| {
            let head = Records::new(text, separator, true).head();
            let (at, likeness) = header::find(&head, hints)?;
            // Commas in one row's text can make it wide, but not as wide as all the others.
            let width = head.get(at)?.1.len();
            let agreeing =
                head.iter().filter(|(_, cells)| width > 1 && cells.len() == width).count();
            Some(((likeness.known_names, agreeing, likeness), separator, format, head, at))
        });
        let (_, separator, format, head, titles) =
            candidates.max_by_key(|(likeness, ..)| *likeness).ok_or(Fault::Empty)?;
        let columns = header::names(&head, titles)?;
        let body = Records::new(text, separator, true).past(titles + 1)?.next_start();
        let top = text.get(..body.0).ok_or(Fault::Empty)?;
        check_quotes(top, separator)?;
        let line = top.trim_end_matches(['\r', '\n']).lines().last().unwrap_or_default().to_owned();
        Ok(Self { separator, format, columns, line, body, titles })
    }
}

pub(super) fn read(text: &str, hints: &Hints) -> Result<Grid, Fault> {
    let Header { separator, format, columns, line, body: (start, _), titles } =
        Header::find(text, hints)?;
    let body = text.get(start..).unwrap_or_default().trim_end_matches(['\r', '\n']);
    let lines = BareLines { body, separator, columns: columns.len() };
    let quoted = check_quotes(text, separator).and_then(|spans_lines| match spans_lines {
        Some(at) if lines.has_row_after(at.saturating_sub(start)) => {
            Err(Fault::QuotedRows { row: line_at(text, at) })
        }
        _ => Records::new(text, separator, true).past(titles + 1)?.rows(&columns),
    });
    // Plain TSV has no quoting. Text that stops within its last line may be cut, though.
    let may_be_cut =
        |fault: &Fault| matches!(fault, Fault::Quote { row } if *row == line_at(text, text.len()));
    let is_plain_tsv = || separator == b'\t' && !line.contains('"') && lines.are_rows();
    let rows = match quoted {
        Err(fault) if !may_be_cut(&fault) && is_plain_tsv() => {
            let mut records = Records::new(text, separator, false);
            while records.advance()?.is_some() && records.next_start().0 < start {}
            records.rows(&columns)?
        }
        quoted => quoted?,
    };
    let mut grid = rows.finish(format)?;
    footer::check(&grid)?;
    if separator != b',' || memchr(b'"', body.as_bytes()).is_some() {
        decimal_comma::convert(&mut grid, separator == b';')?;
    }
    Ok(grid)
}

fn check_quotes(text: &str, separator: u8) -> Result<Option<usize>, Fault> {
    quotes::survey(text.as_bytes(), separator).map_err(|at| Fault::Quote { row: line_at(text, at) })
}

fn line_at(text: &str, offset: usize) -> u64 {
    Records::new(text, b',', true).line_at(offset)
}

/// Reads record by record, and knows each one's line and length.
struct Records<'a> {
    text: &'a [u8],
    reader: csv::Reader<&'a [u8]>,
    record: StringRecord,
    line_end: u8,
    /// An offset, and the line that it is on.
    counted: (usize, u64),
}

impl<'a> Records<'a> {
    fn new(text: &'a str, separator: u8, quoting: bool) -> Self {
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

    fn past(mut self, records: usize) -> Result<Self, Fault> {
        (0..records).try_for_each(|_| self.advance().map(drop)).map(|()| self)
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
