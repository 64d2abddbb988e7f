//! Rows and folders that a plan passes over still count against it.

use laas_samples::Set;
use serde_json::{Value, json};

use super::assert_earns;
use super::bad_news::standing;
use super::claims::{at_ct2, in_backtest};
use super::old_verdicts::with_ids;
use crate::harness::*;

/// Clean rows in channel `d`, and so many escapes in channel `x`.
fn channels(escapes: usize) -> Set {
    let mut set = repeated(&backtest_set(1000, 0), "channel", &["d"]);
    set.rows.extend(repeated(&with_ids(backtest_set(1000, escapes), "x-"), "channel", &["x"]).rows);
    set
}

/// Writes a plan for the exact check with a backtest of one channel.
fn exact_in(sandbox: &Sandbox, channel: &str, data: &str) -> String {
    let backtest = format!(
        "backtest = {{ data = '{data}.parquet', labelled_by = 'ledger', where = {{ channel = '{channel}' }} }}"
    );
    sandbox.write(&format!("{channel}.toml"), format!("{EXACT_PLAN}{backtest}"));
    format!("qualify {channel}.toml")
}

#[test]
fn a_slip_in_any_row_that_was_read_disproves_an_exact_check_wherever_it_may_lie() {
    let sandbox = Sandbox::ready();
    sandbox.put("both", &channels(5)).run("qualify exact.toml").exits(0);
    let dossier = sandbox.json(&exact_in(&sandbox, "d", "both"), 0);
    let standings = || {
        let listed = sandbox.run("registry list --json").json();
        Vec::from_iter(
            listed["results"].as_array().unwrap().iter().map(|it| it["standing"].clone()),
        )
    };
    assert_eq!(standings(), ["barred", "current"]);
    assert_earns(sandbox.json("qualify exact.toml", 1), Value::Null, "not_exact");

    sandbox.put("clean", &with_ids(channels(0), "new-"));
    assert_earns(sandbox.json(&exact_in(&sandbox, "x", "clean"), 1), Value::Null, "not_exact");
    sandbox.run(&exact_in(&sandbox, "d", "clean")).exits(0);
    let id = dossier["dossier_id"].as_str().unwrap();
    sandbox.run(&format!("registry withdraw {id} --reason mislabelled")).exits(0);
    sandbox.run("qualify exact.toml").exits(0);
}

#[test]
fn deleting_a_section_does_not_undo_an_abstention_in_it() {
    for section in ["backtest = { labelled_by = 'ledger',", "tuning = {"] {
        let sandbox = Sandbox::ready();
        sandbox.put("real", &with_ids(backtest_set(1000, 0).with(3, "correct,abstain"), "real-"));
        sandbox.write("more.toml", format!("{EXACT_PLAN}{section} data = 'real.parquet' }}"));
        sandbox.run("qualify more.toml").exits(1);
        assert_earns(sandbox.json("qualify exact.toml", 1), Value::Null, "not_exact");
    }
}

#[test]
fn a_narrow_plan_whose_file_fails_as_a_whole_ends_a_wide_pass() {
    for (escapes, expected) in [(100, "scope_narrowed"), (0, "current")] {
        let sandbox = at_ct2();
        sandbox.qualify(0);
        let narrow = sandbox.read("plan.toml").replace("backtest.parquet", "both.parquet");
        sandbox.write("narrow.toml", narrow + "where = { channel = 'd' }");
        sandbox
            .put("both", &with_ids(channels(escapes), "new-"))
            .run("qualify narrow.toml")
            .exits(0);
        assert_eq!(standing(&sandbox, "judge"), expected);
    }
}

#[test]
fn a_folder_is_a_scope_however_the_path_is_written() {
    let sandbox = at_ct2();
    let plan = sandbox.read("plan.toml").replace("backtest.parquet", "../part/rows.parquet");
    sandbox.put("all/channel=d/part/rows", &backtest_set(1000, 0));
    sandbox
        .write("all/channel=d/plans/plan.toml", plan)
        .write("all/channel=d/plans/prompt.txt", "");
    let dossier = sandbox.json("qualify all/channel=d/plans/plan.toml", 0);
    assert_eq!(dossier["scope"], json!({"channel": ["d"]}));
    sandbox.run("status").exits(0);
}

