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
    let sandbox = Sandbox::qualified();
    sandbox.run("registry expire judge@1.0.0 --reason test").exits(0);
    let files = sandbox.files("registry");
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
            sandbox.write(name, damaged).run(VERIFY).exits(1);
        }
        fs::remove_file(sandbox.path(name)).unwrap();
        match std::path::Path::new(name).file_name().unwrap().to_str().unwrap() {
            ".gitignore" | ".gitattributes" => drop(sandbox.run(VERIFY).exits(0)),
            _ => drop(sandbox.run(VERIFY).exits(1).says("is missing")),
        }
        sandbox.write(name, bytes).run(VERIFY).exits(0);
    }
}

#[test]
fn no_bit_of_the_log_can_change_unnoticed() {
    let sandbox = Sandbox::ready();
    let (log, trusted) =
        (sandbox.read("registry/log.txt").into_bytes(), sandbox.read("trust.pub").parse().unwrap());
    for (at, bit) in (0..log.len()).flat_map(|at| [(at, 1), (at, 32)]) {
        sandbox.write("registry/log.txt", [&log[..at], &[log[at] ^ bit], &log[at + 1..]].concat());
        assert!(
            laas_registry::Snapshot::load(&sandbox.path("registry"), &trusted).is_err(),
            "byte {at}"
        );
    }
}

#[test]
fn reordered_added_unsigned_and_swapped_records_are_caught_by_the_gate_too() {
    let sandbox = Sandbox::qualified();
    sandbox.write("record.json", record(&sandbox).to_string());
    let (files, other) = (sandbox.files("registry"), Sandbox::qualified());
    let event = |number| format!("registry/events/00000{number}.json");
    let attacks: [&dyn Fn(); 7] = [
        &|| _ = sandbox.write(&event(2), &files[&event(3)]).write(&event(3), &files[&event(2)]),
        &|| _ = sandbox.write(&event(4), &files[&event(3)]),
        &|| _ = sandbox.write("registry/evidence/extra.json", "{}"),
        &|| _ = sandbox.write("registry/log.pending", other.read("registry/log.txt")),
        &|| {
            let mut unsigned: Value = serde_json::from_slice(&files[&event(3)]).unwrap();
            unsigned["signatures"] = json!([]);
            sandbox.write(&event(3), unsigned.to_string());
        },
        &|| sandbox.restore(&other.files("registry")),
        // Adding the trusted key to someone else's registry does not make it theirs.
        &|| {
            let key = sandbox.read("trust.pub").split(' ').next().unwrap().to_owned();
            other.run(&format!("key add {key} --role validator --name victim")).exits(0);
            sandbox.restore(&other.files("registry"));
            sandbox.run("qualify plan.toml").exits(3);
        },
    ];
    for attack in attacks {
        attack();
        sandbox.run(VERIFY).exits(1);
        sandbox.run("gate check record.json --registry registry --trust trust.pub").exits(3);
        sandbox.restore(&files);
    }
}

#[test]
fn an_earlier_checkpoint_exposes_a_rollback_and_a_fork() {
    let sandbox = Sandbox::qualified();
    let before = sandbox.files("registry");
    sandbox.write("old", sandbox.run("registry checkpoint").out);
    sandbox.run("registry revoke judge@1.0.0 --reason incident").exits(0);
    sandbox.write("new", sandbox.run("registry checkpoint").out);
    sandbox.run(&format!("{VERIFY} --since old")).exits(0);
    sandbox.run(&format!("{VERIFY} --since new")).exits(0);

    sandbox.restore(&before);
    sandbox.run(&format!("{VERIFY} --since new")).exits(1).says("rolled back");
    sandbox.write("record.json", record(&sandbox).to_string());
    sandbox
        .run("gate check record.json --registry registry --trust trust.pub --since new")
        .exits(3)
        .says("rolled back");
    for _ in 0..2 {
        sandbox.qualify(0);
        sandbox.run(&format!("{VERIFY} --since new")).exits(1).says("forked");
    }
}

#[test]
fn proofs_fold_to_the_root_as_rfc_6962_defines_it() {
    let sandbox = Sandbox::qualified();
    sandbox
        .write("two", Sandbox::ready().run("registry checkpoint").out)
        .run("registry prove --since two")
        .exits(3);
    let log = sandbox.read("registry/log.txt");
    let leaves: Vec<_> =
        log.lines().take(3).map(|line| Digest::of([b"\0", line.as_bytes()].concat())).collect();
    let node = |left: Digest, right: Digest| {
        Digest::of([&[1][..], &left.bytes(), &right.bytes()].concat())
    };
    let proof = sandbox.run("registry prove 2").exits(0).json();
    assert_eq!(proof["hashes"], json!([leaves[0].hex(), leaves[2].hex()]));
    assert_eq!(proof["checkpoint"]["root"], json!(node(node(leaves[0], leaves[1]), leaves[2])));
    sandbox.run("registry prove 4").exits(3);
}

#[test]
fn a_rotated_key_keeps_what_it_signed_and_signs_no_more() {
    let sandbox = Sandbox::qualified();
    let (record, old_trust) = (record(&sandbox), sandbox.read("trust.pub"));
    let old_keys = tempfile::tempdir().unwrap();
    for key in fs::read_dir(&sandbox.keys).unwrap().map(Result::unwrap) {
        fs::copy(key.path(), old_keys.path().join(key.file_name())).unwrap();
    }
    sandbox.run("key rotate --reason yearly").exits(0);
    assert_ne!(sandbox.read("trust.pub"), old_trust);
    assert!(broken(&sandbox, &record, "").is_empty());
    sandbox.write("old.pub", &old_trust).run("registry verify --trust old.pub").exits(0);
    sandbox
        .run(&format!("qualify plan.toml --key-dir {}", old_keys.path().display()))
        .exits(3)
        .says("no validator key");

    let old_key = old_trust.split(' ').next().unwrap();
    sandbox.run(&format!("key revoke {old_key} --compromised --reason leaked")).exits(0);
    sandbox
        .run("gate check record.json --registry registry --trust trust.pub")
        .exits(3)
        .says("no signed bundle");
    sandbox.run("registry pin").exits(0);
    assert_breaks(&sandbox, &record, "", "VQ");
}

