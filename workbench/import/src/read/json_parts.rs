//! Cuts a long list of JSON rows into documents that can be parsed side by side.
//!
//! A cut is a guess: a comma between `}` and `{`, which could be in a string or an inner list. But
//! a part is closed as the list of rows would be, so it parses only if its cut really was there.

use memchr::memchr_iter;

/// A part and its cells fit in cache together.
const PART_BYTES: usize = 256 << 10;
const SPACES: [char; 4] = [' ', '\t', '\n', '\r'];

/// The runs of text between the cuts.
pub(super) fn split(mut text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    while let Some((part, rest)) = cut(text) {
        parts.push(part);
        text = rest;
    }
    parts.push(text);
    parts
}

fn cut(text: &str) -> Option<(&str, &str)> {
    memchr_iter(b'}', text.as_bytes().get(PART_BYTES..)?).find_map(|at| {
        let (part, rest) = text.split_at_checked(PART_BYTES + at + 1)?;
        let rest = rest.trim_start_matches(SPACES).strip_prefix(',')?;
        rest.trim_start_matches(SPACES).starts_with('{').then_some((part, rest))
    })
}
