//! Bad news stays until someone answers for it.

use laas_evidence::{Digest, Role};
use laas_gate::live::Next::*;
use laas_gate::live::{Evidence, Record, TestResult};
use serde_json::{Value, json};

use crate::rig::*;

fn state(rig: &mut Rig, observer: &str, facts: Value) -> Result<(), String> {
    rig.submit(observer, Record::Facts(from(facts)), "1s").map(drop)
}

fn judged(rig: &mut Rig) -> laas_server::api::Answer {
    let passed = rig.passed_by("judge", invoice());
    rig.propose(&passed)
}

#[test]
fn an_alarm_is_cleared_only_by_the_observer_responsible() {
    let mut rig = Rig::screened(|_| ());
    ["model-risk", "disk-space"]
        .into_iter()
        .for_each(|name| rig.add_key(name, &[Role::Observer], None));
    let alarm = |raised| json!({"judge.drift_alarm": raised});
    state(&mut rig, "disk-space", alarm(false)).unwrap();
    state(&mut rig, "model-risk", alarm(true)).unwrap();
    assert!(
        state(&mut rig, "disk-space", alarm(false))
            .unwrap_err()
            .contains("belongs to `model-risk`")
    );
    state(&mut rig, "disk-space", alarm(true)).unwrap();
    state(&mut rig, "disk-space", alarm(false)).unwrap();
    rig.wait("1m");
    judged(&mut rig).is(Retry, &["DEFEATED judge"]);
    state(&mut rig, "model-risk", alarm(false)).unwrap();
    judged(&mut rig).passes();

    rig.pin(|rules| rules.observers = from(json!({"model-risk": ["*.drift_alarm"]})));
    state(&mut rig, "disk-space", alarm(true)).unwrap();
    assert!(state(&mut rig, "disk-space", alarm(false)).is_err());
    state(&mut rig, "model-risk", alarm(false)).unwrap();
    judged(&mut rig).passes();
}

#[test]
fn a_members_alarm_or_revocation_stops_its_stack() {
    let mut rig = Rig::payments(|rules| rules.retry_budget = 100);
    let members = vec![verifier("a").whole, verifier("b").whole];
    let stack = laas_evidence::Verifier { members, ..verifier("judge") };
    rig.qualify(verifier("a"), SCREEN, Some(2));
    rig.qualify(stack.clone(), SCREEN, Some(3));
    let verdict = laas_gate::live::Verdict {
        members: from(json!({"a": "pass", "b": "pass"})),
        fingerprint: stack.fingerprint(),
        ..Rig::verdict("judge", &invoice(), laas_policy::VerifierVerdict::Pass)
    };
    let proposal = rig.carrying(&invoice(), "judge", verdict);
    rig.observe(json!({"b.drift_alarm": true}));
    rig.propose(&proposal).is(Retry, &["DEFEATED judge"]);
    rig.observe(json!({"b.drift_alarm": false}));
    rig.propose(&proposal).passes();
    rig.revoke_verifier("a");
    rig.propose(&proposal).is(Retry, &["LAAS-OBL-VQ-001"]);
}

#[test]
fn a_changed_actor_stays_changed_until_a_validator_answers() {
    let mut rig = Rig::screened(|_| ());
    let (receipt, changed) = (judged(&mut rig).passes(), Digest::of("new model"));
    let commit = with(invoice(), json!({"receipt": receipt.id}));
    let reported = with(commit.clone(), json!({"actor_fingerprint": changed}));
    for body in [reported, commit] {
        assert_eq!(rig.post("/v1/commit", &body)["dispatch"], false);
    }
    let blocked = judged(&mut rig).is(Retry, &["REVALIDATION_REQUIRED payments-agent"]);
    let said = blocked.receipt.findings.iter().find_map(|f| f.message.split_once("gate revoke "));
    let id = said.unwrap().1.trim_end_matches('`').parse().unwrap();
    assert!(rig.revoke("reviewer", id).unwrap_err().contains("only a validator"));
    rig.revoke("validator", id).unwrap();
    judged(&mut rig).passes();

    rig.observe(json!({"payments-agent.model": "alder-4"}));
    rig.observe(json!({"payments-agent.model": "alder-3"}));
    judged(&mut rig).is(Retry, &["REVALIDATION_REQUIRED payments-agent"]);
    rig.qualify(verifier("judge"), SCREEN, Some(3));
    judged(&mut rig).is(Retry, &["REVALIDATION_REQUIRED payments-agent"]);
    rig.answer_for_actor();
    judged(&mut rig).passes();
}

