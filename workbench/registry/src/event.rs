//! What the log records.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use laas_counts::Scope;
use laas_evidence::{
    Actor, Basis, Digest, EvidenceId, Name, PublicKey, Section, TrustedKey, Verifier,
};
use laas_policy::{Criteria, Tier};
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::{AuditResult, SignedNote};

/// One change to the registry. Nothing is ever edited or removed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[expect(missing_docs, reason = "docs/registry.md describes the fields")]
pub enum Event {
    /// A key may sign from here on. The first event adds the key that signs it.
    KeyAdded(TrustedKey),
    /// A key may sign no more. If it was compromised, what it granted is void too.
    KeyRevoked { key: PublicKey, compromised: bool },
    /// This bundle is the policy from here on.
    BundlePinned { bundle: EvidenceId, bundle_id: String },
    /// These are the live gate's rules from here on.
    RulesPinned {
        rules: EvidenceId,
        /// The rules file's path from the workspace, for `laas status`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        file: Option<String>,
    },
    /// A verifier was put forward, whatever came of it.
    Attempted(Box<Attempt>),
    /// From here on a qualification gates nothing until this many reviewers have signed it.
    ReviewRequired { signatures: u8 },
    /// A step of a review was recorded.
    Reviewed(Box<SignedNote>),
    /// Qualifications end before their time.
    Ended(Ending),
    /// The failure that a dossier showed no longer bars anything.
    Withdrawn { verifier: Name, dossier: EvidenceId },
    /// A threshold was chosen on the cases that the list with this digest names.
    Tuned {
        verifier: Option<String>,
        tuning: EvidenceId,
        cases: Digest,
        /// What later sets are held against.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        labels: Option<Labels>,
        /// The searches whose scorecards these rows show to fail.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        refutes: Vec<EvidenceId>,
    },
    /// A scorecard was searched for, whatever came of it.
    Searched(Box<SearchRecord>),
    /// An audit of this pool began. It is a try, whether or not it is finished.
    AuditStarted { verifier: String, design: EvidenceId, pool: Digest },
    /// An audit ended, or its labels changed what it shows.
    AuditResult(Box<AuditResult>),
}

/// The labels of the cases that a cut was chosen on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Labels {
    /// The digest of their list, which is kept outside the registry.
    pub list: Digest,
    /// The same by their inputs, where those were seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Digest>,
    /// Whether clusters made several of the cases one.
    pub has_clusters: bool,
    /// Whether equal inputs did.
    pub has_copies: bool,
}

/// One search, as later ones need to know it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchRecord {
    /// Its result.
    pub search: EvidenceId,
    /// The tier sought.
    pub ct: Tier,
    /// The rows and the settings. The same again is not a new chance.
    pub identity: Digest,
    /// Which try it was, from 1.
    pub attempt: u64,
    /// Whether it could have given a certificate, and so counts as a try.
    pub spent: bool,
    /// The verifiers that it chose from.
    pub verifiers: Vec<String>,
    /// The digest of its files.
    pub files: Digest,
    /// The digest of the list of its cases, which is kept outside the registry.
    pub cases: Digest,
    /// What later sets are held against.
    pub labels: Labels,
    /// The paths of its files from the workspace.
    pub data: Vec<String>,
    /// The earlier searches of these cases whose scorecards its rows show to fail.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refutes: Vec<EvidenceId>,
}

/// One attempt to qualify.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Attempt {
    /// The verifier.
    pub verifier: Verifier,
    /// The actor.
    pub actor: Actor,
    /// The kind of claim.
    pub claim_class: Name,
    /// The actions that it speaks for.
    #[serde(default, skip_serializing_if = "Scope::is_unlimited")]
    pub scope: Scope,
    /// The property that a deterministic check was said to decide exactly.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decides: Option<String>,
    /// The tier sought.
    pub target_ct: Tier,
    /// What it was judged by.
    pub criteria: Criteria,
    /// The dossier.
    pub dossier: EvidenceId,
    /// The evidence that the dossier cites.
    pub evidence: Vec<EvidenceId>,
    /// What was earned.
    pub grant: Option<Grant>,
    /// The lowest tier at which a failure was shown.
    pub barred_from_ct: Option<Tier>,
    /// The escape rate that its backtest shows to be exceeded, at each tier where that is above 0.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub escape_rates_above: BTreeMap<Tier, f64>,
    /// The chances to pass that it used.
    pub looks: Vec<Chance>,
    /// The verdicts that it put on the record.
    pub sections: BTreeMap<Section, SectionRecord>,
    /// What some of a stack's members let through without the others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<PartRecord>,
    /// What its files hold against calling its deterministic parts exact, in any of their rows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slips: Vec<Slips>,
    /// The lowest tier that its backtest's files show it to fail, with the rows outside its scope.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unscoped_fails_from_ct: Option<Tier>,
    /// The fingerprints of verifiers that are described alike, and were seen to judge otherwise.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unlike: BTreeSet<Digest>,
    /// The digest of the list of the cases that its plan says it was tuned on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tuned_on: Option<Digest>,
    /// The digest of each setting that the plan had its data judged by, for `laas status`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<String, Digest>,
    /// The plan's path from the workspace, for `laas status`.
    pub plan: Option<String>,
}

/// The rows of some files on which a deterministic check passed a wrong action, did not decide, or
/// changed its verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Slips {
    /// The check, if it is a member of the verifier.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<Name>,
    /// The digest of the files.
    pub files: Digest,
    /// How many there are.
    pub rows: u64,
    /// All of them lie in this.
    #[serde(default, skip_serializing_if = "Scope::is_unlimited")]
    pub within: Scope,
}

