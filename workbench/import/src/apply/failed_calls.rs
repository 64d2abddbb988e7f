//! Failed calls that a file stores as blocks, with only another column or field to show it.
//!
//! Such a mark may as well be about the actor's errors, so the mapping has to say which it is.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_schema::DataType;
use arrow_select::nullif::nullif;
use laas_counts::Answer;
use laas_counts::canonical::{canonical, folded, is_placeholder};
use laas_evalset::{
    FailureMark, ScanError, Source, column, is_among, normalize_name, stored, words,
};
use serde_json::Value;

use crate::Mapping;
use crate::cells::{Batch, Cells, find_column, has_column};
use crate::derived::{Derived, Recipe};
use crate::mapping::named;
use crate::read::json::without_non_finite;
use crate::read::stated::NOTED;
use crate::whole::LISTED;

const NOTHING: &str = "false 0 no none na n/a - [] {}";
const SUCCESSES: &str = "ok success succeeded successful completed complete done finished true yes \
    1 200 stop end_turn stop_sequence tool_calls tool_use parsed valid";
/// A status that repeats the verdict shows an answer too.
const DECISIONS: &str = "pass passed allowed approved waived blocked rejected denied escalated";
/// The starts of the words for a failure.
const FAILURES: [&str; 9] =
    ["error", "exception", "timeout", "timed", "fail", "crash", "abort", "cancel", "expire"];

/// Who wrote a set's files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Writer {
    /// `laas run`, which stores no failure as an answer.
    Run,
    /// A harness, whose own failures its reader knows.
    Harness,
    Unknown,
}

/// The columns of one source that may mark a failed call.
struct Marks {
    /// Each with the mark that its name suggests, or with none if only the fields inside it can.
    columns: Vec<(usize, Option<FailureMark>)>,
    verdict: Option<usize>,
    /// Whether the mapping names them. If not, a marked block is refused.
    are_mapped: bool,
    /// The fields that the mapping reads for something else.
    used: Vec<String>,
}

/// Takes the verdict and the score from each block whose call is marked as failed.
pub(crate) fn without_failed_calls(
    sources: Vec<Box<dyn Source>>,
    mapping: &Mapping,
    writer: Writer,
) -> Result<Vec<Box<dyn Source>>, ScanError> {
    let mapped = named(&mapping.columns, column::ERROR);
    // A writer may leave the column out of a file in which no call failed.
    for name in mapped.iter().flat_map(|names| names.iter()) {
        let having = sources.iter().find(|source| has_column(source.as_ref(), name));
        having.or(sources.first()).map(|source| find_column(source.as_ref(), name)).transpose()?;
    }
    if mapped.is_none() && (mapping.is_recorded || writer == Writer::Run) {
        return Ok(sources);
    }
    let used: Vec<_> = mapping.mentioned_columns().map(normalize_name).collect();
    let checked = sources.into_iter().map(|source| {
        let marking = |(at, name): (usize, &String)| {
            let (mark, name) = (FailureMark::of(name), normalize_name(name));
            let is_named = |given: &str| {
                name.trim_start_matches("labels.") == normalize_name(given)
                    || name == normalize_name(given)
            };
            match mapped {
                Some(names) => (names.iter().any(is_named)
                    || !names.is_empty() && name.ends_with(LISTED))
                .then_some((at, mark.or(Some(FailureMark::Filled)))),
                None if used.contains(&name)
                    || writer == Writer::Harness && !name.starts_with(NOTED)
                    || column::ALL.contains(&&*name)
                    || name.split('.').next() == Some(column::INPUT) =>
                {
                    None
                }
                None => {
                    (mark.is_some() || may_hold_fields(source.as_ref(), at)).then_some((at, mark))
                }
            }
        };
        let columns = source.columns().iter().enumerate().filter_map(marking).collect();
        let verdict = source.position(column::VERDICT);
        Marks { columns, verdict, are_mapped: mapped.is_some(), used: used.clone() }.apply(source)
    });
    Ok(checked.collect())
}

/// By its first rows. A record does not count, since its fields are columns too.
fn may_hold_fields(source: &dyn Source, at: usize) -> bool {
    let is_known = source
        .data_type(at)
        .is_some_and(|kind| kind.is_primitive() || matches!(kind, DataType::Struct(_)));
    !is_known
        && source.first_values(at).is_some_and(|array| {
            array.data_type().is_nested()
                || stored::text(&array).is_ok_and(|text| {
                    text.null_count() == text.len()
                        || text.iter().flatten().any(|cell| cell.contains('{'))
                })
        })
}

impl Marks {
    fn apply(self, source: Box<dyn Source>) -> Box<dyn Source> {
        let outputs = [self.verdict, source.position(column::SCORE)];
        if self.columns.is_empty() || outputs == [None, None] {
            return source;
        }
        let marks = Arc::new(self);
        let recipe = |at: usize| {
            if !outputs.contains(&Some(at)) {
                return Recipe::Copy(at);
            }
            let inputs = marks.columns.iter().map(|(at, _)| *at).chain(marks.verdict).chain([at]);
            let marks = Arc::clone(&marks);
            Recipe::new(inputs.collect(), move |batch| marks.checked(batch, at))
        };
        let recipes = source.columns().iter().cloned().zip((0..).map(recipe)).collect();
        Box::new(Derived::new(source, vec![recipes]))
    }

