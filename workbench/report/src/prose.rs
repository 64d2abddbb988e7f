//! The strings of a report.
//!
//! Each is prose: plain text in which `backticks` mark a name or a command. No string is ever
//! markup, so a report cannot forget to escape one. Wrap users' names in [`code`].

use std::fmt::Display;

/// No real name is longer, and one that is must not swell the report.
const LONGEST_NAME: usize = 300;

/// Users' text with control characters, direction overrides and what XML forbids spelt out.
pub fn printable(text: &str) -> String {
    let acts = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    let mut shown = String::with_capacity(text.len());
    text.chars()
        .for_each(|c| if acts(c) { shown.extend(c.escape_default()) } else { shown.push(c) });
    shown
}

/// A name, cut to the longest that is shown.
pub(crate) fn shortened(text: &str) -> String {
    match text.char_indices().nth(LONGEST_NAME).and_then(|(end, _)| text.get(..end)) {
        Some(start) => printable(start) + "…",
        None => printable(text),
    }
}

/// Users' text, as it goes into prose. A backtick becomes the accent that looks the same.
pub(crate) fn literal(text: impl Display) -> String {
    text.to_string().replace('`', "\u{2cb}")
}

/// A user's name for something.
pub(crate) fn code(text: impl Display) -> String {
    format!("`{}`", literal(text))
}

/// A stretch of prose, with control characters spelt out.
pub(crate) enum Piece {
    Words(String),
    Code(String),
}

pub(crate) fn pieces(prose: &str) -> Vec<Piece> {
    if prose.matches('`').count() % 2 == 1 {
        return vec![Piece::Words(printable(prose))];
    }
    let parts = prose.split('`').enumerate().filter(|(_, part)| !part.is_empty());
    let piece = |(at, part): (usize, &str)| match at % 2 {
        0 => Piece::Words(printable(part)),
        _ => Piece::Code(shortened(part)),
    };
    parts.map(piece).collect()
}

/// Prose without its marks.
pub(crate) fn plain(prose: &str) -> String {
    pieces(prose).into_iter().map(|(Piece::Words(text) | Piece::Code(text))| text).collect()
}

pub(crate) fn capitalized(text: impl ToString) -> String {
    let text = text.to_string();
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}
