//! The one pass over the rows.

mod catalog;
mod category;
mod combinations;
mod decoder;
mod duplicates;
pub(crate) mod first_cases;
mod layout;
mod unknown_labels;
mod values;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use catalog::Catalog;
use decoder::{Batch, Decoder, explain};
use first_cases::{FirstCases, first_of_each, named};
use laas_counts::{Counts, Origin};
pub use layout::LOOKALIKES;
use layout::{Layout, Role};
use values::Keys;

use crate::cases::CaseRow;
use crate::clusters::{PARTITION_BITS, add_clusters, with_low_bits};
use crate::dataset::Stretch;
use crate::groups::{Group, Scopes, Tag};
use crate::partition::Partitions;
use crate::{Dataset, Query, ScanError, Usage, column, normalize_name};

/// How much of each row is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    /// Nothing but its cluster, if it has one.
    Counts,
    /// Enough to match it with other rows.
    Cases,
}

/// What one thread, and in the end the whole scan, has collected.
pub(crate) struct Collected {
    hashes: Partitions<u64>,
    cluster_rows: Partitions<u128>,
    pub case_rows: Partitions<CaseRow>,
    /// Scores or times, by the first row of their batch.
    pub numbers: Vec<(u32, Vec<f64>)>,
    tallies: Vec<(Tag, u64)>,
}

/// A finished scan.
pub(crate) struct Scanned {
    /// Everything but the groups' counts.
    pub outline: Counts,
    pub groups: Vec<Group>,
    pub sliced_columns: Vec<String>,
    pub has_cluster: bool,
    pub collected: Collected,
}

/// Reads, checks and collects every row. Gives nothing if counts turn out not to be enough.
pub(crate) fn run(
    dataset: &Dataset,
    query: &Query,
    detail: Detail,
) -> Result<Option<Scanned>, ScanError> {
    let layout = Layout::new(dataset, query)?;
    let catalog = Catalog::new(&layout, query);
    let needs_cases = || detail == Detail::Counts && catalog.pools_actors.load(Relaxed);
    let decoder = |detail| Decoder::new(dataset, &layout, &catalog, detail == Detail::Cases);
    let empty = || Collected::new(dataset.rows());

    let (threads, dataset_sha256) = dataset
        .visit(
            || (decoder(detail), empty(), Vec::new(), FirstCases::new(query.listed)),
            |(decoder, collected, rows, first), stretch| {
                decoder.read(stretch, |batch| {
                    first.note(&batch);
                    collected.add(batch, rows);
                })
            },
            needs_cases,
        )
        .map_err(|error| unknown_labels::list_values(dataset, error))?;
    if needs_cases() {
        return Ok(None);
    }
    let found = catalog.finish()?;
    let (mut collected, mut sighted) = (empty(), Vec::new());
    for (decoder, mut more, rows, first) in threads {
        sighted.extend(first.kept);
        let tagged = decoder.meanings.iter().zip(rows);
        more.tallies.extend(tagged.filter_map(|(meaning, rows)| Some((meaning.tag?, rows))));
        collected = collected.merge(more);
    }
    let hashes = std::mem::replace(&mut collected.hashes, Partitions::new(0));
    duplicates::check(dataset, hashes, || decoder(Detail::Counts))?;

    let (selection, mapping) = (query.selection.clone(), dataset.mapping.clone());
    let outline = Counts {
        origin: Origin { dataset_sha256, selection, mapping },
        verifiers_in_set: found.verifiers_in_set,
        verifiers: found.verifiers,
        has_tiers: layout.has(&Role::Tier),
        has_verdicts: layout.has(&Role::Verdict),
        has_own_truth: layout.has(&Role::OwnTruth),
        groups: Vec::new(),
        listed: named(first_of_each(sighted, &found.groups, query.listed), &found.groups),
    };
    let sliced_columns = query.slice_by.iter().map(|name| normalize_name(name)).collect();
    let (groups, has_cluster) = (found.groups, layout.has_cluster);
    Ok(Some(Scanned { outline, groups, sliced_columns, has_cluster, collected }))
}

