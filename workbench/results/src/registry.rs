//! What a registry holds, and whether that is still true.

use std::collections::BTreeSet;

use jiff::Timestamp;
use laas_engine::Verdict;
use laas_evidence::{Basis, Digest, EvidenceId, Name, Section};
use laas_policy::{Tier, VerifierKind};
use laas_registry::{Judged, Scope, Standing};
use semver::Version;
use serde::Serialize;

/// One verifier version, actor and claim class, as it stands at some time.
#[derive(Clone, Debug, Serialize)]
#[expect(missing_docs, reason = "docs/output.md describes the fields")]
pub struct Listing {
    pub verifier_id: Name,
    pub version: Version,
    #[serde(rename = "type")]
    pub kind: VerifierKind,
    pub lineage: Name,
    pub fingerprint: Digest,
    pub actor_id: Name,
    pub actor_fingerprint: Digest,
    pub claim_class: Name,
    pub scope: Scope,
    pub decides: Option<String>,
    pub standing: Standing,
    pub ct_ceiling: Option<Tier>,
    pub independence_basis: Option<Basis>,
    pub expires_at: Option<Timestamp>,
    pub dossier_id: Option<EvidenceId>,
    pub barred_from_ct: Option<Tier>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<Judged>,
}

/// Whether a qualification is still true of what is deployed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum State {
    /// Everything that it depends on is as it was.
    Unchanged,
    /// Something that it depends on differs.
    RevalidationRequired,
    /// It has expired, been revoked or been barred.
    Stale,
    /// Its dependencies are not declared, or cannot be read.
    Unknown,
    /// A validator ended it, and nothing needs it any more.
    Retired,
    /// It lacks a signature that the registry requires.
    Unsigned,
    /// A finding will soon be overdue.
    FindingDue,
    /// A finding is blocking or overdue.
    Suspended,
}

impl State {
    /// Whether it needs attention.
    pub fn verdict(self) -> Verdict {
        match self {
            Self::Unchanged | Self::Retired => Verdict::Pass,
            Self::Unknown | Self::Unsigned | Self::FindingDue => Verdict::Indeterminate,
            Self::RevalidationRequired | Self::Stale | Self::Suspended => Verdict::Fail,
        }
    }
}

laas_policy::shown_as_stored!(State);

/// The qualification of one verifier version for one actor, claim class and scope.
#[derive(Clone, Debug, Serialize)]
#[expect(missing_docs, reason = "docs/output.md describes the fields")]
pub struct Status {
    pub verifier: String,
    pub actor_id: Name,
    pub claim_class: Name,
    pub scope: Scope,
    pub state: State,
    pub ct_ceiling: Option<Tier>,
    pub expires_at: Option<Timestamp>,
    pub expiring: bool,
    pub changed: Vec<String>,
    pub rerun: BTreeSet<Section>,
    pub notes: Vec<String>,
    pub commands: Vec<String>,
}

impl Status {
    /// Whether it needs attention.
    pub fn verdict(&self) -> Verdict {
        self.state.verdict().max(if self.expiring { Verdict::Indeterminate } else { Verdict::Pass })
    }
}

/// All that a gate would rely on.
#[derive(Clone, Debug, Serialize)]
pub struct Statuses {
    /// The worst of everything below. It is no pass while nothing is qualified.
    pub verdict: Verdict,
    /// The qualifications.
    pub results: Vec<Status>,
    /// What is amiss with the live gate's rules.
    pub rules: Vec<RulesFault>,
}

impl Statuses {
    /// The status of the version that an attempt put forward, in that role.
    pub fn of(&self, attempt: &laas_registry::Attempt) -> Option<&Status> {
        self.results.iter().find(|status| {
            (&status.verifier, &status.actor_id, &status.claim_class, &status.scope)
                == (
                    &attempt.verifier.pin(),
                    &attempt.actor.id,
                    &attempt.claim_class,
                    &attempt.scope,
                )
        })
    }
}

/// Something about the live gate's rules that needs attention.
#[derive(Clone, Debug, Serialize)]
#[expect(missing_docs, reason = "docs/output.md describes the fields")]
pub struct RulesFault {
    pub state: State,
    pub note: String,
    pub commands: Vec<String>,
}

/// One result, made again from its data.
#[derive(Clone, Debug, Serialize)]
pub struct Recomputed {
    /// The stored result.
    pub evidence_id: EvidenceId,
    /// A pass when all agrees, and indeterminate when its data was not found.
    pub verdict: Verdict,
    /// Each field that differs, or why nothing could be compared.
    pub differences: Vec<String>,
}
