//! Whether the verdict would survive other reasonable choices, and what the set could detect.

use laas_stats::{Rate, cp_upper, pass_probability, plan_n};

use super::*;
use crate::document::Figure;
use crate::plot::charts;

/// The true rates that the chance of a pass is drawn for, as shares of the tolerance.
const TRUE_RATES: [f64; 3] = [0.25, 0.5, 1.0];
/// The curves run to this many times the fewest cases that can pass.
const FLOORS_DRAWN: u64 = 12;
const POINTS: u64 = 150;
const POWER: f64 = 0.8;

pub(crate) fn sensitivity(result: &Backtest) -> Vec<Block> {
    if result.residual_error_bound.is_none() || result.residual_tolerance.is_zero() {
        return Vec::new();
    }
    if result.audit.is_some() {
        return blocks![audit::bounds(result)];
    }
    let why = "Only the first row decides. The others show how much the answer owes to the method \
               and to luck.";
    blocks![Block::paragraph(why), variations(result), power(result)]
}

fn variations(result: &Backtest) -> Table {
    let (n, alpha, tolerance) =
        (result.denominator(), result.settings.alpha, result.residual_tolerance.get());
    let possible = result.escapes + result.unresolved;
    let exact = |alpha: Alpha| format!("one-sided {} Clopper-Pearson", level(alpha.confidence()));
    let mut variations = Vec::new();
    let mut vary = |name: &str, method: String, escapes: u64, upper: f64| {
        let observed = (n > 0).then(|| escapes as f64 / n as f64);
        let marks = Bound { observed, upper: Some(upper), tone: Tone::Neutral, ..marks(result) };
        variations.push((Cell::detailed(name, method), marks));
    };
    let plain = match result.interval_method {
        Method::ClopperPearson | Method::Betting => None,
        Method::Wilson => Some("By the exact method"),
        Method::Gaffke => Some("Ignoring the clusters"),
        Method::FayFeuer => Some("Without the weights"),
    };
    if let Some(name) = plain {
        vary(name, exact(alpha), result.escapes, result.bounds.clopper_pearson);
    }
    if result.interval_method == Method::ClopperPearson {
        let method = format!("one-sided {} Wilson", level(result.confidence));
        vary("By Wilson's approximation", method, result.escapes, result.bounds.wilson);
        let stricter = alpha.split(5);
        vary(
            "At higher confidence",
            exact(stricter),
            result.escapes,
            cp_upper(possible, n, stricter),
        );
        if result.unresolved > 0 {
            let upper = cp_upper(result.escapes, n, alpha);
            vary("If no unresolved row escaped", exact(alpha), result.escapes, upper);
        }
        if let Some(more) = escapes_to_flip(result).filter(|more| possible + more <= n) {
            let name = format!("With {}", counted(more, "more escape"));
            vary(&name, exact(alpha), result.escapes + more, cp_upper(possible + more, n, alpha));
        }
    }
    variations.insert(0, (Cell::detailed("As judged", bound_name(result)), marks(result)));

    let row = |(name, marks): &(Cell, Bound)| {
        let within = marks.upper.is_some_and(|upper| upper <= tolerance);
        row![
            name.clone(),
            or_unknown(marks.upper.map(percent_up)),
            if within { "within" } else { "above" }
        ]
    };
    let against = format!("Against {}", percent_exact(tolerance));
    let table = Table::new(["Variation", ">Upper bound", &against], variations.iter().map(row))
        .plotting(Scale::EscapeRate, variations.iter().map(|(_, marks)| *marks));
    match result.interval_method {
        Method::Gaffke => table.noting("Ignoring the clusters overstates the evidence."),
        _ => table,
    }
}

fn power(result: &Backtest) -> Option<Figure> {
    if result.interval_method != Method::ClopperPearson {
        return None;
    }
    let (tolerance, alpha) = (result.residual_tolerance, result.settings.alpha);
    let most = result.min_samples_required?.checked_mul(FLOORS_DRAWN)?;
    let rates = TRUE_RATES.iter().filter_map(|share| Rate::try_from(share * tolerance.get()).ok());
    let chance = |cases, rate| pass_probability(cases, tolerance, rate, alpha);
    let curve = |rate: Rate| {
        let sizes = (1..=POINTS).map(|step| (most as f64 * step as f64 / POINTS as f64).ceil());
        (
            percent_exact(rate.get()),
            sizes.map(|cases| (cases, chance(cases as u64, rate))).collect(),
        )
    };
    let power = Rate::try_from(POWER).ok()?;
    let row = |rate: Rate| {
        let needed = plan_n(tolerance, rate, power, alpha).map(|size| count(size.stable));
        let chance = format!("{:.0}%", (100.0 * chance(result.denominator(), rate)).floor());
        row![percent_exact(rate.get()), chance, needed.unwrap_or("never".to_owned())]
    };
    let on_this_set = format!(">Chance of a pass on {}", counted(result.denominator(), "case"));
    let for_power = format!(">Cases for a chance of {}", percent_exact(POWER));
    Some(Figure {
        title: Some("How many cases a pass takes".to_owned()),
        caption: format!(
            "A good verifier can fail on a small set. One whose true rate is at the tolerance \
             passes at most {} of the time, whatever the size. Each step up is one more escape allowed.",
            percent_exact((alpha.get() * 1e6 - 1e-6).ceil() / 1e6)
        ),
        picture: charts::power(&rates.clone().map(curve).collect::<Vec<_>>(), most as f64),
        table: Table::new(["True escape rate", &on_this_set, &for_power], rates.map(row)),
    })
}
