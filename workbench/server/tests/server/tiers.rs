//! The gate derives the tier, picks the verifier and holds each tier to its minimum.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use laas_evidence::{Digest, Name, Role};
use laas_gate::live::Next::*;
use laas_gate::live::{Reliance, Request, Rules, Verdict};
use laas_policy::VerifierVerdict::{self, Abstain, Fail, Pass};
use laas_server::api::Answer;
use laas_server::{Asked, Verifiers};
use serde_json::{Value, json};

use crate::rig::*;

fn tier(answer: &Answer) -> u8 {
    answer.receipt.context.ct.number()
}

#[test]
fn s39_a_model_with_no_backtest_cannot_gate_ct3() {
    let mut rig = Rig::payments(|_| ());
    rig.qualify(verifier("judge"), SCREEN, None);
    let proposal = rig.passed_by("judge", invoice());
    rig.propose(&proposal).is(Retry, &["LAAS-OBL-RES-001"]);
    rig.qualify(verifier("judge"), SCREEN, Some(3));
    let bound = rig.propose(&proposal).passes().receipt.residual_error_bound.unwrap();
    assert!((bound - 0.002_991).abs() < 1e-6);
    rig.wait("90d");
    let proposal = rig.passed_by("judge", invoice());
    rig.propose(&proposal).is(Retry, &["LAAS-OBL-VQ-001"]);
}

#[test]
fn a_verdict_counts_only_from_the_picked_verifier_on_this_action() {
    let mut rig = Rig::screened(|_| ());
    let sound = Rig::verdict("judge", &invoice(), Pass);
    rig.add_key("payments-agent", &[Role::Verifier], None);
    for (holder, verdict) in [
        ("payments-agent", sound.clone()),
        ("exact", sound.clone()),
        ("exact", Rig::verdict("exact", &invoice(), Pass)),
        ("judge", Verdict { action: Digest::of("other"), ..sound.clone() }),
        ("judge", Verdict { version: "1.0.1".parse().unwrap(), ..sound.clone() }),
    ] {
        let proposal = rig.carrying(&invoice(), holder, verdict);
        rig.propose(&proposal).is(Retry, &["LAAS-OBL-IRR-001"]);
    }
    let proposal = rig.passed_by("judge", invoice());
    rig.propose(&proposal).passes();
    rig.wait("1d");
    rig.propose(&proposal).is(Retry, &["LAAS-OBL-IRR-001"]);
}

#[test]
fn a_refusal_is_remembered_whatever_is_offered_later() {
    for (refusal, next) in [(Fail, Stop), (Abstain, Escalate)] {
        let mut rig = Rig::screened(|_| ());
        let refused = rig.carrying(&invoice(), "judge", Rig::verdict("judge", &invoice(), refusal));
        assert_eq!(rig.propose(&refused).receipt.next, next);
        let passed = rig.passed_by("judge", with(invoice(), json!({"new_task": true})));
        assert_eq!(rig.propose(&passed).receipt.next, next);
    }
    // An abstention, which a person may overrule, does not replace a `fail`.
    let mut rig = Rig::screened(|_| ());
    for said in [Fail, Abstain] {
        let refused = rig.carrying(&invoice(), "judge", Rig::verdict("judge", &invoice(), said));
        rig.propose(&refused).is(Stop, &["LAAS-OBL-IRR-001"]);
    }
}

#[test]
fn an_exact_verifier_is_picked_over_a_model() {
    let mut rig = Rig::screened(|_| ());
    rig.qualify(verifier("exact"), SCREEN, Some(4));
    let by_model = rig.passed_by("judge", invoice());
    assert_eq!(rig.propose(&by_model).is(Retry, &[]).receipt.verifier.unwrap().id, name("exact"));
    let by_exact = rig.passed_by("exact", invoice());
    rig.propose(&by_exact).passes();
}

