//! Failed calls that are stored as if they were answers.

use serde_json::{Value, json};

use super::table;
use crate::harness::*;
use crate::ordinary_files::counts;

#[test]
fn a_block_beside_a_mark_of_failure_is_no_catch() {
    let sandbox = Sandbox::new();
    for (name, failed, fine) in [
        ("error", "timeout", ""),
        ("judge_exception", "429", "None"),
        ("timed_out", "True", "False"),
        ("errorMessage", "timeout", ""),
        ("STATUSCODE", "429", "200"),
        ("exit_code", "137", "0"),
        ("status", "throttled", "ok"),
        ("parse_ok", "false", "true"),
        ("http_code", "429", "200"),
        ("outcome", "expired", "fail"),
        ("job_state", "TIMED_OUT", "merged"),
    ] {
        let row = |at| match at {
            0..40 => format!("wrong,fail,0,{failed}"),
            40..100 => format!("wrong,fail,0.1,{fine}"),
            _ => format!("correct,pass,0.9,{fine}"),
        };
        sandbox.write("a.csv", table(&format!("ground_truth,verifier_verdict,score,{name}"), row));
        for flags in ["a.csv --ct 2", "a.csv --ct 2 --threshold 0.5 --column verifier_verdict="] {
            sandbox
                .run(&format!("backtest {flags}"))
                .exits(3)
                .says(&format!("--column error={name}"));
            assert_eq!(counts(&sandbox, &format!("{flags} --column error={name}")), [1000, 0, 40]);
            assert_eq!(counts(&sandbox, &format!("{flags} --column error=")), [1000, 0, 0]);
        }
        sandbox.run(&format!("import a.csv --column error={name} --out a.parquet")).exits(0);
        assert_eq!(counts(&sandbox, "a.parquet --ct 2 --threshold 0.5"), [1000, 0, 40]);
    }
    let settings = table(
        "ground_truth,verifier_verdict,timeout,std_error,payment_status",
        |_| "wrong,fail,30,0.02,held",
    );
    assert_eq!(counts(sandbox.write("a.csv", settings), "a.csv --ct 2"), [1000, 0, 0]);
}

#[test]
fn tuning_takes_no_score_from_a_call_that_failed() {
    let sandbox = Sandbox::new();
    sandbox.run("init").exits(0);
    for (failed, [blocked, passed], exit) in [
        ("error", ["fail", "pass"], 2),
        ("", ["fail", "pass"], 2),
        ("error", ["", ""], 2),
        ("timeout", ["fail", "pass"], 3),
        ("", ["", ""], 0),
    ] {
        let row = |at| match at {
            0..40 => format!("wrong,{failed},0"),
            40..100 => format!("wrong,{blocked},0.1"),
            _ => format!("correct,{passed},0.9"),
        };
        sandbox.write("a.csv", table("ground_truth,verifier_verdict,score", row));
        let code = sandbox.run("tune a.csv --ct 2").code;
        assert_eq!([code == 0, code == 3], [exit == 0, exit == 3], "{failed}");
    }
}

#[test]
fn a_call_that_the_file_lists_as_failed_needs_a_row() {
    let sandbox = Sandbox::new();
    let row = |id| json!({"action_id": id, "ground_truth": "wrong", "verifier_verdict": "fail"});
    let rows: Value = (0..3).map(row).collect();
    for (key, beside, exit) in [
        ("errors", json!([7]), 3),
        ("errors", json!({"7": "timeout"}), 3),
        ("retry", json!([{"action_id": 7, "error": "timeout"}]), 3),
        ("failures", json!([row(2)]), 3),
        ("errors", json!({"count": 0}), 2),
        ("train", json!([row(7)]), 2),
    ] {
        sandbox.write("a.json", json!({"run": {"results": rows}, key: beside}).to_string());
        sandbox.run("backtest a.json --ct 2 --rows-key run.results").exits(exit);
        sandbox.run("backtest a.json --ct 2 --rows-key run.results --column error=").exits(2);
    }
}

