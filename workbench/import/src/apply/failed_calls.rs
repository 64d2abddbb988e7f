//! Failed calls that a file stores as blocks, with only another column or field to show it.
//!
//! Such a mark may as well be about the actor's errors, so the mapping has to say which it is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, BooleanArray, StringViewArray, make_array};
use arrow_cast::cast;
use arrow_schema::DataType;
use arrow_select::nullif::nullif;
use itertools::Itertools;
use laas_counts::canonical::{canonical, folded, is_placeholder};
use laas_counts::{Answer, Truth};
use laas_evalset::{
    FailureMark, ScanError, Source, Usage, column, is_among, normalize_name, reports_failure,
    spelled_apart, stored, words,
};
use serde_json::Value;

use crate::Mapping;
use crate::cells::{Batch, Cells, find_column, has_column, row_count};
use crate::derived::{Derived, Recipe};
use crate::mapping::{named, without_file_prefix};
use crate::read::json::without_non_finite;
use crate::read::stated::NOTED;
use crate::whole::LISTED;

/// Up to this many rows, every score is looked at. In a larger set, and for a column with an ordinary
/// name, a sample shows whether there is any need.
const SEARCHED_ROWS: u64 = 200_000;
/// The sample is the first batch of this many pieces, which are spread over the set.
const SAMPLED_PIECES: usize = 8;
/// The fields that describe an error.
const OF_AN_ERROR: [&str; 3] = ["status", "code", "message"];
const LABELLERS: &str = "label labels labeler labeller labeling labelling truth gt gold oracle annotator annotation human expert";

/// Where a mapping keeps the numbers of a `verifier_verdict` that it cuts into verdicts.
pub(crate) const CUT_NUMBER: &str = "verifier_verdict.number";

/// Who wrote a set's files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Writer {
    /// `laas run`, which stores no failure as an answer.
    Run,
    /// A harness, whose own failures its reader knows.
    Harness,
    Unknown,
}

/// A column that may mark a failed call.
struct Marking {
    at: usize,
    /// What its name or its scale suggests. With none, only a report or a field inside it can.
    mark: Option<FailureMark>,
    /// Whether the mapping names it. If not, a block that it marks is refused.
    is_mapped: bool,
    /// Whether its name says that the call was the labeller's.
    is_of_labels: bool,
    /// The verifiers for which a sample of the set shows that a blank here is unusual.
    wary_of_blanks: Verifiers,
}

type Verifiers = BTreeSet<Option<String>>;

struct Marks {
    /// The mapped ones first.
    columns: Vec<Marking>,
    verdict: Option<usize>,
    /// The names of the mapped ones, each with a comma after it.
    mapped: String,
    /// The columns and fields that the mapping reads for something else, or leaves out.
    used: Vec<String>,
}

