//! Bounds on a per-case rate when cases fail together.
//!
//! The method is that of Gaffke, "Three test statistics for a nonparametric one-sided hypothesis
//! on the mean of a nonnegative variable" (2005), applied to whole clusters. Clusters must be
//! independent of each other and none may be able to exceed the stated size. Its validity rests
//! on measurement. With clusters of one it is Clopper-Pearson.

use std::collections::BTreeMap;

use crate::exponential_sum::{Term, chance_positive};
use crate::root::first_at_most_zero;
use crate::{Alpha, cp_lower, cp_upper};

/// `copies` clusters, each with `events` events in `size` cases.
#[derive(Clone, Copy, Debug)]
pub struct Cluster {
    /// Events in one such cluster.
    pub events: u64,
    /// Cases in one such cluster.
    pub size: u64,
    /// How many clusters look like this.
    pub copies: u64,
}

/// A sample of clusters, and the largest size that one could have had.
#[derive(Clone, Debug)]
pub struct Clusters {
    /// Copies by events and size. Sorted, so that no result depends on the order of rows.
    copies: BTreeMap<(u64, u64), u64>,
    max_size: u64,
}

impl Clusters {
    /// Collects clusters. `max_size` is raised to the largest one present.
    pub fn new(clusters: impl IntoIterator<Item = Cluster>, max_size: u64) -> Self {
        let mut sample = Self { copies: BTreeMap::new(), max_size: max_size.max(1) };
        for Cluster { events, size, copies } in clusters {
            if size > 0 && copies > 0 {
                *sample.copies.entry((events.min(size), size)).or_default() += copies;
                sample.max_size = sample.max_size.max(size);
            }
        }
        sample
    }

    /// Events and cases over all clusters.
    pub fn totals(&self) -> (u64, u64) {
        self.iter().fold((0, 0), |(k, n), c| (k + c.events * c.copies, n + c.size * c.copies))
    }

    /// The p-value of the hypothesis that the rate is `rate` or more. A phantom cluster of the
    /// largest size, all events, stands for what the sample may have missed.
    pub fn p_value(&self, rate: f64) -> f64 {
        let phantom = Cluster { events: self.max_size, size: self.max_size, copies: 1 };
        let terms = self.iter().chain([phantom]).map(|cluster| Term {
            weight: cluster.events as f64 - rate * cluster.size as f64,
            copies: cluster.copies,
        });
        chance_positive(&terms.collect::<Vec<_>>())
    }

    /// The upper bound on the rate. It is 1 with no clusters.
    pub fn upper(&self, alpha: Alpha) -> f64 {
        let (events, cases) = self.totals();
        if self.max_size == 1 || events == cases {
            return cp_upper(events, cases, alpha);
        }
        let observed = events as f64 / cases as f64;
        first_at_most_zero(|rate| (self.p_value(rate) / alpha.get()).ln(), observed, 1.0)
    }

    /// The lower bound on the rate. It is 0 with no events.
    pub fn lower(&self, alpha: Alpha) -> f64 {
        let (events, cases) = self.totals();
        if self.max_size == 1 {
            return cp_lower(events, cases, alpha);
        }
        1.0 - self.complement().upper(alpha)
    }

    /// The same clusters with events and non-events exchanged.
    pub(crate) fn complement(&self) -> Self {
        let flipped = self.iter().map(|c| Cluster { events: c.size - c.events, ..c });
        Self::new(flipped, self.max_size)
    }

    /// Each distinct kind of cluster.
    pub fn iter(&self) -> impl Iterator<Item = Cluster> + '_ {
        self.copies.iter().map(|(&(events, size), &copies)| Cluster { events, size, copies })
    }
}
