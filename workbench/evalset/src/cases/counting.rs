//! Counts rows that may share an id: distinct cases, flips between epochs, and clusters.

use hashbrown::HashMap;
use laas_counts::{Answer, CaseCounts, Cell, Counts, Truth};
use rayon::prelude::*;

use super::{CaseRow, Cases, Conflict, by_id};
use crate::ScanError;
use crate::clusters::{PARTITION_BITS, add_clusters, with_low_bits};
use crate::groups::{Scopes, Tag, number};
use crate::partition::Partitions;

/// What one thread has counted.
struct Counted {
    rows: HashMap<Tag, u64>,
    cases: Vec<CaseCounts>,
    cluster_rows: Partitions<u128>,
    conflict: Option<Conflict>,
}

impl Cases<'_> {
    pub(super) fn count_with(
        &self,
        tag_of: impl Fn(&CaseRow) -> Tag + Sync,
    ) -> Result<Counts, ScanError> {
        let scopes = Scopes::new(&self.groups, self.sliced_columns.len());
        let (actors, _) = number(self.groups.iter().map(|group| &group.actor));
        let (verifiers, _) = number(self.groups.iter().map(|group| &group.verifier));
        let empty = || Counted {
            rows: HashMap::new(),
            cases: vec![CaseCounts::default(); scopes.len()],
            cluster_rows: Partitions::new(PARTITION_BITS),
            conflict: None,
        };

        let count_partition = |mut counted: Counted, rows: &Vec<CaseRow>| {
            let (mut tags, mut sorted) = (Vec::new(), Vec::new());
            for same_id in by_id(rows) {
                tags.clear();
                tags.extend(same_id.iter().map(&tag_of));
                tags.iter().for_each(|tag| *counted.rows.entry(*tag).or_default() += 1);
                let tagged = same_id.iter().zip(&tags);
                counted
                    .cluster_rows
                    .extend(tagged.map(|(row, tag)| with_low_bits(row.cluster(), tag.0)));
                counted.note(split_cluster(same_id, &verifiers));
                for level in &scopes.levels {
                    sorted.clear();
                    sorted.extend(
                        tags.iter().map(|tag| (*tag.of(level), *tag.of(&actors), tag.code())),
                    );
                    sorted.sort_unstable();
                    for case in sorted.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
                        let scope = Tag::new(case.first().map_or(0, |row| row.0), 0);
                        let epochs = case.iter().map(|row| Cell::from_code(row.2));
                        *scope.of_mut(&mut counted.cases) += one_case(epochs);
                    }
                }
            }
            counted
        };
        let share = self.partitions.len() / (4 * rayon::current_num_threads());
        let threads = self.partitions.par_iter().with_min_len(share).fold(empty, count_partition);
        let counted = threads.reduce(empty, Counted::merge);
        self.refuse(counted.conflict.into_iter())?;

        let mut samples = scopes.samples(counted.rows.into_iter());
        samples.iter_mut().zip(counted.cases).for_each(|(sample, cases)| sample.cases = cases);
        add_clusters(&mut samples, &counted.cluster_rows, &scopes.levels);
        let mut groups = scopes.arrange(samples, &self.sliced_columns);
        for group in &mut groups {
            group.stack = self.stack_patterns.get(&group.tier).cloned().unwrap_or_default();
        }
        Ok(Counts { groups, ..self.outline.clone() })
    }
}

impl Counted {
    fn note(&mut self, conflict: Option<Conflict>) {
        self.conflict = self.conflict.into_iter().chain(conflict).min();
    }

    fn merge(mut self, other: Self) -> Self {
        other.rows.into_iter().for_each(|(tag, rows)| *self.rows.entry(tag).or_default() += rows);
        self.cases.iter_mut().zip(other.cases).for_each(|(sum, more)| *sum += more);
        self.note(other.conflict);
        Self { cluster_rows: self.cluster_rows.merge(other.cluster_rows), ..self }
    }
}

fn one_case(epochs: impl Iterator<Item = Cell>) -> CaseCounts {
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
