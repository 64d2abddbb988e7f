//! What each tier takes.

mod acceptance;
mod bad_news;
mod claims;
mod figures;
mod identity;
mod old_verdicts;
mod own_rows;
mod selections;
mod simulations;
mod status;
mod unselected;

use laas_samples::Set;
use old_verdicts::with_ids;
use serde_json::{Value, json};

use crate::harness::*;

#[track_caller]
fn assert_earns(dossier: Value, ceiling: Value, objection: &str) {
    assert_eq!(dossier["ct_ceiling"], ceiling, "{dossier}");
    assert!(objections(&dossier).contains(&objection), "{:?}", objections(&dossier));
}

#[test]
fn the_demo_runs_the_main_job_and_keeps_its_key_elsewhere() {
    let sandbox = Sandbox::new();
    let run = sandbox
        .run("demo")
        .exits(0)
        .says("synthetic")
        .says("fraud-judge@1.2.0 may gate up to CT3")
        .says("echo-judge@0.9.0 earned no tier");
    assert_eq!([run.out.matches("\nALLOW").count(), run.out.matches("\nBLOCK").count()], [1, 2]);
    assert!(
        sandbox
            .files("laas-demo")
            .values()
            .all(|bytes| !String::from_utf8_lossy(bytes).contains("secret"))
    );
    sandbox.run("demo").exits(0).says("cd laas-demo-2");
    sandbox.run("demo laas-demo").exits(3).says("not empty");
    sandbox.run("init new --key-dir new/keys").exits(3).says("inside the workspace");
}

#[test]
fn a_good_model_earns_its_target_and_no_more() {
    let sandbox = Sandbox::ready();
    assert_eq!(sandbox.qualify(0)["independence_basis"], "distinct_lineage_low_correlation");
    assert_eq!(
        sandbox.edit("plan.toml", "target_ct = 3", "target_ct = 2").qualify(0)["ct_ceiling"],
        2
    );
    assert_earns(
        sandbox.edit("plan.toml", "target_ct = 2", "target_ct = 4").qualify(1),
        json!(3),
        "model_at_approval_tier",
    );
}

#[test]
fn pass_all_fail_all_and_coin_flip_verifiers_earn_nothing() {
    // So few cases are wrong that each of them passes the escape-rate bound.
    for (missed, blocked) in [(30, 0), (0, 12_000), (15, 6000)] {
        let set = Set::new(LABELS).with(missed, "wrong,pass").with(30 - missed, "wrong,fail");
        let sandbox = Sandbox::ready();
        sandbox.put(
            "backtest",
            &set.with(blocked, "correct,fail").with(12_000 - blocked, "correct,pass"),
        );
        sandbox.run("backtest backtest.parquet --ct 3").exits(0).says("hollow");
        assert_earns(sandbox.qualify(1), Value::Null, "not_informative");
    }
}

#[test]
fn a_fault_in_the_suite_or_in_phi_leaves_ct2() {
    let few = |column: usize, value: &str| {
        let mut set = suite("fail", "pass");
        set.rows.remove(set.rows.iter().position(|row| row[column] == value).unwrap());
        set
    };
    for (name, set, code, objection) in [
        ("negative", suite("fail", "pass").with(1, "other,wrong,pass"), 1, "known_bad_passed"),
        ("negative", suite("abstain", "pass"), 1, "known_bad_undecided"),
        ("negative", suite("fail", "fail"), 1, "controls_rejected"),
        ("negative", suite("fail", "pass").with(1, "payee,wrong,error"), 2, "unresolved_rows"),
        ("negative", suite("fail", "pass").with(1, "payee,,pass"), 2, "unresolved_rows"),
        ("negative", repeated(&few(1, "amount"), "epoch", &["1", "2"]), 2, "category_uncovered"),
        ("negative", few(2, "correct"), 2, "too_few_controls"),
        ("hard", joint_set([25, 75, 75, 825]), 1, "correlation_not_demonstrated"),
        ("hard", backtest_set(2000, 1).with(100, "correct,fail"), 2, "independence_indeterminate"),
    ] {
        assert_earns(Sandbox::ready().put(name, &set).qualify(code), json!(2), objection);
    }
}

