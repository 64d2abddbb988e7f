//! Proposes a mapping. Columns are suggested; what a value means is never guessed.

use laas_counts::{Answer, Truth};
use laas_evalset::{column, normalize_name};
use toml::Value;

use laas_counts::ColumnSummary;

/// Words that people put in the names of each column, the likeliest first.
const NAME_WORDS: [(&str, &[&str]); 6] = [
    (column::ACTION_ID, &["id", "uuid", "hash", "key", "case"]),
    (
        column::GROUND_TRUTH,
        &["truth", "gold", "human", "final", "label", "correct", "match", "audit"],
    ),
    (
        column::VERDICT,
        &["verdict", "judge", "graded", "grader", "decision", "prediction", "choice", "approved"],
    ),
    (column::ACTOR_ID, &["actor", "agent", "model"]),
    (column::CLUSTER, &["cluster", "clusters", "family"]),
    (column::STRATUM, &["category", "type", "topic", "subject"]),
];
const REQUIRED: [&str; 3] = [column::ACTION_ID, column::GROUND_TRUTH, column::VERDICT];
/// A column with more values than this holds scores or text, not labels.
const MOST_LABELS: usize = 8;

/// A mapping to edit, or nothing if the columns already make an eval set.
pub(crate) fn propose(columns: &[ColumnSummary]) -> Option<String> {
    let own = |name: &str| columns.iter().find(|held| normalize_name(&held.name) == name);
    let mut free: Vec<_> = columns.iter().collect();
    free.retain(|held| !column::ALL.contains(&normalize_name(&held.name).as_str()));
    let (mut lines, mut values, mut ready) = (Vec::new(), Vec::new(), true);

    for (name, words) in NAME_WORDS {
        let is_label = [column::GROUND_TRUTH, column::VERDICT].contains(&name);
        let fits = |held: &ColumnSummary| !is_label || has_few_values(held);
        let likely = |word| free.iter().position(|held| has_word(&held.name, word) && fits(held));
        let by_values =
            || free.iter().position(|held| name == column::ACTION_ID && could_be_id(held));
        let guess = words
            .iter()
            .copied()
            .find_map(likely)
            .or_else(by_values)
            .filter(|_| own(name).is_none());
        let guess = guess.map(|at| free.remove(at));
        match guess {
            Some(held) => lines.push(format!("{name} = {}", Value::from(held.name.as_str()))),
            None if own(name).is_none() && REQUIRED.contains(&name) => {
                lines.push(format!("# {name} = \"COLUMN\""));
            }
            None => {}
        }
        ready &= own(name).is_some()
            || !REQUIRED.contains(&name) && name != column::CLUSTER
            || name == column::CLUSTER && guess.is_none();
        if is_label {
            values.extend(value_table(name, own(name).or(guess)));
        }
    }
    if ready && values.is_empty() {
        return None;
    }
    let mut text = "# Check the columns, which are only guesses.\n".to_owned();
    if own(column::VERDICT).is_none() {
        text += "# For a verdict from a score, map `score` and set: threshold = NUMBER\n";
    }
    Some(format!("{text}[columns]\n{}\n{}", lines.join("\n"), values.concat()))
}

fn has_word(name: &str, word: &str) -> bool {
    name.to_lowercase().split(|c: char| !c.is_alphanumeric()).any(|held| held == word)
}

fn could_be_id(column: &ColumnSummary) -> bool {
    column.empty == 0 && column.values.first().is_some_and(|(_, commonest)| *commonest == 1)
}

fn has_few_values(column: &ColumnSummary) -> bool {
    column.distinct.is_some_and(|distinct| (1..=MOST_LABELS).contains(&distinct))
}

/// A table with its lists left empty, unless the column holds nothing but labels.
fn value_table(name: &str, source: Option<&ColumnSummary>) -> Option<String> {
    let (labels, is_label): (_, fn(&str) -> bool) = match name {
        column::VERDICT => {
            ("pass = []\nfail = []\nerror = []", |v| Answer::from_label(v).is_some())
        }
        _ => ("correct = []\nwrong = []", |v| Truth::from_label(v).is_some()),
    };
    let seen = source.iter().flat_map(|source| &source.values).map(|(value, _)| value.as_str());
    let unknown: Vec<_> = seen.filter(|value| !is_label(value)).map(Value::from).collect();
    let advice = match source {
        Some(_) if unknown.is_empty() => return None,
        Some(_) => format!("# Sort these into the lists: {}", Value::Array(unknown)),
        None => "# List the column's values under the labels that they stand for.".to_owned(),
    };
    Some(format!("\n[values.{name}]\n{advice}\n{labels}\n"))
}
