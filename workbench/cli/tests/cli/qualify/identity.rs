//! A verifier or an actor stays who it is until something that it states has changed.

use serde_json::{Value, json};

use super::assert_earns;
use super::bad_news::standing;
use super::claims::{at_ct2, in_backtest, stack_of};
use super::old_verdicts::with_ids;
use crate::harness::*;

const SPELLING: &str =
    "mapping = { values = { verifier_verdict = { pass = ['pass', 'ok'], fail = 'fail' } } }";

fn next_version(sandbox: &Sandbox) -> &Sandbox {
    sandbox.edit("plan.toml", "1.0.0", "2.0.0")
}

fn add_a_dependency(sandbox: &Sandbox) -> &Sandbox {
    sandbox.edit("plan.toml", "model = \"birch-2\"", "model = \"birch-2\", temperature = '0'")
}

#[test]
fn a_changed_actor_ends_its_earlier_passes_with_every_verifier() {
    for (actor, expected) in [
        ("{ model = 'alder-4' }", "actor_changed"),
        ("{ model = 'alder-3', tools = 'more' }", "actor_changed"),
        ("{}", "current"),
    ] {
        let sandbox = at_ct2();
        sandbox.qualify(0);
        sandbox.edit("exact.toml", "{ model = \"alder-3\" }", actor);
        let run = sandbox.edit("exact.toml", "\"payments\"", "'sums'").run("qualify exact.toml");
        assert_eq!(run.exits(0).out.contains("judge@1.0.0"), expected != "current");
        assert_eq!(standing(&sandbox, "judge"), expected);
        sandbox.run("evidence export judge --out judge.json").exits(0);
        assert!(sandbox.read("judge.json").contains("events/000004.json"));
        sandbox.qualify(0);
        assert_eq!(standing(&sandbox, "judge"), "current", "its own plan restores it");
    }
}

#[test]
fn a_change_that_may_change_nothing_sheds_no_bar() {
    type Edit = fn(&Sandbox) -> &Sandbox;
    let edits: [(Edit, i32); 5] = [
        (add_a_dependency, 1),
        (|sandbox| sandbox.edit("plan.toml", "\"birch-2\"", "'birch-2-2026-09-01'"), 1),
        (|sandbox| sandbox.edit("plan.toml", "\"birch-2\"", "'birch-3'"), 0),
        (|sandbox| in_backtest(sandbox, SPELLING), 1),
        (|sandbox| sandbox.write("prompt.txt", "Judge it well."), 0),
    ];
    for (edit, code) in edits {
        let sandbox = at_ct2();
        sandbox.put("backtest", &backtest_set(1000, 60)).qualify(1);
        edit(next_version(&sandbox)).put("backtest", &with_ids(backtest_set(1000, 0), "new-"));
        assert_eq!(objections(&sandbox.qualify(code)).contains(&"barred"), code == 1);

        let sandbox = at_ct2();
        sandbox.qualify(0);
        edit(next_version(&sandbox)).put("backtest", &with_ids(backtest_set(1000, 60), "new-"));
        sandbox.qualify(1);
        assert_eq!(standing(&sandbox, "judge"), if code == 1 { "barred" } else { "current" });
    }
}

#[test]
fn an_added_dependency_that_puts_the_mistakes_right_is_a_change() {
    let sandbox = at_ct2();
    sandbox.put("backtest", &backtest_set(1000, 60)).qualify(1);
    add_a_dependency(next_version(&sandbox)).put("backtest", &backtest_set(1000, 0));
    assert_earns(sandbox.qualify(1), Value::Null, "verdicts_not_fresh");
    in_backtest(&sandbox, &format!("rerun_at = {}", jiff::Timestamp::now())).qualify(0);
    assert_eq!(sandbox.result("registry show judge", 0)["standing"], "current");
    sandbox.put("backtest", &with_ids(backtest_set(1000, 0), "new-")).qualify(0);
}

#[test]
fn a_failure_at_one_threshold_holds_for_laxer_ones_only() {
    let scored = |escapes, prefix| {
        let mut set = with_ids(backtest_set(1000, escapes), prefix);
        set.columns[2] = "score".into();
        set.rows.iter_mut().for_each(|row| row[2] = u8::from(row[2] == "pass").to_string());
        set
    };
    for (threshold, code) in [("0.4", 1), ("0.6", 0)] {
        let sandbox = at_ct2();
        in_backtest(&sandbox, "mapping = { threshold = 0.5 }").put("backtest", &scored(60, "a-"));
        sandbox.qualify(1);
        next_version(&sandbox)
            .edit("plan.toml", "0.5", threshold)
            .put("backtest", &scored(0, "b-"));
        assert_eq!(objections(&sandbox.qualify(code)).contains(&"barred"), code == 1);
    }
}

