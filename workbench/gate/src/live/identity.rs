//! Respelling changes nothing: when two calls are the same action.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use laas_evidence::{Digest, Name};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::gist::{Gist, Mark, mark};
use super::rules::{Tool, moved_in, short_text, values_at};
use super::spelling::{folded, plain};
use super::{Amount, Rules};

/// Canonical JSON gives larger whole numbers the digest of their neighbours.
const MAX_EXACT_INTEGER: f64 = ((1_u64 << 53) - 1) as f64;
const MAX_DEPTH: usize = 32;
/// The most single things that one call may do. Bad news could not be matched to more.
const MAX_PARTS: usize = 1024;
pub(crate) const TOO_MANY_PARTS: &str =
    "the lists and legs that the rules read make more than 1,024 combinations; split the call";

/// What bad news about an action attaches to. Permission attaches to its exact digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ActionKeys {
    /// The whole call, however it is spelt.
    pub call: Digest,
    /// What it does: its actor, its tool, and the arguments that the rules in force read.
    pub effect: Digest,
}

/// What takes a pass over all of a call's arguments. It needs no rules and no state, so a host
/// can work it out before it takes a lock.
#[derive(Clone, Copy, Debug)]
pub struct Identity {
    /// See [`Request::digest`](super::Request::digest).
    pub digest: Digest,
    /// See [`ActionKeys::call`].
    pub call: Digest,
    pub(crate) ambiguity: Option<&'static str>,
}

impl Identity {
    pub(crate) fn new(digest: Digest, actor: &Name, tool: &Name, arguments: &Value) -> Self {
        let call = key(actor, tool, meaning(arguments));
        Self { digest, call, ambiguity: ambiguity(arguments, 0) }
    }
}

/// How one set of rules tells what a call does.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct EffectReading {
    /// The tool, by the name that it had.
    pub tool: Option<Name>,
    pointers: BTreeSet<String>,
    /// The arguments that it lists, read or not.
    takes: Option<BTreeSet<String>>,
    /// The pointers of the amount and its legs. What the legs move then stands for the amount.
    legs: Option<(String, String)>,
    currency: Option<String>,
}

type Items = Vec<[u8; 32]>;

/// What one call does, under one reading.
pub(crate) struct Effects {
    pub whole: Digest,
    /// The same for each single thing that it does, where it does several: one item of each list,
    /// and one leg or one currency's total. There is none if there are too many.
    pub parts: Option<Vec<Digest>>,
}

/// The digests of the distinct items that a pointer names. Their order does not count.
fn items_at(arguments: &Value, pointer: &str) -> Items {
    items_in(&values_at(arguments, pointer).unwrap_or_default())
}

fn items_in(found: &[&Value]) -> Items {
    let (mut unread, mut items) = (found.to_vec(), Items::new());
    while let Some(value) = unread.pop() {
        match value {
            Value::Array(inner) => unread.extend(inner),
            _ => items.extend(meaning(value).map(|item| item.bytes())),
        }
    }
    items.sort_unstable();
    items.dedup();
    items
}

/// The marks of all values at any depth, unless there are too many. Long text is left out, since this
/// is done under the gate's lock.
fn marks_in(arguments: &Value) -> Option<BTreeSet<Mark>> {
    const LONGEST_TEXT: usize = 256;
    let (mut unread, mut marks) = (vec![arguments], BTreeSet::new());
    for _ in 0..MAX_PARTS {
        match unread.pop() {
            None => return Some(marks),
            Some(Value::Array(items)) => unread.extend(items),
            Some(Value::Object(fields)) => unread.extend(fields.values()),
            Some(Value::String(text)) if text.len() > LONGEST_TEXT => {}
            Some(value) => marks.extend(meaning(value).map(|it| mark(it.bytes()))),
        }
    }
    None
}

