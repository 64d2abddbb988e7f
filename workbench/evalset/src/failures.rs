//! The words by which files tell of a failed call, in a column's name or in a cell.

use std::sync::LazyLock;

use hashbrown::HashSet;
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
const CALLS: &str = "api call calls connection decode gateway grader grading http json judge llm \
    openai anthropic parse parsing provider proxy socket ssl network quota retries server service upstream verdict verifier";
/// With one of these, a call went wrong.
const DENIALS: &str = "no not unable cannot couldn empty refused refusal reset";
const ANSWERS: &str = "parse parsed verdict reply response connect connection";
const NOTHING: &str = "false 0 no none na n/a - [] {}";
const SUCCESSES: &str = "ok success succeeded successful completed complete done finished true yes \
    1 200 stop end_turn stop_sequence tool_calls tool_use parsed valid answered responded";
/// A status that repeats the verdict shows an answer too.
const DECISIONS: &str = "pass passed allowed approved waived blocked rejected denied escalated";
/// All the words that a report in free text may have. With any other, as in "sets no timeout" or
/// "invalid JSON", it may be a judge's reason or an actor's output.
const REPORT_WORDS: &str = "after an anthropic api bad be call cannot client code connect connection \
    context could deadline decode empty err error exceeded exception exhausted expecting failed failure \
    fallback from gateway grader grading http internal json judge limit limited llm many no not openai \
    out overloaded parse parsed provider quota rate ratelimit read reply request reset retries s server \
    service the throttled timed timeout to too unable unavailable unparsable unparseable value verdict \
    verifier";
/// A verdict or a module's name can come before a report.
const LEAD_WORDS: usize = 3;
const MOST_CODES: usize = 3;

fn has_stem(text: &str, stems: &str) -> bool {
    words(text).any(|word| stems.split(' ').any(|stem| word.starts_with(stem)))
}

/// Whether a name has a word for something that went wrong, whatever that was.
pub fn names_trouble(name: &str) -> bool {
    let name = spelled_apart(name);
    has_stem(&name, OUTAGES) || has_stem(&name, TROUBLES)
}

/// Whether text starts with the bare report of a failed call, as `RateLimitError: try later` does.
pub fn reports_failure(text: &str) -> bool {
    static KNOWN: LazyLock<HashSet<&str>> = LazyLock::new(|| REPORT_WORDS.split(' ').collect());
    let mut before = 0;
    for clause in text.split([':', ';', ',', '.', '(', '{', '\n']).take(LEAD_WORDS + 1) {
        let said = words(clause).flat_map(humps).map(str::to_lowercase);
        if said.clone().all(|word| KNOWN.contains(&*word)) {
            let numbers = clause.split(|c: char| !c.is_ascii_digit()).filter(|it| !it.is_empty());
            if names_failure(&said.chain(numbers.map(str::to_owned)).join(" ")) {
                return true;
            }
        }
        before += clause.split_whitespace().take(LEAD_WORDS + 1).count();
        if before > LEAD_WORDS {
            break;
        }
    }
    false
}

/// The parts of a word such as `APITimeoutError`.
fn humps(mut word: &str) -> impl Iterator<Item = &str> + Clone {
    std::iter::from_fn(move || {
        let next = word.as_bytes().array_windows().position(|[before, at, after]| {
            at.is_ascii_uppercase() && (before.is_ascii_lowercase() || after.is_ascii_lowercase())
        });
        let hump;
        (hump, word) = word.split_at_checked(next.map_or(word.len(), |at| at + 1))?;
        (!hump.is_empty()).then_some(hump)
    })
}

/// Whether a name, or a status, tells of a failed call.
pub fn names_failure(name: &str) -> bool {
    let has_status = name.split(' ').any(|word| is_among(word, "429 500 502 503 504 529"));
    let name = spelled_apart(name);
    let all: Vec<_> = words(&name).collect();
    let has = |list: &str| all.iter().any(|word| is_among(word, list));
    matches!(all[..], ["error" | "err" | "exception"] | ["error", "code"] | ["request", "failed"])
        || has_status && (has("http status code") || has_stem(&name, TROUBLES))
        || has_stem(&name, OUTAGES)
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
        || has(CALLS) && has_stem(&name, TROUBLES)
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
            _ if has("failed failure crashed limited skipped") || names_failure(last) => Self::True,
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
            Self::Words => has_stem(cell, TROUBLES) || names_failure(cell),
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
