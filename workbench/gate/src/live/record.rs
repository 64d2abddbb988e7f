//! What people and systems sign and hand to a gate.
#![expect(missing_docs, reason = "docs/cases.md describes the fields")]

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use laas_evidence::{
    Digest, Envelope, EnvelopeError, Independence, Name, PublicKey, SecretKey, canonical_json,
};
use laas_policy::VerifierVerdict;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rules::{Rung, SourceKind};
use super::{ActionKeys, Amount, Facts, Period, Scalar, Terms};

const PAYLOAD_TYPE: &str = "application/vnd.laas.record.v1+json";
/// A signer's clock may be this far ahead of the gate's.
const CLOCK_SKEW: Period = Period::minutes(5);

/// A record and the time for which it holds: `issued <= now < expires`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Statement {
    #[schemars(with = "String")]
    pub issued: Timestamp,
    #[schemars(with = "String")]
    pub expires: Timestamp,
    pub record: Record,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Record {
    /// A null says that the fact is no longer known.
    Facts(BTreeMap<String, Option<Scalar>>),
    Evidence(Evidence),
    Verdict(Verdict),
    Approval(Approval),
    StandingEnvelope(StandingEnvelope),
    Exception(Exception),
    Promotion(Promotion),
    /// Ends a record early, or withdraws a failure.
    Revocation {
        target: Digest,
        reason: String,
    },
    /// Says what came of an effect that was left unknown, or turned out to be harmful.
    Reconciliation(Effect),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Evidence {
    pub kind: SourceKind,
    pub source: Name,
    pub subject: Subject,
    pub policy_digest: Digest,
    pub properties: BTreeSet<Name>,
    pub result: TestResult,
    pub independence: Independence,
    /// The facts under which it was gathered.
    pub deps: Facts,
    pub payload_digest: Digest,
    /// How the command that wrote a test report ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Subject {
    #[serde(rename = "type")]
    pub kind: Name,
    #[serde(rename = "ref")]
    pub reference: Name,
    pub digest: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TestResult {
    Pass,
    Fail,
    Error,
    Indeterminate,
}

impl TestResult {
    pub(crate) fn is_failure(self) -> bool {
        matches!(self, Self::Fail | Self::Error)
    }
}

/// What one version of a verifier said of one action.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Verdict {
    pub action: Digest,
    pub verifier: Name,
    pub version: semver::Version,
    /// What the verifier was when it said so.
    pub fingerprint: Digest,
    pub verdict: VerifierVerdict,
    /// For a stack, each member's own.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub members: BTreeMap<Name, VerifierVerdict>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terms: Option<Terms>,
}

impl Verdict {
    /// Whether it leaves the decision to a person, and no member refused.
    pub fn abstains(&self) -> bool {
        let is_open = |said: &VerifierVerdict| {
            matches!(said, VerifierVerdict::Pass | VerifierVerdict::Abstain)
        };
        !self.passes() && self.members.values().chain([&self.verdict]).all(is_open)
    }

    pub fn passes(&self) -> bool {
        self.members.values().chain([&self.verdict]).all(|said| *said == VerifierVerdict::Pass)
    }
}

/// A person's answer to one review.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Approval {
    pub action: Digest,
    pub context: Digest,
    pub approved: bool,
    pub tool: Name,
    /// Without a list it is for those of its context, which need not then be kept for ever.
    pub resources: Option<Vec<String>>,
    pub reason: Option<String>,
}

/// A person's advance approval of a bounded class of actions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StandingEnvelope {
    pub actor: Name,
    pub tool: Name,
    pub resources: Option<Vec<String>>,
    pub max_uses: u32,
    pub max_amount: Option<Amount>,
    pub max_total: Option<Amount>,
    pub reason: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terms: Option<Terms>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exception {
    pub kind: ExceptionKind,
    pub case: Name,
    /// A claim or a risk.
    pub target: Name,
    /// With one it is for that task's action alone.
    pub task: Option<String>,
    /// The digest of the claim's subject, if it has one.
    pub subject: Option<String>,
    pub policy_digest: Digest,
    /// The evidence that a concession accepts.
    pub failure: Option<Digest>,
    pub rationale: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_uses: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terms: Option<Terms>,
}

