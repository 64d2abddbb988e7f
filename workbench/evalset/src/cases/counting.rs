//! Counts rows that may share an id: distinct cases, flips between epochs, and clusters.

use hashbrown::HashMap;
use laas_counts::{Answer, CaseCounts, Cell, Counts, Truth, VerifierCounts};

use super::{CaseRow, Cases, Conflict, Loader, by_id};
use crate::ScanError;
use crate::clusters::{ClusterCounter, add_clusters};
use crate::groups::{Scopes, Tag, number};
use crate::partition::{Partitions, Shape};

/// What one thread has counted.
struct Counted<'a> {
    loader: Loader,
    rows: HashMap<Tag, u64>,
    cases: Vec<CaseCounts>,
    clusters: ClusterCounter<'a>,
    conflict: Option<Conflict>,
}

impl Cases<'_> {
    pub(super) fn count_with(
        &self,
        tag_of: impl Fn(&CaseRow) -> Tag + Sync,
    ) -> Result<Counts, ScanError> {
        let mut groups = self.count_rows(&self.rows, &tag_of)?;
        if let Some(rows) = self.without_copies()? {
            // Each group keeps at least one row, so the two lists line up.
            for (group, fewer) in groups.iter_mut().zip(self.count_rows(&rows, &tag_of)?) {
                group.without_copies = (fewer.sample != group.sample).then(|| Box::new(fewer));
            }
        }
        Ok(Counts { groups, ..self.outline.clone() })
    }

    fn count_rows(
        &self,
        all: &Partitions<CaseRow>,
        tag_of: impl Fn(&CaseRow) -> Tag + Sync,
    ) -> Result<Vec<VerifierCounts>, ScanError> {
        let scopes = Scopes::new(&self.groups, self.sliced_columns.len());
        let (actors, _) = number(self.groups.iter().map(|group| &group.actor));
        let (verifiers, _) = number(self.groups.iter().map(|group| &group.verifier));
        let start = || {
            Ok(Counted {
                loader: Loader::default(),
                rows: HashMap::new(),
                cases: vec![CaseCounts::default(); scopes.len()],
                clusters: ClusterCounter::new(&scopes.levels, self.cluster_shape())?,
                conflict: None,
            })
        };

        let count_lone_rows = |counted: &mut Counted, partition| {
            let rows = counted.loader.unsorted(all, partition)?;
            // In a loop of their own, the look-ups of scores overlap.
            let tags: Vec<_> = rows.iter().map(&tag_of).collect();
            for (row, tag) in rows.iter().zip(tags) {
                *counted.rows.entry(tag).or_default() += 1;
                if self.has_cluster {
                    counted.clusters.add_case(&[tag], [row.cluster()])?;
                }
            }
            Ok(())
        };
        let count_repeats = |counted: &mut Counted, partition| {
            let (mut tags, mut sorted) = (Vec::new(), Vec::new());
            let rows = counted.loader.sorted(all, partition, all.shape.bits)?;
            for same_id in by_id(rows) {
                tags.clear();
                tags.extend(same_id.iter().map(&tag_of));
                tags.iter().for_each(|tag| *counted.rows.entry(*tag).or_default() += 1);
                counted.clusters.add_case(&tags, same_id.iter().map(CaseRow::cluster))?;
                if let Some(conflict) = split_cluster(same_id, &verifiers) {
                    counted.conflict = counted.conflict.into_iter().chain([conflict]).min();
                }
                for level in &scopes.levels {
                    sorted.clear();
                    sorted.extend(
                        tags.iter().map(|tag| (*tag.of(level), *tag.of(&actors), tag.code())),
                    );
                    sorted.sort_unstable_by_key(|row| (row.0, row.1));
                    for case in sorted.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
                        let scope = Tag::new(case.first().map_or(0, |row| row.0), 0);
                        let epochs = case.iter().map(|row| Cell::from_code(row.2));
                        *scope.of_mut(&mut counted.cases) += one_case(epochs);
                    }
                }
            }
            Ok(())
        };
        let threads = if self.has_repeats {
            all.shape.visit(start, count_repeats)?
        } else {
            all.shape.visit(start, count_lone_rows)?
        };
        self.refuse(threads.iter().filter_map(|counted| counted.conflict))?;

        let tallies = threads.iter().flat_map(|counted| &counted.rows);
        let mut samples = scopes.samples(tallies.map(|(tag, rows)| (*tag, *rows)));
        if self.has_repeats {
            samples.iter_mut().for_each(|sample| sample.cases = CaseCounts::default());
            for counted in &threads {
                samples.iter_mut().zip(&counted.cases).for_each(|(sum, more)| sum.cases += *more);
            }
        }
        let clusters = threads.into_iter().map(|counted| counted.clusters);
        add_clusters(&mut samples, ClusterCounter::total(clusters)?);
        let mut groups = scopes.arrange(samples, &self.sliced_columns);
        for group in &mut groups {
            group.stack = self.stack_patterns.get(&group.tier).cloned().unwrap_or_default();
        }
        Ok(groups)
    }

    /// How to partition the rows by cluster, if a column names their clusters.
    pub(super) fn cluster_shape(&self) -> Option<Shape> {
        self.has_cluster.then(|| self.dataset.shape::<u128>(self.rows.shape.items))
    }
}

pub(crate) fn one_case(epochs: impl Iterator<Item = Cell>) -> CaseCounts {
    let (mut case, mut first_answer) = (CaseCounts { total: 1, ..CaseCounts::default() }, None);
    for cell in epochs {
        case.wrong |= u64::from(cell.truth == Truth::Wrong);
        case.correct |= u64::from(cell.truth == Truth::Correct);
        if cell.answer != Answer::Missing {
            case.repeated |= u64::from(first_answer.is_some());
            case.flipped |= u64::from(*first_answer.get_or_insert(cell.answer) != cell.answer);
        }
    }
    case
}

/// One verifier's rows of one id fail together, so they cannot be in two clusters.
fn split_cluster(same_id: &[CaseRow], verifiers: &[u32]) -> Option<Conflict> {
    let cluster = same_id.first()?.cluster();
    if same_id.iter().all(|row| row.cluster() == cluster) {
        return None;
    }
    let rows = same_id.iter().map(|row| (*row.tag().of(verifiers), row.row(), row.cluster()));
    let mut rows: Vec<_> = rows.collect();
    rows.sort_unstable();
    let split = rows.array_windows().find(|[a, b]| a.0 == b.0 && a.2 != b.2);
    split.map(|[a, b]| (a.1, b.1, "cluster"))
}
