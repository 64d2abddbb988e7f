//! Writes an eval set as canonical Parquet, and accounts for every row.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Int32Array, StringArray, StringViewArray};
use arrow_schema::{DataType, Field, Schema};
use itertools::Itertools;
use laas_counts::Answer;
pub use laas_counts::ImportTotals;
use laas_counts::canonical::canonical;
use laas_evalset::{
    Dataset, INPUT_DIGEST, Names, Piece, Query, Reading, ScanError, Source, Usage, column,
    dates_verdicts, input_columns, input_digests, may_hold_versions, may_name_cases,
    normalize_name,
};
use laas_policy::Tier;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::apply::labels::labels_of;
use crate::cells::{Cells, batches, filled, find_column, has_column, placed_pieces};
use crate::join::MATCHED;
use crate::mapping::can_be_mapped;
use crate::open::{Assembled, DIGEST_OF, assemble};
use crate::read::{JUDGE_PROPERTY, LOG_PROPERTY, MAPPING_PROPERTY};
use crate::row_groups::{self, Write};
use crate::{ImportError, Mapping, Words};

/// The most text that is copied at a time.
const WRITTEN_BYTES: usize = 64 << 20;
/// Small pieces of a file are put together into row groups of about this size.
const GROUP_ROWS: u64 = 1 << 18;

/// How many rows are kept, unmatched, unlabelled and unreadable.
type Kinds = [u64; 4];

