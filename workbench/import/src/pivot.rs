//! Turns a row for each score into a row for each case, with a column for each score's name.
//!
//! The rows of one case must agree on a column, or that column is unusable. So no value is ever
//! chosen over another, and a `cluster` is never dropped.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, StringViewArray, UInt32Array};
use arrow_select::concat::concat;
use arrow_select::take::take;
use foldhash::HashMap;
use itertools::Itertools;
use laas_counts::canonical::canonical;
use laas_evalset::{
    Dataset, FailureMark, Place, ScanError, Source, Table, UnusableColumn, column, normalize_name,
    quoted_list, reports_failure,
};

use crate::cells::{Batch, composite, filled, find_column, for_each_batch, has_column};
use crate::read::rows::batch;
use crate::{Fault, ImportError, Mapping, Pivot, limits};

/// The rows of all the files, one after another.
struct Scores(Dataset);

/// Values, each with the first row that has it.
type Distinct = Vec<(String, u32)>;

/// For each case, the row that gives a column's value.
type Chosen = Result<Vec<Option<u32>>, UnusableColumn>;

pub(crate) fn pivot(
    sources: Vec<Box<dyn Source>>,
    pivot: &Pivot,
    mapping: &Mapping,
    wanted: &[&str],
) -> Result<Box<dyn Source>, ImportError> {
    let scores = Scores(Dataset::new(sources, None)?);
    let file = scores.0.place(0).file;
    let in_file = |fault| ImportError::File { file: file.clone(), fault };
    let (case_of, cases) = scores.number(&scores.key_columns(pivot, mapping))?;
    let (name_of, names) = scores.number(&pivot.name.iter().collect::<Vec<_>>())?;
    let allowed = limits::ABSENT_CELLS + case_of.len() * limits::ABSENT_CELLS_PER_CELL;
    Fault::check(names.len(), limits::COLUMNS, "columns").map_err(in_file)?;
    Fault::check(names.len() * cases.len(), allowed, "absent cells").map_err(in_file)?;

    let mut rows_of = vec![Vec::new(); names.len()];
    for (row, &name) in (0..).zip(&name_of) {
        rows_of.get_mut(name as usize).into_iter().for_each(|rows| rows.push(row));
    }
    let choose = |cells: &StringViewArray, rows: &mut dyn Iterator<Item = u32>| {
        scores.choose(cells, rows, &case_of, &cases)
    };
    let mut made: Vec<(String, StringViewArray, Chosen)> = Vec::new();
    let values = scores.cells(&pivot.value)?;
    for ((name, _), rows) in names.iter().zip(&rows_of) {
        made.push((name.clone(), values.clone(), choose(&values, &mut rows.iter().copied())));
    }
    for other in scores.other_columns(pivot) {
        let cells = match scores.cells(&other) {
            Err(ScanError::UnusableColumn { cause, fix, .. }) => {
                made.push((other, values.clone(), Err(UnusableColumn { cause, fix })));
                continue;
            }
            cells => cells?,
        };
        let mut given = cells.iter().zip(0..).filter_map(|(cell, row)| filled(cell).map(|_| row));
        let shared = choose(&cells, &mut given);
        // A score's own cell must stay readable if it may mark a failed call.
        let may_mark = |cell: &str| cell.starts_with(['{', '[']) || reports_failure(cell);
        let has_own_fields = shared.is_err() && cells.iter().flatten().any(may_mark)
            || FailureMark::of(&other) == Some(FailureMark::Filled);
        // `judge.comment` is the column `comment` of the rows named `judge`.
        for ((name, _), rows) in names.iter().zip(&rows_of) {
            let name = format!("{name}.{other}");
            if has_own_fields
                || wanted.iter().any(|wanted| normalize_name(wanted) == normalize_name(&name))
            {
                made.push((name, cells.clone(), choose(&cells, &mut rows.iter().copied())));
            }
        }
        made.push((other, cells.clone(), shared));
    }

    let (mut columns, mut arrays, mut unusable) = (Vec::new(), Vec::new(), BTreeMap::new());
    for (at, (name, cells, chosen)) in made.into_iter().enumerate() {
        let rows = chosen.unwrap_or_else(|why| {
            unusable.insert(at, why);
            vec![None; cases.len()]
        });
        let array = take(&cells, &UInt32Array::from(rows), None);
        arrays.push(array.map_err(|cause| ScanError::column_type(&file, &name, cause))?);
        columns.push(name);
    }
    let firsts: Vec<_> = cases.iter().map(|(_, first)| *first).collect();
    let batches = vec![batch(arrays).map_err(in_file)?];
    let table = Table::new(file, scores.0.digest()?, columns, batches).with_unusable(unusable);
    let number = move |at| firsts.get(at as usize).map_or(0, |first| scores.0.place(*first).row);
    Ok(Box::new(table.with_row_numbers(number)))
}

