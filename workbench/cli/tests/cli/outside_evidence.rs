//! `case submit` on files from other tools. `outside_evidence/README.md` says where each is from.

use serde_json::{Value, json};

use crate::cases::gate_with_rules;
use crate::harness::{Run, Sandbox, repository};

const RULES: &str = "datasets/temperature-sensor/gate.toml";
const PROVENANCE: &str = "https://slsa.dev/provenance/v1";
const SUMMARY: &str = "https://slsa.dev/verification_summary/v1";
const TESTS: &str = "https://in-toto.io/attestation/test-result/v0.1";
const OTHER: &str = "https://example.com/other";

fn fixture(name: &str) -> String {
    let folder = repository("workbench/cli/tests/cli/outside_evidence");
    std::fs::read_to_string(folder.join(name)).unwrap()
}

/// The sensor's rules, with sources that can all speak of its firmware.
struct Gate(Sandbox);

impl Gate {
    fn new() -> Self {
        Self::with_signers(&["cosign", "ecdsa", "ed25519", "rsa"])
    }

    fn with_signers(keys: &[&str]) -> Self {
        let people = [
            "--name product-lead --role approver,observer",
            "--name ci --role source --independence I2",
        ];
        let sandbox = gate_with_rules(RULES, &people);
        let signers: Vec<_> =
            keys.iter().map(|key| fixture(&format!("in-toto/{key}.pub"))).collect();
        let types = json!([PROVENANCE, SUMMARY, TESTS, OTHER]);
        let rules = [
            ("tests", "kind = 'test_run'".to_owned()),
            ("bom", "kind = 'ml_bom'".to_owned()),
            ("bare", format!("kind = 'in_toto'\npredicate_types = {types}")),
            (
                "signed",
                format!(
                    "kind = 'in_toto'\npredicate_types = {types}\nsigners = {}",
                    json!(signers)
                ),
            ),
        ]
        .map(|(name, rest)| {
            format!("[sources.{name}]\nkeys = ['ci']\nmay_establish = ['build']\n{rest}\n")
        });
        sandbox.write(RULES, sandbox.read(RULES) + &rules.concat());
        sandbox.run(&format!("gate pin {RULES}")).exits(0);
        sandbox.run("gate observe --facts datasets/temperature-sensor/facts.json").exits(0);
        Self(sandbox)
    }

    fn run(&self, source: &str, more: &str) -> Run {
        let about = format!("--subject sensor-firmware --digest sha256:{}", "2".repeat(64));
        self.0.run(&format!(
            "case submit file --source {source} {about} --property build --independence I2 {more}"
        ))
    }

    fn submit(&self, source: &str, content: &str, more: &str) -> Run {
        self.0.write("file", content);
        self.run(source, more)
    }

    #[track_caller]
    fn reads(&self, source: &str, content: &str, more: &str, result: &str) {
        let code =
            ["pass", "fail", "indeterminate"].iter().position(|it| *it == result).unwrap_or(1);
        let run = self.submit(source, content, &format!("--json {more}"));
        assert_eq!(
            (run.json()["result"].as_str(), run.code),
            (Some(result), code as i32),
            "{}{content}",
            run.out
        );
    }
}

#[test]
fn real_runners_reports_pass_only_with_an_exit_code_of_zero() {
    let gate = Gate::new();
    for (name, code, alone, with_code) in [
        ("pytest_passes", 0, "indeterminate", "pass"),
        ("pytest_subtests", 0, "indeterminate", "pass"),
        ("node_passes", 0, "indeterminate", "pass"),
        ("jest_passes", 0, "indeterminate", "pass"),
        ("mocha_xunit_passes", 0, "indeterminate", "pass"),
        ("vitest_passes", 0, "indeterminate", "pass"),
        ("pytest_rerun", 0, "indeterminate", "indeterminate"),
        ("pytest_skipped", 0, "indeterminate", "indeterminate"),
        ("pytest_exit", 2, "indeterminate", "error"),
        ("pytest_interrupted", 2, "indeterminate", "error"),
        ("node_hook_threw", 1, "indeterminate", "error"),
        ("jest_broken_file", 1, "indeterminate", "error"),
        ("node_parent_failed", 1, "fail", "fail"),
    ] {
        let report = fixture(&format!("junit/{name}.{code}.xml"));
        gate.reads("tests", &report, "", alone);
        gate.reads("tests", &report, &format!("--exit-code {code}"), with_code);
    }
}

