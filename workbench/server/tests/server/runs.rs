//! What a proxy adds: context, manifests, shadow decisions, waiting, and kept inputs.

use std::sync::{Arc, Mutex};

use laas_evidence::{Dependency, Digest, Name};
use laas_gate::live::Next::*;
use laas_gate::live::{Reliance, Request, Verdict};
use laas_policy::VerifierVerdict::{Fail, Pass};
use laas_server::{Asked, Error, Shown, Verifiers};
use serde_json::{Value, json};

use crate::rig::*;

/// Refuses an amount of 13, and notes what it was shown.
#[derive(Default)]
struct Talker(Mutex<Vec<Value>>);

impl Verifiers for Talker {
    fn reaches(&self, _: &Reliance, _: &Name) -> bool {
        true
    }

    fn ask(&self, picked: &Reliance, request: &Request, shown: &Shown) -> Result<Asked, String> {
        self.0.lock().unwrap().push(shown.input.clone());
        let verdict = Verdict {
            action: request.digest(),
            version: picked.version.clone(),
            fingerprint: picked.fingerprint,
            ..Rig::verdict(
                picked.id.as_str(),
                &invoice(),
                if request.arguments["amount"] == 13 { Fail } else { Pass },
            )
        };
        Ok(Asked {
            verdict,
            actor_fingerprint: None,
            reason: Some("MY-REASON".into()),
            score: Some(0.5),
        })
    }
}

fn talking(edit: impl FnOnce(&mut laas_gate::live::Rules)) -> (Rig, Arc<Talker>) {
    let (mut rig, talker) = (Rig::payments(edit), Arc::<Talker>::default());
    rig.verifiers = talker.clone();
    let mut judge = verifier("judge");
    judge.whole.depends_on.insert("gate_input".into(), Dependency::Value("call".into()));
    rig.qualify(judge, SCREEN, Some(3));
    (rig, talker)
}

fn entries(rig: &mut Rig) -> u64 {
    rig.stop();
    rig.trace().verify(&rig.origin, &[], rig.now()).unwrap().entries
}

#[test]
fn a_verifier_sees_the_form_that_it_was_qualified_on_and_its_reason_is_passed_on() {
    let (mut rig, talker) =
        talking(|rules| rules.tools.get_mut("payments.pay_invoice").unwrap().show_reason = true);
    let added = json!({"principal": "alice", "context": {"request": "pay it"}});
    let paid = rig.decide(&with(invoice(), added.clone())).passes();
    let outside = with(transfer(400.0, "external/x"), added);
    let waiting = rig.decide(&outside).is(Escalate, &[]);
    let whole = json!({
        "tool": "payments.pay_invoice", "arguments": invoice()["arguments"],
        "principal": "alice", "context": {"request": "pay it"},
    });
    assert_eq!(*talker.0.lock().unwrap(), [whole, outside["arguments"].clone()]);
    assert_eq!((paid.reason.as_deref(), waiting.reason.as_deref()), (Some("MY-REASON"), None));
    let ticket = rig.get("/v1/queue")[0].take();
    let shown = json!([ticket["reason"], ticket["context"]["request"], ticket["window_total"]]);
    assert_eq!(shown, json!(["MY-REASON", "pay it", "500"]));

    rig.approve(&waiting);
    rig.decide(&with(outside, json!({"context": {"request": "other"}}))).is(Escalate, &[]);
    let forged = with(invoice(), json!({"context": {"request": "pay it"}}));
    assert_eq!(rig.call("actor", "/v1/propose", Some(&forged)).0, 403);
}

#[test]
fn a_shadow_decision_is_traced_and_uses_up_nothing() {
    let (mut rig, _) =
        talking(|rules| rules.refusal_budget = from(json!({"allowed": 1, "window": "1d"})));
    rig.envelope(json!({"max_uses": 1, "max_amount": 50}));
    let refused = given(invoice(), json!({"amount": 13}));
    let (large, small) = (transfer(6000.0, "operating/x"), transfer(40.0, "external/x"));
    let calls = [&large, &large, &small, &transfer(400.0, "external/x"), &refused];
    let answers = calls.map(|call| rig.post("/v1/shadow", call));
    let seen =
        answers.each_ref().map(|a| json!([a["would"], a["ct"], a["dispatch"], a["outcome"]]));
    let expected = [("allow", 1), ("allow", 3), ("allow", 4), ("escalate", 4), ("block", 3)];
    assert_eq!(seen, expected.map(|(would, ct)| json!([would, ct, false, null])));
    for path in ["/v1/queue", "/v1/blocked", "/v1/unsettled"] {
        assert_eq!(rig.get(path), json!([]));
    }
    let commit = with(large.clone(), json!({"receipt": answers[0]["id"]}));
    assert_eq!(rig.call("proxy", "/v1/commit", Some(&commit)).0, 404);

    assert_eq!(rig.decide(&large).passes().receipt.context.ct.number(), 1);
    rig.decide(&small).passes();
    rig.decide(&invoice()).passes();
    rig.stop();
    let report = rig.trace().shadow_report(Default::default()).unwrap();
    let tallies = report.results.iter().map(|t| [t.would_allow, t.would_escalate, t.would_block]);
    assert_eq!((Vec::from_iter(tallies), report.stopped.len()), (vec![[0, 0, 1], [3, 1, 0]], 2));
    let verified = rig.trace().verify(&rig.origin, &[], rig.now()).unwrap();
    assert_eq!((verified.decisions, verified.shadowed), (3, 5));
}

