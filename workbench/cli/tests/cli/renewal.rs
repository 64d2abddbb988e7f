//! Versions, expiry, revocation, bars and `status`.

use serde_json::{Value, json};

use crate::gate::{assert_breaks, broken, record};
use crate::harness::*;

fn standing(sandbox: &Sandbox) -> (Value, Value) {
    let mut entry = sandbox.result("registry show judge", 0);
    (entry["standing"].take(), entry["ct_ceiling"].take())
}

/// Declares that these sections were run again, just after anything recorded so far.
fn declare_rerun(sandbox: &Sandbox, sections: &[&str]) {
    let time = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(2);
    for section in sections {
        sandbox.edit(
            "plan.toml",
            &format!("[{section}]"),
            &format!("[{section}]\nrerun_at = {time}"),
        );
    }
}

const ALL: [&str; 3] = ["backtest", "independence", "negative_suite"];

#[test]
fn one_edited_character_of_the_samples_prompt_voids_its_verdicts_however_they_are_saved() {
    let sandbox = Sandbox::new();
    sandbox.run("demo .").exits(0);
    assert_eq!(sandbox.result("status", 0)["state"], "UNCHANGED");
    let (plan, qualify) =
        ("datasets/fraud-judge/plan.toml", "qualify datasets/fraud-judge/plan.toml");

    sandbox.edit("datasets/fraud-judge/judge-prompt.txt", "Compare", "compare");
    let status = sandbox.result("status", 1);
    assert_eq!(status["state"], "REVALIDATION_REQUIRED");
    assert_eq!(
        (&status["changed"], &status["rerun"]),
        (&json!(["verifier.depends_on.prompt"]), &json!(ALL))
    );
    assert_eq!(status["commands"], json!([format!("laas {qualify}")]));
    sandbox.run(qualify).exits(3).says("needs a new `version`");

    for (name, mut set) in laas_samples::demo_sets() {
        set.rows.reverse();
        sandbox.write(
            &format!("datasets/{name}"),
            with_column(set, "note", |at| at.to_string()).parquet().unwrap(),
        );
    }
    sandbox.edit(plan, "1.2.0", "1.3.0");
    for _ in 0..2 {
        assert_eq!(objections(&sandbox.json(qualify, 2)), ["verdicts_not_fresh"; 3]);
    }
}

#[test]
fn a_new_actor_needs_a_new_backtest_and_independence_run_and_keeps_the_suite() {
    let sandbox = Sandbox::qualified();
    let old = record(&sandbox);
    sandbox.edit("plan.toml", "alder-3", "alder-4");
    assert_eq!(sandbox.result("status", 1)["rerun"], json!(["backtest", "independence"]));
    assert_eq!(objections(&sandbox.qualify(2)), ["verdicts_not_fresh"; 2]);
    assert!(
        broken(&sandbox, &old, "").is_empty(),
        "an attempt that shows nothing replaces nothing"
    );
    declare_rerun(&sandbox, &ALL[..2]);
    assert!(sandbox.qualify(0)["provenance"]["backtest"]["rerun_at"].is_string());
    assert_breaks(&sandbox, &old, "", "RES");
    sandbox.run("status").exits(0);
}

#[test]
fn offering_the_same_verdicts_again_extends_nothing() {
    let sandbox = Sandbox::ready();
    let expiry = sandbox.qualify(0)["expires_at"].take();
    assert_eq!(sandbox.edit("plan.toml", "= 90", "= 365").qualify(0)["expires_at"], expiry);
    assert_eq!(sandbox.edit("plan.toml", "1.0.0", "1.0.1").qualify(0)["expires_at"], expiry);
    sandbox.run("status").exits(0).says("laas registry expire judge@1.0.0");
    assert_eq!(sandbox.result(&format!("status --at {}", in_days(91)), 1)["state"], "STALE");
    assert_eq!(
        sandbox.result(&format!("status --at {} --warn-days 14", in_days(80)), 2)["expiring"],
        true
    );
}

#[test]
fn an_expired_or_revoked_plan_renews_only_on_a_rerun() {
    for (command, ended) in [("expire", "expired"), ("revoke", "revoked")] {
        let sandbox = Sandbox::qualified();
        let record = record(&sandbox);
        sandbox
            .run(&format!("registry {command} judge@^1 --reason incident"))
            .exits(3)
            .says("exact version");
        sandbox
            .run(&format!("registry {command} judge@1.0.0 --actor other --reason incident"))
            .exits(3);
        sandbox.run(&format!("registry {command} judge@1.0.0 --reason incident")).exits(0);
        assert_eq!(sandbox.qualify(2)["ct_ceiling"], Value::Null);
        assert_eq!(standing(&sandbox), (json!(ended), Value::Null));
        assert_breaks(&sandbox, &record, "", "VQ");
        assert_eq!(sandbox.result("status", 1)["rerun"], json!(ALL));
        declare_rerun(&sandbox, &ALL);
        sandbox.run("qualify plan.toml --reason renewal").exits(0);
        assert_eq!(standing(&sandbox), (json!("current"), json!(3)));
    }
}

