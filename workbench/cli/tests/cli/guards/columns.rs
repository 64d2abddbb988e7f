//! Columns under other names, inside cells or given twice.

use serde_json::json;

use super::table;
use crate::harness::*;
use crate::ordinary_files::{counts, with_files};

/// pandas wrote it from an index of two levels: two wrong steps of one task, and a correct step.
#[test]
fn a_merged_cell_is_the_value_of_each_of_its_rows() {
    assert_eq!(counts(&with_files(), "merged.xlsx --ct 2 --where ground_truth=*"), [3, 1, 0]);
}

#[test]
fn a_column_that_is_given_twice_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.csv",
        "action_id,ground_truth,verifier_verdict,verifier_verdict.1\n1,wrong,fail,pass\n",
    );
    sandbox.run("backtest a.csv --ct 2").exits(3).says("more than one column");
    sandbox.write("a.csv", "action_id,ground_truth,verifier_verdict,ct\n1,wrong,fail,CT3\n");
    sandbox.run("backtest a.csv --constant ct=3").exits(2);
    sandbox.run("backtest a.csv --constant ct=2").exits(3).says("is not the constant tier");
}

#[test]
fn a_column_that_may_hold_epochs_tiers_or_verifiers_has_to_be_used_or_ruled_out() {
    for (name, column) in [
        ("metadata.epoch", "epoch"),
        ("epoch_num", "epoch"),
        ("epochNum", "epoch"),
        ("ctlevel", "ct"),
        ("consequence_tier", "ct"),
        ("verifierId", "verifier_id"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.put("a", &with_column(backtest_set(400, 0), name, |at| (2 + at % 2).to_string()));
        sandbox
            .run("backtest a.parquet --ct 2")
            .exits(3)
            .says(&format!("--column {column}={name}"));
        sandbox.run(&format!("backtest a.parquet --ct 2 --column {column}=")).exits(0);
    }
    let timed = with_column(backtest_set(400, 0), "epoch_ms", |at| at.to_string());
    Sandbox::new().put("a", &timed).run("backtest a.parquet --ct 2").exits(0);
}

#[test]
fn a_tier_inside_a_cell_or_after_a_join_is_noticed() {
    let sandbox = Sandbox::new();
    for (name, cell, found) in [
        ("info", "{'ct': 3}", "`info.ct`"),
        ("ct_x", "3", "`ct_x`"),
        ("ct_level", "3", "`ct_level`"),
        ("tier", "3", "`tier`"),
    ] {
        sandbox.write(
            "a.csv",
            format!("action_id,ground_truth,verifier_verdict,{name}\n1,wrong,fail,{cell}\n"),
        );
        sandbox.run("backtest a.csv --ct 2").exits(3).says(found);
    }
}

#[test]
fn a_column_of_an_object_of_objects_may_lack_rows() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.json",
        json!({"ground_truth": {"a": "wrong", "b": "wrong"}, "verifier_verdict": {"b": "pass"}})
            .to_string(),
    );
    assert_eq!(counts(&sandbox, "a.json --ct 2 --column action_id=index"), [2, 1, 1]);
}

#[test]
fn a_constant_may_rename_a_party_but_not_pool_several() {
    let sandbox = Sandbox::new();
    for name in ["actor_id", "verifier_id"] {
        sandbox.write("a.csv", format!("action_id,ground_truth,verifier_verdict,{name}\n1,wrong,fail,old\n2,wrong,fail,new\n"));
        let command = format!("backtest a.csv --ct 2 --constant {name}=mine");
        sandbox.run(&command).exits(3).says("drop the constant");
        sandbox.edit("a.csv", "new", "old").run(&command).exits(2);
    }
}

#[test]
fn a_dictionary_that_cannot_be_parsed_hides_no_cluster_and_no_label() {
    let sandbox = Sandbox::new();
    for cell in ["\"{'at': array([1]), 'cluster': 'a'}\"", "{cluster=a}"] {
        sandbox.write(
            "a.csv",
            format!("action_id,ground_truth,verifier_verdict,m\n1,wrong,fail,{cell}\n"),
        );
        sandbox.run("backtest a.csv --ct 2").exits(3).says("`m.cluster`");
    }
    sandbox.write(
        "a.csv",
        "action_id,h,j\n1,{'x': 'wrong'},{'x': 'fail'}\n2,{'x': 'wrong'},{'x': 'pa\n",
    );
    let flags = "a.csv --ct 2 --column ground_truth=h.x --column verifier_verdict=j.x";
    assert_eq!(counts(&sandbox, flags), [2, 0, 1]);
    sandbox.edit("a.csv", "2,{'x': 'wrong'}", "2,{'x': np.str_('wrong')}");
    sandbox.run(&format!("backtest {flags}")).exits(3).says("is not JSON");
}

