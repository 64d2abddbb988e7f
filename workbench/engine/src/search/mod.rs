//! From several verifiers that do not qualify alone to a scorecard that does.
//!
//! A search [`learn`]s a scorecard from a fifth of the cases. The rest are then new to it, and
//! [`certify`] uses them to set its cuts.

mod advice;
pub(crate) mod cuts;
mod learn;
mod stacks;

use cuts::{Test, last_certified, lets_enough_through};
pub use laas_counts::MAX_MEMBERS;
use laas_counts::{Counts, Member, Origin, Panel, ScorePoints, Scorecard, Split, Tally};
use laas_evidence::EvidenceKind;
use laas_policy::{Bundle, Tier};
use laas_stats::{Alpha, Rate, attempt_alpha};
pub use learn::{Draft, UNCONDITIONAL_MEMBERS, learn, spread_cuts};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use stacks::{affordable_stacks, promising_stacks};

use crate::measure::ratio;
use crate::qualify::Level;
use crate::text::{confidence, percent, percent_down, percent_exact, percent_up};
use crate::{Cited, Disposition, EngineError, EscapeRate, Estimate, Verdict, backtest};

/// The name and version of this evidence's format.
pub const SCHEMA: &str = "laas.search_evidence/v1";
/// The plot of the trade-off has about this many points.
const POINTS: usize = 24;

/// The choices that a search leaves to its user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Settings {
    /// The most members that the scorecard may have.
    pub max_verifiers: usize,
    /// More than this share of correct actions must be shown to get through.
    pub min_throughput: Rate,
    /// The share of correct actions that may be blocked outright.
    pub max_false_block_rate: Rate,
    /// The part of the tolerance that is kept for the person who answers escalations.
    pub reserve: Rate,
    /// The seed of the split.
    pub seed: u32,
    /// The column that gives each action's kind.
    pub strata: Option<String>,
    /// The most rows that a cluster could have.
    pub max_cluster_size: Option<u64>,
    /// The rate that is held to the tolerance.
    pub decided_on: EscapeRate,
    /// Whether to cut one verifier's score as it is, and learn nothing.
    pub threshold_only: bool,
    /// Whether such a threshold passes the scores below it.
    pub lower_is_better: bool,
}

/// How the configuration was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// It was learned on some cases, and certified on the rest.
    Scorecard,
    /// Every stack was tested on every case.
    Stack,
    /// It is a cut on one verifier's score.
    Threshold,
}

/// What one cut does on the certifying rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Point {
    /// The cut.
    pub commit_at_most: f64,
    /// The share of correct actions that it commits.
    pub throughput: f64,
    /// The share of all actions that escape, or could.
    pub escape_rate: f64,
}

/// A search's certificate, or why there is none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "docs/search.md describes the fields")]
pub struct Search {
    pub schema: String,
    pub verdict: Verdict,
    pub disposition: Disposition,
    pub ct: Tier,
    pub method: Method,
    pub members: Vec<String>,
    pub verifiers: Vec<String>,
    pub scorecard: Option<Scorecard>,
    pub split: Option<Split>,
    pub learning_cases: u64,
    pub n: u64,
    pub escapes: Option<u64>,
    pub unresolved: Option<u64>,
    pub residual_error_bound: Option<f64>,
    pub residual_tolerance: Rate,
    pub escapes_per_commit: Option<Estimate>,
    pub false_block_rate: Option<Estimate>,
    pub throughput: f64,
    pub throughput_lower: f64,
    pub escalated: Option<f64>,
    pub calls_per_case: Option<f64>,
    #[serde(flatten)]
    pub level: Level,
    pub confidence: f64,
    pub trade_off: Vec<Point>,
    pub bundle_id: String,
    #[serde(flatten)]
    pub origin: Origin,
    pub settings: Settings,
    pub notes: Vec<String>,
}

/// A card that is to be certified, and what is known of it beforehand.
pub struct Proposal<'a> {
    /// The card, committing everything unless it is a stack.
    pub card: Scorecard,
    /// How it was found.
    pub method: Method,
    /// The cases that it was found on.
    pub panel: &'a Panel,
    /// Which of the set's cases those are, unless they are all of them.
    pub split: Option<Split>,
    /// Which try this is, and how many other cards could have been proposed on the same cases.
    pub level: Level,
    /// The set that was searched.
    pub origin: Origin,
    /// The verifiers in it.
    pub verifiers: Vec<String>,
    /// Those that were not considered.
    pub unreliable: Vec<String>,
}

/// A card that commits on one verifier's score alone.
pub fn threshold_card(id: String, lower_is_better: bool) -> Scorecard {
    let score = ScorePoints {
        per_unit: if lower_is_better { 1.0 } else { -1.0 },
        ranked_among: Vec::new(),
        range: Vec::new(),
    };
    let members = vec![Member { id, pass: 0.0, undecided: 0.0, fail: 0.0, score: Some(score) }];
    Scorecard { commit_at_most: f64::MAX, block_above: None, base: 0.0, strata: None, members }
}

