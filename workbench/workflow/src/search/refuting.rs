//! A certificate speaks for its cases as they were. When they are searched or tuned on again with other labels,
//! or among more cases, those rows may show that its card fails.

use std::collections::BTreeSet;

use jiff::Timestamp;
use laas_counts::canonical::canonical;
use laas_counts::{Scorecard, Selection};
use laas_engine::Verdict;
use laas_engine::backtest;
use laas_engine::search::Search;
use laas_evalset::{CaseId, CaseOutcome, Dataset, Query, Reading};
use laas_evidence::{Dependency, Digest, EvidenceId, SecretKey, Section, Verifier};
use laas_policy::Bundle;
use laas_registry::{Attempt, Ending, Event, Labels, Publisher, Snapshot};
use laas_stats::{Alpha, cp_lower};

use super::UNNAMED;
use crate::overlap::{self, Overlap};
use crate::{Error, Workspace, verification};

/// A certificate whose card these rows show to fail.
pub(crate) struct Refuted {
    pub certificate: EvidenceId,
    /// The passes of that card which still stand.
    passes: Vec<Attempt>,
}

/// Tries each card that was certified on some of these cases. `marks` are theirs, and `files` the set's digest.
pub(crate) fn find(
    (workspace, snapshot): (&Workspace, &Snapshot),
    (dataset, selection, bundle): (&Dataset, &Selection, &Bundle),
    (files, marks, labels): (Digest, &[CaseId], &Labels),
) -> Vec<Refuted> {
    let refuted = |event: &Event| {
        let Event::Searched(record) = event else { return None };
        let search: Search = verification::typed(snapshot, record.search).ok()?;
        let card = search.scorecard.as_ref().filter(|_| search.verdict == Verdict::Pass)?;
        let list = workspace.kept_list(record.cases).filter(|_| record.files != files)?;
        list.as_chunks().0.iter().find(|mark| marks.binary_search(mark).is_ok())?;
        let shown = failing_outcomes(&search, (dataset, selection, bundle));
        let tolerance = backtest::tolerance(bundle, search.ct).ok()?.get();
        let is_refuted = |attempt: &&Attempt| {
            let list = workspace.kept_list(attempt.sections.get(&Section::Backtest)?.cases?)?;
            // Changed verdicts show that the judges have changed.
            let by_rows = shown.as_ref().map(|outcomes| Overlap::new(&list, outcomes));
            let by_rows = by_rows.is_some_and(|it| it.shared() > 0 && it.changed_verdicts() == 0);
            // A set that lacks a member still has labels, for the verdicts that are on the record.
            let own = Overlap::new(&workspace.kept_list(labels.list)?, &overlap::decode(&list));
            let by_labels = own.passes_called_wrong() > 0
                && own.list_corrects_labels()
                && cp_lower(own.escapes_by_list(), own.shared(), Alpha::STANDARD) > tolerance;
            Some(by_rows || by_labels)
        };
        let passes = snapshot.ledger().qualifications().filter_map(|known| {
            let standing = known.attempts.iter().filter(|it| !it.revoked).map(|it| &it.attempt);
            let mut own = standing.filter(|it| it.grant.is_some() && has_card(&it.verifier, card));
            own.find(|it| is_refuted(it) == Some(true)).cloned()
        });
        let passes = Vec::from_iter(passes);
        (shown.is_some() || !passes.is_empty())
            .then_some(Refuted { certificate: record.search, passes })
    };
    snapshot.ledger().entries().iter().filter_map(|entry| refuted(&entry.event)).collect()
}

/// What a search's card makes of a set, if that shows a failure.
fn failing_outcomes(
    search: &Search,
    (dataset, selection, bundle): (&Dataset, &Selection, &Bundle),
) -> Option<Vec<CaseOutcome>> {
    let own = search.origin.selection.clone();
    let rows = Selection { actor: own.actor.or(selection.actor.clone()), ..own };
    let selection = rows.joined_by(search.scorecard.clone()?, None);
    let tier = Some(search.ct);
    let query = Query { reading: Reading::Outputs, selection, tier, ..Query::default() };
    // A set that lacks its members or its columns shows nothing of it.
    let cases = dataset.cases(&query).ok()?;
    let (counts, decided_on) = (cases.counts().ok()?, search.settings.decided_on);
    let settings = backtest::Settings { decided_on, ..Default::default() };
    let name = counts.verifiers.first()?.as_deref();
    let result = backtest::one(&counts, name, search.ct, bundle, &settings).ok()?;
    (result.lower_bound > result.residual_tolerance.get()).then(|| cases.outcomes().ok())?
}

/// A card that is no more than a stack is recorded as that stack.
fn has_card(verifier: &Verifier, card: &Scorecard) -> bool {
    if !card.is_stack() {
        let own = Dependency::File(Digest::of_json(card));
        return verifier.whole.depends_on.get(Verifier::SCORECARD) == Some(&own);
    }
    let parts = verifier.parts().iter().map(|it| canonical(it.id.as_str()).into_owned());
    !verifier.is_scorecard()
        && (card.ids() == [UNNAMED]
            || BTreeSet::from_iter(parts) == BTreeSet::from_iter(card.ids()))
}

impl Refuted {
    /// Revokes the card's passes. `search` is the evidence that has the rows.
    pub fn revoke(
        self,
        (publisher, key): (&mut Publisher, &SecretKey),
        search: EvidenceId,
    ) -> Result<(), Error> {
        log::warn!("these rows show that the scorecard of {} fails", self.certificate);
        for attempt in self.passes {
            let mut known = publisher.ledger().qualifications().flat_map(|it| &it.attempts);
            // Two certificates can have the same card.
            if known.any(|it| it.attempt == attempt && it.revoked) {
                continue;
            }
            drop(known);
            let pin = attempt.verifier.pin();
            let ending = Ending {
                verifier: attempt.verifier.whole.id,
                version: attempt.verifier.version,
                actor: Some(attempt.actor.id),
                claim_class: Some(attempt.claim_class),
                expires_at: None,
            };
            let reason = format!("The rows of {search} show that its scorecard fails.");
            publisher.append(Event::Ended(ending), &[], Some(reason), key, Timestamp::now())?;
            log::warn!("`{pin}` has that scorecard, and is revoked");
        }
        Ok(())
    }
}
