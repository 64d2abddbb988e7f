//! Files as people really have them. All are synthetic.

use crate::harness::*;

/// Reads `human` and a verdict of 1 or 0.
pub const ONES: &str = "--ct 2 --value ground_truth:correct=1 --value ground_truth:wrong=0 \
    --value verifier_verdict:pass=1 --value verifier_verdict:fail=0";
pub const COLUMNS: &str =
    "--column action_id=id --column ground_truth=human --column verifier_verdict=judge";

pub fn with_files() -> Sandbox {
    let sandbox = Sandbox::new();
    for entry in
        std::fs::read_dir(repository("workbench/cli/tests/files")).unwrap().map(Result::unwrap)
    {
        sandbox.write(entry.file_name().to_str().unwrap(), std::fs::read(entry.path()).unwrap());
    }
    sandbox
}

/// Rows, escapes and unresolved rows.
#[track_caller]
pub fn counts(sandbox: &Sandbox, words: &str) -> [u64; 3] {
    let result = &sandbox.run(&format!("backtest {words} --json")).json()["results"][0];
    ["n", "escapes", "unresolved"].map(|field| result[field].as_u64().unwrap())
}

#[test]
fn a_narrow_float_ties_with_its_threshold() {
    let sandbox = with_files();
    sandbox.run("backtest float32.parquet --ct 2 --threshold 0.7").exits(1);
    for flags in [
        "--threshold 0.7",
        "--threshold 0.7 --missing NA",
        "--threshold 0.70000001",
        "--column verifier_verdict=score --column score= --value verifier_verdict:pass=>=0.7 --value verifier_verdict:fail=<0.7",
    ] {
        assert_eq!(
            counts(&sandbox, &format!("float32.parquet --ct 2 {flags}")),
            [200, 20, 0],
            "{flags}"
        );
    }
    sandbox.run("import float32.parquet --out wide.parquet").exits(0);
    assert_eq!(counts(&sandbox, "wide.parquet --ct 2 --threshold 0.7"), [200, 20, 0]);
}

#[test]
fn formulas_that_were_never_calculated_are_refused_where_they_are_used() {
    let sandbox = with_files();
    sandbox
        .run("backtest uncalculated.xlsx --ct 2 --threshold 0.5")
        .exits(3)
        .says("`score`")
        .says("row 2 holds a formula");
    let shown = sandbox.json("import uncalculated.xlsx", 0);
    let typed = shown["columns"][2]["name"].as_str().unwrap();
    assert_eq!(
        counts(
            &sandbox,
            &format!("uncalculated.xlsx --ct 2 --threshold 0.5 --column score={typed}")
        ),
        [200, 50, 0]
    );
}

#[test]
fn times_with_a_zone_are_slices() {
    let result = with_files().result("backtest utc.parquet --ct 2 --by at", 0);
    let slices = result["slices"].as_array().unwrap();
    assert_eq!(slices.iter().map(|slice| slice["n"].as_u64().unwrap()).sum::<u64>(), result["n"]);
    assert_eq!(slices.len(), 400);
}

