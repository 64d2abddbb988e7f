//! Every grant is bound and spent.

use laas_evidence::Digest;
use laas_gate::live::ExceptionKind::Waiver;
use laas_gate::live::Next::*;
use laas_gate::live::{Approval, Record, Verdict};
use laas_policy::VerifierVerdict::Pass;
use serde_json::json;

use crate::rig::*;

#[test]
fn a_signed_pass_pays_once() {
    let mut rig = Rig::screened(|_| ());
    let once = rig.passed_by("judge", invoice());
    let twin = rig.propose(&with(once.clone(), json!({"session": "other"}))).passes();
    let paid = rig.decide(&once).passes();
    rig.succeed(&paid, false);
    rig.decide(&once).is(Retry, &["PASS_SPENT"]);
    rig.commit(&twin, &once).is(Stop, &["RECHECK_FAILED", "PASS_SPENT"]);
    let again = rig.passed_by("judge", invoice());
    assert!(rig.decide(&again).dispatch);
}

#[test]
fn a_pass_is_bound_to_what_it_states_and_else_to_its_first_proposal() {
    let mut rig = Rig::screened(|_| ());
    let alice = with(invoice(), json!({"principal": "alice", "input": Digest::of("a")}));
    let terms =
        from(json!({"principal": "alice", "input": Digest::of("a"), "untrusted_input": false}));
    let stated =
        rig.carrying(&alice, "judge", Verdict { terms, ..Rig::verdict("judge", &alice, Pass) });
    let open = rig.passed_by("judge", alice);
    rig.propose(&open).passes();
    for bound in [&stated, &open] {
        for other in [
            json!({"principal": "bob"}),
            json!({"principal": null}),
            json!({"input": Digest::of("b")}),
        ] {
            rig.decide(&with(bound.clone(), other)).is(Retry, &["PASS_CONTEXT"]);
        }
        rig.propose(bound).passes();
    }
    // Last, since the input then stays untrusted.
    for bound in [stated, open] {
        rig.decide(&with(bound, json!({"input_trusted": false}))).is(Retry, &["PASS_CONTEXT"]);
    }
}

#[test]
fn no_grant_outlives_its_rules_even_if_they_are_pinned_again() {
    let mut rig = Rig::payments(|_| ());
    let outside = transfer(1.0, "external/x");
    let (pass, envelope) = (rig.passed_by("exact", outside.clone()), rig.envelope(json!({})));
    let terms = json!({"actor": "payments-agent", "tool": "payments.transfer", "max_uses": 9, "reason": "late"});
    let held_back = rig.seal("reviewer", Record::StandingEnvelope(from(terms)), "1h");
    rig.wait("1s");
    for retries in [9, 3] {
        rig.pin(|rules| rules.retry_budget = retries);
    }
    assert_eq!(rig.hand_in(&held_back).unwrap().findings[0].code.name(), "APPROVAL_CONTEXT");
    rig.decide(&pass).is(Retry, &["PASS_CONTEXT"]);
    rig.pay(outside.clone()).is(Escalate, &["APPROVAL_CONTEXT"]);
    assert_ne!(rig.envelope(json!({})), envelope);
    rig.pay(outside).passes();
}

#[test]
fn an_envelope_is_for_one_principal_trusted_input_a_tier_and_readable_calls() {
    let mut rig = Rig::payments(|_| ());
    let outside = |n: f64, fields| with(transfer(n, "external/x"), fields);
    rig.envelope(json!({"terms": {"max_ct": 3}}));
    rig.pay(outside(1.0, json!({}))).is(Escalate, &["APPROVAL_CONTEXT"]);
    rig.envelope(json!({}));
    rig.pay(outside(1.0, json!({"session": "s"}))).passes();
    rig.pay(outside(2.0, json!({"principal": "alice"}))).is(Escalate, &[]);
    rig.pay(outside(2.0, json!({"input_trusted": false}))).is(Escalate, &[]);
    rig.pay(given(outside(2.0, json!({})), json!({"to": {"iban": "x"}})))
        .is(Escalate, &["APPROVAL_SCOPE"]);
    rig.envelope(json!({"terms": {"principal": "alice", "untrusted_input": true}}));
    rig.pay(outside(2.0, json!({"principal": "mallory"}))).is(Escalate, &[]);
    rig.pay(outside(2.0, json!({"principal": "alice", "input_trusted": false}))).passes();
}

