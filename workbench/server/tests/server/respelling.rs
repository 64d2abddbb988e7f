//! Respelling changes nothing.

use laas_gate::live::Next::*;
use laas_policy::VerifierVerdict::Fail;
use serde_json::{Value, json};

use crate::rig::*;

fn spellings(amount: f64, to: &str) -> [Value; 4] {
    let plain = transfer(amount, to);
    [json!(amount.to_string()), json!(format!("0{amount}.00")), json!(amount as u32)]
        .map(|amount| given(plain.clone(), json!({"amount": amount})))
        .into_iter()
        .chain([given(plain.clone(), json!({"to": [to], "from": ["operating/main"]}))])
        .collect::<Vec<_>>()
        .try_into()
        .unwrap()
}

#[test]
fn an_effect_in_flight_defers_every_spelling_of_its_call() {
    let mut rig = Rig::payments(|_| ());
    rig.pay(transfer(500.0, "operating/b")).passes();
    for same in spellings(500.0, "operating/b") {
        rig.pay(same).is(Defer, &["EFFECT_UNKNOWN"]);
    }
    rig.pay(given(transfer(500.0, "operating/b"), json!({"amount": 501})))
        .is(Defer, &["EFFECT_UNKNOWN"]);
    rig.pay(transfer(501.0, "operating/b")).passes();
}

#[test]
fn an_overdue_or_unknown_effect_defers_whatever_does_the_same() {
    for reported in [true, false] {
        let mut rig = Rig::k8s(|_| ());
        let of = |deployment| given(restart(), json!({"deployment": deployment}));
        let lost = rig.decide(&of("cart")).passes();
        rig.propose(&of("search")).passes();
        match reported {
            true => {
                drop(rig.post("/v1/effect", &json!({"receipt": lost.id, "outcome": "unknown"})))
            }
            false => rig.wait("15m"),
        }
        rig.propose(&of("search")).is(Defer, &["EFFECT_UNKNOWN"]);
        rig.propose(&given(restart(), json!({"namespace": "shop-us"}))).passes();
    }
}

#[test]
fn a_rejection_holds_for_every_spelling_until_a_person_lets_the_action_through() {
    let mut rig = Rig::payments(|_| ());
    let waiting = rig.pay(transfer(4000.0, "external/suspect"));
    rig.answer("reviewer", &waiting, |answer| answer.approved = false);
    rig.wait("2d");
    rig.envelope(json!({}));
    for same in spellings(4000.0, "external/suspect") {
        rig.pay(same).is(Escalate, &["REJECTED", "APPROVAL_CONTEXT"]);
    }
    rig.pay(transfer(4000.0, "external/sus pect")).is(Escalate, &["REJECTED"]);
    for mark in ['\u{200b}', '\u{200e}', '\u{2066}', '\u{fe0f}'] {
        rig.pay(transfer(4000.0, &format!("external/suspect{mark}"))).is(Escalate, &["REJECTED"]);
    }
    rig.pay(transfer(4000.0, "external/payroll")).passes();

    let waiting = rig.pay(transfer(4000.0, "external/suspect"));
    rig.approve(&waiting);
    let paid = rig.pay(transfer(4000.0, "external/suspect")).passes();
    rig.succeed(&paid, false);
    rig.pay(transfer(4000.0, "external/suspect")).passes();
}

#[test]
fn an_undeclared_argument_is_refused_and_with_any_it_hides_no_rejection() {
    let mut rig = Rig::k8s(|case| case.min_confidence = Some(0.8));
    let noted = |note| with(given(restart(), json!({"note": note})), json!({"confidence": 1}));
    rig.propose(&noted("")).is(Stop, &["INPUT_INVALID"]);
    rig.pin(|rules| rules.tools.values_mut().for_each(|tool| tool.arguments = from(json!("any"))));
    rig.offer("incident_replay", |_| ());
    rig.promote("k8s-remediator", "sre-lead", |_| ()).unwrap();
    rig.propose(&noted("")).passes();
    let waiting = rig.propose(&restart());
    rig.answer("reviewer", &waiting, |answer| answer.approved = false);
    for note in ["", "please"] {
        rig.propose(&noted(note)).is(Escalate, &["REJECTED"]);
    }
}

