//! What counts against a verifier follows it: into a stack, to a new name, and beside the rows picked.

use laas_samples::Set;
use serde_json::Value;

use super::assert_earns;
use super::claims::{at_ct2, in_backtest, stack_of};
use super::old_verdicts::with_ids;
use crate::harness::*;

/// `j0` is qualified by `alone.toml`, and `plan.toml` is for a stack of these judges.
fn member_qualified(members: &[usize]) -> Sandbox {
    let sandbox = at_ct2();
    let alone = sandbox.read("plan.toml").replace("\"judge\"", "'j0'");
    sandbox.write("alone.toml", alone.replace("backtest.parquet", "alone.parquet"));
    sandbox.put("alone", &with_ids(backtest_set(1000, 0), "a-")).run("qualify alone.toml").exits(0);
    stack_of(&sandbox, members);
    sandbox
}

/// The same cases, of which each judge lets so many escape.
fn judges(escapes: &[usize]) -> Set {
    let of = |(at, &n)| repeated(&backtest_set(1000, n), "verifier_id", &[&format!("j{at}")]);
    let sets: Vec<_> = escapes.iter().enumerate().map(of).collect();
    Set { columns: sets[0].columns.clone(), rows: sets.into_iter().flat_map(|s| s.rows).collect() }
}

pub fn standing(sandbox: &Sandbox, verifier: &str) -> Value {
    let listed = sandbox.run("registry list --json").json();
    let mut listings = listed["results"].as_array().unwrap().iter();
    listings.find(|it| it["verifier_id"] == verifier).unwrap()["standing"].clone()
}

#[test]
fn a_members_pass_ends_with_its_failure_in_a_stack_whether_or_not_the_stack_passes() {
    for (escapes, code) in [([100, 100], 1), ([100, 0], 0)] {
        let sandbox = member_qualified(&[0, 1]);
        let dossier = sandbox.put("backtest", &judges(&escapes)).qualify(code);
        assert_eq!(standing(&sandbox, "j0"), "barred");
        sandbox.run("status").exits(1).says("STALE j0@1.0.0").says("bars CT2");
        assert_earns(sandbox.json("qualify alone.toml", 1), Value::Null, "barred");
        sandbox.run("evidence export j0 --out j0.json").exits(0);
        assert!(sandbox.read("j0.json").contains(dossier["dossier_id"].as_str().unwrap()));

        let id = dossier["dossier_id"].as_str().unwrap();
        sandbox.run(&format!("registry withdraw {id} --reason mislabelled")).exits(0);
        assert_eq!(standing(&sandbox, "j0"), "current");
    }
    let sandbox = member_qualified(&[0, 1]);
    sandbox.put("backtest", &judges(&[0, 100])).qualify(0);
    assert_eq!(standing(&sandbox, "j0"), "current", "the other member's escapes are its own");
}

#[test]
fn a_third_member_does_not_clear_the_pair() {
    let sandbox = member_qualified(&[0, 1, 2]);
    sandbox.put("backtest", &judges(&[100, 100, 0])).qualify(0);
    sandbox.edit("plan.toml", ", { id = 'j2', type = 'model', lineage = 'birch' }", "");
    sandbox.edit("plan.toml", "1.0.0", "2.0.0").put("backtest", &with_ids(judges(&[0, 0]), "new-"));
    assert_earns(sandbox.qualify(1), Value::Null, "barred");
}

#[test]
fn bars_and_tries_follow_a_new_name_unless_it_is_a_persons() {
    for (kind, escapes, code, attempt) in
        [("model", 100, 1, 2), ("model", 20, 0, 2), ("human", 100, 0, 1)]
    {
        let sandbox = at_ct2();
        sandbox.edit("plan.toml", "\"model\"", &format!("'{kind}'"));
        sandbox.put("backtest", &backtest_set(1000, escapes)).qualify(1);
        sandbox.put("backtest", &with_ids(backtest_set(1000, 0), "new-"));
        let dossier = sandbox.edit("plan.toml", "\"judge\"", "'renamed'").qualify(code);
        assert_eq!(dossier["tiers"][0]["attempt"], attempt);
    }
}

#[test]
fn asking_again_only_about_the_mistakes_is_no_rerun() {
    for changed in [false, true] {
        let sandbox = at_ct2();
        sandbox.put("backtest", &backtest_set(1000, 15)).qualify(1);
        if changed {
            sandbox.edit("plan.toml", "birch-2", "birch-3").edit("plan.toml", "1.0.0", "2.0.0");
        }
        sandbox.put("backtest", &backtest_set(1000, 0));
        assert_earns(sandbox.qualify(2), Value::Null, "verdicts_not_fresh");
        in_backtest(&sandbox, &format!("rerun_at = {}", jiff::Timestamp::now())).qualify(0);
    }
}

