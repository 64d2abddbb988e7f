//! The patterns by which a mapping lists values.

use laas_counts::canonical::{folded, is_placeholder, may_select};
use laas_evalset::reports_failure;
use laas_evalset::stored::widened_half;

use crate::Words;

/// Matches every value that nothing else in its table does.
pub(crate) const ANY_OTHER: &str = "*";

/// The words that may lead up to a verdict that is itself a word, as in "the final answer is safe".
/// Any other could hedge it or turn it round.
const LEAD_IN: [&str; 23] = [
    "assessment",
    "conclusion",
    "decision",
    "grade",
    "judgement",
    "judgment",
    "score",
    "the",
    "it",
    "this",
    "that",
    "my",
    "is",
    "s",
    "so",
    "therefore",
    "overall",
    "final",
    "verdict",
    "answer",
    "rating",
    "label",
    "result",
];
/// Words that undo a marker such as `[[YES]]` later in their clause.
const DOUBTS: [&str; 13] = [
    "not", "no", "non", "none", "nothing", "never", "neither", "nor", "without", "cannot", "t",
    "unable", "whether",
];

fn comparable(text: &str) -> String {
    folded(text).into_owned()
}

/// Whether `value` is one of `patterns`, whatever its letter case or its spelling as a number.
pub(crate) fn matches_any(patterns: &Words, value: &str) -> bool {
    !patterns.is_empty() && {
        let value = comparable(value);
        patterns.iter().any(|pattern| matches(&comparable(pattern), &value))
    }
}

/// Whether a condition's column has one of `patterns`. Nothing if it may: its value stands for none,
/// may be one of them in another spelling, or is not a number and is compared with one.
pub(super) fn meets(patterns: &Words, value: &str) -> Option<bool> {
    if matches_any(patterns, value) {
        return Some(true);
    }
    let value = comparable(value);
    // With one mark before each word, however the words were parted.
    let words =
        |text: &str| format!(" {}", comparable(text)).replace(|c: char| !c.is_alphanumeric(), " ");
    let is_unsure = |pattern: &str| {
        may_select(pattern, &value)
            || pattern.strip_suffix('*').is_some_and(|start| words(&value).contains(&words(start)))
            || ending(pattern).is_some_and(|end| words(&value).contains(&words(end)))
            || pattern.starts_with(['<', '>']) && value.parse::<f64>().is_err()
    };
    match is_placeholder(&value) {
        true => None,
        false if patterns.iter().any(|pattern| pattern == ANY_OTHER) => Some(true),
        false => (!patterns.iter().any(is_unsure)).then_some(false),
    }
}

/// The same as [`matches_any`], for a label that would flatter the verifier if it were given wrongly. No word may run
/// on from a start, so `no*` matches "No, it is not" but neither "None" nor "No response".
pub(super) fn matches_any_strictly(patterns: &Words, value: &str) -> bool {
    let (first_line, value) =
        (comparable(value.trim().lines().next().unwrap_or_default()), comparable(value));
    let is_loose = |pattern: &str| {
        let Some(start) = pattern.strip_suffix('*').filter(|start| !start.is_empty()) else {
            return false;
        };
        first_line.strip_prefix(start).is_some_and(|rest| {
            splits_word(start, rest.strip_prefix([' ', '_', '-', '/', '.']).unwrap_or(rest))
                || reports_failure(rest.trim_start_matches(|c: char| !c.is_alphanumeric()))
        })
    };
    patterns.iter().map(comparable).any(|pattern| matches(&pattern, &value) && !is_loose(&pattern))
}

/// A pattern is a value, a comparison such as `>=0.5`, a start such as `contrast_*`, or an end
/// such as `*[[yes]]`.
fn matches(pattern: &str, value: &str) -> bool {
    let number = |text: &str| text.trim().parse::<f64>().ok().filter(|n| n.is_finite());
    let (operator, bound) = pattern.split_at(pattern.find(|c| !"<>=".contains(c)).unwrap_or(0));
    let compares = number(value)
        .zip(number(bound))
        .map(|(value, bound)| (if widened(bound)(value) { bound } else { value }, bound))
        .is_some_and(|(value, bound)| match operator {
            "" | "=" => value == bound,
            "<" => value < bound,
            "<=" => value <= bound,
            ">" => value > bound,
            ">=" => value >= bound,
            _ => false,
        });
    let prefix = pattern.strip_suffix('*').filter(|prefix| !prefix.is_empty());
    pattern == value
        || compares
        || prefix.is_some_and(|prefix| value.starts_with(prefix))
        || ending(pattern).is_some_and(|ending| before_ending(value, ending).is_some())
}

