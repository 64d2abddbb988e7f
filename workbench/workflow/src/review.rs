//! Challenging and approving a qualification, in the workspace or from an export.

use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use laas_evidence::{Name, Role, SecretKey};
use laas_registry::{
    Act, Challenge, Event, Finding, Judged, Note, Publisher, RegistryError, Severity, SignedNote,
    Snapshot,
};
use laas_results::{Reviewed, Statuses};

use crate::files::{read_text, write_output};
use crate::lifecycle::{self, Reference};
use crate::{Error, Workspace, reporting};

/// A step, as a person asks for it.
#[expect(missing_docs, reason = "docs/review.md describes the fields")]
pub enum Request {
    /// Opens a finding.
    Raise { severity: Severity, text: String, owner: Option<Name>, due: Option<Timestamp> },
    /// Answers one.
    Respond { number: u64, text: String },
    /// Closes one.
    Close { number: u64, text: String },
    /// Approves a dossier.
    Sign { conditions: Vec<String> },
}

/// A note that has been signed and could be recorded.
pub struct Draft {
    /// The note.
    pub signed: SignedNote,
    key: SecretKey,
}

/// How long a finding has when its reviewer gives no date.
fn usual_time(severity: Severity) -> SignedDuration {
    SignedDuration::from_hours(24 * if severity == Severity::Minor { 90 } else { 30 })
}

/// Sets how many reviewers must sign each qualification.
pub fn require(workspace: &Workspace, signatures: u8, reason: String) -> Result<u64, Error> {
    lifecycle::record(workspace, Event::ReviewRequired { signatures }, Some(reason))
}

fn attempt<'a>(snapshot: &'a Snapshot, named: &str) -> Result<&'a Judged, Error> {
    let event = reporting::find_attempt(snapshot, named, Timestamp::now())?;
    Ok(reporting::judged(snapshot, event)?.1)
}

/// What a person signs must be what they read, so their words may fit only one version that waits.
fn to_sign<'a>(snapshot: &'a Snapshot, named: &str) -> Result<&'a Judged, Error> {
    let (judged, shown) =
        (attempt(snapshot, named)?, show(snapshot, None, Some(named), Timestamp::now())?);
    let ours = judged.attempt.verifier.pin();
    let waits = |it: &&Reviewed| {
        it.standing.turns_on_review()
            && (it.review.lacking() > 0 || it.review.signed().count() == 0)
    };
    match shown.iter().filter(waits).find(|it| it.verifier != ours) {
        None => Ok(judged),
        Some(other) => Err(Error::request(
            format!("`{named}` could be `{ours}` or `{}`", other.verifier),
            "name the version, or the dossier that you read",
        )),
    }
}

/// The latest attempt of the verifier that a person names, and whether they named its version.
fn challenged<'a>(snapshot: &'a Snapshot, named: &str) -> Result<(&'a Judged, bool), Error> {
    let ledger = snapshot.ledger();
    let reference = named.parse::<Reference>().ok();
    let Some(reference) = reference.filter(|it| !ledger.qualifications_of(it.id()).is_empty())
    else {
        return Ok((attempt(snapshot, named)?, true));
    };
    let listings = lifecycle::show(snapshot, &reference, Timestamp::now())?;
    let latest = listings.iter().flat_map(|it| &it.attempts).map(|it| it.sequence).max();
    // A requirement such as `^1` may allow several versions, and none of them may be missed.
    Ok((reporting::judged(snapshot, latest.unwrap_or_default())?.1, reference.is_exact()))
}

fn finding(snapshot: &Snapshot, verifier: &Name, number: u64) -> Result<Finding, Error> {
    let mut all = snapshot.ledger().findings().into_iter();
    all.find(|it| (&it.verifier, it.number) == (verifier, number)).ok_or_else(|| {
        Error::request(
            format!("`{verifier}` has no finding {number}"),
            "`laas review show` lists the findings",
        )
    })
}

/// Signs a step on the verifier or dossier that is `named`, with the key of `holder`.
pub fn draft(
    workspace: &Workspace,
    snapshot: &Snapshot,
    named: &str,
    request: Request,
    holder: Option<&str>,
) -> Result<Draft, Error> {
    let (ledger, now) = (snapshot.ledger(), Timestamp::now());
    let (judged, is_one_version) = match request {
        Request::Sign { .. } => (to_sign(snapshot, named)?, true),
        _ => challenged(snapshot, named)?,
    };
    let verifier = &judged.attempt.verifier;
    let id_of = |number| finding(snapshot, &verifier.whole.id, number).map(|found| found.id);
    let act = match request {
        Request::Raise { due: Some(due), .. } if due <= now => {
            return Err(Error::request("that due date has passed", "give today or a later day"));
        }
        Request::Raise { severity, text, owner, due } => Act::Raise(Challenge {
            version: is_one_version.then(|| verifier.version.clone()),
            severity,
            text,
            owner: owner.or_else(|| ledger.holder(judged.signer).parse().ok()).ok_or_else(
                || Error::request("the author's key has no name", "name an owner with `--owner`"),
            )?,
            due: due.unwrap_or(now + usual_time(severity)),
        }),
        Request::Respond { number, text } => Act::Respond { finding: id_of(number)?, text },
        Request::Close { number, text } => Act::Close { finding: id_of(number)?, text },
        Request::Sign { .. } if judged.revoked => {
            return Err(Error::request("that pass has been revoked", "sign its renewal"));
        }
        Request::Sign { conditions } => Act::Sign {
            dossier: judged.attempt.dossier,
            until: judged.attempt.grant.as_ref().map_or(now, |grant| grant.expires_at),
            conditions,
        },
    };
    let role = if matches!(act, Act::Respond { .. }) { Role::Validator } else { Role::Reviewer };
    let key = workspace.keys.signer(ledger, &[role], holder)?;
    let note = Note {
        registry: ledger.founder().ok_or(RegistryError::Untrusted)?,
        seen: snapshot.checkpoint().size,
        verifier: verifier.whole.id.clone(),
        by: key.public(),
        signed_at: now,
        act,
    };
    let signed = note.sign(&key)?;
    match ledger.objection_to(&signed) {
        Some(objection) => Err(RegistryError::Refused(objection).into()),
        None => Ok(Draft { signed, key }),
    }
}

