//! The caller cannot choose its window.

use laas_gate::live::Next::*;
use serde_json::{Value, json};

use crate::rig::*;

fn tier(rig: &mut Rig, proposal: Value) -> u8 {
    rig.pay(proposal).receipt.context.ct.number()
}

#[test]
fn sessions_add_up_and_may_have_thresholds_of_their_own() {
    let mut rig = Rig::payments(|rules| {
        rules.windows.get_mut("payments").unwrap().session_thresholds =
            from(json!([{"total": 5000, "ct": 2}]));
    });
    let tiers =
        [("a", 3000.0), ("b", 3001.0), ("a", 3002.0), ("c", 1000.0)].map(|(session, amount)| {
            tier(&mut rig, with(transfer(amount, "operating/x"), json!({"session": session})))
        });
    assert_eq!(tiers, [1, 1, 2, 3]);
}

#[test]
fn a_commit_cannot_leave_the_window_of_its_proposal() {
    let mut rig = Rig::payments(|_| ());
    let commit = |rig: &mut Rig, amount, proposed: Value, committed: Value| {
        let call = transfer(amount, "operating/x");
        let proposal = rig.passed_by("exact", with(call.clone(), proposed));
        let body = with(with(call, committed), json!({"receipt": rig.propose(&proposal).id}));
        rig.post("/v1/commit", &body)["dispatch"] == true
    };
    let alice = json!({"principal": "alice", "session": "s"});
    assert!(!commit(&mut rig, 1.0, alice.clone(), json!({"principal": "bob"})));
    assert!(!commit(&mut rig, 1.0, alice.clone(), json!({"principal": "alice", "session": "t"})));
    assert!(!commit(&mut rig, 1.0, json!({"session": "s"}), json!({"principal": "alice"})));
    assert!(!commit(&mut rig, 1.0, json!({"principal": "alice"}), json!({"session": "s"})));
    assert!(commit(&mut rig, 1.0, alice.clone(), alice));
    // A principal that only the commit names is charged as well as the actor.
    assert!(commit(&mut rig, 9999.0, json!({}), json!({"principal": "bob"})));
    for party in [json!({}), json!({"principal": "bob"})] {
        assert_eq!(tier(&mut rig, with(transfer(2.0, "operating/x"), party)), 3);
    }
}

#[test]
fn an_amount_has_a_currency_and_covers_its_postings() {
    let mut rig =
        Rig::payments(|rules| _ = rules.currencies.insert("GBP".into(), "1.25".parse().unwrap()));
    let moving = |amount: f64, legs: f64, currency: &str, principal: &str| {
        let postings =
            [-legs, legs].map(|leg| json!({"amount": leg.to_string(), "currency": currency}));
        with(
            given(transfer(amount, "operating/x"), json!({"postings": postings})),
            json!({"principal": principal}),
        )
    };
    rig.pay(moving(1.0, 250_000.0, "EUR", "a")).is(Stop, &["INPUT_INVALID"]);
    let tiers =
        [(9999.0, "XAU"), (9998.0, "eur"), (7999.0, "GBP"), (8000.0, "GBP"), (9997.0, "EUR")].map(
            |(amount, currency)| {
                tier(&mut rig, moving(amount, amount, currency, &amount.to_string()))
            },
        );
    assert_eq!(tiers, [4, 4, 1, 3, 1]);
    assert_eq!(tier(&mut rig, given(transfer(1.0, "operating/x"), json!({"postings": []}))), 4);
}

#[test]
fn a_renamed_window_keeps_its_amounts_for_its_period() {
    let mut rig = Rig::payments(|_| ());
    rig.pay(transfer(6000.0, "operating/x")).passes();
    for new in ["money", "cash"] {
        rig.pin(|rules| {
            rules.windows = [(name(new), rules.windows.pop_first().unwrap().1)].into();
            let classes = rules.tools.values_mut().filter_map(|tool| tool.effect_class.as_mut());
            classes.for_each(|class| *class = name(new));
        });
    }
    assert_eq!([3999.0, 1.0].map(|amount| tier(&mut rig, transfer(amount, "operating/x"))), [1, 3]);
    rig.wait("1d");
    assert_eq!(tier(&mut rig, transfer(9999.0, "operating/x")), 1);
}

