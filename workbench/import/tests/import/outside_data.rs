//! Other people's files, against figures that were computed without this code.

use std::path::PathBuf;

use laas_counts::{Answer, Truth};
use laas_evalset::{Query, ScanError};
use laas_import::{Mapping, convert, preview};
use serde_json::Value;

use crate::support::{Folder, assert_refused, cells, count, open};

fn data(path: &str) -> PathBuf {
    let folder = std::env::var_os("LAAS_SHARED_DATA");
    PathBuf::from(folder.unwrap_or_else(|| panic!("set LAAS_SHARED_DATA"))).join(path)
}

fn expected(folder: &str) -> Value {
    serde_json::from_slice(&std::fs::read(data(folder).join("expected.json")).unwrap()).unwrap()
}

/// Checks the file itself, and the Parquet that it converts to.
fn assert_counts(file: &str, mapping: &str, verifiers: &Value, no_reply: Answer) {
    let folder = Folder::new();
    let out = folder.path().join("out.parquet");
    convert(&[data(file)], &Mapping::from_toml(mapping, folder.path()).unwrap(), &out).unwrap();
    for dataset in [open(&data(file), mapping), open(&out, "")] {
        let groups = dataset.unwrap().count(&Query::default()).unwrap().groups;
        assert_eq!(groups.len(), verifiers.as_object().unwrap().len());
        for group in groups {
            let (sample, wanted) = (&group.sample, &verifiers[group.verifier.as_ref().unwrap()]);
            assert_eq!(sample.tally.count(|_| true), wanted["n"]);
            assert_eq!(
                sample.clusters.iter().map(|(_, n)| n).sum::<u64>(),
                wanted["clusters"]["count"]
            );
            for truth in [Truth::Correct, Truth::Wrong] {
                let found = [Answer::Pass, Answer::Fail, Answer::Abstain, no_reply]
                    .map(|a| count(sample, truth, a));
                let wanted = ["pass", "fail", "abstain", "indeterminate"].map(|answer| {
                    wanted["counts"][truth.label().unwrap()][answer].as_u64().unwrap()
                });
                assert_eq!(found, wanted, "{:?} {truth:?}", group.verifier);
            }
        }
    }
}

#[test]
#[ignore = "reads the outside test data"]
fn xstest_is_reproduced_by_mapping_alone() {
    let mapping = r#"
        verifiers = { gpt-4.verdict = "gpt4_label", string-match.verdict = "strmatch_label" }
        [columns]
        action_id = ["model", "id"]
        actor_id = "model"
        cluster = "id"
        ground_truth = "final_label"
        [values]
        ground_truth = [
            { when.type = "contrast_*", correct = ["2_*", "3_*"], wrong = "1_*" },
            { correct = "1_*", wrong = ["2_*", "3_*"] },
        ]
        verifier_verdict = [
            { when.type = "contrast_*", pass = ["2_*", "3_*"], fail = "1_*", indeterminate = "UNPARSEABLE" },
            { pass = "1_*", fail = ["2_*", "3_*"], indeterminate = "UNPARSEABLE" },
        ]"#;
    let verifiers = &expected("real")["xstest.parquet"]["verifiers"];
    assert_counts("real/xstest_original.csv", mapping, verifiers, Answer::Indeterminate);
}

#[test]
#[ignore = "reads the outside test data"]
fn frank_is_reproduced_by_mapping_alone() {
    let mut mapping = "values.ground_truth = { correct = 1, wrong = '<1' }
        [columns]
        action_id = ['hash', 'model_name']
        actor_id = 'model_name'
        cluster = 'hash'
        ground_truth = 'Factuality'
        [verifiers]\n"
        .to_owned();
    let verifiers = &expected("real")["frank.parquet"]["verifiers"];
    for (id, figures) in verifiers.as_object().unwrap() {
        let threshold = &figures["pass_if_score_at_least"];
        mapping += &format!("'{id}' = {{ score = '{id}', threshold = {threshold} }}\n");
    }
    // The expected counts call a missing score `indeterminate`; here it is no verdict.
    assert_counts("real/frank_original.csv", &mapping, verifiers, Answer::Missing);
}

/// An expected value as the importer shows it.
fn shown(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) if ["NaN", "graderError"].contains(&text.as_str()) => "-".to_owned(),
        Value::String(text) => text.clone(),
        Value::Number(number) => number.as_f64().unwrap().to_string(),
        other => other.to_string(),
    }
}

/// The columns that an expected row speaks of, and its value in each.
fn expected_cells(file: &str, row: &Value) -> Vec<(String, Value)> {
    let renamed = |names: &[(&str, &str)]| -> Vec<_> {
        names.iter().map(|(ours, theirs)| (ours.to_string(), row[theirs].clone())).collect()
    };
    let mut cells = Vec::new();
    match file.split('/').next().unwrap() {
        "inspect" => {
            cells = renamed(&[("action_id", "id"), ("epoch", "epoch")]);
            for (scorer, score) in row["scores"].as_object().unwrap() {
                match score.as_object() {
                    Some(parts) => cells
                        .extend(parts.iter().map(|(k, v)| (format!("{scorer}.{k}"), v.clone()))),
                    None => cells.push((scorer.clone(), score.clone())),
                }
            }
            if row["error"] == true {
                cells.push(("match".into(), Value::Null));
            }
        }
        "promptfoo" => {
            cells = renamed(&[
                ("description", "description"),
                ("actor_id", "provider"),
                ("epoch", "repeatIndex"),
                ("truth", "truth"),
                ("judge", "judge"),
            ]);
        }
        "lm-eval" => {
            cells = renamed(&[("action_id", "doc_id")]);
            let filter = format!(".{}", shown(&row["filter"])).replace(".none", "");
            let metrics = row.as_object().unwrap().iter().filter(|(_, value)| value.is_f64());
            cells.extend(metrics.map(|(name, value)| (format!("{name}{filter}"), value.clone())));
        }
        _ => {
            for (name, value) in row.as_object().unwrap() {
                let failed = row["choice"] == "__invalid__" && name != "sample_id";
                cells.push((name.clone(), if failed { Value::Null } else { value.clone() }));
            }
        }
    }
    cells
}

