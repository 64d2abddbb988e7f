//! `compare`, `tune` and `monitor`.

use laas_samples::Set;
use serde_json::{Value, json};

use crate::harness::*;

fn compare(before: &Set, after: &Set, flags: &str, code: i32) -> Value {
    Sandbox::new()
        .put("before", before)
        .put("after", after)
        .result(&format!("compare before.parquet after.parquet {flags}"), code)
}

/// The set with `column` of these rows changed.
fn changed(mut set: Set, rows: std::ops::Range<usize>, column: usize, value: &str) -> Set {
    rows.for_each(|at| set.rows[at][column] = value.into());
    set
}

#[test]
fn a_published_paired_example_comes_out_whatever_the_order_and_the_verifiers_names() {
    let before = Set::new(LABELS).with(7, "wrong,pass").with(14, "wrong,fail");
    let mut after = Set::new(LABELS).with(20, "wrong,fail").with(1, "wrong,pass");
    after.rows.reverse();
    let named = |set, name: &'static str| with_column(set, "verifier_id", |_| name.into());
    let result = compare(&named(before, "v1"), &named(after, "v2"), "--ct 2", 2);
    assert_eq!([&result["pairs"], &result["newly_escaped"], &result["newly_caught"]], [21, 1, 7]);
    assert_close(&result["p_worse"], 255.0 / 256.0);
    assert_close(&result["difference_interval"][0], -0.517_232_276_421_377_4);
    assert_close(&result["difference_interval"][1], -0.026_003_032_480_868_54);
    assert_eq!(result["cases"]["newly_escaped"], json!(["case-21"]));
}

#[test]
fn a_change_passes_on_its_own_backtest_and_within_its_margins() {
    let (before, worse) = (backtest_set(2000, 0), backtest_set(2000, 10));
    assert_eq!(compare(&before, &worse, "--ct 2", 2)["warnings"], json!(["worse"]));
    compare(&before, &worse, "--ct 2 --margin 0.01", 0);
    assert_eq!(
        compare(&before, &worse, "--ct 2 --margin 0.005", 1)["disposition"],
        "difference_exceeds_margin"
    );
    compare(&worse, &worse, "--ct 3 --margin 0.01", 1);

    let stricter = changed(before.clone(), 100..160, 2, "fail");
    assert_eq!(
        compare(&before, &stricter, "--ct 2 --margin 0.005", 0)["false_blocks"]["newly_blocked"],
        60
    );
    compare(&before, &stricter, "--ct 2 --false-block-margin 0.02", 1);
    let mut hidden = stricter;
    hidden.rows.drain(100..160);
    compare(&before, &hidden, "--ct 2 --false-block-margin 0.02", 2);
}

#[test]
fn dropping_relabelling_or_losing_a_verdict_never_flatters_a_change() {
    let (before, flags) = (backtest_set(2000, 0), "--ct 2 --margin 0.005");
    let mut dropped = backtest_set(2000, 10);
    dropped.rows.drain(..10);
    let result = compare(&before, &dropped, flags, 2);
    assert_eq!(
        (&result["disposition"], &result["only_before"]),
        (&json!("unmatched_cases"), &json!(10))
    );
    assert_eq!(
        compare(&before, &changed(before.clone(), 0..10, 2, ""), flags, 2)["disposition"],
        "unresolved_rows"
    );

    let (escaping, relabelled) =
        (backtest_set(2000, 10), changed(backtest_set(2000, 10), 0..10, 1, "correct"));
    let result = compare(&escaping, &relabelled, flags, 0);
    assert_eq!([&result["label_changed"], &result["newly_caught"]], [10, 0]);
    assert_eq!(compare(&escaping, &relabelled, "--ct 2 --new-actor", 0)["newly_caught"], 10);

    let both = repeated(&before, "verifier_id", &["a", "b"]);
    compare(&both, &repeated(&before, "verifier_id", &["a"]), "--ct 2", 2);
}

#[test]
fn clusters_widen_a_comparison() {
    let (before, after) = (backtest_set(6000, 0), backtest_set(6000, 20));
    let flags = "--ct 2 --margin 0.008";
    assert!(compare(&before, &after, flags, 0)["p_worse"].as_f64().unwrap() < 1e-5);
    let tens = |set| with_column(set, "cluster", |at| (at / 10).to_string());
    let sandbox = Sandbox::new();
    sandbox.put("before", &tens(before.clone())).put("after", &after);
    sandbox.run("compare before.parquet after.parquet --ct 2").exits(3).says("column `cluster`");
    // Two whole clusters got worse and none better, which is two tosses of a coin.
    assert_close(&compare(&tens(before), &tens(after), flags, 1)["p_worse"], 0.25);
}

