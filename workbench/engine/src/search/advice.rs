//! Says what would help most when a search finds nothing that qualifies.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use laas_counts::{Answer, Cell, Counts, Tally, Truth};
use laas_stats::{Alpha, Rate, plan_n};

use super::Point;
use crate::measure::ratio;
use crate::text::{count, percent, percent_exact};

const POWER: f64 = 0.8;
const STRATA_NAMED: usize = 3;
/// A stratum with fewer rows than this may look good by chance.
const FEWEST_TO_NAME: u64 = 30;

impl Point {
    pub(super) fn of(cut: f64, tally: &Tally) -> Self {
        let share = |part, whole| ratio(part, whole).unwrap_or(0.0);
        let correct = tally.count(|cell| cell.truth == Truth::Correct);
        let committed =
            tally.count(|cell| cell.truth == Truth::Correct && cell.answer == Answer::Pass);
        Self {
            commit_at_most: cut,
            throughput: share(committed, correct),
            escape_rate: share(tally.count(Cell::could_escape), tally.rows()),
        }
    }
}

/// More cases or another verifier. `tally` is at the strictest cut that lets enough through, or
/// else at the laxest, and `rows_used` is the share of all cases that certify.
pub(super) fn remedy(
    tally: &Tally,
    [tolerance, least]: [Rate; 2],
    alpha: Alpha,
    rows_used: f64,
) -> String {
    let Point { throughput, escape_rate, .. } = Point::of(0.0, tally);
    let there = format!(
        "Letting {} of correct actions through, {} of all actions could escape",
        percent(throughput),
        percent(escape_rate),
    );
    let needed =
        (|| plan_n(tolerance, escape_rate.try_into().ok()?, POWER.try_into().ok()?, alpha))();
    let unresolved = tally.count(|cell| cell.could_escape() && !cell.escaped());
    match needed.filter(|_| throughput > least.get()) {
        _ if unresolved > tally.count(Cell::escaped) => {
            format!(
                "Missing labels or verdicts are most in the way. {there}, and {} of those rows are unresolved.",
                count(unresolved)
            )
        }
        Some(size) if size.stable > tally.rows() => format!(
            "More cases would help most. {there}, which is within {}. It would take about {} independent cases to show that.",
            percent_exact(tolerance.get()),
            count((size.stable as f64 / rows_used) as u64),
        ),
        Some(_) => format!(
            "More cases would help most. {there}, but these cases are too few, or too alike, to show both."
        ),
        None => format!(
            "Another verifier would help most: one that errs on other cases than these do. {there}, so more cases will not help."
        ),
    }
}

/// Names the strata that would do well enough by themselves, under one of these cuts.
pub(super) fn narrower_scope(
    at_each_cut: &[Counts],
    [tolerance, least]: [Rate; 2],
) -> Option<String> {
    let slices =
        || at_each_cut.iter().flat_map(|counts| &counts.groups).flat_map(|group| &group.slices);
    let easy = slices().filter_map(|slice| {
        let (tally, value) = (&slice.sample.tally, slice.value.as_ref()?);
        let own = Point::of(0.0, tally);
        let is_easy = own.throughput > least.get() && own.escape_rate < tolerance.get() / 2.0;
        (is_easy && tally.rows() >= FEWEST_TO_NAME).then_some((
            Reverse(tally.rows()),
            &slice.column,
            value,
        ))
    });
    let (easy, all) =
        (BTreeSet::from_iter(easy), BTreeSet::from_iter(slices().map(|slice| &slice.value)));
    let names = Vec::from_iter(
        easy.iter().take(STRATA_NAMED).map(|(_, column, value)| format!("`{column}={value}`")),
    );
    (!easy.is_empty() && easy.len() < all.len()).then(|| {
        format!("A narrower scope may qualify: it does well enough where {}. Search again with `--where`.", names.join(" or "))
    })
}