fn pin_window(rig: &mut Rig, class: &str, period: &str) {
    rig.pin(|rules| {
        let (_, mut window) = rules.windows.pop_first().unwrap();
        window.period = period.parse().unwrap();
        rules.windows = [(name(class), window)].into();
        let classes = rules.tools.values_mut().filter_map(|tool| tool.effect_class.as_mut());
        classes.for_each(|old| *old = name(class));
    });
}

#[test]
fn a_lengthened_window_is_full_until_it_has_seen_one_whole_period() {
    // The amount leaves by the old period either before the pin or after it.
    for (class, before, after) in
        [("payments", "3d", "1s"), ("payments", "1s", "3d"), ("money", "3d", "1s")]
    {
        let mut rig = Rig::payments(|_| ());
        rig.pay(transfer(6000.0, "operating/x")).passes();
        rig.wait(before);
        pin_window(&mut rig, class, "7d");
        rig.wait(after);
        assert_eq!(tier(&mut rig, transfer(5000.0, "operating/x")), 4);
        rig.pin(|_| ());
        rig.wait("3d");
        rig.pay(transfer(5001.0, "operating/x")).is(Escalate, &["WINDOW_INCOMPLETE"]);
        rig.wait("4d");
        assert_eq!(rig.pay(transfer(5002.0, "operating/x")).passes().receipt.findings, []);
    }
}

#[test]
fn a_new_period_that_loses_no_amount_fills_no_window() {
    let mut rig = Rig::payments(|_| ());
    pin_window(&mut rig, "payments", "7d");
    rig.pay(transfer(6000.0, "operating/x")).passes();
    rig.wait("3d");
    assert_eq!(tier(&mut rig, transfer(4000.0, "operating/x")), 3);
    pin_window(&mut rig, "payments", "5d");
    rig.pay(transfer(1.0, "operating/x")).passes();
}

#[test]
fn new_session_thresholds_and_a_new_unit_count_what_came_before() {
    let edits: [fn(&mut laas_gate::live::Rules); 2] = [
        |rules| {
            let window = rules.windows.get_mut("payments").unwrap();
            window.session_thresholds = from(json!([{"total": 100, "ct": 2}]));
        },
        |rules| {
            rules.currencies = from(json!({"EUR": 100}));
            rules.windows.get_mut("payments").unwrap().thresholds =
                from(json!([{"total": 10_000, "ct": 2}]));
        },
    ];
    for edit in edits {
        let mut rig = Rig::payments(|_| ());
        let paying = |amount| with(transfer(amount, "operating/x"), json!({"session": "s"}));
        rig.pay(paying(90.0)).passes();
        rig.pin(edit);
        assert_eq!(tier(&mut rig, paying(50.0)), 2);
        rig.wait("1d");
        assert_eq!(tier(&mut rig, paying(51.0)), 1);
    }
}

#[test]
fn a_window_keeps_its_amounts_through_a_second_renaming_with_its_tool() {
    let mut rig = Rig::payments(|_| ());
    rig.pay(transfer(6000.0, "operating/x")).passes();
    pin_window(&mut rig, "money", "24h");
    let renamed = name("pay");
    let tool = rig.rules.tools.remove("payments.transfer").unwrap();
    rig.rules.tools.insert(renamed.clone(), tool);
    rig.rules.actors.get_mut("payments-agent").unwrap().tools = vec![renamed];
    pin_window(&mut rig, "cash", "24h");
    assert_eq!(tier(&mut rig, with(transfer(4000.0, "operating/x"), json!({"tool": "pay"}))), 3);
}

