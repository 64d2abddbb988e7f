//! Reads the result, and any subject, out of evidence that other tools wrote.
//!
//! Whatever is not a clear pass is indeterminate, and any failure in a file is the file's result.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use laas_gate::live::TestResult::{self, Error, Fail, Indeterminate, Pass};
use laas_gate::live::rules::{Source, SourceKind};
use roxmltree::Node;
use serde_json::Value;

/// The statuses of a test that ran and passed. Writers have many words for one that did not.
const PASSING: [&str; 7] = ["", "run", "completed", "pass", "passed", "success", "ok"];

/// What a file shows.
pub(super) struct Shown {
    pub result: TestResult,
    /// The digests that it says it is about, as `sha256:…`, if its format says.
    pub subjects: Option<Vec<String>>,
}

pub(super) fn read(source: &Source, text: &str) -> Result<Shown, String> {
    match source.kind {
        SourceKind::TestRun => test_run(text),
        SourceKind::InToto => statement(json(text)?, source),
        SourceKind::MlBom => bill_of_materials(&json(text)?),
        SourceKind::Review => review(text),
    }
}

fn json(text: &str) -> Result<Value, String> {
    laas_policy::parse_strict_json(text).map_err(|cause| format!("it is not valid JSON: {cause}"))
}

fn text_at<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

fn items<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Writers differ in whether a failure shows as an element, a count or a status, so all are read.
fn test_run(text: &str) -> Result<Shown, String> {
    let document = roxmltree::Document::parse(text)
        .map_err(|cause| format!("it is not valid XML: {cause}"))?;
    if !matches!(document.root_element().tag_name().name(), "testsuite" | "testsuites") {
        return Err("it is not a JUnit report".to_owned());
    }
    let is_case = |node: &Node| node.has_tag_name("testcase");
    let suites =
        || document.descendants().filter(|node| node.tag_name().name().starts_with("testsuite"));
    let has =
        |names: &[&str]| document.descendants().any(|node| names.contains(&node.tag_name().name()));
    let counts = |name: &str| {
        suites().any(|suite| suite.attribute(name).is_some_and(|n| !matches!(n.trim(), "0" | "")))
    };
    let cases = document.descendants().filter(is_case);
    let statuses: Vec<_> = cases
        .flat_map(|case| [case.attribute("status"), case.attribute("result")])
        .flatten()
        .map(str::to_lowercase)
        .collect();
    let cut_short = suites().any(|suite| {
        let listed = suite.descendants().filter(is_case).count();
        suite.attribute("tests").is_some_and(|stated| {
            !stated.trim().parse().is_ok_and(|stated: usize| stated <= listed)
        })
    });
    let result = match () {
        _ if has(&["failure", "rerunFailure"])
            || counts("failures")
            || statuses.iter().any(|s| s.starts_with("fail")) =>
        {
            Fail
        }
        _ if has(&["error", "rerunError"])
            || counts("errors")
            || statuses.iter().any(|s| s.starts_with("error")) =>
        {
            Error
        }
        // A test that was skipped, or passed only when it was tried again, shows nothing.
        _ if has(&["skipped", "flakyFailure", "flakyError"])
            || counts("skipped")
            || counts("disabled") =>
        {
            Indeterminate
        }
        _ if cut_short || !statuses.iter().all(|status| PASSING.contains(&status.as_str())) => {
            Indeterminate
        }
        _ if has(&["testcase"]) => Pass,
        _ => Indeterminate,
    };
    Ok(Shown { result, subjects: None })
}

/// A statement may come in a DSSE envelope. Its source answers for it by signing it here.
fn statement(mut value: Value, source: &Source) -> Result<Shown, String> {
    if text_at(&value, "/payloadType") == "application/vnd.in-toto+json" {
        // DSSE allows either alphabet.
        let standard = text_at(&value, "/payload").replace('-', "+").replace('_', "/");
        let payload = BASE64_STANDARD_NO_PAD
            .decode(standard.trim_end_matches('='))
            .ok()
            .and_then(|bytes| String::from_utf8(bytes).ok());
        value = json(&payload.ok_or("its envelope's payload cannot be read")?)?;
    }
    if !text_at(&value, "/_type").starts_with("https://in-toto.io/Statement/") {
        return Err("it is not an in-toto statement".to_owned());
    }
    let at = |pointer| text_at(&value, pointer);
    if !source.predicate_types.contains(at("/predicateType")) {
        return Err(format!(
            "its source does not make statements of type `{}`",
            at("/predicateType")
        ));
    }
    let results =
        ["/predicate/result", "/predicate/verificationResult", "/predicate/verification_result"];
    let failed = results.into_iter().any(|pointer| at(pointer) == "FAILED")
        || items(&value, "/predicate/verifiedLevels").contains(&"FAILED".into())
        || value
            .pointer("/predicate/failedTests")
            .is_some_and(|tests| !tests.is_null() && *tests != Value::Array(Vec::new()));
    let passed = match at("/predicateType") {
        "https://slsa.dev/provenance/v1" => !at("/predicate/runDetails/builder/id").is_empty(),
        "https://slsa.dev/provenance/v0.2" => !at("/predicate/builder/id").is_empty(),
        "https://slsa.dev/verification_summary/v1" => {
            at("/predicate/verificationResult") == "PASSED"
        }
        "https://in-toto.io/attestation/test-result/v0.1" => at("/predicate/result") == "PASSED",
        _ => false,
    };
    let result = match () {
        _ if failed => Fail,
        _ if passed => Pass,
        _ => Indeterminate,
    };
    let digests = items(&value, "/subject")
        .iter()
        .filter_map(|subject| subject.get("digest")?.as_object())
        .flatten();
    let subjects =
        digests.filter_map(|(algorithm, digits)| Some(format!("{algorithm}:{}", digits.as_str()?)));
    Ok(Shown { result, subjects: Some(subjects.collect()) })
}

/// It shows what a model is made of, unless it calls itself incomplete.
fn bill_of_materials(value: &Value) -> Result<Shown, String> {
    if text_at(value, "/bomFormat") != "CycloneDX" {
        return Err("it is not a CycloneDX document".to_owned());
    }
    let components =
        value.pointer("/metadata/component").into_iter().chain(items(value, "/components"));
    let models =
        components.filter(|component| text_at(component, "/type") == "machine-learning-model");
    let subjects = models.flat_map(|model| items(model, "/hashes")).map(|hash| {
        format!(
            "{}:{}",
            text_at(hash, "/alg").replace("SHA-", "sha"),
            text_at(hash, "/content").to_lowercase()
        )
    });
    let incomplete =
        items(value, "/compositions").iter().any(|part| text_at(part, "/aggregate") != "complete");
    Ok(Shown {
        result: if incomplete { Indeterminate } else { Pass },
        subjects: Some(subjects.collect()),
    })
}

fn review(text: &str) -> Result<Shown, String> {
    #[derive(serde::Deserialize)]
    struct Review {
        result: TestResult,
        subject: String,
        #[serde(rename = "findings")]
        _findings: String,
    }
    let Review { result, subject, .. } =
        toml::from_str(text).map_err(|cause| format!("it is not a review: {}", cause.message()))?;
    Ok(Shown { result, subjects: Some(vec![subject]) })
}
