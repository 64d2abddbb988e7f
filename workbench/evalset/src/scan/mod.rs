//! The one pass over the rows.

mod catalog;
mod category;
mod combinations;
mod decoder;
mod duplicates;
pub(crate) mod first_cases;
mod identifiers;
mod ids_of;
mod layout;
pub(crate) mod left_out;
mod unknown_labels;
mod unused_columns;
mod values;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use catalog::Catalog;
use catalog::Reply;
pub(crate) use decoder::Detail;
use decoder::{Batch, Decoder};
use first_cases::{FirstCases, first_of_each, named};
pub(crate) use identifiers::{Spelling, Spellings};
pub(crate) use ids_of::ids_of;
use laas_counts::{Counts, Origin};
pub(crate) use layout::{Layout, Role};
pub(crate) use values::Keys;

use crate::cases::CaseRow;
use crate::clusters::{Profiles, add_clusters, with_low_bits};
use crate::groups::{Group, Scopes, Tag};
use crate::partition::{Partitions, Share};
use crate::{Dataset, Query, ScanError, normalize_name};

/// What one thread has collected.
struct Collected {
    hashes: Share<u64>,
    cluster_rows: Option<Share<u128>>,
    case_rows: Option<Share<CaseRow>>,
    numbers: Vec<(u32, Vec<f64>)>,
    /// The rows that have a score but show no answer.
    unanswered: Vec<(u32, Tag, Reply)>,
    /// Its rows by combination.
    rows: Vec<u64>,
    first_cases: FirstCases,
}

/// A finished scan.
pub(crate) struct Scanned {
    /// Everything but the groups' counts.
    pub outline: Counts,
    pub groups: Vec<Group>,
    pub sliced_columns: Vec<String>,
    pub has_cluster: bool,
    /// Whether one verifier can have several rows of an id.
    pub has_repeats: bool,
    pub case_rows: Partitions<CaseRow>,
    /// Scores or times, by the first row of their batch.
    pub numbers: Vec<(u32, Vec<f64>)>,
    /// The rows whose score is that of a failed call.
    pub failed_calls: Vec<u32>,
    cluster_rows: Partitions<u128>,
    tallies: Vec<(Tag, u64)>,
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
    let decoder = || Decoder::new(dataset, &layout, &catalog, detail);
    let rows = dataset.rows() as usize;
    let (hash_shape, cluster_shape, case_shape) =
        (dataset.shape::<u64>(rows), dataset.shape::<u128>(rows), dataset.shape::<CaseRow>(rows));
    let start = || {
        let keeps_clusters = detail == Detail::Counts && layout.has_cluster;
        let collected = Collected {
            hashes: Share::new(hash_shape)?,
            cluster_rows: keeps_clusters.then(|| Share::new(cluster_shape)).transpose()?,
            case_rows: (detail == Detail::Cases).then(|| Share::new(case_shape)).transpose()?,
            numbers: Vec::new(),
            unanswered: Vec::new(),
            rows: Vec::new(),
            first_cases: FirstCases::new(query.listed),
        };
        Ok((decoder(), collected))
    };
    let read = |(decoder, collected): &mut (Decoder, Collected), stretch| {
        decoder.read(stretch, |batch| collected.add(batch))
    };
    let (threads, dataset_sha256) = dataset
        .visit(start, read, needs_cases)
        .map_err(|error| unknown_labels::list_values(dataset, error))?;
    if needs_cases() {
        return Ok(None);
    }
    let found = catalog.finish()?;
    let counted = threads.iter().flat_map(|(decoder, own)| decoder.meanings.iter().zip(&own.rows));
    left_out::check(
        counted.filter_map(|(it, rows)| Some((it.filtered.as_deref()?, *rows))),
        &layout,
    )?;
    let failed_calls = failed_calls(&threads, &found.groups);
    let spellings =
        threads.iter().fold(Spellings::default(), |met, (decoder, _)| met.and(decoder.spellings()));
    if detail == Detail::Cases {
        dataset.spellings.get_or_init(|| spellings);
    }
    let (mut hashes, mut cluster_rows, mut case_rows) = (Vec::new(), Vec::new(), Vec::new());
    let (mut tallies, mut numbers, mut sighted) = (Vec::new(), Vec::new(), Vec::new());
    for (decoder, collected) in threads {
        let tagged = decoder.meanings.iter().zip(collected.rows);
        tallies.extend(tagged.filter_map(|(meaning, rows)| Some((meaning.tag?, rows))));
        numbers.extend(collected.numbers);
        sighted.extend(collected.first_cases.kept);
        hashes.push(collected.hashes);
        cluster_rows.extend(collected.cluster_rows);
        case_rows.extend(collected.case_rows);
    }
    // One file can have both `007` and `7`.
    if dataset.id_spelling != Spelling::Unpadded {
        duplicates::check(dataset, &Partitions::new(hash_shape, hashes), decoder)?;
    }

