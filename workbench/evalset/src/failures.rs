//! The words by which files tell of a failed call, in a column's name or in a cell.

use itertools::Itertools;
use laas_counts::canonical::is_placeholder;

use crate::lookalikes::{OF_A_CALL, is_among, own_words, spelled_apart, words};

/// The starts of words that tell of a failed call by themselves.
const OUTAGES: &str = "timeout timed ratelimit throttl overloaded unpars traceback fallback defaulted \
    defaulting";
/// The starts of words for something that went wrong, which may as well be the action.
const TROUBLES: &str = "error exception failed failure crash abort cancel expire interrupt skipped \
    dropped missing pending incomplete unfinished exhausted exceeded unavailable unreachable \
    truncated malformed invalid";
/// With one of these, the trouble is the call's.
const CALLS: &str = "api call connection decode gateway grader grading http json judge llm \
    openai anthropic parse parsing provider proxy socket ssl network quota retries server service upstream verdict verifier";
/// With one of these, a call went wrong.
const DENIALS: &str = "no not unable cannot couldn empty refused refusal reset";
const ANSWERS: &str = "parse parsed verdict reply response connect connection";
const NOTHING: &str = "false 0 no none na n/a - [] {}";
const SUCCESSES: &str = "ok success succeeded successful completed complete done finished true yes \
    1 200 stop end_turn stop_sequence tool_calls tool_use parsed valid answered responded";
/// A status that repeats the verdict shows an answer too.
const DECISIONS: &str = "pass passed allowed approved waived blocked rejected denied escalated";
/// A report of a failure says so at once. More is a judge's reasoning, which may discuss one.
const REPORT_WORDS: usize = 8;
const LEAD_WORDS: usize = 3;
/// The kinds of exception that a check finds in an actor's code, and never raises by mishap.
const OF_CODE: &str = "Assertion Syntax Indentation Name ZeroDivision";
const REPORT_BYTES: usize = 120;
const MOST_CODES: usize = 3;

fn has_stem(text: &str, stems: &str) -> bool {
    words(text).any(|word| stems.split(' ').any(|stem| word.starts_with(stem)))
}

/// Whether a name has a word for something that went wrong, whatever that was.
pub fn names_trouble(name: &str) -> bool {
    let name = spelled_apart(name);
    has_stem(&name, OUTAGES) || has_stem(&name, TROUBLES)
}

/// Whether text starts like the report of a failed call, as `RateLimitError: try later` does. A
/// word or two can come first, such as the verdict or a status code.
pub fn reports_failure(text: &str) -> bool {
    let start = text.get(..text.floor_char_boundary(REPORT_BYTES)).unwrap_or(text);
    let start = start.split(['\n', '{']).next().unwrap_or(start);
    let ends = [". ", "; ", ", ", " - ", " ("];
    let start = ends.iter().fold(start.to_owned(), |start, end| start.replace(end, ": "));
    let mut before = 0;
    start.split(": ").any(|clause| {
        let length = clause.split(' ').count();
        before += length;
        before - length <= LEAD_WORDS && length <= REPORT_WORDS && is_report(clause)
    })
}

fn is_report(start: &str) -> bool {
    let name = start.split('(').next().unwrap_or(start).rsplit(['.', ' ']).next().unwrap_or(start);
    let is_exception = ["Error", "Exception"].iter().any(|end| {
        name.strip_suffix(end).is_some_and(|kind| !kind.is_empty() && !is_among(kind, OF_CODE))
    });
    let has_status = start.split(' ').any(|word| is_among(word, "429 500 502 503 504 529"));
    let start = spelled_apart(start);
    let all: Vec<_> = words(&start).collect();
    let has = |list: &str| all.iter().any(|word| is_among(word, list));
    matches!(all[..], ["error" | "err" | "exception"] | ["error", "code"] | ["request", "failed"])
        || is_exception
        || has_status && (has("http status code") || has_stem(&start, TROUBLES))
        || has_stem(&start, OUTAGES)
        || all.array_windows().any(|pair| {
            matches!(
                pair,
                ["rate", "limit" | "limited"]
                    | ["many", "requests"]
                    | ["bad", "gateway"]
                    | ["expecting", "value"]
                    | ["deadline", "exceeded"]
                    | ["content", "filter"]
            )
        })
        || has(CALLS) && has_stem(&start, TROUBLES)
        || all.windows(3).chain(all.windows(2)).any(|run| {
            let has = |list: &str| run.iter().any(|word| is_among(word, list));
            has(DENIALS) && has(ANSWERS) && (all.len() == 2 || !has("response reply"))
        })
}