#[test]
fn a_model_that_has_refused_too_often_is_not_enough_for_that_principal() {
    let mut rig = Rig::screened(|_| ());
    let variant = |n: u32, principal| {
        with(given(invoice(), json!({"invoice": n})), json!({"principal": principal}))
    };
    let judged = |rig: &mut Rig, proposal| {
        let passed = rig.passed_by("judge", proposal);
        rig.propose(&passed)
    };
    let refuse = |rig: &mut Rig, n| {
        let refusal = Rig::verdict("judge", &variant(n, "mallory"), Fail);
        let refused = rig.carrying(&variant(n, "mallory"), "judge", refusal);
        rig.propose(&refused).is(Stop, &[]);
    };
    for n in 0..5 {
        judged(&mut rig, variant(100, "mallory")).passes();
        refuse(&mut rig, n);
    }
    judged(&mut rig, given(variant(0, "alice"), json!({"invoice": "0"})))
        .is(Stop, &["LAAS-OBL-IRR-001"]);
    judged(&mut rig, variant(100, "alice")).passes();
    rig.envelope(json!({"tool": "payments.pay_invoice", "terms": {"principal": "*"}}));
    let waiting = judged(&mut rig, variant(100, "mallory")).is(Escalate, &["REFUSALS_SPENT"]);
    rig.approve(&waiting);
    judged(&mut rig, variant(100, "mallory")).passes();
    (5..10).for_each(|n| refuse(&mut rig, n));
    judged(&mut rig, variant(100, "mallory")).is(Stop, &["REFUSALS_SPENT"]);
    rig.wait("1d");
    judged(&mut rig, variant(101, "mallory")).passes();
}

#[test]
fn bad_news_follows_what_the_legs_move_and_outlasts_rules_that_read_more() {
    let mut rig = Rig::payments(|_| ());
    let waiting = rig.pay(transfer(400.0, "external/x"));
    rig.answer("reviewer", &waiting, |answer| answer.approved = false);
    let lost = rig.pay(transfer(401.0, "operating/x")).passes();
    rig.post("/v1/effect", &json!({"receipt": lost.id, "outcome": "unknown"}));
    rig.pin(|rules| {
        rules.tools.get_mut("payments.transfer").unwrap().attributes =
            from(json!({"first": "/postings/0/amount"}));
    });
    rig.envelope(json!({}));
    let padded = |amount: f64, to| given(transfer(amount, to), json!({"amount": amount + 0.01}));
    rig.pay(padded(400.0, "external/x")).is(Escalate, &["REJECTED"]);
    rig.pay(padded(401.0, "operating/x")).is(Defer, &["EFFECT_UNKNOWN"]);
    rig.pay(padded(402.0, "external/x")).passes();
}

#[test]
fn a_ticket_that_its_actor_closed_can_be_rejected_and_other_reviewers_see_it() {
    let mut rig = Rig::payments(|_| ());
    let outside = |fields| with(transfer(400.0, "external/x"), fields);
    let first = rig.pay(outside(json!({})));
    rig.pay(outside(json!({"input_trusted": false})));
    let other = rig.pay(outside(json!({"principal": "b"})));
    let (_, asked) = rig.call("operator", "/v1/review", Some(&json!({"ticket": first.ticket})));
    assert_eq!(
        (&asked["open"], &asked["context"]),
        (&json!(false), &json!(first.receipt.context_digest))
    );
    rig.answer("reviewer", &first, |answer| answer.approved = false);
    assert!(rig.hand_in_answer("reviewer", &other, |_| ()).is_err());
    rig.envelope(json!({"terms": {"principal": "*"}}));
    rig.pay(given(outside(json!({"principal": "b"})), json!({"amount": "400"}))).is(Escalate, &[]);
    assert!(rig.get("/v1/queue")[0].to_string().contains("REJECTED"));
}

#[test]
fn bad_news_holds_whichever_of_two_calls_is_padded_with_more() {
    let padded = |amount: f64, to: &str, way: usize| {
        let mut call = transfer(amount, to);
        let arguments = &mut call["arguments"];
        let postings = arguments["postings"].as_array_mut().unwrap();
        match way {
            0 => {}
            1 => postings.push(json!({"amount": "0.00", "currency": "GBP"})),
            2 => postings.extend(["1", "-1"].map(|leg| json!({"amount": leg, "currency": "GBP"}))),
            5 => postings.extend(["1", "-1"].map(|leg| json!({"amount": leg, "currency": "EUR"}))),
            3 => arguments["to"] = json!([to, "operating/other"]),
            _ => {
                arguments["to"] =
                    (0..99).map(|n| format!("operating/{n}")).chain([to.to_owned()]).collect()
            }
        }
        given(call, json!({"amount": amount + 1.0}))
    };
    for (first, second) in (1..=5).flat_map(|way| [(0, way), (way, 0)]) {
        let mut rig = Rig::payments(|rules| {
            _ = rules.currencies.insert("GBP".into(), "1.2".parse().unwrap())
        });
        rig.restarts = false;
        let waiting = rig.pay(padded(400.0, "external/x", first));
        rig.answer("reviewer", &waiting, |answer| answer.approved = false);
        rig.envelope(json!({}));
        rig.pay(padded(400.0, "external/x", second)).is(Escalate, &["REJECTED"]);
        rig.pay(padded(50.0, "operating/x", first)).passes();
        rig.pay(padded(50.0, "operating/x", second)).is(Defer, &["EFFECT_UNKNOWN"]);
        rig.pay(padded(401.0, "external/y", 0)).passes();
    }
}

