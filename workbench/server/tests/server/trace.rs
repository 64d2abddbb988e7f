//! The trace shows any change, keeps nothing personal for ever, and can be attested offline.

use std::fs;

use jiff::Timestamp;
use laas_evidence::{Envelope, Role, TrustedKeys, canonical_json};
use laas_policy::Obligation;
use laas_server::attest::{Attestation, Coverage, Scope};
use laas_server::trace::{Signers, Trace};
use serde_json::{Value, json};

use crate::rig::*;

/// 30 reads, 8 transfers at CT3 and 4 blocked actions, under several anchors.
fn busy_day() -> Rig {
    let mut rig = Rig::payments(|_| ());
    rig.restarts = false;
    for at in 0..42 {
        let proposal = match at % 21 {
            0..15 => {
                json!({"actor": "payments-agent", "tool": "ledger.read", "arguments": {"SECRET-IBAN-NAME": "SECRET-IBAN"}})
            }
            15..19 => {
                rig.passed_by("exact", transfer(10_000.0 + f64::from(at), "operating/SECRET-PAYEE"))
            }
            _ => json!({"actor": "SECRET-AGENT", "tool": "SECRET-TOOL"}),
        };
        rig.decide(&with(proposal, json!({"principal": "SECRET-CUSTOMER", "session": "SECRET-SESSION", "reference": "SECRET-ORDER"})));
        rig.wait("10s");
    }
    rig.stop();
    rig
}

fn sql(rig: &Rig) -> rusqlite::Connection {
    rusqlite::Connection::open(rig.state().join("gate.sqlite")).unwrap()
}

#[test]
fn every_kind_of_tampering_is_caught() {
    on_sqlite();
    let rig = busy_day();
    let kept = rig.trace().anchors().unwrap();
    let found = rig.trace().verify(&rig.origin, &kept, rig.now()).unwrap();
    assert_eq!((found.decisions, found.replayed, found.chains, found.unanchored), (42, 42, 3, 0));
    assert!(found.anchors > 5);

    let cut_short = "DELETE FROM anchors WHERE number > 1; DELETE FROM trace WHERE sequence > (SELECT last FROM anchors);
        DELETE FROM heads; INSERT INTO heads SELECT '', hash FROM trace ORDER BY sequence DESC LIMIT 1";
    for (edit, fault) in [
        ("UPDATE trace SET entry = replace(entry, 'BLOCKED', 'PASS')", "has been changed"),
        ("UPDATE trace SET is_change = 0", "has been changed"),
        ("UPDATE trace SET stratum = 0 WHERE stratum = 5", "has been changed"),
        ("DELETE FROM trace WHERE sequence = 20", "entry 20 is missing"),
        ("DELETE FROM trace WHERE sequence > 40", "missing after entry 40"),
        ("DELETE FROM payloads WHERE sequence = 20", "lost its payload"),
        (
            "UPDATE payloads SET payload = replace(payload, '10015', '15')",
            "payload that has been changed",
        ),
        ("DELETE FROM anchors WHERE number = 2", "does not follow"),
        (
            "UPDATE anchors SET envelope = replace(envelope, '\"payload\":\"ey', '\"payload\":\"ez')",
            "unsound",
        ),
        (cut_short, "cut short or rewritten"),
    ] {
        let copy = tempfile::TempDir::new().unwrap();
        let file = copy.path().join("gate.sqlite");
        sql(&rig).execute("VACUUM INTO ?", [file.to_str()]).unwrap();
        let store = rusqlite::Connection::open(file).unwrap();
        store
            .execute_batch(&format!("DROP TRIGGER no_edits; DROP TRIGGER no_removals; {edit}"))
            .unwrap();
        let outside = if edit == cut_short { &kept[..] } else { &[] };
        let said = Trace::open(&copy.path().to_owned().into())
            .unwrap()
            .verify(&rig.origin, outside, rig.now())
            .unwrap_err()
            .to_string();
        assert!(said.contains(fault), "{edit}: {said}");
    }
    assert!(sql(&rig).execute("DELETE FROM trace", ()).is_err());
}