/// Checks the set as a backtest would, then writes it to `out`, whole or not at all.
///
/// Only the eval set's own columns and those that the mapping names are written, so that prompts
/// and outputs stay behind.
pub fn convert(
    paths: &[PathBuf],
    mapping: &Mapping,
    out: &Path,
) -> Result<ImportTotals, ImportError> {
    let mapping = &Mapping { is_converting: true, ..mapping.clone() };
    // What is written may select rows later, when the mapping's `missing` is no longer known.
    let kept = mapping
        .columns
        .keys()
        .map(String::as_str)
        .filter(|name| !can_be_mapped(&normalize_name(name)));
    let kept: Vec<_> = kept.chain([column::STRATUM]).collect();
    let Assembled { dataset, files, passed_over, unused_labels, is_graded_by_log, judge } =
        assemble(paths, &[], mapping, &kept)?;
    let inputs = files.iter().map(|input| Path::new(&input.file));
    let mut inputs = inputs.chain(mapping.labels.iter().map(|labels| labels.file.as_path()));
    if out.canonicalize().is_ok_and(|out| inputs.any(|i| i.canonicalize().is_ok_and(|i| i == out)))
    {
        return Err(ImportError::unwritable(out, "it is one of the files being read"));
    }
    if out.exists() && !out.is_file() {
        return Err(ImportError::unwritable(out, "it is not a regular file"));
    }
    let output = check(&dataset)?;

    let others = mapping.columns.keys().map(|name| normalize_name(name));
    let others = others.filter(|name| !can_be_mapped(name));
    let known = column::ALL.into_iter().chain([column::VERIFIER_VERSION]);
    let known = known.filter(|name| dataset.has_column(name));
    let mut columns: Vec<_> = known.map(str::to_owned).collect();
    // Without these, later jobs would pool versions and repeats unseen, and take old verdicts for new.
    let names = dataset.sources().iter().flat_map(|source| source.columns());
    let is_open = |name| !mapping.sources_of(name).is_empty();
    let has_versions = is_open(column::VERIFIER_VERSION);
    let may_hide_repeats = [column::CLUSTER, column::EPOCH]
        .into_iter()
        .all(|it| is_open(it) && !dataset.has_column(it));
    let versions = names.filter(|name| {
        let is_everywhere = || dataset.sources().iter().all(|it| has_column(it.as_ref(), name));
        let own = normalize_name(name);
        const LONGEST_NAME: usize = 64;
        // A judge's name is short, and its reasons stay behind.
        let holds_names = |source: &dyn Source| {
            let cells =
                laas_evalset::stored::text(&source.first_values(source.position(&own)?)?).ok()?;
            Some(cells.iter().flatten().all(|it| it.len() <= LONGEST_NAME))
        };
        let is_checked = name.starts_with(DIGEST_OF)
            || Names::of(&own) == Some(Names::Judge)
                && mapping.mentioned_columns().all(|it| normalize_name(it) != own)
                && dataset.sources().iter().all(|it| holds_names(it.as_ref()) == Some(true))
            || may_hide_repeats && may_name_cases(name)
            || dates_verdicts(name, false)
            || Names::of(&own).is_some_and(|it| it.is_of_role() && is_open(column::ACTOR_ID));
        has_versions && may_hold_versions(name) || is_checked && is_everywhere()
    });
    let others = others.chain(versions.map(|name| normalize_name(name))).unique();
    let others: Vec<_> =
        others.filter(|name| !columns.contains(name) && name != INPUT_DIGEST).collect();
    columns.extend(others);
    // The digests keep copies of a case known as copies, without their text.
    let shows_inputs = dataset.sources().iter().any(|s| !input_columns(s.as_ref()).is_empty());
    columns.extend(shows_inputs.then(|| INPUT_DIGEST.to_owned()));
    let fields = columns.iter().map(|name| Field::new(name, stored_type(name), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let joined = mapping.labels.is_some();
    let mapping = mapping.recorded()?;
    let mut stated = vec![KeyValue::new(MAPPING_PROPERTY.into(), mapping.clone())];
    stated.extend(is_graded_by_log.then(|| KeyValue::new(LOG_PROPERTY.into(), "true".to_owned())));
    let judge = (!judge.is_empty()).then(|| serde_json::json!(judge).to_string());
    stated.extend(judge.map(|judge| KeyValue::new(JUDGE_PROPERTY.into(), judge)));
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        // Ids seldom repeat, and nothing is looked up by their range.
        .set_column_dictionary_enabled(column::ACTION_ID.into(), false)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_key_value_metadata(Some(stated));
    let mut groups = Vec::new();
    for source in dataset.sources() {
        let pieces = placed_pieces(source.as_ref());
        let together = pieces.chunk_by(|(_, a), (_, b)| a / GROUP_ROWS == b / GROUP_ROWS);
        groups.extend(together.map(|pieces| (source.as_ref(), pieces.to_vec())));
    }
    let kinds =
        row_groups::write(out, &schema, properties.build(), &groups, |(source, pieces), write| {
            copy(*source, pieces, &columns, joined, output, write)
        })?;
    let [kept, unmatched, unlabelled, unreadable] =
        [0, 1, 2, 3].map(|at| kinds.iter().filter_map(|group| group.get(at)).sum());
    let rows = dataset.rows().into();
    Ok(ImportTotals {
        files,
        passed_over,
        rows,
        kept,
        unmatched,
        unlabelled,
        unreadable,
        unused_labels,
        columns,
        mapping,
    })
}

/// Scans each of the verifier's outputs, and gives the column of the main one.
fn check(dataset: &Dataset) -> Result<&'static str, ScanError> {
    let outputs = [
        (column::VERDICT, Reading::Verdicts),
        (column::VERIFIER_TRUTH, Reading::Attempts),
        (column::SCORE, Reading::Scores),
    ];
    let main = outputs.iter().map(|(name, _)| *name).find(|name| dataset.has_column(name));
    let main = main.unwrap_or(column::VERDICT);
    for (name, reading) in outputs {
        if name == main || name != column::SCORE && dataset.has_column(name) {
            dataset.count(&Query { reading, ..Query::default() })?;
        }
    }
    Ok(main)
}

fn copy(
    source: &dyn Source,
    pieces: &[(Piece, u64)],
    columns: &[String],
    joined: bool,
    output: &str,
    write: Write,
) -> Result<Kinds, ImportError> {
    let mut names = columns.to_vec();
    let writes_digests = names.pop_if(|name| name == INPUT_DIGEST).is_some();
    let inputs: Vec<_> = input_columns(source).into_iter().map(|(_, at)| at).collect();
    let find = |name: &str| find_column(source, name);
    let written = names.iter().map(|name| find(name)).collect::<Result<Vec<_>, _>>()?;
    let matched = joined.then(|| find(MATCHED)).transpose()?;
    let read = written.iter().chain(&inputs).chain(&matched).map(|&at| (at, Usage::Value));
    let position = |name: &str| names.iter().position(|held| held == name);
    let (truth, answer, mut kinds) =
        (position(column::GROUND_TRUTH), position(output), Kinds::default());
    for &piece in pieces {
        for batch in batches(source, piece, read.clone().collect())? {
            let batch = batch?;
            let matched = matched.map(|at| batch.cells(at)).transpose()?;
            let cells = written.iter().map(|&at| batch.cells(at)).collect::<Result<Vec<_>, _>>()?;
            let shown = inputs.iter().map(|&at| Ok(Arc::clone(batch.cells(at)?.array)));
            let digests = match shown.collect::<Result<Vec<_>, ScanError>>()?.as_slice() {
                [] => StringArray::new_null(batch.rows),
                shown => input_digests(source, shown)?,
            };
            let step = rows_at_a_time(&cells);
            for from in (0..batch.rows).step_by(step) {
                let rows = step.min(batch.rows - from);
                let arrays = names.iter().zip(&cells).map(|(name, cells)| {
                    let array = cells.array.slice(from, rows);
                    stored(
                        name,
                        Cells { array: &array, start: cells.start + from as u64, ..*cells },
                    )
                });
                let mut arrays = arrays.collect::<Result<Vec<_>, _>>()?;
                let [truths, answers] = [truth, answer].map(|at| arrays.get(at?));
                count_kinds(
                    matched.map(|cells| cells.array.slice(from, rows)),
                    truths.zip(answers),
                    &mut kinds,
                );
                arrays.extend(
                    writes_digests.then(|| Arc::new(digests.slice(from, rows)) as ArrayRef),
                );
                write(arrays)?;
            }
        }
    }
    Ok(kinds)
}

/// Takes the ground truths and the verifier's outputs as they are written.
fn count_kinds(
    matched: Option<ArrayRef>,
    written: Option<(&ArrayRef, &ArrayRef)>,
    kinds: &mut Kinds,
) {
    let (Some((truths, answers)), [kept, unmatched, unlabelled, unreadable]) = (written, kinds)
    else {
        return;
    };
    let verdicts = answers.as_string_opt::<i32>();
    for row in 0..truths.len() {
        *if matched.as_ref().is_some_and(|matched| matched.is_null(row)) {
            &mut *unmatched
        } else if truths.is_null(row) {
            &mut *unlabelled
        } else if verdicts.map_or_else(
            || answers.is_null(row),
            |said| said.is_null(row) || said.value(row) == Answer::Missing.label(),
        ) {
            &mut *unreadable
        } else {
            &mut *kept
        } += 1;
    }
}

/// A file can store a long value once for all its rows, but writing it copies it for each.
fn rows_at_a_time(columns: &[Cells]) -> usize {
    let longest = |cells: &Cells| match cells.array.as_binary_view_opt() {
        Some(bytes) => bytes.lengths().max(),
        None if cells.array.data_type().is_numeric() => None,
        None => cells.text().ok()?.lengths().max(),
    };
    WRITTEN_BYTES
        .div_ceil(1 + columns.iter().filter_map(longest).map(|bytes| bytes as usize).sum::<usize>())
}

fn stored_type(name: &str) -> DataType {
    match name {
        column::CT => DataType::Int32,
        column::SCORE => DataType::Float64,
        _ => DataType::Utf8,
    }
}

fn stored(name: &str, cells: Cells) -> Result<ArrayRef, ScanError> {
    if name == column::SCORE {
        return Ok(Arc::new(cells.scores(&Words::default())?));
    }
    let text = cells.text()?;
    Ok(if name == column::CT {
        let tiers = by_value(&text, |cell| canonical(cell?).parse::<Tier>().ok());
        let number = |(at, tier): (usize, Option<Tier>)| {
            let refuse = || cells.refuse(at, text.value(at), "a tier", "write 0, 1, 2, 3 or 4");
            tier.map(|tier| i32::from(tier.number())).ok_or_else(refuse)
        };
        Arc::new(Int32Array::from(tiers.enumerate().map(number).collect::<Result<Vec<_>, _>>()?))
    } else if let Some(labels) = labels_of(name) {
        // The scan has refused any other label.
        let otherwise = (name == column::VERDICT).then(|| Answer::Missing.label());
        let label = |cell: &str| {
            labels.iter().copied().find(|label| canonical(cell).eq_ignore_ascii_case(label))
        };
        Arc::new(
            by_value(&text, |cell| cell.and_then(label).or(otherwise)).collect::<StringArray>(),
        )
    } else {
        Arc::new(text.iter().map(filled).collect::<StringArray>())
    })
}

/// What `read` makes of each cell, where few of them differ. Equal views are equal text.
fn by_value<T: Copy>(
    text: &StringViewArray,
    read: impl Fn(Option<&str>) -> T,
) -> impl Iterator<Item = T> {
    let mut known = foldhash::HashMap::default();
    let cells = text.iter().zip(text.views());
    cells.map(move |(cell, view)| *known.entry(cell.map(|_| *view)).or_insert_with(|| read(cell)))
}
