//! Reads again the ids of the few rows that a message or a list names.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::decoder::explain;
use super::identifiers::{Spelling, shown};
use super::values::Keys;
use crate::dataset::PlacedPiece;
use crate::source::{Convert, PageColumn};
use crate::{Dataset, ScanError, Usage, column};

/// Keeps values as text, end to end.
#[derive(Default)]
struct Texts(Vec<u8>);

impl Convert for Texts {
    type Out = (usize, usize);
    const MISSING: Self::Out = (0, 0);

    fn text(&mut self, text: &[u8], _: impl FnOnce() -> u128) -> Self::Out {
        self.0.extend_from_slice(text);
        (self.0.len() - text.len(), self.0.len())
    }

    fn whole(&mut self, number: i64) -> Self::Out {
        self.text(itoa::Buffer::new().format(number).as_bytes(), || 0)
    }
}

/// The `action_id` of each of these rows.
pub(crate) fn ids_of(dataset: &Dataset, rows: &[u32]) -> Result<BTreeMap<u32, String>, ScanError> {
    if rows.is_empty() {
        return Ok(BTreeMap::new());
    }
    let rows = rows.iter().copied().sorted_unstable().dedup().collect_vec();
    let within = |first: u32, count: usize| {
        let before = |limit: usize| rows.partition_point(|&row| (row as usize) < limit);
        rows.get(before(first as usize)..before(first as usize + count)).unwrap_or_default()
    };
    let read = |found: &mut Vec<(u32, String)>, PlacedPiece { source, piece, mut first_row }| {
        let (wanted, source) = (within(first_row, piece.rows), dataset.source(source));
        let at = source.position(column::ACTION_ID);
        let Some((at, &last)) = at.zip(wanted.last()) else { return Ok(()) };

        if let Some(pages) = source.pages(piece, &[at])?.pop().flatten() {
            let (mut ids, mut texts, mut id) =
                (PageColumn::new(pages), Texts::default(), Vec::new());
            for &row in wanted {
                ids.skip((row - first_row) as usize);
                ids.read(&mut texts, 1, &mut id)?;
                let text = id.first().and_then(|&(start, end)| texts.0.get(start..end));
                found.push((row, shown(text.unwrap_or_default())));
                first_row = row + 1;
            }
            return Ok(());
        }
        let mut batches = source.read(piece, &[(at, Usage::Value)])?;
        while first_row <= last
            && let Some(array) = batches.next().transpose()?.and_then(|mut arrays| arrays.pop())
        {
            let ids = Keys::identifiers(&array, Spelling::Canonical);
            let ids = ids.map_err(|fault| explain(dataset, first_row, column::ACTION_ID, fault))?;
            for &row in within(first_row, array.len()) {
                found.push((row, ids.get((row - first_row) as usize)));
            }
            first_row += array.len() as u32;
        }
        Ok(())
    };
    Ok(dataset.visit(|| Ok(Vec::new()), read, || false)?.0.into_iter().flatten().collect())
}