impl Exception {
    /// How many actions an exception for no particular task covers, unless it says.
    pub const DEFAULT_USES: u32 = 100;

    /// How many actions it covers.
    pub fn uses(&self) -> u32 {
        self.max_uses.unwrap_or(if self.task.is_some() { 1 } else { Self::DEFAULT_USES })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ExceptionKind {
    /// Suspends one mandatory claim.
    Waiver,
    /// Accepts one named failure.
    Concession,
    /// Moves a claim's due date to its own expiry. It covers no failure.
    Dispensation,
    /// Closes one risk.
    ResidualRiskAcceptance,
    /// Notes that work is put off. It covers nothing.
    Defer,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Promotion {
    pub case: Name,
    /// An edited case is a new argument, and needs a new promotion.
    pub case_digest: Digest,
    pub rung: Rung,
    pub rationale: String,
    pub evidence: BTreeSet<Digest>,
    pub pins: Facts,
}

/// What came of a dispatched action.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Effect {
    /// The id of the receipt that dispatched it.
    pub receipt: String,
    pub outcome: EffectOutcome,
    /// The digest of the action that was executed. A success must give it.
    pub observed: Option<Digest>,
    #[serde(default)]
    pub harmful: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum EffectOutcome {
    Succeeded,
    Failed,
    Unknown,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RecordError {
    #[error("the record is unsound: {0}")]
    Envelope(#[from] EnvelopeError),
    #[error("the record cannot be read: {0}")]
    Shape(String),
    #[error("the record was issued in the future; check the signer's clock")]
    Future,
}

impl Statement {
    /// A record that holds from `now` for a period.
    pub fn new(record: Record, now: Timestamp, valid_for: Period) -> Self {
        Self { issued: now, expires: valid_for.after(now), record }
    }

    pub fn seal(&self, key: &SecretKey) -> Result<Envelope, laas_evidence::KeyError> {
        Envelope::seal(PAYLOAD_TYPE, &canonical_json(self), key)
    }
}

/// A statement whose signature has been checked. Whether its signer counts is asked at each use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Signed {
    /// The digest of the signer and the payload.
    pub id: Digest,
    pub signer: PublicKey,
    pub statement: Statement,
    /// What the gate established when it took the record in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub intake: Option<Intake>,
}

impl Signed {
    pub fn open(envelope: &Envelope, now: Timestamp) -> Result<Self, RecordError> {
        let (payload, signer) = envelope.open(PAYLOAD_TYPE)?;
        let unreadable = |cause: &dyn ToString| RecordError::Shape(cause.to_string());
        let text = str::from_utf8(&payload).map_err(|cause| unreadable(&cause))?;
        laas_policy::check_strict_json(text).map_err(|cause| unreadable(&cause))?;
        let json = &mut serde_json::Deserializer::from_str(text);
        let mut statement: Statement =
            serde_path_to_error::deserialize(json).map_err(|cause| unreadable(&cause))?;
        if statement.issued > CLOCK_SKEW.after(now) {
            return Err(RecordError::Future);
        }
        // Otherwise a fresh fact from a fast clock would be no fact at all for a moment.
        statement.issued = statement.issued.min(now);
        Ok(Self { id: Digest::of(format!("{signer} {text}")), signer, statement, intake: None })
    }
}

/// What the gate established about a record when it arrived.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Intake {
    /// How many events the registry had.
    pub registry_size: u64,
    /// Whether its signer could say this.
    pub authentic: bool,
    /// The facts in it that its signer may not state, which count for nothing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
    /// What an envelope or an exception is bound to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terms: Option<Terms>,
    /// What the action of an answered review does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<ActionKeys>,
    /// The keys of that action's parts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Digest>,
    /// That action's values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gist: Option<super::Gist>,
}
