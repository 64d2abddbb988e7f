//! Sheets for people to label, as CSV and as a workbook.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use laas_counts::Truth;
use laas_engine::audit::{Item, Reason};
use laas_evalset::{column, normalize_name};
use laas_evidence::Digest;
use laas_results::inert;
use rust_xlsxwriter::{DataValidation, Format, FormatAlign, Workbook, XlsxError};

use super::folder::Folder;
use super::pool::Row;
use super::returned::{CODE, RESERVED};
use crate::Error;
use crate::files::write_whole;

/// A spreadsheet's cell holds 32,767 UTF-16 units, and a character may take two.
const LONGEST_CELL: usize = 16_000;
const LABEL_COLUMN: u16 = 2;
const WIDEST_COLUMN: usize = 60;

impl Folder {
    /// A name for an action that no spreadsheet rewrites, and that tells nothing about it.
    pub(super) fn code(&self, item: &Item) -> String {
        let (design, seeded) = (&self.state.design, matches!(item.reason, Reason::Seeded(_)));
        let (Reason::Passed { row, .. } | Reason::Blocked { row } | Reason::Seeded(row)) =
            item.reason;
        let (pool, seed) = (design.origin.dataset_sha256, design.seed);
        format!("x{:.12}", Digest::of(format!("{pool} {seed} {seeded} {row}")).hex())
    }

    /// Gives the path of the CSV. A file that is there already may have labels in it, and is kept.
    pub(super) fn write_sheet(&self, stem: &str, items: &[&Item]) -> Result<PathBuf, Error> {
        let [csv, workbook] = ["csv", "xlsx"].map(|kind| self.path.join(format!("{stem}.{kind}")));
        if csv.exists() && workbook.exists() {
            return Ok(csv);
        }
        let table = self.table(items)?;
        if !workbook.exists() {
            write_whole(&workbook, &as_workbook(&table).map_err(unwritable(&workbook))?, false)?;
        }
        if !csv.exists() {
            write_whole(&csv, &as_csv(&table).map_err(unwritable(&csv))?, false)?;
        }
        Ok(csv)
    }

    /// An action as a sheet shows it: each column's heading, with its text.
    pub(super) fn cells(&self, row: &Row) -> Vec<(String, String)> {
        let parts = |(at, name): &(usize, String)| {
            let text = row.cells.get(*at).into_iter().flat_map(|it| it.chars());
            let (text, name) = (Vec::from_iter(text), name.clone());
            // A long text goes on in further columns, since the fault may be at its end.
            let count = text.len().div_ceil(LONGEST_CELL).max(1);
            (0..count).map(move |part| {
                let piece = text.chunks(LONGEST_CELL).nth(part).unwrap_or_default();
                (heading(&name, part), String::from_iter(piece))
            })
        };
        self.state.shown.iter().flat_map(parts).collect()
    }

    /// The header, and then the rows in the order of their codes, which shuffles them.
    fn table(&self, items: &[&Item]) -> Result<Vec<Vec<String>>, Error> {
        let rows = items.iter().map(|item| {
            let row = self.row(item)?;
            Ok((self.code(item), BTreeMap::from_iter(self.cells(&row)), row.id))
        });
        let mut rows = rows.collect::<Result<Vec<_>, Error>>()?;
        rows.sort();
        let is_used = |name: &String| rows.iter().any(|(_, cells, _)| cells.contains_key(name));
        let shown = self.state.shown.iter();
        let shown =
            shown.flat_map(|(_, name)| (0..).map(|it| heading(name, it)).take_while(is_used));
        let shown = Vec::from_iter(shown);
        let lines = rows.iter().map(|(code, cells, id)| {
            let cells = shown.iter().map(|name| cells.get(name).cloned().unwrap_or_default());
            [code.clone(), id.clone(), String::new()].into_iter().chain(cells).collect()
        });
        let own = [CODE, column::ACTION_ID, column::GROUND_TRUTH].map(String::from);
        Ok([[&own[..], &shown].concat()].into_iter().chain(lines).collect())
    }
}

fn heading(name: &str, part: usize) -> String {
    let is_reserved = RESERVED.contains(&&*normalize_name(name));
    let name = if is_reserved { format!("{name} of the action") } else { name.to_owned() };
    if part == 0 { name } else { format!("{name}, part {}", part + 1) }
}

fn unwritable<Cause: ToString>(path: &Path) -> impl FnOnce(Cause) -> Error {
    move |cause| Error::io("write", path)(std::io::Error::other(cause.to_string()))
}

fn as_csv(table: &[Vec<String>]) -> Result<Vec<u8>, csv::Error> {
    // Without the mark, Excel reads UTF-8 as the system's own encoding.
    let mark = if table.iter().flatten().all(|cell| cell.is_ascii()) { "" } else { "\u{feff}" };
    // Some spreadsheets split at semicolons, which must not start a cell in the middle of a text.
    let mut writer = csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::NonNumeric)
        .from_writer(Vec::from(mark));
    table.iter().try_for_each(|row| writer.write_record(row.iter().map(|cell| inert(cell))))?;
    Ok(writer.into_inner().map_err(csv::IntoInnerError::into_error)?)
}

/// Every cell is stored as text, so none is a formula, a number or a date.
fn as_workbook(table: &[Vec<String>]) -> Result<Vec<u8>, XlsxError> {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet().set_freeze_panes(1, LABEL_COLUMN + 1)?;
    let text = Format::new().set_num_format("@").set_text_wrap().set_align(FormatAlign::Top);
    let heading = text.clone().set_bold();
    let mut widths = vec![0; table.first().map_or(0, Vec::len)];
    for (cells, row) in table.iter().zip(0..) {
        for ((cell, width), column) in cells.iter().zip(&mut widths).zip(0..) {
            sheet.write_string_with_format(
                row,
                column,
                cell,
                if row == 0 { &heading } else { &text },
            )?;
            *width = cell.len().min(WIDEST_COLUMN).max(*width);
        }
    }
    for (width, column) in widths.into_iter().zip(0..) {
        sheet.set_column_width(column, width as f64 + 3.0)?;
    }
    let labels: Vec<_> = Truth::ALL.into_iter().filter_map(Truth::label).collect();
    let (choice, last) =
        (DataValidation::new().allow_list_strings(&labels)?, table.len() as u32 - 1);
    sheet.add_data_validation(1, LABEL_COLUMN, last, LABEL_COLUMN, &choice)?;
    workbook.save_to_buffer()
}