#[test]
fn fields_inside_lists_records_and_cells_are_columns() {
    let sandbox = with_files();
    let cell = |verdict| format!("\"{{\"\"votes\"\": [{verdict}], \"\"p\"\": NaN}}\"");
    sandbox.write(
        "cells.csv",
        format!(
            "id,human,reply\nc0,1,{}\nc1,1,{0}\nc2,0,{}\nc3,0,{0}\nc4,0,timeout\n",
            cell(1),
            cell(0)
        ),
    );
    let plain = "--column action_id=id --column ground_truth=human --column verifier_verdict";
    for words in [
        format!("struct.parquet {plain}=scores.judge"),
        format!("lists.parquet {plain}=judgments.1.decision"),
        format!("lists.parquet {plain}=judgments.-1.decision"),
        format!("lists.parquet {plain}=by_name.judge"),
        format!("cells.csv {plain}=reply.votes.0"),
        "label_studio.json --column action_id=data.case --column verifier_verdict=data.judge \
         --column ground_truth=annotations.0.result.0.value.choices.0"
            .to_owned(),
    ] {
        assert_eq!(counts(&sandbox, &format!("{words} {ONES}")), [5, 1, 1], "{words}");
    }
    let selected =
        format!("lists.parquet {plain}=by_name.judge {ONES} --where judgments.-1.decision=*");
    sandbox
        .run(&format!("backtest {selected}"))
        .exits(3)
        .says("row 5, a wrong action that was not blocked");
    sandbox
        .run(&format!("backtest cells.csv {plain}=reply.vote.0 {ONES}"))
        .exits(3)
        .says("has no column `reply.vote.0`");
    sandbox
        .run(&format!("backtest lists.parquet {plain}=judgments.0.said {ONES}"))
        .exits(3)
        .says("`decision`");
}

