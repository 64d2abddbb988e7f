//! What a decision is made from.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use laas_evidence::{Digest, Name, PublicKey};
use laas_policy::{Surface, Tier, VerifierVerdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::identity::{EffectReading, Effects, TOO_MANY_PARTS};
use super::rules::{listed, listed_by_prefix, short_text};
use super::{
    ActionKeys, Amount, Edition, Gist, Identity, Knowledge, Policy, Record, Signed, Terms, Verdict,
    is_default,
};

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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub self_reported_ct: Option<Tier>,
    /// From the actor: the check that CT1 asks of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub self_check: Option<VerifierVerdict>,
    /// From the actor. Low confidence needs an approval, and high confidence changes nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confidence: Option<f64>,
    /// From the host. Without it the actor's envelope says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_trusted: Option<bool>,
    /// From the host: the digest of what the actor was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<Digest>,
    /// From the host: that digest as it was stated, where `input` may cover a context too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stated_input: Option<Digest>,
    /// From the host: the model or service that produced the proposal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub component: Option<Name>,
    /// From the host: each observation of the actor's fingerprint.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub actor_fingerprints: Vec<Digest>,
    /// From the host: what verifiers have said.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub verdicts: Vec<ReceivedVerdict>,
    /// From the host: the verifier was called and gave no verdict.
    #[serde(skip_serializing_if = "is_default")]
    pub provider_error: bool,
    /// From the host: the actor can touch neither the gate nor its append-only trace.
    pub protected: bool,
    /// From the host: for whom the actor works. It is stored, so a host may give a token for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal: Option<String>,
    /// From the host: the session, or a token for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// From the host: the principal that a commit names for a proposal that had none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub committed_for: Option<String>,
    /// From the host: the digest of the run's [`Manifest`](super::Manifest).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifest: Option<Digest>,
    /// From the host: the model that the manifest names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<Name>,
    /// From the host: the digest of the tool's description and schemas, as they are now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub definition: Option<Digest>,
    /// From the host: it will enforce nothing on this decision. That changes nothing in it.
    #[serde(skip_serializing_if = "is_default")]
    pub shadow: bool,
}

/// A verdict, and how the gate came by it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReceivedVerdict {
    /// The verdict.
    pub verdict: Verdict,
    /// The key that signed it. With none, the gate called the verifier itself.
    pub signer: Option<PublicKey>,
    /// When it stops counting.
    #[schemars(with = "String")]
    pub expires: Timestamp,
    /// What a signed pass has as a grant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pass: Option<SignedPass>,
}

/// A verifier's signed pass, which lets one action through.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SignedPass {
    /// Its record's id.
    pub id: Digest,
    /// When it was signed.
    #[schemars(with = "String")]
    pub issued: Timestamp,
    /// What it is bound to.
    pub terms: Terms,
    /// From the host: an action has been dispatched on it.
    pub spent: bool,
}