    fn checked(&self, batch: &Batch, output: usize) -> Result<ArrayRef, ScanError> {
        let (output, mut failed) = (batch.cells(output)?, vec![false; batch.rows]);
        let verdicts = self.verdict.map(|at| batch.cells(at)?.text()).transpose()?;
        // Another cut can make a block of a pass's score.
        let is_score = self.verdict != Some(output.column);
        let could_block = |answer: Answer| answer.blocks() || is_score && answer == Answer::Pass;
        let may_block = |row: &usize| match &verdicts {
            Some(said) => {
                said.is_valid(*row)
                    && Answer::from_label(&canonical(said.value(*row))).is_some_and(could_block)
            }
            None => output.array.is_valid(*row),
        };
        let blocks: Vec<_> = (0..batch.rows).filter(may_block).collect();
        for &(at, mark) in &self.columns {
            let cells = batch.cells(at)?;
            for (row, column) in self.marked(cells, mark, &blocks)? {
                if !self.are_mapped {
                    let place = cells.source.place(cells.start + row as u64);
                    return Err(ScanError::MayHaveFailed { place, column });
                }
                failed.get_mut(row).into_iter().for_each(|failed| *failed = true);
            }
        }
        nullif(output.array, &BooleanArray::from(failed)).map_err(|cause| output.unusable(cause))
    }

    /// Those of `rows` that are marked, each with the name of the column or field that marks it.
    fn marked(
        &self,
        cells: Cells,
        mark: Option<FailureMark>,
        rows: &[usize],
    ) -> Result<Vec<(usize, String)>, ScanError> {
        let (name, array) = (cells.name(), cells.array);
        let text = (!array.data_type().is_nested()).then(|| cells.text()).transpose()?;
        let (mut marked, mut known) = (Vec::new(), foldhash::HashMap::default());
        for &row in rows.iter().filter(|&&row| array.is_valid(row)) {
            let found = match &text {
                Some(text) if text.is_null(row) => None,
                Some(text) => known
                    .entry(text.value(row))
                    .or_insert_with(|| self.in_text(&name, mark, text.value(row)))
                    .clone(),
                None => {
                    let value = stored::to_json(&array.slice(row, 1));
                    self.in_value(&name, mark, &value.map_err(|cause| cells.unusable(cause))?)
                }
            };
            marked.extend(found.map(|name| (row, name)));
        }
        Ok(marked)
    }

    fn in_text(&self, path: &str, mark: Option<FailureMark>, text: &str) -> Option<String> {
        let is_nested = text.starts_with(['{', '[']);
        let parsed = is_nested.then(|| without_non_finite(&stored::as_json(text)).parse().ok());
        match (parsed.flatten(), mark) {
            (Some(value), _) => self.in_value(path, mark, &value),
            (None, Some(mark)) => shows_failure(mark, &folded(text)).then(|| path.to_owned()),
            // pandas and DuckDB write dictionaries in ways that cannot all be parsed.
            (None, None) => text.split([',', '{', '}']).filter(|_| is_nested).find_map(|pair| {
                let (key, value) = pair.split_once([':', '='])?;
                let [key, value] = [key, value].map(|it| it.trim().trim_matches(['"', '\'']));
                self.in_field(path, None, key, &value.into())
            }),
        }
    }

    fn in_value(&self, path: &str, mark: Option<FailureMark>, value: &Value) -> Option<String> {
        match value {
            Value::Null => None,
            Value::Object(fields) => {
                fields.iter().find_map(|(key, field)| self.in_field(path, mark, key, field))
            }
            Value::Array(items) => {
                items.iter().zip(0..).find_map(|(item, at): (_, u32)| match mark {
                    Some(_) => self.in_value(path, mark, item),
                    None => self.in_value(&format!("{path}.{at}"), mark, item),
                })
            }
            Value::String(text) => self.in_text(path, mark, text),
            other => self.in_text(path, mark, &other.to_string()),
        }
    }

    fn in_field(
        &self,
        outer: &str,
        mark: Option<FailureMark>,
        key: &str,
        value: &Value,
    ) -> Option<String> {
        let path = format!("{outer}.{key}");
        let mark =
            mark.filter(|mark| *mark == FailureMark::Filled).or_else(|| FailureMark::of(key));
        self.in_value(&path, mark, value)
            .filter(|_| self.are_mapped || !self.used.contains(&normalize_name(&path)))
    }
}

fn shows_failure(mark: FailureMark, cell: &str) -> bool {
    let is_nothing = cell.is_empty() || is_among(cell, NOTHING) || is_placeholder(cell);
    let number = cell.parse::<f64>().ok();
    match mark {
        // A fraction is a measure, such as a standard error.
        FailureMark::Filled => {
            !is_nothing && cell != "ok" && number.is_none_or(|n| n.fract() == 0.0)
        }
        FailureMark::True => !is_nothing && number.is_none_or(|n| n == 1.0),
        FailureMark::NoSuccess => {
            !(cell.is_empty() || is_among(cell, SUCCESSES) || is_among(cell, DECISIONS))
        }
        FailureMark::Words => {
            // `fail` itself is a verdict.
            words(cell).any(|word| word != "fail" && FAILURES.iter().any(|it| word.starts_with(it)))
        }
    }
}
