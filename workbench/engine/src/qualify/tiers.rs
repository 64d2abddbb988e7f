//! What the backtest shows at each tier.

use laas_evidence::EvidenceId;
use laas_policy::{Bundle, Criteria, Tier};
use laas_stats::cp_lower;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Application, Code, Finding, Level, Treatment};
use crate::backtest::{self, Backtest, Interval, Settings};
use crate::text::{count, counted, percent, percent_up};
use crate::{Cited, Disposition, EngineError, EscapeRate, Verdict, Warning};

/// One tier of a dossier.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TierResult {
    /// The tier.
    pub ct: Tier,
    /// Whether it is at or below the ceiling.
    pub earned: bool,
    /// Its own backtest.
    pub backtest_id: Option<EvidenceId>,
    /// The level of that backtest.
    #[serde(flatten)]
    pub level: Level,
    /// The higher tier whose backtest stands in for its own.
    pub relies_on_ct: Option<Tier>,
    /// The bound that a gate uses for it.
    pub residual_error_bound: Option<f64>,
}

pub(super) fn backtests(
    application: &Application,
    bundle: &Bundle,
) -> Result<Vec<Cited<Backtest>>, EngineError> {
    let Some(offered) = &application.backtest else { return Ok(Vec::new()) };
    let verifier = offered.counts.verifiers.first().and_then(Option::as_deref);
    let bounded = Tier::CT2.and_above().filter(|&tier| bundle.tolerance(tier).is_some());
    let run = |tier| {
        let alpha = application.level(tier).alpha();
        if let Some(audit) = &application.audit {
            return audit.backtest(tier, alpha, bundle);
        }
        let settings =
            Settings { alpha, interval: Interval::ClopperPearson, ..offered.settings.clone() };
        backtest::one(&offered.counts, verifier, tier, bundle, &settings)
    };
    bounded.map(run).collect()
}

pub(super) fn judge(
    application: &Application,
    backtests: &[Cited<Backtest>],
    criteria: &Criteria,
) -> (Vec<TierResult>, Vec<Finding>) {
    let (treatment, target) = (application.claim.treatment(), application.claim.target_ct);
    let sampled = treatment != Treatment::ExactCheck && application.backtest.is_some();
    let fault = |result: &Backtest| fault(result, application.min_wrong_cases);
    let (mut tiers, mut findings) = (Vec::new(), Vec::<Finding>::new());

    for ct in Tier::CT2.and_above() {
        let own = backtests.iter().find(|result| result.ct == ct);
        let level = application.level(ct);
        let backtest_id = own.map(|result| result.evidence_id);
        let mut tier = TierResult {
            ct,
            earned: false,
            backtest_id,
            level,
            relies_on_ct: None,
            residual_error_bound: None,
        };
        let tolerance = criteria.tolerances.get(&ct);
        let stand_in = backtests.iter().find(|higher| {
            let stricter =
                tolerance.is_none_or(|tolerance| higher.residual_tolerance <= *tolerance);
            higher.ct > ct && higher.ct <= target && stricter && fault(higher).is_none()
        });

        let mut found = Vec::new();
        match (own, stand_in) {
            _ if !sampled => {}
            // No sample shows a rate of zero. A model or a sampled check is refused
            // there on principle, and a person
            // is judged on the tier below.
            (Some(own), _) if ct > Tier::CT2 && own.residual_tolerance.is_zero() => match treatment
            {
                Treatment::Human => found.extend(worse_than_lower_tiers(own, criteria)),
                // It cannot gate these, but what it does with them bears on the tiers below.
                _ if ct >= criteria.approval_floor => findings.extend(
                    worse_than_lower_tiers(own, criteria)
                        .filter(|_| application.backtest.iter().any(|it| it.counts.has_tiers))
                        .map(|it| Finding::new(Code::Caution, it.message)),
                ),
                _ => found.extend(fault(own)),
            },
            (_, Some(higher))
                if own.is_none_or(|own| is_thin(own, application.min_wrong_cases)) =>
            {
                tier.relies_on_ct = Some(higher.ct);
                tier.residual_error_bound = higher.residual_error_bound;
                let escaped = own.filter(|own| own.escapes > 0).map(|own| {
                    format!(
                        " Its own {} have {}.",
                        counted(own.n, "row"),
                        counted(own.escapes, "escape")
                    )
                });
                let message = format!(
                    "{ct} has too few cases of its own and relies on {}'s pass.{}",
                    higher.ct,
                    escaped.unwrap_or_default()
                );
                found.push(Finding::new(Code::ReliesOnHigherTier, message));
            }
            (Some(own), _) => {
                found.extend(fault(own));
                tier.residual_error_bound = own.residual_error_bound.filter(|_| found.is_empty());
                found.extend(cautions(own, level));
            }
            (None, _) => {
                let message =
                    format!("The bundle has no tolerance for {ct}, and no higher tier passed.");
                found.push(Finding::new(Code::BacktestIndeterminate, message));
            }
        }
        let certified =
            application.certified_bound.zip(tolerance).map(|(bound, limit)| bound.min(limit.get()));
        tier.residual_error_bound =
            tier.residual_error_bound.map(|own| own.max(certified.unwrap_or(0.0)));
        // Where the same rows stand for every tier, say each thing once.
        found.retain(|new| findings.iter().all(|old| old.message != new.message));
        findings.extend(found.into_iter().map(|finding| finding.from(ct)));
        tiers.push(tier);
    }
    (tiers, findings)
}

