//! May this verifier gate this tier? The upper bound on its escape rate decides.

mod bound;
mod explain;
mod stack;
mod weights;

pub(crate) use bound::Judged;
use laas_counts::{Answer, Cell, Counts, Origin, Slice, Truth, VerifierCounts};
use laas_evidence::EvidenceKind;
use laas_policy::{Bundle, Tier};
use laas_stats::{Alpha, Rate, cp_upper, max_escapes, sample_floor, wilson_upper};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use stack::{MemberPair, MemberRates, StackSummary};
pub use weights::Weights;

use crate::measure::{Measured, Share, is_default, ratio};
use crate::{Cited, Clustering, Disposition, EngineError, EscapeRate, Estimate, Notes, Verdict};

/// The name and version of this evidence's format.
pub const SCHEMA: &str = "laas.bucketB.backtest_evidence/v1";
/// With fewer wrong cases than this a backtest says little about the verifier.
pub const MIN_WRONG_CASES: u64 = 30;

/// How a bound was computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// Exact, for independent rows.
    #[default]
    ClopperPearson,
    /// The standard's default, which passes too often.
    Wilson,
    /// For clusters.
    Gaffke,
    /// For reweighted strata.
    FayFeuer,
}

impl Method {
    /// The method's name in prose.
    pub fn name(self) -> &'static str {
        match self {
            Self::ClopperPearson => "Clopper-Pearson",
            Self::Wilson => "Wilson",
            Self::Gaffke => "Gaffke",
            Self::FayFeuer => "Fay-Feuer",
        }
    }
}

/// The choices that a backtest leaves to its user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Settings {
    /// The level of each bound.
    pub alpha: Alpha,
    /// Whether Wilson's bound decides on plain rows. Clusters and weights have their own.
    pub wilson: bool,
    /// The most rows that a cluster could have.
    pub max_cluster_size: Option<u64>,
    /// Production shares to reweight by. The counts must be sliced by their column.
    pub weights: Option<Weights>,
    /// The rate that is held to the tolerance. Weights are for the standard's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub decided_on: EscapeRate,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            alpha: Alpha::STANDARD,
            wilson: false,
            max_cluster_size: None,
            weights: None,
            decided_on: EscapeRate::default(),
        }
    }
}

/// Both bounds on plain rows, with unresolved ones counted as escapes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlainBounds {
    /// Clopper and Pearson's.
    pub clopper_pearson: f64,
    /// Wilson's.
    pub wilson: f64,
}

impl PlainBounds {
    fn new(escapes: u64, n: u64, alpha: Alpha) -> Self {
        Self {
            clopper_pearson: cp_upper(escapes, n, alpha),
            wilson: wilson_upper(escapes, n, alpha),
        }
    }
}

/// The rows that share a value in one column. A slice is flagged or not; it never passes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "docs/output.md describes the fields")]
pub struct SliceResult {
    pub column: String,
    pub value: Option<String>,
    pub n: u64,
    pub wrong: u64,
    pub escapes: u64,
    pub unresolved: u64,
    pub upper: f64,
    pub lower: f64,
    pub exceeds_tolerance: bool,
}

/// Rows of one label, by verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the fields are the verdicts")]
pub struct ByVerdict {
    pub pass: u64,
    pub fail: u64,
    pub abstain: u64,
    pub indeterminate: u64,
    pub error: u64,
}

impl ByVerdict {
    /// All of them.
    pub fn total(self) -> u64 {
        self.pass + self.fail + self.abstain + self.indeterminate + self.error
    }
}

/// Where every row went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the fields are the labels")]
pub struct Outcomes {
    pub correct: ByVerdict,
    pub wrong: ByVerdict,
    pub unlabelled: ByVerdict,
}

impl Outcomes {
    pub(crate) fn of(tally: &laas_counts::Tally) -> Self {
        let [correct, wrong, unlabelled] = Truth::ALL.map(|truth| {
            let [fail, abstain, indeterminate, error, pass] =
                Answer::ALL.map(|answer| tally.count(|c| c.truth == truth && c.answer == answer));
            ByVerdict { pass, fail, abstain, indeterminate, error }
        });
        Self { correct, wrong, unlabelled }
    }
}

/// How often a repeated case got different verdicts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "docs/output.md describes the fields")]
pub struct Repeats {
    pub repeated_cases: u64,
    pub flipped_cases: u64,
    pub flip_rate: f64,
}

