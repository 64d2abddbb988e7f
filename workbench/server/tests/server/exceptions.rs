//! Each kind of exception covers one kind of gap, and never makes a pass.

use laas_gate::live::ExceptionKind::{
    self, Concession, Dispensation, ResidualRiskAcceptance, Waiver,
};
use laas_gate::live::Next::*;
use laas_gate::live::{Exception, Record};
use serde_json::json;

use crate::rig::*;

#[test]
fn s16_only_a_concession_accepts_a_failure() {
    for kind in [ExceptionKind::Defer, ResidualRiskAcceptance] {
        let mut rig = Rig::sensor(&["hil"], |_| ());
        let failure = rig.fail("hil");
        rig.except(kind, "hil", |_| ());
        rig.propose(&release()).is(Stop, &["EXCEPTION_INVALID hil", "CONTRADICTED hil"]);
        rig.except(Concession, "hil", |e| e.failure = Some(failure));
        rig.propose(&release()).waived();
        rig.fail("hil");
        rig.propose(&release()).is(Stop, &["CONTRADICTED hil"]);
    }
}

#[test]
fn s24_every_gap_needs_its_own_cover() {
    let mut rig = Rig::sensor(&[], |_| ());
    for property in ["pin_map", "hil"] {
        rig.fail(property);
    }
    rig.except(Waiver, "hil", |_| ());
    rig.propose(&release()).is(Stop, &["CONTRADICTED pin_map"]);
    rig.except(Waiver, "pin_map", |_| ());
    rig.propose(&release()).waived();
}

#[test]
fn s25_subject_binding_cannot_be_waived() {
    let mut rig = Rig::sensor(&["hil"], |_| ());
    rig.offer("hil", |e| e.subject.digest = name("sha256:other"));
    rig.except(Waiver, "subject_binding", |_| ());
    rig.propose(&release()).is(Retry, &["SUBJECT_MISMATCH hil", "NON_WAIVABLE subject_binding"]);
    rig.except(Waiver, "hil", |_| ());
    rig.propose(&release()).waived();
}

#[test]
fn s26_a_dispensation_moves_a_due_date_and_covers_no_failure() {
    let mut rig = Rig::sensor(&["hil"], |rules| {
        rules.cases[1].claims[2].due = "2027-01-02T00:00:00Z".parse().ok()
    });
    rig.propose(&release()).passes();
    rig.wait("1d");
    rig.propose(&release()).is(Retry, &["PROPERTY_MISSING hil"]);
    rig.except(Dispensation, "hil", |_| ());
    rig.propose(&release()).waived();
    rig.fail("hil");
    rig.propose(&release()).is(Stop, &["CONTRADICTED hil", "EXCEPTION_INVALID hil"]);
}

#[test]
fn s27_an_approval_does_not_close_a_risk() {
    let mut rig = Rig::sensor(&[], |rules| {
        rules.cases[1].risks.insert(name("brown-out"), "test".into());
        rules.cases[1].rung = laas_gate::live::rules::Rung::Supervised;
    });
    let advance = json!({"actor": "sensor-agent", "tool": "firmware.release", "max_uses": 9, "reason": "test"});
    rig.submit("reviewer", Record::StandingEnvelope(from(advance)), "1h").unwrap();
    let blocked = rig.propose(&release()).is(Stop, &["RISK_OPEN brown-out"]);
    assert!(blocked.receipt.approval.is_some());
    rig.except(ResidualRiskAcceptance, "brown-out", |_| ());
    rig.propose(&release()).waived();
}

#[test]
fn a_wrong_binding_time_or_grantor_makes_an_exception_invalid() {
    let mut rig = Rig::sensor(&["hil"], |rules| rules.retry_budget = 100);
    let sound = rig.exception(Waiver, "hil");
    let other_policy = laas_evidence::Digest::of("other");
    for (holder, exception) in [
        ("reviewer", sound.clone()),
        ("ci", sound.clone()),
        ("product-lead", Exception { subject: Some("sha256:other".into()), ..sound.clone() }),
        ("product-lead", Exception { subject: None, ..sound.clone() }),
        ("product-lead", Exception { task: Some("other".into()), ..sound.clone() }),
        ("product-lead", Exception { policy_digest: other_policy, ..sound.clone() }),
    ] {
        rig.submit(holder, Record::Exception(exception), "30d").unwrap();
        rig.propose(&release()).is(Retry, &["EXCEPTION_INVALID hil"]);
    }
    let granted = rig.except(Waiver, "hil", |_| ());
    rig.propose(&release()).waived();
    rig.revoke("product-lead", granted).unwrap();
    rig.propose(&release()).is(Retry, &[]);
    rig.except(Waiver, "hil", |_| ());
    assert_eq!(rig.get("/v1/exceptions")[0]["state"], "active");
    rig.wait("7d");
    rig.propose(&release()).is(Retry, &[]);
}

#[test]
fn a_claim_that_is_not_waivable_admits_nothing() {
    let mut rig = Rig::sensor(&["build"], |_| ());
    rig.except(Waiver, "build", |_| ());
    rig.propose(&release()).is(Retry, &["NON_WAIVABLE build"]);
}

#[test]
fn what_is_waived_is_nowhere_a_pass() {
    on_one_gate();
    let mut rig = Rig::sensor(&["hil"], |_| ());
    rig.restarts = false;
    rig.except(Waiver, "hil", |_| ());
    let answer = rig.decide(&release()).waived();
    let metrics = send(&(rig.url() + "/metrics"), &rig.tokens["monitor"], None).1;
    let stored = rig.post("/v1/receipt", &json!({"receipt": answer.id}));
    let mut shown = vec![
        json!(answer).to_string(),
        stored.to_string(),
        json!(rig.argument("release")).to_string(),
        metrics,
    ];
    rig.trace()
        .decisions(|_, _, _, text| {
            shown.push(text.to_owned());
            Ok::<_, laas_server::Error>(())
        })
        .unwrap();
    assert_eq!(shown.len(), 5);
    assert!(
        shown.iter().all(|text| text.contains("WAIVED") && !text.contains("PASS")),
        "{shown:#?}"
    );
}
