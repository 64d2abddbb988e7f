//! A failure that an audit showed counts whether or not anyone puts that audit forward.

use jiff::Timestamp;
use laas_engine::audit::Design;
use laas_engine::qualify::{Claim, Code, Finding, Treatment};
use laas_engine::text::counted;
use laas_registry::{AuditBar, Claimed, Ledger, Snapshot, may_be_one};

use super::tries::Subject;
use crate::{Error, verification};

/// What the audits in a registry hold against a claim. Its backtest is `audit` or other rows, with
/// verdicts from `rerun_at`. An audit has no fingerprint, so only a changed verifier with newer verdicts
/// can be another than the one that failed.
pub(crate) fn objections(
    snapshot: &Snapshot,
    claim: &Claim,
    audit: Option<&Design>,
    rerun_at: Option<Timestamp>,
) -> Result<Vec<Finding>, Error> {
    let (ledger, mut findings) = (snapshot.ledger(), Vec::new());
    let Claim { verifier, actor, claim_class, scope, .. } = claim;
    let is_exact = claim.treatment() == Treatment::ExactCheck;
    let bars =
        ledger.audit_bars(Claimed { verifier, actor: &actor.id, claim_class, scope, is_exact });
    for AuditBar { tier, entry, result } in bars.into_iter().filter(|it| it.tier <= claim.target_ct)
    {
        // The backtest itself shows it.
        if audit.is_some_and(|it| it.document().id() == result.design) && !is_exact {
            continue;
        }
        let design: Design = verification::typed(snapshot, result.design)?;
        let has_new_pool = |it: &Design| {
            it.started_at.parse().ok() > Some(entry.recorded_at)
                && it.origin.dataset_sha256 != design.origin.dataset_sha256
                && !it.repeats.contains(&result.design)
        };
        let is_newer = rerun_at > Some(entry.recorded_at) && audit.is_none_or(has_new_pool);
        let known = ledger
            .qualifications()
            .filter(|it| it.verifier.is_same_as(verifier) || verifier.may_fail_like(&it.verifier));
        let was_known = known
            .flat_map(|it| &it.attempts)
            .any(|it| it.sequence < entry.sequence || it.attempt.rests_on(result.design));
        let what = if is_exact { "an escape".to_owned() } else { format!("a failure at {tier}") };
        let shown =
            format!("The audit `{}` showed {what}, in event {}.", result.name, entry.sequence);
        let (code, next) = match is_newer && !was_known && result.subject.version.is_none() {
            true => (Code::Caution, "These verdicts are newer, and the verifier may have changed."),
            false => (
                Code::Barred,
                "Improve the verifier and give it a new version. Then get verdicts on new actions, and say when with `rerun_at`.",
            ),
        };
        findings.push(Finding::new(code, format!("{shown} {next}")).from(tier));
    }
    if let Some(design) = audit {
        // An audit that names no verifier belongs to the first that is put forward on it.
        let id = design.document().id();
        let mut attempts =
            ledger.qualifications().flat_map(|it| &it.attempts).map(|it| &it.attempt);
        let first =
            attempts.find(|it| it.rests_on(id) && it.verifier.whole.id != verifier.whole.id);
        if let Some(first) = first.filter(|_| design.verifier().is_none()) {
            let fault = format!(
                "the audit `{}` has been put forward for `{}`",
                design.name, first.verifier.whole.id
            );
            return Err(Error::request(fault, "audit this verifier's own verdicts"));
        }
        findings.extend(later_audits(ledger, design));
        findings.extend(untested_labellers(ledger, design));
    }
    Ok(findings)
}

fn later_audits(ledger: &Ledger, design: &Design) -> Option<Finding> {
    let (own, audits) = (design.document().id().digest, Subject::of(design).audits(ledger));
    let later = audits.iter().skip_while(|(_, it)| *it != own).skip(1).count() as u64;
    let message = format!(
        "This leaves out {} of the verifier or its pool. `laas monitor --audit {}` counts every one.",
        counted(later, "later audit"),
        design.name
    );
    (later > 0).then(|| Finding::new(Code::Caution, message))
}

/// An audit with no seeded faults takes its labellers to miss nothing, which another may have disproved.
fn untested_labellers(ledger: &Ledger, design: &Design) -> Option<Finding> {
    let results = ledger.audit_results().rev().map(|(_, result)| result);
    let mut ours = results.filter(|it| may_be_one(&it.subject.verifier, &design.verifier_id));
    let last = ours.find(|it| it.shows.missed_faults.is_some())?;
    (design.seeded_faults == 0 && last.shows.missed_faults == Some(true))
        .then(|| Finding::new(Code::BacktestIndeterminate, super::others::untested(&last.name)))
}
