//! What a tool's schema says of the types of its arguments.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

/// How many references and branches are followed for one argument, since they can make a circle.
const MOST_STEPS: u32 = 256;

/// A tool's `inputSchema`.
pub(super) struct Schema<'a>(pub &'a Value);

impl<'a> Schema<'a> {
    fn referred(&self, schema: &Value) -> Option<&'a Value> {
        self.0.pointer(schema.get("$ref")?.as_str()?.strip_prefix('#')?)
    }

    /// The schema, and all that it refers to or is `allOf`.
    fn parts(&self) -> Vec<&'a Value> {
        let (mut parts, mut unread) = (Vec::new(), vec![self.0]);
        while let Some(part) = unread.pop().filter(|_| parts.len() < MOST_STEPS as usize) {
            let all = part.get("allOf").and_then(Value::as_array).into_iter().flatten();
            unread.extend(all.chain(self.referred(part)));
            parts.push(part);
        }
        parts
    }

    /// The arguments that it names.
    pub fn names(&self) -> Vec<&'a str> {
        let named = self.parts().into_iter().filter_map(|it| it.get("properties")?.as_object());
        let mut seen = BTreeSet::new();
        named.flat_map(Map::keys).map(String::as_str).filter(|name| seen.insert(*name)).collect()
    }

    /// Whether a call has the required arguments, each of a type that is allowed.
    pub fn fits(&self, arguments: &Map<String, Value>) -> bool {
        let required =
            self.parts().into_iter().filter_map(|it| it.get("required")?.as_array()).flatten();
        required.filter_map(Value::as_str).all(|name| arguments.contains_key(name))
            && arguments.iter().all(|(name, value)| self.takes(name, value) != Some(false))
    }

    /// An argument that is JSON text where the value itself would do. The official Python server
    /// decodes such text, and so would run something other than what was decided.
    pub fn encoded<'n>(&self, arguments: &'n Map<String, Value>) -> Option<&'n String> {
        let is_encoded = |(name, value): &(&String, &Value)| {
            let decoded = match value.as_str().map(str::trim) {
                Some("null") => Value::Null,
                Some(text) if text.starts_with('[') && text.ends_with(']') => {
                    Value::Array(Vec::new())
                }
                Some(text) if text.starts_with('{') && text.ends_with('}') => Map::new().into(),
                _ => return false,
            };
            self.takes(name, &decoded) == Some(true)
        };
        arguments.iter().find(is_encoded).map(|(name, _)| name)
    }

    /// Nothing for an argument that the schema does not name.
    fn takes(&self, name: &str, value: &Value) -> Option<bool> {
        let parts = self.parts();
        let stated = |key| parts.iter().filter_map(move |part| part.get(key));
        let mut own = Vec::from_iter(stated("properties").filter_map(|all| all.get(name)));
        if own.is_empty() {
            own.extend(stated("additionalProperties").filter(|schema| schema.is_object()));
        }
        (!own.is_empty()).then(|| own.iter().all(|it| self.allows(it, value, &mut { MOST_STEPS })))
    }

    fn allows(&self, schema: &Value, value: &Value, steps: &mut u32) -> bool {
        let Some(left) = steps.checked_sub(1) else { return false };
        *steps = left;
        let branches = |key| schema.get(key).and_then(Value::as_array);
        let referred = self.referred(schema);
        let is_typed = schema.get("type").is_none_or(|stated| match stated {
            Value::Array(types) => types.iter().any(|one| has_type(value, one)),
            one => has_type(value, one),
        });
        let mut allows = |branch| self.allows(branch, value, steps);
        is_typed
            && branches("allOf").into_iter().flatten().chain(referred).all(&mut allows)
            && ["anyOf", "oneOf"]
                .into_iter()
                .filter_map(branches)
                .all(|it| it.iter().any(&mut allows))
    }
}

fn has_type(value: &Value, stated: &Value) -> bool {
    match value {
        Value::Null => stated == "null",
        Value::Bool(_) => stated == "boolean",
        Value::Number(number) => {
            stated == "number"
                || (stated == "integer" && number.as_f64().is_some_and(|n| n.fract() == 0.0))
        }
        Value::String(_) => stated == "string",
        Value::Array(_) => stated == "array",
        Value::Object(_) => stated == "object",
    }
}