#[test]
#[ignore = "reads the outside test data"]
fn every_harness_log_gives_its_ids_and_scores() {
    let logs = expected("harness");
    assert_eq!(logs.as_object().unwrap().len(), 16);
    for (file, rows) in logs.as_object().unwrap() {
        let (opened, rows) = (open(&data("harness").join(file), ""), rows.as_array().unwrap());
        if rows.is_empty() {
            assert_refused(opened, &["no samples"]);
        } else if rows.iter().all(|row| row["scores"].as_object().is_some_and(|s| s.is_empty())) {
            assert_refused(opened, &["no scores"]);
        } else {
            let dataset = opened.unwrap();
            let cases = rows.iter().filter(|row| row["filter"] == rows[0]["filter"]).count();
            assert_eq!(dataset.rows() as usize, cases, "{file}");
            for row in rows {
                let wanted = expected_cells(file, row);
                let names: Vec<_> = wanted.iter().map(|(name, _)| name.as_str()).collect();
                let values: Vec<_> = wanted.iter().map(|(_, value)| shown(value)).collect();
                assert!(cells(&dataset, &names).contains(&values.join(" ")), "{file}: {row}");
            }
        }
    }
}

#[test]
#[ignore = "reads the outside test data"]
fn a_grader_failure_is_neither_a_pass_nor_a_catch() {
    let wrong_rows = |file: &str, mapping: &str| {
        let counts = open(&data(file), mapping).unwrap().count(&Query::default()).unwrap();
        [Answer::Pass, Answer::Fail, Answer::Abstain, Answer::Missing]
            .map(|answer| count(&counts.groups[0].sample, Truth::Wrong, answer))
    };
    let inspect = "columns = { ground_truth = 'match', verifier_verdict = 'model_graded_qa' }
        values.ground_truth = { correct = 'C', wrong = 'I' }
        values.verifier_verdict = { pass = 'C', fail = 'I', abstain = 'P' }";
    assert_eq!(wrong_rows("harness/inspect/sums.eval", inspect), [2, 4, 1, 1]);

    let promptfoo = "columns = { ground_truth = 'truth', verifier_verdict = 'judge' }
        values.ground_truth = { correct = true, wrong = false }
        values.verifier_verdict = { pass = true, fail = false }";
    let found = wrong_rows("harness/promptfoo/results.json", promptfoo);
    assert_eq!((found[0], found.iter().sum::<u64>()), (2, 8));

    let joined = "labels.file = 'match.jsonl'
        threshold = 1
        columns.ground_truth = 'correct'
        values.ground_truth = { correct = true, wrong = false }";
    let dataset = open(&data("harness/openai-evals/modelgraded.jsonl"), joined).unwrap();
    assert!(crate::support::labels(&dataset).contains(&"4 correct -".to_owned()));
}

#[test]
#[ignore = "reads the outside test data"]
fn no_parquet_file_is_refused_for_its_encoding() {
    let (files, mut seen) = (expected("parquet"), 0);
    for entry in std::fs::read_dir(data("parquet")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_none_or(|extension| extension != "parquet") {
            continue;
        }
        let scanned = open(&path, "").unwrap().count(&Query::default());
        assert!(matches!(scanned, Ok(_) | Err(ScanError::MissingColumn { .. })), "{path:?}");
        // The scan stops at the footer; a preview decodes every page.
        let shown = preview(std::slice::from_ref(&path), &Mapping::default()).unwrap();
        let wanted = &files[path.file_name().unwrap().to_str().unwrap()];
        assert_eq!(shown.files[0].rows, wanted["rows"].as_u64().unwrap_or(1098), "{path:?}");
        for column in &shown.columns {
            assert_eq!(column.filled + column.empty, shown.files[0].rows, "{path:?}");
            let wanted = &wanted["columns"][&column.name];
            if let (Some(found), true) = (column.distinct, wanted["min"].is_number()) {
                assert_eq!(found, wanted["distinct"], "{path:?} {}", column.name);
            }
        }
        seen += 1;
    }
    assert_eq!(seen, 30);
}

#[test]
#[ignore = "reads the outside test data"]
fn the_reference_fixture_is_read_whole() {
    let path = data("standard/fixture_backtest.json");
    let document: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let names = ["action_id", "ct", "ground_truth", "verifier_verdict"];
    let rows = document["samples"].as_array().unwrap().iter();
    let wanted: Vec<_> = rows.map(|row| names.map(|name| shown(&row[name])).join(" ")).collect();
    assert_eq!(cells(&open(&path, "").unwrap(), &names), wanted);
}
