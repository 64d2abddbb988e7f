//! From refused judges to a scorecard: searching, qualifying on the certificate, and running it.

mod one_judge;
mod refuted;
mod running;
mod simulations;

use laas_samples::Set;
use serde_json::{Value, json};

use crate::harness::*;

pub const SEARCH: &str = "search judges.parquet --ct 2 --strata channel --out scorecard.toml";

pub fn judges() -> Set {
    laas_samples::demo_sets()
        .into_iter()
        .find(|(name, _)| name == "refunds/judges.parquet")
        .unwrap()
        .1
}

/// A workspace with the sample of three refund judges.
pub fn refunds() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run("init").exits(0);
    for file in repository("datasets/refunds").read_dir().unwrap().map(Result::unwrap) {
        sandbox.write(file.file_name().to_str().unwrap(), std::fs::read(file.path()).unwrap());
    }
    // Only the tests that run the judges need Python.
    sandbox.edit("plan.toml", "adapter = { command", "depends_on = { command");
    sandbox
}

fn renamed(mut set: Set, prefix: &str) -> Set {
    set.rows.iter_mut().for_each(|row| row[0].insert_str(0, prefix));
    set
}

#[test]
fn refused_judges_give_a_scorecard_whose_certificate_is_its_backtest() {
    let sandbox = refunds();
    let alone = sandbox.json("backtest judges.parquet --ct 2", 1);
    assert!(alone["results"].as_array().unwrap().iter().all(|result| result["verdict"] == "fail"));
    sandbox.run("backtest judges.parquet --ct 2").says("laas search");

    let found = sandbox.json(&format!("{SEARCH} --report search.html"), 0);
    assert_eq!((&found["n"], &found["learning_cases"]), (&json!(1920), &json!(480)));
    assert!(sandbox.read("search.html").contains("<svg"));
    let dossier = sandbox.qualify(0);
    assert_eq!(
        dossier["tiers"][0]["residual_error_bound"], 0.02,
        "not the bound at the chosen cut"
    );
    let backtest = sandbox.json(
        &format!("evidence show {}", dossier["tiers"][0]["backtest_id"].as_str().unwrap()),
        0,
    );
    assert_eq!((&backtest["n"], &backtest["escapes"]), (&found["n"], &found["escapes"]));
    sandbox.run("evidence verify --recompute").exits(0);
    sandbox.run("status").exits(0);

    sandbox.edit("scorecard.toml", "commit_at_most = ", "commit_at_most = -9\n# ");
    sandbox.run("status").exits(1).says("scorecard");
    sandbox
        .edit("plan.toml", "1.0.0", "1.0.1")
        .run("qualify plan.toml")
        .exits(3)
        .says("not what was certified");
}

#[test]
fn a_certificate_covers_only_the_rows_that_it_was_made_on() {
    let sandbox = refunds();
    sandbox.run(&format!("{SEARCH} --where channel=web --min-throughput 0")).exits(0);
    assert_eq!(sandbox.qualify(0)["scope"], json!({"channel": ["web"]}));
    let card = sandbox.read("scorecard.toml");
    sandbox
        .edit("scorecard.toml", "channel = \"web\"", "")
        .run("qualify plan.toml")
        .exits(3)
        .says("not what was certified");
    let mut fewer = judges();
    fewer.rows.truncate(7000 - 7000 % 3);
    sandbox.write("scorecard.toml", card).put("judges", &fewer);
    sandbox.run("qualify plan.toml").exits(3).says("not what was certified");

    let elsewhere = refunds();
    elsewhere.write("scorecard.toml", sandbox.read("scorecard.toml"));
    elsewhere.run("qualify plan.toml").exits(3).says("no search");
}

#[test]
fn the_searched_cases_are_no_fresh_backtest_and_other_cases_are() {
    let sandbox = refunds();
    sandbox.run(&format!("{SEARCH} --reserve 0.01")).exits(0);
    sandbox.edit("plan.toml", "sampling = \"random\"", "");
    assert_eq!(sandbox.run("qualify plan.toml").says("--per-commit").code.min(1), 1);
    sandbox.edit(
        "plan.toml",
        "search = \"scorecard.toml\"",
        "data = 'judges.parquet'\nsampling = 'random'",
    );
    sandbox.edit("plan.toml", "[verifier]\n", "[verifier]\nscorecard = 'scorecard.toml'\n");
    assert!(objections(&sandbox.qualify(1)).contains(&"tuned_on_these_cases"));
    let backtest = "backtest copy.parquet --ct 2 --scorecard scorecard.toml";
    sandbox.put("copy", &judges()).run(backtest).exits(3).says("searched on cases of this set");
    let fresh = sandbox.put("judges", &renamed(judges(), "new-")).qualify(0);
    assert_eq!(fresh["tiers"][0]["candidates"], 1);
    assert_eq!(
        sandbox.result("backtest judges.parquet --ct 2 --scorecard scorecard.toml", 0)["n"],
        2400
    );
}