impl Scores {
    fn key_columns<'a>(&self, pivot: &'a Pivot, mapping: &'a Mapping) -> Vec<&'a str> {
        if !pivot.on.is_empty() {
            return pivot.on.iter().collect();
        }
        let optional =
            [column::ACTOR_ID, column::EPOCH].into_iter().flat_map(|c| mapping.sources_of(c));
        let optional = optional.filter(|name| self.0.has_column(name));
        mapping.sources_of(column::ACTION_ID).into_iter().chain(optional).collect()
    }

    /// The columns of any file that hold neither a score's name nor its value.
    fn other_columns(&self, pivot: &Pivot) -> Vec<String> {
        let own: Vec<_> = pivot.name.iter().chain([&*pivot.value]).map(normalize_name).collect();
        let names = self.0.sources().iter().flat_map(|source| source.columns());
        let names = names.unique_by(|name| normalize_name(name));
        names.filter(|name| !own.contains(&normalize_name(name))).cloned().collect()
    }

    /// A column's text in every row. It is missing in a file that lacks the column.
    fn cells(&self, name: &str) -> Result<StringViewArray, ScanError> {
        let is_optional =
            |source: &dyn Source| self.0.has_column(name) && !has_column(source, name);
        self.gather(
            name,
            |source| match is_optional(source) {
                true => Ok(Vec::new()),
                false => Ok(vec![find_column(source, name)?]),
            },
            |batch, columns| match columns.first() {
                Some(&at) => batch.cells(at)?.text(),
                None => Ok(StringViewArray::new_null(batch.rows)),
            },
        )
    }

    fn gather(
        &self,
        name: &str,
        locate: impl Fn(&dyn Source) -> Result<Vec<usize>, ScanError>,
        read: impl Fn(&Batch, &[usize]) -> Result<StringViewArray, ScanError>,
    ) -> Result<StringViewArray, ScanError> {
        let mut parts: Vec<ArrayRef> = vec![Arc::new(StringViewArray::new_null(0))];
        for source in self.0.sources() {
            let columns = locate(source.as_ref())?;
            for_each_batch::<ScanError>(source.as_ref(), &columns, |batch| {
                parts.push(Arc::new(read(&batch, &columns)?));
                Ok(())
            })?;
        }
        let whole = concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>());
        let whole = whole.and_then(|whole| laas_evalset::stored::text(&whole));
        whole.map_err(|cause| ScanError::column_type(&self.0.place(0).file, name, cause))
    }

    /// Numbers the different values of these columns. Gives each row's number, and the values.
    fn number(&self, names: &[&str]) -> Result<(Vec<u32>, Distinct), ScanError> {
        let column = names.join(",");
        let locate = |source: &dyn Source| names.iter().map(|n| find_column(source, n)).collect();
        let keys =
            self.gather(&column, locate, |batch, columns| composite(batch, columns, false))?;
        let (mut numbers, mut distinct, mut known) = (Vec::new(), Vec::new(), HashMap::default());
        for (key, row) in keys.iter().zip(0..) {
            let missing =
                || ScanError::MissingValue { place: self.0.place(row), column: column.clone() };
            let key = key.ok_or_else(missing)?;
            numbers.push(*known.entry(key).or_insert_with(|| {
                distinct.push((key.to_owned(), row));
                distinct.len() as u32 - 1
            }));
        }
        Ok((numbers, distinct))
    }

    fn choose(
        &self,
        cells: &StringViewArray,
        rows: &mut dyn Iterator<Item = u32>,
        case_of: &[u32],
        cases: &[(String, u32)],
    ) -> Chosen {
        let value = |row: u32| {
            canonical(if cells.is_valid(row as usize) { cells.value(row as usize) } else { "" })
        };
        let mut chosen = vec![None; cases.len()];
        for row in rows {
            let case = case_of.get(row as usize).map_or(0, |&case| case as usize);
            let Some(first) = chosen.get_mut(case).map(|first| *first.get_or_insert(row)) else {
                continue;
            };
            if first != row && value(first) != value(row) {
                let [first, second]: [Place; 2] = [first, row].map(|row| self.0.place(row));
                let case = quoted_list(cases.get(case).map(|(key, _)| key));
                return Err(UnusableColumn {
                    cause: format!("case {case} has one value on {first} and another on {second}"),
                    fix: "keep one of the rows, or tell them apart with more columns in `--pivot` or `--pivot-on`",
                });
            }
        }
        Ok(chosen)
    }
}
