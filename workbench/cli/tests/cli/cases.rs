//! Assurance cases from the command line, on the sample data files alone.

use serde_json::{Value, json};

use crate::harness::{Desk, repository};

const K: &str = "datasets/k8s-remediator";
const SENSOR: &str = "datasets/temperature-sensor";

/// A workspace with the samples, these rules signed, and these keys.
pub fn gate_desk(rules: &str, keys: &[&str]) -> Desk {
    let desk = Desk::new();
    desk.run("init").exits(0);
    laas_workflow::demo::write_samples(desk.folder.path()).unwrap();
    for key in keys {
        desk.run(&format!("key add {key}")).exits(0);
    }
    desk.run(&format!("gate pin {rules}")).exits(0);
    desk.run("gate init").exits(0);
    desk
}

pub fn k8s_desk() -> Desk {
    let keys = [
        "--name sre-lead --role approver,observer,gate --group on-call",
        "--name replay-harness --role source",
    ];
    let desk = gate_desk(&format!("{K}/gate.toml"), &keys);
    desk.run("gate observe agent_build=build-41 model=model-2026-09-01 context_pack=ctx-v7 tool_schema=a41f09 pdb_min_available=2 telemetry_completeness=0.997").exits(0);
    desk.run("case promote k8s-remediator --reason early")
        .exits(1)
        .says("no admitted pass covers `incident_replay`");
    desk.run(&replay(&format!("{K}/replay.xml"), "model-2026-09-01")).exits(0);
    desk.run("case promote k8s-remediator --reason replayed").exits(0);
    desk
}

fn replay(file: &str, model: &str) -> String {
    format!(
        "case submit {file} --source replay --subject k8s-remediator --digest build-41 --property incident_replay --dep model={model} --dep context_pack=ctx-v7"
    )
}

fn propose(file: &str) -> String {
    format!("gate propose {file} --trust trust.pub --out-of-process")
}

#[test]
fn a_dry_run_gives_the_rung_and_the_undermined_claims() {
    let (desk, case) = (Desk::new(), repository(&format!("{K}/case.toml")));
    let baseline: Value =
        serde_json::from_slice(&std::fs::read(repository(&format!("{K}/facts.json"))).unwrap())
            .unwrap();
    for (changes, rung, undermined) in [
        (json!({}), "autonomous", json!([])),
        (json!({"telemetry_completeness": 0.99}), "autonomous", json!([])),
        (json!({"model": "model-2026-11-04"}), "supervised", json!(["G1"])),
        (json!({"telemetry_completeness": 0.66}), "advisory", json!(["G3"])),
        (json!({"tool_schema": "c07e3b"}), "advisory", json!(["G2"])),
        (
            json!({"model": "model-2026-11-04", "budget_remaining": 0}),
            "supervised",
            json!(["G1", "G4"]),
        ),
        (json!({"pdb_min_available": "many"}), "advisory", json!(["G2"])),
        (json!({"budget_remaining": null}), "supervised", json!(["G4"])),
    ] {
        let mut facts = baseline.clone();
        facts.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        desk.write("facts.json", facts.to_string());
        let answer = desk.json(
            &format!("case check {} --facts facts.json", case.display()),
            (undermined != json!([])).into(),
        );
        assert_eq!(
            (&answer["rung"], &answer["undermined"]),
            (&json!(rung), &undermined),
            "{changes}"
        );
    }
    assert_eq!(desk.files(".").len(), 1);
}

#[test]
fn the_kubernetes_case_is_demoted_and_promoted_again() {
    let (desk, restart) = (k8s_desk(), propose(&format!("{K}/restart.json")));
    desk.run(&restart).exits(0).says("PASS k8s.restart_deployment");
    desk.run(&restart.replace(" --out-of-process", "")).exits(1).says("LAAS-OBL-ENF-001");
    desk.run("gate observe model=model-2026-11-04").exits(0);
    desk.run("case show").exits(1).says("DEMOTED k8s-remediator is supervised");
    let ticket = desk.json(&restart, 2)["ticket"].take();
    desk.run("gate queue")
        .exits(0)
        .says(ticket.as_str().unwrap())
        .says("\"deployment\": \"checkout\"");
    desk.run(&format!("gate reject {} --reason no", ticket.as_str().unwrap())).exits(0);
    desk.run(&restart).exits(1).says("REJECTED");

    let promote = "case promote k8s-remediator --pin model=model-2026-11-04 --reason replayed";
    desk.run(promote).exits(1).says("PROMOTION_REFUSED");
    desk.run(&replay(&format!("{K}/replay.xml"), "model-2026-11-04")).exits(0);
    desk.run(promote).exits(1).says("from after its demotion");
    desk.edit(&format!("{K}/replay.xml"), "incident replay", "second incident replay");
    desk.run(&replay(&format!("{K}/replay.xml"), "model-2026-11-04")).exits(0);
    desk.run(promote).exits(0);
    desk.run("case show k8s-remediator").exits(0).says("PASS k8s-remediator is autonomous");
    desk.run("gate observe model=x --state mistyped").exits(3).says("no gate has kept its state");
    desk.edit(&format!("{K}/gate.toml"), "cases = ", "# ")
        .run(&format!("gate pin {K}/gate.toml"))
        .exits(3)
        .says("would act with no case");
    desk.run(&format!("gate pin {K}/gate.toml --drop-cases")).exits(0);
    desk.run("trace verify").exits(0);
}

