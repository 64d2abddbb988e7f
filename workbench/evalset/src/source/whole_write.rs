//! Checks a folder against what its writer recorded, so that no part of a set is missing or stale.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use parquet::file::metadata::ParquetMetaDataReader;
use serde::Deserialize;
use walkdir::WalkDir;

use crate::ScanError;

pub(super) fn lower_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Databricks marks each write with `_started_N`, and with `_committed_N` once it is whole.
pub(super) fn write_number(path: &Path) -> Option<u64> {
    let name = lower_name(path);
    name.strip_prefix("_started_").or(name.strip_prefix("_committed_"))?.parse().ok()
}

/// Spark keeps the parts of a write in `_temporary` until all are there.
pub(super) fn refuse_unfinished_write(folder: &Path) -> Result<(), ScanError> {
    let is_unfinished = |entry: &PathBuf| match write_number(entry) {
        Some(number) => !folder.join(format!("_committed_{number}")).exists(),
        None => {
            entry.ends_with("_temporary")
                && WalkDir::new(entry).into_iter().flatten().any(|part| part.file_type().is_file())
        }
    };
    let entries: Vec<_> =
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    match entries.iter().find(|entry| is_unfinished(entry)) {
        Some(marker) => Err(ScanError::UnfinishedWrite { marker: marker.display().to_string() }),
        None => refuse_unlike_its_lists(folder, &entries),
    }
}

/// `test-00000-of-00002.parquet` says that there is one more.
pub(super) fn refuse_missing_shards<'a>(
    files: impl Iterator<Item = &'a Path>,
) -> Result<(), ScanError> {
    let mut shards = BTreeMap::<_, (usize, &Path)>::new();
    // A folder may have the number in place of its files.
    for path in BTreeSet::from_iter(files.flat_map(|it| it.ancestors().take(2))) {
        let name = lower_name(path).replace("_of_", "-of-");
        let joined = || name.rsplit_once("of");
        let Some((before, after)) = name.rsplit_once("-of-").or_else(joined) else { continue };
        let (stem, digits) = (
            before.trim_end_matches(|c: char| c.is_ascii_digit()),
            after.split(['.', '-', '_']).next(),
        );
        if let Some(total) = digits
            .and_then(|digits| digits.parse::<usize>().ok())
            .filter(|_| stem.len() < before.len())
        {
            shards.entry((path.parent(), stem.to_owned(), total)).or_insert((0, path)).0 += 1;
        }
    }
    shards.into_iter().find(|((.., total), (found, _))| found < total).map_or(
        Ok(()),
        |((.., total), (found, path))| {
            Err(ScanError::MissingShards { file: path.display().to_string(), found, total })
        },
    )
}

/// What Databricks keeps in `_committed_N`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Commit {
    added: Vec<String>,
    removed: Vec<String>,
}

/// Databricks, pyarrow and Dask can list a folder's files. Each must be there, unless it was removed.
fn refuse_unlike_its_lists(folder: &Path, entries: &[PathBuf]) -> Result<(), ScanError> {
    let commits = entries.iter().filter(|entry| write_number(entry).is_some());
    let commits: Vec<Commit> = commits
        .filter_map(|entry| serde_json::from_slice(&std::fs::read(entry).ok()?).ok())
        .collect();
    let removed =
        |name: &str| commits.iter().any(|commit| commit.removed.iter().any(|old| old == name));
    if commits.iter().flat_map(|commit| &commit.removed).any(|name| folder.join(name).exists()) {
        let kind = "a Databricks folder that was overwritten";
        return Err(ScanError::ManagedTable { folder: folder.display().to_string(), kind });
    }
    let summary = File::open(folder.join("_metadata")).ok();
    let summary =
        summary.and_then(|file| ParquetMetaDataReader::new().parse_and_finish(&file).ok());
    let groups = summary.iter().flat_map(|summary| summary.row_groups());
    let listed = groups
        .filter_map(|group| group.columns().first()?.file_path())
        .filter(|name| !name.is_empty());
    let added = commits
        .iter()
        .flat_map(|commit| &commit.added)
        .map(String::as_str)
        .filter(|name| !removed(name));
    added
        .chain(listed)
        .map(|name| folder.join(name))
        .find(|file| !file.exists())
        .map_or(Ok(()), |file| {
            Err(ScanError::ListedFileMissing { file: file.display().to_string() })
        })
}