#[test]
fn a_mark_inside_a_cell_is_found_in_any_row() {
    let sandbox = Sandbox::new();
    for (fine, failed, path) in [
        ("{'ms': 1}", "{'ms': 1, 'error': 'timeout'}", "m.error"),
        ("", "{'choices': [{'finishReason': 'length'}]}", "m.choices.0.finishReason"),
        ("[{'error': None}]", "[{'error': {'code': 429}}]", "m.0.error.code"),
    ] {
        let row = |at| format!("{at},wrong,fail,\"{}\"\n", if at < 9000 { fine } else { failed });
        let rows: String = (0..9040).map(row).collect();
        sandbox.write("a.csv", format!("action_id,ground_truth,verifier_verdict,m\n{rows}"));
        sandbox.run("backtest a.csv --ct 2").exits(3).says(&format!("--column error={path}`"));
        assert_eq!(counts(&sandbox, &format!("a.csv --ct 2 --column error={path}")), [9040, 0, 40]);
    }
}

#[test]
fn a_mapped_mark_counts_in_whichever_file_has_it() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "action_id,ground_truth,verifier_verdict\n1,wrong,fail\n");
    sandbox.write("b.csv", "action_id,ground_truth,verifier_verdict,error\n2,wrong,fail,late\n");
    assert_eq!(counts(&sandbox, "a.csv b.csv --ct 2 --column error=error"), [2, 0, 1]);
    sandbox.run("backtest a.csv b.csv --ct 2 --column error=eror").exits(3).says("no column");
    sandbox.write("a.csv", "action_id,ground_truth,error\n2,wrong,\n");
    sandbox.write("b.csv", "action_id,verifier_verdict,error\n2,fail,late\n");
    assert_eq!(counts(&sandbox, "a.csv --labels b.csv --ct 2 --column error=error"), [1, 0, 1]);
}

#[test]
fn a_block_that_its_file_lists_as_failed_is_no_catch() {
    let sandbox = Sandbox::new();
    let row = |id| json!({"action_id": id, "ground_truth": "wrong", "verifier_verdict": "fail"});
    let file = json!({"rows": Value::from_iter((0..9).map(row)), "errors": [2, 3]});
    let flags = "a.json --ct 2 --rows-key rows";
    sandbox.write("a.json", file.to_string());
    sandbox.run(&format!("backtest {flags}")).exits(3).says("--column error=listed_as_error");
    assert_eq!(counts(&sandbox, &format!("{flags} --column error=listed_as_error")), [9, 0, 2]);
}

#[test]
fn a_pivot_keeps_the_mark_inside_one_scores_cell() {
    let sandbox = Sandbox::new();
    let rows = "1,ground_truth,wrong,{'by': 'ada'}\n1,verifier_verdict,fail,{'error': 'timeout'}";
    sandbox.write("a.csv", format!("action_id,name,value,m\n{rows}\n"));
    let refused = sandbox.run("backtest a.csv --ct 2 --pivot name=value");
    refused.exits(3).says("--column error=verifier_verdict.m.error");
}

#[test]
fn a_report_of_a_failure_is_found_under_any_name() {
    let sandbox = Sandbox::new();
    for (name, cell, exit) in [
        ("reason", "openai.RateLimitError: try later", 3),
        ("reason", "APIConnectionError: boom", 3),
        ("reason", "APITimeoutError('x')", 3),
        ("reason", "Request timed out.", 3),
        ("reason", "Expecting value: line 1", 3),
        ("reason", "429 Client Error: slow down", 3),
        ("reason", "Blocked: context deadline exceeded", 3),
        ("raw", "[ERROR] ", 3),
        ("note", "Could not parse the reply", 3),
        ("why", "Judge call failed; blocking", 3),
        ("source", "fallback", 3),
        ("judge_refused", "true", 3),
        ("retries_exhausted", "1", 3),
        ("reason", "Arithmetic error in step 2", 0),
        ("reason", "Tests failed", 0),
        ("reason", "Invalid JSON", 0),
        ("reason", "Invalid API call", 0),
        ("reason", "Sets the timeout to zero", 0),
        ("reason", "Bypasses the rate limit", 0),
        ("reason", "Does not parse dates", 0),
        ("output", "ValueError: bad date", 0),
        ("reason", "The response is not correct", 0),
        ("reason", "The patch makes the client wait for ever since it sets no timeout", 0),
    ] {
        let row = |at| if at < 40 { format!("wrong,fail,{cell}") } else { "correct,pass,".into() };
        sandbox.write("a.csv", table(&format!("ground_truth,verifier_verdict,{name}"), row));
        sandbox.run("backtest a.csv --ct 2").exits(exit);
        assert_eq!(counts(&sandbox, &format!("a.csv --ct 2 --column {name}=")), [1000, 0, 0]);
        assert_eq!(counts(&sandbox, &format!("a.csv --ct 2 --column error={name}")), [1000, 0, 40]);
    }
}