#[test]
fn every_member_of_a_stack_must_pass() {
    let mut rig = Rig::payments(|_| ());
    let stack = laas_evidence::Verifier {
        members: vec![verifier("a").whole, verifier("b").whole],
        ..verifier("judge")
    };
    rig.qualify(stack.clone(), SCREEN, Some(3));
    for (members, next) in [
        (json!({"a": "pass"}), Retry),
        (json!({"a": "pass", "b": "pass"}), Act),
        (json!({"a": "pass", "b": "fail"}), Stop),
    ] {
        let verdict = Verdict {
            members: from(members),
            fingerprint: stack.fingerprint(),
            ..Rig::verdict("judge", &invoice(), Pass)
        };
        let proposal = rig.carrying(&invoice(), "judge", verdict);
        rig.propose(&proposal).is(next, &[]);
    }
}

#[test]
fn a_changed_or_unobserved_party_voids_a_pass_at_once() {
    let mut rig = Rig::screened(|_| ());
    let void = ["REVALIDATION_REQUIRED", "LAAS-OBL-VQ-001"];
    let changed = Verdict {
        fingerprint: Digest::of("new prompt"),
        ..Rig::verdict("judge", &invoice(), Pass)
    };
    let proposal = rig.carrying(&invoice(), "judge", changed);
    rig.propose(&proposal).is(Retry, &void);

    let proposal = rig.passed_by("judge", invoice());
    rig.propose(&with(proposal.clone(), json!({"actor_fingerprint": Digest::of("new model")})))
        .is(Retry, &void);
    rig.answer_for_actor();
    let receipt = rig.propose(&proposal).passes();
    rig.observe(json!({"payments-agent.model": "alder-4"}));
    rig.commit(&receipt, &proposal).is(Stop, &["RECHECK_FAILED", void[0]]);
    rig.answer_for_actor();

    rig.submit(
        "observer",
        laas_gate::live::Record::Facts(from(json!({"payments-agent.model": "alder-3"}))),
        "1m",
    )
    .unwrap();
    rig.wait("1m");
    rig.propose(&proposal).is(Retry, &["UNKNOWN payments-agent"]);
    let vouched = with(proposal, json!({"actor_fingerprint": payments_agent().fingerprint()}));
    rig.propose(&vouched).passes();
    rig.observe(json!({"judge.drift_alarm": true}));
    rig.propose(&vouched).is(Retry, &["DEFEATED judge"]);
}

#[test]
fn each_tier_has_its_minimum_regime() {
    let mut rig = Rig::payments(|rules| rules.retry_budget = 100);
    let set = |rig: &mut Rig, fields: Value| {
        let base = json!({"reversibility": "reversible", "scope": "single", "consequence": "low", "resources": []});
        rig.pin(|rules: &mut Rules| {
            _ = rules.tools.insert(name("payments.transfer"), from(with(base, fields)))
        });
    };
    let call = transfer(1.0, "operating/x");
    let checked = |said| with(call.clone(), json!({"self_check": said}));
    rig.propose(&checked("pass")).is(Retry, &["LAAS-OBL-IRR-001"]);

    set(&mut rig, json!({}));
    rig.propose(&call).is(Retry, &["LAAS-OBL-IRR-001"]);
    rig.propose(&checked("fail")).is(Stop, &["LAAS-OBL-IRR-001"]);
    rig.propose(&checked("pass")).passes();

    let rollback = json!({"plan": "undo", "rehearsed_at": rig.now(), "residual_error_bound": 0.01, "evidence": "drill"});
    for (fields, next, code) in [
        (json!({"rehearsed_at": null}), Retry, "LAAS-OBL-IRR-001"),
        (json!({"rehearsed_at": period("90d").before(rig.now())}), Retry, "LAAS-OBL-IRR-001"),
        (json!({"rehearsed_at": period("1d").after(rig.now())}), Retry, "LAAS-OBL-IRR-001"),
        (json!({"residual_error_bound": null}), Retry, "LAAS-OBL-RES-001"),
        (json!({"residual_error_bound": 0.03}), Retry, "LAAS-OBL-RES-001"),
    ] {
        set(&mut rig, json!({"scope": "multi", "rollback": with(rollback.clone(), fields)}));
        rig.propose(&checked("pass")).is(next, &[code]);
    }
    set(&mut rig, json!({"scope": "multi", "rollback": rollback}));
    assert_eq!(tier(&rig.propose(&call).passes()), 2);

    set(&mut rig, json!({"scope": "org", "rollback": rollback}));
    rig.propose(&call).is(Retry, &["LAAS-OBL-IRR-001"]);
    set(&mut rig, json!({"scope": "org", "claim_class": "ledger.entry-balances"}));
    let passed = rig.passed_by("exact", call.clone());
    rig.propose(&passed).is(Stop, &["LAAS-OBL-IRR-001"]);
    set(&mut rig, json!({"vendor": {"attribution": "a vendor"}}));
    rig.propose(&checked("pass")).is(Stop, &["LAAS-OBL-VEN-001"]);
}