/// Takes from each row that is marked as a failed call whatever could flatter the verifier.
pub(crate) fn without_failed_calls(
    sources: Vec<Box<dyn Source>>,
    mapping: &Mapping,
    writer: Writer,
) -> Result<Vec<Box<dyn Source>>, ScanError> {
    let mapped = named(&mapping.columns, column::ERROR);
    let searches =
        !mapping.is_recorded && writer != Writer::Run && mapped.is_none_or(|it| !it.is_empty());
    let mapped: Vec<_> = mapped.iter().flat_map(|names| names.iter()).collect();
    // A writer may leave the column out of a file in which no call failed.
    for name in &mapped {
        let having = sources.iter().find(|source| has_column(source.as_ref(), name));
        having.or(sources.first()).map(|source| find_column(source.as_ref(), name)).transpose()?;
    }
    let left_out = mapping.columns.iter().filter(|(_, sources)| sources.is_empty());
    let used = mapping.mentioned_columns().chain(left_out.map(|(name, _)| name.as_str()));
    let used: Vec<_> = used.map(normalize_name).collect();
    let is_small = sources.iter().map(|it| row_count(it.as_ref())).sum::<u64>() <= SEARCHED_ROWS;
    let is_a_score = |name: &str| {
        let is_cut = |output: &str| mapping.cuts_numbers() && normalize_name(output) == name;
        [column::SCORE, CUT_NUMBER].contains(&name) || mapping.outputs().any(is_cut)
    };
    let truth =
        mapping.sources_of(column::GROUND_TRUTH).pop().map(spelled_apart).unwrap_or_default();
    let truth =
        without_file_prefix(&truth).split('.').next().and_then(|it| words(it).exactly_one().ok());
    let mut found = BTreeMap::new();
    let mut wary = BTreeMap::new();
    let mut wary_of_blanks = |name: &str, mark: Option<FailureMark>| {
        let of_sample = || {
            let batches = sample(&sources, name, false);
            let usual = batches.filter_map(|(cells, verifiers)| {
                let verifiers = verifiers.and_then(|it| stored::text(&it).ok());
                Some(with_usual_cell(&stored::text(&cells).ok()?, mark?, verifiers.as_ref()))
            });
            usual.flatten().collect::<Verifiers>()
        };
        match mark.is_some_and(minds_blanks) {
            true => wary.entry(name.to_owned()).or_insert_with(of_sample).clone(),
            false => Verifiers::new(),
        }
    };
    let mut marking = |source: &dyn Source, at: usize, written: &str| {
        let (mark, name) = (FailureMark::of(written), normalize_name(written));
        let is_named = |given: &&str| {
            [&*name, name.trim_start_matches("labels.")].contains(&&*normalize_name(given))
        };
        let is_of_labels = words(&spelled_apart(written))
            .any(|word| is_among(word, LABELLERS) || truth == Some(word));
        if mapped.iter().any(is_named) || !mapped.is_empty() && name.ends_with(LISTED) {
            let mark = mark.or(Some(FailureMark::Filled));
            let wary_of_blanks = wary_of_blanks(&name, mark);
            return Some(Marking { at, mark, is_mapped: true, is_of_labels, wary_of_blanks });
        }
        // A record's fields are columns too.
        let is_bare = |kind: DataType| kind.is_primitive() || matches!(kind, DataType::Struct(_));
        let mark = if !searches || writer == Writer::Harness && !name.starts_with(NOTED) {
            return None;
        } else if is_a_score(&name) {
            (*found.entry(name.clone()).or_insert_with(|| {
                off_scale(
                    sample(&sources, &name, is_small).map(|it| it.0),
                    mapping,
                    is_small && name == column::SCORE,
                )
                .map(Some)
            }))?
        } else if used.contains(&name)
            || column::ALL.contains(&&*name)
            || name.split('.').next() == Some(column::INPUT)
            || mark.is_none() && source.data_type(at).is_some_and(is_bare)
        {
            return None;
        } else if mark.is_some() {
            mark
        } else {
            (*found.entry(name.clone()).or_insert_with(|| {
                sample(&sources, &name, false).any(|it| may_mark(it.0)).then_some(None)
            }))?
        };
        let wary_of_blanks = wary_of_blanks(&name, mark);
        Some(Marking { at, mark, is_mapped: false, is_of_labels, wary_of_blanks })
    };
    let marks = sources.iter().map(|source| {
        let columns = source.columns().iter().enumerate();
        let mut columns: Vec<_> =
            columns.filter_map(|(at, name)| marking(source.as_ref(), at, name)).collect();
        columns.sort_by_key(|column| !column.is_mapped);
        let mapped = mapped.iter().map(|name| format!("{name},")).collect();
        Marks { columns, verdict: source.position(column::VERDICT), mapped, used: used.clone() }
    });
    let marks: Vec<_> = marks.collect();
    Ok(sources.into_iter().zip(marks).map(|(source, marks)| marks.apply(source)).collect())
}

