//! What each tool does to the world, and what each actor may use.

use jiff::Timestamp;
use laas_evidence::Name;
use laas_policy::{Bundle, Tier};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::listed;
use crate::live::{Amount, Period};

/// Resources are kept in receipts, so there is a limit to one action's.
const MAX_RESOURCE_BYTES: usize = 16 << 10;

/// A tool. Its arguments are named by JSON Pointers, such as `/amount`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tool {
    /// It changes nothing outside the agent.
    pub read_only: bool,
    pub reversibility: Option<String>,
    pub scope: Option<String>,
    pub consequence: Option<String>,
    pub raise: Vec<Raise>,
    pub claim_class: Option<Name>,
    /// An exact `id@version` to use in place of the registry's choice.
    pub verifier: Option<String>,
    /// The window that it adds to.
    pub effect_class: Option<Name>,
    pub amount: Option<String>,
    /// An empty list says that it touches none, where leaving it out might be a slip.
    pub resources: Option<Vec<String>>,
    /// Arguments that the trace keeps as they are. The rest are tokenized.
    pub keep: Vec<String>,
    pub rollback: Option<Rollback>,
    pub vendor: Option<Vendor>,
}

/// A worse surface, for some values of one argument.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Raise {
    pub argument: String,
    pub at_least: Option<Amount>,
    /// Applies unless the value is listed. A list of bad values would be too easy to step around.
    pub unless_in: Option<Vec<String>>,
    pub reversibility: Option<String>,
    pub scope: Option<String>,
    pub consequence: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rollback {
    pub plan: Name,
    #[schemars(with = "Option<String>")]
    pub rehearsed_at: Option<Timestamp>,
    /// How long a rehearsal stays current. The default is 90 days.
    pub rehearsal_lasts: Option<Period>,
    /// CT2 needs a bound even where a rehearsal takes the place of a verifier.
    pub residual_error_bound: Option<f64>,
    /// Where that bound comes from.
    pub evidence: Option<Name>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Vendor {
    pub attribution: Option<Name>,
    #[serde(default)]
    pub scope_limited: bool,
}

/// An actor's operating envelope. Outside it the gate abstains.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Envelope {
    pub tools: Vec<Name>,
    pub max_ct: Tier,
    /// Values of the lattice's `scope` axis.
    pub scopes: Option<Vec<String>>,
    pub resources: Option<Vec<String>>,
    /// Its input counts as trusted unless a request says otherwise.
    #[serde(default)]
    pub trusted_input: bool,
}

/// How the effects of one class add up, for one principal and session.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Window {
    pub period: Period,
    pub thresholds: Vec<Threshold>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Threshold {
    pub total: Amount,
    pub ct: Tier,
}

impl Window {
    /// The action that reaches a threshold already takes its tier.
    pub(crate) fn tier(&self, total: Amount) -> Tier {
        let reached = self.thresholds.iter().filter(|threshold| total >= threshold.total);
        reached.map(|threshold| threshold.ct).max().unwrap_or(Tier::CT0)
    }
}

impl Rollback {
    pub(crate) fn is_rehearsed(&self, now: Timestamp) -> bool {
        let lasts = self.rehearsal_lasts.unwrap_or(Period::days(90));
        self.rehearsed_at.is_some_and(|at| (at..lasts.after(at)).contains(&now))
    }
}

impl Raise {
    pub(super) fn axes(&self) -> [&Option<String>; 3] {
        [&self.reversibility, &self.scope, &self.consequence]
    }

    /// `None` when the argument is missing or unreadable.
    fn applies(&self, arguments: &Value) -> Option<bool> {
        let value = arguments.pointer(&self.argument)?;
        match (&self.at_least, &self.unless_in) {
            (Some(least), _) => Some(Amount::read(value)? >= *least),
            (None, safe) => {
                let safe = safe.as_ref()?;
                Some(!names_in(value)?.iter().all(|name| listed(safe, name)))
            }
        }
    }
}

impl Tool {
    pub(crate) fn axes(&self) -> [&Option<String>; 3] {
        [&self.reversibility, &self.scope, &self.consequence]
    }

    /// The worst value on each axis, or none on any if an argument that it turns on is unreadable.
    pub(crate) fn surface(&self, arguments: &Value, bundle: &Bundle) -> [Option<String>; 3] {
        let mut axes = self.axes().map(Option::clone);
        for raise in &self.raise {
            let Some(applies) = raise.applies(arguments) else { return Default::default() };
            let raised = axes.iter_mut().zip(raise.axes()).zip(bundle.axes()).filter(|_| applies);
            for ((axis, to), ranks) in raised.filter(|((_, to), _)| to.is_some()) {
                let rank = |value: &Option<String>| {
                    let rank = value.as_ref().and_then(|value| ranks.get(value));
                    rank.copied().unwrap_or(bundle.undetermined_tier())
                };
                if rank(to) >= rank(axis) {
                    axis.clone_from(to);
                }
            }
        }
        axes
    }

    pub(crate) fn names_resources(&self) -> bool {
        self.resources.as_ref().is_some_and(|pointers| !pointers.is_empty())
    }

    /// What an action touches, unless an argument that says so is unreadable.
    pub(crate) fn resources_in(&self, arguments: &Value) -> Option<Vec<String>> {
        let named =
            self.resources.iter().flatten().map(|pointer| names_in(arguments.pointer(pointer)?));
        let names = named.collect::<Option<Vec<_>>>()?.concat();
        (names.iter().map(|name| name.len() + 1).sum::<usize>() <= MAX_RESOURCE_BYTES)
            .then_some(names)
    }
}

/// One name or a list of them. An empty list often means "all", so it names nothing known.
fn names_in(value: &Value) -> Option<Vec<String>> {
    let name = |value: &Value| match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    };
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    values.iter().map(name).collect::<Option<Vec<_>>>().filter(|names| !names.is_empty())
}
