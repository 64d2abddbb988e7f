//! What a spreadsheet may make of a cell that nobody edits.

use itertools::Itertools;

/// A date or a time is no longer than this, however it is written.
const LONGEST_DATE: usize = 40;

fn number(text: &str) -> Option<f64> {
    text.trim().replace(',', ".").parse().ok().filter(|it: &f64| it.is_finite())
}

fn is_value(text: &str) -> bool {
    text.trim_start_matches(['-', '+', '$', '(']).starts_with(|c: char| c.is_ascii_digit())
}

/// Whether two texts are written alike but for their numbers, as `$120.00` and `$210.00` are. A date
/// that keeps its form may only change the order of its numbers, and gain or lose its century.
fn has_other_numbers(cell: &str, saved: &str) -> bool {
    let form = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
    let numbers = |text: &str| {
        let all = text.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok());
        let is_year = |it: &u128| (1900..2100).contains(it) && !text.starts_with('$');
        Vec::from_iter(all.map(|it| if is_year(&it) { it % 100 } else { it }).sorted())
    };
    form(cell) == form(saved) && numbers(cell) != numbers(saved)
}

/// Whether it may have made `saved` of an id, by reading that as a number or a date.
pub(super) fn is_resaved_id(id: &str, saved: &str) -> bool {
    match number(id).zip(number(saved)) {
        // A large number may be saved as it is shown, with three digits.
        Some((id, saved)) => {
            (id - saved).abs() <= id.abs() * if id.abs() < 1e5 { 1e-14 } else { 5e-3 }
        }
        None => is_value(id) && is_value(saved),
    }
}

/// Whether two texts differ only in quotes, accents, letter case or the amount of white space. Where
/// `saved` has been through another encoding, only what is ASCII can be compared.
fn is_same_text(cell: &str, saved: &str) -> bool {
    let marks = |text: &str| text.matches(['?', char::REPLACEMENT_CHARACTER]).count();
    let is_misread = |(lead, next): (char, char)| ('Â'..='ð').contains(&lead) && !next.is_ascii();
    let is_damaged = marks(saved) > marks(cell) || saved.chars().tuple_windows().any(is_misread);
    let counts = |c: &char| match c {
        '"' | '\'' | '\\' | '?' | 'À'..='\u{36f}' | '\u{2010}'..='\u{201f}' => false,
        c => c.is_ascii() || !is_damaged,
    };
    // JSON may be written out again with other spaces.
    let gap = if is_damaged || cell.starts_with(['{', '[']) { "" } else { " " };
    let plain = |text: &str| {
        String::from_iter(text.chars().filter(counts)).to_lowercase().split_whitespace().join(gap)
    };
    plain(cell) == plain(saved)
}

/// Whether it may have made `saved` of any cell.
pub(super) fn is_resaved(cell: &str, saved: &str) -> bool {
    let letters = |text: &str| {
        String::from_iter(text.chars().filter(char::is_ascii_alphanumeric)).to_ascii_lowercase()
    };
    match number(cell).zip(number(saved)) {
        Some((own, found)) => {
            let saved = saved.trim().to_ascii_lowercase();
            let (digits, power) = saved.split_once('e').unwrap_or((&saved, "0"));
            let places = digits.rsplit_once(['.', ',']).map_or(0, |(_, it)| it.len() as i32);
            // It may be rounded to the digits that are shown.
            let last = 10_f64.powi(power.parse::<i32>().unwrap_or(0).saturating_sub(places));
            (own - found).abs() <= (last / 2.0).max(own.abs() * 1e-14)
                || cell.contains(',') && number(&cell.replace(',', "")) == Some(found)
        }
        None => {
            let may_be_date =
                cell.len() <= LONGEST_DATE && cell.contains(|c: char| c.is_ascii_digit());
            let is_formula_error = saved.starts_with('#') || saved.starts_with("Err:");
            is_same_text(cell, saved)
                || may_be_date && is_value(saved) && !has_other_numbers(cell, saved)
                || is_formula_error
                // Each language has its own words for these.
                || ["true", "false"].contains(&&*letters(cell)) && !["true", "false"].contains(&&*letters(saved))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::is_resaved;

    #[test]
    fn an_edit_is_told_from_what_a_spreadsheet_does() {
        for (cell, saved, is_same) in [
            ("refund -250.00", "refund 250.00", false),
            ("age < 90", "age > 90", false),
            ("rm / tmp", "rm /tmp", false),
            ("$250", "€250", false),
            ("перевод", "возврат", false),
            ("=pay  café", "'=pay cafÃ©", true),
            ("pay 北京", "pay ??", true),
            (r#"{"a": 1}"#, r#"{"a":1}"#, true),
        ] {
            assert_eq!(is_resaved(cell, saved), is_same, "{cell}");
        }
    }
}
