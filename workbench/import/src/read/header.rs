//! Finds the header below any title, and takes the rows under it.

use std::collections::BTreeSet;
use std::sync::Arc;

use laas_counts::{Answer, Truth};
use laas_evalset::{
    FailureMark, column, is_among, names_trouble, normalize_name, spelled_apart, words,
};

use super::rows::Rows;
use crate::{Fault, Words, limits};

/// The header is one of this many first rows.
pub(super) const SEARCHED_ROWS: usize = 50;

/// A row's number and its cells.
pub(super) type Record = (u64, Vec<String>);

/// What a mapping says of the columns before a file is read.
pub(crate) struct Hints {
    /// The names that mark a row as the header.
    names: BTreeSet<String>,
    /// The column of the cases' ids, or of their first part.
    pub id: String,
    /// The JSON objects whose own text is needed, besides their fields.
    pub whole: Arc<[String]>,
    /// The values that stand for a label.
    pub labels: Words,
}

impl Hints {
    /// An eval set's own names are known too.
    pub fn new<'a>(names: impl Iterator<Item = &'a str>, id: &str, whole: &[&str]) -> Self {
        let names = names.chain(column::ALL).map(normalize_name).collect();
        Self {
            names,
            id: normalize_name(id),
            whole: whole.iter().map(|name| normalize_name(name)).collect(),
            labels: Words::default(),
        }
    }

    pub fn knows(&self, name: &str) -> bool {
        self.names.contains(&normalize_name(name))
    }
}

/// How much a row looks like a header: by the names it has or, with none, by its width.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct HeaderScore {
    pub known_names: usize,
    width: usize,
}

/// The position of the first row that is most like a header.
pub(super) fn find(head: &[Record], hints: &Hints) -> Option<(usize, HeaderScore)> {
    let likeness = |(_, cells): &Record| {
        let names: BTreeSet<_> = cells.iter().map(|cell| normalize_name(cell)).collect();
        let known_names = names.intersection(&hints.names).count();
        HeaderScore { known_names, width: if known_names == 0 { width(cells) } else { 0 } }
    };
    let best = head.iter().map(likeness).enumerate().rev().max_by_key(|(_, likeness)| *likeness);
    best.filter(|(_, likeness)| *likeness != HeaderScore::default())
}

/// The names in the header at `at`. What is above it is dropped, so none of that may be data.
pub(super) fn names(head: &[Record], at: usize) -> Result<Vec<String>, Fault> {
    let (header, cells) = head.get(at).ok_or(Fault::Empty)?;
    let filled = |cells: &[String]| cells.iter().filter(|cell| !is_blank(cell)).count();
    let is_data = |above: &[String]| {
        filled(above) >= filled(cells) || above.iter().any(|cell| is_label(cell))
    };
    if let Some((row, _)) = head.iter().take(at).find(|(_, above)| is_data(above)) {
        return Err(Fault::AboveHeader { row: *row, header: *header });
    }
    Fault::check(cells.len(), limits::COLUMNS, "columns")?;
    let name = |(at, cell): (usize, &String)| match cell.trim() {
        "" => format!("column_{}", at + 1),
        name => name.to_owned(),
    };
    Ok(cells.iter().enumerate().map(name).collect())
}

/// Refuses a row that is the header again, as files joined end to end have.
pub(super) fn check_not_header<'a>(
    number: u64,
    cells: impl Iterator<Item = &'a str>,
    header: &[String],
) -> Result<(), Fault> {
    // A second table can also start further to the right.
    let names = || header.iter().map(|cell| cell.trim()).filter(|name| !name.is_empty());
    let name = |cell: &'a str| cell.trim_start_matches('\u{feff}').trim();
    let mut cells = cells.map(name);
    match names().next().is_some() && names().all(|wanted| cells.any(|cell| cell == wanted)) {
        true => Err(Fault::RepeatedHeader { row: number }),
        false => Ok(()),
    }
}

/// Adds a row unless it is empty. A cell beyond the header's `columns` must be empty.
pub(super) fn add_row<'a>(
    rows: &mut Rows,
    number: u64,
    cells: impl Iterator<Item = &'a str> + Clone,
    columns: usize,
) -> Result<(), Fault> {
    if cells.clone().all(is_blank) {
        return Ok(());
    }
    rows.start(number)?;
    for (at, cell) in cells.clone().enumerate() {
        if at >= columns && !is_blank(cell) {
            return Err(Fault::Ragged { row: number, found: cells.count(), expected: columns });
        }
        rows.put_at(at, Some(cell).filter(|cell| !cell.is_empty()))?;
    }
    Ok(())
}

pub(super) fn names_lost_calls(name: &str) -> bool {
    // `error_types` and `timeout` are settings.
    words(&spelled_apart(name)).any(|word| {
        names_trouble(word) && !is_among(word, "error exception failure timeout fallback")
    })
}

pub(super) fn names_errors(name: &str) -> bool {
    FailureMark::of(name) == Some(FailureMark::Filled)
}

pub(crate) fn is_label(cell: &str) -> bool {
    Truth::from_label(cell.trim()).is_some() || Answer::from_label(cell.trim()).is_some()
}

pub(super) fn is_blank(cell: &str) -> bool {
    cell.chars().all(char::is_whitespace)
}

fn width(cells: &[String]) -> usize {
    cells.iter().rposition(|cell| !is_blank(cell)).map_or(0, |last| last + 1)
}
