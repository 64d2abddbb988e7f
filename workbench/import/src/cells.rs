//! Reads the cells of a source's arrays, whatever their type.

use std::fmt::Display;

use arrow_array::{Array, ArrayRef, Float64Array, StringViewArray};
use laas_counts::canonical::{canonical, could_be_same, is_rounded};
use laas_evalset::{BATCH_ROWS, Piece, ScanError, Source, Usage, normalize_name, stored};

use crate::Words;
use crate::apply::pattern::matches_any;

/// One column of a batch, and where it came from.
#[derive(Clone, Copy)]
pub(crate) struct Cells<'a> {
    pub source: &'a dyn Source,
    pub column: usize,
    /// The position of the batch's first row in the source.
    pub start: u64,
    pub array: &'a ArrayRef,
}

impl Cells<'_> {
    pub fn text(&self) -> Result<StringViewArray, ScanError> {
        stored::text(self.array).map_err(|cause| self.unusable(cause))
    }

    /// The cells as ids, which must not have been rounded.
    pub fn identifiers(&self) -> Result<StringViewArray, ScanError> {
        let text = self.text()?;
        let limit = stored::first_inexact(self.array.data_type());
        let rounded = |cell: &str| match limit {
            Some(limit) => cell.parse().is_ok_and(|n: f64| n.abs() >= limit),
            None => is_rounded(cell),
        };
        let fix = "floating-point numbers lose digits; store ids as text or integers";
        match text.iter().position(|cell| cell.is_some_and(rounded)) {
            Some(at) => Err(self.refuse(at, text.value(at), "an exact id", fix)),
            None => Ok(text),
        }
    }

    /// The cells as scores. One that is not finite is a failure of the scorer, so it is missing.
    pub fn scores(&self, missing: &Words) -> Result<Float64Array, ScanError> {
        let finite = |score: f64| score.is_finite().then_some(score);
        if missing.is_empty()
            && let Some(scores) = stored::numbers(self.array).map_err(|e| self.unusable(e))?
        {
            return Ok(scores.unary_opt(finite));
        }
        let read = |(at, cell): (usize, Option<&str>)| {
            let Some(cell) = filled(cell).filter(|cell| !matches_any(missing, cell)) else {
                return Ok(None);
            };
            let fix = "correct the value or, if it stands for no score, add `--missing VALUE`";
            cell.parse().map(finite).map_err(|_| self.refuse(at, cell, "a number", fix))
        };
        self.text()?.iter().enumerate().map(read).collect()
    }

    pub fn refuse(
        &self,
        at: usize,
        value: &str,
        expected: &'static str,
        fix: &'static str,
    ) -> ScanError {
        let place = self.source.place(self.start + at as u64);
        ScanError::Value { place, column: self.name(), value: value.to_owned(), expected, fix }
    }

    pub fn unusable(&self, cause: impl Display) -> ScanError {
        unusable(self.source, self.column, cause)
    }

    pub fn name(&self) -> String {
        self.source.columns().get(self.column).cloned().unwrap_or_default()
    }
}

/// A cell without its outer spaces, unless that leaves nothing.
pub(crate) fn filled(cell: Option<&str>) -> Option<&str> {
    cell.map(str::trim).filter(|cell| !cell.is_empty())
}

pub(crate) fn unusable(source: &dyn Source, at: usize, cause: impl Display) -> ScanError {
    ScanError::column_type(source.name(), source.columns().get(at).map_or("", |it| it), cause)
}

/// Where a source keeps a column. An exact spelling settles a name that two columns share.
pub(crate) fn find_column(source: &dyn Source, name: &str) -> Result<usize, ScanError> {
    let matching = |same: &dyn Fn(&String) -> bool| -> Vec<_> {
        source.columns().iter().enumerate().filter(|(_, c)| same(c)).map(|(at, _)| at).collect()
    };
    let normal = normalize_name(name);
    let alike = matching(&|held| normalize_name(held) == normal);
    let exact = if name == normal { Vec::new() } else { matching(&|held| held == name) };
    let (file, column) = (source.name().to_owned(), name.to_owned());
    match (alike.as_slice(), exact.as_slice()) {
        ([at], _) | (_, [at]) => Ok(*at),
        ([], _) => Err(ScanError::MissingColumn { file, column, found: source.columns().to_vec() }),
        _ => Err(ScanError::AmbiguousColumn { file, column }),
    }
}

pub(crate) fn has_column(source: &dyn Source, name: &str) -> bool {
    source.position(&normalize_name(name)).is_some()
}

/// A source's pieces, each with the position of its first row.
pub(crate) fn placed_pieces(source: &dyn Source) -> Vec<(Piece, u64)> {
    let place = |next: &mut u64, piece: Piece| {
        Some((piece, std::mem::replace(next, *next + piece.rows as u64)))
    };
    source.pieces().into_iter().scan(0, place).collect()
}

pub(crate) fn row_count(source: &dyn Source) -> u64 {
    source.pieces().iter().map(|piece| piece.rows as u64).sum()
}