#[test]
fn a_model_that_fails_where_the_actor_fails_earns_nothing() {
    let dossier = Sandbox::ready().put("hard", &joint_set([60, 40, 40, 860])).qualify(1);
    assert_eq!(dossier["barred_from_ct"], 2);
    assert_earns(dossier, Value::Null, "correlation_shown_too_high");
}

#[test]
fn kinship_and_self_made_labels_earn_nothing() {
    for (old, new, objection) in [
        ("lineage = \"birch\"", "lineage = \"Alder\"", "same_lineage"),
        ("id = \"judge\"", "id = \"agent\"", "verifier_is_actor"),
        ("\"ledger\"", "\"Judge@1.0.0, spot-checked\"", "labelled_by_verifier"),
        ("\"ledger\"", "\"birch-2\"", "labelled_by_verifier"),
    ] {
        assert_earns(
            Sandbox::ready().edit("plan.toml", old, new).qualify(1),
            Value::Null,
            objection,
        );
    }
}

#[test]
fn token_evidence_is_indeterminate() {
    let set = Set::new(LABELS).with(29, "wrong,fail").with(1000, "correct,pass");
    let set = repeated(&set, "epoch", &["1", "2"]);
    assert_earns(
        Sandbox::ready().put("backtest", &set).qualify(2),
        Value::Null,
        "too_few_wrong_cases",
    );
}

#[test]
fn a_thin_tier_relies_on_a_higher_pass_and_a_failed_one_caps_the_ceiling() {
    let tiered = |escapes: usize| {
        with_column(backtest_set(1000, 0), "ct", |_| "3".into())
            .with(escapes, "wrong,pass,2")
            .with(50, "correct,pass,2")
    };
    assert_eq!(
        Sandbox::ready().put("backtest", &tiered(0)).qualify(0)["tiers"][0]["relies_on_ct"],
        3
    );
    assert_earns(
        Sandbox::ready().put("backtest", &tiered(20)).qualify(1),
        Value::Null,
        "escape_rate_shown_too_high",
    );
    let hidden = tiered(0).with(20, "wrong,error,2");
    assert_earns(
        Sandbox::ready().put("backtest", &hidden).qualify(2),
        Value::Null,
        "backtest_indeterminate",
    );
}

#[test]
fn a_person_earns_ct4_on_ct3s_evidence() {
    let sandbox = Sandbox::ready();
    sandbox.edit("plan.toml", "\"model\"", "\"human\"").edit(
        "plan.toml",
        "target_ct = 3",
        "target_ct = 4",
    );
    assert_eq!(
        sandbox.put("hard", &joint_set([60, 40, 40, 860])).qualify(0)["independence_basis"],
        "human"
    );
    let kin = Sandbox::ready();
    kin.edit("plan.toml", "\"model\"", "\"human\"").edit("plan.toml", "\"birch\"", "\"alder\"");
    assert_earns(kin.qualify(1), Value::Null, "same_lineage");
}

#[test]
fn a_deterministic_verifier_must_be_exact_twice() {
    assert_eq!(Sandbox::ready().json("qualify exact.toml", 0)["ct_ceiling"], 4);
    let mut flipping = repeated(&suite("fail", "pass"), "epoch", &["1", "2"]);
    flipping.rows[49][3] = "fail".into();
    for (name, set, code, objection) in [
        ("twice", suite("fail", "pass"), 2, "not_repeated"),
        ("twice", flipping, 1, "not_deterministic"),
        ("backtest", backtest_set(5000, 1), 1, "exact_check_escaped"),
        ("backtest", backtest_set(200, 0).with(1, "correct,abstain"), 1, "exact_check_abstained"),
    ] {
        let sandbox = Sandbox::ready();
        sandbox.write(
            "exact.toml",
            format!(
                "{EXACT_PLAN}backtest = {{ data = 'backtest.parquet', labelled_by = 'audit' }}"
            ),
        );
        assert_earns(
            sandbox.put(name, &set).json("qualify exact.toml", code),
            Value::Null,
            objection,
        );
    }
}

