//! Evidence is about the thing acted on.

use laas_evidence::Role;
use laas_gate::live::Next::*;
use laas_gate::live::{ExceptionKind, Record};
use serde_json::json;

use crate::rig::*;

#[test]
fn only_the_artifact_that_was_tested_is_released() {
    let mut rig = Rig::sensor(&[], |rules| rules.retry_budget = 100);
    rig.except(ExceptionKind::Waiver, "hil", |_| ());
    for other in [json!("sha256:eeee"), json!(null), json!([release()["arguments"]["artifact"]])] {
        rig.decide(&given(release(), json!({"artifact": other})))
            .is(Retry, &["SUBJECT_MISMATCH hil"]);
    }
    assert!(rig.decide(&release()).passes().dispatch);
}

#[test]
fn a_qualification_covers_only_its_scope() {
    let mut rig = Rig::payments(|rules| {
        rules.tools.get_mut("payments.pay_invoice").unwrap().arguments = from(json!("any"));
    });
    rig.qualify_where(verifier("judge"), SCREEN, Some(3), json!({"channel": ["domestic"]}));
    let through = |rig: &mut Rig, channel| {
        let passed = rig.passed_by("judge", given(invoice(), json!({"channel": channel})));
        rig.propose(&passed)
    };
    through(&mut rig, json!("domestic")).is(Retry, &["LAAS-OBL-VQ-001"]);
    assert!(rig.policy().obstacles(rig.now())[0].why.contains("`attributes` lack `channel`"));
    rig.pin(|rules| {
        rules.tools.get_mut("payments.pay_invoice").unwrap().attributes =
            from(json!({"channel": "/channel"}));
    });
    for outside in
        [json!("cross-border"), json!(null), json!(""), json!(["domestic", "cross-border"])]
    {
        through(&mut rig, outside).is(Retry, &["LAAS-OBL-VQ-001"]);
    }
    through(&mut rig, json!("domestic")).passes();
}

#[test]
fn a_class_that_has_had_an_exact_verifier_takes_no_model() {
    let mut rig = Rig::screened(|_| ());
    let passed = rig.passed_by("judge", invoice());
    rig.propose(&passed).passes();
    rig.qualify(verifier("exact"), SCREEN, Some(4));
    rig.revoke_verifier("exact");
    rig.propose(&passed).is(Retry, &["LAAS-OBL-VQ-001"]);
}

#[test]
fn a_fact_belongs_to_its_named_observers_or_else_its_first() {
    let mut rig = Rig::k8s(|_| ());
    rig.add_key("other", &[Role::Observer], None);
    let state = |rig: &mut Rig, observer| {
        rig.submit(observer, Record::Facts(from(json!({"pdb_min_available": 3}))), "1h").is_ok()
    };
    assert_eq!(["other", "observer"].map(|observer| state(&mut rig, observer)), [false, true]);
    rig.pin(|rules| rules.observers = from(json!({"other": ["pdb_*"]})));
    assert_eq!(["other", "observer"].map(|observer| state(&mut rig, observer)), [true, false]);
}

#[test]
fn a_wildcard_matches_one_name_and_no_way_out_of_it() {
    let mut rig = Rig::k8s(|case| {
        case.resources = from(json!(["*@corp.test", "https://*.corp.test/*", "/docs/* *"]))
    });
    rig.restarts = false;
    for (name, next) in [
        ("ann.o'neil+x@corp.test", Act),
        ("https://eu.wiki.corp.test/a/b", Act),
        ("ann@corp.test.evil.test", Stop),
        ("x@evil.test,ann@corp.test", Stop),
        ("x@evil.test\nann@corp.test", Stop),
        ("x%evil.test@corp.test", Stop),
        ("https://evil.test/.corp.test/", Stop),
        ("https://evil.test#.corp.test/", Stop),
        ("https://wiki.corp.test/%2E%2E/x", Stop),
        ("https://wiki.corp.test/a?b=1&c=é", Act),
        ("https://wiki.corp.test/a https:evil.test", Stop),
        ("https://wiki.corp.test/a+https://evil.test", Stop),
        ("https://wiki.corp.test/$(x)", Stop),
        ("https://wiki.corp.test/．．/x", Stop),
        ("https://wiki.corp.test/a，b", Stop),
        ("/docs/a/My File.txt", Act),
        ("/docs/a && b", Stop),
        ("https://wiki.corp.test/%252E%252E/x", Stop),
        ("https://wiki.corp.test/.\u{200b}./x", Stop),
    ] {
        assert_eq!(
            rig.propose(&given(restart(), json!({"namespace": name}))).receipt.next,
            next,
            "{name}"
        );
    }
}
