//! Rates and their bounds on a sample, whether or not its rows come in clusters.

use laas_counts::{Answer, Cell, Sample, Truth};
use laas_stats::{Alpha, Cluster, Clusters};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::EngineError;
use crate::text::counted;

/// A rate with its one-sided upper bound. Missing values are counted against the verifier.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Estimate {
    /// The numerator.
    pub events: u64,
    /// The denominator.
    pub cases: u64,
    /// Their ratio, unless there are no cases.
    pub rate: Option<f64>,
    /// The bound, which is 1 when there are no cases.
    pub upper: f64,
}

impl Estimate {
    pub(crate) fn new(clusters: &Clusters, alpha: Alpha) -> Self {
        let (events, cases) = clusters.totals();
        Self { events, cases, rate: ratio(events, cases), upper: clusters.upper(alpha) }
    }
}

pub(crate) fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

/// How a sample's rows hang together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Clustering {
    /// How many clusters there are.
    pub count: u64,
    /// The rows in the smallest.
    pub smallest: u64,
    /// The rows in the largest.
    pub largest: u64,
    /// The most rows that one is taken to be able to have.
    pub max_size: u64,
    /// Whether that was declared, or is the size of every cluster. If not, nothing passes.
    pub max_size_known: bool,
}

impl Clustering {
    /// Describes clusters given as sizes with their copies, or gives nothing if rows stand alone.
    pub(crate) fn of_sizes(
        sizes: impl Iterator<Item = (u64, u64)>,
        declared: Option<u64>,
    ) -> Result<Option<Self>, EngineError> {
        let (mut count, mut smallest, mut largest) = (0, u64::MAX, 0);
        for (size, copies) in sizes.filter(|&(size, copies)| size > 0 && copies > 0) {
            (count, smallest, largest) = (count + copies, smallest.min(size), largest.max(size));
        }
        if let Some(declared) = declared.filter(|&declared| declared < largest) {
            return Err(EngineError::ClusterTooLarge { largest, declared });
        }
        let (max_size, max_size_known) =
            (declared.unwrap_or(largest), declared.is_some() || smallest == largest);
        Ok((count > 0 && max_size > 1).then_some(Self {
            count,
            smallest,
            largest,
            max_size,
            max_size_known,
        }))
    }

    pub(crate) fn of(sample: &Sample, declared: Option<u64>) -> Result<Option<Self>, EngineError> {
        if sample.clusters.is_empty() {
            return Self::of_sizes(std::iter::once((1, sample.tally.rows())), declared);
        }
        Self::of_sizes(
            sample.clusters.iter().map(|(tally, copies)| (tally.rows(), *copies)),
            declared,
        )
    }

    pub(crate) fn undeclared(clustering: Option<Self>) -> bool {
        clustering.is_some_and(|clusters| !clusters.max_size_known)
    }

    pub(crate) fn undeclared_note(&self) -> String {
        format!(
            "This would pass if no cluster could be larger than the largest seen ({}), but sizes \
             vary and a rare large cluster may have gone unsampled. Declare the largest possible \
             size with `--max-cluster-size`, or `max_cluster_size` in a plan.",
            counted(self.largest, "row"),
        )
    }
}

/// A sample, and the largest size that its clusters could have.
#[derive(Clone, Copy)]
pub(crate) struct Measured<'a> {
    pub sample: &'a Sample,
    pub max_size: u64,
}

impl<'a> Measured<'a> {
    pub fn new(sample: &'a Sample, clustering: Option<Clustering>) -> Self {
        Self { sample, max_size: clustering.map_or(1, |clusters| clusters.max_size) }
    }

    /// The rate of `event` among the rows that are either an event or `other`.
    pub fn rate(&self, event: impl Fn(Cell) -> bool, other: impl Fn(Cell) -> bool) -> Clusters {
        let among = |cell| event(cell) || other(cell);
        let lone_rows = self.sample.tally.iter().filter(|_| self.sample.clusters.is_empty());
        let lone_rows = lone_rows.map(|(cell, copies)| Cluster {
            events: event(cell).into(),
            size: among(cell).into(),
            copies,
        });
        let clusters = self.sample.clusters.iter().map(|(tally, copies)| Cluster {
            events: tally.count(&event),
            size: tally.count(among),
            copies: *copies,
        });
        Clusters::new(lone_rows.chain(clusters), self.max_size)
    }

    /// Wrong actions that got through, among wrong actions.
    pub fn misses(&self) -> Clusters {
        self.rate(Cell::could_escape, |cell| cell.truth == Truth::Wrong)
    }

    /// Correct actions that did not, among correct actions.
    pub fn false_blocks(&self) -> Clusters {
        self.rate(Cell::could_be_false_block, |cell| cell.truth == Truth::Correct)
    }

    /// Wrong actions among those that were committed.
    pub fn escapes_per_commit(&self) -> Clusters {
        self.rate(Cell::could_escape, |cell| cell.answer == Answer::Pass)
    }

    pub fn informative(&self, alpha: Alpha) -> bool {
        self.misses().upper(alpha.split(2)) + self.false_blocks().upper(alpha.split(2)) < 1.0
    }
}

/// Whether the miss rate and the false-block rate are shown to add up to less than 1, which no
/// verifier that ignores the case can achieve.
pub fn verifier_informative(sample: &Sample, alpha: Alpha) -> bool {
    Measured { sample, max_size: 1 }.informative(alpha)
}
