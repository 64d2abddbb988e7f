//! The text that small values are stored as.

use laas_gate::live::{Amount, ApprovalBasis, Code};
use laas_policy::Obligation;
use serde_json::json;

#[test]
fn codes_and_bases_are_stored_as_their_released_text() {
    let codes = [Code::ApprovalRequired, Code::Obligation(Obligation::Residual), Code::Latched];
    let stored = json!(["APPROVAL_REQUIRED", "LAAS-OBL-RES-001", "LATCHED"]);
    assert_eq!(json!(codes), stored);
    assert_eq!(serde_json::from_value::<[Code; 3]>(stored).unwrap(), codes);
    assert!(codes.is_sorted() && "rejected".parse::<Code>().is_err());
    let bases = [ApprovalBasis::PerAction, ApprovalBasis::StandingEnvelope];
    assert_eq!(json!(bases), json!(["per_action", "standing_envelope"]));
}

#[test]
fn amounts_add_exactly_and_round_up() {
    let amount = |text: &str| text.parse::<Amount>().unwrap();
    assert_eq!([amount("0.1"); 10].into_iter().fold(Amount(0), Amount::plus), Amount::ONE);
    assert_eq!(amount("0.0000001"), amount("0.000001"));
    for text in ["-1", "1e3", "", ".5", "1,000"] {
        assert!(text.parse::<Amount>().is_err(), "{text}");
    }
}
