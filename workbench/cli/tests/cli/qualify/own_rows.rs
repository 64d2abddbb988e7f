//! What a plan's rows say of themselves is held against the plan.

use laas_samples::Set;
use serde_json::Value;

use super::assert_earns;
use super::bad_news::standing;
use super::claims::{at_ct2, in_backtest};
use super::old_verdicts::with_ids;
use crate::harness::*;

fn exact(sandbox: &Sandbox, code: i32) -> Value {
    sandbox.json("qualify exact.toml", code)
}

#[test]
fn an_exact_check_gives_an_input_one_verdict_wherever_it_is_asked() {
    let with_inputs = |set| with_column(set, "input", |at| format!("input {at}"));
    let twice = |set: &Set| repeated(set, "epoch", &["1", "2"]);
    let mut flipped = suite("fail", "pass");
    flipped.rows[49][3] = "fail".into();

    let (sandbox, mut copies) = (Sandbox::ready(), with_inputs(suite("fail", "pass")));
    copies.rows.push(with_ids(with_inputs(flipped.clone()), "copy-").rows.remove(49));
    assert_earns(exact(sandbox.put("twice", &twice(&copies)), 1), Value::Null, "not_exact");

    let sandbox = Sandbox::ready();
    sandbox.put("twice", &twice(&with_inputs(suite("fail", "pass"))));
    sandbox.put("real", &with_ids(with_inputs(flipped.clone()), "real-"));
    let backtest = "backtest = { data = 'real.parquet', labelled_by = 'ledger' }\nnegative_suite";
    sandbox.edit("exact.toml", "negative_suite", backtest);
    assert_earns(exact(&sandbox, 1), Value::Null, "not_exact");

    let sandbox = Sandbox::ready();
    exact(&sandbox, 0);
    assert_earns(exact(sandbox.put("twice", &twice(&flipped)), 1), Value::Null, "not_exact");
    assert_eq!(standing(&sandbox, "ledger"), "barred");
}

#[test]
fn a_bar_outlasts_a_providers_name_and_other_line_ends() {
    for (file, old, new) in
        [("plan.toml", "birch-2", "vendor/birch-2"), ("prompt.txt", "it.", "it.\r\n")]
    {
        let sandbox = at_ct2();
        sandbox.put("backtest", &backtest_set(1000, 60)).qualify(1);
        sandbox.edit("plan.toml", "1.0.0", "2.0.0").edit(file, old, new);
        sandbox.put("backtest", &with_ids(backtest_set(1000, 0), "new-"));
        assert_earns(sandbox.qualify(1), Value::Null, "barred");
    }
}

#[test]
fn a_file_that_is_listed_by_name_alone_is_refused() {
    let sandbox = at_ct2();
    sandbox.edit("plan.toml", "{ file = \"prompt.txt\" }", "'prompt.txt'");
    sandbox.run("qualify plan.toml").exits(3).says("names a file");
}

#[test]
fn columns_must_agree_with_the_plans_type_and_lineages() {
    for (column, own, other) in [
        ("verifier_type", "LLM", "human"),
        ("verifier_model_lineage", "Birch", "alder"),
        ("actor_lineage", "alder", "birch"),
    ] {
        let sandbox = at_ct2();
        for (value, code) in [(other, 3), (own, 0)] {
            sandbox.put("backtest", &with_column(backtest_set(1000, 0), column, |_| value.into()));
            sandbox.run("qualify plan.toml").exits(code);
        }
    }
    let (sandbox, twice) =
        (Sandbox::ready(), repeated(&suite("fail", "pass"), "epoch", &["1", "2"]));
    for (value, code) in [("birch-2", 3), ("n/a", 0)] {
        sandbox.put("twice", &with_column(twice.clone(), "judge_model", |_| value.into()));
        sandbox.run("qualify exact.toml").exits(code);
    }
}

#[test]
fn a_random_sample_shows_a_failure_in_whichever_section_it_is() {
    let (sandbox, hard) = (Sandbox::ready(), joint_set([10, 90, 90, 810]));
    sandbox.put("hard", &with_column(hard, "verifier_verdict", |_| "pass".into())).qualify(0);
    sandbox.edit("plan.toml", "[independence]", "[independence]\nsampling = 'random'");
    assert_earns(sandbox.qualify(1), Value::Null, "escape_rate_shown_too_high");
}

#[test]
fn revoked_verdicts_are_known_by_their_counts_under_other_ids() {
    let sandbox = at_ct2();
    sandbox.qualify(0);
    sandbox.run("registry revoke judge@1.0.0 --reason drift").exits(0);
    sandbox.put("backtest", &with_ids(backtest_set(1000, 0), "case-"));
    assert_earns(sandbox.qualify(2), Value::Null, "verdicts_not_fresh");
}