#[test]
fn a_new_split_is_a_retry_and_the_same_one_is_not() {
    let sandbox = refunds();
    let attempt = |flags: &str| sandbox.json(&format!("{SEARCH} {flags}"), 0)["attempt"].take();
    assert_eq!(
        ["", "", "--seed 1", "--min-throughput 0.1", "--seed 2"].map(attempt),
        [1, 1, 2, 1, 3]
    );
    assert_eq!(sandbox.qualify(0)["tiers"][0]["attempt"], 3);
    assert_eq!(attempt("--seed 3"), 4, "a pass does not make the same files new");
}

#[test]
fn a_failed_call_or_an_unknown_stratum_may_be_an_escape() {
    let sandbox = Sandbox::new();
    let card = "schema = 'laas.scorecard/v1'\ncommit_at_most = -2\nblock_above = 1\nbase = 0\n\
        strata = { column = 'stratum', points = { easy = 0 } }\n\
        members = [{ id = 'a', pass = -1, undecided = 0, fail = 1 }, { id = 'b', pass = -1, undecided = 0, fail = 1 }]";
    let mut set = Set::new("verifier_id stratum ground_truth verifier_verdict");
    let cases = [
        "easy pass pass",
        "easy pass error",
        "easy fail error",
        "easy pass fail",
        "easy fail fail",
        "new pass pass",
        " pass pass",
        "Easy pass pass",
    ];
    for (at, case) in cases.iter().enumerate() {
        let [stratum, a, b] = case.split(' ').collect::<Vec<_>>()[..] else { panic!() };
        set.push(&format!("{at},a,{stratum},wrong,{a}"));
        set.push(&format!("{at},b,{stratum},wrong,{b}"));
    }
    let result = sandbox
        .put("set", &set)
        .write("card.toml", card)
        .result("backtest set.parquet --ct 2 --scorecard card.toml", 2);
    assert_eq!(
        result["outcomes"]["wrong"],
        json!({"pass": 1, "fail": 1, "abstain": 2, "indeterminate": 0, "error": 4})
    );
    for (old, new) in
        [("= 1\n", "= -3\n"), ("'b'", "'a'"), ("base", "bias"), ("v1", "v2"), ("-2", "nan")]
    {
        sandbox.write("card.toml", card.replace(old, new));
        sandbox.run("backtest set.parquet --ct 2 --scorecard card.toml").exits(3).says("card.toml");
    }
}

#[test]
fn bare_verdicts_give_a_stack_that_pays_for_every_stack() {
    let (sandbox, mut bare) = (refunds(), judges());
    bare.columns.pop();
    bare.rows.iter_mut().for_each(|row| drop(row.pop()));
    let found = sandbox
        .put("judges", &bare)
        .json("search judges.parquet --ct 2 --min-throughput 0.3 --out scorecard.toml", 0);
    assert_eq!(
        (&found["method"], &found["candidates"], &found["n"]),
        (&json!("stack"), &json!(7), &json!(2400))
    );
    let members =
        Vec::from_iter(found["members"].as_array().unwrap().iter().map(|id| id.as_str().unwrap()));
    let stack = sandbox
        .result(&format!("backtest judges.parquet --ct 2 --all-of {}", members.join(",")), 0);
    assert_eq!(stack["escapes"], found["escapes"]);
    sandbox.qualify(0);
}

