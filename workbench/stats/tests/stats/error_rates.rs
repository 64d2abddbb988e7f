//! How often each method passes a verifier whose true rate is exactly the tolerance.
//!
//! `docs/methods.md` quotes these figures; `--nocapture` prints them.

use laas_stats::*;
use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use statrs::distribution::{Binomial, Discrete, DiscreteCDF};

use crate::{ALPHA, clusters, rate, seeded};

/// Probabilities here come from statrs, so that they do not share a fault with the bounds.
fn binomial(n: u64, p: f64) -> Binomial {
    Binomial::new(p, n).unwrap()
}

#[track_caller]
fn hold(method: &str, measured: f64, level: f64) {
    println!("{method}: {:.2}%", measured * 100.0);
    assert!(measured <= level, "{method} is wrong {measured} of the time");
}

fn share(runs: u32, seed: u64, mut wrong: impl FnMut(&mut ChaCha8Rng) -> bool) -> f64 {
    let mut rng = seeded(seed);
    (0..runs).filter(|_| wrong(&mut rng)).count() as f64 / f64::from(runs)
}

fn draw(rng: &mut ChaCha8Rng, n: u64, p: f64) -> u64 {
    (0..n).filter(|_| rng.random_bool(p)).count() as u64
}

fn worst_false_pass(bound: fn(u64, u64, Alpha) -> f64, t: f64) -> f64 {
    let mut allowed = 0;
    let at_each_n = (sample_floor(rate(t), ALPHA).unwrap()..=5000).map(|n| {
        while bound(allowed + 1, n, ALPHA) <= t {
            allowed += 1;
        }
        binomial(n, t).cdf(allowed)
    });
    at_each_n.fold(0.0, f64::max)
}

#[test]
fn clopper_pearson_holds_its_level() {
    for t in [0.02, 0.005] {
        hold("Clopper-Pearson", worst_false_pass(cp_upper, t), 0.05);
    }
}

#[test]
fn the_same_measurement_catches_wilson() {
    for (t, known) in [(0.02, 0.0624), (0.005, 0.0622)] {
        assert!((worst_false_pass(wilson_upper, t) - known).abs() < 1e-4);
    }
}

#[test]
fn phi_holds_its_level() {
    let mut worst = 0.0_f64;
    for n in [1000, 2500] {
        for p in [0.002, 0.01, 0.05, 0.2, 0.5] {
            for q in [0.002, 0.01, 0.05, 0.2, 0.5] {
                let scenario =
                    PhiScenario { actor_rate: rate(p), verifier_rate: rate(q), phi: 0.2 };
                worst = worst.max(phi_power(n, scenario, 0.2, ALPHA).unwrap_or(0.0));
            }
        }
    }
    assert!(worst > 0.02, "the settings must come near the level");
    hold("phi", worst, 0.03);
}

#[test]
fn phi_holds_the_tighter_levels_of_retries_and_candidates() {
    let rates = [0.002, 0.01, 0.02, 0.05, 0.2];
    for alpha in [6, 20, 1140].map(|chances| ALPHA.split(chances)) {
        let pairs = rates.into_iter().flat_map(|p| rates.map(|q| (rate(p), rate(q))));
        let admitted = pairs.flat_map(|(actor_rate, verifier_rate)| {
            let scenario = PhiScenario { actor_rate, verifier_rate, phi: 0.2 };
            [1000, 2500].map(|n| phi_power(n, scenario, 0.2, alpha).unwrap_or(0.0))
        });
        hold("phi, as a share of a tighter level", admitted.fold(0.0, f64::max) / alpha.get(), 0.5);
    }
}

#[test]
fn the_unpaired_difference_holds_its_level() {
    let mut worst = 0.0_f64;
    for (sizes, before, after) in
        [([1000, 1000], 0.002, 0.007), ([5000, 600], 0.01, 0.015), ([300, 3000], 0.02, 0.03)]
    {
        let limits = |k, n| [cp_lower(k, n, ALPHA), k as f64 / n as f64, cp_upper(k, n, ALPHA)];
        let [old, new] = [(sizes[0], before), (sizes[1], after)].map(|(n, p)| {
            (0..200).map(|k| (limits(k, n), binomial(n, p).pmf(k))).collect::<Vec<_>>()
        });
        let pairs = old.iter().flat_map(|old| new.iter().map(move |new| (old, new)));
        let missed =
            pairs.filter(|(old, new)| unpaired_difference(old.0, new.0)[1] < after - before);
        worst = worst.max(missed.map(|(old, new)| old.1 * new.1).sum());
    }
    hold("unpaired difference", worst, 0.05);
}

