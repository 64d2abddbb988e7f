//! The layouts of a JSON table other than a list of objects: those of pandas' `to_json`, and an
//! object of lists. Each row's label in the frame, or else its position, is the column `index`.

use std::borrow::Cow;

use laas_evalset::normalize_name;
use serde_json::value::RawValue;

use super::Hints;
use super::json_path::{Entries, entries, items};
use super::json_row::{cell, put_value};
use super::rows::Rows;
use crate::Fault;

const INDEX: &str = "index";

/// Nothing if `json` has none of these layouts.
pub(super) fn read(json: &str, hints: &Hints) -> Option<Result<Rows, Fault>> {
    let empty = || Rows::one_of(1, &hints.whole);
    let Some(outer) = entries(json) else {
        // `orient="values"`
        let rows = lists(items(json)?)?;
        let names: Vec<_> =
            (1..=rows.first()?.len()).map(|n| format!("column_{n}").into()).collect();
        return Some(by_row(empty(), &names, &rows, &[]));
    };
    split(empty(), &outer)
        .or_else(|| object_of_lists(empty(), &outer))
        .or_else(|| object_of_objects(empty(), &outer, hints))
}

fn lists<'a>(values: impl IntoIterator<Item = &'a RawValue>) -> Option<Vec<Vec<&'a RawValue>>> {
    values.into_iter().map(|value| items(value.get())).collect()
}

/// `orient="split"`
fn split(empty: Rows, outer: &Entries) -> Option<Result<Rows, Fault>> {
    let list = |key: &str| items(outer.iter().find(|(held, _)| held == key)?.1.get());
    let texts = |key: &str| -> Option<Vec<_>> {
        list(key)?.into_iter().map(|value| cell(value.get()).ok().flatten()).collect()
    };
    let labels = texts(INDEX);
    (outer.len() == 2 + usize::from(labels.is_some())).then_some(())?;
    let (names, rows) = (texts("columns")?, lists(list("data")?)?);
    Some(match labels {
        Some(labels) if labels.len() != rows.len() => Err(uneven(INDEX, "data")),
        labels => by_row(empty, &names, &rows, &labels.unwrap_or_default()),
    })
}

fn object_of_lists(empty: Rows, outer: &Entries) -> Option<Result<Rows, Fault>> {
    let columns = lists(outer.iter().map(|(_, value)| *value))?;
    // Lists of objects alone are tables, one of which has to be named.
    let holds_values =
        |list: &Vec<&RawValue>| list.first().is_some_and(|v| !v.get().starts_with('{'));
    (columns.len() > 1 && columns.iter().any(holds_values)).then_some(())?;
    Some(by_column(empty, outer, &columns))
}

/// `orient="columns"` and `orient="index"`, which differ only in which keys are the columns' names.
fn object_of_objects(empty: Rows, outer: &Entries, hints: &Hints) -> Option<Result<Rows, Fault>> {
    let inner: Vec<_> =
        outer.iter().map(|(_, value)| entries(value.get())).collect::<Option<_>>()?;
    let (first, others) = inner.split_first().filter(|(_, others)| !others.is_empty())?;
    let keys = |entries: &Entries<'_>| -> Vec<Cow<'static, str>> {
        entries.iter().map(|(key, _)| key.to_string().into()).collect()
    };
    let like_names = |entries: &Entries| {
        let known = entries.iter().filter(|(key, _)| hints.knows(key)).count();
        let has_words = entries.iter().any(|(key, _)| key.parse::<f64>().is_err());
        (known, has_words, std::cmp::Reverse(entries.len()))
    };
    let is_by_column = like_names(outer) >= like_names(first)
        && (like_names(outer).0 > 1 || others.iter().all(|other| keys(other) == keys(first)));
    if is_by_column {
        let (mut rows, mut positions) = (Vec::<(_, Vec<_>)>::new(), foldhash::HashMap::default());
        for ((name, _), cells) in outer.iter().zip(&inner) {
            // Labels can repeat, so a column's second `0` is of the second row with that label.
            let mut met = foldhash::HashMap::<_, usize>::default();
            for (label, value) in cells {
                let copy = *met.entry(label).and_modify(|copy| *copy += 1).or_default();
                let at = *positions.entry((label, copy)).or_insert(rows.len());
                rows.extend((at == rows.len()).then(|| (label.clone(), Vec::new())));
                rows.get_mut(at)?.1.push((name.as_ref(), *value));
            }
        }
        return Some(table(empty, rows.into_iter()));
    }
    let (shared, _) = first.first()?;
    others.iter().all(|other| other.iter().any(|(key, _)| key == shared)).then_some(())?;
    let rows = outer.iter().zip(&inner).map(|((label, _), fields)| {
        (label.clone(), fields.iter().map(|(name, value)| (name.as_ref(), *value)).collect())
    });
    Some(table(empty, rows))
}

fn by_row(
    empty: Rows,
    names: &[Cow<str>],
    rows: &[Vec<&RawValue>],
    labels: &[Cow<str>],
) -> Result<Rows, Fault> {
    if let Some((row, at)) = rows.iter().zip(1..).find(|(row, _)| row.len() != names.len()) {
        return Err(Fault::Ragged { row: at, found: row.len(), expected: names.len() });
    }
    let fields = |row: &'_ Vec<_>| names.iter().map(Cow::as_ref).zip(row.iter().copied()).collect();
    table(empty, rows.iter().enumerate().map(|(at, row)| (label(labels, at), fields(row))))
}

fn by_column(empty: Rows, outer: &Entries, columns: &[Vec<&RawValue>]) -> Result<Rows, Fault> {
    let named = || outer.iter().map(|(name, _)| name.as_ref()).zip(columns);
    let (first, length) = named().next().map_or(("", 0), |(name, cells)| (name, cells.len()));
    if let Some((other, _)) = named().find(|(_, cells)| cells.len() != length) {
        return Err(uneven(first, other));
    }
    let fields =
        |at| named().filter_map(|(name, cells)| Some((name, *cells.get::<usize>(at)?))).collect();
    table(empty, (0..length).map(|at| (label(&[], at), fields(at))))
}

fn label<'a>(labels: &[Cow<'a, str>], at: usize) -> Cow<'a, str> {
    labels.get(at).cloned().unwrap_or_else(|| at.to_string().into())
}

fn table<'a>(
    mut rows: Rows,
    labelled: impl Iterator<Item = (Cow<'a, str>, Vec<(&'a str, &'a RawValue)>)>,
) -> Result<Rows, Fault> {
    let mut has_own_index = None;
    for ((label, fields), number) in labelled.zip(1..) {
        rows.start(number)?;
        let is_index = |(name, _): &(&str, _)| normalize_name(name) == INDEX;
        if !*has_own_index.get_or_insert_with(|| fields.iter().any(is_index)) {
            rows.put(INDEX, Some(&label))?;
        }
        fields.into_iter().try_for_each(|(name, value)| put_value(&mut rows, name, value))?;
    }
    Ok(rows)
}

fn uneven(first: &str, other: &str) -> Fault {
    Fault::malformed("a table", format_args!("the lists `{first}` and `{other}` differ in length"))
}
