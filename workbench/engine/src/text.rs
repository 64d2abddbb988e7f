//! Numbers as people read them. A bound is rounded away from a pass.

/// A share as a percentage with three significant digits, or two decimals if that is more.
fn percent_by(share: f64, round: fn(f64) -> f64) -> String {
    let value = share * 100.0;
    let decimals =
        if value == 0.0 { 2 } else { (2 - value.abs().log10().floor() as i32).clamp(2, 9) };
    let scale = 10_f64.powi(decimals);
    format!("{:.*}%", decimals as usize, round(value * scale) / scale + 0.0)
}

/// An observed share.
pub fn percent(share: f64) -> String {
    percent_by(share, f64::round)
}

/// An upper bound.
pub fn percent_up(share: f64) -> String {
    percent_by(share, f64::ceil)
}

/// A lower bound.
pub fn percent_down(share: f64) -> String {
    percent_by(share, f64::floor)
}

/// A setting such as a tolerance or a confidence, with no padding zeros.
pub fn percent_exact(share: f64) -> String {
    format!("{}%", format!("{:.9}", share * 100.0).trim_end_matches('0').trim_end_matches('.'))
}

/// A confidence, rounded down to three significant digits of what it falls short by.
pub fn confidence(share: f64) -> String {
    let scale = 10_f64.powf(2.0 - (1.0 - share).log10().floor()).min(1e11);
    percent_exact((share * scale + 1e-3).floor() / scale)
}

/// An upper bound on a correlation.
pub fn phi_up(bound: f64) -> String {
    format!("{:.3}", (bound * 1000.0).ceil() / 1000.0 + 0.0)
}

/// A count with thousands separated.
pub fn count(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", count(thousands), number % 1000),
    }
}

/// A count and its noun, which takes an `s` when there is not exactly one.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}
