//! Methods that stay valid when the data is looked at more than once.

use crate::binomial::{binomial_at_least, binomial_pmf};
use crate::root::first_at_most_zero;
use crate::{Alpha, Rate};

/// An upper bound that holds at every sample size at once, by Ville's inequality on a likelihood
/// ratio averaged over all lower rates. Cases must be fresh and independent.
pub fn anytime_upper(k: u64, n: u64, alpha: Alpha) -> f64 {
    if k >= n {
        return 1.0;
    }
    let excess = |u: f64| {
        let at_bound = (n + 1) as f64 * u * binomial_pmf(k, n, u);
        (at_bound / (alpha.get() * binomial_at_least(k + 1, n + 1, u))).ln()
    };
    first_at_most_zero(excess, k as f64 / n as f64, 1.0)
}

/// The level for one of `candidates` verifiers on its `attempt`th try, counted from 1.
///
/// The first try gets the full level and try j gets 1/(j(j+1)) of it, so any run of retries is
/// wrong at most 1.5 times as often as one try.
pub fn attempt_alpha(attempt: u64, candidates: u64, alpha: Alpha) -> Alpha {
    let retries = if attempt <= 1 { 1 } else { attempt.saturating_mul(attempt + 1) };
    alpha.split(retries).split(candidates)
}

/// How many stacks of `members` could have been picked from `verifiers`. A stack is never charged
/// less than a smaller one, so past half of them the count stays at its peak.
pub fn possible_stacks(verifiers: u64, members: u64) -> u64 {
    let ways = |ways: u128, picked: u64| {
        (ways * u128::from(verifiers - picked) / u128::from(picked + 1)).min(u64::MAX.into())
    };
    (0..members.min(verifiers.div_ceil(2))).fold(1, ways) as u64
}

/// The laxest certified threshold, by Learn-then-Test (Angelopoulos and others, 2021).
///
/// Thresholds are tested from strictest to laxest, stopping at the first that is not certified.
/// A laxer threshold only ever adds escapes, so bisection finds the same stopping place.
pub fn laxest_certified<T>(strictest_first: &[T], certified: impl FnMut(&T) -> bool) -> Option<&T> {
    strictest_first.get(strictest_first.partition_point(certified).checked_sub(1)?)
}

/// Page's cumulative sum (1954), set to notice a rate of twice the tolerance.
#[derive(Clone, Copy, Debug)]
pub struct Cusum {
    statistic: f64,
    limit: f64,
    tolerance: f64,
    /// What a case that is no escape adds, as nearly all are.
    clean_step: f64,
}

fn step(weight: f64, tolerance: f64) -> f64 {
    ((weight - tolerance) / (1.0 - tolerance)).ln_1p()
}

impl Cusum {
    /// An alarm that is false at most `alpha` of the time in `horizon` cases. There is none unless
    /// the tolerance is between 0 and a half, and the horizon long enough to expect an escape.
    pub fn new(tolerance: Rate, horizon: u64, alpha: Alpha) -> Option<Self> {
        let (rate, expected) = (tolerance.get(), horizon as f64 * tolerance.get());
        (rate < 0.5 && expected >= 1.0).then(|| Self {
            statistic: 0.0,
            limit: (2.0 * expected / alpha.get()).ln(),
            tolerance: rate,
            clean_step: step(0.0, rate),
        })
    }

    /// Takes the next case and says whether the alarm sounds.
    pub fn observe(&mut self, escaped: bool) -> bool {
        self.observe_sampled(escaped.into())
    }

    /// The same where only some cases are labelled. An escape's `weight` is one over its chance of
    /// a label, and any other case's is 0.
    pub fn observe_sampled(&mut self, weight: f64) -> bool {
        let step = if weight == 0.0 { self.clean_step } else { step(weight, self.tolerance) };
        self.statistic = (self.statistic + step).max(0.0);
        self.statistic >= self.limit
    }

    /// The evidence of drift so far.
    pub fn statistic(&self) -> f64 {
        self.statistic
    }

    /// The value at which the alarm sounds.
    pub fn limit(&self) -> f64 {
        self.limit
    }
}
