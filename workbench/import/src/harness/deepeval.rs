//! DeepEval's test runs, as a results folder holds them or wrapped as in `.latest_test_run.json`.

use std::collections::{BTreeMap, BTreeSet};

use laas_evalset::column;
use laas_evidence::Digest;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::parts::{Fields, Grade, Grades, check_total, has_keys, object_at};
use crate::Fault;
use crate::read::json_row::put_value;
use crate::read::rows::{Grid, Rows};

const WRAPPER: &str = "testRunData";
/// A case's metrics, by their present name and their older one.
const METRICS: [&str; 2] = ["metricsData", "metricsMetadata"];
/// Fields that hold results as they were stored, which no mapping may reach.
const STORED_RESULTS: [&str; 3] = ["success", "expectationsData", "trace"];
/// How the names start that DeepEval makes up, from a case's position or its pytest test.
const MADE_UP_NAMES: [&str; 2] = ["test", "conversational_test_case_"];
/// The fields that say what was asked.
const QUESTION: [&str; 5] = ["input", "context", "expectedOutput", "scenario", "expectedOutcome"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Run<'a> {
    #[serde(borrow)]
    test_cases: Vec<&'a RawValue>,
    #[serde(borrow, default)]
    conversational_test_cases: Vec<&'a RawValue>,
    test_passed: Option<u32>,
    test_failed: Option<u32>,
    run_duration: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    success: Option<bool>,
    #[serde(rename = "metricsData", alias = "metricsMetadata")]
    metrics: Option<Vec<Metric>>,
}

#[derive(Deserialize)]
struct Metric {
    #[serde(alias = "metric")]
    name: String,
    success: Option<bool>,
    score: Option<f64>,
    threshold: Option<f64>,
    #[serde(rename = "evaluationModel")]
    model: Option<String>,
    error: Option<IgnoredAny>,
    #[serde(rename = "verboseLogs")]
    steps: Option<String>,
    /// A flaky metric has no say in the case's `success`.
    #[serde(default)]
    flaky: bool,
}

impl Metric {
    /// The stock metrics drop a judge's verdicts that they do not know, and score the empty list.
    fn lacks_verdicts(&self) -> bool {
        let steps = self.steps.as_deref().unwrap_or_default();
        steps.contains("Verdicts:\n[]") || steps.contains("\"verdicts\": []")
    }

    /// A metric that raised, or ended with no score, is stored as one that rejected.
    fn grade(&self) -> Grade {
        let in_range = |score: &f64| !self.name.ends_with("GEval]") || (0.0..=1.0).contains(score);
        let score =
            self.score.filter(in_range).filter(|_| self.error.is_none() && !self.lacks_verdicts());
        Grade { pass: score.and(self.success), score }
    }
}

impl Case {
    fn metrics(&self) -> impl Iterator<Item = &Metric> {
        self.metrics.iter().flatten()
    }

    fn deciding(&self) -> impl Iterator<Item = &Metric> {
        self.metrics().filter(|metric| !metric.flaky)
    }

    /// `success` starts out true and skipped metrics leave no trace, so it needs their support.
    fn success(&self, of_run: &BTreeSet<&str>) -> Option<bool> {
        let said = |pass| self.deciding().filter(move |m| m.grade().pass == Some(pass));
        self.success.filter(|&success| match success {
            false => said(false).next().is_some(),
            true => {
                let passed: BTreeSet<_> = said(true).map(|metric| metric.name.as_str()).collect();
                !passed.is_empty() && passed == *of_run
            }
        })
    }
}

pub(super) fn is_run(first: &Fields) -> bool {
    let have_metrics = |cases: &&RawValue| {
        let cases = serde_json::from_str::<Vec<Fields>>(cases.get()).unwrap_or_default();
        cases.iter().any(|case| METRICS.iter().any(|key| case.contains_key(*key)))
    };
    has_keys(first, &["testCases", "metricsScores"])
        || first.get("testCases").is_some_and(have_metrics)
        || object_at(first, WRAPPER).is_some_and(|run| run.contains_key("testCases"))
}

pub(super) fn read(text: &str) -> Result<Grid, Fault> {
    let run: Run = parse(parse::<Fields>(text)?.get(WRAPPER).map_or(text, |run| run.get()))?;
    let stored = [run.test_cases, run.conversational_test_cases].concat();
    let cases = stored.iter().map(|case| parse(case.get())).collect::<Result<Vec<Case>, _>>()?;
    if cases.is_empty() {
        return Err(Fault::NoSamples);
    }
    // The file that is kept during a run has a duration of 0, and no totals yet.
    let stated = run.test_passed.zip(run.test_failed).map(|(a, b)| u64::from(a) + u64::from(b));
    if stated.is_none() && run.run_duration.is_some() {
        return Err(Fault::Incomplete("it has no totals yet".to_owned()));
    }
    check_total(cases.iter().filter(|case| case.success.is_some()).count(), stated)?;

    let of_run = cases.iter().flat_map(Case::deciding).map(|metric| metric.name.as_str()).collect();
    let (mut rows, mut times_seen) = (Rows::default(), BTreeMap::<_, u64>::new());
    for ((case, stored), number) in cases.iter().zip(stored).zip(1..) {
        rows.start(number)?;
        let fields: Fields = parse(stored.get())?;
        let id = case_id(&case.name, &fields)?;
        rows.put(column::ACTION_ID, Some(&id))?;
        let epoch = times_seen.entry(id).and_modify(|seen| *seen += 1).or_default();
        rows.put(column::EPOCH, Some(&epoch.to_string()))?;
        let mut grades = Grades::default();
        case.metrics().for_each(|metric| grades.add(&metric.name, metric.grade()));
        grades.put(&mut rows)?;
        rows.put("success", case.success(&of_run).map(|pass| pass.to_string()).as_deref())?;
        for (key, value) in fields {
            if !METRICS.iter().chain(&STORED_RESULTS).any(|result| *result == key) {
                put_value(&mut rows, &key, value)?;
            }
        }
    }
    let mut grid = rows.finish("DeepEval run")?;
    let graded = cases.iter().flat_map(Case::metrics).filter(|it| it.grade().score.is_some());
    let settings = |it: &Metric| (it.name.clone(), json!([it.model, it.threshold]).to_string());
    grid.stated.graders.extend(graded.map(settings));
    Ok(grid)
}

/// A made-up name differs between repeats of a case, which would then pass for new cases.
fn case_id(name: &str, fields: &Fields) -> Result<String, Fault> {
    let asked = QUESTION.iter().filter_map(|key| Some((*key, fields.get(*key)?.get())));
    let asked = asked.map(|(key, json)| Ok((key, parse(json)?)));
    let asked: BTreeMap<_, Value> = asked.collect::<Result<_, Fault>>()?;
    Ok(match MADE_UP_NAMES.iter().any(|start| name.starts_with(start)) && !asked.is_empty() {
        true => format!("{:.32}", Digest::of_json(&asked).hex()),
        false => name.to_owned(),
    })
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Fault> {
    serde_json::from_str(json).map_err(|cause| Fault::malformed("a DeepEval run", cause))
}
