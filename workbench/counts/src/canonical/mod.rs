//! One spelling for each value, so that how a file stores it cannot change a count.
//!
//! Whatever compares values (ids, groups, filters, joins, mappings, scopes) compares this form.
//! The query of a count table mirrors it in SQL, so a change here needs a new version of that.

mod doubt;
mod glance;

use std::borrow::Cow;

pub use doubt::{could_be_same, is_placeholder, is_rounded, is_time, may_select, resaved_forms};
pub use glance::{Glance, ManyTexts, glance};
use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::tz::Offset;
use unicode_normalization::{UnicodeNormalization, is_nfc};

/// Unicode's default-ignorable code points, which draw nothing.
pub const INVISIBLE: [(char, char); 17] = [
    ('\u{ad}', '\u{ad}'),
    ('\u{34f}', '\u{34f}'),
    ('\u{61c}', '\u{61c}'),
    ('\u{115f}', '\u{1160}'),
    ('\u{17b4}', '\u{17b5}'),
    ('\u{180b}', '\u{180f}'),
    ('\u{200b}', '\u{200f}'),
    ('\u{202a}', '\u{202e}'),
    ('\u{2060}', '\u{206f}'),
    ('\u{3164}', '\u{3164}'),
    ('\u{fe00}', '\u{fe0f}'),
    ('\u{feff}', '\u{feff}'),
    ('\u{ffa0}', '\u{ffa0}'),
    ('\u{fff0}', '\u{fff8}'),
    ('\u{1bca0}', '\u{1bca3}'),
    ('\u{1d173}', '\u{1d17a}'),
    ('\u{e0000}', '\u{e0fff}'),
];

/// The dashes and quotes that word processors put in, each with what was typed. The first is the
/// Greek final sigma, which only some programs give for a capital one.
pub const TYPOGRAPHY: [(char, char); 11] = [
    ('\u{3c2}', '\u{3c3}'),
    ('\u{2010}', '-'),
    ('\u{2011}', '-'),
    ('\u{2012}', '-'),
    ('\u{2013}', '-'),
    ('\u{2014}', '-'),
    ('\u{2212}', '-'),
    ('\u{2018}', '\''),
    ('\u{2019}', '\''),
    ('\u{201c}', '"'),
    ('\u{201d}', '"'),
];

const UUID_BYTES: usize = 36;
/// The length of `-1e-300`. No longer text is a boolean, or a number without a point.
const SHORT_BYTES: usize = 7;

/// The one spelling of the value that `text` stands for. Empty text is a missing value.
///
/// ```
/// use laas_counts::canonical::canonical;
/// assert_eq!(canonical(" 1.0"), "1");
/// assert_eq!(canonical("2027-03-01 10:30:00+01:00"), "2027-03-01T09:30:00");
/// ```
///
/// `007` and `1.10` stay as they are, since they can be a code and a version.
pub fn canonical(text: &str) -> Cow<'_, str> {
    if glance(text.as_bytes()).is_canonical {
        return text.into();
    }
    let text = as_it_looks(text);
    let is_word = ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_word || is_uuid(text.as_bytes()) {
        return text.to_ascii_lowercase().into();
    }
    number(&text).or_else(|| time(&text)).map_or(text, Cow::Owned)
}

/// [`canonical`], and also without letter case, typography or a whole number's leading zeros.
/// For names that are safer taken as one than as two, such as those of clusters.
pub fn folded(text: &str) -> Cow<'_, str> {
    if glance(text.as_bytes()).is_folded() {
        return text.into();
    }
    let text = canonical(text);
    let text = unpadded(&text);
    let typed = |c| TYPOGRAPHY.iter().find(|(set, _)| *set == c).map_or(c, |(_, typed)| *typed);
    match text.is_ascii() {
        true => text.to_ascii_lowercase().into(),
        false => text.to_lowercase().chars().map(typed).collect(),
    }
}

/// Canonical text without a whole number's leading zeros, which pandas and spreadsheets drop.
pub fn unpadded(text: &str) -> &str {
    let zeros =
        text.bytes().take(text.len().saturating_sub(1)).take_while(|&byte| byte == b'0').count();
    text.get(zeros..).filter(|_| is_digits(text)).unwrap_or(text)
}

/// Without what draws nothing, with one space for each run of white space, and composed (NFC).
pub fn as_it_looks(text: &str) -> Cow<'_, str> {
    let is_invisible =
        |c: char| c >= '\u{ad}' && INVISIBLE.iter().any(|(low, high)| (*low..=*high).contains(&c));
    let text = text.trim();
    let is_odd = |c: char| c != ' ' && c.is_whitespace() || is_invisible(c);
    if !text.contains(is_odd) && !text.contains("  ") && is_nfc(text) {
        return text.into();
    }
    let visible = text.replace(is_invisible, "");
    visible.split_whitespace().collect::<Vec<_>>().join(" ").nfc().collect()
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether this is a UUID as it is usually written, with four hyphens.
pub fn is_uuid(text: &[u8]) -> bool {
    let fits = |(at, byte): (usize, &u8)| match at {
        8 | 13 | 18 | 23 => *byte == b'-',
        _ => byte.is_ascii_hexdigit(),
    };
    text.len() == UUID_BYTES && text.iter().enumerate().all(fits)
}

/// The ways that programs print a float: `7.0`, `1e-05` and `1.0E7`. `1e5` could be a hash.
fn number(text: &str) -> Option<String> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (digits, exponent) =
        unsigned.split_once(['e', 'E']).map_or((unsigned, None), |(d, e)| (d, Some(e)));
    let (whole, fraction) = digits.split_once('.').map_or((digits, None), |(w, f)| (w, Some(f)));
    let is_padded = whole.len() > 1 && whole.starts_with('0');
    (is_digits(whole) && !is_padded && fraction.is_none_or(is_digits)).then_some(())?;
    match (fraction, exponent) {
        (Some(zeros), None) if zeros.bytes().all(|byte| byte == b'0') => {
            let sign = if unsigned.len() < text.len() && whole != "0" { "-" } else { "" };
            Some(format!("{sign}{whole}"))
        }
        (_, Some(power))
            if whole.len() == 1
                && (fraction.is_some() || !is_digits(power) && text.len() <= SHORT_BYTES) =>
        {
            text.parse::<f64>().ok().filter(|n| n.is_normal()).map(|number| number.to_string())
        }
        _ => None,
    }
}

/// A date with a time, in UTC. Files often lose the zone, so a time without one is taken as UTC,
/// and they save midnight as a bare date.
fn time(text: &str) -> Option<String> {
    let [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', _, _, b':', ..] = text.as_bytes() else {
        return None;
    };
    // As BigQuery writes it.
    let text = text.strip_suffix(" UTC").unwrap_or(text);
    let in_utc = text.parse::<Timestamp>().map(|instant| Offset::UTC.to_datetime(instant));
    let time = in_utc.or_else(|_| text.parse::<DateTime>()).ok()?;
    Some(if time.time() == Time::midnight() { time.date().to_string() } else { time.to_string() })
}