fn sensor_desk() -> Desk {
    let keys = [
        "--name product-lead --role approver,observer",
        "--name ci --role source --independence I2",
        "--name electrical-reviewer --role source --independence I3",
    ];
    let desk = gate_desk(&format!("{SENSOR}/gate.toml"), &keys);
    desk.run(&format!("gate observe --facts {SENSOR}/facts.json")).exits(0);
    desk
}

fn digest(digit: &str) -> String {
    format!("sha256:{}", digit.repeat(64))
}

#[test]
fn the_board_firmware_and_software_run_on_outside_evidence() {
    let desk = sensor_desk();
    let [pcb, firmware, software] = ["1", "2", "3"].map(digest);
    for (case, tool) in [
        ("fabricate", "pcb.fabricate"),
        ("release", "firmware.release"),
        ("deploy", "software.deploy"),
    ] {
        desk.write(case, json!({"actor": "sensor-agent", "tool": tool, "arguments": {"to": "bench-1"}, "self_check": "pass"}).to_string());
        desk.run(&propose(case)).exits(1).says("CASE_INACTIVE");
        desk.run(&format!("case promote {case} --reason agreed")).exits(0);
        desk.run(&propose(case)).exits(1).says("PROPERTY_MISSING");
    }
    for words in [
        format!("tests.xml --source layout --subject sensor-pcb --digest {pcb} --property erc_drc --dep board=rev-b"),
        "parts.json --source parts --subject sensor-pcb --property part_provenance --dep board=rev-b".into(),
        "provenance.json --source builder --subject sensor-firmware --property build --dep toolchain=gcc-14".into(),
        format!("tests.xml --source rig --subject sensor-firmware --digest {firmware} --property pin_map,hil --dep board=rev-b --dep toolchain=gcc-14"),
        format!("tests.xml --source contract --subject sensor-software --digest {software} --property api_contract --dep protocol=v2"),
        format!("tests.xml --source system --subject sensor-software --digest {software} --property integration --dep protocol=v2 --dep board=rev-b --dep firmware={firmware}"),
    ] {
        desk.run(&format!("case submit {SENSOR}/{words} --independence I2 --as ci")).exits(0);
    }
    let review = format!(
        "case submit {SENSOR}/review.toml --source electrical --subject sensor-pcb --property electrical_review --dep board=rev-b --independence I3"
    );
    desk.run(&review).exits(3).says("several of your keys");
    desk.run(&format!("{review} --as ci")).exits(1).says("UNAUTHENTICATED");
    desk.run(&format!("{review} --as electrical-reviewer")).exits(0);
    for case in ["fabricate", "release", "deploy"] {
        desk.run(&propose(case)).exits(0).says("PASS");
    }

    desk.run("gate observe board=rev-c").exits(0);
    desk.run(&propose("release")).exits(1).says("REVALIDATION_REQUIRED hil");
    desk.run("case except release build --kind waiver --valid-for 7d --reason no")
        .exits(1)
        .says("NON_WAIVABLE");
    desk.run("case except release hil --kind waiver --valid-for 7d --reason rig").exits(0);
    desk.run("case except release pin_map --kind waiver --valid-for 1d --reason rig").exits(0);
    assert_eq!(desk.result("case exceptions", 0)["target"], "pin_map");
    for (words, code) in [
        (propose("release"), 0),
        ("case show release --report r.html --report r.md --report r.xml".into(), 2),
    ] {
        for json in ["", "--json"] {
            let said = desk.run(&format!("{words} {json}")).exits(code).out;
            assert!(said.contains("WAIVED") && !said.contains("PASS"), "{said}");
        }
    }
    assert!(
        desk.read("r.html").contains("<p class=\"verdict\">waived</p>")
            && desk.read("r.html").contains("<svg")
    );
    assert!(desk.read("r.md").contains("WAIVED") && !desk.read("r.md").contains("PASS"));
    assert!(desk.read("r.xml").contains("errors=\"2\""));
}

