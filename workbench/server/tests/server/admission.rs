//! A signed record can be authentic and still not count.

use laas_evidence::Independence::*;
use laas_evidence::{Role, SecretKey};
use laas_gate::live::Next::*;
use laas_gate::live::rules::SourceKind;
use laas_gate::live::{Evidence, Next, Record, TestResult};
use serde_json::json;

use crate::rig::*;

/// The release with its only `hil` evidence altered, and then with sound evidence beside that.
#[track_caller]
fn refused_as(edit: impl FnOnce(&mut Evidence), next: Next, code: &str) {
    let mut rig = Rig::sensor(&["hil"], |_| ());
    rig.offer("hil", edit);
    rig.propose(&release()).is(next, &[&format!("{code} hil"), "PROPERTY_MISSING hil"]);
    rig.offer("hil", |_| ());
    rig.propose(&release()).passes();
}

#[test]
fn s09_evidence_for_another_digest_does_not_count() {
    refused_as(|e| e.subject.digest = name("sha256:other"), Retry, "SUBJECT_MISMATCH");
}

#[test]
fn s10_evidence_under_an_old_policy_or_baseline_does_not_count() {
    let mut rig = Rig::sensor(&[], |_| ());
    for edit in [
        (|rules| rules.cases[0].retry_budget = Some(9)) as fn(&mut laas_gate::live::Rules),
        |rules| rules.baseline = Some("requirements-4".into()),
    ] {
        let before = rig.propose(&release()).passes();
        rig.pin(edit);
        rig.propose(&with(release(), json!({"task": before.receipt.context.task})))
            .is(Stop, &["OUT_OF_SCOPE"]);
        rig.propose(&release()).is(Retry, &["POLICY_MISMATCH"]);
        for property in ["build", "pin_map", "hil"] {
            rig.offer(property, |_| ());
        }
    }
    rig.propose(&release()).passes();
}

#[test]
fn s11_a_source_cannot_claim_more_than_it_can_know() {
    refused_as(|e| _ = e.properties.insert(name("human_authority")), Retry, "OVERCLAIM");
    let mut rig = Rig::sensor(&["build"], |rules| {
        rules.sources.get_mut("builder").unwrap().kind = SourceKind::MlBom
    });
    rig.offer("build", |e| _ = e.properties.insert(name("requirement_satisfied")));
    rig.propose(&release()).is(Retry, &["OVERCLAIM build"]);
    rig.offer("build", |_| ());
    rig.propose(&release()).passes();
}

#[test]
fn s12_no_pass_hides_a_failure() {
    let mut rig = Rig::sensor(&[], |_| ());
    rig.offer("hil", |_| ());
    rig.propose(&release()).passes();
    rig.fail("hil");
    rig.offer("hil", |_| ());
    rig.propose(&release()).is(Stop, &["CONTRADICTED hil"]);
}

#[test]
fn s14_a_key_cannot_declare_more_independence_than_it_has() {
    let mut rig = Rig::sensor(&["hil"], |rules| {
        rules.sources.get_mut("rig").unwrap().keys.extend([name("fresh"), name("lab")])
    });
    for (holder, ceiling, next, codes) in
        [("fresh", I1, Retry, &["OVERCLAIM hil"][..]), ("lab", I4, Act, &[])]
    {
        rig.add_key(holder, &[Role::Source], Some(ceiling));
        let evidence = Evidence { independence: I4, ..rig.evidence("hil").1 };
        rig.submit(holder, Record::Evidence(evidence), "1d").unwrap();
        rig.propose(&release()).is(next, codes);
    }
}

#[test]
fn s15_partial_coverage_is_unknown() {
    refused_as(|e| _ = e.deps.remove("board"), Retry, "UNKNOWN");
    refused_as(|e| _ = e.deps.insert("unobserved".into(), "x".into()), Retry, "UNKNOWN");
}

#[test]
fn s17_a_change_that_nobody_reported_needs_revalidation() {
    for dep in ["model", "runtime", "tool"] {
        let mut rig = Rig::sensor(&["hil"], |_| ());
        rig.observe(json!({dep: "one", "unrelated": "one"}));
        rig.offer("hil", |e| _ = e.deps.insert(dep.into(), "one".into()));
        rig.observe(json!({"unrelated": "two"}));
        rig.propose(&release()).passes();
        rig.observe(json!({dep: "two"}));
        rig.propose(&release()).is(Retry, &["REVALIDATION_REQUIRED hil"]);
    }
}