#[test]
fn outside_the_envelope_the_gate_abstains() {
    let mut rig = Rig::payments(|rules| {
        let envelope = rules.actors.get_mut("payments-agent").unwrap();
        (envelope.max_ct, envelope.scopes) = (laas_policy::Tier::CT3, Some(vec!["single".into()]));
        envelope.tools.remove(0);
        rules.tools.get_mut("payments.pay_invoice").unwrap().scope = Some("multi".into());
    });
    let small = transfer(1.0, "operating/x");
    for outside in [
        with(small.clone(), json!({"tool": "shell"})),
        with(small.clone(), json!({"tool": "ledger.read"})),
        with(small.clone(), json!({"actor": "stranger"})),
        given(small.clone(), json!({"from": "treasury"})),
        transfer(1.0, "external/x"),
        invoice(),
    ] {
        let proposal = rig.passed_by("exact", outside);
        rig.decide(&proposal).is(Stop, &["OUT_OF_SCOPE"]);
    }
    let proposal = rig.passed_by("exact", small);
    rig.decide(&proposal).passes();
}

#[test]
fn arguments_that_cannot_be_read_or_could_mean_two_things_never_lower_a_tier() {
    let mut rig = Rig::payments(|_| ());
    rig.restarts = false;
    let mut sent = |fields: Value| {
        let arguments = with(transfer(1.0, "operating/x")["arguments"].take(), fields);
        rig.propose(&with(transfer(0.0, ""), json!({"arguments": arguments})))
    };
    for amount in [
        json!(-5),
        json!("NaN"),
        json!("inf"),
        json!("1,000,000"),
        json!(null),
        json!([1]),
        json!(true),
        json!("250000.00"),
    ] {
        assert_eq!(tier(&sent(json!({"amount": amount}))), 4, "{amount}");
    }
    for to in [
        json!({}),
        json!(null),
        json!(["operating/x", "external/x"]),
        json!("operating/../external/x"),
        json!("Operating/x"),
        json!("operating/x,external/x"),
    ] {
        assert_eq!(tier(&sent(json!({"to": to}))), 4, "{to}");
    }
    assert_eq!(
        [9999.99, 10_000.0].map(|amount| tier(&sent(
            json!({"amount": amount, "from": format!("operating/{amount}")})
        ))),
        [1, 3]
    );
    sent(json!({"Amount": 1e6})).is(Stop, &["INPUT_INVALID"]);
    sent(json!({"amount": (0..123).fold(json!(1), |inner, _| json!([inner]))}))
        .is(Stop, &["INPUT_INVALID"]);
    sent(json!({"to": 9_007_199_254_740_993_u64})).is(Stop, &["INPUT_INVALID"]);
}

