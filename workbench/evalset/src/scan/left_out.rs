//! Refuses a filter that turns out to select rows by how they came out, whatever its column is called.

use std::collections::BTreeMap;

use laas_counts::{Answer, Cell, Scope, Tally, Truth};

use super::layout::{Layout, Role};
use crate::{ScanError, column};

/// With fewer kept rows, outcomes can line up with a filter by chance, and nothing can pass.
const FEWEST_KEPT: u64 = 100;
/// A random sample is this many standard errors out about 3 times in 100,000.
const MOST_ERRORS: f64 = 4.0;
/// The columns that are known not to follow from the outcomes.
const MADE_IN_ADVANCE: [&str; 2] = [Scope::SPLIT, column::VERIFIER_VERSION];
const OTHER_COLUMN: &str =
    "a choice of rows by their outcome can give any result; select by another column";

/// A row that every filter keeps, or that just one leaves out.
#[derive(Clone)]
pub(crate) struct Filtered {
    pub verifier: Option<String>,
    /// That filter's column.
    pub left_out_by: Option<String>,
    pub cell: Cell,
}

pub(crate) fn check<'a>(
    rows: impl Iterator<Item = (&'a Filtered, u64)>,
    layout: &Layout,
) -> Result<(), ScanError> {
    let mut tallies = BTreeMap::<_, Tally>::new();
    for (row, count) in rows {
        tallies
            .entry((&row.verifier, row.left_out_by.as_deref()))
            .or_default()
            .add(row.cell, count);
    }
    for (&(verifier, column), left) in &tallies {
        let together = tallies.iter().filter(|((other, its_column), _)| {
            *its_column == column && (layout.is_stack || *other == verifier)
        });
        let together: Vec<_> = together.map(|(_, left)| left).collect();
        let kept = tallies.get(&(verifier, None)).filter(|kept| kept.rows() >= FEWEST_KEPT);
        if let Some((column, kept)) = column.filter(|it| !MADE_IN_ADVANCE.contains(it)).zip(kept)
            && let Some((alike, fix)) = fault(kept, (left, &together), layout)
        {
            let (column, rows) = (column.to_owned(), left.rows());
            return Err(ScanError::SelectedByOutcome { column, rows, alike, fix });
        }
    }
    Ok(())
}

/// What the rows that were left out have in common, and what to do. `together` has the same for each
/// verifier that is judged as one with this.
fn fault(
    kept: &Tally,
    (left, together): (&Tally, &[&Tally]),
    layout: &Layout,
) -> Option<(String, &'static str)> {
    let all = |is: fn(Cell) -> bool| left.count(is) == left.rows();
    let parts = |is: fn(Cell) -> bool| all(is) && kept.count(is) == 0;
    let has_verdicts = layout.has(&Role::Verdict);
    if has_verdicts && all(|cell| cell.answer == Answer::Missing) {
        let fix = "a failed call could hide an escape; drop the filter or, if the verifier was never asked about them, add `--column error=`";
        return (!layout.has_no_failed_calls && left.count(Cell::could_escape) > 0)
            .then(|| ("all without a verdict".to_owned(), fix));
    }
    if all(|cell| cell.truth == Truth::Unknown) {
        let fix = "labelling more blocks than passes flatters the rate; label a random sample, use `laas audit`, or give the production shares with `--weights`";
        return favours_blocks(kept, left)
            .filter(|_| layout.demands.random_labels)
            .map(|shares| (shares, fix));
    }
    let alike = if parts(|cell| cell.truth == Truth::Wrong) {
        "all the wrong actions"
    } else if has_verdicts && parts(|cell| !cell.answer.blocks()) {
        "all those that were not blocked"
    } else if has_verdicts && (parts(is_not_right) || are_only_mistakes(together)) {
        "all ones that the verifier did not get right"
    } else {
        return None;
    };
    Some((alike.to_owned(), OTHER_COLUMN))
}

fn is_not_right(cell: Cell) -> bool {
    cell.could_escape() || cell.could_be_false_block()
}

/// Whether there is an escape among them, no catch, and a block for each correct action.
fn are_only_mistakes(members: &[&Tally]) -> bool {
    let each = |is: fn(Cell) -> bool| members.iter().map(move |rows| rows.count(is));
    let stopped = each(|cell| cell.truth == Truth::Correct && cell.answer != Answer::Pass).sum();
    each(Cell::escaped).all(|rows| rows > 0)
        && each(|cell| cell.truth == Truth::Wrong && cell.answer == Answer::Fail)
            .all(|rows| rows == 0)
        && each(|cell| cell.truth == Truth::Correct).all(|rows| rows <= stopped)
}

/// The shares that have a label, if that of the blocks is the higher beyond chance.
fn favours_blocks(kept: &Tally, left: &Tally) -> Option<String> {
    let [blocks, others] = [true, false].map(|blocks| {
        let [kept, left] =
            [kept, left].map(|rows| rows.count(|cell| cell.answer.blocks() == blocks) as f64);
        (kept / (kept + left), kept + left)
    });
    let pooled = kept.rows() as f64 / (blocks.1 + others.1);
    let error = (pooled * (1.0 - pooled) * (1.0 / blocks.1 + 1.0 / others.1)).sqrt();
    (blocks.0 - others.0 > MOST_ERRORS * error).then(|| {
        let [blocks, others] = [blocks.0, others.0].map(|share| 100.0 * share);
        format!("no random sample: {blocks:.1}% of the blocked actions have a label, and {others:.1}% of the others")
    })
}