#[test]
fn verdicts_are_as_old_as_their_rows_say() {
    for (column, days, is_rerun, code) in [
        ("judged_at", -100, false, 2),
        ("judged_at", -100, true, 2),
        ("judged_at", -10, false, 0),
        ("judged_at_iso", -100, false, 2),
        ("decided_at", -100, false, 2),
        ("decided_at", -100, true, 0),
        ("created_at", -100, false, 0),
    ] {
        let (sandbox, time) = (at_ct2(), in_days(days).to_string());
        if is_rerun {
            in_backtest(&sandbox, &format!("rerun_at = {}", in_days(-1)));
        }
        sandbox.put("backtest", &with_column(backtest_set(1000, 0), column, |_| time.clone()));
        assert_eq!(objections(&sandbox.qualify(code)).contains(&"verdicts_not_fresh"), code == 2);
    }
}

#[test]
fn a_suite_does_not_pad_a_backtest() {
    let sandbox = Sandbox::ready();
    let real = with_column(with_ids(backtest_set(1000, 0), "real-"), "stratum", |_| "all".into());
    sandbox.put("backtest", &real);
    sandbox.edit("plan.toml", "\"backtest.parquet\"", "['backtest.parquet', 'negative.parquet']");
    assert_earns(sandbox.qualify(2), Value::Null, "backtest_indeterminate");
}

#[test]
fn monitoring_judges_each_actor_and_counts_the_escapes_that_wait() {
    let sandbox = Sandbox::ready();
    let set = Set::new(LABELS).with(3000, "correct,pass").with(100, "correct,pass");
    let mut set = with_column(set, "actor_id", |at| if at % 31 == 0 { "b" } else { "a" }.into());
    set.rows.iter_mut().step_by(124).for_each(|row| row[1] = "wrong".into());
    sandbox.put("all", &set).run("monitor all.parquet --ct 2").exits(1).says("for `b`");

    // 3% of the newer outcomes have escaped already, which is too few for the alarm.
    let mut set = Set::new(LABELS).with(1300, "correct,pass");
    set.rows.iter_mut().skip(300).step_by(34).for_each(|row| row[1] = "wrong".into());
    let times = [in_days(-30), in_days(-1)].map(|time| time.to_string());
    sandbox.put("late", &with_column(set, "at", |at| times[usize::from(at >= 300)].clone()));
    sandbox.run("monitor late.parquet --ct 2 --order-by at --wait 7d").exits(2).says("30 escapes");
}

#[test]
fn a_date_that_cannot_be_read_hides_no_age() {
    let old = in_days(-200).to_string();
    let dated = |first: &str| {
        let time = |at| if at == 0 { first.to_owned() } else { old.clone() };
        with_column(backtest_set(1000, 0), "judged_at", time)
    };
    for (first, code) in [("", 2), ("NaT", 3), ("20250315", 3)] {
        at_ct2()
            .put("backtest", &dated(first))
            .run("qualify plan.toml")
            .exits(code)
            .says("judged_at");
    }
    let sandbox = at_ct2();
    sandbox.put("backtest", &dated(&old)).put("more", &with_ids(backtest_set(1000, 0), "more-"));
    sandbox.edit("plan.toml", "\"backtest.parquet\"", "['backtest.parquet', 'more.parquet']");
    sandbox.run("qualify plan.toml").exits(3).says("judged_at");
    let timed = with_column(backtest_set(1000, 0), "judge_time", |_| "1.5".into());
    at_ct2().put("backtest", &timed).qualify(0);
}

#[test]
fn a_folder_in_the_path_says_whose_rows_are_and_how_old() {
    for (folder, code) in [
        ("verifier_version=1.0.0", 0),
        ("verifier_version=0.9.0", 3),
        ("judge_model=alder-3", 3),
        ("claim_class=other", 3),
        ("judged_at=2020-01-01", 2),
    ] {
        let sandbox = at_ct2();
        sandbox.put(&format!("sets/{folder}/part"), &backtest_set(1000, 0));
        sandbox.edit("plan.toml", "backtest.parquet", &format!("sets/{folder}"));
        sandbox.run("qualify plan.toml").exits(code);
    }
}

#[test]
fn two_folders_of_four_are_one_of_six_choices() {
    let sandbox = at_ct2();
    for name in ["a", "b", "c", "d"] {
        sandbox.put(&format!("sets/channel={name}/part"), &with_ids(backtest_set(1000, 0), name));
    }
    sandbox.edit("plan.toml", "\"backtest.parquet\"", "['sets/channel=a', 'sets/channel=b']");
    assert_eq!(sandbox.qualify(0)["tiers"][0]["candidates"], 6);
}

