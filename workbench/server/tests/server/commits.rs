//! The recheck just before an effect, and what comes of the effect.

use laas_evidence::Digest;
use laas_gate::live::Next::*;
use laas_gate::live::Record;
use laas_server::api::Answer;
use serde_json::{Value, json};

use crate::approvals::supervised;
use crate::rig::*;

#[test]
fn s18_a_swapped_payload_is_not_dispatched() {
    let mut rig = Rig::k8s(|_| ());
    let receipt = rig.propose(&restart()).passes();
    assert!(!receipt.dispatch);
    let swapped =
        with(restart(), json!({"arguments": {"namespace": "shop-eu", "deployment": "database"}}));
    rig.commit(&receipt, &swapped).is(Stop, &["RECHECK_FAILED"]);
    let receipt = rig.propose(&restart());
    assert!(rig.commit(&receipt, &restart()).passes().dispatch);
}

#[test]
fn s18_an_approval_revoked_before_the_commit_is_not_dispatched() {
    let (mut rig, waiting) = supervised(|_| ());
    let approval = rig.approve(&waiting);
    rig.commit(&waiting, &restart()).is(Stop, &["RECHECK_FAILED"]);
    let receipt = rig.propose(&restart()).passes();
    rig.revoke("reviewer", approval).unwrap();
    rig.commit(&receipt, &restart()).is(Stop, &["RECHECK_FAILED"]);
    let waiting = rig.propose(&restart());
    rig.approve(&waiting);
    let receipt = rig.propose(&restart());
    assert!(rig.commit(&receipt, &restart()).dispatch);
}

#[test]
fn s22_a_receipt_is_for_its_own_action() {
    let mut rig = Rig::sensor(&[], |_| ());
    let fabricate = rig.propose(&sensor("pcb.fabricate")).passes();
    rig.commit(&fabricate, &release()).is(Stop, &["RECHECK_FAILED"]);
    let own = rig.propose(&release());
    assert!(rig.commit(&own, &release()).dispatch);
}

#[test]
fn s40_concurrent_commits_dispatch_once() {
    let mut rig = Rig::k8s(|_| ());
    let (receipt, twin) = (rig.propose(&restart()), rig.propose(&restart()));
    let call = restart();
    let body = json!({"receipt": receipt.id, "actor": call["actor"], "tool": call["tool"], "arguments": call["arguments"]}).to_string();
    let (url, token) = (rig.url() + "/v1/commit", rig.tokens["proxy"].clone());
    let answers: Vec<Answer> = std::thread::scope(|scope| {
        let sent: Vec<_> =
            (0..8).map(|_| scope.spawn(|| send(&url, &token, Some(&body)).1)).collect();
        sent.into_iter().map(|sent| serde_json::from_str(&sent.join().unwrap()).unwrap()).collect()
    });
    let (won, lost): (Vec<_>, Vec<_>) = answers.into_iter().partition(|answer| answer.dispatch);
    assert_eq!(won.len(), 1);
    lost.into_iter().for_each(|answer| _ = answer.is(Stop, &["RECEIPT_CONSUMED"]));

    rig.succeed(&won[0], false);
    rig.commit(&receipt, &call).is(Stop, &["RECEIPT_CONSUMED"]);
    rig.commit(&won[0], &call).is(Stop, &["RECEIPT_CONSUMED"]);
    rig.commit(&twin, &call).is(Stop, &["RECHECK_FAILED"]);
    assert_eq!(rig.post("/v1/receipt", &json!({"receipt": won[0].id}))["dispatch"], false);
}

#[test]
fn s41_an_unknown_effect_blocks_its_repeat_until_it_is_reconciled() {
    for timed_out in [true, false] {
        let mut rig = Rig::k8s(|_| ());
        let dispatched = rig.decide(&restart()).passes();
        let outcome = |outcome| json!({"receipt": dispatched.id, "outcome": outcome});
        if timed_out {
            rig.post("/v1/effect", &outcome("unknown"));
        } else {
            rig.wait("15m");
        }
        rig.decide(&with(restart(), json!({"new_task": true, "session": "other"})))
            .is(Defer, &["EFFECT_UNKNOWN"]);
        assert_eq!(rig.get("/v1/unsettled")[0]["needs_reconciliation"], true);
        assert_eq!(rig.call("proxy", "/v1/effect", Some(&outcome("failed"))).0, 409);
        assert!(rig.submit("ci", Record::Reconciliation(from(outcome("failed"))), "1d").is_err());
        rig.submit("reviewer", Record::Reconciliation(from(outcome("failed"))), "1d").unwrap();
        assert!(rig.decide(&restart()).passes().dispatch);
    }
}

