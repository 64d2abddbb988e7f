//! Another name, or a slip in one, loses no bad news.

use laas_gate::live::Next::*;
use laas_gate::live::{Record, Rules, TestResult};
use serde_json::json;

use crate::rig::*;

fn rename_transfer(rules: &mut Rules) {
    let tool = rules.tools.remove("payments.transfer").unwrap();
    rules.tools.insert(name("pay"), tool);
    rules.actors.get_mut("payments-agent").unwrap().tools = vec![name("pay")];
}

#[test]
fn a_case_keeps_its_spent_budget_under_a_new_id() {
    let mut rig = Rig::k8s(|case| case.error_budget = from(json!({"allowed": 1, "window": "1d"})));
    let dispatched = rig.decide(&restart()).passes();
    rig.pin(|rules| rules.cases[0].id = name("renamed"));
    rig.offer("incident_replay", |_| ());
    rig.promote("renamed", "sre-lead", |_| ()).unwrap();
    rig.succeed(&dispatched, true);
    assert_eq!(rig.argument("renamed").harms.len(), 1);
    rig.pin(|rules| rules.cases[0].id = name("again"));
    rig.offer("incident_replay", |_| ());
    assert!(rig.promote("again", "sre-lead", |_| ()).unwrap_err().contains("budget_remaining"));
    rig.wait("1d");
    rig.promote("again", "sre-lead", |_| ()).unwrap();
}

#[test]
fn a_renamed_tool_keeps_its_rejections_and_unknown_effects() {
    let mut rig = Rig::payments(|_| ());
    rig.pay(transfer(5.0, "operating/x")).passes();
    let waiting = rig.pay(transfer(40.0, "external/x"));
    rig.answer("reviewer", &waiting, |answer| answer.approved = false);
    rig.pin(rename_transfer);
    rig.wait("2d");
    rig.envelope(json!({"tool": "pay"}));
    let pay =
        |rig: &mut Rig, amount, to| rig.pay(with(transfer(amount, to), json!({"tool": "pay"})));
    pay(&mut rig, 5.0, "operating/x").is(Defer, &["EFFECT_UNKNOWN"]);
    pay(&mut rig, 41.0, "external/x").passes();
    let waiting = pay(&mut rig, 40.0, "external/x").is(Escalate, &["REJECTED"]);
    rig.approve(&waiting);
    let paid = pay(&mut rig, 40.0, "external/x").passes();
    rig.succeed(&paid, false);
    pay(&mut rig, 40.0, "external/x").passes();
}

#[test]
fn an_unknown_effect_outlasts_a_rename_in_steps_or_with_other_arguments() {
    fn read_also(rules: &mut Rules) {
        rename_transfer(rules);
        rules.actors.get_mut("payments-agent").unwrap().resources = None;
        rules.tools.get_mut("pay").unwrap().resources =
            from(json!(["/from", "/postings/0/currency"]));
    }
    fn add_copy(rules: &mut Rules) {
        rules.tools.insert(name("pay"), rules.tools["payments.transfer"].clone());
        rules.actors.get_mut("payments-agent").unwrap().tools.push(name("pay"));
    }
    fn rename_payee(rules: &mut Rules) {
        *rules = serde_json::from_str(&json!(rules).to_string().replace("to\"", "dest\"")).unwrap();
        rename_transfer(rules);
    }
    type Edits = &'static [fn(&mut Rules)];
    let ways: [(Edits, _); 3] =
        [(&[read_also], "to"), (&[add_copy, rename_transfer], "to"), (&[rename_payee], "dest")];
    for (edits, payee) in ways {
        let mut rig = Rig::payments(|_| ());
        rig.pay(transfer(5.0, "operating/x")).passes();
        edits.iter().for_each(|edit| rig.pin(edit));
        rig.wait("1h");
        for (amount, next) in [(5.0, Defer), (6.0, Act)] {
            let call = with(transfer(amount, "operating/x"), json!({"tool": "pay"})).to_string();
            rig.pay(
                serde_json::from_str(&call.replace("\"to\"", &format!("\"{payee}\""))).unwrap(),
            )
            .is(next, &[]);
        }
    }
}

#[test]
fn a_number_that_is_sent_as_text_can_defeat_and_not_support() {
    for (value, code) in [("0.50", "DEFEATED"), ("1.0", "UNKNOWN")] {
        let mut rig = Rig::k8s(|_| ());
        rig.observe(json!({"telemetry_completeness": value}));
        assert!(rig.decide(&restart()).receipt.has(code));
    }
}

