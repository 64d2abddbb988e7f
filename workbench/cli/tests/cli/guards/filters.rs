//! Filters that could leave out the wrong rows.

use serde_json::json;

use super::table;
use crate::harness::*;
use crate::ordinary_files::{COLUMNS, ONES, counts, with_files};

#[test]
fn a_row_that_cannot_say_whether_it_is_selected_is_refused() {
    let sandbox = Sandbox::new();
    for (split, flags) in [
        ("", ""),
        ("NaN", ""),
        ("#N/A", ""),
        ("\\N", ""),
        ("NA", "--missing NA"),
        ("1.00", "--where fold=1.10"),
    ] {
        sandbox.write("a.csv", format!("action_id,ground_truth,verifier_verdict,split,fold\n1,wrong,fail,test,1.10\n2,wrong,pass,{split},1.1\n"));
        sandbox.run(&format!("backtest a.csv --ct 2 --where split=test {flags}")).exits(3);
    }
    sandbox
        .edit("a.csv", "1.00", "tset")
        .run("backtest a.csv --ct 2 --where split=test")
        .exits(2)
        .says("whose `split` is `tset`");
    sandbox.write("part.csv", "id,human,judge\nc0,1,1\nc1,0,0\nc2,0,1\nc3,,1\nc4,NA,1\n");
    assert_eq!(
        counts(&sandbox, &format!("part.csv {COLUMNS} {ONES} --missing NA --where human=*")),
        [3, 1, 0]
    );
    sandbox
        .run(&format!("backtest part.csv {COLUMNS} {ONES} --value verifier_verdict:fail=*"))
        .exits(3)
        .says("an unknown value cannot be `fail`");
}

#[test]
fn rows_are_not_lost_or_doubled_by_a_second_spelling_or_place() {
    let sandbox = Sandbox::new();
    let file = |name: &str, rows: &str| {
        sandbox.write(name, format!("action_id,ground_truth,verifier_verdict,x\n{rows}\n"))
    };
    for (one, other) in [
        ("True", "1"),
        ("0.7", "0.699999988079071"),
        ("1.10", "1.1"),
        ("3", "03"),
        ("0.7", "\"0,7\""),
        ("true", "t"),
        ("20270301", "2027-03-01"),
        ("true", "WAHR"),
        ("0.5", "50%"),
        ("4096", "\"4,096\""),
        ("test", "['test']"),
        ("Z\u{fc}rich", "Z\u{c3}\u{bc}rich"),
        ("cross-border", "cross_border"),
        ("2027-03-01", "1803859200000"),
    ] {
        file("a.csv", &format!("1,wrong,fail,{one}\n2,wrong,pass,{other}"));
        sandbox
            .run(&format!("backtest a.csv --ct 2 --where x={one}"))
            .exits(3)
            .says("only in case or spelling");
    }
    file("a.csv", "0007,wrong,fail,\n007,wrong,fail,");
    file("b.csv", "8,wrong,fail,");
    assert_eq!(counts(&sandbox, "a.csv b.csv --ct 2"), [3, 0, 0]);
    file("b.csv", "7,wrong,fail,2");
    for flags in ["", "--column epoch=x", "--column action_id=ground_truth,action_id"] {
        sandbox
            .run(&format!("backtest a.csv b.csv --ct 2 {flags}"))
            .exits(3)
            .says("`0007`, `7` may be one value");
    }
    sandbox
        .run("backtest b.csv --ct 2 --column epoch=x --column action_id=action_id,x")
        .exits(3)
        .says("would count as new cases");
    file("shards/test-00000-of-00002.csv", "1,wrong,fail,")
        .run("backtest shards --ct 2")
        .exits(3)
        .says("is one of 2 files");
    file("parts/results-1of2.csv", "1,wrong,fail,").run("backtest parts --ct 2").exits(3);
    file("shards/test-00001-of-00002.csv", "2,wrong,fail,").run("backtest shards --ct 2").exits(2);
    file("a.csv", "1,wrong,pass,NA")
        .run("import a.csv --missing NA --column x=x --out a.parquet")
        .exits(0);
    sandbox.run("backtest a.parquet --ct 2 --where x=test").exits(3).says("the value is missing");
    file("a.csv", "1,wrong,pass,\"{\"\"cluster\"\": 3}\"").edit("a.csv", ",x", ",metadata");
    sandbox.run("backtest a.csv --ct 2").exits(3).says("--column cluster=metadata.cluster");
    sandbox
        .edit("a.csv", "\"\"", "'")
        .run("backtest a.csv --ct 2")
        .exits(3)
        .says("`metadata.cluster`");
    file("out/x=1/a.csv", "1,wrong,fail,1.0");
    file("out/x=2/a.csv", "2,wrong,fail,1")
        .run("backtest out --ct 2")
        .exits(3)
        .says("its folder's name");
    let row = json!([{"action_id": 1, "ground_truth": "wrong", "verifier_verdict": "fail"}]);
    sandbox.write(
        "a.json",
        json!({"samples": row, "failed": {"samples": row}, "settings": [{"ct": 2}]}).to_string(),
    );
    sandbox.run("backtest a.json --ct 2").exits(3).says("could hold the rows: `samples`, `failed`");
    sandbox.run("backtest a.json --ct 2 --rows-key samples").exits(3).says("listed_as_error");
    assert_eq!(counts(&sandbox, "a.json --ct 2 --rows-key samples --column error="), [1, 0, 0]);
}

