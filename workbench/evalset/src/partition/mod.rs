//! Hashed items, split by their top bits so that equal ones can be found in cache, in parallel and
//! in bounded memory.

mod budget;
mod share;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) use budget::configured_budget;
use rayon::prelude::*;
pub(crate) use share::Share;

use crate::ScanError;

/// A partition this large is worked on within the second-level cache.
const PARTITION_BYTES: usize = 384 << 10;
/// Writing to more places than this at once costs more than larger partitions do.
const MAX_BITS: u32 = 11;

/// Something whose top bits are spread evenly.
pub(crate) trait Hashed: bytemuck::Pod + Send + Sync {
    fn top_bits(&self) -> u32;

    /// Which of 2 to the `bits` partitions it is in.
    fn partition(&self, bits: u32) -> usize {
        (u64::from(self.top_bits()) << bits >> 32) as usize
    }
}

impl Hashed for u64 {
    fn top_bits(&self) -> u32 {
        (self >> 32) as u32
    }
}

impl Hashed for u128 {
    fn top_bits(&self) -> u32 {
        (self >> 96) as u32
    }
}

/// How a number of items is split.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    /// There are 2 to this many partitions.
    pub bits: u32,
    /// There are no more items than this.
    pub items: usize,
    budget: usize,
}

impl Shape {
    pub fn new<T>(items: usize, budget: usize) -> Self {
        let partitions = (items * size_of::<T>()).div_ceil(PARTITION_BYTES).next_power_of_two();
        Self { bits: partitions.trailing_zeros().min(MAX_BITS), items, budget }
    }

    /// Works on every partition, with one state for each thread.
    pub fn visit<State: Send>(
        self,
        start: impl Fn() -> Result<State, ScanError> + Sync,
        work: impl Fn(&mut State, usize) -> Result<(), ScanError> + Sync,
    ) -> Result<Vec<State>, ScanError> {
        let (next, count) = (AtomicUsize::new(0), self.partitions());
        let thread = |_| {
            let mut state = start()?;
            std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
                .take_while(|partition| *partition < count)
                .try_for_each(|partition| work(&mut state, partition))?;
            Ok(state)
        };
        let threads = rayon::current_num_threads().min(count);
        (0..threads).into_par_iter().with_max_len(1).map(thread).collect()
    }

    pub fn partitions(self) -> usize {
        1 << self.bits
    }
}

/// What all threads have collected.
pub(crate) struct Partitions<T> {
    pub shape: Shape,
    shares: Vec<Share<T>>,
}

impl<T: Hashed> Partitions<T> {
    /// The shares were all made with this `shape`.
    pub fn new(shape: Shape, shares: impl IntoIterator<Item = Share<T>>) -> Self {
        Self { shape, shares: shares.into_iter().collect() }
    }

    /// Replaces `out` with one partition.
    pub fn gather(&self, partition: usize, out: &mut Vec<T>) -> Result<(), ScanError> {
        self.gather_with(partition, out, |_| {})
    }

    /// The same, for items that can be equal so often that one partition holds most of them.
    /// `shrink` is called whenever `out` has grown far beyond an even part.
    pub fn gather_shrinking(
        &self,
        partition: usize,
        out: &mut Vec<T>,
        mut shrink: impl FnMut(&mut Vec<T>),
    ) -> Result<(), ScanError> {
        let mut far_beyond = 4 * (self.shape.items >> self.shape.bits);
        self.gather_with(partition, out, |out| {
            if out.len() > far_beyond {
                shrink(out);
                far_beyond = far_beyond.max(2 * out.len());
            }
        })
    }

    fn gather_with(
        &self,
        partition: usize,
        out: &mut Vec<T>,
        mut each: impl FnMut(&mut Vec<T>),
    ) -> Result<(), ScanError> {
        out.clear();
        self.shares.iter().try_for_each(|share| share.read(partition, out, &mut each))
    }
}

/// A counting sort: replaces `out` with `items` in the order of their buckets. Each of `sizes`
/// comes in as how many items a bucket has, and goes out as where it ends.
#[expect(clippy::indexing_slicing, reason = "each bucket's items were counted first")]
pub(crate) fn arrange<T: bytemuck::Pod>(
    items: impl ExactSizeIterator<Item = (usize, T)>,
    sizes: &mut [u32],
    out: &mut Vec<T>,
) {
    let mut start = 0;
    for size in sizes.iter_mut() {
        start += std::mem::replace(size, start);
    }
    out.resize(items.len(), T::zeroed());
    for (bucket, item) in items {
        out[sizes[bucket] as usize] = item;
        sizes[bucket] += 1;
    }
}