impl EffectReading {
    pub fn of(rules: &Rules, actor: &Name, tool: &Name) -> Self {
        let Some(known) = rules.tools.get(tool) else { return Self::default() };
        let pointers = known.deciding_arguments().chain(rules.subject_arguments(actor, tool));
        Self {
            tool: Some(tool.clone()),
            pointers: pointers.cloned().collect(),
            takes: known.listed_arguments().map(|names| names.into_iter().cloned().collect()),
            legs: known.amount.clone().zip(known.legs.clone()),
            currency: known.currency_pointer().cloned(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.pointers.is_empty()
    }

    /// Whether a call has every argument that it reads.
    pub fn fits(&self, arguments: &Value) -> bool {
        self.pointers.iter().all(|pointer| values_at(arguments, pointer).is_some())
    }

    /// See [`Gist::reading`].
    pub fn key(&self, actor: &Name) -> Option<Digest> {
        let Self { tool, pointers, takes, legs, .. } = self;
        Some(key(actor, tool.as_ref()?, [Digest::of_json(&(pointers, takes, legs))]))
    }

    pub fn gist(&self, actor: &Name, arguments: &Value) -> Option<Gist> {
        // Legs move their total and each one's size, as the amount does.
        let legs = self.legs.as_ref().and_then(|(_, legs)| values_at(arguments, legs));
        let sizes = legs.iter().flatten().filter_map(|leg| Some(Amount::read_signed(leg)?.1));
        let moved = sizes.chain(legs.clone().and_then(moved_in)).filter(|size| size.0 > 0);
        let moved = moved.take(MAX_PARTS).filter_map(|size| meaning(&String::from(size).into()));
        let moved = Items::from_iter(moved.map(|it| it.bytes()));
        let read = self.pointers.iter().map(|at| {
            let is_amount = self.legs.as_ref().is_some_and(|(amount, _)| amount == at);
            let items = items_at(arguments, at).into_iter();
            BTreeSet::from_iter(items.chain(moved.iter().copied().filter(|_| is_amount)).map(mark))
        });
        let read = Vec::from_iter(read.filter(|items| !items.is_empty()));
        let all = marks_in(arguments).map(|own| read.iter().fold(own, |all, items| &all | items));
        Some(Gist { reading: self.key(actor)?, tool: self.tool.clone()?, read, all })
    }

    /// Whether it reads something of every argument that a call has.
    pub fn covers(&self, arguments: &Value) -> bool {
        let pointers = self.pointers.iter().chain(self.legs.iter().map(|(_, legs)| legs));
        let is_read = |name: &String| pointers.clone().any(|p| p.split('/').nth(1) == Some(name));
        let mut given = arguments.as_object().into_iter().flatten();
        given.all(|(name, value)| is_read(name) || meaning(value).is_none())
    }

    /// What the legs move in each currency, if they are in several.
    fn by_currency(&self, arguments: &Value) -> Option<Vec<([u8; 32], Amount)>> {
        let legs = values_at(arguments, &self.legs.as_ref()?.1)?;
        let currencies = values_at(arguments, self.currency.as_ref()?)?;
        let mut grouped = BTreeMap::<_, Vec<_>>::new();
        for (currency, leg) in currencies.iter().zip(&legs) {
            grouped.entry(meaning(currency)?.bytes()).or_default().push(*leg);
        }
        let moved = grouped.into_iter().map(|(currency, legs)| Some((currency, moved_in(legs)?)));
        let moved = moved.collect::<Option<Vec<_>>>()?;
        let several = moved.len() > 1 && currencies.len() == legs.len();
        several.then(|| moved.into_iter().filter(|(_, amount)| *amount > Amount(0)).collect())
    }

    /// A call's `values`, with another amount and with `narrowed` in place of some lists.
    fn variant(
        &self,
        values: &[Items],
        moved: Amount,
        narrowed: impl Fn(&String) -> Option<Items>,
    ) -> Vec<Items> {
        let own = self.pointers.iter().zip(values).map(|(pointer, items)| match &self.legs {
            Some((amount, _)) if amount == pointer => {
                vec![Digest::of(moved.0.to_be_bytes()).bytes()]
            }
            _ => narrowed(pointer).unwrap_or_else(|| items.clone()),
        });
        own.collect()
    }

    /// Every amount that a call with legs can be said to move, besides their total: the one that
    /// it states, each currency's, and each leg's. Adding legs then hides none that it had.
    fn amounts(&self, arguments: &Value, values: &[Items]) -> Option<BTreeSet<Vec<Items>>> {
        let mut calls = BTreeSet::new();
        let Some((amount, pointer)) = &self.legs else { return Some(calls) };
        let stated = arguments.pointer(amount).and_then(Amount::read);
        calls.extend(stated.map(|stated| self.variant(values, stated, |_| None)));

        let legs = values_at(arguments, pointer).unwrap_or_default();
        let width = values.iter().map(Vec::len).sum::<usize>();
        // What is read from the same list as the legs belongs to one leg each.
        let list = pointer.split_once("/*").map(|(list, _)| format!("{list}/*"));
        let beside = self.pointers.iter().filter(|p| list.iter().any(|list| p.starts_with(list)));
        let beside: BTreeMap<_, _> = beside
            .filter_map(|p| Some((p, values_at(arguments, p).filter(|v| v.len() == legs.len())?)))
            .collect();
        if legs.len() > MAX_PARTS || width > MAX_PARTS + values.len() {
            return None;
        }
        for (currency, moved) in self.by_currency(arguments).unwrap_or_default() {
            let own = |p: &String| (self.currency.as_ref() == Some(p)).then(|| vec![currency]);
            calls.insert(self.variant(values, moved, own));
        }
        for (place, leg) in legs.iter().enumerate() {
            let size = Amount::read_signed(leg).map(|(_, size)| size).filter(|size| size.0 > 0);
            let own = |p: &String| Some(items_in(beside.get(p)?.get(place..=place)?));
            calls.extend(size.map(|size| self.variant(values, size, own)));
        }
        Some(calls)
    }

    /// See [`ActionKeys::effect`].
    pub fn effects(&self, actor: &Name, tool: &Name, arguments: &Value) -> Effects {
        let mut values = Vec::from_iter(self.pointers.iter().map(|at| items_at(arguments, at)));
        let moved = self.legs.as_ref().and_then(|(_, legs)| moved_in(values_at(arguments, legs)?));
        if let Some(moved) = moved {
            values = self.variant(&values, moved, |_| None);
        }
        let digest = |values: &[Items]| {
            let named = self.pointers.iter().zip(values);
            key(
                actor,
                self.tool.as_ref().unwrap_or(tool),
                named.flat_map(|(at, items)| [Digest::of(at), Digest::of(items.as_flattened())]),
            )
        };
        let whole = digest(&values);
        if self.legs.is_none() && values.iter().all(|items| items.len() <= 1) {
            return Effects { whole, parts: Some(Vec::new()) };
        }
        let parts = self.amounts(arguments, &values).and_then(|mut calls| {
            calls.insert(values.clone());
            let mut singles = BTreeSet::new();
            for single in calls.iter().flat_map(|call| combinations(call)) {
                singles.insert(single);
                if singles.len() > MAX_PARTS {
                    return None;
                }
            }
            singles.remove(&values);
            Some(singles.iter().map(|single| digest(single)).collect())
        });
        Effects { whole, parts }
    }
}

/// Each way to take one item from every list that has any.
fn combinations(lists: &[Items]) -> impl Iterator<Item = Vec<Items>> {
    let count =
        lists.iter().fold(1, |count: usize, items| count.saturating_mul(items.len().max(1)));
    (0..count).map(move |mut number| {
        let pick = |items: &Items| {
            let choices = items.len().max(1);
            let item = items.get(number % choices).copied();
            number /= choices;
            Vec::from_iter(item)
        };
        lists.iter().map(pick).collect()
    })
}

impl Tool {
    /// The pointers that decide what a call does.
    pub(crate) fn deciding_arguments(&self) -> impl Iterator<Item = &String> {
        let raised = self.raise.iter().map(|raise| &raise.argument);
        let named = self.amount.iter().chain(self.currency_pointer());
        named.chain(self.resources.iter().flatten()).chain(raised).chain(self.attributes.values())
    }

    /// Whether a call of it can be refused or have an unknown effect.
    pub(crate) fn may_get_bad_news(&self) -> bool {
        !self.read_only || self.claim_class.is_some()
    }

    /// Whether each attribute is one value. A tool may take a missing one to mean all, and bad
    /// news about one value would not match that.
    pub(crate) fn has_attributes_in(&self, arguments: &Value) -> bool {
        let is_one = |value: &Value| short_text(value).is_some() && meaning(value).is_some();
        self.attributes.values().all(|pointer| arguments.pointer(pointer).is_some_and(is_one))
    }
}

fn key(actor: &Name, tool: &Name, parts: impl IntoIterator<Item = Digest>) -> Digest {
    let mut bytes = Vec::with_capacity(512);
    for name in [actor, tool] {
        bytes.extend(name.as_str().as_bytes());
        bytes.push(b'\n');
    }
    bytes.extend(parts.into_iter().flat_map(|part| part.bytes()));
    Digest::of(bytes)
}

/// The digest of a value without its spelling, or none if it is empty.
fn meaning(value: &Value) -> Option<Digest> {
    let joined = |tag: u8, parts: &[[u8; 32]]| {
        (!parts.is_empty()).then(|| Digest::of([&[tag], parts.as_flattened()].concat()))
    };
    let text = |text: &str| Some(plain(text)).filter(|text| !text.is_empty()).map(Digest::of);
    match value {
        Value::Null => None,
        Value::String(own) => text(own),
        Value::Bool(_) | Value::Number(_) => text(&value.to_string()),
        Value::Array(items) => {
            let mut items =
                Vec::from_iter(items.iter().filter_map(meaning).map(|item| item.bytes()));
            items.sort_unstable();
            match items.as_slice() {
                [only] => Some((*only).into()),
                _ => joined(0xfe, &items),
            }
        }
        Value::Object(fields) => {
            let field = |(name, value): (&String, &Value)| {
                Some([Digest::of(folded(name)).bytes(), meaning(value)?.bytes()])
            };
            let mut fields: Vec<_> = fields.iter().filter_map(field).collect();
            fields.sort_unstable();
            joined(0xff, fields.as_flattened())
        }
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
            let is_folded =
                |name: &String| name.bytes().all(|b| b.is_ascii() && !b.is_ascii_uppercase());
            let distinct = || HashSet::<_>::from_iter(fields.keys().map(|name| folded(name))).len();
            let has_twins = !fields.keys().all(is_folded) && distinct() < fields.len();
            let twins = has_twins.then_some("two arguments differ only in letter case");
            twins.or_else(|| fields.values().find_map(inner))
        }
        _ => None,
    }
}
