//! How a backtest differs from that of the last pass.

use std::collections::BTreeMap;

use laas_counts::{BlockChange, EscapeChange, PairKind, PairTally};
use laas_evidence::EvidenceId;
use laas_policy::Tier;
use laas_stats::{Discordance, cp_lower, tango_interval, unpaired_difference};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::backtest::Backtest;
use crate::measure::ratio;
use crate::{EscapeRate, Estimate};

/// The last attempt that earned a tier in the same role.
pub struct LastPass {
    /// Its dossier.
    pub dossier: EvidenceId,
    /// Its `id@version`.
    pub verifier: String,
    /// Its backtest at each tier.
    pub backtests: Vec<Backtest>,
    /// What became of the cases that both sets have, by their tier. Empty when that is not known.
    pub shared: BTreeMap<Option<Tier>, PairTally>,
}

/// One rate, then and now.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RateChange {
    /// As observed in the last pass.
    pub before: f64,
    /// As observed now.
    pub after: f64,
    /// The bounds on `after` less `before`.
    pub difference_interval: [f64; 2],
    /// Shared cases that are errors of this kind now and were not then.
    pub worse: u64,
    /// Shared cases that were then and are not now.
    pub better: u64,
}

/// A backtest against that of the last pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    /// The dossier of the last pass.
    pub since: EvidenceId,
    /// Its `id@version`.
    pub verifier: String,
    /// The cases that are known to be in both sets.
    pub shared_cases: u64,
    /// The escape rate that decides now.
    pub escapes: RateChange,
    /// Correct actions that were stopped.
    pub false_blocks: RateChange,
}

impl Change {
    pub(super) fn new(last: &LastPass, after: &Backtest, tier: Option<Tier>) -> Option<Self> {
        let with_rows = || last.backtests.iter().filter(|before| before.n > 0);
        let before = with_rows().find(|before| before.ct == after.ct).or(with_rows().next())?;
        let no_pairs = PairTally::default();
        let shared = last.shared.get(&tier).unwrap_or(&no_pairs);
        let (pairs, rate) = (shared.count(|_| true), after.settings.decided_on);
        let is_plain = |result: &Backtest| {
            result.n == pairs
                && result.clusters.is_none()
                && result.distinct_inputs.is_none()
                && result.settings.weights.is_none()
        };
        let compare = |estimates: [Estimate; 2], [worse, better]: [fn(PairKind) -> bool; 2]| {
            let [old, new] = estimates;
            let changed =
                Discordance { worse: shared.count(worse), better: shared.count(better), pairs };
            let paired =
                (is_plain(before) && is_plain(after)).then(|| paired(changed, estimates, after));
            let unpaired = || unpaired_difference(limits(old, before), limits(new, after));
            RateChange {
                before: old.rate.unwrap_or(0.0),
                after: new.rate.unwrap_or(0.0),
                difference_interval: paired.flatten().unwrap_or_else(unpaired),
                worse: changed.worse,
                better: changed.better,
            }
        };
        Some(Self {
            since: last.dossier,
            verifier: last.verifier.clone(),
            shared_cases: pairs,
            escapes: compare(
                [before, after].map(|result| escapes(result, rate)),
                [
                    |kind| matches!(kind.escape, EscapeChange::Worse | EscapeChange::PossiblyWorse),
                    |kind| kind.escape == EscapeChange::Better,
                ],
            ),
            false_blocks: compare(
                [before.not_passed(), after.not_passed()],
                [|kind| kind.block == BlockChange::Worse, |kind| kind.block == BlockChange::Better],
            ),
        })
    }
}

/// Either escape rate of a backtest, whichever decided it.
fn escapes(result: &Backtest, rate: EscapeRate) -> Estimate {
    match rate {
        EscapeRate::EscapesPerCommit => result.escapes_per_commit,
        EscapeRate::EscapesPerAction => Estimate {
            events: result.escapes,
            cases: result.n - result.unresolved,
            rate: result.weighted_escape_rate.or(Some(result.escape_rate_point)),
            upper: result.residual_error_bound.unwrap_or(result.bounds.clopper_pearson),
            unresolved: result.unresolved,
            unweighted_upper: None,
        },
    }
}

/// A rate between its bounds. Evidence stores no lower one, so each cluster is taken as one case,
/// and a weighted rate as being known no better than the plain one.
fn limits(estimate: Estimate, result: &Backtest) -> [f64; 3] {
    let Estimate { events, cases, upper, unresolved, .. } = estimate;
    let (rate, size) = (estimate.rate.unwrap_or(0.0), result.clusters.map_or(1, |c| c.max_size));
    let lower = cp_lower(events / size, (cases + unresolved).div_ceil(size), result.settings.alpha);
    let plain = ratio(events, cases).filter(|plain| *plain > 0.0);
    [plain.map_or(0.0, |plain| rate * lower / plain), rate, upper]
}

/// Tango's interval is for a share of all pairs. Each rate has a denominator of its own.
fn paired(changed: Discordance, [old, new]: [Estimate; 2], after: &Backtest) -> Option<[f64; 2]> {
    let cases = new.cases + new.unresolved;
    let (per_pair, moved) = (ratio(changed.pairs, cases)?, ratio(old.events, cases)? - old.rate?);
    Some(tango_interval(changed, after.settings.alpha)?.map(|limit| limit * per_pair + moved))
}
