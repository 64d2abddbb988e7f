//! The laxest score threshold whose escape rate is certified: a search over one verifier's score.

use laas_counts::{Counts, Origin};
use laas_evidence::EvidenceKind;
use laas_policy::{Bundle, Tier};
use laas_stats::Rate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backtest::{self, Settings};
use crate::search::cuts::{Test, last_certified, lets_enough_through};
use crate::text::{percent, percent_exact};
use crate::{Cited, Disposition, EngineError, Estimate, Verdict};

/// The name and version of this evidence's format.
pub const SCHEMA: &str = "laas.tuning_evidence/v1";

/// A threshold chosen on one set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "docs/output.md describes the fields")]
pub struct Tuning {
    pub schema: String,
    pub verifier_id: Option<String>,
    pub ct: Tier,
    pub verdict: Verdict,
    pub disposition: Disposition,
    pub threshold: Option<f64>,
    pub lower_is_better: bool,
    pub certified_bound: Option<Rate>,
    pub residual_tolerance: Rate,
    pub n: u64,
    pub escapes: Option<u64>,
    pub unresolved: u64,
    pub false_block_rate: Option<Estimate>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_throughput: Option<Rate>,
    pub thresholds_considered: u64,
    pub bundle_id: String,
    #[serde(flatten)]
    pub origin: Origin,
    pub settings: Settings,
    pub notes: Vec<String>,
}

/// What is wanted of a threshold, beside the tolerance.
#[derive(Clone, Copy, Debug)]
pub struct Aim {
    /// Whether scores at the threshold or below it pass.
    pub lower_is_better: bool,
    /// More than this share of correct actions must be shown to get through.
    pub min_throughput: Option<Rate>,
}

/// Tunes one verifier. `scores` are the candidates, lowest first, and `counts_at` gives the counts
/// when a score at the threshold or better passes.
pub fn tune<E: From<EngineError>>(
    scores: &[f64],
    Aim { lower_is_better, min_throughput }: Aim,
    counts_at: impl Fn(f64) -> Result<Counts, E>,
    (tier, bundle, settings): (Tier, &Bundle, &Settings),
) -> Result<Cited<Tuning>, E> {
    let tolerance = backtest::tolerance(bundle, tier)?;
    let mut strictest_first = scores.to_vec();
    if !lower_is_better {
        strictest_first.reverse();
    }
    let test = Test { limit: tolerance, settings };
    let passes = |threshold| Ok::<_, E>(test.escapes_are_within(&counts_at(threshold)?)?);
    let threshold = last_certified(&strictest_first, passes)?;

    // With none certified, the strictest threshold shows what is in the way.
    let counts = counts_at(threshold.or(strictest_first.first().copied()).unwrap_or(f64::NAN))?;
    let verifier = counts.verifiers.first().and_then(Option::as_deref);
    let at = backtest::one(&counts, verifier, tier, bundle, settings)?.content;
    let too_little = min_throughput.filter(|least| !lets_enough_through(at.not_passed(), *least));
    let disposition = match threshold {
        None if at.verdict == Verdict::Pass => Disposition::UnresolvedRows,
        Some(_) if too_little.is_some() => Disposition::ThroughputNotShown,
        _ => at.disposition,
    };
    let notes = match threshold {
        Some(threshold) => vec![
            format!(
                "Passing scores of {threshold} or {} keeps the escape rate within {}, and blocks {} \
                 of correct actions.",
                if lower_is_better { "less" } else { "more" },
                percent_exact(tolerance.get()),
                at.false_block_rate.rate.map_or("an unknown share".to_owned(), percent),
            ),
            format!(
                "That is the standard's rate, which holds only if the rows were drawn without regard \
                 to scores or verdicts. Of the actions that it passes, {} are wrong.",
                at.escapes_per_commit.rate.map_or("an unknown share".to_owned(), percent),
            ),
            match too_little {
                Some(least) => format!(
                    "That is not shown to let more than {} of correct actions through, which \
                     `--min-throughput` asks for. `laas search` tries several verifiers together.",
                    percent_exact(least.get()),
                ),
                None => {
                    "These cases are now spent: qualify the threshold on others, or keep them as \
                     its backtest by tuning with `--out`."
                        .to_owned()
                }
            },
        ],
        None if scores.is_empty() => vec!["No row has a score.".to_owned()],
        None => vec![format!(
            "No threshold is certified. At the strictest: {}",
            at.notes.reasons().join(" ")
        )],
    };
    let result = Tuning {
        schema: SCHEMA.to_owned(),
        verifier_id: at.verifier_id,
        ct: tier,
        verdict: disposition.verdict(),
        disposition,
        threshold,
        lower_is_better,
        // The bound at the chosen threshold is flattered by the choice. Only the tolerance holds.
        certified_bound: threshold.map(|_| tolerance),
        residual_tolerance: tolerance,
        n: at.n,
        escapes: threshold.map(|_| at.escapes),
        unresolved: at.unresolved,
        false_block_rate: threshold.map(|_| at.false_block_rate),
        min_throughput,
        thresholds_considered: scores.len() as u64,
        bundle_id: at.bundle_id,
        origin: at.origin,
        settings: at.settings,
        notes,
    };
    Ok(Cited::new(EvidenceKind::Tuning, result))
}