    let (selection, mapping) = (query.selection.clone(), dataset.mapping.clone());
    let origin = Origin { dataset_sha256, selection, mapping, counted_by: None };
    let listed =
        named(dataset, first_of_each(sighted, &found.groups, query.listed), &found.groups)?;
    let outline = Counts { listed, ..found.outline(&layout, origin) };
    Ok(Some(Scanned {
        outline,
        groups: found.groups,
        sliced_columns: query.slice_by.iter().map(|name| normalize_name(name)).collect(),
        has_cluster: layout.has_cluster,
        has_repeats: layout.has(&Role::Epoch) || catalog.pools_actors.load(Relaxed),
        case_rows: Partitions::new(case_shape, case_rows),
        numbers,
        failed_calls,
        cluster_rows: Partitions::new(cluster_shape, cluster_rows),
        tallies,
    }))
}

fn failed_calls(threads: &[(Decoder, Collected)], groups: &[Group]) -> Vec<u32> {
    let mut most = BTreeMap::<_, Reply>::new();
    for meaning in threads.iter().flat_map(|(decoder, _)| &decoder.meanings) {
        let shown = most.entry(meaning.tag.map(|tag| &tag.of(groups).verifier)).or_default();
        *shown = meaning.reply.max(*shown);
    }
    let rows = threads.iter().flat_map(|(_, collected)| &collected.unanswered);
    let failed =
        rows.filter(|(_, tag, reply)| Some(reply) < most.get(&Some(&tag.of(groups).verifier)));
    failed.map(|(row, ..)| *row).collect()
}

impl Scanned {
    /// The counts of a scan that kept no cases.
    pub fn into_counts(self) -> Result<Counts, ScanError> {
        let scopes = Scopes::new(&self.groups, self.sliced_columns.len());
        let mut samples = scopes.samples(self.tallies.into_iter());
        if self.has_cluster {
            let profiles = Profiles::of_rows(&self.cluster_rows, &scopes.levels)?;
            add_clusters(&mut samples, Profiles::total(profiles));
        }
        Ok(Counts { groups: scopes.arrange(samples, &self.sliced_columns), ..self.outline })
    }
}

impl Collected {
    fn add(&mut self, batch: Batch) -> Result<(), ScanError> {
        self.first_cases.note(&batch);
        self.rows.resize(batch.meanings.len(), 0);
        let rows = self.rows.as_mut_slice();
        for &number in batch.combinations {
            if let Some(count) = rows.get_mut(number as usize) {
                *count += 1;
            }
        }
        self.hashes.add(batch.hashes)?;

        let tags = || batch.row_meanings().map(|meaning| meaning.tag);
        if let Some(cluster_rows) = &mut self.cluster_rows {
            let tagged = batch.cluster_fingerprints.iter().zip(tags());
            cluster_rows.extend(tagged.filter_map(|(&c, tag)| Some(with_low_bits(c, tag?.0))))?;
        }
        if let Some(case_rows) = &mut self.case_rows {
            // With no `cluster` column, the rows that share an id are a cluster.
            let clusters = match batch.cluster_fingerprints {
                [] => batch.id_fingerprints,
                named => named,
            };
            let rows =
                batch.id_fingerprints.iter().zip(clusters).zip(tags()).zip(batch.first_row..);
            case_rows.extend(rows.filter_map(|(((&id, &cluster), tag), row)| {
                Some(CaseRow::new(id, tag?, cluster, row))
            }))?;
        }
        if batch.numbers.is_some() && batch.meanings.iter().any(|it| it.reply < Reply::Answer) {
            let rows = batch.row_meanings().zip(batch.first_row..);
            let rows = rows.filter(|(meaning, _)| meaning.reply < Reply::Answer);
            self.unanswered.extend(rows.filter_map(|(it, row)| Some((row, it.tag?, it.reply))));
        }
        self.numbers.extend(batch.numbers.map(|numbers| (batch.first_row, numbers)));
        Ok(())
    }
}