#[test]
fn a_renamed_tool_brings_its_amounts_to_another_window_or_fills_it() {
    for (is_one_pin, is_remeasured, expected) in
        [(true, false, 3), (false, false, 3), (true, true, 4), (false, true, 4)]
    {
        let mut rig = Rig::payments(|rules| {
            rules.windows.insert(name("own"), rules.windows["payments"].clone());
            rules.tools.get_mut("payments.transfer").unwrap().effect_class = Some(name("own"));
        });
        rig.pay(transfer(6000.0, "operating/x")).passes();
        let mut tool = rig.rules.tools.remove("payments.transfer").unwrap();
        rig.rules.windows.remove("own");
        rig.rules.actors.get_mut("payments-agent").unwrap().tools.pop();
        if !is_one_pin {
            rig.pin(|_| ());
        }
        tool.effect_class = Some(name("payments"));
        if is_remeasured {
            tool.currency = Some("EUR".into());
        }
        rig.pin(|rules| {
            rules.tools.insert(name("pay"), tool);
            rules.actors.get_mut("payments-agent").unwrap().tools.push(name("pay"));
        });
        let call = with(transfer(4000.0, "operating/x"), json!({"tool": "pay"}));
        assert_eq!(tier(&mut rig, call), expected);
    }
}

#[test]
fn a_rename_in_stages_keeps_the_windows_total() {
    for is_dropped in [true, false] {
        let mut rig = Rig::payments(|_| ());
        rig.pay(transfer(6000.0, "operating/x")).passes();
        rig.pin(|rules| {
            rules.windows.insert(name("own"), rules.windows["payments"].clone());
            let mut tool = rules.tools["payments.transfer"].clone();
            tool.effect_class = Some(name("own"));
            rules.tools.insert(name("pay"), tool);
            rules.actors.get_mut("payments-agent").unwrap().tools.push(name("pay"));
        });
        rig.pin(|rules| {
            let is_kept = |tool: &str| tool != "payments.transfer";
            rules.actors.get_mut("payments-agent").unwrap().tools.retain(|it| is_kept(it.as_str()));
            rules.tools.retain(|it, _| !is_dropped || is_kept(it.as_str()));
        });
        assert_eq!(
            tier(&mut rig, with(transfer(4000.0, "operating/x"), json!({"tool": "pay"}))),
            3
        );
    }
}

#[test]
fn a_limit_on_a_leg_is_in_the_rules_unit() {
    let mut rig = Rig::payments(|rules| {
        rules.currencies.insert("GBP".into(), "2".parse().unwrap());
        let raise =
            json!([{"argument": "/postings/1/amount", "at_least": 1000, "consequence": "high"}]);
        rules.tools.get_mut("payments.transfer").unwrap().raise = from(raise);
    });
    let tiers = ["EUR", "GBP"].map(|currency| {
        let call = transfer(600.0, "operating/x").to_string().replace("EUR", currency);
        tier(&mut rig, serde_json::from_str(&call).unwrap())
    });
    assert_eq!(tiers, [1, 4]);
}

#[test]
fn a_rename_in_stages_fills_the_window_of_a_tool_that_had_none() {
    for is_dropped in [true, false] {
        let mut counted = None;
        let mut rig = Rig::payments(|rules| {
            let tool = rules.tools.get_mut("payments.transfer").unwrap();
            counted = Some(tool.clone());
            tool.effect_class = None;
        });
        rig.pay(transfer(6000.0, "operating/x")).passes();
        rig.pin(|rules| {
            rules.tools.insert(name("pay"), counted.unwrap());
            rules.actors.get_mut("payments-agent").unwrap().tools.push(name("pay"));
        });
        rig.pin(|rules| {
            let is_kept = |tool: &str| tool != "payments.transfer";
            rules.actors.get_mut("payments-agent").unwrap().tools.retain(|it| is_kept(it.as_str()));
            rules.tools.retain(|it, _| !is_dropped || is_kept(it.as_str()));
        });
        assert_eq!(tier(&mut rig, with(transfer(1.0, "operating/x"), json!({"tool": "pay"}))), 4);
    }
}