impl ReceivedVerdict {
    /// The verdict in a signed record, if that is what it holds.
    pub fn signed(signed: Signed) -> Option<Self> {
        let Signed { id, signer, statement, .. } = signed;
        let Record::Verdict(mut verdict) = statement.record else { return None };
        let (terms, issued) = (verdict.terms.take().unwrap_or_default(), statement.issued);
        let pass = verdict.passes().then_some(SignedPass { id, issued, terms, spent: false });
        Some(Self { verdict, signer: Some(signer), expires: statement.expires, pass })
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
    /// Why its arguments are refused.
    pub ambiguity: Option<String>,
    /// What else is known of it.
    pub circumstances: Circumstances,
    /// An action that was stored in state version 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keys: Option<ActionKeys>,
    /// The keys of each single thing that it does, where it does several. Bad news about it
    /// attaches to these too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Digest>,
    /// What it does as earlier rules would have read it, since their bad news is kept that way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub related: Vec<Digest>,
    /// Its exact digest and its call's key under each name that its tool may have had.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub renamed: Vec<[Digest; 2]>,
    /// Its values, by which later rules can find bad news about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gist: Option<Gist>,
    /// Each [`Gist::reading`] that earlier rules may have given it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_readings: Vec<Digest>,
    /// Whether the rules read all of its arguments, so that what it does is all there is to it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fully_read: bool,
    /// Its values of the columns that a qualification's scope may name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attributes: Vec<(String, String)>,
    /// By pointer, the arguments that its case's claims are about.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub subjects: BTreeMap<String, String>,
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

    /// Its digests.
    pub fn identity(&self) -> Identity {
        Identity::new(self.digest(), &self.actor, &self.tool, &self.arguments)
    }

    /// Looks the tool up in the catalogue. An unknown one has an undetermined effect.
    pub fn action(&self, policy: &Policy) -> Action {
        self.action_as(self.identity(), policy)
    }

    /// The same, where its [`Request::identity`] is known already.
    pub fn action_as(&self, identity: Identity, policy: &Policy) -> Action {
        let (rules, arguments) = (&policy.rules, &self.arguments);
        let tool = rules.tools.get(&self.tool);
        let amount = tool.and_then(|tool| tool.amount_in(arguments, &rules.currencies));
        let resources = tool.and_then(|tool| tool.resources_in(arguments));
        let determined = tool.zip(amount).filter(|(tool, _)| {
            resources.is_some() && (tool.read_only || tool.has_attributes_in(arguments))
        });
        let surface = determined
            .map(|(t, amount)| t.surface(arguments, amount, &rules.currencies, &policy.bundle));
        let refused = || tool?.fault_in(arguments);

        let about = rules.subject_arguments(&self.actor, &self.tool);
        let text = |name: &String, pointer: &String| {
            Some((name.clone(), short_text(arguments.pointer(pointer)?)?))
        };
        let attributes = tool.into_iter().flat_map(|tool| &tool.attributes);
        let effects = |reading: &EffectReading| reading.effects(&self.actor, &self.tool, arguments);
        let reading = EffectReading::of(rules, &self.actor, &self.tool);
        let Effects { whole: effect, parts } = effects(&reading);
        let earlier = policy.readings(&self.actor, &self.tool).filter(|old| **old != reading);
        let (mut related, mut names) = (Vec::new(), BTreeSet::new());
        let mut earlier_readings = Vec::new();
        for old in earlier {
            earlier_readings.extend(old.key(&self.actor));
            let name = old.tool.as_ref().filter(|name| **name != self.tool);
            names.extend(name.filter(|_| old.fits(arguments)));
            // What reads nothing would take every call of this tool for one of the other.
            let as_it_was = Some(old).filter(|_| name.is_none() || !old.is_empty());
            if let Some(then) = as_it_was.map(effects) {
                related.extend(then.parts.into_iter().flatten().chain([then.whole]));
            }
        }
        let renamed =
            names.into_iter().map(|name| Self { tool: name.clone(), ..self.clone() }.identity());
        let sprawls = parts.is_none() && !tool.is_some_and(|tool| tool.read_only);
        let ambiguity = identity.ambiguity.or(sprawls.then_some(TOO_MANY_PARTS));
        Action {
            actor: self.actor.clone(),
            tool: self.tool.clone(),
            digest: identity.digest,
            external_effect: !determined.is_some_and(|(tool, _)| tool.read_only),
            surface: surface.unwrap_or_default(),
            amount,
            resources,
            ambiguity: ambiguity.map(str::to_owned).or_else(refused),
            circumstances: self.circumstances.clone(),
            keys: Some(ActionKeys { call: identity.call, effect }),
            parts: parts.unwrap_or_default(),
            related,
            renamed: renamed.map(|then| [then.digest, then.call]).collect(),
            gist: tool
                .filter(|it| it.may_get_bad_news())
                .and_then(|_| reading.gist(&self.actor, arguments)),
            earlier_readings,
            fully_read: reading.covers(arguments),
            attributes: attributes.filter_map(|(name, pointer)| text(name, pointer)).collect(),
            subjects: about.filter_map(|pointer| text(pointer, pointer)).collect(),
        }
    }
}

impl Policy {
    /// Whether an action's input counts as trusted.
    pub(crate) fn trusts_input(&self, action: &Action) -> bool {
        let by_default = || self.rules.actors.get(&action.actor).is_some_and(|a| a.trusted_input);
        action.circumstances.input_trusted.unwrap_or_else(by_default)
    }
}

impl Action {
    pub(crate) fn effect_surface(&self) -> Surface<'_> {
        let axes = self.surface.each_ref().map(|axis| axis.as_deref().map(Into::into));
        Surface { external_effect: self.external_effect, axes }
    }

