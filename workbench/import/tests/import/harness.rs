//! Harnesses' logs: first imitations, for what is hard to have a harness write, then the real ones
//! in `tests/logs`, where each case says which cell is right.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use zip::CompressionMethod;

use crate::support::{Folder, assert_refused, cells, open, refused, zip};

fn table(name: &str, contents: impl AsRef<[u8]>, columns: &[&str]) -> Vec<String> {
    cells(&open(&Folder::new().write(name, contents), "").unwrap(), columns)
}

fn lines(values: &[Value]) -> String {
    values.iter().map(|value| format!("{value}\n")).collect()
}

fn inspect_header(status: &str, total: u32) -> Value {
    json!({"version": 2, "status": status, "eval": {"model": "m"}, "results": {"total_samples": total}})
}

fn inspect_samples() -> [Value; 5] {
    let sample = |id: &str, epoch: u32, judge: Value| json!({"id": id, "epoch": epoch, "scores": {"match": {"value": "I"}, "judge": judge}});
    let mut failed = sample("c", 1, json!({"value": "I"}));
    failed["error"] = json!({"message": "timeout"});
    [
        sample("a_1", 1, json!({"value": "C"})),
        sample("a_1", 2, json!({"value": "bare NaN"})),
        sample("b", 1, json!({"value": "I", "explanation": "Grade not found in model output: x"})),
        sample("b", 2, json!({"value": 0, "reason": "grader_failed"})),
        failed,
    ]
}

fn with_nan(value: &Value) -> String {
    value.to_string().replace("\"bare NaN\"", "NaN")
}

pub fn inspect_json(status: &str, total: u32) -> String {
    let mut log = inspect_header(status, total);
    log["samples"] = json!(inspect_samples());
    with_nan(&log)
}

pub fn inspect_eval(method: CompressionMethod) -> Vec<u8> {
    let samples = inspect_samples().into_iter().zip(0..);
    let mut entries: Vec<_> =
        samples.map(|(s, at)| (format!("samples/{at}.json"), with_nan(&s))).collect();
    entries.push(("header.json".into(), inspect_header("success", 5).to_string()));
    entries.push(("reductions.json".into(), "[]".into()));
    zip(&entries.iter().map(|(name, text)| (&**name, &**text)).collect::<Vec<_>>(), method)
}

#[test]
fn inspect_keeps_epochs_and_empties_failed_grades() {
    let columns = ["action_id", "epoch", "actor_id", "match", "judge"];
    let expected = ["a_1 1 m I C", "a_1 2 m I -", "b 1 m I -", "b 2 m I -", "c 1 m I I"];
    assert_eq!(table("a.json", inspect_json("success", 5), &columns), expected);
    for method in [CompressionMethod::Deflated, CompressionMethod::Zstd] {
        assert_eq!(table("a.eval", inspect_eval(method), &columns), expected);
    }
}

#[test]
fn an_incomplete_inspect_run_is_refused() {
    refused("a.json", inspect_json("cancelled", 5), "", &["its status is `cancelled`"]);
    refused("a.json", inspect_json("success", 6), "", &["holds 5 samples but states 6"]);
    refused("a.json", inspect_header("success", 0).to_string(), "", &["no samples"]);
    let running = zip(&[("_journal/start.json", "{}")], CompressionMethod::Stored);
    refused("a.eval", running, "", &["no header yet"]);
}

pub fn promptfoo_rows() -> Vec<Value> {
    let check = |metric: &str, pass: bool| json!({"pass": pass, "score": u8::from(pass), "assertion": {"type": "equals", "metric": metric}});
    let mut broken = check("judge", false);
    broken["metadata"] = json!({"graderError": true});
    let set = json!({"pass": false, "score": 0, "componentResults": [broken],
                     "metadata": {"assertionSet": {"metric": "all"}}});
    let row = |case: &str, at: u32, checks: Value| {
        json!({"testCase": {"description": case}, "vars": {"account": "12345"}, "promptIdx": 0,
               "id": "", "provider": {"id": "p", "label": ""}, "testIdx": at,
               "failureReason": if checks.is_null() { 2 } else { 1 },
               "gradingResult": {"componentResults": checks}})
    };
    vec![
        row("a", 0, json!([check("judge", true), check("all", true), check("all", false)])),
        row("a", 1, json!([set, broken])),
        row("b", 2, Value::Null),
    ]
}

