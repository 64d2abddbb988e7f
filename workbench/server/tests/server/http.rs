//! Who may call what, bad requests, and a registry that changes under a running server.

use std::fs;

use laas_gate::live::Next::*;
use laas_server::GateState;
use serde_json::{Value, json};

use crate::rig::*;

fn running() -> (Rig, Value) {
    let mut rig = Rig::payments(|_| ());
    rig.restarts = false;
    let proposal = rig.passed_by("exact", transfer(20_000.0, "operating/x"));
    rig.propose(&proposal).passes();
    (rig, proposal)
}

#[test]
fn every_call_takes_only_the_roles_that_its_document_names() {
    let (mut rig, _) = running();
    let (url, document) = (rig.url(), rig.get("/openapi.json"));
    let mut open = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        let (method, operation) = methods.as_object().unwrap().iter().next().unwrap();
        let status = |token: &str| {
            send(&format!("{url}{path}"), token, (method == "post").then_some("{}")).0
        };
        let Some(roles) = operation["security"][0]["token"].as_array() else {
            open.push(path.as_str());
            continue;
        };
        assert_eq!(["", "laas_00", &rig.tokens["proxy"][..60]].map(status), [401; 3], "{path}");
        for (role, token) in &rig.tokens {
            assert_eq!(status(token) == 403, !roles.contains(&json!(role)), "{role} at {path}");
        }
        assert_eq!(roles.contains(&json!("actor")), path == "/v1/propose");
    }
    assert_eq!(open, ["/health", "/live", "/openapi.json"]);
}

#[test]
fn an_actor_proposes_only_as_itself_and_states_nothing_that_raises_it() {
    let (mut rig, proposal) = running();
    let digest = laas_evidence::Digest::of("");
    for field in [
        json!({"actor": "other"}),
        json!({"input_trusted": true}),
        json!({"session": "fresh"}),
        json!({"principal": "other"}),
        json!({"component": "eligible"}),
        json!({"input": digest}),
        json!({"actor_fingerprint": digest}),
        json!({"new_task": true}),
    ] {
        assert_eq!(
            rig.call("actor", "/v1/propose", Some(&with(proposal.clone(), field.clone()))).0,
            403,
            "{field}"
        );
    }
    let (status, answer) =
        rig.call("actor", "/v1/propose", Some(&with(proposal.clone(), json!({"actor": null}))));
    assert_eq!(
        (status, &answer["status"], &answer["dispatch"]),
        (200, &json!("PASS"), &json!(false))
    );
    let other = with(proposal, json!({"actor": "other", "task": answer["context"]["task"]}));
    assert_eq!(rig.call("proxy", "/v1/propose", Some(&other)).0, 404);
}

#[test]
fn a_token_ends_at_once_when_it_is_revoked_or_expires() {
    let (mut rig, proposal) = running();
    rig.open().transact(|state| state.revoke_tokens(name("proxy"))).unwrap();
    assert_eq!(rig.call("proxy", "/v1/decide", Some(&proposal)).0, 401);
    rig.wait("36500d");
    assert_eq!(rig.call("operator", "/v1/queue", None).0, 401);
}

#[test]
fn a_body_that_cannot_be_read_is_a_block() {
    let (mut rig, proposal) = running();
    let (url, sound) = (rig.url() + "/v1/decide", proposal.to_string());
    let forged = sound.replace("\"payload\":\"ey", "\"payload\":\"ez");
    let deep = sound.replace("20000.0", &format!("{}{}", "[".repeat(200), "]".repeat(200)));
    let repeated = sound.replace("\"amount\"", "\"amount\":1,\"amount\"");
    let embedded = sound.replace("20000.0", r#"{"$serde_json::private::RawValue":"1"}"#);
    let claims = with(proposal, json!({"verifier": {"verdict": "pass"}})).to_string();
    for body in ["", "[]", "null", &sound[..40], &forged, &deep, &repeated, &embedded, &claims] {
        let (status, answer) = send(&url, &rig.tokens["proxy"], Some(body));
        assert!(
            status == 400 && answer.contains(r#""dispatch":false,"outcome":"block""#),
            "{status} {answer}"
        );
    }
    assert_eq!(send(&url, &rig.tokens["proxy"], Some(&" ".repeat((1 << 20) + 1))).0, 413);
}

#[test]
fn a_revocation_applies_to_the_next_decision_and_a_rollback_blocks_everything() {
    let (mut rig, proposal) = running();
    let log = rig.origin.registry.join("log.txt");
    let before = fs::read(&log).unwrap();
    rig.revoke_verifier("exact");
    rig.propose(&proposal).is(Retry, &["LAAS-OBL-VQ-001"]);

    let last = rig.origin.registry.join(format!("events/{:06}.json", rig.policy().size()));
    let (after, event) = (fs::read(&log).unwrap(), fs::read(&last).unwrap());
    fs::remove_file(&last).and_then(|()| fs::write(&log, before)).unwrap();
    rig.origin.snapshot().unwrap();
    let (status, answer) = rig.call("proxy", "/v1/decide", Some(&proposal));
    assert!(status == 503 && answer["error"].as_str().unwrap().contains("rolled back"), "{answer}");
    assert_eq!(rig.call("monitor", "/health", None).0, 503);
    assert!(GateState::open(rig.options()).is_err());

    fs::write(&last, event).and_then(|()| fs::write(&log, after)).unwrap();
    rig.propose(&proposal).is(Retry, &[]);
    assert_eq!(rig.call("monitor", "/health", None).0, 200);
}

#[test]
fn a_gate_whose_key_is_revoked_blocks_everything() {
    let (mut rig, proposal) = running();
    rig.verifies = false;
    rig.revoke_key("gate", false);
    assert_eq!(rig.call("proxy", "/v1/decide", Some(&proposal)).0, 503);
}

#[test]
fn a_write_that_fails_blocks_and_leaves_nothing_behind() {
    on_sqlite();
    let (mut rig, waiting) = crate::approvals::supervised(|_| ());
    rig.restarts = false;
    rig.approve(&waiting);
    let store = rusqlite::Connection::open(rig.state().join("gate.sqlite")).unwrap();
    // The last write of a transaction, by which time the approval is spent in memory.
    store.execute_batch("CREATE TRIGGER full BEFORE INSERT ON strata BEGIN SELECT RAISE(ABORT, 'disk full'); END").unwrap();
    assert_eq!(rig.call("proxy", "/v1/decide", Some(&restart())).0, 503);
    assert_eq!(rig.call("monitor", "/health", None).0, 503);
    store.execute_batch("DROP TRIGGER full").unwrap();
    assert!(rig.decide(&restart()).dispatch);
}
