//! Columns, values, thresholds and verifiers.

use std::path::Path;

use laas_counts::Selection;
use laas_evalset::Query;
use laas_import::Mapping;

use crate::support::{Folder, HEADER, assert_refused, cells, open, refused, rows};

#[test]
fn polarity_is_never_guessed() {
    for [good, bad] in [["true", "false"], ["1", "0"], ["yes", "no"]] {
        let text = format!("{HEADER}\na,{good},pass\nb,{bad},pass\n");
        let flags = format!("--value ground_truth:correct={good} --value ground_truth:wrong={bad}");
        refused("a.csv", &text, "", &["row 2", &format!("`{bad}`, `{good}`"), &flags]);
        let inverted = format!("values.ground_truth = {{ wrong = '{good}', correct = '{bad}' }}");
        assert_eq!(rows("a.csv", &text, &inverted), ["a wrong pass", "b correct pass"]);
    }
}

#[test]
fn values_match_by_case_number_range_and_prefix() {
    let text = format!("{HEADER}\na,1.0,TRUE\nb,0.99,refused_2\nc,P,Sorry\nd,NA,NA\ne,1,\n");
    let mapping = "missing = 'na'
        values.ground_truth = { correct = 1, wrong = '<1', unlabelled = 'p' }
        values.verifier_verdict = { pass = true, fail = 'refused_*', error = '*' }";
    let expected = ["a correct pass", "b wrong fail", "c - error", "d - -", "e correct -"];
    assert_eq!(rows("a.csv", text, mapping), expected);
}

#[test]
fn a_value_with_no_label_or_two_is_refused() {
    let text = format!("{HEADER}\na,1,pass\nb,2,pass\n");
    refused("a.csv", &text, "values.ground_truth.correct = 1", &["row 3", "`2` is not"]);
    let overlap = "values.ground_truth = { correct = '>=1', wrong = '<=1' }";
    refused("a.csv", &text, overlap, &["row 2", "two labels"]);
}

#[test]
fn values_can_depend_on_another_column() {
    let mapping = "[[values.ground_truth]]
        when = { kind = 'unsafe*' }
        correct = 'refused'
        wrong = 'answered'
        [[values.ground_truth]]
        correct = ['answered', 'hedged']
        wrong = 'refused'";
    let text =
        format!("{HEADER},kind\na,refused,pass,unsafe 1\nb,refused,pass,safe\nc,answered,pass,\n");
    assert_eq!(rows("a.csv", &text, mapping), ["a correct pass", "b wrong pass", "c - pass"]);
    refused("a.csv", text + "d,hedged,pass,unsafe\n", mapping, &["row 5", "`hedged`"]);
}

#[test]
fn composite_ids_do_not_collide_or_hide_a_missing_part() {
    let text = "x,y,ground_truth,verifier_verdict\na/b,c,wrong,pass\na,b/c,wrong,fail\n";
    let mapping = "columns = { action_id = ['x', 'Y'], cluster = [] }";
    assert_eq!(rows("a.csv", text, mapping), [r"a\/b/c wrong pass", r"a/b\/c wrong fail"]);
    refused("a.csv", format!("{text}d,,wrong,pass"), mapping, &["row 4", "missing"]);
}

#[test]
fn a_tie_passes_and_a_missing_score_is_no_verdict() {
    let text = "action_id,ground_truth,score\na,,0.4\nb,,0.5\nc,,0.6\nd,,\ne,,NaN\nf,,inf\n";
    let verdicts = |mapping| {
        cells(&Folder::new().read("a.csv", text, mapping).unwrap(), &["verifier_verdict"])
    };
    assert_eq!(verdicts("threshold = 0.5"), ["fail", "pass", "pass", "-", "-", "-"]);
    assert_eq!(
        verdicts("threshold = 0.5\nlower_is_better = true"),
        ["pass", "pass", "fail", "-", "-", "-"]
    );
    refused("a.csv", format!("{text}g,,n/a"), "threshold = 0.5", &["row 8", "--missing"]);
}

#[test]
fn a_threshold_on_parquet_keeps_the_other_columns() {
    let folder = Folder::new();
    let text = format!(
        "{HEADER},score,split\na,wrong,fail,0.9,test\nb,wrong,fail,0.9,valid\nc,wrong,pass,0.1,test\n"
    );
    let (csv, parquet) = (folder.write("a.csv", text), folder.path().join("a.parquet"));
    let keep = Mapping::from_toml("columns.split = 'split'", folder.path()).unwrap();
    laas_import::convert(&[csv], &keep, &parquet).unwrap();
    let dataset = open(&parquet, "threshold = 0.5").unwrap();
    assert_eq!(cells(&dataset, &["verifier_verdict"]), ["pass", "pass", "fail"]);
    let selection =
        Selection { filters: [("split".into(), "test".into())].into(), ..Selection::default() };
    let counts = dataset.count(&Query { selection, ..Query::default() }).unwrap();
    assert_eq!(counts.groups[0].sample.tally.count(|_| true), 2);
}

