//! A label belongs to the case, so another verifier's row of it can show that it is wrong.

use laas_counts::canonical::canonical;
use laas_counts::{Selection, Truth};

use super::{CaseRow, Cases, Conflict, Loader, by_id};
use crate::groups::number;
use crate::{Query, Reading, ScanError, column};

/// Pairs of one case's rows, of which the first is a selected verifier's, by which of them say `wrong`.
#[derive(Default)]
struct Pairs {
    both: u64,
    only_own: u64,
    only_other: u64,
    conflict: Option<Conflict>,
}

impl Cases<'_> {
    /// Refuses a case that these rows call correct and any verifier's row calls wrong. `query` is
    /// the one that they were read with.
    pub fn check_labels(&self, query: &Query) -> Result<(), ScanError> {
        let Selection { verifier, all_of, actor, filters, .. } = &query.selection;
        let own = if all_of.is_empty() { verifier.as_slice() } else { all_of };
        if self.outline.verifiers_in_set < 2 {
            return Ok(());
        } else if own.is_empty() {
            return self.compare_labels(own);
        }
        let mut selection =
            Selection { actor: actor.clone(), filters: filters.clone(), ..Selection::default() };
        selection.filters.remove(column::VERIFIER_VERSION);
        let all = Query { reading: Reading::Outputs, selection, ..Query::default() };
        // The others' rows are not the job's, so where they make no one set they show nothing.
        self.dataset.cases(&all).map_or(Ok(()), |all| all.compare_labels(own))
    }

    fn compare_labels(&self, own: &[String]) -> Result<(), ScanError> {
        let is_named = |id: &String| own.iter().any(|it| canonical(it) == *id);
        let is_own =
            self.groups.iter().map(|it| own.is_empty() || it.verifier.iter().any(is_named));
        let is_own = Vec::from_iter(is_own);
        let (runs, _) = number(self.groups.iter().map(|group| (&group.actor, &group.epoch)));
        let (run, truth) =
            (|row: &CaseRow| *row.tag().of(&runs), |row: &CaseRow| row.tag().cell().truth);
        let compare = |(loader, pairs): &mut (Loader, Pairs), partition| {
            let rows = loader.sorted(&self.rows, partition, self.rows.shape.bits)?;
            for same_id in by_id(rows).filter(|it| it.iter().any(|row| truth(row) == Truth::Wrong))
            {
                let mut rows = same_id.to_vec();
                rows.sort_unstable_by_key(|row| (run(row), row.row()));
                for case in rows.chunk_by(|a, b| run(a) == run(b)) {
                    let saying = |label| case.iter().filter(move |row| truth(row) == label);
                    let ours = |label| saying(label).filter(|row| *row.tag().of(&is_own));
                    let [wrong, correct] = [Truth::Wrong, Truth::Correct];
                    let (all_wrong, own_wrong) = (saying(wrong).count(), ours(wrong).count());
                    pairs.both += (own_wrong * all_wrong.saturating_sub(1)) as u64;
                    pairs.only_own += (own_wrong * saying(correct).count()) as u64;
                    pairs.only_other += (ours(correct).count() * all_wrong) as u64;
                    let found = ours(correct).next().zip(saying(wrong).next());
                    let found = found.map(|(own, other)| (own.row(), other.row(), "label"));
                    pairs.conflict = pairs.conflict.into_iter().chain(found).min();
                }
            }
            Ok(())
        };
        let threads = self.rows.shape.visit(|| Ok(Default::default()), compare)?;
        let sum = |of: fn(&Pairs) -> u64| threads.iter().map(|(_, pairs)| of(pairs)).sum::<u64>();
        // Where each verifier numbers cases of its own, their wrong ones mostly have other ids.
        let are_same_cases =
            sum(|it| it.both) >= sum(|it| it.only_own).min(sum(|it| it.only_other));
        self.refuse(threads.iter().filter_map(|(_, it)| it.conflict).filter(|_| are_same_cases))
    }
}
