//! Finds repeated ids exactly.
//!
//! Equal ids have equal hashes, so none can be missed. Equal hashes only make a suspect: the rows
//! behind it are read again and their ids compared.

use hashbrown::{HashMap, HashSet};
use rayon::prelude::*;

use super::decoder::Decoder;
use crate::partition::Partitions;
use crate::{Dataset, ScanError};

/// The filter below has a bit for about 50 times as many hashes as a partition holds.
const FILTER_BITS_PER_HASH: usize = 48;
const MAX_FILTER_WORDS: usize = 1 << 20;
/// Suspects checked in one reading. The first is all but certain to be a real repeat.
const SUSPECTS_PER_PASS: usize = 10_000;

/// Enough partitions for each to be checked in cache.
pub(super) fn partition_bits(rows: u32) -> u32 {
    (rows >> 15).next_power_of_two().trailing_zeros().min(11)
}

pub(super) fn check<'a>(
    dataset: &Dataset,
    hashes: Partitions<u64>,
    decoder: impl Fn() -> Decoder<'a> + Sync,
) -> Result<(), ScanError> {
    let partitions = (0..hashes.count()).into_par_iter();
    let search = |scratch: &mut Scratch, at| scratch.repeated_hashes(hashes.stretches(at));
    let suspects: Vec<u64> = partitions.map_init(Scratch::default, search).flatten_iter().collect();
    drop(hashes);
    for suspects in suspects.chunks(SUSPECTS_PER_PASS) {
        confirm(dataset, &suspects.iter().copied().collect(), &decoder)?;
    }
    Ok(())
}

/// Memory that one thread uses again for each partition, so that it stays in cache.
#[derive(Default)]
struct Scratch {
    hashes: Vec<u64>,
    seen: Vec<u64>,
    seen_twice: Vec<u64>,
}

impl Scratch {
    /// Two bitmaps pick out the few hashes that share their low bits; only those are sorted.
    #[expect(clippy::indexing_slicing, reason = "the word is masked to the bitmaps' length")]
    fn repeated_hashes<'a>(&mut self, stretches: impl Iterator<Item = &'a [u64]>) -> Vec<u64> {
        self.hashes.clear();
        stretches.for_each(|stretch| self.hashes.extend_from_slice(stretch));
        let words = (self.hashes.len() * FILTER_BITS_PER_HASH / 64)
            .next_power_of_two()
            .min(MAX_FILTER_WORDS);
        for bitmap in [&mut self.seen, &mut self.seen_twice] {
            bitmap.clear();
            bitmap.resize(words, 0);
        }
        let (seen, seen_twice) = (&mut self.seen[..words], &mut self.seen_twice[..words]);
        let locate = |hash: u64| ((hash >> 6) as usize & (words - 1), 1_u64 << (hash & 63));
        for (word, bit) in self.hashes.iter().copied().map(locate) {
            seen_twice[word] |= seen[word] & bit;
            seen[word] |= bit;
        }
        let shares_bits = |hash: &u64| {
            let (word, bit) = locate(*hash);
            seen_twice[word] & bit != 0
        };
        let mut shared: Vec<_> = self.hashes.iter().copied().filter(shares_bits).collect();
        shared.sort_unstable();
        shared.chunk_by(|a, b| a == b).filter_map(|copies| copies.get(1).copied()).collect()
    }
}

fn confirm<'a>(
    dataset: &Dataset,
    suspects: &HashSet<u64>,
    decoder: &(impl Fn() -> Decoder<'a> + Sync),
) -> Result<(), ScanError> {
    // The first two rows of each owner and id. A thread meets its rows in order.
    type Sightings = HashMap<(Box<[u8]>, Vec<u8>), Vec<u32>>;
    let read = |(decoder, seen): &mut (Decoder, Sightings), stretch| {
        decoder.read(stretch, |batch| {
            for (at, (hash, meaning)) in batch.hashes.iter().zip(batch.row_meanings()).enumerate() {
                if suspects.contains(hash) {
                    let rows = seen.entry((meaning.owner.clone(), batch.ids.get(at))).or_default();
                    rows.extend((rows.len() < 2).then_some(batch.first_row + at as u32));
                }
            }
        })
    };
    let (threads, _) = dataset.visit(|| (decoder(), Sightings::new()), read, || false)?;

    let mut seen = Sightings::new();
    for (key, rows) in threads.into_iter().flat_map(|(_, seen)| seen) {
        seen.entry(key).or_default().extend(rows);
    }
    let repeats = seen.into_iter().filter_map(|((_, id), mut rows)| {
        rows.sort_unstable();
        Some((*rows.get(1)?, *rows.first()?, id))
    });
    repeats.min().map_or(Ok(()), |(second, first, id)| {
        let id = String::from_utf8_lossy(&id).into_owned();
        Err(ScanError::RepeatedId {
            id,
            first: dataset.place(first),
            second: dataset.place(second),
        })
    })
}
