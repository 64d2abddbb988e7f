//! The pure decision, with no server and no state on a disk. All data here is synthetic.
#![cfg(test)]

mod deciding;
mod identity;
mod values;

use laas_evidence::{Document, EvidenceKind, SecretKey};
use laas_gate::live::{Circumstances, Policy, Request, Rules};
use laas_gate::{Bundle, GateError, Snapshot, Timestamp};
use laas_registry::{Event, Publisher};
use serde_json::Value;

const RULES: &str = r#"
[actors.agent]
tools = ["read", "move"]
max_ct = 4
trusted_input = true

[tools.read]
read_only = true

[tools.move]
arguments = ["to", "amount", "legs", "memo"]
reversibility = "reversible"
scope = "single"
consequence = "low"
amount = "/amount"
legs = "/legs/*/amount"
resources = ["/legs/*/account"]
effect_class = "money"
raise = [{ argument = "/to", unless_in = ["own/*"], scope = "public" }]

[windows.money]
period = "1d"
thresholds = [{ total = 1000, ct = 3 }]
"#;

fn now() -> Timestamp {
    "2027-01-01T00:00:00Z".parse().unwrap()
}

fn policy() -> Policy {
    let (folder, key) = (tempfile::tempdir().unwrap(), SecretKey::generate().unwrap());
    let (registry, bundle) =
        (folder.path().join("registry"), Bundle::parse(laas_policy::BUILT_IN_BUNDLE).unwrap());
    let founder = Publisher::create(&registry, &key, "validator", &bundle, now()).unwrap();
    let trusted = founder.to_string().parse().unwrap();
    let rules = Rules::from_toml(RULES, |_| Err(GateError::NoRules)).unwrap();
    let document = Document::new(EvidenceKind::Rules, &rules);
    let pinned = Event::RulesPinned { rules: document.id(), file: None };
    let mut publisher = Publisher::open(&registry, &trusted, None).unwrap();
    publisher.append(pinned, &[document], None, &key, now()).unwrap();
    drop(publisher);
    Policy::new(&Snapshot::load(&registry, &trusted).unwrap()).unwrap()
}

fn request(tool: &str, arguments: Value) -> Request {
    let self_check = Some(laas_policy::VerifierVerdict::Pass);
    let circumstances = Circumstances { protected: true, self_check, ..Circumstances::default() };
    Request {
        actor: "agent".parse().unwrap(),
        tool: tool.parse().unwrap(),
        arguments,
        circumstances,
    }
}

/// A move whose legs go to `a`, `b`, `c` and so on.
fn moving(to: &str, amount: u32, legs: &[i32]) -> Request {
    let legs =
        legs.iter().zip('a'..).map(|(n, id)| serde_json::json!({"amount": n, "account": id}));
    request("move", serde_json::json!({"to": to, "amount": amount, "legs": Vec::from_iter(legs)}))
}