#[test]
fn a_defeated_mandatory_claim_stays_defeated_and_a_missing_fact_does_not() {
    let mut rig =
        Rig::k8s(|case| (case.claims[2].fallback, case.claims[2].rationale) = (None, None));
    state(&mut rig, "observer", json!({"telemetry_completeness": null})).unwrap();
    rig.propose(&restart()).is(Retry, &["UNKNOWN G3"]);
    rig.observe(json!({"telemetry_completeness": 1}));
    rig.propose(&restart()).passes();
    rig.observe(json!({"telemetry_completeness": 0.66}));
    rig.observe(json!({"telemetry_completeness": 1}));
    rig.propose(&restart()).is(Stop, &["LATCHED G3"]);
    assert!(!rig.argument("k8s-remediator").holds());
    rig.promote("k8s-remediator", "sre-lead", |_| ()).unwrap();
    rig.propose(&restart()).passes();
}

#[test]
fn a_bad_value_that_arrives_late_still_demotes() {
    let mut rig = Rig::k8s(|_| ());
    let bad =
        rig.seal("observer", Record::Facts(from(json!({"telemetry_completeness": 0.5}))), "1h");
    rig.observe(json!({"telemetry_completeness": 1}));
    assert_eq!(rig.hand_in(&bad).unwrap().findings[0].code.name(), "STALE");
    rig.propose(&restart()).is(Stop, &["LATCHED G3"]);
}

#[test]
fn a_later_run_that_did_not_pass_displaces_a_pass() {
    let mut rig = Rig::sensor(&[], |rules| rules.retry_budget = 100);
    let unsure = rig.offer("hil", |run| run.result = TestResult::Indeterminate);
    rig.revoke("reviewer", unsure).unwrap();
    rig.propose(&release()).is(Retry, &["DISPLACED hil"]);
    rig.offer("hil", |_| ());
    rig.propose(&release()).passes();

    rig.observe(json!({"lab": "a"}));
    rig.offer("hil", |run| {
        (run.result, _) = (TestResult::Fail, run.deps.insert("lab".into(), "a".into()))
    });
    rig.observe(json!({"lab": "b"}));
    rig.propose(&release()).is(Retry, &["DISPLACED hil"]);
    rig.offer("hil", |_| ());
    rig.propose(&release()).passes();
}

#[test]
fn the_same_file_cannot_be_dated_again() {
    let mut rig = Rig::sensor(&["hil"], |rules| rules.retry_budget = 100);
    let hand_in = |rig: &mut Rig, edit: fn(&mut Evidence)| {
        let mut run = Evidence { payload_digest: Digest::of("one file"), ..rig.evidence("hil").1 };
        edit(&mut run);
        let stored = rig.submit("ci", Record::Evidence(run), "30d").unwrap();
        stored.findings.first().map(|found| found.code.to_string()).unwrap_or_default()
    };
    assert_eq!(hand_in(&mut rig, |_| ()), "");
    assert_eq!(hand_in(&mut rig, |run| run.subject.digest = name("other")), "SUBJECT_MISMATCH");
    rig.propose(&release()).passes();

    rig.observe(json!({"board": "rev-c"}));
    assert_eq!(hand_in(&mut rig, |_| ()), "REVALIDATION_REQUIRED");
    rig.propose(&release()).is(Retry, &["PROPERTY_MISSING hil"]);
    rig.observe(json!({"board": "rev-b"}));
    rig.wait("14d");
    assert_eq!(hand_in(&mut rig, |_| ()), "STALE");
    rig.propose(&release()).is(Retry, &["STALE hil"]);
    rig.offer("hil", |_| ());
    rig.propose(&release()).passes();
}

#[test]
fn neither_an_edit_nor_older_rules_clear_a_failure_or_revive_a_pass() {
    let mut rig = Rig::sensor(&[], |rules| rules.retry_budget = 100);
    let run_all = |rig: &mut Rig| ["build", "pin_map", "hil"].map(|run| rig.offer(run, |_| ()));
    rig.pin(|rules| rules.baseline = Some("requirements-4".into()));
    let failure = rig.fail("hil");
    rig.pin(|rules| rules.baseline = Some("requirements-3".into()));
    rig.propose(&release()).is(Stop, &["CONTRADICTED hil", "POLICY_MISMATCH build"]);
    rig.pin(|rules| {
        let renamed = rules.sources.remove("rig").unwrap();
        rules.sources.insert(name("bench"), renamed);
        let subjects = rules.cases[1].claims.iter_mut().filter_map(|claim| claim.subject.as_mut());
        subjects
            .for_each(|subject| (subject.kind, subject.reference) = (name("new"), "new".into()));
    });
    rig.promote("release", "product-lead", |_| ()).unwrap();
    run_all(&mut rig);
    rig.propose(&release()).is(Stop, &["CONTRADICTED hil"]);
    rig.revoke("electrical-reviewer", failure).unwrap();
    rig.propose(&release()).passes();

    for retries in [Some(1), None] {
        rig.pin(|rules| rules.cases[1].retry_budget = retries);
    }
    run_all(&mut rig);
    rig.propose(&release()).is(Stop, &["CASE_INACTIVE"]);
}

