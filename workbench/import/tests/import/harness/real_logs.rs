//! The logs in `tests/logs`. Each case in them says which cell is right, as its script was told to.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Folder, assert_refused, cells, open, refused};

const PROMPTFOO: [&str; 2] = ["promptfoo-0.121.15", "promptfoo-0.126.0"];

fn log(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/logs").join(name)
}

fn json(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(log(name)).unwrap()).unwrap()
}

fn table(name: &str, columns: &[&str]) -> Vec<String> {
    cells(&open(&log(name), "").unwrap(), columns)
}

/// The rows, of this many, whose cell is not the expected one, as `case expected found`.
fn unexpected(name: &str, rows: usize, columns: [&str; 3]) -> Vec<String> {
    let mut found = table(name, &columns);
    assert_eq!(found.len(), rows);
    found.retain(|row| row.rsplit(' ').next() != row.rsplit(' ').nth(1));
    found
}

#[test]
fn inspect_gives_only_what_a_scorer_itself_decided() {
    let columns = ["action_id", "metadata.expected", "judge"];
    assert_eq!(unexpected("inspect/graders.eval", 17, columns), [""; 0]);
    assert_eq!(table("minimal/inspect-edited.json", &["match", "judge"]), ["C C", "I I", "I C"]);
}

#[test]
fn a_truth_that_a_person_corrected_is_read_as_corrected() {
    let mapping = "columns.ground_truth = 'judge'
        values.ground_truth = { correct = 'C', wrong = 'I' }";
    let dataset = open(&log("inspect/graders.eval"), mapping).unwrap();
    let rows = cells(&dataset, &["action_id", "ground_truth"]);
    for row in ["passes correct", "edited wrong", "added_by_hand wrong", "zeroed -", "excluded -"] {
        assert!(rows.contains(&row.to_owned()), "{row} is not in {rows:?}");
    }
}

#[test]
fn promptfoo_gives_only_what_a_grader_itself_decided() {
    let columns = ["description", "vars.expected", "judge"];
    assert_eq!(unexpected("promptfoo-0.126.0/graders.json", 49, columns), [""; 0]);
    assert_eq!(
        unexpected("promptfoo-0.121.15/graders.json", 49, columns),
        ["factuality rejects in words that could be an error false -"]
    );
}

#[test]
fn a_promptfoo_log_of_no_stated_version_gains_no_cell() {
    for version in PROMPTFOO {
        let bare = json(&format!("{version}/graders.json"))["results"].to_string();
        let dataset = open(&Folder::new().write("a.json", bare), "").unwrap();
        let rows = cells(&dataset, &["vars.expected", "judge"]);
        let lost = rows.iter().filter(|row| *row == "false -").count();
        let right =
            rows.iter().filter(|row| ["true true", "false false", "- -"].contains(&&***row));
        // The two that need the version are the rejections by factuality and g-eval.
        assert_eq!((right.count(), lost), (47, 2), "{version}");
    }
}

#[test]
fn a_weight_of_zero_hides_no_wrong_row() {
    let rows = table("minimal/promptfoo-weight-zero.json", &["truth", "judge"]);
    assert_eq!(rows, ["true true", "false false", "false true"]);
}

#[test]
fn a_rejection_that_could_be_a_failure_is_unresolved() {
    // The second row has a reason that promptfoo does not give for this type's rejections.
    let rows = table("minimal/promptfoo-unmarked.json", &["truth", "judge"]);
    assert_eq!(rows, ["true true", "false -", "false -"]);
}

#[test]
fn promptfoos_repeats_and_saved_answers_are_epochs_of_one_case() {
    for version in PROMPTFOO {
        let rows = table(&format!("{version}/repeats.jsonl"), &["vars.reply", "epoch", "judge"]);
        assert_eq!(rows, ["a 0 true", "a 1 true", "b 0 false", "b 1 false"]);
    }
    // The ids are those that the first release gave, which recorded cases are known by.
    assert_eq!(
        table("minimal/promptfoo-repeats.json", &["action_id", "epoch"]),
        ["2a48e602c1c9108c4d9fb84ce12a5411 0", "2a48e602c1c9108c4d9fb84ce12a5411 1"]
    );
    assert_eq!(
        table("minimal/promptfoo-outputs.json", &["action_id", "epoch", "judge"]),
        ["bd7def965adbf364c698272d14e55501 0 true", "bd7def965adbf364c698272d14e55501 1 false"]
    );
    assert_eq!(table("minimal/promptfoo-vars.json", &["vars.label", "judge"]), ["ok true"]);
}

#[test]
fn a_promptfoo_run_that_stopped_early_is_refused() {
    for version in PROMPTFOO {
        let opened = |name: &str| open(&log(version).join(name), "");
        assert_refused(opened("interrupted.jsonl"), &["incomplete run", "line 1 has no `id`"]);
        assert_refused(opened("aborted.json"), &["incomplete run", "answered 403"]);
    }
}

#[test]
fn a_deepeval_metric_that_raised_or_was_skipped_is_unresolved() {
    for layout in ["deepeval/run.json", "deepeval/latest.json"] {
        for column in ["Judge", "success"] {
            assert_eq!(unexpected(layout, 5, ["action_id", "metadata.expected", column]), [""; 0]);
        }
        let scores = table(layout, &["Judge.score", "Exact Match"]);
        assert_eq!(scores, ["0.9 true", "0 true", "- true", "- true", "- true"]);
    }
    let dataset = open(&log("minimal/deepeval-errored.json"), "rows_key = 'testCases'").unwrap();
    let rows = cells(&dataset, &["name", "additionalMetadata.human", "success"]);
    assert_eq!(rows, ["c0 1 true", "c1 0 false", "c2 0 -"]);
    assert_eq!(table("minimal/deepeval-latest.json", &["action_id", "success"]), ["c0 -"]);
}

#[test]
fn a_deepeval_run_must_have_ended_and_agree_with_its_totals() {
    let mut run = json("deepeval/run.json");
    run["testCases"].as_array_mut().unwrap().pop();
    refused("a.json", run.to_string(), "", &["holds 4 samples but states 5"]);
    run["testPassed"] = Value::Null;
    refused("a.json", run.to_string(), "", &["no totals yet"]);
}

#[test]
fn lm_eval_scores_need_a_reply_and_a_usable_label() {
    let columns = |metric| ["doc.q", "doc.expected", metric];
    assert_eq!(unexpected("lm-eval/choices.jsonl", 4, columns("acc")), [""; 0]);
    assert_eq!(unexpected("lm-eval/texts.jsonl", 3, columns("exact_match")), [""; 0]);
}