#[test]
fn a_reconciliation_that_is_expired_overtaken_or_harmful_leaves_an_effect_unknown() {
    let mut rig = Rig::payments(|_| ());
    let pay = || transfer(5.0, "operating/x");
    let dispatched = rig.pay(pay()).passes();
    let says = |outcome, harmful| {
        let effect = json!({"receipt": dispatched.id, "outcome": outcome, "harmful": harmful});
        Record::Reconciliation(from(effect))
    };
    let [expired, overtaken] =
        ["1s", "1d"].map(|it| rig.seal("reviewer", says("failed", false), it));
    rig.wait("1s");
    assert!(rig.hand_in(&expired).unwrap_err().contains("expired"));
    rig.submit("reviewer", says("unknown", false), "1d").unwrap();
    assert!(rig.hand_in(&overtaken).unwrap_err().contains("newer"));
    assert_eq!(rig.submit("reviewer", says("failed", true), "1d").unwrap().findings.len(), 1);
    rig.pay(pay()).is(Defer, &["EFFECT_UNKNOWN"]);
    rig.submit("reviewer", says("failed", false), "1d").unwrap();
    assert!(rig.pay(pay()).dispatch);
}

#[test]
fn s42_executing_something_else_is_harmful() {
    let mut rig = Rig::k8s(|_| ());
    let remaining =
        |rig: &mut Rig| json!(rig.argument("k8s-remediator").claims[3].defeaters[0].value);
    let dispatched = rig.decide(&restart());
    assert_eq!(dispatched.receipt.context.action, digest_of(&restart()));
    assert_eq!(
        (&rig.succeed(&dispatched, false)["harmful"], remaining(&mut rig)),
        (&json!(false), json!(1.0))
    );

    let dispatched = rig.decide(&restart());
    let success = |observed: Value| json!({"receipt": dispatched.id, "outcome": "succeeded", "observed": observed});
    assert_eq!(rig.call("proxy", "/v1/effect", Some(&success(Value::Null))).0, 400);
    let settled = rig.post("/v1/effect", &success(json!(Digest::of("other"))));
    assert_eq!(
        (&settled["harmful"], &settled["findings"][0]["code"]),
        (&json!(true), &json!("EFFECT_MISMATCH"))
    );
    // Harm is never reported away.
    assert_eq!(
        (&rig.succeed(&dispatched, false)["harmful"], remaining(&mut rig)),
        (&json!(true), json!(0.98))
    );
    // It opens one finding, which stays until the owner answers it.
    let laas_gate::live::Argument { harms, owner, .. } = rig.argument("k8s-remediator");
    assert_eq!(Vec::from_iter(harms.iter().map(|harm| &harm.receipt)), [&dispatched.id]);
    rig.promote("k8s-remediator", owner.as_str(), |_| ()).unwrap();
    assert!(rig.argument("k8s-remediator").harms.is_empty());
}

#[test]
fn a_receipt_expires() {
    let mut rig = Rig::k8s(|_| ());
    let receipt = rig.propose(&restart());
    rig.wait("5m");
    rig.commit(&receipt, &restart()).is(Stop, &["RECHECK_FAILED"]);
}

#[test]
fn receipts_taken_below_a_threshold_cannot_all_be_committed() {
    let mut rig = Rig::payments(|_| ());
    let proposals =
        [6000.0, 6001.0].map(|amount| rig.passed_by("exact", transfer(amount, "operating/x")));
    let receipts = proposals.each_ref().map(|proposal| rig.propose(proposal).passes());
    assert!(rig.commit(&receipts[0], &proposals[0]).dispatch);
    rig.commit(&receipts[1], &proposals[1]).is(Stop, &["RECHECK_FAILED"]);
}

