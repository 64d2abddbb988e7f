//! Versions, expiry, revocation, bars and `status`.

use serde_json::{Value, json};

use crate::gate::{assert_breaks, broken, record};
use crate::harness::*;

fn standing(desk: &Desk) -> (Value, Value) {
    let mut entry = desk.result("registry show judge", 0);
    (entry["standing"].take(), entry["ct_ceiling"].take())
}

/// Declares that these sections were run again, just after anything recorded so far.
fn declare_rerun(desk: &Desk, sections: &[&str]) {
    let time = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(2);
    for section in sections {
        desk.edit("plan.toml", &format!("[{section}]"), &format!("[{section}]\nrerun_at = {time}"));
    }
}

const ALL: [&str; 3] = ["backtest", "independence", "negative_suite"];

#[test]
fn one_edited_character_of_the_samples_prompt_voids_its_verdicts_however_they_are_saved() {
    let desk = Desk::new();
    desk.run("demo .").exits(0);
    assert_eq!(desk.result("status", 0)["state"], "UNCHANGED");
    let (plan, qualify) =
        ("datasets/fraud-judge/plan.toml", "qualify datasets/fraud-judge/plan.toml");

    desk.edit("datasets/fraud-judge/judge-prompt.txt", "Compare", "compare");
    let status = desk.result("status", 1);
    assert_eq!(status["state"], "REVALIDATION_REQUIRED");
    assert_eq!(
        (&status["changed"], &status["rerun"]),
        (&json!(["verifier.depends_on.prompt"]), &json!(ALL))
    );
    assert_eq!(status["commands"], json!([format!("laas {qualify}")]));
    desk.run(qualify).exits(3).says("needs a new `version`");

    for (name, mut set) in laas_samples::demo_sets() {
        set.rows.reverse();
        desk.write(
            &format!("datasets/{name}"),
            with_column(set, "note", |at| at.to_string()).parquet().unwrap(),
        );
    }
    desk.edit(plan, "1.2.0", "1.3.0");
    for _ in 0..2 {
        assert_eq!(objections(&desk.json(qualify, 2)), ["verdicts_not_fresh"; 3]);
    }
}

#[test]
fn a_new_actor_needs_a_new_backtest_and_independence_run_and_keeps_the_suite() {
    let desk = Desk::qualified();
    let old = record(&desk);
    desk.edit("plan.toml", "alder-3", "alder-4");
    assert_eq!(desk.result("status", 1)["rerun"], json!(["backtest", "independence"]));
    assert_eq!(objections(&desk.qualify(2)), ["verdicts_not_fresh"; 2]);
    assert!(broken(&desk, &old, "").is_empty(), "an attempt that shows nothing replaces nothing");
    declare_rerun(&desk, &ALL[..2]);
    assert!(desk.qualify(0)["provenance"]["backtest"]["rerun_at"].is_string());
    assert_breaks(&desk, &old, "", "RES");
    desk.run("status").exits(0);
}

#[test]
fn offering_the_same_verdicts_again_extends_nothing() {
    let desk = Desk::ready();
    let expiry = desk.qualify(0)["expires_at"].take();
    assert_eq!(desk.edit("plan.toml", "= 90", "= 365").qualify(0)["expires_at"], expiry);
    assert_eq!(desk.edit("plan.toml", "1.0.0", "1.0.1").qualify(0)["expires_at"], expiry);
    desk.run("status").exits(0).says("laas registry revoke judge@1.0.0");
    assert_eq!(desk.result(&format!("status --at {}", in_days(91)), 1)["state"], "STALE");
    assert_eq!(
        desk.result(&format!("status --at {} --warn-days 14", in_days(80)), 2)["expiring"],
        true
    );
}

#[test]
fn an_expired_or_revoked_plan_renews_only_on_a_rerun() {
    for (command, ended) in [("expire", "expired"), ("revoke", "revoked")] {
        let desk = Desk::qualified();
        let record = record(&desk);
        desk.run(&format!("registry {command} judge@^1 --reason incident"))
            .exits(3)
            .says("exact version");
        desk.run(&format!("registry {command} judge@1.0.0 --actor other --reason incident"))
            .exits(3);
        desk.run(&format!("registry {command} judge@1.0.0 --reason incident")).exits(0);
        assert_eq!(desk.qualify(2)["ct_ceiling"], Value::Null);
        assert_eq!(standing(&desk), (json!(ended), Value::Null));
        assert_breaks(&desk, &record, "", "VQ");
        assert_eq!(desk.result("status", 1)["rerun"], json!(ALL));
        declare_rerun(&desk, &ALL);
        desk.run("qualify plan.toml --reason renewal").exits(0);
        assert_eq!(standing(&desk), (json!("current"), json!(3)));
    }
}

