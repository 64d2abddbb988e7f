//! What a change or the passing of time has voided, and what to run about it.

mod changes;
mod data;
mod examiner;
mod granted;
mod needs;
mod review;
mod rules;

use std::path::Path;

pub(crate) use changes::changes;
use examiner::Examiner;
use granted::granted;
use jiff::{SignedDuration, Timestamp};
use laas_engine::Verdict;
use laas_gate::live::Policy;
pub use laas_results::{RulesFault, State, Status, Statuses};

use crate::{Error, Workspace, verification};

/// Compares what a gate would rely on with its plans and files as they are now. `since` is an
/// earlier checkpoint, which a rolled-back registry would not extend.
pub fn status(
    workspace: &Workspace,
    at: Timestamp,
    warn_days: u32,
    since: Option<&Path>,
) -> Result<Statuses, Error> {
    let (snapshot, criteria) = (workspace.snapshot()?, workspace.bundle()?.criteria());
    workspace.check_audits_signed(snapshot.ledger())?;
    if let Some(checkpoint) = since {
        snapshot.prove_consistency(&verification::read_checkpoint(checkpoint)?)?;
    }
    let horizon = at
        .checked_add(SignedDuration::from_hours(24 * i64::from(warn_days)))
        .unwrap_or(Timestamp::MAX);
    let signed = snapshot.bundle().map(|bundle| bundle.criteria());
    let ever_pinned = snapshot
        .ledger()
        .entries()
        .iter()
        .any(|entry| matches!(entry.event, laas_registry::Event::RulesPinned { .. }));
    let policy = ever_pinned.then(|| Policy::new(&snapshot));
    let needs = policy.as_ref().and_then(|policy| policy.as_ref().ok()).map(needs::needs);
    let examiner =
        Examiner { workspace, snapshot: &snapshot, criteria, signed, needs, at, horizon };

    let all = granted(workspace, &snapshot);
    let results: Vec<_> = all.iter().filter_map(|one| examiner.report(one, &all)).collect();
    let usable = policy.as_ref().and_then(|policy| policy.as_ref().ok());
    let gaps = usable.map(|policy| rules::gaps(policy, at)).unwrap_or_default();
    let unusable = policy.and_then(Result::err).map(|cause| RulesFault {
        state: State::Stale,
        note: format!("A live gate would not start: {cause}."),
        commands: Vec::new(),
    });
    let unmet: Vec<_> = examiner
        .needs
        .iter()
        .flatten()
        .filter_map(|need| examiner.unmet(&snapshot, need))
        .collect();
    // A missing verifier is a gap too, and is said once.
    let lacking = if unmet.is_empty() { gaps } else { unmet };
    let rules: Vec<_> =
        unusable.into_iter().chain(examiner.unpinned(&snapshot)).chain(lacking).collect();
    let in_use = Verdict::worst(
        results.iter().filter(|status| status.state != State::Retired).map(Status::verdict),
    );
    let verdict = rules.iter().map(|fault| fault.state.verdict()).fold(in_use, Verdict::max);
    Ok(Statuses { verdict, results, rules })
}
