//! What the log holds of an audit's outcome.

use std::collections::BTreeMap;

use laas_evidence::{Digest, EvidenceId};
use laas_policy::Tier;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

/// Where an audit stands, when it ends or its labels change what it shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditResult {
    /// The audit's name.
    pub name: String,
    /// Its design.
    pub design: EvidenceId,
    /// What it is of.
    pub subject: AuditSubject,
    /// What its labels show.
    pub shows: AuditShows,
    /// How many steps it has taken.
    pub taken: u64,
    /// The digest of those.
    pub steps: Digest,
}

/// What an audit is of. Whatever it leaves unsaid may be anything.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "the fields are those of a plan")]
pub struct AuditSubject {
    pub verifier: String,
    pub version: Option<Version>,
    pub actor: Option<String>,
    pub claim_class: Option<String>,
    /// The one value that its rows have in each of these columns.
    pub attributes: BTreeMap<String, String>,
}

/// The bad news in an audit's labels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditShows {
    /// The lowest tier whose tolerance the escape rate is shown to exceed.
    pub failed_from_ct: Option<Tier>,
    /// Whether the verifier passed any wrong action, and so is not exact.
    pub has_escapes: bool,
    /// Whether the labellers missed a seeded fault, once that is known.
    pub missed_faults: Option<bool>,
    /// Whether the last step took back a label that counted for the verifier.
    pub weakened: bool,
}

impl AuditShows {
    /// The lowest tier that it bars, for an exact check or for another verifier.
    pub fn bars(&self, is_exact: bool) -> Option<Tier> {
        if is_exact && self.has_escapes { Some(Tier::CT2) } else { self.failed_from_ct }
    }
}
