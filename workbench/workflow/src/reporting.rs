//! What a report needs beyond the result that it is about.

use std::collections::BTreeMap;

use jiff::Timestamp;
use laas_engine::Cited;
use laas_engine::backtest::Backtest;
use laas_engine::qualify::{Dossier, Qualification};
use laas_evidence::{EvidenceId, EvidenceKind};
use laas_policy::Tier;
use laas_registry::{Entry, Event, Judged, Ledger, Remark, Snapshot, Standing, Step};
use laas_results::{Attempt, Seen, Status, Statuses};
use serde::de::DeserializeOwned;

use crate::lifecycle::{self, Reference};
use crate::qualify::Recorded;
use crate::{Error, status, verification};

/// The attempt that has just been recorded.
pub fn recorded_attempt(snapshot: &Snapshot, recorded: &Recorded) -> Result<Attempt, Error> {
    // An attempt's own time is rounded down, perhaps to before an expiry that came first.
    let (known, _) = judged(snapshot, recorded.sequence)?;
    Ok(Attempt {
        version_holds: holds(snapshot, known, Timestamp::now()).ok(),
        doubt: None,
        comparison: recorded.comparison.clone(),
        listed: recorded.listed.clone(),
        ..stored_attempt(snapshot, recorded.sequence, None)?
    })
}

/// The attempt that an event records, at a time or else as it was recorded.
pub fn stored_attempt(
    snapshot: &Snapshot,
    event: u64,
    at: Option<Timestamp>,
) -> Result<Attempt, Error> {
    let ledger = snapshot.ledger();
    let (known, judged) = judged(snapshot, event)?;
    let (attempt, at) = (&judged.attempt, at.unwrap_or(judged.recorded_at));
    let dossier: Cited<Dossier> = cited(snapshot, attempt.dossier)?;

    let versions = ledger.qualifications_of(&attempt.verifier.whole.id).iter();
    let same_role =
        versions.filter(|q| q.actor.id == attempt.actor.id && q.claim_class == attempt.claim_class);
    let mut earlier: Vec<_> =
        same_role.flat_map(|q| &q.attempts).filter(|other| other.sequence < event).collect();
    earlier.sort_by_key(|other| other.sequence);
    let changed = earlier.last().map(|last| {
        status::changes(&last.attempt.verifier, &last.attempt.actor, &dossier.claim).concat()
    });
    let earlier = earlier.into_iter().map(|e| Ok((e.clone(), backtests(snapshot, e)?)));
    let entry = ledger.entries().iter().find(|entry| entry.sequence == event);
    Ok(Attempt {
        evidence: Qualification {
            backtests: backtests(snapshot, judged)?,
            independence: dossier.independence_id.map(|id| cited(snapshot, id)).transpose()?,
            negative_suite: dossier.negative_suite_id.map(|id| cited(snapshot, id)).transpose()?,
            dossier,
        },
        judged: judged.clone(),
        signer: ledger.keys().find(|state| state.key.key == judged.signer).cloned(),
        reason: entry.and_then(|entry| entry.reason.clone()),
        at,
        events: snapshot.checkpoint().size,
        holds: holds(snapshot, &known.only(event), at),
        version_holds: holds(snapshot, known, at).ok(),
        doubt: crate::doubts::on_record(known, judged),
        other_conditions: other_conditions(snapshot, known, event, at),
        seen: Seen::AsRecorded,
        ending: ending(ledger, judged),
        review: ledger.review_of(judged),
        earlier: earlier.collect::<Result<_, Error>>()?,
        changed: changed.unwrap_or_default(),
        comparison: None,
        listed: BTreeMap::new(),
    })
}

fn other_conditions(
    snapshot: &Snapshot,
    known: &laas_registry::Qualification,
    event: u64,
    at: Timestamp,
) -> Vec<String> {
    let others = known.attempts.iter().filter(|other| other.sequence != event);
    let holding = others.filter(|other| holds(snapshot, &known.only(other.sequence), at).is_ok());
    let signatures = holding.flat_map(|other| snapshot.ledger().review_of(other).signatures);
    signatures.filter(|it| it.counts).flat_map(|it| it.conditions).collect()
}

/// The same, held against its plan and files as `statuses` found them.
pub fn attempt_in_workspace(
    snapshot: &Snapshot,
    event: u64,
    at: Timestamp,
    statuses: &Statuses,
) -> Result<Attempt, Error> {
    let stored = stored_attempt(snapshot, event, Some(at))?;
    let ours = &stored.judged.attempt;
    let is_ours = |status: &&Status| {
        (&status.verifier, &status.actor_id, &status.claim_class, &status.scope)
            == (&ours.verifier.pin(), &ours.actor.id, &ours.claim_class, &ours.scope)
    };
    let status = statuses.results.iter().find(is_ours).cloned().map(Box::new);
    Ok(Attempt { seen: Seen::InWorkspace(status), ..stored })
}

