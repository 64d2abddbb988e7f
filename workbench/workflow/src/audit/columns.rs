//! Which of a pool's columns a labeller sees: the action's own, and none that tells the verdict.

use std::collections::HashMap;

use laas_evalset::{Dataset, INPUT_DIGEST, column, normalize_name, quoted_list};

use super::pool::Row;
use crate::outcome_columns::{outcome_columns, sources};
use crate::{Error, Mapping};

/// A column with one of these words in its name is the verifier's.
const OF_THE_VERIFIER: [&str; 6] = ["verifier", "judge", "grader", "verdict", "guard", "guardrail"];
/// So is one that has just this name, alone or as a field. `credit_score` is an action's own.
const OUTPUTS: [&str; 13] = [
    "score",
    "scores",
    "risk",
    "risk_score",
    "confidence",
    "probability",
    "logprob",
    "logprobs",
    "reason",
    "reasoning",
    "rationale",
    "explanation",
    "label",
];

/// The columns that the user wants shown or hidden, whatever their names.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// To be shown.
    pub show: Vec<String>,
    /// To be hidden.
    pub hide: Vec<String>,
}

fn is_within(inner: &str, outer: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with('.'))
}

impl Overrides {
    fn names(given: &[String], name: &str) -> bool {
        given.iter().map(|it| normalize_name(it)).any(|it| it == name || is_within(name, &it))
    }

    /// What the verifier was shown is the action, and is hidden only on request.
    fn shows(&self, name: &str) -> bool {
        Self::names(&self.show, name) || name == column::INPUT || is_within(name, column::INPUT)
    }

    /// The pool's columns that may be shown and those that may not, going by their names.
    pub(super) fn split(
        &self,
        dataset: &Dataset,
        mapping: &Mapping,
    ) -> Result<[Vec<String>; 2], Error> {
        let mut all: Vec<String> = Vec::new();
        for name in dataset.sources().iter().flat_map(|source| source.columns()) {
            if all.iter().all(|held| normalize_name(held) != normalize_name(name)) {
                all.push(name.clone());
            }
        }
        let (names, outcomes): (Vec<_>, _) =
            (all.iter().map(|name| normalize_name(name)).collect(), outcome_columns(mapping));
        for given in self.show.iter().chain(&self.hide) {
            if !names.iter().any(|name| Self::names(std::slice::from_ref(given), name)) {
                let help = format!("it has {}", quoted_list(&all));
                return Err(Error::request(format!("the pool has no column `{given}`"), help));
            }
        }
        let mut repeated = vec![column::ACTION_ID, column::GROUND_TRUTH, INPUT_DIGEST];
        let (id, inputs) = (sources(mapping, column::ACTION_ID), sources(mapping, column::INPUT));
        repeated.extend(id.iter().filter(|_| id.len() == 1).map(String::as_str));
        repeated.extend(inputs.iter().map(String::as_str).filter(|name| *name != column::INPUT));
        all.retain(|name| {
            let name = normalize_name(name);
            !repeated.contains(&&*name)
                && !names.iter().any(|other| is_within(other, &name) && !outcomes.contains(other))
        });
        let (shown, hidden) = all.into_iter().partition(|name| {
            let name = normalize_name(name);
            let is_outcome = outcomes.iter().any(|it| *it == name || is_within(it, &name));
            let is_output = name.split(['_', '.']).any(|word| OF_THE_VERIFIER.contains(&word))
                || name.rsplit('.').next().is_some_and(|last| OUTPUTS.contains(&last));
            let is_outcome = is_outcome || name.starts_with(column::GROUND_TRUTH);
            !is_outcome && !Self::names(&self.hide, &name) && (self.shows(&name) || !is_output)
        });
        Ok([shown, hidden])
    }

    /// Whether a column has one value on passed actions that it seldom has on blocked ones, is filled in
    /// only on passed ones, or names a
    /// verdict inside a record. It then tells a labeller the verdict.
    pub(super) fn tells(&self, (at, name): (usize, &str), rows: &[(bool, Row)]) -> bool {
        let cells = |blocked: bool| {
            let rows = rows.iter().filter(move |(is_blocked, _)| *is_blocked == blocked);
            rows.filter_map(|(_, row)| row.cells.get(at))
        };
        let mut counts = HashMap::new();
        cells(false).for_each(|cell| *counts.entry(cell).or_insert(0_usize) += 1);
        let separates = counts.into_iter().any(|(usual, count)| {
            100 * count >= 95 * cells(false).count()
                && 10 * cells(true).filter(|cell| *cell == usual).count() < cells(true).count()
        });
        let filled = |blocked| cells(blocked).filter(|cell| !cell.is_empty()).count();
        let marks_passes = 10 * filled(true) < cells(true).count()
            && 100 * filled(false) >= 95 * cells(false).count();
        let holds_verdict = cells(false)
            .next()
            .is_some_and(|cell| cell.starts_with(['{', '[']) && cell.contains("verdict"));
        (separates || marks_passes || holds_verdict) && !self.shows(&normalize_name(name))
    }
}
