//! Respelling changes nothing: when two calls are the same action.

use std::collections::{BTreeSet, HashSet};

use laas_evidence::{Digest, Name};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Rules;
use super::rules::{Tool, moved_by, values_at};

/// Canonical JSON gives larger whole numbers the digest of their neighbours.
const MAX_EXACT_INTEGER: f64 = ((1_u64 << 53) - 1) as f64;
const MAX_DEPTH: usize = 32;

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
    pointers: BTreeSet<String>,
    /// The pointers of the amount and its legs. What the legs move then stands for the amount.
    legs: Option<(String, String)>,
}

impl EffectReading {
    pub fn of(rules: &Rules, actor: &Name, tool: &Name) -> Self {
        let Some(known) = rules.tools.get(tool) else { return Self::default() };
        let pointers = known.deciding_arguments().chain(rules.subject_arguments(actor, tool));
        Self {
            pointers: pointers.cloned().collect(),
            legs: known.amount.clone().zip(known.legs.clone()),
        }
    }

    /// See [`ActionKeys::effect`]. The order of a list does not count.
    pub fn key(&self, actor: &Name, tool: &Name, arguments: &Value) -> Digest {
        let part = |pointer: &String| {
            let legs = self.legs.as_ref().filter(|(amount, _)| amount == pointer);
            if let Some(moved) = legs.and_then(|(_, legs)| moved_by(arguments, legs)) {
                return Digest::of(moved.0.to_be_bytes());
            }
            let found = values_at(arguments, pointer).unwrap_or_default();
            let items = found.into_iter().flat_map(|value| {
                value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
            });
            let mut items: Vec<_> = items.filter_map(meaning).map(|item| item.bytes()).collect();
            items.sort_unstable();
            items.dedup();
            Digest::of(items.concat())
        };
        let parts = self.pointers.iter().flat_map(|pointer| [Digest::of(pointer), part(pointer)]);
        key(actor, tool, parts)
    }
}

impl Tool {
    /// The pointers that decide what a call does.
    pub(crate) fn deciding_arguments(&self) -> impl Iterator<Item = &String> {
        let raised = self.raise.iter().map(|raise| &raise.argument);
        let named = self.amount.iter().chain(self.currency_pointer());
        named.chain(self.resources.iter().flatten()).chain(raised).chain(self.attributes.values())
    }
}

fn key(actor: &Name, tool: &Name, parts: impl IntoIterator<Item = Digest>) -> Digest {
    let mut bytes = format!("{actor}\n{tool}\n").into_bytes();
    bytes.extend(parts.into_iter().flat_map(|part| part.bytes()));
    Digest::of(bytes)
}

/// The digest of a value without its spelling, or none if it is empty.
fn meaning(value: &Value) -> Option<Digest> {
    let joined = |tag: u8, parts: Vec<[u8; 32]>| {
        (!parts.is_empty()).then(|| Digest::of([&[tag], parts.concat().as_slice()].concat()))
    };
    match value {
        Value::Null => None,
        Value::String(text) => plain(text),
        Value::Bool(_) | Value::Number(_) => plain(&value.to_string()),
        Value::Array(items) => {
            let items: Vec<_> = items.iter().filter_map(meaning).map(|item| item.bytes()).collect();
            match items.as_slice() {
                [only] => Some((*only).into()),
                _ => joined(0xfe, items),
            }
        }
        Value::Object(fields) => {
            let field = |(name, value): (&String, &Value)| {
                Some([Digest::of(folded(name)).bytes(), meaning(value)?.bytes()])
            };
            let mut fields: Vec<_> = fields.iter().filter_map(field).collect();
            fields.sort_unstable();
            joined(0xff, fields.concat())
        }
    }
}

/// Text without its letter case and outer spaces, or a decimal without its idle zeros.
fn plain(text: &str) -> Option<Digest> {
    let text = text.trim();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    if whole.is_empty() || !whole.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit()) {
        return (!text.is_empty()).then(|| Digest::of(folded(text)));
    }
    let sign = if text.starts_with('-') { "-" } else { "" };
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    Some(Digest::of(format!("{sign}0{whole}.{fraction}")))
}

/// Through upper case, so that a long s or a Kelvin sign folds as Go's decoder folds it.
fn folded(text: &str) -> String {
    text.to_uppercase().to_lowercase()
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
            let names: HashSet<_> = fields.keys().map(|name| folded(name)).collect();
            let twins =
                (names.len() < fields.len()).then_some("two arguments differ only in letter case");
            twins.or_else(|| fields.values().find_map(inner))
        }
        _ => None,
    }
}
