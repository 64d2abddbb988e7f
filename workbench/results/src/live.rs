//! The live gate's answers, and what checking its trace finds.

use std::collections::BTreeMap;

use jiff::Timestamp;
use laas_evidence::{Digest, Name, PublicKey};
use laas_gate::live::{
    Amount, EffectOutcome, Finding, Manifest, Obstacle, Outcome, Receipt, ToolStanding,
};
use laas_policy::Tier;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Allowed decisions at CT0 to CT4, and then all that were blocked.
pub const STRATA: usize = 6;

/// A decision that is in the trace.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    /// Whether to call the tool now. This is the only field to act on.
    pub dispatch: bool,
    /// The receipt's id, and the idempotency key to give the tool.
    pub id: String,
    /// The review that it waits for.
    pub ticket: Option<String>,
    /// Whether the gate waits to hear what came of it. A read has no effect to report.
    #[serde(default)]
    pub report_effect: bool,
    /// Whether the actor's input is untrusted once it has seen this tool's result.
    #[serde(default)]
    pub untrusted_result: bool,
    /// The verifier's own words, if the rules let the actor see them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The decision.
    #[serde(flatten)]
    pub receipt: Receipt,
}

/// What enforcement would have answered. It has no `outcome`, and nothing can be committed on it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ShadowAnswer {
    /// Always true.
    pub shadow: bool,
    /// Always false.
    pub dispatch: bool,
    /// Its entry in the trace.
    pub id: String,
    /// What the outcome would have been.
    pub would: Outcome,
    /// The effective tier.
    pub ct: Tier,
    /// Why it would have been that.
    pub findings: Vec<Finding>,
    /// See [`Answer::untrusted_result`].
    pub untrusted_result: bool,
}

impl From<Answer> for ShadowAnswer {
    fn from(Answer { id, untrusted_result, receipt, .. }: Answer) -> Self {
        let Receipt { outcome: would, findings, context, .. } = receipt;
        Self {
            shadow: true,
            dispatch: false,
            id,
            would,
            ct: context.ct,
            findings,
            untrusted_result,
        }
    }
}

/// What enforcement would have done with the calls that were only shadowed.
#[derive(Clone, Debug, Serialize)]
pub struct ShadowReport {
    /// One for each actor and tool.
    pub results: Vec<ShadowTally>,
    /// The latest 1,000 calls that would not have gone ahead, the newest first.
    pub stopped: Vec<Blocked>,
}

/// The shadow decisions on one actor's calls of one tool.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ShadowTally {
    /// The actor.
    pub actor: Option<Name>,
    /// The tool.
    pub tool: String,
    /// Calls that would have gone ahead.
    pub would_allow: u64,
    /// Calls that would have waited for a person.
    pub would_escalate: u64,
    /// Calls that would have been blocked.
    pub would_block: u64,
    /// How many of the last two kinds had each finding.
    pub codes: BTreeMap<String, u64>,
}

/// A run manifest that a gate has met.
#[derive(Clone, Debug, Serialize)]
pub struct SeenManifest {
    /// What receipts name it by.
    pub digest: Digest,
    /// When the first of them was made.
    pub first_seen: Timestamp,
    /// The manifest.
    pub manifest: Manifest,
}

/// An effect as it now stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Settled {
    /// The receipt that dispatched it.
    pub receipt: String,
    /// What came of it.
    pub outcome: EffectOutcome,
    /// Whether it counts against an error budget.
    pub harmful: bool,
    /// `EFFECT_MISMATCH`, if something else was executed.
    pub findings: Vec<Finding>,
}

/// A dispatched action whose outcome is not known.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Unsettled {
    /// The receipt that dispatched it.
    pub receipt: String,
    /// When.
    #[schemars(with = "String")]
    pub dispatched_at: Timestamp,
    /// Whether only a signed reconciliation can settle it now.
    pub needs_reconciliation: bool,
}

/// A signed record that the gate has stored.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Stored {
    /// Its id.
    pub id: Digest,
    /// What would keep it from counting now.
    pub findings: Vec<Finding>,
}

/// An action that waits for a person.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Ticket {
    /// The start of its context's digest, so that it cannot come to mean another action.
    pub id: String,
    /// The group that may answer. Without one, any approver may.
    pub role: Option<Name>,
    /// When it closes.
    #[schemars(with = "String")]
    pub expires: Timestamp,
    /// For whom the action would be done. This and the next four are kept only while it is open.
    pub principal: Option<Name>,
    /// The session.
    pub session: Option<Name>,
    /// The call's arguments, as they are.
    // Parsed, a full queue could take forty times the room.
    #[schemars(with = "Map<String, Value>")]
    pub arguments: Box<serde_json::value::RawValue>,
    /// What the proxy added for the verifier and the reviewer.
    #[serde(default)]
    #[schemars(with = "Option<Map<String, Value>>")]
    pub context: Option<Box<serde_json::value::RawValue>>,
    /// The verifier's own words.
    #[serde(default)]
    pub reason: Option<String>,
    /// What its window would hold with it, when the review opened.
    #[serde(default)]
    pub window_total: Option<Amount>,
    /// The decision that opened it.
    pub receipt: Receipt,
}

