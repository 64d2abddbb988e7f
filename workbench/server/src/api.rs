//! What callers send, and what they get back. The OpenAPI document is made from these.

use std::collections::BTreeMap;

use laas_evidence::{Digest, Envelope, Name, TrustedKey};
use laas_gate::live::{Outcome, Rules, RunParts};
use laas_policy::{Tier, VerifierVerdict};
pub use laas_results::live::{Answer, Blocked, Settled, ShadowAnswer, Stored, Ticket, Unsettled};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Reads a request. A repeated key is refused, since the tool might take the other value.
pub fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T, crate::Error> {
    let malformed = |cause: &dyn ToString| crate::Error::Malformed(cause.to_string());
    let text = str::from_utf8(body).map_err(|cause| malformed(&cause))?;
    laas_policy::check_strict_json(text).map_err(|cause| malformed(&cause))?;
    if !text.trim_start().starts_with('{') {
        return Err(malformed(&"the body must be a JSON object"));
    }
    // Tracking the path costs time, so it is done only to explain a fault.
    serde_json::from_str(text).or_else(|_| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))
            .map_err(|cause| malformed(&cause))
    })
}

/// JSON, in a buffer that a decision seldom outgrows.
pub(crate) fn json_text(value: &impl Serialize) -> Result<String, serde_json::Error> {
    let mut text = Vec::with_capacity(2048);
    serde_json::to_writer(&mut text, value)?;
    String::from_utf8(text).map_err(serde::ser::Error::custom)
}

/// A call that an actor wants to make.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Proposal {
    /// The tool.
    pub tool: Name,
    /// Exactly what the tool would be given.
    #[serde(default)]
    pub arguments: Map<String, Value>,
    /// A task to continue. Without one, the same uncommitted action continues its task.
    pub task: Option<String>,
    /// The caller's own id for the action, which the trace keeps as a token.
    pub reference: Option<Name>,
    /// The tier that the actor thinks it has. It never changes a tier.
    pub self_reported_ct: Option<Tier>,
    /// The actor's own check, which CT1 needs for a tool with no claim class.
    pub self_check: Option<VerifierVerdict>,
    /// The actor's confidence, from 0 to 1.
    pub confidence: Option<f64>,
    /// Verdicts that verifiers have signed for this action.
    #[serde(default)]
    #[schemars(length(max = 16))]
    pub verdicts: Vec<Envelope>,
    /// An actor may say false. Only a proxy may say true.
    pub input_trusted: Option<bool>,
    /// A proxy must name the actor. An actor may name only itself.
    pub actor: Option<Name>,
    /// Proxy only: for whom the actor works. Windows and grants are by principal.
    pub principal: Option<Name>,
    /// Proxy only: the conversation or run that the action is part of.
    pub session: Option<Name>,
    /// Proxy only: the model or service that produced the proposal.
    pub component: Option<Name>,
    /// Proxy only: the digest of what the actor was given.
    pub input: Option<Digest>,
    /// Proxy only: the actor's fingerprint as it runs now.
    pub actor_fingerprint: Option<Digest>,
    /// Proxy only: open a new task even if the same action has one.
    #[serde(default)]
    pub new_task: bool,
    /// Proxy only: what the verifier and the reviewer should know, such as the user's request.
    pub context: Option<Map<String, Value>>,
    /// Proxy only: the model, prompt and tools of the run.
    pub manifest: Option<RunParts>,
}

impl Proposal {
    /// What a grant for it is bound to as its input. Its signer was shown the context.
    pub fn bound_input(&self) -> Option<Digest> {
        let with = |context| Digest::of_json(&(self.input, context));
        self.context.as_ref().map(with).or(self.input)
    }

    /// A call of which nothing else is said.
    pub fn new(actor: Name, tool: Name, arguments: Map<String, Value>) -> Self {
        Self {
            tool,
            arguments,
            task: None,
            reference: None,
            self_reported_ct: None,
            self_check: None,
            confidence: None,
            verdicts: Vec::new(),
            input_trusted: None,
            actor: Some(actor),
            principal: None,
            session: None,
            component: None,
            input: None,
            actor_fingerprint: None,
            new_task: false,
            context: None,
            manifest: None,
        }
    }
}

/// The tools that an actor is offered.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolList {
    /// The actor.
    pub actor: Name,
    /// The digest of each tool's description and schemas.
    pub tools: BTreeMap<Name, Digest>,
}

/// What the gate makes of a [`ToolList`].
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ChangedTools {
    /// The tools that are not as they were pinned.
    pub changed: Vec<Name>,
}

/// Asks to be told when a review closes.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    /// The ticket's id.
    pub ticket: String,
    /// How long to wait, of which the gate takes 25 at most.
    #[serde(default)]
    pub seconds: u64,
}

/// How a wait ended.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Waited {
    /// Once this is false, propose the action again to learn what came of it.
    pub open: bool,
}

/// A call that a proxy is about to make, and the receipt that allowed it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Commit {
    /// The receipt's id.
    pub receipt: String,
    /// The actor that asks.
    pub actor: Name,
    /// The tool.
    pub tool: Name,
    /// Exactly what the tool will be given.
    #[serde(default)]
    pub arguments: Map<String, Value>,
    /// False overrides what the proposal said or assumed. True changes nothing.
    pub input_trusted: Option<bool>,
    /// It may repeat the proposal's, or name one where the proposal had none.
    pub principal: Option<Name>,
    /// See `principal`.
    pub session: Option<Name>,
    /// The actor's fingerprint as it runs now.
    pub actor_fingerprint: Option<Digest>,
    /// The run as it is now. A tool whose definition is pinned needs it.
    pub manifest: Option<RunParts>,
}

/// Names a stored receipt.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lookup {
    /// The receipt's id.
    pub receipt: String,
}

/// What a signer needs to know of the policy.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Applied {
    /// What evidence and exceptions must carry.
    pub policy_digest: Digest,
    /// What a grant's `terms.rules` may carry.
    pub pin: Digest,
    /// The bundle's id.
    pub bundle: String,
    /// How many events the registry has.
    pub registry_size: u64,
    /// The rules.
    pub rules: Rules,
    /// The keys that may sign now, so that a signer needs no copy of the registry.
    pub keys: Vec<TrustedKey>,
}

/// The body of every error.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    /// Always false.
    pub dispatch: bool,
    /// Always `block`.
    pub outcome: Outcome,
    /// What is wrong, in a sentence.
    pub error: String,
}

/// Names a review.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TicketLookup {
    /// The ticket's id.
    pub ticket: String,
}

/// What an answer to a review must say.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    /// The action's digest.
    pub action: Digest,
    /// Its context's digest.
    pub context: Digest,
    /// Its tool.
    pub tool: Name,
    /// Once it has closed, it can only be rejected.
    pub open: bool,
}
