//! Inspect AI's `.eval` and `.json` logs.

use std::collections::BTreeMap;

use encoding_rs::UTF_8;
use laas_evalset::column;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::check_total;
use crate::Fault;
use crate::read::archive::Archive;
use crate::read::decode;
use crate::read::json::without_non_finite;
use crate::read::json_row::put_value;
use crate::read::rows::{Grid, Rows};

/// Before `reason` existed, the model grader scored a reply without a grade `I` and said this.
const NO_GRADE: &str = "Grade not found in model output";

#[derive(Deserialize)]
struct Log {
    status: String,
    eval: Eval,
    results: Option<Results>,
    samples: Option<Vec<Sample>>,
}

#[derive(Deserialize)]
struct Eval {
    model: String,
    task: Option<String>,
}

#[derive(Deserialize)]
struct Results {
    total_samples: Option<u64>,
}

#[derive(Deserialize)]
struct Sample {
    id: Box<RawValue>,
    epoch: u64,
    scores: Option<BTreeMap<String, Score>>,
    metadata: Option<Box<RawValue>>,
    error: Option<IgnoredAny>,
    invalidation: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Score {
    value: Option<Box<RawValue>>,
    reason: Option<String>,
    explanation: Option<String>,
}

impl Score {
    fn graded(&self) -> Option<&RawValue> {
        let failed = self.reason.as_deref() == Some("grader_failed")
            || self.explanation.as_deref().is_some_and(|text| text.starts_with(NO_GRADE));
        self.value.as_deref().filter(|_| !failed)
    }
}

/// Whether a JSON object with these keys is a log. Inspect writes them before `samples`.
pub(crate) fn is_log(keys: &[String]) -> bool {
    ["version", "status", "eval"].iter().all(|key| keys.iter().any(|held| held == key))
}

pub(crate) fn read_json(text: &str) -> Result<Grid, Fault> {
    tabulate(serde_json::from_str(text).map_err(malformed)?)
}

/// Reads each sample's own entry: the summaries cut long values and the reductions merge epochs.
pub(crate) fn read_archive(archive: &Archive) -> Result<Grid, Fault> {
    fn entry<T: for<'de> Deserialize<'de>>(archive: &Archive, at: usize) -> Result<T, Fault> {
        let bytes = archive.read(at)?;
        serde_json::from_str(&without_non_finite(&decode(&bytes, UTF_8)?)).map_err(malformed)
    }
    let header = archive.names().iter().position(|name| name == "header.json");
    let header = header.ok_or_else(|| Fault::Incomplete("it has no header yet".to_owned()))?;
    let log: Log = entry(archive, header)?;
    let entries = archive.names().iter().enumerate();
    let samples = entries.filter(|(_, name)| name.starts_with("samples/") && !name.ends_with('/'));
    let samples = samples.map(|(at, _)| entry(archive, at)).collect::<Result<_, _>>()?;
    tabulate(Log { samples: Some(samples), ..log })
}

fn tabulate(log: Log) -> Result<Grid, Fault> {
    let samples = log.samples.filter(|samples| !samples.is_empty()).ok_or(Fault::NoSamples)?;
    if log.status != "success" {
        return Err(Fault::Incomplete(format!("its status is `{}`", log.status.escape_debug())));
    }
    check_total(samples.len(), log.results.and_then(|results| results.total_samples))?;
    if samples.iter().all(|sample| sample.scores.as_ref().is_none_or(BTreeMap::is_empty)) {
        return Err(Fault::NoScores);
    }
    let mut rows = Rows::default();
    for (sample, number) in samples.iter().zip(1..) {
        rows.start(number)?;
        put_value(&mut rows, column::ACTION_ID, &sample.id)?;
        rows.put(column::EPOCH, Some(&sample.epoch.to_string()))?;
        rows.put(column::ACTOR_ID, Some(&log.eval.model))?;
        rows.put("task", log.eval.task.as_deref())?;
        let sound = sample.error.is_none() && sample.invalidation.is_none();
        for (scorer, score) in sample.scores.iter().flatten() {
            put_value(
                &mut rows,
                scorer,
                score.graded().filter(|_| sound).unwrap_or(RawValue::NULL),
            )?;
        }
        put_value(&mut rows, "metadata", sample.metadata.as_deref().unwrap_or(RawValue::NULL))?;
    }
    rows.finish("Inspect AI log")
}

fn malformed(cause: serde_json::Error) -> Fault {
    Fault::malformed("an Inspect log", cause)
}
