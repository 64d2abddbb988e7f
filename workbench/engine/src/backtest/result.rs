//! What a backtest is asked, and what it answers.

use laas_counts::Origin;
use laas_policy::Tier;
use laas_stats::{Alpha, Rate, cp_upper, wilson_upper};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Outcomes, StackSummary, Weights};
use crate::measure::{is_default, ratio};
use crate::{Clustering, Disposition, EscapeRate, Estimate, Notes, Verdict};

/// The name and version of this evidence's format.
pub const SCHEMA: &str = "laas.bucketB.backtest_evidence/v1";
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
    /// For an audit's rows, which are labelled with known chances.
    Betting,
}

impl Method {
    /// The method's name in prose.
    pub fn name(self) -> &'static str {
        match self {
            Self::ClopperPearson => "Clopper-Pearson",
            Self::Wilson => "Wilson",
            Self::Gaffke => "Gaffke",
            Self::FayFeuer => "Fay-Feuer",
            Self::Betting => "betting",
        }
    }
}

/// The bound that decides on plain rows. Evidence stores whether it is Wilson's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "bool", into = "bool")]
pub enum Interval {
    /// The exact one.
    #[default]
    ClopperPearson,
    /// The standard's default.
    Wilson,
}

impl From<bool> for Interval {
    fn from(is_wilson: bool) -> Self {
        if is_wilson { Self::Wilson } else { Self::ClopperPearson }
    }
}

impl From<Interval> for bool {
    fn from(interval: Interval) -> Self {
        // A third interval needs a new version of the evidence.
        match interval {
            Interval::ClopperPearson => false,
            Interval::Wilson => true,
        }
    }
}

/// The choices that a backtest leaves to its user.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Settings {
    /// The level of each bound.
    pub alpha: Alpha,
    /// Whether Wilson's bound decides on plain rows. Clusters and weights have their own.
    #[serde(rename = "wilson")]
    #[schemars(with = "bool")]
    pub interval: Interval,
    /// The most rows that a cluster could have.
    pub max_cluster_size: Option<u64>,
    /// Production shares to reweight by. The counts must be sliced by their column.
    pub weights: Option<Weights>,
    /// The rate that is held to the tolerance. Weights are for the standard's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub decided_on: EscapeRate,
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
    pub(super) fn new(escapes: u64, n: u64, alpha: Alpha) -> Self {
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub escalation_rate: Option<Estimate>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_passed_rate: Option<Estimate>,
    pub escapes_per_commit: Estimate,
    pub verifier_informative: bool,
    pub outcomes: Outcomes,
    pub distinct_wrong_cases: u64,
    pub weighted_escape_rate: Option<f64>,
    pub clusters: Option<Clustering>,
    pub repeats: Option<Repeats>,
    pub stack: Option<StackSummary>,
    pub slices: Vec<SliceResult>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audit: Option<Box<crate::audit::Record>>,
    pub bundle_id: String,
    #[serde(flatten)]
    pub origin: Origin,
    pub settings: Settings,
    #[serde(flatten)]
    pub notes: Notes,
}

impl Backtest {
    /// Correct actions that were blocked or escalated.
    pub fn not_passed(&self) -> Estimate {
        self.not_passed_rate.unwrap_or(self.false_block_rate)
    }

    /// Whether most correct actions get through. Blocking everything meets any tolerance.
    pub fn is_usable(&self) -> bool {
        self.not_passed().rate.is_none_or(|stopped| stopped < 0.5)
    }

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
