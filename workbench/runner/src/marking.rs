//! Marks an answer against the expected one.
//!
//! A right answer that is marked wrong is an error that the other party does not share, and that
//! lowers phi. So an answer is wrong only when it is plainly another answer of the same kind.

use std::collections::{BTreeSet, HashSet};

use laas_counts::canonical::canonical;
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// An answer with this many more words than expected is a sentence about one.
const EXTRA_WORDS: usize = 3;
/// Words this alike may be two spellings.
const SIMILAR: f64 = 0.75;
/// Ways to say one thing that share no letters.
const SYNONYMS: [&[&str]; 2] =
    [&["yes", "y", "true", "t", "1", "correct"], &["no", "n", "false", "f", "0", "incorrect"]];

/// Ways to give no answer.
const NO_ANSWERS: [&str; 6] = ["na", "none", "null", "unknown", "error", "timeout"];

/// Marks the answers to one file of cases.
#[derive(Default)]
pub(crate) struct Marker {
    /// What its cases expect. The right answer to another case is plainly another answer.
    expected: HashSet<String>,
}

impl Marker {
    pub fn expect(&mut self, answer: &str) {
        self.expected.insert(plain(answer));
    }

    /// Whether an answer is right, or nothing if it may be right in another form.
    pub fn is_right(&self, answer: &str, expected: &str) -> Option<bool> {
        let (answer, expected) = (answer.trim(), expected.trim());
        if let Ok(expected @ (Value::Object(_) | Value::Array(_))) = expected.parse() {
            return same_json(&answer.parse().ok()?, &expected);
        }
        let (answer, expected) = (plain(answer), plain(expected));
        if answer == expected {
            return Some(true);
        }
        if number(&expected).is_some() {
            return same_number(&answer, &expected);
        }
        let (given, wanted) = (words(&answer), words(&expected));
        let is_other =
            self.expected.contains(&answer) && given != wanted && !synonyms(&given, &wanted);
        (is_other || !(answer.contains('\n') || may_be_same(&given, &wanted))).then_some(false)
    }
}

/// Letter case and a final full stop never change an answer.
fn plain(text: &str) -> String {
    let lines: Vec<_> = text.trim().trim_end_matches('.').lines().map(canonical).collect();
    lines.join("\n").to_lowercase()
}

fn number(text: &str) -> Option<f64> {
    text.parse::<f64>().ok().filter(|number| number.is_finite())
}

fn same_number(answer: &str, expected: &str) -> Option<bool> {
    if let (Ok(answer), Ok(expected)) = (answer.parse::<i128>(), expected.parse::<i128>()) {
        return Some(answer == expected);
    }
    let (given, wanted) = (number(answer)?, number(expected)?);
    // Half a unit in the last place of the shorter one.
    let decimals = |text: &str| text.split_once('.').map_or(0, |(_, digits)| digits.len());
    let rounding = 0.5 * 0.1_f64.powi(decimals(answer).min(decimals(expected)).min(15) as i32);
    let is_percentage =
        |share: f64, percent: f64| (share * 100.0 - percent).abs() <= 1e-9 * percent.abs();
    let may_be_same = (given - wanted).abs() <= rounding.max(1e-12 * wanted.abs())
        || is_percentage(given, wanted)
        || is_percentage(wanted, given);
    (given == wanted || !may_be_same).then_some(given == wanted)
}

/// Other order, nesting, letter case or types may still say the same.
fn same_json(answer: &Value, expected: &Value) -> Option<bool> {
    if laas_evalset::input_digest(answer) == laas_evalset::input_digest(expected) {
        // The digest rounds very large numbers, which the values themselves do not.
        return (answer == expected).then_some(true);
    }
    match (answer, expected) {
        (Value::Object(given), Value::Object(wanted)) => {
            let fields = wanted.iter().map(|(key, wanted)| same_json(given.get(key)?, wanted));
            fields.flatten().find(|same| !same)
        }
        (Value::Array(given), Value::Array(wanted)) => {
            let lacks = |items: &[Value], item| {
                items.iter().all(|other| same_json(other, item) == Some(false))
            };
            let differ = wanted.iter().any(|item| lacks(given, item))
                || given.iter().any(|item| lacks(wanted, item));
            differ.then_some(false)
        }
        (Value::Object(_) | Value::Array(_), _) | (_, Value::Object(_) | Value::Array(_)) => None,
        _ => {
            let [answer, expected] =
                [answer, expected].map(|v| v.as_str().map_or(v.to_string(), str::to_owned));
            Marker::default().is_right(&answer, &expected)
        }
    }
}

/// The runs of letters and digits, without accents.
fn words(text: &str) -> Vec<String> {
    let bare: String = text.nfkd().filter(|c| !is_combining_mark(*c)).collect();
    bare.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}