/// Batches of a column, with their verifiers: all of them if `is_whole`. Those that cannot be read are left to the scan.
fn sample<'a>(
    sources: &'a [Box<dyn Source>],
    name: &str,
    is_whole: bool,
) -> impl Iterator<Item = (ArrayRef, Option<ArrayRef>)> + use<'a> {
    let having = sources.iter().filter_map(|source| Some((source, source.position(name)?)));
    let pieces: Vec<_> =
        having.flat_map(|it| it.0.pieces().into_iter().map(move |piece| (it, piece))).collect();
    let step = if is_whole { 1 } else { pieces.len().div_ceil(SAMPLED_PIECES).max(1) };
    pieces.into_iter().step_by(step).flat_map(move |((source, at), piece)| {
        let columns = [Some(at), source.position(column::VERIFIER_ID)];
        let columns: Vec<_> = columns.into_iter().flatten().map(|at| (at, Usage::Value)).collect();
        let batches = source.read(piece, &columns).into_iter().flatten().map_while(|batch| {
            let mut arrays = batch.ok()?.into_iter();
            Some((arrays.next()?, arrays.next()))
        });
        batches.take(if is_whole { usize::MAX } else { 1 })
    })
}

/// What marks a failed call among these scores. With `minds_gaps`, a score that is absent does.
fn off_scale(
    batches: impl Iterator<Item = ArrayRef>,
    mapping: &Mapping,
    minds_gaps: bool,
) -> Option<FailureMark> {
    let numbers = batches.filter_map(|array| match array.data_type().is_numeric() {
        true => cast(&array, &DataType::Float64).ok(),
        false => cast(&stored::text(&array).ok()?, &DataType::Float64).ok(),
    });
    let scores: Vec<_> =
        numbers.flat_map(|it| Vec::from_iter(it.as_primitive::<Float64Type>().iter())).collect();
    let missing: Vec<f64> = mapping.missing.iter().filter_map(|it| it.parse().ok()).collect();
    let is_given = |score: &f64| score.is_finite() && !missing.contains(score);
    let given: Vec<_> = scores.iter().copied().flatten().filter(is_given).collect();
    let has_gaps = minds_gaps && given.len() < scores.len();
    FailureMark::among(&given).or(has_gaps.then_some(FailureMark::Outside(f64::MIN, f64::MAX)))
}

/// Whether a sample shows any need to read all of its column. Where it is empty, the rest can hold anything.
fn may_mark(array: ArrayRef) -> bool {
    let holds_fields = |cell: &str| cell.starts_with(['{', '[']) && cell.contains('{');
    match array.data_type() {
        DataType::Map(..) => true,
        DataType::Struct(fields)
            if fields.iter().any(|it| FailureMark::of(it.name()).is_some()) =>
        {
            true
        }
        kind if kind.is_nested() => {
            array.to_data().child_data().iter().cloned().map(make_array).any(may_mark)
        }
        kind if kind.is_primitive() => false,
        _ => stored::text(&array).is_ok_and(|text| {
            text.null_count() == text.len()
                || text.iter().flatten().dedup().any(|it| holds_fields(it) || reports_failure(it))
        }),
    }
}

impl Marks {
    fn apply(self, source: Box<dyn Source>) -> Box<dyn Source> {
        if self.columns.is_empty() {
            return source;
        }
        let (marks, verifier) = (Arc::new(self), source.position(column::VERIFIER_ID));
        let recipe = |(at, name): (usize, &String)| {
            let role = normalize_name(name);
            let mut inputs: Vec<_> = marks.marking(&role).map(|it| it.at).collect();
            if inputs.is_empty() {
                return (name.clone(), Recipe::Copy(at));
            }
            inputs.extend([marks.verdict, verifier, Some(at)].into_iter().flatten());
            let marks = Arc::clone(&marks);
            let check = move |batch: &Batch| marks.checked(batch, &role, at, verifier);
            (name.clone(), Recipe::new(inputs, check))
        };
        let recipes = source.columns().iter().enumerate().map(recipe).collect();
        Box::new(Derived::new(source, vec![recipes]))
    }

    /// The columns that can take a value from the eval set's column `role`.
    fn marking(&self, role: &str) -> impl Iterator<Item = &Marking> {
        self.columns.iter().filter(move |it| match role {
            column::VERDICT | column::SCORE => true,
            column::VERIFIER_TRUTH => !matches!(it.mark, Some(FailureMark::Outside(..))),
            _ => role == column::GROUND_TRUTH && it.is_of_labels,
        })
    }

