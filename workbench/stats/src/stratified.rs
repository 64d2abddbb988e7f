//! Bounds on a rate reweighted to production shares that were fixed in advance.
//!
//! The method is the gamma interval of Fay and Feuer, "Confidence intervals for directly
//! standardized rates" (1997). Its validity rests on measurement, for the stated weights only.

use statrs::function::gamma::checked_gamma_ur;

use crate::root::first_at_most_zero;
use crate::{Alpha, cp_lower, cp_upper};

/// One stratum's counts and its share of production.
#[derive(Clone, Copy, Debug)]
pub struct Stratum {
    /// Events in the stratum.
    pub events: u64,
    /// Cases in the stratum.
    pub size: u64,
    /// Its share of production. The shares sum to 1.
    pub weight: f64,
}

/// The upper bound, or nothing when a stratum that has weight has no cases.
pub fn stratified_upper(strata: &[Stratum], alpha: Alpha) -> Option<f64> {
    let strata = weighted(strata)?;
    if let [only] = strata.as_slice() {
        return Some(cp_upper(only.events, only.size, alpha));
    }
    // The next event could have fallen where one case weighs most.
    let heaviest = strata.iter().map(|s| s.weight / s.size as f64).fold(0.0, f64::max);
    let (mean, variance) = moments(&strata);
    Some(gamma_quantile(mean + heaviest, variance + heaviest * heaviest, alpha.get()))
}

/// The lower bound, or nothing when a stratum that has weight has no cases.
pub fn stratified_lower(strata: &[Stratum], alpha: Alpha) -> Option<f64> {
    let strata = weighted(strata)?;
    if let [only] = strata.as_slice() {
        return Some(cp_lower(only.events, only.size, alpha));
    }
    let (mean, variance) = moments(&strata);
    Some(if mean > 0.0 { gamma_quantile(mean, variance, alpha.confidence()) } else { 0.0 })
}

fn weighted(strata: &[Stratum]) -> Option<Vec<Stratum>> {
    let kept: Vec<_> = strata.iter().copied().filter(|stratum| stratum.weight > 0.0).collect();
    (!kept.is_empty() && kept.iter().all(|stratum| stratum.size > 0)).then_some(kept)
}

fn moments(strata: &[Stratum]) -> (f64, f64) {
    strata.iter().fold((0.0, 0.0), |(mean, variance), stratum| {
        let (events, per_case) = (stratum.events as f64, stratum.weight / stratum.size as f64);
        (mean + events * per_case, variance + events * per_case * per_case)
    })
}

/// The point, capped at 1, with probability `above` beyond it in the gamma with these moments.
fn gamma_quantile(mean: f64, variance: f64, above: f64) -> f64 {
    let (shape, scale) = (mean * mean / variance, variance / mean);
    let excess = |x: f64| checked_gamma_ur(shape, x / scale).map_or(f64::NAN, |tail| tail - above);
    first_at_most_zero(excess, 0.0, 1.0)
}
