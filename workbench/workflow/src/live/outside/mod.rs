//! Makes evidence out of files that other tools wrote.
//!
//! Whatever is not a clear pass is indeterminate, and any failure in a file is the file's result.

mod dsse;
mod in_toto;
mod json;
mod junit;
mod ml_bom;
mod shown;
mod test_command;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

pub use dsse::check_signers;
use laas_evidence::{Digest, Independence, Name};
use laas_gate::live::rules::{Source, SourceKind};
use laas_gate::live::{Evidence, Facts, Rules, Subject, TestResult};
use shown::{Refusal, Shown};

use crate::Error;
use crate::files::read_bytes;

const MAX_EVIDENCE_BYTES: u64 = 256 << 20;

/// What a source says of a file that another tool wrote.
pub struct Offer {
    /// The source in the rules.
    pub source: Name,
    /// What the file is about.
    pub subject: Name,
    /// That subject's digest. A file that names exactly one needs none.
    pub digest: Option<Name>,
    /// What it establishes.
    pub properties: BTreeSet<Name>,
    /// The class that the source declares.
    pub independence: Independence,
    /// The facts under which it was gathered.
    pub deps: Facts,
    /// For a test report, the run that it is about.
    pub run: Option<TestRun>,
}

/// How the exit code of a test run comes to be known.
pub enum TestRun {
    /// The tests have run, and ended with this code.
    Ended(i32),
    /// This program, with these arguments, is to be run now and will write the report.
    Command(OsString, Vec<OsString>),
}

/// Evidence that is ready to be signed.
pub struct Reading {
    /// Its result is read from the file, and is never the submitter's to state.
    pub evidence: Evidence,
    /// Why the result is not a pass.
    pub reason: Option<String>,
}

/// Checks an offer against the rules, runs its test command if it has one, and reads its file.
pub fn evidence(
    rules: &Rules,
    policy_digest: Digest,
    path: &Path,
    offer: Offer,
) -> Result<Reading, Error> {
    let (known, kind) = look_up(rules, &offer)?;
    let Offer { source, subject, digest, properties, independence, deps, run } = offer;
    let (exit_code, is_written) = match run {
        Some(TestRun::Command(program, words)) => {
            test_command::run(&program, &words, path).map(|(code, wrote)| (Some(code), wrote))?
        }
        Some(TestRun::Ended(code)) => (Some(code), true),
        None => (None, true),
    };
    let (bytes, unread) = match is_written.then(|| read_bytes(path, MAX_EVIDENCE_BYTES)) {
        None => (Vec::new(), Some("the command did not write the report".to_owned())),
        Some(Ok(bytes)) => (bytes, None),
        // With nothing to say that a run went wrong, the path is only mistyped.
        Some(Err(fault))
            if known.kind != SourceKind::TestRun
                || (!path.is_file() && exit_code.unwrap_or(0) == 0) =>
        {
            return Err(fault);
        }
        Some(Err(fault)) => (Vec::new(), Some(fault.to_string())),
    };
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let shown = match known.kind {
        SourceKind::TestRun => Ok(junit::read(unread.map_or(Ok(&text), Err), exit_code)),
        SourceKind::InToto => in_toto::read(&text, known),
        SourceKind::MlBom => ml_bom::read(&text, digest.as_ref().map(Name::as_str)),
        SourceKind::Review => review(&text),
    };
    let shown = shown.map_err(|Refusal { fault, help }| Error::content(path, fault, help))?;
    let digest = subject_digest(path, digest, shown.subjects.as_deref())?;
    let (result, reason) = shown.shortfall.unzip();
    let evidence = Evidence {
        subject: Subject { kind, reference: subject, digest },
        result: result.unwrap_or(TestResult::Pass),
        payload_digest: Digest::of(&bytes),
        kind: known.kind,
        exit_code: shown.exit_code,
        policy_digest,
        source,
        properties,
        independence,
        deps,
    };
    Ok(Reading { evidence, reason })
}

/// The offer's source and its subject's type. A failure under a mistyped name would count against
/// nothing, and a long test run should not end in a mistake that could be seen before it.
fn look_up<'a>(rules: &'a Rules, offer: &Offer) -> Result<(&'a Source, Name), Error> {
    let Offer { source, subject, properties, .. } = offer;
    let unknown = |what: String| {
        let fault = format!("the signed rules have no {what}");
        Error::request(fault, "`laas gate pin` signs new rules")
    };
    let known = rules.sources.get(source).ok_or_else(|| unknown(format!("source `{source}`")))?;
    let claims: Vec<_> = rules
        .claims()
        .filter_map(|claim| Some((claim.subject.as_ref().filter(|s| s.names(subject))?, claim)))
        .collect();
    let (claimed, _) = claims.first().ok_or_else(|| unknown(format!("claim about `{subject}`")))?;
    let needed = |property: &&Name| claims.iter().any(|(_, c)| c.properties.contains(*property));
    if let Some(stray) = properties.iter().find(|property| !needed(property)) {
        return Err(unknown(format!("claim that needs `{stray}` of `{subject}`")));
    }
    match known.kind {
        SourceKind::TestRun if offer.digest.is_none() => {
            Err(Error::request("a test report does not name its subject", SAY_WHICH))
        }
        kind if kind != SourceKind::TestRun && offer.run.is_some() => Err(Error::request(
            format!("the source `{source}` is not of the kind `test_run`"),
            "leave out the command or `--exit-code`",
        )),
        _ => Ok((known, claimed.kind.clone())),
    }
}

const SAY_WHICH: &str = "say which with `--digest`";

fn subject_digest(
    path: &Path,
    given: Option<Name>,
    named: Option<&[String]>,
) -> Result<Name, Error> {
    let digest = match (given, named) {
        (Some(given), Some(named)) if !named.iter().any(|digest| digest == given.as_str()) => {
            let named = if named.is_empty() { "none".to_owned() } else { named.join(", ") };
            let fault = format!("it is not about `{given}`");
            return Err(Error::content(path, fault, format!("it names: {named}")));
        }
        (None, Some([only])) => only.parse().ok(),
        (given, _) => given,
    };
    digest.ok_or_else(|| Error::content(path, "it does not name one subject", SAY_WHICH))
}

fn review(text: &str) -> Result<Shown, Refusal> {
    #[derive(serde::Deserialize)]
    struct Review {
        result: TestResult,
        subject: String,
        findings: String,
    }
    let Review { result, subject, findings } =
        toml::from_str(text).map_err(|cause| format!("it is not a review: {}", cause.message()))?;
    let shortfall = (result != TestResult::Pass).then_some((result, findings));
    Ok(Shown { shortfall, subjects: Some(vec![subject]), ..Shown::default() })
}