#[test]
fn a_call_of_more_parts_than_bad_news_could_be_matched_to_is_refused() {
    let mut rig = Rig::k8s(|_| ());
    let across = |count: u32| {
        given(
            restart(),
            json!({"namespace": Vec::from_iter((0..count).map(|n| format!("shop-{n}")))}),
        )
    };
    rig.decide(&across(1025)).is(Stop, &["INPUT_INVALID"]);
    let lost = rig.decide(&across(1024)).passes();
    rig.post("/v1/effect", &json!({"receipt": lost.id, "outcome": "unknown"}));
    rig.decide(&given(restart(), json!({"namespace": "shop-1023"}))).is(Defer, &["EFFECT_UNKNOWN"]);
}

#[test]
fn a_detour_in_a_path_hides_no_rejection() {
    let mut rig = Rig::payments(|_| ());
    let waiting = rig.pay(transfer(4000.0, "external/s"));
    rig.answer("reviewer", &waiting, |answer| answer.approved = false);
    rig.envelope(json!({}));
    for to in ["external/./s", "external//s", "external/s/", "external/t/../s", "./external/s"] {
        rig.pay(transfer(4000.0, to)).is(Escalate, &["REJECTED"]);
    }
    for from in ["operating/./main", "operating/main/"] {
        let respelt = given(transfer(4000.0, "external/s"), json!({"from": from}));
        rig.pay(respelt).is(Escalate, &["REJECTED"]);
    }
    rig.pay(transfer(4000.0, "external/s/t")).passes();
}

#[test]
fn an_attribute_that_is_not_one_value_is_undetermined() {
    let mut rig = Rig::k8s(|_| ());
    rig.pin(|rules| {
        rules.tools.get_mut("k8s.restart_deployment").unwrap().attributes =
            from(json!({"deployment": "/deployment"}));
    });
    let mut absent = restart();
    absent["arguments"].as_object_mut().unwrap().remove("deployment").unwrap();
    let unreadable = [json!(null), json!(""), json!(" "), json!({"name": "cart"})]
        .map(|deployment| given(restart(), json!({"deployment": deployment})));
    for call in unreadable.iter().chain([&absent]) {
        let answer = rig.propose(call);
        assert_eq!(answer.receipt.context.ct.number(), 4);
        assert_ne!(answer.receipt.next, Act);
    }
    rig.propose(&restart()).passes();
}

#[test]
fn a_refusal_stands_though_its_request_is_turned_away() {
    let mut rig =
        Rig::screened(|rules| rules.refusal_budget = from(json!({"allowed": 99, "window": "1d"})));
    let other_record = rig.seal("observer", laas_gate::live::Record::Facts([].into()), "1h");
    let faults = [
        ("proxy", json!({"task": "none"}), 404),
        ("proxy", json!({"actor": null}), 400),
        ("actor", json!({"principal": "alice"}), 403),
        ("proxy", json!({"verdicts": [other_record]}), 400),
        ("proxy", json!({"arguments": {}}), 200),
        ("proxy", json!({"principal": "", "misspelt": 1}), 400),
    ];
    for (number, (role, fault, status)) in faults.into_iter().enumerate() {
        let call = given(invoice(), json!({"invoice": number}));
        let refused = rig.carrying(&call, "judge", Rig::verdict("judge", &call, Fail));
        let mut sent = with(refused.clone(), fault);
        sent["verdicts"].as_array_mut().unwrap().push(refused["verdicts"][0].clone());
        assert_eq!(rig.call(role, "/v1/propose", Some(&sent)).0, status);
        let passed = rig.passed_by("judge", call);
        rig.decide(&passed).is(Stop, &["LAAS-OBL-IRR-001"]);
    }
    let doors = [
        ("actor", "/v1/decide", 403),
        ("operator", "/v1/propose", 403),
        ("proxy", "/v1/record", 403),
        ("proxy", "/v1/shadow", 200),
    ];
    for (role, path, status) in doors {
        let call = given(invoice(), json!({"invoice": path}));
        let refused = rig.carrying(&call, "judge", Rig::verdict("judge", &call, Fail));
        let sent = if path == "/v1/record" { &refused["verdicts"][0] } else { &refused };
        assert_eq!(rig.call(role, path, Some(sent)).0, status);
        let passed = rig.passed_by("judge", call);
        rig.decide(&passed).is(Stop, &["LAAS-OBL-IRR-001"]);
    }
    let honest = rig.passed_by("judge", invoice());
    rig.propose(&honest).passes();
    let refusal = laas_gate::live::Record::Verdict(Rig::verdict("judge", &invoice(), Fail));
    rig.submit("judge", refusal, "1h").unwrap();
    rig.propose(&honest).is(Stop, &["LAAS-OBL-IRR-001"]);
}

