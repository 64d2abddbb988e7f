//! Writes an eval set as canonical Parquet, and accounts for every row.

use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int32Array, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, Schema};
pub use laas_counts::Account;
use laas_counts::Answer;
use laas_counts::canonical::canonical;
use laas_evalset::{
    Dataset, INPUT_DIGEST, Query, Reading, ScanError, Source, column, input_columns, input_digests,
    normalize_name,
};
use laas_policy::Tier;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;

use crate::apply::labels::labels_of;
use crate::cells::{Cells, filled, find_column, for_each_batch};
use crate::join::MATCHED;
use crate::mapping::can_be_mapped;
use crate::open::{Assembled, assemble};
use crate::read::MAPPING_PROPERTY;
use crate::{ImportError, Mapping, Words};

/// The most text that is copied at a time, and the most that the writer holds back.
const WRITTEN_BYTES: usize = 64 << 20;

/// Checks the set as a backtest would, then writes it to `out`, whole or not at all.
///
/// Only the eval set's own columns and those that the mapping names are written, so that prompts
/// and outputs stay behind.
pub fn convert(paths: &[PathBuf], mapping: &Mapping, out: &Path) -> Result<Account, ImportError> {
    // What is written may select rows later, when the mapping's `missing` is no longer known.
    let kept = mapping
        .columns
        .keys()
        .map(String::as_str)
        .filter(|name| !can_be_mapped(&normalize_name(name)));
    let kept: Vec<_> = kept.chain([column::STRATUM]).collect();
    let Assembled { dataset, files, passed_over, unused_labels } =
        assemble(paths, &[], mapping, &kept)?;
    let failed = |cause: &dyn std::fmt::Display| ImportError::Write {
        file: out.display().to_string(),
        cause: cause.to_string(),
    };
    let inputs = files.iter().map(|input| Path::new(&input.file));
    let mut inputs = inputs.chain(mapping.labels.iter().map(|labels| labels.file.as_path()));
    if out.canonicalize().is_ok_and(|out| inputs.any(|i| i.canonicalize().is_ok_and(|i| i == out)))
    {
        return Err(failed(&"it is one of the files being read"));
    }
    if out.exists() && !out.is_file() {
        return Err(failed(&"it is not a regular file"));
    }
    let output = check(&dataset)?;

    let others = mapping.columns.keys().map(|name| normalize_name(name));
    let others = others.filter(|name| !can_be_mapped(name));
    let known = column::ALL.into_iter().chain([column::VERIFIER_VERSION]);
    let known = known.filter(|name| dataset.has_column(name));
    let mut columns: Vec<_> = known.map(str::to_owned).collect();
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
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_max_row_group_bytes(Some(WRITTEN_BYTES))
        .set_key_value_metadata(Some(vec![KeyValue::new(
            MAPPING_PROPERTY.into(),
            mapping.clone(),
        )]));
    let mut account =
        Account { files, passed_over, unused_labels, columns, mapping, ..Account::default() };

    // A file with no name leaves nothing behind in the set's folder if the job is interrupted.
    let folder =
        out.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let nameless = tempfile::tempfile_in(folder).map_err(|cause| failed(&cause.kind()))?;
    let writer = ArrowWriter::try_new(&nameless, Arc::clone(&schema), Some(properties.build()));
    let mut writer = writer.map_err(|cause| failed(&cause))?;
    for source in dataset.sources() {
        copy(source.as_ref(), joined, output, &mut account, |arrays| {
            let batch =
                RecordBatch::try_new(Arc::clone(&schema), arrays).map_err(|e| failed(&e))?;
            writer.write(&batch).map_err(|cause| failed(&cause))
        })?;
    }
    writer.close().map_err(|cause| failed(&cause))?;
    save_as(&nameless, folder, out).map_err(|cause| failed(&cause))?;
    Ok(account)
}

