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

/// Whether it may have made `saved` of any cell. Encodings and quotes change too, so text goes by its
/// plain letters and digits.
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
            letters(cell) == letters(saved)
                || may_be_date && is_value(saved) && !has_other_numbers(cell, saved)
                || is_formula_error
                // Each language has its own words for these.
                || ["true", "false"].contains(&&*letters(cell)) && !["true", "false"].contains(&&*letters(saved))
        }
    }
}
