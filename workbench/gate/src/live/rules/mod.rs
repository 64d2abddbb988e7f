//! What a validator signs for a live gate. A misspelt key is an error, never a default.
#![expect(missing_docs, reason = "docs/gate-rules.md and docs/cases.md describe the keys")]

mod case;
mod catalogue;
mod check;
mod idle;
mod pattern;

use std::collections::{BTreeMap, BTreeSet};

pub use case::{Case, Claim, ClaimSubject, Defeater, ErrorBudget, Op, Qualified, Rung};
pub use catalogue::{
    Any, Arguments, OperatingEnvelope, Raise, Rollback, Threshold, Tool, Vendor, Window,
};
pub(crate) use catalogue::{moved_in, short_text, values_at};
use laas_evidence::Name;
use laas_policy::Tier;
pub use pattern::never_matches;
pub(crate) use pattern::{listed, listed_by_prefix};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Amount, Period};
use crate::GateError;

pub const SCHEMA: &str = "laas.rules/v1";

/// The tool catalogue, the actors' envelopes, the sources of evidence and the assurance cases.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    pub schema: String,
    pub tools: BTreeMap<Name, Tool>,
    pub actors: BTreeMap<Name, OperatingEnvelope>,
    pub windows: BTreeMap<Name, Window>,
    /// The version of the requirements that evidence is gathered against.
    pub baseline: Option<String>,
    pub sources: BTreeMap<Name, Source>,
    pub cases: Vec<Case>,
    /// How long a task stays open.
    pub deadline: Period,
    /// How long a receipt can be committed.
    pub receipt_ttl: Period,
    /// How long the outcome of an effect can be reported without a signature.
    pub effect_deadline: Period,
    /// For actions that no case covers.
    pub retry_budget: u32,
    /// For actions that no case covers.
    pub review: Review,
    /// How long payloads are kept at CT0 to CT4.
    pub retention: [Period; 5],
    /// What one unit of each currency counts as, in the unit that limits are written in.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub currencies: BTreeMap<String, Amount>,
    /// For each observer, the patterns of the facts that belong to it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub observers: BTreeMap<Name, Vec<String>>,
    /// How many calls sampled verifiers may refuse, for one principal and claim class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal_budget: Option<ErrorBudget>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            schema: SCHEMA.to_owned(),
            tools: BTreeMap::new(),
            actors: BTreeMap::new(),
            windows: BTreeMap::new(),
            baseline: None,
            sources: BTreeMap::new(),
            cases: Vec::new(),
            deadline: Period::days(1),
            receipt_ttl: Period::minutes(5),
            effect_deadline: Period::minutes(15),
            retry_budget: 3,
            review: Review::default(),
            retention: [30, 90, 365, 1096, 2557].map(Period::days),
            currencies: BTreeMap::new(),
            observers: BTreeMap::new(),
            refusal_budget: None,
        }
    }
}

/// Who approves, how long a review stays open, and how many may be open at once.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Review {
    /// A group of approvers. Without one, any approver will do.
    pub role: Option<Name>,
    pub ttl: Period,
    pub capacity: u64,
}

impl Default for Review {
    fn default() -> Self {
        Self { role: None, ttl: Period::minutes(8 * 60), capacity: 100 }
    }
}

/// A producer of evidence, and what it is in a position to know.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    pub kind: SourceKind,
    /// The names of its keys in the registry, so that replacing a key changes no policy.
    pub keys: BTreeSet<Name>,
    pub may_establish: BTreeSet<Name>,
    #[serde(default)]
    pub required_deps: BTreeSet<String>,
    /// For in-toto statements: provenance is no test result.
    #[serde(default)]
    pub predicate_types: BTreeSet<String>,
    /// For in-toto statements: public keys in PEM form, one of which must have signed the envelope.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub signers: BTreeSet<String>,
}

/// The form that outside evidence comes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SourceKind {
    /// JUnit XML.
    TestRun,
    /// An in-toto statement, such as SLSA provenance.
    InToto,
    /// A CycloneDX bill of materials for a model.
    MlBom,
    /// A person's review.
    Review,
}

