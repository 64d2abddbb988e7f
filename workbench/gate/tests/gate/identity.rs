//! When two calls are the same call, and when they do the same.

use std::collections::HashSet;

use serde_json::json;

use crate::{moving, policy, request};

#[test]
fn a_respelt_call_keeps_its_key_and_not_its_digest() {
    let identity = |arguments| request("read", arguments).identity();
    let plain = identity(json!({"n": 40, "path": "a/b"}));
    let respelt = identity(json!({"path": [" A/./b"], "n": "040.0", "note": ""}));
    assert!(plain.call == respelt.call && plain.digest != respelt.digest);
    assert_ne!(plain.call, identity(json!({"n": 41, "path": "a/b"})).call);
}

#[test]
fn typesetting_exponents_and_the_order_of_a_list_make_no_other_call() {
    let call = |value| request("read", json!({"it": value})).identity().call;
    for (ours, theirs) in [
        (json!("ａｂ－１"), json!("AB\u{2011}1")),
        (json!("4e3"), json!(4000)),
        (json!("-25E-3"), json!("-.025")),
        (json!(["a", "b"]), json!(["b", "a"])),
    ] {
        assert_eq!(call(ours), call(theirs));
    }
    assert_ne!(call(json!("4e3")), call(json!(400)));
}

#[test]
fn calls_do_the_same_if_they_share_an_amount_and_an_account() {
    let policy = policy();
    let effects = |amount, legs: &[i32]| {
        moving("own/x", amount, legs).action(&policy).effects().collect::<HashSet<_>>()
    };
    let plain = effects(40, &[40, -40]);
    for same in
        [effects(41, &[40, -40, 1, -1]), effects(40, &[39, -39]), effects(50, &[20, 20, -40])]
    {
        assert!(!plain.is_disjoint(&same));
    }
    assert!(plain.is_disjoint(&effects(41, &[41, -41])));
}

#[test]
fn a_journal_of_hundreds_of_legs_is_within_the_limit() {
    let (policy, legs) = (policy(), Vec::from_iter(1..=300));
    assert_eq!(moving("own/x", 45_150, &legs).action(&policy).ambiguity, None);
    assert!(moving("own/x", 1025, &[1; 1025]).action(&policy).ambiguity.is_some());
}
