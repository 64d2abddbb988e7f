//! Repeats and copies that could count as new cases.

use serde_json::{Value, json};

use super::table;
use crate::harness::*;
use crate::ordinary_files::counts;

#[test]
fn converting_keeps_copies_known_and_their_text_behind() {
    let sandbox = Sandbox::new();
    let row = |id| json!({"action_id": id, "ground_truth": "correct", "verifier_verdict": "pass", "case": {"text": format!("secret {}", id % 2)}});
    sandbox.write("a.json", (0..200).map(row).collect::<Value>().to_string());
    sandbox.run("backtest a.json --ct 2").exits(0);
    sandbox.run("backtest a.json --ct 2 --column input=case").exits(2);
    let columns =
        sandbox.json("import a.json --column input=case --out a.parquet", 0)["columns"].take();
    assert_eq!(columns, json!(["action_id", "ground_truth", "verifier_verdict", "input_sha256"]));
    sandbox.run("backtest a.parquet --ct 2").exits(2);
}

#[test]
fn a_column_that_may_hold_clusters_has_to_be_used_or_ruled_out() {
    for name in ["metadata.cluster", "cluster_x", "ClusterName", "task_cluster"] {
        let sandbox = Sandbox::new();
        sandbox.put("a", &with_column(backtest_set(400, 0), name, |at| (at / 20).to_string()));
        sandbox.run("backtest a.parquet --ct 2").exits(3).says(&format!("--column cluster={name}"));
        sandbox.run(&format!("backtest a.parquet --ct 2 --column cluster={name}")).exits(2);
        sandbox.run(&format!("backtest a.parquet --ct 2 --column cluster= --by {name}")).exits(0);
    }
}

#[test]
fn a_file_that_another_program_saved_again_adds_no_cases() {
    let sandbox = Sandbox::new();
    let file = |name: &str, id: &str, epoch| {
        sandbox.write(
            name,
            format!("action_id,epoch,ground_truth,verifier_verdict\n{id},{epoch},wrong,fail\n"),
        )
    };
    for (kept, changed, said) in [
        ("007", "7", "saved in two ways"),
        ("1234567890123456789", "1234567890123450000", "saved in two ways"),
        ("1.10", "1.1", "saved in two ways"),
        ("Z\u{fc}rich", "Z\u{c3}\u{bc}rich", "saved in two ways"),
        ("2027-03-01", "1803859200000", "known to be a time"),
    ] {
        file("a.csv", kept, 1).run("import a.csv --out a.parquet").exits(0);
        file("b.csv", changed, 2).run("import b.csv --out b.parquet").exits(0);
        for files in ["a.csv b.csv", "a.parquet b.parquet"] {
            sandbox.run(&format!("backtest {files} --ct 2")).exits(3).says(said);
        }
        sandbox.write("labels.csv", format!("action_id,human\n{changed},wrong\n"));
        let joined = "backtest a.csv --ct 2 --labels labels.csv --column ground_truth=human --allow-unused-labels";
        sandbox.run(joined).exits(3).says(said);
    }

    file("a.csv", "1.23457E+18", 1).run("backtest a.csv --ct 2").exits(3).says("not an exact id");
    for name in ["a", "b"] {
        sandbox.write(&format!("{name}.csv"), format!("action_id,epoch,ground_truth,verifier_verdict\n1.1,{name},wrong,fail\n1.10,{name},wrong,fail\n"));
    }
    assert_eq!(counts(&sandbox, "a.csv b.csv --ct 2"), [4, 0, 0]);

    let utf8 = file("a.csv", "Z\u{fc}rich", 1).read("a.csv");
    sandbox.write("b.csv", utf8.chars().map(|c| c as u8).collect::<Vec<_>>());
    sandbox
        .run("backtest a.csv b.csv --ct 2 --encoding windows-1252")
        .exits(3)
        .says("`Z\u{fc}rich` is repeated");

    sandbox.write("a.csv", "action_id,ground_truth,score\n1,wrong,0.1\n");
    sandbox.run("import a.csv --lower-is-better --out a.parquet").exits(0);
    sandbox
        .run("backtest a.parquet --ct 2 --threshold 0.5")
        .exits(3)
        .says("add `--lower-is-better`");
    assert_eq!(counts(&sandbox, "a.parquet --ct 2 --threshold 0.5 --lower-is-better"), [1, 1, 0]);
}

#[test]
fn epochs_that_share_no_id_are_refused() {
    let sandbox = Sandbox::new();
    let set = with_column(backtest_set(400, 0), "epoch", |at| (at % 4).to_string());
    sandbox.put("a", &with_column(set, "question", |at| (at / 4).to_string()));
    sandbox.run("backtest a.parquet --ct 2").exits(3).says("no `action_id` is in two");
    sandbox.run("backtest a.parquet --ct 2 --column action_id=question").exits(2);
    sandbox.run("backtest a.parquet --ct 2 --column epoch=").exits(0);
}

#[test]
fn an_input_is_the_same_as_json_as_python_prints_it_and_as_a_digest() {
    let sandbox = Sandbox::new();
    let (header, input) = (
        "action_id,ground_truth,verifier_verdict,input,input_sha256",
        json!({"q": "it's \"x\"", "ok": true}),
    );
    let digest = laas_evalset::input_digest(&input).hex();
    let printed = r#""{'ok': True, 'q': 'it\'s ""x""', 'no': None}""#;
    sandbox.write("a.csv", format!("{header}\n1,wrong,fail,{printed},\n2,wrong,fail,,{digest}\n"));
    sandbox.run("import a.csv --out a.parquet").exits(0);
    let columns = &sandbox.json("import a.parquet", 0)["columns"];
    assert_eq!(
        columns.as_array().unwrap().last().unwrap()["values"],
        json!([[format!("{digest:.60}…"), 2]])
    );
}

#[test]
fn inputs_that_repeat_under_another_name_have_to_be_used_or_ruled_out() {
    let sandbox = Sandbox::new();
    for name in ["input_x", "case.inputs", "prompt", "userPrompt", "question_text"] {
        let columns = format!("ground_truth,verifier_verdict,input_tokens,{name}");
        let rows = |distinct: usize| {
            table(&columns, |at| format!("wrong,fail,{},q{}", at % 9, at % distinct))
        };
        sandbox.write("a.csv", rows(1000)).run("backtest a.csv --ct 2").exits(0);
        sandbox.write("a.csv", rows(50)).run("backtest a.csv --ct 2").exits(3).says(name);
        sandbox.run(&format!("backtest a.csv --ct 2 --column input={name}")).exits(2);
        sandbox.run("backtest a.csv --ct 2 --column input=").exits(0);
    }
}

#[test]
fn repeats_under_new_ids_are_noticed_by_their_number_case_or_messages() {
    let sandbox = Sandbox::new();
    for (name, column) in [("repetition", "epoch"), ("case_id", "cluster"), ("messages", "input")] {
        let row = |at| format!("wrong,fail,c{}", at % 80);
        sandbox.write("a.csv", super::table(&format!("ground_truth,verifier_verdict,{name}"), row));
        sandbox.run("backtest a.csv --ct 2").exits(3).says(&format!("--column {column}={name}"));
        sandbox.run(&format!("backtest a.csv --ct 2 --column {column}=")).exits(0);
    }
}
