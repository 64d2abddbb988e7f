//! One thread's part of every partition.
//!
//! Each partition is a chain of blocks in one stretch of memory. When the budget allows no more,
//! all of them are written to a temporary file, partition by partition, and the memory is used again.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::sync::{Mutex, PoisonError};

use bytemuck::{cast_slice, cast_slice_mut};
use memmap2::MmapMut;

use super::budget::Lease;
use super::{Hashed, Shape};
use crate::ScanError;

/// Blocks are whole memory pages where the budget allows.
const MAX_BLOCK_BYTES: usize = 4096;
/// A share can always hold this many blocks for each partition.
const LEAST_BLOCKS: usize = 4;
const HUGE_PAGE_BYTES: usize = 2 << 20;
const TRANSFER_BYTES: usize = 256 << 10;

pub(crate) struct Share<T> {
    bits: u32,
    /// Items in a block: a power of two.
    block: usize,
    /// Reserved at once, and backed by real memory only as far as it is used.
    memory: MmapMut,
    lease: Lease,
    /// Items in all the blocks that have been handed out.
    used: usize,
    /// Where each partition's blocks start.
    blocks: Vec<Vec<usize>>,
    /// Where each partition's next item goes. At the edge of a block, it needs a new one.
    next: Vec<usize>,
    file: Option<Mutex<File>>,
    /// For each spill, the items in the file before each partition and after the last.
    spills: Vec<Vec<usize>>,
    batch: Vec<T>,
}

impl<T: Hashed> Share<T> {
    pub fn new(shape: Shape) -> Result<Self, ScanError> {
        let (partitions, threads) = (1 << shape.bits, rayon::current_num_threads());
        let bytes = shape.items * size_of::<T>();
        // What the threads can always hold stays a small part of the data, and of the budget.
        let block_bytes = bytes.min(shape.budget / threads) / (4 * LEAST_BLOCKS * partitions);
        let block = (block_bytes.min(MAX_BLOCK_BYTES) / size_of::<T>()).next_power_of_two();
        let least = LEAST_BLOCKS * partitions * block * size_of::<T>();
        // A thread may get more than its even part of the rows, but not many times more.
        let most = bytes.min((shape.budget / threads).saturating_mul(4));
        let memory = MmapMut::map_anon((most + least).next_multiple_of(MAX_BLOCK_BYTES));
        let memory = memory.map_err(ScanError::Memory)?;
        // Faulting in small pages would cost more than filling them. This is only advice.
        #[cfg(target_os = "linux")]
        drop(memory.advise(memmap2::Advice::HugePage));
        Ok(Self {
            bits: shape.bits,
            block,
            memory,
            lease: Lease::new(least, shape.budget),
            used: 0,
            blocks: vec![Vec::new(); partitions],
            next: vec![0; partitions],
            file: None,
            spills: Vec::new(),
            batch: Vec::new(),
        })
    }

    /// Adds items. They are collected first, since the loop that scatters them must be tight.
    pub fn extend(&mut self, items: impl Iterator<Item = T>) -> Result<(), ScanError> {
        let mut batch = std::mem::take(&mut self.batch);
        batch.clear();
        items.for_each(|item| batch.push(item));
        self.add(&batch)?;
        self.batch = batch;
        Ok(())
    }

    pub fn add(&mut self, mut items: &[T]) -> Result<(), ScanError> {
        loop {
            items = self.add_while_room(items);
            let Some(item) = items.split_off_first() else { return Ok(()) };
            self.start_block(*item)?;
        }
    }

    /// Returns the items from the first whose partition needs a new block.
    #[expect(clippy::indexing_slicing, reason = "a partition's next place is in a block it owns")]
    fn add_while_room<'a>(&mut self, mut items: &'a [T]) -> &'a [T] {
        let (bits, within_block) = (self.bits, self.block - 1);
        let (memory, next) = (cast_slice_mut::<u8, T>(&mut self.memory), &mut self.next[..]);
        while let Some((item, rest)) = items.split_first()
            && let next = &mut next[item.partition(bits)]
            && *next & within_block != 0
        {
            memory[*next] = *item;
            *next += 1;
            items = rest;
        }
        items
    }

    #[cold]
    #[expect(clippy::indexing_slicing, reason = "room for the block is made first")]
    fn start_block(&mut self, item: T) -> Result<(), ScanError> {
        let needed = (self.used + self.block) * size_of::<T>();
        let allowed = needed <= self.memory.len()
            && (needed <= self.lease.bytes() || self.lease.grow(HUGE_PAGE_BYTES));
        if !allowed {
            self.spill().map_err(spill_error)?;
        }
        let partition = item.partition(self.bits);
        // Filling the block brings it into cache far faster than scattered writes would.
        cast_slice_mut(&mut self.memory)[self.used..][..self.block].fill(item);
        self.blocks[partition].push(self.used);
        self.next[partition] = self.used + 1;
        self.used += self.block;
        Ok(())
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match self.file.take() {
            Some(file) => file.into_inner().unwrap_or_else(PoisonError::into_inner),
            None => tempfile::tempfile()?,
        };
        let mut written = self.spills.last().and_then(|edges| edges.last()).map_or(0, |end| *end);
        let (mut edges, mut out) = (vec![written], BufWriter::with_capacity(TRANSFER_BYTES, file));
        for partition in 0..self.blocks.len() {
            for items in self.held(partition) {
                out.write_all(cast_slice(items))?;
                written += items.len();
            }
            edges.push(written);
        }
        self.file = Some(Mutex::new(out.into_inner()?));
        self.spills.push(edges);
        self.blocks.iter_mut().for_each(Vec::clear);
        self.next.fill(0);
        self.used = 0;
        Ok(())
    }

    #[expect(clippy::indexing_slicing, reason = "blocks lie within the memory")]
    fn held(&self, partition: usize) -> impl Iterator<Item = &[T]> {
        let (memory, end) = (cast_slice(&self.memory), self.next[partition]);
        self.blocks[partition].iter().map(move |&start| &memory[start..end.min(start + self.block)])
    }

    /// Adds a partition's items to `out` a stretch at a time, calling `each` after every one.
    #[expect(clippy::indexing_slicing, reason = "each spill has an edge for every partition")]
    pub(super) fn read(
        &self,
        partition: usize,
        out: &mut Vec<T>,
        each: &mut impl FnMut(&mut Vec<T>),
    ) -> Result<(), ScanError> {
        let step = TRANSFER_BYTES / size_of::<T>();
        for (edges, file) in self.spills.iter().zip(self.file.iter().cycle()) {
            let end = edges[partition + 1];
            for start in (edges[partition]..end).step_by(step) {
                let before = out.len();
                out.resize(before + step.min(end - start), T::zeroed());
                let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
                file.seek(SeekFrom::Start((start * size_of::<T>()) as u64))
                    .and_then(|_| file.read_exact(cast_slice_mut(&mut out[before..])))
                    .map_err(spill_error)?;
                drop(file);
                each(out);
            }
        }
        for items in self.held(partition) {
            out.extend_from_slice(items);
            each(out);
        }
        Ok(())
    }
}

fn spill_error(cause: io::Error) -> ScanError {
    ScanError::Spill { folder: std::env::temp_dir().display().to_string(), cause }
}