/// The same, as far as the export in this file shows.
pub fn attempt_in_export(
    snapshot: &Snapshot,
    event: u64,
    at: Timestamp,
    file: &std::path::Path,
) -> Result<Attempt, Error> {
    let last_event = snapshot.ledger().entries().last().map_or(at, |entry| entry.recorded_at);
    let file = file.file_name().unwrap_or_default().display().to_string();
    Ok(Attempt {
        seen: Seen::InExport { file, last_event },
        ..stored_attempt(snapshot, event, Some(at))?
    })
}

/// The last event that revoked an attempt, or else that brought its expiry forward.
fn ending(ledger: &Ledger, judged: &Judged) -> Option<Remark> {
    let ours = &judged.attempt;
    let ends_it = |entry: &&Entry| match &entry.event {
        Event::KeyRevoked { key, compromised } => *compromised && *key == judged.signer,
        Event::Ended(ending) => {
            let is_ours = ending.verifier == ours.verifier.whole.id
                && ending.version.cmp_precedence(&ours.verifier.version).is_eq()
                && entry.sequence > judged.sequence;
            let is_member = ours.verifier.members.iter().any(|it| it.id == ending.verifier);
            (is_ours || (is_member && judged.revoked))
                && ending.expires_at.is_none() == judged.revoked
                && ending.actor.as_ref().is_none_or(|actor| *actor == ours.actor.id)
                && ending.claim_class.as_ref().is_none_or(|class| *class == ours.claim_class)
        }
        _ => false,
    };
    let Entry { sequence, recorded_at, signer, reason, .. } =
        ledger.entries().iter().rfind(ends_it)?;
    let by = ledger.holder(*signer).to_owned();
    let step = Step { by, key: *signer, at: *recorded_at, event: *sequence };
    Some(Remark { step, text: reason.clone().unwrap_or_default() })
}

/// The attempt that an event records, and the qualification that it belongs to.
pub(crate) fn judged(
    snapshot: &Snapshot,
    event: u64,
) -> Result<(&laas_registry::Qualification, &Judged), Error> {
    let all = snapshot.ledger().qualifications();
    let mut attempts = all.flat_map(|q| q.attempts.iter().map(move |judged| (q, judged)));
    attempts.find(|(_, judged)| judged.sequence == event).ok_or_else(|| {
        Error::request(
            format!("event {event} is not an attempt to qualify"),
            "`laas registry show` lists a verifier's",
        )
    })
}

/// The highest tier that a gate would let it have, or why there is none.
pub(crate) fn holds(
    snapshot: &Snapshot,
    known: &laas_registry::Qualification,
    at: Timestamp,
) -> Result<Tier, Standing> {
    let criteria = snapshot.bundle().ok_or(Standing::PolicyChanged)?.criteria();
    known.best(&criteria, at).map(|held| held.ct_ceiling)
}

fn cited<T: DeserializeOwned>(snapshot: &Snapshot, id: EvidenceId) -> Result<Cited<T>, Error> {
    Ok(Cited { evidence_id: id, content: verification::typed(snapshot, id)? })
}

fn backtests(snapshot: &Snapshot, judged: &Judged) -> Result<Vec<Cited<Backtest>>, Error> {
    let ids = judged.attempt.evidence.iter().filter(|id| id.kind == EvidenceKind::Backtest);
    ids.map(|id| cited(snapshot, *id)).collect()
}

/// The event of the latest attempt that a person's words name: a verifier with an optional version,
/// or evidence that the attempt cites.
pub fn find_attempt(snapshot: &Snapshot, named: &str, at: Timestamp) -> Result<u64, Error> {
    let reference = named.parse::<Reference>().ok();
    let Some(reference) =
        reference.filter(|known| !snapshot.ledger().qualifications_of(known.id()).is_empty())
    else {
        let unknown = || {
            Error::request(
                format!(
                    "`{named}` names no verifier in the registry, and no one attempt's evidence"
                ),
                "`laas registry list` and `laas registry show` say what it has",
            )
        };
        let id = verification::resolve(snapshot, named).map_err(|_| unknown())?;
        let citing = snapshot.ledger().entries().iter().rfind(|entry| {
            matches!(entry.event, Event::Attempted(_)) && entry.event.evidence().contains(&id)
        });
        return citing.map(|entry| entry.sequence).ok_or_else(unknown);
    };
    let mut roles = BTreeMap::new();
    for listing in lifecycle::show(snapshot, &reference, at)? {
        let latest = listing.attempts.last().map(|last| (last.sequence, last.attempt.dossier));
        let held = roles.entry((listing.actor_id, listing.claim_class)).or_insert(latest);
        *held = latest.max(*held);
    }
    match roles.values().collect::<Vec<_>>().as_slice() {
        [Some((event, _))] => Ok(*event),
        _ => {
            let choices = roles.iter().filter_map(|((actor, class), latest)| {
                Some(format!("{:.12} for `{actor}` on `{class}`", latest.as_ref()?.1.digest.hex()))
            });
            Err(Error::request(
                format!("`{named}` has been put forward for more than one role"),
                format!("name a dossier: {}", choices.collect::<Vec<_>>().join("; ")),
            ))
        }
    }
}