/// Wrong cases score 1 to 100 and correct ones 50 upwards.
fn scored(n: usize) -> Set {
    with_column(backtest_set(n, 0), "score", |at| {
        if at < 100 { at + 1 } else { at - 50 }.to_string()
    })
}

#[test]
fn tune_gives_the_laxest_certified_threshold_or_none() {
    let sandbox = Sandbox::ready();
    // 1,000 cases allow 12 escapes at CT2, so wrong cases scoring 89 to 100 may pass.
    let tuned = sandbox.put("scores", &scored(1000)).result("tune scores.parquet --ct 2", 0);
    assert_eq!((&tuned["threshold"], &tuned["certified_bound"]), (&json!(89.0), &json!(0.02)));
    assert_eq!(tuned["false_block_rate"]["events"], 89 - 50);
    sandbox.run("evidence verify --recompute --data scores.parquet").exits(0);
    let unscored = changed(changed(scored(1000), 0..5, 3, ""), 0..5, 2, "error");
    assert_eq!(
        sandbox.put("scores", &unscored).result("tune scores.parquet --ct 2", 0)["threshold"],
        94.0
    );
    assert_eq!(
        sandbox.put("scores", &scored(148)).result("tune scores.parquet --ct 2", 2)["threshold"],
        Value::Null
    );
    Sandbox::new()
        .put("scores", &scored(1000))
        .run("tune scores.parquet --ct 2")
        .exits(3)
        .says("laas init");
}

#[test]
fn qualify_refuses_cases_that_were_tuned_on() {
    let renamed = |mut set: Set, from: usize| {
        set.rows.iter_mut().skip(from).for_each(|row| row[0].insert_str(0, "tuning-"));
        set
    };
    let sandbox = Sandbox::ready();
    sandbox.put("scores", &renamed(scored(1000), 0)).run("tune scores.parquet --ct 2").exits(0);
    sandbox.qualify(0);
    std::fs::remove_dir_all(sandbox.path("cases")).unwrap();
    assert!(objections(&sandbox.qualify(2)).contains(&"tuning_cases_unknown"));
    sandbox.run("tune scores.parquet --ct 2").exits(0);
    sandbox.qualify(0);
    sandbox.put("scores", &renamed(scored(1000), 1)).run("tune scores.parquet --ct 2").exits(0);
    sandbox
        .run("qualify plan.toml")
        .exits(1)
        .says("shares 1 id, input or cluster with the tuning set");

    let elsewhere = Sandbox::ready();
    elsewhere
        .put("scores", &scored(200))
        .write("plan.toml", format!("{PLAN}[tuning]\ndata = 'scores.parquet'"));
    assert!(objections(&elsewhere.qualify(1)).contains(&"tuned_on_these_cases"));
}

fn monitor(set: &Set, flags: &str, code: i32) -> Value {
    Sandbox::new().put("set", set).result(&format!("monitor set.parquet --ct 2 {flags}"), code)
}

#[test]
fn monitoring_passes_at_the_anytime_floor_and_an_alarm_withdraws_that() {
    let clean = |n| Set::new(LABELS).with(n, "correct,pass");
    assert_eq!(monitor(&clean(223), "", 2)["more_clean_cases"], 1);
    monitor(&clean(224), "", 0);

    // The limit is ln 8000, which 13 steps of ln 2 pass.
    let drifting = clean(5000).with(13, "wrong,pass");
    let alarm = monitor(&drifting, "", 1);
    assert_eq!(alarm["alarm_at"], 5013);
    assert!(alarm["anytime_upper"].as_f64().unwrap() < 0.02);
    assert_eq!(
        monitor(&clean(5000).with(13, "wrong,error"), "", 2)["disposition"],
        "unresolved_rows"
    );

    let spread = |at: usize| {
        jiff::Timestamp::from_second(if at < 5000 { at } else { (at - 5000) * 300 } as i64)
            .unwrap()
            .to_string()
    };
    let padded = with_column(drifting.clone(), "Decided At", |at| format!(" {} ", spread(at)));
    monitor(&padded, "--order-by decided_at", 0);
    monitor(&with_column(drifting, "Decided At", spread), "--order-by decided_at", 0);
    let repeats = repeated(&clean(500), "epoch", &["1", "2"]);
    assert_eq!(monitor(&repeats, "", 2)["disposition"], "requires_independent_cases");
}

#[test]
fn a_change_does_not_pass_by_leaving_out_the_old_escapes() {
    let (before, mut after) = (backtest_set(1000, 40), backtest_set(1000, 40));
    after.rows.retain(|row| (&*row[1], &*row[2]) != ("wrong", "pass"));
    assert_eq!(compare(&before, &after, "--ct 2", 2)["disposition"], "unmatched_cases");
}