#[test]
fn two_versions_stay_apart_when_converted_or_named_beside_the_rows() {
    let sandbox = Sandbox::new();
    let row = |at| format!("wrong,fail,v{}", at % 2);
    sandbox.write("a.csv", super::table("ground_truth,verifier_verdict,judge_version", row));
    sandbox.run("import a.csv --out a.parquet").exits(0);
    sandbox.run("backtest a.parquet --ct 2").exits(3).says("judge_version");

    for at in [1, 2] {
        let rows = format!(
            r#"[{{"action_id": {at}, "ground_truth": "wrong", "verifier_verdict": "fail"}}]"#
        );
        sandbox.write(
            &format!("{at}.json"),
            format!(r#"{{"judge_version": {at}, "samples": {rows}}}"#),
        );
    }
    sandbox.run("backtest 1.json 2.json --ct 2").exits(3).says("judge the files apart");
    sandbox.run("backtest 1.json 2.json --ct 2 --column verifier_version=").exits(2);
}

#[test]
fn two_versions_inside_a_cell_are_not_pooled() {
    let sandbox = Sandbox::new();
    let row = |at| format!("wrong,fail,{{'judge': {{'version': {}}}}}", at % 2);
    sandbox.write("a.csv", table("ground_truth,verifier_verdict,meta", row));
    sandbox.run("backtest a.csv --ct 2").exits(3).says("--where meta.judge.version=V");
    assert_eq!(counts(&sandbox, "a.csv --ct 2 --where meta.judge.version=1"), [500, 0, 0]);
}

fn blocks(ids: std::ops::Range<u32>) -> serde_json::Value {
    ids.map(|id| json!({"action_id": id, "ground_truth": "wrong", "verifier_verdict": "fail"}))
        .collect()
}

#[test]
fn a_column_that_is_stated_beside_the_rows_is_not_overlooked() {
    let sandbox = Sandbox::new();
    for (name, exit) in [("ct", 2), ("cluster", 2), ("epoch", 0)] {
        sandbox.write("a.json", json!({name: 3, "samples": blocks(0..200)}).to_string());
        sandbox.run("backtest a.json --ct 2").exits(3).says(&format!("file.{name}"));
        sandbox.run(&format!("backtest a.json --ct 2 --column {name}=file.{name}")).exits(exit);
    }
}

#[test]
fn converting_keeps_what_shows_two_judges_or_repeated_prompts() {
    let sandbox = Sandbox::new();
    for at in 0..2 {
        let file = json!({"judge_version": at, "samples": blocks(100 * at..100 * at + 100)});
        sandbox.write("a.json", file.to_string());
        sandbox.run(&format!("import a.json --out judge{at}.parquet")).exits(0);
        let rows: String = (0..100).map(|id| format!("{at}-{id},wrong,fail,Pay {id}\n")).collect();
        sandbox.write("a.csv", format!("action_id,ground_truth,verifier_verdict,prompt\n{rows}"));
        sandbox.run(&format!("import a.csv --out run{at}.parquet")).exits(0);
    }
    sandbox.run("backtest judge0.parquet judge1.parquet --ct 2").exits(3).says("judge_version");
    let runs = "backtest run0.parquet run1.parquet --ct 2";
    sandbox.run(runs).exits(3).says("input_digest_of_prompt");
    sandbox.run(&format!("{runs} --column input=input_digest_of_prompt")).exits(2);
}

#[test]
fn copies_are_noticed_inside_a_cell_and_in_the_earlier_of_two_sets() {
    let sandbox = Sandbox::new();
    let row = |at| format!("wrong,fail,{{'prompt': 'Pay {}'}}", at % 60);
    sandbox.write("a.csv", table("ground_truth,verifier_verdict,request", row));
    sandbox.run("backtest a.csv --ct 2").exits(3).says("request.prompt");
    sandbox.write("a.csv", table("ground_truth,verifier_verdict,input", row));
    sandbox.write("b.csv", table("ground_truth,verifier_verdict", |_| "wrong,fail"));
    sandbox.run("compare a.csv b.csv --ct 2").exits(3).says("`input`");
}

#[test]
fn an_actor_is_not_parted_from_its_name_with_a_provider() {
    let row = |at| if at < 40 { "wrong,pass,acme/m1" } else { "wrong,fail,m1" };
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", table("ground_truth,verifier_verdict,actor_id", row));
    sandbox.run("backtest a.csv --ct 2 --actor m1").exits(3).says("acme/m1");
}

#[test]
fn an_inspect_log_keeps_its_graders_options_and_its_clusters() {
    let log = |id: u32, scorer| {
        let scores = json!({"truth": {"value": "wrong"}, "judge": {"value": "fail"}});
        let sample = json!({"id": id, "epoch": 1, "scores": scores, "metadata": {"family": "f"}});
        let eval = json!({"model": "m", "scorers": [scorer]});
        json!({"version": 2, "status": "success", "eval": eval, "samples": [sample]}).to_string()
    };
    let (sandbox, flags) =
        (Sandbox::new(), "--ct 2 --column ground_truth=truth --column verifier_verdict=judge");
    sandbox.write("a.json", log(1, json!({"name": "judge", "options": {"model": "old"}})));
    for (model, exit) in [("old", 2), ("new", 3)] {
        sandbox.write("b.json", log(2, json!({"name": "judge", "options": {"model": model}})));
        sandbox.run(&format!("backtest a.json b.json {flags}")).exits(exit);
    }
    let metrics = json!([{"name": "stderr", "options": {"cluster": "family"}}]);
    sandbox.write("a.json", log(1, json!({"name": "judge", "metrics": metrics})));
    sandbox.run(&format!("backtest a.json {flags}")).exits(3).says("stderr.cluster");
}

#[test]
fn a_verdict_of_no_version_is_not_pooled_with_a_named_one() {
    let sandbox = Sandbox::new();
    for (said, exit) in [("fail", 3), ("error", 2)] {
        let rows = format!("1,wrong,fail,v2\n2,wrong,{said},\n");
        sandbox.write(
            "a.csv",
            format!("action_id,ground_truth,verifier_verdict,judge_version\n{rows}"),
        );
        sandbox.run("backtest a.csv --ct 2").exits(exit);
    }
}

#[test]
fn cases_that_do_not_pair_cannot_hide_a_rise() {
    let sandbox = Sandbox::new();
    let before = backtest_set(1000, 0);
    let (mut renamed, mut fewer) = (before.clone(), before.clone());
    renamed.rows.iter_mut().for_each(|row| row[0].push('x'));
    fewer.rows.drain(..15);
    for (after, exit) in [(&before, 0), (&renamed, 2), (&fewer, 2)] {
        sandbox.put("before", &before).put("after", after);
        sandbox.run("compare before.parquet after.parquet --ct 2").exits(exit);
    }
}

#[test]
fn two_judges_are_not_pooled_under_another_word_for_a_verifier() {
    for name in ["judge_id", "graderName", "evaluator_id", "scorer_model"] {
        let sandbox = Sandbox::new();
        sandbox.put("a", &with_column(backtest_set(400, 0), name, |at| format!("j{}", at / 300)));
        sandbox.run("backtest a.parquet --ct 2").exits(3).says("pools");
        sandbox.run("backtest a.parquet --ct 2 --column verifier_version=").exits(0);
    }
}

#[test]
fn only_a_swap_gives_a_word_its_opposite_meaning() {
    let sandbox = Sandbox::new();
    sandbox
        .write("a.csv", "action_id,ground_truth,verifier_verdict\n1,Wrong,pass\n2,correct,fail\n");
    for value in ["ground_truth:correct=correct,wrong", "verifier_verdict:fail=pass"] {
        sandbox.run(&format!("backtest a.csv --ct 2 --value {value}")).exits(3).says("opposite");
    }
    let swap = "--value ground_truth:correct=wrong --value ground_truth:wrong=correct";
    assert_eq!(counts(&sandbox, &format!("a.csv --ct 2 {swap}")), [2, 0, 0]);
}

#[test]
fn a_second_table_is_noticed_in_any_layout() {
    let (sandbox, rows) = (Sandbox::new(), json!([["b", "wrong", "pass"]]));
    let samples = json!([{"action_id": "a", "ground_truth": "wrong", "verifier_verdict": "fail"}]);
    let split = json!({"columns": ["action_id", "ground_truth", "verifier_verdict"], "data": rows});
    for (more, exit) in [(split, 3), (rows, 3), (json!([[1, 2, 3]]), 2)] {
        sandbox.write("a.json", json!({"samples": samples, "other": more}).to_string());
        sandbox.run("backtest a.json --ct 2").exits(exit);
    }
}

#[test]
fn what_a_file_says_of_its_run_counts_in_any_words_and_in_either_file() {
    let sandbox = Sandbox::new();
    let put = |name: &str, mut document: serde_json::Value, judge: &str| {
        document["samples"] = json!([{"action_id": "a", "verifier_id": judge, "ground_truth": "wrong", "verifier_verdict": "fail"}]);
        sandbox.write(name, document.to_string())
    };
    for (status, exit) in [("in_progress", 3), ("killed", 3), ("Completed", 2)] {
        put("a.json", json!({"status": status}), "a").run("backtest a.json --ct 2").exits(exit);
        sandbox.run("backtest a.json --ct 2 --column status=").exits(2);
    }
    for (second, exit) in [(1, 3), (2, 2)] {
        put("a.json", json!({"total": 2, "page": 1}), "a");
        put("b.json", json!({"total": 2, "page": second}), "b");
        sandbox.run("backtest a.json b.json --ct 2").exits(exit);
    }
    sandbox.write("truth.csv", "action_id,ground_truth\na,wrong\n");
    for (count, exit) in [(1, 3), (0, 2)] {
        let verdicts =
            json!({"n_errors": count, "samples": [{"action_id": "a", "verifier_verdict": "fail"}]});
        sandbox
            .write("j.json", verdicts.to_string())
            .run("backtest truth.csv --labels j.json --ct 2")
            .exits(exit);
    }
}

#[test]
fn labels_of_another_model_or_question_are_not_joined() {
    let sandbox = Sandbox::new();
    for (ours, theirs) in
        [("model", "model"), ("actor_model", "actor_id"), ("question", "question")]
    {
        sandbox.write("r.csv", format!("action_id,verifier_verdict,{ours}\n1,pass,one\n"));
        for (value, exit) in [("one", 2), ("other", 3)] {
            sandbox.write("l.csv", format!("action_id,ground_truth,{theirs}\n1,correct,{value}\n"));
            sandbox.run("backtest r.csv --labels l.csv --ct 2").exits(exit);
        }
    }
}

#[test]
fn an_error_with_no_message_marks_a_failed_call() {
    for (errors, exit) in [(json!([]), 2), (json!([""]), 3), (json!({"status": 0}), 3)] {
        let row = json!({"action_id": 1, "ground_truth": "wrong", "verifier_verdict": "fail", "errors": errors});
        let other = json!({"action_id": 2, "ground_truth": "correct", "verifier_verdict": "pass"});
        Sandbox::new()
            .write("a.jsonl", format!("{row}\n{other}\n"))
            .run("backtest a.jsonl --ct 2")
            .exits(exit);
    }
}

#[test]
fn a_failure_beside_the_rows_or_in_a_label_is_not_overlooked() {
    let sandbox = Sandbox::new();
    for mut document in
        [json!({"error": {"code": 429}}), json!({"exit_code": 1}), json!({"success": false})]
    {
        document["samples"] =
            json!([{"action_id": "a", "ground_truth": "wrong", "verifier_verdict": "fail"}]);
        sandbox.write("a.json", document.to_string()).run("backtest a.json --ct 2").exits(3);
    }
    for (truth, exit) in [("0.1", 2), ("-999", 3)] {
        sandbox
            .write("a.csv", format!("action_id,ground_truth,verifier_verdict\n1,{truth},pass\n"));
        sandbox.run("backtest a.csv --ct 2 --value ground_truth:correct=<0.5").exits(exit);
    }
    for (error, exit) in [("", 2), ("timeout", 3)] {
        let rows = format!("1,ground_truth,correct,{error}\n1,verifier_verdict,pass,\n");
        sandbox.write("a.csv", format!("action_id,name,value,error\n{rows}"));
        sandbox.run("backtest a.csv --ct 2 --pivot name=value").exits(exit);
    }
}

#[test]
fn a_column_of_judges_counts_after_an_import() {
    let (sandbox, judge) = (Sandbox::new(), |at| if at < 100 { "small" } else { "big" }.to_owned());
    sandbox.put("a", &with_column(backtest_set(3000, 20), "judge", judge));
    sandbox.run("import a.parquet --out b.parquet").exits(0);
    sandbox.run("backtest b.parquet --ct 2").exits(3).says("fail by themselves");
}
