//! The estimators against reference values, and their error rates.
#![cfg(test)]

mod audit;
mod error_rates;
mod properties;
mod vectors;

use laas_stats::{Alpha, Cluster, Clusters, Rate};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

const ALPHA: Alpha = Alpha::STANDARD;

fn rate(value: f64) -> Rate {
    value.try_into().unwrap()
}

fn seeded(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

/// Rows of copies, events and size.
fn clusters(rows: impl IntoIterator<Item = [u64; 3]>, max_size: u64) -> Clusters {
    let rows = rows.into_iter().map(|[copies, events, size]| Cluster { events, size, copies });
    Clusters::new(rows, max_size)
}

#[track_caller]
fn assert_close(actual: f64, expected: f64, relative: f64) {
    let error = (actual - expected).abs();
    assert!(error <= relative * expected.abs() + 1e-300, "got {actual}, expected {expected}");
}
