//! What an auditor can prove offline.

use std::fs;

use laas_evidence::{Digest, Document, EvidenceKind};
use laas_registry::{Event, Publisher};
use serde_json::{Value, json};

use crate::gate::{assert_breaks, broken, record};
use crate::harness::*;

const VERIFY: &str = "registry verify --trust trust.pub";

#[test]
fn changing_truncating_or_removing_any_file_is_caught() {
    let desk = Desk::qualified();
    desk.run("registry expire judge@1.0.0 --reason test").exits(0);
    let files = desk.files("registry");
    assert_eq!(files.len(), 15);
    for (name, bytes) in &files {
        let flipped = |at: usize| [&bytes[..at], &[bytes[at] ^ 1], &bytes[at + 1..]].concat();
        let last = bytes.len() - 1;
        let with_crlf = String::from_utf8_lossy(bytes).replace('\n', "\r\n") + " ";
        for damaged in [
            flipped(0),
            flipped(last / 2),
            flipped(last),
            bytes[..last].to_vec(),
            Vec::new(),
            with_crlf.into(),
        ] {
            desk.write(name, damaged).run(VERIFY).exits(1);
        }
        fs::remove_file(desk.path(name)).unwrap();
        match std::path::Path::new(name).file_name().unwrap().to_str().unwrap() {
            ".gitignore" | ".gitattributes" => drop(desk.run(VERIFY).exits(0)),
            _ => drop(desk.run(VERIFY).exits(1).says("is missing")),
        }
        desk.write(name, bytes).run(VERIFY).exits(0);
    }
}

#[test]
fn no_bit_of_the_log_can_change_unnoticed() {
    let desk = Desk::ready();
    let (log, trusted) =
        (desk.read("registry/log.txt").into_bytes(), desk.read("trust.pub").parse().unwrap());
    for (at, bit) in (0..log.len()).flat_map(|at| [(at, 1), (at, 32)]) {
        desk.write("registry/log.txt", [&log[..at], &[log[at] ^ bit], &log[at + 1..]].concat());
        assert!(
            laas_registry::Snapshot::load(&desk.path("registry"), &trusted).is_err(),
            "byte {at}"
        );
    }
}

#[test]
fn reordered_added_unsigned_and_swapped_records_are_caught_by_the_gate_too() {
    let desk = Desk::qualified();
    desk.write("record.json", record(&desk).to_string());
    let (files, other) = (desk.files("registry"), Desk::qualified());
    let event = |number| format!("registry/events/00000{number}.json");
    let attacks: [&dyn Fn(); 7] = [
        &|| _ = desk.write(&event(2), &files[&event(3)]).write(&event(3), &files[&event(2)]),
        &|| _ = desk.write(&event(4), &files[&event(3)]),
        &|| _ = desk.write("registry/evidence/extra.json", "{}"),
        &|| _ = desk.write("registry/log.pending", other.read("registry/log.txt")),
        &|| {
            let mut unsigned: Value = serde_json::from_slice(&files[&event(3)]).unwrap();
            unsigned["signatures"] = json!([]);
            desk.write(&event(3), unsigned.to_string());
        },
        &|| desk.restore(&other.files("registry")),
        // Adding the trusted key to someone else's registry does not make it theirs.
        &|| {
            let key = desk.read("trust.pub").split(' ').next().unwrap().to_owned();
            other.run(&format!("key add {key} --role validator --name victim")).exits(0);
            desk.restore(&other.files("registry"));
            desk.run("qualify plan.toml").exits(3);
        },
    ];
    for attack in attacks {
        attack();
        desk.run(VERIFY).exits(1);
        desk.run("gate check record.json --registry registry --trust trust.pub").exits(3);
        desk.restore(&files);
    }
}

#[test]
fn an_earlier_checkpoint_exposes_a_rollback_and_a_fork() {
    let desk = Desk::qualified();
    let before = desk.files("registry");
    desk.write("old", desk.run("registry checkpoint").out);
    desk.run("registry revoke judge@1.0.0 --reason incident").exits(0);
    desk.write("new", desk.run("registry checkpoint").out);
    desk.run(&format!("{VERIFY} --since old")).exits(0);
    desk.run(&format!("{VERIFY} --since new")).exits(0);

    desk.restore(&before);
    desk.run(&format!("{VERIFY} --since new")).exits(1).says("rolled back");
    desk.write("record.json", record(&desk).to_string());
    desk.run("gate check record.json --registry registry --trust trust.pub --since new")
        .exits(3)
        .says("rolled back");
    for _ in 0..2 {
        desk.qualify(0);
        desk.run(&format!("{VERIFY} --since new")).exits(1).says("forked");
    }
}

