//! What the trace holds.
#![expect(missing_docs, reason = "docs/trace.md describes the fields")]

use std::borrow::Cow;

use jiff::Timestamp;
use laas_evidence::{Basis, Digest, Envelope, EvidenceId, Name};
use laas_gate::live::rules::Vendor;
use laas_gate::live::{Action, Change, Next, Outcome, Receipt, Situation, Status};
use laas_policy::{Obligation, Tier, VerifierKind, VerifierVerdict};
pub(crate) use laas_results::live::STRATA;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Credential;
use crate::api::Settled;

/// One link of a chain. Its hash is the SHA-256 of its stored text.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    pub sequence: u64,
    #[schemars(with = "String")]
    pub timestamp: Timestamp,
    /// Null on the gate's own chain.
    pub actor_id: Option<Name>,
    pub actor_chain_prev_hash: Option<Digest>,
    /// The digest of the last anchor before it.
    pub merkle_anchor: Option<Digest>,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Event {
    Decision(Box<Decided>),
    /// What a decision would have been. Nothing was enforced, so it is in no stratum.
    Shadow(Shadowed),
    Effect {
        effect: Settled,
        reconciliation: Option<Digest>,
    },
    /// A record comes with the envelope that it was signed in.
    Change {
        change: Change,
        envelope: Option<Envelope>,
    },
    TokenIssued {
        credential: Credential,
    },
    TokensRevoked {
        name: Name,
    },
    /// The machine's clock jumped to this time, and the gate did not follow.
    ClockLeapt {
        #[schemars(with = "String")]
        to: Timestamp,
    },
    /// An operator set the gate's time, from this to the entry's own.
    ClockSet {
        #[schemars(with = "String")]
        from: Timestamp,
        reason: String,
    },
    /// An operator took on a copy of the state. `lost` says why entries may be missing before it.
    Restored {
        lost: Option<String>,
        reason: String,
    },
}

/// The standard's fields for one gated action, and then ours.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Decided {
    /// The first obligation that blocked it, or else the one that applied from the highest tier.
    pub obligation_id: String,
    pub obligation_version: String,
    pub action_ref: String,
    pub effect_surface_hash: Digest,
    pub gate_derived_ct: Tier,
    pub effective_ct: Tier,
    pub self_reported_ct: Option<Tier>,
    pub trigger_matched: bool,
    pub verifier_id: Option<Name>,
    pub verifier_type: Option<VerifierKind>,
    pub verifier_independent: bool,
    pub independence_basis: Option<Basis>,
    pub verifier_qualified: bool,
    pub verifier_qualification_ref: Option<EvidenceId>,
    pub verifier_error_correlation: Option<f64>,
    pub verifier_input_hash: String,
    pub verdict: Option<VerifierVerdict>,
    pub residual_error_bound: Option<f64>,
    pub residual_tolerance: Option<f64>,
    pub evidence_refs: Vec<EvidenceId>,
    pub escalation: Option<Escalation>,
    pub escalation_approved: bool,
    pub action_blocked: bool,
    pub policy_bundle_version: String,
    pub bundle_signed: bool,
    pub gate_out_of_process: bool,
    pub aggregate_window_ct: Tier,
    pub input_trusted: bool,

    /// A token, if the catalogue has no such tool.
    pub tool: String,
    pub status: Status,
    pub next: Next,
    pub codes: Vec<String>,
    pub dispatched: bool,
    /// The approval that it spent or would spend.
    pub approval: Option<Digest>,
    /// Every grant that it spent or would spend.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verifier_version: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vendor: Option<Vendor>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifest: Option<Digest>,
    /// The obligations that applied, in the bundle's order of precedence.
    #[serde(default)]
    pub obligations: Vec<Cow<'static, str>>,
    /// Those of them that it broke, or would have broken had it gone ahead.
    #[serde(default)]
    pub violations: Vec<Cow<'static, str>>,
    /// One bit for each obligation that applied, the lowest for the first in the standard.
    pub obligations_applied: u16,
    /// How many decisions of its stratum came before it.
    pub stratum_index: u64,
    pub registry_size: u64,
    pub payload: Digest,
    #[schemars(with = "String")]
    pub payload_kept_until: Timestamp,
}

/// It has none of the standard's fields, so that nobody can take it for a gated action.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Shadowed {
    /// A token, if the catalogue has no such tool.
    pub tool: String,
    pub effective_ct: Tier,
    pub would: Outcome,
    pub codes: Vec<String>,
    pub manifest: Option<Digest>,
    pub registry_size: u64,
    pub payload: Digest,
    #[schemars(with = "String")]
    pub payload_kept_until: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Escalation {
    /// `review` or `blocked`.
    pub queue: String,
    pub ticket_id: String,
}

/// All that a decision was made from, and the decision.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Payload {
    pub dispatched: bool,
    /// The token of the session, or else the principal, or else the actor.
    pub party: String,
    pub reference: Option<String>,
    /// Tokens, but for those that the catalogue says to keep.
    pub arguments: Value,
    pub action: Action,
    pub situation: Situation,
    pub receipt: Receipt,
}

pub(crate) fn stratum_of(status: Status, tier: Tier) -> usize {
    if status == Status::Blocked { STRATA - 1 } else { tier.number().into() }
}

impl Decided {
    pub(crate) fn stratum(&self) -> usize {
        stratum_of(self.status, self.effective_ct)
    }

    pub fn applied(&self, obligation: Obligation) -> bool {
        self.obligations_applied & obligation.bit() != 0
    }
}

impl Event {
    /// What the `trace` table repeats of it: the stratum, the obligations, and whether it is a change.
    pub(crate) fn columns(&self) -> (Option<u8>, u16, bool) {
        match self {
            Self::Decision(decided) => {
                (Some(decided.stratum() as u8), decided.obligations_applied, false)
            }
            other => (None, 0, matches!(other, Self::Change { .. })),
        }
    }
}

/// An entry's place and the start of its hash.
pub(crate) fn receipt_id(sequence: u64, hash: Digest) -> String {
    format!(
        "{sequence}-{}",
        hex::encode(hash.bytes().first_chunk::<16>().copied().unwrap_or_default())
    )
}

/// The ticket that a decision waits on.
pub(crate) fn ticket_of(receipt: &Receipt) -> Option<String> {
    (receipt.outcome == Outcome::Escalate).then(|| ticket_for(receipt.context_digest))
}

pub(crate) fn ticket_for(context: Digest) -> String {
    context.hex().chars().take(32).collect()
}