pub fn promptfoo_json(failures: u32) -> String {
    let stats = json!({"successes": 0, "failures": failures, "errors": 1});
    json!({"results": {"version": 3, "results": promptfoo_rows(), "stats": stats}}).to_string()
}

#[test]
fn a_promptfoo_grader_error_is_no_rejection() {
    let columns = ["description", "epoch", "actor_id", "judge", "judge.score", "all"];
    let expected = ["a 0 p true 1 false", "a 1 p - - -", "b 0 p - - -"];
    assert_eq!(table("a.json", promptfoo_json(2), &columns), expected);
    assert_eq!(table("a.jsonl", lines(&promptfoo_rows()), &columns), expected);
    refused("a.json", promptfoo_json(3), "", &["holds 3 samples but states 4"]);
}

#[test]
fn a_promptfoo_row_that_is_lost_or_doubled_is_refused() {
    let rows = promptfoo_rows();
    refused("a.jsonl", lines(&[rows[0].clone(), rows[2].clone()]), "", &["testIdx 1 is missing"]);
    let mapping = "columns = { ground_truth = 'all', verifier_verdict = 'judge' }
        values.ground_truth = { correct = true, wrong = false }
        values.verifier_verdict = { pass = true, fail = false }";
    refused("a.jsonl", lines(&[rows[0].clone(), rows[0].clone()]), mapping, &["is repeated"]);
}

#[test]
fn a_promptfoo_rejection_by_an_unknown_kind_of_check_is_unresolved() {
    let row = |at: usize, kind: &str, score: f64| {
        let check = json!({"pass": score > 0.5, "score": score, "reason": "why", "tokensUsed": {},
                           "assertion": {"type": kind, "metric": "judge"}});
        json!({"id": "", "testIdx": at, "promptIdx": 0, "testCase": {}, "provider": {"id": "p"},
               "gradingResult": {"componentResults": [check]}})
    };
    let rows = [("new", 0.0), ("new", 0.2), ("new", 1.0), ("not-new", 1.0), ("llm-rubric", 0.0)];
    let rows: Vec<_> =
        rows.iter().zip(0..).map(|(&(kind, score), at)| row(at, kind, score)).collect();
    assert_eq!(table("a.jsonl", lines(&rows), &["judge"]), ["-", "false", "true", "-", "-"]);
}

#[test]
fn a_table_that_only_shares_a_harnesss_words_is_read_as_a_table() {
    let log = json!({"testCases": [{"action_id": "eval", "success": false}], "successes": 1});
    let dataset = open(&Folder::new().write("a.json", log.to_string()), "rows_key = 'testCases'");
    assert_eq!(cells(&dataset.unwrap(), &["action_id", "success"]), ["eval false"]);
}

#[test]
fn a_promptfoo_variable_may_hold_a_large_document() {
    let mut row = promptfoo_rows().swap_remove(0);
    row["vars"]["doc"] = (0..20_000).map(|key| (key.to_string(), "x")).collect();
    assert_eq!(table("a.jsonl", lines(&[row]), &["vars.account", "judge"]), ["12345 true"]);
}

#[test]
fn a_promptfoo_id_is_a_hash_that_repeats_share() {
    let ids = table("a.json", promptfoo_json(2), &["action_id"]);
    assert!(ids[0] == ids[1] && ids[0] != ids[2]);
    assert!(ids.iter().all(|id| id.len() == 32 && id.bytes().all(|b| b.is_ascii_hexdigit())));
}

pub fn lm_eval(samples: &[(u32, &str, f64)]) -> String {
    let sample = |&(id, filter, score): &(u32, &str, f64)| {
        json!({"doc_id": id, "doc": {"topic": "t"}, "filtered_resps": [], "filter": filter,
               "metrics": ["acc"], "acc": score})
    };
    lines(&samples.iter().map(sample).collect::<Vec<_>>())
}