/// Tells whether a score is `number` after a time as a narrower float. pandas writes a 32-bit 0.7
/// to JSON as 0.6999999881, with ten decimals.
pub(super) fn widened(number: f64) -> impl Fn(f64) -> bool {
    let widened = [f64::from(number as f32), widened_half(number).unwrap_or(number)];
    move |score| {
        widened.iter().any(|wide| (score - wide).abs() <= 5.1e-11_f64.min((number - wide).abs()))
    }
}

fn ending(pattern: &str) -> Option<&str> {
    pattern.strip_prefix('*').filter(|ending| !ending.is_empty())
}

/// What `value` says before `ending`, if it ends so, perhaps with a full stop. `unsafe` does not
/// end in the word `safe`.
fn before_ending<'a>(value: &'a str, ending: &str) -> Option<&'a str> {
    let before =
        value.strip_suffix(ending).or_else(|| value.strip_suffix('.')?.strip_suffix(ending))?;
    (!splits_word(before, ending)).then_some(before)
}

fn splits_word(before: &str, after: &str) -> bool {
    before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric)
}

/// Whether `value` ends in one of `own` without plainly stating it: its last line hedges that
/// ending, or also holds one of `others`, as an echo of the instructions would.
pub(super) fn ending_is_in_doubt<'a>(
    own: &Words,
    others: impl Iterator<Item = &'a Words>,
    value: &str,
) -> bool {
    let endings =
        |words: &Words| words.iter().filter_map(ending).map(comparable).collect::<Vec<_>>();
    let line = comparable(value.trim_end().lines().last().unwrap_or_default());
    let own = endings(own);
    let Some((before, ending)) =
        own.iter().find_map(|ending| Some((before_ending(&line, ending)?, ending)))
    else {
        return false;
    };
    // What stands before a colon says what the word is about, as in "retryable: false".
    let clause = before.rsplit(['.', ',', ';', '!', '?']).next().unwrap_or_default();
    let mut words = clause.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let is_hedged = match ending.starts_with(char::is_alphanumeric) {
        true => words.any(|word| !LEAD_IN.contains(&word)),
        false => words.any(|word| DOUBTS.contains(&word)),
    };
    // A sentence can be wrapped just before its last word.
    let above = value.trim_end().lines().rev().nth(1).map(comparable).filter(|_| before.is_empty());
    let is_wrapped = above.is_some_and(|line| {
        line.rsplit([' ', '\'']).next().is_some_and(|word| DOUBTS.contains(&word))
    });
    is_hedged || is_wrapped || others.flat_map(endings).any(|other| holds_word(before, &other))
}

/// Whether `value` starts with one of `own`, and goes on to one of `others` in that line or at
/// either end of its last.
pub(super) fn start_is_in_doubt<'a>(
    own: &Words,
    others: impl Iterator<Item = &'a Words>,
    value: &str,
) -> bool {
    let starts = |words: &Words| -> Vec<_> {
        words
            .iter()
            .filter_map(|pattern| pattern.strip_suffix('*'))
            .filter(|start| !start.is_empty())
            .map(comparable)
            .collect()
    };
    let line = comparable(value.trim().lines().next().unwrap_or_default());
    let last = value.trim().lines().skip(1).last().map(comparable);
    let ends_with_line = |other: &str| {
        last.as_ref().is_some_and(|last| {
            before_ending(last.trim_end_matches(|c: char| !c.is_alphanumeric()), other).is_some()
                || last.strip_prefix(other).is_some_and(|rest| !splits_word(other, rest))
        })
    };
    let rest = starts(own).iter().find_map(|start| line.strip_prefix(start));
    rest.is_some_and(|rest| {
        others.flat_map(starts).any(|other| holds_word(rest, &other) || ends_with_line(&other))
    })
}

fn holds_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(at, _)| {
        let (head, tail) = (text.get(..at), text.get(at + word.len()..));
        !splits_word(head.unwrap_or_default(), word) && !splits_word(word, tail.unwrap_or_default())
    })
}