impl Ticket {
    /// The arguments, laid out for a person.
    pub fn indented_arguments(&self) -> String {
        let parsed = serde_json::from_str::<Value>(self.arguments.get());
        parsed.map_or_else(|_| self.arguments.to_string(), |value| format!("{value:#}"))
    }
}

/// A recent action that was blocked, as the trace's index has it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Blocked {
    /// The receipt's id.
    pub receipt: String,
    /// When.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// The actor.
    pub actor: Option<Name>,
    /// The tool.
    pub tool: String,
    /// The effective tier.
    pub ct: Tier,
    /// The codes of its findings.
    pub codes: Vec<String>,
}

/// What came of a restore.
#[derive(Clone, Debug, Serialize)]
pub struct Restored {
    /// The entries that the state had.
    pub entries: u64,
    /// Why it may lack later ones. If so, all that raised authority is void, and so is every token.
    pub lost: Option<String>,
}

/// What came of setting the gate's time.
#[derive(Clone, Debug, Serialize)]
pub struct ClockSet {
    /// Its time before.
    pub from: Timestamp,
    /// Its time now.
    pub to: Timestamp,
    /// Whether it went back, which voids all that raised authority.
    pub went_back: bool,
    /// Whether it went back so far that each window counts as full for one period.
    pub windows_full: bool,
}

/// What came of signing rules.
#[derive(Clone, Debug, Serialize)]
pub struct Pinned {
    /// Whether they differ from those that were signed.
    pub changed: bool,
    /// The tools that nothing could clear as the registry stands.
    pub obstacles: Vec<Obstacle>,
    /// The windows that need more than earlier rules kept, and until when each is estimated.
    pub estimated_windows: BTreeMap<Name, Timestamp>,
    /// Whether they were only compared, and not signed.
    pub dry_run: bool,
    /// Each setting that differs, and each tier or verifier that follows.
    pub changes: Vec<RuleChange>,
    /// Each actor's standing with each of its tools, under the new rules.
    pub standings: Vec<ToolStanding>,
}

/// One difference between two sets of rules.
#[derive(Clone, Debug, Serialize)]
pub struct RuleChange {
    /// Its key, as TOML would write it.
    pub key: String,
    /// Its value before, or null.
    pub from: Value,
    /// Its value after, or null.
    pub to: Value,
}

/// What a sound trace holds.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Verified {
    /// Entries of every kind.
    pub entries: u64,
    /// Those that are decisions.
    pub decisions: u64,
    /// Those whose payloads are still kept. Each was made again, to the same receipt.
    pub replayed: u64,
    /// Those from state version 1 that rested on a qualification which today's rules read
    /// otherwise. Their bytes verify, but they cannot be made again.
    pub outdated: u64,
    /// Shadow decisions, which enforced nothing. They are replayed too, and counted only here.
    pub shadowed: u64,
    /// One for each actor, and the gate's own.
    pub chains: usize,
    /// Signed roots.
    pub anchors: usize,
    /// The newest entries, which only their chains protect so far.
    pub unanchored: u64,
}

/// What the gate states.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Summary {
    /// The gate's id.
    pub gate: String,
    /// The start of the period, which is that of its first anchor.
    #[schemars(with = "String")]
    pub from: Timestamp,
    /// Its end.
    #[schemars(with = "String")]
    pub until: Timestamp,
    /// The digest of its last anchor.
    pub last_anchor: Digest,
    /// What the sample was drawn by. It is empty if every decision was taken.
    pub seed: String,
    /// How many allowed decisions are sampled at each of CT3 and CT4.
    pub size: u64,
    /// The period's decisions: allowed at CT0 to CT4, and then blocked.
    pub decisions: [u64; STRATA],
    /// The root of the tree of the sampled entries' hashes.
    pub root: Digest,
    /// For each obligation, where it appears or why it does not.
    pub obligations: BTreeMap<String, Coverage>,
}

/// How an obligation is accounted for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Coverage {
    /// It applied to this sampled entry.
    Entry(u64),
    /// It applied to nothing in the period, for this reason.
    NotApplicable(String),
}

/// What a sound attestation shows.
#[derive(Clone, Debug, Serialize)]
pub struct Attested {
    /// What the gate stated.
    #[serde(flatten)]
    pub summary: Summary,
    /// How many of each stratum are in the sample.
    pub sampled: [u64; STRATA],
    /// The trusted auditors who have countersigned it.
    pub auditors: Vec<PublicKey>,
    /// Whether decisions were left out by a seed that the gate had a hand in. No countersignature
    /// counts for such a sample.
    pub gate_chose_seed: bool,
}
