//! One sheet of an xlsx workbook.

use std::collections::BTreeSet;
use std::io::Cursor;
use std::ops::ControlFlow;

use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::DataType;
use calamine::{DataRef, Reader, SheetType, Xlsx};
use laas_evalset::normalize_name;

use super::formulas::{Formulas, as_shown};
use super::header::{self, Hints, Record, SEARCHED_ROWS};
use super::merged::MergedCells;
use super::rows::{Grid, Rows, batch};
use super::stated::{LostCalls, Stated};
use super::{decimal_comma, footer};
use crate::apply::pattern::matches_any;
use crate::{Fault, limits};

/// From here on a number has lost digits, so it cannot be an id.
const FIRST_INEXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

type Workbook<'a> = Xlsx<Cursor<&'a [u8]>>;

pub(super) fn read(
    bytes: &[u8],
    were_calculated: bool,
    wanted: Option<&str>,
    hints: &Hints,
) -> Result<Grid, Fault> {
    let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(damaged)?;
    let (sheet, other_sheets) = choose(&mut workbook, wanted, hints)?;
    let head = head(&mut workbook, &sheet)?;
    let (at, _) = header::find(&head, hints).ok_or(Fault::Empty)?;
    let mut rows = Rows::with_columns(&header::names(&head, at)?);
    let (header_row, header) = head.get(at).ok_or(Fault::Empty)?;

    let mut merged = MergedCells::new(workbook.merge_cells_by_sheet_name(&sheet).map_err(damaged)?);
    let (mut held, mut absent) = (0, 0);
    let notes = for_each_row(&mut workbook, &sheet, *header_row, |(number, mut cells)| {
        merged.fill(number, &mut cells);
        held += cells.len();
        absent += cells.iter().filter(|cell| cell.is_empty()).count();
        Fault::check(absent, limits::ABSENT_CELLS, "absent cells")?;
        Fault::check(held, limits::SHEET_CELLS, "cells in a sheet")?;
        // Cells cannot slip sideways in a sheet, so a remark beside the table is only a column.
        let (width, cells) = (rows.widen(cells.len()), cells.iter().map(String::as_str));
        header::check_not_header(number, cells.clone(), header)?;
        header::add_row(&mut rows, number, cells, width).map(ControlFlow::Continue)
    })?;
    let unusable = notes.formulas.unusable(were_calculated);
    let stated = Stated {
        other_sheets,
        lost: lost_calls(&mut workbook, &sheet, wanted.is_some(), hints)?,
        ..Stated::default()
    };
    let mut grid = Grid { unusable, stated, ..rows.finish("xlsx")? };
    footer::check(&grid)?;
    decimal_comma::convert(&mut grid, false)?;
    keep_as_floats(&mut grid, &notes.inexact)?;
    Ok(grid)
}

/// Every row with its sheet's name, if there is more than one sheet.
pub(super) fn rows_of_several(bytes: &[u8]) -> Result<Vec<(String, Vec<String>)>, Fault> {
    let (mut workbook, mut rows) = (Xlsx::new(Cursor::new(bytes)).map_err(damaged)?, Vec::new());
    for name in Some(sheet_names(&workbook)).filter(|it| it.len() > 1).unwrap_or_default() {
        for_each_row(&mut workbook, &name, 0, |(_, mut cells)| {
            cells.retain(|cell| !cell.is_empty());
            rows.push((name.clone(), cells));
            Ok(ControlFlow::Continue(()))
        })?;
    }
    Ok(rows)
}

fn sheet_names(workbook: &Workbook) -> Vec<String> {
    let sheets = workbook.sheets_metadata().iter().filter(|s| s.typ == SheetType::WorkSheet);
    sheets.map(|sheet| sheet.name.clone()).collect()
}

/// The ids in each other sheet that may list failed calls. Unless the user chose the sheet to
/// read, that is any sheet with a column of ids.
fn lost_calls(
    workbook: &mut Workbook,
    read: &str,
    was_chosen: bool,
    hints: &Hints,
) -> Result<Vec<LostCalls>, Fault> {
    let mut lost = Vec::new();
    for name in sheet_names(workbook).into_iter().filter(|name| name != read) {
        let head = head(workbook, &name)?;
        let Some((row, header)) = header::find(&head, hints).and_then(|(at, _)| head.get(at))
        else {
            continue;
        };
        let id = header.iter().position(|cell| normalize_name(cell) == hints.id);
        let has_errors = header.len() <= 3 && header.iter().any(|cell| header::names_errors(cell));
        if header::names_lost_calls(&name) || id.is_some() && (has_errors || !was_chosen) {
            let mut ids = Vec::new();
            for_each_row(workbook, &name, *row, |(_, cells)| {
                ids.push(cells.get(id.unwrap_or(0)).cloned());
                Ok(ControlFlow::Continue(()))
            })?;
            lost.push((name, ids));
        }
    }
    Ok(lost)
}

