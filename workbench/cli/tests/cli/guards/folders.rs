//! Folders, and files that are a part of something larger.

use laas_samples::Set;
use serde_json::json;

use crate::harness::*;
use crate::ordinary_files::{counts, with_files};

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

#[test]
fn one_page_of_an_export_is_not_the_set() {
    let sandbox = Sandbox::new();
    let page = |name: &str, id: u8, beside: &str| {
        let row = json!({"action_id": id, "ground_truth": "wrong", "verifier_verdict": "fail"});
        sandbox.write(name, format!(r#"{{"samples": [{row}], {beside}}}"#));
    };
    for (first, last) in [
        (r#""total": 2"#, r#""total": 2"#),
        (r#""meta": {"totalPages": 2}"#, r#""meta": {"totalPages": 2}"#),
        (r#""total": 2.0"#, r#""total": "2e0""#),
        (r#""total": {"value": 2}"#, r#""total": {"value": 2}"#),
        (r#""@odata.nextLink": "b""#, r#""@odata.context": "c""#),
        (r#""cursors": {"next": "b"}"#, r#""cursors": {"next": null, "prev": "a"}"#),
        (r#""LastEvaluatedKey": {"id": 1}"#, r#""Count": 1"#),
        (r#""current_page": 1, "last_page": 2"#, r#""current_page": 2, "last_page": 2"#),
        (r#""has_more": true"#, r#""has_more": false"#),
        (r#""count": 1, "next_cursor": "b""#, r#""count": 1, "next_cursor": null"#),
    ] {
        page("set/1.json", 1, first);
        page("set/2.json", 2, last);
        sandbox.run("backtest set/1.json --ct 2").exits(3).says("only some of the rows");
        assert_eq!(counts(&sandbox, "set --ct 2"), [2, 0, 0]);
    }
    for (first, last) in [
        (r#""offset": 0"#, r#""offset": 1"#),
        (r#""previous": null"#, r#""previous": "/rows?page=1""#),
    ] {
        page("set/1.json", 1, first);
        page("set/2.json", 2, last);
        sandbox.run("backtest set/2.json --ct 2").exits(3).says("only some of the rows");
        assert_eq!(counts(&sandbox, "set --ct 2"), [2, 0, 0]);
    }
    for setting in [
        r#""config": {"judge_version": "V", "n": 9}"#,
        r#""judge": {"model": "V"}"#,
        r#""params": {"grader": {"version": "V"}}"#,
    ] {
        for (id, version, exit) in [(1, "a", 2), (2, "a", 2), (2, "b", 3)] {
            page(&format!("set/{id}.json"), id, &setting.replace('V', version));
            let files = if id == 1 { "set/1.json" } else { "set" };
            sandbox.run(&format!("backtest {files} --ct 2")).exits(exit);
        }
    }
    page("a.json", 1, r#""args": {"ct": 3}"#);
    sandbox.run("backtest a.json --ct 2").exits(3).says("file.ct");
    page("a.json", 1, r#""total_tokens": 90, "usage": {"total": 90}, "next_steps": "Ship""#);
    assert_eq!(counts(&sandbox, "a.json --ct 2"), [1, 0, 0]);
}

#[test]
fn rows_beside_the_table_are_not_overlooked() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.csv",
        "action_id,ground_truth,verifier_verdict,,,,\n1,wrong,fail,,2,wrong,pass\n",
    );
    sandbox.run("backtest a.csv --ct 2").exits(3).says("a second table's cells");
    sandbox.edit("a.csv", "2,wrong,pass", ",,a remark").run("backtest a.csv --ct 2").exits(2);
    for (names, cells, exit) in
        [("2,wrong,pass", "3,wrong,fail", 3), ("n,correct,pass", "3,0,1", 2)]
    {
        let header = "action_id,ground_truth,verifier_verdict";
        sandbox.write("a.csv", format!("{header},,{names}\n1,wrong,fail,,{cells}\n"));
        sandbox.run("backtest a.csv --ct 2").exits(exit);
    }
}

#[test]
fn a_gap_in_numbered_files_is_refused() {
    for (names, exit) in [
        ("part-00 part-02", 3),
        ("chunk2 chunk3", 3),
        ("data_0 data_2", 3),
        ("part-0 part-9", 3),
        ("run_8 run_9 run_11", 3),
        ("part-1 part-2", 0),
        ("seed_0 seed_1 seed_42", 0),
    ] {
        let sandbox = Sandbox::new();
        for (at, name) in names.split(' ').enumerate() {
            sandbox.put(&format!("out/{name}"), &numbered(backtest_set(300, 0), 300 * at));
        }
        sandbox.run("backtest out --ct 2").exits(exit);
        sandbox.write("out/_SUCCESS", "").run("backtest out --ct 2").exits(0);
    }
}

#[test]
fn rows_inside_a_list_beside_the_table_are_noticed() {
    let row = |id| json!([{"action_id": id, "ground_truth": "wrong", "verifier_verdict": "pass"}]);
    let file = json!({"samples": row(1), "batches": [{"name": "a"}, {"samples": row(2)}]});
    let sandbox = Sandbox::new();
    sandbox.write("a.json", file.to_string()).run("backtest a.json --ct 2").exits(3).says("lists");
}

#[test]
fn repeats_are_seen_in_a_prompt_that_is_a_record() {
    let sandbox = Sandbox::new();
    for (distinct, exit) in [(10, 3), (40, 2)] {
        let row = |id: usize| {
            let prompt =
                json!({"system": "Judge it.", "user": format!("Refund {}?", id % distinct)});
            let row = json!({"action_id": id, "ground_truth": "wrong", "verifier_verdict": "fail", "prompt": prompt});
            format!("{row}\n")
        };
        sandbox.write("a.jsonl", (0..40).map(row).collect::<String>());
        sandbox.run("backtest a.jsonl --ct 2").exits(exit);
    }
}

#[test]
fn a_folder_that_is_one_of_several_needs_the_others() {
    Sandbox::new().put("d/shard-1-of-2/r", &backtest_set(400, 0)).run("backtest d --ct 2").exits(3);
}

#[test]
fn a_gap_is_noticed_in_folders_and_beside_other_numbers() {
    for names in [["shard-0/r", "shard-2/r", "shard-1/r"], ["part-0-t7", "part-2-t9", "part-1-t8"]]
    {
        let sandbox = Sandbox::new();
        let put = |at: usize| {
            let mut set = backtest_set(400, 0);
            set.rows.iter_mut().for_each(|row| row[0] = format!("{}-{at}", row[0]));
            sandbox.put(&format!("d/{}", names[at]), &set)
        };
        put(0);
        put(1).run("backtest d --ct 2").exits(3);
        put(2).run("backtest d --ct 2").exits(0);
        sandbox
            .run(&format!("backtest d/{}.parquet d/{}.parquet --ct 2", names[0], names[1]))
            .exits(0);
    }
}

#[test]
fn a_day_that_a_month_lacks_is_no_gap() {
    let sandbox = Sandbox::new();
    for month in [1, 3, 4] {
        sandbox.write(
            &format!("d/2026-0{month}-30.csv"),
            format!("action_id,ground_truth,verifier_verdict\n{month},wrong,fail\n"),
        );
    }
    sandbox.run("backtest d --ct 2").exits(2);
}
