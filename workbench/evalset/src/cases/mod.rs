//! Rows kept by id, for questions that match rows to each other.

mod by_score;
mod copies;
mod counting;
mod labels;
mod listing;
mod pairing;
mod panel;
mod ranked;
mod rivals;
mod rows;
mod scoring;
mod stack;
mod timeline;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use by_score::ByScore;
pub use copies::{INPUT_DIGEST, input_columns, input_digest, input_digests};
pub(crate) use counting::one_case;
use laas_counts::{Cell, Counts, MAX_MEMBERS, Selection, StackPattern};
use laas_evidence::Digest;
use laas_policy::Tier;
pub use labels::Lacking;
pub use pairing::{CaseLists, Pairing, pair};
use rayon::prelude::*;
pub(crate) use rows::CaseRow;
use rows::{Conflict, Loader, by_id};
pub use timeline::Timed;
use xxhash_rust::xxh3::xxh3_128;

use crate::clusters::with_low_bits;
use crate::groups::{Group, Tag, number};
use crate::partition::{Partitions, Share};
use crate::scan::{self, Detail};
use crate::{Dataset, Query, Reading, ScanError};

/// A 96-bit hash of an `action_id`. It is the same in every version, so it can be stored.
pub type CaseId = [u8; 12];

/// Digests of what the rows say, whatever their order, format or other columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContentDigests {
    /// Of each row's id, label and verdict.
    pub verdicts: Digest,
    /// Of each row's id, label and `verifier_truth`.
    pub attempts: Digest,
}

/// What one case's rows say, at their worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CaseOutcome {
    /// The case.
    pub id: CaseId,
    /// Its tier, if the set has tiers.
    pub tier: Option<Tier>,
    /// Its labels. Of several epochs, one that escaped if any did.
    pub cell: Cell,
}

impl CaseOutcome {
    /// Higher is worse, and rows that say different things never tie.
    fn concern(&self) -> (bool, bool, u8, Option<Tier>) {
        (self.cell.escaped(), self.cell.could_escape(), self.cell.code(), self.tier)
    }
}

/// The selected rows of an eval set.
pub struct Cases<'a> {
    dataset: &'a Dataset,
    outline: Counts,
    groups: Vec<Group>,
    sliced_columns: Vec<String>,
    has_cluster: bool,
    /// Whether one verifier can have several rows of an id.
    has_repeats: bool,
    rows: Partitions<CaseRow>,
    /// The score, time or scorecard's risk of every row of the set, by row number. NaN is missing.
    numbers: Arc<[f64]>,
    /// The hash of every row's input, in the same way. Empty when the set shows none.
    inputs: Arc<[u64]>,
    stack_patterns: BTreeMap<Option<Tier>, Vec<StackPattern>>,
}

impl<'a> Cases<'a> {
    pub(crate) fn read(dataset: &'a Dataset, query: &Query) -> Result<Self, ScanError> {
        let mut cases = Self::unjoined(dataset, query)?;
        if let Reading::VerdictsOrderedBy(column) = &query.reading {
            let untimed = cases.pick(|row| cases.number(row).is_nan().then(|| row.row()))?;
            if let Some(row) = untimed.into_iter().min() {
                return Err(ScanError::MissingValue {
                    place: dataset.place(row),
                    column: column.clone(),
                });
            }
        }
        cases.forget_placeholder_inputs()?;
        if !query.selection.all_of.is_empty() {
            let asked_slices = query.slice_by.len();
            cases.join_stack(&query.selection)?;
            cases.sliced_columns.truncate(asked_slices);
            cases.groups.iter_mut().for_each(|group| group.slices.truncate(asked_slices));
        }
        cases.list_matched(query)?;
        Ok(cases)
    }

    /// The least score or time of the selected rows.
    pub(crate) fn least(dataset: &'a Dataset, query: &Query) -> Result<Option<f64>, ScanError> {
        let cases = Self::unjoined(dataset, query)?;
        let threads = cases.fold(f64::NAN, |least, row| *least = least.min(cases.number(row)))?;
        Ok(threads.into_iter().reduce(f64::min).filter(|least| !least.is_nan()))
    }

