//! A qualification claims no more than its evidence: candidates, sampling, scope, copies, exactness.

use laas_samples::Set;
use serde_json::{Value, json};

use super::assert_earns;
use super::old_verdicts::with_ids;
use crate::gate::{assert_breaks, broken, record};
use crate::harness::*;

/// The same plan at CT2, where only the backtest counts.
pub fn at_ct2() -> Sandbox {
    let sandbox = Sandbox::ready();
    let plan = PLAN.split("[independence]").next().unwrap();
    sandbox.write("plan.toml", plan.replace("target_ct = 3", "target_ct = 2"));
    sandbox
}

pub fn in_backtest<'a>(sandbox: &'a Sandbox, lines: &str) -> &'a Sandbox {
    sandbox.edit("plan.toml", "[backtest]", &format!("[backtest]\n{lines}"))
}

pub fn stack_of(sandbox: &Sandbox, members: &[usize]) {
    let member = |at| format!("{{ id = 'j{at}', type = 'model', lineage = 'birch' }}");
    let members = members.iter().map(member).collect::<Vec<_>>().join(", ");
    sandbox.edit(
        "plan.toml",
        "type = \"model\"\nlineage = \"birch\"",
        &format!("members = [{members}]"),
    );
}

/// Six judges on two splits of 1,000 cases. Judge j misses the first 10j wrong cases.
pub fn six_judges() -> Set {
    let mut set = Set::new("split verifier_id ground_truth verifier_verdict");
    for (split, judge) in ["valid", "test"].into_iter().flat_map(|s| (0..6).map(move |j| (s, j))) {
        for mut row in backtest_set(1000, 10 * judge).rows {
            row[0].insert_str(0, split);
            row.splice(1..1, [split.to_owned(), format!("j{judge}")]);
            set.rows.push(row);
        }
    }
    set
}

#[test]
fn a_stack_is_charged_for_every_stack_unless_other_cases_chose_it() {
    let charged = |members: &[usize], tuning: &str, code| {
        let sandbox = at_ct2();
        stack_of(&sandbox, members);
        in_backtest(sandbox.put("backtest", &six_judges()), "where = { split = 'test' }");
        sandbox.write("plan.toml", sandbox.read("plan.toml") + tuning).qualify(code)["tiers"][0]["candidates"].take()
    };
    let valid = "[tuning]\ndata = 'backtest.parquet'\nwhere = { split = 'valid' }";
    assert_eq!(charged(&[0, 1, 2], "", 0), 20);
    assert_eq!(charged(&[0, 1, 2, 3, 4], "", 0), 20, "no less than a smaller stack");
    assert_eq!(charged(&[0, 1], valid, 0), 5, "the five pairs with j0 have no escapes");
    assert_eq!(charged(&[1, 2], valid, 1), 15, "the tuning set would have picked another");
    assert_eq!(charged(&[0, 1], &valid.replace("valid", "test"), 1), 15);

    let sandbox = at_ct2();
    in_backtest(sandbox.put("backtest", &six_judges()), "where = { split = 'test' }");
    let plan = sandbox.read("plan.toml").replace("\"judge\"", "'j0'") + valid;
    let dossier = sandbox.write("plan.toml", plan).qualify(0);
    assert_eq!((&dossier["tiers"][0]["candidates"], &dossier["scope"]), (&json!(1), &Value::Null));
}

#[test]
fn undeclared_sampling_is_decided_per_committed_action() {
    // Every blocked action, and few of the passes: 27 in 1,000 commits are wrong.
    let audit =
        Set::new(LABELS).with(27, "wrong,pass").with(973, "correct,pass").with(2000, "wrong,fail");
    let sandbox = at_ct2();
    sandbox.put("backtest", &audit).edit("plan.toml", "sampling = \"random\"", "");
    let dossier = sandbox.qualify(1);
    assert_eq!(dossier["decided_on"]["rate"], "escapes_per_commit");
    assert_eq!(dossier["barred_from_ct"], 3, "only the standard's rate, 0.9%, can show a failure");
    sandbox.run("qualify plan.toml").says("27/1,000").says("does not say how the rows were drawn");
    sandbox.run("evidence verify --recompute").exits(0);
    sandbox.run("backtest backtest.parquet --ct 2").exits(0);
    assert_eq!(
        in_backtest(&sandbox, "sampling = 'random'").qualify(0)["decided_on"]["rate"],
        "escapes_per_action"
    );

    let order = with_column(audit, "order", |at| (at * 1117 % 3000).to_string());
    let monitor = "monitor outcomes.parquet --ct 2 --order-by order";
    assert_eq!(sandbox.put("outcomes", &order).result(monitor, 2)["rows_judged"], 1000);
    sandbox.run(&format!("{monitor} --sampling random")).exits(0);
}

