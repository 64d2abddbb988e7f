//! Counts clusters by what is in them.

use hashbrown::HashMap;
use laas_counts::{Cell, Sample};

use crate::ScanError;
use crate::groups::Tag;
use crate::partition::{Partitions, Shape, Share, arrange};

/// A small cluster's rows in one scope are counted in one number, with a byte for each code in use.
const LANES: usize = 16;

/// A fingerprint with other low bits.
pub(crate) fn with_low_bits(fingerprint: u128, low: u32) -> u128 {
    fingerprint >> 32 << 32 | u128::from(low)
}

/// The rows of one cluster that lie in one scope: tags of the scope and a code, with their counts.
pub(crate) type Profile = Vec<(Tag, u64)>;

/// How many clusters have each profile, as far as one thread has counted.
pub(crate) struct Profiles<'a> {
    /// Each maps a tag's index to a scope.
    levels: &'a [Vec<u32>],
    found: HashMap<Profile, u64>,
    /// Small clusters, by scope and packed counts.
    packed: HashMap<(u32, u128), u64>,
    /// The code in each lane, and what a row of each code adds: nothing until it has a lane.
    lanes: Vec<u8>,
    weights: [u128; 64],
    /// The current cluster's packed counts in each scope, and the scopes that it is in.
    sums: Vec<u128>,
    touched: [u32; 256],
}

impl<'a> Profiles<'a> {
    pub fn new(levels: &'a [Vec<u32>]) -> Self {
        let scopes = levels.iter().flatten().max().map_or(0, |last| *last as usize + 1);
        Self {
            levels,
            found: HashMap::new(),
            packed: HashMap::new(),
            lanes: Vec::new(),
            weights: [0; 64],
            sums: vec![0; scopes],
            touched: [0; 256],
        }
    }

    /// Counts the cluster that has these rows.
    #[expect(clippy::indexing_slicing, reason = "codes have six bits, and the rows fit a byte")]
    pub fn add(&mut self, tags: &[Tag]) {
        if tags.len() > u8::MAX.into() || !tags.iter().all(|tag| self.find_lane(tag.code())) {
            let mut rows = HashMap::new();
            tags.iter().for_each(|tag| *rows.entry(*tag).or_default() += 1);
            return self.add_counted(&rows.into_iter().collect::<Vec<_>>());
        }
        for level in self.levels {
            let mut scopes = 0_u8;
            for tag in tags {
                let scope = *tag.of(level);
                let sum = &mut self.sums[scope as usize];
                self.touched[usize::from(scopes)] = scope;
                scopes += u8::from(*sum == 0);
                *sum += self.weights[usize::from(tag.code())];
            }
            for &scope in &self.touched[..scopes.into()] {
                let sum = std::mem::take(&mut self.sums[scope as usize]);
                *self.packed.entry((scope, sum)).or_default() += 1;
            }
        }
    }

    #[inline]
    #[expect(clippy::indexing_slicing, reason = "codes have six bits")]
    fn find_lane(&mut self, code: u8) -> bool {
        let weight = &mut self.weights[usize::from(code)];
        if *weight == 0 && self.lanes.len() < LANES {
            *weight = 1 << (8 * self.lanes.len());
            self.lanes.push(code);
        }
        *weight != 0
    }

    /// Counts a cluster of any size, given as how many rows have each tag.
    fn add_counted(&mut self, rows: &[(Tag, u64)]) {
        for level in self.levels {
            let scoped = rows.iter().map(|(tag, n)| (Tag::new(*tag.of(level), tag.code()), *n));
            let mut scoped: Profile = scoped.collect();
            scoped.sort_unstable();
            scoped.dedup_by(|next, kept| {
                kept.1 += if next.0 == kept.0 { next.1 } else { 0 };
                next.0 == kept.0
            });
            for profile in scoped.chunk_by(|a, b| a.0.index() == b.0.index()) {
                *self.found.entry_ref(profile).or_default() += 1;
            }
        }
    }

    /// Counts the clusters of these rows, each of which is a cluster's fingerprint and a tag.
    pub fn of_rows(
        rows: &Partitions<u128>,
        levels: &'a [Vec<u32>],
    ) -> Result<Vec<Self>, ScanError> {
        let count = |(profiles, scratch): &mut (Self, Scratch), partition| {
            // A few huge clusters would fill the memory, were their rows not counted as they come.
            let mut counted: HashMap<u128, u64> = HashMap::new();
            let mut absorb = |rows: &mut Vec<u128>| {
                rows.drain(..).for_each(|row| *counted.entry(row).or_default() += 1);
            };
            let mut crowded = false;
            rows.gather_shrinking(partition, &mut scratch.rows, |rows| {
                crowded = true;
                absorb(rows);
            })?;
            if !crowded {
                scratch.for_each_cluster(|tags| profiles.add(tags));
                return Ok(());
            }
            absorb(&mut scratch.rows);
            let mut counted: Vec<_> = counted.into_iter().collect();
            counted.sort_unstable();
            for cluster in counted.chunk_by(|a, b| a.0 >> 32 == b.0 >> 32) {
                let rows = cluster.iter().map(|(row, copies)| (Tag(*row as u32), *copies));
                profiles.add_counted(&rows.collect::<Vec<_>>());
            }
            Ok(())
        };
        let threads = rows.shape.visit(|| Ok((Self::new(levels), Scratch::default())), count)?;
        Ok(threads.into_iter().map(|(profiles, _)| profiles).collect())
    }

