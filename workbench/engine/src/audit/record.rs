//! What a backtest holds of its audit.

use laas_counts::Truth;
use laas_evidence::EvidenceId;
use laas_stats::Batch;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Design, Item, Step, Terms};

/// Why an audit hands out no more sheets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The bound is within the tolerance.
    Passed,
    /// The rate is shown to be above it.
    ShownFailure,
    /// What is left of the budget could not pass.
    OutOfLabels,
    /// The drawn rows are used up.
    OutOfRows,
}

/// The bound after some sheets.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Point {
    /// The actions on them, of every kind.
    pub labels: u64,
    /// The escapes among those, known or possible.
    pub escapes: u64,
    /// The bound.
    pub upper: f64,
}

/// How far labellers agree, on the actions that two or more of them labelled.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Agreement {
    /// Those actions.
    pub actions: u64,
    /// The ones on which all agreed.
    pub agreed: u64,
    /// Krippendorff's alpha: 1 is full agreement, and 0 is chance. Nothing, if all labels are equal.
    pub alpha: Option<f64>,
}

/// What a backtest holds of its audit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "docs/auditing.md describes the fields")]
pub struct Record {
    pub design_id: EvidenceId,
    pub design: Design,
    pub terms: Terms,
    pub ending: Option<Ending>,
    pub labels: u64,
    pub passed_labels: u64,
    pub seeded_caught: u64,
    pub least_caught: f64,
    pub agreement: Option<Agreement>,
    pub disputed: u64,
    pub overruled: u64,
    pub bounds: Vec<Point>,
    pub batches: Vec<Batch>,
    pub steps: Vec<Step>,
}

impl Agreement {
    pub(super) fn of(items: &[Item]) -> Option<Self> {
        let (mut actions, mut agreed, mut differing, mut totals) = (0, 0, 0.0, [0.0; 2]);
        for item in items.iter().filter(|item| item.labels.len() > 1) {
            let [correct, wrong] = [Truth::Correct, Truth::Wrong]
                .map(|truth| item.labels.values().filter(|it| **it == truth).count() as f64);
            (actions, agreed) = (actions + 1, agreed + u64::from(correct * wrong == 0.0));
            differing += correct * wrong / (correct + wrong - 1.0);
            let [all_correct, all_wrong] = totals;
            totals = [all_correct + correct, all_wrong + wrong];
        }
        let [correct, wrong] = totals;
        let by_chance = correct * wrong / (correct + wrong - 1.0);
        let alpha = (by_chance > 0.0).then(|| 1.0 - differing / by_chance);
        (actions > 0).then_some(Self { actions, agreed, alpha })
    }
}
