//! Refuses a set that lacks rows of which its own files tell.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use arrow_array::BooleanArray;
use itertools::Itertools;
use laas_counts::Answer;
use laas_counts::canonical::canonical;
use laas_evalset::{ScanError, Source, column, is_among, normalize_name, stored, words};

use crate::apply::pattern::matches_any;
use crate::cells::{filled, for_each_batch, has_column, row_count};
use crate::derived::{Derived, Recipe};
use crate::read::header::is_label;
use crate::read::{Opened, Stated};
use crate::{Fault, ImportError, Mapping, Words};

/// A second table has an id, a label and a verdict. A remark has a cell or two.
pub(crate) const TABLE_CELLS: usize = 3;
/// The words before the number of a part of one set.
const PARTS: &str = "part shard chunk batch page rank worker";
/// From here on, numbers that lie far apart are offsets or dates.
const SPARSE_PARTS: u64 = 50;
/// The column that marks the rows of the cases that a file lists as failed calls.
pub(crate) const LISTED: &str = "listed_as_error";

/// `id` is the column of the cases' ids.
pub(crate) fn check(files: &[Opened], id: &str, mapping: &Mapping) -> Result<(), ImportError> {
    if let Some((file, number)) = missing_part(files).filter(|_| !mapping.is_recorded) {
        return Err(Fault::MissingPart(number).in_file(file));
    }
    let (mut ids, mut judges) = (None, BTreeMap::new());
    for file @ Opened { source, stated, .. } in files.iter().filter(|_| !mapping.is_recorded) {
        let refuse = |fault| Err(ImportError::File { file: source.name().to_owned(), fault });
        let is_waived = mapping.columns.get("status").is_some_and(Words::is_empty);
        if let Some(status) = stated.status.as_ref().filter(|_| !is_waived) {
            return refuse(Fault::Incomplete(format!(
                "its status is `{status}` (if that is no run's, add `--column status=`)"
            )));
        }
        if let Some(lack) =
            lacking_pages(source.as_ref(), stated, &one_export(file, files, mapping))
        {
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
        if let Some(name) = label_in_header(source.as_ref(), mapping) {
            return refuse(Fault::LabelInHeader(name.clone()));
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

/// What the files say of how many calls failed: the count, a file and its key.
pub(crate) fn stated_failures(files: &[Opened]) -> Option<(u64, String, String)> {
    let stating = files.iter().filter_map(|it| Some((it, it.stated.failures.as_ref()?)));
    // The pages of one export each repeat its totals.
    let is_page = |it: &Opened| it.stated.rows.is_some_and(|all| all > row_count(&*it.source));
    stating.fold(None, |before, (file, (count, key))| {
        let before = before.map_or(0, |(count, ..)| count);
        let count = if is_page(file) { before.max(*count) } else { before.saturating_add(*count) };
        Some((count, file.source.name().to_owned(), key.clone()))
    })
}

/// Each of those calls needs a row without a verdict, among the mapped `sources`.
pub(crate) fn check_failures_are_shown(
    sources: &[Box<dyn Source>],
    (stated, file, key): (u64, String, String),
) -> Result<(), ImportError> {
    let (mut shown, mut has_outputs) = (0, false);
    for source in sources.iter().map(AsRef::as_ref) {
        let output = source.position(column::VERDICT).or(source.position(column::SCORE));
        let Some(at) = output else { continue };
        has_outputs = true;
        for_each_batch::<ScanError>(source, &[at], |batch| {
            let is_none = |cell: &Option<&str>| {
                filled(*cell).is_none_or(|it| Answer::from_label(it) == Some(Answer::Missing))
            };
            shown += batch.cells(at)?.text()?.iter().filter(is_none).count() as u64;
            Ok(())
        })?;
    }
    match stated.saturating_sub(shown) as usize {
        count @ 1.. if has_outputs => Err(Fault::LostCalls { list: key, count }.in_file(file)),
        _ => Ok(()),
    }
}

/// The first file that is lacking from a numbered run such as `part-0`, `part-1` and `part-3`. Seeds
/// and years are sparser, and Spark writes no empty part but marks the folder as whole.
fn missing_part(files: &[Opened]) -> Option<(String, u64)> {
    let is_part = |before: &str| {
        let own = before.rsplit(std::path::is_separator).next().unwrap_or_default();
        words(&own.to_lowercase()).last().is_some_and(|word| is_among(word, PARTS))
    };
    let mut runs = BTreeMap::<_, (BTreeSet<u64>, &str)>::new();
    for name in files.iter().map(|file| file.source.name()) {
        for (before, number, after) in numbers_in(name) {
            // After a part's number there may be another, or another ending.
            // Not every month has each day.
            let is_month = after.starts_with(['-', '_'])
                && before
                    .strip_suffix(['-', '_'])
                    .and_then(|it| it.get(it.len().checked_sub(4)?..))
                    .is_some_and(|year| year.starts_with("20") && year.parse::<u16>().is_ok());
            let is_of_file = !after.contains(std::path::is_separator) && !is_month;
            let ends = [
                (is_of_file || is_part(before)).then_some(Some(after)),
                is_part(before).then_some(None),
            ];
            for end in ends.into_iter().flatten() {
                runs.entry((before, end)).or_insert((BTreeSet::new(), name)).0.insert(number);
            }
        }
    }
    runs.into_iter().find_map(|((before, after), (numbers, name))| {
        let is_part = is_part(before);
        let (held, first, last) = (numbers.len() as u64, *numbers.first()?, *numbers.last()?);
        let is_run = held > 2 || held == 2 && (is_part || first == 0);
        let first = if is_part { 1 } else { first };
        let is_run = is_run
            && (last.saturating_sub(first) <= 2 * held
                || is_part && numbers.contains(&0) && last < SPARSE_PARTS);
        let gap = (first..last).find(|number| !numbers.contains(number)).filter(|_| is_run)?;
        // A file that is there, and was not named, is the user's choice.
        let folder = Path::new(&format!("{before}0")).with_file_name("");
        let entries = || folder.join(".").read_dir().into_iter().flatten().flatten();
        let within = Path::new(name).strip_prefix(&folder).ok()?.iter().skip(1);
        let within = std::path::PathBuf::from_iter(within);
        let is_beside = entries().any(|entry| {
            let other = folder.join(entry.file_name());
            let other = if within.as_os_str().is_empty() { other } else { other.join(&within) };
            let is_it = |it: (&str, u64, &str)| {
                (it.0, it.1) == (before, gap) && after.is_none_or(|end| end == it.2)
            };
            numbers_in(&other.to_string_lossy()).any(is_it) && other.exists()
        });
        let is_marked = Path::new(name).ancestors().any(|it| it.join("_SUCCESS").exists())
            || name.contains('=')
            || entries().any(|it| it.file_name().to_string_lossy().starts_with("_committed_"));
        (!is_beside && !is_marked).then(|| (name.to_owned(), gap))
    })
}

/// Each number in a path, with the rest on either side.
fn numbers_in(path: &str) -> impl Iterator<Item = (&str, u64, &str)> {
    let is_digit = |c: char| c.is_ascii_digit();
    (0..path.len()).filter_map(move |at| {
        let (before, rest) = path.split_at_checked(at).filter(|it| !it.0.ends_with(is_digit))?;
        let after = rest.trim_start_matches(is_digit);
        Some((before, rest.strip_suffix(after)?.parse().ok()?, after))
    })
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

/// The files that may be pages of the same export as this one. Those of different verifiers, actors or
/// epochs are, only if their places in it say so.
fn one_export<'a>(file: &Opened, files: &'a [Opened], mapping: &Mapping) -> Vec<&'a Opened> {
    let owner = |it: &Opened| {
        let names = [column::VERIFIER_ID, column::ACTOR_ID, column::EPOCH];
        let only = |name| {
            let cells =
                stored::text(&it.source.first_values(it.source.position(&normalize_name(name))?)?)
                    .ok()?;
            cells.iter().all_equal_value().ok().flatten().map(str::to_owned)
        };
        Vec::from_iter(names.into_iter().flat_map(|name| mapping.sources_of(name)).map(only))
    };
    let place = |it: &Opened| (it.stated.page, it.stated.offset);
    let Stated { rows, pages, page, goes_on, .. } = &file.stated;
    if rows.or(*pages).or(*page).is_none() && goes_on.is_none()
        || files.iter().map(place).all_unique()
    {
        return files.iter().collect();
    }
    let own = owner(file);
    let may_be_its = |it: &&Opened| {
        own.iter().zip(owner(it)).all(|(own, its)| own.is_none() || its.is_none() || *own == its)
    };
    files.iter().filter(may_be_its).collect()
}

/// The files that state one total, and each hold less, are taken for the pages of one export.
fn lacking_pages(source: &dyn Source, stated: &Stated, files: &[&Opened]) -> Option<String> {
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
    if let Some(offset) = stated.offset.filter(|offset| *offset > 0) {
        let earlier = files.iter().filter(|it| it.stated.offset < stated.offset);
        let held: u64 = earlier.map(|it| row_count(it.source.as_ref())).sum();
        if held < offset {
            return Some(format!("it starts after {offset} rows, and the set has {held} of them"));
        }
    }
    let starts = |it: &&Opened| it.stated.goes_back.is_none();
    if let Some(key) = stated.goes_back.as_ref().filter(|_| !files.iter().any(starts)) {
        return Some(format!("`{key}` tells of an earlier page"));
    }
    let ends =
        |it: &&Opened| it.format == "JSON" && (it.stated.is_last || it.stated.goes_on.is_none());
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

/// A second table with no header can start in the first one's header. Its label and its verdict are
/// then the names of two unused columns, with more of their kind below.
fn label_in_header<'a>(source: &'a dyn Source, mapping: &Mapping) -> Option<&'a String> {
    let mapped: Words =
        mapping.label_patterns().filter(|it| !it.starts_with(['<', '>', '*'])).collect();
    let is_own = |cell: &str| is_label(cell) && Answer::from_label(cell) != Some(Answer::Missing);
    let is_mapped = |cell: &str| matches_any(&mapped, cell);
    let holds_labels = |(at, name): &(usize, &String)| {
        let is_unused =
            || mapping.mentioned_columns().all(|used| normalize_name(used) != normalize_name(name));
        let all_are = |is: &dyn Fn(&str) -> bool| {
            let cells = || stored::text(&source.first_values(*at)?).ok();
            is(name) && cells().is_some_and(|it| it.iter().filter_map(filled).all(is))
        };
        (all_are(&is_own) || all_are(&is_mapped)) && is_unused()
    };
    source.columns().iter().enumerate().filter(holds_labels).nth(1).map(|(_, name)| name)
}
