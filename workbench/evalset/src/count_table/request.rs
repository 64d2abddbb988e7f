//! What an outside engine is asked to count.

use std::collections::BTreeMap;

use itertools::Itertools;
use laas_counts::SqlEngine;
use serde::{Deserialize, Serialize};

use crate::{ScanError, column, normalize_name};

pub(super) const LABELS: [&str; 3] =
    [column::GROUND_TRUTH, column::VERDICT, column::VERIFIER_TRUTH];
const GROUPING: [&str; 4] = [column::CT, column::VERIFIER_ID, column::ACTOR_ID, column::EPOCH];

/// A table of eval results that stays where it is, and how to count it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CountRequest {
    /// The engine that will run the query.
    pub engine: SqlEngine,
    /// The table or view, with dots between its catalog, schema and name.
    pub table: String,
    /// Which state of the table is counted.
    pub snapshot: String,
    /// Whether the query itself reads that snapshot. Otherwise the id is the user's word.
    pub time_travel: bool,
    /// The table's columns, as it spells them.
    pub columns: Vec<String>,
    /// The columns that, by the user's word, show no failed call, no repeat and no second verifier.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<String>,
    /// Columns to slice by, besides `stratum`.
    pub slice_by: Vec<String>,
    /// Only this actor's rows.
    pub actor: Option<String>,
    /// Only rows that have each of these values in these columns.
    pub filters: BTreeMap<String, String>,
}

impl CountRequest {
    pub(super) fn check(&self) -> Result<(), ScanError> {
        let refuse = |fault: String| Err(ScanError::CountRequest { fault });
        let named = self.columns.iter().chain(&self.slice_by).chain(self.filters.keys());
        let names = named.chain(&self.ignored).map(String::as_str).chain(self.table.split('.'));
        for name in names.chain([self.snapshot.as_str()]) {
            // Spark fills in `${…}` even between quotes.
            if name.trim().is_empty() || name.contains("${") || name.contains(char::is_control) {
                return refuse(format!("{name:?} cannot be written safely as a name in SQL"));
            }
        }
        let required = [column::ACTION_ID, column::GROUND_TRUTH].map(str::to_owned);
        let wanted = required.into_iter().chain(self.sliced()).chain(self.filters.keys().cloned());
        match wanted.into_iter().find(|name| !self.has(name)) {
            Some(name) => refuse(format!("`--columns` does not list `{name}`")),
            None if !self.has(column::VERDICT) && !self.has(column::VERIFIER_TRUTH) => {
                refuse(format!("`--columns` does not list `{}`", column::VERDICT))
            }
            None => Ok(()),
        }
    }

    /// Whether the user answers for a column. That cannot be done for one that the query could count.
    pub(super) fn ignores(&self, name: &str) -> bool {
        let name = normalize_name(name);
        (name == column::SCORE || !column::ALL.contains(&&*name))
            && self.ignored.iter().any(|ignored| normalize_name(ignored) == name)
    }

    /// Refuses a table with columns of which nothing is known, since a scan might refuse it for them.
    pub(super) fn check_covers(&self, columns: &[String]) -> Result<(), ScanError> {
        let mut counted = self.categories();
        counted.extend([column::ACTION_ID, column::CLUSTER].map(str::to_owned));
        let is_unread =
            |name: &&String| !counted.contains(&normalize_name(name)) && !self.ignores(name);
        match columns.iter().filter(is_unread).join(",") {
            columns if columns.is_empty() => Ok(()),
            columns => Err(ScanError::UnreadColumns { table: self.table.clone(), columns }),
        }
    }

    /// How the table spells a column.
    pub(super) fn spelling(&self, name: &str) -> Option<&str> {
        self.columns.iter().map(String::as_str).find(|held| normalize_name(held) == name)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.spelling(name).is_some()
    }

    /// The columns whose slices have their clusters and repeats counted.
    pub(super) fn sliced(&self) -> Vec<String> {
        let stratum = self.has(column::STRATUM).then_some(column::STRATUM);
        let names = stratum.into_iter().chain(self.slice_by.iter().map(String::as_str));
        names.map(normalize_name).unique().collect()
    }

    /// The columns that rows are counted by, in the order of a `rows_with` line's key.
    pub(super) fn categories(&self) -> Vec<String> {
        let (known, sliced) = (LABELS.into_iter().chain(GROUPING), self.sliced());
        let chosen = sliced.iter().chain(self.filters.keys()).map(String::as_str);
        known.filter(|name| self.has(name)).chain(chosen).map(normalize_name).unique().collect()
    }

    /// Whether rows can share a cluster, so that counting them is not enough.
    pub(super) fn has_clusters(&self) -> bool {
        [column::CLUSTER, column::EPOCH, column::ACTOR_ID].into_iter().any(|name| self.has(name))
    }
}