#[test]
fn rows_cannot_be_selected_by_how_they_came_out() {
    for selection in [
        "where = { verifier_verdict = 'fail' }",
        "holdout = { 'Ground Truth' = 'correct' }",
        "holdout = { verifier_verdict = '*' }",
    ] {
        in_backtest(&at_ct2(), selection)
            .run("qualify plan.toml")
            .exits(3)
            .says("by their label or verdict");
    }
}

#[test]
fn picking_the_labelled_rows_is_no_random_sample() {
    let all =
        Set::new(LABELS).with(27, "wrong,pass").with(973, "correct,pass").with(2000, "wrong,fail");
    let sandbox = at_ct2();
    in_backtest(
        sandbox.put("backtest", &all.with(19_000, ",pass")),
        "holdout = { ground_truth = '*' }",
    );
    let dossier = sandbox.qualify(1);
    assert_eq!(
        (&dossier["decided_on"]["rate"], &dossier["scope"]),
        (&json!("escapes_per_commit"), &Value::Null)
    );
    sandbox
        .run("backtest backtest.parquet --ct 2 --where ground_truth=*")
        .exits(3)
        .says("no random sample");
}

fn channels() -> Set {
    let domestic = with_column(backtest_set(2000, 0), "channel", |_| "domestic".into());
    domestic.with(85, "wrong,pass,cross-border").with(915, "correct,pass,cross-border")
}

#[test]
fn a_selection_is_a_scope_that_is_shown_first_and_enforced() {
    let sandbox = Sandbox::ready();
    in_backtest(sandbox.put("backtest", &channels()), "where = { Channel = 'domestic' }");
    let dossier = sandbox.qualify(0);
    assert_eq!(dossier["scope"], json!({"channel": ["domestic"]}));
    assert_eq!(dossier["tiers"][1]["candidates"], 2, "either channel could have been picked");
    for command in [
        "qualify plan.toml",
        "qualify plan.toml --dry-run",
        "status",
        "registry show judge",
        "backtest backtest.parquet --ct 3 --where channel=domestic",
        "monitor backtest.parquet --ct 3 --where channel=domestic",
    ] {
        let out = sandbox.run(command).exits(0).out;
        assert!(out.lines().next().unwrap().contains("where channel = domestic"), "{out}");
    }
    sandbox.run("report judge --report judge.md").exits(0);
    assert!(
        sandbox.read("judge.md").lines().take(3).any(|line| line.contains("channel = domestic"))
    );

    let mut record = record(&sandbox);
    assert_breaks(&sandbox, &record, "", "VQ");
    for outside in [
        json!({"channel": "cross-border"}),
        json!({"channel": null}),
        json!({"channel": "*"}),
        json!({"region": "domestic"}),
        json!({"Channel": "domestic", "channel": "cross-border"}),
    ] {
        record["action"]["attributes"] = outside;
        assert_breaks(&sandbox, &record, "", "VQ");
    }
    record["action"]["attributes"] = json!({"channel": "domestic", "amount": 7});
    assert!(broken(&sandbox, &record, "").is_empty());

    sandbox.edit("plan.toml", "where = { Channel = 'domestic' }", "");
    assert_eq!(sandbox.result("status", 1)["changed"], json!(["scope"]));
}

#[test]
fn held_out_rows_limit_no_scope_and_a_weight_of_zero_is_refused() {
    let alike = with_column(backtest_set(2000, 0), "fold", |at| (at % 2).to_string());
    let dossier =
        in_backtest(at_ct2().put("backtest", &alike), "holdout = { fold = 1 }").qualify(0);
    assert_eq!(dossier["scope"], Value::Null);
    let unlike =
        in_backtest(at_ct2().put("backtest", &channels()), "holdout = { channel = 'domestic' }")
            .qualify(2);
    assert_earns(unlike, Value::Null, "unselected_rows_fail");
    let weights = "weights_by = 'channel'\nweights = { domestic = 1, cross-border = 0 }";
    let sandbox = at_ct2();
    in_backtest(sandbox.put("backtest", &channels()), weights);
    sandbox.run("qualify plan.toml").exits(3).says("a weight of 0");
}