fn save_as(mut written: &File, folder: &Path, out: &Path) -> io::Result<()> {
    let mut staged = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    written.rewind()?;
    io::copy(&mut written, staged.as_file_mut())?;
    staged.as_file().sync_all()?;
    Ok(staged.persist(out).map(drop)?)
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
    joined: bool,
    output: &str,
    account: &mut Account,
    mut write: impl FnMut(Vec<ArrayRef>) -> Result<(), ImportError>,
) -> Result<(), ImportError> {
    let mut names = account.columns.clone();
    let writes_digests = names.pop_if(|name| name == INPUT_DIGEST).is_some();
    let inputs: Vec<_> = input_columns(source).into_iter().map(|(_, at)| at).collect();
    let find = |name: &str| find_column(source, name);
    let written = names.iter().map(|name| find(name)).collect::<Result<Vec<_>, _>>()?;
    let matched = joined.then(|| find(MATCHED)).transpose()?;
    let (truth, answer) = (find(column::GROUND_TRUTH)?, find(output)?);
    let read: Vec<_> = written.iter().chain(&inputs).copied().chain(matched).collect();
    for_each_batch(source, &read, |batch| {
        let matched = matched.map(|at| batch.cells(at)).transpose()?;
        let (truths, answers) = (batch.cells(truth)?.text()?, batch.cells(answer)?.text()?);
        for (row, (truth, answer)) in truths.iter().zip(&answers).enumerate() {
            let nothing = |answer: &str| {
                Answer::from_label(answer) == Some(Answer::Missing)
                    || answer.parse().is_ok_and(|score: f64| !score.is_finite())
            };
            *if matched.is_some_and(|cells| cells.array.is_null(row)) {
                &mut account.unmatched
            } else if filled(truth).is_none() {
                &mut account.unlabelled
            } else if filled(answer).is_none_or(nothing) {
                &mut account.unreadable
            } else {
                &mut account.kept
            } += 1;
        }
        account.rows += batch.rows as u64;
        let cells = written.iter().map(|&at| batch.cells(at)).collect::<Result<Vec<_>, _>>()?;
        let shown = inputs.iter().map(|&at| Ok(Arc::clone(batch.cells(at)?.array)));
        let digests = match shown.collect::<Result<Vec<_>, ScanError>>()?.as_slice() {
            [] => StringArray::new_null(batch.rows),
            shown => input_digests(source, shown)?,
        };
        let step = rows_at_a_time(&cells)?;
        (0..batch.rows).step_by(step).try_for_each(|from| {
            let rows = step.min(batch.rows - from);
            let arrays = names.iter().zip(&cells).map(|(name, cells)| {
                let array = cells.array.slice(from, rows);
                stored(name, Cells { array: &array, start: cells.start + from as u64, ..*cells })
            });
            let digests =
                writes_digests.then(|| Ok(Arc::new(digests.slice(from, rows)) as ArrayRef));
            write(arrays.chain(digests).collect::<Result<_, _>>()?)
        })
    })
}

/// A file can store a long value once for all its rows, but writing it copies it for each.
fn rows_at_a_time(columns: &[Cells]) -> Result<usize, ScanError> {
    let mut row_bytes = 1;
    for cells in columns.iter().filter(|cells| !cells.array.data_type().is_numeric()) {
        row_bytes += cells.text()?.lengths().max().unwrap_or(0) as usize;
    }
    Ok(WRITTEN_BYTES.div_ceil(row_bytes))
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
    let text = text.iter().map(filled);
    Ok(if name == column::CT {
        let tier = |(at, cell): (usize, Option<&str>)| {
            let cell = cell.unwrap_or_default();
            let refuse = |_| cells.refuse(at, cell, "a tier", "write 0, 1, 2, 3 or 4");
            Ok(i32::from(canonical(cell).parse::<Tier>().map_err(refuse)?.number()))
        };
        Arc::new(Int32Array::from(
            text.enumerate().map(tier).collect::<Result<Vec<_>, ScanError>>()?,
        ))
    } else if labels_of(name).is_some() {
        let otherwise = (name == column::VERDICT).then(|| Answer::Missing.label());
        Arc::new(
            text.map(|cell| cell.or(otherwise).map(|label| canonical(label).to_lowercase()))
                .collect::<StringArray>(),
        )
    } else {
        Arc::new(text.collect::<StringArray>())
    })
}
