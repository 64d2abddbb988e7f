//! What each tool does to the world, and what each actor may use.

use std::collections::BTreeMap;

use jiff::Timestamp;
use laas_evidence::{Digest, Name};
use laas_policy::{Bundle, Tier};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::listed;
use crate::live::{Amount, Period, is_default};

/// Resources are kept in receipts, so there is a limit to one action's.
const MAX_RESOURCE_BYTES: usize = 16 << 10;
/// The same for an attribute or a claim's subject.
const MAX_TEXT_BYTES: usize = 200;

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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Arguments>,
    /// A pointer, or the one currency that the tool works in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub currency: Option<String>,
    /// The signed parts of the amount, which may not move more than it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub legs: Option<String>,
    /// Where each column that a qualification's scope names is found.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: BTreeMap<String, String>,
    /// The digest of its description and schemas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub definition: Option<Digest>,
    /// Once it has been called, the actor's input is not trusted.
    #[serde(skip_serializing_if = "is_default")]
    pub untrusted_results: bool,
    /// The actor is told its verifier's reason.
    #[serde(skip_serializing_if = "is_default")]
    pub show_reason: bool,
    /// How long to keep what its verifier judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_inputs: Option<Period>,
}

/// The top-level arguments that a tool takes.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "`arguments` is a list of names, or \"any\"")]
pub enum Arguments {
    Only(Vec<String>),
    Any(Any),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Any {
    Any,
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
pub struct OperatingEnvelope {
    pub tools: Vec<Name>,
    pub max_ct: Tier,
    /// Values of the lattice's `scope` axis.
    pub scopes: Option<Vec<String>>,
    pub resources: Option<Vec<String>>,
    /// Its input counts as trusted unless a request says otherwise.
    #[serde(default)]
    pub trusted_input: bool,
}

/// How the effects of one class add up, for one principal.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Window {
    pub period: Period,
    pub thresholds: Vec<Threshold>,
    /// These apply as well, to each session's own total.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub session_thresholds: Vec<Threshold>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Threshold {
    pub total: Amount,
    pub ct: Tier,
}

impl Window {
    /// The action that reaches a threshold already takes its tier.
    pub(crate) fn tier(&self, [all, session]: [Amount; 2]) -> Tier {
        let reached = self.thresholds.iter().filter(|threshold| all >= threshold.total);
        let own = self.session_thresholds.iter().filter(|threshold| session >= threshold.total);
        reached.chain(own).map(|threshold| threshold.ct).max().unwrap_or(Tier::CT0)
    }

    /// The total that reaches every threshold.
    pub fn full(&self) -> Amount {
        let all = self.thresholds.iter().chain(&self.session_thresholds);
        all.map(|threshold| threshold.total).max().unwrap_or_default()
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

    /// `None` when the argument is missing or unreadable. `amount` is given if that is the
    /// argument, and `rate` is what one of its units counts as, since the limit is not in the
    /// call's own currency.
    fn applies(&self, arguments: &Value, amount: Option<Amount>, rate: Amount) -> Option<bool> {
        match (&self.at_least, &self.unless_in) {
            (Some(least), _) => {
                let read = || {
                    let values = values_at(arguments, &self.argument)?.into_iter();
                    values
                        .map(Amount::read)
                        .try_fold(Amount(0), |sum, one| Some(sum.plus(one?)))?
                        .times(rate)
                };
                Some(amount.or_else(read)? >= *least)
            }
            (None, safe) => {
                let safe = safe.as_ref()?;
                Some(!names_at(arguments, &self.argument)?.iter().all(|name| listed(safe, name)))
            }
        }
    }
}

impl Tool {
    pub(crate) fn axes(&self) -> [&Option<String>; 3] {
        [&self.reversibility, &self.scope, &self.consequence]
    }

