//! How many chances a plan's data has had to pass by luck: its candidates and its tries.

use std::collections::BTreeMap;

use laas_counts::canonical::canonical;
use laas_counts::{Cell, Counts, Sample, Selection};
use laas_engine::qualify::{Claim, Code, Finding, Level, Qualification, Treatment, tied_for_best};
use laas_engine::text::counted;
use laas_engine::{Disposition, Verdict};
use laas_evalset::{CaseId, Reading, column, quoted_list};
use laas_evidence::{Digest, Section};
use laas_policy::{Criteria, Tier, VerifierKind};
use laas_registry::Chance;
use laas_stats::possible_stacks;

use super::alternatives::Alternatives;
use super::history::History;
use super::scanning::Scanned;
use super::scorecards::Found;
use super::{Plan, slips};
use crate::Error;
use crate::analysis::Input;
use crate::audit::Subject;

/// The set that a plan says its verifier was tuned or chosen on.
#[derive(Default)]
pub(super) struct TuningSet {
    /// Its ids, inputs and clusters, sorted.
    pub marks: Vec<CaseId>,
    /// The plan's verifier's verdicts in it, if it has any.
    pub counts: Option<Counts>,
    /// The input that selects those.
    pub own: Option<Input>,
    /// How many verifiers have verdicts in it.
    verifiers: u64,
    /// How many candidates share the fewest escapes there, if the plan's is one of them.
    tied_for_best: Option<u64>,
}

impl TuningSet {
    pub fn read(plan: &Plan) -> Result<Self, Error> {
        let Some(input) = &plan.tuned_on else { return Ok(Self::default()) };
        let dataset = input.open()?;
        let has_verdicts = dataset.has_column(column::VERDICT);
        let reading = if has_verdicts { Reading::PooledVerdicts } else { Reading::Scores };
        let cases = dataset.cases(&input.query(reading, None, Vec::new()))?;
        let (marks, total, mut outcomes) = (cases.marks()?, cases.ids()?.len(), BTreeMap::new());
        let verifier = &plan.claim.verifier;
        for cases in cases.by_verifier()?.iter().filter(|_| has_verdicts) {
            let name = cases.counts()?.verifiers.pop().flatten();
            outcomes.insert(
                name.unwrap_or_else(|| canonical(verifier.whole.id.as_str()).into()),
                cases.outcomes()?,
            );
        }

        let position = |id: &str| outcomes.keys().position(|name| *name == canonical(id));
        let chosen: Option<Vec<_>> =
            verifier.parts().iter().map(|part| position(part.id.as_str())).collect();
        let mut selection = Selection {
            verifier: Some(verifier.whole.id.to_string()),
            all_of: verifier.members.iter().map(|member| member.id.to_string()).collect(),
            ..input.selection.clone()
        };
        if plan.claim.treatment() == Treatment::ExactCheck {
            let limits = |name: &str| plan.claim.scope.columns().any(|it| it == name);
            selection.filters.retain(|name, _| limits(name) || super::whose::picks_own_rows(name));
        }
        let own = (chosen.is_some() && plan.scorecard.is_none())
            .then(|| Input { selection, ..input.clone() });
        let query = own.as_ref().map(|own| own.query(Reading::PooledVerdicts, None, Vec::new()));
        let counts = query.map(|query| dataset.count(&query)).transpose()?;
        let possible = outcomes.values().map(|own| {
            (own.len() == total).then(|| own.iter().map(|case| case.cell.could_escape()).collect())
        });
        let tied_for_best = possible
            .collect::<Option<Vec<_>>>()
            .zip(chosen)
            .filter(|_| !verifier.is_scorecard())
            .and_then(|(all, chosen)| tied_for_best(&all, &chosen));
        Ok(Self { marks, counts, own, verifiers: outcomes.len() as u64, tied_for_best })
    }

    /// One slip in any data disproves that a check is exact.
    pub fn against_exactness(&self, claim: &Claim) -> Option<Finding> {
        let slips = self.counts.as_ref().map_or(0, slips::count);
        let message = format!(
            "The check is said to be exact, and in the tuning set it passed a wrong action, did not \
             decide or changed its verdict {}. If those verdicts are an earlier version's, have a \
             validator withdraw this dossier, and run it on them again.",
            counted(slips, "time"),
        );
        (claim.treatment() == Treatment::ExactCheck && slips > 0)
            .then(|| Finding::new(Code::NotExact, message))
    }

    /// The candidates that a section is charged for, and what the tuning set had to do with that.
    fn candidates(&self, plan: &Plan, data: &Scanned) -> (u64, Option<Finding>) {
        let Alternatives { verifier_folders, verifier_columns, .. } = &data.alternatives;
        let seen =
            data.counts.verifiers_in_set.max(*verifier_folders) + verifier_columns.len() as u64;
        let verifiers = plan.candidates.unwrap_or(1).max(seen);
        let all = possible_stacks(verifiers, plan.claim.verifier.members.len().max(1) as u64);
        if plan.tuned_on.is_none() || all == 1 {
            return (all, None);
        }
        let is_new = |mark| self.marks.binary_search(mark).is_err();
        let apart = data.marks.as_ref().is_some_and(|marks| marks.iter().all(is_new));
        match self.tied_for_best.filter(|_| apart && self.verifiers >= verifiers) {
            Some(tied) => {
                let message = format!(
                    "The choice was made on other cases: no candidate has fewer escapes in the tuning \
                     set. It is charged for the {} with as few, and not for {all}.",
                    counted(tied, "candidate"),
                );
                (tied.min(all), Some(Finding::new(Code::ChosenOnOtherCases, message)))
            }
            None => {
                let message = "The tuning set does not show that the choice was made there. That takes \
                    every candidate's verdicts on the same other cases, and none with fewer escapes than this one.";
                (all, Some(Finding::new(Code::TighterLevel, message)))
            }
        }
    }
}