/// One verifier's backtest at one tier: the standard's evidence artifact, and more.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "docs/output.md describes the fields")]
pub struct Backtest {
    pub schema: String,
    pub verifier_id: Option<String>,
    pub ct: Tier,
    pub verdict: Verdict,
    pub disposition: Disposition,
    pub n: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distinct_inputs: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows_judged: Option<u64>,
    pub wrong: u64,
    pub committed_passes: u64,
    pub escapes: u64,
    pub unresolved: u64,
    pub escape_rate_point: f64,
    pub integrity_metric: f64,
    pub residual_error_bound: Option<f64>,
    pub residual_tolerance: Rate,
    pub confidence: f64,
    pub interval_method: Method,
    pub bounds: PlainBounds,
    pub lower_bound: f64,
    pub shown_failure: bool,
    pub min_samples_required: Option<u64>,
    pub escapes_allowed: Option<u64>,
    pub more_clean_cases: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub more_clean_rows: Option<u64>,
    pub miss_rate: Estimate,
    pub false_block_rate: Estimate,
    pub escapes_per_commit: Estimate,
    pub verifier_informative: bool,
    pub outcomes: Outcomes,
    pub distinct_wrong_cases: u64,
    pub weighted_escape_rate: Option<f64>,
    pub clusters: Option<Clustering>,
    pub repeats: Option<Repeats>,
    pub stack: Option<StackSummary>,
    pub slices: Vec<SliceResult>,
    pub bundle_id: String,
    #[serde(flatten)]
    pub origin: Origin,
    pub settings: Settings,
    #[serde(flatten)]
    pub notes: Notes,
}

impl Backtest {
    /// The denominator of the rate that decided, with every copy of an input in it.
    pub fn denominator(&self) -> u64 {
        match self.settings.decided_on {
            EscapeRate::EscapesPerAction => self.n,
            EscapeRate::EscapesPerCommit => {
                self.escapes_per_commit.cases + self.escapes_per_commit.unresolved
            }
        }
    }

    /// The observed value of the rate that decided.
    pub fn observed_rate(&self) -> Option<f64> {
        self.weighted_escape_rate.or(ratio(self.escapes, self.denominator()))
    }
}

/// The tolerance of a tier, which must have one.
pub fn tolerance(bundle: &Bundle, tier: Tier) -> Result<Rate, EngineError> {
    bundle.tolerance(tier).ok_or(EngineError::NoTolerance(tier))
}

/// The verifiers and tiers that a set gives results for: `tier` if one is named, and otherwise
/// each tier that has rows and a tolerance.
pub fn subjects<'a>(
    counts: &'a Counts,
    bundle: &Bundle,
    tier: Option<Tier>,
) -> Result<Vec<(Option<&'a str>, Tier)>, EngineError> {
    let mut subjects = Vec::new();
    for verifier in counts.verifiers.iter().map(Option::as_deref) {
        let bounded = || Tier::CT0.and_above().filter(|&tier| bundle.tolerance(tier).is_some());
        let mut tiers: Vec<_> = match tier {
            Some(tier) => vec![tier],
            None if !counts.has_tiers => return Err(EngineError::TierNeeded),
            None => bounded().filter(|&tier| counts.at(verifier, tier).is_some()).collect(),
        };
        // A verifier with nothing to judge must not vanish from a list of passes.
        if tiers.is_empty() {
            tiers.extend(bounded());
        }
        subjects.extend(tiers.into_iter().map(|tier| (verifier, tier)));
    }
    Ok(subjects)
}

/// Backtests every one of [`subjects`].
pub fn all(
    counts: &Counts,
    bundle: &Bundle,
    tier: Option<Tier>,
    settings: &Settings,
) -> Result<Vec<Cited<Backtest>>, EngineError> {
    let subjects = subjects(counts, bundle, tier)?.into_iter();
    subjects.map(|(verifier, tier)| one(counts, verifier, tier, bundle, settings)).collect()
}

