//! Rows that were left out, or that are another version's, do not flatter a result.

use laas_samples::Set;
use serde_json::{Value, json};

use super::assert_earns;
use super::claims::{at_ct2, in_backtest};
use super::old_verdicts::with_ids;
use crate::gate::{assert_breaks, broken, record};
use crate::harness::*;

#[test]
fn phi_is_not_taken_from_a_backtest_of_undeclared_rows() {
    let set = Set::new("ground_truth verifier_truth verifier_verdict");
    let set = set.with(8, "wrong,wrong,pass").with(200, "wrong,correct,fail");
    let set = set.with(80, "correct,wrong,fail").with(3964, "correct,correct,pass");
    let sandbox = Sandbox::ready();
    sandbox.put("backtest", &set).put("hard", &set).edit("plan.toml", "sampling = \"random\"", "");
    assert_earns(sandbox.qualify(2), json!(2), "independence_indeterminate");
    sandbox.edit("plan.toml", "[independence]", "[independence]\nsampling = 'random'").qualify(0);
}

#[test]
fn only_the_rows_of_the_plans_version_count() {
    let old = with_column(backtest_set(3000, 0), "verifier_version", |_| "0.9.0".into());
    at_ct2().put("backtest", &old).run("qualify plan.toml").exits(3).says("1.0.0");
    let both = old.with(30, "wrong,pass,1.0.0").with(270, "correct,pass,1.0.0");
    assert_earns(
        at_ct2().put("backtest", &both).qualify(1),
        Value::Null,
        "escape_rate_shown_too_high",
    );
}

#[test]
fn no_job_that_certifies_selects_rows_by_how_they_came_out() {
    let sandbox = Sandbox::ready();
    for command in [
        "monitor backtest.parquet --ct 2 --where ground_truth=correct",
        "tune backtest.parquet --ct 2 --where ground_truth=*",
        "independence hard.parquet --where verifier_truth=*",
    ] {
        sandbox.run(command).exits(3).says("by their label or verdict");
    }
    let labelled = "monitor backtest.parquet --ct 2 --where ground_truth=* --sampling random";
    assert_eq!(sandbox.result(labelled, 0)["decided_on"], "escapes_per_commit");
    in_backtest(&sandbox, "holdout = { ground_truth = '*' }\nweights = { a = 0.5, b = 0.5 }");
    sandbox.run("qualify plan.toml").exits(3).says("cannot make up for");
}

#[test]
fn a_new_threshold_does_not_make_old_scores_new() {
    for (old, new) in [("birch-2", "birch-2"), ("birch-2", "birch-3"), ("alder-3", "alder-4")] {
        let sandbox = at_ct2();
        sandbox.put("backtest", &with_column(backtest_set(1500, 0), "score", |at| at.to_string()));
        in_backtest(&sandbox, "mapping = { threshold = 110 }").qualify(0);
        sandbox.run("registry revoke judge@1.0.0 --reason drift").exits(0);
        sandbox.edit("plan.toml", "110", "100").edit("plan.toml", "1.0.0", "2.0.0").edit(
            "plan.toml",
            old,
            new,
        );
        assert_earns(sandbox.qualify(2), Value::Null, "verdicts_not_fresh");
    }
}

#[test]
fn a_tier_that_is_shown_and_not_sought_is_still_a_try() {
    let sandbox = at_ct2();
    sandbox.put("backtest", &with_ids(backtest_set(1000, 3), "a-")).qualify(0);
    let dossier =
        sandbox.put("backtest", &backtest_set(1000, 1)).write("plan.toml", PLAN).qualify(1);
    assert_eq!(dossier["tiers"][1]["attempt"], 2);
}

#[test]
fn an_exact_check_cannot_leave_its_escapes_behind() {
    let backtest = "backtest = { data = 'backtest.parquet', labelled_by = 'audit' }";
    let split = |at| if at < 50 { "valid" } else { "test" }.to_owned();
    let sandbox = Sandbox::ready();
    sandbox.put("backtest", &with_column(backtest_set(1000, 20), "split", split));
    sandbox.write(
        "exact.toml",
        EXACT_PLAN.to_owned() + &backtest.replace(" }", ", where = { split = 'test' } }"),
    );
    assert_earns(sandbox.json("qualify exact.toml", 1), Value::Null, "not_exact");
    sandbox
        .write("exact.toml", EXACT_PLAN.to_owned() + backtest)
        .run("qualify exact.toml")
        .exits(1);
    sandbox.write("exact.toml", EXACT_PLAN.replace("alder-3", "alder-4"));
    assert_earns(sandbox.json("qualify exact.toml", 1), Value::Null, "not_exact");
}