#[test]
fn a_decision_that_the_state_does_not_support_fails_its_replay() {
    on_sqlite();
    let mut rig = Rig::k8s(|_| ());
    rig.verifies = false;
    rig.stop();
    let fact = rig.seal(
        "observer",
        laas_gate::live::Record::Facts(from(json!({"pdb_min_available": 0}))),
        "1h",
    );
    rig.hand_in(&fact).unwrap();
    rig.stop();
    // Hide the fact and its demotion from the gate for one decision.
    let hide = |rig: &Rig, hidden: u8| {
        sql(rig).execute_batch(&format!("DROP TRIGGER IF EXISTS no_edits; UPDATE trace SET is_change = {} WHERE sequence IN (8, 9)", 1 - hidden))
    };
    hide(&rig, 1).unwrap();
    assert!(rig.decide(&restart()).dispatch);
    rig.stop();
    hide(&rig, 0).unwrap();
    assert!(
        rig.trace()
            .verify(&rig.origin, &[], rig.now())
            .unwrap_err()
            .to_string()
            .contains("does not replay")
    );
}

#[test]
fn personal_fields_are_tokens_and_payloads_go_by_tier() {
    on_sqlite();
    let mut rig = busy_day();
    let holds = |rig: &Rig, text: &str| {
        let files =
            fs::read_dir(rig.state()).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap());
        files.into_iter().any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    };
    for secret in [
        "SECRET-IBAN",
        "SECRET-PAYEE",
        "SECRET-CUSTOMER",
        "SECRET-SESSION",
        "SECRET-ORDER",
        &rig.tokens["proxy"],
    ] {
        assert!(!holds(&rig, secret), "{secret}");
    }
    assert!(holds(&rig, "\"/amount\":10015") && holds(&rig, "SECRET-TOOL"));
    for (wait, kept) in [("29d", 42), ("1d", 12), ("1066d", 4), ("1461d", 0)] {
        rig.wait(wait);
        rig.service().unwrap();
        let found = rig.trace().verify(&rig.origin, &[], rig.now()).unwrap();
        assert_eq!((found.decisions, found.replayed), (42, kept));
    }
    assert!(!holds(&rig, "10015.0") && !holds(&rig, "SECRET"));
}

#[test]
fn an_entry_has_every_field_of_the_standard() {
    let fields = "obligation_id obligation_version action_ref effect_surface_hash gate_derived_ct effective_ct self_reported_ct
        trigger_matched verifier_id verifier_type verifier_independent independence_basis verifier_qualified
        verifier_qualification_ref verifier_error_correlation verifier_input_hash verdict residual_error_bound residual_tolerance
        evidence_refs escalation escalation_approved action_blocked actor_id policy_bundle_version bundle_signed
        gate_out_of_process aggregate_window_ct input_trusted timestamp actor_chain_prev_hash merkle_anchor";
    let mut entries = Vec::<Value>::new();
    busy_day()
        .trace()
        .decisions(|_, _, _, text| {
            entries.push(serde_json::from_str(text)?);
            Ok::<_, laas_server::Error>(())
        })
        .unwrap();
    assert!(fields.split_whitespace().all(|field| entries[0].get(field).is_some()));
    assert!(entries.iter().all(|entry| entry["action_blocked"] == entry["escalation"].is_object()));
    assert_eq!(
        (&entries[15]["verifier_type"], &entries[19]["verdict"]),
        (&json!("deterministic"), &json!("abstain"))
    );
}

fn attest(rig: &Rig, period: std::ops::Range<Timestamp>) -> Attestation {
    rig.trace()
        .attest(
            &Scope { period, seed: Some("seed".into()), last_anchor: None, size: 5 },
            rig.policy().bundle(),
            &rig.keys["gate"],
        )
        .unwrap()
}

fn trusting(rig: &Rig) -> TrustedKeys {
    format!("{} gate g\n{} auditor a", rig.keys["gate"].public(), rig.keys["auditor"].public())
        .parse()
        .unwrap()
}

