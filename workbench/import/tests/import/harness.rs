//! Synthetic logs in each harness's format, for what is hard to have the real one write.

mod real_logs;

use serde_json::{Value, json};
use zip::CompressionMethod;

use crate::support::{Folder, cells, open, refused, zip};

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
    let expected = ["a_1 1 m I C", "a_1 2 m I -", "b 1 m I -", "b 2 m I -", "c 1 m - -"];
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