#[test]
fn what_blocks_nearly_everything_does_not_pass_and_the_advice_says_what_is_lacking() {
    let sandbox = refunds();
    let blind = with_column(
        Set::new("ground_truth").with(1000, "wrong").with(1000, "correct"),
        "score",
        |at| (at % 1000).to_string(),
    );
    sandbox.put("blind", &blind);
    assert_eq!(
        sandbox.result("tune blind.parquet --ct 2", 1)["disposition"],
        "throughput_not_shown"
    );
    sandbox.run("tune blind.parquet --ct 2 --min-throughput 0").exits(0);
    sandbox
        .run("search blind.parquet --ct 2 --out blind.toml")
        .exits(1)
        .says("Another verifier would help most");
    assert!(!sandbox.path("blind.toml").exists());

    let (sandbox, mut few) = (refunds(), judges());
    few.rows.truncate(3 * 150);
    let run = sandbox.put("judges", &few).run(SEARCH).exits(2).says("More cases would help most");
    assert!(!run.out.contains("Another verifier"));
    refunds()
        .run(&format!("{SEARCH} --min-throughput 0.85"))
        .exits(1)
        .says("A narrower scope may qualify");
}

#[test]
fn a_tuned_threshold_can_keep_its_cases_as_its_backtest() {
    let scored = with_column(backtest_set(1000, 0), "score", |at| at.to_string());
    let sandbox = Sandbox::ready();
    let plan =
        PLAN.split("[independence]").next().unwrap().replace("target_ct = 3", "target_ct = 2");
    sandbox
        .write("plan.toml", plan.replace("data = \"backtest.parquet\"", "search = 'card.toml'"))
        .put("scores", &scored);
    let threshold = sandbox.result("tune scores.parquet --ct 2", 0)["threshold"].take();
    let found = sandbox.json("tune scores.parquet --ct 2 --out card.toml", 0);
    // 1,000 cases allow 12 escapes at CT2.
    assert_eq!(
        [threshold, found["scorecard"]["commit_at_most"].clone()],
        [json!(88.0), json!(-88.0)]
    );
    sandbox.qualify(0);
    let rescaled = with_column(renamed(backtest_set(1000, 0), "new-"), "score", |_| "9000".into());
    let backtest = "backtest rescaled.parquet --ct 2 --scorecard card.toml";
    assert_eq!(sandbox.put("rescaled", &rescaled).result(backtest, 2)["committed_passes"], 0);
    sandbox.edit("plan.toml", "[backtest]", "[backtest]\ncandidates = 1000");
    assert_eq!(sandbox.qualify(1)["tiers"][0]["candidates"], 1000);
}

#[test]
fn copies_and_clusters_stay_on_one_side_of_the_split() {
    for column in ["cluster", "input"] {
        let set = with_column(judges(), column, |at| (at / 12).to_string());
        let found = refunds().put("judges", &set).run(&format!("{SEARCH} --json")).json();
        assert_eq!(
            (&found["learning_cases"], &found["n"]),
            (&json!(480), &json!(1920)),
            "{column}"
        );
    }
}

#[test]
fn an_abstention_is_counted_apart_from_false_blocks() {
    let set = backtest_set(1000, 0).with(40, "correct,abstain").with(10, "correct,fail");
    let result = Sandbox::new().put("set", &set).result("backtest set.parquet --ct 2", 0);
    let events = ["false_block_rate", "escalation_rate", "not_passed_rate"]
        .map(|rate| result[rate]["events"].clone());
    assert_eq!(events, [10, 40, 50].map(Value::from));
}

#[test]
fn a_ranking_leads_with_a_usable_verifier_and_compares_on_shared_cases() {
    let mut set = judges();
    for at in 0..300 {
        set.push(&format!("refund-{},blocker,web,{},fail,0", at + 1, set.rows[3 * at][3]));
        set.push(&format!(
            "other-{at},stranger,web,{}",
            ["wrong,pass,1", "correct,pass,1"][at.min(1)]
        ));
    }
    let sandbox = Sandbox::new();
    let run =
        sandbox.put("set", &set).run("backtest set.parquet --ct 2 --report all.html").exits(1);
    run.says("5.\u{a0}blocker".replace('\u{a0}', " ").as_str()).says("different cases");
    let page = sandbox.read("all.html");
    assert!(page.contains("2,400 cases that all of them judged") && page.contains("Pair"));
}

#[test]
fn what_a_card_never_saw_cannot_commit_an_action() {
    let sandbox = refunds();
    let found = sandbox.json(SEARCH, 0);
    for member in found["scorecard"]["members"].as_array().unwrap() {
        assert!(
            ["pass", "fail"].iter().all(|it| member["undecided"].as_f64() >= member[it].as_f64())
        );
    }
    let mut silent = renamed(judges(), "new-");
    silent.rows.iter_mut().for_each(|row| (row[4], row[5]) = ("abstain".into(), String::new()));
    let result = sandbox
        .put("silent", &silent)
        .result("backtest silent.parquet --ct 2 --scorecard scorecard.toml", 2);
    assert_eq!(result["committed_passes"], 0);
}

