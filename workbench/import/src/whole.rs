//! Refuses a set that lacks rows of which its own files tell.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_array::BooleanArray;
use laas_counts::canonical::canonical;
use laas_evalset::{ScanError, Source, column, normalize_name};

use crate::cells::{filled, for_each_batch, has_column, row_count};
use crate::derived::{Derived, Recipe};
use crate::read::{Opened, Stated};
use crate::{Fault, ImportError, Mapping};

/// A second table has an id, a label and a verdict. A remark has a cell or two.
const TABLE_CELLS: usize = 3;
/// The column that marks the rows of the cases that a file lists as failed calls.
pub(crate) const LISTED: &str = "listed_as_error";

/// `id` is the column of the cases' ids.
pub(crate) fn check(files: &[Opened], id: &str, mapping: &Mapping) -> Result<(), ImportError> {
    let (mut ids, mut judges) = (None, BTreeMap::new());
    for Opened { source, stated, .. } in files.iter().filter(|_| !mapping.is_recorded) {
        let refuse = |fault| Err(ImportError::File { file: source.name().to_owned(), fault });
        if let Some(status) = &stated.status {
            return refuse(Fault::Incomplete(format!("its status is `{status}`")));
        }
        if let Some(lack) = lacking_pages(source.as_ref(), stated, files) {
            return refuse(Fault::PartOfMore(lack));
        }
        for (key, value) in &stated.judge {
            let other = *judges.entry(key).or_insert(value);
            let is_pooled = !has_column(source.as_ref(), key)
                && !mapping.sources_of(column::VERIFIER_VERSION).is_empty();
            if other != value && is_pooled {
                let [key, value, other] = [key, value, other].map(String::clone);
                return refuse(Fault::AnotherJudge { key, value, other });
            }
        }
        if let Some(row) = row_beside_table(source.as_ref(), mapping)? {
            return refuse(Fault::TableBeside { row });
        }
        for (list, lost) in
            stated.lost.iter().filter(|_| !mapping.sources_of(column::ERROR).is_empty())
        {
            let ids = match &ids {
                Some(ids) => ids,
                None => ids.insert(all_ids(files, id)?),
            };
            let is_held =
                |id: &&Option<String>| id.as_ref().is_some_and(|id| ids.contains(&*canonical(id)));
            if let count @ 1.. = lost.len() - lost.iter().filter(is_held).count() {
                return refuse(Fault::LostCalls { list: list.clone(), count });
            }
        }
    }
    Ok(())
}

/// Adds the column [`LISTED`] to files of which any lists failed calls.
pub(crate) fn with_listed_failures(files: Vec<Opened>, id: &str) -> Vec<Opened> {
    let lists = files.iter().flat_map(|file| &file.stated.lost);
    let lost = lists.flat_map(|(_, ids)| ids).flatten().map(|id| canonical(id).into_owned());
    let lost = Arc::new(BTreeSet::from_iter(lost));
    let mark = |file: Opened| {
        let Some(at) = file.source.position(id).filter(|_| !lost.is_empty()) else { return file };
        let lost = Arc::clone(&lost);
        let recipe = Recipe::new(vec![at], move |batch| {
            let is_listed = |id: Option<&str>| id.map(|id| lost.contains(&*canonical(id)));
            Ok(Arc::new(BooleanArray::from_iter(batch.cells(at)?.text()?.iter().map(is_listed))))
        });
        let source = Derived::adding(file.source, [(LISTED.to_owned(), recipe)].into_iter());
        Opened { source: Box::new(source), ..file }
    };
    files.into_iter().map(mark).collect()
}

/// The files that state one total, and each hold less, are taken for the pages of one export.
fn lacking_pages(source: &dyn Source, stated: &Stated, files: &[Opened]) -> Option<String> {
    if let Some(total) = stated.rows.filter(|total| *total > row_count(source)) {
        let pages = files.iter().filter(|it| it.stated.rows == stated.rows);
        let held: u64 =
            pages.map(|it| row_count(it.source.as_ref())).filter(|rows| *rows < total).sum();
        return (held == 0 || !held.is_multiple_of(total))
            .then(|| format!("it tells of {total} rows, and the set has {held} of them"));
    }
    let held = files.iter().filter(|it| it.stated.pages == stated.pages).count();
    if let Some(pages) = stated.pages.filter(|pages| *pages > held as u64) {
        return Some(format!("it tells of {pages} pages, and the set has {held} of them"));
    }
    let follows_one = |page: &u64| files.iter().any(|it| it.stated.page == Some(page - 1));
    if let Some(page) = stated.page.filter(|page| *page > 1 && !follows_one(page)) {
        return Some(format!("it is page {page}, and the set lacks the one before"));
    }
    let ends =
        |it: &Opened| it.format == "JSON" && (it.stated.is_last || it.stated.goes_on.is_none());
    let goes_on = stated.goes_on.as_ref().filter(|_| !files.iter().any(ends));
    goes_on.map(|key| format!("`{key}` tells of a further page"))
}

fn all_ids(files: &[Opened], id: &str) -> Result<BTreeSet<String>, ScanError> {
    let mut ids = BTreeSet::new();
    for source in files.iter().map(|file| file.source.as_ref()) {
        let Some(at) = source.position(id) else { continue };
        for_each_batch::<ScanError>(source, &[at], |batch| {
            ids.extend(
                batch.cells(at)?.text()?.iter().flatten().map(|id| canonical(id).into_owned()),
            );
            Ok(())
        })?;
    }
    Ok(ids)
}

/// The first row that has a table's worth of cells under no name, to the right of the named ones.
fn row_beside_table(source: &dyn Source, mapping: &Mapping) -> Result<Option<u64>, ScanError> {
    // pandas calls such a column `Unnamed: 4`.
    let is_unnamed = |(at, name): &(usize, &String)| {
        (**name == format!("column_{}", at + 1) || **name == format!("Unnamed: {at}"))
            && mapping.mentioned_columns().all(|used| normalize_name(used) != normalize_name(name))
    };
    let is_headless = source.columns().iter().all(|name| name.starts_with("column_"));
    let after_names = source.columns().iter().enumerate().skip_while(is_unnamed);
    let unnamed: Vec<_> = after_names.filter(is_unnamed).map(|(at, _)| at).collect();
    let mut first = None;
    if unnamed.len() >= TABLE_CELLS && !is_headless {
        for_each_batch::<ScanError>(source, &unnamed, |batch| {
            let mut cells = vec![0; batch.rows];
            for &at in &unnamed {
                let text = batch.cells(at)?.text()?;
                cells
                    .iter_mut()
                    .zip(&text)
                    .for_each(|(n, cell)| *n += usize::from(filled(cell).is_some()));
            }
            let row = cells.iter().position(|cells| *cells >= TABLE_CELLS);
            first = first.or(row.map(|row| source.row_number(batch.start + row as u64)));
            Ok(())
        })?;
    }
    Ok(first)
}