#[test]
fn a_claim_that_is_not_yet_due_excuses_no_failure() {
    let mut rig = Rig::sensor(&["hil"], |rules| {
        rules.cases[1].claims[2].due = "2035-01-01T00:00:00Z".parse().ok()
    });
    rig.propose(&release()).passes();
    rig.fail("hil");
    rig.propose(&release()).is(Stop, &["CONTRADICTED hil"]);
}

#[test]
fn a_waiver_covers_no_bad_news_that_its_signer_had_not_seen() {
    let mut rig = Rig::sensor(&["hil"], |rules| {
        rules.cases[1].claims[2].defeaters =
            from(json!([{"fact": "board", "op": "eq", "value": "burnt"}]));
    });
    let waive = |rig: &mut Rig| rig.except(laas_gate::live::ExceptionKind::Waiver, "hil", |_| ());
    waive(&mut rig);
    rig.propose(&release()).waived();
    rig.fail("hil");
    rig.propose(&release()).is(Stop, &["CONTRADICTED hil"]);
    waive(&mut rig);
    rig.propose(&release()).waived();
    ["burnt", "rev-b"].into_iter().for_each(|board| rig.observe(json!({"board": board})));
    rig.propose(&release()).is(Stop, &["LATCHED hil"]);
    waive(&mut rig);
    rig.propose(&release()).waived();
}

#[test]
fn a_waiver_does_not_come_back_when_a_later_failures_dependency_changes() {
    let mut rig = Rig::sensor(&["hil"], |rules| rules.retry_budget = 100);
    let waive = |rig: &mut Rig| rig.except(laas_gate::live::ExceptionKind::Waiver, "hil", |_| ());
    rig.observe(json!({"lab": "a"}));
    waive(&mut rig);
    rig.offer("hil", |run| {
        (run.result, _) = (TestResult::Fail, run.deps.insert("lab".into(), "a".into()))
    });
    rig.observe(json!({"lab": "b"}));
    assert_ne!(rig.propose(&release()).receipt.next, Act);
    waive(&mut rig);
    rig.propose(&release()).waived();
}

#[test]
fn a_failure_counts_though_it_claims_too_much() {
    let mut rig = Rig::k8s(|_| ());
    rig.offer("incident_replay", |run| {
        run.properties.insert(name("more"));
        (run.result, run.independence) =
            (laas_gate::live::TestResult::Fail, laas_evidence::Independence::I3)
    });
    assert!(rig.propose(&restart()).receipt.has("CONTRADICTED"));
}

#[test]
fn a_waiver_of_one_defeat_covers_no_other() {
    let mut rig =
        Rig::k8s(|case| (case.claims[1].fallback, case.claims[1].waivable) = (None, true));
    rig.observe(json!({"tool_schema": "other"}));
    let waiver = json!({"kind": "waiver", "case": "k8s-remediator", "target": "G2", "policy_digest": rig.policy().digest(), "rationale": "test"});
    rig.submit("sre-lead", laas_gate::live::Record::Exception(from(waiver)), "1d").unwrap();
    rig.observe(json!({"tool_schema": "other"}));
    rig.propose(&restart()).waived();
    rig.observe(json!({"pdb_min_available": 0}));
    rig.propose(&restart()).is(Stop, &["DEFEATED G2"]);
}

#[test]
fn a_failure_outlasts_a_new_name_for_its_property_or_one_claims_subject() {
    for property in ["hil", "bench"] {
        let mut rig = Rig::sensor(&[], |_| ());
        let failure = rig.fail("hil");
        rig.pin(|rules| {
            rules.sources.get_mut("rig").unwrap().may_establish.insert(name(property));
            let claim = rules.cases[1].claims.iter_mut().find(|c| c.id.as_str() == "hil").unwrap();
            claim.properties = [name(property)].into();
            if property == "hil" {
                claim.subject.as_mut().unwrap().reference = "new".into();
            }
        });
        rig.promote("release", "product-lead", |_| ()).unwrap();
        for claim in rig.rules.cases[1].claims.clone() {
            rig.offer(claim.properties.first().unwrap().as_str(), |_| ());
        }
        rig.propose(&release()).is(Stop, &["CONTRADICTED hil"]);
        rig.revoke("electrical-reviewer", failure).unwrap();
        rig.propose(&release()).passes();
    }
}