/// Clusters at a per-case rate of 2%: events and size.
type Design = fn(&mut ChaCha8Rng) -> [u64; 2];
const CLUSTER_DESIGNS: [(&str, u64, u64, Design); 4] = [
    ("all or nothing", 400, 10, |rng| [10 * draw(rng, 1, 0.02), 10]),
    ("bursts", 300, 10, |rng| {
        [if rng.random_bool(0.01) { 10 } else { draw(rng, 10, 1.0 / 99.0) }, 10]
    }),
    ("hard clusters", 300, 10, |rng| {
        [if rng.random_bool(0.04) { draw(rng, 10, 0.5) } else { 0 }, 10]
    }),
    ("large ones fail", 600, 20, |rng| {
        if rng.random_bool(0.5) { [20 * draw(rng, 1, 0.022), 20] } else { [0, 2] }
    }),
];

#[test]
fn the_cluster_bound_holds_its_level_where_the_plain_bound_does_not() {
    for (name, count, max_size, design) in CLUSTER_DESIGNS {
        let sample = |rng: &mut ChaCha8Rng| {
            clusters((0..count).map(|_| design(rng)).map(|[k, n]| [1, k, n]), max_size)
        };
        hold(name, share(1500, 3, |rng| sample(rng).p_value(0.02) <= 0.05), 0.05);
        let plain = share(300, 3, |rng| {
            let (k, n) = sample(rng).totals();
            cp_upper(k, n, ALPHA) <= 0.02
        });
        assert!(plain > 0.15, "{name} does not break the plain bound: {plain}");
    }
}

#[test]
fn clustered_phi_holds_its_level() {
    // A cluster shares one outcome with this chance. Both error rates are 10% and phi is 0.2.
    for together in [0.1, 0.5, 1.0] {
        let outcome = |rng: &mut ChaCha8Rng| {
            let u: f64 = rng.random();
            [0.028, 0.1, 0.172].iter().filter(|edge| u >= **edge).count()
        };
        let admitted = share(1000, 4, |rng| {
            let tables: Vec<_> = (0..200)
                .map(|_| {
                    let shared = rng.random_bool(together).then(|| outcome(rng));
                    let mut table = [0.0; 4];
                    (0..5).for_each(|_| table[shared.unwrap_or_else(|| outcome(rng))] += 1.0);
                    (table, 1)
                })
                .collect();
            phi_cluster_upper(&tables, 5, ALPHA).is_some_and(|bound| bound <= 0.2)
        });
        hold("clustered phi", admitted, 0.05);
    }
}

#[test]
fn reweighted_bounds_hold_their_level() {
    let (mut worst_pass, mut worst_shown) = (0.0_f64, 0.0_f64);
    for (weight, sizes) in [(0.9, [2000, 1000]), (0.5, [400, 3000]), (0.99, [1500, 100])] {
        let bounds = |first: u64, second: u64| {
            let strata = [
                Stratum { events: first, size: sizes[0], weight },
                Stratum { events: second, size: sizes[1], weight: 1.0 - weight },
            ];
            (stratified_lower(&strata, ALPHA).unwrap(), stratified_upper(&strata, ALPHA).unwrap())
        };
        let grid: Vec<_> =
            (0..30).flat_map(|a| (0..90).map(move |b| (a, b, bounds(a, b)))).collect();
        // The part of the true 0.5% that comes from the first stratum.
        for part in [0.01, 0.3, 0.7, 0.99] {
            let first = binomial(sizes[0], 0.005 * part / weight);
            let second = binomial(sizes[1], 0.005 * (1.0 - part) / (1.0 - weight));
            let chance = |holds: &dyn Fn((f64, f64)) -> bool| -> f64 {
                grid.iter().filter(|c| holds(c.2)).map(|c| first.pmf(c.0) * second.pmf(c.1)).sum()
            };
            worst_pass = worst_pass.max(chance(&|(_, upper)| upper <= 0.005));
            worst_shown = worst_shown.max(1.0 - chance(&|(lower, _)| lower <= 0.005));
        }
    }
    hold("Fay-Feuer", worst_pass, 0.05);
    hold("Fay-Feuer, lower bound", worst_shown, 0.05);
}

/// The chance of ever passing when the bound is read after each of 5,000 cases.
fn ever_passes(bound: fn(u64, u64, Alpha) -> f64, t: f64) -> f64 {
    let (mut unstopped, mut stopped, mut failing_from) = (vec![0.0; 200], 0.0, 0);
    unstopped[0] = 1.0;
    for n in 1..=5000 {
        for k in (0..200).rev() {
            unstopped[k] =
                unstopped[k] * (1.0 - t) + if k > 0 { unstopped[k - 1] * t } else { 0.0 };
        }
        while bound(failing_from as u64, n, ALPHA) <= t {
            stopped += std::mem::take(&mut unstopped[failing_from]);
            failing_from += 1;
        }
    }
    stopped
}