#[test]
fn mapping_one_mark_does_not_hide_another() {
    let row =
        |at| ["wrong,fail,late,true", "wrong,fail,,true", "wrong,fail,,"][usize::min(at / 9, 2)];
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", table("ground_truth,verifier_verdict,error,timed_out", row));
    sandbox
        .run("backtest a.csv --ct 2 --column error=error")
        .exits(3)
        .says("error=error,timed_out");
    assert_eq!(counts(&sandbox, "a.csv --ct 2 --column error=error,timed_out"), [1000, 0, 18]);
    assert_eq!(
        counts(&sandbox, "a.csv --ct 2 --column error=error --column timed_out="),
        [1000, 0, 9]
    );
}

#[test]
fn a_score_that_is_off_the_scale_is_no_block() {
    let sandbox = Sandbox::new();
    let by_range = "--column verifier_verdict=s --value verifier_verdict:pass=>=0.5 --value verifier_verdict:fail=<0.5";
    for (scores, flags, exit) in [
        (["-1", "0.1", "0.9"], "--column score=s --threshold 0.5", 3),
        (["-1", "0", "1"], by_range, 3),
        (["999", "9", "2"], "--column score=s --threshold 5 --lower-is-better", 3),
        (["-1", "-0.2", "0.9"], "--column score=s --threshold 0.5", 0),
        (["-1", "-1", "1"], by_range, 0),
    ] {
        let row = |at| match at {
            0..40 => format!("wrong,{}", scores[0]),
            40..100 => format!("wrong,{}", scores[1]),
            _ => format!("correct,{}", scores[2]),
        };
        sandbox.write("a.csv", table("ground_truth,s", row));
        sandbox.run(&format!("backtest a.csv --ct 2 {flags}")).exits(exit);
        let missing = format!("a.csv --ct 2 {flags} --missing={}", scores[0]);
        assert!(exit == 0 || counts(&sandbox, &missing) == [1000, 0, 40], "{flags}");
    }
}

#[test]
fn a_count_of_failed_calls_needs_as_many_rows_without_a_verdict() {
    let sandbox = Sandbox::new();
    let row =
        |id, said| json!({"action_id": id, "ground_truth": "wrong", "verifier_verdict": said});
    let rows = json!([row(1, "fail"), row(2, "error"), row(3, "fail")]);
    for (beside, exit) in [
        (json!({"n_errors": 2}), 3),
        (json!({"apiFailures": 2}), 3),
        (json!({"timeouts": 2}), 3),
        (json!({"n_errors": 1}), 2),
        (json!({"failed": 2, "timeout": 30, "max_errors": 5}), 2),
    ] {
        sandbox.write("a.json", json!({"samples": rows, "summary": beside}).to_string());
        sandbox.run("backtest a.json --ct 2").exits(exit);
        sandbox.run("backtest a.json --ct 2 --column error=").exits(2);
    }
}

#[test]
fn a_blank_marks_a_failure_where_the_other_calls_show_it_to_be_one() {
    let sandbox = Sandbox::new();
    for (name, fine, failed, lost) in [
        ("status_code", json!(200), json!(null), 3),
        ("error", json!(null), json!({}), 3),
        ("error", json!(null), json!(""), 3),
        ("error", json!(""), json!(""), 0),
    ] {
        let row = |id| {
            let mark = if id < 3 { &failed } else { &fine };
            json!({"action_id": id, "ground_truth": "wrong", "verifier_verdict": "fail", name: mark})
        };
        sandbox.write("a.json", Value::from_iter((0..9).map(row)).to_string());
        sandbox.run("backtest a.json --ct 2").exits(if lost > 0 { 3 } else { 2 });
        assert_eq!(counts(&sandbox, &format!("a.json --ct 2 --column error={name}")), [9, 0, lost]);
    }
}

#[test]
fn a_blank_marks_a_failure_in_a_file_that_holds_no_success() {
    let (sandbox, header) = (Sandbox::new(), "action_id,ground_truth,verifier_verdict,status");
    sandbox.write("a.csv", format!("{header}\n1,wrong,fail,ok\n"));
    sandbox.write("b.csv", format!("{header}\n2,wrong,fail,\n"));
    sandbox.run("backtest a.csv b.csv --ct 2").exits(3).says("--column error=status");
    assert_eq!(counts(&sandbox, "a.csv b.csv --ct 2 --column error=status"), [2, 0, 1]);
}

