//! Reads the result, and any subject, out of evidence that other tools wrote.
//!
//! Whatever is not a clear pass is indeterminate, and any failure in a file is the file's result.

use base64::prelude::{BASE64_STANDARD, Engine};
use laas_gate::live::TestResult::{self, Error, Fail, Indeterminate, Pass};
use laas_gate::live::rules::SourceKind;
use serde_json::Value;

/// What a file shows.
pub(super) struct Shown {
    pub result: TestResult,
    /// The digests that it says it is about, as `sha256:…`, if its format says.
    pub subjects: Option<Vec<String>>,
}

pub(super) fn read(kind: SourceKind, text: &str) -> Result<Shown, String> {
    match kind {
        SourceKind::TestRun => test_run(text),
        SourceKind::InToto => statement(json(text)?),
        SourceKind::MlBom => bill_of_materials(&json(text)?),
        SourceKind::Review => review(text),
    }
}

fn json(text: &str) -> Result<Value, String> {
    let read = laas_policy::check_strict_json(text).and_then(|()| serde_json::from_str(text));
    read.map_err(|cause| format!("it is not valid JSON: {cause}"))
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
    let shows = |elements: &[&str], counts: &[&str], statuses: &[&str]| {
        document.descendants().any(|node| {
            let name = node.tag_name().name();
            let counted = |count: &&str| {
                node.attribute(*count).is_some_and(|n| !matches!(n.trim(), "0" | ""))
            };
            let status = node.attribute("status").unwrap_or_default().to_lowercase();
            elements.contains(&name)
                || (name.starts_with("testsuite") && counts.iter().any(counted))
                || statuses.contains(&status.as_str())
        })
    };
    let result = match () {
        _ if shows(&["failure", "rerunFailure"], &["failures"], &["fail", "failed"]) => Fail,
        _ if shows(&["error", "rerunError"], &["errors"], &["error"]) => Error,
        // A test that was skipped, or passed only when it was tried again, shows nothing.
        _ if shows(
            &["skipped", "flakyFailure", "flakyError"],
            &["skipped", "disabled"],
            &["notrun", "skipped", "disabled"],
        ) =>
        {
            Indeterminate
        }
        _ if shows(&["testcase"], &[], &[]) => Pass,
        _ => Indeterminate,
    };
    Ok(Shown { result, subjects: None })
}

/// A statement may come in a DSSE envelope. Its source answers for it by signing it here.
fn statement(mut value: Value) -> Result<Shown, String> {
    if text_at(&value, "/payloadType") == "application/vnd.in-toto+json" {
        let payload = BASE64_STANDARD
            .decode(text_at(&value, "/payload"))
            .ok()
            .and_then(|bytes| String::from_utf8(bytes).ok());
        value = json(&payload.ok_or("its envelope's payload cannot be read")?)?;
    }
    if !text_at(&value, "/_type").starts_with("https://in-toto.io/Statement/") {
        return Err("it is not an in-toto statement".to_owned());
    }
    let at = |pointer| text_at(&value, pointer);
    let named = |result| match result {
        "PASSED" => Pass,
        "FAILED" => Fail,
        _ => Indeterminate,
    };
    let built_by = |builder: &str| if builder.is_empty() { Indeterminate } else { Pass };
    let result = match at("/predicateType") {
        "https://slsa.dev/provenance/v1" => built_by(at("/predicate/runDetails/builder/id")),
        "https://slsa.dev/provenance/v0.2" => built_by(at("/predicate/builder/id")),
        "https://slsa.dev/verification_summary/v1" => named(at("/predicate/verificationResult")),
        "https://in-toto.io/attestation/test-result/v0.1"
            if !items(&value, "/predicate/failedTests").is_empty() =>
        {
            Fail
        }
        "https://in-toto.io/attestation/test-result/v0.1" => named(at("/predicate/result")),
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
