//! Binomial probabilities that keep their digits at a billion trials.
//!
//! Differences of log-gammas cancel at that size, so the mass function is the saddle-point form of
//! Loader, "Fast and accurate computation of binomial probabilities" (2000).

use std::f64::consts::TAU;

use statrs::function::factorial::ln_factorial;

/// P(X = k) for X ~ Bin(n, p).
pub fn binomial_pmf(k: u64, n: u64, p: f64) -> f64 {
    let (hits, trials) = (k as f64, n as f64);
    if k > n {
        0.0
    } else if p <= 0.0 || n == 0 {
        f64::from(k == 0)
    } else if p >= 1.0 {
        f64::from(k == n)
    } else if k == 0 {
        (trials * (-p).ln_1p()).exp()
    } else if k == n {
        (trials * p.ln()).exp()
    } else {
        let misses = trials - hits;
        let exponent = stirling_error(n)
            - stirling_error(k)
            - stirling_error(n - k)
            - deviance(hits, trials * p)
            - deviance(misses, trials * (1.0 - p));
        exponent.exp() * (trials / (TAU * hits * misses)).sqrt()
    }
}

/// P(X ≤ k) for X ~ Bin(n, p).
pub fn binomial_cdf(k: u64, n: u64, p: f64) -> f64 {
    tails(k, n, p).0
}

/// P(X ≥ k) for X ~ Bin(n, p).
pub(crate) fn binomial_at_least(k: u64, n: u64, p: f64) -> f64 {
    k.checked_sub(1).map_or(1.0, |below| tails(below, n, p).1)
}

/// P(X ≤ k) and P(X > k). The tail that lies away from the mean is summed, so it is accurate
/// however small it is.
fn tails(k: u64, n: u64, p: f64) -> (f64, f64) {
    if k >= n || p <= 0.0 {
        return (1.0, 0.0);
    }
    if p >= 1.0 {
        return (0.0, 1.0);
    }
    let odds = p / (1.0 - p);
    if (k as f64 + 0.5) < n as f64 * p {
        let ratios = (1..=k).rev().map(|j| j as f64 / ((n - j + 1) as f64 * odds));
        let lower = binomial_pmf(k, n, p) * sum_of_products(ratios);
        (lower, 1.0 - lower)
    } else {
        let ratios = (k + 1..n).map(|j| (n - j) as f64 * odds / (j + 1) as f64);
        let upper = binomial_pmf(k + 1, n, p) * sum_of_products(ratios);
        (1.0 - upper, upper)
    }
}

/// 1 + r₁ + r₁r₂ + …, for ratios that shrink.
fn sum_of_products(ratios: impl Iterator<Item = f64>) -> f64 {
    let (mut term, mut sum) = (1.0, 1.0);
    for ratio in ratios {
        term *= ratio;
        sum += term;
        if term < sum * 1e-19 {
            break;
        }
    }
    sum
}

/// ln n! less Stirling's approximation of it.
fn stirling_error(n: u64) -> f64 {
    let x = n as f64;
    if n <= 20 {
        return ln_factorial(n) - (x + 0.5) * x.ln() + x - 0.5 * TAU.ln();
    }
    let series = [1.0 / 1188.0, -1.0 / 1680.0, 1.0 / 1260.0, -1.0 / 360.0, 1.0 / 12.0];
    series.iter().fold(0.0, |sum, term| sum / (x * x) + term) / x
}

/// x·ln(x/mean) + mean − x, by a series where the direct form would cancel.
fn deviance(x: f64, mean: f64) -> f64 {
    let v = (x - mean) / (x + mean);
    if v.abs() >= 0.1 {
        return x * (x / mean).ln() + mean - x;
    }
    let series = (1..=9).rev().fold(0.0, |sum, j| (sum + 1.0 / f64::from(2 * j + 1)) * v * v);
    (x - mean) * v + 2.0 * x * v * series
}