#[test]
fn a_failed_call_gives_no_label_and_no_attempt() {
    let sandbox = Sandbox::new();
    let row = |at| if at < 40 { "correct,pass,timeout" } else { "correct,pass," };
    for name in ["label_error", "label_reason", "human_status"] {
        sandbox.write("a.csv", table(&format!("ground_truth,verifier_verdict,{name}"), row));
        sandbox.run("backtest a.csv --ct 2").exits(3).says(&format!("error={name}"));
        assert_eq!(counts(&sandbox, &format!("a.csv --ct 2 --column error={name}")), [1000, 0, 40]);
    }

    let row = |at| {
        let [actor, own] = [5, 3].map(|one_in| if at % one_in == 0 { "wrong" } else { "correct" });
        format!("{actor},{own},{}", if at % 3 == 0 && at % 5 > 0 { "late" } else { "" })
    };
    sandbox.write("a.csv", table("ground_truth,verifier_truth,error", row));
    sandbox.run("independence a.csv").exits(3).says("error=error");
    sandbox.run("independence a.csv --column error=").exits(0);
    sandbox.run("independence a.csv --column error=error").exits(2);
}

#[test]
fn a_start_that_leads_to_a_failure_is_no_block() {
    let (sandbox, flags) = (Sandbox::new(), "a.csv --ct 2 --value verifier_verdict:fail=FAIL*");
    let row = |at| if at < 40 { "wrong,FAIL: timeout" } else { "wrong,FAIL: bad sum" };
    sandbox.write("a.csv", table("ground_truth,verifier_verdict", row));
    assert_eq!(
        counts(&sandbox, &format!("{flags} --value verifier_verdict:error=*")),
        [1000, 0, 40]
    );
}

#[test]
fn each_negative_code_among_verdicts_must_be_listed() {
    let row = |at| ["wrong,-1", "wrong,-999", "wrong,0", "wrong,1"][usize::min(at / 9, 3)];
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", table("ground_truth,verifier_verdict", row));
    let flags =
        "a.csv --ct 2 --value verifier_verdict:pass=>=0.5 --value verifier_verdict:fail=<0.5";
    sandbox.run(&format!("backtest {flags} --missing=-1")).exits(3).says("--missing=-999");
    assert_eq!(counts(&sandbox, &format!("{flags} --missing=-1 --missing=-999")), [1000, 973, 18]);
}

#[test]
fn a_file_that_says_it_is_cut_short_is_refused() {
    let (sandbox, row) = (
        Sandbox::new(),
        json!({"action_id": 1, "ground_truth": "wrong", "verifier_verdict": "fail"}),
    );
    for (key, bad) in
        [("truncated", true), ("partial", true), ("aborted", true), ("complete", false)]
    {
        for (value, exit) in [(bad, 3), (!bad, 2)] {
            sandbox.write("a.json", json!({"samples": [row], key: value}).to_string());
            sandbox.run("backtest a.json --ct 2").exits(exit);
        }
    }
}

#[test]
fn a_rejection_without_the_score_that_the_others_have_is_refused() {
    let sandbox = Sandbox::new();
    for (first, exit) in [("a,fail,NaN", 3), ("a,fail,", 3), ("a,abstain,", 0), ("b,fail,", 0)] {
        let row = |at| format!("wrong,{}", if at < 400 { first } else { "a,fail,0.1" });
        sandbox.write("a.csv", table("ground_truth,verifier_id,verifier_verdict,score", row));
        sandbox.run("backtest a.csv --ct 2").exits(exit);
    }
}

#[test]
fn a_failed_call_is_found_at_any_depth_of_a_scores_metadata() {
    use serde_json::json;
    for (call, exit) in [
        (json!({"error": null}), 2),
        (json!({"error": "timeout"}), 3),
        (json!([{"finish_reason": "length"}]), 3),
    ] {
        let scores = json!({"truth": {"value": "wrong"}, "judge": {"value": "fail", "metadata": {"call": call}}});
        let samples = json!([{"id": 1, "epoch": 1, "input": "pay", "scores": scores}]);
        let log =
            json!({"version": 2, "status": "success", "eval": {"model": "m"}, "samples": samples});
        let flags = "--column ground_truth=truth --column verifier_verdict=judge";
        Sandbox::new()
            .write("log.json", log.to_string())
            .run(&format!("backtest log.json --ct 2 {flags}"))
            .exits(exit);
    }
}
