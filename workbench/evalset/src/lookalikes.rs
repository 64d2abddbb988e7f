//! Columns that may be one of the eval set's own under another name.

use crate::column;

/// The columns whose absence pools rows or tightens a bound, so that one like them must be noticed.
pub(crate) const GUARDED: [&str; 4] =
    [column::CLUSTER, column::EPOCH, column::CT, column::VERIFIER_ID];

/// Whether a name such as `metadata.cluster` or `epoch_num` may stand for the column `guarded`. A field
/// of the input is what the verifier was shown, and says nothing of the set.
pub fn resembles(name: &str, guarded: &str) -> bool {
    let words: Vec<_> = name.split(|c: char| !c.is_alphabetic()).collect();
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
