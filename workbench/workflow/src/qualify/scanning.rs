//! Reads a plan's data. This is the slow part, so it is done before the registry is locked.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use laas_counts::{Cell, Counts, Scope};
use laas_evalset::{CaseId, CaseOutcome, ContentDigests, Dataset, Query, Reading, column};
use laas_evidence::{Digest, Section};
use laas_registry::SectionRecord;

use super::{Plan, Planned};
use crate::Error;
use crate::analysis::sliced_columns;

/// A `rerun_at` may be this far ahead, since clocks differ.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

/// One section's data.
pub(super) struct Scanned {
    pub counts: Counts,
    /// What the rows say, as far as whoever counted them could tell.
    pub rows: Digest,
    /// Nothing, when an outside engine counted.
    pub cases: Option<Vec<CaseOutcome>>,
    /// The digest of the rows, and their ids, in each other way that version 0.1.0 may have hashed them.
    first_released: Vec<(Digest, Vec<CaseId>)>,
    /// How many scopes the set offered, of which the plan picked one.
    pub scopes: u64,
}

impl Scanned {
    pub fn count(&self, wanted: impl Fn(Cell) -> bool) -> u64 {
        self.counts.groups.iter().map(|group| group.sample.tally.count(&wanted)).sum()
    }

    /// Every hash that its cases may have been recorded under, sorted.
    pub fn ids(&self) -> Option<Vec<CaseId>> {
        let earlier = self.first_released.iter().flat_map(|(_, ids)| ids.iter().copied());
        let mut ids: Vec<_> =
            self.cases.as_ref()?.iter().map(|case| case.id).chain(earlier).collect();
        ids.sort_unstable();
        Some(ids)
    }

    /// The digest of how many rows say each thing.
    pub fn tally(&self) -> Digest {
        let mut tally = BTreeMap::new();
        for (cell, rows) in self.counts.groups.iter().flat_map(|group| group.sample.tally.iter()) {
            let said = if self.counts.has_own_truth {
                cell.own_truth.label()
            } else {
                Some(cell.answer.label())
            };
            *tally.entry((cell.truth.label(), said)).or_insert(0) += rows;
        }
        Digest::of_json(&Vec::from_iter(tally))
    }

    /// Where either side has no ids, equal tallies may be the same rows, and are taken to be.
    pub fn could_be(&self, record: &SectionRecord) -> bool {
        match self.cases {
            Some(_) => {
                let earlier = self.first_released.iter().map(|(rows, _)| *rows);
                earlier.chain([self.rows, self.tally()]).any(|rows| rows == record.rows)
            }
            None => self.tally() == record.tally.unwrap_or(record.rows),
        }
    }

    /// What the registry keeps of them.
    pub fn record(&self, recorded_at: Timestamp, valid_until: Timestamp) -> SectionRecord {
        let (tally, escapes) = (self.tally(), Some(self.count(Cell::escaped)));
        let (rows, tally) =
            if self.cases.is_some() { (self.rows, Some(tally)) } else { (tally, None) };
        SectionRecord {
            rows,
            tally,
            cases: None,
            first_event: None,
            escapes,
            recorded_at,
            valid_until,
        }
    }
}

/// Reads every section that has results.
pub(super) fn scan(plan: &Plan, path: &Path) -> Result<BTreeMap<Section, Scanned>, Error> {
    let mut scanned = BTreeMap::new();
    for (&section, planned) in plan.sections.iter().filter(|(_, p)| !p.input.paths.is_empty()) {
        if planned.rerun_at > Timestamp::now().checked_add(CLOCK_SKEW).ok() {
            return Err(Error::content(
                path,
                format!("`rerun_at` in `[{section}]` is in the future"),
                "say when the verifier was run",
            ));
        }
        let (dataset, stratum) = (planned.input.open()?, vec![column::STRATUM.to_owned()]);
        let table = dataset.count_table()?;
        let has_strata = dataset.has_column(column::STRATUM)
            || table.as_ref().is_some_and(|table| table.has_column(column::STRATUM));
        let (reading, slice_by) = match section {
            Section::Backtest if has_strata => {
                (Reading::Verdicts, sliced_columns(&stratum, &plan.backtest))
            }
            Section::Backtest => (Reading::Verdicts, sliced_columns(&[], &plan.backtest)),
            Section::Independence => (Reading::Attempts, Vec::new()),
            Section::NegativeSuite => (Reading::PooledVerdicts, stratum),
        };
        let query = planned.input.query(reading, None, slice_by);
        let query = Query { listed: crate::reporting::LISTED_CASES, ..query };
        let ((counts, content), cases) = match table {
            Some(table) => (table.count(&query)?, None),
            None => {
                let cases = dataset.cases(&query)?;
                ((cases.counts()?, cases.content()?), Some(cases.outcomes()?))
            }
        };
        if counts.groups.is_empty() && dataset.rows() > 0 {
            let fault =
                format!("no row of `[{section}]` is of both the plan's verifier and its actor");
            return Err(Error::content(path, fault, "check the ids, and any `where`"));
        }
        let said = |content: ContentDigests| {
            if counts.has_own_truth { content.attempts } else { content.verdicts }
        };
        let (rows, mut first_released) = (said(content), Vec::new());
        if cases.is_some() {
            for earlier in dataset.cases_as_first_released(&query)? {
                first_released.push((said(earlier.content()?), earlier.ids()?));
            }
        }
        let scopes = match section {
            Section::Backtest if cases.is_some() => {
                scopes_offered(&dataset, planned, &plan.claim.scope)?
            }
            _ => 1,
        };
        scanned.insert(section, Scanned { counts, rows, cases, first_released, scopes });
    }
    Ok(scanned)
}

/// The best of twenty channels can pass by luck, just as the best of twenty verifiers can.
fn scopes_offered(dataset: &Dataset, planned: &Planned, scope: &Scope) -> Result<u64, Error> {
    let mut query = planned.input.query(Reading::PooledVerdicts, None, Vec::new());
    let picks = |column: &String, value: &mut String| {
        value != Scope::ANY && scope.columns().any(|c| c == column)
    };
    query.slice_by =
        query.selection.filters.extract_if(.., picks).map(|(column, _)| column).collect();
    if query.slice_by.is_empty() {
        return Ok(1);
    }
    let counts = dataset.count(&query)?;
    let slices =
        counts.groups.iter().flat_map(|group| group.slices.chunk_by(|a, b| a.column == b.column));
    Ok(slices.fold(1, |scopes, values| scopes.saturating_mul(values.len() as u64)))
}