#[test]
fn a_renamed_tool_keeps_its_refusals() {
    let mut rig = Rig::payments(|_| ());
    let call = transfer(5.0, "operating/x");
    let refused = rig.carrying(
        &call,
        "exact",
        Rig::verdict("exact", &call, laas_policy::VerifierVerdict::Fail),
    );
    rig.propose(&refused).is(Stop, &[]);
    rig.pin(rename_transfer);
    rig.pay(with(call, json!({"tool": "pay"}))).is(Stop, &["LAAS-OBL-IRR-001"]);
}

#[test]
fn a_pass_that_came_before_its_build_is_not_dated_again() {
    for revoked in [true, false] {
        let mut rig = Rig::k8s(|_| ());
        let (holder, mut early) = rig.evidence("incident_replay");
        (early.subject.digest, early.payload_digest) =
            (name("build-42"), laas_evidence::Digest::of("early"));
        let id = rig.submit(&holder, Record::Evidence(early.clone()), "1d").unwrap().id;
        match revoked {
            true => _ = rig.revoke(&holder, id).unwrap(),
            false => early.subject.digest = name("build-43"),
        }
        rig.observe(json!({"agent_build": early.subject.digest}));
        assert!(!rig.submit(&holder, Record::Evidence(early), "1d").unwrap().findings.is_empty());
        assert!(rig.argument("k8s-remediator").claims[0].evidence.is_empty());
    }
}

#[test]
fn a_defeater_holds_beside_a_foreign_fact_and_in_any_spelling() {
    let mut rig = Rig::k8s(|case| {
        case.claims[1].defeaters =
            from(json!([{"fact": "tool_schema", "op": "eq", "value": "frozen"}]))
    });
    let facts = json!({"tool_schema": "FROZEN", "budget_remaining": 1});
    let stored = rig.submit("observer", Record::Facts(from(facts)), "1d").unwrap();
    assert_eq!(stored.findings[0].target, "budget_remaining");
    assert!(rig.decide(&restart()).receipt.has("DEFEATED"));
}

#[test]
fn a_window_is_full_for_a_tool_that_it_did_not_count() {
    for (lacks_window, renamed) in [(true, false), (true, true), (false, false), (false, true)] {
        let mut rig = Rig::payments(|_| ());
        let counted = rig.rules.tools.clone();
        rig.pin(|rules| {
            let tool = rules.tools.get_mut("payments.transfer").unwrap();
            if lacks_window { tool.effect_class = None } else { tool.amount = None }
        });
        rig.pay(transfer(9000.0, "operating/x")).passes();
        rig.pin(|rules| {
            rules.tools = counted;
            if renamed {
                rename_transfer(rules)
            }
        });
        let tool = json!({"tool": if renamed { "pay" } else { "payments.transfer" }});
        rig.pay(with(transfer(5000.0, "operating/x"), tool.clone()))
            .is(Escalate, &["WINDOW_INCOMPLETE"]);
        rig.wait("1d");
        rig.pay(with(transfer(5001.0, "operating/x"), tool)).passes();
    }
}

#[test]
fn a_failure_counts_however_its_digest_is_spelt() {
    let digits = "2".repeat(64);
    let spellings = [digits.clone(), format!("SHA256:{digits}"), "2".repeat(12), "9".repeat(64)];
    for (digest, counts) in spellings.iter().zip([true, true, true, false]) {
        let mut rig = Rig::sensor(&[], |_| ());
        let (holder, mut evidence) = rig.evidence("hil");
        (evidence.result, evidence.subject.digest) = (TestResult::Fail, name(digest));
        evidence
            .deps
            .values_mut()
            .for_each(|dep| *dep = dep.to_string().to_uppercase().as_str().into());
        let stored = rig.submit(&holder, Record::Evidence(evidence), "1d").unwrap();
        assert_eq!(stored.findings.is_empty(), counts);
        assert_eq!(rig.decide(&release()).receipt.has("CONTRADICTED"), counts, "{digest}");
    }
}

#[test]
fn a_stacks_alarm_is_its_members_too() {
    let mut rig = Rig::screened(|_| ());
    let members = vec![verifier("judge").whole, verifier("b").whole];
    rig.qualify(laas_evidence::Verifier { members, ..verifier("stack") }, SCREEN, Some(3));
    let passed = rig.passed_by("judge", invoice());
    rig.propose(&passed).passes();
    for fact in ["stack.drift_alarm", "judge@1.0.0.drift_alarm"] {
        rig.observe(json!({fact: true}));
        rig.propose(&passed).is(Retry, &["DEFEATED judge"]);
        rig.observe(json!({fact: false}));
    }
}

