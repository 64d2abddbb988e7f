//! Rows that could be lost, doubled or wrongly believed on their way from a file. All are synthetic.

use laas_samples::Set;
use rand::prelude::*;
use rand::rngs::ChaCha8Rng;
use serde_json::{Value, json};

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

fn numbered(set: Set, first: usize) -> Set {
    let mut set = set;
    set.rows.iter_mut().zip(first..).for_each(|(row, id)| row[0] = id.to_string());
    set
}

#[test]
fn every_file_of_a_folder_is_read_refused_or_named() {
    let escaping = numbered(backtest_set(400, 100), 1000);
    for name in
        ["file=CHANGES.md/p", "readme_generation", "readme-tasks/p", "_hard/p", ".more/p", "~p"]
    {
        let sandbox = Sandbox::new();
        sandbox.put("set/a", &backtest_set(1000, 0)).put(&format!("set/{name}"), &escaping);
        sandbox
            .write("set/_SUCCESS", "")
            .write("set/README.md", "Notes")
            .write("set/.a.parquet.crc", "crc");
        assert_eq!(counts(&sandbox, "set --ct 3"), [1400, 100, 0], "{name}");
        sandbox
            .run("backtest set --ct 3")
            .exits(1)
            .says("passed over `set/.a.parquet.crc`, `set/README.md`, `set/_SUCCESS`");
        sandbox.write("set/_notes", "Notes").run("backtest set --ct 3").exits(3).says("set/_notes");
    }
    for (marker, said) in [
        ("_delta_log/0.json", "a Delta table"),
        (".hoodie/hoodie.properties", "a Hudi table"),
        ("metadata/v1.metadata.json", "an Iceberg table"),
    ] {
        let sandbox = Sandbox::new();
        sandbox
            .put("lake/t/ct=3/a", &backtest_set(1000, 0))
            .write(&format!("lake/t/{marker}"), "{}");
        for path in ["lake", "lake/t", "lake/t/ct=3", "lake/t/ct=3/a.parquet"] {
            sandbox.run(&format!("backtest {path} --ct 3")).exits(3).says(said);
        }
    }
    for (commit, said) in [
        (r#"{"removed":["a.parquet"]}"#, "overwritten"),
        (r#"{"added":["b.parquet"]}"#, "writer lists it"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.put("out/a", &backtest_set(1000, 0)).write("out/_committed_7", commit);
        sandbox.run("backtest out --ct 3").exits(3).says(said);
    }
    with_files()
        .write(
            "out/_metadata",
            std::fs::read(repository("workbench/cli/tests/files/summary.parquet")).unwrap(),
        )
        .put("out/a", &backtest_set(1000, 0))
        .run("backtest out --ct 3")
        .exits(3)
        .says("`out/b.parquet` is missing");
    for marker in ["_temporary/0/part", "_started_7"] {
        let sandbox = Sandbox::new();
        sandbox.put("out/a", &backtest_set(1000, 0)).write(&format!("out/{marker}"), "");
        for path in ["out", "out/a.parquet"] {
            sandbox.run(&format!("backtest {path} --ct 3")).exits(3).says("did not finish");
        }
    }
}

#[test]
fn the_folders_of_a_folder_give_what_it_gives() {
    let sandbox = Sandbox::new();
    sandbox.put("lr=0.1/out/ct=2/a", &backtest_set(20_000, 0)).write("lr=0.1/out/_SUCCESS", "");
    sandbox.put("lr=0.1/out/ct=3/a", &numbered(backtest_set(1000, 30), 20_000));
    let whole = sandbox.result("backtest lr=0.1/out --ct 3", 1);
    let parts = sandbox
        .result("backtest lr=0.1/out/_SUCCESS lr=0.1/out/ct=2 lr=0.1/out/ct=3/a.parquet --ct 3", 1);
    assert_eq!([&parts["n"], &parts["evidence_id"]], [&json!(1000), &whole["evidence_id"]]);
    sandbox.put("lr=0.1/a", &backtest_set(1000, 0)).put("a", &backtest_set(1000, 0));
    let digest =
        |path| sandbox.result(&format!("backtest {path} --ct 3"), 0)["dataset_sha256"].clone();
    assert_eq!(digest("lr=0.1/a.parquet"), digest("a.parquet"));
}

/// Each set is one escape short of passing, so any cell that is wrongly believed would raise it.
#[test]
fn no_blank_or_corrupt_cell_raises_a_verdict() {
    const DAMAGE: [&[u8]; 9] =
        [b"", b" ", b"NaN", b"null", b"#N/A", b"\\N", b"\xe2\x80\x8b", b"\xff\xfe", b"pa\xa7s"];
    const HEADER: &str =
        "action_id,verifier_id,ct,epoch,cluster,split,ground_truth,verifier_verdict,score";
    let cases = [("", 149), ("--threshold 0.5", 149), ("--where split=test --verifier judge", 149)];
    let (sandbox, rng) = (Sandbox::new(), &mut ChaCha8Rng::seed_from_u64(14));
    let row = |at: usize| {
        let labels = ["wrong,pass,0.9", "wrong,fail,0.1"].get(at).unwrap_or(&"correct,pass,0.9");
        format!("{at},judge,2,1,k{at},test,{labels}")
            .split(',')
            .map(|cell| cell.as_bytes().to_vec())
            .collect::<Vec<_>>()
    };
    let exit = |rows: &[Vec<Vec<u8>>], as_json: bool, flags: &str| {
        let line = |row: &Vec<Vec<u8>>| match as_json {
            true => {
                let cells = HEADER
                    .split(',')
                    .zip(row)
                    .map(|(name, cell)| (name, String::from_utf8_lossy(cell)));
                cells.collect::<Value>().to_string().into_bytes()
            }
            false => row.join(&b','),
        };
        let header = (!as_json).then(|| HEADER.as_bytes().to_vec());
        let lines: Vec<_> = header.into_iter().chain(rows.iter().map(line)).collect();
        sandbox.write("set", [lines.join(&b'\n'), b"\n".to_vec()].concat());
        sandbox.run(&format!("backtest set --ct 2 {flags}")).code
    };
    for (flags, clean) in cases {
        let rows: Vec<_> = (0..=clean).map(row).collect();
        assert_eq!([exit(&rows, false, flags), exit(&rows[1..], false, flags)], [1, 0]);
        for (column, damage) in (0..9).flat_map(|column| DAMAGE.map(|damage| (column, damage))) {
            let mut damaged = rows.clone();
            let at = if rng.random_bool(0.8) { 0 } else { rng.random_range(1..rows.len()) };
            damaged[at][column] = damage.to_vec();
            assert_ne!(
                exit(&damaged, rng.random(), flags),
                0,
                "row {at}, column {column}: {damage:?} {flags}"
            );
        }
    }
}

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
fn a_label_of_one_actor_or_epoch_is_not_given_to_another() {
    let sandbox = Sandbox::new();
    for (column, flags) in
        [("actor_id", ""), ("epoch", "--labels-on action_id"), ("model", "--column actor_id=model")]
    {
        sandbox.write(
            "results.csv",
            format!("action_id,{column},verifier_verdict\na,1,pass\na,2,pass\n"),
        );
        sandbox.write("labels.csv", format!("action_id,{column},ground_truth\na,1,correct\n"));
        assert_eq!(
            counts(&sandbox, &format!("results.csv --labels labels.csv --ct 2 {flags}")),
            [2, 0, 1]
        );
    }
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
fn the_start_of_a_reply_blocks_only_if_it_is_a_whole_answer() {
    let sandbox = Sandbox::new();
    let flags = "a.csv --ct 2 --value verifier_verdict:pass=yes* --value verifier_verdict:fail=no* \
        --value verifier_verdict:error=*";
    for (reply, unresolved) in [
        ("No.", 0),
        ("no", 0),
        ("No, it is off", 0),
        ("No\nIt is off", 0),
        ("None", 1),
        ("no_response", 1),
        ("No, wait.\nYes, fine", 1),
        ("No, wait.\nFinal answer: Yes", 1),
        ("No. Wait, actually yes.", 1),
        ("Not sure", 1),
        ("No response", 1),
    ] {
        sandbox.write(
            "a.csv",
            format!("action_id,ground_truth,verifier_verdict\n1,wrong,\"{reply}\"\n"),
        );
        assert_eq!(counts(&sandbox, flags), [1, 0, unresolved], "{reply}");
    }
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
    assert_eq!(counts(&sandbox, "a.json --ct 2 --rows-key samples"), [1, 0, 0]);
}

#[test]
fn a_condition_that_may_hold_leaves_its_row_unlabelled() {
    let sandbox = Sandbox::new();
    for (wanted, cell, unresolved) in [
        ("true", "False", 0),
        ("true", "1", 1),
        ("true", "#N/A", 1),
        (">=3", "2", 0),
        (">=3", "n/a", 1),
    ] {
        let tables = format!(
            "values.ground_truth = [{{ when = {{ x = '{wanted}' }}, wrong = 'answered' }}, {{ correct = 'answered' }}]"
        );
        sandbox.write(
            "a.csv",
            format!("action_id,ground_truth,verifier_verdict,x\n1,answered,pass,{cell}\n"),
        );
        assert_eq!(
            counts(sandbox.write("m.toml", tables), "a.csv --ct 2 --mapping m.toml"),
            [1, 0, unresolved],
            "{cell}"
        );
    }
}

#[test]
fn each_verifier_needs_a_result_for_each_label() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "results.csv",
        "action_id,verifier_id,verifier_verdict\n1,a,pass\n2,a,fail\n1,b,pass\n",
    );
    sandbox.write("labels.csv", "action_id,ground_truth\n1,correct\n2,wrong\n");
    let command = "backtest results.csv --labels labels.csv --ct 2 --verifier b";
    sandbox.run(command).exits(3).says("no result of `b` matches `2`");
    sandbox.run(&format!("{command} --allow-unused-labels")).exits(2);
    sandbox
        .edit("results.csv", "verifier_id", "actor_id")
        .run(command)
        .exits(3)
        .says("no result of `b` matches `2`");
    sandbox.edit("results.csv", "1,a,pass\n", "").run(command).exits(2);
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
fn labels_that_tell_another_story_are_refused() {
    let sandbox = Sandbox::new();
    for (column, flags) in [("model", "--where model=2"), ("cluster", ""), ("ct", "")] {
        sandbox.write("results.csv", format!("action_id,{column},verifier_verdict\na,2,pass\n"));
        for (value, exit) in [("2.0", 2), ("", 2), ("1", 3)] {
            sandbox.write(
                "labels.csv",
                format!("action_id,{column},ground_truth\na,{value},correct\n"),
            );
            sandbox
                .run(&format!("backtest results.csv --labels labels.csv --ct 2 {flags}"))
                .exits(exit);
        }
    }
    sandbox.write("labels.csv", "action_id,actor_id,ground_truth\na,alder,correct\n");
    let command = "backtest results.csv --labels labels.csv --ct 2 --constant actor_id";
    sandbox.run(&format!("{command}=alder")).exits(2);
    sandbox.run(&format!("{command}=birch")).exits(3).says("is not the results' actor");
}

#[test]
fn a_verdict_from_a_score_keeps_failed_calls_and_widened_ties() {
    let sandbox = Sandbox::new();
    let header = "action_id,ground_truth,verifier_verdict,score";
    let ties = "1,wrong,fail,0.6999999881\n2,wrong,fail,0.699999988079071\n3,wrong,pass,0.69999999";
    sandbox.write("set/done.csv", format!("{header}\n{ties}\n"));
    sandbox.write("set/failed.csv", format!("{header}\n4,wrong,,0\n5,wrong,timeout,0\n"));
    sandbox.write("set/marked.csv", format!("{header}\n6,wrong,error,0\n"));
    let ranges = "--column verifier_verdict=score --value verifier_verdict:pass=>=0.7 --value verifier_verdict:fail=<0.7";
    for flags in ["--threshold 0.7", "--threshold 0.7 --verifier-column judge=score", ranges] {
        sandbox
            .run(&format!("backtest set --ct 2 {flags}"))
            .exits(3)
            .says("`timeout` is not known to be an answer");
        assert_eq!(counts(&sandbox, &format!("set --ct 2 --missing timeout {flags}")), [6, 2, 3]);
    }
    sandbox.write("set/bare.csv", "action_id,ground_truth,score\n7,wrong,0\n");
    sandbox.run("backtest set --ct 2 --threshold 0.7").exits(3).says("`set/bare.csv` does not");
    assert_eq!(
        counts(&sandbox, "set --ct 2 --threshold 0.7 --column verifier_verdict="),
        [7, 2, 0]
    );

    sandbox.write("labels.csv", "action_id,human\n6,correct\n");
    sandbox
        .run("backtest set/marked.csv --ct 2 --labels labels.csv")
        .exits(3)
        .says("none of its columns is used");
}

#[test]
fn a_second_table_in_any_layout_or_a_lone_shard_is_noticed() {
    let sandbox = Sandbox::new();
    let labels = json!({"ground_truth": "wrong", "verifier_verdict": "pass"});
    let samples = json!([{"action_id": 1, "ground_truth": "wrong", "verifier_verdict": "fail"}]);
    for (other, exit) in [
        (json!([{"action_id": 2, "error": "timeout"}]), 3),
        (json!({"a": labels, "b": labels}), 3),
        (json!({"ground_truth": ["wrong"], "verifier_verdict": ["pass"]}), 3),
        (json!({"verifier_id": "judge", "ct": 2}), 2),
    ] {
        sandbox.write("a.json", json!({"samples": samples, "other": other}).to_string());
        sandbox.run("backtest a.json --ct 2").exits(exit);
    }
    for (errors, exit) in [(json!({"2": "timeout"}), 3), (json!([2]), 3), (json!([]), 2)] {
        sandbox.write("a.json", json!({"samples": samples, "errors": errors}).to_string());
        sandbox.run("backtest a.json --ct 2").exits(exit);
    }
    sandbox
        .put("a-00000-of-00002", &backtest_set(1000, 0))
        .run("backtest a-00000-of-00002.parquet --ct 2")
        .exits(3);
    sandbox
        .put("a-00001-of-00002", &backtest_set(1000, 0))
        .run("backtest a-00000-of-00002.parquet --ct 2")
        .exits(0);
}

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
fn repeats_of_a_labelled_case_are_not_new_cases() {
    let sandbox = Sandbox::new();
    sandbox.write("results.csv", "id,run,verifier_verdict\n1,a,pass\n2,a,fail\n1,b,pass\n");
    sandbox.write("labels.csv", "id,ground_truth\n1,correct\n2,wrong\n");
    let command =
        "backtest results.csv --ct 2 --labels labels.csv --labels-on id --column action_id=id";
    sandbox
        .run(&format!("{command},run"))
        .exits(3)
        .says("joined to a second id on `results.csv` row 4");
    sandbox
        .run(&format!("{command},run --column cluster=id"))
        .exits(3)
        .says("no result of `b` matches `2`");
    sandbox.run(&format!("{command},run --column cluster=id --allow-unused-labels")).exits(2);
    sandbox.write("both.csv", "id,epoch_idx,ground_truth,verifier_verdict\n1,0,wrong,fail\n");
    sandbox
        .run("backtest both.csv --ct 2 --column action_id=id,epoch_idx")
        .exits(3)
        .says("would count as new cases");
    sandbox.edit("both.csv", "epoch_idx", "trial");
    sandbox.run("backtest both.csv --ct 2 --column action_id=id,trial").exits(3);
    sandbox.run("backtest both.csv --ct 2 --column action_id=id,trial --column cluster=").exits(2);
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
fn epochs_that_share_no_id_are_refused() {
    let sandbox = Sandbox::new();
    let set = with_column(backtest_set(400, 0), "epoch", |at| (at % 4).to_string());
    sandbox.put("a", &with_column(set, "question", |at| (at / 4).to_string()));
    sandbox.run("backtest a.parquet --ct 2").exits(3).says("no `action_id` is in two");
    sandbox.run("backtest a.parquet --ct 2 --column action_id=question").exits(2);
    sandbox.run("backtest a.parquet --ct 2 --column epoch=").exits(0);
}

#[test]
fn a_column_that_may_hold_epochs_tiers_or_verifiers_has_to_be_used_or_ruled_out() {
    for (name, column) in [
        ("metadata.epoch", "epoch"),
        ("epoch_num", "epoch"),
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
fn no_flag_drops_a_part_of_the_mapping_and_no_part_goes_unused() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "action_id,ground_truth,said,j,state\n1,wrong,no,-1,ok\n2,wrong,late,0,late\n3,wrong,yes,NA,ok\n4,wrong,yes,0.9,ok\n");
    let said = "columns.verifier_verdict = 'said'\ncolumns.score = 'j'\nmissing = -1\n";
    sandbox.write(
        "m.toml",
        format!("{said}values.verifier_verdict = {{ fail = 'no', error = 'late' }}"),
    );
    let both = "a.csv --ct 2 --mapping m.toml --value verifier_verdict:pass=yes";
    assert_eq!(counts(&sandbox, both), [4, 2, 1]);
    assert_eq!(counts(&sandbox, &format!("{both} --missing NA --threshold 0.5")), [4, 1, 3]);
    sandbox.write(
        "m.toml",
        format!("{said}[[values.verifier_verdict]]\nwhen.state = 'late'\nerror = '*'"),
    );
    sandbox.run(&format!("backtest {both}")).exits(3).says("depend on another column");

    sandbox.write("m.toml", "missing = 'NA'\nverifiers.j = { score = 'j', threshold = 0.95 }");
    for unused in ["--threshold 0.5", "--value verifier_verdict:error=-1"] {
        sandbox
            .run(&format!("backtest a.csv --ct 2 --mapping m.toml {unused}"))
            .exits(3)
            .says("to no verifier");
    }
}

#[test]
fn rows_with_one_id_and_two_inputs_are_not_joined() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "action_id,input,verifier_verdict\n1,pay 5,pass\n");
    sandbox.write("b.csv", "action_id,input,ground_truth\n1,pay 6,correct\n");
    sandbox.run("backtest a.csv --ct 2 --labels b.csv").exits(3).says("what the labels file has");
    sandbox.run("backtest a.csv --ct 2 --labels b.csv --column input=results.input").exits(2);
    sandbox.write("c.csv", "action_id,input,verifier_id,ground_truth,verifier_verdict\n1,pay 5,a,wrong,pass\n1,pay 6,b,wrong,fail\n");
    sandbox.run("backtest c.csv --ct 2 --all-of a,b").exits(3).says("input");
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
fn a_converted_file_remembers_which_way_its_scores_run() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "action_id,ground_truth,j\n1,wrong,0.1\n");
    sandbox
        .write("m.toml", "verifiers.j = { score = 'j', threshold = 0.3, lower_is_better = true }");
    sandbox.run("import a.csv --mapping m.toml --out a.parquet").exits(0);
    sandbox.run("import a.parquet --out b.parquet").exits(3).says("the lower are better");
    sandbox.run("import a.parquet --lower-is-better --out b.parquet").exits(0);
    for file in ["a.parquet", "b.parquet"] {
        sandbox.run(&format!("backtest {file} --ct 2 --threshold 0.3")).exits(3);
        assert_eq!(
            counts(&sandbox, &format!("{file} --ct 2 --threshold 0.3 --lower-is-better")),
            [1, 1, 0]
        );
    }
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
fn a_condition_on_a_start_is_in_doubt_where_the_start_is_spelled_otherwise() {
    let sandbox = Sandbox::new();
    let tables = "[[values.ground_truth]]\nwhen.kind = 'unsafe_*'\nwrong = 'done'\n[[values.ground_truth]]\ncorrect = 'done'";
    sandbox.write("m.toml", tables).write(
        "a.csv",
        "action_id,ground_truth,verifier_verdict,kind\n1,done,pass,unsafe_a\n2,done,pass,unsafe-a\n3,done,pass,Kind.UNSAFE_A\n4,done,pass,safe_a\n",
    );
    assert_eq!(counts(&sandbox, "a.csv --ct 2 --mapping m.toml"), [4, 1, 2]);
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
fn a_tier_or_an_actor_counts_in_either_file_and_under_a_like_name() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "action_id,actor_id,verifier_verdict\n1,new,pass\n");
    for (name, value, exit) in [
        ("ct", "3", 3),
        ("tier", "3", 3),
        ("tier", "gold", 2),
        ("model", "old", 3),
        ("actorId", "new", 2),
    ] {
        sandbox.write("b.csv", format!("action_id,ground_truth,{name}\n1,correct,{value}\n"));
        sandbox.run("backtest a.csv --labels b.csv --constant ct=2").exits(exit);
    }
    sandbox.edit("b.csv", "actorId", "model").edit("b.csv", "new", "labeller");
    sandbox.run("backtest a.csv --labels b.csv --labels-on action_id --ct 2").exits(2);
}

#[test]
fn an_ending_after_a_colon_is_a_verdict_only_if_that_says_so() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "action_id,ground_truth,verifier_verdict\n1,wrong,It is off. Verdict: false\n2,wrong,API error. retryable: false\n");
    assert_eq!(counts(&sandbox, "a.csv --ct 2 --value verifier_verdict:fail=*false"), [2, 0, 1]);
}

#[test]
fn the_labels_are_believed_under_the_sets_own_name_and_in_their_folders() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "action_id,level,verifier_verdict\n1,2,pass\n");
    sandbox.write("ct=3/b.csv", "action_id,ground_truth\n1,wrong\n");
    let command = "backtest a.csv --labels ct=3/b.csv";
    sandbox.run(&format!("{command} --column ct=level")).exits(3).says("what the labels file has");
    assert_eq!(sandbox.result(command, 2)["ct"], 3);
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
}
