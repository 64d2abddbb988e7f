//! Whether an input has the form that a verifier is used to.
//!
//! A table can turn an object into text, a number into text, or an absent field into null. A verifier
//! would reject such a case for its form, and so never be tested on what really escaped.

use std::collections::BTreeSet;

use serde_json::Value;

/// Each place in some inputs, with each kind of value that is found there.
#[derive(Default)]
pub(super) struct Shape(BTreeSet<(String, &'static str)>);

const NULL: &str = "null";

impl Shape {
    pub fn of<'a>(inputs: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut shape = Self::default();
        inputs.into_iter().for_each(|input| shape.add("input".to_owned(), input));
        shape
    }

    fn add(&mut self, place: String, value: &Value) {
        let kind = match value {
            Value::Null => NULL,
            Value::Bool(_) => "a boolean",
            Value::Number(_) => "a number",
            Value::String(_) => "text",
            Value::Array(items) => {
                items.iter().for_each(|item| self.add(format!("{place}/*"), item));
                "a list"
            }
            Value::Object(fields) => {
                fields.iter().for_each(|(name, it)| self.add(format!("{place}/{name}"), it));
                "an object"
            }
        };
        self.0.insert((place, kind));
    }

    /// Where an input has a kind of value that these never have, and which. Inside an input whose
    /// file `keeps_types`, that may be the very fault.
    pub fn misfit(&self, input: &Value, keeps_types: bool) -> Option<(String, &'static str)> {
        let has = |place: &String| {
            self.0.range((place.clone(), "")..).next().is_some_and(|(own, _)| own == place)
        };
        let places = Self::of([input]).0.into_iter();
        let mut checked = places.take(if keeps_types { 1 } else { usize::MAX });
        checked.find(|found| !self.0.contains(found) && (found.1 == NULL || has(&found.0)))
    }
}