#[test]
fn a_trace_of_a_bad_run_outweighs_an_exit_code_of_zero() {
    let gate = Gate::new();
    for (name, more, result) in [
        ("pytest_exit", "--exit-code 0", "indeterminate"),
        ("pytest_int", "--exit-code 0", "indeterminate"),
        ("pytest_rerun", "--exit-code 0", "indeterminate"),
        ("node_parent_failed", "--exit-code 0", "fail"),
        ("node_hook_threw", "", "indeterminate"),
        ("jest_broken_file", "", "indeterminate"),
    ] {
        gate.reads("tests", &fixture(&format!("minimal/{name}.xml")), more, result);
    }
    for (attributes, inside, result) in [
        ("failures='0'", "", "pass"),
        ("", "<testcase name='b' status='run' result='completed'/>", "pass"),
        ("failures='0'", "<testcase name='b'><failure/></testcase>", "fail"),
        ("failures='1'", "", "fail"),
        ("", "<testcase name='b' status='FAILURE'/>", "fail"),
        ("", "<error/>", "error"),
        ("", "<testcase name='b'><skipped/></testcase>", "indeterminate"),
        ("", "<testcase name='b'><flakyFailure/></testcase>", "indeterminate"),
        ("", "<testcase name='b'><unheard-of/></testcase>", "indeterminate"),
        ("", "<testcase name='b' status='untested'/>", "indeterminate"),
        ("", "<testcase name='a'/>", "indeterminate"),
        ("", "<!-- cancelled 1 -->", "indeterminate"),
        ("", "<testcase name='b.js' file='/work/b.js'/>", "indeterminate"),
        ("tests='500'", "", "indeterminate"),
    ] {
        let suite = format!("<testsuite {attributes}><testcase name='a'/>{inside}</testsuite>");
        gate.reads(
            "tests",
            &format!("\u{feff}<testsuites>{suite}</testsuites>"),
            "--exit-code 0",
            result,
        );
    }
    gate.reads("tests", "<testsuite tests='0'/>", "--exit-code 0", "indeterminate");
    gate.reads("tests", "<html><testcase/></html>", "--exit-code 0", "indeterminate");
}

#[test]
fn a_run_counts_though_its_report_is_cut_short_or_missing() {
    let gate = Gate::new();
    gate.run("tests", "--exit-code 0").exits(3);
    gate.run("tests", "--exit-code 137").exits(1).says("`error`");
    for (report, more, result) in [
        ("", "--exit-code 0", "indeterminate"),
        ("<testsuite failures='0'><testcase name='a'/>", "", "indeterminate"),
        ("<testsuite><testcase name='a'/>", "--exit-code 137", "error"),
        ("<testsuite failures=\"2\"><testc", "", "fail"),
        ("<testsuite><testcase name='a'><failure mess", "--exit-code 0", "fail"),
    ] {
        gate.reads("tests", report, more, result);
    }
}

#[test]
fn a_report_may_state_its_runs_exit_code() {
    let gate = Gate::new();
    let report = |code: &str| {
        let stated =
            format!("<properties><property name='exit_code' value='{code}'/></properties>");
        format!("<testsuite>{stated}<testcase name='a'/></testsuite>")
    };
    gate.reads("tests", &report("0"), "", "pass");
    gate.reads("tests", &report("0"), "--exit-code 1", "error");
    gate.reads("tests", &report("1"), "--exit-code 0", "error");
    gate.reads("tests", &report("fine"), "--exit-code 0", "indeterminate");
    let merged = |code| format!("<testsuites>{}</testsuites>", report(code));
    gate.reads("tests", &merged("1"), "--exit-code 0", "error");
    gate.reads("tests", &merged("0"), "", "indeterminate");
}

#[test]
#[cfg(unix)]
fn the_test_command_is_run_and_its_exit_code_is_signed() {
    let gate = Gate::new();
    gate.0.write("report", fixture("junit/jest_broken_file.1.xml"));
    let run = |ending: &str| {
        gate.0.write("test.sh", format!("echo chatter; cp report file; {ending}"));
        gate.run("tests", "--json -- sh test.sh")
    };
    for (ending, code, result) in
        [("exit 0", 0, "pass"), ("exit 7", 7, "error"), ("kill $$", 143, "error")]
    {
        let said = run(ending).says("chatter").json();
        assert_eq!((&said["result"], &said["exit_code"]), (&json!(result), &json!(code)));
    }
    gate.0.run("case show release").exits(1).says("CONTRADICTED");

    gate.run("tests", "-- true").says("`indeterminate`: the command did not write the report");
    gate.run("tests", "-- ./absent").exits(3).says("./absent");
    gate.run("tests", "--exit-code 0 -- true").exits(3).says("cannot be used with");
    for (source, more) in [("mistyped", ""), ("bom", ""), ("tests", "--as nobody")] {
        gate.run(source, &format!("{more} -- touch ran")).exits(3);
        assert!(!gate.0.path("ran").exists());
    }
}

#[test]
fn an_envelope_counts_only_with_a_signers_signature() {
    let (gate, stranger) = (Gate::new(), Gate::with_signers(&["ed25519"]));
    let statement = gate.0.read("datasets/temperature-sensor/provenance.json");
    for name in ["cosign", "cosign-bundle", "ecdsa", "ed25519", "rsa"] {
        let file = fixture(&format!("in-toto/{name}.json"));
        gate.reads("signed", &file, "", "pass");
        gate.reads("bare", &file, "", "indeterminate");
        stranger.submit("signed", &file, "").exits(if name == "ed25519" { 0 } else { 3 });

        let whole: Value = serde_json::from_str(&file).unwrap();
        let envelope = whole.get("dsseEnvelope").unwrap_or(&whole);
        for (key, value) in [
            ("payload", sealed(&statement)["payload"].take()),
            ("payloadType", json!("application/vnd.in-toto.provenance+json")),
            ("signatures", json!([])),
        ] {
            let mut changed = envelope.clone();
            changed[key] = value;
            gate.submit("signed", &changed.to_string(), "").exits(3).says("no valid signature");
        }
    }
    gate.reads("bare", &statement, "", "pass");
    gate.submit("signed", &statement, "").exits(3).says("it is not signed");
}