impl Settings {
    /// The tolerance of a tier, less the reserve.
    pub fn target(&self, bundle: &Bundle, tier: Tier) -> Result<Rate, EngineError> {
        let tolerance = backtest::tolerance(bundle, tier)?;
        let left = ((tolerance.get() - self.reserve.get()) * 1e12).round() / 1e12;
        let left = Rate::try_from(left).ok().filter(|left| !left.is_zero() || tolerance.is_zero());
        left.ok_or(EngineError::ReserveTooLarge(tier))
    }
}

/// Sets a card's cuts. `risks` are those of the certifying cases, lowest first, and `counts_at`
/// counts those cases under a card's cuts.
pub fn certify<E: From<EngineError>>(
    proposal: &Proposal,
    risks: &[f64],
    counts_at: impl Fn(&Scorecard) -> Result<Counts, E>,
    (tier, bundle, settings): (Tier, &Bundle, &Settings),
) -> Result<Cited<Search>, E> {
    let (Proposal { card, method, panel, .. }, mut level) = (proposal, proposal.level);
    let is_per_commit = settings.decided_on == EscapeRate::EscapesPerCommit;
    // Escapes per commit can fall as the cut rises, so those cuts are not nested, and each is paid for.
    let (cuts, are_nested) = match method {
        Method::Stack => (vec![card.commit_at_most], false),
        _ if is_per_commit => {
            level.candidates = level.candidates.saturating_mul(learn::PER_COMMIT_CUTS);
            (spread_cuts(card, panel), false)
        }
        _ => (risks.to_vec(), true),
    };
    let judging = backtest::Settings {
        alpha: attempt_alpha(level.attempt, level.candidates, Alpha::STANDARD),
        max_cluster_size: settings.max_cluster_size,
        decided_on: settings.decided_on,
        ..Default::default()
    };
    let test = Test { limit: settings.target(bundle, tier)?, settings: &judging };
    let committing = |commit_at_most| Scorecard { commit_at_most, ..card.clone() };
    let passes = |cut| Ok::<_, E>(test.escapes_are_within(&counts_at(&committing(cut))?)?);
    let commit = match are_nested {
        true => last_certified(&cuts, passes)?,
        false => cuts
            .iter()
            .rev()
            .find_map(|&cut| passes(cut).map(|it| it.then_some(cut)).transpose())
            .transpose()?,
    };
    let with_block_cut = |card: Scorecard| {
        let blocking = |block_above| Scorecard { block_above, ..card.clone() };
        // The highest risk would block nothing that has been seen.
        let above =
            risks.iter().copied().rev().skip(1).take_while(|risk| *risk >= card.commit_at_most);
        let test = Test { limit: settings.max_false_block_rate, ..test };
        let passes =
            |cut| Ok::<_, E>(test.false_blocks_are_within(&counts_at(&blocking(Some(cut)))?)?);
        Ok::<_, E>(blocking(match method {
            Method::Scorecard => last_certified(&Vec::from_iter(above), passes)?,
            Method::Stack => card.block_above,
            Method::Threshold => Some(card.commit_at_most),
        }))
    };
    let mut certified = commit.map(|cut| with_block_cut(committing(cut))).transpose()?;
    let members = certified.iter_mut().flat_map(|card| &mut card.members);
    for score in members.filter_map(|it| it.score.as_mut()).filter(|_| *method == Method::Threshold)
    {
        let ends = risks.first().into_iter().chain(risks.last());
        score.range = ends.map(|risk| risk / score.per_unit + 0.0).collect();
        score.range.sort_unstable_by(f64::total_cmp);
    }

    let plotted = if *method == Method::Stack { &cuts } else { risks };
    let plotted =
        plotted.iter().step_by(plotted.len().div_ceil(POINTS).max(1)).chain(plotted.last());
    let mut plotted = Vec::from_iter(plotted.copied().chain(commit));
    plotted.sort_unstable_by(f64::total_cmp);
    plotted.dedup();
    let at_each_cut =
        plotted.iter().map(|&cut| counts_at(&committing(cut))).collect::<Result<Vec<_>, E>>()?;
    let trade_off = plotted
        .iter()
        .zip(&at_each_cut)
        .map(|(&cut, counts)| Point::of(cut, &tally(counts)))
        .collect();

    // With no cut certified, the likeliest one shows what is in the way.
    let likeliest = if are_nested { cuts.first() } else { cuts.last() };
    let shown =
        certified.clone().unwrap_or_else(|| committing(likeliest.copied().unwrap_or(f64::MIN)));
    let counts = counts_at(&shown)?;
    let at = backtest::one(
        &counts,
        counts.verifiers.first().and_then(Option::as_deref),
        tier,
        bundle,
        &judging,
    )?
    .content;
    let disposition = match (test.of_escapes(&counts)?, commit) {
        (disposition, Some(_)) if lets_enough_through(at.not_passed(), settings.min_throughput) => {
            disposition
        }
        (_, Some(_)) => Disposition::ThroughputNotShown,
        (Disposition::UpperCiBoundWithinTolerance, None) => Disposition::UnresolvedRows,
        (disposition, None) => disposition,
    };
    let mut result = Search {
        schema: SCHEMA.to_owned(),
        verdict: disposition.verdict(),
        disposition,
        ct: tier,
        method: *method,
        members: card.ids(),
        verifiers: proposal.verifiers.clone(),
        split: proposal.split,
        learning_cases: proposal.split.map_or(0, |_| panel.truths.len() as u64),
        n: at.n,
        escapes: commit.map(|_| at.escapes),
        unresolved: commit.map(|_| at.unresolved),
        // The bound at the laxest of nested cuts is flattered by the choice. Only the limit holds.
        residual_error_bound: commit.and(if are_nested {
            Some(test.limit.get())
        } else {
            at.residual_error_bound
        }),
        residual_tolerance: at.residual_tolerance,
        escapes_per_commit: commit.map(|_| at.escapes_per_commit),
        false_block_rate: commit.map(|_| at.false_block_rate),
        throughput: commit.map_or(0.0, |cut| Point::of(cut, &tally(&counts)).throughput),
        throughput_lower: commit.map_or(0.0, |_| 1.0 - at.not_passed().upper),
        escalated: commit
            .and(ratio(tally(&counts).count(crate::measure::Share::ESCALATIONS.event), at.n)),
        calls_per_case: certified.as_ref().and_then(|card| learn::calls_per_case(card, panel)),
        scorecard: certified,
        level,
        confidence: judging.alpha.confidence(),
        trade_off,
        bundle_id: at.bundle_id.clone(),
        origin: proposal.origin.clone(),
        settings: settings.clone(),
        notes: Vec::new(),
    };
    result.notes = vec![reason(&result, &at, test.limit)];
    if result.verdict != Verdict::Pass
        && disposition != Disposition::ClusterSizeUndeclared
        && !test.limit.is_zero()
    {
        let is_useful = |point: &&Point| {
            point.throughput > settings.min_throughput.get() && point.throughput > result.throughput
        };
        let useful = result.trade_off.iter().zip(&at_each_cut).find(|(point, _)| is_useful(point));
        let useful = useful.map(|(_, counts)| counts).or(at_each_cut.last()).map(tally);
        let rows_used = ratio(at.n, at.n + result.learning_cases).unwrap_or(1.0);
        let limits = [test.limit, settings.min_throughput];
        result
            .notes
            .extend(useful.map(|tally| advice::remedy(&tally, limits, judging.alpha, rows_used)));
        result.notes.extend(advice::narrower_scope(&at_each_cut, limits));
    }
    result.notes.extend(remarks(&result, &proposal.unreliable));
    Ok(Cited::new(EvidenceKind::Search, result))
}

