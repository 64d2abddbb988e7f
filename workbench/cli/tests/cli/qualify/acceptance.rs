//! False blocks, escalations and the change since the last pass.

use laas_samples::Set;
use serde_json::Value;

use super::assert_earns;
use super::claims::{at_ct2, in_backtest};
use super::old_verdicts::with_ids;
use crate::harness::*;

/// The first `rows` correct actions get this verdict.
fn stopping(rows: usize, verdict: &str) -> Set {
    let mut set = backtest_set(5000, 10);
    set.rows[100..100 + rows].iter_mut().for_each(|row| row[2] = verdict.into());
    set
}

fn renewal(limit: &str, set: &Set) -> Sandbox {
    let sandbox = at_ct2();
    sandbox.put("backtest", &backtest_set(5000, 10)).qualify(0);
    sandbox
        .put("backtest", set)
        .write("plan.toml", format!("{limit}{}", sandbox.read("plan.toml")));
    sandbox
}

#[test]
fn every_summary_shows_false_blocks_and_the_change() {
    let sandbox = renewal("", &stopping(430, "fail"));
    sandbox
        .run("qualify plan.toml")
        .exits(0)
        .says("False blocks 8.78%")
        .says("430 newly blocked")
        .says("more than chance");
    sandbox.run("report judge --report judge.md").exits(0);
    assert!(sandbox.read("judge.md").contains("430 newly blocked"));
    let tripled = renewal("", &with_ids(backtest_set(5000, 30), "new-"));
    tripled
        .run("qualify plan.toml")
        .exits(0)
        .says("escapes went from 0.200% to 0.600%")
        .says("more than chance");
}

#[test]
fn a_plan_can_cap_each_on_its_upper_bound() {
    let (tripled, regression) = (backtest_set(5000, 30), "regression_not_within_limit");
    for (limit, set, objection) in [
        // 430 in 4,900 is 8.78%, and its bound is 9.47%.
        ("max_false_block_rate = 0.09", stopping(430, "fail"), "false_blocks_not_within_limit"),
        ("max_escalation_rate = 0.09", stopping(430, "abstain"), "escalations_not_within_limit"),
        ("max_regression = 0.005", tripled.clone(), regression),
        ("max_regression = 0.005", with_ids(tripled.clone(), "new-"), regression),
        ("max_regression = 0.005", stopping(430, "fail"), regression),
    ] {
        assert_earns(renewal(limit, &set).qualify(1), Value::Null, objection);
    }
    renewal("max_false_block_rate = 0.095\nmax_escalation_rate = 0.001", &stopping(430, "fail"))
        .qualify(0);
    renewal("max_regression = 0.007", &tripled).qualify(0);
    renewal("max_regression = 0.005", &with_ids(backtest_set(5000, 10), "new-")).qualify(0);
    in_backtest(&at_ct2(), "max_false_block_rate = 0.001").qualify(1);
}
