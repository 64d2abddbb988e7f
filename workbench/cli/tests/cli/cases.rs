//! Assurance cases from the command line, on the sample data files alone.

use serde_json::{Value, json};

use crate::harness::{Sandbox, repository};

const K: &str = "datasets/k8s-remediator";
const SENSOR: &str = "datasets/temperature-sensor";

/// A workspace with the samples, these rules signed, and these keys.
pub fn gate_with_rules(rules: &str, keys: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run("init").exits(0);
    laas_workflow::demo::write_samples(sandbox.folder.path()).unwrap();
    for key in keys {
        sandbox.run(&format!("key add {key}")).exits(0);
    }
    sandbox.run(&format!("gate pin {rules}")).exits(0);
    sandbox.run("gate init").exits(0);
    sandbox
}

pub fn promoted_k8s_remediator() -> Sandbox {
    let keys = [
        "--name sre-lead --role approver,observer,gate --group on-call",
        "--name replay-harness --role source",
    ];
    let sandbox = gate_with_rules(&format!("{K}/gate.toml"), &keys);
    sandbox.run("gate observe agent_build=build-41 model=model-2026-09-01 context_pack=ctx-v7 tool_schema=a41f09 pdb_min_available=2 telemetry_completeness=0.997").exits(0);
    sandbox
        .run("case promote k8s-remediator --reason early")
        .exits(1)
        .says("no admitted pass covers `incident_replay`");
    sandbox.run(&replay(&format!("{K}/replay.xml"), "model-2026-09-01")).exits(0);
    sandbox.run("case promote k8s-remediator --reason replayed").exits(0);
    sandbox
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
fn a_fact_given_twice_must_have_one_value() {
    let sandbox = promoted_k8s_remediator();
    sandbox.run("gate observe model=new model=old").exits(3).says("`model` is given twice");
    let facts = format!("gate observe --facts {K}/facts.json");
    sandbox.run(&format!("{facts} model=new")).exits(3).says("`model` is given twice");
    let replayed = replay(&format!("{K}/replay.xml"), "new");
    for twice in [
        format!("{replayed} --dep model=old"),
        "case promote k8s-remediator --reason test --pin model=new --pin model=old".to_owned(),
    ] {
        sandbox.run(&twice).exits(3).says("`model` is given twice");
    }
    sandbox.run("gate observe model=").exits(3);
    sandbox.run("gate observe telemetry_completeness=1.0").exits(0);
    sandbox.run("case show").exits(0);
    sandbox.run("gate observe model=new model=new").exits(0);
}

#[test]
fn a_failure_that_stands_against_nothing_has_an_exit_code_of_its_own() {
    let sandbox = promoted_k8s_remediator();
    sandbox
        .write("failed.xml", r#"<testsuite><testcase name="a"><failure/></testcase></testsuite>"#);
    let failure = replay("failed.xml", "model-2026-09-01");
    sandbox.run(&failure.replace("build-41", "build-14")).exits(3).says("SUBJECT_MISMATCH");
    sandbox.run("case show").exits(0);
    sandbox.run(&failure.replace("build-41", "BUILD-41")).exits(1);
    sandbox.run("case show").exits(1);
}

#[test]
fn a_dry_run_gives_the_rung_and_the_undermined_claims() {
    let (sandbox, case) = (Sandbox::new(), repository(&format!("{K}/case.toml")));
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
        sandbox.write("facts.json", facts.to_string());
        let answer = sandbox.json(
            &format!("case check {} --facts facts.json", case.display()),
            (undermined != json!([])).into(),
        );
        assert_eq!(
            (&answer["rung"], &answer["undermined"]),
            (&json!(rung), &undermined),
            "{changes}"
        );
    }
    assert_eq!(sandbox.files(".").len(), 1);
}

#[test]
fn the_kubernetes_case_is_demoted_and_promoted_again() {
    let (sandbox, restart) = (promoted_k8s_remediator(), propose(&format!("{K}/restart.json")));
    sandbox.run(&restart).exits(0).says("PASS k8s.restart_deployment");
    sandbox.run(&restart.replace(" --out-of-process", "")).exits(1).says("LAAS-OBL-ENF-001");
    sandbox.run("gate observe model=model-2026-11-04").exits(0);
    sandbox.run("case show").exits(1).says("DEMOTED k8s-remediator is supervised");
    let ticket = sandbox.json(&restart, 2)["ticket"].take();
    sandbox
        .run("gate queue")
        .exits(0)
        .says(ticket.as_str().unwrap())
        .says("\"deployment\": \"checkout\"");
    sandbox.run(&format!("gate reject {} --reason no", ticket.as_str().unwrap())).exits(0);
    sandbox.run(&restart).exits(1).says("REJECTED");

    let promote = "case promote k8s-remediator --pin model=model-2026-11-04 --reason replayed";
    sandbox.run(promote).exits(1).says("PROMOTION_REFUSED");
    sandbox
        .run(&replay(&format!("{K}/replay.xml"), "model-2026-11-04"))
        .exits(1)
        .says("handed in before");
    sandbox.run(promote).exits(1).says("no admitted pass covers");
    sandbox.edit(&format!("{K}/replay.xml"), "incident replay", "second incident replay");
    sandbox.run(&replay(&format!("{K}/replay.xml"), "model-2026-11-04")).exits(0);
    sandbox.run(promote).exits(0);
    sandbox.run("case show k8s-remediator").exits(0).says("PASS k8s-remediator is autonomous");
    sandbox
        .run("gate observe model=x --state mistyped")
        .exits(3)
        .says("no gate has kept its state");
    sandbox
        .edit(&format!("{K}/gate.toml"), "cases = ", "# ")
        .run(&format!("gate pin {K}/gate.toml"))
        .exits(3)
        .says("would act with no case");
    // Nor does it help to take the tool away first.
    let (rules, tool) = (format!("{K}/gate.toml"), "tools = [\"k8s.restart_deployment\"]");
    sandbox.edit(&rules, tool, "tools = []").run(&format!("gate pin {rules}")).exits(0);
    sandbox.edit(&rules, "tools = []", tool).run(&format!("gate pin {rules}")).exits(3);
    sandbox.run(&format!("gate pin {K}/gate.toml --drop-cases")).exits(0);
    sandbox.run("trace verify").exits(0);
}

fn sensor_desk() -> Sandbox {
    let keys = [
        "--name product-lead --role approver,observer",
        "--name ci --role source --independence I2",
        "--name electrical-reviewer --role source --independence I3",
    ];
    let sandbox = gate_with_rules(&format!("{SENSOR}/gate.toml"), &keys);
    sandbox.run(&format!("gate observe --facts {SENSOR}/facts.json")).exits(0);
    sandbox
}

fn digest(digit: &str) -> String {
    format!("sha256:{}", digit.repeat(64))
}

#[test]
fn the_board_firmware_and_software_run_on_outside_evidence() {
    let sandbox = sensor_desk();
    let [pcb, firmware, software] = ["1", "2", "3"].map(digest);
    for (case, tool, artifact) in [
        ("fabricate", "pcb.fabricate", &pcb),
        ("release", "firmware.release", &firmware),
        ("deploy", "software.deploy", &software),
    ] {
        sandbox.write(case, json!({"actor": "sensor-agent", "tool": tool, "arguments": {"to": "bench-1", "artifact": artifact}, "self_check": "pass"}).to_string());
        sandbox.run(&propose(case)).exits(1).says("CASE_INACTIVE");
        sandbox.run(&format!("case promote {case} --reason agreed")).exits(0);
        sandbox.run(&propose(case)).exits(1).says("PROPERTY_MISSING");
    }
    for words in [
        format!("tests.xml --source layout --subject sensor-pcb --digest {pcb} --property erc_drc --dep board=rev-b"),
        "parts.json --source parts --subject sensor-pcb --property part_provenance --dep board=rev-b".into(),
        "provenance.json --source builder --subject sensor-firmware --property build --dep toolchain=gcc-14".into(),
        format!("tests.xml --source rig --subject sensor-firmware --digest {firmware} --property pin_map,hil --dep board=rev-b --dep toolchain=gcc-14"),
        format!("tests.xml --source contract --subject sensor-software --digest {software} --property api_contract --dep protocol=v2"),
        format!("tests.xml --source system --subject sensor-software --digest {software} --property integration --dep protocol=v2 --dep board=rev-b --dep firmware={firmware}"),
    ] {
        sandbox.run(&format!("case submit {SENSOR}/{words} --independence I2 --as ci")).exits(0);
    }
    let review = format!(
        "case submit {SENSOR}/review.toml --source electrical --subject sensor-pcb --property electrical_review --dep board=rev-b --independence I3"
    );
    sandbox.run(&review).exits(3).says("several of your keys");
    sandbox.run(&format!("{review} --as ci")).exits(1).says("UNAUTHENTICATED");
    sandbox.run(&format!("{review} --as electrical-reviewer")).exits(0);
    for case in ["fabricate", "release", "deploy"] {
        sandbox.run(&propose(case)).exits(0).says("PASS");
    }

    sandbox.run("gate observe board=rev-c").exits(0);
    sandbox.run(&propose("release")).exits(1).says("REVALIDATION_REQUIRED hil");
    sandbox
        .run("case except release build --kind waiver --valid-for 7d --reason no")
        .exits(1)
        .says("NON_WAIVABLE");
    sandbox.run("case except release hil --kind waiver --valid-for 7d --reason rig").exits(0);
    sandbox.run("case except release pin_map --kind waiver --valid-for 1d --reason rig").exits(0);
    assert_eq!(sandbox.result("case exceptions", 0)["target"], "pin_map");
    for (words, code) in [
        (propose("release"), 0),
        ("case show release --report r.html --report r.md --report r.xml".into(), 2),
    ] {
        for json in ["", "--json"] {
            let said = sandbox.run(&format!("{words} {json}")).exits(code).out;
            assert!(said.contains("WAIVED") && !said.contains("PASS"), "{said}");
        }
    }
    assert!(
        sandbox.read("r.html").contains("<p class=\"verdict\">waived</p>")
            && sandbox.read("r.html").contains("<svg")
    );
    assert!(sandbox.read("r.md").contains("WAIVED") && !sandbox.read("r.md").contains("PASS"));
    assert!(sandbox.read("r.xml").contains("errors=\"2\""));
}