impl Scanned {
    /// The counts of a scan that kept no cases.
    pub fn into_counts(self) -> Counts {
        let scopes = Scopes::new(&self.groups, self.sliced_columns.len());
        let mut samples = scopes.samples(self.collected.tallies.into_iter());
        if self.has_cluster {
            add_clusters(&mut samples, &self.collected.cluster_rows, &scopes.levels);
        }
        Counts { groups: scopes.arrange(samples, &self.sliced_columns), ..self.outline }
    }
}

impl Collected {
    fn new(rows: u32) -> Self {
        Self {
            hashes: Partitions::new(duplicates::partition_bits(rows)),
            cluster_rows: Partitions::new(PARTITION_BITS),
            case_rows: Partitions::new(PARTITION_BITS),
            numbers: Vec::new(),
            tallies: Vec::new(),
        }
    }

    /// `rows` counts this thread's rows by combination.
    fn add(&mut self, batch: Batch, rows: &mut Vec<u64>) {
        rows.resize(batch.meanings.len(), 0);
        for &number in batch.combinations {
            if let Some(count) = rows.get_mut(number as usize) {
                *count += 1;
            }
        }
        self.hashes.extend(batch.hashes.iter().copied());

        let tags = batch.row_meanings().map(|meaning| meaning.tag);
        if batch.id_fingerprints.is_empty() {
            let tagged = batch.cluster_fingerprints.iter().zip(tags);
            self.cluster_rows.extend(tagged.filter_map(|(&c, tag)| Some(with_low_bits(c, tag?.0))));
        } else {
            // With no `cluster` column, the rows that share an id are a cluster.
            let clusters = match batch.cluster_fingerprints {
                [] => batch.id_fingerprints,
                named => named,
            };
            let rows = batch.id_fingerprints.iter().zip(clusters).zip(tags).zip(batch.first_row..);
            self.case_rows.extend(rows.filter_map(|(((&id, &cluster), tag), row)| {
                Some(CaseRow::new(id, tag?, cluster, row))
            }));
        }
        self.numbers.extend(batch.numbers.map(|numbers| (batch.first_row, numbers)));
    }

    fn merge(mut self, mut other: Self) -> Self {
        self.numbers.append(&mut other.numbers);
        self.tallies.append(&mut other.tallies);
        Self {
            hashes: self.hashes.merge(other.hashes),
            cluster_rows: self.cluster_rows.merge(other.cluster_rows),
            case_rows: self.case_rows.merge(other.case_rows),
            ..self
        }
    }
}

/// The `action_id` of each of these rows, read again from the files.
pub(crate) fn ids_of(dataset: &Dataset, rows: &[u32]) -> Result<BTreeMap<u32, String>, ScanError> {
    let mut rows = rows.to_vec();
    rows.sort_unstable();
    let within = |first: u32, count: usize| {
        let before = |limit: usize| rows.partition_point(|&row| (row as usize) < limit);
        rows.get(before(first as usize)..before(first as usize + count)).unwrap_or_default()
    };
    let read = |found: &mut Vec<(u32, String)>, Stretch { source, piece, mut first_row }| {
        let mut missing = within(first_row, piece.rows).len();
        let source = dataset.source(source);
        let at = source.columns().iter().position(|name| normalize_name(name) == column::ACTION_ID);
        let Some(at) = at.filter(|_| missing > 0) else { return Ok(()) };
        let mut batches = source.read(piece, &[(at, Usage::Value)])?;
        while missing > 0
            && let Some(array) = batches.next().transpose()?.and_then(|mut arrays| arrays.pop())
        {
            let ids = Keys::identifiers(&array);
            let ids = ids.map_err(|fault| explain(dataset, first_row, column::ACTION_ID, fault))?;
            for &row in within(first_row, array.len()) {
                let id = ids.get((row - first_row) as usize);
                found.push((row, String::from_utf8_lossy(&id).into_owned()));
                missing -= 1;
            }
            first_row += array.len() as u32;
        }
        Ok(())
    };
    Ok(dataset.visit(Vec::new, read, || false)?.0.into_iter().flatten().collect())
}
