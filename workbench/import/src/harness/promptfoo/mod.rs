//! promptfoo's `results.json` and `results.jsonl`.

mod check;

use std::collections::{BTreeMap, BTreeSet};

use check::{Check, Version};
use laas_evalset::column;
use laas_evidence::Digest;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::parts::{Fields, check_no_gap, check_total, has_keys, object_at, parse_line};
use crate::Fault;
use crate::read::json::lines;
use crate::read::json_row::{cell, put_value};
use crate::read::rows::{Grid, Rows};

/// The `failureReason`s of a row that was graded: none, and a check that rejected.
const GRADED: [u8; 2] = [0, 1];
/// promptfoo stops at a provider's answer with one of these, and writes its output as usual.
const FATAL_HTTP_STATUSES: [u64; 4] = [401, 403, 404, 501];

#[derive(Deserialize)]
struct Run {
    results: Vec<Row>,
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
    id: Option<IgnoredAny>,
    test_idx: u64,
    test_case: TestCase,
    vars: Option<Box<RawValue>>,
    provider: Provider,
    prompt_id: Option<String>,
    response: Option<Response>,
    #[serde(default)]
    failure_reason: u8,
    grading_result: Option<Check>,
}

#[derive(Deserialize)]
struct TestCase {
    description: Option<String>,
    metadata: Option<Box<RawValue>>,
    #[serde(default)]
    options: Value,
    #[serde(default)]
    assert: Value,
}

impl TestCase {
    /// The grading model of each check that has one named.
    fn graders(&self) -> impl Iterator<Item = (String, String)> {
        self.assert.as_array().into_iter().flatten().filter_map(|check| {
            let name = check.get("metric").or(check.get("type"))?.as_str()?;
            let model = check.get("provider").or(self.options.get("provider"))?;
            Some((name.to_owned(), model.get("id").unwrap_or(model).to_string()))
        })
    }
}

#[derive(Deserialize)]
struct Provider {
    id: String,
    label: Option<String>,
}

#[derive(Deserialize)]
struct Response {
    #[serde(default)]
    metadata: Value,
}

impl Row {
    /// The row's own ids change from repeat to repeat, and the case's text must not be kept.
    fn case_id(&self) -> Result<String, Fault> {
        let vars: Value = parse(self.vars.as_deref().unwrap_or(RawValue::NULL).get())?;
        Ok(format!("{:.32}", Digest::of_json(&(&self.test_case.description, vars)).hex()))
    }

    fn actor(&self, several_prompts: bool) -> String {
        let label = self.provider.label.as_ref().filter(|label| !label.is_empty());
        let provider = label.unwrap_or(&self.provider.id);
        match &self.prompt_id {
            Some(prompt) if several_prompts => format!("{provider}/{prompt:.8}"),
            _ => provider.clone(),
        }
    }

    fn fatal_status(&self) -> Option<u64> {
        let status = self.response.as_ref()?.metadata.pointer("/http/status")?.as_u64();
        status.filter(|status| FATAL_HTTP_STATUSES.contains(status))
    }
}

/// The command writes the run under `results`, and the library returns it bare.
pub(super) fn is_run(first: &Fields) -> bool {
    let is_bare_run = |run: &Fields| {
        let stats = object_at(run, "stats").unwrap_or_default();
        has_keys(run, &["version", "results"]) && has_keys(&stats, &["successes", "failures"])
    };
    is_bare_run(first) || object_at(first, "results").as_ref().is_some_and(is_bare_run)
}

pub(super) fn is_row(first: &Fields) -> bool {
    has_keys(first, &["testCase", "promptIdx", "provider"])
}

