//! Formats against values made by other implementations.
#![cfg(test)]

use laas_evidence::*;
use serde_json::json;

const HELLO: &str = "http://example.com/HelloWorld";

fn key() -> SecretKey {
    format!("ed25519-secret:{}", "07".repeat(32)).parse().unwrap()
}

/// Python's `cryptography` signed the encoding that the DSSE specification gives as its example.
#[test]
fn an_envelope_matches_an_independent_signer() {
    let expected = json!({
        "payloadType": HELLO,
        "payload": "aGVsbG8gd29ybGQ=",
        "signatures": [{
            "keyid": "ed25519:ea4a6c63e29c520abef5507b132ec5f9954776aebebe7b92421eea691446d22c",
            "sig": "x8C42/OkU4z37LDC5pamTcQZTQfPyTXZ3TA7/ZdCmyoiJJmF0LSYTZNSyG/fVxKWqjpw4Jevlqk8rCoETixLDA==",
        }],
    });
    let envelope = Envelope::seal(HELLO, b"hello world", &key()).unwrap();
    assert_eq!(json!(envelope), expected);
    assert_eq!(envelope.open(HELLO), Ok((b"hello world".to_vec(), key().public())));
}

#[test]
fn an_altered_envelope_does_not_open() {
    let other = json!(SecretKey::generate().unwrap().public());
    for (pointer, value, opened_as) in [
        ("/payload", json!("aGVsbG8gd29ybGU="), HELLO),
        ("/payloadType", json!("other"), "other"),
        ("/payloadType", json!(HELLO), "other"),
        ("/signatures", json!([]), HELLO),
        ("/signatures/0/sig", json!(""), HELLO),
        ("/signatures/0/keyid", other, HELLO),
    ] {
        let mut altered = json!(Envelope::seal(HELLO, b"hello world", &key()).unwrap());
        *altered.pointer_mut(pointer).unwrap() = value;
        let altered: Envelope = serde_json::from_value(altered).unwrap();
        assert!(altered.open(opened_as).is_err(), "{pointer}");
    }
}

#[test]
fn an_id_is_the_sha256_of_canonical_json() {
    let document = Document::new(EvidenceKind::Backtest, &json!({"b": 2.0, "a": 1e-7}));
    assert_eq!(document.bytes(), br#"{"a":1e-7,"b":2}"#);
    let id = "ev_backtest_95befd4d11b6b5b3754918feeb53f34780525371ec342501b3cc2d799f404da6";
    assert_eq!(document.id().to_string(), id);
    assert_eq!(id.parse::<EvidenceId>().unwrap(), document.id());
}

#[test]
fn a_private_key_given_as_a_trust_file_is_refused_and_not_repeated() {
    let error = key().reveal().parse::<TrustedKeys>().unwrap_err().to_string();
    assert!(error.starts_with("line 1") && !error.contains("0707"), "{error}");
}
