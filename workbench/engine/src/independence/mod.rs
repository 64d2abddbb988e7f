//! Does the verifier fail where the actor fails? The upper bound on phi decides.

mod design;
mod filling;

pub use design::Design;

use filling::{Aim, Errors};
use laas_counts::{Counts, Origin, VerifierCounts};
use laas_evidence::EvidenceKind;
use laas_policy::Bundle;
use laas_stats::{Alpha, JointTable, Rate, least_count};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::measure::{Measured, Share};
use crate::text::{count, counted, phi_up};
use crate::verdict::copied_inputs;
use crate::{Cited, Clustering, Disposition, EngineError, Estimate, Notes, Verdict, Warning};

/// The name and version of this evidence's format.
pub const SCHEMA: &str = "laas.independence_evidence/v1";
/// The standard's floor. Repeats of a case do not add to it.
pub const MIN_CASES: u64 = 1000;

const MAX_PLANNED_HUNDREDS: u64 = 1_000_000;

/// The choices that the check leaves to its user.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Settings {
    /// Whether the judging design was asked for.
    pub judging: bool,
    /// The most rows that a cluster could have.
    pub max_cluster_size: Option<u64>,
    /// A tighter level than the standard's, for a retry or for one of several candidates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alpha: Option<Alpha>,
}

/// One verifier's independence from the actor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "docs/output.md describes the fields")]
pub struct Independence {
    pub schema: String,
    pub verifier_id: Option<String>,
    pub design: Design,
    pub verdict: Verdict,
    pub disposition: Disposition,
    pub n: u64,
    pub distinct_cases: u64,
    pub unresolved: u64,
    pub table: JointTable,
    pub phi: Option<f64>,
    pub phi_upper: Option<f64>,
    pub phi_lower: Option<f64>,
    pub phi_max: Option<f64>,
    pub max_error_correlation: Rate,
    pub shown_failure: bool,
    pub min_samples_required: u64,
    pub more_cases: Option<u64>,
    pub miss_rate: Option<Estimate>,
    pub false_block_rate: Option<Estimate>,
    pub verifier_informative: Option<bool>,
    pub clusters: Option<Clustering>,
    pub bundle_id: String,
    #[serde(flatten)]
    pub origin: Origin,
    pub settings: Settings,
    #[serde(flatten)]
    pub notes: Notes,
}

impl Independence {
    /// Whether phi's lower bound is above the limit. With too few cases that is no shown failure.
    pub fn is_above_limit(&self) -> bool {
        self.phi_lower > Some(self.max_error_correlation.get())
    }
}

/// Checks each verifier of a set whose tiers were pooled.
pub fn all(
    counts: &Counts,
    bundle: &Bundle,
    settings: Settings,
) -> Result<Vec<Cited<Independence>>, EngineError> {
    counts
        .verifiers
        .iter()
        .map(|verifier| one(counts, verifier.as_deref(), bundle, settings))
        .collect()
}

/// Checks one verifier.
pub fn one(
    counts: &Counts,
    verifier: Option<&str>,
    bundle: &Bundle,
    settings: Settings,
) -> Result<Cited<Independence>, EngineError> {
    let no_rows = VerifierCounts::default();
    let group = counts.pooled(verifier).unwrap_or(&no_rows);
    let clusters = Clustering::of(&group.sample, settings.max_cluster_size)?;
    let judge = |sample| {
        judge(counts, verifier, Measured::new(sample, clusters), clusters, bundle, settings)
    };
    let mut result = judge(&group.sample);
    // With copies it must pass both as it is and with each input once.
    if let Some(group) = &group.without_copies {
        let distinct = judge(&group.sample);
        let shown_failure = result.shown_failure && distinct.shown_failure;
        // Only a verdict comes with a bound that is worth comparing.
        let rank = |r: &Independence| {
            (r.verdict, r.phi_upper.filter(|_| r.verdict != Verdict::Indeterminate))
        };
        if rank(&distinct) > rank(&result) {
            result = distinct;
        }
        (result.shown_failure, result.distinct_cases) = (shown_failure, group.sample.cases.total);
    }
    result.more_cases = more_cases(&result);
    result.notes = notes(&result);
    if group.without_copies.is_some() {
        result.notes.warn(Warning::CopiedInputs, copied_inputs(result.distinct_cases));
    }
    result.notes.warn_if_counted_outside(&counts.origin);
    Ok(Cited::new(EvidenceKind::Independence, result))
}

