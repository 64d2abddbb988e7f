//! The chance that a weighted sum of independent unit exponentials is positive.

use std::f64::consts::{PI, TAU};

use crate::root::first_at_most_zero;

/// Above this many steps the exact recurrence costs more than the integral.
const RECURRENCE_STEPS: f64 = 40_000.0;
/// The integral stops here at the latest, and adds a bound on what it left out.
const MAX_NODES: u32 = 4_000_000;
/// The trapezoid rule's relative error is about e to the minus this.
const ACCURACY: f64 = 36.0;

/// `copies` exponentials, each multiplied by `weight`.
#[derive(Clone, Copy)]
pub(crate) struct Term {
    pub weight: f64,
    pub copies: u64,
}

/// P(Σ weight·E > 0).
pub(crate) fn chance_positive(terms: &[Term]) -> f64 {
    let side = |sign: f64| terms.iter().filter(move |term| term.weight * sign > 0.0);
    let copies = |sign: f64| side(sign).map(|term| term.copies as f64).sum::<f64>();
    let (gains, losses) = (copies(1.0), copies(-1.0));
    if gains == 0.0 {
        0.0
    } else if gains == 1.0 {
        // One exponential has no memory, so it outlasts each of the others independently.
        let gain: f64 = side(1.0).map(|term| term.weight * term.copies as f64).sum();
        let logs = side(-1.0).map(|term| term.copies as f64 * (-term.weight / gain).ln_1p());
        (-logs.sum::<f64>()).exp()
    } else if losses == 0.0 {
        1.0
    } else if gains * losses <= RECURRENCE_STEPS {
        let each = |sign: f64| {
            side(sign).flat_map(|term| (0..term.copies).map(|_| term.weight.abs())).collect()
        };
        by_recurrence(each(1.0), each(-1.0))
    } else {
        // The integral is accurate for the smaller tail, so take the complement of the other.
        let mean: f64 = terms.iter().map(|term| term.weight * term.copies as f64).sum();
        let sign = if mean > 0.0 { -1.0 } else { 1.0 };
        let scale = side(sign).map(|term| term.weight.abs()).fold(0.0, f64::max) * sign;
        let scaled = terms.iter().map(|term| (term.weight / scale, term.copies as f64));
        let (tail, error) = by_inversion(&scaled.collect::<Vec<_>>());
        (if mean > 0.0 { 1.0 - tail } else { tail } + error).clamp(0.0, 1.0)
    }
}

/// A race between two queues: whichever exponential is running outlasts the other's with a chance
/// in proportion to its weight.
fn by_recurrence(gains: Vec<f64>, losses: Vec<f64>) -> f64 {
    let mut ahead = vec![0.0; losses.len()];
    for gain in gains {
        let mut previous = 1.0;
        for (chance, loss) in ahead.iter_mut().zip(&losses) {
            let share = 1.0 / (gain + loss);
            previous = gain * share * previous + loss * share * *chance;
            *chance = previous;
        }
    }
    ahead.last().copied().unwrap_or(1.0)
}

/// Inverts the moment generating function along the vertical line through its saddle point, where
/// the integrand hardly oscillates. Weights are scaled so that the largest is 1. Returns the
/// probability and a bound on the part of the integral that was cut off.
fn by_inversion(terms: &[(f64, f64)]) -> (f64, f64) {
    let log_mgf = |z: f64| -terms.iter().map(|(w, m)| m * (-w * z).ln_1p()).sum::<f64>();
    let slope = |z: f64| terms.iter().map(|(w, m)| m * w / (1.0 - w * z)).sum::<f64>();
    let saddle = first_at_most_zero(|z| 1.0 / z - slope(z), 0.0, 1.0);
    let log_peak = log_mgf(saddle);
    if log_peak < -60.0 {
        // Chernoff's bound: an overestimate, and far below any level in use.
        return (0.0, log_peak.exp());
    }

    // The trapezoid rule aliases the tail at multiples of the period; Chernoff's bound at a
    // second point says how long a period makes that negligible.
    let beyond = (2.0 * saddle).min((saddle + 1.0) / 2.0);
    let period = ((ACCURACY - log_peak) / saddle)
        .max((ACCURACY + log_mgf(beyond) - log_peak) / (beyond - saddle));
    let step = TAU / period;

    let mut tilted: Vec<_> = terms.iter().map(|&(w, m)| (w / (1.0 - w * saddle), m)).collect();
    tilted.push((-1.0 / saddle, 1.0));
    let (mut sum, mut left_out) = (0.5, f64::INFINITY);
    for node in 1..=MAX_NODES {
        let s = f64::from(node) * step;
        let (mut phase, mut log_size) = (0.0, 0.0);
        for (w, m) in &tilted {
            phase += m * (w * s).atan();
            log_size -= 0.5 * m * (w * s * w * s).ln_1p();
        }
        sum += log_size.exp() * phase.cos();
        // From here on the integrand shrinks at least as fast as 1/s².
        left_out = log_size.exp() * f64::from(node);
        if left_out < 1e-13 * sum.abs() {
            break;
        }
    }
    let scale = log_peak.exp() * step / (PI * saddle);
    (sum * scale, left_out * scale)
}