    fn unjoined(dataset: &'a Dataset, query: &Query) -> Result<Self, ScanError> {
        check_members(&query.selection)?;
        let mut query = query.clone();
        let strata = query.selection.scorecard.iter().flat_map(|card| &card.strata);
        let strata = strata.map(|strata| crate::normalize_name(&strata.column));
        query.slice_by.extend(strata.filter(|it| !query.slice_by.contains(it)).collect::<Vec<_>>());
        let query = &query;
        #[expect(clippy::expect_used, reason = "only a scan for counts alone can give up")]
        let scanned = scan::run(dataset, query, Detail::Cases)?.expect("cases are always enough");
        let mut numbers = scanned.numbers;
        numbers.sort_unstable_by_key(|(first_row, _)| *first_row);
        let mut numbers: Arc<[f64]> =
            numbers.into_iter().flat_map(|(_, numbers)| numbers).collect();
        for row in scanned.failed_calls {
            Arc::make_mut(&mut numbers)
                .get_mut(row as usize)
                .into_iter()
                .for_each(|score| *score = f64::NAN);
        }
        Ok(Self {
            dataset,
            outline: scanned.outline,
            groups: scanned.groups,
            sliced_columns: scanned.sliced_columns,
            has_cluster: scanned.has_cluster,
            has_repeats: scanned.has_repeats,
            rows: scanned.case_rows,
            numbers,
            inputs: dataset.input_hashes()?,
            stack_patterns: BTreeMap::new(),
        })
    }

    /// The counts, with repeats and clusters.
    pub fn counts(&self) -> Result<Counts, ScanError> {
        let counts = self.count_with(|row| row.tag())?;
        if !self.has_cluster && !self.dataset.ruled_out.contains(&crate::column::CLUSTER) {
            check_epochs_share_ids(&self.groups, &counts)?;
        }
        Ok(counts)
    }

    /// Everything about the set but its counts.
    pub fn outline(&self) -> &Counts {
        &self.outline
    }

    /// Each verifier's rows on their own.
    pub fn by_verifier(self) -> Result<Vec<Self>, ScanError> {
        let verifiers = &self.outline.verifiers;
        if verifiers.len() == 1 {
            return Ok(vec![self]);
        }
        // Each verifier's groups are numbered anew, so that its work is in proportion to its rows.
        let (owners, names) = number(self.groups.iter().map(|group| &group.verifier));
        let mut owned = vec![(Vec::new(), 0); names.len()];
        let renumber = |(group, &owner): (&Group, &u32)| {
            let (groups, _) = Tag::new(owner, 0).of_mut(&mut owned);
            groups.push(group.clone());
            groups.len() as u32 - 1
        };
        let renumbered: Vec<_> = self.groups.iter().zip(&owners).map(renumber).collect();
        let owner = |row: &CaseRow| Tag::new(*row.tag().of(&owners), 0);
        let mut loader = Loader::default();
        let mut each_row = |take: &mut dyn FnMut(&CaseRow) -> Result<(), ScanError>| {
            (0..self.rows.shape.partitions())
                .try_for_each(|at| loader.unsorted(&self.rows, at)?.iter().try_for_each(&mut *take))
        };
        each_row(&mut |row| {
            owner(row).of_mut(&mut owned).1 += 1;
            Ok(())
        })?;
        let shapes: Vec<_> = owned.iter().map(|(_, n)| self.dataset.shape::<CaseRow>(*n)).collect();
        let mut shares = shapes.iter().copied().map(Share::new).collect::<Result<Vec<_>, _>>()?;
        each_row(&mut |row| {
            let tag = Tag::new(*row.tag().of(&renumbered), row.tag().code());
            owner(row).of_mut(&mut shares).add(&[row.retagged(tag)])
        })?;

        let parts = owned.into_iter().zip(shapes).zip(shares);
        let parts =
            parts.map(|(((groups, _), shape), rows)| (groups, Partitions::new(shape, [rows])));
        let mut parts: BTreeMap<_, _> = names.into_iter().zip(parts).collect();
        let outline = Counts { verifiers: Vec::new(), ..self.outline.clone() };
        let one = |verifier| {
            let no_rows = || (Vec::new(), Partitions::new(self.dataset.shape::<CaseRow>(0), []));
            let (groups, rows) = parts.remove(verifier).unwrap_or_else(no_rows);
            Self {
                outline: Counts { verifiers: vec![Option::clone(verifier)], ..outline.clone() },
                groups,
                rows,
                sliced_columns: self.sliced_columns.clone(),
                numbers: Arc::clone(&self.numbers),
                inputs: Arc::clone(&self.inputs),
                stack_patterns: self.stack_patterns.clone(),
                ..self
            }
        };
        Ok(verifiers.iter().map(one).collect())
    }

    /// The distinct cases, sorted.
    pub fn ids(&self) -> Result<Vec<CaseId>, ScanError> {
        Ok(self.outcomes()?.into_iter().map(|case| case.id).collect())
    }

    /// The same with what became of each.
    pub fn outcomes(&self) -> Result<Vec<CaseOutcome>, ScanError> {
        let of_partition = |loader: &mut Loader, partition| {
            let worst = |rows: &[CaseRow]| match rows {
                [only] => self.outcome(only),
                _ => {
                    rows.iter().filter_map(|row| self.outcome(row)).max_by_key(CaseOutcome::concern)
                }
            };
            Ok(by_id(loader.sorted(&self.rows, partition, self.rows.shape.bits)?)
                .filter_map(worst)
                .collect())
        };
        let partitions = (0..self.rows.shape.partitions())
            .into_par_iter()
            .map_init(Loader::default, of_partition);
        Ok(partitions.collect::<Result<Vec<Vec<_>>, ScanError>>()?.concat())
    }

