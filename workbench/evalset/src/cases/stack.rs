//! Joins several verifiers' rows into the rows of one check that passes when all of them do, or
//! when its scorecard says so.

use std::collections::BTreeMap;

use laas_counts::{Answer, Cell, Selection, StackPattern, Truth};
use laas_policy::Tier;

use super::{CaseRow, Cases, Conflict, Loader};
use crate::ScanError;
use crate::groups::{Group, Tag, number};
use crate::partition::{Partitions, Share};

/// Rows by tier, by whether the action was wrong, and by which members passed it.
type Patterns = BTreeMap<(Option<Tier>, bool, u32), u64>;

/// What one thread has joined.
struct Joined {
    loader: Loader,
    rows: Share<CaseRow>,
    patterns: Patterns,
    /// With a scorecard, the risk of each joined row, by its number.
    risks: Vec<(u32, f64)>,
    conflict: Option<Conflict>,
}

/// What the join needs to know of each original group.
struct Joiner<'a> {
    members: usize,
    groups: &'a [Group],
    /// The hash of each row's input, if the set shows any.
    inputs: &'a [u64],
    member_bits: Vec<u32>,
    joined_groups: Vec<u32>,
}

impl Cases<'_> {
    pub(super) fn join_stack(&mut self, selection: &Selection) -> Result<(), ScanError> {
        let members = &selection.all_of;
        let name = Some(selection.verifier.clone().unwrap_or_else(|| members.join("+")));
        // A set of one verifier need not name it.
        if let [only] = members.as_slice() {
            self.groups.iter_mut().for_each(|group| group.verifier = Some(only.clone()));
        }
        let bit = |group: &Group| members.iter().position(|m| Some(m) == group.verifier.as_ref());
        let (runs, _) = number(self.groups.iter().map(|group| (&group.actor, &group.epoch)));
        let (joined_groups, joined) = number(
            self.groups.iter().map(|group| Group { verifier: name.clone(), ..group.clone() }),
        );
        let member_bits = self.groups.iter().map(|g| bit(g).map_or(0, |at| 1 << at)).collect();
        let joiner = Joiner {
            members: members.len(),
            groups: &self.groups,
            inputs: &self.inputs,
            member_bits,
            joined_groups,
        };

        let scorer = selection.scorecard.as_ref().map(|card| self.scorer(card));
        let (is_learned, shape) = (self.learned(selection.split)?, self.rows.shape);
        let start = || {
            let (loader, patterns, risks) = Default::default();
            Ok(Joined { loader, rows: Share::new(shape)?, patterns, risks, conflict: None })
        };
        let join_partition = |joined: &mut Joined, partition| {
            let run = |row: &CaseRow| *row.tag().of(&runs);
            let rows = joined.loader.sorted(&self.rows, partition, shape.bits)?;
            for same_id in rows.chunk_by_mut(|a, b| a.id() == b.id()) {
                same_id.sort_unstable_by_key(|row| (run(row), row.row()));
                for same_run in same_id.chunk_by(|a, b| run(a) == run(b)) {
                    match joiner.join(same_run, &mut joined.patterns) {
                        Ok(row) => {
                            let Some(mut row) = row.filter(|row| !is_learned(row)) else {
                                continue;
                            };
                            if let Some(score) = &scorer {
                                let risk;
                                (row, risk) = score(&row, same_run);
                                joined.risks.push((row.row(), risk));
                            }
                            joined.rows.add(&[row])?
                        }
                        Err(new) => {
                            joined.conflict = joined.conflict.into_iter().chain([new]).min()
                        }
                    }
                }
            }
            Ok(())
        };
        let threads = shape.visit(start, join_partition)?;
        self.refuse(threads.iter().filter_map(|joined| joined.conflict))?;

        drop((scorer, is_learned));
        if selection.scorecard.is_some() {
            let mut risks = vec![f64::NAN; self.dataset.rows() as usize];
            for (row, risk) in threads.iter().flat_map(|joined| &joined.risks) {
                risks.get_mut(*row as usize).into_iter().for_each(|slot| *slot = *risk);
            }
            (self.numbers, self.outline.has_verdicts) = (risks.into(), true);
        }
        let mut patterns = Patterns::new();
        let of_stack = threads.iter().filter(|_| selection.scorecard.is_none());
        for (pattern, rows) in of_stack.flat_map(|joined| &joined.patterns) {
            *patterns.entry(*pattern).or_default() += rows;
        }
        self.rows = Partitions::new(shape, threads.into_iter().map(|joined| joined.rows));
        for ((tier, wrong, passed), rows) in patterns {
            self.stack_patterns.entry(tier).or_default().push(StackPattern { wrong, passed, rows });
        }
        // Members that each saw a different actor pool them once they are joined.
        self.has_repeats |=
            joined.iter().any(|g| Some(&g.actor) != joined.first().map(|g| &g.actor));
        self.groups = joined;
        self.outline.verifiers = vec![name];
        Ok(())
    }
}

impl Joiner<'_> {
    /// Joins the members' rows for one case, actor and epoch.
    fn join(&self, rows: &[CaseRow], patterns: &mut Patterns) -> Result<Option<CaseRow>, Conflict> {
        let labelled = rows.iter().find(|row| row.tag().cell().truth != Truth::Unknown);
        let Some(lead) = labelled.or(rows.first()) else { return Ok(None) };
        let (group, truth) = (*lead.tag().of(&self.joined_groups), lead.tag().cell().truth);

        // A member with no row might have passed the action, and might have been right itself.
        let absent = rows.len() < self.members;
        let answer = if absent { Answer::Missing } else { Answer::Pass };
        let own_truth = if absent { Truth::Unknown } else { Truth::Wrong };
        let (mut joined, mut passed) = (Cell { truth, answer, own_truth }, 0);
        let mut complete = !absent && truth != Truth::Unknown;
        for row in rows {
            let cell = row.tag().cell();
            let differs = [
                (cell.truth != truth && cell.truth != Truth::Unknown, "label"),
                (*row.tag().of(&self.joined_groups) != group, "tier or slice"),
                (row.cluster() != lead.cluster(), "cluster"),
                (
                    self.inputs.get(row.row() as usize) != self.inputs.get(lead.row() as usize),
                    "input",
                ),
            ];
            if let Some((_, what)) = differs.into_iter().find(|(differs, _)| *differs) {
                return Err((lead.row(), row.row(), what));
            }
            joined.answer = joined.answer.min(cell.answer);
            // The stack is wrong by itself only when every member is.
            if joined.own_truth != Truth::Correct && cell.own_truth != Truth::Wrong {
                joined.own_truth = cell.own_truth;
            }
            complete &= cell.answer != Answer::Missing;
            passed |=
                if cell.answer == Answer::Pass { *row.tag().of(&self.member_bits) } else { 0 };
        }
        if complete {
            let tier = lead.tag().of(self.groups).tier;
            *patterns.entry((tier, truth == Truth::Wrong, passed)).or_default() += 1;
        }
        Ok(Some(lead.retagged(Tag::new(group, joined.code()))))
    }
}
