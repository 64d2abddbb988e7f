//! Relations that hold for all counts.

use laas_stats::*;
use rand::RngExt;

use crate::{ALPHA, assert_close, clusters, rate, seeded};

#[test]
fn every_bound_rises_with_escapes() {
    let mut rng = seeded(1);
    for _ in 0..200 {
        let n = 10_u64.pow(rng.random_range(0..6)) * rng.random_range(1..10);
        let k = rng.random_range(0..n);
        let weighted = |k, n, alpha| {
            let other = Stratum { events: 3, size: 500, weight: 0.7 };
            stratified_upper(&[Stratum { events: k, size: n, weight: 0.3 }, other], alpha).unwrap()
        };
        let clustered = |k, n, alpha| clusters([[k, 3, 5], [n - k, 1, 5]], 5).upper(alpha);
        for bound in [cp_upper, cp_lower, wilson_upper, anytime_upper, weighted, clustered] {
            assert!(bound(k, n, ALPHA) < bound(k + 1, n, ALPHA), "{k} of {n}");
        }
        assert!(cp_lower(k, n, ALPHA) <= k as f64 / n as f64);
        assert!(anytime_upper(k, n, ALPHA) >= cp_upper(k, n, ALPHA));
    }
}

/// Clusters that fail wholly or not at all are single cases, so the recurrence, the closed form
/// and the integral can each be checked against the binomial.
#[test]
fn all_or_nothing_clusters_match_clopper_pearson() {
    for n in [1, 2, 30, 400, 5_000, 100_000, 10_000_000] {
        for k in [0, 1, 2, 7, n / 50, n / 2, n - 1].into_iter().filter(|&k| k < n) {
            let sample = clusters([[k, 10, 10], [n - k, 0, 10]], 10);
            for alpha in [ALPHA, ALPHA.split(10_000)] {
                assert_close(sample.upper(alpha), cp_upper(k, n, alpha), 1e-9);
            }
            assert!((sample.lower(ALPHA) - cp_lower(k, n, ALPHA)).abs() < 1e-11, "{k} of {n}");
        }
    }
}

#[test]
fn the_integral_agrees_with_the_recurrence_on_uneven_clusters() {
    let mut rng = seeded(2);
    for _ in 0..20 {
        let rows: Vec<_> = (0..1500)
            .map(|_| {
                let size = rng.random_range(1..=20);
                [1, if rng.random_bool(0.1) { rng.random_range(0..=size) } else { 0 }, size]
            })
            .collect();
        let sample = clusters(rows.clone(), 40);
        let bound = sample.upper(ALPHA);
        let terms = rows.iter().chain([&[1, 40, 40]]).map(|r| r[1] as f64 - bound * r[2] as f64);
        let (gains, losses): (Vec<f64>, Vec<f64>) = terms.partition(|term| *term > 0.0);
        let mut f = vec![0.0; losses.len() + 1];
        f[0] = 1.0;
        for x in gains {
            for (j, y) in losses.iter().enumerate() {
                f[j + 1] = (x * f[j] - y * f[j + 1]) / (x - y);
            }
        }
        assert_close(f[losses.len()], 0.05, 1e-9);
    }
}

#[test]
fn the_clustered_test_is_mcnemars_for_single_pairs() {
    for (worse, better) in [(0, 0), (1, 7), (10, 5), (300, 260)] {
        let pair = |worse, better| Discordance { worse, better, pairs: 1 };
        let sample = [(pair(1, 0), worse), (pair(0, 1), better), (pair(0, 0), 900)];
        let (test, _) = clustered_difference(sample, 1, ALPHA);
        assert_close(test.p_worse, mcnemar(worse, better).p_worse, 1e-9);
        assert_close(test.p_two_sided, mcnemar(worse, better).p_two_sided, 1e-9);
    }
}

#[test]
fn numbers_out_of_range_are_refused() {
    for bad in [f64::NAN, f64::INFINITY, -0.1, 1.5, 95.0] {
        assert!(Rate::try_from(bad).is_err() && Alpha::from_confidence(bad).is_err(), "{bad}");
    }
    assert!(Alpha::from_confidence(1.0).is_err() && Alpha::from_confidence(0.05).is_err());
    assert_eq!(Alpha::from_confidence(0.95).unwrap(), ALPHA);
}

#[test]
fn a_rate_too_near_the_tolerance_has_no_plan() {
    assert_eq!(plan_n(rate(0.02), rate(0.019_99), rate(0.8), ALPHA), None);
}