#[test]
fn the_rows_that_a_split_leaves_out_must_not_show_a_failure() {
    let split = |escapes| {
        let mut set = repeated(&backtest_set(1000, 0), "split", &["test"]);
        set.rows.extend(
            repeated(&with_ids(backtest_set(1000, escapes), "v-"), "split", &["valid"]).rows,
        );
        set
    };
    let sandbox = at_ct2();
    in_backtest(&sandbox, "where = { split = 'test' }").put("backtest", &split(100));
    assert_earns(sandbox.qualify(2), Value::Null, "unselected_rows_fail");
    sandbox.put("backtest", &split(5)).qualify(0);
}

#[test]
fn misses_in_a_tuning_set_or_an_independence_run_are_pointed_out() {
    let sandbox = Sandbox::ready();
    let hard = with_column(joint_set([10, 90, 90, 810]), "verifier_verdict", |_| "pass".into());
    sandbox.put("hard", &hard).put("tuning", &with_ids(backtest_set(1000, 80), "t-"));
    sandbox.write("plan.toml", format!("{PLAN}[tuning]\ndata = 'tuning.parquet'"));
    let run = sandbox.run("qualify plan.toml").exits(0);
    run.says("tuning set it passed 80 of 100").says("independence run it passed 100 of 100");
}

#[test]
fn two_versions_may_judge_the_same_cases_and_are_two_candidates() {
    let sandbox = at_ct2();
    let both = repeated(&backtest_set(1000, 0), "verifier_version", &["0.9.0", "1.0.0"]);
    assert_eq!(sandbox.put("backtest", &both).qualify(0)["tiers"][0]["candidates"], 2);
    sandbox.run("evidence verify --recompute").exits(0);

    stack_of(&sandbox, &[0, 1]);
    let mixed = with_column(judges(&[0, 0]), "verifier_version", |at| format!("1.{}.0", at % 2));
    sandbox.put("backtest", &mixed).run("qualify plan.toml").exits(3).says("several versions");
}

#[test]
fn the_backtest_and_phi_must_lie_within_the_scope_and_be_of_the_plans_version() {
    let channel = |set| with_column(set, "channel", |at| ["x", "d"][at % 2].into());
    for (section, at_fault) in
        [("[negative_suite]", "`[backtest]` does not"), ("[backtest]", "`[independence]` does not")]
    {
        let sandbox = Sandbox::ready();
        sandbox
            .put("backtest", &channel(backtest_set(2000, 0)))
            .put("negative", &channel(suite("fail", "pass")));
        sandbox.put("hard", &channel(joint_set([20, 180, 180, 1620])));
        sandbox.edit("plan.toml", section, &format!("{section}\nwhere = {{ channel = 'x' }}"));
        sandbox.run("qualify plan.toml").exits(3).says(at_fault);
    }
    let versions = |other| repeated(&backtest_set(1000, 0), "verifier_version", &["1.0.0", other]);
    at_ct2().put("backtest", &versions("V1.0")).run("qualify plan.toml").exits(3).says("V1.0");
    let sandbox = at_ct2();
    in_backtest(
        sandbox.put("backtest", &versions("0.9.0")),
        "where = { verifier_version = '0.9.0' }",
    );
    sandbox.run("qualify plan.toml").exits(3).says("the plan is for 1.0.0");
}

#[test]
fn rows_that_are_put_back_are_judged_as_the_plan_judges_its_own() {
    let set = Set::new("split stratum ground_truth verifier_verdict");
    let set = set
        .with(300, "test,hard,correct,pass")
        .with(50, "test,hard,wrong,fail")
        .with(300, "test,easy,correct,pass");
    let set = set.with(35, "dev,hard,wrong,pass").with(3000, "dev,easy,wrong,fail");
    for rate in ["weights = { hard = 0.9, easy = 0.1 }", ""] {
        let sandbox = at_ct2();
        sandbox.put("backtest", &set).edit("plan.toml", "sampling = \"random\"", rate);
        assert_earns(
            in_backtest(&sandbox, "where = { split = 'test' }").qualify(2),
            Value::Null,
            "unselected_rows_fail",
        );
    }
    let sandbox = Sandbox::ready();
    let mut twice =
        repeated(&repeated(&suite("fail", "pass"), "epoch", &["1", "2"]), "split", &["test"]);
    twice.push("other,,correct,abstain,1,dev");
    sandbox.put("twice", &twice).edit("exact.toml", "covers", "where = { split = 'test' }, covers");
    assert_earns(sandbox.json("qualify exact.toml", 1), Value::Null, "not_exact");
}