    /// What these threads counted, together.
    pub fn total(threads: Vec<Self>) -> HashMap<Profile, u64> {
        let mut all = HashMap::new();
        for Self { found, packed, lanes, .. } in threads {
            let unpacked = packed.into_iter().map(|((scope, sum), copies)| {
                let counts = lanes.iter().zip(sum.to_le_bytes()).filter(|(_, rows)| *rows > 0);
                let mut profile: Profile =
                    counts.map(|(code, rows)| (Tag::new(scope, *code), rows.into())).collect();
                profile.sort_unstable();
                (profile, copies)
            });
            for (profile, copies) in unpacked.chain(found) {
                *all.entry(profile).or_default() += copies;
            }
        }
        all
    }
}

/// One thread's way from cases to clusters. Where no column names clusters, each case is one.
pub(crate) struct ClusterCounter<'a> {
    profiles: Profiles<'a>,
    named: Option<(Shape, Share<u128>)>,
}

impl<'a> ClusterCounter<'a> {
    pub fn new(levels: &'a [Vec<u32>], named: Option<Shape>) -> Result<Self, ScanError> {
        let named = named.zip(named.map(Share::new).transpose()?);
        Ok(Self { profiles: Profiles::new(levels), named })
    }

    /// Takes all the rows of one id, as their tags and their clusters' fingerprints.
    pub fn add_case(
        &mut self,
        tags: &[Tag],
        clusters: impl IntoIterator<Item = u128>,
    ) -> Result<(), ScanError> {
        let Some((_, rows)) = &mut self.named else {
            self.profiles.add(tags);
            return Ok(());
        };
        rows.extend(tags.iter().zip(clusters).map(|(tag, cluster)| with_low_bits(cluster, tag.0)))
    }

    pub fn total(threads: impl Iterator<Item = Self>) -> Result<HashMap<Profile, u64>, ScanError> {
        let (profiles, named): (Vec<_>, Vec<_>) = threads.map(|t| (t.profiles, t.named)).unzip();
        let (shapes, shares): (Vec<_>, Vec<_>) = named.into_iter().flatten().unzip();
        Ok(Profiles::total(match shapes.first().zip(profiles.first()) {
            Some((shape, first)) => {
                Profiles::of_rows(&Partitions::new(*shape, shares), first.levels)?
            }
            None => profiles,
        }))
    }
}

/// Memory that one thread uses again for each partition.
#[derive(Default)]
struct Scratch {
    rows: Vec<u128>,
    numbers: HashMap<u128, u32>,
    numbered: Vec<u32>,
    sizes: Vec<u32>,
    tags: Vec<Tag>,
}

impl Scratch {
    /// Brings each cluster's tags together by counting, which is far cheaper than sorting the rows.
    #[expect(clippy::indexing_slicing, reason = "each cluster is numbered as it is first counted")]
    fn for_each_cluster(&mut self, mut take: impl FnMut(&[Tag])) {
        let Self { rows, numbers, numbered, sizes, tags } = self;
        numbers.clear();
        numbered.clear();
        sizes.clear();
        numbered.extend(rows.iter().map(|row| {
            let number = *numbers.entry(row >> 32).or_insert_with(|| {
                sizes.push(0);
                sizes.len() as u32 - 1
            });
            sizes[number as usize] += 1;
            number
        }));
        let tagged = numbered.iter().zip(&*rows).map(|(n, row)| (*n as usize, Tag(*row as u32)));
        arrange(tagged, sizes, tags);
        sizes.iter().fold(0, |start, &end| {
            take(&tags[start..end as usize]);
            end as usize
        });
    }
}

/// Gives each scope's sample its clusters.
pub(crate) fn add_clusters(samples: &mut [Sample], profiles: HashMap<Profile, u64>) {
    for (profile, copies) in profiles {
        let tally =
            profile.iter().map(|(tag, rows)| (Cell::from_code(tag.code()), *rows)).collect();
        if let Some((scope, _)) = profile.first() {
            scope.of_mut(samples).clusters.push((tally, copies));
        }
    }
    samples.iter_mut().for_each(settle_clusters);
}

/// Sorts a sample's clusters, and drops them if they are all single rows.
pub(crate) fn settle_clusters(sample: &mut Sample) {
    sample.clusters.sort_unstable();
    if sample.clusters.iter().all(|(tally, _)| tally.rows() == 1) {
        sample.clusters.clear();
    }
}
