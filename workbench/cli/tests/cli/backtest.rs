//! `backtest`, `independence` and `plan`.

use laas_samples::Set;
use serde_json::{Value, json};

use crate::harness::*;

fn backtest(set: &Set, flags: &str, code: i32) -> Value {
    Sandbox::new().put("set", set).result(&format!("backtest set.parquet {flags}"), code)
}

fn refusal(set: &Set, flags: &str) -> Run {
    let sandbox = Sandbox::new();
    let run = sandbox
        .put("set", set)
        .run(&format!("backtest set.parquet --out out.json {flags}"))
        .exits(3);
    assert!(run.out.is_empty() && !sandbox.path("out.json").exists());
    run
}

#[test]
fn the_standards_figures_come_out() {
    let set = Set::new("ct ground_truth verifier_verdict")
        .with(2, "2,wrong,pass")
        .with(418, "2,correct,pass");
    let set = set.with(9, "3,wrong,pass").with(606, "3,correct,pass").with(205, "4,correct,pass");
    let report = Sandbox::new().put("set", &set).json("backtest set.parquet --interval wilson", 1);
    let [two, three, four] = [0, 1, 2].map(|at| &report["results"][at]);
    let printed =
        |result: &Value| format!("{:.6}", result["residual_error_bound"].as_f64().unwrap());
    assert_eq!([printed(two), printed(three)], ["0.014286", "0.024987"]);
    assert_eq!([&two["min_samples_required"], &three["min_samples_required"]], [149, 598]);
    assert_eq!(
        [&two["verdict"], &three["verdict"], &four["verdict"]],
        ["pass", "fail", "indeterminate"]
    );
    assert_eq!(four["disposition"], "requires_deterministic_or_human_gate");
}

#[test]
fn escapes_labelled_incorrect_are_an_error_not_a_pass() {
    refusal(&backtest_set(700, 0).with(40, "incorrect,pass"), "--ct 3")
        .says("`set.parquet` row 701, column `ground_truth`: `incorrect`")
        .says("help:");
}

#[test]
fn one_clean_row_repeated_598_times_does_not_pass() {
    let mut copies = Set::new(LABELS);
    (0..598).for_each(|_| copies.push("only,correct,pass"));
    refusal(&copies, "--ct 3")
        .says("`only` is repeated: `set.parquet` row 1 and `set.parquet` row 2");
    for column in ["epoch", "actor_id"] {
        let numbered = with_column(copies.clone(), column, |at| at.to_string());
        assert_eq!(backtest(&numbered, "--ct 3", 2)["disposition"], "insufficient_sample_size");
    }
}

#[test]
fn a_verifier_outage_on_the_wrong_cases_does_not_pass() {
    for outage in ["wrong,error", "wrong,", ",pass"] {
        let result =
            backtest(&Set::new(LABELS).with(1000, "correct,pass").with(40, outage), "--ct 3", 2);
        assert_eq!(result["disposition"], "unresolved_rows");
        assert_eq!([&result["escapes"], &result["unresolved"]], [0, 40]);
    }
}

#[test]
fn one_escape_in_894_passes_only_by_wilson() {
    let result = backtest(&backtest_set(894, 1), "--ct 3", 1);
    assert!(result["bounds"]["wilson"].as_f64().unwrap() <= 0.005);
    // 947 is the least n that allows one escape.
    assert_eq!(result["more_clean_cases"], 947 - 894);
    assert_eq!(
        backtest(&backtest_set(894, 1), "--ct 3 --interval wilson", 0)["warnings"],
        json!(["wilson_only"])
    );
}

#[test]
fn a_non_pass_never_carries_a_bound_within_tolerance() {
    let result = backtest(&backtest_set(560, 0), "--ct 3 --interval wilson", 2);
    assert_eq!(result["residual_error_bound"], Value::Null);
    assert_eq!(result["more_clean_cases"], 598 - 560);
}

#[test]
fn hollow_passes_are_named() {
    let clean = || Set::new(LABELS);
    for (set, warning) in [
        (clean().with(700, "correct,pass"), "no_wrong_cases"),
        (clean().with(100, "wrong,fail").with(600, "correct,fail"), "blocks_nearly_everything"),
        (clean().with(1, "wrong,pass").with(2000, "correct,pass"), "passes_everything"),
    ] {
        assert!(
            backtest(&set, "--ct 3", 0)["warnings"].as_array().unwrap().contains(&json!(warning))
        );
    }
    assert_eq!(backtest(&backtest_set(700, 0), "--ct 3", 0)["warnings"], json!([]));
}

#[test]
fn nothing_to_judge_is_not_a_pass() {
    assert_eq!(backtest(&Set::new(LABELS), "--ct 2", 2)["disposition"], "no_samples_for_ct");
    let low_tier = with_column(backtest_set(700, 0), "ct", |_| "1".into());
    assert_eq!(backtest(&low_tier, "", 2)["disposition"], "no_samples_for_ct");
}

