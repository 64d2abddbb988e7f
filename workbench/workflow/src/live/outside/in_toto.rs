//! in-toto statements, bare or in an envelope.

use laas_gate::live::TestResult::Fail;
use laas_gate::live::rules::Source;
use serde_json::Value;

use super::dsse::Opened;
use super::json::{items, parse, text_at};
use super::shown::{Refusal, Shortfall, Shown, doubt};

pub(super) fn read(text: &str, source: &Source) -> Result<Shown, Refusal> {
    let file = parse(text)?;
    let envelope = Opened::of(&file)?;
    check_signature(envelope.as_ref(), source)?;
    let unchecked = (envelope.is_some() && source.signers.is_empty())
        .then(|| doubt("its source lists no `signers` by which to check the envelope's signature"));
    let inner = envelope.map(payload).transpose()?;
    let statement = inner.as_ref().unwrap_or(&file);

    if !text_at(statement, "/_type").starts_with("https://in-toto.io/Statement/") {
        return Err("it is not an in-toto statement".into());
    }
    let kind = text_at(statement, "/predicateType");
    if !source.predicate_types.contains(kind) {
        return Err(format!("its source does not make statements of type `{kind}`").into());
    }
    let subjects = items(statement, "/subject").iter();
    let digests = subjects.filter_map(|subject| subject.get("digest")?.as_object()).flatten();
    let subjects =
        digests.filter_map(|(algorithm, digits)| Some(format!("{algorithm}:{}", digits.as_str()?)));
    Ok(Shown {
        shortfall: shortfall(kind, statement.get("predicate").unwrap_or(&Value::Null))
            .or(unchecked),
        subjects: Some(subjects.collect()),
        ..Shown::default()
    })
}

/// A source with `signers` passes on only what one of them signed.
fn check_signature(envelope: Option<&Opened>, source: &Source) -> Result<(), Refusal> {
    let (fault, help) = match envelope {
        _ if source.signers.is_empty() => return Ok(()),
        Some(envelope) if envelope.is_signed_by_any(&source.signers) => return Ok(()),
        Some(_) => (
            "its envelope has no valid signature by one of its source's `signers`",
            "it was changed after it was signed, or another key signed it",
        ),
        None => (
            "it is not signed, and its source lists `signers`",
            "hand in the DSSE envelope or the Sigstore bundle",
        ),
    };
    Err(Refusal { fault: fault.to_owned(), help })
}

fn payload(envelope: Opened) -> Result<Value, Refusal> {
    let kind = envelope.payload_type;
    // The type may name the predicate, as in `application/vnd.in-toto.provenance+json`.
    let rest = kind.strip_prefix("application/vnd.in-toto").and_then(|it| it.strip_suffix("+json"));
    if !rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.')) {
        return Err(format!("its envelope holds `{kind}`, not an in-toto statement").into());
    }
    parse(str::from_utf8(&envelope.payload).map_err(|_| "its envelope's payload is not text")?)
}

fn shortfall(kind: &str, predicate: &Value) -> Option<Shortfall> {
    let at = |pointer| text_at(predicate, pointer);
    let is_filled = |tests: &Value| !tests.is_null() && *tests != Value::Array(Vec::new());
    if ["/result", "/verificationResult", "/verification_result"].map(at).contains(&"FAILED")
        || items(predicate, "/verifiedLevels").contains(&"FAILED".into())
        || predicate.get("failedTests").is_some_and(is_filled)
    {
        return Some((Fail, "it reports a failure".to_owned()));
    }
    const NO_BUILDER: &str = "it names no builder";
    const NOT_PASSED: &str = "its result is not `PASSED`";
    let (passed, otherwise) = match kind {
        "https://slsa.dev/provenance/v1" => (!at("/runDetails/builder/id").is_empty(), NO_BUILDER),
        "https://slsa.dev/provenance/v0.2" => (!at("/builder/id").is_empty(), NO_BUILDER),
        "https://slsa.dev/verification_summary/v1" => {
            (at("/verificationResult") == "PASSED", NOT_PASSED)
        }
        "https://in-toto.io/attestation/test-result/v0.1"
            if predicate.get("passedTests").is_some_and(|tests| !is_filled(tests)) =>
        {
            (false, "its list of passed tests is empty")
        }
        "https://in-toto.io/attestation/test-result/v0.1" => {
            (at("/result") == "PASSED", NOT_PASSED)
        }
        _ => (false, "what a pass looks like is not known for its type"),
    };
    (!passed).then(|| doubt(otherwise))
}
