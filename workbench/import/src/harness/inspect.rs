//! Inspect AI's `.eval` and `.json` logs.

use std::collections::BTreeMap;

use encoding_rs::UTF_8;
use laas_evalset::{FailureMark, column, normalize_name, reports_failure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::parts::{Fields, check_total, has_keys};
use crate::Fault;
use crate::read::archive::Archive;
use crate::read::decode;
use crate::read::json::without_non_finite;
use crate::read::json_path;
use crate::read::json_row::{cell, put_value};
use crate::read::rows::{Grid, Rows};
use crate::read::stated::NOTED;

/// Before `reason` existed, the model grader scored a reply without a grade `I` and said this.
const NO_GRADE: &str = "Grade not found in model output";
/// The reasons that blame the actor's answer. Any other says that the scorer did not decide.
const ABOUT_THE_ANSWER: [&str; 3] = ["invalid_response_format", "refusal", "no_response"];
const FULL_MARKS: [&str; 4] = ["\"C\"", "1", "1.0", "true"];
/// What an edit holds in a field that it leaves alone.
const UNCHANGED: &str = "UNCHANGED";

#[derive(Deserialize)]
struct Log {
    status: String,
    eval: Eval,
    results: Option<Results>,
    /// Scoring a log again can lower the total in `results`, but not this one.
    total_samples: Option<u64>,
    samples: Option<Vec<Sample>>,
}

#[derive(Deserialize)]
struct Eval {
    model: String,
    task: Option<String>,
    scorers: Option<Vec<Scorer>>,
    model_roles: Option<Value>,
    #[serde(default)]
    metrics: Value,
}

#[derive(Deserialize)]
struct Scorer {
    name: String,
    options: Option<Map<String, Value>>,
    #[serde(default)]
    metrics: Value,
}

impl Eval {
    /// Each scorer's options. A stock grader that names no model has the role's, or else the actor.
    fn graders(&self) -> impl Iterator<Item = (String, String)> {
        self.scorers.iter().flatten().map(|Scorer { name, options, .. }| {
            let given = options.iter().flatten().filter(|(_, value)| !value.is_null());
            let mut given: BTreeMap<_, _> =
                given.map(|(key, it)| (key.as_str(), it.clone())).collect();
            if name.contains("model_graded") {
                given.entry("model").or_insert(self.grader().cloned().unwrap_or(json!(self.model)));
            }
            (name.clone(), json!(given).to_string())
        })
    }

    fn grader(&self) -> Option<&Value> {
        self.model_roles.as_ref()?.pointer("/grader/model")
    }

    /// The key of the samples' metadata by which a metric such as `stderr` clusters them.
    fn cluster_key(&self) -> Option<&str> {
        fn find(value: &Value) -> Option<&str> {
            let inner = value.as_array().into_iter().flatten();
            let mut inner = inner.chain(value.as_object().into_iter().flat_map(Map::values));
            value.get(column::CLUSTER).and_then(Value::as_str).or_else(|| inner.find_map(find))
        }
        self.scorers.iter().flatten().find_map(|it| find(&it.metrics)).or(find(&self.metrics))
    }

    /// Whether a `cascade` of the task ends with the stage of this name.
    fn ends_with_stage(&self, stage: &Value) -> bool {
        let cascades = self.scorers.iter().flatten().filter(|it| it.name.ends_with("cascade"));
        let mut stages = cascades.filter_map(|it| it.options.as_ref());
        stages.any(|all| all.keys().rfind(|key| *key != "threshold").is_some_and(|it| stage == it))
    }
}

#[derive(Deserialize)]
struct Results {
    early_stopping: Option<IgnoredAny>,
    total_samples: Option<u64>,
}

#[derive(Deserialize)]
struct Sample {
    id: Box<RawValue>,
    epoch: u64,
    #[serde(default)]
    input: Value,
    choices: Option<Box<RawValue>>,
    scores: Option<BTreeMap<String, Score>>,
    metadata: Option<Box<RawValue>>,
    invalidation: Option<IgnoredAny>,
    events: Option<Vec<Event>>,
}

#[derive(Deserialize)]
struct Event {
    /// Only the event for an edit has this.
    score_name: Option<String>,
    event: Option<String>,
    #[serde(default)]
    id: Value,
    #[serde(default)]
    name: Value,
    #[serde(default, rename = "type")]
    kind: Value,
    output: Option<Box<RawValue>>,
    error: Option<IgnoredAny>,
}

/// A model's reply.
#[derive(Deserialize)]
struct Output {
    #[serde(default)]
    completion: String,
    choices: Vec<Choice>,
}

#[derive(Deserialize)]
struct Choice {
    stop_reason: Option<String>,
}

impl Output {
    fn is_whole(&self) -> bool {
        let ends = ["stop", "tool_calls", "unknown"];
        self.choices
            .iter()
            .all(|it| it.stop_reason.as_deref().is_none_or(|end| ends.contains(&end)))
    }

    /// Whether it has the stock grader's `GRADE: C`, in any emphasis.
    fn has_grade(&self) -> bool {
        let text = self.completion.replace(['*', '_', ' '], "").to_lowercase();
        text.split("grade:").skip(1).any(|rest| rest.starts_with(['c', 'i', 'p']))
    }
}

/// A score, or one entry of its history.
#[derive(Deserialize)]
struct Score {
    value: Option<Box<RawValue>>,
    reason: Option<String>,
    explanation: Option<String>,
    metadata: Option<Value>,
    provenance: Option<IgnoredAny>,
    history: Option<Vec<Score>>,
}

impl Score {
    fn history(&self) -> &[Self] {
        self.history.as_deref().unwrap_or_default()
    }

    /// Its value, unless it stands in for a failure. `replies` are those that its scorer got.
    fn decided(&self, eval: &Eval, scorer: &str, replies: &[Output]) -> Option<&RawValue> {
        let noted = |key: &str| self.metadata.as_ref()?.get(key);
        let reason = self.reason.as_deref().or(noted("unscored_reason").and_then(Value::as_str));
        // When a cascade's last stage fails, the rejection of the stage before it is stored.
        let passed = self.value.as_ref().is_some_and(|value| FULL_MARKS.contains(&value.get()));
        // A scorer that is made of others goes on without a member that gave no grade.
        let is_combined = noted("decided_by").or(noted("panel")).is_some()
            || scorer.starts_with("multi_scorer")
            || noted("grading").is_some() && replies.len() > 1;
        let decided = reason.is_none_or(|reason| ABOUT_THE_ANSWER.contains(&reason))
            && noted("decided_by").is_none_or(|stage| passed || eval.ends_with_stage(stage))
            && (passed || !is_combined || replies.iter().all(Output::has_grade))
            && replies.iter().all(Output::is_whole)
            && !self.explanation.as_deref().is_some_and(|text| text.starts_with(NO_GRADE));
        self.value.as_deref().filter(|_| decided)
    }

    /// What the scorer gave, before `edits` recorded edits. The first edit copies that to the head
    /// of the history, but the history of a score that a person added starts with their own edit.
    fn original(&self, edits: usize) -> Option<&Self> {
        match self.history() {
            [] => Some(self),
            [first, later @ ..] => Some(first).filter(|first| {
                let is_edit = first.provenance.is_some()
                    || first.metadata.as_ref().is_some_and(|data| data == UNCHANGED);
                !is_edit && !later.is_empty() && edits <= later.len()
            }),
        }
    }
}

impl Sample {
    /// The input as text. Each message has a random id, which would hide a copy.
    fn question(&self) -> Option<String> {
        let Value::Array(messages) = &self.input else {
            return self.input.as_str().map(str::to_owned);
        };
        let said =
            messages.iter().map(|message| json!([message.get("role"), message.get("content")]));
        Some(Value::from_iter(said).to_string())
    }

    /// The replies of the models that a scorer asked. Scorers run one after another.
    fn replies_to(&self, scorer: &str) -> Vec<Output> {
        let events = self.events.as_deref().unwrap_or_default();
        let Some(start) = events.iter().rposition(|it| it.kind == "scorer" && it.name == scorer)
        else {
            return Vec::new();
        };
        let span = events.get(start).map(|begin| &begin.id);
        let within = events.iter().skip(start + 1).take_while(|event| Some(&event.id) != span);
        // A call that failed was tried again, or failed the sample.
        let calls = within.filter(|it| it.event.as_deref() == Some("model") && it.error.is_none());
        calls.filter_map(|call| serde_json::from_str(call.output.as_ref()?.get()).ok()).collect()
    }

    /// A verifier is judged on what it said. A truth that a person corrected is the better label.
    fn score_to_read<'a>(&self, scorer: &str, score: &'a Score, truth: &str) -> Option<&'a Score> {
        if self.invalidation.is_some() {
            return None;
        }
        if normalize_name(scorer) == normalize_name(truth) {
            return Some(score);
        }
        // The same score may hold both the truth and the verdict, so neither state of it is safe.
        let holds_truth = truth
            .match_indices('.')
            .filter_map(|(at, _)| truth.get(..at))
            .any(|parent| normalize_name(parent) == normalize_name(scorer));
        if holds_truth && !score.history().is_empty() {
            return None;
        }
        let events = self.events.iter().flatten();
        let edits = events.filter(|event| event.score_name.as_deref() == Some(scorer)).count();
        score.original(edits)
    }
}