#[test]
fn a_regression_is_measured_in_its_own_scope_and_a_shorter_term_ends_a_longer_one() {
    let sandbox = at_ct2();
    let of = |channel: &str, escapes| {
        repeated(
            &with_ids(backtest_set(3000, escapes), &format!("{channel}{escapes}-")),
            "channel",
            &[channel],
        )
    };
    in_backtest(&sandbox, "where = { channel = 'd' }").put("backtest", &of("d", 0)).qualify(0);
    sandbox
        .write("x.toml", sandbox.read("plan.toml").replace("'d'", "'x'"))
        .put("backtest", &of("x", 33));
    sandbox.run("qualify x.toml").exits(0);
    in_backtest(&sandbox, "max_regression = 0.005").put("backtest", &of("d", 27));
    assert_earns(sandbox.qualify(1), Value::Null, "regression_not_within_limit");

    let sandbox = at_ct2();
    sandbox.qualify(0);
    assert_eq!(
        sandbox.edit("plan.toml", "= 90", "= 30").result("status", 1)["changed"][0],
        "valid_for_days"
    );
    sandbox.qualify(0);
    assert_eq!(sandbox.result(&format!("status --at {}", in_days(40)), 1)["state"], "STALE");
    in_backtest(&sandbox, "holdout = { ground_truth = '*' }\nmax_escalation_rate = 0.01");
    sandbox.run("qualify plan.toml").exits(3).says("labelled rows alone");
}

#[test]
fn a_members_phi_or_its_failure_for_a_changed_actor_ends_its_own_pass() {
    let sandbox = member_qualified(&[0, 1]);
    sandbox.edit("plan.toml", "alder-3", "alder-4").put("backtest", &judges(&[100, 0])).qualify(0);
    assert_eq!(standing(&sandbox, "j0"), "actor_changed");

    let sandbox = member_qualified(&[0, 1]);
    let mut hard = repeated(&joint_set([80, 20, 20, 1380]), "verifier_id", &["j0"]);
    hard.rows.extend(repeated(&joint_set([5, 95, 95, 1305]), "verifier_id", &["j1"]).rows);
    let plan =
        sandbox.read("plan.toml") + "[independence]\ndata = 'hard.parquet'\nlabelled_by = 'ledger'";
    sandbox
        .put("backtest", &judges(&[0, 0]))
        .put("hard", &hard)
        .write("plan.toml", plan)
        .qualify(0);
    assert_eq!(standing(&sandbox, "j0"), "barred");
}

#[test]
fn neither_a_members_new_name_nor_a_deleted_date_makes_verdicts_new() {
    let sandbox = at_ct2();
    sandbox.edit("plan.toml", ", prompt = { file = \"prompt.txt\" }", "").qualify(0);
    sandbox.run("registry revoke judge@1.0.0 --reason drift").exits(0);
    stack_of(&sandbox, &[0, 1]);
    sandbox.edit("plan.toml", "\"judge\"", "'both'").edit(
        "plan.toml",
        "id = 'j0',",
        "id = 'j0', depends_on = { model = 'birch-2' },",
    );
    assert_earns(
        sandbox.put("backtest", &judges(&[0, 0])).qualify(1),
        Value::Null,
        "verdicts_not_fresh",
    );

    let old = format!("rerun_at = {}", in_days(-200));
    for tried_before in [false, true] {
        let sandbox = at_ct2();
        tried_before.then(|| sandbox.qualify(0));
        in_backtest(&sandbox, &old).qualify(2);
        assert_earns(
            sandbox.edit("plan.toml", &old, "").qualify(2),
            Value::Null,
            "verdicts_not_fresh",
        );
    }
}

#[test]
fn a_tier_that_relies_on_a_higher_one_is_still_held_to_the_plans_limits() {
    let set = with_column(backtest_set(1500, 0), "ct", |_| "3".into());
    let sandbox = Sandbox::ready();
    sandbox.put("backtest", &set.with(60, "correct,fail,2").with(80, "correct,pass,2"));
    assert_earns(
        in_backtest(&sandbox, "max_false_block_rate = 0.05").qualify(1),
        Value::Null,
        "false_blocks_not_within_limit",
    );
    in_backtest(&sandbox, "weights_by = 'ground_truth'\nweights = { correct = 1, wrong = 0 }");
    sandbox.run("qualify plan.toml").exits(3).says("a weight of 0");
}
