//! A prompt with `{{input}}` or `{{input.field}}` where a case goes.
//!
//! It is taken apart once, before any case is seen, so braces in a case are never expanded.

use serde_json::Value;

use crate::RunError;

#[derive(Clone)]
pub(super) struct Template {
    /// Each run of fixed text, and the path within the input that follows it.
    parts: Vec<(String, Vec<String>)>,
    tail: String,
}

impl Template {
    pub fn new(name: &str, text: &str) -> Result<Self, RunError> {
        let fix = "a prompt can use only `{{input}}` and `{{input.field}}`, and must use one";
        let (mut parts, mut fixed, mut rest) = (Vec::new(), String::new(), text);
        while let Some((before, after)) = rest.split_once("{{") {
            fixed.push_str(before);
            let is_name = |inside: &str| {
                inside.trim().chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
            };
            // Other braces, as in an example of JSON, are text.
            let Some((inside, after)) =
                after.split_once("}}").filter(|(inside, _)| is_name(inside))
            else {
                fixed.push('{');
                rest = rest.split_at(before.len() + 1).1;
                continue;
            };
            let mut path = inside.trim().split('.');
            if path.next() != Some("input") {
                return Err(RunError::setting(format!("`{name}` uses `{{{{{inside}}}}}`"), fix));
            }
            parts.push((std::mem::take(&mut fixed), path.map(str::to_owned).collect()));
            rest = after;
        }
        if parts.is_empty() {
            return Err(RunError::setting(format!("`{name}` never shows the case"), fix));
        }
        let tail = fixed + rest;
        let is_slip = |text: &String| text.contains("{input}") || text.contains("{input.");
        if parts.iter().map(|(text, _)| text).chain([&tail]).any(is_slip) {
            let fault = format!("`{name}` has an `{{input…` that would be sent as it is written");
            return Err(RunError::setting(fault, fix));
        }
        Ok(Self { parts, tail })
    }

    /// Text goes in as it is, and anything else as JSON.
    pub fn fill(&self, input: &Value) -> Result<String, String> {
        let mut prompt = String::new();
        for (fixed, path) in &self.parts {
            prompt.push_str(fixed);
            match path.iter().try_fold(input, |value, key| value.get(key)) {
                Some(Value::String(text)) => prompt.push_str(text),
                Some(other) => prompt.push_str(&other.to_string()),
                None => {
                    return Err(format!(
                        "the prompt uses `input.{}`, which this case lacks",
                        path.join(".")
                    ));
                }
            }
        }
        Ok(prompt + &self.tail)
    }
}
