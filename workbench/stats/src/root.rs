//! Where a monotone condition starts to hold.

/// The least double in `(low, high]` at which `excess` is at most 0, or `high` if there is none.
///
/// `excess` falls as its argument rises. NaN counts as positive, so a numerical failure moves an
/// upper bound up. Secant steps (the Illinois rule) save evaluations near the root; a step that
/// fails to halve the bracket twice running is followed by plain bisection.
pub(crate) fn first_at_most_zero(excess: impl Fn(f64) -> f64, mut low: f64, mut high: f64) -> f64 {
    let (mut at_low, mut at_high) = (f64::NAN, f64::NAN);
    let (mut slow_steps, mut moved_high_last) = (0, false);
    loop {
        let width = high - low;
        let middle = low + width / 2.0;
        if !(low < middle && middle < high) {
            return high;
        }
        let secant = low + width * at_low / (at_low - at_high);
        let guess = if slow_steps < 3 && secant.is_finite() {
            secant.max(low.next_up()).min(high.next_down())
        } else {
            middle
        };
        let value = excess(guess);
        let holds = value <= 0.0;
        let damping = if holds == moved_high_last { 0.5 } else { 1.0 };
        if holds {
            (high, at_high, at_low) = (guess, value, at_low * damping);
        } else {
            (low, at_low, at_high) = (guess, value, at_high * damping);
        }
        moved_high_last = holds;
        slow_steps = if high - low > width * 0.51 { slow_steps + 1 } else { 0 };
    }
}

/// The least count in `from..=limit` that satisfies a condition which, once true, stays true.
pub fn least_count(from: u64, limit: u64, mut holds: impl FnMut(u64) -> bool) -> Option<u64> {
    let (mut low, mut high, mut stride) = (from, from.min(limit), 1_u64);
    while !holds(high) {
        if high >= limit {
            return None;
        }
        low = high + 1;
        high = high.saturating_add(stride).min(limit);
        stride = stride.saturating_mul(2);
    }
    while low < high {
        let middle = low + (high - low) / 2;
        if holds(middle) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    Some(high)
}
