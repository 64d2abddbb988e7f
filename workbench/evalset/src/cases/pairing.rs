//! Matches the rows of two sets by id.
//!
//! Both sets are partitioned by the same hash, so each pair of partitions is merged on its own.

use std::collections::BTreeSet;

pub use laas_counts::CaseLists;
use laas_counts::{PairKind, PairTally, Paired, Tally};

use super::{CaseRow, Cases, Loader, by_id};
use crate::clusters::{ClusterCounter, with_low_bits};
use crate::groups::{Group, Tag, number};
use crate::{ScanError, column, scan};

/// One verifier's rows at one tier, matched across two sets.
#[derive(Debug)]
pub struct Pairing {
    /// The counts.
    pub counts: Paired,
    /// The ids behind them.
    pub cases: CaseLists,
}

/// What one thread has matched.
#[derive(Clone)]
struct Matched {
    /// For each result: the unmatched rows before and after, and the rows to list.
    results: Vec<(Tally, Tally, CaseLists<u32>)>,
    /// A row before and a row after that put one case in different clusters.
    conflict: Option<(u32, u32)>,
}

/// Pairs rows by id, epoch, verifier and actor, and lists up to `listed` cases of each kind.
///
/// Where each set has one verifier, or one actor, the two are paired whatever they are called.
/// `new_actor` says that the actions themselves changed, which differing actor names also imply.
pub fn pair(
    before: &Cases,
    after: &Cases,
    new_actor: bool,
    listed: usize,
) -> Result<Vec<Pairing>, ScanError> {
    let lacks_inputs = after.inputs.is_empty() && !after.dataset.ruled_out.contains(&column::INPUT);
    let lost = match before.has_cluster && !after.has_cluster {
        true => Some(column::CLUSTER),
        false => (lacks_inputs && before.without_copies()?.is_some()).then_some(column::INPUT),
    };
    if let Some(column) = lost {
        // The same cases still fail together, and the later set's own bound must know it.
        let [has, lacks] = [before, after].map(|cases| cases.dataset.place(0).file);
        return Err(ScanError::UnevenColumns { column: column.to_owned(), has, lacks });
    }
    let only = |cases: &Cases, name: fn(&Group) -> &Option<String>| {
        let mut names = cases.groups.iter().map(name).collect::<BTreeSet<_>>().into_iter();
        names.next().filter(|_| names.len() == 0).cloned()
    };
    let verifier = only(before, |g| &g.verifier).and(only(after, |g| &g.verifier));
    let actors = only(before, |g| &g.actor).zip(only(after, |g| &g.actor));
    let new_actor = new_actor || matches!(&actors, Some((Some(old), Some(new))) if old != new);

    // The later set's groups come first in both tables.
    let groups = || after.groups.iter().chain(&before.groups);
    let verifier_of = |group: &Group| verifier.clone().unwrap_or_else(|| group.verifier.clone());
    let run_of =
        |g: &Group| (verifier_of(g), g.actor.clone().filter(|_| actors.is_none()), g.epoch.clone());
    let tier_of = |group: &Group| group.tier.filter(|_| after.outline.has_tiers);
    let (runs, _) = number(groups().map(run_of));
    let (results, keys) = number(groups().map(|group| (verifier_of(group), tier_of(group))));
    let (after_runs, before_runs) = runs.split_at(after.groups.len());
    let (after_results, before_results) = results.split_at(after.groups.len());

    let empty = Matched { results: vec![Default::default(); keys.len()], conflict: None };
    let levels = [(0..keys.len() as u32).collect()];
    let start = || {
        let clusters = ClusterCounter::new(&levels, after.cluster_shape())?;
        Ok((Default::default(), empty.clone(), clusters))
    };
    let shape = std::cmp::max_by_key(before.rows.shape, after.rows.shape, |shape| shape.bits);
    type State<'a> = ([Loader; 2], Matched, ClusterCounter<'a>);
    let match_partition = |([old, new], matched, clusters): &mut State, partition| {
        let old = by_id_and_run(old.sorted(&before.rows, partition, shape.bits)?, before_runs);
        let new = by_id_and_run(new.sorted(&after.rows, partition, shape.bits)?, after_runs);
        let mut old = old.iter().peekable();
        let lost = |matched: &mut Matched, row: &CaseRow| {
            let result = Tag::new(*row.tag().of(before_results), 0).of_mut(&mut matched.results);
            result.0.add(row.tag().cell(), 1);
            result.2.only_before.push(row.row());
        };
        let (mut tags, mut named) = (Vec::new(), Vec::new());
        for same_id in by_id(new) {
            tags.clear();
            for row in same_id {
                let wanted = key(row, after_runs);
                while let Some(unmatched) = old.next_if(|other| key(other, before_runs) < wanted) {
                    lost(matched, unmatched);
                }
                let result = *row.tag().of(after_results);
                let (_, only_after, lists) = Tag::new(result, 0).of_mut(&mut matched.results);
                let Some(partner) = old.next_if(|other| key(other, before_runs) == wanted) else {
                    only_after.add(row.tag().cell(), 1);
                    lists.only_after.push(row.row());
                    continue;
                };
                let kind = PairKind::of(partner.tag().cell(), row.tag().cell(), new_actor);
                lists.note(kind, row.row());
                if before.has_cluster && partner.cluster() != row.cluster() {
                    matched.conflict =
                        matched.conflict.into_iter().chain([(partner.row(), row.row())]).min();
                }
                tags.push(Tag::new(result, kind.code()));
                named.push(row.cluster());
            }
            clusters.add_case(&tags, named.drain(..))?;
        }
        old.for_each(|unmatched| lost(matched, unmatched));
        matched.keep_first(listed);
        Ok(())
    };
    let threads = shape.visit(start, match_partition)?.into_iter();
    let (matched, counters): (Vec<_>, Vec<_>) = threads.map(|(_, m, c)| (m, c)).unzip();
    let mut matched = matched.into_iter().fold(empty, Matched::merge);
    matched.keep_first(listed);
    if let Some((old, new)) = matched.conflict {
        let id = scan::ids_of(after.dataset, &[new])?.remove(&new).unwrap_or_default();
        let (first, second) = (before.dataset.place(old), after.dataset.place(new));
        return Err(ScanError::Disagreement { id, what: "cluster", first, second });
    }

    let mut clusters = vec![Vec::new(); keys.len()];
    for (profile, copies) in ClusterCounter::total(counters.into_iter())? {
        let kinds = profile.iter().map(|(tag, pairs)| (PairKind::from_code(tag.code()), *pairs));
        if let Some((result, _)) = profile.first() {
            result.of_mut(&mut clusters).push((PairTally(kinds.collect()), copies));
        }
    }
    let (tallies, lists): (Vec<_>, Vec<_>) =
        matched.results.into_iter().map(|r| ((r.0, r.1), r.2)).unzip();
    let results =
        keys.into_iter().zip(clusters).zip(tallies).zip(name_cases(before, after, lists)?);
    let results =
        results.map(|((((verifier, tier), mut clusters), (only_before, only_after)), cases)| {
            clusters.sort_unstable();
            Pairing { counts: Paired { verifier, tier, clusters, only_before, only_after }, cases }
        });
    Ok(results.collect())
}

