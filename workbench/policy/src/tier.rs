//! The Consequence Tier.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How much harm an action can do, from CT0 (none) to CT4.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "u8")]
pub struct Tier(u8);

/// A value that is not a tier.
#[derive(Debug, thiserror::Error)]
#[error("a tier is a whole number from 0 to 4")]
pub struct NotATier;

impl Tier {
    /// No effect outside the agent.
    pub const CT0: Self = Self(0);
    /// Needs a self-check.
    pub const CT1: Self = Self(1);
    /// The lowest tier that a verifier is qualified for.
    pub const CT2: Self = Self(2);
    /// Needs an independent, qualified verifier.
    pub const CT3: Self = Self(3);
    /// Needs a person's approval as well.
    pub const CT4: Self = Self(4);

    /// This tier and those above it, lowest first.
    pub fn and_above(self) -> impl DoubleEndedIterator<Item = Self> {
        (self.0..=4).map(Self)
    }

    /// The tier's number.
    pub fn number(self) -> u8 {
        self.0
    }

    /// The tier with this number. Spreadsheets and JSON writers turn 2 into 2.0.
    pub fn from_number(number: f64) -> Result<Self, NotATier> {
        Self::CT0.and_above().find(|tier| f64::from(tier.0) == number).ok_or(NotATier)
    }
}

impl TryFrom<u8> for Tier {
    type Error = NotATier;

    fn try_from(number: u8) -> Result<Self, NotATier> {
        Self::from_number(number.into())
    }
}

/// Reads `3`, `3.0` and `CT3`.
impl FromStr for Tier {
    type Err = NotATier;

    fn from_str(text: &str) -> Result<Self, NotATier> {
        let text = text.trim().to_ascii_lowercase();
        let number = text.strip_prefix("ct").unwrap_or(&text).trim_start();
        Self::from_number(number.parse().map_err(|_| NotATier)?)
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CT{}", self.0)
    }
}