#[test]
fn an_attestation_favours_high_tiers_and_is_countersigned_offline() {
    let rig = busy_day();
    let (mut attestation, trusted) = (attest(&rig, Timestamp::MIN..Timestamp::MAX), trusting(&rig));
    let signers = Signers { trusted: &trusted, ledger: None };
    let found = attestation.verify(&signers, &rig.trace().anchors().unwrap()).unwrap();
    assert_eq!(
        (found.summary.decisions, found.sampled[5], found.auditors.len()),
        ([30, 0, 0, 8, 0, 4], 4, 0)
    );
    assert!((1..=2).contains(&found.sampled[0]) && (5..=6).contains(&found.sampled[3]));
    assert_eq!(
        found.summary.obligations[Obligation::Vendor.id()],
        Coverage::NotApplicable("no tool used a vendor".into())
    );
    assert!(matches!(found.summary.obligations[Obligation::Independence.id()], Coverage::Entry(_)));

    let kept = rig.trace().anchors().unwrap();
    for other in ["gate", "reviewer"] {
        assert!(
            attestation
                .clone()
                .countersign(&signers, &kept, Some("seed"), &rig.keys[other])
                .is_err()
        );
    }
    assert_eq!(
        attestation
            .countersign(&signers, &kept, Some("seed"), &rig.keys["auditor"])
            .unwrap()
            .auditors
            .len(),
        1
    );
    let mut later = attest(&rig, period("2m").before(rig.now())..Timestamp::MAX);
    assert!(later.verify(&signers, &[]).unwrap().summary.decisions[0] < 30);
    assert!(
        later
            .verify(&signers, &attestation.anchors[..1])
            .unwrap_err()
            .to_string()
            .contains("none of the anchors")
    );
    later.countersignatures = attestation.countersignatures;
    assert!(later.verify(&signers, &[]).unwrap_err().to_string().contains("another sample"));
    assert!(later.verify(&Signers { trusted: &rig.origin.trusted, ledger: None }, &[]).is_err());
    assert!(signers.keys(Role::Auditor).eq([rig.keys["auditor"].public()]));
}

#[test]
fn a_gate_cannot_leave_out_a_blocked_outcome_even_by_signing_again() {
    let rig = busy_day();
    let (whole, trusted) = (attest(&rig, Timestamp::MIN..Timestamp::MAX), trusting(&rig));
    let signers = Signers { trusted: &trusted, ledger: None };
    let fault = |edit: &dyn Fn(&mut Attestation)| {
        let mut altered = whole.clone();
        edit(&mut altered);
        let mut summary = whole.verify(&signers, &[]).unwrap().summary;
        let mut tree = ct_merkle::mem_backed_tree::MemoryBackedTree::<sha2::Sha256, _>::new();
        altered
            .sample
            .iter()
            .for_each(|sampled| tree.push(laas_evidence::Digest::of(&sampled.entry).bytes()));
        summary.root = <[u8; 32]>::from(*tree.root().as_bytes()).into();
        altered.summary = Envelope::seal(
            "application/vnd.laas.attestation.v1+json",
            &canonical_json(&summary),
            &rig.keys["gate"],
        )
        .unwrap();
        altered.verify(&signers, &[]).err().map(|fault| fault.to_string()).unwrap_or_default()
    };
    let last =
        |of: &str| whole.sample.iter().rposition(|sampled| sampled.entry.contains(of)).unwrap();
    assert_eq!(fault(&|_| ()), "");
    assert!(
        fault(&|a| _ = a.sample.remove(last("BLOCKED")))
            .contains("a blocked outcome is missing: number 4")
    );
    assert!(
        fault(&|a| _ = a.sample.remove(last("exact")))
            .contains("a sampled CT3 decision is missing")
    );
    assert!(
        fault(&|a| a.sample[0].entry = a.sample[0].entry.replace("PASS", "WAIVED"))
            .contains("not one that was anchored")
    );
    assert!(fault(&|a| _ = a.anchors.remove(2)).contains("does not follow"));
    assert!(fault(&|a| _ = a.anchors.pop()).contains("not those of the summary's period"));
}