pub(super) fn read_json(text: &str) -> Result<Grid, Fault> {
    let log: Fields = parse(text)?;
    let inner = log.get("results").filter(|_| !log.contains_key("stats"));
    let Run { results, stats } = parse(inner.map_or(text, |run| run.get()))?;
    let version = object_at(&log, "metadata").and_then(|about| {
        parse::<&str>(about.get("promptfooVersion")?.get()).ok().map(Version::parse)
    });
    let results: Vec<_> = (1..).zip(results).collect();
    let grid = tabulate(&results, &version.unwrap_or_default())?;
    let stated = [stats.successes, stats.failures, stats.errors].map(u64::from).iter().sum();
    check_total(results.len(), Some(stated)).map(|()| grid)
}

pub(super) fn read_lines(text: &str) -> Result<Grid, Fault> {
    let results = lines(text)?.into_iter().map(|line| Ok((line.0, parse_line(&line)?)));
    let results: Vec<(u64, Row)> = results.collect::<Result<_, Fault>>()?;
    // Lines are written during the run, and written again with their ids when it has ended.
    if let Some((number, _)) = results.iter().find(|(_, row)| row.id.is_none()) {
        return Err(Fault::Incomplete(format!(
            "line {number} has no `id`, which promptfoo adds when a run ends; \
             an older promptfoo adds none, so use its JSON output"
        )));
    }
    tabulate(&results, &Version::default())
}

fn tabulate(results: &[(u64, Row)], version: &Version) -> Result<Grid, Fault> {
    if results.is_empty() {
        return Err(Fault::NoSamples);
    }
    if let Some(status) = results.iter().find_map(|(_, row)| row.fatal_status()) {
        return Err(Fault::Incomplete(format!("it stopped when a provider answered {status}")));
    }
    let tests: BTreeSet<_> = results.iter().map(|(_, row)| row.test_idx).collect();
    check_no_gap("testIdx", tests.into_iter())?;

    let prompts: BTreeSet<_> = results.iter().map(|(_, row)| &row.prompt_id).collect();
    let ids = results.iter().map(|(_, row)| row.case_id()).collect::<Result<Vec<_>, _>>()?;
    // Each repeat, and each saved answer to one question, is a test of its own, and older versions
    // do not number them. A row that is in the file twice keeps one epoch, so it is still refused.
    let mut epochs = BTreeMap::<_, BTreeMap<_, usize>>::new();
    for (id, (_, row)) in ids.iter().zip(results) {
        epochs.entry(id).or_default().insert(row.test_idx, 0);
    }
    for tests in epochs.values_mut() {
        tests.values_mut().zip(0..).for_each(|(epoch, rank)| *epoch = rank);
    }

    let (mut rows, mut scored) = (Rows::default(), false);
    for (id, (number, row)) in ids.iter().zip(results) {
        let epoch = epochs.get(id).and_then(|tests| tests.get(&row.test_idx));
        rows.start(*number)?;
        rows.put(column::ACTION_ID, Some(id))?;
        rows.put(column::EPOCH, epoch.map(usize::to_string).as_deref())?;
        rows.put(column::ACTOR_ID, Some(&row.actor(prompts.len() > 1)))?;
        rows.put("description", row.test_case.description.as_deref())?;
        if let Some(result) = &row.grading_result
            && GRADED.contains(&row.failure_reason)
        {
            let grades = result.grades(version);
            scored |= !grades.is_empty();
            grades.put(&mut rows)?;
        }
        let metadata = row.test_case.metadata.as_deref();
        put_value(&mut rows, "metadata", metadata.unwrap_or(RawValue::NULL))?;
        // A variable may be a whole document, so it stays in one cell.
        rows.put(column::INPUT, row.vars.as_deref().map(RawValue::get))?;
        for (name, value) in row.vars.as_ref().map_or(Ok(Fields::new()), |it| parse(it.get()))? {
            rows.put(&format!("vars.{name}"), cell(value.get())?.as_deref())?;
        }
    }
    let mut grid =
        if scored { rows.finish("promptfoo log")? } else { return Err(Fault::NoScores) };
    grid.stated.graders.extend(results.iter().flat_map(|(_, row)| row.test_case.graders()));
    Ok(grid)
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Fault> {
    serde_json::from_str(json).map_err(|cause| Fault::malformed("a promptfoo log", cause))
}