/// How a column may show that the verifier's call failed.
#[derive(Clone, Copy, PartialEq)]
pub enum FailureMark {
    /// By being filled, as `error` is.
    Filled,
    /// By being true, as `timed_out` is. A number there is a setting.
    True,
    /// By anything but a known success, as in `judge_status` or `parse_ok`.
    NoSuccess,
    /// By words such as `timeout`, since a `payment_status` has other values too.
    Words,
    /// By a number outside this range, which holds its real scores.
    Outside(f64, f64),
}

impl FailureMark {
    /// What a column's name suggests.
    pub fn of(name: &str) -> Option<Self> {
        let name = spelled_apart(name);
        let has = |list: &str| words(&name).any(|word| is_among(word, list));
        let holds = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        let last = name.rsplit('.').next().unwrap_or(&name);
        Some(match own_words(&name, OF_A_CALL).as_slice() {
            _ if name.starts_with("input.") => return None,
            _ if holds(&["error", "exception", "traceback"]) && !holds(&["terror"])
                || has("err exc stacktrace incomplete") =>
            {
                Self::Filled
            }
            ["exit" | "return"] | ["exit", "status"] if has("code status") => Self::Filled,
            ["rc"] | ["stack", "trace"] => Self::Filled,
            ["used", "default"] | ["gave", "up"] => Self::True,
            ["default" | "refused" | "refusal"] if has(CALLS) => Self::True,
            [only] if has_stem(only, TROUBLES) => Self::True,
            [] if has("code") && has("http response") => Self::NoSuccess,
            _ if has("failed failure crashed limited skipped") || reports_failure(last) => {
                Self::True
            }
            _ if has_stem(&name, OUTAGES) => Self::True,
            ["status"] | ["finish" | "stop" | "done", "reason"] => Self::NoSuccess,
            [only] if is_among(only, SUCCESSES) && !is_among(only, "true yes stop") => {
                Self::NoSuccess
            }
            ["outcome"] | ["fail", "reason"] => Self::Words,
            _ if has("status state level") || holds(&["result_type", "result.type"]) => Self::Words,
            _ => return None,
        })
    }

    /// Whether a cell, in its folded form, has this mark.
    pub fn is_in(self, cell: &str) -> bool {
        let is_nothing = cell.is_empty() || is_among(cell, NOTHING) || is_placeholder(cell);
        let number = cell.parse::<f64>().ok();
        match self {
            // A fraction is a measure, such as a standard error.
            Self::Filled => !is_nothing && cell != "ok" && number.is_none_or(|n| n.fract() == 0.0),
            Self::True => !is_nothing && number.is_none_or(|n| n == 1.0),
            Self::NoSuccess => {
                !(cell.is_empty() || is_among(cell, SUCCESSES) || is_among(cell, DECISIONS))
            }
            Self::Words => has_stem(cell, TROUBLES) || reports_failure(cell),
            Self::Outside(low, high) => number.is_some_and(|n| n < low || n > high),
        }
    }

    /// The mark among some scores: one of a few negative codes, or a lone 999. A scale that goes
    /// below 0 has fractions or many values there, or goes as far above it.
    pub fn among(scores: &[f64]) -> Option<Self> {
        let negative = scores.iter().filter(|score| **score < 0.0);
        let codes: Vec<_> = negative.unique_by(|n| n.to_bits()).take(MOST_CODES + 1).collect();
        let [lowest, highest] = [f64::min, f64::max].map(|end| scores.iter().copied().reduce(end));
        let (lowest, highest) = (lowest?, highest?);
        let is_a_scale = codes.len() > MOST_CODES
            || codes.iter().any(|code| code.fract() != 0.0)
            || lowest == -highest && (codes.len() > 1 || scores.iter().all(|n| n.abs() == highest));
        let stands_apart = [99.0, 999.0, 9999.0].contains(&highest)
            && scores.iter().all(|score| *score == highest || *score < highest / 9.0);
        let below = (!codes.is_empty() && !is_a_scale).then_some(Self::Outside(0.0, f64::MAX));
        below.or(stands_apart.then_some(Self::Outside(f64::MIN, highest - 1.0)))
    }
}