#[test]
fn a_changed_verifier_counts_though_its_observers_clock_is_slow() {
    let mut rig = Rig::screened(|_| ());
    let slow = rig.seal("observer", Record::Facts(from(json!({"judge.code": "v2"}))), "1h");
    rig.observe(json!({"judge.code": "v1"}));
    rig.hand_in(&slow).unwrap();
    let passed = rig.passed_by("judge", invoice());
    rig.propose(&passed).is(Retry, &["REVALIDATION_REQUIRED judge"]);
    rig.observe(json!({"judge.code": "v1"}));
    rig.propose(&passed).passes();
}

#[test]
fn a_tool_keeps_its_past_when_its_old_name_goes_to_another() {
    fn add_copy(rules: &mut Rules) {
        let mut tool = rules.tools["payments.transfer"].clone();
        let window = rules.windows[tool.effect_class.as_ref().unwrap()].clone();
        tool.effect_class = Some(name("other"));
        rules.windows.insert(name("other"), window);
        rules.tools.insert(name("pay"), tool);
        rules.actors.get_mut("payments-agent").unwrap().tools.push(name("pay"));
    }
    fn reuse(rules: &mut Rules) {
        let tool = rules.tools.get_mut("payments.transfer").unwrap();
        let mut names = json!(tool.arguments);
        names.as_array_mut().unwrap().push(json!("iban"));
        tool.arguments = from(names);
    }
    fn both(rules: &mut Rules) {
        add_copy(rules);
        reuse(rules);
    }
    fn swap(rules: &mut Rules) {
        let [old, new] = ["payments.transfer", "pay"].map(|it| rules.tools[it].clone());
        rules.tools.extend([(name("pay"), old), (name("payments.transfer"), new)]);
    }
    type Edits = &'static [fn(&mut Rules)];
    let ways: [(Edits, bool); 5] = [
        (&[add_copy], false),
        (&[both], true),
        (&[add_copy, reuse], true),
        (&[reuse, add_copy, swap], true),
        (&[add_copy, swap], true),
    ];
    for (edits, is_kept) in ways {
        let mut rig = Rig::payments(|_| ());
        rig.pay(transfer(9000.0, "operating/x")).passes();
        edits.iter().for_each(|edit| rig.pin(edit));
        rig.wait("1h");
        let mut pay =
            |amount| rig.pay(with(transfer(amount, "operating/x"), json!({"tool": "pay"}))).receipt;
        assert_eq!(pay(2000.0).context.ct.number(), if is_kept { 3 } else { 1 });
        assert_eq!(pay(9000.0).has("EFFECT_UNKNOWN"), is_kept);
    }
}

#[test]
fn bad_news_is_found_by_its_values_whatever_new_rules_read() {
    fn read(rules: &mut Rules, payee: &str, reads_memo: bool) {
        rules.actors.get_mut("payments-agent").unwrap().resources = None;
        let tool = rules.tools.get_mut("payments.transfer").unwrap();
        *tool =
            serde_json::from_str(&json!(tool).to_string().replace("to\"", &format!("{payee}\"")))
                .unwrap();
        tool.arguments = from(json!(["amount", "from", payee, "postings", "memo"]));
        let resources = tool.resources.as_mut().unwrap();
        resources.retain(|it| it != "/memo");
        resources.extend(reads_memo.then(|| "/memo".to_owned()));
    }
    let call = |amount: f64, payee: &str, memo: &str| {
        let mut call = transfer(amount, if amount < 10.0 { "operating/x" } else { "external/x" });
        let arguments = call["arguments"].as_object_mut().unwrap();
        let to = arguments.remove("to").unwrap();
        arguments.extend([(payee.to_owned(), to), ("memo".to_owned(), json!(memo))]);
        call
    };
    for (read_memo, payee, memo) in
        [(true, "to", ""), (false, "payee", "rent"), (false, "payee", "other")]
    {
        let mut rig = Rig::payments(|rules| read(rules, "to", read_memo));
        rig.pay(call(5.0, "to", "rent")).passes();
        let waiting = rig.pay(call(40.0, "to", "rent"));
        rig.answer("reviewer", &waiting, |answer| answer.approved = false);
        rig.pin(|rules| read(rules, payee, !read_memo));
        if memo == "rent" {
            assert!(rig.pay(call(5.0, payee, memo)).receipt.has("EFFECT_UNKNOWN"));
        }
        rig.wait("1h");
        for (amount, code, holds) in [
            (5.0, "EFFECT_UNKNOWN", true),
            (6.0, "EFFECT_UNKNOWN", false),
            (40.0, "REJECTED", true),
            (41.0, "REJECTED", false),
        ] {
            assert_eq!(
                rig.pay(call(amount, payee, memo)).receipt.has(code),
                holds,
                "{amount} {memo}"
            );
        }
    }
}