impl Rules {
    /// Reads a rules file. `case` reads each file that its `cases` list names.
    pub fn from_toml<E: From<GateError>>(
        text: &str,
        mut case: impl FnMut(&str) -> Result<Case, E>,
    ) -> Result<Self, E> {
        let mut value = toml_as_json(text)?;
        let files = value.as_object_mut().and_then(|keys| keys.shift_remove("cases"));
        let files: Vec<String> = serde_json::from_value(files.unwrap_or(Value::Array(Vec::new())))
            .map_err(|_| GateError::Rules("`cases` is a list of file names".to_owned()))?;
        let rules: Self = shaped(value)?;
        Ok(Self { cases: files.iter().map(|file| case(file)).collect::<Result<_, _>>()?, ..rules })
    }

    /// Every claim of every case.
    pub fn claims(&self) -> impl Iterator<Item = &Claim> {
        self.cases.iter().flat_map(|case| &case.claims)
    }

    /// The case that covers an actor's use of a tool.
    pub fn case_for(&self, actor: &Name, tool: &Name) -> Option<&Case> {
        self.cases.iter().find(|case| case.actor == *actor && case.tools.contains(tool))
    }

    /// Each actor with each of its tools.
    pub(crate) fn uses(&self) -> impl Iterator<Item = (&Name, &Name)> {
        self.actors.iter().flat_map(|(actor, own)| own.tools.iter().map(move |tool| (actor, tool)))
    }

    /// The pointers of the arguments that the claims of a tool's case are about.
    pub(crate) fn subject_arguments(
        &self,
        actor: &Name,
        tool: &Name,
    ) -> impl Iterator<Item = &String> {
        let claims = self.case_for(actor, tool).into_iter().flat_map(|case| &case.claims);
        claims.filter_map(|claim| claim.subject.as_ref()?.argument.as_ref())
    }

    pub fn case(&self, id: &str) -> Option<&Case> {
        self.cases.iter().find(|case| case.id.as_str() == id)
    }

    /// Who reviews an action under this case, or under none.
    pub fn review_for<'a>(&'a self, case: Option<&'a Case>) -> &'a Review {
        case.and_then(|case| case.review.as_ref()).unwrap_or(&self.review)
    }

    /// The default is five refusals a day.
    pub fn refusal_budget(&self) -> ErrorBudget {
        let five = std::num::NonZeroU32::MIN.saturating_add(4);
        self.refusal_budget.unwrap_or(ErrorBudget { allowed: five, window: Period::days(1) })
    }

    /// The observers that the rules name for a fact.
    pub(crate) fn observers_of(&self, fact: &str) -> Vec<&str> {
        let named = self.observers.iter().filter(|(_, patterns)| listed(patterns, fact));
        named.map(|(observer, _)| observer.as_str()).collect()
    }

    pub fn retention_at(&self, tier: Tier) -> Period {
        let [.., longest] = self.retention;
        self.retention.get(usize::from(tier.number())).copied().unwrap_or(longest)
    }
}

pub(crate) fn shaped<T: DeserializeOwned>(value: Value) -> Result<T, GateError> {
    serde_path_to_error::deserialize(value).map_err(|cause| GateError::Rules(cause.to_string()))
}

/// Rules are signed as JSON, which has no dates. A bare date is the start of that day in UTC.
fn toml_as_json(text: &str) -> Result<Value, GateError> {
    fn convert(value: toml::Value) -> Value {
        match value {
            toml::Value::Datetime(at) if at.time.is_none() => format!("{at}T00:00:00Z").into(),
            toml::Value::Datetime(at) => at.to_string().into(),
            toml::Value::Array(items) => items.into_iter().map(convert).collect(),
            toml::Value::Table(keys) => keys.into_iter().map(|(k, v)| (k, convert(v))).collect(),
            // As text it is refused, where null would read as a limit that was left out.
            toml::Value::Float(number) if !number.is_finite() => number.to_string().into(),
            toml::Value::Float(number) => number.into(),
            toml::Value::Integer(number) => number.into(),
            toml::Value::Boolean(value) => value.into(),
            toml::Value::String(text) => text.into(),
        }
    }
    let table = text.parse::<toml::Table>().map_err(|cause| {
        let before = cause.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        GateError::Rules(format!("line {}: {}", before.split('\n').count(), cause.message()))
    })?;
    Ok(convert(table.into()))
}