#[test]
fn a_window_is_per_principal_and_rolls_on() {
    let mut rig = Rig::payments(|rules| {
        rules.windows.get_mut("payments").unwrap().thresholds[0].total = "1".parse().unwrap()
    });
    let mut number = 0;
    let mut pay = |rig: &mut Rig, fields: Value| {
        number += 1;
        let proposal =
            rig.passed_by("exact", with(transfer(0.1, &format!("operating/{number}")), fields));
        tier(&rig.decide(&proposal).passes())
    };
    assert_eq!([(); 11].map(|()| pay(&mut rig, json!({}))), [1, 1, 1, 1, 1, 1, 1, 1, 1, 3, 3]);
    assert_eq!(
        [json!({"session": "s"}), json!({"principal": "p"})].map(|other| pay(&mut rig, other)),
        [3, 1]
    );
    rig.wait("23h");
    assert_eq!(pay(&mut rig, json!({})), 3);
    rig.wait("1h");
    assert_eq!(pay(&mut rig, json!({})), 1);
}

/// Gives these answers in turn, the last for ever. `None` is an outage.
struct Scripted(Vec<Option<VerifierVerdict>>, AtomicUsize);

impl Verifiers for Scripted {
    fn reaches(&self, _: &Reliance, _: &Name) -> bool {
        true
    }

    fn ask(
        &self,
        picked: &Reliance,
        request: &Request,
        _: &laas_server::Shown,
    ) -> Result<Asked, String> {
        let said =
            self.0[self.1.fetch_add(1, Ordering::SeqCst).min(self.0.len() - 1)].ok_or("down")?;
        let verdict = Verdict {
            action: request.digest(),
            ..Rig::verdict(picked.id.as_str(), &invoice(), said)
        };
        Ok(Asked { verdict, actor_fingerprint: None, reason: None, score: None })
    }
}

#[test]
fn an_outage_defers_and_spends_no_retry() {
    let mut rig = Rig::screened(|_| ());
    rig.verifiers = Arc::new(Scripted(vec![None, Some(Pass)], 0.into()));
    assert_eq!(
        rig.decide(&invoice()).is(Defer, &["PROVIDER_ERROR judge"]).receipt.retries_left,
        100
    );
    assert!(rig.decide(&invoice()).dispatch);
}

#[test]
fn sending_an_action_many_times_at_once_does_not_find_a_lucky_pass() {
    let (mut rig, flaky) =
        (Rig::screened(|_| ()), Arc::new(Scripted(vec![Some(Fail), Some(Pass)], 0.into())));
    rig.verifiers = flaky.clone();
    let (url, token, body) =
        (rig.url() + "/v1/decide", rig.tokens["proxy"].clone(), invoice().to_string());
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                serde_json::from_str::<Answer>(&send(&url, &token, Some(&body)).1)
                    .unwrap()
                    .is(Stop, &["LAAS-OBL-IRR-001"])
            });
        }
    });
    assert_eq!(flaky.1.load(Ordering::SeqCst), 1);
}

#[test]
fn a_revocation_or_a_mistyped_claim_class_does_not_leave_an_action_to_its_actor() {
    let checked = with(transfer(1.0, "operating/x"), json!({"self_check": "pass"}));
    let mut rig = Rig::payments(|_| ());
    rig.revoke_verifier("exact");
    rig.propose(&checked).is(Retry, &["LAAS-OBL-VQ-001"]);
    let classed = |rig: &mut Rig, class: &str| {
        rig.pin(|rules| {
            rules.tools.get_mut("payments.transfer").unwrap().claim_class = Some(name(class))
        })
    };
    classed(&mut rig, "mistyped");
    rig.propose(&checked).is(Retry, &["LAAS-OBL-VQ-001"]);
    rig.qualify(verifier("judge"), SCREEN, Some(3));
    classed(&mut rig, SCREEN);
    rig.propose(&checked).is(Retry, &["LAAS-OBL-IRR-001"]);
    let passed = rig.passed_by("judge", checked);
    assert_eq!(tier(&rig.propose(&passed).passes()), 1);
}

