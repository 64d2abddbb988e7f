//! Which try a search is. Splitting again until a split passes would certify anything.

use std::collections::BTreeSet;

use laas_counts::Origin;
use laas_counts::canonical::canonical;
use laas_engine::Disposition;
use laas_engine::search::{Search, Settings};
use laas_evalset::CaseId;
use laas_evidence::Digest;
use laas_policy::Tier;
use laas_registry::{Event, Ledger, SearchRecord};

use crate::Workspace;

/// All that decides which card is certified. The same again is not a new chance.
pub(super) fn identity(origin: &Origin, tier: Tier, settings: &Settings) -> Digest {
    let Settings {
        max_verifiers,
        reserve,
        seed,
        strata,
        max_cluster_size,
        decided_on,
        threshold_only,
        ..
    } = settings;
    Digest::of_json(&(
        origin,
        tier,
        max_verifiers,
        reserve,
        seed,
        strata,
        max_cluster_size,
        decided_on,
        threshold_only,
    ))
}

/// A chance is spent only where the data could have given a certificate.
pub(super) fn is_spent(search: &Search) -> bool {
    use Disposition::{
        ClusterSizeUndeclared, InsufficientSampleSize, NoSamplesForCt,
        RequiresDeterministicOrHumanGate,
    };
    !matches!(
        search.disposition,
        ClusterSizeUndeclared
            | InsufficientSampleSize
            | NoSamplesForCt
            | RequiresDeterministicOrHumanGate
    )
}

/// What a search is about to be made on.
pub(super) struct Subject<'a> {
    pub identity: Digest,
    pub tier: Tier,
    pub files: Digest,
    pub verifiers: &'a [String],
    /// Its ids, inputs and clusters, sorted.
    pub marks: &'a [CaseId],
}

/// Every earlier search of the same files counts. So does each that shares a case or a verifier,
/// since a stack or a scorecard of these verifiers last qualified.
pub(super) fn attempt(workspace: &Workspace, ledger: &Ledger, subject: &Subject) -> u64 {
    let is_ours = |id: &str| subject.verifiers.iter().any(|own| *own == canonical(id));
    let shares_a_case = |earlier: &SearchRecord| {
        let is_shared = |list: Vec<u8>| {
            list.as_chunks().0.iter().any(|mark| subject.marks.binary_search(mark).is_ok())
        };
        workspace.kept_list(earlier.cases).is_none_or(is_shared)
    };
    let (mut tried, mut has_qualified_since) = (BTreeSet::new(), false);
    for entry in ledger.entries().iter().rev() {
        match &entry.event {
            Event::Attempted(attempt) if attempt.grant.is_some() => {
                has_qualified_since |=
                    attempt.verifier.members.iter().any(|it| is_ours(it.id.as_str()));
            }
            Event::Searched(earlier) if earlier.ct == subject.tier && earlier.spent => {
                if earlier.identity == subject.identity {
                    return earlier.attempt;
                }
                let is_related =
                    || earlier.verifiers.iter().any(|id| is_ours(id)) || shares_a_case(earlier);
                if earlier.files == subject.files || (!has_qualified_since && is_related()) {
                    tried.insert(earlier.identity);
                }
            }
            _ => {}
        }
    }
    tried.len() as u64 + 1
}
