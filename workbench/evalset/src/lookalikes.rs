//! Columns that may be one of the eval set's own under another name.

use crate::column;

/// The columns whose absence pools rows or tightens a bound, so that one like them must be noticed.
pub(crate) const GUARDED: [&str; 4] =
    [column::CLUSTER, column::EPOCH, column::CT, column::VERIFIER_ID];

/// Words that say whose call a column is about, or which side of a join it came from.
const OF_A_CALL: [&str; 22] = [
    "api", "call", "check", "code", "eval", "grader", "grading", "http", "is", "json", "judge",
    "left", "llm", "parse", "request", "response", "right", "run", "verifier", "was", "x", "y",
];

/// How a column may show that the verifier's call failed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FailureMark {
    /// By being filled, as `error` is.
    Filled,
    /// By being true, as `timed_out` is. A number there is a setting.
    True,
    /// By anything but a known success, as in `judge_status` or `parse_ok`.
    NoSuccess,
    /// By words such as `timeout`, since a `payment_status` has other values too.
    Words,
}

impl FailureMark {
    /// What a column's normalized name suggests.
    pub fn of(name: &str) -> Option<Self> {
        let has = |wanted: &[&str]| words(name).any(|word| wanted.contains(&word));
        let last = name.rsplit('.').next().unwrap_or(name);
        let own: Vec<_> = words(last).filter(|word| !OF_A_CALL.contains(word)).collect();
        Some(match own.as_slice() {
            _ if name.starts_with("input.") => return None,
            _ if has(&[
                "error",
                "errors",
                "errored",
                "err",
                "exception",
                "exceptions",
                "traceback",
            ]) =>
            {
                Self::Filled
            }
            _ if has(&[
                "timeout", "timed", "timedout", "failed", "failure", "crashed", "fallback",
            ]) =>
            {
                Self::True
            }
            ["status" | "ok" | "success" | "succeeded" | "parsed" | "completed"]
            | ["finish" | "stop", "reason"] => Self::NoSuccess,
            _ if has(&["status", "state"]) => Self::Words,
            _ => return None,
        })
    }
}

/// The runs of letters in some text.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty())
}

/// Whether a column with this normalized name may hold what the verifier was shown.
pub(crate) fn may_hold_inputs(name: &str) -> bool {
    let last = name.rsplit('.').next().unwrap_or(name);
    let mut own =
        words(last).filter(|word| !["x", "y", "left", "right", "text", "user"].contains(word));
    words(name).any(|word| ["input", "inputs"].contains(&word))
        || matches!((own.next(), own.next()), (Some("prompt" | "question"), None))
}

/// Whether a name such as `metadata.cluster` or `epoch_num` may stand for the column `guarded`. A field
/// of the input is what the verifier was shown, and says nothing of the set.
pub fn resembles(name: &str, guarded: &str) -> bool {
    let words: Vec<_> = words(name).collect();
    let last = name.rsplit('.').next().unwrap_or(name);
    // pandas, Polars and DuckDB add these where both tables of a join have the column.
    let last = ["_x", "_y", "_left", "_right", "_1"]
        .iter()
        .find_map(|end| last.strip_suffix(end))
        .unwrap_or(last);
    let is_a_time = ["ms", "millis", "s", "seconds", "time", "unix", "at", "created"]
        .iter()
        .any(|word| words.contains(word));
    !name.starts_with("input.")
        && match guarded {
            column::CLUSTER => words.iter().any(|word| word.starts_with(guarded)),
            column::EPOCH => (words.contains(&guarded) || last == "epochs") && !is_a_time,
            column::CT => {
                last == "tier"
                    || last.split('_').any(|word| {
                        word == guarded || word.starts_with("consequence") && last.ends_with("tier")
                    })
            }
            column::ACTOR_ID => [
                "actor",
                "actorid",
                "actor_name",
                "agent",
                "agent_id",
                "model",
                "model_name",
                guarded,
            ]
            .contains(&last),
            _ => [column::VERIFIER_ID, "verifierid", "verifier_name", "verifier"].contains(&last),
        }
}

/// Whether a column with this name could change which rows are counted together.
pub fn may_group_rows(name: &str) -> bool {
    GUARDED.iter().any(|guarded| resembles(&crate::normalize_name(name), guarded))
}
