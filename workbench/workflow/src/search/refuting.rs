//! A certificate speaks for its cases as they were. When they are searched or tuned on again with other labels,
//! or among more cases, those rows may show that its card fails.

use std::collections::BTreeSet;

use laas_counts::canonical::canonical;
use laas_counts::{Scorecard, Selection, Strata};
use laas_engine::Verdict;
use laas_engine::backtest;
use laas_engine::search::Search;
use laas_evalset::{CaseId, Dataset, Query, Reading};
use laas_evidence::{Dependency, Digest, EvidenceId, SecretKey, Verifier};
use laas_policy::Bundle;
use laas_registry::{Attempt, Event, Publisher, Snapshot};

use super::UNNAMED;
use crate::overlap;
use crate::relabelling::{cases_of, passes, revoke};
use crate::{Error, Workspace, verification};

/// A certificate whose card these rows show to fail.
pub(crate) struct Refuted {
    pub certificate: EvidenceId,
    /// The passes of that card which still stand.
    passes: Vec<Attempt>,
}

/// Tries each card that was certified on some of these cases. `marks` are theirs, `files` the set's digest,
/// and `strata` its column of strata.
pub(crate) fn find(
    (workspace, snapshot): (&Workspace, &Snapshot),
    (dataset, selection, bundle): (&Dataset, &Selection, &Bundle),
    (files, marks): (Digest, &[CaseId]),
    strata: Option<&str>,
) -> Vec<Refuted> {
    let refuted = |event: &Event| {
        let Event::Searched(record) = event else { return None };
        let search: Search = verification::typed(snapshot, record.search).ok()?;
        let card = search.scorecard.as_ref().filter(|_| search.verdict == Verdict::Pass)?;
        let is_here = |mark: &CaseId| marks.binary_search(mark).is_ok();
        let list = workspace.kept_list(record.cases).filter(|_| record.files != files)?;
        let has_its_cases = list.as_chunks().0.iter().any(is_here);
        // A card may have qualified on other cases than it was found on.
        let was_judged_here = |pass: &Attempt| {
            let cases = cases_of(workspace, pass).unwrap_or_default();
            overlap::decode(&cases).iter().any(|case| is_here(&case.id))
        };
        let passes = passes(snapshot.ledger(), |it| {
            has_card(&it.verifier, card) && (has_its_cases || was_judged_here(it))
        });
        if !has_its_cases && passes.is_empty() {
            return None;
        }
        let fails =
            |card: &Scorecard| fails(&search, card, (dataset, selection, bundle)) == Some(true);
        let is_refuted = as_readable(card, dataset, strata).iter().any(fails);
        is_refuted.then_some(Refuted { certificate: record.search, passes })
    };
    snapshot.ledger().entries().iter().filter_map(|entry| refuted(&entry.event)).collect()
}

/// The card, or what stands for it on a set that lacks its column of strata: the same with the
/// set's own column, and one that holds every action to the strictest stratum.
fn as_readable(card: &Scorecard, dataset: &Dataset, column: Option<&str>) -> Vec<Scorecard> {
    let Some(own) = card.strata.as_ref().filter(|it| !dataset.has_column(&it.column)) else {
        return vec![card.clone()];
    };
    let renamed = column.map(|column| Scorecard {
        strata: Some(Strata { column: column.to_owned(), ..own.clone() }),
        ..card.clone()
    });
    let strictest = own.points.values().copied().reduce(f64::max);
    let strictest = strictest.map(|points| Scorecard {
        base: card.base + points,
        strata: None,
        ..card.clone()
    });
    renamed.into_iter().chain(strictest).collect()
}

/// Whether a set shows a card to fail, by the terms of its search.
fn fails(
    search: &Search,
    card: &Scorecard,
    (dataset, selection, bundle): (&Dataset, &Selection, &Bundle),
) -> Option<bool> {
    let own = search.origin.selection.clone();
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
    // An escalation adds up bounds, so the certified one counts, and not only the tolerance.
    Some(
        result.lower_bound > search.residual_error_bound.unwrap_or(result.residual_tolerance.get()),
    )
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
        let reason = format!("The rows of {search} show that its scorecard fails.");
        self.passes.into_iter().try_for_each(|pass| revoke((publisher, key), pass, reason.clone()))
    }
}