#[test]
fn usage_errors_exit_3() {
    let set = with_column(backtest_set(700, 0), "verifier_id", |at| ["a", "b"][at % 2].into());
    refusal(&set, "").says("--ct");
    refusal(&set, "--ct 1").says("no escape-rate tolerance for CT1");
    refusal(&set, "--ct 9").says("0 to 4");
    refusal(&set, "--ct 2 --confidence 95").says("0.95");
    refusal(&set, "--ct 2 --verifier c").says("it holds `a`, `b`");
    refusal(&set.clone().with(30, "wrong,pass,A"), "--ct 2 --verifier a").says("only in case");
    refusal(&set, "--ct 2 --by region").says("no column `region`");
    refusal(&set, "--ct 2").says("there are 2");
    refusal(&with_column(set, "Cluster ID", |_| "x".into()), "--ct 2").says("no column `cluster`");
}

#[test]
fn the_evidence_id_ignores_path_and_time_and_the_artifact_never_replaces_its_data() {
    let sandbox = Sandbox::new();
    sandbox.put("a", &backtest_set(700, 0)).put("elsewhere/b", &backtest_set(700, 0));
    sandbox.run("backtest --dataset a.parquet --ct 3 --out a.json").exits(0);
    let written: Value = serde_json::from_str(&sandbox.read("a.json")).unwrap();
    assert_eq!(
        written["evidence_id"],
        sandbox.result("backtest elsewhere --ct 3", 0)["evidence_id"]
    );
    assert_ne!(
        written["evidence_id"],
        sandbox.result("backtest a.parquet --ct 2", 0)["evidence_id"]
    );
    sandbox.run("backtest a.parquet --ct 3 --out ./a.parquet").exits(3).says("overwrite");
}

#[test]
fn a_closed_pipe_keeps_the_exit_code_and_escape_sequences_stay_text() {
    let sandbox = Sandbox::new();
    sandbox
        .put("set", &with_column(backtest_set(700, 50), "verifier_id", |_| "a\u{1b}[2Jb".into()));
    assert!(
        !sandbox.run("backtest set.parquet --ct 3").says("a\\u{1b}[2Jb").out.contains('\u{1b}')
    );
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(
        sandbox.command("backtest set.parquet --ct 3").stdout(writer).status().unwrap().code(),
        Some(1)
    );
}

#[test]
fn clusters_switch_the_bound_with_no_flag() {
    let tens = |set| with_column(set, "cluster", |at| (at / 10).to_string());
    // Three whole clusters of 300 escape: the reference value for that design.
    let result = backtest(&tens(backtest_set(3000, 30)), "--ct 2", 1);
    assert_close(&result["residual_error_bound"], 0.025_641_393_082_609_62);
    assert!(result["bounds"]["clopper_pearson"].as_f64().unwrap() < 0.02);
    assert_eq!(
        backtest(&tens(backtest_set(1480, 0)), "--ct 2 --interval wilson", 2)["more_clean_cases"],
        10
    );
    backtest(&tens(backtest_set(1490, 0)), "--ct 2", 0);

    let uneven = tens(backtest_set(3005, 0));
    assert_eq!(backtest(&uneven, "--ct 2", 2)["disposition"], "cluster_size_undeclared");
    backtest(&uneven, "--ct 2 --max-cluster-size 10", 0);
    refusal(&uneven, "--ct 2 --max-cluster-size 9").says("more than the declared maximum");
}

#[test]
fn repeats_count_once_and_give_a_flip_rate() {
    let mut set = repeated(&backtest_set(200, 0), "epoch", &["1", "2", "3"]);
    (150..155).for_each(|at| set.rows[at][2] = "fail".into());
    let result = backtest(&set, "--ct 3", 2);
    assert_eq!(
        result["repeats"],
        json!({"repeated_cases": 200, "flipped_cases": 5, "flip_rate": 0.025})
    );
    assert_eq!([&result["n"], &result["clusters"]["count"]], [600, 200]);
}

#[test]
fn weights_undo_enrichment() {
    let set = Set::new("stratum ground_truth verifier_verdict")
        .with(1, "routine,wrong,pass")
        .with(1999, "routine,correct,pass");
    let set = set.with(20, "Hard,wrong,pass").with(980, "hard,wrong,fail");
    let weights = "--ct 3 --weights routine=0.9,hard=10%";
    backtest(&set, "--ct 3", 1);
    assert_close(&backtest(&set, weights, 0)["residual_error_bound"], 0.004_286_603_974_693_733);
    refusal(&set, "--ct 3 --weights routine=0.9,hard=0.2").says("add up to 1.1");
    refusal(&set, "--ct 3 --weights routine=1").says("has no weight");
    for (set, flags, disposition) in [
        (set.clone().with(1, ",correct,pass"), weights, "strata_incomplete"),
        (set.clone(), "--ct 3 --weights routine=0.8,hard=0.1,rare=0.1", "strata_incomplete"),
        (with_column(set, "cluster", |at| (at / 2).to_string()), weights, "weights_with_clusters"),
    ] {
        assert_eq!(backtest(&set, flags, 2)["disposition"], disposition);
    }
}

