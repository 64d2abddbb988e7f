//! Folders such as `channel=domestic`. Naming one, or anything in it, selects rows just as `where`
//! does, however the path is written.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use laas_counts::Scope;
use laas_evalset::{column, normalize_name};
use laas_stats::possible_stacks;
use percent_encoding::percent_decode_str;

use crate::workspace::TRUST;

/// Folders by these columns say when or by whom rows were made, and not what kind of action they are.
const NOT_OF_AN_ACTION: [&str; 14] = [
    Scope::SPLIT,
    column::CT,
    column::VERIFIER_ID,
    column::VERIFIER_VERSION,
    column::ACTOR_ID,
    column::EPOCH,
    "year",
    "month",
    "week",
    "day",
    "hour",
    "date",
    "dt",
    "run",
];

fn column_and_value(name: &OsStr) -> Option<(String, String)> {
    let (column, value) = name.to_str()?.split_once('=')?;
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((normalize_name(&decoded(column)), decoded(value)))
}

/// The folders that a path really lies in, innermost first, each with its column and value. Those
/// above a workspace are not its data's.
fn around(path: &Path) -> Vec<(PathBuf, String, String)> {
    let real = path.ancestors().chain([Path::new(".")]).find_map(|it| it.canonicalize().ok());
    let mut found = Vec::new();
    for folder in real.iter().flat_map(|it| it.ancestors()).filter(|it| it.is_dir()) {
        let named = folder.file_name().and_then(column_and_value);
        found.extend(named.map(|(column, value)| (folder.to_owned(), column, value)));
        if folder.join(TRUST).exists() {
            break;
        }
    }
    found
}

/// The folders of the same column beside this one, itself included.
fn siblings(folder: &Path, column: &str) -> impl Iterator<Item = PathBuf> {
    let all = folder.parent().and_then(|it| it.read_dir().ok()).into_iter().flatten().flatten();
    all.filter(move |it| column_and_value(&it.file_name()).is_some_and(|(own, _)| own == column))
        .map(|it| it.path())
}

/// Each column of an action that all these paths select on, with each path's value. Without the
/// folder that they start from, only what is written in them is seen.
pub(crate) fn partitions(base: Option<&Path>, paths: &[&Path]) -> BTreeMap<String, Vec<String>> {
    let mut found = selected(base, paths);
    found.retain(|name, _| !NOT_OF_AN_ACTION.contains(&name.as_str()));
    found
}

/// The columns in which all these paths have one value. A scan sees few of them, since they tell no
/// files apart.
pub(crate) fn shared(paths: &[PathBuf]) -> BTreeMap<String, String> {
    let found = selected(Some(Path::new("")), &Vec::from_iter(paths.iter().map(AsRef::as_ref)));
    let only =
        |(name, values): (_, Vec<_>)| Some((name, values.into_iter().all_equal_value().ok()?));
    found.into_iter().filter_map(only).collect()
}

fn selected(base: Option<&Path>, paths: &[&Path]) -> BTreeMap<String, Vec<String>> {
    let mut found: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for path in paths {
        let real = base.map(|base| around(&base.join(path))).unwrap_or_default();
        let real = real.into_iter().rev().map(|(_, column, value)| (column, value));
        for (column, value) in
            BTreeMap::from_iter(real.chain(path.iter().filter_map(column_and_value)))
        {
            found.entry(column).or_default().push(value);
        }
    }
    found.retain(|_, values| values.len() == paths.len());
    found
}

/// How many values a column has among the folders on the way to the data, and their siblings.
pub(crate) fn choices(paths: &[PathBuf], column: &str) -> u64 {
    let own = paths.iter().flat_map(|path| around(path)).filter(|(_, own, _)| own == column);
    let names = own.flat_map(|(folder, ..)| {
        Vec::from_iter(siblings(&folder, column).map(|it| it.file_name().map(OsStr::to_owned)))
    });
    BTreeSet::from_iter(names).len() as u64
}

/// How many of a column's folders these paths lie in.
fn picked(paths: &[PathBuf], column: &str) -> u64 {
    let own = paths.iter().flat_map(|path| around(path)).filter(|(_, own, _)| own == column);
    own.map(|(.., value)| value).unique().count() as u64
}

/// Whether these paths lie in only some of a column's folders.
pub(crate) fn leave_some_out(paths: &[PathBuf], column: &str) -> bool {
    picked(paths, column) < choices(paths, column)
}

/// Refuses paths that lie in only some of the `epoch=` folders.
pub(crate) fn check_has_all_epochs(paths: &[PathBuf]) -> Result<(), crate::Error> {
    if !leave_some_out(paths, column::EPOCH) {
        return Ok(());
    }
    let fault = "the data lies in some of several `epoch=` folders, and those may be the best";
    Err(crate::Error::request(fault, "name the folder that holds them all"))
}

/// How many ways there were to pick as many of a column's folders as these paths lie in.
pub(crate) fn combinations(paths: &[PathBuf], column: &str) -> u64 {
    let (picked, all) = (picked(paths, column), choices(paths, column));
    if picked < all { possible_stacks(all, picked) } else { all.max(1) }
}

/// The same paths in the other folders of some columns, where they exist.
pub(crate) fn beside(paths: &[PathBuf], is_wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let named = BTreeSet::from_iter(paths.iter().filter_map(|path| path.canonicalize().ok()));
    let (mut found, mut unread) = (named.clone(), Vec::from_iter(named.clone()));
    while let Some(path) = unread.pop() {
        for (folder, column, _) in around(&path).iter().filter(|(_, it, _)| is_wanted(it)) {
            let Ok(rest) = path.strip_prefix(folder) else { continue };
            let twins = siblings(folder, column).filter_map(|it| it.join(rest).canonicalize().ok());
            unread.extend(twins.filter(|twin| found.insert(twin.clone())));
        }
    }
    found.difference(&named).cloned().collect()
}
