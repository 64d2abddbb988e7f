//! What can still be read of a request that was turned away.
//!
//! An actor can make a body unreadable with half a surrogate pair, a `NaN` or a deep list in its
//! arguments. A JSON parser stops there, so the body is cut into fields first, and each is read alone.

use laas_evidence::Envelope;
use serde_json::{Map, Value};

use crate::api::Proposal;
use crate::proposal::MAX_VERDICTS;

/// The fields of a proposal that bad news is kept by.
const KEPT: [&str; 9] = [
    "tool",
    "arguments",
    "actor",
    "principal",
    "session",
    "input",
    "context",
    "input_trusted",
    "actor_fingerprint",
];

pub(crate) struct Salvaged {
    /// With every field that could be read.
    pub proposal: Proposal,
    /// Whether its tool and arguments are among those.
    pub has_call: bool,
    /// The receipt that it names, if it was a commit.
    pub receipt: Option<String>,
}

/// The texts between the commas of the first list or object.
fn items(text: &str) -> Vec<&str> {
    let (mut items, mut start, mut depth) = (Vec::new(), 0, 0_usize);
    let (mut quoted, mut escaped) = (false, false);
    for (at, byte) in text.bytes().enumerate() {
        match (byte, depth) {
            _ if quoted => (quoted, escaped) = (escaped || byte != b'"', !escaped && byte == b'\\'),
            (b'"', _) => quoted = true,
            (b'{' | b'[', 0) => (start, depth) = (at + 1, 1),
            (b'{' | b'[', _) => depth += 1,
            (b'}' | b']', 1) => return items.into_iter().chain(text.get(start..at)).collect(),
            (b'}' | b']', _) => depth = depth.saturating_sub(1),
            (b',', 1) => items.extend(text.get(std::mem::replace(&mut start, at + 1)..at)),
            _ => {}
        }
    }
    items.into_iter().chain(text.get(start..)).collect()
}

fn fields(text: &str) -> impl Iterator<Item = (String, &str)> {
    items(text).into_iter().filter_map(|item| {
        let (name, value) = item.split_once(':')?;
        Some((serde_json::from_str(name).ok()?, value.trim()))
    })
}

fn proposal_of(mut fields: Map<String, Value>) -> Option<Proposal> {
    fields.entry("tool").or_insert("unread".into());
    serde_json::from_value(fields.into()).ok()
}

pub(crate) fn salvage(body: &[u8]) -> Option<Salvaged> {
    let text = String::from_utf8_lossy(body);
    // It may be a record that was sent to the wrong call.
    let mut verdicts = Vec::<Envelope>::from_iter(serde_json::from_str(&text));
    let (mut kept, mut receipt, mut has_arguments) = (Map::new(), None, true);
    for (name, value) in fields(&text) {
        match name.as_str() {
            "verdicts" => {
                let each = if value.starts_with('[') { items(value) } else { vec![value] };
                verdicts.extend(each.into_iter().flat_map(serde_json::from_str));
            }
            "receipt" => receipt = serde_json::from_str(value).ok(),
            "input_trusted" if matches!(value, "true" | "null") => {}
            "input_trusted" => _ = kept.insert(name, false.into()),
            own if KEPT.contains(&own) => {
                let alone =
                    serde_json::from_str(value).map(|it| Map::from_iter([(name.clone(), it)]));
                let alone = alone.ok().filter(|alone| proposal_of(alone.clone()).is_some());
                has_arguments &= alone.is_some() || own != "arguments";
                kept.extend(alone.into_iter().flatten());
            }
            _ => {}
        }
    }
    verdicts.truncate(MAX_VERDICTS);
    let has_call = has_arguments && kept.contains_key("tool");
    Some(Salvaged { proposal: Proposal { verdicts, ..proposal_of(kept)? }, has_call, receipt })
}
