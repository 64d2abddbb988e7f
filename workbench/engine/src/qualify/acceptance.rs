//! What a verifier costs beside its escapes, and the limits that a plan puts on that.

use laas_policy::Tier;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::change::{Change, RateChange};
use super::{Acceptance, Application, Code, Finding};
use crate::backtest::{Backtest, EscapeBound};
use crate::measure::Share;
use crate::text::{percent, percent_down, percent_exact, percent_up};
use crate::{Cited, EngineError, Estimate};

/// What the backtest's rows of one tier show beside their escape rate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Performance {
    /// Nothing when the same rows stand for every tier.
    pub ct: Option<Tier>,
    /// Correct actions that were stopped.
    pub false_block_rate: Estimate,
    /// Actions that got neither `pass` nor `fail`.
    pub escalation_rate: Estimate,
    /// Against the last pass, if there was one.
    pub change: Option<Change>,
}

/// Measures each tier that is sought and has rows, even if its bound is a higher tier's.
pub(super) fn measure(
    application: &Application,
    backtests: &[Cited<Backtest>],
) -> Result<Vec<Performance>, EngineError> {
    let Some(counts) = application.backtest.as_ref().map(|offered| &offered.counts) else {
        return Ok(Vec::new());
    };
    let sought = backtests.iter().filter(|result| result.ct <= application.claim.target_ct);
    let mut measured = Vec::new();
    for result in sought.take(if counts.has_tiers { usize::MAX } else { 1 }) {
        let Some(group) = counts.at(result.verifier_id.as_deref(), result.ct) else { continue };
        let judged = EscapeBound::new(group, result.residual_tolerance, &result.settings)?;
        measured.push(Performance {
            ct: group.tier,
            false_block_rate: result.false_block_rate,
            escalation_rate: match &application.audit {
                Some(audit) => audit.escalations(result.settings.alpha),
                None => judged.estimate(Share::ESCALATIONS),
            },
            change: application
                .last_pass
                .as_ref()
                .and_then(|last| Change::new(last, result, group.tier)),
        });
    }
    Ok(measured)
}

impl Performance {
    pub(super) fn findings(&self, limits: Acceptance) -> Vec<Finding> {
        let rates = [
            (
                "false-block",
                &self.false_block_rate,
                limits.max_false_block_rate,
                Code::FalseBlocksNotWithinLimit,
            ),
            (
                "escalation",
                &self.escalation_rate,
                limits.max_escalation_rate,
                Code::EscalationsNotWithinLimit,
            ),
        ];
        let over = rates.into_iter().filter_map(|(name, estimate, limit, code)| {
            let limit = limit.filter(|limit| estimate.upper > limit.get())?;
            let (bound, limit) = (percent_up(estimate.upper), percent_exact(limit.get()));
            let message =
                format!("The {name} rate could be as high as {bound}; the plan accepts {limit}.");
            Some(Finding::new(code, message))
        });
        let changes = self.change.iter().flat_map(|change| {
            let ([_, escapes_at_most], [blocks_at_least, _]) =
                (change.escapes.difference_interval, change.false_blocks.difference_interval);
            // False blocks are common, so their change is known far less closely than the limit
            // that suits escapes. Only a rise that is shown counts against it.
            [
                (
                    "escape",
                    &change.escapes,
                    escapes_at_most,
                    "may have risen by",
                    percent_up(escapes_at_most),
                ),
                (
                    "false-block",
                    &change.false_blocks,
                    blocks_at_least,
                    "has risen by at least",
                    percent_down(blocks_at_least),
                ),
            ]
        });
        let risen = changes.filter_map(|(name, change, rise, verb, shown)| {
            let RateChange { before, after, difference_interval: [least, _], .. } = *change;
            let went = format!(
                "Since the last pass the {name} rate went from {} to {}",
                percent(before),
                percent(after)
            );
            match limits.max_regression {
                Some(limit) if rise > limit.get() => Some(Finding::new(
                    Code::RegressionNotWithinLimit,
                    format!(
                        "{went}, and {verb} {shown}; the plan accepts {}.",
                        percent_exact(limit.get())
                    ),
                )),
                None if least > 0.0 => Some(Finding::new(
                    Code::Caution,
                    format!("{went}, which is more than chance. `max_regression` limits that."),
                )),
                _ => None,
            }
        });
        over.chain(risen).map(|finding| finding.from(self.ct.unwrap_or(Tier::CT2))).collect()
    }
}