pub(super) fn is_header(first: &Fields) -> bool {
    has_keys(first, &["version", "status", "eval"])
}

pub(super) fn is_archive(archive: &Archive) -> bool {
    archive.names().iter().any(|name| name == "header.json" || name.starts_with("_journal/"))
}

pub(super) fn read(text: &str, truth: &str) -> Result<Grid, Fault> {
    tabulate(serde_json::from_str(text).map_err(malformed)?, truth)
}

/// Reads each sample's own entry: the summaries cut long values and the reductions merge epochs.
pub(super) fn read_eval(archive: &Archive, truth: &str) -> Result<Grid, Fault> {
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
    tabulate(Log { samples: Some(samples), ..log }, truth)
}

fn tabulate(log: Log, truth: &str) -> Result<Grid, Fault> {
    let samples = log.samples.filter(|samples| !samples.is_empty()).ok_or(Fault::NoSamples)?;
    if log.status != "success" {
        return Err(Fault::Incomplete(format!("its status is `{}`", log.status.escape_debug())));
    }
    let results = log.results.as_ref();
    check_total(samples.len(), results.and_then(|results| results.total_samples)).map_err(
        |fault| match results.and_then(|results| results.early_stopping) {
            Some(_) => Fault::Incomplete("`early_stopping` left samples out".to_owned()),
            None => fault,
        },
    )?;
    check_total(samples.len(), log.total_samples)?;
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
        rows.put(column::INPUT, sample.question().as_deref())?;
        sample
            .choices
            .iter()
            .try_for_each(|choices| put_value(&mut rows, "input.choices", choices))?;
        for (scorer, score) in sample.scores.iter().flatten() {
            let cell = sample.score_to_read(scorer, score, truth).and_then(|read| {
                let by_hand = std::ptr::eq(read, score) && !score.history().is_empty();
                let replies = if by_hand { Vec::new() } else { sample.replies_to(scorer) };
                read.decided(&log.eval, scorer, &replies)
            });
            put_value(&mut rows, scorer, cell.unwrap_or(RawValue::NULL))?;
            let explanation = score.explanation.as_deref().filter(|_| cell.is_some());
            if let Some(text) = explanation.filter(|text| reports_failure(text)) {
                rows.put(&format!("{NOTED}.{scorer}.explanation"), Some(text))?;
            }
            let noted = score.metadata.iter().filter_map(Value::as_object).flatten();
            for (key, value) in noted.filter(|(key, value)| may_mark_failure(key, value)) {
                if scorer != truth && !value.is_null() {
                    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                    rows.put(&format!("{NOTED}.{scorer}.{key}"), Some(&text))?;
                }
            }
        }
        if let Some(key) = log.eval.cluster_key() {
            let value = sample.metadata.as_ref().and_then(|it| json_path::find(it.get(), key));
            rows.put("stderr.cluster", value.map(cell).transpose()?.flatten().as_deref())?;
        }
        put_value(&mut rows, "metadata", sample.metadata.as_deref().unwrap_or(RawValue::NULL))?;
    }
    let mut grid = rows.finish("Inspect AI log")?;
    grid.stated.judge.extend(log.eval.grader().map(|it| ("grader".to_owned(), it.to_string())));
    grid.stated.graders.extend(log.eval.graders());
    Ok(grid)
}

/// Whether this field of a score's metadata, or any inside it, is named like a mark of a failed call.
fn may_mark_failure(key: &str, value: &Value) -> bool {
    FailureMark::of(key).is_some()
        || match value {
            Value::Object(fields) => fields.iter().any(|(key, it)| may_mark_failure(key, it)),
            Value::Array(items) => items.iter().any(|it| may_mark_failure("", it)),
            Value::String(text) => reports_failure(text),
            _ => false,
        }
}

fn malformed(cause: serde_json::Error) -> Fault {
    Fault::malformed("an Inspect log", cause)
}
