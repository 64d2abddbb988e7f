//! What an attempt earned, what of that holds now, and why.

use laas_engine::qualify::{Effect, Qualification, Treatment};
use laas_policy::Tier;
use laas_registry::Standing;
use laas_results::{Seen, State};

use super::summary::{objections, opening};
use super::*;

/// What has changed in the workspace since a pass that still holds.
pub(super) fn changes(attempt: &Attempt) -> &[String] {
    match &attempt.seen {
        Seen::InWorkspace(Some(status)) if attempt.holds.is_ok() => &status.changed,
        _ => &[],
    }
}

/// Whether a pass that holds is doubted by the record, or cannot be checked against its files.
fn is_in_doubt(attempt: &Attempt) -> bool {
    attempt.holds.is_ok() && (attempt.doubt.is_some() || is_unknown(attempt))
}

fn is_unknown(attempt: &Attempt) -> bool {
    matches!(&attempt.seen, Seen::InWorkspace(Some(it)) if it.state == State::Unknown)
}

/// Whether a gate would give it less than it earned.
pub(super) fn has_lapsed(attempt: &Attempt) -> bool {
    let earned = attempt.evidence.dossier.ct_ceiling;
    earned.is_some() && attempt.holds.ok() != earned
}

/// Whether its results are only history, and so must not be shown as good news.
pub(super) fn is_past(attempt: &Attempt) -> bool {
    (has_lapsed(attempt) && attempt.holds != Err(Standing::Unsigned))
        || !changes(attempt).is_empty()
}

pub(super) fn verdict(attempt: &Attempt) -> Verdict {
    let earned = attempt.evidence.dossier.verdict;
    match attempt.holds {
        _ if is_past(attempt) => Verdict::Fail,
        Err(Standing::Unsigned) => earned.max(Verdict::Indeterminate),
        _ if is_in_doubt(attempt) => earned.max(Verdict::Indeterminate),
        _ => earned,
    }
}

pub(super) fn decision(attempt: &Attempt) -> Ruling {
    let (dossier, verdict) = (&*attempt.evidence.dossier, verdict(attempt));
    let (claim, floor) = (&dossier.claim, dossier.criteria.approval_floor);
    let (target, role) = (claim.target_ct, role(&claim.actor.id, &claim.claim_class));
    let (lapsed, awaits) = (has_lapsed(attempt), attempt.holds == Err(Standing::Unsigned));
    let outcome = match (dossier.ct_ceiling, attempt.holds) {
        (None, _) => format!("earned no tier {role}"),
        (Some(earned), _) if awaits && attempt.version_holds.is_some() => {
            format!(
                "earned {earned} {role}, but a gate relies on another pass until this one is signed off"
            )
        }
        (Some(earned), _) if awaits => {
            format!("earned {earned} {role}, but gates nothing until it is signed off")
        }
        (Some(earned), Err(_)) => format!("earned {earned} {role}, but that does not hold now"),
        (Some(earned), Ok(held)) if lapsed => {
            format!("earned {earned} {role}, but now holds only {held}")
        }
        (Some(earned), _) if is_past(attempt) => {
            format!("earned {earned} {role}, but has changed since")
        }
        (Some(earned), _) if is_in_doubt(attempt) => {
            format!("earned {earned} {role}, but whether that is still true of it is not known")
        }
        (Some(earned), _) if earned != target => format!("earned {earned} but not {target} {role}"),
        (Some(earned), _) if matches!(attempt.seen, Seen::InExport { .. }) => {
            format!("earned {earned} {role}, as far as this export shows")
        }
        (Some(earned), _) => format!("may gate up to {earned} {role}"),
    };
    let held = attempt.holds.ok();
    let lapse = (lapsed && !awaits)
        .then(|| format!("As of {}, {}.", moment(attempt.at), lapse(attempt.holds)));
    let ending = attempt.ending.as_ref().map(|ending| {
        let did = if attempt.judged.revoked { "revoked it" } else { "brought its expiry forward" };
        let (who, when) = (code(&ending.step.by), day(ending.step.at));
        format!("On {when}, {who} {did}: {}", literal(&ending.text))
    });
    let approval = held.filter(|&held| held >= floor);
    let approval =
        approval.map(|_| format!("From {floor} an action also needs a person's approval."));
    let other = attempt.version_holds.filter(|&other| Some(other) > held);
    let other = other.map(|tier| format!("Another attempt lets this version gate up to {tier}."));
    let barred = dossier.barred_from_ct.filter(|_| attempt.judged.withdrawn_by.is_none());
    let barred = barred.map(|tier| {
        format!(
            "A failure was shown, which bars it from {tier} and above until a validator withdraws it."
        )
    });
    let is_reviewable = dossier.ct_ceiling.is_some() || !attempt.review.findings.is_empty();
    let review = is_reviewable.then(|| review::in_brief(&attempt.review, attempt.at));
    let subject = format!("{}{} {outcome}", code(claim.verifier.pin()), within(&claim.scope));
    let word = match attempt.holds {
        Err(Standing::Unsigned) if verdict != Verdict::Fail => "unsigned".to_owned(),
        Err(Standing::Suspended) => "suspended".to_owned(),
        _ => verdict.to_string(),
    };
    let limits = claim.report.as_ref().and_then(|said| opening(said.known_limitations.as_ref()?));
    let reasons = [
        lapse,
        ending,
        attempt.doubt.clone().filter(|_| !is_unknown(attempt)),
        relabelled(&attempt.evidence),
        seen(attempt),
        refusal(dossier),
        property(&attempt.evidence),
        Some(backtest::tier_in_words(target)),
        limits.map(|it| format!("Known limitations: {it}")),
        approval,
        other,
        barred,
        tries(attempt),
    ];
    Ruling::worded(verdict, word, subject)
        .because(reasons.into_iter().flatten())
        .because(review.into_iter().flatten())
        .because(attempt.other_conditions.iter().map(|condition| {
            format!("Another pass that holds was signed on condition: {}", literal(condition))
        }))
}

