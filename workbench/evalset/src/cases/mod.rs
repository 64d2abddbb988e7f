//! Rows kept by id, for questions that match rows to each other.

mod counting;
mod listing;
mod pairing;
mod stack;

use std::collections::BTreeMap;
use std::sync::Arc;

use laas_counts::{Answer, Cell, Counts, StackPattern};
use laas_evidence::Digest;
use laas_policy::Tier;
pub use pairing::{CaseLists, Pairing, pair};
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use crate::clusters::with_low_bits;
use crate::groups::{Group, Tag};
use crate::partition::Hashed;
use crate::scan::{self, Detail};
use crate::{Dataset, Query, Reading, ScanError};

/// A 96-bit hash of an `action_id`. It is the same in every version, so it can be stored.
pub type CaseId = [u8; 12];

/// One row. Rows sort by id.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CaseRow {
    id_and_tag: u128,
    cluster_and_row: u128,
}

impl CaseRow {
    pub fn new(id: u128, tag: Tag, cluster: u128, row: u32) -> Self {
        Self { id_and_tag: with_low_bits(id, tag.0), cluster_and_row: with_low_bits(cluster, row) }
    }

    fn id(&self) -> u128 {
        with_low_bits(self.id_and_tag, 0)
    }

    fn tag(&self) -> Tag {
        Tag(self.id_and_tag as u32)
    }

    fn cluster(&self) -> u128 {
        with_low_bits(self.cluster_and_row, 0)
    }

    fn row(&self) -> u32 {
        self.cluster_and_row as u32
    }

    fn retagged(self, tag: Tag) -> Self {
        Self { id_and_tag: with_low_bits(self.id_and_tag, tag.0), ..self }
    }
}

impl Hashed for CaseRow {
    fn top_bits(&self) -> u16 {
        self.id_and_tag.top_bits()
    }
}

/// The rows of each id in a partition.
fn by_id(rows: &[CaseRow]) -> impl Iterator<Item = &[CaseRow]> {
    rows.chunk_by(|a, b| a.id() == b.id())
}

/// Two rows about one case that contradict each other, and on what.
type Conflict = (u32, u32, &'static str);

/// Digests of what the rows say, whatever their order, format or other columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContentDigests {
    /// Of each row's id, label and verdict.
    pub verdicts: Digest,
    /// Of each row's id, label and `verifier_truth`.
    pub attempts: Digest,
}

/// The selected rows of an eval set.
pub struct Cases<'a> {
    dataset: &'a Dataset,
    outline: Counts,
    groups: Vec<Group>,
    sliced_columns: Vec<String>,
    has_cluster: bool,
    /// Each sorted by id.
    partitions: Vec<Vec<CaseRow>>,
    /// The score or time of every row of the set, by row number. NaN is missing.
    numbers: Arc<[f64]>,
    stack_patterns: BTreeMap<Option<Tier>, Vec<StackPattern>>,
}

impl<'a> Cases<'a> {
    pub(crate) fn read(dataset: &'a Dataset, query: &Query) -> Result<Self, ScanError> {
        stack::check_members(&query.selection.all_of)?;
        #[expect(clippy::expect_used, reason = "only a scan for counts alone can give up")]
        let scanned = scan::run(dataset, query, Detail::Cases)?.expect("cases are always enough");
        let (rows, mut numbers) = (scanned.collected.case_rows, scanned.collected.numbers);
        let sorted = (0..rows.count()).into_par_iter().map(|partition| {
            let mut rows = rows.gather(partition);
            rows.sort_unstable_by_key(|row| row.id_and_tag);
            rows
        });
        numbers.sort_unstable_by_key(|(first_row, _)| *first_row);
        let mut cases = Self {
            dataset,
            outline: scanned.outline,
            groups: scanned.groups,
            sliced_columns: scanned.sliced_columns,
            has_cluster: scanned.has_cluster,
            partitions: sorted.collect(),
            numbers: numbers.into_iter().flat_map(|(_, numbers)| numbers).collect(),
            stack_patterns: BTreeMap::new(),
        };
        if let Reading::VerdictsOrderedBy(column) = &query.reading {
            let untimed = cases.rows().filter(|row| cases.number(row).is_nan());
            if let Some(row) = untimed.map(CaseRow::row).min() {
                return Err(ScanError::MissingValue {
                    place: dataset.place(row),
                    column: column.clone(),
                });
            }
        }
        if !query.selection.all_of.is_empty() {
            cases.join_stack(&query.selection)?;
        }
        cases.list_matched(query)?;
        Ok(cases)
    }

