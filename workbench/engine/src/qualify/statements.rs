//! What a person says of a verifier, for its report.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A plan's `[report]` table. It is signed with the dossier, and no rule reads it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Statements {
    /// What the verifier is for.
    pub purpose: Option<String>,
    /// What the backtest's cases are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data_name: Option<String>,
    /// When their actions were made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data_period: Option<String>,
    /// Where it may be used, and where not.
    pub permitted_use: Option<String>,
    /// Why it is built as it is.
    pub design_rationale: Option<String>,
    /// What it is known to do badly.
    pub known_limitations: Option<String>,
    /// Departures from policy that have been accepted.
    pub exceptions: Option<String>,
    /// What else catches what it misses.
    pub compensating_controls: Option<String>,
}
