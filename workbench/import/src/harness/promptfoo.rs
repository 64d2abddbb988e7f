//! promptfoo's `results.json` and `results.jsonl`.

use std::collections::{BTreeMap, BTreeSet};

use laas_evalset::column;
use laas_evidence::Digest;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{check_total, parse_line};
use crate::Fault;
use crate::read::json::Line;
use crate::read::json_row::put_value;
use crate::read::rows::{Grid, Rows};

/// The `failureReason` of a row whose provider or grader call failed.
const CALL_FAILED: u8 = 2;

#[derive(Deserialize)]
struct Log<R> {
    results: Run<R>,
}

#[derive(Deserialize)]
struct Run<R> {
    results: Vec<R>,
    stats: Stats,
}

#[derive(Deserialize)]
struct Stats {
    successes: u32,
    failures: u32,
    #[serde(default)]
    errors: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    test_case: TestCase,
    #[serde(default)]
    vars: Value,
    provider: Provider,
    prompt_id: Option<String>,
    #[serde(default)]
    repeat_index: u64,
    #[serde(default)]
    failure_reason: u8,
    grading_result: Option<Check>,
}

#[derive(Deserialize)]
struct TestCase {
    description: Option<String>,
    metadata: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Provider {
    id: String,
    label: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Check {
    pass: Option<bool>,
    score: Option<f64>,
    assertion: Option<Assertion>,
    metadata: Option<CheckMetadata>,
    component_results: Option<Vec<Check>>,
}

#[derive(Deserialize)]
struct Assertion {
    #[serde(rename = "type")]
    kind: Option<String>,
    metric: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CheckMetadata {
    grader_error: Option<Value>,
    assertion_set: Option<Assertion>,
}

impl Check {
    fn parts(&self) -> &[Self] {
        self.component_results.as_deref().unwrap_or_default()
    }

    /// Its metric or, without one, its type.
    fn name(&self) -> Option<&str> {
        let set = || self.metadata.as_ref()?.assertion_set.as_ref();
        let assertion = self.assertion.as_ref().or_else(set)?;
        assertion.metric.as_deref().or(assertion.kind.as_deref())
    }

    /// A grader that failed is stored as a rejection, with only this mark to tell them apart.
    fn grader_failed(&self) -> bool {
        let mark = self.metadata.as_ref().and_then(|metadata| metadata.grader_error.as_ref());
        mark.is_some_and(|mark| *mark != false) || self.parts().iter().any(Self::grader_failed)
    }
}

pub(crate) fn is_log(text: &str) -> bool {
    serde_json::from_str::<Log<IgnoredAny>>(text).is_ok()
}

pub(crate) fn read_json(text: &str) -> Result<Grid, Fault> {
    let log = serde_json::from_str::<Log<Row>>(text);
    let Run { results, stats } = log.map_err(|e| Fault::malformed("a promptfoo log", e))?.results;
    let stated = [stats.successes, stats.failures, stats.errors].map(u64::from).iter().sum();
    check_total(results.len(), Some(stated))?;
    tabulate(&(1..).zip(results).collect::<Vec<_>>())
}

pub(super) fn read_lines(lines: &[Line]) -> Result<Grid, Fault> {
    let results = lines.iter().map(|line| Ok((line.0, parse_line(line)?)));
    tabulate(&results.collect::<Result<Vec<_>, Fault>>()?)
}

fn tabulate(results: &[(u64, Row)]) -> Result<Grid, Fault> {
    if results.is_empty() {
        return Err(Fault::NoSamples);
    }
    if results.iter().all(|(_, row)| checks(row).is_empty()) {
        return Err(Fault::NoScores);
    }
    let prompts: BTreeSet<_> = results.iter().map(|(_, row)| &row.prompt_id).collect();
    let mut rows = Rows::default();
    for (number, row) in results {
        let TestCase { description, metadata } = &row.test_case;
        // The row's own ids change from repeat to repeat, and the case's text must not be kept.
        let case = Digest::of_json(&(description, &row.vars)).hex();
        let provider = row.provider.label.as_ref().filter(|label| !label.is_empty());
        let provider = provider.unwrap_or(&row.provider.id);
        let actor = match &row.prompt_id {
            Some(prompt) if prompts.len() > 1 => format!("{provider}/{prompt:.8}"),
            _ => provider.clone(),
        };
        rows.start(*number)?;
        rows.put(column::ACTION_ID, Some(&format!("{case:.32}")))?;
        rows.put(column::EPOCH, Some(&row.repeat_index.to_string()))?;
        rows.put(column::ACTOR_ID, Some(&actor))?;
        rows.put("description", description.as_deref())?;
        for (name, checks) in checks(row) {
            let sound = row.failure_reason != CALL_FAILED
                && !checks.iter().any(|check| check.grader_failed());
            let passes: Option<Vec<_>> = checks.iter().map(|check| check.pass).collect();
            let scores: Option<Vec<_>> = checks.iter().map(|check| check.score).collect();
            let pass = passes.filter(|_| sound).map(|passes| !passes.contains(&false));
            let score = scores.filter(|_| sound).and_then(|all| all.into_iter().reduce(f64::min));
            rows.put(name, pass.map(|pass| pass.to_string()).as_deref())?;
            rows.put(&format!("{name}.score"), score.map(|score| score.to_string()).as_deref())?;
        }
        put_value(&mut rows, "metadata", metadata.as_deref().unwrap_or(RawValue::NULL))?;
    }
    rows.finish("promptfoo log")
}

/// The row's checks by name. Those that share a name pass together and have their lowest score.
fn checks(row: &Row) -> BTreeMap<&str, Vec<&Check>> {
    let mut named = BTreeMap::<_, Vec<_>>::new();
    for check in row.grading_result.iter().flat_map(Check::parts) {
        if let Some(name) = check.name() {
            named.entry(name).or_default().push(check);
        }
    }
    named
}
