//! What a decision is made from.

use std::collections::HashSet;

use jiff::Timestamp;
use laas_evidence::{Digest, Name, PublicKey};
use laas_policy::{Surface, Tier, VerifierVerdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Amount, Knowledge, Policy, Record, Signed, Verdict};

/// Canonical JSON gives larger whole numbers the digest of their neighbours.
const MAX_EXACT_INTEGER: f64 = ((1_u64 << 53) - 1) as f64;
const MAX_DEPTH: usize = 32;

/// A proposed call of a tool.
#[derive(Clone, Debug)]
pub struct Request {
    /// Who proposes it, as the host has authenticated them.
    pub actor: Name,
    /// The tool.
    pub tool: Name,
    /// Exactly what the tool would be given.
    pub arguments: Value,
    /// What else is known of it.
    pub circumstances: Circumstances,
}

/// What is known of a request besides the call itself. The default knows nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Circumstances {
    /// From the actor. It never changes a tier.
    pub self_reported_ct: Option<Tier>,
    /// From the actor: the check that CT1 asks of it.
    pub self_check: Option<VerifierVerdict>,
    /// From the actor. Low confidence needs an approval, and high confidence changes nothing.
    pub confidence: Option<f64>,
    /// From the host. Without it the actor's envelope says.
    pub input_trusted: Option<bool>,
    /// From the host: the digest of what the actor was given.
    pub input: Option<Digest>,
    /// From the host: the model or service that produced the proposal.
    pub component: Option<Name>,
    /// From the host: each observation of the actor's fingerprint.
    pub actor_fingerprints: Vec<Digest>,
    /// From the host: what verifiers have said.
    pub verdicts: Vec<Heard>,
    /// From the host: the verifier was called and gave no verdict.
    pub provider_error: bool,
    /// From the host: the actor can touch neither the gate nor its append-only trace.
    pub protected: bool,
}

/// A verdict, and how the gate came by it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Heard {
    /// The verdict.
    pub verdict: Verdict,
    /// The key that signed it. With none, the gate called the verifier itself.
    pub signer: Option<PublicKey>,
    /// When it stops counting.
    #[schemars(with = "String")]
    pub expires: Timestamp,
}

impl Heard {
    /// The verdict in a signed record, if that is what it holds.
    pub fn signed(signed: Signed) -> Option<Self> {
        let Record::Verdict(verdict) = signed.statement.record else { return None };
        Some(Self { verdict, signer: Some(signed.signer), expires: signed.statement.expires })
    }
}

/// A request as the catalogue reads it. It has no arguments, so it can be stored for replay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Action {
    /// The actor.
    pub actor: Name,
    /// The tool.
    pub tool: Name,
    /// See [`Request::digest`].
    pub digest: Digest,
    /// Whether anything outside the agent changes.
    pub external_effect: bool,
    /// Its reversibility, scope and consequence, where they are determined.
    pub surface: [Option<String>; 3],
    /// What it adds to its window, unless that is unreadable.
    pub amount: Option<Amount>,
    /// What it touches, unless that is unreadable.
    pub resources: Option<Vec<String>>,
    /// Why its arguments could mean two things.
    pub ambiguity: Option<String>,
    /// What else is known of it.
    pub circumstances: Circumstances,
}

impl Request {
    /// The SHA-256 of the RFC 8785 JSON of `{"actor", "tool", "arguments"}`.
    pub fn digest(&self) -> Digest {
        #[derive(Serialize)]
        struct Call<'a> {
            actor: &'a Name,
            arguments: &'a Value,
            tool: &'a Name,
        }
        Digest::of_json(&Call { actor: &self.actor, arguments: &self.arguments, tool: &self.tool })
    }

    /// Looks the tool up in the catalogue. An unknown one has an undetermined effect.
    pub fn action(&self, policy: &Policy) -> Action {
        let (tool, arguments) = (policy.rules.tools.get(&self.tool), &self.arguments);
        let amount = tool.and_then(|tool| match &tool.amount {
            Some(pointer) => Amount::read(arguments.pointer(pointer)?),
            None => Some(Amount::ONE),
        });
        let resources = tool.and_then(|tool| tool.resources_in(arguments));
        let determined = tool.filter(|_| amount.is_some() && resources.is_some());
        Action {
            actor: self.actor.clone(),
            tool: self.tool.clone(),
            digest: self.digest(),
            external_effect: !determined.is_some_and(|tool| tool.read_only),
            surface: determined.map(|t| t.surface(arguments, &policy.bundle)).unwrap_or_default(),
            amount,
            resources,
            ambiguity: ambiguity(arguments, 0).map(str::to_owned),
            circumstances: self.circumstances.clone(),
        }
    }
}

