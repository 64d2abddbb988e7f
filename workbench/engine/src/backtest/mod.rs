//! May this verifier gate this tier? The upper bound on its escape rate decides.

mod bound;
pub(crate) mod explain;
mod outcomes;
mod result;
mod stack;
mod weights;

pub(crate) use bound::EscapeBound;
use laas_counts::{Answer, Cell, Counts, Slice, Truth, VerifierCounts};
use laas_evidence::EvidenceKind;
use laas_policy::{Bundle, Tier};
use laas_stats::{Alpha, Rate, max_escapes, sample_floor};

pub use outcomes::{ByVerdict, MIN_WRONG_CASES, Outcomes};
pub use result::{Backtest, Interval, Method, PlainBounds, Repeats, SCHEMA, Settings, SliceResult};
pub use stack::{MemberPair, MemberRates, StackSummary};
pub use weights::Weights;

use crate::measure::{Measured, Share, ratio};
use crate::{Cited, EngineError, EscapeRate, Notes, Verdict};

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
    let judged = EscapeBound::new(group, tolerance, settings)?;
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
    let abstains = tally.count(|cell| cell.answer == Answer::Abstain) > 0;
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
        escalation_rate: abstains.then(|| judged.estimate(Share::ESCALATIONS)),
        not_passed_rate: abstains.then(|| judged.estimate(Share::NOT_PASSED)),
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
        stack: stack::summarize(&counts.origin.selection.all_of, &group.stack)
            .filter(|_| counts.origin.selection.scorecard.is_none()),
        slices: group
            .slices
            .iter()
            .map(|s| judge_slice(s, measured, tolerance, [alpha, slice_alpha]))
            .collect(),
        audit: None,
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
