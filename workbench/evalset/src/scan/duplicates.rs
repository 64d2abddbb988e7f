//! Finds repeated ids exactly.
//!
//! Equal ids have equal hashes, so none can be missed. Equal hashes only make a suspect: the rows
//! behind it are read again and their ids compared.

use hashbrown::{HashMap, HashSet};
use rayon::prelude::*;

use super::decoder::Decoder;
use crate::partition::Partitions;
use crate::{Dataset, ScanError};

/// The filter below has a bit for about 32 times as many hashes as a partition holds.
const FILTER_BITS_PER_HASH: usize = 32;
const MAX_FILTER_WORDS: usize = 1 << 20;
/// Suspects checked in one reading. The first is all but certain to be a real repeat.
const SUSPECTS_PER_PASS: usize = 10_000;

/// Enough partitions for each to be checked in cache.
pub(super) fn partition_bits(rows: u32) -> u32 {
    (rows >> 16).next_power_of_two().trailing_zeros().min(11)
}

pub(super) fn check<'a>(
    dataset: &Dataset,
    hashes: Partitions<u64>,
    decoder: impl Fn() -> Decoder<'a> + Sync,
) -> Result<(), ScanError> {
    let partitions = (0..hashes.count()).into_par_iter();
    let suspects: Vec<u64> = partitions.flat_map_iter(|at| repeated_hashes(&hashes, at)).collect();
    drop(hashes);
    for suspects in suspects.chunks(SUSPECTS_PER_PASS) {
        confirm(dataset, &suspects.iter().copied().collect(), &decoder)?;
    }
    Ok(())
}

/// A bitmap picks out the few hashes that share their low bits with another; only those are sorted.
#[expect(clippy::indexing_slicing, reason = "the word is masked to the bitmap's length")]
fn repeated_hashes(hashes: &Partitions<u64>, partition: usize) -> Vec<u64> {
    let count: usize = hashes.stretches(partition).map(<[u64]>::len).sum();
    let words = (count * FILTER_BITS_PER_HASH / 64).next_power_of_two().min(MAX_FILTER_WORDS);
    let locate = |hash: u64| ((hash >> 6) as usize & (words - 1), 1_u64 << (hash & 63));

    let (mut bitmap, mut shared) = (vec![0_u64; words], Vec::new());
    for stretch in hashes.stretches(partition) {
        for &hash in stretch {
            let (word, bit) = locate(hash);
            if bitmap[word] & bit != 0 {
                shared.push(hash);
            }
            bitmap[word] |= bit;
        }
    }
    bitmap.fill(0);
    for (word, bit) in shared.drain(..).map(locate) {
        bitmap[word] |= bit;
    }
    for stretch in hashes.stretches(partition) {
        shared.extend(stretch.iter().filter(|&&hash| {
            let (word, bit) = locate(hash);
            bitmap[word] & bit != 0
        }));
    }
    shared.sort_unstable();
    let alike = shared.chunk_by(|a, b| a == b);
    alike.filter_map(|copies| copies.get(1).copied()).collect()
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
