//! Rows in the order of their scores or times.

use rayon::prelude::*;

use super::Cases;
use crate::ScanError;
use crate::groups::Tag;

const SIGN: u64 = 1 << 63;
/// Fewer rows than this are not worth another thread.
const FEW_ROWS: usize = 1 << 16;

/// A row's score or time, its number and its tag, as one whole number that sorts without a branch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ranked(u128);

impl Ranked {
    /// The bits are put in the order of `f64::total_cmp`.
    fn with_number(self, number: f64) -> Self {
        let bits = number.to_bits();
        Self(u128::from(bits ^ ((bits as i64 >> 63) as u64 | SIGN)) << 64 | self.0)
    }

    pub fn number(self) -> f64 {
        let bits = (self.0 >> 64) as u64;
        f64::from_bits(bits ^ ((!bits as i64 >> 63) as u64 | SIGN))
    }

    pub fn row(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub fn tag(self) -> Tag {
        Tag(self.0 as u32)
    }
}

impl Cases<'_> {
    /// The wanted rows, lowest first.
    pub(super) fn ranked(
        &self,
        wanted: impl Fn(Tag) -> bool + Sync,
    ) -> Result<Vec<Ranked>, ScanError> {
        let mut rows = self.pick(|row| {
            wanted(row.tag()).then(|| Ranked(u128::from(row.row()) << 32 | u128::from(row.tag().0)))
        })?;
        // In a loop of their own, the look-ups overlap.
        rows.par_chunks_mut(FEW_ROWS).for_each(|rows| {
            for row in rows {
                let number = self.numbers.get(row.row() as usize);
                *row = row.with_number(number.copied().unwrap_or(f64::NAN));
            }
        });
        sort(&mut rows, rayon::current_num_threads());
        Ok(rows)
    }
}

/// Each thread takes a range of values to the standard library's sort, which is faster than rayon's.
fn sort(rows: &mut [Ranked], threads: usize) {
    if threads < 2 || rows.len() < FEW_ROWS {
        return rows.sort_unstable();
    }
    let (low, _, high) = rows.select_nth_unstable(rows.len() / 2);
    rayon::join(|| sort(low, threads / 2), || sort(high, threads / 2));
}
