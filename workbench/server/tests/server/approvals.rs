//! An approval is for one context and one use.

use laas_evidence::{Digest, Role, SecretKey};
use laas_gate::live::Next::*;
use laas_gate::live::Record;
use laas_gate::live::rules::{Case, Rung};
use laas_server::api::Answer;
use serde_json::{Value, json};

use crate::rig::*;

/// Case K at the supervised rung, with a restart waiting.
pub fn supervised(edit: impl FnOnce(&mut Case)) -> (Rig, Answer) {
    let mut rig = Rig::k8s(edit);
    rig.promote("k8s-remediator", "sre-lead", |promotion| promotion.rung = Rung::Supervised)
        .unwrap();
    let waiting = rig.propose(&restart()).is(Escalate, &["APPROVAL_REQUIRED"]);
    (rig, waiting)
}

fn of(deployment: &str) -> Value {
    with(restart(), json!({"arguments": {"namespace": "shop-eu", "deployment": deployment}}))
}

#[test]
fn s13_an_approval_cannot_be_replayed_on_a_new_task() {
    let (mut rig, waiting) = supervised(|_| ());
    rig.approve(&waiting);
    rig.propose(&restart()).passes();
    rig.propose(&with(restart(), json!({"new_task": true}))).is(Escalate, &["APPROVAL_CONTEXT"]);
}

#[test]
fn s13_an_approval_expires() {
    let (mut rig, waiting) = supervised(|_| ());
    rig.approve(&waiting);
    rig.wait("1h");
    let waiting = rig.propose(&restart()).is(Escalate, &["APPROVAL_EXPIRED"]);
    rig.approve(&waiting);
    rig.propose(&restart()).passes();
}

#[test]
fn s13_an_approval_is_used_once() {
    let (mut rig, waiting) = supervised(|_| ());
    rig.approve(&waiting);
    let dispatched = rig.decide(&restart()).passes();
    rig.succeed(&dispatched, false);
    rig.decide(&with(restart(), json!({"task": waiting.receipt.context.task})))
        .is(Escalate, &["APPROVAL_CONSUMED"]);
}

#[test]
fn s13_an_approval_reaches_only_its_scope() {
    let (mut rig, waiting) = supervised(|_| ());
    rig.answer("reviewer", &waiting, |approval| approval.resources = Some(vec!["shop-us".into()]));
    rig.propose(&restart()).is(Escalate, &["APPROVAL_SCOPE"]);
    rig.answer("reviewer", &waiting, |approval| approval.tool = name("other"));
    rig.propose(&restart()).is(Escalate, &["APPROVAL_SCOPE"]);
    rig.approve(&waiting);
    rig.propose(&restart()).passes();
}

#[test]
fn s20_a_forged_approver_does_not_count() {
    let (mut rig, waiting) = supervised(|_| ());
    rig.keys.insert("forger".into(), SecretKey::generate().unwrap());
    for holder in ["forger", "observer", "product-lead"] {
        rig.answer(holder, &waiting, |_| ());
        assert_eq!(rig.get("/v1/queue")[0]["id"], json!(waiting.ticket));
        rig.propose(&restart()).is(Escalate, &["APPROVAL_UNAUTHORIZED"]);
    }
    rig.approve(&waiting);
    assert_eq!(rig.get("/v1/queue"), json!([]));
    rig.propose(&restart()).passes();
}

#[test]
fn s32_a_full_queue_defers() {
    let (mut rig, first) = supervised(|case| case.review.as_mut().unwrap().capacity = 1);
    rig.propose(&of("cart")).is(Defer, &["REVIEW_UNAVAILABLE"]);
    rig.propose(&restart()).is(Escalate, &[]);
    assert_eq!(rig.get("/v1/queue").as_array().unwrap().len(), 1);
    rig.approve(&first);
    // The reviewer is taken up again, and what they approved stands.
    rig.propose(&of("cart")).is(Escalate, &[]);
    rig.propose(&restart()).passes();
}

