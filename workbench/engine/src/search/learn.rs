//! Drafts a scorecard from the cases that are set aside to learn from.

use laas_counts::{Answer, Member, Output, Outputs, Panel, ScorePoints, Scorecard, Strata, Truth};
use laas_stats::{Logistic, Rate, fit_logistic, normal_rank};

/// A score is ranked among this many at most, so that the scorecard stays small.
const MOST_RANKED: usize = 199;
/// A verifier's scores are used if at least this share of its verdicts comes with one.
const LEAST_SCORED: f64 = 0.9;
/// So many members are taken as the best that there are. Each further one must earn its place.
pub const UNCONDITIONAL_MEMBERS: usize = 3;
/// How many cuts are tried when the rate is per committed action.
pub(super) const PER_COMMIT_CUTS: u64 = 10;

/// A scorecard that has no cuts yet, and how it came about.
pub struct Draft {
    /// It commits everything.
    pub card: Scorecard,
    /// The fit that its points were rounded from.
    pub fit: Logistic,
    /// The verifiers that were not considered, because so many of their calls failed.
    pub unreliable: Vec<String>,
}

/// One verifier's outputs as the model sees them.
struct Candidate<'a> {
    outputs: &'a Outputs,
    ranked_among: Vec<f64>,
    /// Its verdicts as 1, 0 and -1, and then its scores' normal ranks if it has scores.
    columns: Vec<Vec<f64>>,
}

impl<'a> Candidate<'a> {
    fn new(outputs: &'a Outputs, cases: &[usize]) -> Self {
        let given = || cases.iter().map(|&case| outputs.at(case));
        let answered = || given().filter(|it| it.answer != Answer::Missing);
        let is_scored = answered().filter(|it| it.score.is_some()).count() as f64
            >= LEAST_SCORED * answered().count() as f64;
        let mut scores = Vec::from_iter(
            given().filter_map(|it| it.score).filter(|it| is_scored && it.is_finite()),
        );
        scores.sort_unstable_by(f64::total_cmp);
        let kept = scores.len().min(MOST_RANKED);
        let thinned =
            (0..kept).filter_map(|at| scores.get((2 * at + 1) * scores.len() / (2 * kept)));
        let ranked_among: Vec<_> = thinned.copied().collect();
        let sign = |it: Output| {
            f64::from(it.answer == Answer::Pass) - f64::from(it.answer == Answer::Fail)
        };
        let rank = |it: Output| it.score.map_or(0.0, |score| normal_rank(score, &ranked_among));
        let mut columns = vec![given().map(sign).collect()];
        columns.extend((kept > 0).then(|| given().map(rank).collect()));
        Self { outputs, ranked_among, columns }
    }

    fn member(&self, weights: &mut impl Iterator<Item = f64>) -> Member {
        let pass = weights.next().unwrap_or(0.0);
        let per_unit = weights.take(self.columns.len() - 1).next().filter(|it| *it != 0.0);
        let score = per_unit.map(|per_unit| ScorePoints {
            per_unit,
            ranked_among: self.ranked_among.clone(),
            range: Vec::new(),
        });
        // Nothing has been learned of an answer that it never gave, so that counts as its worst.
        let is_seen = self
            .outputs
            .answers
            .iter()
            .any(|it| matches!(it, Answer::Abstain | Answer::Indeterminate));
        let undecided = if is_seen { 0.0 } else { pass.abs() };
        Member { id: self.outputs.id.clone(), pass, undecided, fail: 0.0 - pass, score }
    }
}

