//! Synthetic rules, proposals and parties.

use std::path::Path;

use laas_evidence::{Actor, Component, Dependency, Digest, Name, Verifier};
use laas_gate::live::rules::Case;
use laas_gate::live::{Period, Rules};
use laas_policy::VerifierKind;
use serde_json::{Value, json};

pub fn name(text: &str) -> Name {
    text.parse().unwrap()
}

pub fn period(text: &str) -> Period {
    text.parse().unwrap()
}

pub fn dataset(path: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../datasets").join(path))
        .unwrap()
}

pub fn rules_of(folder: &str) -> Rules {
    let case = |file: &str| Case::from_toml(&dataset(&format!("{folder}/{file}")));
    Rules::from_toml(&dataset(&format!("{folder}/gate.toml")), case).unwrap()
}

pub fn from<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// `base` with these fields set.
pub fn with(mut base: Value, fields: Value) -> Value {
    base.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    base
}

pub fn restart() -> Value {
    serde_json::from_str(&dataset("k8s-remediator/restart.json")).unwrap()
}

pub fn sensor(tool: &str) -> Value {
    let digit = match tool {
        "pcb.fabricate" => "1",
        "firmware.release" => "2",
        _ => "3",
    };
    let arguments = json!({"to": "bench-1", "artifact": format!("sha256:{}", digit.repeat(64))});
    json!({"actor": "sensor-agent", "tool": tool, "arguments": arguments, "self_check": "pass"})
}

pub fn release() -> Value {
    sensor("firmware.release")
}

pub fn transfer(amount: f64, to: &str) -> Value {
    let postings =
        [-amount, amount].map(|leg| json!({"amount": leg.to_string(), "currency": "EUR"}));
    let arguments =
        json!({"from": "operating/main", "to": to, "amount": amount, "postings": postings});
    json!({"actor": "payments-agent", "tool": "payments.transfer", "arguments": arguments})
}

pub const SCREEN: &str = "payments.fraud-screen";

pub fn invoice() -> Value {
    let arguments = json!({"from": "operating/main", "invoice": "INV-7", "amount": 100});
    json!({"actor": "payments-agent", "tool": "payments.pay_invoice", "arguments": arguments})
}

/// A proposal with these arguments set.
pub fn given(mut proposal: Value, arguments: Value) -> Value {
    proposal["arguments"] = with(proposal["arguments"].take(), arguments);
    proposal
}

pub fn digest_of(proposal: &Value) -> Digest {
    Digest::of_json(
        &json!({"actor": proposal["actor"], "tool": proposal["tool"], "arguments": proposal["arguments"]}),
    )
}

pub fn payments_agent() -> Actor {
    Actor {
        id: name("payments-agent"),
        lineage: name("alder"),
        depends_on: [("model".into(), Dependency::Value("alder-3".into()))].into(),
    }
}

pub fn verifier(id: &str) -> Verifier {
    let (kind, lineage) = if id == "exact" {
        (VerifierKind::Deterministic, "n/a")
    } else {
        (VerifierKind::Model, "birch")
    };
    let depends_on = [("code".into(), Dependency::Value("v1".into()))].into();
    Verifier {
        whole: Component { id: name(id), kind, lineage: name(lineage), depends_on },
        version: "1.0.0".parse().unwrap(),
        members: Vec::new(),
    }
}