#[test]
fn a_limit_must_not_be_broken_with_the_unselected_rows() {
    let set = with_column(backtest_set(1000, 0), "split", |_| "test".into());
    let sandbox = at_ct2();
    sandbox.put("backtest", &set.with(250, "correct,fail,train"));
    in_backtest(&sandbox, "where = { split = 'test' }\nmax_false_block_rate = 0.05");
    assert_earns(sandbox.qualify(2), Value::Null, "unselected_rows_fail");
}

#[test]
fn a_score_that_is_not_read_hides_no_other_verifiers_label() {
    let (sandbox, both) =
        (at_ct2(), repeated(&backtest_set(1000, 0), "verifier_id", &["judge", "other"]));
    let mut both = with_column(both, "score", |_| "high".into());
    both.rows.last_mut().unwrap()[1] = "wrong".into();
    sandbox.put("backtest", &both).run("qualify plan.toml").exits(3).says("label");
}

fn split(mut test: Set, dev: Set) -> Set {
    let selected = test.rows.len();
    test.rows.extend(with_ids(dev, "dev-").rows);
    with_column(test, "split", |at| if at < selected { "test" } else { "dev" }.into())
}

#[test]
fn unselected_rows_that_showed_a_failure_go_only_when_it_is_withdrawn() {
    let sandbox = at_ct2();
    in_backtest(&sandbox, "where = { split = 'test' }");
    let first =
        sandbox.put("backtest", &split(backtest_set(1000, 0), backtest_set(300, 100))).qualify(2);
    sandbox.put("backtest", &split(backtest_set(1000, 0), Set::new(LABELS)));
    assert_earns(sandbox.qualify(1), Value::Null, "escapes_dropped");
    let dossier = first["dossier_id"].as_str().unwrap();
    sandbox.run(&format!("registry withdraw {dossier} --reason hard")).exits(0);
    sandbox.qualify(0);
}

#[test]
fn a_high_phi_earns_no_tier_on_few_cases_or_in_unselected_rows() {
    let (unrelated, alike) = (joint_set([10, 90, 90, 810]), joint_set([300, 50, 50, 599]));
    let sandbox = Sandbox::ready();
    assert_earns(sandbox.put("hard", &alike).qualify(2), Value::Null, "independence_indeterminate");

    let sandbox = Sandbox::ready();
    sandbox.edit("plan.toml", "[independence]", "[independence]\nwhere = { split = 'test' }");
    sandbox.put("hard", &split(unrelated, alike));
    assert_earns(sandbox.qualify(2), Value::Null, "unselected_rows_fail");

    let sandbox = at_ct2();
    in_backtest(&sandbox, "where = { split = 'test' }");
    let own = |at: usize| {
        if (1000..1100).contains(&at) || at.is_multiple_of(20) { "wrong" } else { "correct" }.into()
    };
    let set =
        with_column(split(backtest_set(1000, 0), backtest_set(200, 0)), "verifier_truth", own);
    assert_earns(sandbox.put("backtest", &set).qualify(2), Value::Null, "unselected_rows_fail");
}

#[test]
fn a_suites_miss_counts_whoever_acted() {
    let (sandbox, mut both) =
        (Sandbox::ready(), repeated(&suite("fail", "pass"), "actor_id", &["agent", "other"]));
    both.rows[50][3] = "pass".into();
    assert_earns(
        sandbox.put("negative", &both).qualify(2),
        "2".parse().unwrap(),
        "unselected_rows_fail",
    );
}

#[test]
fn a_model_is_known_by_its_whole_name_in_a_column_or_a_field() {
    for column in ["judge_model", "judge.model"] {
        let sandbox = at_ct2();
        for (value, code) in [("birch-2-mini", 3), ("birch", 3), ("birch-2-2026-09-01", 0)] {
            sandbox.put("backtest", &with_column(backtest_set(1000, 0), column, |_| value.into()));
            sandbox.run("qualify plan.toml").exits(code);
        }
    }
}