    fn checked(
        &self,
        batch: &Batch,
        role: &str,
        output: usize,
        verifier: Option<usize>,
    ) -> Result<ArrayRef, ScanError> {
        let (output, mut failed) = (batch.cells(output)?, vec![false; batch.rows]);
        let said = if role == column::SCORE { self.verdict } else { Some(output.column) };
        let said = said.map(|at| batch.cells(at)?.text()).transpose()?;
        let verifiers = verifier.map(|at| batch.cells(at)?.text()).transpose()?;
        // What could flatter the verifier. Another cut can make a block of a pass's score.
        let could_flatter = |cell: &str| match role {
            column::VERDICT => Answer::from_label(cell).is_some_and(Answer::blocks),
            column::SCORE => Answer::from_label(cell).is_some_and(|it| it != Answer::Missing),
            column::GROUND_TRUTH => Truth::from_label(cell) == Some(Truth::Correct),
            _ => Truth::from_label(cell).is_some(),
        };
        let counts = |row: &usize| match &said {
            Some(said) => said.is_valid(*row) && could_flatter(&canonical(said.value(*row))),
            None => output.array.is_valid(*row),
        };
        let mut blocks: Vec<_> = (0..batch.rows).filter(counts).collect();
        for marking @ &Marking { at, mark, is_mapped, .. } in self.marking(role) {
            let cells = batch.cells(at)?;
            let search = Search { passed_over: if is_mapped { &[] } else { &self.used } };
            let mut blank = blank_marks(cells, marking, verifiers.as_ref(), &blocks)?;
            if matches!(mark, Some(FailureMark::Outside(..))) {
                // A verifier that declines has no score to give.
                let said = |row| Answer::from_label(&canonical(said.as_ref()?.value(row)));
                blank.retain(|&row| role == column::VERDICT && said(row) == Some(Answer::Fail));
            }
            let blank = blank.into_iter().map(|row| (row, (cells.name(), String::new())));
            for (row, (column, value)) in
                search.marked(cells, mark, &blocks)?.into_iter().chain(blank)
            {
                if !is_mapped {
                    let place = cells.source.place(cells.start + row as u64);
                    let fix = self.fix(mark, &column, &value);
                    return Err(ScanError::MayHaveFailed { place, column, value, fix });
                }
                failed.get_mut(row).into_iter().for_each(|failed| *failed = true);
            }
            blocks.retain(|&row| failed.get(row) == Some(&false));
        }
        nullif(output.array, &BooleanArray::from(failed)).map_err(|cause| output.unusable(cause))
    }

    fn fix(&self, mark: Option<FailureMark>, column: &str, value: &str) -> String {
        let flag = format!("`--column error={}{column}`", self.mapped);
        let own = column.rsplit('.').next().and_then(FailureMark::of);
        match mark.or(own) {
            Some(FailureMark::Outside(..)) if value.is_empty() => {
                "give a call that failed the verdict `error`, or add `--column error=` if none did"
                    .into()
            }
            Some(FailureMark::Outside(..)) => format!(
                "add `--missing={value}` if it stands for no score, or `--column error=` if no call failed"
            ),
            Some(_) => format!("add {flag} if it does, or `--column {column}=` if it does not"),
            None => format!(
                "if it does, give such rows the verdict `error`, or add {flag} if nothing else fills that column; if it does not, add `--column {column}=`"
            ),
        }
    }
}

/// Those of `rows` that are marked by a blank: no status or score where the verifier's other calls succeed,
/// or an error without a message where its other calls have no error.
fn blank_marks(
    cells: Cells,
    marking: &Marking,
    verifiers: Option<&StringViewArray>,
    rows: &[usize],
) -> Result<Vec<usize>, ScanError> {
    let mark = marking.mark.filter(|it| minds_blanks(*it) && !cells.array.data_type().is_nested());
    let Some(mark) = mark else { return Ok(Vec::new()) };
    let text = cells.text()?;
    // A record's fields are columns, and with one of these the record is there.
    let name = cells.name();
    let is_of_record = mark == FailureMark::Filled
        && name.rsplit_once('.').is_some_and(|(outer, key)| {
            FailureMark::of(outer) == Some(mark) && OF_AN_ERROR.contains(&key)
        });
    let is_marked =
        |row: &usize| is_blank(&text, mark, *row) || is_of_record && text.is_valid(*row);
    let mut blank: Vec<_> = rows.iter().copied().filter(is_marked).collect();
    if !blank.is_empty() {
        let here = with_usual_cell(&text, mark, verifiers);
        let wary: BTreeSet<_> = here.union(&marking.wary_of_blanks).map(Option::as_deref).collect();
        blank.retain(|&row| wary.contains(&verifiers.map(|names| names.value(row))));
    }
    Ok(blank)
}

