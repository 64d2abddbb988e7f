//! The two ways to measure a verifier's errors.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What counts as an error by the verifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Design {
    /// It got the case wrong when it attempted it by itself. This is the standard's design.
    IndependentRuns,
    /// It passed a wrong action, or did not pass a correct one.
    Judging,
}

laas_policy::shown_as_stored!(Design);