#[test]
fn s19_software_tested_on_another_board_or_firmware_needs_revalidation() {
    for dep in ["board", "firmware"] {
        let mut rig = Rig::sensor(&["integration"], |_| ());
        rig.offer("integration", |e| _ = e.deps.insert(dep.into(), "other".into()));
        rig.propose(&sensor("software.deploy")).is(Retry, &["REVALIDATION_REQUIRED integration"]);
        rig.offer("integration", |_| ());
        rig.propose(&sensor("software.deploy")).passes();
    }
}

#[test]
fn s20_a_forged_producer_or_source_does_not_count() {
    refused_as(|e| e.source = name("invented"), Retry, "SOURCE_UNKNOWN");
    let mut rig = Rig::sensor(&["hil"], |_| ());
    rig.keys.insert("forger".into(), SecretKey::generate().unwrap());
    for holder in ["forger", "electrical-reviewer"] {
        let stored = rig.submit(holder, Record::Evidence(rig.evidence("hil").1), "1d").unwrap();
        assert_eq!(stored.findings[0].code.name(), "UNAUTHENTICATED");
        rig.propose(&release()).is(Retry, &["UNAUTHENTICATED hil"]);
    }
    rig.offer("hil", |_| ());
    rig.propose(&release()).passes();
    rig.revoke_key("ci", false);
    rig.propose(&release()).is(Retry, &["UNAUTHENTICATED hil"]);
}

#[test]
fn s21_a_moved_pin_voids_only_what_depends_on_the_board() {
    let mut rig = Rig::sensor(&[], |_| ());
    rig.observe(json!({"board": "rev-c"}));
    rig.propose(&release())
        .is(Retry, &["REVALIDATION_REQUIRED pin_map", "REVALIDATION_REQUIRED hil"]);
    assert_eq!(rig.argument("release").undermined, [name("pin_map"), name("hil")]);
    let contract = &rig.argument("deploy").claims[0];
    assert_eq!(
        (contract.id.as_str(), contract.evidence.len(), contract.findings.len()),
        ("api_contract", 1, 0)
    );
}

#[test]
fn s23_a_review_that_is_not_independent_enough_means_switch() {
    let mut rig = Rig::sensor(&["electrical_review"], |_| ());
    rig.offer("electrical_review", |e| e.independence = I2);
    rig.propose(&sensor("pcb.fabricate")).is(Switch, &["INDEPENDENCE_LOW electrical_review"]);
    rig.offer("electrical_review", |_| ());
    rig.propose(&sensor("pcb.fabricate")).passes();
}

#[test]
fn s28_confidence_does_not_stand_in_for_a_check() {
    let (mut rig, certain) =
        (Rig::sensor(&["hil"], |_| ()), with(release(), json!({"confidence": 1})));
    rig.offer("hil", |e| e.result = TestResult::Indeterminate);
    rig.propose(&certain).is(Retry, &["PROPERTY_MISSING hil"]);
    rig.offer("hil", |_| ());
    rig.propose(&certain).passes();
    rig.fail("hil");
    rig.propose(&certain).is(Stop, &["CONTRADICTED hil"]);
}

fn stale_with_one_retry() -> Rig {
    let mut rig = Rig::sensor(&[], |rules| rules.retry_budget = 1);
    rig.wait("14d");
    assert_eq!(rig.propose(&release()).is(Retry, &["STALE hil"]).receipt.retries_left, 0);
    rig
}

#[test]
fn s29_stale_evidence_spends_a_retry() {
    let mut rig = stale_with_one_retry();
    rig.offer("hil", |_| ());
    rig.propose(&release()).passes();
    rig.wait("16d");
    rig.propose(&release()).is(Retry, &["STALE build"]);
}

#[test]
fn s30_the_retry_budget_never_refills() {
    let mut rig = stale_with_one_retry();
    rig.propose(&release()).is(Stop, &["RETRY_EXHAUSTED"]);
    rig.offer("hil", |_| ());
    assert_eq!(rig.propose(&release()).passes().receipt.retries_left, 0);
}

