//! Production shares for an eval set that was enriched with hard cases.

use std::collections::BTreeMap;

use laas_counts::canonical::canonical;
use laas_counts::{Slice, Tally};
use laas_stats::Rate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::EngineError;

/// Leaves room for thirds typed to six places, and for nothing that changes a bound.
const SUM_SLACK: f64 = 2e-6;

/// Each stratum's share of production.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Weights {
    column: String,
    /// By the stratum's name in lower case.
    shares: BTreeMap<String, Rate>,
}

/// Each stratum's rows and weight.
pub(super) type Strata = Vec<(Tally, f64)>;

impl Weights {
    /// Shares for the values of a column, whose name is already normalized.
    pub fn new(
        column: String,
        given: impl IntoIterator<Item = (String, Rate)>,
    ) -> Result<Self, EngineError> {
        let mut shares = BTreeMap::new();
        for (name, share) in given {
            if shares.insert(canonical(&name).to_lowercase(), share).is_some() {
                return Err(EngineError::RepeatedWeight(name));
            }
        }
        let weights = Self { column, shares };
        match weights.total() {
            total if (total - 1.0).abs() <= SUM_SLACK => Ok(weights),
            total => Err(EngineError::WeightsSum((total * 1e9).round() / 1e9)),
        }
    }

    /// The column that names each row's stratum.
    pub fn column(&self) -> &str {
        &self.column
    }

    /// Each stratum's share, by its name in lower case.
    pub fn shares(&self) -> &BTreeMap<String, Rate> {
        &self.shares
    }

    fn total(&self) -> f64 {
        self.shares.values().map(|share| share.get()).sum()
    }

    /// Gives nothing when some row has no stratum.
    pub(super) fn strata(&self, slices: &[Slice]) -> Result<Option<Strata>, EngineError> {
        let mut rows: BTreeMap<_, _> =
            self.shares.keys().map(|name| (name.clone(), Tally::default())).collect();
        let mut complete = true;
        for slice in slices.iter().filter(|slice| slice.column == self.column) {
            let Some(value) = &slice.value else {
                complete = false;
                continue;
            };
            let unweighted = || EngineError::UnweightedStratum {
                column: self.column.clone(),
                value: value.clone(),
            };
            *rows.get_mut(&value.to_lowercase()).ok_or_else(unweighted)? += &slice.sample.tally;
        }
        let weights = self.shares.values().map(|share| share.get() / self.total());
        Ok(complete.then(|| rows.into_values().zip(weights).collect()))
    }
}