#[test]
fn a_pass_survives_an_undemonstrated_attempt_but_not_a_shown_failure() {
    let desk = Desk::qualified();
    let record = record(&desk);
    desk.put("backtest", &backtest_set(700, 2)).qualify(1);
    assert!(broken(&desk, &record, "").is_empty());

    let failure = desk.put("backtest", &backtest_set(1000, 16)).qualify(1);
    assert_eq!(failure["barred_from_ct"], 3);
    assert_eq!(standing(&desk), (json!("current"), json!(2)));
    assert_breaks(&desk, &record, "", "VQ");
    assert_eq!(desk.result("status", 1)["state"], "STALE");
    assert!(
        objections(&desk.put("backtest", &backtest_set(5000, 0)).qualify(1)).contains(&"barred")
    );

    let withdraw = format!(
        "registry withdraw {} --reason mislabelled",
        failure["dossier_id"].as_str().unwrap()
    );
    desk.run(&withdraw).exits(0);
    assert!(broken(&desk, &record, "").is_empty());
    desk.run(&withdraw).exits(3).says("no failure that still stands");
}

#[test]
fn a_new_version_number_alone_escapes_no_bar() {
    let desk = Desk::qualified();
    let record = record(&desk);
    desk.edit("plan.toml", "1.0.0", "1.0.0+rebuilt")
        .put("backtest", &backtest_set(1000, 60))
        .qualify(1);
    assert_breaks(&desk, &record, "", "VQ");
    desk.edit("plan.toml", "1.0.0", "2.0.0").put("backtest", &backtest_set(5000, 0));
    assert!(objections(&desk.qualify(1)).contains(&"barred"));
}

#[test]
fn a_changed_policy_needs_a_new_judgement_and_no_new_verdicts() {
    let desk = Desk::qualified();
    let record = record(&desk);
    desk.edit("bundle/data.json", "0.005", "0.0051");
    let status = desk.result("status", 1);
    assert_eq!((&status["state"], &status["rerun"]), (&json!("REVALIDATION_REQUIRED"), &json!([])));
    let before = desk.files("registry");
    desk.run("qualify plan.toml").exits(3).says("laas registry pin");
    desk.run("tune backtest.parquet --ct 2").exits(3).says("laas registry pin");
    assert_eq!(desk.files("registry"), before, "judging never changes the policy");
    desk.run("registry pin").exits(0);
    assert_breaks(&desk, &record, "", "VQ");
    desk.write("old.json", laas_policy::BUILT_IN_BUNDLE).run("status --bundle old.json").exits(1);
    desk.qualify(0);
    desk.run("status").exits(0);
}

#[test]
fn what_cannot_be_checked_is_unknown() {
    let desk = Desk::qualified();
    std::fs::remove_file(desk.path("prompt.txt")).unwrap();
    assert_eq!(desk.result("status", 2)["state"], "UNKNOWN");
    let desk = Desk::ready();
    desk.run("status").exits(2);
    desk.edit("plan.toml", "depends_on = { model = \"alder-3\" }", "").qualify(0);
    assert_eq!(desk.result("status", 2)["state"], "UNKNOWN");
}

#[test]
fn a_requirement_resolves_to_the_highest_version_that_it_allows() {
    let desk = Desk::qualified();
    desk.edit("plan.toml", "1.0.0", "1.10.0").qualify(0);
    desk.edit("plan.toml", "1.10.0", "2.0.0").qualify(0);
    for (reference, version) in
        [("judge", "2.0.0"), ("judge@^1", "1.10.0"), ("judge@1.0.0", "1.0.0")]
    {
        assert_eq!(desk.result(&format!("registry show {reference}"), 0)["version"], version);
    }
    desk.run("registry show judge@3").exits(3);
}