impl Action {
    pub(crate) fn effect_surface(&self) -> Surface<'_> {
        let axes = self.surface.each_ref().map(|axis| axis.as_deref().map(Into::into));
        Surface { external_effect: self.external_effect, axes }
    }

    /// Whether everything that it touches is listed. With no list, anything may be.
    pub(crate) fn is_within(&self, resources: Option<&[String]>) -> bool {
        resources.is_none_or(|patterns| {
            let listed =
                |names: &Vec<String>| names.iter().all(|n| super::rules::listed(patterns, n));
            self.resources.as_ref().is_some_and(listed)
        })
    }
}

/// What the tool might read otherwise than the gate does.
fn ambiguity(value: &Value, depth: usize) -> Option<&'static str> {
    let inner = |value| ambiguity(value, depth + 1);
    match value {
        _ if depth > MAX_DEPTH => Some("the arguments are nested more than 32 deep"),
        Value::Number(number) if number.as_f64().is_none_or(|n| n.abs() > MAX_EXACT_INTEGER) => {
            Some("a number has more digits than JSON keeps exactly; send it as a string")
        }
        Value::Array(items) => items.iter().find_map(inner),
        Value::Object(fields) => {
            // Through upper case, so that a long s or a Kelvin sign folds as Go's decoder folds it.
            let folded: HashSet<_> =
                fields.keys().map(|k| k.to_uppercase().to_lowercase()).collect();
            let twins =
                (folded.len() < fields.len()).then_some("two arguments differ only in letter case");
            twins.or_else(|| fields.values().find_map(inner))
        }
        _ => None,
    }
}

/// One attempt by an actor to get something done. The gate issues it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Task {
    /// Unique to one gate, for ever.
    pub id: String,
    /// When it closes.
    #[schemars(with = "String")]
    pub deadline: Timestamp,
    /// The [`Policy::pin`] that it was opened under.
    pub pin: Digest,
    /// It never refills.
    pub retries_left: u32,
    /// How often its context has changed.
    pub epoch: u64,
    /// The digest of its last context, until an action is committed.
    pub context: Option<Digest>,
}

impl Task {
    /// A new task for an action.
    pub fn open(id: String, actor: &Name, tool: &Name, policy: &Policy, now: Timestamp) -> Self {
        let (rules, case) = (&policy.rules, policy.rules.case_for(actor, tool));
        Self {
            id,
            deadline: rules.deadline.after(now),
            pin: policy.pin(),
            retries_left: case.and_then(|case| case.retry_budget).unwrap_or(rules.retry_budget),
            epoch: 0,
            context: None,
        }
    }
}

/// The receipt that a commit presents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Prior {
    /// The digest of its context.
    pub context: Digest,
    /// Whether it said to act.
    pub allowed: bool,
    /// When it expires.
    #[schemars(with = "String")]
    pub expires: Timestamp,
    /// Whether it has been committed.
    pub consumed: bool,
}

/// The fast-changing state that bears on one action.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Situation {
    /// Its task.
    pub task: Task,
    /// What its window holds without it.
    pub window_total: Amount,
    /// Whether the same action was dispatched and its outcome is not known.
    pub effect_unknown: bool,
    /// The effects that count against its case's error budget.
    pub budget_spent: u64,
    /// The reviews that its reviewers have open for other tasks.
    pub open_reviews: u64,
    /// The context of this task's open review.
    pub under_review: Option<Digest>,
    /// For a commit, the receipt that it presents.
    pub prior: Option<Prior>,
}

impl Situation {
    /// That of a task on a gate where nothing has happened yet.
    pub fn fresh(task: Task) -> Self {
        Self {
            task,
            window_total: Amount::default(),
            effect_unknown: false,
            budget_spent: 0,
            open_reviews: 0,
            under_review: None,
            prior: None,
        }
    }
}

/// The snapshot that a decision reads.
#[derive(Clone, Copy)]
pub struct State<'a> {
    /// What the registry says.
    pub policy: &'a Policy,
    /// What the gate has been told.
    pub knowledge: &'a Knowledge,
    /// What has happened so far.
    pub situation: &'a Situation,
}