#[test]
fn lm_eval_filters_are_columns_and_not_more_cases() {
    let log = lm_eval(&[(0, "none", 1.0), (1, "none", 0.0), (0, "strict", 0.0)]);
    assert_eq!(
        table("a.jsonl", log, &["action_id", "acc", "acc.strict", "doc.topic"]),
        ["0 1 0 t", "1 0 - t"]
    );
    refused("a.jsonl", lm_eval(&[(0, "none", 1.0), (0, "none", 0.0)]), "", &["more than once"]);
    refused(
        "a.jsonl",
        lm_eval(&[(0, "none", 1.0), (2, "none", 0.0)]),
        "",
        &["doc_id 1 is missing"],
    );
}

pub fn openai_evals(report: Value) -> String {
    let event = |row: u32, kind: &str, data: Value| json!({"sample_id": format!("e.dev.{row}"), "type": kind, "data": data});
    lines(&[
        json!({"spec": {"completion_fns": ["actor", "grader"]}}),
        json!({"final_report": report}),
        event(1, "metrics", json!({"choice": "__invalid__", "score": 0.0})),
        event(0, "sampling", json!({"sampled": ["Y"]})),
        event(0, "metrics", json!({"choice": "Y", "score": 1.0})),
        event(0, "match", json!({"correct": false})),
        event(2, "sampling", json!({})),
    ])
}

#[test]
fn an_invalid_openai_evals_choice_has_no_score() {
    let log = openai_evals(json!({"counts/Y": 1, "counts/__invalid__": 1, "accuracy": 0.0}));
    let columns = ["action_id", "actor_id", "choice", "score", "correct"];
    assert_eq!(
        table("a.jsonl", log, &columns),
        ["0 actor Y 1 false", "1 actor - - -", "2 actor - - -"]
    );
}

#[test]
fn an_openai_evals_log_must_agree_with_its_report() {
    refused("a.jsonl", openai_evals(json!({"counts/Y": 3})), "", &["holds 2 samples but states 3"]);
    refused("a.jsonl", openai_evals(json!({"accuracy": 0.5})), "", &["accuracy of 0.5"]);
    refused("a.jsonl", openai_evals(Value::Null), "", &["no final report"]);
}

const PROMPTFOO: [&str; 2] = ["promptfoo-0.121.15", "promptfoo-0.126.0"];

fn log(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/logs").join(name)
}

fn parsed(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(log(name)).unwrap()).unwrap()
}

fn logged(name: &str, columns: &[&str]) -> Vec<String> {
    cells(&open(&log(name), "").unwrap(), columns)
}

/// The rows, of this many, whose cell is not the expected one, as `case expected found`.
fn unexpected(name: &str, rows: usize, columns: [&str; 3]) -> Vec<String> {
    let mut found = logged(name, &columns);
    assert_eq!(found.len(), rows);
    found.retain(|row| row.rsplit(' ').next() != row.rsplit(' ').nth(1));
    found
}

#[test]
fn inspect_gives_only_what_a_scorer_itself_decided() {
    let columns = ["action_id", "metadata.expected", "judge"];
    assert_eq!(unexpected("inspect/graders.eval", 19, columns), [""; 0]);
    let rows = logged("inspect/graders.eval", &["action_id", "includes", "judge"]);
    assert!(rows.contains(&"raises I -".to_owned()), "a judge that raises erases no truth");
    let columns = ["action_id", "metadata.expected", "cascade"];
    assert_eq!(unexpected("inspect/cascade.eval", 3, columns), [""; 0]);
    assert_eq!(logged("minimal/inspect-edited.json", &["match", "judge"]), ["C C", "I I", "I C"]);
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
    assert_eq!(unexpected("promptfoo-0.126.0/graders.json", 50, columns), [""; 0]);
    assert_eq!(
        unexpected("promptfoo-0.121.15/graders.json", 50, columns),
        ["factuality rejects in words that could be an error false -"]
    );
}

