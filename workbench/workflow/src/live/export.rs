//! A trace as Parquet, ready to be labelled for `laas monitor`.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use laas_evidence::Digest;
use laas_server::trace::Trace;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use serde_json::json;

use crate::Error;
use crate::files::folder_of;

const BATCH_ROWS: usize = 16_384;
const COLUMNS: [&str; 13] = [
    "action_id",
    "ground_truth",
    "verifier_verdict",
    "verifier_id",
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

/// Writes the decisions to a new file, and says how many rows it has.
///
/// Unless every decision is asked for, a row is one action that a verifier judged. Its retries and
/// its commit are the same case, and counting them again would flatter the bound. A verdict that
/// differs from the first is a row of its own, so that no pass is hidden behind a refusal.
pub fn export_trace(trace: &Trace, path: &Path, every_decision: bool) -> Result<u64, Error> {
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
    let (mut rows, mut seen, mut total) = (Vec::<Row>::new(), HashSet::new(), 0);
    trace.decisions(|id, entry, decided, text| {
        let verdict =
            decided.verdict.and_then(|verdict| json!(verdict).as_str().map(str::to_owned));
        let case = json!([
            decided.verifier_input_hash,
            decided.verifier_qualification_ref,
            decided.effective_ct,
            verdict
        ]);
        let judged = decided.verifier_id.is_some() && verdict.is_some();
        if every_decision || (judged && seen.insert(Digest::of(case.to_string()))) {
            let some = |value: &dyn ToString| Some(value.to_string());
            rows.push([
                Some(id),
                None,
                verdict,
                decided.verifier_id.as_ref().and_then(|id| some(id)),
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
