//! A certificate speaks for its cases as they were. When they are searched or tuned on again with other labels,
//! or among more cases, those rows may show that its card fails.

use jiff::Timestamp;
use laas_counts::{Scorecard, Selection};
use laas_engine::Verdict;
use laas_engine::backtest;
use laas_engine::search::Search;
use laas_evalset::{CaseId, CaseOutcome, Dataset, Query, Reading};
use laas_evidence::{Dependency, Digest, EvidenceId, SecretKey, Section, Verifier};
use laas_policy::Bundle;
use laas_registry::{Ending, Event, Judged, Publisher, Snapshot};

use crate::overlap::Overlap;
use crate::{Error, Workspace, verification};

/// A certificate whose card these rows show to fail.
pub(crate) struct Refuted {
    pub certificate: EvidenceId,
    card: Scorecard,
    outcomes: Vec<CaseOutcome>,
}

/// Tries each card that was certified on some of these cases. `marks` are theirs, and `files` the set's digest.
pub(crate) fn find(
    (workspace, snapshot): (&Workspace, &Snapshot),
    (dataset, selection, bundle): (&Dataset, &Selection, &Bundle),
    (files, marks): (Digest, &[CaseId]),
) -> Vec<Refuted> {
    let refuted = |event: &Event| {
        let Event::Searched(record) = event else { return None };
        let search: Search = verification::typed(snapshot, record.search).ok()?;
        let card = search.scorecard.filter(|_| search.verdict == Verdict::Pass)?;
        let list = workspace.kept_list(record.cases).filter(|_| record.files != files)?;
        list.as_chunks().0.iter().find(|mark| marks.binary_search(mark).is_ok())?;
        let own = search.origin.selection;
        let rows = Selection { actor: own.actor.or(selection.actor.clone()), ..own };
        let selection = rows.joined_by(card.clone(), None);
        let tier = Some(search.ct);
        let query = Query { reading: Reading::Outputs, selection, tier, ..Query::default() };
        // A set that lacks its members or its columns shows nothing of it.
        let cases = dataset.cases(&query).ok()?;
        let (counts, decided_on) = (cases.counts().ok()?, search.settings.decided_on);
        let settings = backtest::Settings { decided_on, ..Default::default() };
        let name = counts.verifiers.first()?.as_deref();
        let result = backtest::one(&counts, name, search.ct, bundle, &settings).ok()?;
        let outcomes = cases.outcomes().ok()?;
        (result.lower_bound > result.residual_tolerance.get()).then_some(Refuted {
            certificate: record.search,
            card,
            outcomes,
        })
    };
    snapshot.ledger().entries().iter().filter_map(|entry| refuted(&entry.event)).collect()
}

impl Refuted {
    /// Revokes the card's passes, unless its verdicts on their cases show that the judges have changed.
    pub fn revoke(
        &self,
        workspace: &Workspace,
        (publisher, key): (&mut Publisher, &SecretKey),
        search: EvidenceId,
    ) -> Result<(), Error> {
        log::warn!("these rows show that the scorecard of {} fails", self.certificate);
        let card = Dependency::File(Digest::of_json(&self.card));
        let is_its = |Judged { attempt, revoked, .. }: &&Judged| {
            let list = || workspace.kept_list(attempt.sections.get(&Section::Backtest)?.cases?);
            let same = || list().map(|list| Overlap::new(&list, &self.outcomes));
            attempt.verifier.whole.depends_on.get(Verifier::SCORECARD) == Some(&card)
                && attempt.grant.is_some()
                && !revoked
                && same().is_some_and(|it| it.shared() > 0 && it.changed_verdicts() == 0)
        };
        let passes = publisher.ledger().qualifications();
        let passes = passes.filter_map(|known| known.attempts.iter().find(is_its));
        for attempt in Vec::from_iter(passes.map(|judged| judged.attempt.clone())) {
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