#[test]
fn the_anytime_bound_survives_being_read_after_every_case() {
    for t in [0.02, 0.005] {
        hold("anytime", ever_passes(anytime_upper, t), 0.05);
        assert!(ever_passes(cp_upper, t) > 0.15);
    }
}

#[test]
fn the_drift_alarm_is_rarely_false_and_notices_a_quadrupled_rate() {
    let alarms = |true_rate: f64| {
        share(300, 5, |rng| {
            let mut cusum = Cusum::new(rate(0.02), 10_000, ALPHA).unwrap();
            (0..10_000).any(|_| cusum.observe(rng.random_bool(true_rate)))
        })
    };
    hold("drift alarm", alarms(0.02), 0.05);
    assert_eq!(alarms(0.08), 1.0);
}

#[test]
fn selection_and_retries_hold_their_levels() {
    let t = rate(0.005);
    let passes = |level| max_escapes(3000, t, level).map_or(0.0, |k| binomial(3000, 0.005).cdf(k));
    let any = |levels: Vec<Alpha>| 1.0 - levels.iter().map(|l| 1.0 - passes(*l)).product::<f64>();
    assert!(any(vec![ALPHA; 20]) > 0.5);
    hold("best of 20 candidates", any(vec![attempt_alpha(1, 20, ALPHA); 20]), 0.05);
    hold("20 tries", any((1..=20).map(|j| attempt_alpha(j, 1, ALPHA)).collect()), 0.075);
    assert_eq!(sample_floor(t, attempt_alpha(1, 2, ALPHA)), Some(736));
    assert_eq!(sample_floor(t, attempt_alpha(2, 1, ALPHA)), Some(956));
}

#[test]
fn a_tuned_threshold_holds_its_level_with_every_score_as_a_candidate() {
    // A fifth of the cases are wrong and score uniformly, so thresholds below 0.9 exceed 2%.
    let allowed = max_escapes(1000, rate(0.02), ALPHA).unwrap() as usize;
    let too_lax = share(2000, 6, |rng| {
        let mut cases: Vec<(f64, bool)> =
            (0..1000).map(|_| (rng.random(), rng.random_bool(0.2))).collect();
        cases.sort_by(|a, b| b.0.total_cmp(&a.0));
        let escapes = |threshold: f64| cases.iter().filter(|c| c.1 && c.0 >= threshold).count();
        laxest_certified(&cases, |case| escapes(case.0) <= allowed).is_some_and(|case| case.0 < 0.9)
    });
    hold("Learn-then-Test", too_lax, 0.05);
}

#[test]
fn the_paired_interval_holds_its_level() {
    let mut worst = 0.0_f64;
    for (pairs, margin, improves) in [(500, 0.01, 0.0), (1000, 0.005, 0.005), (300, 0.05, 0.02)] {
        let mut wrongly_within = 0.0;
        for worse in 0..50 {
            for better in 0..25 {
                let top = tango_interval(Discordance { worse, better, pairs }, ALPHA).unwrap()[1];
                let rest = binomial(pairs - worse, improves / (1.0 - margin - improves));
                let chance = binomial(pairs, margin + improves).pmf(worse) * rest.pmf(better);
                wrongly_within += if top <= margin { chance } else { 0.0 };
            }
        }
        worst = worst.max(wrongly_within);
    }
    hold("Tango", worst, 0.03);
}

#[test]
fn the_clustered_paired_interval_holds_its_level_where_tango_does_not() {
    // Whole clusters of 10, or parts of them, get worse or better. The true difference is 2%.
    for (worsens, improves, part) in [(0.02, 0.0, 1.0), (0.05, 0.03, 1.0), (0.06, 0.02, 0.5)] {
        let sample = |rng: &mut ChaCha8Rng| -> Vec<(Discordance, u64)> {
            let cluster = |rng: &mut ChaCha8Rng| {
                let u: f64 = rng.random();
                let changed = if u < worsens + improves { draw(rng, 10, part) } else { 0 };
                let (worse, better) = if u < worsens { (changed, 0) } else { (0, changed) };
                (Discordance { worse, better, pairs: 10 }, 1)
            };
            (0..300).map(|_| cluster(rng)).collect()
        };
        let clustered =
            share(400, 7, |rng| clustered_difference(sample(rng), 10, ALPHA).1[1] <= 0.02);
        hold("clustered difference", clustered, 0.05);
        let plain = share(400, 7, |rng| {
            let (worse, better) =
                sample(rng).iter().fold((0, 0), |t, (c, _)| (t.0 + c.worse, t.1 + c.better));
            tango_interval(Discordance { worse, better, pairs: 3000 }, ALPHA).unwrap()[1] <= 0.02
        });
        assert!(plain > 0.12, "{plain}");
    }
}