/// Backtests one verifier at one tier.
pub fn one(
    counts: &Counts,
    verifier: Option<&str>,
    tier: Tier,
    bundle: &Bundle,
    settings: &Settings,
) -> Result<Cited<Backtest>, EngineError> {
    let (tolerance, alpha, no_rows) =
        (tolerance(bundle, tier)?, settings.alpha, VerifierCounts::default());
    let group = counts.at(verifier, tier).unwrap_or(&no_rows);
    let (tally, cases) = (&group.sample.tally, group.sample.cases);
    let (n, escapes, possible) =
        (tally.rows(), tally.count(Cell::escaped), tally.count(Cell::could_escape));
    let judged = Judged::new(group, tolerance, settings)?;
    let (verdict, measured) = (judged.disposition.verdict(), judged.measured());
    let point = ratio(escapes, n).unwrap_or(0.0);
    let (rows_judged, more_rows) = (judged.rows_judged(), judged.more_clean_rows());
    let distinct = group.without_copies.as_deref().map(|group| group.sample.cases);
    // New cases are taken to be repeated as often as these are.
    let more_cases = more_rows.map(|rows| match cases.total {
        0 => rows,
        total => (u128::from(rows) * u128::from(total)).div_ceil(n.into()) as u64,
    });
    let denominator = tally.count(|cell| settings.decided_on.counts(cell));
    let within = judged.upper <= tolerance.get();
    let slice_alpha = alpha.split(group.slices.len() as u64);

    let mut result = Backtest {
        schema: SCHEMA.to_owned(),
        verifier_id: verifier.map(str::to_owned),
        ct: tier,
        verdict,
        disposition: judged.disposition,
        n,
        distinct_inputs: distinct.map(|cases| cases.total),
        rows_judged: Some(rows_judged).filter(|&rows| rows != n),
        wrong: tally.count(|cell| cell.truth == Truth::Wrong),
        committed_passes: tally.count(|cell| cell.answer == Answer::Pass),
        escapes,
        unresolved: possible - escapes,
        escape_rate_point: point,
        integrity_metric: 1.0 - point,
        // A gate that reads only this number must not accept what did not pass.
        residual_error_bound: (n > 0 && (verdict == Verdict::Pass || !within))
            .then_some(judged.upper),
        residual_tolerance: tolerance,
        confidence: alpha.confidence(),
        interval_method: judged.method,
        bounds: PlainBounds::new(possible, denominator, alpha),
        lower_bound: judged.lower(settings.decided_on),
        // The tolerance is the standard's, so only the standard's rate can show a failure.
        shown_failure: judged.lower(EscapeRate::EscapesPerAction) > tolerance.get(),
        min_samples_required: sample_floor(tolerance, alpha),
        escapes_allowed: max_escapes(denominator, tolerance, alpha)
            .filter(|_| judged.method == Method::ClopperPearson && distinct.is_none()),
        more_clean_cases: more_cases,
        more_clean_rows: more_rows.filter(|_| more_rows != more_cases),
        miss_rate: judged.estimate(Share::MISSES),
        false_block_rate: judged.estimate(Share::FALSE_BLOCKS),
        escapes_per_commit: judged.estimate(Share::ESCAPES_PER_COMMIT),
        verifier_informative: judged.informative(),
        outcomes: Outcomes::of(tally),
        distinct_wrong_cases: distinct.unwrap_or(cases).wrong,
        weighted_escape_rate: judged.weighted_rate(),
        clusters: judged.clustering,
        repeats: ratio(cases.flipped, cases.repeated).map(|flip_rate| Repeats {
            repeated_cases: cases.repeated,
            flipped_cases: cases.flipped,
            flip_rate,
        }),
        stack: stack::summarize(&counts.origin.selection.all_of, &group.stack),
        slices: group
            .slices
            .iter()
            .map(|s| judge_slice(s, measured, tolerance, [alpha, slice_alpha]))
            .collect(),
        bundle_id: bundle.id().to_owned(),
        origin: counts.origin.clone(),
        settings: settings.clone(),
        notes: Notes::default(),
    };
    result.notes = explain::notes(&result, counts.verifiers.len() as u64);
    result.notes.warn_if_counted_outside(&counts.origin);
    Ok(Cited::new(EvidenceKind::Backtest, result))
}

/// The lower bound is corrected for the number of slices, since it raises a flag.
fn judge_slice(
    slice: &Slice,
    whole: Measured,
    tolerance: Rate,
    [alpha, corrected]: [Alpha; 2],
) -> SliceResult {
    let (tally, measured) = (&slice.sample.tally, Measured { sample: &slice.sample, ..whole });
    let escapes = tally.count(Cell::escaped);
    let lower = measured.rate(Cell::escaped, |_| true).lower(corrected);
    SliceResult {
        column: slice.column.clone(),
        value: slice.value.clone(),
        n: tally.rows(),
        wrong: tally.count(|cell| cell.truth == Truth::Wrong),
        escapes,
        unresolved: tally.count(Cell::could_escape) - escapes,
        upper: measured.rate(Cell::could_escape, |_| true).upper(alpha),
        lower,
        exceeds_tolerance: lower > tolerance.get(),
    }
}
