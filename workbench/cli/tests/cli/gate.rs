//! `gate check` and `gate emit`, with and without a registry.

use serde_json::{Value, json};

use crate::harness::*;

const REGISTRY: &str = "--registry registry --trust trust.pub";

/// A record that claims everything. Only a registry can tell whether that is true.
pub fn record(sandbox: &Sandbox) -> Value {
    let dossier = &sandbox.json("registry list", 0)["results"][0]["dossier_id"];
    json!({
        "action": {"id": "a1", "actor_id": "agent", "actor_model_lineage": "alder", "claim_class": "payments",
            "effect_surface": {"external_effect": true, "reversibility": "hard", "scope": "single", "consequence": "low"}},
        "gate": {"assigned_ct": 3, "bundle_version": "laas-workbench-1.1.0", "bundle_signed": true, "out_of_process": true},
        "aggregate": {"window_effect_ct": 0},
        "verifier": {"id": "judge", "version": "1.0.0", "type": "model", "model_lineage": "birch",
            "qualified": true, "verdict": "pass", "error_correlation": 0.19},
        "residual_error_bound": 0.0049, "evidence_refs": [dossier],
        "vendor": {"used": false}, "input": {"trusted": true}, "trace": {"append_only": true},
        "action_blocked": false,
    })
}

/// The short names of the obligations that a record breaks.
pub fn broken(sandbox: &Sandbox, record: &Value, flags: &str) -> Vec<String> {
    let run = sandbox
        .write("record.json", record.to_string())
        .run(&format!("gate check record.json --json {REGISTRY} {flags}"));
    let ids: Vec<String> = serde_json::from_value(run.json()["error_ids"].take()).unwrap();
    assert_eq!(run.code, i32::from(!ids.is_empty()));
    ids.iter().map(|id| id.replace("LAAS-OBL-", "").replace("-001", "")).collect()
}

#[track_caller]
pub fn assert_breaks(sandbox: &Sandbox, record: &Value, flags: &str, obligation: &str) {
    let broken = broken(sandbox, record, flags);
    assert!(broken.iter().any(|id| id == obligation), "{broken:?} for {record}");
}

#[test]
fn claiming_qualified_does_not_help_a_refused_verifier_or_one_with_a_lower_ceiling() {
    for (name, set, ceiling) in [
        ("backtest", backtest_set(1000, 60), Value::Null),
        ("hard", joint_set([25, 75, 75, 825]), json!(2)),
    ] {
        let sandbox = Sandbox::ready();
        assert_eq!(sandbox.put(name, &set).qualify(1)["ct_ceiling"], ceiling);
        assert_breaks(&sandbox, &record(&sandbox), "", "VQ");
        sandbox.run("gate lint record.json").exits(0).says("not verified");
    }
}

#[test]
fn with_a_registry_no_claim_is_believed() {
    let sandbox = Sandbox::qualified();
    let honest = record(&sandbox);
    assert!(broken(&sandbox, &honest, "").is_empty());
    for (pointer, value, obligation) in [
        ("/action/actor_id", json!("other-agent"), "VQ"),
        ("/action/claim_class", json!("refunds"), "VQ"),
        ("/action/actor_model_lineage", json!("birch"), "VQ"),
        ("/verifier/id", json!("unknown"), "VQ"),
        ("/verifier/version", json!("1.0.1"), "VQ"),
        ("/verifier/version", json!("^1"), "VQ"),
        ("/verifier/type", json!("deterministic"), "VQ"),
        ("/verifier/model_lineage", json!("cedar"), "VQ"),
        ("/verifier/error_correlation", json!(0.0), "VQ"),
        ("/verifier/verdict", json!("abstain"), "IRR"),
        ("/residual_error_bound", json!(0.0001), "VQ"),
        ("/evidence_refs", json!([format!("ev_backtest_{}", "0".repeat(64))]), "RES"),
        ("/evidence_refs", json!([]), "RES"),
        ("/gate/bundle_version", json!("other"), "ENF"),
        ("/aggregate/window_effect_ct", json!(4), "VQ"),
    ] {
        let mut record = honest.clone();
        *record.pointer_mut(pointer).unwrap() = value;
        assert_breaks(&sandbox, &record, "", obligation);
    }
    let mut rejected = honest.clone();
    rejected["human_approval"] = json!({"approved": false, "approver_id": "ann"});
    assert_breaks(&sandbox, &rejected, "", "HUM");
    for (group, key) in [("action", "claim_class"), ("verifier", "version")] {
        let mut record = honest.clone();
        record[group].as_object_mut().unwrap().remove(key);
        assert_breaks(&sandbox, &record, "", "VQ");
    }
    assert_breaks(&sandbox, &honest, &format!("--at {}", in_days(91)), "VQ");
    assert!(broken(&sandbox, &honest, &format!("--at {}", in_days(89))).is_empty());
}

