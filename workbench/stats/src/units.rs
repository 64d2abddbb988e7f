//! Probabilities that are known to be in range.

use std::f64::consts::SQRT_2;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use statrs::function::erf::erfc_inv;

/// A number that cannot be what it was offered as.
#[derive(Debug, thiserror::Error)]
#[error("`{value}` is not {expected}")]
pub struct OutOfRange {
    value: f64,
    expected: &'static str,
}

fn within(value: f64, holds: bool, expected: &'static str) -> Result<f64, OutOfRange> {
    if holds { Ok(value) } else { Err(OutOfRange { value, expected }) }
}

/// A share from 0 to 1, such as a tolerance or an error rate.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Rate(f64);

impl Rate {
    /// Nothing at all.
    pub const ZERO: Self = Self(0.0);

    /// The share as a number.
    pub fn get(self) -> f64 {
        self.0
    }

    /// Whether nothing at all is tolerated.
    pub fn is_zero(self) -> bool {
        self.0 == 0.0
    }
}

impl TryFrom<f64> for Rate {
    type Error = OutOfRange;

    fn try_from(value: f64) -> Result<Self, OutOfRange> {
        let expected = "a rate from 0 to 1 (write 2% as 0.02)";
        within(value, (0.0..=1.0).contains(&value), expected).map(Self)
    }
}

/// The chance that a bound is allowed to be wrong: 1 less the confidence.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Alpha(f64);

impl Alpha {
    /// The standard's level, 95% confidence.
    pub const STANDARD: Self = Self(0.05);

    /// The level for a confidence such as 0.95.
    pub fn from_confidence(confidence: f64) -> Result<Self, OutOfRange> {
        let expected = "a confidence from 0.5 to 0.999999999 (write 95% as 0.95)";
        within(confidence, (0.5..=0.999_999_999).contains(&confidence), expected)?;
        // In binary 1 - 0.95 lies just above 0.05, which is the lax side.
        Ok(Self(((1.0 - confidence) * 1e15).round() / 1e15))
    }

    /// The level as a number.
    pub fn get(self) -> f64 {
        self.0
    }

    /// 1 less the level.
    pub fn confidence(self) -> f64 {
        1.0 - self.0
    }

    /// Bonferroni's share for each of `tests` tests, which holds under any dependence.
    #[must_use]
    pub fn split(self, tests: u64) -> Self {
        Self(self.0 / tests.max(1) as f64)
    }

    /// The standard normal quantile with this much probability above it.
    pub(crate) fn z(self) -> f64 {
        SQRT_2 * erfc_inv(2.0 * self.0)
    }
}

impl Default for Alpha {
    fn default() -> Self {
        Self::STANDARD
    }
}

impl TryFrom<f64> for Alpha {
    type Error = OutOfRange;

    fn try_from(value: f64) -> Result<Self, OutOfRange> {
        within(value, value > 0.0 && value <= 0.5, "a level above 0 and at most 0.5").map(Self)
    }
}
