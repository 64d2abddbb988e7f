//! Cells that could be taken for a label or a verdict.

use rand::prelude::*;
use rand::rngs::ChaCha8Rng;
use serde_json::Value;

use crate::harness::*;
use crate::ordinary_files::counts;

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
fn an_ending_after_a_colon_is_a_verdict_only_if_that_says_so() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "action_id,ground_truth,verifier_verdict\n1,wrong,It is off. Verdict: false\n2,wrong,API error. retryable: false\n");
    assert_eq!(counts(&sandbox, "a.csv --ct 2 --value verifier_verdict:fail=*false"), [2, 0, 1]);
}

#[test]
fn a_sixteen_bit_score_still_ties_once_it_is_widened() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "action_id,ground_truth,score\n1,wrong,0.8999023438\n2,wrong,0.89990234375\n3,wrong,0.8999\n4,wrong,0.5\n");
    assert_eq!(counts(&sandbox, "a.csv --ct 2 --threshold 0.9"), [4, 2, 0]);
    assert_eq!(counts(&sandbox, "a.csv --ct 2 --threshold 0.5001"), [4, 3, 0]);
}
