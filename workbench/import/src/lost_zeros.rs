//! Notices ids that lost their leading zeros in one file of a set.
//!
//! `007` and `7` are different ids, and one file can have both. But pandas and spreadsheets read
//! `007` as a number and save it as `7`, so in two files they are one case that would count twice.

use foldhash::HashMap;
use laas_counts::canonical::{canonical, glance, unpadded};
use laas_evalset::Source;

use crate::ImportError;
use crate::cells::{find_column, for_each_batch, place};

/// Checks one of the columns that make an id.
pub(crate) fn check(sources: &[Box<dyn Source>], column: &str) -> Result<(), ImportError> {
    let mut padded = HashMap::default();
    each_id(sources, column, |file, row, id| {
        if glance(id.as_bytes()).is_padded {
            padded.entry(unpadded(id).to_owned()).or_insert((id.to_owned(), file, row));
        }
        Ok(())
    })?;
    if padded.is_empty() {
        return Ok(());
    }
    each_id(sources, column, |file, row, id| match padded.get(unpadded(id)) {
        Some((first, first_file, first_row)) if first != id && *first_file != file => {
            let places = [(*first_file, *first_row), (file, row)];
            let mut places = places
                .into_iter()
                .filter_map(|(file, row)| Some(place(sources.get(file)?.as_ref(), row)));
            let ids = [first.clone(), id.to_owned()];
            places.next().zip(places.next()).map_or(Ok(()), |places| {
                Err(ImportError::LostZeros { ids, places: Box::new(places) })
            })
        }
        _ => Ok(()),
    })
}

/// A file that lacks the column is left for the scan to refuse.
fn each_id(
    sources: &[Box<dyn Source>],
    column: &str,
    mut visit: impl FnMut(usize, u64, &str) -> Result<(), ImportError>,
) -> Result<(), ImportError> {
    for (file, source) in sources.iter().enumerate() {
        let Ok(at) = find_column(source.as_ref(), column) else { continue };
        for_each_batch(source.as_ref(), &[at], |batch| {
            let ids = batch.cells(at)?.text()?;
            ids.iter()
                .zip(batch.start..)
                .try_for_each(|(id, row)| visit(file, row, &canonical(id.unwrap_or_default())))
        })?;
    }
    Ok(())
}
