//! The files of an eval set, and the columns that Spark and Hive keep in folder names.
//!
//! A file left out would be rows left out. So every file is read or refused, but for a fixed list
//! of names that are known to hold none.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode_str;
use walkdir::WalkDir;

use super::whole_write::{
    lower_name, refuse_missing_shards, refuse_unfinished_write, write_number,
};
use crate::lookalikes::may_group_rows;
use crate::{ScanError, column, normalize_name};

/// How Hive and Spark spell a null in a folder's name.
const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// What writers, editors and operating systems leave beside data, in lower case.
const MARKER_FILES: [&str; 12] = [
    "_success",
    "_metadata",
    "_common_metadata",
    ".ds_store",
    "thumbs.db",
    "desktop.ini",
    ".gitignore",
    ".gitattributes",
    ".gitkeep",
    "readme",
    "readme.txt",
    "readme.rst",
];
const MARKER_FOLDERS: [&str; 3] = [".git", ".ipynb_checkpoints", "__macosx"];
/// The start and end of a name: Hadoop's checksums, macOS's attributes, two spreadsheets' locks,
/// and notes.
const MARKER_PATTERNS: [(&str, &str); 4] =
    [(".", ".crc"), ("~$", ""), (".~lock.", "#"), ("", ".md")];
const APPLE_DOUBLE: (&str, [u8; 4]) = ("._", [0, 5, 0x16, 7]);

/// A folder that shows its parent's files not to be the table's rows as they stand.
const TABLE_LOGS: [(&str, &str); 3] = [
    ("_delta_log", "a Delta table"),
    (".hoodie", "a Hudi table"),
    ("_spark_metadata", "the output of a Spark stream"),
];

/// A file of an eval set.
#[derive(Debug)]
pub struct FoundFile {
    /// Where it is.
    pub path: PathBuf,
    /// The `column=value` folders that it is in.
    pub partition: BTreeMap<String, String>,
}

/// What some paths lead to.
#[derive(Debug, Default)]
pub struct FoundSet {
    /// The files to read, by name within each path.
    pub files: Vec<FoundFile>,
    /// The markers and notes beside them.
    pub passed_over: Vec<PathBuf>,
}

impl FoundSet {
    /// The folders' columns that tell its files apart.
    pub fn varying_columns(&self) -> BTreeSet<String> {
        varying(&self.files.iter().map(|file| &file.partition).collect::<Vec<_>>())
    }
}

fn varying(partitions: &[&BTreeMap<String, String>]) -> BTreeSet<String> {
    let mut names: BTreeSet<_> = partitions.iter().flat_map(|named| named.keys()).collect();
    names.retain(|name| partitions.array_windows().any(|[a, b]| a.get(*name) != b.get(*name)));
    names.into_iter().cloned().collect()
}

/// The file at `path`, or every data file below it.
pub fn find_files(path: &Path) -> Result<Vec<FoundFile>, ScanError> {
    Ok(find_set(&[path.to_owned()])?.files)
}

/// The files of a set. `out` and what a shell makes of `out/*` give the same.
pub fn find_set(paths: &[PathBuf]) -> Result<FoundSet, ScanError> {
    let (mut found, mut outer) = (FoundSet::default(), Vec::new());
    let (mut checked, mut written) = (BTreeSet::new(), BTreeSet::new());
    for path in paths {
        let (whole, first) = (whole_path(path)?, found.files.len());
        // A link can lead into a table too.
        let real = path.canonicalize().map_err(|cause| unreadable(path, cause))?;
        for folder in whole.ancestors().chain(real.ancestors()) {
            if checked.insert(folder.to_owned()) {
                refuse_table(folder)?;
            }
        }
        // `out/*.parquet` and `out/ct=*` are parts of what was written to `out`.
        for part in
            whole.ancestors().take_while(|part| part.is_file() || partition_value(part).is_some())
        {
            if let Some(folder) =
                part.parent().filter(|folder| written.insert(folder.to_path_buf()))
            {
                refuse_unfinished_write(folder)?;
            }
        }
        if paths.len() > 1 && is_marker(path) {
            found.passed_over.push(path.clone());
        } else if path.is_dir() {
            walk(path, &mut found)?;
        } else {
            found.files.push(FoundFile { path: path.clone(), partition: BTreeMap::new() });
        }
        // Of two folders that name one column, the inner is collected last and holds.
        let folders: Vec<_> = whole.ancestors().skip(usize::from(!path.is_dir())).collect();
        let named: BTreeMap<_, _> = folders.into_iter().rev().filter_map(partition_value).collect();
        outer.extend(std::iter::repeat_n(named, found.files.len() - first));
    }
    if let (Some(path), true) = (paths.first(), found.files.is_empty()) {
        return Err(ScanError::EmptyFolder { folder: path.display().to_string() });
    }
    // One shard can be named on purpose, but `out/*` names one too if the others never arrived.
    let files: Vec<_> = match (found.files.as_slice(), paths) {
        ([only], [path]) if only.path == *path && lower_name(path).contains("-of-") => {
            let beside =
                whole_path(path)?.with_file_name("").read_dir().into_iter().flatten().flatten();
            let ending = lower_name(path)
                .rsplit_once("-of-")
                .map(|(_, ending)| ending.to_owned())
                .unwrap_or_default();
            beside
                .map(|entry| entry.path())
                .filter(|other| lower_name(other).ends_with(&ending))
                .collect()
        }
        (files, _) => files.iter().map(|file| file.path.clone()).collect(),
    };
    refuse_missing_shards(files.iter().map(PathBuf::as_path))?;
    add_outer_columns(&mut found.files, outer)?;
    Ok(found)
}

