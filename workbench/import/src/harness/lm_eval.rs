//! lm-evaluation-harness's `--log_samples` files.

use std::collections::BTreeMap;

use laas_evalset::column;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::parts::{Fields, check_no_gap, has_keys, parse_line};
use crate::Fault;
use crate::read::json::lines;
use crate::read::json_row::put_value;
use crate::read::rows::{Grid, Rows};

/// The name of the filter that changes nothing.
const NO_FILTER: &str = "none";
/// The only metric of a run with `--predict_only`, which scores nothing.
const NO_METRIC: &str = "bypass";

#[derive(Deserialize)]
struct Sample<'a> {
    doc_id: u64,
    #[serde(borrow)]
    doc: &'a RawValue,
    doc_hash: Option<String>,
    filter: Option<String>,
    #[serde(default)]
    metrics: Vec<String>,
    #[serde(default)]
    target: Value,
    /// For each request, its prompt and, in a multiple-choice task, its choice.
    #[serde(default)]
    arguments: Value,
    /// For each request, the model's replies: texts, or log-likelihoods with a flag.
    #[serde(default)]
    resps: Vec<Vec<Value>>,
}

impl Sample<'_> {
    /// An API's reply with no content is stored as empty text, and a likelihood that could not be
    /// computed as `nan`. Both are then scored as if they were answers.
    fn was_answered(&self) -> bool {
        self.resps.iter().flatten().all(|reply| match reply {
            Value::String(text) => !text.trim().is_empty(),
            Value::Array(parts) => parts.first().is_some_and(|it| !it.is_null() && it != "nan"),
            other => !other.is_null(),
        })
    }

    /// A label that is the position of no choice scores 0 whatever the model chose.
    fn has_usable_label(&self) -> bool {
        let label = self.target.as_str().map_or_else(|| self.target.to_string(), str::to_owned);
        let requests = self.arguments.as_object().into_iter().flat_map(|all| all.values());
        let choices: Vec<_> = requests.filter_map(|it| it.get("arg_1")?.as_str()).collect();
        choices.len() < 2
            || choices.iter().any(|choice| choice.trim() == label)
            || label.parse().ok().is_none_or(|at: i64| (0..choices.len() as i64).contains(&at))
    }
}

pub(super) fn is_sample(first: &Fields) -> bool {
    has_keys(first, &["doc_id", "doc", "filtered_resps"])
}

/// A document is logged once for each filter. It is still one case, so filters become columns.
pub(super) fn read(text: &str) -> Result<Grid, Fault> {
    let lines = lines(text)?;
    let mut documents = BTreeMap::<_, Vec<_>>::new();
    for line in &lines {
        let sample: Sample = parse_line(line)?;
        // With the hash in the key, two tasks' documents are repeated ids and not one case.
        let key = (sample.doc_id, sample.doc_hash.clone());
        documents.entry(key).or_default().push((line, sample));
    }
    let mut metrics = documents.values().flatten().flat_map(|(_, sample)| &sample.metrics);
    if metrics.all(|metric| metric == NO_METRIC) {
        return Err(Fault::NoScores);
    }
    // Ids are positions in the task, so a gap is a lost line.
    check_no_gap("doc_id", documents.keys().map(|(id, _)| *id))?;
    let mut rows = Rows::default();
    for ((id, hash), samples) in &documents {
        let Some(((number, _), first)) = samples.first() else { continue };
        rows.start(*number)?;
        rows.put(column::ACTION_ID, Some(&id.to_string()))?;
        for (line, sample) in samples {
            let fields: Fields = parse_line(line)?;
            let sound = sample.was_answered() && sample.has_usable_label();
            for metric in &sample.metrics {
                let name = match sample.filter.as_deref() {
                    None | Some(NO_FILTER) => metric.clone(),
                    Some(filter) => format!("{metric}.{filter}"),
                };
                let score = fields.get(metric).filter(|_| sound);
                put_value(&mut rows, &name, score.unwrap_or(&RawValue::NULL))?;
            }
        }
        rows.put("doc_hash", hash.as_deref())?;
        rows.put(laas_evalset::INPUT_DIGEST, hash.as_deref())?;
        put_value(&mut rows, "doc", first.doc)?;
    }
    rows.finish("lm-evaluation-harness log")
}