#[test]
fn a_bad_plan_is_refused_and_records_nothing() {
    let sandbox = Sandbox::ready();
    let before = sandbox.files("registry");
    sandbox.put("others", &with_column(backtest_set(1000, 0), "actor_id", |_| "other".into()));
    for (old, new, complaint) in [
        ("valid_for_days", "valid_for_day", "line 4: unknown field `valid_for_day`"),
        ("\"1.0.0\"", "\"1.0\"", "line 8"),
        ("\"model\"", "\"deterministic\"", "called deterministic"),
        ("lineage = \"birch\"", "lineage = \"n/a\"", "has no `lineage`"),
        ("[backtest]", "[backtest]\nmin_wrong_cases = 5", "below 30"),
        ("[independence]", "[independence]\nweights = { a = 1 }", "does not belong"),
        ("[backtest]", "[backtest]\nrerun_at = 2999-01-01T00:00:00Z", "in the future"),
        ("[\"payee\", \"amount\"]", "[]", "covers nothing"),
        ("prompt.txt", "gone.txt", "gone.txt"),
        (
            "[backtest]",
            "[backtest]\nmapping = { columns = { ground_truth = 'Verifier Verdict' } }",
            "own output",
        ),
        ("[backtest]", "[backtest]\nmapping = { threshold = 0.5 }", "same threshold"),
        ("backtest.parquet", "others.parquet", "no row has `agent`"),
    ] {
        sandbox
            .write("plan.toml", PLAN)
            .edit("plan.toml", old, new)
            .run("qualify plan.toml")
            .exits(3)
            .says(complaint);
    }
    sandbox.write("plan.toml", format!("\u{feff}{}", PLAN.replace('\n', "\r\n")));
    assert_eq!(sandbox.json("qualify plan.toml --dry-run", 0)["rows"]["negative_suite"], 50);
    sandbox.run("qualify plan.toml --at 2020-01-01T00:00:00Z").exits(3);
    assert_eq!(sandbox.files("registry"), before);
}

#[test]
fn a_plan_can_reweight() {
    let set = with_column(backtest_set(2000, 10), "stratum", |at| {
        if at < 500 { "hard" } else { "routine" }.into()
    });
    assert_eq!(Sandbox::ready().put("backtest", &set).qualify(1)["ct_ceiling"], 2);
    let sandbox = Sandbox::ready();
    sandbox.edit(
        "plan.toml",
        "[backtest]",
        "[backtest]\nweights = { hard = 0.02, routine = 0.98 }",
    );
    sandbox.put("backtest", &set).qualify(0);
    sandbox.run("evidence verify --recompute").exits(0);
}

#[test]
fn choosing_among_candidates_raises_the_floor() {
    let two = |n| repeated(&backtest_set(n, 0), "verifier_id", &["judge", "rival"]);
    Sandbox::ready()
        .put("backtest", &two(735))
        .run("qualify plan.toml")
        .exits(2)
        .says("at least 736 cases");
    Sandbox::ready().put("backtest", &two(736)).qualify(0);
    Sandbox::ready().edit("plan.toml", "[backtest]", "[backtest]\ncandidates = 20").qualify(2);
}

#[test]
fn a_retry_is_judged_at_a_tighter_level() {
    let sandbox = Sandbox::ready();
    let attempt = |n, escapes, code| {
        let set = with_ids(backtest_set(n, escapes), &format!("{n}-"));
        sandbox.put("backtest", &set).qualify(code)["tiers"][1]["attempt"].take()
    };
    assert_eq!(attempt(500, 0, 2), 1, "below the floor, so no chance is spent");
    assert_eq!(attempt(700, 2, 1), 1);
    assert_eq!(attempt(700, 2, 1), 1, "the same data is the same try");
    assert_eq!(attempt(955, 0, 2), 2);
    assert_eq!(attempt(956, 0, 0), 2);
    assert_eq!(attempt(701, 2, 1), 1, "a pass starts the count again");
    assert_eq!(attempt(956, 0, 0), 2);
    assert_eq!(attempt(702, 0, 2), 2, "passing again on old data does not");
}

#[test]
fn passing_again_on_old_verdicts_in_another_form_clears_no_tries() {
    let sandbox = Sandbox::ready();
    let attempt = |n, escapes, code| {
        let set = with_ids(backtest_set(n, escapes), &format!("{escapes}-"));
        sandbox.put("backtest", &set).qualify(code)["tiers"][1]["attempt"].take()
    };
    assert_eq!([attempt(2000, 0, 0), attempt(700, 2, 1)], [1, 1]);
    sandbox.edit("plan.toml", "[backtest]", "[backtest]\nmax_cluster_size = 1");
    assert_eq!([attempt(2000, 0, 0), attempt(2100, 0, 0)], [2, 2]);
}