/// The sheet that was named, or else the only one that could hold an eval set, and the filled sheets
/// that this choice passes over.
fn choose(
    workbook: &mut Workbook,
    wanted: Option<&str>,
    hints: &Hints,
) -> Result<(String, Vec<String>), Fault> {
    let found = sheet_names(workbook);
    if let Some(sheet) = wanted {
        let same = |name: &&String| name.trim().to_lowercase() == sheet.trim().to_lowercase();
        let named = found.iter().find(same).map(|name| (name.clone(), Vec::new()));
        return named.ok_or(Fault::NoSheet { sheet: sheet.to_owned(), found });
    }
    let mut filled = Vec::new();
    for name in found {
        let head = head(workbook, &name)?;
        filled.extend(
            header::find(&head, hints).map(|(_, likeness)| (name, likeness.known_names, head)),
        );
    }
    // One known name can be a word in a sheet of notes.
    let tables: Vec<_> = filled.iter().filter(|(_, known_names, _)| *known_names > 1).collect();
    let (sets, others): (Vec<_>, Vec<_>) = filled.iter().partition(|(name, known_names, head)| {
        tables.is_empty()
            || head.len() > 1 && header::names_lost_calls(name)
            || *known_names > 1
            || tables.iter().any(|(.., table)| could_continue(table, head, hints))
    });
    let names = |sheets: Vec<&(String, _, _)>| -> Vec<_> {
        sheets.iter().map(|(name, ..)| name.clone()).collect()
    };
    match names(sets).as_slice() {
        [] => Err(Fault::Empty),
        [only] => Ok((only.clone(), names(others))),
        several => Err(Fault::SeveralSheets(several.to_vec())),
    }
}

/// Whether a sheet with no header could hold more of a table's rows: one of its rows has two values
/// that the table has in the same columns, as a label and a verdict would be.
fn could_continue(table: &[Record], sheet: &[Record], hints: &Hints) -> bool {
    let is_label = |cell: &&String| header::is_label(cell) || matches_any(&hints.labels, cell);
    let held: BTreeSet<_> = table.iter().flat_map(|(_, cells)| cells.iter().enumerate()).collect();
    let shared = |cells: &[String]| {
        cells.iter().enumerate().filter(|cell| !cell.1.is_empty() && held.contains(cell)).count()
    };
    sheet.iter().any(|(_, cells)| shared(cells) > 1 || cells.iter().filter(is_label).count() > 1)
}

fn head(workbook: &mut Workbook, sheet: &str) -> Result<Vec<Record>, Fault> {
    let mut head = Vec::new();
    for_each_row(workbook, sheet, 0, |record| {
        head.push(record);
        Ok(if head.len() < SEARCHED_ROWS {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        })
    })?;
    Ok(head)
}

/// What the cells' text does not show.
#[derive(Default)]
struct ColumnNotes {
    /// The columns that hold a number too large to be exact.
    inexact: BTreeSet<usize>,
    formulas: Formulas,
}

/// Streams the rows after row `above`, since one stray cell far away would make a dense range
/// enormous.
fn for_each_row(
    workbook: &mut Workbook,
    sheet: &str,
    above: u64,
    mut take: impl FnMut(Record) -> Result<ControlFlow<()>, Fault>,
) -> Result<ColumnNotes, Fault> {
    let mut reader = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
    let (mut current, mut notes): (Record, _) = ((0, Vec::new()), ColumnNotes::default());
    let mut bytes = 0;
    while let Some(cell) = reader.next_cell_with_formula().map_err(damaged)? {
        let (row, at, mut value) = (u64::from(cell.pos.0) + 1, cell.pos.1 as usize, cell.value);
        if cell.formula.is_some() && row > above {
            notes.formulas.note(row, at, &value);
            value = as_shown(value);
        }
        let Some(text) = text(&value) else { continue };
        Fault::check(at + 1, limits::COLUMNS, "columns")?;
        // A shared string is stored once however often it is used.
        bytes += text.len();
        Fault::check(bytes, limits::ENTRY_BYTES as usize, "bytes of text in a sheet")?;
        if (row, at) < (current.0, current.1.len()) {
            return Err(damaged(format_args!("the cells of row {row} are out of order")));
        }
        if row > current.0 {
            let finished = std::mem::replace(&mut current, (row, Vec::new()));
            if finished.0 > above && take(finished)?.is_break() {
                return Ok(notes);
            }
        }
        if matches!(value, DataRef::Float(number) if number.abs() >= FIRST_INEXACT) {
            notes.inexact.insert(at);
        }
        current.1.resize(at, String::new());
        current.1.push(text);
    }
    (current.0 > above).then(|| take(current)).transpose()?;
    Ok(notes)
}

fn text(cell: &DataRef) -> Option<String> {
    Some(match cell {
        DataRef::Empty => return None,
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => number.to_string(),
        DataRef::Bool(flag) => flag.to_string(),
        DataRef::SharedString(text) => (*text).to_owned(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.clone()
        }
        DataRef::Error(error) => error.to_string(),
        DataRef::DateTime(time) => {
            let (year, month, day, hour, minute, second, milli) = time.to_ymd_hms_milli();
            let date = format!("{year:04}-{month:02}-{day:02}");
            match (hour, minute, second, milli) {
                (0, 0, 0, 0) => date,
                (.., 0) => format!("{date}T{hour:02}:{minute:02}:{second:02}"),
                _ => format!("{date}T{hour:02}:{minute:02}:{second:02}.{milli:03}"),
            }
        }
    })
}

/// As text, a rounded number would pass for an id. As a float, the scan refuses it as one.
fn keep_as_floats(grid: &mut Grid, columns: &BTreeSet<usize>) -> Result<(), Fault> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    for held in &mut grid.batches {
        let arrays = held.columns().iter().enumerate().map(|(at, array)| {
            let floats = || cast_with_options(array, &DataType::Float64, &strict).ok();
            columns.contains(&at).then(floats).flatten().unwrap_or_else(|| array.clone())
        });
        *held = batch(arrays.collect())?;
    }
    Ok(())
}

fn damaged(cause: impl std::fmt::Display) -> Fault {
    Fault::malformed("a workbook", cause)
}
