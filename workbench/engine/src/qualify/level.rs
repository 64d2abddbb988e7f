//! The level that a section is judged at, after its candidates and tries.

use laas_stats::{Alpha, attempt_alpha};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Code, Finding};
use crate::text::{confidence, count};

/// How many chances a verifier has had at a tier, which tightens its level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Level {
    /// Which try this is since the last pass, from 1.
    pub attempt: u64,
    /// How many verifiers it was chosen from.
    pub candidates: u64,
}

impl Level {
    /// The first try of the only candidate, which has the standard's level.
    pub const FIRST: Self = Self { attempt: 1, candidates: 1 };

    pub(super) fn alpha(self) -> Alpha {
        attempt_alpha(self.attempt, self.candidates, Alpha::STANDARD)
    }

    /// Such as "attempt 2, and one of 20 candidates".
    pub(crate) fn describe(self) -> String {
        let attempt =
            (self.attempt > 1).then(|| format!("attempt {} since the last pass", self.attempt));
        let among =
            (self.candidates > 1).then(|| format!("one of {} candidates", count(self.candidates)));
        Vec::from_iter(attempt.into_iter().chain(among)).join(", and ")
    }

    pub(super) fn confidence(self) -> String {
        confidence(self.alpha().confidence())
    }

    /// Says that a section other than the backtest is judged at this level.
    pub(super) fn finding(self) -> Finding {
        let message = format!(
            "This is {}, so it is judged at {} confidence.",
            self.describe(),
            self.confidence()
        );
        Finding::new(Code::TighterLevel, message)
    }
}