#[test]
fn what_a_json_file_says_beside_its_rows_is_held_against_the_plan() {
    let row = |at: usize| {
        let (truth, said) = if at < 100 { ("wrong", "fail") } else { ("correct", "pass") };
        serde_json::json!({"action_id": at, "ground_truth": truth, "verifier_verdict": said})
    };
    let rows = Value::from_iter((0..1000).map(row));
    for (beside, code) in [
        (r#""verifier_id": "judge", "verifier_version": "1.0.0", "judge_model": "birch-2""#, 0),
        (r#""verifier_id": "other""#, 3),
        (r#""verifier_version": "0.9.0""#, 3),
        (r#""config": {"judge": {"model": "alder-3"}}"#, 3),
        (r#""claim_class": "other""#, 3),
        (r#""judged_at": "2020-03-01T00:00:00Z""#, 2),
    ] {
        let sandbox = at_ct2();
        sandbox.edit("plan.toml", "backtest.parquet", "rows.json");
        sandbox.write("rows.json", format!(r#"{{{beside}, "samples": {rows}}}"#));
        sandbox.run("qualify plan.toml").exits(code);
    }
}

#[test]
fn another_verifiers_corrected_labels_end_a_pass_that_they_show_to_fail() {
    for (found, is_revoked) in [(5, false), (200, true)] {
        let (sandbox, mut set) = (at_ct2(), backtest_set(1000, 0));
        sandbox.put("backtest", &set).qualify(0);
        for row in set.rows.iter_mut().skip(100).take(found) {
            [row[1], row[2]] = ["wrong".into(), "fail".into()];
        }
        sandbox.edit("plan.toml", "\"judge\"", "\"other\"").edit("plan.toml", "birch-2", "birch-3");
        let run = sandbox.put("backtest", &set).run("qualify plan.toml");
        assert_eq!(run.err.contains("`judge@1.0.0` is revoked"), is_revoked);
    }
}

#[test]
fn verdicts_of_no_model_do_not_count_beside_the_plans_own() {
    let model = |at: usize| if at < 500 { "" } else { "birch-2" }.to_owned();
    let set = with_column(backtest_set(1000, 0), "judge_model", model);
    at_ct2().put("backtest", &set).run("qualify plan.toml").exits(3).says("judge_model");
}

#[test]
fn a_judges_name_and_a_date_in_a_cell_are_held_against_the_plan() {
    for (column, value, code) in [
        ("judge_id", "judge", 0),
        ("grader_name", "birch-2", 0),
        ("judge_id", "other", 3),
        ("metadata", r#"{"judged_at": "2020-01-01T00:00:00Z"}"#, 2),
    ] {
        let set = with_column(backtest_set(1000, 0), column, |_| value.into());
        at_ct2().put("backtest", &set).run("qualify plan.toml").exits(code);
    }
}

#[test]
fn folders_beside_the_plans_own_are_not_overlooked() {
    let (sandbox, set) = (at_ct2(), backtest_set(1000, 0));
    sandbox.put("runs/epoch=1/part", &set).put("runs/epoch=2/part", &set);
    sandbox.edit("plan.toml", "backtest.parquet", "runs/epoch=1");
    sandbox.run("qualify plan.toml").exits(3).says("`epoch=` folders");

    let other = |escapes| with_ids(backtest_set(1000, escapes), "dev-");
    sandbox.put("sets/split=test/part", &set);
    sandbox.edit("plan.toml", "runs/epoch=1", "sets/split=test").qualify(0);
    sandbox.put("sets/split=dev/part", &other(0)).run("status").exits(1).says("other splits");
    sandbox.qualify(0);
    sandbox.run("status").exits(0);
    sandbox.put("sets/split=dev/part", &other(90)).run("status").exits(1).says("other splits");
}

#[test]
fn a_column_is_held_to_the_dependency_of_its_name() {
    for (listed, column, own) in [
        ("llm = 'birch-2'", "judge_model", "birch-2"),
        ("prompt_version = 'v2'", "judge_prompt_version", "2"),
    ] {
        for (value, code) in [(own, 0), ("1", 3)] {
            let (sandbox, set) =
                (at_ct2(), with_column(backtest_set(1000, 0), column, |_| value.into()));
            sandbox.edit("plan.toml", "model = \"birch-2\"", listed).put("backtest", &set);
            sandbox.run("qualify plan.toml").exits(code);
        }
    }
}

#[test]
fn a_row_that_does_not_say_whose_it_is_counts_for_nobody() {
    let class = |at: usize| if at < 100 { "payments" } else { "" }.to_owned();
    let sandbox = at_ct2();
    sandbox.put("backtest", &with_column(backtest_set(1000, 0), "claim_class", class));
    for job in ["qualify plan.toml", "monitor backtest.parquet --ct 2"] {
        sandbox.run(job).exits(3).says("`claim_class`");
    }
    sandbox.run("monitor backtest.parquet --ct 2 --column claim_class=").exits(0);
    sandbox
        .write("pool.csv", "action_id,verifier_verdict,claim_class\n1,pass,a\n2,pass,\n3,fail,a\n");
    sandbox.run("audit start a pool.csv --ct 2 --verifier judge").exits(3).says("`claim_class`");
}