#[test]
fn proofs_fold_to_the_root_as_rfc_6962_defines_it() {
    let desk = Desk::qualified();
    desk.write("two", Desk::ready().run("registry checkpoint").out)
        .run("registry prove --since two")
        .exits(3);
    let log = desk.read("registry/log.txt");
    let leaves: Vec<_> =
        log.lines().take(3).map(|line| Digest::of([b"\0", line.as_bytes()].concat())).collect();
    let node = |left: Digest, right: Digest| {
        Digest::of([&[1][..], &left.bytes(), &right.bytes()].concat())
    };
    let proof = desk.run("registry prove 2").exits(0).json();
    assert_eq!(proof["hashes"], json!([leaves[0].hex(), leaves[2].hex()]));
    assert_eq!(proof["checkpoint"]["root"], json!(node(node(leaves[0], leaves[1]), leaves[2])));
    desk.run("registry prove 4").exits(3);
}

#[test]
fn a_rotated_key_keeps_what_it_signed_and_signs_no_more() {
    let desk = Desk::qualified();
    let (record, old_trust) = (record(&desk), desk.read("trust.pub"));
    let old_keys = tempfile::tempdir().unwrap();
    for key in fs::read_dir(&desk.keys).unwrap().map(Result::unwrap) {
        fs::copy(key.path(), old_keys.path().join(key.file_name())).unwrap();
    }
    desk.run("key rotate --reason yearly").exits(0);
    assert_ne!(desk.read("trust.pub"), old_trust);
    assert!(broken(&desk, &record, "").is_empty());
    desk.write("old.pub", &old_trust).run("registry verify --trust old.pub").exits(0);
    desk.run(&format!("qualify plan.toml --key-dir {}", old_keys.path().display()))
        .exits(3)
        .says("no validator key");

    let old_key = old_trust.split(' ').next().unwrap();
    desk.run(&format!("key revoke {old_key} --compromised --reason leaked")).exits(0);
    desk.run("gate check record.json --registry registry --trust trust.pub")
        .exits(3)
        .says("no signed bundle");
    desk.run("registry pin").exits(0);
    assert_breaks(&desk, &record, "", "VQ");
}

#[test]
fn only_a_validators_key_writes_and_only_while_it_is_private() {
    let (desk, colleague) = (Desk::ready(), Desk::new());
    let qualify = format!("qualify plan.toml --key-dir {}", colleague.keys.path().display());
    for (role, code) in [("auditor,approver,gate", 3), ("validator", 0)] {
        let key = colleague.run("key new").exits(0).out;
        desk.run(&format!("key add {key} --role {role} --name colleague")).exits(0);
        desk.run(&qualify).exits(code);
    }
    desk.run(VERIFY).exits(0);
    #[cfg(unix)]
    for key in fs::read_dir(&desk.keys).unwrap() {
        fs::set_permissions(
            key.unwrap().path(),
            std::os::unix::fs::PermissionsExt::from_mode(0o644),
        )
        .unwrap();
        desk.run("qualify plan.toml").exits(3).says("chmod 600");
    }
}

#[test]
fn an_export_verifies_and_recomputes_without_the_workspace_and_can_hide_nothing() {
    let (desk, auditor) = (Desk::qualified(), Desk::new());
    desk.run("qualify exact.toml").exits(0);
    desk.run("registry revoke judge@1.0.0 --reason incident").exits(0);
    desk.run("evidence export judge --out judge.json").exits(0);
    assert!(!desk.read("judge.json").contains("case-"), "evidence holds no case ids");
    auditor.write("judge.json", desk.read("judge.json")).write("trust.pub", desk.read("trust.pub"));
    for name in ["backtest.parquet", "hard.parquet", "negative.parquet"] {
        auditor.write(name, fs::read(desk.path(name)).unwrap());
    }
    let verify = "evidence verify --export judge.json --trust trust.pub";
    auditor.run(verify).exits(0);
    let recompute =
        format!("{verify} --recompute --data backtest.parquet hard.parquet negative.parquet");
    assert_eq!(auditor.json(&recompute, 0)["results"].as_array().unwrap().len(), 5);
    auditor
        .put("backtest", &backtest_set(1001, 0))
        .run(&recompute)
        .exits(2)
        .says("no data given has the digest");

    let mut export: Value = serde_json::from_str(&desk.read("judge.json")).unwrap();
    export["files"].as_object_mut().unwrap().remove("events/000005.json").unwrap();
    auditor.write("judge.json", export.to_string()).run(verify).exits(1).says("000005");
}