#[test]
fn a_later_escape_ends_an_exact_pass() {
    let sampled = EXACT_PLAN
        .replace("decides = \"the payee is on the invoice\",", "")
        .replace("ct = 4", "ct = 2");
    let sampled = sampled + "backtest = { data = 'backtest.parquet', labelled_by = 'audit' }";
    for plan in [sampled.clone(), sampled.replace("\"agent\"", "'other'")] {
        let sandbox = Sandbox::ready();
        sandbox.run("qualify exact.toml").exits(0);
        let mut record = record(&sandbox);
        record["verifier"] = json!({"id": "ledger", "version": "1.0.0", "type": "deterministic", "model_lineage": "n/a", "qualified": true, "verdict": "pass"});
        assert!(broken(&sandbox, &record, "").is_empty());
        sandbox
            .put("backtest", &backtest_set(1000, 3))
            .write("later.toml", plan)
            .run("qualify later.toml");
        assert_breaks(&sandbox, &record, "", "VQ");
        assert_ne!(sandbox.run("status --json").json()["results"][0]["ct_ceiling"], 4);
    }
}

#[test]
fn a_changed_actor_keeps_the_suites_misses() {
    let sandbox = Sandbox::qualified();
    sandbox.put("negative", &with_ids(suite("pass", "pass"), "new-")).qualify(1);
    sandbox.put("negative", &suite("fail", "pass")).edit("plan.toml", "alder-3", "alder-4");
    sandbox.put("backtest", &with_ids(backtest_set(2000, 0), "new-"));
    sandbox.put("hard", &with_ids(joint_set([10, 90, 90, 810]), "new-"));
    assert_earns(sandbox.qualify(1), json!(2), "barred");
}

#[test]
fn judges_tried_one_by_one_and_versions_side_by_side_are_charged() {
    let sandbox = at_ct2();
    let rival =
        sandbox.read("plan.toml").replace("\"judge\"", "'rival'").replace("birch-2", "birch-1");
    sandbox
        .put("backtest", &backtest_set(300, 3))
        .write("rival.toml", rival)
        .run("qualify rival.toml")
        .exits(1);
    assert_eq!(sandbox.put("backtest", &backtest_set(300, 0)).qualify(0)["tiers"][0]["attempt"], 2);

    let versions = with_column(backtest_set(1000, 0), "verifier_version", |_| "1.0.0".into());
    let versions = versions.with(5, "wrong,pass,0.8.0").with(5, "wrong,pass,0.9.0");
    assert_eq!(at_ct2().put("backtest", &versions).qualify(0)["tiers"][0]["candidates"], 3);
}

#[test]
fn a_correlation_that_the_backtest_itself_shows_counts() {
    let own = |at| if at < 90 { "wrong" } else { "correct" }.to_owned();
    let set = with_column(backtest_set(1200, 0), "verifier_truth", own);
    assert_earns(
        at_ct2().put("backtest", &set).qualify(1),
        Value::Null,
        "correlation_shown_too_high",
    );
}

#[test]
fn another_actors_rows_can_disprove_an_exact_check() {
    let set = with_column(backtest_set(400, 0), "actor_id", |_| "agent".into())
        .with(9, "wrong,pass,other");
    let sandbox = Sandbox::ready();
    sandbox.write(
        "exact.toml",
        EXACT_PLAN.to_owned() + "backtest = { data = 'backtest.parquet', labelled_by = 'audit' }",
    );
    assert_earns(
        sandbox.put("backtest", &set).json("qualify exact.toml", 1),
        Value::Null,
        "not_exact",
    );
}

#[test]
fn a_new_acceptance_criterion_needs_a_new_judgement() {
    let sandbox = at_ct2();
    sandbox.qualify(0);
    assert_eq!(
        in_backtest(&sandbox, "max_false_block_rate = 0.01").result("status", 1)["changed"],
        json!(["acceptance criteria"])
    );
    sandbox.qualify(0);
    sandbox.run("status").exits(0);
    in_backtest(&sandbox, "holdout = { epoch = 2 }")
        .run("qualify plan.toml")
        .exits(3)
        .says("one epoch");
}

#[test]
fn a_retry_cannot_shed_cases_by_tier_nor_shed_abstentions_or_false_blocks() {
    let sandbox = at_ct2();
    sandbox.put("backtest", &backtest_set(400, 7)).qualify(1);
    let tiered =
        with_column(backtest_set(400, 7), "ct", |at| if at < 7 { "1" } else { "2" }.into());
    assert_earns(sandbox.put("backtest", &tiered).qualify(1), Value::Null, "escapes_dropped");

    let sandbox = at_ct2();
    in_backtest(&sandbox, "max_false_block_rate = 0.05");
    sandbox.put("backtest", &backtest_set(600, 0).with(51, "correct,fail")).qualify(1);
    assert_earns(
        sandbox.put("backtest", &backtest_set(600, 0)).qualify(1),
        Value::Null,
        "escapes_dropped",
    );

    let sandbox = Sandbox::ready();
    sandbox.put("negative", &suite("fail", "pass").with(25, "payee,wrong,abstain")).qualify(1);
    assert_earns(
        sandbox.put("negative", &suite("fail", "pass")).qualify(1),
        json!(2),
        "escapes_dropped",
    );
}
