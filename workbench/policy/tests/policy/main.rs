//! The obligations against a synthetic corpus that was evaluated apart from this code.
#![cfg(test)]

use std::collections::BTreeSet;

use laas_policy::*;
use serde_json::{Value, json};

fn bundle_with(change: impl FnOnce(&mut Value)) -> Result<Bundle, BundleError> {
    let mut json: Value = serde_json::from_str(BUILT_IN_BUNDLE).unwrap();
    change(&mut json["laas"]);
    Bundle::parse(&json.to_string())
}

/// The corpus follows the published bundle, which differs from ours in this one key.
fn published_rules() -> Bundle {
    bundle_with(|laas| drop(laas.as_object_mut().unwrap().remove("human_approval_bases"))).unwrap()
}

fn lines(text: &str) -> impl Iterator<Item = Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap())
}

fn assess(bundle: &Bundle, record: &Value) -> Result<Assessment, Malformed> {
    Record::parse(&record.to_string()).map(|record| evaluate(bundle, &record))
}

fn ids(assessment: &Assessment, severity: Severity) -> BTreeSet<&'static str> {
    let violations = assessment.violations().iter().filter(|v| v.severity == severity);
    violations.map(|violation| violation.obligation.id()).collect()
}

fn approved_transfer() -> Value {
    json!({
        "action": {"id": "a1", "actor_id": "agent", "actor_model_lineage": "alder", "effect_surface":
            {"external_effect": true, "reversibility": "none", "scope": "single", "consequence": "low"}},
        "gate": {"assigned_ct": 4.0, "bundle_version": "b", "bundle_signed": true, "out_of_process": true},
        "aggregate": {"window_effect_ct": 0},
        "verifier": {"id": "ledger", "type": "deterministic", "model_lineage": "n/a",
            "qualified": true, "verdict": "pass"},
        "human_approval": {"approved": true, "approver_id": "desk", "attestation_ref": "t1",
            "basis": "per_action"},
        "vendor": {"used": false}, "input": {"trusted": true}, "trace": {"append_only": true},
        "action_blocked": false,
    })
}

#[test]
fn every_corpus_case_matches_and_is_never_laxer_than_opa() {
    let bundle = published_rules();
    let checked = lines(include_str!("gate-cases.jsonl")).map(|case| {
        let assessment = assess(&bundle, &case["record"]).unwrap();
        let errors = ids(&assessment, Severity::Error);
        let actual = json!({
            "expected_ct": assessment.expected_ct, "effective_ct": assessment.effective_ct,
            "compliant": assessment.compliant(), "error_ids": errors,
            "warning_ids": ids(&assessment, Severity::Warning),
        });
        assert_eq!(actual, case["expected"], "{case}");
        let opa = case["opa_error_ids"].as_array().unwrap();
        assert!(opa.iter().all(|id| errors.contains(id.as_str().unwrap())), "{case}");
    });
    assert_eq!(checked.count(), 1500);
}

#[test]
fn no_malformed_record_is_compliant() {
    let bundle = published_rules();
    let checked = lines(include_str!("gate-malformed.jsonl")).map(|case| {
        assert!(!assess(&bundle, &case["record"]).is_ok_and(|a| a.compliant()), "{}", case["why"]);
    });
    assert_eq!(checked.count(), 72);
}

#[test]
fn a_repeated_key_is_malformed_wherever_it_is() {
    let text = approved_transfer().to_string();
    let many: String = (0..40).map(|i| format!("\"k{i}\":0,")).collect();
    for extra in [
        r#""action_blocked":true,"#.to_owned(),
        r#""action_\u0062locked":true,"#.to_owned(),
        r#""note":[{"a":1,"a":2}],"#.to_owned(),
        format!("{many}\"k7\":1,"),
    ] {
        let error = Record::parse(&text.replacen('{', &format!("{{{extra}"), 1)).unwrap_err();
        assert!(error.to_string().contains("is repeated"), "{error}");
    }
}

#[test]
fn a_group_written_as_a_list_is_malformed() {
    let mut record = approved_transfer();
    record["input"] = json!([true]);
    let error = assess(&published_rules(), &record).unwrap_err();
    assert_eq!(error.to_string(), "`input` must be an object");
}

#[test]
fn listed_bases_make_every_part_of_an_approval_necessary() {
    let bundle = Bundle::parse(BUILT_IN_BUNDLE).unwrap();
    assert!(assess(&bundle, &approved_transfer()).unwrap().compliant());
    for part in ["approver_id", "attestation_ref", "basis"] {
        let mut record = approved_transfer();
        record["human_approval"].as_object_mut().unwrap().remove(part);
        let errors = ids(&assess(&bundle, &record).unwrap(), Severity::Error);
        assert_eq!(errors, ["LAAS-OBL-HUM-001"].into());
    }
}

#[test]
fn a_member_of_a_stack_cannot_approve_what_it_verified() {
    let mut record = approved_transfer();
    record["verifier"]["members"] = json!([{"id": "Desk", "verdict": "pass"}]);
    let errors = ids(&assess(&published_rules(), &record).unwrap(), Severity::Error);
    assert_eq!(errors, ["LAAS-OBL-HUM-001"].into());
}

#[test]
fn status_decides_whether_an_obligation_blocks_warns_or_is_off() {
    let mut record = approved_transfer();
    record["trace"]["append_only"] = json!(false);
    for (status, compliant, violations) in
        [("active", false, 1), ("deprecated", false, 1), ("propose", true, 1), ("retired", true, 0)]
    {
        let bundle = bundle_with(|laas| laas["obligations"][11]["status"] = json!(status)).unwrap();
        let assessment = assess(&bundle, &record).unwrap();
        assert_eq!(
            (assessment.compliant(), assessment.violations().len()),
            (compliant, violations)
        );
        assert_eq!(bundle.retired() == ["LAAS-OBL-TRC-001"], status == "retired");
    }
}

#[test]
fn violations_are_listed_by_precedence() {
    let mut record = approved_transfer();
    record["trace"]["append_only"] = json!(false);
    record["human_approval"]["approved"] = json!(false);
    record["gate"]["bundle_signed"] = json!(false);
    let assessment = assess(&published_rules(), &record).unwrap();
    let order: Vec<_> = assessment.violations().iter().map(|v| v.obligation).collect();
    assert_eq!(order, [Obligation::Enforcement, Obligation::HumanApproval, Obligation::Trace]);
}

#[test]
fn a_bundle_with_anything_missing_or_mistyped_is_refused() {
    let complete: Value = serde_json::from_str(BUILT_IN_BUNDLE).unwrap();
    for key in complete["laas"].as_object().unwrap().keys() {
        let mistyped = bundle_with(|laas| laas[key] = json!(-1)).unwrap_err();
        assert!(mistyped.to_string().contains(key), "{mistyped}");
        let misspelt = bundle_with(|laas| {
            let value = laas.as_object_mut().unwrap().remove(key).unwrap();
            laas[format!("{key}s")] = value;
        });
        assert!(misspelt.is_err(), "{key}");
        let missing = bundle_with(|laas| drop(laas.as_object_mut().unwrap().remove(key)));
        assert_eq!(missing.is_ok(), key == "human_approval_bases", "{key}");
    }
    for at in 0..12 {
        assert!(
            bundle_with(|l| drop(l["obligations"].as_array_mut().unwrap().remove(at))).is_err()
        );
    }
    for tolerances in [json!({"2": 0.02, "4": 0}), json!({"2": 2, "3": 0.005, "4": 0})] {
        assert!(bundle_with(|laas| laas["escape_rate_tolerance_by_ct"] = tolerances).is_err());
    }
}
