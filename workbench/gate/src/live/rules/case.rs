//! An assurance case: why an actor may act by itself, and what would undo that.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use laas_evidence::{Independence, Name};
use laas_policy::Tier;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Review, shaped, toml_as_json};
use crate::GateError;
use crate::live::{Edition, Facts, Period, Scalar};

/// How much an actor may do by itself.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Rung {
    Disabled,
    /// It may propose, and nothing executes.
    Advisory,
    /// Each action needs an approval.
    Supervised,
    Autonomous,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub id: Name,
    /// What it argues, in a sentence.
    pub argues: Option<String>,
    pub actor: Name,
    pub tools: Vec<Name>,
    pub resources: Option<Vec<String>>,
    /// The approver who alone may promote it.
    pub owner: Name,
    /// The most that it can be promoted to.
    pub rung: Rung,
    #[schemars(with = "String")]
    pub expires: Timestamp,
    pub claims: Vec<Claim>,
    /// What the first promotion pins, unless it says otherwise.
    #[serde(default)]
    pub pins: Facts,
    /// Open risks, by id. Each stops every action until it is accepted.
    #[serde(default)]
    pub risks: BTreeMap<Name, String>,
    /// What may produce the actor's proposals. Without a list, anything may.
    pub components: Option<Vec<Name>>,
    pub error_budget: Option<ErrorBudget>,
    pub retry_budget: Option<u32>,
    pub review: Option<Review>,
    /// The group of approvers who may grant exceptions. Without one, only the owner may.
    pub exceptions_by: Option<Name>,
    pub min_confidence: Option<f64>,
}

/// How many harmful effects, or refusals, are tolerated in a period.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ErrorBudget {
    pub allowed: std::num::NonZeroU32,
    pub window: Period,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Claim {
    pub id: Name,
    /// What it claims, in a sentence.
    pub says: Option<String>,
    pub subject: Option<ClaimSubject>,
    #[serde(default)]
    pub properties: BTreeSet<Name>,
    pub independence_floor: Option<Independence>,
    pub max_age: Option<Period>,
    pub qualified: Option<Qualified>,
    #[serde(default)]
    pub defeaters: Vec<Defeater>,
    #[serde(default)]
    pub waivable: bool,
    #[schemars(with = "Option<String>")]
    pub due: Option<Timestamp>,
    /// The rung that is left without it. A claim with none is mandatory.
    pub fallback: Option<Rung>,
    pub rationale: Option<String>,
}

/// What a claim is about. `{component}` stands for the component that proposed the action.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClaimSubject {
    #[serde(rename = "type")]
    pub kind: Name,
    #[serde(rename = "ref")]
    pub reference: String,
    /// The fact that gives its current digest.
    pub fact: String,
    /// The argument that names the thing acted on. It must be that digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub argument: Option<String>,
}

/// A qualification in the registry, for the case's actor, that a claim rests on.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Qualified {
    /// An exact `id@version`.
    pub verifier: String,
    pub claim_class: Name,
    pub ct: Tier,
}

/// A condition under which a claim does not hold. With no `value` the fact's pin is meant.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Defeater {
    pub fact: String,
    pub op: Op,
    pub value: Option<Scalar>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Op {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl Case {
    /// The fact that the gate derives from the error budget.
    pub const BUDGET_FACT: &str = "budget_remaining";
    pub(crate) const COMPONENT: &str = "{component}";

    /// Reads and checks a case file.
    pub fn from_toml(text: &str) -> Result<Self, GateError> {
        let case: Self = shaped(toml_as_json(text)?)?;
        case.check().map(|()| case)
    }

    /// Whether a defeater compares this fact with a number.
    pub fn measures(&self, fact: &str) -> bool {
        let mut defeaters = self.claims.iter().flat_map(|claim| &claim.defeaters);
        defeaters
            .any(|it| it.fact == fact && matches!(it.limit(&self.pins), Some(Scalar::Number(_))))
    }

    pub fn claim(&self, id: &str) -> Option<&Claim> {
        self.claims.iter().find(|claim| claim.id.as_str() == id)
    }
}

impl ClaimSubject {
    /// Whether this is the subject with that ref, for some component.
    pub fn names(&self, reference: &Name) -> bool {
        fits(&self.reference, reference.as_str())
    }

    pub(crate) fn reads(&self, fact: &str) -> bool {
        fits(&self.fact, fact)
    }
}

fn fits(pattern: &str, text: &str) -> bool {
    match pattern.split_once(Case::COMPONENT) {
        Some((start, end)) => text.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == text,
    }
}

impl Claim {
    pub(crate) fn is_due(&self, now: Timestamp) -> bool {
        self.due.is_none_or(|due| due <= now)
    }
}

impl Defeater {
    pub(crate) fn limit<'a>(&'a self, pins: &'a Facts) -> Option<&'a Scalar> {
        self.value.as_ref().or_else(|| pins.get(&self.fact))
    }

    /// `None` when the fact is missing or cannot be compared.
    pub(crate) fn holds(
        &self,
        fact: Option<&Scalar>,
        pins: &Facts,
        edition: Edition,
    ) -> Option<bool> {
        let (fact, limit) = (fact?, self.limit(pins)?);
        match (fact, limit) {
            _ if edition == Edition::First => {}
            (Scalar::Text(text), _) if text.trim().is_empty() => return None,
            // A number that is sent as text supports nothing, and can still defeat.
            (Scalar::Text(text), Scalar::Number(_)) => {
                let number = Scalar::Number(text.trim().parse().ok()?);
                return self.holds(Some(&number), pins, edition).filter(|holds| *holds);
            }
            _ => {}
        }
        match self.op {
            // Any spelling of a bad value is bad, where only one of a good value is good.
            Op::Eq if edition == Edition::Current => {
                fact.same(limit).map(|_| !fact.differs_from(limit))
            }
            Op::Eq => fact.same(limit),
            Op::Ne => fact.same(limit).map(|same| !same),
            Op::Lt => fact.order(limit).map(Ordering::is_lt),
            Op::Le => fact.order(limit).map(Ordering::is_le),
            Op::Gt => fact.order(limit).map(Ordering::is_gt),
            Op::Ge => fact.order(limit).map(Ordering::is_ge),
        }
    }
}