/// The escapes of some of a stack's members, in one section's rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PartRecord {
    /// The members.
    pub members: Vec<Name>,
    /// The rows.
    pub section: Section,
    /// How many wrong actions all of them passed.
    pub escapes: u64,
    /// The lowest tier at which that shows them to fail.
    pub barred_from_ct: Option<Tier>,
}

/// What a gate may rely on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// The highest tier that the verifier may gate.
    pub ct_ceiling: Tier,
    /// Why it counts as independent.
    pub independence_basis: Basis,
    /// The bound on its escape rate at each tier that needs one.
    pub residual_error_bounds: BTreeMap<Tier, f64>,
    /// The upper bound on phi, if independence was shown.
    pub error_correlation: Option<f64>,
    /// The first moment at which this no longer holds.
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
}

impl Grant {
    /// Whether it rests on an exact check. A deterministic verifier that was judged on a sample
    /// has a bound instead.
    pub fn is_exact(&self) -> bool {
        self.independence_basis == Basis::Deterministic && self.residual_error_bounds.is_empty()
    }
}

/// One chance to pass one tier.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Chance {
    /// The data that it was on.
    #[serde(default = "backtest")]
    pub section: Section,
    /// The tier.
    pub ct: Tier,
    /// The rows and the way they were judged. The same again is not a new chance.
    pub data: Digest,
    /// Which try it was, from 1.
    pub attempt: u64,
    /// How many verifiers it was chosen from.
    pub candidates: u64,
}

fn backtest() -> Section {
    Section::Backtest
}

/// One section's verdicts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SectionRecord {
    /// What the rows say, however the file was saved.
    pub rows: Digest,
    /// How many rows say each thing. Counts from an outside engine have only this, as `rows`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tally: Option<Digest>,
    /// The digest of the list of its cases, which is kept outside the registry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cases: Option<Digest>,
    /// The same with ids that have lost their leading zeros, where some had any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unpadded: Option<Digest>,
    /// The same for a list of their inputs, where those were seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Digest>,
    /// The same for all the cases of the verifier in its files, where only some were selected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub all_cases: Option<Digest>,
    /// Whether those showed a failure that the selected ones did not.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub all_cases_fail: bool,
    /// The same for a list of the real escapes in a negative suite.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub real_escapes: Option<Digest>,
    /// The digest of the files that they were read from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<Digest>,
    /// How many clusters or distinct inputs its cases came to, where that was fewer than the cases.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub independent_cases: Option<u64>,
    /// The event that first recorded any of them, if that was an earlier one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_event: Option<u64>,
    /// How many wrong actions the verifier passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub escapes: Option<u64>,
    /// When they were first recorded.
    #[schemars(with = "String")]
    pub recorded_at: Timestamp,
    /// When they stop counting.
    #[schemars(with = "String")]
    pub valid_until: Timestamp,
}

/// The early end of what one version has earned so far.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ending {
    /// The verifier.
    pub verifier: Name,
    /// Its exact version.
    pub version: Version,
    /// Only for this actor.
    pub actor: Option<Name>,
    /// Only for this claim class.
    pub claim_class: Option<Name>,
    /// When it expires. Without a time it is revoked, which holds for the past too.
    #[schemars(with = "Option<String>")]
    pub expires_at: Option<Timestamp>,
}

impl Event {
    /// Its name in the log.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::KeyAdded(_) => "key-added",
            Self::KeyRevoked { .. } => "key-revoked",
            Self::BundlePinned { .. } => "bundle-pinned",
            Self::RulesPinned { .. } => "rules-pinned",
            Self::ReviewRequired { .. } => "review-required",
            Self::Reviewed(signed) => signed.kind(),
            Self::Attempted(attempt) if attempt.grant.is_some() => "qualified",
            Self::Attempted(_) => "refused",
            Self::Ended(ending) if ending.expires_at.is_some() => "expired",
            Self::Ended(_) => "revoked",
            Self::Withdrawn { .. } => "withdrawn",
            Self::Tuned { .. } => "tuned",
            Self::Searched(_) => "searched",
            Self::AuditStarted { .. } => "audit-started",
            Self::AuditResult(_) => "audit-result",
        }
    }

    /// The one verifier that it concerns. Events with none concern every verifier.
    pub fn topic(&self) -> Option<&Name> {
        match self {
            Self::Attempted(attempt) => Some(&attempt.verifier.whole.id),
            Self::Reviewed(signed) => Some(&signed.note.verifier),
            Self::Ended(Ending { verifier, .. }) | Self::Withdrawn { verifier, .. } => {
                Some(verifier)
            }
            Self::KeyAdded(_)
            | Self::KeyRevoked { .. }
            | Self::ReviewRequired { .. }
            | Self::BundlePinned { .. }
            | Self::RulesPinned { .. }
            | Self::AuditStarted { .. }
            | Self::AuditResult(_)
            | Self::Searched(_)
            | Self::Tuned { .. } => None,
        }
    }

    /// The evidence that is stored with it.
    pub fn evidence(&self) -> Vec<EvidenceId> {
        match self {
            Self::Attempted(attempt) => [&[attempt.dossier], attempt.evidence.as_slice()].concat(),
            Self::Searched(record) => vec![record.search],
            Self::BundlePinned { bundle: id, .. }
            | Self::RulesPinned { rules: id, .. }
            | Self::AuditStarted { design: id, .. }
            | Self::Tuned { tuning: id, .. } => vec![*id],
            Self::KeyAdded(_)
            | Self::KeyRevoked { .. }
            | Self::ReviewRequired { .. }
            | Self::Reviewed(_)
            | Self::Ended(_)
            | Self::AuditResult(_)
            | Self::Withdrawn { .. } => Vec::new(),
        }
    }
}