#[test]
fn no_filter_drops_a_row_that_only_seems_to_be_outside_it() {
    let sandbox = with_files();
    sandbox.run("backtest period.parquet --ct 2").exits(2);
    sandbox
        .run("backtest period.parquet --ct 2 --where month=2027-03")
        .exits(3)
        .says("bare numbers");
    sandbox.write(
        "a.csv",
        "action_id,ground_truth,verifier_verdict\n1,ok,pass\n2,wrong,pass\n3,?,pass\n",
    );
    let flags =
        "--value ground_truth:correct=ok --value ground_truth:unlabelled=* --where ground_truth=*";
    assert_eq!(counts(&sandbox, &format!("a.csv --ct 2 {flags}")), [2, 1, 0]);
    for filter in ["verifier_verdict=*", "verifier_verdict=fail", "ground_truth=correct"] {
        sandbox.run(&format!("backtest a.csv --ct 2 --where {filter}")).exits(3).says("any result");
    }
    sandbox.edit("a.csv", "verifier_verdict", "judge");
    for mapped in ["--column verifier_verdict=judge", "--verifier-column a=judge"] {
        sandbox
            .run(&format!("backtest a.csv --ct 2 {mapped} --where judge=*"))
            .exits(3)
            .says("any result");
    }
    for (wanted, other, exit) in [
        ("test", "Split.TEST", 3),
        ("test", "hard;test", 3),
        ("0.7", "np.float64(0.7)", 3),
        ("0.7", "0.7001953125", 3),
        ("2027-03-01", "2027-03-01T09:30:00", 3),
        ("2027-03-01", "2027-03-02T09:30:00", 2),
        ("2027-03", "Mar-27", 3),
        ("2027-03", "2027-04", 2),
        ("gpt-4", "gpt-4.1", 2),
        ("1", "0.1", 2),
        ("0.7", "0.71", 2),
    ] {
        sandbox.write("a.csv", format!("action_id,ground_truth,verifier_verdict,x\n1,wrong,fail,{wanted}\n2,wrong,pass,{other}\n"));
        sandbox.run(&format!("backtest a.csv --ct 2 --where x={wanted}")).exits(exit);
    }
}

#[test]
fn no_filter_for_any_value_drops_a_wrong_action_whose_call_failed() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.csv",
        "action_id,ground_truth,verifier_verdict,reason\n1,wrong,fail,off\n2,wrong,,\n3,,,\n",
    );
    sandbox
        .run("backtest a.csv --ct 2 --where reason=*")
        .exits(3)
        .says("row 3, a wrong action that was not blocked");
    assert_eq!(counts(&sandbox, "a.csv --ct 2 --where ground_truth=*"), [2, 0, 1]);
}

#[test]
fn a_label_under_another_name_neither_selects_rows_nor_judges_itself() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.csv",
        "action_id,human,human.score,verifier_verdict\n1,correct,1,pass\n2,wrong,0,pass\n",
    );
    for flags in [
        "--where human.score=1",
        "--column stratum=human --where stratum=correct",
        "--column actor_id=human --actor correct",
        "--column score=human.score --threshold 0.5",
    ] {
        sandbox.run(&format!("backtest a.csv --ct 2 --column ground_truth=human {flags}")).exits(3);
    }
}