#[test]
fn a_revocation_reaches_other_names_and_an_expiry_does_not() {
    for (command, expected) in [("revoke", "revoked"), ("expire", "current")] {
        let sandbox = at_ct2();
        sandbox.qualify(0);
        sandbox.edit("plan.toml", "\"judge\"", "'twin'").qualify(0);
        let ended = sandbox.json(&format!("registry {command} judge@1.0.0 --reason drift"), 0);
        assert_eq!(standing(&sandbox, "twin"), expected);
        assert_eq!(ended["also_revoked"] == json!(["twin@1.0.0"]), command == "revoke");
    }
    let sandbox = at_ct2();
    sandbox.qualify(0);
    in_backtest(next_version(&sandbox), SPELLING).qualify(0);
    sandbox.run("registry revoke judge@1.0.0 --reason drift").exits(0).says("judge@2.0.0 too");

    let sandbox = at_ct2();
    stack_of(&sandbox, &[0, 1]);
    sandbox.put("backtest", &repeated(&backtest_set(1000, 0), "verifier_id", &["j0", "j1"]));
    sandbox.qualify(0);
    sandbox.run("registry revoke j0@1.0.0 --reason drift").exits(3).says("judge@1.0.0");
}

#[test]
fn revoked_verdicts_stay_revoked_under_any_description() {
    let with_blocks = |n| backtest_set(1000, 0).with(n, "correct,fail");
    let mut one_changed = with_blocks(0);
    one_changed.rows[500][2] = "fail".into();
    for (before, after, id, model) in [
        (with_blocks(0), with_blocks(0), "'other'", "birch-2"),
        (with_blocks(9), with_blocks(9), "'other'", "birch-3"),
        (with_blocks(0), one_changed, "'judge'", "birch-2"),
    ] {
        let sandbox = at_ct2();
        sandbox.put("backtest", &before).qualify(0);
        sandbox.run("registry revoke judge@1.0.0 --reason drift").exits(0);
        add_a_dependency(next_version(&sandbox)).edit("plan.toml", "\"judge\"", id);
        sandbox.edit("plan.toml", "birch-2", model).put("backtest", &after);
        assert_earns(sandbox.qualify(2), Value::Null, "verdicts_not_fresh");
    }
}

#[test]
fn clusters_belong_to_the_cases_whoever_is_judged_on_them() {
    let other_verifier = [("\"judge\"", "'other'"), ("birch-2", "birch-3")];
    for edits in [&other_verifier[..], &[("\"payments\"", "'refunds'")]] {
        let sandbox = at_ct2();
        let clustered = with_column(backtest_set(1000, 0), "cluster", |at| (at / 50).to_string());
        sandbox.put("backtest", &clustered).qualify(2);
        edits.iter().for_each(|(old, new)| _ = sandbox.edit("plan.toml", old, new));
        sandbox.put("backtest", &backtest_set(1000, 0));
        assert_earns(sandbox.qualify(2), Value::Null, "dependence_dropped");
    }
}

#[test]
fn a_bar_outlasts_another_lineage_another_spelling_and_a_fuller_actor() {
    for (old, new) in [
        ("\"birch\"", "'cedar'"),
        ("birch-2", "Birch-2"),
        ("\"agent\"", "'agent-2'"),
        ("birch-2", "birch-2 "),
        ("model = \"alder-3\"", "model = 'alder-3', temperature = '0'"),
    ] {
        let sandbox = at_ct2();
        sandbox.put("backtest", &backtest_set(1000, 60)).qualify(1);
        next_version(&sandbox).edit("plan.toml", old, new);
        sandbox.put("backtest", &with_ids(backtest_set(1000, 0), "new-"));
        assert_earns(sandbox.qualify(1), Value::Null, "barred");
    }
}