#[test]
fn the_folders_beside_a_split_or_a_tier_are_put_back() {
    for (own, other, prefix) in [
        ("split=test", "split=dev", "dev-"),
        ("split=test", "split=dev", ""),
        ("ct=3", "ct=2", "low-"),
    ] {
        let sandbox = at_ct2();
        sandbox.edit("plan.toml", "backtest.parquet", &format!("all/{own}"));
        sandbox.put(&format!("all/{own}/rows"), &backtest_set(1000, 0));
        sandbox.put(&format!("all/{other}/rows"), &with_ids(backtest_set(1000, 100), prefix));
        assert!(objections(&sandbox.qualify(2)).contains(&"unselected_rows_fail"), "{own}");
    }
}

#[test]
fn status_sees_every_setting_that_the_data_is_judged_by() {
    for (line, name) in [
        ("candidates = 20", "candidates"),
        ("min_wrong_cases = 500", "min_wrong_cases"),
        ("weights = { a = 0.5, b = 0.5 }", "weights"),
        ("holdout = { fold = '1' }", "[backtest]"),
        (
            "rerun_at = 2020-01-01T00:00:00Z",
            "the mapping, `labelled_by` or `rerun_at` of [backtest]",
        ),
        (
            "mapping = { columns = { cluster = 'action_id' } }",
            "the mapping, `labelled_by` or `rerun_at` of [backtest]",
        ),
    ] {
        let sandbox = at_ct2();
        sandbox.qualify(0);
        assert_eq!(in_backtest(&sandbox, line).result("status", 1)["changed"], json!([name]));
    }
    let sandbox = Sandbox::qualified();
    sandbox.edit("plan.toml", "\"amount\"", "'amount', 'injection'");
    assert_eq!(sandbox.result("status", 1)["changed"], json!(["covers"]));
}

#[test]
fn a_models_escapes_at_a_tier_that_it_cannot_gate_are_pointed_out() {
    let set = with_column(backtest_set(1000, 0), "ct", |_| "2".into());
    let set = set.with(90, "wrong,pass,4").with(210, "correct,pass,4");
    at_ct2().put("backtest", &set).run("qualify plan.toml").exits(0).says("On the rows of CT4");
}

/// Clean rows in two splits.
fn splits(valid: usize) -> Set {
    let mut set = repeated(&backtest_set(1000, 0), "split", &["test"]);
    set.rows.extend(repeated(&with_ids(backtest_set(valid, 0), "v-"), "split", &["valid"]).rows);
    set
}

#[test]
fn the_rows_that_were_not_selected_are_as_old_as_those_that_were() {
    let edits: [&dyn Fn(&Sandbox); 3] = [
        &|sandbox| _ = sandbox.run("registry revoke judge@1.0.0 --reason drift").exits(0),
        &|sandbox| {
            _ = sandbox.edit("plan.toml", "birch-2", "birch-3").edit("plan.toml", "1.0.0", "2.0.0")
        },
        &|sandbox| _ = sandbox.edit("plan.toml", "alder-3", "alder-4"),
    ];
    for (edit, rows) in edits.iter().flat_map(|edit| [(edit, 1000), (edit, 999)]) {
        let sandbox = at_ct2();
        in_backtest(&sandbox, "where = { split = 'test' }")
            .put("backtest", &splits(1000))
            .qualify(0);
        edit(&sandbox);
        sandbox.put("backtest", &splits(rows)).edit("plan.toml", "'test'", "'valid'");
        assert_earns(sandbox.qualify(2), Value::Null, "verdicts_not_fresh");
    }
}

