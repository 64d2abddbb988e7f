//! Finds repeated ids exactly.
//!
//! Equal ids have equal hashes, so none can be missed. Equal hashes only make a suspect: the rows
//! behind it are read again and their ids compared.

use hashbrown::{HashMap, HashSet};
use laas_counts::canonical::canonical;

use super::decoder::Decoder;
use crate::partition::Partitions;
use crate::{Dataset, ScanError};

/// The filter below has at least this many bits for each hash of a partition.
const FILTER_BITS_PER_HASH: usize = 24;
const MAX_FILTER_WORDS: usize = 1 << 20;
/// Suspects checked in one reading. The first is all but certain to be a real repeat.
const SUSPECTS_PER_PASS: usize = 10_000;

pub(super) fn check<'a>(
    dataset: &Dataset,
    hashes: &Partitions<u64>,
    decoder: impl Fn() -> Decoder<'a> + Sync,
) -> Result<(), ScanError> {
    // Only the lowest suspects are kept, since every row of a set may be one.
    let mut cleared = None;
    loop {
        let search = |(scratch, suspects): &mut (Scratch, Vec<u64>), partition| {
            if suspects.len() < SUSPECTS_PER_PASS {
                hashes.gather_shrinking(partition, &mut scratch.hashes, keep_two_copies)?;
                suspects.extend(scratch.repeated_hashes().filter(|&hash| Some(hash) > cleared));
            }
            Ok(())
        };
        let threads = hashes.shape.visit(|| Ok(Default::default()), search)?;
        let mut suspects: Vec<_> = threads.into_iter().flat_map(|(_, found)| found).collect();
        let are_all = suspects.len() < SUSPECTS_PER_PASS;
        suspects.sort_unstable();
        suspects.truncate(SUSPECTS_PER_PASS);
        cleared = suspects.last().copied();
        if !suspects.is_empty() {
            confirm(dataset, &suspects.into_iter().collect(), &decoder)?;
        }
        if are_all {
            return Ok(());
        }
    }
}

fn keep_two_copies(hashes: &mut Vec<u64>) {
    hashes.sort_unstable();
    *hashes =
        hashes.chunk_by(|a, b| a == b).flat_map(|same| same.iter().take(2)).copied().collect();
}

/// Memory that one thread uses again for each partition, so that it stays in cache.
#[derive(Default)]
struct Scratch {
    hashes: Vec<u64>,
    filter: Vec<u64>,
    shared: Vec<u64>,
}

impl Scratch {
    /// A filter picks out the few hashes that may have come before; only those are sorted.
    #[expect(clippy::indexing_slicing, reason = "the word is masked to the filter's length")]
    fn repeated_hashes(&mut self) -> impl Iterator<Item = u64> {
        let words = (self.hashes.len() * FILTER_BITS_PER_HASH / 64).next_power_of_two();
        let words = words.min(MAX_FILTER_WORDS);
        self.filter.clear();
        self.filter.resize(words, 0);
        let filter = &mut self.filter[..words];
        let locate = |hash: u64| {
            let bits = 1_u64 << (hash & 63) | 1 << (hash >> 6 & 63);
            ((hash >> 12) as usize & (words - 1), bits)
        };

        self.shared.clear();
        for &hash in &self.hashes {
            let (word, bits) = locate(hash);
            if filter[word] & bits == bits {
                self.shared.push(hash);
            }
            filter[word] |= bits;
        }
        // Now the filter marks the words of those few, to find their earlier copies too.
        filter.fill(0);
        self.shared.drain(..).for_each(|hash| filter[locate(hash).0] |= 1 << (hash & 63));
        let is_marked = |hash: &u64| filter[locate(*hash).0] >> (hash & 63) & 1 == 1;
        self.shared.extend(self.hashes.iter().copied().filter(is_marked));
        self.shared.sort_unstable();
        self.shared.chunk_by(|a, b| a == b).filter_map(|copies| copies.get(1).copied())
    }
}

fn confirm<'a>(
    dataset: &Dataset,
    suspects: &HashSet<u64>,
    decoder: &(impl Fn() -> Decoder<'a> + Sync),
) -> Result<(), ScanError> {
    // The first two rows of each owner and id. A thread meets its rows in order.
    type Sightings = HashMap<(Box<[u8]>, String), Vec<u32>>;
    let read = |(decoder, seen): &mut (Decoder, Sightings), stretch| {
        decoder.keeps_ids = true;
        decoder.read(stretch, |batch| {
            for (at, (hash, meaning)) in batch.hashes.iter().zip(batch.row_meanings()).enumerate() {
                if suspects.contains(hash) {
                    let id = batch
                        .ids
                        .map(|ids| canonical(&ids.get(at)).into_owned())
                        .unwrap_or_default();
                    let rows = seen.entry((meaning.owner.clone(), id)).or_default();
                    rows.extend((rows.len() < 2).then_some(batch.first_row + at as u32));
                }
            }
            Ok(())
        })
    };
    let (threads, _) = dataset.visit(|| Ok((decoder(), Sightings::new())), read, || false)?;

    let mut seen = Sightings::new();
    for (key, rows) in threads.into_iter().flat_map(|(_, seen)| seen) {
        seen.entry(key).or_default().extend(rows);
    }
    let repeats = seen.into_iter().filter_map(|((_, id), mut rows)| {
        rows.sort_unstable();
        Some((*rows.get(1)?, *rows.first()?, id))
    });
    repeats.min().map_or(Ok(()), |(second, first, id)| {
        Err(ScanError::RepeatedId {
            id,
            first: dataset.place(first),
            second: dataset.place(second),
        })
    })
}
