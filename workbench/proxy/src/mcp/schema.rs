//! What a tool's schema says of the types of its arguments.

use serde_json::{Map, Value};

/// How many references and branches are followed for one argument, since they can make a circle.
const MOST_STEPS: u32 = 256;

/// A tool's `inputSchema`.
pub(super) struct Schema<'a>(pub &'a Value);

impl Schema<'_> {
    /// Whether a call has the required arguments, each of a type that is allowed.
    pub fn fits(&self, arguments: &Map<String, Value>) -> bool {
        let required = self.0.get("required").and_then(Value::as_array).into_iter().flatten();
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
        Some(self.allows(self.0.get("properties")?.get(name)?, value, &mut { MOST_STEPS }))
    }

    fn allows(&self, schema: &Value, value: &Value, steps: &mut u32) -> bool {
        let Some(left) = steps.checked_sub(1) else { return false };
        *steps = left;
        let branches = |key| schema.get(key).and_then(Value::as_array);
        let referred =
            schema.get("$ref").and_then(|it| self.0.pointer(it.as_str()?.strip_prefix('#')?));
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