fn minds_blanks(mark: FailureMark) -> bool {
    !matches!(mark, FailureMark::True | FailureMark::Words)
}

fn is_blank(text: &StringViewArray, mark: FailureMark, row: usize) -> bool {
    match mark {
        FailureMark::Filled => text.is_valid(row) && matches!(text.value(row), "" | "{}"),
        _ => text.is_null(row) || text.value(row).is_empty() || is_placeholder(text.value(row)),
    }
}

/// The verifiers of the rows that show a call's success by something other than a blank.
fn with_usual_cell(
    text: &StringViewArray,
    mark: FailureMark,
    verifiers: Option<&StringViewArray>,
) -> Verifiers {
    let is_usual = |row: usize| match mark {
        FailureMark::Filled => text.is_null(row),
        _ => !is_blank(text, mark, row) && !mark.is_in(&folded(text.value(row))),
    };
    let mut found = BTreeSet::new();
    for row in 0..text.len() {
        let verifier = verifiers.map(|names| names.value(row));
        if !found.contains(&verifier) && is_usual(row) {
            found.insert(verifier);
        }
    }
    found.into_iter().map(|name| name.map(str::to_owned)).collect()
}

/// The column or field that marks a row, and its value.
type Found = (String, String);

struct Search<'a> {
    /// The fields that mark nothing.
    passed_over: &'a [String],
}

impl Search<'_> {
    /// Those of `rows` that are marked.
    fn marked(
        &self,
        cells: Cells,
        mark: Option<FailureMark>,
        rows: &[usize],
    ) -> Result<Vec<(usize, Found)>, ScanError> {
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

    fn in_text(&self, path: &str, mark: Option<FailureMark>, text: &str) -> Option<Found> {
        let is_nested = text.starts_with(['{', '[']);
        let parsed = is_nested.then(|| without_non_finite(&stored::as_json(text)).parse().ok());
        let found = || (path.to_owned(), text.to_owned());
        match (parsed.flatten(), mark) {
            (Some(value), _) => self.in_value(path, mark, &value),
            (None, Some(mark)) => mark.is_in(&folded(text)).then(found),
            (None, None) if !text.starts_with('{') && reports_failure(text) => Some(found()),
            // pandas and DuckDB write dictionaries in ways that cannot all be parsed.
            (None, None) => text.split([',', '{', '}']).filter(|_| is_nested).find_map(|pair| {
                let (key, value) = pair.split_once([':', '='])?;
                let [key, value] = [key, value].map(|it| it.trim().trim_matches(['"', '\'']));
                self.in_field(path, None, key, &value.into())
            }),
        }
    }

    fn in_value(&self, path: &str, mark: Option<FailureMark>, value: &Value) -> Option<Found> {
        // An error that is listed or described is one, though it has no message.
        let is_bare_error = mark == Some(FailureMark::Filled)
            && match value {
                Value::Array(items) => {
                    items.iter().any(|it| *it == "" || *it == serde_json::json!({}))
                }
                Value::Object(fields) => {
                    OF_AN_ERROR.iter().any(|key| fields.get(*key).is_some_and(|it| !it.is_null()))
                }
                _ => false,
            };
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
        .or_else(|| is_bare_error.then(|| (path.to_owned(), value.to_string())))
    }

    fn in_field(
        &self,
        outer: &str,
        mark: Option<FailureMark>,
        key: &str,
        value: &Value,
    ) -> Option<Found> {
        let path = format!("{outer}.{key}");
        let mark =
            mark.filter(|mark| *mark == FailureMark::Filled).or_else(|| FailureMark::of(key));
        self.in_value(&path, mark, value)
            .filter(|_| !self.passed_over.contains(&normalize_name(&path)))
    }
}
