//! Spellings that may stand for one value, or for none.
//!
//! These are not safe to merge, since they can also be values of their own. Where one could change
//! a count, the set is refused.

use jiff::civil::Date;

use super::{canonical, folded, glance, is_digits, is_uuid, unpadded};

/// What pandas, databases and spreadsheets write for a missing value. `NA` and `None` are not here,
/// since they are real categories too.
const PLACEHOLDERS: [&str; 13] = [
    "nan", "nat", "<na>", "null", "\\n", "#n/a", "#null!", "#div/0!", "#value!", "#ref!", "#name?",
    "#num!", "#spill!",
];
/// As programs and spreadsheets in several languages write them.
const BOOLEANS: [[&str; 9]; 2] = [
    ["true", "1", "yes", "t", "y", "wahr", "vrai", "verdadero", "waar"],
    ["false", "0", "no", "f", "n", "falsch", "faux", "falso", "onwaar"],
];
/// Spreadsheets round a number of this size when they save it as text.
const FIRST_ROUNDED: f64 = 1e11;
/// Spreadsheets keep this many digits of a number.
const KEPT_DIGITS: usize = 15;
/// The length of a time that has milliseconds.
const TO_MILLISECONDS: usize = "2027-03-01T09:30:00.000".len();

/// Whether canonical text stands for no value, or has a broken character.
pub fn is_placeholder(text: &str) -> bool {
    PLACEHOLDERS.iter().any(|word| text.eq_ignore_ascii_case(word))
        || text.contains(char::REPLACEMENT_CHARACTER)
}

/// Whether text starts with a date such as `2027-03-01`.
pub fn is_time(text: &str) -> bool {
    text.get(..10)
        .is_some_and(|day| day.as_bytes().get(4) == Some(&b'-') && day.parse::<Date>().is_ok())
}

/// Whether text is a long number that was saved with an exponent, as `1.23457E+18` is.
pub fn is_rounded(text: &str) -> bool {
    text.contains(['.', '+'])
        && text.contains(['e', 'E'])
        && text.trim().parse().is_ok_and(|n: f64| n.abs() >= FIRST_ROUNDED)
}

/// Whether `b` may be the value `a`, typed or saved in another way.
pub fn could_be_same(a: &str, b: &str) -> bool {
    let (a, b) = (canonical(a), canonical(b));
    let is_resaved = |a: &str, b: &str| resaved_forms(a).iter().any(|form| form == b);
    // A time has more spellings than `canonical` knows, such as milliseconds since 1970.
    if is_resaved(&a, &b)
        || is_resaved(&b, &a)
        || is_time(&a) && !is_time(&b)
        || is_time(&b) && is_numeric_date(&a)
    {
        return true;
    }
    // Whole numbers are compared as text, since a float cannot hold all their digits. Fractions are
    // compared in 32 bits, since a frame that mixes widths turns 0.7 into 0.699999988.
    let has_fraction = [&a, &b].iter().any(|text| text.contains(['.', ',', '%']));
    let (a_bare, b_bare) = (bare(&a), bare(&b));
    a_bare == b_bare
        || has_fraction && fraction(&a).is_some_and(|a| Some(a) == fraction(&b))
        || BOOLEANS.iter().any(|words| words.contains(&&*a_bare) && words.contains(&&*b_bare))
}

/// Whether a row with the value `held` may be one that a filter for `wanted` was meant to select.
///
/// Programs wrap a value in many ways, as in `Split.TEST`, `test;hard` and `np.float64(0.7)`, so a
/// value is known to be another only if `wanted` is no part of it.
pub fn may_select(wanted: &str, held: &str) -> bool {
    let after_type = held.rsplit_once('.').filter(|_| wanted.starts_with(char::is_alphabetic));
    let mut parts =
        held.split(|c| ",;|/:=+&()[]{}<>'\"".contains(c)).chain(after_type.map(|(_, name)| name));
    // A 16-bit float keeps three digits, and gains others when it is widened.
    let is_widened = held.len() > wanted.len() + 4
        && fraction(wanted)
            .zip(fraction(held))
            .is_some_and(|(a, b)| a.fract() != 0.0 && (a - b).abs() < a.abs() / 1000.0);
    // A spreadsheet saves 2027-03 as `Mar-27` or as a day.
    let is_month = |text: &str| text.len() == "2027-03".len() && is_time(&format!("{text}-01"));
    could_be_same(wanted, held)
        || is_month(wanted) && !is_month(held)
        || is_widened
        || match is_time(wanted) {
            true => held.starts_with(wanted),
            false => parts.any(|part| !part.trim().is_empty() && could_be_same(wanted, part)),
        }
}

fn is_numeric_date(text: &str) -> bool {
    text.len() >= "20270301".len() && text.split(['/', '.']).all(is_digits)
}

/// Folded, and without the quotes, brackets and word breaks that programs add or change.
fn bare(text: &str) -> String {
    let text = folded(text);
    let text = text.strip_prefix("b'").unwrap_or(&text);
    let has_words = text.contains(char::is_alphabetic) && !text.ends_with('-');
    text.replace(|c| "\"'[](){}, ".contains(c) || has_words && "-_".contains(c), "")
}

fn fraction(text: &str) -> Option<f32> {
    let (digits, scale) = text.strip_suffix('%').map_or((text, 1.0), |digits| (digits, 100.0));
    Some((digits.trim().replace(',', ".").parse::<f64>().ok()? / scale) as f32)
}

/// What else a canonical value can be after pandas or a spreadsheet has opened and saved it, or was
/// before. For most values there is nothing.
pub fn resaved_forms(text: &str) -> Vec<String> {
    let mut forms = Vec::new();
    // A converted file holds an id's parts with slashes between them.
    if text.split('/').any(|part| glance(part.as_bytes()).is_padded) {
        forms.push(text.split('/').map(unpadded).collect::<Vec<_>>().join("/"));
    }
    if let Some((kept, cut)) = text.split_at_checked(KEPT_DIGITS).filter(|_| is_digits(text)) {
        forms.push(format!("{kept}{}", "0".repeat(cut.len())));
    }
    if text.split_once('.').is_some_and(|(whole, fraction)| is_digits(whole) && is_digits(fraction))
    {
        forms.push(text.trim_end_matches('0').to_owned());
    }
    if text.contains(',') && text.split(',').all(is_digits) || is_uuid(text.as_bytes()) {
        forms.push(text.replace([',', '-'], ""));
    }
    if let Some(cut) = text.get(..TO_MILLISECONDS).filter(|_| is_time(text)) {
        forms.push(canonical(cut).into_owned());
    }
    if !text.is_ascii() {
        // UTF-8 that was opened as Windows-1252.
        let (garbled, _) = encoding_rs::WINDOWS_1252.decode_without_bom_handling(text.as_bytes());
        forms.push(canonical(&garbled).into_owned());
    }
    forms.retain(|form| form != text);
    forms
}