#[test]
fn a_case_that_another_verifiers_row_calls_wrong_is_not_taken_as_correct() {
    let (sandbox, mut set) = (refunds(), judges());
    let own = set.columns.iter().position(|name| name == "verifier_id").unwrap();
    let wrong = set.rows.iter_mut().filter(|row| row[own] == "receipt" && row[3] == "wrong");
    wrong.take(20).for_each(|row| row[3] = "correct".into());
    sandbox.put("judges", &set);
    for command in ["search", "tune", "tune --out card.toml"] {
        let one = format!("{command} judges.parquet --ct 2 --verifier receipt");
        sandbox.run(&one).exits(3).says("label");
    }

    // Judges that each number cases of their own do not contradict each other.
    let mut apart = repeated(&backtest_set(1000, 0), "verifier_id", &["judge", "other"]);
    let others = apart.rows.iter_mut().filter(|row| row[3] == "other");
    let ids = Vec::from_iter(backtest_set(1000, 0).rows.into_iter().map(|row| row[0].clone()));
    others.zip(ids.into_iter().rev()).for_each(|(row, id)| row[0] = id);
    Sandbox::ready().put("backtest", &apart).qualify(0);
}

#[test]
fn picking_a_verifier_does_not_drop_the_wrong_cases_that_it_lacks() {
    let (sandbox, mut set) = (refunds(), judges());
    let own = set.columns.iter().position(|name| name == "verifier_id").unwrap();
    set.rows.retain(|row| row[own] != "receipt" || row[3] == "correct" || row[0].ends_with('1'));
    sandbox.put("judges", &set);
    for pick in ["--verifier receipt", "--where verifier_id=receipt"] {
        sandbox.run(&format!("tune judges.parquet --ct 2 {pick}")).exits(3).says("no row for");
    }
}

#[test]
fn a_later_search_of_corrected_labels_ends_a_certificate() {
    for (ending, is_qualified, code) in [("1", false, 1), ("1", true, 1), ("11", false, 2)] {
        let (sandbox, mut set) = (refunds(), judges());
        sandbox.run(SEARCH).exits(0);
        is_qualified.then(|| sandbox.qualify(0));
        let missed = set.rows.iter_mut().filter(|row| row[0].ends_with(ending));
        missed
            .take(if ending == "11" { 18 } else { usize::MAX })
            .for_each(|row| row[3] = "wrong".into());
        sandbox.put("mended", &set).run("search mended.parquet --ct 2 --strata channel");
        if is_qualified {
            sandbox.run("status").exits(1).says("revoked");
        }
        assert_eq!(sandbox.qualify(code)["ct_ceiling"], Value::Null);
    }
}

#[test]
fn a_mapping_may_not_replace_the_verdict_that_an_adapter_gives() {
    let (sandbox, set) = (refunds(), judges());
    sandbox.edit("plan.toml", "depends_on = { command", "adapter = { command");
    sandbox.put("judges", &with_column(judges(), "final", |at| set.rows[at][4].clone()));
    sandbox.run(&format!("{SEARCH} --column verifier_verdict=final")).exits(0);
    sandbox.run("qualify plan.toml").exits(3).says("in place of");
}

#[test]
fn a_search_cannot_shed_wrong_cases_or_read_the_label_from_a_stratum() {
    let (sandbox, mut set) = (refunds(), judges());
    sandbox.run(&format!("{SEARCH} --min-throughput 0.95")).exits(1);
    sandbox.put("judges", &with_column(judges(), "stratum", |at| set.rows[at][3].clone()));
    sandbox.run("search judges.parquet --ct 2").exits(3).says("the strata alone");
    set.rows.retain(|row| row[3] == "correct" || !row[0].ends_with(['1', '2']));
    sandbox.put("judges", &set).run(SEARCH).exits(3).says("leaves out");
    for command in ["search", "tune", "tune --out card.toml"] {
        let one = format!("{command} judges.parquet --ct 2 --verifier receipt");
        sandbox.run(&one).exits(3).says("leaves out");
    }
    let sandbox = refunds();
    sandbox.run("tune judges.parquet --ct 2 --min-throughput 0.95").exits(1);
    sandbox.put("judges", &set).run(SEARCH).exits(3).says("leaves out");
}