/// Adds, one at a time, the verifier that lowers the penalised log loss most. `column` names the
/// panel's strata, if they are to be used.
pub fn learn(panel: &Panel, column: Option<&str>, max_members: usize, tolerance: Rate) -> Draft {
    let labelled = panel.truths.iter().enumerate().filter(|(_, truth)| **truth != Truth::Unknown);
    let usable = labelled.filter(|(case, _)| column.is_none() || panel.stratum(*case).is_some());
    let (cases, wrong): (Vec<_>, Vec<_>) =
        usable.map(|(case, truth)| (case, *truth == Truth::Wrong)).unzip();
    let of_cases =
        || cases.iter().filter_map(|&case| panel.stratum(case)).filter(|_| column.is_some());
    let strata = Vec::from_iter(std::collections::BTreeSet::from_iter(of_cases()));
    let groups = Vec::from_iter(of_cases().filter_map(|name| strata.binary_search(&name).ok()));

    // A wrong action with a failed call may count as an escape, so many would use up the tolerance.
    let is_reliable = |own: &Candidate| {
        let has_failed = |it: Output| {
            it.answer == Answer::Missing || (it.score.is_none() && !own.ranked_among.is_empty())
        };
        let failed = cases
            .iter()
            .zip(&wrong)
            .filter(|(case, wrong)| **wrong && has_failed(own.outputs.at(**case)));
        failed.count() as f64 <= tolerance.get() / 2.0 * cases.len() as f64
    };
    let all = panel.verifiers.iter().map(|outputs| Candidate::new(outputs, &cases));
    let (reliable, unreliable): (Vec<_>, Vec<_>) = all.partition(is_reliable);
    let (mut others, unreliable) =
        if reliable.is_empty() { (unreliable, reliable) } else { (reliable, unreliable) };
    let fit_with = |chosen: &[Candidate], next: Option<&Candidate>| {
        let columns = chosen.iter().chain(next).flat_map(|it| &it.columns).map(Vec::as_slice);
        fit_logistic(&wrong, (&groups, strata.len()), &Vec::from_iter(columns))
    };
    let (mut chosen, mut fit) = (Vec::<Candidate>::new(), fit_with(&[], None));
    while chosen.len() < max_members {
        let fits = others.iter().map(|next| fit_with(&chosen, Some(next))).enumerate();
        let Some((best, better)) = fits.min_by(|a, b| a.1.loss.total_cmp(&b.1.loss)) else { break };
        // Schwarz's criterion, with a charge for picking the best of several.
        let weights = better.weights.len().saturating_sub(fit.weights.len()) as f64;
        let by_chance = weights / 2.0 * (cases.len() as f64).ln() + (others.len() as f64).ln();
        if chosen.len() >= UNCONDITIONAL_MEMBERS && fit.loss - better.loss <= by_chance.max(0.0) {
            break;
        }
        chosen.push(others.remove(best));
        fit = better;
    }

    let mut weights = fit.weights.iter().map(|weight| (weight * 1e4).round() / 1e4 + 0.0);
    let base = weights.next().unwrap_or(0.0);
    let points = strata.iter().map(|name| (*name).to_owned()).zip(&mut weights).collect();
    let strata = column.map(|column| Strata { column: column.to_owned(), points });
    let members = chosen.iter().map(|candidate| candidate.member(&mut weights)).collect();
    Draft {
        card: Scorecard { commit_at_most: f64::MAX, block_above: None, base, strata, members },
        unreliable: unreliable.into_iter().map(|own| own.outputs.id.clone()).collect(),
        fit,
    }
}

/// What a card's members gave for each case of a panel, in the card's order.
fn said<'a>(
    card: &Scorecard,
    panel: &'a Panel,
) -> impl Iterator<Item = (Option<&'a str>, Vec<Output>)> {
    let members = card.members.iter().map(|it| panel.verifiers.iter().find(|own| own.id == it.id));
    let members: Vec<_> = members.collect();
    (0..panel.truths.len()).map(move |case| {
        (
            panel.stratum(case),
            members.iter().map(|own| own.map_or(Output::FAILED, |it| it.at(case))).collect(),
        )
    })
}

/// Cuts that commit 5%, 15% and so on to 95% of the panel's cases, strictest first.
pub fn spread_cuts(card: &Scorecard, panel: &Panel) -> Vec<f64> {
    let risk = |(stratum, said): (_, Vec<Output>)| {
        let points = |at: usize| card.members.get(at)?.points(*said.get(at)?);
        Some(card.risk(card.start(stratum)?, points)).map(|[least, _]| least)
    };
    let mut risks = Vec::from_iter(said(card, panel).filter_map(risk));
    risks.sort_unstable_by(f64::total_cmp);
    let steps = PER_COMMIT_CUTS as usize;
    let at = |step: usize| ((2 * step + 1) * risks.len()).div_ceil(2 * steps).checked_sub(1);
    (0..steps).filter_map(|step| risks.get(at(step)?).copied()).collect()
}

/// How many members a card asks about a case of the panel, on average.
pub(super) fn calls_per_case(card: &Scorecard, panel: &Panel) -> Option<f64> {
    let calls = |(stratum, said): (_, Vec<Output>)| {
        let is_open = |asked: &usize| card.decide(stratum, said.split_at(*asked).0).is_none();
        (0..said.len()).take_while(is_open).count() as u64
    };
    crate::measure::ratio(said(card, panel).map(calls).sum(), panel.truths.len() as u64)
}