/// What the page could and could not see of the verifier as it is today.
fn seen(attempt: &Attempt) -> Option<String> {
    let unchecked = "Whether it has changed since is not known.";
    match &attempt.seen {
        Seen::InExport { file, last_event } => Some(format!(
            "This page is from the export {}, whose last event was on {}. It cannot show a later \
             revocation or finding, or a change to the verifier.",
            code(file),
            moment(*last_event)
        )),
        Seen::InWorkspace(_) if attempt.holds.is_err() => None,
        Seen::InWorkspace(Some(status)) if !status.changed.is_empty() => Some(format!(
            "Its plan and files now differ in {}. These results are not about them, though a gate \
             accepts this version until it is revoked.",
            Vec::from_iter(status.changed.iter().map(code)).join(", ")
        )),
        Seen::InWorkspace(Some(status)) if status.state == State::Unknown => {
            Some(format!("`laas status` cannot vouch for it. {}", status.notes.join(" ")))
        }
        Seen::InWorkspace(None) => Some(format!("Its plan has moved on from it. {unchecked}")),
        Seen::InWorkspace(Some(_)) | Seen::AsRecorded => None,
    }
}

/// The weightiest objection to the tier sought, without its advice.
fn refusal(dossier: &Dossier) -> Option<String> {
    let against = objections(dossier, dossier.claim.target_ct);
    let weight = |effect: Effect| (effect == Effect::ShownFailure, effect.verdict());
    let worst = against.clone().min_by_key(|it| std::cmp::Reverse(weight(it.effect)))?;
    let (said, others) = (worst.message.split_inclusive(". ").next()?, against.count() as u64 - 1);
    let more = (others > 0).then(|| format!(" It has {} too.", counted(others, "other objection")));
    Some(format!("Why it was refused: {}{}", said.trim_end(), more.unwrap_or_default()))
}

fn relabelled(evidence: &Qualification) -> Option<String> {
    let origins = evidence.negative_suite.as_ref()?.origins.as_ref()?;
    let number = origins.kept_escapes.checked_sub(origins.escapes).filter(|it| *it > 0)?;
    Some(format!("Its suite has {} no longer labelled wrong.", counted(number, "real escape")))
}

fn tries(attempt: &Attempt) -> Option<String> {
    let earlier = attempt.earlier.iter().map(|(judged, _)| &judged.attempt);
    let short =
        earlier.clone().filter(|it| it.grant.as_ref().is_none_or(|g| g.ct_ceiling < it.target_ct));
    (earlier.len() > 0).then(|| {
        let (all, short) =
            (counted(earlier.len() as u64, "earlier attempt"), count(short.count() as u64));
        format!("It had {all} in this role, of which {short} did not earn the tier sought.")
    })
}

/// What an exact check is exact about, and whether it has met any real error.
fn property(evidence: &Qualification) -> Option<String> {
    let dossier: &Dossier = &evidence.dossier;
    let property = match (dossier.treatment(), &dossier.claim.decides) {
        (Treatment::ExactCheck, Some(property)) => format!(
            "It is judged as an exact check of one property, \"{}\", and says nothing of any other.",
            literal(property)
        ),
        (Treatment::ExactCheck, None) => {
            "It was taken to be exact, but its plan did not say of what property.".to_owned()
        }
        _ => return None,
    };
    let real =
        evidence.backtests.iter().map(|result| result.distinct_wrong_cases).max().unwrap_or(0);
    let origins = evidence.negative_suite.as_ref().and_then(|suite| suite.origins.as_ref());
    Some(match real {
        0 if origins.is_some_and(|it| it.escapes > 0) => {
            format!("{property} The only real errors tried are the escapes in its suite.")
        }
        0 => format!("{property} No real error was tried."),
        _ => format!("{property} Real errors were tried in its backtest."),
    })
}

fn lapse(holds: Result<Tier, Standing>) -> &'static str {
    match holds {
        Ok(_) | Err(Standing::Barred) => "a failure shown in another attempt stands against it",
        Err(Standing::Revoked) => "it has been revoked",
        Err(Standing::ScopeNarrowed) => "its plan has since been given a narrower scope",
        Err(Standing::Expired) => "it has expired",
        Err(Standing::ActorChanged) => "the actor has been put forward with other dependencies",
        Err(Standing::PolicyChanged) => "the policy's tolerances or limits have changed",
        Err(Standing::Suspended) => "a reviewer's finding suspends it",
        Err(Standing::Unsigned) => "it lacks a signature",
        Err(Standing::NotYetValid) => "it had not been recorded",
        Err(Standing::Current | Standing::Refused) => "it grants nothing",
    }
}
