//! What other verifiers' rows show of one verifier's cases: their labels, and those that it lacks.

use std::collections::BTreeSet;

use laas_counts::canonical::canonical;
use laas_counts::{Selection, Truth};

use super::{CaseRow, Cases, Conflict, Loader};
use crate::groups::number;
use crate::{Query, Reading, ScanError, column};

/// Pairs of one case's rows, of which the first is a selected verifier's, by which of them say `wrong`.
#[derive(Default)]
struct Pairs {
    both: u64,
    only_own: u64,
    only_other: u64,
    conflict: Option<Conflict>,
    /// Cases at the selected verifiers' tiers, by whether they are wrong, and then by whether they have
    /// rows of others alone, of these alone, or of both.
    cases: [[u64; 3]; 2],
}

/// How many cases the selected verifiers have no row for, and how many there are.
#[derive(Default)]
pub struct Lacking {
    /// Of the wrong ones.
    pub wrong: [u64; 2],
    /// Of all.
    pub all: [u64; 2],
}

impl Cases<'_> {
    /// Refuses a case that these rows call correct and any verifier's row calls wrong, or whose
    /// input only another's row has. Counts the cases that they lack. `query` is the one that they were read with.
    pub fn against_others(&self, query: &Query) -> Result<Lacking, ScanError> {
        let Selection { verifier, all_of, actor, filters, .. } = &query.selection;
        let own = if all_of.is_empty() { verifier.as_slice() } else { all_of };
        if self.outline.verifiers_in_set < 2 {
            return Ok(Lacking::default());
        } else if own.is_empty() {
            return self.compare_labels(own);
        }
        let mut selection =
            Selection { actor: actor.clone(), filters: filters.clone(), ..Selection::default() };
        selection.filters.remove(column::VERIFIER_VERSION);
        let all = Query { reading: Reading::Labels, selection, ..Query::default() };
        // The others' rows are not the job's, so where they make no one set they show nothing.
        self.dataset.cases(&all).map_or(Ok(Lacking::default()), |all| all.compare_labels(own))
    }

    fn compare_labels(&self, own: &[String]) -> Result<Lacking, ScanError> {
        let is_named = |id: &String| own.iter().any(|it| canonical(it) == *id);
        let is_own =
            self.groups.iter().map(|it| own.is_empty() || it.verifier.iter().any(is_named));
        let is_own = Vec::from_iter(is_own);
        let (runs, _) = number(self.groups.iter().map(|group| (&group.actor, &group.epoch)));
        let (run, truth) =
            (|row: &CaseRow| *row.tag().of(&runs), |row: &CaseRow| row.tag().cell().truth);
        let own_groups = self.groups.iter().zip(&is_own).filter(|(_, is_own)| **is_own);
        let tiers = BTreeSet::from_iter(own_groups.map(|(group, _)| group.tier));
        let compare = |(loader, pairs): &mut (Loader, Pairs), partition| {
            let rows = loader.sorted(&self.rows, partition, self.rows.shape.bits)?;
            for same_id in rows.chunk_by_mut(|a, b| a.id() == b.id()) {
                same_id.sort_unstable_by_key(run);
                for case in same_id.chunk_by(|a, b| run(a) == run(b)) {
                    let is_ours = |row: &&CaseRow| *row.tag().of(&is_own);
                    let saying = |label| case.iter().filter(move |row| truth(row) == label);
                    let ours = |label| saying(label).filter(is_ours);
                    let [wrong, correct] = [Truth::Wrong, Truth::Correct];
                    let all_wrong = saying(wrong).count();
                    let [of_others, of_wrong] = &mut pairs.cases;
                    let [lacked, alone, shared] = if all_wrong > 0 { of_wrong } else { of_others };
                    let at_its_tier =
                        |row: &CaseRow| tiers.contains(&row.tag().of(&self.groups).tier);
                    match case.iter().filter(is_ours).count() {
                        0 => *lacked += u64::from(case.iter().any(at_its_tier)),
                        rows if rows == case.len() => *alone += 1,
                        _ => *shared += 1,
                    }
                    // A row that hides the input which another shows could be a copy unseen.
                    let shown = case.iter().find(|row| self.input(row).is_some());
                    let hidden = case.iter().filter(is_ours).find(|row| self.input(row).is_none());
                    let found =
                        hidden.zip(shown).map(|(own, other)| (own.row(), other.row(), "input"));
                    pairs.conflict = pairs.conflict.into_iter().chain(found).min();
                    if all_wrong == 0 {
                        continue;
                    }
                    let own_wrong = ours(wrong).count();
                    pairs.both += (own_wrong * (all_wrong - 1)) as u64;
                    pairs.only_own += (own_wrong * saying(correct).count()) as u64;
                    pairs.only_other += (ours(correct).count() * all_wrong) as u64;
                    let found = ours(correct).map(CaseRow::row).min();
                    let found = found.zip(saying(wrong).map(CaseRow::row).min());
                    let found = found.map(|(own, other)| (own, other, "label"));
                    pairs.conflict = pairs.conflict.into_iter().chain(found).min();
                }
            }
            Ok(())
        };
        let threads = self.rows.shape.visit(|| Ok(Default::default()), compare)?;
        let sum = |of: &dyn Fn(&Pairs) -> u64| threads.iter().map(|(_, it)| of(it)).sum::<u64>();
        // Where each verifier numbers cases of its own, their wrong ones mostly have other ids.
        if sum(&|it| it.both) < sum(&|it| it.only_own).min(sum(&|it| it.only_other)) {
            return Ok(Lacking::default());
        }
        self.refuse(threads.iter().filter_map(|(_, it)| it.conflict))?;
        let mut cases = [[0; 3]; 2];
        for (_, pairs) in &threads {
            let counted = cases.as_flattened_mut().iter_mut().zip(pairs.cases.as_flattened());
            counted.for_each(|(sum, more)| *sum += more);
        }
        let [[lacked, alone, shared], [lacked_wrong, alone_wrong, shared_wrong]] = cases;
        let wrong = lacked_wrong + alone_wrong + shared_wrong;
        // Verifiers that have few cases in common were given samples of their own, unless the
        // others' are mostly wrong, as no traffic is.
        Ok(match shared + shared_wrong > alone + alone_wrong || lacked_wrong > lacked {
            true => Lacking {
                wrong: [lacked_wrong, wrong],
                all: [lacked + lacked_wrong, lacked + alone + shared + wrong],
            },
            false => Lacking::default(),
        })
    }
}