#[test]
fn a_candidate_waits_until_the_rules_name_it_or_the_incumbent_ends() {
    let (mut rig, _) = talking(|_| ());
    let in_force = |rig: &mut Rig| {
        rig.propose(&transfer(1.0, "operating/x")).passes().receipt.verifier.unwrap().version.major
    };
    let mut second =
        laas_evidence::Verifier { version: "2.0.0".parse().unwrap(), ..verifier("exact") };
    second.whole.depends_on.insert("code".into(), laas_evidence::Dependency::Value("v2".into()));
    for renewed in [second, verifier("exact")] {
        rig.qualify(renewed, "ledger.entry-balances", Some(4));
        assert_eq!(in_force(&mut rig), 1);
    }
    for (pin, version) in [(Some("exact@2.0.0".to_owned()), 2), (None, 1)] {
        rig.pin(|rules| rules.tools.get_mut("payments.transfer").unwrap().verifier = pin);
        assert_eq!(in_force(&mut rig), version);
    }
    rig.revoke_verifier("exact");
    assert_eq!(in_force(&mut rig), 2);
}

#[test]
fn a_changed_tool_stops_until_the_rules_accept_it() {
    let mut rig = Rig::payments(|_| ());
    let tools = |text: &str| json!({"ledger.read": Digest::of(text)});
    let read = json!({"actor": "payments-agent", "tool": "ledger.read"});
    let offer = |rig: &mut Rig, text| {
        let listed =
            rig.post("/v1/tools", &json!({"actor": "payments-agent", "tools": tools(text)}));
        let answer = rig.decide(&with(read.clone(), json!({"manifest": {"tools": tools(text)}})));
        assert_eq!(listed["changed"] == json!(["ledger.read"]), answer.receipt.has("TOOL_CHANGED"));
        answer.dispatch
    };
    assert_eq!(["first", "second", "first"].map(|text| offer(&mut rig, text)), [true, false, true]);
    rig.pin(|rules| rules.retry_budget = 9);
    assert!(!offer(&mut rig, "second"));
    rig.pin(|rules| {
        rules.tools.get_mut("ledger.read").unwrap().definition = Some(Digest::of("second"))
    });
    assert_eq!(["first", "second"].map(|text| offer(&mut rig, text)), [false, true]);
    rig.decide(&read).is(Stop, &["TOOL_CHANGED"]);
}

#[test]
fn evidence_that_depends_on_a_manifest_covers_only_that_run() {
    let mut rig = Rig::k8s(|_| ());
    let run =
        |model| with(restart(), json!({"manifest": {"model": model, "prompt": Digest::of("p")}}));
    let digest = rig.propose(&run("alder-3")).passes().receipt.context.manifest.unwrap();
    assert_eq!(Vec::from_iter(rig.trace().manifests().unwrap().iter().map(|m| m.digest)), [digest]);
    rig.observe(json!({"k8s-remediator.run_manifest": digest}));
    rig.propose(&run("alder-3")).passes();
    for other in [run("alder-4"), restart()] {
        rig.propose(&other).is(Retry, &["REVALIDATION_REQUIRED"]);
    }
}

#[test]
fn waiting_ends_with_the_review_and_adds_nothing_to_the_trace() {
    let mut rig = Rig::payments(|_| ());
    rig.restarts = false;
    let waiting = rig.pay(transfer(400.0, "external/x"));
    let before = entries(&mut rig);
    assert_eq!(
        rig.post("/v1/wait", &json!({"ticket": waiting.ticket, "seconds": 1}))["open"],
        true
    );
    assert_eq!(entries(&mut rig), before);
    let (url, token) = (rig.url() + "/v1/wait", rig.tokens["proxy"].clone());
    let body = json!({"ticket": waiting.ticket, "seconds": 25}).to_string();
    let waiter = std::thread::spawn(move || send(&url, &token, Some(&body)));
    rig.approve(&waiting);
    assert_eq!(waiter.join().unwrap(), (200, r#"{"open":false}"#.to_owned()));
}

#[test]
fn inputs_are_kept_only_by_consent_whatever_their_verdict_and_for_their_time() {
    on_sqlite();
    let (mut rig, talker) = talking(|rules| {
        rules.tools.get_mut("payments.pay_invoice").unwrap().keep_inputs = Some(period("1d"));
    });
    let kept = |rig: &Rig| {
        let mut all = Vec::new();
        let each = |one: laas_server::KeptInput| {
            all.push((one.input, one.verdict));
            Ok::<_, Error>(())
        };
        rig.trace().kept_inputs(Default::default(), each).map(|()| all).unwrap()
    };
    let call = |amount| given(invoice(), json!({"amount": amount, "invoice": "PERSONAL"}));
    rig.decide(&transfer(1.0, "operating/x")).passes();
    rig.propose(&call(12)).passes();
    rig.decide(&call(12)).passes();
    (0..2).for_each(|_| drop(rig.decide(&call(13)).is(Stop, &[])));
    let shown = talker.0.lock().unwrap().clone();
    assert_eq!(kept(&rig), [(shown[1].clone(), Pass), (shown[3].clone(), Fail)]);
    rig.wait("1d");
    rig.get("/v1/queue");
    rig.stop();
    assert_eq!(kept(&rig), []);
    let bytes = std::fs::read(rig.state().join("gate.sqlite")).unwrap();
    let text = String::from_utf8_lossy(&bytes);
    assert!(!text.contains("PERSONAL") && !text.contains("MY-REASON"));
}