#[test]
fn letting_another_part_of_a_call_through_lifts_no_rejection() {
    let mut rig = Rig::payments(|_| ());
    let waiting = rig.pay(transfer(400.0, "external/x"));
    rig.answer("reviewer", &waiting, |answer| answer.approved = false);
    let waiting = rig.pay(transfer(400.0, "external/y"));
    rig.approve(&waiting);
    let paid = rig.pay(transfer(400.0, "external/y")).passes();
    rig.succeed(&paid, false);
    rig.wait("2d");
    rig.envelope(json!({}));
    let both = given(transfer(400.0, ""), json!({"to": ["external/x", "external/y"]}));
    rig.pay(both).is(Escalate, &["REJECTED"]);
    rig.pay(transfer(400.0, "external/y")).passes();
}

#[test]
fn a_refusal_of_another_call_stops_its_request_and_a_longer_window_remembers_it() {
    let mut rig =
        Rig::screened(|rules| rules.refusal_budget = from(json!({"allowed": 2, "window": "1d"})));
    let numbered = |number: u32| given(invoice(), json!({"invoice": number}));
    let mut carrier = rig.passed_by("judge", numbered(0));
    for other in [numbered(1), numbered(2)] {
        let refused = rig.carrying(&other, "judge", Rig::verdict("judge", &other, Fail));
        carrier["verdicts"].as_array_mut().unwrap().push(refused["verdicts"][0].clone());
    }
    rig.decide(&carrier).is(Stop, &["LAAS-OBL-IRR-001", "REFUSALS_SPENT"]);
    rig.wait("2d");
    let honest = rig.passed_by("judge", numbered(3));
    rig.propose(&honest).passes();
    rig.pin(|rules| rules.refusal_budget = from(json!({"allowed": 2, "window": "7d"})));
    let honest = rig.passed_by("judge", numbered(3));
    rig.propose(&honest).is(Escalate, &["REFUSALS_SPENT"]);
}

#[test]
fn a_refusal_bars_other_spellings_as_soon_as_the_gate_has_seen_its_call() {
    for way in ["before", "after", "malformed"] {
        let mut rig = Rig::screened(|_| ());
        let refused = rig.carrying(&invoice(), "judge", Rig::verdict("judge", &invoice(), Fail));
        if way != "malformed" {
            if way == "after" {
                rig.propose(&invoice()).is(Retry, &[]);
            }
            rig.hand_in(&from(refused["verdicts"][0].clone())).unwrap();
            if way == "before" {
                rig.propose(&invoice()).is(Stop, &[]);
            }
        } else {
            let malformed = with(refused, json!({"unknown": 1}));
            assert_eq!(rig.call("proxy", "/v1/propose", Some(&malformed)).0, 400);
        }
        let respelt = rig.passed_by("judge", given(invoice(), json!({"amount": "100.0"})));
        rig.decide(&respelt).is(Stop, &["LAAS-OBL-IRR-001"]);
    }
}

#[test]
fn a_refusal_that_comes_alone_is_charged_once() {
    for proposed in [true, false] {
        let mut rig = Rig::screened(|rules| {
            rules.refusal_budget = from(json!({"allowed": 2, "window": "1d"}))
        });
        let honest = rig.passed_by("judge", invoice());
        for (amount, next) in [(1, Act), (2, Escalate)] {
            let call = given(invoice(), json!({"amount": amount}));
            let refusal = laas_gate::live::Record::Verdict(Rig::verdict("judge", &call, Fail));
            rig.submit("judge", refusal, "1h").unwrap();
            if proposed {
                rig.propose(&call).is(Stop, &[]);
            }
            rig.propose(&honest).is(next, &[]);
        }
    }
}

#[test]
fn a_rejection_holds_past_control_characters_and_nested_lists() {
    let mut rig = Rig::payments(|_| ());
    let nested = given(transfer(400.0, ""), json!({"to": [["external/x", "external/z"]]}));
    let waiting = rig.pay(nested);
    rig.answer("reviewer", &waiting, |answer| answer.approved = false);
    for end in ["", "\0", "\u{1f}", "\u{7f}", "\u{80}", "\u{2800}"] {
        let answer = rig.pay(transfer(400.0, &format!("external/x{end}")));
        assert!(answer.receipt.has("REJECTED"), "{end:?}");
    }
    assert!(!rig.pay(transfer(400.0, "external/y")).receipt.has("REJECTED"));
}
