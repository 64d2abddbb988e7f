//! The parts of a JSON value, found without parsing the rest, so that no number loses a digit.

use std::borrow::Cow;
use std::fmt;

use laas_evalset::normalize_name;
use serde::Deserializer as _;
use serde::de::{MapAccess, Visitor};
use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::json_row::Text;

/// An object's keys and values, in order, with any repeats.
pub(super) type Entries<'a> = Vec<(Cow<'a, str>, &'a RawValue)>;

/// Nothing if `json` is not an object.
pub(super) fn entries(json: &str) -> Option<Entries<'_>> {
    struct Object;
    impl<'de> Visitor<'de> for Object {
        type Value = Entries<'de>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let entries = std::iter::from_fn(|| map.next_entry().transpose());
            entries.map(|entry| entry.map(|(Text(key), value)| (key, value))).collect()
        }
    }
    let mut parser = Deserializer::from_str(json);
    parser.deserialize_map(Object).ok().filter(|_| parser.end().is_ok())
}

/// Nothing if `json` is not a list.
pub(super) fn items(json: &str) -> Option<Vec<&RawValue>> {
    serde_json::from_str(json).ok()
}

/// The value at a path such as `judgments.0.decision`, if there is exactly one.
pub(crate) fn find<'a>(json: &'a str, path: &str) -> Option<&'a str> {
    let (value, rest) = match entries(json) {
        Some(entries) => {
            let (at, rest) =
                choose_key(&entries.iter().map(|(key, _)| key).collect::<Vec<_>>(), path)?;
            (entries.get(at)?.1, rest)
        }
        None => {
            let (items, (step, rest)) = (items(json)?, first_step(path));
            (*items.get(position(step, items.len())?)?, rest)
        }
    };
    rest.map_or(Some(value.get()), |rest| find(value.get(), rest))
}

/// The one key that `path` starts with, and the rest of the path. A key can hold dots, so the
/// longest is taken. Keys are compared as columns' names are, unless that leaves a choice.
pub(crate) fn choose_key<'p>(
    keys: &[impl AsRef<str>],
    path: &'p str,
) -> Option<(usize, Option<&'p str>)> {
    let ends = [path.len()].into_iter().chain(path.rmatch_indices('.').map(|(at, _)| at));
    for end in ends {
        let (name, rest) = (path.get(..end)?, path.get(end + 1..));
        let matching = |same: &dyn Fn(&str) -> bool| -> Vec<_> {
            (0..keys.len())
                .filter(|&at| keys.get(at).is_some_and(|key| same(key.as_ref())))
                .collect()
        };
        let mut found = matching(&|key| key == name);
        if found.is_empty() {
            let name = normalize_name(name);
            found = matching(&|key| normalize_name(key) == name);
        }
        match found.as_slice() {
            [] => {}
            [at] => return Some((*at, rest)),
            _ => return None,
        }
    }
    None
}

pub(crate) fn first_step(path: &str) -> (&str, Option<&str>) {
    path.split_once('.').map_or((path, None), |(step, rest)| (step, Some(rest)))
}

/// The item that a step names in a list of this length: `0` is the first and `-1` the last.
pub(crate) fn position(step: &str, length: usize) -> Option<usize> {
    // A filter's name has had its hyphens turned into underscores.
    let at = match step.strip_prefix(['-', '_']) {
        Some(from_end) => length.checked_sub(from_end.parse().ok()?)?,
        None => step.parse().ok()?,
    };
    (at < length).then_some(at)
}
