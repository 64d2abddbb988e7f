//! Checks the quotes of delimited text. CSV parsers forgive an unclosed quote by reading the rows
//! after it as one cell, which would make the set smaller without a word.

use memchr::{memchr, memchr_iter, memchr2};

/// Gives the offset of the first quoted cell that spans lines. Fails with that of a quote that opens
/// a cell and does not close at its end.
pub(super) fn survey(text: &[u8], separator: u8) -> Result<Option<usize>, usize> {
    let ends_cell = |at| text.get(at).is_none_or(|byte| [separator, b'\n', b'\r'].contains(byte));
    let next_quote = |from: usize| Some(from + memchr(b'"', text.get(from..)?)?);
    let (mut spans_lines, mut from) = (None, 0);
    while let Some(open) = next_quote(from) {
        if open > 0 && !ends_cell(open - 1) {
            from = open + 1;
            continue;
        }
        let mut close = next_quote(open + 1).ok_or(open)?;
        while text.get(close + 1) == Some(&b'"') {
            close = next_quote(close + 2).ok_or(open)?;
        }
        if !ends_cell(close + 1) {
            return Err(open);
        }
        if memchr2(b'\n', b'\r', text.get(open..close).unwrap_or_default()).is_some() {
            spans_lines = spans_lines.or(Some(open));
        }
        from = close + 1;
    }
    Ok(spans_lines)
}

/// Text as a writer that never quotes would have meant it: a row on each line.
pub(super) struct BareLines<'a> {
    pub body: &'a str,
    pub separator: u8,
    pub columns: usize,
}

impl BareLines<'_> {
    /// Whether every line has one cell for each column.
    pub fn are_rows(&self) -> bool {
        let is_whole =
            |line: &str| memchr_iter(self.separator, line.as_bytes()).count() + 1 == self.columns;
        self.columns > 2 && self.body.lines().filter(|line| !line.is_empty()).all(is_whole)
    }

    /// Whether the line after the one at `offset` is a row like the others. Two stray quotes make
    /// valid CSV of the rows between them, as one cell.
    pub fn has_row_after(&self, offset: usize) -> bool {
        let separator = char::from(self.separator);
        let Some(next) = self.body.get(offset..).and_then(|rest| rest.lines().nth(1)) else {
            return false;
        };
        // Labels repeat, so a row shares a value with some other.
        let shares = |other: &str| {
            !std::ptr::eq(other, next)
                && other
                    .split(separator)
                    .zip(next.split(separator))
                    .any(|(a, b)| a == b && !a.is_empty())
        };
        self.are_rows() && self.body.lines().any(shares)
    }
}
