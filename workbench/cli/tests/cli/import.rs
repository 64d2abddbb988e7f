//! Other people's layouts, through the flags and `laas import`.

use serde_json::json;

use crate::harness::{PLAN, Sandbox, shared};

const THEIRS: &str =
    "Id;Human label;Judge;Risk\n1;yes;ok;0,1\n2;no;ok;0,5\n3;no;bad;0,9\n4;no;NA;NA\n5;;bad;0,7\n";
const TRUTH: &str = "--column action_id=id --column ground_truth=human_label --missing NA \
                     --value ground_truth:correct=yes --value ground_truth:wrong=no";
const VERDICT: &str = "--value verifier_verdict:pass=ok --value verifier_verdict:fail=bad";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("theirs.csv", THEIRS);
    sandbox
}

#[test]
fn a_mapped_file_and_its_parquet_give_the_same_counts() {
    let (sandbox, flags) =
        (sandbox(), format!("{TRUTH} --column verifier_verdict=judge {VERDICT}"));
    sandbox
        .run("import theirs.csv")
        .exits(0)
        .says("no (3), yes (1)")
        .says("verifier_verdict = \"Judge\"");
    let account = sandbox.json(&format!("import theirs.csv {flags} --out ours.parquet"), 0);
    assert_eq!(
        ["rows", "kept", "unlabelled", "unreadable"].map(|kind| &account[kind]),
        [5, 3, 1, 1]
    );
    for data in [format!("theirs.csv {flags}"), "ours.parquet".to_owned()] {
        let result = sandbox.result(&format!("backtest {data} --ct 2"), 2);
        assert_eq!(
            ["n", "wrong", "escapes", "unresolved"].map(|count| &result[count]),
            [5, 3, 1, 1]
        );
    }
}

#[test]
fn the_flags_in_a_label_error_can_be_pasted() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.csv",
        "action_id,ground_truth,verifier_verdict\na,wrong,true\nb,wrong,false\nc,wrong,true\n",
    );
    let error = sandbox.run("backtest a.csv --ct 2").exits(3).err;
    let flags = error.split('`').find(|part| part.starts_with("--value")).unwrap();
    assert_eq!(sandbox.result(&format!("backtest a.csv --ct 2 {flags}"), 2)["escapes"], 2);
}

#[test]
fn verifier_columns_are_scores_under_a_threshold() {
    let sandbox = sandbox();
    let escapes = |flags: &str| {
        sandbox.result(&format!("backtest theirs.csv --ct 2 {TRUTH} {flags}"), 2)["escapes"].clone()
    };
    assert_eq!(escapes(&format!("--verifier-column judge=Judge {VERDICT}")), 1);
    assert_eq!(escapes("--verifier-column risk=Risk --threshold 0.5"), 2);
    assert_eq!(escapes("--verifier-column risk=Risk --threshold 0.5 --lower-is-better"), 1);
    assert_eq!(escapes("--column score=Risk --threshold -1 --lower-is-better"), 0);
}

#[test]
fn flags_override_the_file_but_not_each_other() {
    let sandbox = sandbox();
    sandbox.write("m.toml", "threshold = 0.9\ncolumns = { Score = 'Id' }");
    let command = format!("backtest theirs.csv --ct 2 {TRUTH} --mapping m.toml");
    assert_eq!(sandbox.result(&command, 2)["escapes"], 3);
    assert_eq!(sandbox.result(&format!("{command} --column score=risk"), 2)["escapes"], 1);
    sandbox.run(&format!("{command} --column score=risk --column score=id")).exits(3).says("twice");
    sandbox.run(&format!("{command} --labels-on id")).exits(3).says("--labels FILE");
}

#[test]
fn tuning_takes_its_direction_from_the_mapping() {
    let sandbox = Sandbox::new();
    sandbox.run("init").exits(0);
    let row = |id| format!("{id},{}\n", if id < 100 { "wrong,0.9" } else { "correct,0.1" });
    sandbox.write(
        "s.csv",
        format!("action_id,ground_truth,score\n{}", (0..400).map(row).collect::<String>()),
    );
    let result = sandbox.result("tune s.csv --ct 2 --lower-is-better", 0);
    assert_eq!([&result["lower_is_better"], &result["threshold"]], [&json!(true), &json!(0.1)]);
}

#[test]
fn evidence_from_a_labels_file_in_another_folder_is_recomputed() {
    let sandbox = Sandbox::ready();
    let column = |header: &str, wrong: &str, correct: &str| {
        let row = |id| format!("{id},{}\n", if id < 100 { wrong } else { correct });
        format!("{header}\n{}", (0..1000).map(row).collect::<String>())
    };
    sandbox.write("runs/r.csv", column("action_id,verifier_verdict", "fail", "pass"));
    sandbox.write("gold/l.csv", column("action_id,ground_truth", "wrong", "correct"));
    let section = "data = 'runs/r.csv'\nmapping.labels.file = 'gold/l.csv'";
    sandbox.write("plan.toml", PLAN.replace("data = \"backtest.parquet\"", section)).qualify(0);

    sandbox.run("evidence verify --recompute").exits(0);
    let given =
        "evidence verify --recompute --data runs/r.csv gold/l.csv hard.parquet negative.parquet";
    sandbox.run(given).exits(0);
    sandbox.edit("gold/l.csv", "\n999,correct", "\n999,wrong").run(given).exits(2);
}

#[test]
#[ignore = "reads the outside test data"]
fn two_lm_eval_runs_are_joined_on_their_questions() {
    let log = |run| shared(&format!("harness/lm-eval/samples_sums_mc_run{run}.jsonl"));
    let expected = std::fs::read(shared("harness/expected.json")).unwrap();
    let expected: serde_json::Value = serde_json::from_slice(&expected).unwrap();
    let wrong = |run| {
        let rows = expected[format!("lm-eval/samples_sums_mc_run{run}.jsonl")].as_array().unwrap();
        rows.iter().map(|row| row["acc"] == 0.0)
    };
    let flags = "--labels-on action_id,doc_hash \
                 --column ground_truth=results.acc --column verifier_truth=labels.acc \
                 --value ground_truth:correct=1 --value ground_truth:wrong=0 \
                 --value verifier_truth:correct=1 --value verifier_truth:wrong=0";
    let run =
        Sandbox::new().run(&format!("independence {} --labels {} {flags} --json", log(1), log(2)));
    let table = &run.json()["results"][0]["table"];
    let count = |pair| wrong(1).zip(wrong(2)).filter(|&found| found == pair).count();
    assert_eq!(table["both_wrong"], count((true, true)));
    assert_eq!(table["actor_only_wrong"], count((true, false)));
    assert_eq!(table["verifier_only_wrong"], count((false, true)));
}