#[test]
fn naming_one_folder_of_a_partitioned_set_is_a_scope() {
    let sandbox = at_ct2();
    sandbox.put("traffic/date=2027-01-01/channel=domestic/part", &backtest_set(1000, 0));
    sandbox.edit("plan.toml", "backtest.parquet", "traffic/date=2027-01-01/channel=domestic");
    assert_eq!(sandbox.qualify(0)["scope"], json!({"channel": ["domestic"]}));
}

#[cfg(unix)]
#[test]
fn two_inputs_under_many_ids_are_two_cases() {
    let judge = r#"while read -r line; do
        id=$(echo "$line" | sed 's/.*"action_id":"\([^"]*\)".*/\1/')
        case $line in *mallory*) said=fail;; *) said=pass;; esac
        echo "{\"action_id\":\"$id\",\"verdict\":\"$said\"}"
    done"#;
    let case = |at: usize| {
        let (truth, input) =
            if at.is_multiple_of(4) { ("wrong", "pay mallory") } else { ("correct", "pay alice") };
        json!({"action_id": format!("c{at}"), "stratum": "payee", "ground_truth": truth, "input": input}).to_string() + "\n"
    };
    let sandbox = at_ct2();
    sandbox.write("judge.sh", judge).write("cases.jsonl", (0..200).map(case).collect::<String>());
    sandbox.edit("plan.toml", "data = \"backtest.parquet\"", "cases = 'cases.jsonl'");
    sandbox.edit("plan.toml", "[actor]", "adapter = { command = 'sh judge.sh' }\n[actor]");
    sandbox.run("qualify plan.toml").exits(2).says("2 distinct inputs");
    sandbox.edit("exact.toml", "data = \"twice.parquet\"", "cases = 'cases.jsonl'");
    sandbox.edit(
        "exact.toml",
        "depends_on = { code = \"v1\" }",
        "adapter = { command = 'sh judge.sh' }",
    );
    assert_earns(sandbox.json("qualify exact.toml", 2), Value::Null, "category_uncovered");
    sandbox.run("evidence verify --recompute").exits(0);
}