#[test]
fn a_pass_ends_once_either_party_is_said_to_be_of_the_others_family() {
    for (old, new) in [("\"birch\"", "'alder'"), ("\"alder\"", "'birch'")] {
        let sandbox = at_ct2();
        sandbox.qualify(0);
        next_version(&sandbox).edit("plan.toml", old, new).qualify(1);
        assert_eq!(standing(&sandbox, "judge"), "barred");
    }
    let sandbox = at_ct2();
    assert_earns(
        sandbox.edit("plan.toml", "birch-2", "alder-3").qualify(1),
        Value::Null,
        "same_lineage",
    );
}

#[test]
fn verdicts_from_before_a_revocation_do_not_answer_it() {
    let sandbox = at_ct2();
    sandbox.qualify(0);
    let late = format!("registry expire judge@1.0.0 --on {} --reason typo", in_days(400));
    sandbox.run(&late).exits(3).says("already");
    sandbox.run("registry revoke judge@1.0.0 --reason drift").exits(0);
    sandbox.put("backtest", &with_ids(backtest_set(1000, 0), "other-"));
    in_backtest(&sandbox, &format!("rerun_at = {}", in_days(-13)));
    assert_earns(sandbox.qualify(2), Value::Null, "verdicts_not_fresh");
}

#[test]
fn one_models_verdicts_do_not_qualify_another() {
    for (mistakes, more_rows) in [(9, 0), (9, 1), (0, 0)] {
        let (sandbox, set) = (at_ct2(), backtest_set(1000, 0).with(mistakes, "correct,fail"));
        sandbox.put("backtest", &set).qualify(0);
        sandbox.edit("plan.toml", "\"judge\"", "'other'").edit("plan.toml", "birch", "cedar");
        sandbox.put("backtest", &set.with(more_rows, "correct,pass"));
        assert_earns(sandbox.qualify(2), Value::Null, "verdicts_not_fresh");
        in_backtest(&sandbox, &format!("rerun_at = {}", jiff::Timestamp::now())).qualify(0);
    }
}

#[test]
fn a_new_id_with_one_more_dependency_sheds_no_bar() {
    let sandbox = at_ct2();
    sandbox.put("backtest", &backtest_set(1000, 60)).qualify(1);
    add_a_dependency(&sandbox).edit("plan.toml", "id = \"judge\"", "id = 'other'");
    sandbox.put("backtest", &with_ids(backtest_set(1000, 0), "new-"));
    assert!(objections(&sandbox.qualify(1)).contains(&"barred"));
}

#[test]
fn a_prompt_that_is_pasted_into_the_plan_sheds_no_bar() {
    let sandbox = at_ct2();
    sandbox.write("prompt.txt", "Judge it.\n").put("backtest", &backtest_set(1000, 60)).qualify(1);
    next_version(&sandbox).edit("plan.toml", "{ file = \"prompt.txt\" }", "'Judge it.'");
    sandbox.put("backtest", &with_ids(backtest_set(1000, 0), "new-"));
    assert!(objections(&sandbox.qualify(1)).contains(&"barred"));
}

#[test]
fn the_actors_model_is_known_with_a_date_and_in_the_rows() {
    let sandbox = at_ct2();
    sandbox.edit("plan.toml", "birch-2", "alder-3-2026-01-01");
    assert!(objections(&sandbox.qualify(1)).contains(&"same_lineage"));

    let sandbox = at_ct2();
    sandbox.edit("plan.toml", "model = \"birch-2\"", "tools = 'a'");
    sandbox.edit("plan.toml", "model = \"alder-3\"", "tools = 'b'");
    let set = with_column(backtest_set(1000, 0), "judge_model", |_| "alder-3".into());
    sandbox.put("backtest", &with_column(set, "actor_model", |_| "alder-3".into()));
    sandbox.run("qualify plan.toml").exits(3).says("are one model");
}

#[test]
fn an_import_keeps_what_later_checks_read() {
    let sandbox = at_ct2();
    for run in ["a", "b"] {
        let set = with_column(with_ids(backtest_set(1000, 0), run), "case_id", |at| at.to_string());
        let set = with_column(set, "judged_at_unix", |_| "1700000000".into());
        sandbox.put(run, &set).run(&format!("import {run}.parquet --out {run}2.parquet")).exits(0);
    }
    sandbox.run("backtest a2.parquet b2.parquet --ct 2").exits(3).says("case_id");
    sandbox.edit("plan.toml", "backtest.parquet", "a2.parquet");
    assert!(objections(&sandbox.qualify(2)).contains(&"verdicts_not_fresh"));
}