/// The chances that one section's data would be, and any note on how they were counted.
pub(super) fn looks(
    (section, data): (Section, &Scanned),
    plan: &Plan,
    (tuning, found): (&TuningSet, Option<&Found>),
    history: &History,
    criteria: &Criteria,
) -> (Vec<Chance>, Vec<Finding>) {
    let (candidates, note) = match section {
        // The suite claims no rate that a choice could flatter.
        Section::NegativeSuite => (1, None),
        // A search chose it on other cases, or has paid for its choice already.
        _ if found.is_some() => (plan.candidates.unwrap_or(1), None),
        Section::Backtest | Section::Independence => tuning.candidates(plan, data),
    };
    let certificate = found.filter(|found| found.is_backtest && section == Section::Backtest);
    let rivals = if section == Section::NegativeSuite || certificate.is_some() {
        Vec::new()
    } else {
        history.rivals(section, data)
    };
    let subject = Subject {
        verifier: plan.claim.verifier.whole.id.as_str(),
        pool: data.counts.origin.dataset_sha256,
    };
    let audits =
        if section == Section::Backtest { subject.audits(history.ledger) } else { Vec::new() };
    // An audit or a search is never judged more laxly than it was run.
    let least = data.audit.as_ref().map(|audit| audit.terms().level);
    let least = least.or(certificate.map(|found| found.search.level)).unwrap_or(Level::FIRST);
    let look = |ct, identity| {
        let level = history.level(
            section,
            ct,
            identity,
            candidates.saturating_mul(data.alternatives.scopes),
            (&rivals, &audits),
        );
        let (attempt, candidates) =
            (level.attempt.max(least.attempt), level.candidates.max(least.candidates));
        Chance { section, ct, data: identity, attempt, candidates }
    };
    let needed = plan.claim.treatment().needs_from(section, criteria);
    // A deterministic verifier has no luck on a suite. What it once missed bars it.
    let lucky = plan.claim.verifier.whole.kind != VerifierKind::Deterministic;
    let looks = match section {
        Section::Backtest => {
            Tier::CT2.and_above().map(|ct| look(ct, backtest_identity(plan, data, ct))).collect()
        }
        Section::Independence => {
            let shape = data.counts.groups.first().map(|group| shape(&group.sample));
            let identity = Digest::of_json(&(data.rows, shape, plan.independence.max_cluster_size));
            Vec::from_iter(needed.map(|ct| look(ct, identity)))
        }
        Section::NegativeSuite => {
            Vec::from_iter(needed.filter(|_| lucky).map(|ct| look(ct, data.rows)))
        }
    };
    let columns = &data.alternatives.verifier_columns;
    let guessed = (!columns.is_empty() && found.is_none()).then(|| {
        let message = format!(
            "These columns look like other verifiers' outputs, and count as candidates: {}. If they \
             are not, state `candidates`.",
            quoted_list(columns),
        );
        Finding::new(Code::TighterLevel, message)
    });
    (looks, note.into_iter().chain(guessed).collect())
}

/// The same rows regrouped or reweighted are another chance to pass.
fn backtest_identity(plan: &Plan, data: &Scanned, ct: Tier) -> Digest {
    if let Some(audit) = &data.audit {
        return audit.design().document().id().digest;
    }
    let verifier = data.counts.verifiers.first().and_then(Option::as_deref);
    let shapes = data.counts.at(verifier, ct).map(|group| {
        let weighted = group.slices.iter().filter(|_| plan.backtest.weights.is_some());
        let samples = std::iter::once(&group.sample).chain(weighted.map(|slice| &slice.sample));
        samples.map(shape).collect::<Vec<_>>()
    });
    Digest::of_json(&(data.rows, shapes, &plan.backtest.weights, plan.backtest.max_cluster_size))
}

fn shape(sample: &Sample) -> (u64, u64, u64) {
    let clusters = sample.clusters.iter().map(|(_, copies)| copies).sum();
    (sample.tally.rows(), sample.tally.count(Cell::could_escape), clusters)
}

/// A chance is spent only where the data could have passed. Phi and the suite spend one only by
/// not passing, so that a failed backtest does not make them harder too.
pub(super) fn is_spent(look: &Chance, evidence: &Qualification) -> bool {
    let could_have_passed = |verdict, disposition| {
        verdict == Verdict::Fail || disposition == Disposition::UnresolvedRows
    };
    let claim = &evidence.dossier.claim;
    let spent = match look.section {
        Section::Backtest => evidence.backtests.iter().any(|result| {
            result.ct == look.ct
                && (result.verdict == Verdict::Pass
                    || could_have_passed(result.verdict, result.disposition))
        }),
        Section::Independence => evidence
            .independence
            .iter()
            .any(|result| could_have_passed(result.verdict, result.disposition)),
        Section::NegativeSuite => {
            evidence.negative_suite.iter().any(|suite| suite.verdict == Verdict::Fail)
        }
    };
    // A tier that is not sought is still shown, so it is still a chance.
    spent && claim.treatment() != Treatment::ExactCheck
}