#[test]
fn a_tuning_set_stays_one_after_it_is_taken_out_of_the_plan() {
    let sandbox = at_ct2();
    let plan = sandbox.read("plan.toml");
    sandbox.put("tuning", &with_ids(backtest_set(1000, 0), "t-"));
    sandbox.write("plan.toml", format!("{plan}[tuning]\ndata = 'tuning.parquet'")).qualify(0);
    sandbox.write("plan.toml", plan.replace("backtest.parquet", "tuning.parquet"));
    assert_earns(sandbox.qualify(1), Value::Null, "tuned_on_these_cases");
}

#[test]
fn monitoring_does_not_pass_in_one_order_what_fails_in_the_order_of_time() {
    let spread = |at: usize| if at % 150 == 75 { "wrong,pass" } else { "correct,pass" };
    let set = (0..6000).fold(Set::new(LABELS), |set, at| set.with(1, spread(at)));
    let (sandbox, monitor) = (Sandbox::new(), "monitor outcomes.parquet --ct 2");
    sandbox.put("outcomes", &with_column(set.clone(), "decided_at", |at| at.to_string()));
    sandbox.run(monitor).exits(0);
    let late = |at| if spread(at) == "wrong,pass" { 6000 + at } else { at }.to_string();
    sandbox.put("outcomes", &with_column(set, "decided_at", late));
    sandbox.run(monitor).exits(3).says("order of `decided_at`");
    sandbox.run(&format!("{monitor} --oldest-first")).exits(0);
    let in_utc = |at| format!("2026-10-01 {:02}:{:02}:{:02} UTC", at / 3600, at / 60 % 60, at % 60);
    sandbox.put("outcomes", &with_column(backtest_set(6000, 0), "made", in_utc));
    sandbox.run(&format!("{monitor} --order-by made")).exits(0);
    let unreadable = |at| if at == 0 { "NULL".into() } else { format!("{}-Oct-2026", at % 28 + 1) };
    sandbox.put("outcomes", &with_column(backtest_set(6000, 0), "made", unreadable));
    sandbox.run(monitor).exits(3).says("cannot show the order");
}

#[test]
fn another_versions_or_partys_rows_are_not_pooled_whatever_their_column_is_called() {
    for (column, own, other) in [
        ("judge_version", "1.0.0", "0.9.0"),
        ("judgeModel", "birch-2", "birch-1"),
        ("claim_class", "payments", "refunds"),
        ("agent_id", "agent", "other"),
        ("actor_model", "alder-3", "alder-2"),
    ] {
        let (sandbox, others) = (at_ct2(), repeated(&backtest_set(1000, 0), column, &[other]));
        let mut set = repeated(&with_ids(backtest_set(1000, 0), "own-"), column, &[own]);
        set.rows.extend(others.rows.clone());
        sandbox.put("backtest", &set).run("qualify plan.toml").exits(3).says(other);
        if column.starts_with("judge") {
            sandbox.run("monitor backtest.parquet --ct 2").exits(3).says(other);
        }
        sandbox.put("backtest", &others).run("qualify plan.toml").exits(3).says(other);
        in_backtest(&sandbox, &format!("where = {{ {column} = '{own}' }}")).put("backtest", &set);
        assert_eq!(sandbox.qualify(0)["scope"], Value::Null);
    }
    let sandbox = at_ct2();
    sandbox.put("backtest", &repeated(&backtest_set(1000, 0), "judge_model", &["alias"]));
    in_backtest(&sandbox, "mapping = { columns = { verifier_version = [] } }").qualify(0);
}

#[test]
fn monitoring_does_not_pass_what_fails_in_the_order_of_the_files_numbers() {
    for (bad_months, exit) in [([9, 10], 3), ([3, 11], 0)] {
        let sandbox = Sandbox::new();
        for month in 1..=12 {
            let [before, after] = [1, 0].map(|at| if bad_months[at] == month { 10 } else { 0 });
            let set = Set::new(LABELS).with(before, "wrong,pass").with(20, "wrong,fail");
            let set = set.with(480, "correct,pass").with(after, "wrong,pass");
            sandbox.put(&format!("year/month={month}/part"), &with_ids(set, &format!("m{month}-")));
        }
        sandbox.run("monitor year --ct 2").exits(exit);
    }
}