#[test]
fn a_new_id_for_a_claim_or_a_case_still_takes_a_new_run_after_a_demotion() {
    for (case, claim) in [("k8s-remediator", "G9"), ("renamed", "G1")] {
        let mut rig = Rig::k8s(|_| ());
        let file = laas_evidence::Digest::of("an old run");
        rig.offer("incident_replay", |run| run.payload_digest = file);
        for model in [json!("other"), json!(rig.facts["model"])] {
            rig.observe(json!({"model": model}));
        }
        rig.pin(|rules| {
            (rules.cases[0].id, rules.cases[0].claims[0].id) = (name(case), name(claim))
        });
        rig.offer("incident_replay", |run| run.payload_digest = file);
        assert!(rig.promote(case, "sre-lead", |_| ()).unwrap_err().contains("after its demotion"));
        rig.offer("incident_replay", |_| ());
        rig.promote(case, "sre-lead", |_| ()).unwrap();
    }
}

#[test]
fn a_pinned_tool_needs_its_definition_at_each_step_and_a_manifest_names_the_qualified_model() {
    let mut rig = Rig::payments(|_| ());
    let tools = json!({"payments.transfer": laas_evidence::Digest::of("first")});
    rig.post("/v1/tools", &json!({"actor": "payments-agent", "tools": tools}));
    let call = transfer(1.0, "operating/x");
    let run = |model| with(call.clone(), json!({"manifest": {"model": model, "tools": tools}}));
    rig.pay(call.clone()).is(Stop, &["TOOL_CHANGED"]);
    rig.pay(run("alder-4")).is(Retry, &["REVALIDATION_REQUIRED"]);
    let proposal = rig.passed_by("exact", run("alder-3"));
    let allowed = rig.propose(&proposal).passes();
    rig.commit(&allowed, &call).is(Stop, &["TOOL_CHANGED"]);
    let commit = with(run("alder-3"), json!({"receipt": allowed.id}));
    assert_eq!(rig.post("/v1/commit", &commit)["dispatch"], true);
}

#[test]
fn a_record_that_has_expired_on_its_way_clears_nothing() {
    let mut rig = Rig::payments(|_| ());
    rig.observe(json!({"exact.drift_alarm": true}));
    let clearance = Record::Facts(from(json!({"exact.drift_alarm": false})));
    let clearance = rig.seal("observer", clearance, "1s");
    rig.wait("1s");
    assert!(rig.hand_in(&clearance).unwrap_err().contains("expired"));
    assert!(!rig.pay(transfer(5.0, "operating/x")).dispatch);

    let mut rig = Rig::sensor(&[], |_| ());
    let target = rig.fail("hil");
    let withdrawal = Record::Revocation { target, reason: "test".into() };
    let withdrawal = rig.seal("electrical-reviewer", withdrawal, "1s");
    rig.wait("1s");
    assert!(rig.hand_in(&withdrawal).unwrap_err().contains("expired"));
}

#[test]
fn revoking_a_promotion_saves_no_envelope_and_hides_no_defeater() {
    let mut rig = Rig::k8s(|case| case.min_confidence = Some(0.8));
    let promote = |rig: &mut Rig| rig.promote("k8s-remediator", "sre-lead", |_| ());
    rig.wait("1s");
    let first = promote(&mut rig).unwrap().id;
    rig.envelope(json!({"actor": "k8s-remediator", "tool": "k8s.restart_deployment"}));
    rig.propose(&restart()).passes();
    rig.revoke("sre-lead", first).unwrap();
    rig.wait("1s");
    let second = promote(&mut rig).unwrap().id;
    rig.propose(&restart()).is(Escalate, &["APPROVAL_CONTEXT"]);

    rig.revoke("sre-lead", second).unwrap();
    let model = rig.rules.cases[0].pins["model"].clone();
    rig.observe(json!({"model": "other"}));
    rig.observe(json!({"model": model}));
    assert!(promote(&mut rig).unwrap_err().contains("from after its demotion"));
}

#[test]
fn a_fact_with_no_value_lifts_no_failure() {
    for (value, stands) in [("", true), (" ", true), ("null", true), ("us", false)] {
        let mut rig = Rig::k8s(|_| ());
        rig.observe(json!({"cluster": "eu"}));
        let (holder, mut evidence) = rig.evidence("incident_replay");
        evidence.result = laas_gate::live::TestResult::Fail;
        evidence.deps.insert("cluster".into(), "eu".into());
        rig.submit(&holder, laas_gate::live::Record::Evidence(evidence), "1d").unwrap();
        rig.observe(json!({"cluster": value}));
        assert_eq!(rig.decide(&restart()).receipt.has("CONTRADICTED"), stands, "{value}");
    }
}