#[test]
fn a_pass_survives_an_undemonstrated_attempt_but_not_a_shown_failure() {
    let sandbox = Sandbox::qualified();
    let record = record(&sandbox);
    sandbox.put("backtest", &backtest_set(700, 2)).qualify(1);
    assert!(broken(&sandbox, &record, "").is_empty());

    let failure = sandbox.put("backtest", &backtest_set(1000, 16)).qualify(1);
    assert_eq!(failure["barred_from_ct"], 3);
    assert_eq!(standing(&sandbox), (json!("current"), json!(2)));
    assert_breaks(&sandbox, &record, "", "VQ");
    assert_eq!(sandbox.result("status", 1)["state"], "STALE");
    assert!(
        objections(&sandbox.put("backtest", &backtest_set(5000, 0)).qualify(1)).contains(&"barred")
    );

    let withdraw = format!(
        "registry withdraw {} --reason mislabelled",
        failure["dossier_id"].as_str().unwrap()
    );
    sandbox.run(&withdraw).exits(0);
    assert!(broken(&sandbox, &record, "").is_empty());
    sandbox.run(&withdraw).exits(3).says("no failure that still stands");
}

#[test]
fn a_new_version_number_alone_escapes_no_bar() {
    let sandbox = Sandbox::qualified();
    let record = record(&sandbox);
    sandbox
        .edit("plan.toml", "1.0.0", "1.0.0+rebuilt")
        .put("backtest", &backtest_set(1000, 60))
        .qualify(1);
    assert_breaks(&sandbox, &record, "", "VQ");
    sandbox.edit("plan.toml", "1.0.0", "2.0.0").put("backtest", &backtest_set(5000, 0));
    assert!(objections(&sandbox.qualify(1)).contains(&"barred"));
}

#[test]
fn a_changed_policy_needs_a_new_judgement_and_no_new_verdicts() {
    let sandbox = Sandbox::qualified();
    let record = record(&sandbox);
    sandbox.edit("bundle/data.json", "0.005", "0.0051");
    let status = sandbox.result("status", 1);
    assert_eq!((&status["state"], &status["rerun"]), (&json!("REVALIDATION_REQUIRED"), &json!([])));
    let before = sandbox.files("registry");
    sandbox.run("qualify plan.toml").exits(3).says("laas registry pin");
    sandbox.run("tune backtest.parquet --ct 2").exits(3).says("laas registry pin");
    assert_eq!(sandbox.files("registry"), before, "judging never changes the policy");
    sandbox.run("registry pin").exits(0);
    assert_breaks(&sandbox, &record, "", "VQ");
    sandbox
        .write("old.json", laas_policy::BUILT_IN_BUNDLE)
        .run("status --bundle old.json")
        .exits(1);
    sandbox.qualify(0);
    sandbox.run("status").exits(0);
}

#[test]
fn what_cannot_be_checked_is_unknown() {
    let sandbox = Sandbox::qualified();
    std::fs::remove_file(sandbox.path("prompt.txt")).unwrap();
    assert_eq!(sandbox.result("status", 2)["state"], "UNKNOWN");
    let sandbox = Sandbox::ready();
    sandbox.run("status").exits(2);
    sandbox.edit("plan.toml", "depends_on = { model = \"alder-3\" }", "").qualify(0);
    assert_eq!(sandbox.result("status", 2)["state"], "UNKNOWN");
}

#[test]
fn a_requirement_resolves_to_the_highest_version_that_it_allows() {
    let sandbox = Sandbox::qualified();
    sandbox.edit("plan.toml", "1.0.0", "1.10.0").qualify(0);
    sandbox.edit("plan.toml", "1.10.0", "2.0.0").qualify(0);
    for (reference, version) in [
        ("judge", "2.0.0"),
        ("judge@^1", "1.10.0"),
        ("judge@1.0.0", "1.0.0"),
        ("judge@1.0", "1.0.0"),
    ] {
        assert_eq!(sandbox.result(&format!("registry show {reference}"), 0)["version"], version);
    }
    sandbox.run("registry show judge@3").exits(3);
}
