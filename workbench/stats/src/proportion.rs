//! Bounds on a rate from `k` events in `n` independent cases.

use crate::binomial::{binomial_at_least, binomial_cdf};
use crate::root::first_at_most_zero;
use crate::{Alpha, Rate};

/// The exact upper bound of Clopper and Pearson (1934). It is 1 with no cases.
pub fn cp_upper(k: u64, n: u64, alpha: Alpha) -> f64 {
    if k >= n {
        return 1.0;
    }
    first_at_most_zero(|u| (binomial_cdf(k, n, u) / alpha.get()).ln(), k as f64 / n as f64, 1.0)
}

/// The exact lower bound of Clopper and Pearson. It is 0 with no events.
pub fn cp_lower(k: u64, n: u64, alpha: Alpha) -> f64 {
    if k == 0 || n == 0 {
        return 0.0;
    }
    let observed = (k as f64 / n as f64).min(1.0);
    first_at_most_zero(|u| (alpha.get() / binomial_at_least(k, n, u)).ln(), 0.0, observed)
}

/// The score bound of Wilson (1927), the standard's default. It can be wrong more often than
/// `alpha`: 6.2% of the time at worst, where 5% is promised.
pub fn wilson_upper(k: u64, n: u64, alpha: Alpha) -> f64 {
    if k >= n {
        return 1.0;
    }
    let (k, n, z) = (k as f64, n as f64, alpha.z());
    ((k + z * z / 2.0 + z * (k * (n - k) / n + z * z / 4.0).sqrt()) / (n + z * z)).min(1.0)
}

/// The fewest cases that can demonstrate a tolerance. No number demonstrates a tolerance of 0.
pub fn sample_floor(tolerance: Rate, alpha: Alpha) -> Option<u64> {
    let cases = alpha.get().ln() / (-tolerance.get()).ln_1p();
    (!tolerance.is_zero()).then(|| (cases.ceil() as u64).max(1))
}