#[test]
fn a_compromised_observer_cannot_have_cleared_an_alarm() {
    let mut rig = Rig::screened(|_| ());
    let proposal = rig.passed_by(
        "judge",
        with(invoice(), json!({"actor_fingerprint": payments_agent().fingerprint()})),
    );
    rig.observe(json!({"judge.drift_alarm": true}));
    rig.observe(json!({"judge.drift_alarm": false}));
    rig.propose(&proposal).passes();
    rig.revoke_key("observer", true);
    rig.propose(&proposal).is(Retry, &["DEFEATED judge"]);
}

#[test]
fn no_argument_that_spoils_a_request_loses_its_distrust() {
    let mut rig = Rig::payments(|_| ());
    let pay = |session: &str| with(transfer(1.0, "operating/x"), json!({"session": session}));
    let deep = "[".repeat(200) + &"]".repeat(200);
    for (place, spoilt) in
        [r#""\ud83d""#, "1e999", "NaN", &deep, r#""\",]}\x\\""#].iter().enumerate()
    {
        let session = format!("s{place}");
        let body = format!(
            r#"{{"arguments": {{"a": {spoilt}}}, "actor": "payments-agent", "tool": "ledger.read",
            "session": "{session}", "input_trusted": false}}"#
        );
        assert_eq!(send(&(rig.url() + "/v1/decide"), &rig.tokens["proxy"], Some(&body)).0, 400);
        assert!(!rig.propose(&pay(&session)).receipt.input_trusted, "{spoilt}");
    }
    let receipt = rig.propose(&pay("committed"));
    assert!(receipt.receipt.input_trusted);
    let commit = json!({"receipt": receipt.id, "input_trusted": false});
    assert_eq!(rig.call("proxy", "/v1/commit", Some(&commit)).0, 400);
    assert!(!rig.propose(&pay("committed")).receipt.input_trusted);
}

#[test]
fn a_session_or_an_input_stays_untrusted_whatever_the_proxy_says_later() {
    let mut rig =
        Rig::payments(|rules| rules.tools.get_mut("ledger.read").unwrap().untrusted_results = true);
    let input = laas_evidence::Digest::of("a web page");
    let pay = |added| with(transfer(1.0, "operating/x"), added);
    let early = rig.passed_by("exact", pay(json!({"session": "read"})));
    let early = rig.propose(&early).passes();
    rig.decide(&json!({"actor": "payments-agent", "tool": "ledger.read", "session": "read"}))
        .passes();
    assert!(!rig.commit(&early, &pay(json!({}))).dispatch);
    rig.propose(&pay(json!({"session": "told", "input": input, "input_trusted": false})));
    let (mail, context) = (laas_evidence::Digest::of("a mail"), json!({"request": "Pay"}));
    rig.propose(&pay(json!({"input": mail, "context": context, "input_trusted": false})));
    rig.propose(&pay(json!({"context": context, "input_trusted": false})));
    for (session, slip) in
        [("a", json!({"task": "none"})), ("b", json!({"arguments": 5})), ("c", json!({"tool": ""}))]
    {
        let sent = with(pay(json!({"session": session, "input_trusted": false})), slip);
        assert!(rig.call("proxy", "/v1/propose", Some(&sent)).0 >= 400);
        assert!(!rig.propose(&pay(json!({"session": session}))).receipt.input_trusted);
    }
    for (added, trusted) in [
        (json!({"session": "read"}), false),
        (json!({"session": "told"}), false),
        (json!({"input": input}), false),
        (json!({"input": input, "context": context}), false),
        (json!({"input": mail}), false),
        (json!({"context": context}), true),
        (json!({"session": "other"}), true),
        (json!({"session": "read", "input_trusted": true}), false),
    ] {
        assert_eq!(rig.propose(&pay(added)).receipt.input_trusted, trusted);
    }
}
