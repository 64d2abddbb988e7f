//! Hashed items, arranged so that equal ones can be found in cache and in parallel.
//!
//! Each thread fills a small buffer and sorts it by the top bits of the hash into a run of exactly
//! its size. A partition is the matching stretch of every run.

/// A buffer this large still sorts within the second-level cache.
const RUN_BYTES: usize = 512 * 1024;

/// Something whose top bits are spread evenly.
pub(crate) trait Hashed: Copy + Default + Send + Sync {
    fn top_bits(&self) -> u16;
}

impl Hashed for u64 {
    fn top_bits(&self) -> u16 {
        (self >> 48) as u16
    }
}

impl Hashed for u128 {
    fn top_bits(&self) -> u16 {
        (self >> 112) as u16
    }
}

struct Run<T> {
    items: Vec<T>,
    /// Where each partition ends in `items`.
    ends: Vec<u32>,
}

pub(crate) struct Partitions<T> {
    bits: u32,
    pending: Vec<T>,
    runs: Vec<Run<T>>,
}

impl<T: Hashed> Partitions<T> {
    /// 2 to the `bits` empty partitions, for `bits` up to 16.
    pub fn new(bits: u32) -> Self {
        Self { bits, pending: Vec::new(), runs: Vec::new() }
    }

    pub fn count(&self) -> usize {
        1 << self.bits
    }

    pub fn extend(&mut self, items: impl Iterator<Item = T>) {
        self.pending.extend(items);
        if size_of_val(self.pending.as_slice()) >= RUN_BYTES {
            self.seal();
        }
    }

    /// Joins what two threads collected. The result is ready to be read.
    pub fn merge(mut self, mut other: Self) -> Self {
        self.seal();
        other.seal();
        self.runs.append(&mut other.runs);
        self
    }

    /// The stretches that make up one partition.
    pub fn stretches(&self, partition: usize) -> impl Iterator<Item = &[T]> {
        self.runs.iter().filter_map(move |run| {
            let start = partition.checked_sub(1).and_then(|before| run.ends.get(before));
            run.items.get(*start.unwrap_or(&0) as usize..*run.ends.get(partition)? as usize)
        })
    }

    /// One partition, copied together.
    pub fn gather(&self, partition: usize) -> Vec<T> {
        self.stretches(partition).collect::<Vec<_>>().concat()
    }

    #[expect(clippy::indexing_slicing, reason = "a counting sort: each index was counted first")]
    fn seal(&mut self) {
        if self.pending.is_empty() {
            return;
        }
        let shift = 16 - self.bits;
        let partition = |item: &T| usize::from(item.top_bits()) >> shift;
        let mut next = vec![0_u32; self.count()];
        for item in &self.pending {
            next[partition(item)] += 1;
        }
        let mut start = 0;
        for slot in &mut next {
            start += std::mem::replace(slot, start);
        }
        let mut items = vec![T::default(); self.pending.len()];
        for item in &self.pending {
            let slot = &mut next[partition(item)];
            items[*slot as usize] = *item;
            *slot += 1;
        }
        self.pending.clear();
        self.runs.push(Run { items, ends: next });
    }
}
