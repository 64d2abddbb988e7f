//! Lists what no single row shows: a stack's escapes, and verdicts that changed between epochs.

use laas_counts::{Answer, Concern};

use super::{CaseRow, Cases, Loader, by_id};
use crate::groups::number;
use crate::scan::first_cases::{Sighting, first_of_each, named};
use crate::{Query, ScanError};

impl Cases<'_> {
    pub(super) fn list_matched(&mut self, query: &Query) -> Result<(), ScanError> {
        let is_stack = !query.selection.all_of.is_empty();
        let has_epochs = self.groups.iter().any(|group| group.epoch.is_some());
        if query.listed == 0 || !(is_stack || has_epochs) {
            return Ok(());
        }
        let (owners, _) = number(self.groups.iter().map(|g| (&g.verifier, g.tier, &g.actor)));
        let first = |rows| first_of_each(rows, &self.groups, query.listed);
        let search = |(loader, found): &mut (Loader, Vec<Sighting>), partition| {
            let rows = loader.sorted(&self.rows, partition, self.rows.shape.bits)?;
            let joined = rows.iter().filter(|_| is_stack);
            found.extend(
                joined.filter_map(|row| Some(sighting(row, Concern::of(row.tag().cell())?))),
            );
            by_id(rows).for_each(|same_id| note_flips(same_id, &owners, found));
            *found = first(std::mem::take(found));
            Ok(())
        };
        let threads = self.rows.shape.visit(|| Ok(Default::default()), search)?;
        let found = first(threads.into_iter().flat_map(|(_, found)| found).collect());
        if is_stack {
            // The scan listed its members' rows.
            self.outline.listed.clear();
        }
        self.outline.listed.extend(named(self.dataset, found, &self.groups)?);
        Ok(())
    }
}

fn sighting(row: &CaseRow, concern: Concern) -> Sighting {
    (row.row(), concern, row.tag(), None)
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
