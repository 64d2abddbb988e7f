//! The row of totals that people put under a table.

use arrow_array::Array;
use arrow_array::cast::AsArray;

use super::header::is_label;
use super::rows::Grid;
use crate::Fault;
use crate::cells::filled;

const CAPTIONS: [&str; 8] =
    ["total", "totals", "grand total", "subtotal", "sum", "average", "mean", "count"];
pub(super) const LAST_ROWS: usize = 5;

/// Refuses a row near the end that has such a caption, a gap and no label. It would otherwise
/// count as one more case.
pub(super) fn check(grid: &Grid) -> Result<(), Fault> {
    let rows: usize = grid.batches.iter().map(|batch| batch.num_rows()).sum();
    let batches = grid.batches.iter().rev();
    let from_end = batches.flat_map(|batch| (0..batch.num_rows()).rev().map(move |at| (batch, at)));
    for ((batch, at), position) in from_end.zip((0..rows as u64).rev()).take(LAST_ROWS) {
        let arrays = batch.columns().iter().filter_map(|array| array.as_string_view_opt());
        let cells: Vec<_> =
            arrays.filter_map(|a| filled(a.is_valid(at).then(|| a.value(at)))).collect();
        if let Some(first) = cells.first()
            && is_caption(first)
            && cells.len() < grid.columns.len()
            && !cells.iter().any(|cell| is_label(cell))
        {
            return Err(Fault::Footer {
                row: grid.numbers.get(position),
                text: (*first).to_owned(),
            });
        }
    }
    Ok(())
}

pub(super) fn is_caption(cell: &str) -> bool {
    CAPTIONS.contains(&cell.trim_end_matches(':').to_lowercase().as_str())
}
