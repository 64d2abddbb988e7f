//! OpenAI Evals' record files.

use std::collections::BTreeMap;

use laas_evalset::column;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::parts::{Fields, check_total, has_keys, parse_line};
use crate::Fault;
use crate::read::json::lines;
use crate::read::json_row::put_value;
use crate::read::rows::{Grid, Rows};

/// The choice of a grader whose reply could not be read. It is logged with the lowest score.
const INVALID: &str = "__invalid__";

/// Any of the three kinds of line.
#[derive(Deserialize)]
struct Entry<'a> {
    spec: Option<Spec>,
    final_report: Option<BTreeMap<String, Value>>,
    sample_id: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Spec {
    #[serde(default)]
    completion_fns: Vec<String>,
}

#[derive(Default)]
struct Sample<'a> {
    line: u64,
    scores: Vec<(String, &'a RawValue)>,
    /// The first prompt that a model was given.
    prompt: Option<&'a RawValue>,
    failed: bool,
}

impl Sample<'_> {
    fn score(&self, name: &str) -> Option<&str> {
        self.scores.iter().find(|(held, _)| held == name).map(|(_, value)| value.get())
    }

    /// Whether it had no error and, if a model graded it, that model made one of its choices.
    fn was_graded(&self) -> bool {
        let is_choice = |json| serde_json::from_str::<String>(json).is_ok_and(|it| it != INVALID);
        !self.failed && self.score("choice").is_none_or(is_choice)
    }
}

pub(super) fn is_entry(first: &Fields) -> bool {
    let is_spec = first.len() == 1 && first.contains_key("spec");
    is_spec || has_keys(first, &["run_id", "event_id", "sample_id"])
}

pub(super) fn read(text: &str) -> Result<Grid, Fault> {
    let (mut spec, mut report, mut samples) = (None, None, BTreeMap::<_, Sample>::new());
    for line in &lines(text)? {
        let entry: Entry = parse_line(line)?;
        (spec, report) = (spec.or(entry.spec), report.or(entry.final_report));
        let Some(id) = entry.sample_id else { continue };
        let sample = samples.entry(id).or_insert(Sample { line: line.0, ..Sample::default() });
        let data = || parse_line::<Fields>(&(line.0, entry.data.unwrap_or(RawValue::NULL)));
        match entry.kind.as_deref() {
            Some("match") => sample.scores.extend(data()?.remove_entry("correct")),
            Some("metrics") => sample.scores.extend(data()?),
            Some("sampling") => sample.prompt = sample.prompt.or(data()?.remove("prompt")),
            Some("error") => sample.failed = true,
            _ => {}
        }
    }
    if samples.is_empty() {
        return Err(Fault::NoSamples);
    }
    if samples.values().all(|sample| sample.scores.is_empty()) {
        return Err(Fault::NoScores);
    }
    let report = report.ok_or_else(|| Fault::Incomplete("it has no final report".to_owned()))?;
    check_report(&report, &samples)?;

    // A meta-eval grades stored answers, so its only model is the grader.
    let models = spec.filter(|_| !report.contains_key("metascore"));
    let actor = models.and_then(|spec| spec.completion_fns.into_iter().next());
    let mut rows = Rows::default();
    for (id, sample) in &samples {
        rows.start(sample.line)?;
        // Two evals of one dataset share only the row number at the end of the id.
        rows.put(column::ACTION_ID, id.rsplit('.').next())?;
        rows.put("sample_id", Some(id))?;
        if actor.is_some() {
            rows.put(column::ACTOR_ID, actor.as_deref())?;
        }
        put_value(&mut rows, column::INPUT, sample.prompt.unwrap_or(RawValue::NULL))?;
        for (name, value) in &sample.scores {
            put_value(&mut rows, name, if sample.was_graded() { value } else { RawValue::NULL })?;
        }
    }
    rows.finish("OpenAI Evals log")
}

/// The report comes before the events, so only its figures can show that some were lost.
fn check_report(
    report: &BTreeMap<String, Value>,
    samples: &BTreeMap<String, Sample>,
) -> Result<(), Fault> {
    let given = |name| samples.values().filter_map(move |sample| sample.score(name));
    let counts = report.iter().filter(|(key, _)| key.starts_with("counts/"));
    let stated = counts.filter_map(|(_, count)| count.as_u64()).reduce(u64::saturating_add);
    check_total(given("choice").count(), stated)?;

    let (right, all) =
        (given("correct").filter(|&c| c == "true").count(), given("correct").count());
    match report.get("accuracy").and_then(Value::as_f64) {
        Some(stated) if all > 0 && (right as f64 / all as f64 - stated).abs() > 1e-9 => {
            Err(Fault::Incomplete(format!(
                "{right} of {all} match, but it states an accuracy of {stated}"
            )))
        }
        _ => Ok(()),
    }
}