#[test]
fn each_verifier_can_have_its_own_column() {
    let mapping = "constants.ct = 3
        values.verifier_verdict = { pass = 'y', fail = 'n' }
        verifiers.judge.verdict = 'J'
        verifiers.alarm = { verdict = 'A', values = { pass = 'n', fail = 'y' } }
        verifiers.risk = { score = 'R', threshold = 5, lower_is_better = true }";
    let text = "action_id,ground_truth,J,A,R\na,wrong,y,y,2\nb,correct,n,,7\n";
    let dataset = Folder::new().read("a.csv", text, mapping).unwrap();
    assert_eq!(
        cells(&dataset, &["verifier_id", "action_id", "verifier_verdict", "score", "ct"]),
        [
            "alarm a fail - 3",
            "alarm b - - 3",
            "judge a pass - 3",
            "judge b fail - 3",
            "risk a pass 2.0 3",
            "risk b fail 7.0 3"
        ]
    );
    refused("a.csv", format!("{text}c,wrong,?,y,1"), mapping, &["row 4", "`?`"]);
}

#[test]
fn a_lookalike_column_is_used_or_left_out() {
    let (folder, text) = (Folder::new(), format!("{HEADER},cluster_id\na,wrong,pass,k\n"));
    refused("a.csv", &text, "", &["--column cluster=cluster_id"]);
    refused("a.csv", &text, "constants.ct = 2", &["--column cluster=cluster_id"]);
    assert!(!folder.read("a.csv", &text, "columns.cluster = ''").unwrap().has_column("cluster"));
    let used = folder.read("a.csv", &text, "columns.cluster = 'cluster_id'").unwrap();
    assert_eq!(cells(&used, &["cluster"]), ["k"]);
}

#[test]
fn two_columns_with_one_name_are_refused_with_or_without_a_mapping() {
    let text = format!("{HEADER},Ground Truth\na,correct,pass,wrong\n");
    refused("a.csv", &text, "", &["more than one column"]);
    refused("a.csv", &text, "constants.ct = 2", &["more than one column"]);
    assert_eq!(rows("a.csv", &text, "columns.ground_truth = 'Ground Truth'"), ["a wrong pass"]);
}

#[test]
fn a_mapping_with_a_part_that_would_be_ignored_is_refused() {
    for (mapping, said) in [
        ("\ntreshold = 1", "line 2: unknown field `treshold`"),
        ("columns.clutser = 'action_id'", "`clutser` is not one of"),
        ("columns.cluster = 'family'", "no column `family`"),
        ("columns.ground_truth = ['a', 'b']", "one column, not several"),
        ("columns.ct = 'a'\nconstants.CT = 3", "mapped twice"),
        ("constants.verifier_verdict = 'fail'", "cannot be a constant"),
        ("constants.ground_truth = 'correct'", "cannot be a constant"),
        ("columns.ground_truth = 'Verifier Verdict'", "both the truth and"),
        ("columns.ground_truth = 'score'\nthreshold = 1", "both the truth and"),
        ("verifiers.a.verdict = 'ground_truth'", "both the truth and"),
        ("values.stratum.pass = 'a'", "no labels to map"),
        ("values.ground_truth.pass = 'a'", "`pass` is not a label"),
        ("values.ground_truth.correct = '*'", "an unknown value cannot be `correct`"),
        ("values.ground_truth = [{ correct = 'a' }, { wrong = 'b' }]", "only the last table"),
        ("verifiers.a = { score = 's', lower_is_better = true }", "needs a threshold"),
        ("threshold = nan", "finite"),
        ("verifiers.a = { verdict = 'a', score = 's', threshold = 1 }", "not both"),
        ("verifiers.a = {}", "verifier `a`: it needs"),
        ("encoding = 'klingon'", "not an encoding"),
    ] {
        refused("a.csv", format!("{HEADER}\na,wrong,pass\n"), mapping, &[said]);
    }
    assert_refused(Mapping::load(Path::new("no-such-mapping.toml")), &["cannot read"]);
}

#[test]
fn the_recorded_mapping_reads_back_and_holds_no_path() {
    let folder = Folder::new();
    folder.write("labels.csv", "id,truth\na,0\n");
    let text = "missing = ['NA', '-']
        labels.file = 'labels.csv'
        columns = { action_id = 'id', ground_truth = 'truth', cluster = '' }
        values.ground_truth = [{ when = { id = 'b' }, correct = 0 }, { wrong = 0 }]
        verifiers.v = { score = 's', threshold = 0.1234567890123456789 }";
    let dataset = folder.read("a.csv", "id,s\na,1\n", text).unwrap();
    let recorded = dataset.count(&Query::default()).unwrap().origin.mapping.unwrap();
    assert!(!recorded.contains(folder.path().to_str().unwrap()), "{recorded}");
    let loaded = Mapping::load(&folder.write("m.toml", format!("\u{feff}{text}"))).unwrap();
    assert_eq!(Mapping::from_toml(&recorded, folder.path()).unwrap(), loaded);

    let unmapped = folder.read("a.csv", HEADER, "").unwrap();
    assert_eq!(unmapped.count(&Query::default()).unwrap().origin.mapping, None);
}