#[test]
fn a_sample_counts_only_on_a_seed_that_its_auditor_chose_after_the_period() {
    let rig = busy_day();
    let (trusted, kept) = (trusting(&rig), rig.trace().anchors().unwrap());
    let (signers, auditor) = (Signers { trusted: &trusted, ledger: None }, &rig.keys["auditor"]);
    let draw = |seed: Option<String>| {
        let scope =
            Scope { period: Timestamp::MIN..Timestamp::MAX, seed, last_anchor: None, size: 5 };
        rig.trace().attest(&scope, rig.policy().bundle(), &rig.keys["gate"]).unwrap()
    };
    let whole = draw(None).countersign(&signers, &[], None, auditor).unwrap();
    assert_eq!(whole.sampled, [30, 0, 0, 8, 0, 4]);

    let (seed, last_anchor) = (Some("mine".into()), Some(kept[1].clone()));
    let scope = Scope { period: Timestamp::MIN..Timestamp::MAX, seed, last_anchor, size: 5 };
    let mut early = rig.trace().attest(&scope, rig.policy().bundle(), &rig.keys["gate"]).unwrap();
    early.countersign(&signers, &kept[..2], Some("mine"), auditor).unwrap();

    let gates_own = whole.summary.last_anchor.to_string();
    for (drawn_by, given, held, fault) in [
        ("ground", None, &kept[..], "a seed that you chose"),
        ("ground", Some("mine"), &kept[..], "a seed that you chose"),
        (&gates_own, Some(gates_own.as_str()), &kept[..], "a seed that you chose"),
        ("mine", Some("mine"), &kept[..2], "could have shaped it"),
    ] {
        let refused = draw(Some(drawn_by.into())).countersign(&signers, held, given, auditor);
        assert!(refused.unwrap_err().to_string().contains(fault), "{drawn_by}");
    }
}

/// The standard's predicate: where an obligation applied and the action went ahead, it was met.
#[test]
fn the_predicate_holds_on_the_trace_and_not_vacuously() {
    let mut rig = Rig::screened(|rules| {
        let vendor = json!({"attribution": "a bank", "scope_limited": true});
        rules.tools.get_mut("payments.transfer").unwrap().vendor = from(vendor);
    });
    let large = rig.passed_by("exact", transfer(250_000.0, "external/x"));
    let waiting = rig.decide(&large);
    let approval = rig.approve(&waiting);
    rig.decide(&large).passes();
    let screened = rig.passed_by("judge", with(invoice(), json!({"principal": "p"})));
    rig.decide(&screened).passes();

    let mut entries = Vec::<Value>::new();
    let read = rig.trace().decisions(|_, _, _, text| {
        entries.push(serde_json::from_str(text)?);
        Ok::<_, laas_server::Error>(())
    });
    let ids = |names: &str| {
        json!(Vec::from_iter(names.split_whitespace().map(|n| format!("LAAS-OBL-{n}-001"))))
    };
    let [held, paid, screened] = read.map(|()| &entries[..]).unwrap() else { panic!() };
    assert!(entries.iter().all(|entry| entry["trigger_matched"] == true));
    assert_eq!((&held["violations"], &held["action_blocked"]), (&ids("HUM"), &json!(true)));
    // The order is that of the precedences in `bundle/data.json`.
    assert_eq!(paid["obligations"], ids("TIER ENF HUM AGG IRR IND VQ RES VEN TRC"));
    assert_eq!((&paid["obligation_id"], &paid["violations"]), (&ids("HUM")[0], &ids("")));
    assert_eq!(
        (&paid["vendor"]["attribution"], &paid["grants"][1]),
        (&json!("a bank"), &json!(approval))
    );
    for (entry, basis) in [(paid, "deterministic"), (screened, "distinct_lineage_low_correlation")]
    {
        let fields = ["verdict", "verifier_independent", "independence_basis", "verifier_version"];
        assert_eq!(json!(fields.map(|field| &entry[field])), json!(["pass", true, basis, "1.0.0"]));
    }
}

#[test]
fn the_values_that_are_kept_of_a_call_cannot_be_guessed_without_the_gates_secret() {
    on_sqlite();
    let [first, second] = [(); 2].map(|()| {
        let mut rig = Rig::payments(|_| ());
        rig.pay(transfer(5.0, "operating/x")).passes();
        rig.stop();
        let query = "SELECT payload ->> '$.action.gist.all' FROM payloads";
        sql(&rig).query_row(query, [], |row| row.get::<_, String>(0)).unwrap()
    });
    assert_ne!(first, second);
}
