//! A trace as Parquet, ready to be labelled for `laas monitor`.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use laas_evidence::Digest;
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
type Row = [Option<String>; COLUMNS.len()];

fn batch(rows: &[Row]) -> Result<RecordBatch, ParquetError> {
    let column = |at: usize| {
        Arc::new(rows.iter().map(|row| row.get(at)?.as_deref()).collect::<StringArray>())
            as ArrayRef
    };
    Ok(RecordBatch::try_from_iter_with_nullable(
        COLUMNS.iter().enumerate().map(|(at, name)| (name, column(at), true)),
    )?)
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
    let failed = |cause: ParquetError| Error::io("write", path)(std::io::Error::other(cause));
    // An earlier export may have been labelled since.
    if path.exists() {
        return Err(Error::content(path, "it already exists", "choose a new name"));
    }
    let file =
        tempfile::NamedTempFile::new_in(folder_of(path)).map_err(Error::io("write", path))?;
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(Some(8 * BATCH_ROWS));
    let mut writer =
        ArrowWriter::try_new(file, batch(&[]).map_err(failed)?.schema(), Some(properties.build()))
            .map_err(failed)?;
    let (mut rows, outcomes, mut total) = (Vec::<Row>::new(), outcomes(trace)?, 0);
    // An entry from state version 1 names the dossier and not the version.
    let versions: HashMap<_, _> = (registry.qualifications().flat_map(|known| &known.attempts))
        .map(|judged| (judged.attempt.dossier.digest, judged.attempt.verifier.version.to_string()))
        .collect();
    trace.decisions(|id, entry, decided, text| {
        let verdict =
            decided.verdict.and_then(|verdict| json!(verdict).as_str().map(str::to_owned));
        let outcome = case_of(decided).and_then(|case| outcomes.get(&case));
        if every_decision || outcome.is_some_and(|(sequence, _)| *sequence == entry.sequence) {
            let some = |value: &dyn ToString| Some(value.to_string());
            rows.push([
                Some(id),
                None,
                verdict,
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
            ]);
            total += 1;
        }
        if rows.len() == BATCH_ROWS {
            batch(&std::mem::take(&mut rows))
                .and_then(|batch| writer.write(&batch))
                .map_err(failed)?;
        }
        Ok::<_, Error>(())
    })?;
    let file = batch(&rows)
        .and_then(|batch| writer.write(&batch))
        .and_then(|()| writer.into_inner())
        .map_err(failed)?;
    file.as_file()
        .sync_all()
        .and_then(|()| Ok(file.persist_noclobber(path)?))
        .map_err(Error::io("write", path))?;
    Ok(total)
}
