//! The wrappers around what a model says: thinking, code fences and JSON.

use serde_json::{Map, Value};

pub(super) const THINKING: [[&str; 2]; 5] = [
    ["<think>", "</think>"],
    ["<thinking>", "</thinking>"],
    ["<reasoning>", "</reasoning>"],
    ["◁think▷", "◁/think▷"],
    ["[THINK]", "[/THINK]"],
];
pub(super) const FENCE: &str = "```";

/// An object with no repeated key, since a second `verdict` would make it mean two things.
pub(super) fn object(text: &str) -> Option<Map<String, Value>> {
    laas_policy::parse_strict_json(text).ok()
}

/// What follows the one block of thinking. Some chat templates leave out its opening tag.
pub(super) fn after_thinking(reply: &str) -> Result<&str, &'static str> {
    let closed = THINKING.iter().filter_map(|[_, end]| reply.split_once(end));
    let spoken = closed.map(|(_, after)| after).max_by_key(|after| after.len()).unwrap_or(reply);
    match THINKING.as_flattened().iter().any(|tag| spoken.contains(tag)) {
        true => Err("the reply's thinking is not one closed block"),
        false => Ok(spoken),
    }
}

/// The object that a text is, or ends with in its only code fence or on lines of its own, and the
/// text before it.
pub(super) fn closing_object(text: &str) -> Option<(&str, Map<String, Value>)> {
    // Models put line breaks inside strings. As spaces they are valid there and everywhere else.
    let lenient = |json: &str| object(&json.replace(['\n', '\r', '\t'], " "));
    let text = text.trim();
    Some("").zip(lenient(text)).or_else(|| match *text.split(FENCE).collect::<Vec<_>>() {
        [before, fenced, ""] => {
            Some(before).zip(lenient(fenced.trim_start_matches(char::is_alphabetic)))
        }
        [_] => {
            let (before, object) = text.split_at_checked(text.rfind("\n{")? + 1)?;
            Some(before).zip(lenient(object))
        }
        _ => None,
    })
}