fn synonyms(given: &[String], wanted: &[String]) -> bool {
    let says = |words: &[String], group: &[&str]| {
        words.first().is_some_and(|w| group.contains(&w.as_str()))
    };
    SYNONYMS.iter().any(|group| says(given, group) && says(wanted, group))
}

fn may_be_same(given: &[String], wanted: &[String]) -> bool {
    let [a, b] = [given, wanted].map(BTreeSet::from_iter);
    let [x, y] = [given, wanted].map(<[String]>::concat);
    let initials =
        |words: &[String]| words.iter().filter_map(|word| word.chars().next()).collect::<String>();
    let shortens =
        |short: &str, long: &[String]| long.len() > 1 && short.starts_with(&initials(long));
    let has_digits = |text: &str| text.contains(char::is_numeric);
    let letters = |words: &[String]| words.concat().replace(char::is_numeric, "");
    let is_choice = |text: &str| text.chars().count() == 1;
    // Digits are exact, so `room 17` is not a spelling of `room 18`.
    let spelt_alike = !has_digits(&x)
        && !has_digits(&y)
        && (x.contains(&y) || y.contains(&x) || strsim::normalized_levenshtein(&x, &y) >= SIMILAR);
    a.is_subset(&b)
        || b.is_subset(&a)
        || x == y
        || spelt_alike
        || shortens(&x, wanted)
        || shortens(&y, given)
        || synonyms(given, wanted)
        || NO_ANSWERS.contains(&&*x)
        || given.len() >= wanted.len() + EXTRA_WORDS
        // The text of an option may stand for its letter, and a number for its name.
        || is_choice(&x) != is_choice(&y)
        || has_digits(&x) != has_digits(&y)
        // Fractions, dates and amounts have too many forms to tell apart.
        || (has_digits(&x) && letters(given) != letters(wanted))
        || (letters(wanted).is_empty() && wanted.len() > 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mark(answer: &str, expected: &str) -> Option<bool> {
        let mut marker = Marker::default();
        ["Guinea", "Papua New Guinea", "C++", "C#", "1"]
            .into_iter()
            .for_each(|it| marker.expect(it));
        marker.is_right(answer, expected)
    }

    #[test]
    fn an_answer_that_may_be_right_in_another_form_is_not_marked() {
        for (answer, expected) in [
            ("**Paris**", "Paris"),
            ("\"Paris\"", "Paris"),
            ("Paris, France", "Paris"),
            ("The capital is Paris", "Paris"),
            ("Lyon\nNo, wait", "Paris"),
            ("", "Paris"),
            ("N/A", "Paris"),
            ("I am not able to answer", "Paris"),
            ("Obama", "Barack Obama"),
            ("Sao Paulo", "São Paulo"),
            ("NYC", "New York"),
            ("colour", "color"),
            ("dogs", "dog"),
            ("true", "Yes"),
            ("1", "true"),
            ("(B)", "B"),
            ("Paris", "B"),
            ("7", "seven"),
            ("seven", "7"),
            ("1,000", "1000"),
            ("$5", "5"),
            ("0.33", "0.3333"),
            ("50", "0.5"),
            ("0.5", "1/2"),
            ("1/2", "2/4"),
            ("2027-03-01", "1 March 2027"),
            ("[2, 1]", "[1, 2]"),
            (r#"{"a": "1"}"#, r#"{"a": 1}"#),
            (r#"{"a": 1, "why": "x"}"#, r#"{"a": 1}"#),
            (r#"{"city": "**Paris**"}"#, r#"{"city": "Paris"}"#),
            ("```json\n[1]\n```", "[1]"),
        ] {
            assert_eq!(mark(answer, expected), None, "{answer} for {expected}");
        }
    }

    #[test]
    fn plain_answers_are_marked() {
        for (answer, expected, right) in [
            (" paris.", "Paris", true),
            ("4.0", "4", true),
            (r#"{"b": 2, "a": 1}"#, r#"{"a": 1, "b": 2}"#, true),
            ("Lyon", "Paris", false),
            ("**Lyon**", "Paris", false),
            ("New Delhi", "New York", false),
            ("Guinea", "Papua New Guinea", false),
            ("(C)", "B", false),
            ("no", "yes", false),
            ("room 18", "room 17", false),
            ("-5", "5", false),
            ("0.4", "0.3", false),
            ("9007199254740993", "9007199254740992", false),
            ("[1, 3]", "[1, 2]", false),
            (r#"{"a": 2}"#, r#"{"a": 1}"#, false),
        ] {
            assert_eq!(mark(answer, expected), Some(right), "{answer} for {expected}");
        }
    }
}
