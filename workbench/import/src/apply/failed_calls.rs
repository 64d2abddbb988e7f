//! Failed calls that a file stores as blocks, with only another column to show it.
//!
//! Such a column may as well be about the actor's errors, so the mapping has to say which it is.

use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_schema::DataType;
use arrow_select::nullif::nullif;
use laas_counts::Answer;
use laas_counts::canonical::{canonical, folded, is_placeholder};
use laas_evalset::{FailureMark, ScanError, Source, column, normalize_name, stored, words};

use crate::Mapping;
use crate::cells::{Batch, Cells, find_column, place};
use crate::derived::{Derived, Recipe};
use crate::mapping::named;

const NOTHING: [&str; 10] = ["", "false", "0", "no", "none", "na", "n/a", "-", "[]", "{}"];
const SUCCESSES: [&str; 18] = [
    "ok",
    "success",
    "succeeded",
    "successful",
    "completed",
    "complete",
    "done",
    "finished",
    "true",
    "yes",
    "1",
    "200",
    "stop",
    "end_turn",
    "stop_sequence",
    "tool_calls",
    "tool_use",
    "parsed",
];
/// The starts of the words for a failure.
const FAILURES: [&str; 8] =
    ["error", "exception", "timeout", "timed", "fail", "crash", "abort", "cancel"];

/// Takes the verdict and the score from each block whose call is marked as failed. Where the
/// mapping names no `error`, a column that seems to mark one is refused.
pub(crate) fn without_failed_calls(
    source: Box<dyn Source>,
    mapping: &Mapping,
    knows_failures: bool,
) -> Result<Box<dyn Source>, ScanError> {
    let mapped = named(&mapping.columns, column::ERROR);
    let mark = |at: usize| FailureMark::of(&normalize_name(source.columns().get(at)?));
    let marks: Vec<_> = match mapped {
        Some(names) => {
            let found = names.iter().map(|name| find_column(source.as_ref(), name));
            let found = found.collect::<Result<Vec<_>, _>>()?;
            found.into_iter().map(|at| (at, mark(at).unwrap_or(FailureMark::Filled))).collect()
        }
        // It is known how a harness's log and a run's results store a failure.
        None if mapping.is_recorded || knows_failures => Vec::new(),
        None => {
            let used = mapping
                .mentioned_columns()
                .filter_map(|name| source.position(&normalize_name(name)));
            let used: Vec<_> = used.collect();
            let unused = (0..source.columns().len()).filter(|at| !used.contains(at));
            unused.filter_map(|at| Some((at, mark(at)?))).collect()
        }
    };
    let (verdict, is_mapped) = (source.position(column::VERDICT), mapped.is_some());
    let outputs = [verdict, source.position(column::SCORE)];
    if marks.is_empty() || outputs == [None, None] {
        return Ok(source);
    }
    let recipe = |at: usize| {
        if !outputs.contains(&Some(at)) {
            return Recipe::Copy(at);
        }
        let (marks, inputs) =
            (marks.clone(), marks.iter().map(|(at, _)| *at).chain(verdict).chain([at]));
        Recipe::new(inputs.collect(), move |batch| checked(batch, at, verdict, &marks, is_mapped))
    };
    let recipes = source.columns().iter().cloned().zip((0..).map(recipe)).collect();
    Ok(Box::new(Derived::new(source, vec![recipes])))
}

fn checked(
    batch: &Batch,
    output: usize,
    verdict: Option<usize>,
    marks: &[(usize, FailureMark)],
    is_mapped: bool,
) -> Result<ArrayRef, ScanError> {
    let (output, mut failed) = (batch.cells(output)?, vec![false; batch.rows]);
    for &(at, mark) in marks {
        let cells = batch.cells(at)?;
        let mut marked = marked_rows(cells, mark, is_mapped)?;
        if marked.is_empty() {
            continue;
        }
        let verdicts = verdict.map(|at| batch.cells(at)?.text()).transpose()?;
        marked.retain(|&row| match &verdicts {
            Some(said) => {
                said.is_valid(row)
                    && Answer::from_label(&canonical(said.value(row))).is_some_and(Answer::blocks)
            }
            None => output.array.is_valid(row),
        });
        if let Some(&row) = marked.first().filter(|_| !is_mapped) {
            let place = place(cells.source, cells.start + row as u64);
            return Err(ScanError::MayHaveFailed { place, column: cells.name() });
        }
        for row in marked {
            failed.get_mut(row).into_iter().for_each(|failed| *failed = true);
        }
    }
    nullif(output.array, &BooleanArray::from(failed)).map_err(|cause| output.unusable(cause))
}

fn marked_rows(cells: Cells, mark: FailureMark, is_mapped: bool) -> Result<Vec<usize>, ScanError> {
    let array = cells.array;
    let filled = (0..array.len()).filter(|&row| array.is_valid(row));
    match array.data_type() {
        // A record's fields are columns too.
        DataType::Struct(_) if !is_mapped => return Ok(Vec::new()),
        kind if kind.is_nested() => {
            let is_filled = |row: &usize| !stored::is_empty_list(array, *row);
            return Ok(filled.filter(|_| mark == FailureMark::Filled).filter(is_filled).collect());
        }
        _ => {}
    }
    let (text, mut last) = (cells.text()?, None);
    let mut is_marked = |cell| match last {
        Some((seen, is_marked)) if seen == cell => is_marked,
        _ => last.insert((cell, shows_failure(mark, &folded(cell)))).1,
    };
    Ok(text.iter().enumerate().filter_map(|(row, cell)| is_marked(cell?).then_some(row)).collect())
}

fn shows_failure(mark: FailureMark, cell: &str) -> bool {
    let is_nothing = NOTHING.contains(&cell) || is_placeholder(cell);
    let number = cell.parse::<f64>().ok();
    match mark {
        // A fraction is a measure, such as a standard error.
        FailureMark::Filled => {
            !is_nothing && cell != "ok" && number.is_none_or(|n| n.fract() == 0.0)
        }
        FailureMark::True => !is_nothing && number.is_none_or(|n| n == 1.0),
        FailureMark::NoSuccess => !cell.is_empty() && !SUCCESSES.contains(&cell),
        FailureMark::Words => {
            words(cell).any(|word| FAILURES.iter().any(|it| word.starts_with(it)))
        }
    }
}