#[test]
fn only_a_validators_key_writes_and_only_while_it_is_private() {
    let (sandbox, colleague) = (Sandbox::ready(), Sandbox::new());
    let qualify = format!("qualify plan.toml --key-dir {}", colleague.keys.path().display());
    for (role, code) in [("auditor,approver,gate", 3), ("validator", 0)] {
        let key = colleague.run("key new").exits(0).out;
        sandbox.run(&format!("key add {key} --role {role} --name colleague")).exits(0);
        sandbox.run(&qualify).exits(code);
    }
    sandbox.run(VERIFY).exits(0);
    #[cfg(unix)]
    for key in fs::read_dir(&sandbox.keys).unwrap() {
        fs::set_permissions(
            key.unwrap().path(),
            std::os::unix::fs::PermissionsExt::from_mode(0o644),
        )
        .unwrap();
        sandbox.run("qualify plan.toml").exits(3).says("chmod 600");
    }
}

#[test]
fn an_export_verifies_and_recomputes_without_the_workspace_and_can_hide_nothing() {
    let (sandbox, auditor) = (Sandbox::qualified(), Sandbox::new());
    sandbox.run("qualify exact.toml").exits(0);
    sandbox.run("registry revoke judge@1.0.0 --reason incident").exits(0);
    sandbox.run("evidence export judge --out judge.json").exits(0);
    assert!(!sandbox.read("judge.json").contains("case-"), "evidence holds no case ids");
    auditor
        .write("judge.json", sandbox.read("judge.json"))
        .write("trust.pub", sandbox.read("trust.pub"));
    for name in ["backtest.parquet", "hard.parquet", "negative.parquet"] {
        auditor.write(name, fs::read(sandbox.path(name)).unwrap());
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

    let mut export: Value = serde_json::from_str(&sandbox.read("judge.json")).unwrap();
    export["files"].as_object_mut().unwrap().remove("events/000005.json").unwrap();
    auditor.write("judge.json", export.to_string()).run(verify).exits(1).says("000005");
}

/// Signs made-up evidence with the workspace's real key.
fn sign_falsely(sandbox: &Sandbox, change: impl FnOnce(&mut Value)) -> String {
    let mut attempt = sandbox.result("registry show judge", 0)["attempts"][0].take();
    let stored =
        |id: &Value| sandbox.read(&format!("registry/evidence/{}.json", id.as_str().unwrap()));
    let mut backtest: Value = serde_json::from_str(&stored(&attempt["evidence"][0])).unwrap();
    change(&mut backtest);
    let dossier = Document::from_bytes(EvidenceKind::Dossier, stored(&attempt["dossier"]).into());
    let forged = Document::new(EvidenceKind::Backtest, &backtest);
    attempt["evidence"] = json!([forged.id()]);
    attempt.as_object_mut().unwrap().retain(|key, _| {
        !["sequence", "recorded_at", "signer", "revoked", "withdrawn_by"].contains(&key.as_str())
    });

    let key_file = fs::read_dir(&sandbox.keys).unwrap().next().unwrap().unwrap().path();
    let key = fs::read_to_string(key_file).unwrap().parse().unwrap();
    let mut publisher = Publisher::open(
        &sandbox.path("registry"),
        &sandbox.read("trust.pub").parse().unwrap(),
        None,
    )
    .unwrap();
    let (event, id) = (Event::Attempted(serde_json::from_value(attempt).unwrap()), forged.id());
    publisher.append(event, &[dossier, forged], None, &key, jiff::Timestamp::now()).unwrap();
    id.to_string()
}

#[test]
fn recomputing_catches_signed_numbers_that_do_not_follow_from_the_data() {
    let sandbox = Sandbox::qualified();
    let scaled = |factor: f64| {
        move |result: &mut Value| {
            result["residual_error_bound"] =
                json!(result["residual_error_bound"].as_f64().unwrap() * factor)
        }
    };
    let recompute = |id: String| sandbox.run(&format!("evidence verify {id} --recompute"));
    recompute(sign_falsely(&sandbox, |result| result["n"] = json!(1001)))
        .exits(1)
        .says("/n is recorded as 1001");
    recompute(sign_falsely(&sandbox, scaled(1.0 - 1e-8))).exits(1).says("/residual_error_bound");
    recompute(sign_falsely(&sandbox, scaled(1.0 - 1e-11))).exits(0);
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let sandbox = Sandbox::qualified();
    let id = sign_falsely(&sandbox, |result| {
        result["schema"] = json!("laas.bucketB.backtest_evidence/v2")
    });
    sandbox
        .run(&format!("evidence show {id}"))
        .exits(3)
        .says("`laas.bucketB.backtest_evidence/v2` is a newer format");
    sandbox
        .write("registry/FORMAT", "laas.registry/v2\n")
        .run("registry list")
        .exits(3)
        .says("`laas.registry/v2` is a newer format");
}

/// The repository's own registry was written by the first release of the format.
#[test]
fn the_committed_registry_verifies_and_recomputes() {
    let sandbox = Sandbox::new();
    let run =
        |words: &str| sandbox.command(words).current_dir(repository("")).status().unwrap().code();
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