fn walk(path: &Path, found: &mut FoundSet) -> Result<(), ScanError> {
    let mut entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    while let Some(entry) = entries.next() {
        let entry = entry.map_err(|error| ScanError::Io {
            file: error.path().unwrap_or(path).display().to_string(),
            cause: error.into(),
        })?;
        let is_folder = entry.file_type().is_dir();
        if entry.depth() > 0 && is_marker(entry.path()) {
            found.passed_over.push(entry.into_path());
            if is_folder {
                entries.skip_current_dir();
            }
            continue;
        }
        if entry.path_is_symlink() {
            let real = entry.path().canonicalize().map_err(|e| unreadable(entry.path(), e))?;
            real.ancestors().try_for_each(refuse_table)?;
        }
        if is_folder {
            refuse_table(entry.path())?;
            refuse_unfinished_write(entry.path())?;
        } else {
            let folders: Vec<_> = entry.path().ancestors().take(entry.depth()).skip(1).collect();
            let partition = folders.into_iter().filter_map(partition_value).collect();
            found.files.push(FoundFile { path: entry.into_path(), partition });
        }
    }
    Ok(())
}

fn is_marker(path: &Path) -> bool {
    let name = lower_name(path);
    if path.is_dir() {
        return MARKER_FOLDERS.contains(&name.as_str());
    }
    let (prefix, magic) = APPLE_DOUBLE;
    MARKER_FILES.contains(&name.as_str())
        || MARKER_PATTERNS.iter().any(|(start, end)| name.starts_with(start) && name.ends_with(end))
        || write_number(path).is_some()
        || name.starts_with(prefix) && std::fs::read(path).is_ok_and(|b| b.starts_with(&magic))
}

fn refuse_table(folder: &Path) -> Result<(), ScanError> {
    let logged = TABLE_LOGS.iter().find(|(log, _)| folder.join(log).is_dir());
    let iceberg = || {
        let mut entries = folder.join("metadata").read_dir().ok()?.flatten();
        let is_log = |name: String| name.ends_with(".metadata.json");
        entries.any(|entry| is_log(lower_name(&entry.path()))).then_some("an Iceberg table")
    };
    logged.map(|(_, kind)| *kind).or_else(iceberg).map_or(Ok(()), |kind| {
        Err(ScanError::ManagedTable { folder: folder.display().to_string(), kind })
    })
}

/// From the root, by the names that were given: a link's own name can be a column.
fn whole_path(path: &Path) -> Result<PathBuf, ScanError> {
    let mut whole = PathBuf::new();
    for part in std::path::absolute(path).map_err(|cause| unreadable(path, cause))?.components() {
        match part {
            Component::ParentDir => drop(whole.pop()),
            part => whole.push(part),
        }
    }
    Ok(whole)
}

/// The folders at and above each path are columns if they can change a count: if they tell the
/// files apart, or have a name with a meaning. Others, such as `runs/lr=0.1`, stay out of the digest.
fn add_outer_columns(
    files: &mut [FoundFile],
    outer: Vec<BTreeMap<String, String>>,
) -> Result<(), ScanError> {
    let has_meaning =
        |name: &str| column::ALL.contains(&&*normalize_name(name)) || may_group_rows(name);
    let names: BTreeSet<_> = outer.iter().flat_map(BTreeMap::keys).collect();
    let outcomes = [column::GROUND_TRUTH, column::VERDICT, column::VERIFIER_TRUTH, column::SCORE];
    if let Some(name) = names.iter().find(|name| outcomes.contains(&normalize_name(name).as_str()))
    {
        return Err(ScanError::InsideOutcomeFolder { column: (*name).clone() });
    }
    let varying = varying(&outer.iter().collect::<Vec<_>>());
    for name in names.into_iter().filter(|name| has_meaning(name) || varying.contains(*name)) {
        for (file, value) in files.iter_mut().zip(outer.iter().map(|named| named.get(name))) {
            if let Some(value) = value {
                file.partition.entry(name.clone()).or_insert_with(|| value.clone());
            }
        }
    }
    Ok(())
}

fn partition_value(folder: &Path) -> Option<(String, String)> {
    let (column, value) = folder.file_name()?.to_str()?.split_once('=')?;
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decode(column), decode(if value == HIVE_NULL { "" } else { value })))
}

fn unreadable(path: &Path, cause: std::io::Error) -> ScanError {
    ScanError::Io { file: path.display().to_string(), cause }
}
