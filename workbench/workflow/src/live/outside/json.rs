//! Looks into JSON, where a value that is absent or of another type reads as empty.

use serde_json::Value;

use super::shown::Refusal;

pub(super) fn parse(text: &str) -> Result<Value, Refusal> {
    let value = laas_policy::parse_strict_json(text);
    value.map_err(|cause| format!("it is not valid JSON: {cause}").into())
}

pub(super) fn text_at<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

pub(super) fn items<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}
