//! A trace as Parquet, ready to be labelled for `laas monitor`, `audit` or `run`.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use jiff::Timestamp;
use laas_evidence::Digest;
use laas_policy::VerifierVerdict;
use laas_registry::Ledger;
use laas_server::trace::{Decided, Trace};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use serde_json::json;

use crate::Error;
use crate::files::folder_of;

const BATCH_ROWS: usize = 16_384;
const COLUMNS: [&str; 14] = [
    "action_id",
    "ground_truth",
    "verifier_verdict",
    "verifier_id",
    "verifier_version",
    "actor_id",
    "ct",
    "decided_at",
    "tool",
    "action_ref",
    "status",
    "next",
    "dispatched",
    "entry",
];
/// An input can be a megabyte.
const INPUT_BATCH_ROWS: usize = 64;
const INPUT_COLUMNS: [&str; 11] = [
    "action_id",
    "input",
    "ground_truth",
    "verifier_verdict",
    "verifier_id",
    "verifier_version",
    "actor_id",
    "ct",
    "decided_at",
    "tool",
    "shadow",
];
type Row = [Option<String>; COLUMNS.len()];

fn text_columns<'a, const N: usize>(
    names: [&'static str; N],
    rows: impl Iterator<Item = &'a [Option<String>; N]> + Clone,
) -> impl Iterator<Item = (&'static str, ArrayRef)> {
    names.into_iter().enumerate().map(move |(at, name)| {
        let column: StringArray = rows.clone().map(|row| row.get(at)?.as_deref()).collect();
        (name, Arc::new(column) as ArrayRef)
    })
}

/// Writes the rows that `fill` gives to a new file, a batch at a time, and says how many there were.
fn write_new<R>(
    path: &Path,
    batch_rows: usize,
    columns: impl Fn(&[R]) -> Vec<(&'static str, ArrayRef)>,
    fill: impl FnOnce(&mut dyn FnMut(R) -> Result<(), Error>) -> Result<(), Error>,
) -> Result<u64, Error> {
    let failed = |cause: ParquetError| Error::io("write", path)(std::io::Error::other(cause));
    let batch = |rows: &[R]| {
        let nullable = columns(rows).into_iter().map(|(name, column)| (name, column, true));
        RecordBatch::try_from_iter_with_nullable(nullable).map_err(|cause| failed(cause.into()))
    };
    // An earlier export may have been labelled since.
    if path.exists() {
        return Err(Error::content(path, "it already exists", "choose a new name"));
    }
    let file =
        tempfile::NamedTempFile::new_in(folder_of(path)).map_err(Error::io("write", path))?;
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(Some(8 * batch_rows));
    let mut writer = ArrowWriter::try_new(file, batch(&[])?.schema(), Some(properties.build()))
        .map_err(failed)?;
    let (mut rows, mut total) = (Vec::new(), 0);
    fill(&mut |row| {
        rows.push(row);
        total += 1;
        if rows.len() == batch_rows {
            writer.write(&batch(&std::mem::take(&mut rows))?).map_err(failed)?;
        }
        Ok(())
    })?;
    let file = writer.write(&batch(&rows)?).and_then(|()| writer.into_inner()).map_err(failed)?;
    file.as_file()
        .sync_all()
        .and_then(|()| Ok(file.persist_noclobber(path)?))
        .map_err(Error::io("write", path))?;
    Ok(total)
}

fn label(verdict: VerifierVerdict) -> Option<String> {
    json!(verdict).as_str().map(str::to_owned)
}

/// Writes the judged inputs that are still kept to a new file, and says how many rows it has.
pub fn export_inputs(trace: &Trace, path: &Path, verifier: Option<&str>) -> Result<u64, Error> {
    let columns = |rows: &[([Option<String>; INPUT_COLUMNS.len()], Option<f64>)]| {
        let scores: Float64Array = rows.iter().map(|(_, score)| *score).collect();
        let texts = text_columns(INPUT_COLUMNS, rows.iter().map(|(texts, _)| texts));
        texts.chain([("score", Arc::new(scores) as ArrayRef)]).collect()
    };
    write_new(path, INPUT_BATCH_ROWS, columns, |write| {
        trace.kept_inputs(Timestamp::now(), |kept| {
            let names = [kept.verifier.to_string(), format!("{}@{}", kept.verifier, kept.version)];
            if verifier.is_some_and(|wanted| names.iter().all(|name| name != wanted)) {
                return Ok(());
            }
            let texts = [
                Some(kept.action_id),
                Some(kept.input.to_string()),
                None,
                label(kept.verdict),
                Some(kept.verifier.to_string()),
                Some(kept.version),
                Some(kept.actor.to_string()),
                Some(kept.ct.number().to_string()),
                Some(format!("{:.9}", kept.decided_at)),
                Some(kept.tool.to_string()),
                Some(kept.shadow.to_string()),
            ];
            write((texts, kept.score))
        })
    })
}

/// For each action that a verifier judged, the entry that says what came of it: its dispatch, or
/// else its last decision.
fn outcomes(trace: &Trace) -> Result<HashMap<Digest, (u64, bool)>, Error> {
    let mut outcomes = HashMap::new();
    trace.decisions(|_, entry, decided, _| {
        if let Some(case) = case_of(decided) {
            let latest = (entry.sequence, decided.dispatched);
            let known = outcomes.entry(case).or_insert(latest);
            *known = if known.1 { *known } else { latest };
        }
        Ok::<_, Error>(())
    })?;
    Ok(outcomes)
}

fn case_of(decided: &Decided) -> Option<Digest> {
    let (dossier, verdict) = (decided.verifier_qualification_ref?, decided.verdict?);
    let case = json!([decided.verifier_input_hash, dossier, decided.effective_ct, verdict]);
    Some(Digest::of(case.to_string()))
}

/// Writes the decisions to a new file, and says how many rows it has.
///
/// Unless every decision is asked for, a row is one action that a verifier judged. Its retries and
/// its commit are the same case, and counting them again would flatter the bound. A verdict that
/// differs from the first is a row of its own, so that no pass is hidden behind a refusal.
pub fn export_trace(
    trace: &Trace,
    registry: &Ledger,
    path: &Path,
    every_decision: bool,
) -> Result<u64, Error> {
    let outcomes = outcomes(trace)?;
    // An entry from state version 1 names the dossier and not the version.
    let versions: HashMap<_, _> = (registry.qualifications().flat_map(|known| &known.attempts))
        .map(|judged| (judged.attempt.dossier.digest, judged.attempt.verifier.version.to_string()))
        .collect();
    let columns = |rows: &[Row]| text_columns(COLUMNS, rows.iter()).collect();
    write_new(path, BATCH_ROWS, columns, |write| {
        trace.decisions(|id, entry, decided, text| {
            let outcome = case_of(decided).and_then(|case| outcomes.get(&case));
            if !every_decision && outcome.is_none_or(|(sequence, _)| *sequence != entry.sequence) {
                return Ok(());
            }
            let some = |value: &dyn ToString| Some(value.to_string());
            write([
                Some(id),
                None,
                decided.verdict.and_then(label),
                decided.verifier_id.as_ref().and_then(|id| some(id)),
                decided.verifier_qualification_ref.and_then(|id| versions.get(&id.digest).cloned()),
                entry.actor_id.as_ref().and_then(|id| some(id)),
                some(&decided.effective_ct.number()),
                some(&format!("{:.9}", entry.timestamp)),
                some(&decided.tool),
                some(&decided.action_ref),
                some(&decided.status),
                some(&decided.next),
                some(&decided.dispatched),
                every_decision.then(|| text.to_owned()),
            ])
        })
    })
}