/// Whether a tier lacks only the cases to stand on its own.
fn is_thin(result: &Backtest, min_wrong_cases: u64) -> bool {
    use Disposition::{InsufficientSampleSize, NoSamplesForCt};
    let below_floor = matches!(result.disposition, NoSamplesForCt | InsufficientSampleSize);
    let token = result.verdict == Verdict::Pass && result.distinct_wrong_cases < min_wrong_cases;
    // Unresolved rows could be hiding the failure that would be shown.
    let possible =
        cp_lower(result.escapes + result.unresolved, result.denominator(), result.settings.alpha);
    let could_hide = result.unresolved > 0 && possible > result.residual_tolerance.get();
    let misses_most =
        result.distinct_wrong_cases >= min_wrong_cases && !result.verifier_informative;
    (below_floor || token)
        && !(result.lower_bound > result.residual_tolerance.get() || could_hide || misses_most)
}

fn fault(result: &Backtest, min_wrong_cases: u64) -> Option<Finding> {
    let reasons = result.notes.reasons().join(" ");
    Some(match result.verdict {
        _ if result.shown_failure => Finding::new(Code::EscapeRateShownTooHigh, reasons),
        Verdict::Fail => Finding::new(Code::EscapeRateNotDemonstrated, reasons),
        Verdict::Indeterminate => Finding::new(Code::BacktestIndeterminate, reasons),
        Verdict::Pass if result.distinct_wrong_cases < min_wrong_cases => {
            let found = counted(result.distinct_wrong_cases, "wrong case");
            let message = format!(
                "The backtest has {found} for the verifier to catch; it needs {min_wrong_cases}."
            );
            Finding::new(Code::TooFewWrongCases, message)
        }
        Verdict::Pass if !result.verifier_informative => {
            let message = format!(
                "The verifier is not shown to beat chance: it may miss {} of wrong actions and \
                 block {} of correct ones.",
                percent_up(result.miss_rate.upper),
                percent_up(result.not_passed().upper),
            );
            Finding::new(Code::NotInformative, message)
        }
        Verdict::Pass => return None,
    })
}

/// Rows of a zero-tolerance tier that would fail even the strictest tier below it.
fn worse_than_lower_tiers(result: &Backtest, criteria: &Criteria) -> Option<Finding> {
    let (tier, tolerance) = criteria.tolerances.range(..result.ct).rfind(|(_, t)| !t.is_zero())?;
    let message = |how| {
        format!("On the rows of {} the escape rate {how} above even {tier}'s tolerance.", result.ct)
    };
    let possible =
        cp_lower(result.escapes + result.unresolved, result.denominator(), result.settings.alpha);
    if result.lower_bound > tolerance.get() {
        let code = match result.settings.decided_on {
            EscapeRate::EscapesPerAction => Code::EscapeRateShownTooHigh,
            EscapeRate::EscapesPerCommit
                if cp_lower(result.escapes, result.n, result.settings.alpha) > tolerance.get() =>
            {
                Code::EscapeRateShownTooHigh
            }
            EscapeRate::EscapesPerCommit => Code::EscapeRateNotDemonstrated,
        };
        return Some(Finding::new(code, message("is shown to be")));
    }
    let hidden = result.unresolved > 0 && possible > tolerance.get();
    hidden.then(|| Finding::new(Code::UnresolvedRows, message("with unresolved rows could be")))
}

fn cautions(result: &Backtest, level: Level) -> Vec<Finding> {
    let relevant = [
        Warning::SliceExceedsTolerance,
        Warning::BlocksNearlyEverything,
        Warning::CopiedInputs,
        Warning::LabelsOverruled,
        Warning::DesignNotSigned,
    ];
    let warned = result.notes.warned().filter(|(warning, _)| relevant.contains(warning));
    let mut found: Vec<_> = warned.map(|(_, note)| Finding::new(Code::Caution, note)).collect();
    let per_commit =
        result.escapes_per_commit.rate.filter(|&rate| rate > result.residual_tolerance.get());
    if let (Verdict::Pass, Some(rate), None) = (result.verdict, per_commit, &result.audit) {
        let message = format!(
            "Of the committed actions {} were wrong, which is more than {} tolerates of all actions. \
             The pass is false if blocked actions were more likely to be in the set than passed ones.",
            percent(rate),
            result.ct,
        );
        found.push(Finding::new(Code::Caution, message));
    }
    if level != Level::FIRST {
        let floor =
            result.min_samples_required.map(|n| format!(" and needs at least {} cases", count(n)));
        let message = format!(
            "This is {}, so {} is judged at {} confidence{}.",
            level.describe(),
            result.ct,
            level.confidence(),
            floor.unwrap_or_default(),
        );
        found.push(Finding::new(Code::TighterLevel, message));
    }
    found
}