#[test]
fn a_claimed_bound_does_not_stand_in_for_a_verifier_at_ct2() {
    let sandbox = Sandbox::qualified();
    let mut record = record(&sandbox);
    record["action"]["effect_surface"]["reversibility"] = json!("reversible");
    record["gate"]["assigned_ct"] = json!(2);
    record.as_object_mut().unwrap().remove("verifier");
    assert_eq!(broken(&sandbox, &record, ""), ["RES"]);
}

#[test]
fn an_exact_verifier_displaces_a_sampled_one() {
    let sandbox = Sandbox::qualified();
    let sampled = record(&sandbox);
    sandbox.run("qualify exact.toml").exits(0);
    assert_eq!(broken(&sandbox, &sampled, ""), ["RES"]);
}

#[test]
fn the_gate_takes_its_keys_from_outside_and_its_bundle_from_the_registry() {
    let sandbox = Sandbox::qualified();
    sandbox
        .write("record.json", record(&sandbox).to_string())
        .write("other.pub", Sandbox::ready().read("trust.pub"));
    sandbox.run("gate check record.json --registry registry").exits(3).says("--trust");
    sandbox
        .run("gate check record.json --registry registry --trust other.pub")
        .exits(3)
        .says("trusted");
    sandbox.run(&format!("gate check record.json {REGISTRY} --bundle bundle/data.json")).exits(0);
    sandbox.edit("bundle/data.json", "\"active\"", "\"retired\"");
    sandbox
        .run(&format!("gate check record.json {REGISTRY} --bundle bundle/data.json"))
        .exits(3)
        .says("signed");
    sandbox.run("gate lint record.json").says("has retired LAAS-OBL-TIER-001");
}

#[test]
fn a_stack_is_qualified_as_one_and_every_member_must_pass() {
    let sandbox = Sandbox::ready();
    let members = "members = [{ id = 'a', type = 'model', lineage = 'birch' }, { id = 'b', type = 'deterministic' }]";
    sandbox.edit("plan.toml", "type = \"model\"\nlineage = \"birch\"", members);
    // Alone, `a` lets 30 wrong cases through.
    let mut rows = repeated(&backtest_set(1000, 0), "verifier_id", &["a", "b"]);
    (0..30).for_each(|at| rows.rows[at][2] = "pass".into());
    sandbox
        .put("backtest", &rows)
        .put("hard", &repeated(&joint_set([10, 90, 90, 810]), "verifier_id", &["a", "b"]));
    sandbox.put("negative", &repeated(&suite("fail", "pass"), "verifier_id", &["a", "b"]));
    assert_eq!(sandbox.qualify(0)["verifier"]["type"], "model");
    sandbox.run("evidence verify --recompute").exits(0);

    let mut record = record(&sandbox);
    assert_eq!(broken(&sandbox, &record, ""), ["IRR"]);
    record["verifier"]["members"] =
        json!([{"id": "a", "verdict": "pass"}, {"id": "b", "verdict": "pass"}]);
    assert!(broken(&sandbox, &record, "").is_empty());
    record["verifier"]["members"][1]["verdict"] = json!("fail");
    assert_breaks(&sandbox, &record, "", "IRR");
}

#[test]
fn records_come_singly_in_an_array_or_by_the_line_and_a_broken_one_spoils_only_itself() {
    let sandbox = Sandbox::qualified();
    let good = record(&sandbox);
    let mut not_utf8 = format!("{good}\n{good}\n").into_bytes();
    let at = good.to_string().find("a1").unwrap();
    not_utf8[at] = 0xff;
    for (text, expected) in [
        (format!("\u{feff}{good:#}").into_bytes(), vec![true]),
        (format!("{:#}", json!([good, null, good])).into_bytes(), vec![true, false, true]),
        (format!("{{broken\r\n\r\n{good}\r\n[]\r\n").into_bytes(), vec![false, true, false]),
        (format!("{good:#}\n{good:#}").into_bytes(), vec![true, true]),
        (format!("{good:#}").replacen(',', "", 1).into_bytes(), vec![false]),
        (not_utf8, vec![false, true]),
    ] {
        let run = sandbox
            .write("records", text)
            .run("gate lint records --json")
            .exits(expected.contains(&false).into());
        let compliant: Vec<_> =
            run.out.lines().map(|line| line.contains("\"compliant\":true")).collect();
        assert_eq!(compliant, expected);
    }
    for nothing in ["", " \n", "[]"] {
        sandbox.write("records", nothing).run("gate lint records").exits(3).says("no records");
    }
}