#[test]
fn a_renamed_tool_does_not_leave_its_case_unnoticed() {
    let mut rig = Rig::k8s(|_| ());
    let old = name("k8s.restart_deployment");
    let tool = rig.rules.tools[&old].clone();
    let actor = rig.rules.cases[0].actor.clone();
    rig.pin(|rules| {
        rules.tools.insert(name("other"), tool.clone());
        rules.actors.get_mut(&actor).unwrap().tools.push(name("other"));
        rules.cases[0].tools.push(name("other"));
    });
    let mut rules = rig.rules.clone();
    assert_eq!(rules.frees(&rig.origin.snapshot().unwrap()), None);
    let tool = laas_gate::live::rules::Tool { arguments: from(json!(["any_other"])), ..tool };
    rules.tools.insert(name("restart"), tool);
    rules.actors.get_mut(&actor).unwrap().tools = vec![name("other"), name("restart")];
    rules.cases[0].tools.retain(|it| *it != old);
    assert_eq!(rules.frees(&rig.origin.snapshot().unwrap()), Some((actor, name("k8s-remediator"))));
}

#[test]
fn a_window_follows_a_successor_that_came_first_and_takes_more() {
    let mut rig = Rig::payments(|_| ());
    rig.pay(transfer(9000.0, "operating/x")).passes();
    rig.pin(|rules| {
        let mut tool = rules.tools["payments.transfer"].clone();
        rules.windows.insert(name("other"), rules.windows["payments"].clone());
        tool.effect_class = Some(name("other"));
        tool.arguments = from(json!(["from", "to", "amount", "postings", "iban"]));
        rules.tools.insert(name("pay"), tool);
        rules.actors.get_mut("payments-agent").unwrap().tools.push(name("pay"));
    });
    rig.pin(|rules| rules.actors.get_mut("payments-agent").unwrap().tools = vec![name("pay")]);
    let call = with(transfer(2000.0, "operating/x"), json!({"tool": "pay"}));
    assert_eq!(rig.pay(call).receipt.context.ct.number(), 3);
}

#[test]
fn bad_news_follows_a_tool_that_changes_as_its_name_goes_to_another() {
    let mut rig = Rig::payments(|_| ());
    rig.pay(transfer(5.0, "operating/x")).passes();
    rig.pin(|rules| {
        let mut tool = rules.tools["payments.transfer"].clone();
        tool.arguments = from(json!(["from", "to", "amount", "postings", "memo"]));
        rules.tools.insert(name("pay"), tool);
        rules
            .tools
            .insert(name("payments.transfer"), from(json!({"read_only": true, "resources": []})));
        rules.actors.get_mut("payments-agent").unwrap().tools.push(name("pay"));
    });
    for (amount, holds) in [(5.0, true), (6.0, false)] {
        let call = with(transfer(amount, "operating/x"), json!({"tool": "pay"}));
        assert_eq!(rig.pay(call).receipt.has("EFFECT_UNKNOWN"), holds);
    }
}

#[test]
fn a_promotion_is_not_for_another_tool_of_the_same_name() {
    let mut rig = Rig::k8s(|_| ());
    rig.decide(&restart()).passes();
    rig.pin(|rules| {
        let tool = rules.tools.get_mut("k8s.restart_deployment").unwrap();
        let mut names = json!(tool.arguments);
        names.as_array_mut().unwrap().push(json!("force"));
        tool.arguments = from(names);
    });
    assert!(rig.decide(&restart()).receipt.has("CASE_INACTIVE"));
}

