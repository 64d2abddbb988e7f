//! Counts clusters by what is in them.

use hashbrown::HashMap;
use laas_counts::{Cell, Sample};
use rayon::prelude::*;

use crate::groups::Tag;
use crate::partition::Partitions;

/// Rows of clusters and of cases always go into this many partitions, so that two sets line up.
pub(crate) const PARTITION_BITS: u32 = 8;

/// The top 96 bits of a value's hash. Among a billion values the chance that any two share one is
/// below 1 in 10¹¹. The low bits are free for a tag or a row number.
pub(crate) fn fingerprint(value: &[u8]) -> u128 {
    xxhash_rust::xxh3::xxh3_128(value) >> 32 << 32
}

/// A fingerprint with other low bits.
pub(crate) fn with_low_bits(fingerprint: u128, low: u32) -> u128 {
    fingerprint >> 32 << 32 | u128::from(low)
}

/// The rows of one cluster that lie in one scope: tags of the scope and a code, with their counts.
pub(crate) type Profile = Vec<(Tag, u64)>;

/// How many clusters have each profile. A row is a cluster's fingerprint and a tag, and each of
/// `levels` maps a tag's index to a scope.
pub(crate) fn profiles(rows: &Partitions<u128>, levels: &[Vec<u32>]) -> HashMap<Profile, u64> {
    let count_partition = |mut found: HashMap<Profile, u64>, partition: usize| {
        let (mut scoped, mut profile) = (Vec::new(), Profile::new());
        let mut count = |tags: &[Tag]| {
            for level in levels {
                scoped.clear();
                scoped.extend(tags.iter().map(|tag| Tag::new(*tag.of(level), tag.code())));
                scoped.sort_unstable();
                for in_scope in scoped.chunk_by(|a, b| a.index() == b.index()) {
                    let alike = in_scope.chunk_by(|a, b| a == b);
                    profile.clear();
                    profile
                        .extend(alike.filter_map(|tags| Some((*tags.first()?, tags.len() as u64))));
                    *found.entry_ref(profile.as_slice()).or_default() += 1;
                }
            }
        };
        for_each_cluster(&rows.gather(partition), &mut count);
        found
    };
    let partitions = (0..rows.count()).into_par_iter();
    partitions.fold(HashMap::new, count_partition).reduce(HashMap::new, |mut all, more| {
        more.into_iter().for_each(|(profile, copies)| *all.entry(profile).or_default() += copies);
        all
    })
}

/// Brings each cluster's tags together by counting, which is far cheaper than sorting the rows.
#[expect(clippy::indexing_slicing, reason = "a counting sort: each index was counted first")]
fn for_each_cluster(rows: &[u128], mut take: impl FnMut(&[Tag])) {
    let (mut numbers, mut ends) = (HashMap::new(), Vec::new());
    let number = |row: &u128| {
        let number = *numbers.entry(row >> 32).or_insert_with(|| {
            ends.push(0);
            ends.len() - 1
        });
        ends[number] += 1;
        number
    };
    let numbered: Vec<usize> = rows.iter().map(number).collect();
    let mut start = 0;
    for end in &mut ends {
        start += std::mem::replace(end, start);
    }
    let mut tags = vec![Tag::default(); rows.len()];
    for (row, number) in rows.iter().zip(numbered) {
        tags[ends[number]] = Tag(*row as u32);
        ends[number] += 1;
    }
    ends.into_iter().fold(0, |start, end| {
        take(&tags[start..end]);
        end
    });
}

/// Gives each scope's sample its clusters, unless they all turn out to be single rows.
pub(crate) fn add_clusters(samples: &mut [Sample], rows: &Partitions<u128>, levels: &[Vec<u32>]) {
    for (profile, copies) in profiles(rows, levels) {
        let tally =
            profile.iter().map(|(tag, rows)| (Cell::from_code(tag.code()), *rows)).collect();
        if let Some((scope, _)) = profile.first() {
            scope.of_mut(samples).clusters.push((tally, copies));
        }
    }
    for sample in samples {
        sample.clusters.sort_unstable();
        if sample.clusters.iter().all(|(tally, _)| tally.rows() == 1) {
            sample.clusters.clear();
        }
    }
}
