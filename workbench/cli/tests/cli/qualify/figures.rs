//! What was observed is shown apart from the worst case, each against its own denominator.

use laas_samples::Set;
use serde_json::json;

use crate::harness::*;

#[test]
fn unlabelled_rows_are_not_called_wrong_actions() {
    let set = Set::new(LABELS)
        .with(5, "correct,pass")
        .with(1, "wrong,pass")
        .with(1, "wrong,fail")
        .with(14, ",pass")
        .with(9, ",fail");
    let sandbox = Sandbox::new();
    let result = sandbox.put("set", &set).result("backtest set.parquet --ct 2", 2);
    let counts = |name: &str| {
        ["events", "cases", "unresolved"].map(|key| result[name][key].as_u64().unwrap())
    };
    assert_eq!([counts("miss_rate"), counts("false_block_rate")], [[1, 2, 14], [0, 5, 9]]);
    // 15 in 16 is the worst case, and 16 trials leave 5% for a failure when the rate is 0.95 ^ (1/16).
    assert_close(&result["miss_rate"]["upper"], 0.95_f64.powf(1.0 / 16.0));
    let run = sandbox
        .run("backtest set.parquet --ct 2")
        .says("50.00% observed (1 of 2 wrong actions)")
        .says("Label the 14 unlabelled rows");
    assert!(!run.out.contains("more clean"));
}

#[test]
fn further_cases_are_counted_without_their_repeats() {
    let set = Set::new(LABELS).with(20, "wrong,fail").with(40, "correct,pass");
    let mut set = repeated(&set, "epoch", &["0", "1", "2"]);
    set.rows[60][2] = "pass".into();
    let sandbox = Sandbox::new();
    sandbox
        .put("set", &set)
        .run("backtest set.parquet --ct 2")
        .exits(2)
        .says("109 more clean cases (327 rows)");
    for (more, code) in [(108, 1), (109, 0)] {
        let added = Set::new(LABELS).with(20, "wrong,fail").with(40 + more, "correct,pass");
        let mut added = repeated(&added, "epoch", &["0", "1", "2"]);
        added.rows[0][2] = "pass".into();
        sandbox.put("set", &added).run("backtest set.parquet --ct 2").exits(code);
    }
}

#[test]
fn weights_apply_to_every_rate() {
    let hard = Set::new("stratum ground_truth verifier_verdict")
        .with(50, "hard,wrong,pass")
        .with(450, "hard,wrong,fail");
    let hard = hard.with(250, "hard,correct,fail").with(250, "hard,correct,pass");
    let set = hard.with(10, "easy,wrong,fail").with(990, "easy,correct,pass");
    let result = Sandbox::new()
        .put("set", &set)
        .result("backtest set.parquet --ct 2 --weights easy=0.9,hard=0.1", 0);
    assert_close(&result["miss_rate"]["rate"], 0.005 / (0.05 + 0.009));
    assert_close(&result["false_block_rate"]["rate"], 0.025 / (0.05 + 0.891));
    let upper = result["false_block_rate"]["upper"].as_f64().unwrap();
    assert!((0.0266..0.035).contains(&upper), "{upper}");
}

#[test]
fn repeated_controls_are_counted_the_same_way_above_the_line_and_below() {
    let set = repeated(&suite("fail", "pass").with(3, ",correct,fail"), "epoch", &["1", "2"]);
    Sandbox::ready()
        .put("twice", &set)
        .run("qualify exact.toml")
        .says("rejected 6 of 66 rows (33 controls)");
}

#[test]
fn monitoring_names_the_rows_that_it_does_not_judge_and_keeps_versions_apart() {
    let set = Set::new("ct ground_truth verifier_verdict")
        .with(21, "1,wrong,pass")
        .with(50, "4,correct,pass");
    let sandbox = Sandbox::new();
    sandbox
        .put("set", &set)
        .run("monitor set.parquet")
        .exits(2)
        .says("NOT JUDGED the verifier at CT1")
        .says("21 in 21 outcomes");
    assert_eq!(sandbox.json("monitor set.parquet --ct 4", 2)["not_judged"][0]["escapes"], 21);

    let mut set = Set::new("verifier_version ground_truth verifier_verdict");
    for _ in 0..30 {
        set = set
            .with(200, "1.0.0,correct,pass")
            .with(9, "2.0.0,correct,pass")
            .with(1, "2.0.0,wrong,pass");
    }
    let outcome = sandbox.put("set", &set).json("monitor set.parquet --ct 2", 1);
    let verdicts: Vec<_> = outcome["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(|r| json!([r["verifier_version"], r["verdict"]]))
        .collect();
    assert_eq!(verdicts, [json!(["1.0.0", "pass"]), json!(["2.0.0", "fail"])]);
}
