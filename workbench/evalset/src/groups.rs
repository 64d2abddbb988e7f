//! The groups that rows fall into, and the samples that each group feeds.

use std::collections::BTreeMap;

use bytemuck::{Pod, Zeroable};
use laas_counts::{Cell, Sample, Slice, Tally, VerifierCounts};
use laas_policy::Tier;

/// Everything about a row but its id, cluster and labels.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Group {
    pub verifier: Option<String>,
    pub actor: Option<String>,
    pub epoch: Option<String>,
    pub tier: Option<Tier>,
    pub slices: Vec<Option<String>>,
}

/// An index and a six-bit code in one word: usually a row's group and its cell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Tag(pub u32);

impl Tag {
    const CODE_BITS: u32 = 6;

    pub fn new(index: u32, code: u8) -> Self {
        Self(index << Self::CODE_BITS | u32::from(code))
    }

    pub fn index(self) -> usize {
        (self.0 >> Self::CODE_BITS) as usize
    }

    pub fn code(self) -> u8 {
        (self.0 % (1 << Self::CODE_BITS)) as u8
    }

    pub fn cell(self) -> Cell {
        Cell::from_code(self.code())
    }

    pub fn with_cell(self, cell: Cell) -> Self {
        Self::new(self.index() as u32, cell.code())
    }

    /// The entry of a per-index table that this tag points at.
    #[expect(clippy::indexing_slicing, reason = "tags are made from the indexes of these tables")]
    pub fn of<T>(self, table: &[T]) -> &T {
        &table[self.index()]
    }

    #[expect(clippy::indexing_slicing, reason = "tags are made from the indexes of these tables")]
    pub fn of_mut<T>(self, table: &mut [T]) -> &mut T {
        &mut table[self.index()]
    }
}

/// Gives equal keys equal numbers, counting from 0. Returns each key's number, and the keys.
pub(crate) fn number<K: Ord + Clone>(keys: impl Iterator<Item = K>) -> (Vec<u32>, Vec<K>) {
    let (mut known, mut distinct) = (BTreeMap::new(), Vec::new());
    let numbers = keys.map(|key| {
        *known.entry(key).or_insert_with_key(|key| {
            distinct.push(key.clone());
            distinct.len() as u32 - 1
        })
    });
    (numbers.collect(), distinct)
}

/// A verifier and tier, and optionally the position of a sliced column with one of its values.
type Scope = (Option<String>, Option<Tier>, Option<(usize, Option<String>)>);

/// The samples to be made. Each group feeds its verifier and tier's total, and one slice for each
/// sliced column.
pub(crate) struct Scopes {
    scopes: Vec<Scope>,
    /// For the totals and then each sliced column, the scope of each group.
    pub levels: Vec<Vec<u32>>,
}

impl Scopes {
    pub fn new(groups: &[Group], sliced_columns: usize) -> Self {
        let levels = std::iter::once(None).chain((0..sliced_columns).map(Some));
        let (numbers, scopes) = number(levels.flat_map(|column| {
            groups.iter().map(move |group| {
                let slice = column.map(|at| (at, group.slices.get(at).cloned().flatten()));
                (group.verifier.clone(), group.tier, slice)
            })
        }));
        Self { scopes, levels: numbers.chunks(groups.len().max(1)).map(<[u32]>::to_vec).collect() }
    }

    pub fn len(&self) -> usize {
        self.scopes.len()
    }

    /// Each scope's rows, taken to be independent until clusters are added.
    pub fn samples(&self, rows: impl Iterator<Item = (Tag, u64)>) -> Vec<Sample> {
        let mut tallies = vec![Tally::default(); self.len()];
        for (tag, rows) in rows {
            for level in &self.levels {
                Tag::new(*tag.of(level), 0).of_mut(&mut tallies).add(tag.cell(), rows);
            }
        }
        tallies.into_iter().map(Sample::independent).collect()
    }

    /// Puts each scope's sample in its place, sorted.
    pub fn arrange(&self, samples: Vec<Sample>, sliced_columns: &[String]) -> Vec<VerifierCounts> {
        let sorted: BTreeMap<_, _> = self.scopes.iter().cloned().zip(samples).collect();
        let mut arranged: Vec<VerifierCounts> = Vec::new();
        for ((verifier, tier, slice), sample) in sorted {
            match (slice, arranged.last_mut()) {
                _ if sample.tally.rows() == 0 => {}
                (Some((at, value)), Some(total)) => {
                    let column = sliced_columns.get(at).cloned().unwrap_or_default();
                    total.slices.push(Slice { column, value, sample });
                }
                _ => arranged.push(VerifierCounts { verifier, tier, sample, ..Default::default() }),
            }
        }
        arranged
    }
}
