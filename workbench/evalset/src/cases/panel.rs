//! Sets verifiers' outputs side by side, and parts the cases to learn from the cases to certify on.

use std::collections::BTreeSet;

use laas_counts::{Answer, Output, Outputs, Panel, Split, Truth};
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{CaseRow, Cases};
use crate::ScanError;
use crate::groups::{Group, number};

/// One cluster in this many is learned from.
const LEARNING_SHARE: usize = 5;
/// A scorecard has a few dozen numbers, and learns no more from more clusters than this.
const MOST_LEARNED: usize = 50_000;
/// A panel holds this many outputs at most.
const MAX_OUTPUTS: u64 = 1 << 30;

impl Cases<'_> {
    /// Rows that fail together fall on one side: a cluster's, or else an input's, or else an id's.
    fn draw(&self, row: &CaseRow, seed: u32) -> u32 {
        let input = self.input(row).filter(|_| !self.has_cluster);
        let unit = input.map_or(row.cluster(), u128::from);
        (xxh3_64_with_seed(&unit.to_be_bytes(), seed.into()) >> 32) as u32
    }

    /// Picks a fifth of the clusters, without regard to anything that their rows say.
    pub fn split(&self, seed: u32) -> Result<Split, ScanError> {
        let mut draws = self.pick(|row| Some(self.draw(row, seed)))?;
        draws.par_sort_unstable();
        draws.dedup();
        let first_to_certify = draws.get((draws.len() / LEARNING_SHARE).min(MOST_LEARNED));
        Ok(Split { seed, learned_below: first_to_certify.copied().unwrap_or(0) })
    }

    fn is_learned(&self, row: &CaseRow, split: Split) -> bool {
        self.draw(row, split.seed) < split.learned_below
    }

    /// Says of a row whether it was learned from, or is a copy of one that was.
    pub(super) fn learned(
        &self,
        split: Option<Split>,
    ) -> Result<impl Fn(&CaseRow) -> bool, ScanError> {
        let is_learned = move |row: &CaseRow| split.is_some_and(|it| self.is_learned(row, it));
        let inputs =
            BTreeSet::from_iter(self.pick(|row| self.input(row).filter(|_| is_learned(row)))?);
        Ok(move |row: &CaseRow| {
            is_learned(row) || self.input(row).is_some_and(|it| inputs.contains(&it))
        })
    }

    pub(super) fn output(&self, row: &CaseRow) -> Output {
        let score = Some(self.number(row)).filter(|score| !score.is_nan());
        match self.outline.has_verdicts {
            true => Output { answer: row.tag().cell().answer, score },
            false if score.is_some() => Output { answer: Answer::Abstain, score },
            false => Output::FAILED,
        }
    }

    /// Whether any selected row has a score.
    pub fn has_scores(&self) -> Result<bool, ScanError> {
        let threads = self.fold(false, |found, row| *found |= !self.number(row).is_nan())?;
        Ok(threads.contains(&true))
    }

    /// The cases that `split` learns from, or all. The first sliced column gives their strata.
    pub fn panel(&self, split: Option<Split>) -> Result<Panel, ScanError> {
        let (runs, _) = number(self.groups.iter().map(|group| (&group.actor, &group.epoch)));
        let case = |row: &CaseRow| (row.id(), *row.tag().of(&runs));
        let mut rows =
            self.pick(|row| split.is_none_or(|it| self.is_learned(row, it)).then_some(*row))?;
        rows.par_sort_unstable_by_key(|row| (case(row), row.row()));
        let cases = || rows.chunk_by(|a, b| case(a) == case(b));

        // Each group's position among the sorted values, so that the order of the files is not seen.
        let positions = |value: fn(&Group) -> Option<&String>| {
            let names =
                Vec::from_iter(BTreeSet::from_iter(self.groups.iter().filter_map(value).cloned()));
            let of_groups = self.groups.iter().map(|group| names.binary_search(value(group)?).ok());
            (of_groups.collect::<Vec<_>>(), names)
        };
        let (verifier_of, ids) = positions(|group| group.verifier.as_ref());
        let (stratum_of, stratum_names) = positions(|group| group.slices.first()?.as_ref());
        let count = cases().count();
        if count as u64 * ids.len() as u64 > MAX_OUTPUTS {
            return Err(ScanError::Limit { what: "cases times verifiers", limit: MAX_OUTPUTS });
        }
        let scores = vec![f64::NAN; if self.numbers.is_empty() { 0 } else { count }];
        let outputs =
            |id| Outputs { id, answers: vec![Answer::Missing; count], scores: scores.clone() };
        let verifiers = ids.into_iter().map(outputs).collect();
        let mut panel = Panel { verifiers, stratum_names, ..Panel::default() };
        for (at, rows) in cases().enumerate() {
            let labelled = rows.iter().find(|row| row.tag().cell().truth != Truth::Unknown);
            let Some(lead) = labelled.or(rows.first()) else { continue };
            let truth = lead.tag().cell().truth;
            panel.truths.push(truth);
            panel.strata.push(lead.tag().of(&stratum_of).map(|position| position as u32));
            for row in rows {
                let own = row.tag().of(&verifier_of).and_then(|it| panel.verifiers.get_mut(it));
                let (Some(own), Output { answer, score }) = (own, self.output(row)) else {
                    continue;
                };
                own.answers.get_mut(at).into_iter().for_each(|slot| *slot = answer);
                own.scores
                    .get_mut(at)
                    .into_iter()
                    .for_each(|slot| *slot = score.unwrap_or(f64::NAN));
            }
        }
        Ok(panel)
    }
}