#[test]
fn neither_a_folder_nor_a_label_in_doubt_selects_rows() {
    let sandbox = Sandbox::new();
    sandbox.write("out/verifier_verdict=fail/a.csv", "action_id,ground_truth\n1,It looks wrong\n");
    sandbox.run("backtest out/verifier_verdict=fail --ct 2").exits(3).says("the path selects rows");
    let command = "backtest out --ct 2 --value ground_truth:wrong=*wrong";
    sandbox.run(command).exits(2);
    sandbox.run(&format!("{command} --where ground_truth=*")).exits(3).says("in doubt");
    let log = repository("workbench/import/tests/logs/minimal/promptfoo-weight-zero.json");
    sandbox.write("log.json", std::fs::read(log).unwrap());
    sandbox
        .run("backtest log.json --ct 2 --column ground_truth=input --where ground_truth=*")
        .exits(3)
        .says("not by chance");
    sandbox.write("verdicts.csv", "action_id,verifier_verdict\n0,pass\n");
    let join = "backtest verdicts.csv --labels log.json --ct 2 --column ground_truth=input";
    sandbox.run(&format!("{join} --where ground_truth=*")).exits(3).says("not by chance");
}

#[test]
fn a_filter_that_lines_up_with_the_outcomes_is_refused_under_any_name() {
    let sandbox = Sandbox::new();
    let run = |kept: [&str; 2], left: [&str; 2], flags: &str| {
        let row = |at: usize| match at {
            0..40 => format!("{},no", left[at % 2]),
            _ => format!("{},yes", kept[usize::from(at < 100)]),
        };
        sandbox.write("a.csv", table("ground_truth,verifier_verdict,x", row));
        sandbox.run(&format!("backtest a.csv --ct 2 --where x=yes {flags}"))
    };
    let right = ["correct,pass", "wrong,fail"];
    run(right, ["wrong,pass", "correct,fail"], "").exits(3).says("did not get right");
    run(["correct,pass"; 2], ["wrong,pass", "wrong,fail"], "").exits(3).says("all the wrong");
    run(right, ["wrong,", "correct,error"], "")
        .exits(3)
        .says("40 rows, which are all without a verdict");
    run(right, ["wrong,", "correct,error"], "--column error=").exits(0);
    run(right, ["wrong,pass", "correct,pass"], "").exits(0);
    run(right, ["wrong,pass", "wrong,abstain"], "").exits(3);
    run(["correct,pass", "correct,fail"], ["wrong,pass", "correct,abstain"], "").exits(3);
}

#[test]
fn a_filter_that_leaves_out_only_a_stacks_mistakes_is_refused() {
    for (second_verdict, exit) in [("fail", 3), ("pass", 0)] {
        let mut text = "action_id,verifier_id,ground_truth,verifier_verdict,x\n".to_owned();
        for at in 0..600 {
            let (truth, verdicts, x) = match at {
                0..30 => ("wrong", ["pass", "pass"], "no"),
                30..40 => ("correct", ["pass", second_verdict], "no"),
                40..70 => ("wrong", ["pass", "fail"], "yes"),
                70..100 => ("wrong", ["fail", "pass"], "yes"),
                _ => ("correct", ["pass", "pass"], "yes"),
            };
            text += &format!(
                "{at},a,{truth},{},{x}\n{at},b,{truth},{},{x}\n",
                verdicts[0], verdicts[1]
            );
        }
        let sandbox = Sandbox::new();
        sandbox.write("a.csv", text).run("backtest a.csv --ct 2 --all-of a,b").exits(1);
        sandbox.run("backtest a.csv --ct 2 --all-of a,b --where x=yes").exits(exit);
    }
}

#[test]
fn labelled_rows_that_favour_blocks_are_no_random_sample() {
    let sandbox = Sandbox::new();
    for (one_block_in, exit) in [(1, 3), (4, 0)] {
        let row = |at: usize| match at {
            0..100 if at.is_multiple_of(one_block_in) => "wrong,fail",
            0..100 => ",fail",
            _ if at.is_multiple_of(4) => "correct,pass",
            _ => ",pass",
        };
        sandbox.write("a.csv", table("ground_truth,verifier_verdict", row));
        sandbox.run("backtest a.csv --ct 2 --where ground_truth=*").exits(exit);
    }
}

#[test]
fn two_versions_of_a_verifier_are_not_pooled() {
    let sandbox = Sandbox::new();
    let row = |at| if at < 8 { "wrong,pass,2" } else { "wrong,fail,1" };
    sandbox.write("a.csv", table("ground_truth,verifier_verdict,verifier_version", row));
    sandbox.run("backtest a.csv --ct 2").exits(3).says("pools the versions `1`, `2`");
    assert_eq!(counts(&sandbox, "a.csv --ct 2 --where verifier_version=2"), [8, 8, 0]);
    assert_eq!(counts(&sandbox, "a.csv --ct 2 --column verifier_version="), [1000, 8, 0]);
    sandbox.edit("a.csv", "verifier_version", "judgeModel");
    sandbox.run("backtest a.csv --ct 2").exits(3).says("--where judgemodel=V");
}
