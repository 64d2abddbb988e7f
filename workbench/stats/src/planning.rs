//! How many cases a demonstration needs, worked out before any are labelled.

use crate::binomial::{binomial_cdf, binomial_pmf};
use crate::phi::{has_every_margin, tilted_upper};
use crate::root::least_count;
use crate::{Alpha, Rate};

/// A rate so near the tolerance that the set would hold more escapes than this is not planned for.
const MAX_PLANNED_ESCAPES: u64 = 5_000;
/// Nor is a phi that needs more hundreds of cases than this.
const MAX_PLANNED_HUNDREDS: u64 = 2_000;
/// Counts up to here are exact as doubles.
const MAX_CASES: u64 = 1 << 53;

fn passes(escapes: u64, n: u64, tolerance: Rate, alpha: Alpha) -> bool {
    binomial_cdf(escapes, n, tolerance.get()) <= alpha.get()
}

/// The most escapes that still pass in `n` cases, or nothing when `n` is below the floor.
pub fn max_escapes(n: u64, tolerance: Rate, alpha: Alpha) -> Option<u64> {
    least_count(0, n, |escapes| !passes(escapes, n, tolerance, alpha))?.checked_sub(1)
}

/// The chance that a verifier whose true escape rate is `rate` passes on `n` cases.
pub fn pass_probability(n: u64, tolerance: Rate, rate: Rate, alpha: Alpha) -> f64 {
    max_escapes(n, tolerance, alpha).map_or(0.0, |allowed| binomial_cdf(allowed, n, rate.get()))
}

/// Sample sizes that reach a power. Power is a sawtooth in n, so there are two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SampleSize {
    /// The first n that has the power.
    pub first: u64,
    /// The n past the last dip, looking as far as four times `first`. Quote this one.
    pub stable: u64,
}

/// The cases needed to pass with probability `power`, or nothing when `rate` is at, above or
/// impractically near the tolerance.
pub fn plan_n(tolerance: Rate, rate: Rate, power: Rate, alpha: Alpha) -> Option<SampleSize> {
    if rate >= tolerance {
        return None;
    }
    // Power jumps where one more escape is allowed and falls in between, so only the two ends of
    // each tooth need checking.
    let tooth_start = |allowed: u64, from: u64| {
        least_count(from, MAX_CASES, |n| passes(allowed, n, tolerance, alpha))
    };
    let enough = |allowed: u64, n: u64| binomial_cdf(allowed, n, rate.get()) >= power.get();
    let (mut allowed, mut start) = (0, tooth_start(0, 1)?);
    while !enough(allowed, start) {
        allowed = Some(allowed + 1).filter(|&next| next <= MAX_PLANNED_ESCAPES)?;
        start = tooth_start(allowed, start)?;
    }
    let mut size = SampleSize { first: start, stable: start };
    while start <= 4 * size.first {
        start = tooth_start(allowed + 1, start)?;
        let end = (start - 1).min(4 * size.first);
        if !enough(allowed, end) {
            size.stable = end + 1;
        }
        allowed += 1;
    }
    Some(size)
}

/// What is expected of an actor and a verifier that attempt the same cases.
#[derive(Clone, Copy, Debug)]
pub struct PhiScenario {
    /// How often the actor is wrong.
    pub actor_rate: Rate,
    /// How often the verifier is wrong.
    pub verifier_rate: Rate,
    /// The true correlation of their errors.
    pub phi: f64,
}

impl PhiScenario {
    /// The verifier's error rate where the actor is wrong and where it is right, or nothing when
    /// no table has these rates and this phi.
    pub fn conditional_rates(&self) -> Option<(f64, f64)> {
        let (p, q) = (self.actor_rate.get(), self.verifier_rate.get());
        let spread = (p * (1.0 - p) * q * (1.0 - q)).sqrt();
        let both = p * q + self.phi * spread;
        let possible = spread > 0.0 && ((p + q - 1.0).max(0.0)..=p.min(q)).contains(&both);
        possible.then(|| (both / p, (q - both) / (1.0 - p)))
    }
}

/// The chance that phi's bound on `n` cases is within `limit`, by enumeration.
pub fn phi_power(n: u64, scenario: PhiScenario, limit: f64, alpha: Alpha) -> Option<f64> {
    let (when_wrong, when_right) = scenario.conditional_rates()?;
    let z = alpha.split(2).z();
    let mut power = 0.0;
    for (actor_wrong, chance) in likely_counts(n, scenario.actor_rate.get()) {
        let actor_right = n - actor_wrong;
        let alone = likely_counts(actor_right, when_right);
        // The bound falls as the verifier's lone errors rise and climbs with shared ones, so the
        // admitted values of the former are a tail that only shrinks.
        let mut refused = 0;
        let mut admitted: f64 = alone.iter().map(|(_, chance)| chance).sum();
        for (a, shared_chance) in likely_counts(actor_wrong, when_wrong) {
            let table = |c: u64| [a, actor_wrong - a, c, actor_right - c].map(|cell| cell as f64);
            while let Some(&(c, chance)) = alone.get(refused)
                && tilted_upper(table(c), z) > limit
            {
                (refused, admitted) = (refused + 1, admitted - chance);
            }
            let tail = alone.get(refused..).unwrap_or_default();
            let ends = tail.first().into_iter().chain(tail.iter().skip(1).next_back());
            let undefined = ends.filter(|(c, _)| !has_every_margin(&table(*c)));
            let defined = admitted - undefined.map(|(_, chance)| chance).sum::<f64>();
            if actor_wrong > 0 && actor_right > 0 {
                power += chance * shared_chance * defined;
            }
        }
    }
    Some(power.clamp(0.0, 1.0))
}

/// The cases, to the next hundred and at least `floor`, that give phi's bound this power. There is
/// no answer when the true phi is at, above or impractically near the limit.
pub fn plan_phi_n(
    scenario: PhiScenario,
    limit: f64,
    power: Rate,
    floor: u64,
    alpha: Alpha,
) -> Option<u64> {
    if scenario.phi >= limit {
        return None;
    }
    let enough = |hundreds| phi_power(hundreds * 100, scenario, limit, alpha) >= Some(power.get());
    Some(least_count(floor.div_ceil(100), MAX_PLANNED_HUNDREDS, enough)? * 100)
}

/// The values of Bin(n, p) that are not negligible, in order, with their probabilities.
fn likely_counts(n: u64, p: f64) -> Vec<(u64, f64)> {
    let mode = (((n + 1) as f64 * p) as u64).min(n);
    let with_chance = |k: u64| (k, binomial_pmf(k, n, p));
    let matters = |(_, chance): &(u64, f64)| *chance > 1e-13;
    let mut counts: Vec<_> = (0..mode).rev().map(with_chance).take_while(matters).collect();
    counts.reverse();
    counts.extend((mode..=n).map(with_chance).take_while(matters));
    counts
}
