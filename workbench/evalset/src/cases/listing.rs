//! Lists what no single row shows: a stack's escapes, and verdicts that changed between epochs.

use laas_counts::{Answer, Concern};
use rayon::prelude::*;

use super::{CaseRow, Cases, by_id};
use crate::groups::number;
use crate::scan::first_cases::{Sighting, first_of_each, named};
use crate::{Query, ScanError, scan};

impl Cases<'_> {
    pub(super) fn list_matched(&mut self, query: &Query) -> Result<(), ScanError> {
        let is_stack = !query.selection.all_of.is_empty();
        let has_epochs = self.groups.iter().any(|group| group.epoch.is_some());
        if query.listed == 0 || !(is_stack || has_epochs) {
            return Ok(());
        }
        let (owners, _) = number(self.groups.iter().map(|g| (&g.verifier, g.tier, &g.actor)));
        let first = |rows| first_of_each(rows, &self.groups, query.listed);
        let search = |rows: &Vec<CaseRow>| {
            let joined = rows.iter().filter(|_| is_stack);
            let mut found: Vec<_> = joined
                .filter_map(|row| Some(sighting(row, Concern::of(row.tag().cell())?)))
                .collect();
            by_id(rows).for_each(|same_id| note_flips(same_id, &owners, &mut found));
            first(found)
        };
        let mut found = first(self.partitions.par_iter().flat_map_iter(search).collect());

        let rows: Vec<_> = found.iter().map(|(row, ..)| *row).collect();
        if !rows.is_empty() {
            let ids = scan::ids_of(self.dataset, &rows)?;
            found.iter_mut().for_each(|(row, .., id)| id.extend(ids.get(row).map(String::as_str)));
        }
        if is_stack {
            // The scan listed its members' rows.
            self.outline.listed.clear();
        }
        self.outline.listed.extend(named(found, &self.groups));
        Ok(())
    }
}

fn sighting(row: &CaseRow, concern: Concern) -> Sighting {
    (row.row(), concern, row.tag(), String::new())
}

fn note_flips(same_id: &[CaseRow], owners: &[u32], found: &mut Vec<Sighting>) {
    let answer = |row: &CaseRow| row.tag().cell().answer;
    let differ = |rows: &[CaseRow]| rows.array_windows().any(|[a, b]| answer(a) != answer(b));
    if !differ(same_id) {
        return;
    }
    let mut answered: Vec<_> =
        same_id.iter().copied().filter(|row| answer(row) != Answer::Missing).collect();
    answered.sort_unstable_by_key(|row| (row.tag().of(owners), row.row()));
    let cases = answered.chunk_by(|a, b| a.tag().of(owners) == b.tag().of(owners));
    let flipped = cases.filter(|epochs| differ(epochs)).filter_map(<[_]>::first);
    found.extend(flipped.map(|row| sighting(row, Concern::Flipped)));
}
