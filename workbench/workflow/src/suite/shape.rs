//! Whether an input has the form that a verifier is used to.
//!
//! A table or a mapping can turn an object into text, rename a field or lose one. A verifier would
//! reject such a case for its form, and so never be tested on what really escaped.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

/// The fields that lead to a value. Every item of a list has the same place.
type Place<'a> = Vec<Option<&'a str>>;

/// Each place in some inputs, with the kinds of value found there, and how many.
#[derive(Default)]
pub(super) struct Shape<'a>(BTreeMap<Place<'a>, (BTreeSet<&'static str>, u64)>);

const ENCODED: &str = "bracketed text";

fn name(place: &[Option<&str>]) -> String {
    place.iter().fold("input".to_owned(), |name, step| name + "/" + step.unwrap_or("*"))
}

impl<'a> Shape<'a> {
    pub fn of(inputs: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut shape = Self::default();
        inputs.into_iter().for_each(|input| shape.add(&[], input));
        shape
    }

    fn add(&mut self, place: &[Option<&'a str>], value: &'a Value) {
        let mut below = |step, value| self.add(&[place, &[step]].concat(), value);
        let kind = match value {
            Value::Null => "null",
            Value::Bool(_) => "a boolean",
            Value::Number(_) => "a number",
            Value::String(text) if text.trim_start().starts_with(['[', '{']) => ENCODED,
            Value::String(_) => "text",
            Value::Array(items) => {
                items.iter().for_each(|item| below(None, item));
                "a list"
            }
            Value::Object(fields) => {
                fields.iter().for_each(|(name, field)| below(Some(name), field));
                "an object"
            }
        };
        let (kinds, found) = self.0.entry(place.to_vec()).or_default();
        kinds.insert(kind);
        *found += 1;
    }

    fn count(&self, place: &[Option<&'a str>]) -> u64 {
        self.0.get(place).map_or(0, |(_, found)| *found)
    }

    /// Whether a field is in every object that could have it.
    fn always_has(&self, field: &[Option<&'a str>]) -> bool {
        matches!(field, [around @ .., Some(_)] if self.count(field) == self.count(around))
    }

    /// How an input differs from all of these. In a file that `keeps_types`, a field that is absent,
    /// extra or of another type may be the very fault. One in place of another is not.
    pub fn misfit(&self, input: &'a Value, keeps_types: bool) -> Option<String> {
        let own = Self::of([input]);
        let lacked = self.0.keys().find(|field| self.always_has(field) && !own.always_has(field));
        let mut found =
            own.0.iter().flat_map(|(at, (kinds, _))| kinds.iter().map(move |it| (at, it)));
        let strange = found.find(|(place, kind)| match self.0.get(*place) {
            Some((kinds, _)) if **kind == ENCODED => kinds.is_disjoint(&[ENCODED, "text"].into()),
            Some((kinds, _)) => !kinds.contains(*kind) && (!keeps_types || place.is_empty()),
            None => !keeps_types || lacked.is_some(),
        });
        let strange = strange.map(|(at, kind)| format!("has {kind} as `{}`", name(at)));
        strange.or(lacked.filter(|_| !keeps_types).map(|at| format!("lacks `{}`", name(at))))
    }
}
