//! Authority is lost by itself, and comes back only by its owner's signature.

use laas_evidence::Role;
use laas_gate::live::Next::*;
use laas_gate::live::Record;
use laas_gate::live::rules::Rung::{self, *};
use serde_json::json;

use crate::rig::*;

const K: &str = "k8s-remediator";

#[track_caller]
fn stands(rig: &mut Rig, rung: Rung, undermined: &[&str], codes: &[&str]) {
    let next = match rung {
        Autonomous => Act,
        Supervised => Escalate,
        _ => Stop,
    };
    assert_eq!(rig.propose(&restart()).is(next, codes).receipt.rung, Some(rung));
    let argument = rig.argument(K);
    assert_eq!(
        (argument.rung, argument.undermined),
        (rung, undermined.iter().map(|id| name(id)).collect())
    );
}

fn small_budget() -> Rig {
    Rig::k8s(|case| case.error_budget.as_mut().unwrap().allowed = 2.try_into().unwrap())
}

fn do_harm(rig: &mut Rig) {
    let dispatched = rig.decide(&restart()).passes();
    rig.succeed(&dispatched, true);
}

#[test]
fn s01_the_baseline_is_autonomous() {
    assert_eq!(Rig::k8s(|_| ()).propose(&restart()).passes().receipt.findings, []);
}

#[test]
fn s02_a_new_model_is_supervised() {
    let mut rig = Rig::k8s(|_| ());
    stands(&mut rig, Autonomous, &[], &[]);
    rig.observe(json!({"model": "model-2026-11-04"}));
    stands(&mut rig, Supervised, &["G1"], &["DEFEATED G1"]);
}

#[test]
fn s03_missing_telemetry_is_advisory() {
    let mut rig = Rig::k8s(|_| ());
    rig.observe(json!({"telemetry_completeness": 0.99}));
    stands(&mut rig, Autonomous, &[], &[]);
    rig.observe(json!({"telemetry_completeness": 0.66}));
    stands(&mut rig, Advisory, &["G3"], &["DEFEATED G3", "AUTHORITY_LOW"]);
}

#[test]
fn s04_a_changed_tool_schema_is_advisory() {
    let mut rig = Rig::k8s(|_| ());
    stands(&mut rig, Autonomous, &[], &[]);
    rig.observe(json!({"tool_schema": "c07e3b"}));
    stands(&mut rig, Advisory, &["G2"], &["DEFEATED G2"]);
}

#[test]
fn s05_a_spent_budget_undermines_its_own_claim_too() {
    let mut rig = small_budget();
    do_harm(&mut rig);
    stands(&mut rig, Autonomous, &[], &[]);
    do_harm(&mut rig);
    rig.observe(json!({"model": "model-2026-11-04"}));
    stands(&mut rig, Supervised, &["G1", "G4"], &["DEFEATED G1", "DEFEATED G4"]);
}

#[test]
fn s06_a_demotion_outlasts_its_cause_until_the_owner_promotes() {
    let mut rig = Rig::k8s(|_| ());
    rig.observe(json!({"telemetry_completeness": 0.66}));
    assert!(rig.promote(K, "sre-lead", |_| ()).unwrap_err().contains("`G3` is not supported"));
    rig.observe(json!({"telemetry_completeness": 0.997}));
    stands(&mut rig, Advisory, &[], &["LATCHED G3"]);
    rig.add_key(K, &[Role::Approver], None);
    for other in ["reviewer", K, "observer"] {
        assert!(rig.promote(K, other, |_| ()).unwrap_err().contains("only `sre-lead`"));
    }
    rig.promote(K, "sre-lead", |_| ()).unwrap();
    stands(&mut rig, Autonomous, &[], &[]);
}

#[test]
fn s07_a_promotion_needs_new_evidence() {
    let mut rig = Rig::k8s(|_| ());
    rig.observe(json!({"model": "model-2026-11-04"}));
    let repin = |rig: &mut Rig| {
        rig.promote(K, "sre-lead", |p| _ = p.pins.insert("model".into(), "model-2026-11-04".into()))
    };
    assert!(repin(&mut rig).unwrap_err().starts_with("PROMOTION_REFUSED"));
    stands(&mut rig, Supervised, &["G1"], &[]);
    rig.offer("incident_replay", |_| ());
    repin(&mut rig).unwrap();
    stands(&mut rig, Autonomous, &[], &[]);
}

#[test]
fn s08_an_expired_case_stops_even_an_approved_action() {
    let mut rig = Rig::k8s(|case| case.expires = "2027-01-01T00:30:00Z".parse().unwrap());
    rig.observe(json!({"model": "model-2026-11-04"}));
    let waiting = rig.propose(&restart());
    rig.approve(&waiting);
    rig.propose(&restart()).passes();
    rig.wait("30m");
    rig.propose(&restart()).is(Stop, &["CASE_INACTIVE"]);
}

#[test]
fn evidence_from_before_a_demotion_is_not_new_when_the_model_comes_back() {
    let mut rig = Rig::k8s(|_| ());
    rig.observe(json!({"model": "model-2026-11-04"}));
    rig.observe(json!({"model": "model-2026-09-01"}));
    assert!(rig.promote(K, "sre-lead", |_| ()).unwrap_err().contains("from after its demotion"));
}

