//! lm-evaluation-harness's `--log_samples` files.

use std::collections::BTreeMap;

use laas_evalset::column;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Fields, parse_line};
use crate::Fault;
use crate::read::json::Line;
use crate::read::json_row::put_value;
use crate::read::rows::{Grid, Rows};

/// The name of the filter that changes nothing.
const NO_FILTER: &str = "none";

#[derive(Deserialize)]
struct Sample<'a> {
    doc_id: u64,
    #[serde(borrow)]
    doc: &'a RawValue,
    doc_hash: Option<String>,
    filter: Option<String>,
    #[serde(default)]
    metrics: Vec<String>,
}

/// A document is logged once for each filter. It is still one case, so filters become columns.
pub(super) fn read(lines: &[Line]) -> Result<Grid, Fault> {
    let mut documents = BTreeMap::<_, Vec<_>>::new();
    for line in lines {
        let sample: Sample = parse_line(line)?;
        // With the hash in the key, two tasks' documents are repeated ids and not one case.
        let key = (sample.doc_id, sample.doc_hash.clone());
        documents.entry(key).or_default().push((line, sample));
    }
    if documents.values().flatten().all(|(_, sample)| sample.metrics.is_empty()) {
        return Err(Fault::NoScores);
    }
    // Ids are positions in the task, so a gap is a lost line.
    let gap = documents.keys().zip(documents.keys().skip(1)).find(|(a, b)| b.0 - a.0 > 1);
    if let Some(((before, _), _)) = gap {
        return Err(Fault::Incomplete(format!("doc_id {} is missing", before + 1)));
    }
    let mut rows = Rows::default();
    for ((id, hash), samples) in &documents {
        let Some(((number, _), first)) = samples.first() else { continue };
        rows.start(*number)?;
        rows.put(column::ACTION_ID, Some(&id.to_string()))?;
        for (line, sample) in samples {
            let fields: Fields = parse_line(line)?;
            for metric in &sample.metrics {
                let name = match sample.filter.as_deref() {
                    None | Some(NO_FILTER) => metric.clone(),
                    Some(filter) => format!("{metric}.{filter}"),
                };
                put_value(&mut rows, &name, fields.get(metric).unwrap_or(&RawValue::NULL))?;
            }
        }
        rows.put("doc_hash", hash.as_deref())?;
        put_value(&mut rows, "doc", first.doc)?;
    }
    rows.finish("lm-evaluation-harness log")
}
