//! Notices ids and clusters that a program changed when it saved one file of a set.
//!
//! pandas and spreadsheets drop the zeros of `007`, cut a long number short, garble accents and
//! write a date in their own way. The canonical form cannot undo that, and one case would count as two.

use foldhash::{HashMap, HashSet};
use laas_counts::canonical::{canonical, glance, is_time, is_uuid, resaved_forms};
use laas_evalset::{Place, Source, stored};

use crate::ImportError;
use crate::cells::{filled, find_column, for_each_batch};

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
    let first_rows = |(source, at): &Column| stored::text(&source.first_values(*at)?).ok();
    let is_odd = |id: &str| is_time(id) || !is_uuid(id.as_bytes()) && !resaved_forms(id).is_empty();
    let mut sample = columns.iter().step_by(columns.len().div_ceil(SAMPLED_FILES).max(1));
    columns.array_windows().any(|[a, b]| kind(a) != kind(b))
        || columns.first().and_then(kind).is_some_and(|kind| kind.is_string())
            && sample.any(|column| {
                first_rows(column).is_some_and(|ids| ids.iter().flatten().any(is_odd))
            })
}

/// Checks a column that several files share. Whole clusters are compared without their zeros anyway.
pub(crate) fn check(columns: &[Column], zeros_matter: bool) -> Result<(), ImportError> {
    let located =
        |(_, file, row): &Sighting| -> Option<Place> { Some(columns.get(*file)?.0.place(*row)) };
    let refuse = |how, a: Sighting, b: Sighting| {
        let places = located(&a).zip(located(&b)).map(Box::new);
        places
            .map_or(Ok(()), |places| Err(ImportError::ResavedIds { ids: [a.0, b.0], how, places }))
    };
    // For each form that an id could have taken, that id. For each file, its first id and first time.
    let (mut originals, mut firsts) = (HashMap::default(), vec![(None, None); columns.len()]);
    each_id(columns, |file, row, id| {
        let sighting = || (id.to_owned(), file, row);
        for form in resaved_forms(id)
            .into_iter()
            .filter(|_| zeros_matter || !glance(id.as_bytes()).is_padded)
        {
            originals.entry(form).or_insert_with(sighting);
        }
        if let Some((first, time)) = firsts.get_mut(file) {
            first.get_or_insert_with(sighting);
            *time = time.take().or_else(|| is_time(id).then(sighting));
        }
    })?;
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
    if originals.is_empty() {
        return Ok(());
    }

    // A file that has both `007` and `7` keeps them apart on purpose.
    let mut suspects = Vec::new();
    each_id(columns, |file, row, id| {
        let original = originals.get(id).filter(|original| original.1 != file);
        suspects.extend(original.map(|original| (original, (id.to_owned(), file, row))));
    })?;
    let mut lacking: HashSet<_> =
        suspects.iter().map(|(original, (_, file, _))| (original.0.clone(), *file)).collect();
    if !lacking.is_empty() {
        each_id(columns, |file, _, id| _ = lacking.remove(&(id.to_owned(), file)))?;
    }
    let changed = suspects
        .into_iter()
        .find(|(original, (_, file, _))| lacking.contains(&(original.0.clone(), *file)));
    changed.map_or(Ok(()), |(original, changed)| {
        refuse("may be one value, saved in two ways", original.clone(), changed)
    })
}

/// A canonical id, the position of its file, and its row.
type Sighting = (String, usize, u64);

fn each_id(columns: &[Column], mut visit: impl FnMut(usize, u64, &str)) -> Result<(), ImportError> {
    for (file, &(source, at)) in columns.iter().enumerate() {
        for_each_batch::<ImportError>(source, &[at], |batch| {
            let ids = batch.cells(at)?.text()?;
            let given =
                ids.iter().zip(batch.start..).filter_map(|(id, row)| Some((filled(id)?, row)));
            given.for_each(|(id, row)| visit(file, row, &canonical(id)));
            Ok(())
        })?;
    }
    Ok(())
}