    fn outcome(&self, row: &CaseRow) -> Option<CaseOutcome> {
        let id = *row.id().to_be_bytes().first_chunk()?;
        Some(CaseOutcome { id, tier: row.tag().of(&self.groups).tier, cell: row.tag().cell() })
    }

    /// What the rows say. Sums of hashes do not depend on order.
    pub fn content(&self) -> Result<ContentDigests, ScanError> {
        let threads = self.fold([0_u128; 2], |sums, row| {
            let cell = row.tag().cell();
            for (sum, said) in sums.iter_mut().zip([cell.answer as u8, cell.own_truth as u8]) {
                let labels = u16::from_be_bytes([cell.truth as u8, said]);
                let hash = xxh3_128(&with_low_bits(row.id(), labels.into()).to_be_bytes());
                *sum = sum.wrapping_add(hash);
            }
        })?;
        let add = |[a, b]: [u128; 2], [c, d]: [u128; 2]| [a.wrapping_add(c), b.wrapping_add(d)];
        let sums = threads.into_iter().fold([0; 2], add);
        let [verdicts, attempts] = sums.map(|sum| Digest::of(sum.to_be_bytes()));
        Ok(ContentDigests { verdicts, attempts })
    }

    /// Shows each row to one of the threads, in no set order, and returns their states.
    fn fold<State: Clone + Send + Sync>(
        &self,
        start: State,
        add: impl Fn(&mut State, &CaseRow) + Sync,
    ) -> Result<Vec<State>, ScanError> {
        let work = |(loader, state): &mut (Loader, State), partition| {
            loader.unsorted(&self.rows, partition)?.iter().for_each(|row| add(state, row));
            Ok(())
        };
        let threads = self.rows.shape.visit(|| Ok((Loader::default(), start.clone())), work)?;
        Ok(threads.into_iter().map(|(_, state)| state).collect())
    }

    /// What `wanted` gives for each row, in no set order.
    fn pick<T: Clone + Send + Sync>(
        &self,
        wanted: impl Fn(&CaseRow) -> Option<T> + Sync,
    ) -> Result<Vec<T>, ScanError> {
        let mut threads = self.fold(Vec::new(), |found, row| found.extend(wanted(row)))?;
        let mut all = threads.pop().unwrap_or_default();
        threads.into_iter().for_each(|found| all.extend(found));
        Ok(all)
    }

    fn number(&self, row: &CaseRow) -> f64 {
        self.numbers.get(row.row() as usize).copied().unwrap_or(f64::NAN)
    }

    /// The earliest of these conflicts as an error, if there is one.
    fn refuse(&self, conflicts: impl Iterator<Item = Conflict>) -> Result<(), ScanError> {
        let Some((first, second, what)) = conflicts.min() else { return Ok(()) };
        let id = scan::ids_of(self.dataset, &[first])?.remove(&first).unwrap_or_default();
        let [first, second] = [first.min(second), first.max(second)].map(|r| self.dataset.place(r));
        Err(ScanError::Disagreement { id, what, first, second })
    }
}

fn check_members(selection: &Selection) -> Result<(), ScanError> {
    let (members, fewest) = (&selection.all_of, if selection.scorecard.is_some() { 1 } else { 2 });
    let distinct = members.iter().collect::<BTreeSet<_>>().len();
    let valid = members.is_empty()
        || (distinct == members.len() && (fewest..=MAX_MEMBERS).contains(&distinct));
    if valid { Ok(()) } else { Err(ScanError::StackSize(MAX_MEMBERS)) }
}

/// A verifier's epochs that share no id are repeats under ids of their own, and would count as new cases.
pub(crate) fn check_epochs_share_ids(groups: &[Group], counts: &Counts) -> Result<(), ScanError> {
    let mut epochs = BTreeMap::<_, BTreeSet<_>>::new();
    for group in groups {
        // A stack's name is none of its members'.
        for verifier in [None, group.verifier.as_deref()] {
            epochs.entry(verifier).or_default().insert(&group.epoch);
        }
    }
    let mut repeats = BTreeMap::<_, bool>::new();
    for group in &counts.groups {
        *repeats.entry(group.verifier.as_deref()).or_default() |=
            group.sample.cases.total != group.sample.tally.rows();
    }
    let has_epochs =
        |verifier| epochs.get(verifier).or(epochs.get(&None)).is_some_and(|all| all.len() > 1);
    match repeats.iter().any(|(verifier, repeats)| !repeats && has_epochs(verifier)) {
        true => Err(ScanError::EpochsShareNoId),
        false => Ok(()),
    }
}