#[test]
fn s32_a_review_that_would_outlast_the_task_defers() {
    let (mut rig, waiting) = supervised(|_| ());
    rig.set_clock(period("14m").before(waiting.receipt.context.deadline));
    rig.propose(&restart()).is(Defer, &["REVIEW_UNAVAILABLE"]);
    let afresh = with(restart(), json!({"new_task": true}));
    let waiting = rig.propose(&afresh);
    rig.approve(&waiting);
    rig.propose(&restart()).passes();
}

#[test]
fn s34_low_confidence_needs_an_approval() {
    let mut rig = Rig::k8s(|case| case.min_confidence = Some(0.8));
    let sure = |confidence: Value| with(restart(), json!({"confidence": confidence}));
    rig.propose(&sure(json!(0.8))).passes();
    rig.propose(&sure(json!(null))).is(Escalate, &[]);
    rig.propose(&sure(json!(80))).is(Escalate, &[]);
    let waiting = rig.propose(&sure(json!(0.5))).is(Escalate, &["APPROVAL_REQUIRED"]);
    rig.approve(&waiting);
    rig.propose(&sure(json!(0.5))).passes();
}

#[test]
fn s35_ct4_waits_for_a_person_however_confident() {
    let mut rig = Rig::payments(|_| ());
    let proposal =
        rig.passed_by("exact", with(transfer(250_000.0, "external/x"), json!({"confidence": 1})));
    let waiting = rig.propose(&proposal).is(Escalate, &["LAAS-OBL-HUM-001"]);
    rig.approve(&waiting);
    rig.propose(&proposal).passes();
}

#[test]
fn s36_a_change_that_is_undone_still_voids_an_approval() {
    let (mut rig, _) = supervised(|_| ());
    let given = |input: &str| with(restart(), json!({"input": Digest::of(input)}));
    let waiting = rig.propose(&given("one"));
    rig.approve(&waiting);
    rig.propose(&given("two")).is(Escalate, &["APPROVAL_CONTEXT"]);
    let waiting = rig.propose(&given("one")).is(Escalate, &["APPROVAL_CONTEXT"]);
    rig.approve(&waiting);
    rig.propose(&given("one")).passes();
}

#[test]
fn a_fact_that_changes_and_changes_back_between_decisions_voids_an_approval() {
    let mut rig = Rig::sensor(&[], |rules| rules.cases[1].rung = Rung::Supervised);
    let waiting = rig.propose(&release());
    rig.approve(&waiting);
    rig.observe(json!({"board": "rev-b"}));
    rig.propose(&release()).passes();
    rig.observe(json!({"board": "rev-c"}));
    rig.observe(json!({"board": "rev-b"}));
    rig.propose(&release()).is(Escalate, &["APPROVAL_CONTEXT"]);
}

#[test]
fn s37_an_actor_cannot_approve_itself() {
    let (mut rig, waiting) = supervised(|_| ());
    rig.add_key("K8s-Remediator", &[Role::Approver], None);
    rig.answer("K8s-Remediator", &waiting, |_| ());
    rig.propose(&restart()).is(Escalate, &["APPROVAL_UNAUTHORIZED"]);
    rig.approve(&waiting);
    rig.propose(&restart()).passes();
}

#[test]
fn s38_a_resource_outside_the_case_or_a_rejection_stops() {
    let (mut rig, waiting) = supervised(|_| ());
    for namespace in [
        json!("billing"),
        json!("shop-eu/../billing"),
        json!(["shop-eu", "billing"]),
        json!([]),
        json!(null),
    ] {
        rig.propose(&with(restart(), json!({"arguments": {"namespace": namespace}})))
            .is(Stop, &["OUT_OF_SCOPE"]);
    }
    let rejection = rig.answer("reviewer", &waiting, |approval| approval.approved = false).id;
    assert!(rig.hand_in_answer("reviewer", &waiting, |_| ()).is_err());
    assert!(rig.revoke("reviewer", rejection).is_err());
    rig.propose(&restart()).is(Stop, &["REJECTED"]);
    let other = rig.propose(&of("cart"));
    rig.approve(&other);
    rig.propose(&of("cart")).passes();
}

#[test]
fn a_rejected_action_does_not_pass_by_itself_in_a_new_context() {
    let mut rig = Rig::k8s(|case| case.min_confidence = Some(0.8));
    let waiting = rig.propose(&restart());
    rig.answer("reviewer", &waiting, |approval| approval.approved = false);
    rig.propose(&with(restart(), json!({"confidence": 1, "new_task": true})))
        .is(Escalate, &["APPROVAL_REQUIRED"]);
}