    pub(crate) fn edition(&self) -> Edition {
        if self.keys.is_some() { Edition::Current } else { Edition::First }
    }

    /// Every key of an effect whose bad news bears on it.
    pub fn effects(&self) -> impl Iterator<Item = Digest> {
        let others = self.parts.iter().chain(&self.related).copied();
        self.keys.map(|keys| keys.effect).into_iter().chain(others)
    }

    /// For whom it would be done.
    pub fn principal(&self) -> Option<&str> {
        self.circumstances.committed_for.as_deref().or(self.circumstances.principal.as_deref())
    }

    /// Whether the rules could read all that they need of it.
    pub(crate) fn is_determined(&self) -> bool {
        !self.external_effect || self.surface.iter().all(Option::is_some)
    }

    /// Whether everything that it touches is listed. With no list, anything may be.
    pub(crate) fn is_within(&self, resources: Option<&[String]>) -> bool {
        let is_listed = if self.edition() == Edition::First { listed_by_prefix } else { listed };
        resources.is_none_or(|patterns| {
            let all_listed = |names: &Vec<String>| names.iter().all(|n| is_listed(patterns, n));
            self.resources.as_ref().is_some_and(all_listed)
        })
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
    /// What an exception for this task is bound to. There is none once an action is committed, or
    /// once the task has turned to another action, since a grantor could then mean either.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terms: Option<Terms>,
    /// How many of its proposals were not allowed. Each outdates the receipts before it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub setbacks: u64,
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
            terms: None,
            setbacks: 0,
        }
    }

    /// The task as a decision leaves it. After a dispatch, its other receipts are out of date.
    #[must_use]
    pub fn after(self, receipt: &super::Receipt, dispatched: bool) -> Self {
        let context = &receipt.context;
        let same = |terms: &Terms| terms.action == Some(context.action);
        let one_action = self.epoch == 0 || self.terms.as_ref().is_some_and(same);
        Self {
            retries_left: receipt.retries_left,
            epoch: context.epoch,
            context: (!dispatched).then_some(receipt.context_digest),
            terms: (one_action && !dispatched).then(|| Terms::of(context, self.pin)),
            ..self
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
    /// Whether the commit names another principal or session than the proposal did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub other_party: bool,
    /// Whether the action has been proposed again since, and was not allowed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outdated: bool,
}

/// The fast-changing state that bears on one action.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Situation {
    /// Its task.
    pub task: Task,
    /// What its principal's window holds without it, over all sessions.
    pub window_total: Amount,
    /// What its session's own window holds without it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub session_total: Amount,
    /// Until when those totals are upper estimates, since amounts may be missing from them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub window_estimated_until: Option<Timestamp>,
    /// The calls that sampled verifiers have lately refused, for its principal and claim class.
    #[serde(default, skip_serializing_if = "is_default")]
    pub refusals: u64,
    /// A sampled verifier was asked about this call before, and its answer was never stored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unanswered: bool,
    /// The host's clock went back while it was not running, so it cannot tell what has expired.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clock_behind: bool,
    /// The digest of its tool's definition when the host first saw that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_definition: Option<Digest>,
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
            session_total: Amount::default(),
            window_estimated_until: None,
            refusals: 0,
            unanswered: false,
            clock_behind: false,
            first_definition: None,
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