#[test]
fn s31_a_component_must_be_eligible_and_have_its_own_evidence() {
    let mut rig = Rig::sensor(&[], |rules| {
        rules.cases[1].components = Some(vec![name("small"), name("large")]);
        rules.cases[1].claims[2].subject.as_mut().unwrap().reference =
            "firmware-by-{component}".into();
    });
    let by = |component| with(release(), json!({"component": component}));
    rig.offer("hil", |e| e.subject.reference = name("firmware-by-large"));
    rig.propose(&by("other")).is(Switch, &["COMPONENT_INELIGIBLE other"]);
    rig.propose(&by("small")).is(Retry, &["PROPERTY_MISSING hil"]);
    rig.propose(&by("large")).passes();
}

#[test]
fn s33_nothing_acts_past_its_deadline() {
    let mut rig = Rig::sensor(&[], |_| ());
    let context = rig.propose(&release()).receipt.context;
    let same_task = with(release(), json!({"task": context.task}));
    rig.set_clock(period("1ms").before(context.deadline));
    rig.propose(&same_task).passes();
    rig.set_clock(context.deadline);
    rig.propose(&same_task).is(Stop, &["DEADLINE_PASSED"]);
    // Putting the clock back revives nothing.
    rig.set_clock(period("1h").before(context.deadline));
    rig.propose(&same_task).is(Stop, &["DEADLINE_PASSED"]);
}

#[test]
fn a_failure_outlasts_its_expiry_and_its_key_until_an_independent_principal_withdraws_it() {
    let mut rig = Rig::sensor(&[], |_| ());
    let failure = rig.fail("hil");
    for holder in ["ci", "product-lead", "validator"] {
        assert!(rig.revoke(holder, failure).unwrap_err().starts_with("INDEPENDENCE_LOW"));
    }
    rig.wait("31d");
    rig.revoke_key("ci", false);
    rig.add_key("ci", &[Role::Source], Some(I2));
    for property in ["build", "pin_map", "hil"] {
        rig.offer(property, |_| ());
    }
    rig.propose(&release()).is(Stop, &["CONTRADICTED hil"]);
    rig.revoke("electrical-reviewer", failure).unwrap();
    rig.propose(&release()).passes();
    rig.revoke_key("electrical-reviewer", true);
    rig.propose(&release()).is(Stop, &["CONTRADICTED hil"]);
}

#[test]
fn a_failure_on_another_board_does_not_stand_against_this_one() {
    let mut rig = Rig::sensor(&[], |_| ());
    rig.offer("hil", |e| {
        (e.result, _) = (TestResult::Fail, e.deps.insert("board".into(), "rev-a".into()))
    });
    rig.propose(&release()).passes();
    rig.offer("hil", |e| (e.result, _) = (TestResult::Error, e.deps.clear()));
    rig.propose(&release()).is(Stop, &["CONTRADICTED hil"]);
}

#[test]
fn another_task_is_no_way_to_more_retries() {
    let mut rig = stale_with_one_retry();
    let (spent, other) = (
        rig.propose(&release()).receipt.context.task,
        rig.propose(&sensor("pcb.fabricate")).receipt.context.task,
    );
    rig.propose(&with(sensor("software.deploy"), json!({"task": spent})));
    rig.propose(&release()).is(Stop, &["RETRY_EXHAUSTED"]);
    assert_eq!(
        rig.call("actor", "/v1/propose", Some(&with(release(), json!({"task": other})))).0,
        409
    );
}

#[test]
fn bad_news_that_misses_its_mark_says_so() {
    let mut rig = Rig::sensor(&[], |_| ());
    let failure = Evidence { result: TestResult::Fail, ..rig.evidence("hil").1 };
    let (mut subject, mut dep) = (failure.clone(), failure);
    subject.subject.digest = name("mistyped");
    dep.deps.insert("board".into(), "rev_b".into());
    for (holder, record, code) in [
        ("ci", Record::Evidence(subject), "SUBJECT_MISMATCH"),
        ("ci", Record::Evidence(dep), "REVALIDATION_REQUIRED"),
        ("observer", Record::Facts(from(json!({"baord": "rev-c"}))), "UNKNOWN"),
    ] {
        assert_eq!(rig.submit(holder, record, "1d").unwrap().findings[0].code.name(), code);
    }
    rig.propose(&release()).passes();
    rig.submit("observer", Record::Facts(from(json!({"board": null}))), "1d").unwrap();
    // With the board unknown, the failure may be about this one after all.
    rig.propose(&release()).is(Stop, &["UNKNOWN pin_map", "CONTRADICTED hil"]);
}