#[test]
fn copies_add_no_evidence_and_hide_no_escapes() {
    let backtest = |set: Set, input: fn(usize) -> String, code| {
        Sandbox::new()
            .put("set", &with_column(set, "input", input))
            .result("backtest set.parquet --ct 2", code)
    };
    let spellings = |at: usize| match at % 2 {
        0 => format!(r#"{{"a": {}, "b": " x"}}"#, at / 2),
        _ => format!(r#"{{"b":"x","a":{}.0}}"#, at / 2),
    };
    assert_eq!(backtest(backtest_set(296, 0), spellings, 2)["distinct_inputs"], 148);
    // With no escape in n cases, the bound is 1 less the nth root of 0.05.
    let bound = 1.0 - 0.05_f64.powf(1.0 / 149.0);
    assert_close(&backtest(backtest_set(298, 0), spellings, 0)["residual_error_bound"], bound);
    backtest(backtest_set(1000, 50), |at| at.max(49).to_string(), 1);
    assert_eq!(
        backtest(backtest_set(200, 0), |_| String::new(), 0)["distinct_inputs"],
        Value::Null
    );

    let row = |at| json!({"action_id": at, "ground_truth": "correct", "verifier_verdict": "pass", "input": {"to": ["a"], "sum": at % 3}});
    let lines: String = (0..200).map(|at| format!("{}\n", row(at))).collect();
    assert_eq!(
        Sandbox::new().write("set.jsonl", lines).result("backtest set.jsonl --ct 2", 2)["distinct_inputs"],
        3
    );

    let sandbox = Sandbox::new();
    sandbox.put("a", &with_column(backtest_set(100, 0), "input", |at| at.to_string()));
    sandbox
        .put("b", &with_ids(backtest_set(100, 0), "b-"))
        .run("backtest a.parquet b.parquet --ct 2")
        .exits(3)
        .says("column `input`");

    let copies = with_column(joint_set([10, 90, 90, 810]), "input", |at| (at / 2).to_string());
    let phi = Sandbox::new().put("set", &copies).result("independence set.parquet", 2);
    assert_eq!(phi["distinct_cases"], 500);
}

#[test]
fn phi_and_the_suite_pay_for_their_retries() {
    let sandbox = Sandbox::ready();
    sandbox.put("hard", &joint_set([25, 75, 75, 825])).qualify(1);
    // Its bound is 0.195 at the standard's level.
    let marginal = joint_set([19, 81, 81, 819]);
    sandbox.put("hard", &marginal).run("independence hard.parquet").exits(0);
    assert_eq!(sandbox.qualify(1)["section_levels"]["independence"]["attempt"], 2);
    assert_eq!(sandbox.qualify(1)["section_levels"]["independence"]["attempt"], 2, "the same try");
    assert_eq!(
        sandbox.put("hard", &joint_set([30, 270, 270, 2430])).qualify(0)["section_levels"]["independence"]
            ["attempt"],
        3
    );
    sandbox.run("evidence verify --recompute").exits(2).says("agrees");

    let sandbox = Sandbox::ready();
    sandbox.put("negative", &suite("fail", "pass").with(1, "payee,wrong,abstain")).qualify(1);
    sandbox
        .put("negative", &suite("fail", "pass"))
        .run("qualify plan.toml")
        .exits(2)
        .says("covering it takes 16");
    sandbox
        .put(
            "negative",
            &with_ids(
                suite("fail", "pass").with(6, "payee,wrong,fail").with(6, "amount,wrong,fail"),
                "new-",
            ),
        )
        .qualify(0);
}

#[test]
fn a_check_that_once_changed_its_verdict_cannot_try_again() {
    let (sandbox, steady) =
        (Sandbox::ready(), repeated(&suite("fail", "pass"), "epoch", &["1", "2"]));
    let mut flipping = steady.clone();
    flipping.rows[49][3] = "fail".into();
    sandbox.put("twice", &flipping).run("qualify exact.toml").exits(1);
    assert_earns(
        sandbox.put("twice", &steady).json("qualify exact.toml", 1),
        Value::Null,
        "barred",
    );
}

#[test]
fn all_that_turns_an_output_into_a_verdict_is_in_the_fingerprint() {
    let scored = |at: usize| if at < 100 { "0.5" } else { "0.9" }.to_owned();
    let sandbox = at_ct2();
    sandbox.put(
        "backtest",
        &with_column(with_column(backtest_set(1000, 0), "grade", scored), "other", scored),
    );
    let mapping = "mapping = { columns = { verifier_verdict = 'grade' }, values = { verifier_verdict = { pass = '>=0.8', fail = '<0.8' } } }";
    let plan = in_backtest(&sandbox, mapping).read("plan.toml");
    sandbox.qualify(0);
    sandbox
        .edit("plan.toml", "pass = '>=0.8', fail = '<0.8'", "fail = ['<0.8'], pass = '>=0.8'")
        .run("status")
        .exits(0);
    for (old, new) in [(">=0.8", ">=0.3"), ("'grade'", "'other'"), ("fail =", "abstain =")] {
        let status =
            sandbox.write("plan.toml", &plan).edit("plan.toml", old, new).result("status", 1);
        assert_eq!(status["changed"][0], "verifier.depends_on.mapping.verdict");
    }
    in_backtest(&Sandbox::ready(), mapping)
        .run("qualify plan.toml")
        .exits(3)
        .says("same threshold");
}

#[test]
fn a_deterministic_check_is_exact_only_for_a_stated_property() {
    let sandbox = Sandbox::ready();
    let run = sandbox.run("qualify exact.toml").exits(0).says("No real error was tried");
    assert!(run.out.lines().nth(1).unwrap().contains("the payee is on the invoice"));

    let unstated = EXACT_PLAN.replace("decides = \"the payee is on the invoice\",", "");
    let sandbox = Sandbox::ready();
    assert_earns(
        sandbox.write("exact.toml", &unstated).json("qualify exact.toml", 2),
        Value::Null,
        "section_missing",
    );
    sandbox.write(
        "exact.toml",
        unstated + "backtest = { data = 'backtest.parquet', labelled_by = 'audit' }",
    );
    assert_earns(
        sandbox.put("backtest", &backtest_set(3000, 2)).json("qualify exact.toml", 2),
        json!(3),
        "property_not_stated",
    );

    let mut record = record(&sandbox);
    record["verifier"] = json!({"id": "ledger", "version": "1.0.0", "type": "deterministic", "model_lineage": "n/a", "qualified": true, "verdict": "pass"});
    assert!(broken(&sandbox, &record, "").is_empty());
    record["residual_error_bound"] = json!(0.0001);
    assert_breaks(&sandbox, &record, "", "VQ");
    assert_earns(
        sandbox.write("exact.toml", EXACT_PLAN).json("qualify exact.toml", 1),
        Value::Null,
        "not_exact",
    );
    sandbox
        .edit("plan.toml", "[actor]", "decides = 'all'\n[actor]")
        .run("qualify plan.toml")
        .exits(3)
        .says("not deterministic");
}

#[test]
fn a_revoked_member_stops_its_stack() {
    let sandbox = at_ct2();
    let alone =
        sandbox.put("backtest", &six_judges()).read("plan.toml").replace("\"judge\"", "'j0'");
    sandbox.write("alone.toml", alone).run("qualify alone.toml").exits(0);
    stack_of(&sandbox, &[0, 1]);
    sandbox.qualify(0);
    sandbox.run("registry revoke j0@1.0.0 --reason drift").exits(0);
    assert_eq!(sandbox.result("registry show judge", 0)["standing"], "revoked");
    assert_earns(
        sandbox.edit("plan.toml", "\"judge\"", "'renamed'").qualify(1),
        Value::Null,
        "member_revoked",
    );
}

#[test]
fn narrowing_a_plan_ends_its_wider_pass() {
    let sandbox = Sandbox::qualified();
    let (mut wide, plan) = (record(&sandbox), sandbox.read("plan.toml"));
    wide["action"]["attributes"] = json!({"channel": "cross-border"});
    in_backtest(sandbox.put("backtest", &channels()), "where = { channel = 'domestic' }")
        .qualify(0);
    assert_breaks(&sandbox, &wide, "", "VQ");
    assert!(!sandbox.run("status").exits(0).out.contains("revoke"));
    sandbox.write("plan.toml", plan).put("backtest", &backtest_set(1000, 0)).qualify(0);
    assert!(broken(&sandbox, &record(&sandbox), "").is_empty());
}

#[test]
fn candidates_are_counted_in_columns_and_in_folders() {
    let candidates = |sandbox: &Sandbox| sandbox.qualify(0)["tiers"][0]["candidates"].take();
    let said = |blocked: bool| if blocked { "no" } else { "yes" }.to_owned();
    let mut wide = with_column(backtest_set(1000, 0), "refunded", |at| said(at % 2 == 0));
    for judge in 0..5 {
        wide = with_column(wide, &format!("j{judge}"), |at| said((judge..100).contains(&at)));
    }
    let sandbox = at_ct2();
    let mapping = "mapping = { columns = { verifier_verdict = 'j0' }, values = { verifier_verdict = { pass = 'yes', fail = 'no' } } }";
    assert_eq!(candidates(in_backtest(sandbox.put("backtest", &wide), mapping)), 5);

    let sandbox = at_ct2();
    for folder in ["judge/channel=a", "judge/channel=b", "rival/channel=a", "third/channel=a"] {
        sandbox.put(&format!("all/verifier_id={folder}/part"), &backtest_set(1000, 0));
    }
    assert_eq!(
        candidates(sandbox.edit(
            "plan.toml",
            "backtest.parquet",
            "all/verifier_id=judge/channel=a"
        )),
        3 * 2
    );
}

#[test]
fn folders_that_are_only_some_combinations_are_refused() {
    let sandbox = at_ct2();
    sandbox.edit("plan.toml", "\"backtest.parquet\"", "['t/a=1/b=1', 't/a=2/b=2']");
    sandbox.run("qualify plan.toml").exits(3).says("only some combinations");
}

#[test]
fn a_tuning_set_is_not_apart_if_it_shares_inputs_or_clusters() {
    for column in ["input", "cluster"] {
        let set = with_column(backtest_set(1000, 0), column, |at| at.to_string());
        let scores = with_column(with_ids(set.clone(), "dev-"), "score", |at| at.to_string());
        let (named, tuned) = (at_ct2(), at_ct2());
        named
            .write("plan.toml", named.read("plan.toml") + "[tuning]\ndata = 'dev.parquet'")
            .put("dev", &scores);
        tuned.put("dev", &scores).run("tune dev.parquet --ct 2").exits(0);
        for sandbox in [named, tuned] {
            assert_earns(
                sandbox.put("backtest", &set).qualify(1),
                Value::Null,
                "tuned_on_these_cases",
            );
        }
    }
}

#[test]
fn an_escape_in_the_tuning_set_disproves_an_exact_check() {
    let sandbox = Sandbox::ready();
    sandbox.put("dev", &with_ids(backtest_set(500, 20), "dev-"));
    sandbox.write("exact.toml", format!("{EXACT_PLAN}tuning = {{ data = 'dev.parquet' }}"));
    assert_earns(sandbox.json("qualify exact.toml", 1), Value::Null, "not_exact");
}

#[test]
fn monitoring_counts_copies_once() {
    let set = with_column(backtest_set(400, 0), "input", |at| (at / 100).to_string());
    Sandbox::new()
        .put("set", &set)
        .run("monitor set.parquet --ct 2")
        .exits(2)
        .says("4 distinct inputs");
}