    /// The worst value on each axis, or none on any if an argument that it turns on is unreadable.
    pub(crate) fn surface(
        &self,
        arguments: &Value,
        amount: Amount,
        rates: &BTreeMap<String, Amount>,
        bundle: &Bundle,
    ) -> [Option<String>; 3] {
        let mut axes = self.axes().map(Option::clone);
        for raise in &self.raise {
            let amount = (self.amount.as_ref() == Some(&raise.argument)).then_some(amount);

            let of_legs = self.legs.as_ref().is_some_and(|legs| names_alike(legs, &raise.argument));
            let rate = if of_legs { self.rate_in(arguments, rates) } else { Some(Amount::ONE) };
            let Some(applies) = rate.and_then(|rate| raise.applies(arguments, amount, rate)) else {
                return Default::default();
            };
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

    pub(crate) fn currency_pointer(&self) -> Option<&String> {
        self.currency.as_ref().filter(|currency| currency.starts_with('/'))
    }

    /// What a call moves, in the unit of the rules' limits. There is none if its amount or its
    /// legs cannot be read, or its currency is not listed.
    pub(crate) fn amount_in(
        &self,
        arguments: &Value,
        rates: &BTreeMap<String, Amount>,
    ) -> Option<Amount> {
        let Some(pointer) = &self.amount else { return Some(Amount::ONE) };
        let stated = Amount::read(arguments.pointer(pointer)?)?;
        let moved = self.legs.as_ref().map_or(Some(stated), |legs| moved_by(arguments, legs))?;
        stated.max(moved).times(self.rate_in(arguments, rates)?)
    }

    /// The highest rate of a call's currencies.
    fn rate_in(&self, arguments: &Value, rates: &BTreeMap<String, Amount>) -> Option<Amount> {
        let currencies = match (&self.currency, self.currency_pointer()) {
            (None, _) => return Some(Amount::ONE),
            (_, Some(pointer)) => names_at(arguments, pointer)?,
            (Some(fixed), None) => vec![fixed.clone()],
        };
        let rates: Option<Vec<_>> = currencies.iter().map(|code| rates.get(code)).collect();
        rates?.into_iter().max().copied()
    }

    /// Why the tool does not take these arguments. Their own names are the actor's text, which is
    /// not kept.
    pub(crate) fn fault_in(&self, arguments: &Value) -> Option<String> {
        if let Some(Arguments::Only(declared)) = &self.arguments
            && arguments.as_object().is_none_or(|all| all.keys().any(|n| !declared.contains(n)))
        {
            let declared = declared.join(", ");
            return Some(format!("an argument is not one that the tool takes: [{declared}]"));
        }
        let (amount, legs) = (self.amount.as_ref()?, self.legs.as_ref()?);
        let understated = moved_by(arguments, legs)? > Amount::read(arguments.pointer(amount)?)?;
        understated.then(|| format!("`{legs}` move more than `{amount}` says"))
    }

    pub(crate) fn names_resources(&self) -> bool {
        self.resources.as_ref().is_some_and(|pointers| !pointers.is_empty())
    }

    /// What an action touches, unless an argument that says so is unreadable.
    pub(crate) fn resources_in(&self, arguments: &Value) -> Option<Vec<String>> {
        let named = self.resources.iter().flatten().map(|pointer| names_at(arguments, pointer));
        let names = named.collect::<Option<Vec<_>>>()?.concat();
        (names.iter().map(|name| name.len() + 1).sum::<usize>() <= MAX_RESOURCE_BYTES)
            .then_some(names)
    }
}

/// The values that a pointer names. A `*` stands for every item of a list, and each must have one.
pub(crate) fn values_at<'a>(arguments: &'a Value, pointer: &str) -> Option<Vec<&'a Value>> {
    let fan_out =
        pointer.split_once("/*").filter(|(_, rest)| rest.is_empty() || rest.starts_with('/'));
    let Some((list, rest)) = fan_out else { return Some(vec![arguments.pointer(pointer)?]) };
    let items = arguments.pointer(list)?.as_array()?;
    let found: Option<Vec<_>> = items.iter().map(|item| values_at(item, rest)).collect();
    Some(found?.concat()).filter(|found| !found.is_empty())
}

/// Whether a pointer names all of what a pointer with `*` names, or one item of it.
fn names_alike(all: &str, pointer: &str) -> bool {
    let (ours, theirs) = (all.split('/'), pointer.split('/'));
    ours.clone().count() == theirs.clone().count()
        && ours.zip(theirs).all(|(a, b)| a == b || a == "*")
}

fn moved_by(arguments: &Value, legs: &str) -> Option<Amount> {
    moved_in(values_at(arguments, legs)?)
}

/// The larger of what these legs pay in and pay out.
pub(crate) fn moved_in(legs: Vec<&Value>) -> Option<Amount> {
    let (mut credits, mut debits) = (Amount::default(), Amount::default());
    for leg in legs {
        let (negative, size) = Amount::read_signed(leg)?;
        let side = if negative { &mut debits } else { &mut credits };
        *side = side.plus(size);
    }
    Some(credits.max(debits))
}

/// A single value as text, unless it is too long to keep.
pub(crate) fn short_text(value: &Value) -> Option<String> {
    name_in(value).filter(|text| text.len() <= MAX_TEXT_BYTES)
}

fn name_in(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// One name or a list of them. An empty list often means "all", so it names nothing known.
fn names_at(arguments: &Value, pointer: &str) -> Option<Vec<String>> {
    let names = |value: &Value| {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        values.iter().map(name_in).collect::<Option<Vec<_>>>().filter(|names| !names.is_empty())
    };
    let found: Option<Vec<_>> = values_at(arguments, pointer)?.into_iter().map(names).collect();
    Some(found?.concat())
}
