//! An audit's rates. Its labels favour risky passes, so none is a plain share of them.

use laas_counts::{Cell, Tally, Truth};
use laas_stats::{Alpha, Batch, BinCount, anytime_upper, betting_upper, cp_lower, cp_upper};

use super::Audit;
use crate::Estimate;
use crate::measure::{Share, ratio, resolved};

pub(super) struct Estimates {
    /// The labelled actions from the pool.
    pub tally: Tally,
    /// Among all actions.
    pub escape_rate: Option<f64>,
    pub misses: Estimate,
    pub false_blocks: Estimate,
    pub per_commit: Estimate,
    /// Whether a blocked action is shown to be wrong more often than a passed one.
    pub is_informative: bool,
}

/// Each escape stands for as many rows as had to be walked to label it.
fn weighted_rate(batches: &[Batch]) -> Option<f64> {
    let stands_for = |bin: &BinCount| bin.escapes as f64 / bin.chance;
    let escapes = batches.iter().flat_map(|batch| &batch.bins).map(stands_for);
    let rows: u64 = batches.iter().map(|batch| batch.rows).sum();
    (rows > 0).then(|| (escapes.fold(0.0, |sum, it| sum + it) / rows as f64).min(1.0))
}

fn share_of(part: f64, rest: f64) -> Option<f64> {
    (part + rest > 0.0).then(|| part / (part + rest))
}

impl Audit {
    /// What an action's row says, unless it was planted.
    pub(crate) fn cell(&self, item: &super::Item) -> Option<Cell> {
        Some(Cell {
            truth: self.truth(item),
            answer: self.row_of(item)?.answer,
            own_truth: Truth::Unknown,
        })
    }

    /// The bound on the escape rate after the first `sheets`.
    pub(super) fn upper(&self, sheets: usize, alpha: Alpha) -> f64 {
        let (share, alpha) = self.least_caught(sheets, alpha);
        (betting_upper(&self.batches(sheets), alpha) / share).min(1.0)
    }

    /// Each bound rests on three others, which share its level: the escape rate, the pool's share
    /// of a verdict, and how many blocked actions are wrong.
    pub(super) fn estimates(&self, sheets: usize, alpha: Alpha) -> Estimates {
        let cells = self.on(sheets).filter_map(|item| Some((self.cell(item)?, 1)));
        let (tally, pool, part): (Tally, _, _) =
            (cells.collect(), self.design.pool, alpha.split(4));
        let seen = tally.count(|cell| cell.answer.blocks());
        let [correct, wrong, _] =
            Truth::ALL.map(|truth| tally.count(|it| it.answer.blocks() && it.truth == truth));
        let least_wrong = 1.0 - anytime_upper(seen - wrong, seen, part);
        let (all, most_escapes) = (pool.total(), self.upper(sheets, alpha.split(2)));
        let [least_blocked, least_passed] =
            [pool.blocked(), pool.pass].map(|rows| cp_lower(rows, all, part));
        let most_stopped = cp_upper(all - pool.pass, all, part);
        // A call that gave no verdict may have stopped a correct action.
        let most_false_blocks = most_stopped
            * (1.0 - least_wrong * ratio(pool.blocked(), all - pool.pass).unwrap_or_default());

        let escape_rate = weighted_rate(&self.batches(sheets));
        let [passed, blocked] = [pool.pass, pool.blocked()].map(|rows| rows as f64 / all as f64);
        let of_blocked = |rows| {
            Some(blocked * ratio(rows, correct + wrong)?).or((blocked == 0.0).then_some(0.0))
        };
        let estimate = |Share { event, other }: Share, rate: Option<f64>, upper: Option<f64>| {
            let count = |kind: &dyn Fn(Cell) -> bool| tally.count(|it| kind(it) && resolved(it));
            let upper = upper.unwrap_or(1.0).min(1.0);
            Estimate {
                events: count(&event),
                cases: count(&|cell| event(cell) || other(cell)),
                rate,
                upper,
                unresolved: tally.count(|cell| event(cell) && !resolved(cell)),
                // The labelled rows as they are bound nothing.
                unweighted_upper: Some(1.0),
            }
        };
        let with = |blocked_rows, rate: fn(f64, f64, f64) -> Option<f64>| {
            rate(escape_rate?, of_blocked(blocked_rows)?, passed)
        };
        Estimates {
            misses: estimate(
                Share::MISSES,
                with(wrong, |escapes, caught, _| share_of(escapes, caught)),
                share_of(most_escapes, least_blocked * least_wrong),
            ),
            false_blocks: estimate(
                Share::NOT_PASSED,
                with(correct, |escapes, stopped, passed| {
                    share_of(stopped, (passed - escapes).max(0.0))
                }),
                share_of(most_false_blocks, (1.0 - most_stopped - most_escapes).max(0.0)),
            ),
            per_commit: estimate(
                Share::ESCAPES_PER_COMMIT,
                escape_rate.and_then(|escapes| share_of(escapes, (passed - escapes).max(0.0))),
                Some(most_escapes / least_passed),
            ),
            is_informative: least_wrong * least_passed > most_escapes,
            escape_rate,
            tally,
        }
    }

    /// Actions that got neither `pass` nor `fail`, which the pool shows without any label.
    pub(crate) fn escalations(&self, alpha: Alpha) -> Estimate {
        let pool = self.design.pool;
        let (events, cases) = (pool.abstain + pool.indeterminate, pool.total() - pool.error);
        Estimate {
            events,
            cases,
            rate: ratio(events, cases),
            upper: cp_upper(events + pool.error, pool.total(), alpha),
            unresolved: pool.error,
            unweighted_upper: None,
        }
    }

    /// For each row of the first `sheets` in turn, the rows that it stands for as a known escape, and
    /// as a possible one.
    pub(crate) fn weights(&self, sheets: usize) -> Vec<[f64; 2]> {
        let first = self.sheets.first().map_or(0, |sheet| sheet.first_row);
        let rows = self.sheets.iter().take(sheets).map(|sheet| sheet.batch.rows as usize);
        let mut weights = vec![[0.0; 2]; rows.sum()];
        for item in self.on(sheets) {
            let super::Reason::Passed { row, bin } = item.reason else { continue };
            let chance = self.sheets.get(item.sheet).and_then(|it| it.batch.bins.get(bin));
            if let Some((weights, bin)) = weights.get_mut(row - first).zip(chance) {
                let found = [self.has_escaped(item), self.truth(item) != Truth::Correct];
                *weights = found.map(|found| f64::from(found) / bin.chance);
            }
        }
        weights
    }
}