fn tally(counts: &Counts) -> Tally {
    counts.groups.first().map(|group| group.sample.tally.clone()).unwrap_or_default()
}

fn reason(result: &Search, at: &backtest::Backtest, limit: Rate) -> String {
    let (rate, limit) = (result.settings.decided_on.name(), percent_exact(limit.get()));
    let Some(bound) = result.residual_error_bound else {
        return match at.verdict {
            Verdict::Indeterminate => format!(
                "Nothing is certified. {}",
                at.notes.reasons().first().map_or("", String::as_str)
            ),
            _ => format!("Nothing is shown to keep the {rate} within {limit}."),
        };
    };
    let within = format!(
        "With {} confidence the {rate} is at most {}",
        confidence(result.confidence),
        percent_up(bound)
    );
    let (through, least) = (percent(result.throughput), percent_down(result.throughput_lower));
    match result.verdict {
        Verdict::Pass => format!("{within}, and {through} of correct actions get through."),
        _ => format!(
            "{within}, but only {through} of correct actions get through. That shows at least {least}, and `--min-throughput` asks for more than {}.",
            percent_exact(result.settings.min_throughput.get()),
        ),
    }
}

fn remarks(result: &Search, unreliable: &[String]) -> Vec<String> {
    let strata = result.scorecard.iter().flat_map(|card| &card.strata).map(|strata| {
        format!("It rests on `{}`, which must be known when an action is made, and must not come from its outcome.", strata.column)
    });
    let tighter = (result.level != Level::FIRST).then(|| {
        format!(
            "This is {}, so it is judged at {} confidence.",
            result.level.describe(),
            confidence(result.confidence)
        )
    });
    let left_out = (!unreliable.is_empty()).then(|| {
        format!(
            "Left out, for lack of a verdict or a score on too many wrong actions: `{}`.",
            unreliable.join("`, `")
        )
    });
    strata.chain(tighter).chain(left_out).collect()
}
