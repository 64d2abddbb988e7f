//! One sheet of an xlsx workbook.

use std::collections::BTreeSet;
use std::io::Cursor;
use std::ops::ControlFlow;

use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::DataType;
use calamine::{DataRef, Reader, SheetType, Xlsx};

use super::header::{self, Hints, Record, SEARCHED_ROWS};
use super::rows::{Grid, Rows, batch};
use super::{decimal_comma, footer};
use crate::{Fault, limits};

/// From here on a number has lost digits, so it cannot be an id.
const FIRST_INEXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

type Workbook<'a> = Xlsx<Cursor<&'a [u8]>>;

pub(super) fn read(bytes: &[u8], sheet: Option<&str>, hints: &Hints) -> Result<Grid, Fault> {
    let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(damaged)?;
    let sheet = choose(&mut workbook, sheet, hints)?;
    let head = head(&mut workbook, &sheet)?;
    let (at, _) = header::find(&head, hints).ok_or(Fault::Empty)?;
    let mut columns = header::names(&head, at)?;
    let header_row = head.get(at).map_or(0, |(number, _)| *number);

    // Cells cannot slip sideways in a sheet, so a remark beside the table is only a column.
    let mut records = Vec::new();
    let mut cells_held = 0;
    let inexact = for_each_row(&mut workbook, &sheet, |record| {
        cells_held += record.1.iter().filter(|cell| cell.is_empty()).count();
        records.extend((record.0 > header_row).then_some(record));
        if cells_held > limits::ABSENT_CELLS {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    })?;
    Fault::check(cells_held, limits::ABSENT_CELLS, "absent cells")?;
    let width = records.iter().map(|(_, cells)| cells.len()).max().unwrap_or(0);
    columns.extend((columns.len()..width).map(|at| format!("column_{}", at + 1)));

    let mut rows = Rows::with_columns(&columns);
    for (number, cells) in records {
        header::add_row(&mut rows, number, cells.iter().map(String::as_str), columns.len())?;
    }
    let mut grid = rows.finish("xlsx")?;
    footer::check(&grid)?;
    decimal_comma::convert(&mut grid, false)?;
    keep_as_floats(&mut grid, &inexact)?;
    Ok(grid)
}

/// The sheet that was named, or else the only one that could hold an eval set.
fn choose(workbook: &mut Workbook, wanted: Option<&str>, hints: &Hints) -> Result<String, Fault> {
    let sheets = workbook.sheets_metadata().iter().filter(|s| s.typ == SheetType::WorkSheet);
    let found: Vec<_> = sheets.map(|sheet| sheet.name.clone()).collect();
    if let Some(sheet) = wanted {
        let same = |name: &&String| name.trim().to_lowercase() == sheet.trim().to_lowercase();
        let named = found.iter().find(same).cloned();
        return named.ok_or(Fault::NoSheet { sheet: sheet.to_owned(), found });
    }
    let mut filled = Vec::new();
    for name in found {
        let header = header::find(&head(workbook, &name)?, hints);
        filled.extend(header.map(|(_, likeness)| (name, likeness.known_names)));
    }
    // One known name can be a word in a sheet of notes.
    if filled.iter().any(|(_, known_names)| *known_names > 1) {
        filled.retain(|(_, known_names)| *known_names > 1);
    }
    let mut names: Vec<_> = filled.into_iter().map(|(name, _)| name).collect();
    if names.len() > 1 { Err(Fault::SeveralSheets(names)) } else { names.pop().ok_or(Fault::Empty) }
}

fn head(workbook: &mut Workbook, sheet: &str) -> Result<Vec<Record>, Fault> {
    let mut head = Vec::new();
    for_each_row(workbook, sheet, |record| {
        head.push(record);
        if head.len() < SEARCHED_ROWS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    Ok(head)
}

/// Streams the cells, since one stray cell far away would make a dense range enormous. Gives the
/// columns that hold a number too large to be exact.
fn for_each_row(
    workbook: &mut Workbook,
    sheet: &str,
    mut take: impl FnMut(Record) -> ControlFlow<()>,
) -> Result<BTreeSet<usize>, Fault> {
    let mut reader = workbook.worksheet_cells_reader(sheet).map_err(damaged)?;
    let (mut current, mut inexact): (Record, _) = ((0, Vec::new()), BTreeSet::new());
    let mut bytes = 0;
    while let Some(cell) = reader.next_cell().map_err(damaged)? {
        let Some(text) = text(cell.get_value()) else { continue };
        let (row, at) = (u64::from(cell.get_position().0) + 1, cell.get_position().1 as usize);
        Fault::check(at + 1, limits::COLUMNS, "columns")?;
        // A shared string is stored once however often it is used.
        bytes += text.len();
        Fault::check(bytes, limits::ENTRY_BYTES as usize, "bytes of text in a sheet")?;
        if (row, at) < (current.0, current.1.len()) {
            return Err(damaged(format_args!("the cells of row {row} are out of order")));
        }
        if row > current.0 {
            let finished = std::mem::replace(&mut current, (row, Vec::new()));
            if finished.0 > 0 && take(finished).is_break() {
                return Ok(inexact);
            }
        }
        if matches!(cell.get_value(), DataRef::Float(number) if number.abs() >= FIRST_INEXACT) {
            inexact.insert(at);
        }
        current.1.resize(at, String::new());
        current.1.push(text);
    }
    let _ = take(current);
    Ok(inexact)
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
