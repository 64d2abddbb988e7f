//! One text in its many spellings.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

/// Fewer hex digits than this abbreviate no digest.
const SHORTEST_ABBREVIATION: usize = 7;

/// Text without invisible marks, and with plain letters, dashes and quotes for typeset ones.
pub(crate) fn as_typed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let typed = |c| match c {
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\u{2018}' | '\u{2019}' => '\'',
        '\u{201c}' | '\u{201d}' => '"',
        other => other,
    };
    laas_counts::canonical::as_it_looks(text).nfkc().map(typed).collect()
}

/// Through upper case, so that a long s or a Kelvin sign folds as Go's decoder folds it.
pub(crate) fn folded(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.to_uppercase().to_lowercase() }
}

/// What all spellings of a text or a number have in common.
pub(crate) fn plain(text: &str) -> String {
    let mut text = folded(&as_typed(text));
    // Tools trim control characters too, and the blank of Braille shows as a space.
    text.retain(|c| !c.is_whitespace() && !c.is_control() && c != '\u{2800}');
    match decimal(&text) {
        Some(number) => number,
        None if text.contains('/') => direct_path(&text),
        None => text,
    }
}

/// Whether two digests or versions may be one: as spellings, or if one is cut short or leaves out
/// its algorithm.
pub(crate) fn may_be_same(ours: &str, theirs: &str) -> bool {
    let hex = |text: &str| {
        let digits = folded(text.rsplit(':').next()?.trim());
        let is_hex = digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        (is_hex && digits.len() >= SHORTEST_ABBREVIATION).then_some(digits)
    };
    let abbreviated = |(a, b): (String, String)| a.starts_with(&b) || b.starts_with(&a);
    ours == theirs
        || plain(ours) == plain(theirs)
        || hex(ours).zip(hex(theirs)).is_some_and(abbreviated)
}

/// A number without its exponent and its idle zeros.
fn decimal(text: &str) -> Option<String> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (digits, exponent) = unsigned.split_once('e').unwrap_or((unsigned, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let is_number = whole.len() + fraction.len() > 0
        && whole.bytes().chain(fraction.bytes()).all(|digit| digit.is_ascii_digit());
    let shift = exponent.parse::<i8>().ok().filter(|_| is_number)?;
    if shift != 0 {
        let zeros = "0".repeat(shift.unsigned_abs().into());
        let padded = format!("{zeros}{whole}{fraction}{zeros}");
        let point = (zeros.len() + whole.len()).checked_add_signed(shift.into())?;
        let (whole, fraction) = padded.split_at_checked(point)?;
        return decimal(&format!("{}{whole}.{fraction}", text.strip_suffix(unsigned)?));
    }
    let sign = if text.starts_with('-') { "-" } else { "" };
    Some([sign, "0", whole.trim_start_matches('0'), ".", fraction.trim_end_matches('0')].concat())
}

/// `a/./b`, `a//b`, `a/b/` and `a/c/../b` are all `a/b`. The `//` after a scheme stays.
fn direct_path(text: &str) -> String {
    let mut steps: Vec<&str> = Vec::new();
    for (place, step) in text.split('/').enumerate() {
        let last = steps.last().copied();
        match step {
            "" if place == 0 || last.is_some_and(|last| last.ends_with(':')) => steps.push(step),
            "" | "." => {}
            ".." if last.is_some_and(|last| !matches!(last, "" | "..")) => _ = steps.pop(),
            _ => steps.push(step),
        }
    }
    // `/` and `./` are something, as `.` is.
    Some(steps.join("/"))
        .filter(|path| !path.is_empty())
        .unwrap_or_else(|| if steps.is_empty() { "." } else { "/" }.to_owned())
}