#[test]
fn a_name_that_comes_back_takes_nothing_from_the_tool_or_case_that_had_it() {
    let mut rig = Rig::payments(|_| ());
    let tool = rig.rules.tools["payments.transfer"].clone();
    rig.pay(transfer(5.0, "operating/x")).passes();
    rig.pin(rename_transfer);
    rig.pin(|rules| {
        rules.tools.insert(name("payments.transfer"), tool);
        rules.actors.get_mut("payments-agent").unwrap().tools.push(name("payments.transfer"));
    });
    rig.pay(with(transfer(5.0, "operating/x"), json!({"tool": "pay"})))
        .is(Defer, &["EFFECT_UNKNOWN"]);

    let mut rig = Rig::k8s(|case| case.error_budget = from(json!({"allowed": 1, "window": "1d"})));
    let (case, dispatched) = (rig.rules.cases[0].clone(), rig.decide(&restart()).passes());
    rig.succeed(&dispatched, true);
    let cover = |rules: &mut Rules, id, tool| {
        rules.tools.insert(name(tool), rules.tools[&case.tools[0]].clone());
        rules.cases.push(laas_gate::live::rules::Case {
            id: name(id),
            tools: vec![name(tool)],
            ..case.clone()
        });
        rules.actors.get_mut(&case.actor).unwrap().tools =
            rules.cases.iter().flat_map(|it| it.tools.clone()).collect();
    };
    rig.pin(|rules| {
        rules.cases.clear();
        cover(rules, "renamed", "restart");
    });
    rig.pin(|rules| cover(rules, "k8s-remediator", "other"));
    rig.offer("incident_replay", |_| ());
    assert!(rig.promote("renamed", "sre-lead", |_| ()).unwrap_err().contains("budget_remaining"));
}

#[test]
fn a_tool_that_comes_back_after_its_name_was_reused_has_its_past() {
    let mut rig = Rig::payments(|_| ());
    let tool = rig.rules.tools["payments.transfer"].clone();
    rig.pay(transfer(5.0, "operating/x")).passes();
    let reader = from(json!({"read_only": true, "resources": []}));
    rig.pin(|rules| _ = rules.tools.insert(name("payments.transfer"), reader));
    rig.pin(|rules| {
        rules.tools.insert(name("pay"), tool);
        rules.actors.get_mut("payments-agent").unwrap().tools.push(name("pay"));
    });
    rig.pay(with(transfer(5.0, "operating/x"), json!({"tool": "pay"})))
        .is(Defer, &["EFFECT_UNKNOWN"]);
}

#[test]
fn a_renamed_property_makes_no_old_report_new() {
    let mut rig = Rig::k8s(|_| ());
    let (holder, mut report) = rig.evidence("incident_replay");
    report.payload_digest = laas_evidence::Digest::of("old");
    let mut before = report.clone();
    before.properties = from(json!(["other"]));
    rig.pin(|rules| {
        rules.sources.values_mut().for_each(|it| it.may_establish.extend([name("other")]))
    });
    rig.offer("incident_replay", |_| ());
    rig.promote("k8s-remediator", "sre-lead", |_| ()).unwrap();
    rig.submit(&holder, Record::Evidence(before), "1d").unwrap();
    let model = rig.rules.cases[0].pins["model"].clone();
    rig.observe(json!({"model": "other"}));
    rig.observe(json!({"model": model}));
    rig.submit(&holder, Record::Evidence(report), "1d").unwrap();
    assert!(
        rig.promote("k8s-remediator", "sre-lead", |_| ())
            .unwrap_err()
            .contains("after its demotion")
    );
}

#[test]
fn a_budget_follows_a_tool_that_is_renamed_into_a_case_of_its_own() {
    let mut rig = Rig::k8s(|case| case.error_budget = from(json!({"allowed": 1, "window": "1d"})));
    let (case, dispatched) = (rig.rules.cases[0].clone(), rig.decide(&restart()).passes());
    rig.succeed(&dispatched, true);
    rig.pin(|rules| {
        let tool = rules.tools[&case.tools[0]].clone();
        rules.tools.extend([(name("note"), tool.clone()), (name("send"), tool)]);
        rules.actors.get_mut(&case.actor).unwrap().tools = vec![name("note"), name("send")];
        rules.cases[0].tools = vec![name("note")];
        rules.cases.push(laas_gate::live::rules::Case {
            id: name("own"),
            tools: vec![name("send")],
            ..case.clone()
        });
    });
    rig.offer("incident_replay", |_| ());
    assert!(rig.promote("own", "sre-lead", |_| ()).unwrap_err().contains("budget_remaining"));
}
