//! The live gate's answer.
#![expect(missing_docs, reason = "docs/live-gate.md describes the fields")]

use jiff::Timestamp;
use laas_evidence::{Basis, Digest, EvidenceId, Name};
use laas_policy::{Tier, VerifierKind, VerifierVerdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rules::Rung;
use super::{Finding, Next};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Allow,
    Block,
    /// Blocked until a person answers.
    Escalate,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "UPPERCASE")]
pub enum Status {
    Blocked,
    /// Allowed only by an exception. It is never to be shown as a pass.
    Waived,
    Pass,
}

/// All that an approval or a receipt is bound to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Context {
    pub task: String,
    #[schemars(with = "String")]
    pub deadline: Timestamp,
    /// Any change raises it, even one that is undone.
    pub epoch: u64,
    pub actor: Name,
    pub tool: Name,
    pub resources: Vec<String>,
    pub ct: Tier,
    pub component: Option<Name>,
    pub input: Option<Digest>,
    /// The digest of the call.
    pub action: Digest,
    pub policy: Digest,
    /// The digest of the subjects, evidence, exceptions and qualification that it rests on.
    pub grounds: Digest,
    /// As the host names them, which for a server is by token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub principal: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_trusted: Option<bool>,
    /// The digest of the run's manifest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifest: Option<Digest>,
}

impl Context {
    pub fn digest(&self) -> Digest {
        digest_of(self)
    }
}

/// For values of our own, whose field order is fixed. Canonical JSON takes ten times as long.
pub(crate) fn digest_of(value: &impl Serialize) -> Digest {
    let mut text = Vec::with_capacity(1000);
    serde_json::to_writer(&mut text, value).unwrap_or_default();
    Digest::of(text)
}

/// The verifier that the registry picked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reliance {
    pub id: Name,
    pub version: semver::Version,
    #[serde(rename = "type")]
    pub kind: VerifierKind,
    /// What its verdict must carry.
    pub fingerprint: Digest,
    pub independence_basis: Basis,
    pub dossier: EvidenceId,
    pub error_correlation: Option<f64>,
    /// Null while it has given none that counts.
    pub verdict: Option<VerifierVerdict>,
}

/// The approval that a decision relies on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Approved {
    pub id: Digest,
    pub approver: String,
    pub basis: ApprovalBasis,
}

/// How a person came to approve an action.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalBasis {
    PerAction,
    StandingEnvelope,
}

/// A decision and its reasons.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    pub outcome: Outcome,
    pub status: Status,
    pub next: Next,
    /// Sorted by code.
    pub findings: Vec<Finding>,
    /// The tier of the effect surface alone. The effective tier is the context's.
    pub expected_ct: Tier,
    pub window_ct: Tier,
    pub input_trusted: bool,
    pub case: Option<Name>,
    pub rung: Option<Rung>,
    pub verifier: Option<Reliance>,
    /// The verifier that abstained, when `verifier` is the person who answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub escalated_by: Option<Box<Reliance>>,
    pub residual_error_bound: Option<f64>,
    pub approval: Option<Approved>,
    /// The pass, approval, envelope and exceptions that a dispatch uses up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spends: Vec<Digest>,
    pub retries_left: u32,
    /// The last moment at which it can be committed.
    #[schemars(with = "String")]
    pub expires: Timestamp,
    pub context: Context,
    pub context_digest: Digest,
    /// The digest of the state that was read.
    pub snapshot_digest: Digest,
}

impl Receipt {
    /// Whether two receipts are the same but for their wording, which may differ by release.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let unworded = |receipt: &Self| {
            let findings = receipt.findings.iter().map(|found| found.clone().because(""));
            let findings: std::collections::BTreeSet<_> = findings.collect();
            Self { findings: findings.into_iter().collect(), ..receipt.clone() }
        };
        self == other || unworded(self) == unworded(other)
    }

    /// Whether any finding has this code.
    pub fn has(&self, code: &str) -> bool {
        self.findings.iter().any(|finding| finding.code.name() == code)
    }
}