#[test]
fn a_renamed_stratum_does_not_dilute_a_fresh_backtest() {
    let (sandbox, mut fresh) = (refunds(), renamed(judges(), "new-"));
    sandbox.run(&format!("{SEARCH} --reserve 0.005")).exits(0);
    let backtest = "backtest fresh.parquet --ct 2 --scorecard scorecard.toml";
    let as_named = sandbox.put("fresh", &fresh).result(backtest, 0);
    fresh.rows.iter_mut().filter(|row| row[2] == "store").for_each(|row| row[2] = "branch".into());
    let result = sandbox.put("fresh", &fresh).run(&format!("{backtest} --json")).json();
    let bound = |result: &Value| result["residual_error_bound"].as_f64().unwrap();
    assert!(bound(&result["results"][0]) >= bound(&as_named), "{result}");
}

#[test]
fn a_search_takes_one_version_of_each_verifier_and_no_folder_for_a_scope() {
    let (sandbox, set) = (refunds(), judges());
    sandbox
        .put("mixed", &with_column(judges(), "verifier_version", |at| format!("1.{}.0", at % 2)));
    sandbox.run("search mixed.parquet --ct 2").exits(3).says("versions");
    sandbox.put("all/region=eu/part", &set).put("all/region=us/part", &renamed(set, "us-"));
    sandbox.run("search all/region=eu --ct 2").exits(3).says("--where region=");
    assert_eq!(sandbox.json("search all --ct 2 --where region=eu", 0)["candidates"], 2);
}

#[test]
fn past_three_members_only_a_verifier_that_adds_something_is_taken() {
    use rand::{RngExt, SeedableRng};
    for (useful, members) in [(3, 3), (4, 4), (6, 5)] {
        let mut rng = rand::rngs::ChaCha8Rng::seed_from_u64(useful);
        let mut set = Set::new("verifier_id stratum ground_truth verifier_verdict");
        for (case, judge) in (0..3000).flat_map(|case| (0..6).map(move |judge| (case, judge))) {
            let is_right = rng.random_bool(if judge < useful { 0.8 } else { 0.5 });
            let verdict = if is_right == (case % 2 == 0) { "pass" } else { "fail" };
            set.push(&format!("{case},j{judge},all,{},{verdict}", ["correct", "wrong"][case % 2]));
        }
        let found = refunds().put("set", &set).run("search set.parquet --ct 2 --json").json();
        assert_eq!(found["members"].as_array().unwrap().len(), members);
    }
}

#[test]
fn each_model_in_a_scorecard_must_be_independent_by_itself() {
    let sandbox = refunds();
    let found = sandbox.json(SEARCH, 0);
    let mut hard = repeated(&joint_set([80, 20, 20, 1380]), "verifier_id", &["receipt"]);
    let members = found["members"].as_array().unwrap().iter().filter_map(Value::as_str);
    let others = Vec::from_iter(members.filter(|id| *id != "receipt"));
    let good = with_column(
        Set::new("ground_truth").with(100, "wrong").with(1400, "correct"),
        "verifier_truth",
        |at| if at % 20 == 0 { "wrong" } else { "correct" }.into(),
    );
    hard.rows.extend(repeated(&good, "verifier_id", &others).rows);
    let plan = sandbox.read("plan.toml")
        + "\n[independence]\ndata = 'hard.parquet'\nlabelled_by = 'ledger'";
    let dossier = sandbox.put("hard", &hard).write("plan.toml", plan).qualify(1);
    assert!(objections(&dossier).contains(&"correlation_shown_too_high"), "{dossier}");
}

#[test]
fn a_scorecards_failure_is_answered_only_by_a_new_card_on_those_cases_or_newer_ones() {
    let mut worse = renamed(judges(), "later-");
    for row in worse.rows.iter_mut().filter(|row| row[3] == "wrong" && row[0].ends_with(['1', '2']))
    {
        (row[4], row[5]) = ("pass".into(), "0.99".into());
    }
    for (data, flags, is_barred) in [
        (judges(), "", true),
        (judges(), "--seed 1 --reserve 0.01", true),
        (renamed(judges(), "newest-"), "--reserve 0.01", false),
    ] {
        let sandbox = refunds();
        let plan = sandbox.read("plan.toml");
        sandbox.run(&format!("{SEARCH} --reserve 0.01")).exits(0);
        sandbox.edit("plan.toml", "search = \"scorecard.toml\"", "data = 'worse.parquet'");
        sandbox.edit("plan.toml", "[verifier]\n", "[verifier]\nscorecard = 'scorecard.toml'\n");
        assert_eq!(sandbox.put("worse", &worse).qualify(1)["barred_from_ct"], 2);

        sandbox.put("judges", &data).run(&format!("{SEARCH} --min-throughput 0 {flags}")).exits(0);
        sandbox.write("plan.toml", plan.replace("1.0.0", "2.0.0"));
        assert_eq!(objections(&sandbox.qualify(is_barred.into())).contains(&"barred"), is_barred);
    }
}

