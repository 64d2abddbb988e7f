//! Notices ids and clusters that a program changed when it saved one file of a set.
//!
//! pandas and spreadsheets drop the zeros of `007`, round a long number, and write a date in their
//! own way. The canonical form cannot undo that, and one case would count as two.

use arrow_array::StringViewArray;
use foldhash::HashMap;
use laas_counts::canonical::{canonical, glance, is_time, unpadded};
use laas_evalset::{Place, Source, Usage};

use crate::ImportError;
use crate::cells::{batches, filled, find_column, for_each_batch, place, placed_pieces};

/// Spreadsheets round a number of this size when they save it as text.
const FIRST_ROUNDED: f64 = 1e11;
/// How many files of one type are looked at to see whether all have to be read.
const SAMPLED_FILES: usize = 16;

/// One column of one file.
pub(crate) type Column<'a> = (&'a dyn Source, usize);

/// Those of the sources that have the column. The scan refuses the others.
pub(crate) fn columns<'a>(
    sources: impl Iterator<Item = &'a dyn Source>,
    name: &str,
) -> Vec<Column<'a>> {
    sources.filter_map(|source| Some((source, find_column(source, name).ok()?))).collect()
}

/// Whether the check is worth a reading of every id. Files that are streamed and agree on the
/// column's type are judged by their first rows.
pub(crate) fn is_worth_checking(columns: &[Column]) -> bool {
    let kind = |(source, at): &Column| source.data_type(*at);
    let first_rows = |&(source, at): &Column| -> Option<StringViewArray> {
        let mut batches =
            batches(source, *placed_pieces(source).first()?, vec![(at, Usage::Value)]).ok()?;
        batches.next()?.ok()?.cells(at).ok()?.text().ok()
    };
    let is_odd = |id: &str| without_zeros(id).is_some() || is_rounded(id) || is_time(id);
    let mut sample = columns.iter().step_by(columns.len().div_ceil(SAMPLED_FILES).max(1));
    columns.array_windows().any(|[a, b]| kind(a) != kind(b))
        || columns.first().and_then(kind).is_some_and(|kind| kind.is_string())
            && sample.any(|column| {
                first_rows(column).is_some_and(|ids| ids.iter().flatten().any(is_odd))
            })
}

/// Checks a column that several files share. Clusters are compared without their zeros anyway.
pub(crate) fn check(columns: &[Column], zeros_matter: bool) -> Result<(), ImportError> {
    let located = |file: usize, row| -> Option<Place> { Some(place(columns.get(file)?.0, row)) };
    let refuse = |how, (a, a_file, a_row): Sighting, (b, b_file, b_row): Sighting| {
        let places = located(a_file, a_row).zip(located(b_file, b_row));
        places.map_or(Ok(()), |places| {
            Err(ImportError::ResavedIds { ids: [a, b], how, places: Box::new(places) })
        })
    };
    let (mut padded, mut rounded) = (HashMap::default(), None);
    // For each file, its first id and its first that is a time.
    let mut firsts = vec![(None, None); columns.len()];
    each_id(columns, |file, row, id| {
        let sighting = || (id.to_owned(), file, row);
        if let Some(short) = without_zeros(&canonical(id)).filter(|_| zeros_matter) {
            padded.entry(short).or_insert_with(sighting);
        }
        rounded = rounded.take().or_else(|| is_rounded(id).then(sighting));
        if let Some((first, time)) = firsts.get_mut(file) {
            first.get_or_insert_with(sighting);
            *time = time.take().or_else(|| is_time(id).then(sighting));
        }
        Ok(())
    })?;
    let elsewhere =
        |file| firsts.iter().filter_map(|(first, _)| first.clone()).find(|first| first.1 != file);
    if let Some((rounded, other)) = rounded.and_then(|id| Some((id.clone(), elsewhere(id.1)?))) {
        return refuse("cannot be compared, since the first may be rounded", rounded, other);
    }
    let time = firsts.iter().find_map(|(_, time)| time.clone());
    let other =
        firsts.iter().filter(|(_, time)| time.is_none()).find_map(|(first, _)| first.clone());
    if let Some((time, other)) = time.zip(other) {
        return refuse(
            "cannot be compared, since only the first is known to be a time",
            time,
            other,
        );
    }
    if padded.is_empty() {
        return Ok(());
    }
    // One file can have both `007` and `7`.
    each_id(columns, |file, row, id| {
        let spelled = canonical(id);
        match padded.get(without_zeros(&spelled).as_deref().unwrap_or(&spelled)) {
            Some(first) if first.1 != file && canonical(&first.0) != spelled => {
                refuse("differ only in leading zeros", first.clone(), (id.to_owned(), file, row))
            }
            _ => Ok(()),
        }
    })
}

/// An id, the position of its file, and its row.
type Sighting = (String, usize, u64);

/// Nothing if it has no such zeros. A converted file holds an id's parts with slashes between them.
fn without_zeros(id: &str) -> Option<String> {
    let is_padded = id.split('/').any(|part| glance(part.as_bytes()).is_padded);
    is_padded.then(|| id.split('/').map(unpadded).collect::<Vec<_>>().join("/"))
}

fn is_rounded(id: &str) -> bool {
    id.contains(['.', '+'])
        && id.contains(['e', 'E'])
        && id.parse().is_ok_and(|n: f64| n.abs() >= FIRST_ROUNDED)
}

fn each_id(
    columns: &[Column],
    mut visit: impl FnMut(usize, u64, &str) -> Result<(), ImportError>,
) -> Result<(), ImportError> {
    for (file, &(source, at)) in columns.iter().enumerate() {
        for_each_batch(source, &[at], |batch| {
            let ids = batch.cells(at)?.text()?;
            let mut given =
                ids.iter().zip(batch.start..).filter_map(|(id, row)| Some((filled(id)?, row)));
            given.try_for_each(|(id, row)| visit(file, row, id))
        })?;
    }
    Ok(())
}