fn judge(
    counts: &Counts,
    verifier: Option<&str>,
    measured: Measured,
    clusters: Option<Clustering>,
    bundle: &Bundle,
    settings: Settings,
) -> Independence {
    let (sample, alpha) = (measured.sample, settings.alpha.unwrap_or(Alpha::STANDARD));
    let (n, limit) = (sample.tally.rows(), bundle.criteria().max_error_correlation);
    let design = if counts.has_own_truth && !settings.judging {
        Design::IndependentRuns
    } else {
        Design::Judging
    };

    let errors = Errors::new(sample, design, measured.max_size);
    let unresolved = n - errors.observed().cells().iter().sum::<u64>();
    // A margin that only missing values could fill might really be empty.
    let defined = |value: Option<f64>| value.filter(|_| errors.observed().phi().is_some());
    let (upper, table) = errors.search(Aim::HighestUpper, alpha);
    let (phi_upper, phi_lower) =
        (defined(upper), defined(errors.search(Aim::LowestLower, alpha).0));
    let within = |bound: Option<f64>| bound.is_some_and(|bound| bound <= limit.get());

    let disposition = match phi_upper {
        _ if design == Design::Judging && !settings.judging => Disposition::RequiresIndependentRuns,
        _ if sample.cases.total < MIN_CASES => Disposition::InsufficientSampleSize,
        None => Disposition::PhiUndefined,
        _ if within(phi_upper) && Clustering::undeclared(clusters) => {
            Disposition::ClusterSizeUndeclared
        }
        _ if within(phi_upper) => Disposition::UpperCiBoundWithinTolerance,
        _ if unresolved > 0 && within(errors.search(Aim::LowestUpper, alpha).0) => {
            Disposition::UnresolvedRows
        }
        _ => Disposition::UpperCiBoundExceedsTolerance,
    };
    let judged = counts.has_verdicts.then_some(measured);
    Independence {
        schema: SCHEMA.to_owned(),
        verifier_id: verifier.map(str::to_owned),
        design,
        verdict: disposition.verdict(),
        disposition,
        n,
        distinct_cases: sample.cases.total,
        unresolved,
        table,
        phi: defined(table.phi()),
        phi_upper,
        phi_lower,
        phi_max: defined(table.phi_max()),
        max_error_correlation: limit,
        shown_failure: sample.cases.total >= MIN_CASES && phi_lower > Some(limit.get()),
        min_samples_required: MIN_CASES,
        more_cases: None,
        miss_rate: judged.map(|rows| rows.estimate(Share::MISSES, alpha)),
        false_block_rate: judged.map(|rows| rows.estimate(Share::NOT_PASSED, alpha)),
        verifier_informative: judged.map(|rows| rows.informative(alpha)),
        clusters,
        bundle_id: bundle.id().to_owned(),
        origin: counts.origin.clone(),
        settings,
        notes: Notes::default(),
    }
}

/// A rough figure: the interval narrows with the root of the number of cases, if phi stays put.
fn more_cases(result: &Independence) -> Option<u64> {
    let (phi, upper, limit) = (result.phi?, result.phi_upper?, result.max_error_correlation.get());
    let cases = result.distinct_cases;
    let enough = |hundreds: u64| {
        let total = cases + 100 * hundreds;
        total >= MIN_CASES && phi + (upper - phi) * (cases as f64 / total as f64).sqrt() <= limit
    };
    least_count(0, MAX_PLANNED_HUNDREDS, enough).filter(|&more| more > 0).map(|more| more * 100)
}

fn notes(result: &Independence) -> Notes {
    let mut notes = Notes::default();
    let (bound, limit) =
        (phi_up(result.phi_upper.unwrap_or(1.0)), result.max_error_correlation.get());
    notes.say(match (result.disposition, result.clusters) {
        (Disposition::RequiresIndependentRuns, _) => "The set has no `verifier_truth` column, so \
             this is phi by judging, which is shown but does not count. Have the verifier attempt \
             each case by itself, and record whether it was right."
            .to_owned(),
        (Disposition::InsufficientSampleSize, _) => format!(
            "The set has {}; the standard asks for {}.",
            counted(result.distinct_cases, "distinct case"),
            count(MIN_CASES),
        ),
        (Disposition::PhiUndefined, _) => {
            "Phi is undefined, because the actor or the verifier was \
             never wrong, or never right. Use harder cases, on which each makes some errors."
                .to_owned()
        }
        (Disposition::ClusterSizeUndeclared, Some(clusters)) => clusters.undeclared_note(),
        (Disposition::UnresolvedRows, _) => format!(
            "A missing value leaves {} unresolved. At their worst they raise the bound to {bound}, \
             above {limit}. Fill them in.",
            counted(result.unresolved, "row"),
        ),
        (Disposition::UpperCiBoundWithinTolerance, _) => {
            format!("The correlation of errors is at most {bound}, within the limit of {limit}.")
        }
        _ if result.shown_failure => format!(
            "The verifier fails where the actor fails: phi is shown to be above {limit}, and could \
             be {bound}."
        ),
        _ => {
            format!("The correlation of errors could be as high as {bound}; the limit is {limit}.")
        }
    });
    if let Some(more) = result.more_cases {
        notes.say(format!(
            "If phi stays as observed, about {} would pass.",
            counted(more, "more case")
        ));
    }
    if result.verdict != Verdict::Pass {
        notes.say(
            "Until independence is shown, this verifier cannot be the check at CT3. The fallback \
             is a deterministic check or a human one.",
        );
        return notes;
    }
    if let Some(ceiling) = result.phi_max.filter(|&ceiling| ceiling <= limit) {
        let note = format!(
            "This pass says nothing: the two error rates differ so much that phi could not exceed {}.",
            phi_up(ceiling),
        );
        notes.warn(Warning::PhiLimitVacuous, note);
    }
    if result.design == Design::Judging {
        let note = "Phi by judging never earns CT3. False rejections lower it, so a verifier that \
             rejects everything or flips a coin passes too.";
        notes.warn(Warning::JudgingDesign, note);
    }
    if result.verifier_informative == Some(false) {
        notes
            .warn(Warning::NotInformative, "The verifier's verdicts are not shown to beat chance.");
    }
    notes
}