#[test]
fn an_approval_serves_only_the_principal_that_its_ticket_names() {
    let mut rig = Rig::payments(|_| ());
    let large = transfer(250_000.0, "external/p");
    let alice = with(large.clone(), json!({"principal": "alice", "session": "s1"}));
    let waiting = rig.pay(alice.clone());
    assert_eq!(rig.get("/v1/queue")[0]["principal"], "alice");
    rig.approve(&waiting);
    let mallory = rig.passed_by("exact", with(large.clone(), json!({"principal": "mallory"})));
    rig.decide(&mallory).is(Escalate, &["APPROVAL_CONTEXT"]);
    let borrowed = with(mallory, json!({"task": waiting.receipt.context.task, "session": "s9"}));
    assert_eq!(rig.call("proxy", "/v1/decide", Some(&borrowed)).0, 409);
    let paid = rig.pay(alice).passes();
    rig.succeed(&paid, false);

    // Nor can a commit lend an approval to a principal that the reviewer never saw.
    let waiting = rig.pay(large.clone());
    rig.approve(&waiting);
    let own = rig.passed_by("exact", large.clone());
    let commit =
        with(large, json!({"receipt": rig.propose(&own).passes().id, "principal": "mallory"}));
    assert_eq!(rig.post("/v1/commit", &commit)["dispatch"], false);
}

#[test]
fn an_answer_after_its_review_closed_counts_for_nothing() {
    let (mut rig, waiting) = crate::approvals::supervised(|_| ());
    rig.wait("15m");
    let (context, digest) = (waiting.receipt.context.clone(), waiting.receipt.context_digest);
    let (action, tool) = (context.action, context.tool);
    let answer =
        Approval { action, context: digest, approved: true, tool, resources: None, reason: None };
    let late = rig.seal("reviewer", Record::Approval(answer), "1h");
    assert!(rig.hand_in(&late).unwrap_err().starts_with("APPROVAL_EXPIRED"));
    rig.wait("1s");
    let reopened = rig.decide(&restart()).is(Escalate, &[]);
    assert!(rig.hand_in(&late).is_err());
    rig.approve(&reopened);
    rig.decide(&restart()).passes();
}

#[test]
fn a_waiver_for_a_task_covers_that_action_once() {
    let mut rig = Rig::sensor(&["hil"], |rules| rules.retry_budget = 100);
    let task = rig.propose(&release()).receipt.context.task;
    let in_task = |to| with(given(release(), json!({"to": to})), json!({"task": task}));
    rig.except(Waiver, "hil", |waiver| waiver.task = Some(task.clone()));
    rig.decide(&in_task("bench-2")).is(Retry, &["EXCEPTION_INVALID hil"]);
    let done = rig.decide(&in_task("bench-1")).waived();
    rig.succeed(&done, false);
    rig.decide(&in_task("bench-1")).is(Retry, &["EXCEPTION_INVALID hil"]);
    // The task has stood for two actions, so nobody can tell which a new waiver would mean.
    rig.except(Waiver, "hil", |waiver| waiver.task = Some(task.clone()));
    rig.decide(&in_task("bench-1")).is(Retry, &["EXCEPTION_INVALID hil"]);
}

#[test]
fn a_waiver_has_a_principal_and_a_number_of_uses() {
    let mut rig = Rig::sensor(&["hil"], |_| ());
    let to = |bench| given(release(), json!({"to": bench}));
    rig.except(Waiver, "hil", |waiver| waiver.max_uses = Some(2));
    rig.decide(&with(to("a"), json!({"principal": "p"}))).is(Retry, &["EXCEPTION_INVALID hil"]);
    ["a", "b"].into_iter().for_each(|bench| _ = rig.decide(&to(bench)).waived());
    rig.decide(&to("c")).is(Retry, &["EXCEPTION_INVALID hil"]);
    assert_eq!(rig.get("/v1/exceptions")[0]["state"], "spent");
}

#[test]
fn a_dispatch_spends_every_pass_that_it_carried() {
    let mut rig = Rig::screened(|_| ());
    let passes = [(); 2].map(|()| rig.passed_by("judge", invoice())["verdicts"][0].take());
    let proposal = with(invoice(), json!({"verdicts": passes}));
    let paid = rig.decide(&proposal).passes();
    rig.succeed(&paid, false);
    rig.decide(&proposal).is(Retry, &["PASS_SPENT"]);
}