/// Some columns of a run of rows.
pub(crate) struct Batch<'a> {
    source: &'a dyn Source,
    pub start: u64,
    pub rows: usize,
    arrays: Vec<(usize, ArrayRef)>,
}

impl Batch<'_> {
    /// The cells of the source's column at this position.
    pub fn cells(&self, column: usize) -> Result<Cells<'_>, ScanError> {
        let held = self.arrays.iter().find(|(at, _)| *at == column);
        let (_, array) = held.ok_or_else(|| ScanError::MissingColumn {
            file: self.source.name().to_owned(),
            column: format!("number {}", column + 1),
            found: self.source.columns().to_vec(),
        })?;
        Ok(Cells { source: self.source, column, start: self.start, array })
    }
}

/// Reads these columns of a piece whose first row is at `start`.
pub(crate) fn batches<'a>(
    source: &'a dyn Source,
    (piece, mut start): (Piece, u64),
    mut columns: Vec<(usize, Usage)>,
) -> Result<impl Iterator<Item = Result<Batch<'a>, ScanError>> + 'a, ScanError> {
    // A column that is wanted in two ways is read once, as values.
    columns.sort_by_key(|&(at, usage)| (at, usage == Usage::Category));
    columns.dedup_by_key(|(at, _)| *at);
    let read = match columns.is_empty() {
        true => Box::new((0..piece.rows.div_ceil(BATCH_ROWS)).map(|_| Ok(Vec::new()))),
        false => source.read(piece, &columns)?,
    };
    let end = start + piece.rows as u64;
    Ok(read.map(move |arrays| {
        let arrays: Vec<_> = columns.iter().map(|(at, _)| *at).zip(arrays?).collect();
        let rows = arrays
            .first()
            .map_or(BATCH_ROWS.min(end.saturating_sub(start) as usize), |(_, array)| array.len());
        start += rows as u64;
        Ok(Batch { source, start: start - rows as u64, rows, arrays })
    }))
}

/// Visits these columns of every row, in order.
pub(crate) fn for_each_batch<E: From<ScanError>>(
    source: &dyn Source,
    columns: &[usize],
    mut visit: impl FnMut(Batch) -> Result<(), E>,
) -> Result<(), E> {
    for piece in placed_pieces(source) {
        let columns = columns.iter().map(|&at| (at, Usage::Value)).collect();
        batches(source, piece, columns)?.try_for_each(|batch| visit(batch?))?;
    }
    Ok(())
}

/// The cells of several columns as one canonical id for each row, which is missing if any part is.
/// See [`Usage::FirstReleasedId`] for the other spelling.
pub(crate) fn composite(
    batch: &Batch,
    columns: &[usize],
    as_first_released: bool,
) -> Result<StringViewArray, ScanError> {
    let read = |&at: &usize| {
        let cells = batch.cells(at)?;
        if !as_first_released {
            return cells.identifiers();
        }
        let array = stored::as_first_released(cells.array).map_err(|e| cells.unusable(e))?;
        Cells { array: &array, ..cells }.text()
    };
    let parts = columns.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let join = |row| {
        let cells = parts.iter().map(|part| {
            let cell = filled(part.is_valid(row).then(|| part.value(row)))?;
            Some(if as_first_released { cell.into() } else { canonical(cell) })
                .filter(|c| !c.is_empty())
        });
        let mut cells: Vec<_> = cells.collect::<Option<_>>()?;
        if cells.len() == 1 {
            return cells.pop();
        }
        // Escaping keeps `a/b` with `c` apart from `a` with `b/c`.
        let escaped = cells.iter().map(|cell| cell.replace('\\', "\\\\").replace('/', "\\/"));
        Some(escaped.collect::<Vec<_>>().join("/").into())
    };
    Ok((0..batch.rows).map(join).collect())
}

/// Checks that a column, if the source has it, holds nothing but `value`.
pub(crate) fn check_constant(
    source: &dyn Source,
    name: &str,
    value: &str,
    fault: (&'static str, &'static str),
) -> Result<(), ScanError> {
    let Ok(at) = find_column(source, name) else { return Ok(()) };
    check_cells(source, at, |cell| could_be_same(cell, value), fault)
}

/// Refuses the first cell of a column that is not accepted, as not being what is `expected`.
pub(crate) fn check_cells(
    source: &dyn Source,
    column: usize,
    mut is_accepted: impl FnMut(&str) -> bool,
    (expected, fix): (&'static str, &'static str),
) -> Result<(), ScanError> {
    for_each_batch(source, &[column], |batch| {
        let (cells, mut checked) = (batch.cells(column)?, None);
        let text = cells.text()?;
        for (row, cell) in text.iter().map(Option::unwrap_or_default).enumerate() {
            if checked.replace(cell) != Some(cell) && !is_accepted(cell) {
                return Err(cells.refuse(row, cell, expected, fix));
            }
        }
        Ok(())
    })
}