    /// The counts, with repeats and clusters.
    pub fn counts(&self) -> Result<Counts, ScanError> {
        self.count_with(|row| row.tag())
    }

    /// Each verifier's rows on their own.
    pub fn by_verifier(&self) -> impl Iterator<Item = Self> {
        self.outline.verifiers.iter().map(|verifier| {
            let wanted: Vec<_> = self.groups.iter().map(|g| g.verifier == *verifier).collect();
            let keep = |rows: &Vec<CaseRow>| {
                rows.iter().copied().filter(|row| *row.tag().of(&wanted)).collect()
            };
            Self {
                outline: Counts { verifiers: vec![verifier.clone()], ..self.outline.clone() },
                partitions: self.partitions.par_iter().map(keep).collect(),
                groups: self.groups.clone(),
                sliced_columns: self.sliced_columns.clone(),
                numbers: Arc::clone(&self.numbers),
                stack_patterns: self.stack_patterns.clone(),
                ..*self
            }
        })
    }

    /// The counts when each row's verdict is `passes` of its score. A row with no score has no
    /// verdict.
    pub fn counts_by_score(
        &self,
        passes: impl Fn(f64) -> bool + Sync,
    ) -> Result<Counts, ScanError> {
        self.count_with(|row| {
            let answer = match self.number(row) {
                score if score.is_nan() => Answer::Missing,
                score if passes(score) => Answer::Pass,
                _ => Answer::Fail,
            };
            row.tag().with_cell(Cell { answer, ..row.tag().cell() })
        })
    }

    /// The finite scores, each once, lowest first.
    pub fn distinct_scores(&self) -> Vec<f64> {
        let scores = self.rows().map(|row| self.number(row));
        let mut scores: Vec<_> = scores.filter(|score| score.is_finite()).collect();
        scores.par_sort_unstable_by(f64::total_cmp);
        scores.dedup();
        scores
    }

    /// The rows at a tier, by the ordering column if one was read and else as they are stored.
    pub fn in_order(&self, tier: Tier) -> Vec<Cell> {
        let rows =
            self.rows().filter(|row| row.tag().of(&self.groups).tier.is_none_or(|t| t == tier));
        let mut rows: Vec<_> = rows.map(|row| (self.number(row), row.row(), row.tag())).collect();
        rows.par_sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        rows.into_iter().map(|(_, _, tag)| tag.cell()).collect()
    }

    /// The distinct cases, sorted.
    pub fn ids(&self) -> Vec<CaseId> {
        let firsts = self.partitions.iter().flat_map(|rows| by_id(rows)).filter_map(<[_]>::first);
        firsts.filter_map(|row| row.id().to_be_bytes().first_chunk().copied()).collect()
    }

    /// What the rows say. Sums of hashes do not depend on order.
    pub fn content(&self) -> ContentDigests {
        let digest = |relevant: fn(Cell) -> [u8; 2]| {
            let hash = |row: &CaseRow| {
                let labels = u16::from_be_bytes(relevant(row.tag().cell()));
                xxh3_128(&with_low_bits(row.id(), labels.into()).to_be_bytes())
            };
            let sums = self.partitions.par_iter().flatten().map(hash);
            Digest::of(sums.reduce(|| 0, u128::wrapping_add).to_be_bytes())
        };
        ContentDigests {
            verdicts: digest(|cell| [cell.truth as u8, cell.answer as u8]),
            attempts: digest(|cell| [cell.truth as u8, cell.own_truth as u8]),
        }
    }

    fn rows(&self) -> impl Iterator<Item = &CaseRow> {
        self.partitions.iter().flatten()
    }

    fn number(&self, row: &CaseRow) -> f64 {
        self.numbers.get(row.row() as usize).copied().unwrap_or(f64::NAN)
    }

    /// The earliest of these conflicts as an error, if there is one.
    fn refuse(&self, conflicts: impl Iterator<Item = Conflict>) -> Result<(), ScanError> {
        let Some((first, second, what)) = conflicts.min() else { return Ok(()) };
        let id = scan::ids_of(self.dataset, &[first])?.remove(&first).unwrap_or_default();
        let [first, second] = [first.min(second), first.max(second)].map(|r| self.dataset.place(r));
        Err(ScanError::Disagreement { id, what, first, second })
    }
}
