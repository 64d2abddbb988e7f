//! Numbers written `0,5`, as much of the world's spreadsheets do.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, StringViewArray};
use rayon::prelude::*;

use super::rows::{Grid, batch};
use crate::Fault;

/// Gives a decimal point to the numbers of each column that has decimal commas and no points.
///
/// `1,234` alone could be a thousand and more. Unless commas are `expected`, a column with only
/// such numbers is left as it is, and is refused if a number is needed from it.
pub(super) fn convert(grid: &mut Grid, expected: bool) -> Result<(), Fault> {
    let uses_commas = |at: usize| {
        let arrays = grid.batches.iter().filter_map(|batch| batch.column(at).as_string_view_opt());
        let mut seen = false;
        for cell in arrays.flatten().flatten().map(str::trim) {
            match split(cell) {
                Some((whole, fraction)) => seen |= expected || !could_be_thousands(whole, fraction),
                None if cell.contains('.') => return false,
                None => {}
            }
        }
        seen
    };
    let chosen: Vec<_> = (0..grid.columns.len()).into_par_iter().map(uses_commas).collect();
    for held in &mut grid.batches {
        let arrays = held.columns().iter().zip(&chosen);
        let convert =
            |(array, &chosen)| if chosen { with_points(array) } else { Arc::clone(array) };
        *held = batch(arrays.map(convert).collect())?;
    }
    Ok(())
}

fn with_points(array: &ArrayRef) -> ArrayRef {
    let convert = |cell: &str| match split(cell.trim()) {
        Some((whole, fraction)) => format!("{whole}.{fraction}"),
        None => cell.to_owned(),
    };
    let cells = array.as_string_view().iter().map(|cell| cell.map(convert));
    Arc::new(cells.collect::<StringViewArray>())
}

/// The parts of a number before and after its comma.
#[inline]
pub(super) fn split(cell: &str) -> Option<(&str, &str)> {
    // Most cells are ruled out by their first few bytes.
    let digits = cell.bytes().position(|byte| !byte.is_ascii_digit() && !b"+-".contains(&byte));
    let (whole, rest) = cell.split_at_checked(digits.filter(|at| *at > 0)?)?;
    let fraction = rest.strip_prefix(',')?;
    format!("{whole}.{}", fraction.trim_end()).parse::<f64>().is_ok().then_some((whole, fraction))
}

fn could_be_thousands(whole: &str, fraction: &str) -> bool {
    let digits = whole.trim_start_matches(['-', '+']);
    fraction.len() == 3 && digits.len() <= 3 && !digits.starts_with('0')
}