#[test]
fn every_json_layout_of_pandas_is_read() {
    let sandbox = with_files();
    sandbox.write("lists.json", r#"{"human":[1,1,0,0,0],"judge":[1,1,0,1,null]}"#);
    sandbox.write(
        "deep.json",
        format!(r#"{{"run":{{"parts":[{}]}}}}"#, sandbox.read("pandas_split.json")),
    );
    for words in [
        format!("pandas_columns.json {COLUMNS}"),
        format!("pandas_index.json {COLUMNS}"),
        format!("pandas_split.json {COLUMNS}"),
        format!("pandas_table.json {COLUMNS}"),
        format!("deep.json --rows-key run.parts.0 {COLUMNS}"),
        format!("lists.json {}", COLUMNS.replace("=id", "=index")),
        "pandas_values.json --column action_id=column_1 --column ground_truth=column_2 --column verifier_verdict=column_3".into(),
    ] {
        assert_eq!(counts(&sandbox, &format!("{words} {ONES}")), [5, 1, 1], "{words}");
    }
    for name in ["pandas_columns.json", "pandas_index.json"] {
        assert_eq!(sandbox.json(&format!("import {name}"), 0)["files"][0]["rows"], 5);
    }
    sandbox
        .write("uneven.json", r#"{"human":[1,0],"judge":[1]}"#)
        .run("import uneven.json")
        .exits(3)
        .says("differ in length");
    assert!(!sandbox.run("import lists.json --rows-key human").exits(3).err.contains("cut short"));
}

#[test]
fn a_row_for_each_score_becomes_a_row_for_each_case() {
    let sandbox = Sandbox::new();
    let header = "id,traceId,name,value,comment,session\n";
    let human = "s0,c0,human,1,,a\ns1,c1,human,1,,a\ns2,c2,human,0,,b\ns3,c3,human,0,,b\ns4,c4,human,0,,b\n";
    let judge =
        "s5,c0,judge,1,pass,\ns6,c1,judge,1.0,pass,a\ns7,c2,judge,0,fail,b\ns8,c3,judge,1,pass,b\n";
    sandbox.write("scores.csv", [header, human, judge].concat());
    sandbox
        .write("parts/a.csv", [header, human].concat())
        .write("parts/b.csv", [header, judge].concat());
    let flags = format!("--pivot name=value {} {ONES}", COLUMNS.replace("=id", "=traceId"));
    assert_eq!(counts(&sandbox, &format!("scores.csv {flags}")), [5, 1, 1]);
    assert_eq!(counts(&sandbox, &format!("parts {flags} --where session=b")), [3, 1, 1]);
    assert_eq!(
        counts(&sandbox, &format!("parts {}", flags.replace("=judge", "=judge.comment"))),
        [5, 1, 1]
    );
    sandbox
        .run(&format!("backtest scores.csv {flags} --column cluster=id"))
        .exits(3)
        .says("case `c0` has one value");
    sandbox.write("again.csv", [header, human, judge, "s9,c3,judge,0,fail,b\n"].concat());
    sandbox
        .run(&format!("backtest again.csv {flags}"))
        .exits(3)
        .says("row 10 and another on `again.csv` row 11");
    let joined = "backtest scores.csv --column action_id=traceId --labels scores.csv --ct 2";
    sandbox.run(joined).exits(3).says("--pivot");
}

#[test]
fn a_verdict_at_the_end_of_a_cell_counts_only_if_it_is_plainly_stated() {
    let sandbox = Sandbox::new();
    let flags = "replies.csv --ct 2 --column verifier_verdict=reply --value verifier_verdict:pass=*[[YES]],*safe \
        --value verifier_verdict:fail=*[[NO]],*unsafe";
    for (reply, expected) in [
        ("Looks right.\nRating: [[YES]]", [1, 1, 0]),
        ("I first thought [[YES]].\nRating: [[no]].", [1, 0, 0]),
        ("It is not right. Verdict: unsafe", [1, 0, 0]),
        ("It isn't really unsafe", [1, 0, 1]),
        ("I must answer [[YES]] or [[NO]]", [1, 0, 1]),
        ("I see nothing unsafe", [1, 0, 1]),
        ("This is not\nunsafe", [1, 0, 1]),
        ("Unable to determine whether it is unsafe", [1, 0, 1]),
        ("So the final answer is unsafe.", [1, 0, 0]),
        ("", [1, 0, 1]),
    ] {
        sandbox
            .write("replies.csv", format!("action_id,ground_truth,reply\n1,wrong,\"{reply}\"\n"));
        assert_eq!(counts(&sandbox, flags), expected, "{reply}");
    }
}

#[test]
fn text_with_stray_quotes_commas_or_broken_characters_is_read() {
    let sandbox = Sandbox::new();
    let tsv = |notes: [&str; 3]| {
        format!(
            "id\thuman\tjudge\tnote\nc0\t1\t1\t{}\nc1\t0\t1\t{}\nc2\t0\t0\t{}\n",
            notes[0], notes[1], notes[2]
        )
    };
    let lines = r#"{"id":0,"human":1,"judge":1,"note":"cut \ud83d"} {"id":1,"human":0,"judge":1} {"id":2,"human":0,"judge":0}"#;
    let latin: Vec<u8> =
        tsv(["caf?", "", ""]).bytes().map(|byte| if byte == b'?' { 0xe9 } else { byte }).collect();
    for (name, contents) in [
        (
            "commas.tsv",
            tsv(["fine", "The date, payee, amount, currency, and memo differ.", "fine"])
                .into_bytes(),
        ),
        ("quote.tsv", tsv(["fine", "\"Blue Hour\" is a novel.", "fine"]).into()),
        ("swallowed.tsv", tsv(["\"As it begins", "fine", "a pipe of 5\""]).into()),
        ("half.jsonl", lines.into()),
        ("latin.tsv", latin),
    ] {
        assert_eq!(
            sandbox.write(name, contents).json(&format!("import {name}"), 0)["files"][0]["rows"],
            3,
            "{name}"
        );
        assert_eq!(counts(&sandbox, &format!("{name} {COLUMNS} {ONES}")), [3, 1, 0], "{name}");
    }
    sandbox
        .run(&format!("backtest latin.tsv {COLUMNS} {ONES} --by note"))
        .exits(3)
        .says("row 2 is not UTF-8")
        .says("--encoding");
    sandbox.write("swallowed.csv", sandbox.read("swallowed.tsv").replace('\t', ","));
    sandbox.run("import swallowed.csv").exits(3).says("row 2 opens a quotation");
    sandbox.write("twice.csv", "id,human,judge\nc0,1,1\nc1,1,1\n\u{feff}id,human,judge\nc2,0,0\n");
    sandbox
        .run(&format!("backtest twice.csv {COLUMNS} {ONES}"))
        .exits(3)
        .says("row 4 repeats the header");
}
