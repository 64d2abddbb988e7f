//! Rows in the order in which they happened.

use laas_counts::Cell;
use laas_policy::Tier;

use super::{Cases, Loader};
use crate::ScanError;

/// One row.
#[derive(Clone, Copy, Debug)]
pub struct Timed<'a> {
    /// Its value in the ordering column, with times in microseconds since 1970. NaN if there is none.
    pub time: f64,
    /// Its values in the sliced columns.
    pub slices: &'a [Option<String>],
    /// Its labels.
    pub cell: Cell,
    /// Whether another row stands for its input.
    pub is_copy: bool,
}

impl Cases<'_> {
    /// The rows at a tier: by the ordering column if one was read, and else as they are stored.
    pub fn in_order(&self, tier: Tier) -> Result<Vec<Timed<'_>>, ScanError> {
        let (mut is_copy, mut loader) = (Vec::new(), Loader::default());
        if let Some(kept) = self.without_copies()? {
            is_copy = vec![true; self.dataset.rows() as usize];
            for partition in 0..kept.shape.partitions() {
                for row in loader.unsorted(&kept, partition)? {
                    is_copy.get_mut(row.row() as usize).into_iter().for_each(|it| *it = false);
                }
            }
        }
        let rows = self.ranked(|tag| tag.of(&self.groups).tier.is_none_or(|held| held == tier))?;
        Ok(rows
            .into_iter()
            .map(move |row| Timed {
                time: row.number(),
                slices: &row.tag().of(&self.groups).slices,
                cell: row.tag().cell(),
                is_copy: is_copy.get(row.row() as usize) == Some(&true),
            })
            .collect())
    }
}