fn sealed(statement: &str) -> Value {
    let key = laas_evidence::SecretKey::generate().unwrap();
    json!(
        laas_evidence::Envelope::seal("application/vnd.in-toto+json", statement.as_bytes(), &key)
            .unwrap()
    )
}

#[test]
fn signers_that_could_check_nothing_are_not_pinned() {
    let Gate(sandbox) = Gate::new();
    let rules = sandbox.read(RULES);
    for (old, new, fault) in [
        ("PUBLIC KEY", "PRIVATE KEY", "is not one public key"),
        ("signers = [", "signers = ['cosign.pub', ", "is not one public key"),
        ("kind = 'ml_bom'", "kind = 'ml_bom'\nsigners = ['a']", "only for `in_toto`"),
    ] {
        sandbox.write(RULES, &rules).edit(RULES, old, new);
        sandbox.run(&format!("gate pin {RULES}")).exits(3).says(fault);
    }
}

#[test]
fn a_statements_result_and_subject_are_read_from_it() {
    let gate = Gate::new();
    let statement = |kind: &str, predicate: &Value, digit: &str| {
        let subject = json!([{"digest": {"sha256": digit.repeat(64)}}]);
        json!({"_type": "https://in-toto.io/Statement/v1", "subject": subject,
               "predicateType": kind, "predicate": predicate})
        .to_string()
    };
    let (passed, failed) =
        (json!({"verificationResult": "PASSED"}), json!({"verificationResult": "FAILED"}));
    for (kind, predicate, result) in [
        (SUMMARY, passed.clone(), "pass"),
        (SUMMARY, json!({"verificationResult": "PASSED", "verifiedLevels": ["FAILED"]}), "fail"),
        (TESTS, json!({"result": "PASSED", "failedTests": ["a"]}), "fail"),
        (TESTS, json!({"result": "PASSED", "passedTests": []}), "indeterminate"),
        (TESTS, json!({"result": "WARNED"}), "indeterminate"),
        (PROVENANCE, json!({}), "indeterminate"),
        (OTHER, json!({"result": "PASSED"}), "indeterminate"),
        (OTHER, json!({"verification_result": "FAILED"}), "fail"),
    ] {
        gate.reads("bare", &statement(kind, &predicate, "2"), "", result);
    }
    gate.reads("bare", &sealed(&statement(SUMMARY, &failed, "2")).to_string(), "", "fail");
    gate.submit("bare", &statement(SUMMARY, &passed, "9"), "").exits(3).says("it is not about");
    gate.submit("bare", &statement("x", &passed, "2"), "").exits(3).says("statements of type `x`");
    gate.0
        .run("case submit file --source bom --subject sensor-firmwear --property build")
        .exits(3)
        .says("no claim about");
}

#[test]
fn a_bom_must_describe_the_model_that_it_is_offered_for() {
    let gate = Gate::new();
    for (name, result) in [("complete", "pass"), ("nested", "pass"), ("bare", "indeterminate")] {
        gate.reads("bom", &fixture(&format!("minimal/bom_{name}.json")), "", result);
    }
    let other = fixture("minimal/bom_other_complete.json");
    for bom in [other.replace("excluded", "required"), other] {
        gate.submit("bom", &bom, "").exits(3).says("it is not about");
    }

    let model = |digit: &str| {
        let hashes = json!([{"alg": "SHA-256", "content": digit.repeat(64)}]);
        json!({"type": "machine-learning-model", "name": "m", "bom-ref": digit, "hashes": hashes})
    };
    let bom = |components: Value, aggregate: &str, of: &str| {
        json!({"bomFormat": "CycloneDX", "specVersion": "1.6", "components": components,
               "compositions": [{"aggregate": aggregate, "assemblies": [of]}]})
        .to_string()
    };
    let both = json!([model("2"), model("9")]);
    gate.reads("bom", &bom(both.clone(), "complete", "2"), "", "pass");
    gate.reads("bom", &bom(both, "complete", "9"), "", "indeterminate");
    gate.reads("bom", &bom(json!([model("2")]), "unknown", "2"), "", "indeterminate");
    let unused = json!([{"type": "application", "name": "a", "scope": "excluded", "components": [model("2")]}]);
    let library =
        bom(json!([model("2")]), "complete", "2").replace("machine-learning-model", "library");
    for bom in [bom(unused, "complete", "2"), library] {
        gate.submit("bom", &bom, "").exits(3).says("it is not about");
    }
}