#[test]
fn a_tuned_card_is_barred_by_the_failure_of_a_stricter_threshold() {
    let plan =
        PLAN.split("[independence]").next().unwrap().replace("target_ct = 3", "target_ct = 2");
    let scored = |score: fn(usize) -> usize| {
        with_column(backtest_set(1000, 0), "score", |at| score(at).to_string())
    };
    let sandbox = Sandbox::ready();
    sandbox.write("plan.toml", format!("{plan}mapping = {{ threshold = 200 }}"));
    sandbox.put("backtest", &scored(|at| 1000 - at / 2)).qualify(1);
    sandbox.put("scores", &renamed(scored(|at| at), "new-"));
    sandbox.run("tune scores.parquet --ct 2 --out card.toml").exits(0);
    let plan = plan.replace("data = \"backtest.parquet\"", "search = 'card.toml'");
    let dossier = sandbox.write("plan.toml", plan.replace("1.0.0", "2.0.0")).qualify(1);
    assert!(objections(&dossier).contains(&"barred"), "{dossier}");
}

#[test]
fn a_search_cannot_drop_the_clusters_or_inputs_that_an_earlier_one_saw() {
    for (column, lack) in [("cluster", "their clusters"), ("input", "their inputs")] {
        let sandbox = refunds();
        let grouped = with_column(judges(), column, |at| (at / 360).to_string());
        sandbox.put("judges", &grouped).run(SEARCH).exits(2);
        sandbox.put("judges", &judges()).run(SEARCH).exits(3).says(lack);
    }
}

#[test]
fn scores_on_another_scale_commit_nothing() {
    let (sandbox, mut percent) = (refunds(), renamed(judges(), "new-"));
    sandbox.run(SEARCH).exits(0);
    percent.rows.iter_mut().for_each(|row| row[5] = "20".into());
    let backtest = "backtest percent.parquet --ct 2 --scorecard scorecard.toml";
    assert_eq!(sandbox.put("percent", &percent).result(backtest, 2)["committed_passes"], 0);
}

#[test]
fn a_gate_refuses_a_card_whose_scores_or_verdicts_a_mapping_rewrote() {
    for flags in [
        "--column score=safety",
        "--value verifier_verdict:pass=fail --value verifier_verdict:fail=pass",
    ] {
        let (sandbox, set) = (refunds(), judges());
        sandbox.put("judges", &with_column(judges(), "safety", |at| set.rows[at][5].clone()));
        sandbox.run(&format!("{SEARCH} {flags}")).exits(0);
        sandbox.run("key add --name gate --role gate").exits(0);
        sandbox.qualify(0);
        sandbox.run("gate pin gate.toml").exits(0);
        sandbox.run("gate init").exits(0);
        let decide = "gate decide clear.json --trust trust.pub --out-of-process --plan plan.toml";
        sandbox.run(decide).exits(3).says("a gate applies none");
    }
}

#[test]
fn a_certificate_is_as_old_as_its_rows_say() {
    let (sandbox, old) = (refunds(), in_days(-200).to_string());
    sandbox
        .put("judges", &with_column(judges(), "judged_at", |_| old.clone()))
        .run(SEARCH)
        .exits(0);
    assert!(objections(&sandbox.qualify(2)).contains(&"verdicts_not_fresh"));
}

#[test]
fn a_certificate_lasts_from_its_search() {
    let sandbox = refunds();
    sandbox.run(SEARCH).exits(0);
    let latest = in_days(90);
    std::thread::sleep(std::time::Duration::from_secs(1));
    let expires_at = sandbox.qualify(0)["expires_at"].as_str().unwrap().parse::<jiff::Timestamp>();
    assert!(expires_at.unwrap() <= latest);
}