/// What a row is matched on.
fn key(row: &CaseRow, runs: &[u32]) -> u128 {
    with_low_bits(row.id(), *row.tag().of(runs))
}

/// Sorts by [`key`] rows that are sorted by id.
fn by_id_and_run<'a>(rows: &'a mut [CaseRow], runs: &[u32]) -> &'a [CaseRow] {
    for same_id in rows.chunk_by_mut(|a, b| a.id() == b.id()) {
        same_id.sort_unstable_by_key(|row| *row.tag().of(runs));
    }
    rows
}

fn name_cases(
    before: &Cases,
    after: &Cases,
    mut lists: Vec<CaseLists<u32>>,
) -> Result<Vec<CaseLists>, ScanError> {
    let (mut old, mut new) = (Vec::new(), Vec::new());
    for (later, earlier) in lists.iter_mut().map(CaseLists::parts) {
        old.extend_from_slice(earlier);
        later.into_iter().for_each(|rows| new.extend_from_slice(rows));
    }
    let (old, new) = (scan::ids_of(before.dataset, &old)?, scan::ids_of(after.dataset, &new)?);
    let named = lists.iter_mut().map(|rows| {
        let mut named = CaseLists::default();
        let ids = [&new, &new, &new, &new, &new, &old];
        for ((names, rows), ids) in named.all().zip(rows.all()).zip(ids) {
            names.extend(rows.iter().filter_map(|row| ids.get(row).cloned()));
        }
        named
    });
    Ok(named.collect())
}

impl Matched {
    fn keep_first(&mut self, listed: usize) {
        for rows in self.results.iter_mut().flat_map(|(_, _, lists)| lists.all()) {
            rows.sort();
            rows.truncate(listed);
        }
    }

    fn merge(mut self, other: Self) -> Self {
        for (sum, mut more) in self.results.iter_mut().zip(other.results) {
            sum.0 += &more.0;
            sum.1 += &more.1;
            sum.2.all().zip(more.2.all()).for_each(|(rows, more)| rows.append(more));
        }
        let conflict = self.conflict.into_iter().chain(other.conflict).min();
        Self { conflict, ..self }
    }
}