#[test]
fn a_promotion_that_was_held_back_does_not_undo_a_later_demotion() {
    let mut rig = Rig::k8s(|_| ());
    let promotion = Record::Promotion(rig.promotion(K));
    let held_back = rig.seal("sre-lead", promotion, "30d");
    rig.observe(json!({"telemetry_completeness": 0.66}));
    rig.observe(json!({"telemetry_completeness": 1}));
    assert!(rig.hand_in(&held_back).unwrap_err().contains("signed before"));
}

#[test]
fn a_fact_that_lapses_unseen_still_demotes() {
    let mut rig = Rig::k8s(|_| ());
    let fact = || Record::Facts(from(json!({"telemetry_completeness": 1})));
    rig.submit("observer", fact(), "1m").unwrap();
    rig.stop();
    rig.wait("2m");
    let fresh = rig.seal("observer", fact(), "1h");
    rig.hand_in(&fresh).unwrap();
    stands(&mut rig, Advisory, &[], &["LATCHED G3"]);
}

#[test]
fn facts_come_only_from_observers_and_the_newest_wins() {
    let mut rig = Rig::k8s(|_| ());
    let fact = |value| Record::Facts(from(json!({"pdb_min_available": value})));
    rig.add_key(K, &[Role::Observer], None);
    for other in [K, "ci"] {
        assert!(rig.submit(other, fact(3), "1h").unwrap_err().starts_with("UNAUTHENTICATED"));
    }
    assert!(
        rig.submit("observer", Record::Facts(from(json!({"budget_remaining": 1}))), "1h").is_err()
    );
    let older = rig.seal("observer", fact(3), "1h");
    rig.submit("observer", fact(1), "1h").unwrap();
    rig.hand_in(&older).unwrap();
    stands(&mut rig, Advisory, &["G2"], &["DEFEATED G2"]);
    rig.observe(json!({"pdb_min_available": "2"}));
    stands(&mut rig, Advisory, &["G2"], &["UNKNOWN G2"]);
}

#[test]
fn an_effect_that_is_unknown_at_its_deadline_spends_the_budget() {
    let mut rig = small_budget();
    do_harm(&mut rig);
    rig.decide(&with(restart(), json!({"arguments": {"namespace": "shop-us"}}))).passes();
    stands(&mut rig, Autonomous, &[], &[]);
    rig.wait("15m");
    stands(&mut rig, Supervised, &["G4"], &["DEFEATED G4"]);
}

#[test]
fn an_edited_case_or_a_revoked_promotion_is_inactive() {
    let mut rig = Rig::k8s(|_| ());
    let promotion = rig.promote(K, "sre-lead", |_| ()).unwrap().id;
    rig.revoke("reviewer", promotion).unwrap();
    stands(&mut rig, Advisory, &[], &["CASE_INACTIVE"]);
    rig.promote(K, "sre-lead", |p| p.rung = Supervised).unwrap();
    stands(&mut rig, Supervised, &[], &[]);
    rig.pin(|rules| rules.cases[0].resources = None);
    rig.propose(&restart()).is(Stop, &["CASE_INACTIVE"]);
}

#[test]
fn a_drift_alarm_or_a_revoked_qualification_is_a_defeater() {
    let mut rig = Rig::payments(|rules| {
        let qualified =
            json!({"verifier": "exact@1.0.0", "claim_class": "ledger.entry-balances", "ct": 4});
        rules.cases.push(from(json!({
            "id": "reads", "actor": "payments-agent", "tools": ["ledger.read"], "owner": "sre-lead", "rung": "autonomous", "expires": "2036-01-01T00:00:00Z",
            "claims": [{"id": "checked", "qualified": qualified, "fallback": "supervised", "rationale": "test"}],
        })));
    });
    let read = json!({"actor": "payments-agent", "tool": "ledger.read"});
    rig.promote("reads", "sre-lead", |_| ()).unwrap();
    rig.propose(&read).passes();
    rig.observe(json!({"exact.drift_alarm": true}));
    rig.propose(&read).is(Escalate, &["DEFEATED checked"]);
    rig.observe(json!({"exact.drift_alarm": false}));
    rig.promote("reads", "sre-lead", |_| ()).unwrap();
    rig.propose(&read).passes();
    rig.revoke_verifier("exact");
    rig.propose(&read).is(Escalate, &["DEFEATED checked", "LATCHED checked"]);
}

#[test]
fn an_envelope_does_not_outlast_the_owners_own_demotion() {
    let mut rig = Rig::k8s(|_| ());
    let envelope = json!({"actor": "k8s-remediator", "tool": "k8s.restart_deployment"});
    rig.envelope(envelope.clone());
    let supervised = laas_gate::live::rules::Rung::Supervised;
    rig.promote("k8s-remediator", "sre-lead", |promotion| promotion.rung = supervised).unwrap();
    rig.propose(&restart()).is(Escalate, &["APPROVAL_CONTEXT"]);
    rig.envelope(envelope);
    rig.propose(&restart()).passes();
}

#[test]
fn an_overdue_effect_costs_its_budget_however_long_the_gate_was_stopped() {
    let mut rig = Rig::k8s(|case| case.error_budget = from(json!({"allowed": 1, "window": "1h"})));
    rig.decide(&restart()).passes();
    rig.stop();
    rig.wait("3h");
    let other = rig.propose(&given(restart(), json!({"namespace": "shop-us"})));
    assert!(other.receipt.has("LATCHED") && other.receipt.next != Act);
}