#[test]
fn a_promptfoo_log_of_no_stated_version_gains_no_cell() {
    for version in PROMPTFOO {
        let bare = parsed(&format!("{version}/graders.json"))["results"].to_string();
        let dataset = open(&Folder::new().write("a.json", bare), "").unwrap();
        let rows = cells(&dataset, &["vars.expected", "judge"]);
        let lost = rows.iter().filter(|row| *row == "false -").count();
        let right =
            rows.iter().filter(|row| ["true true", "false false", "- -"].contains(&&***row));
        // The two that need the version are the rejections by factuality and g-eval.
        assert_eq!((right.count(), lost), (48, 2), "{version}");
    }
}

#[test]
fn a_weight_of_zero_hides_no_wrong_row() {
    let rows = logged("minimal/promptfoo-weight-zero.json", &["truth", "judge"]);
    assert_eq!(rows, ["true true", "false false", "false true"]);
}

#[test]
fn a_rejection_that_could_be_a_failure_is_unresolved() {
    // The second row has a reason that promptfoo does not give for this type's rejections.
    let rows = logged("minimal/promptfoo-unmarked.json", &["truth", "judge"]);
    assert_eq!(rows, ["true true", "false -", "false -"]);
}

#[test]
fn promptfoos_repeats_and_saved_answers_are_epochs_of_one_case() {
    for version in PROMPTFOO {
        let rows = logged(&format!("{version}/repeats.jsonl"), &["vars.reply", "epoch", "judge"]);
        assert_eq!(rows, ["a 0 true", "a 1 true", "b 0 false", "b 1 false"]);
    }
    // The ids are those that the first release gave, which recorded cases are known by.
    assert_eq!(
        logged("minimal/promptfoo-repeats.json", &["action_id", "epoch"]),
        ["2a48e602c1c9108c4d9fb84ce12a5411 0", "2a48e602c1c9108c4d9fb84ce12a5411 1"]
    );
    assert_eq!(
        logged("minimal/promptfoo-outputs.json", &["action_id", "epoch", "judge"]),
        ["bd7def965adbf364c698272d14e55501 0 true", "bd7def965adbf364c698272d14e55501 1 false"]
    );
    assert_eq!(logged("minimal/promptfoo-vars.json", &["vars.label", "judge"]), ["ok true"]);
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
            assert_eq!(unexpected(layout, 7, ["action_id", "metadata.expected", column]), [""; 0]);
        }
        let scores = logged(layout, &["Judge.score", "Exact Match"]);
        assert_eq!(scores[..5], ["0.9 true", "0 true", "- true", "- true", "- true"]);
    }
    assert_eq!(logged("deepeval/unsure.json", &["Contextual Recall", "success"]), ["- -"]);
    let dataset = open(&log("minimal/deepeval-errored.json"), "rows_key = 'testCases'").unwrap();
    let rows = cells(&dataset, &["name", "additionalMetadata.human", "success"]);
    assert_eq!(rows, ["c0 1 true", "c1 0 false", "c2 0 -"]);
    assert_eq!(logged("minimal/deepeval-latest.json", &["action_id", "success"]), ["c0 -"]);
}

#[test]
fn deepeval_cases_with_no_name_are_known_by_their_question() {
    let ids = logged("deepeval/run.json", &["action_id"]);
    assert!(ids[0] == "passes" && ids[5] == ids[6] && ids[5].len() == 32, "{ids:?}");
    assert_eq!(logged("deepeval/run.json", &["epoch"]).concat(), "0000001");
}

#[test]
fn a_deepeval_run_must_have_ended_and_agree_with_its_totals() {
    let mut run = parsed("deepeval/run.json");
    run["testCases"].as_array_mut().unwrap().pop();
    refused("a.json", run.to_string(), "", &["holds 6 samples but states 7"]);
    run["testPassed"] = Value::Null;
    refused("a.json", run.to_string(), "", &["no totals yet"]);
}

#[test]
fn lm_eval_scores_need_a_reply_and_a_usable_label() {
    let columns = |metric| ["doc.q", "doc.expected", metric];
    assert_eq!(unexpected("lm-eval/choices.jsonl", 4, columns("acc")), [""; 0]);
    assert_eq!(unexpected("lm-eval/texts.jsonl", 3, columns("exact_match")), [""; 0]);
}
