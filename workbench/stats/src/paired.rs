//! The change in a rate, measured on the same cases before and after.

use crate::binomial::{binomial_at_least, binomial_cdf};
use crate::root::first_at_most_zero;
use crate::{Alpha, Cluster, Clusters};

/// Pairs, and how many of them changed each way.
#[derive(Clone, Copy, Debug, Default)]
pub struct Discordance {
    /// Pairs with the event only after the change.
    pub worse: u64,
    /// Pairs with the event only before it.
    pub better: u64,
    /// All pairs.
    pub pairs: u64,
}

/// P-values for the hypothesis that nothing changed.
#[derive(Clone, Copy, Debug)]
pub struct PairedTest {
    /// Against a rise.
    pub p_worse: f64,
    /// Against a change either way.
    pub p_two_sided: f64,
}

/// The exact form of the test of McNemar (1947), for independent pairs.
pub fn mcnemar(worse: u64, better: u64) -> PairedTest {
    let changed = worse + better;
    PairedTest {
        p_worse: binomial_at_least(worse, changed, 0.5),
        p_two_sided: (2.0 * binomial_cdf(worse.min(better), changed, 0.5)).min(1.0),
    }
}

/// The two-sided score interval of Tango (1998) for the rate after less the rate before.
pub fn tango_interval(counts: Discordance, alpha: Alpha) -> Option<[f64; 2]> {
    let (n, z) = (counts.pairs as f64, alpha.split(2).z());
    let upper = |b: f64, c: f64| {
        let excess = |delta: f64| {
            let w = (2.0 * n - b + c) * delta - b - c;
            let spread = delta * (1.0 - delta);
            let q = ((w * w + 8.0 * n * c * spread).max(0.0).sqrt() - w) / (4.0 * n);
            z * (n * (2.0 * q + spread)).max(0.0).sqrt() - (n * delta - (b - c))
        };
        first_at_most_zero(excess, (b - c) / n, 1.0)
    };
    let (worse, better) = (counts.worse as f64, counts.better as f64);
    (counts.pairs > 0).then(|| [-upper(better, worse), upper(worse, better)])
}

/// The test and two-sided interval for pairs that come in clusters, each given with its copies.
///
/// A pair scores 0 when it got better, 1 when unchanged and 2 when worse, which turns the
/// difference into a rate for [`Clusters`]. With clusters of one the test is McNemar's.
pub fn clustered_difference(
    clusters: impl IntoIterator<Item = (Discordance, u64)>,
    max_size: u64,
    alpha: Alpha,
) -> (PairedTest, [f64; 2]) {
    let scored = clusters.into_iter().map(|(counts, copies)| Cluster {
        events: (counts.pairs + counts.worse).saturating_sub(counts.better),
        size: 2 * counts.pairs,
        copies,
    });
    let scored = Clusters::new(scored, max_size.max(1).saturating_mul(2));
    let (p_worse, p_better) = (scored.complement().p_value(0.5), scored.p_value(0.5));
    let test = PairedTest { p_worse, p_two_sided: (2.0 * p_worse.min(p_better)).min(1.0) };
    let each_side = alpha.split(2);
    (test, [scored.lower(each_side), scored.upper(each_side)].map(|rate| 2.0 * rate - 1.0))
}

/// The interval for `after` less `before`, two rates measured on different cases. Each is given as
/// its lower bound, its estimate and its upper bound (Newcombe, 1998, method 10).
pub fn unpaired_difference(before: [f64; 3], after: [f64; 3]) -> [f64; 2] {
    let ([old_low, old, old_high], [new_low, new, new_high]) = (before, after);
    let difference = new - old;
    [
        difference - (new - new_low).hypot(old_high - old),
        difference + (new_high - new).hypot(old - old_low),
    ]
}