/// Signs made-up evidence with the workspace's real key.
fn sign_falsely(desk: &Desk, change: impl FnOnce(&mut Value)) -> String {
    let mut attempt = desk.result("registry show judge", 0)["attempts"][0].take();
    let stored =
        |id: &Value| desk.read(&format!("registry/evidence/{}.json", id.as_str().unwrap()));
    let mut backtest: Value = serde_json::from_str(&stored(&attempt["evidence"][0])).unwrap();
    change(&mut backtest);
    let dossier = Document::from_bytes(EvidenceKind::Dossier, stored(&attempt["dossier"]).into());
    let forged = Document::new(EvidenceKind::Backtest, &backtest);
    attempt["evidence"] = json!([forged.id()]);
    attempt.as_object_mut().unwrap().retain(|key, _| {
        !["sequence", "recorded_at", "signer", "revoked", "withdrawn_by"].contains(&key.as_str())
    });

    let key_file = fs::read_dir(&desk.keys).unwrap().next().unwrap().unwrap().path();
    let key = fs::read_to_string(key_file).unwrap().parse().unwrap();
    let mut publisher =
        Publisher::open(&desk.path("registry"), &desk.read("trust.pub").parse().unwrap(), None)
            .unwrap();
    let (event, id) = (Event::Attempted(serde_json::from_value(attempt).unwrap()), forged.id());
    publisher.append(event, &[dossier, forged], None, &key, jiff::Timestamp::now()).unwrap();
    id.to_string()
}

#[test]
fn recomputing_catches_signed_numbers_that_do_not_follow_from_the_data() {
    let desk = Desk::qualified();
    let scaled = |factor: f64| {
        move |result: &mut Value| {
            result["residual_error_bound"] =
                json!(result["residual_error_bound"].as_f64().unwrap() * factor)
        }
    };
    let recompute = |id: String| desk.run(&format!("evidence verify {id} --recompute"));
    recompute(sign_falsely(&desk, |result| result["n"] = json!(1001)))
        .exits(1)
        .says("/n is recorded as 1001");
    recompute(sign_falsely(&desk, scaled(1.0 - 1e-8))).exits(1).says("/residual_error_bound");
    recompute(sign_falsely(&desk, scaled(1.0 - 1e-11))).exits(0);
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let desk = Desk::qualified();
    let id =
        sign_falsely(&desk, |result| result["schema"] = json!("laas.bucketB.backtest_evidence/v2"));
    desk.run(&format!("evidence show {id}"))
        .exits(3)
        .says("`laas.bucketB.backtest_evidence/v2` is a newer format");
    desk.write("registry/FORMAT", "laas.registry/v2\n")
        .run("registry list")
        .exits(3)
        .says("`laas.registry/v2` is a newer format");
}

/// The repository's own registry was written by the first release of the format.
#[test]
fn the_committed_registry_verifies_and_recomputes() {
    let desk = Desk::new();
    let run =
        |words: &str| desk.command(words).current_dir(repository("")).status().unwrap().code();
    assert_eq!(run(VERIFY), Some(0));
    assert_eq!(run("evidence verify --recompute"), Some(0));
}

#[test]
fn the_committed_schemas_are_current() {
    for (name, schema) in laas_workflow::verification::schemas() {
        let (path, text) =
            (repository(&format!("docs/schemas/{name}.json")), format!("{:#}\n", json!(schema)));
        if std::env::var_os("LAAS_WRITE_SCHEMAS").is_some() {
            fs::write(&path, &text).unwrap();
        }
        assert!(
            fs::read_to_string(path).unwrap() == text,
            "run with LAAS_WRITE_SCHEMAS=1 for {name}"
        );
    }
}