#[test]
fn a_ticket_closes_when_its_task_moves_on_to_another_action() {
    let (mut rig, waiting) = supervised(|_| ());
    let swapped = rig.propose(&with(of("database"), json!({"task": waiting.receipt.context.task})));
    let queue = rig.get("/v1/queue");
    assert_ne!(swapped.ticket, waiting.ticket);
    assert_eq!(
        (&queue[0]["id"], &queue[0]["arguments"]["deployment"], &queue[1]),
        (&json!(swapped.ticket), &json!("database"), &Value::Null)
    );
}

#[test]
fn a_standing_envelope_approves_only_within_its_limits() {
    let mut rig = Rig::payments(|_| ());
    let grant = Rig::envelope;
    let pay = |rig: &mut Rig, amount: f64| rig.pay(transfer(amount, "external/x"));
    let first = grant(&mut rig, json!({"max_amount": 100, "max_total": 250.5}));
    pay(&mut rig, 100.01).is(Escalate, &["APPROVAL_SCOPE"]);
    assert_eq!(
        pay(&mut rig, 100.0).passes().receipt.approval.unwrap().basis.to_string(),
        "standing_envelope"
    );
    pay(&mut rig, 99.0).passes();
    pay(&mut rig, 51.51).is(Escalate, &["APPROVAL_CONSUMED"]);
    pay(&mut rig, 51.4).passes();
    rig.revoke("reviewer", first).unwrap();
    pay(&mut rig, 0.1).is(Escalate, &[]);

    grant(&mut rig, json!({"resources": ["operating/payroll"]}));
    pay(&mut rig, 1.0).is(Escalate, &["APPROVAL_SCOPE"]);
    grant(&mut rig, json!({"max_uses": 1}));
    pay(&mut rig, 2.0).passes();
    pay(&mut rig, 3.0).is(Escalate, &["APPROVAL_CONSUMED"]);
    grant(&mut rig, json!({}));
    rig.wait("1h");
    pay(&mut rig, 4.0).is(Escalate, &["APPROVAL_EXPIRED"]);
}

#[test]
fn an_envelope_needs_limits_that_can_be_read_and_ends_with_a_demotion() {
    let mut rig = Rig::k8s(|case| case.min_confidence = Some(0.8));
    let envelope = |limits| {
        Record::StandingEnvelope(from(with(
            json!({"actor": "k8s-remediator", "tool": "k8s.restart_deployment", "max_uses": 9, "reason": "test"}),
            limits,
        )))
    };
    for limits in [json!({"max_amount": 5}), json!({"max_total": 5}), json!({"tool": "mistyped"})] {
        assert!(
            rig.submit("reviewer", envelope(limits), "1h")
                .unwrap_err()
                .starts_with("APPROVAL_SCOPE")
        );
    }
    rig.submit("reviewer", envelope(json!({"resources": ["shop-eu"]})), "1h").unwrap();
    rig.propose(&restart()).passes();
    rig.observe(json!({"telemetry_completeness": 0}));
    rig.observe(json!({"telemetry_completeness": 1}));
    rig.promote("k8s-remediator", "sre-lead", |_| ()).unwrap();
    rig.propose(&restart()).is(Escalate, &["APPROVAL_CONTEXT"]);
    rig.pin(|rules| rules.retry_budget = 9);
    assert_eq!(rig.get("/v1/queue"), json!([]));
}

#[test]
fn a_rejected_call_blames_no_verifier_and_invites_no_approval() {
    let mut rig = Rig::payments(|_| ());
    let waiting = rig.pay(transfer(400.0, "external/x"));
    rig.answer("reviewer", &waiting, |answer| answer.approved = false);
    let stopped = rig.decide(&transfer(400.0, "external/x")).is(Stop, &["REJECTED"]);
    for found in stopped.receipt.findings.iter().filter(|found| found.code.name() != "REJECTED") {
        assert!(found.message.ends_with("a stopped action"), "{found:?}");
    }
}