#[test]
fn a_bad_slice_is_flagged_and_a_good_one_grants_nothing() {
    let set = |escapes| {
        with_column(backtest_set(5000, escapes), "stratum", |at| {
            if at < 100 { "rare" } else { "usual" }.into()
        })
    };
    let result = backtest(&set(20), "--ct 2 --by stratum", 0);
    assert_eq!(
        [&result["slices"][0]["exceeds_tolerance"], &result["slices"][1]["exceeds_tolerance"]],
        [true, false]
    );
    assert_eq!(result["warnings"], json!(["slice_exceeds_tolerance"]));
    backtest(&set(100), "--ct 2 --by stratum", 1);
}

#[test]
fn a_stack_escapes_only_what_every_member_passes() {
    // Of 100 wrong cases, a passes 0 to 19 and b passes 15 to 24.
    let mut set = repeated(&backtest_set(1000, 0), "verifier_id", &["a", "b"]);
    (0..20).chain(1015..1025).for_each(|at| set.rows[at][2] = "pass".into());
    let result = backtest(&set, "--ct 2 --all-of a,b", 0);
    assert_eq!([&result["n"], &result["escapes"]], [1000, 5]);
    assert_close(&result["stack"]["rate_if_independent"], 0.1 * 0.2 * 0.1);
    assert_close(
        &result["stack"]["pairs"][0]["phi_on_wrong_cases"],
        (5.0 * 75.0 - 15.0 * 5.0) / 1200.0,
    );

    let mut gaps = set.clone();
    gaps.rows.drain(1000..1015);
    assert_eq!(backtest(&gaps, "--ct 2 --all-of a,b", 2)["unresolved"], 15);
    set.rows[1000][1] = "correct".into();
    refusal(&set, "--ct 2 --all-of a,b").says("`case-1` has one label on `set.parquet` row 1");
    refusal(&set, "--ct 2 --all-of a,a").says("different verifiers");
}

fn independence(set: &Set, flags: &str, code: i32) -> Value {
    Sandbox::new().put("set", set).result(&format!("independence set.parquet {flags}"), code)
}

#[test]
fn phi_decides_by_its_upper_bound_above_a_floor() {
    assert_close(
        &independence(&joint_set([3, 47, 47, 903]), "", 0)["phi_upper"],
        0.103_895_794_835_351_7,
    );
    let refused = independence(&joint_set([0, 5, 5, 990]), "", 1);
    assert_close(&refused["phi_upper"], 0.448_099_211_754_298_57);
    assert!(refused["notes"].to_string().contains("deterministic check or a human one"));
    assert_eq!(
        independence(&joint_set([3, 47, 47, 902]), "", 2)["disposition"],
        "insufficient_sample_size"
    );
    assert_eq!(independence(&joint_set([0, 100, 0, 900]), "", 2)["disposition"], "phi_undefined");
    assert_eq!(
        independence(&joint_set([3, 47, 47, 903]).with(30, "wrong,"), "", 2)["disposition"],
        "unresolved_rows"
    );
    let twice = repeated(&joint_set([5, 45, 45, 405]), "epoch", &["1", "2"]);
    assert_eq!(independence(&twice, "", 2)["disposition"], "insufficient_sample_size");
}

#[test]
fn phi_by_judging_is_shown_but_counts_only_when_asked_for() {
    let set = backtest_set(1000, 3).with(50, "correct,fail");
    let shown = independence(&set, "", 2);
    assert_eq!(
        shown["table"],
        json!({"both_wrong": 3, "actor_only_wrong": 97, "verifier_only_wrong": 50, "neither_wrong": 900})
    );
    independence(&set, "--design independent-runs", 2);
    assert_eq!(independence(&set, "--design judging", 0)["warnings"], json!(["judging_design"]));
}

#[test]
fn plans_give_the_reference_sizes() {
    let sandbox = Sandbox::new();
    let plan = sandbox.json("plan --ct 3 --expected-rate 0.0025 --actor-rate 0.05 --verifier-rate 0.05 --expected-phi 0.1", 0);
    assert_eq!(
        [
            &plan["min_samples_required"],
            &plan["recommended_samples"],
            &plan["phi_recommended_samples"]
        ],
        [598, 4374, 2500]
    );
    assert_eq!(sandbox.json("plan --ct 2 --cases 5000", 0)["escapes_allowed"], 83);
    assert_eq!(sandbox.json("plan --ct 3 --attempt 2", 0)["min_samples_required"], 956);
    assert_eq!(
        sandbox.json("plan --ct 2 --expected-rate 0.02", 2)["recommended_samples"],
        Value::Null
    );
    sandbox.run("plan --ct 4").exits(2).says("deterministic check or a person");
}
