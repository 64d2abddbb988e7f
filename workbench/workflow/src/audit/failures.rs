//! A failure that an audit showed counts whether or not anyone puts that audit forward.

use std::collections::BTreeMap;

use jiff::Timestamp;
use laas_counts::canonical::folded;
use laas_engine::audit::Design;
use laas_engine::qualify::{Claim, Code, Finding};
use laas_engine::text::counted;
use laas_evidence::Digest;
use laas_registry::{Event, Snapshot};

use super::tries::{Subject, attempts};
use crate::{Error, verification};

/// A plan's backtest, as far as its age is known.
pub(crate) enum Offered<'a> {
    Audit(&'a Design),
    /// Other rows, and when their verdicts are said to have been given.
    Rows(Option<Timestamp>),
}

fn is_about(design: &Design, claim: &Claim) -> bool {
    let may_be = |audited: &Option<String>, planned: String| {
        audited.as_ref().is_none_or(|audited| folded(audited) == folded(&planned))
    };
    // A name that no plan could give, such as `1.0` or `latest`, may be any version's.
    let version =
        design.verifier_version.as_ref().and_then(|it| it.parse::<semver::Version>().ok());
    let attributes = Vec::from_iter(&design.origin.selection.filters);
    Subject::of(design).may_be(Some(claim.verifier.whole.id.as_str()))
        && version.is_none_or(|it| it.cmp_precedence(&claim.verifier.version).is_eq())
        && may_be(&design.actor_id, claim.actor.id.to_string())
        && !claim.scope.excludes(&attributes)
}

/// What the failed audits in a registry hold against a claim. An audit has no fingerprint, so only a
/// new version with newer verdicts can be another verifier than the one that failed.
pub(crate) fn objections(
    snapshot: &Snapshot,
    claim: &Claim,
    offered: &Offered,
) -> Result<Vec<Finding>, Error> {
    let (ledger, mut latest, mut findings) = (snapshot.ledger(), BTreeMap::new(), Vec::new());
    for entry in ledger.entries() {
        if let Event::AuditEnded { design, shown_failure, .. } = entry.event {
            latest.insert(design, shown_failure.then_some(entry));
        }
    }
    for (id, entry) in latest.into_iter().filter_map(|(id, entry)| Some((id, entry?))) {
        let design: Design = verification::typed(snapshot, id)?;
        let is_it = |data: Digest| data == id.digest;
        let mut own =
            attempts(ledger).filter(|(_, it)| it.verifier.whole.id == claim.verifier.whole.id);
        // Once it has been put forward, the bar on that fingerprint takes over.
        let is_judged = attempts(ledger).any(|(_, it)| {
            it.barred_from_ct.is_some() && it.looks.iter().any(|look| is_it(look.data))
        });
        if !is_about(&design, claim)
            || is_judged
            || matches!(offered, Offered::Audit(it) if **it == design)
        {
            continue;
        }
        let is_newer = match offered {
            Offered::Audit(it) => {
                it.started_at.parse().ok() > Some(entry.recorded_at)
                    && it.origin.dataset_sha256 != design.origin.dataset_sha256
            }
            Offered::Rows(rerun_at) => *rerun_at > Some(entry.recorded_at),
        };
        let was_known = own.any(|(event, it)| {
            event < entry.sequence && it.verifier.fingerprint() == claim.verifier.fingerprint()
        });
        let shown = format!(
            "The audit `{}` showed a failure at {}, in event {}.",
            design.name, design.ct, entry.sequence
        );
        let finding = match is_newer && !was_known {
            true => Finding::new(
                Code::Caution,
                format!("{shown} These verdicts are newer, and the verifier may have changed."),
            ),
            false => Finding::new(
                Code::Barred,
                format!(
                    "{shown} Improve the verifier, and then audit a new pool or give newer verdicts with \
                     `rerun_at`. If that audit was of something else, put it forward in a plan of its own."
                ),
            ),
        };
        findings.push(finding.from(design.ct));
    }
    if let Offered::Audit(design) = offered {
        let (own, audits) = (design.document().id().digest, Subject::of(design).audits(ledger));
        let later = audits.iter().skip_while(|(_, it)| *it != own).skip(1).count() as u64;
        let message = format!(
            "This leaves out {} of the verifier or its pool. `laas monitor --audit {}` counts every one.",
            counted(later, "later audit"),
            design.name
        );
        findings.extend((later > 0).then(|| Finding::new(Code::Caution, message)));
    }
    Ok(findings)
}