impl Draft {
    /// Appends it to the log with its signer's own key, so that a reviewer needs nobody's leave.
    pub fn record(&self, workspace: &Workspace) -> Result<u64, Error> {
        let event = Event::Reviewed(Box::new(self.signed.clone()));
        let mut publisher = Publisher::open(&workspace.registry(), &workspace.trust()?, None)?;
        Ok(publisher.append(event, &[], None, &self.key, Timestamp::now())?)
    }

    /// Writes it to a new file, for a validator to record.
    pub fn write(&self, path: &Path, inputs: &[PathBuf]) -> Result<(), Error> {
        if path.is_file() {
            let fault =
                format!("`{}` exists, and may hold a note not yet recorded", path.display());
            return Err(Error::request(fault, "choose another name"));
        }
        write_output(path, format!("{:#}\n", serde_json::json!(self.signed)).as_bytes(), inputs)
    }
}

/// Records a note that a reviewer handed back.
pub fn add(workspace: &Workspace, path: &Path) -> Result<(u64, SignedNote), Error> {
    let signed: SignedNote = serde_json::from_str(&read_text(path)?).map_err(|cause| {
        let help = "`laas review` writes one when it is given `--out`";
        Error::content(path, format!("it is not a signed note: {cause}"), help)
    })?;
    let event = Event::Reviewed(Box::new(signed.clone()));
    // Every verifier's events are read, since its signer may have written it under another name.
    let (mut publisher, key) = workspace.publisher(None)?;
    Ok((publisher.append(event, &[], None, &key, Timestamp::now())?, signed))
}

/// The review of one attempt.
fn of_attempt(
    snapshot: &Snapshot,
    statuses: Option<&Statuses>,
    event: u64,
    at: Timestamp,
) -> Result<Reviewed, Error> {
    let (known, judged) = reporting::judged(snapshot, event)?;
    let holds = reporting::holds(snapshot, &known.only(event), at);
    let status =
        statuses.filter(|_| judged.attempt.grant.is_some()).and_then(|all| all.of(&judged.attempt));
    Ok(Reviewed {
        verifier: known.verifier.pin(),
        actor_id: known.actor.id.clone(),
        claim_class: known.claim_class.clone(),
        scope: judged.attempt.scope.clone(),
        dossier_id: judged.attempt.dossier,
        author: snapshot.ledger().holder(judged.signer).to_owned(),
        standing: holds.err().unwrap_or(laas_registry::Standing::Current),
        doubt: crate::doubts::on_record(known, judged),
        state: status.map(|status| status.state),
        changed: status.map(|status| status.changed.clone()).unwrap_or_default(),
        review: snapshot.ledger().review_of(judged),
    })
}

/// The review of the dossier that is `named`. For a verifier, or for none, that of every pass that
/// is in force or waits on its review, and of any last attempt that has a finding or was named.
/// An export has no `statuses`.
pub fn show(
    snapshot: &Snapshot,
    statuses: Option<&Statuses>,
    named: Option<&str>,
    at: Timestamp,
) -> Result<Vec<Reviewed>, Error> {
    let ledger = snapshot.ledger();
    let reference = named.and_then(|named| named.parse::<Reference>().ok());
    let reference = reference.filter(|it| !ledger.qualifications_of(it.id()).is_empty());
    match (named, &reference) {
        (_, Some(reference)) => drop(lifecycle::show(snapshot, reference, at)?),
        (Some(named), None) => {
            return Ok(vec![of_attempt(
                snapshot,
                statuses,
                attempt(snapshot, named)?.sequence,
                at,
            )?]);
        }
        (None, None) => {}
    }
    let mut shown: Vec<Reviewed> = Vec::new();
    for known in ledger.qualifications() {
        let verifier = &known.verifier;
        if reference.as_ref().is_some_and(|it| !it.names(verifier)) {
            continue;
        }
        let earlier = shown.len();
        for (age, judged) in known.attempts.iter().rev().enumerate() {
            let one = of_attempt(snapshot, statuses, judged.sequence, at)?;
            let is_of_note = age == 0 && (named.is_some() || !one.review.findings.is_empty());
            let repeats = shown
                .iter()
                .skip(earlier)
                .any(|later| (later.dossier_id, later.standing) == (one.dossier_id, one.standing));
            if (one.standing.turns_on_review() || is_of_note) && !repeats {
                shown.push(one);
            }
        }
    }
    Ok(shown)
}