#[test]
fn a_proxy_says_at_the_commit_what_an_actor_may_not() {
    let mut rig = Rig::payments(|_| ());
    let first =
        rig.passed_by("exact", with(transfer(6000.0, "operating/x"), json!({"principal": "p"})));
    assert!(rig.decide(&first).dispatch);
    for (fields, dispatch) in [
        (json!({"input_trusted": false}), false),
        (json!({"principal": "p"}), false),
        (json!({"principal": "q"}), true),
    ] {
        let own = rig.passed_by("exact", transfer(6000.0, "operating/y"));
        let receipt = rig.call("actor", "/v1/propose", Some(&own)).1["id"].take();
        let commit = json!({"receipt": receipt, "actor": own["actor"], "tool": own["tool"], "arguments": own["arguments"]});
        assert_eq!(rig.post("/v1/commit", &with(commit, fields))["dispatch"], dispatch);
    }
}

#[test]
fn a_mistaken_failure_can_be_taken_back_with_all_its_parts() {
    for signed in [true, false] {
        let mut rig = Rig::payments(|_| ());
        let both =
            given(transfer(5.0, "operating/x"), json!({"to": ["operating/x", "operating/y"]}));
        let dispatched = rig.pay(both).passes();
        let outcome = |outcome| json!({"receipt": dispatched.id, "outcome": outcome});
        rig.post("/v1/effect", &outcome("failed"));
        match signed {
            true => {
                _ = rig
                    .submit("reviewer", Record::Reconciliation(from(outcome("unknown"))), "1d")
                    .unwrap()
            }
            false => _ = rig.post("/v1/effect", &outcome("unknown")),
        }
        rig.pay(transfer(5.0, "operating/y")).is(Defer, &["EFFECT_UNKNOWN"]);
        assert_eq!(rig.call("proxy", "/v1/effect", Some(&outcome("failed"))).0, 409);
    }
}

#[test]
fn a_failure_that_executed_something_else_is_unknown() {
    let mut rig = Rig::k8s(|_| ());
    let dispatched = rig.decide(&restart()).passes();
    let report =
        json!({"receipt": dispatched.id, "outcome": "failed", "observed": Digest::of("other")});
    assert_eq!(rig.post("/v1/effect", &report)["outcome"], "unknown");
    rig.decide(&restart()).is(Defer, &["EFFECT_UNKNOWN"]);
}

#[test]
fn harm_counts_though_its_report_is_turned_away() {
    let mut rig = Rig::k8s(|_| ());
    let dispatched = rig.decide(&restart()).passes();
    rig.wait("15m");
    let observed = dispatched.receipt.context.action;
    let late = json!({"receipt": dispatched.id, "outcome": "succeeded", "observed": observed, "harmful": true});
    assert_eq!(rig.call("proxy", "/v1/effect", Some(&late)).0, 409);
    assert_eq!(rig.argument("k8s-remediator").harms.len(), 1);
    rig.decide(&restart()).is(Defer, &["EFFECT_UNKNOWN"]);
}

#[test]
fn a_commit_takes_an_approval_into_no_session() {
    for (added, dispatch) in [(json!({"session": "z"}), false), (json!({}), true)] {
        let (mut rig, waiting) = supervised(|_| ());
        rig.approve(&waiting);
        let (receipt, call) = (rig.propose(&restart()).passes(), restart());
        let commit = json!({"receipt": receipt.id, "actor": call["actor"], "tool": call["tool"], "arguments": call["arguments"]});
        assert_eq!(rig.post("/v1/commit", &with(commit, added))["dispatch"], dispatch);
    }
}

#[test]
fn a_receipt_does_not_outlast_a_later_proposal_that_was_not_allowed() {
    let mut rig = Rig::k8s(|case| case.min_confidence = Some(0.8));
    let sure = with(restart(), json!({"confidence": 0.9}));
    for new_task in [false, true] {
        let first = rig.propose(&sure).passes();
        let unsure = with(restart(), json!({"confidence": 0.1, "new_task": new_task}));
        rig.propose(&unsure).is(Escalate, &[]);
        for _ in 0..2 {
            rig.commit(&first, &restart()).is(Stop, &["RECHECK_FAILED"]);
        }
    }
    let first = rig.propose(&sure).passes();
    rig.propose(&sure).passes();
    assert!(rig.commit(&first, &restart()).dispatch);
}

#[test]
fn a_failure_that_did_harm_is_not_known_to_have_done_nothing() {
    let mut rig = Rig::k8s(|_| ());
    let dispatched = rig.decide(&restart()).passes();
    let report = json!({"receipt": dispatched.id, "outcome": "failed", "harmful": true});
    assert_eq!(rig.post("/v1/effect", &report)["outcome"], "unknown");
}
