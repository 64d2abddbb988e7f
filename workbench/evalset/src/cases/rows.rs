//! The selected rows, partitioned by id.

use bytemuck::{Pod, Zeroable};

use crate::ScanError;
use crate::clusters::with_low_bits;
use crate::groups::Tag;
use crate::partition::{Hashed, Partitions, arrange};

/// Two rows about one case that contradict each other, and on what.
pub(super) type Conflict = (u32, u32, &'static str);

/// One row.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct CaseRow {
    id_and_tag: u128,
    cluster_and_row: u128,
}

impl CaseRow {
    pub fn new(id: u128, tag: Tag, cluster: u128, row: u32) -> Self {
        Self { id_and_tag: with_low_bits(id, tag.0), cluster_and_row: with_low_bits(cluster, row) }
    }

    pub(super) fn id(&self) -> u128 {
        with_low_bits(self.id_and_tag, 0)
    }

    pub(super) fn tag(&self) -> Tag {
        Tag(self.id_and_tag as u32)
    }

    pub(super) fn cluster(&self) -> u128 {
        with_low_bits(self.cluster_and_row, 0)
    }

    pub(super) fn row(&self) -> u32 {
        self.cluster_and_row as u32
    }

    pub(super) fn retagged(self, tag: Tag) -> Self {
        Self { id_and_tag: with_low_bits(self.id_and_tag, tag.0), ..self }
    }
}

impl Hashed for CaseRow {
    fn top_bits(&self) -> u32 {
        self.id_and_tag.top_bits()
    }
}

/// The rows of each id in a sorted partition.
pub(super) fn by_id(rows: &[CaseRow]) -> impl Iterator<Item = &[CaseRow]> {
    rows.chunk_by(|a, b| a.id() == b.id())
}

/// One thread's memory for a partition at a time.
#[derive(Default)]
pub(super) struct Loader {
    gathered: Vec<CaseRow>,
    sizes: Vec<u32>,
    sorted: Vec<CaseRow>,
}

impl Loader {
    pub fn unsorted(
        &mut self,
        rows: &Partitions<CaseRow>,
        partition: usize,
    ) -> Result<&[CaseRow], ScanError> {
        rows.gather(partition, &mut self.gathered)?;
        Ok(&self.gathered)
    }

    /// One of 2 to the `bits` partitions, sorted by id. `rows` may be split into fewer than that.
    #[expect(clippy::indexing_slicing, reason = "a bucket is a number of `finer` bits")]
    pub fn sorted(
        &mut self,
        rows: &Partitions<CaseRow>,
        partition: usize,
        bits: u32,
    ) -> Result<&mut [CaseRow], ScanError> {
        let Self { gathered, sizes, sorted } = self;
        rows.gather(partition >> (bits - rows.shape.bits), gathered)?;
        if bits > rows.shape.bits {
            gathered.retain(|row| row.partition(bits) == partition);
        }
        // With more buckets than rows, few are left with anything to sort.
        let finer = (4 * gathered.len()).next_power_of_two().trailing_zeros().min(u32::BITS - bits);
        let bucket = |row: &CaseRow| row.partition(bits + finer) & ((1 << finer) - 1);
        sizes.clear();
        sizes.resize(1 << finer, 0);
        gathered.iter().for_each(|row| sizes[bucket(row)] += 1);
        arrange(gathered.iter().map(|row| (bucket(row), *row)), sizes, sorted);
        let mut at = 1;
        while let (Some(before), Some(row)) = (sorted.get(at - 1), sorted.get(at)) {
            if before.id() > row.id() {
                let bucket = bucket(row);
                let start = bucket.checked_sub(1).map_or(0, |before| sizes[before] as usize);
                at = sizes[bucket] as usize;
                sorted[start..at].sort_unstable_by_key(CaseRow::id);
            }
            at += 1;
        }
        Ok(sorted)
    }
}