#[test]
fn a_files_result_and_subject_are_read_from_it() {
    let desk = sensor_desk();
    desk.edit(&format!("{SENSOR}/gate.toml"), "[sources.contract]", "[sources.bom]\nkind = \"ml_bom\"\nkeys = [\"ci\"]\nmay_establish = [\"build\"]\n[sources.contract]");
    let (summary, tests, other) = (
        "https://slsa.dev/verification_summary/v1",
        "https://in-toto.io/attestation/test-result/v0.1",
        "https://example.com/other",
    );
    desk.edit(
        &format!("{SENSOR}/gate.toml"),
        "[\"https://slsa.dev/provenance/v1\"]",
        &json!([summary, tests, other]).to_string(),
    );
    desk.run(&format!("gate pin {SENSOR}/gate.toml")).exits(0);
    let submit = |source: &str, content: &str, code: i32, says: &str| {
        let property = if source == "rig" { "hil" } else { "build" };
        let words = format!(
            "case submit file --source {source} --subject sensor-firmware --digest {} --property {property} --as ci",
            digest("2")
        );
        desk.write("file", content).run(&words).exits(code).says(says);
    };
    let suite = |attributes: &str, inside: &str| {
        format!(
            "\u{feff}<testsuites><testsuite {attributes}><testcase/>{inside}</testsuite></testsuites>"
        )
    };
    submit("rig", &suite("failures=\"0\"", ""), 0, "`pass`");
    submit("rig", &suite("failures=\"0\"", "<testcase><failure/></testcase>"), 1, "`fail`");
    submit("rig", &suite("failures=\"1\"", ""), 1, "`fail`");
    submit("rig", &suite("", "<error/>"), 1, "`error`");
    submit("rig", &suite("", "<testcase><skipped/></testcase>"), 2, "`indeterminate`");
    submit("rig", &suite("", "<testcase><flakyFailure/></testcase>"), 2, "`indeterminate`");
    submit("rig", "<testsuite tests=\"9\"/>", 2, "`indeterminate`");
    submit("rig", &suite("tests=\"500\"", ""), 2, "`indeterminate`");
    submit("rig", &suite("", "<testcase status=\"untested\"/>"), 2, "`indeterminate`");
    submit("rig", &suite("", "<testcase status=\"FAILURE\"/>"), 1, "`fail`");
    submit("rig", &suite("", "<testcase status=\"run\" result=\"completed\"/>"), 0, "`pass`");
    submit("rig", "<testsuite><testcase/>", 3, "not valid XML");
    submit("rig", "<html><testcase/></html>", 3, "not a JUnit report");

    let statement = |kind: &str, predicate: Value, digit: &str| {
        json!({"_type": "https://in-toto.io/Statement/v1", "subject": [{"digest": {"sha256": digit.repeat(64)}}], "predicateType": kind, "predicate": predicate}).to_string()
    };
    let failed = statement(summary, json!({"verificationResult": "FAILED"}), "2");
    let envelope = laas_evidence::Envelope::seal(
        "application/vnd.in-toto+json",
        failed.as_bytes(),
        &laas_evidence::SecretKey::generate().unwrap(),
    );
    submit("builder", &json!(envelope).to_string(), 1, "`fail`");
    submit(
        "builder",
        &statement(summary, json!({"verificationResult": "PASSED"}), "2"),
        0,
        "`pass`",
    );
    submit(
        "builder",
        &statement(summary, json!({"verificationResult": "PASSED"}), "9"),
        3,
        "it is not about",
    );
    submit(
        "builder",
        &statement(tests, json!({"result": "PASSED", "failedTests": ["a"]}), "2"),
        1,
        "`fail`",
    );
    submit("builder", &statement(tests, json!({"result": "WARNED"}), "2"), 2, "`indeterminate`");
    submit(
        "builder",
        &statement("https://example.com/other", json!({"result": "PASSED"}), "2"),
        2,
        "`indeterminate`",
    );

    submit(
        "builder",
        &statement(other, json!({"verification_result": "FAILED"}), "2"),
        1,
        "`fail`",
    );
    submit(
        "builder",
        &statement(
            summary,
            json!({"verificationResult": "PASSED", "verifiedLevels": ["FAILED"]}),
            "2",
        ),
        1,
        "`fail`",
    );
    submit(
        "builder",
        &desk.read(&format!("{SENSOR}/provenance.json")),
        3,
        "does not make statements of type",
    );

    let bom = |kind: &str, aggregate: &str| {
        let component = json!({"type": kind, "name": "m", "hashes": [{"alg": "SHA-256", "content": "2".repeat(64)}]});
        json!({"bomFormat": "CycloneDX", "specVersion": "1.6", "components": [component], "compositions": [{"aggregate": aggregate}]}).to_string()
    };
    submit("bom", &bom("machine-learning-model", "complete"), 0, "`pass`");
    submit("bom", &bom("machine-learning-model", "incomplete"), 2, "`indeterminate`");
    submit("bom", &bom("library", "complete"), 3, "it is not about");
    desk.run("case submit file --source bom --subject sensor-firmwear --property build --as ci")
        .exits(3)
        .says("no claim about");
}