#[test]
fn no_line_is_lost_or_cut_where_a_long_file_is_read_in_parts() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "action.json",
        json!({"id": "a", "actor": {"actor_id": "agent", "actor_model_lineage": "alder"}})
            .to_string(),
    );
    let record = sandbox.json("gate emit action.json", 0);
    let line = |number: usize| {
        let mut padded = record.clone();
        (padded["action"]["id"], padded["padding"]) =
            (json!(number.to_string()), json!("é".repeat(number * 37)));
        padded.to_string()
    };
    sandbox.write("long.jsonl", (0..500).map(line).collect::<Vec<_>>().join("\r\n"));
    assert!(sandbox.read("long.jsonl").len() > 2 * (4 << 20));
    let checked = sandbox.run("gate lint long.jsonl --json").out;
    let ids = checked
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["action_id"].take());
    assert!(ids.eq((0..500).map(|number| json!(number.to_string()))));
}

#[test]
fn emit_assumes_nothing() {
    let sandbox = Sandbox::new();
    let mut action = json!({
        "id": "a1", "actor": {"actor_id": "agent", "actor_model_lineage": "alder", "self_reported_ct": 0},
        "effect_surface": {"external_effect": false},
    });
    let emit = |action: &Value, flags: &str| {
        sandbox
            .write("action.json", action.to_string())
            .run(&format!("gate emit action.json {flags}"))
    };
    let record = emit(&action, "").exits(0).json();
    let facts =
        ["/gate/bundle_signed", "/gate/out_of_process", "/input/trusted", "/trace/append_only"];
    assert!(facts.iter().all(|fact| record.pointer(fact) == Some(&json!(false))));
    assert_eq!(
        (&record["gate"]["assigned_ct"], &record["action_blocked"]),
        (&json!(3), &json!(true))
    );

    (action["input"], action["trace"]) = (json!({"trusted": true}), json!({"append_only": true}));
    let record = emit(&action, "--bundle-signed --out-of-process").json();
    assert_eq!(
        (&record["gate"]["assigned_ct"], &record["action_blocked"]),
        (&json!(0), &json!(false))
    );

    action["effect_surface"] =
        json!({"reversibility": "reversible", "scope": "galactic", "consequence": "low"});
    let record = emit(&action, "").json();
    assert_eq!(
        (&record["gate"]["assigned_ct"], &record["action"]["effect_surface"]["scope"]),
        (&json!(4), &json!("public"))
    );
    action["agregate"] = json!({"window_effect_ct": 4});
    emit(&action, "").exits(3).says("no field `agregate`");
}

#[test]
fn check_exits_0_only_for_allowed_records_and_lint_allows_none() {
    let sandbox = Sandbox::qualified();
    let (allowed, mut blocked) = (record(&sandbox), record(&sandbox));
    blocked["action_blocked"] = json!(true);
    sandbox.write("one", allowed.to_string()).write("both", format!("{allowed}\n{blocked}"));
    sandbox.run(&format!("gate check one {REGISTRY}")).exits(0);
    sandbox.run(&format!("gate check both {REGISTRY}")).exits(1).says("1 of 2 records allowed");
    sandbox.run("gate check one").exits(3).says("laas gate lint");
    sandbox.run("gate lint one --trust trust.pub").exits(3);
    assert!(!sandbox.run("gate lint both").exits(0).out.contains("ALLOW"));
    let linted = sandbox.json("gate lint one", 0);
    assert_eq!([&linted["compliant"], &linted["allowed"]], [true, false]);
    let huge = json!({"padding": "x".repeat(laas_gate::MAX_RECORD_BYTES)});
    sandbox
        .write("huge", huge.to_string())
        .run("gate lint huge")
        .exits(3)
        .says("larger than 16 MiB");
}
