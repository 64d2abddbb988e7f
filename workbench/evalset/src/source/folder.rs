//! The files of a folder, and the columns that Spark and Hive keep in folder names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{ArrayRef, DictionaryArray, Int32Array, StringArray};
use laas_evidence::Digest;
use percent_encoding::percent_decode_str;
use walkdir::{DirEntry, WalkDir};

use super::{BATCH_ROWS, Batches, Pages, Piece, Source, Usage, split};
use crate::{ScanError, normalize_name};

/// How Hive and Spark spell a null in a folder's name.
const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// A file of an eval set.
#[derive(Debug)]
pub struct FoundFile {
    /// Where it is.
    pub path: PathBuf,
    /// The `column=value` folders that it is in, below the folder that was given.
    pub partition: BTreeMap<String, String>,
}

/// The file at `path`, or every data file below it, by name.
///
/// Only hidden files, markers such as `_SUCCESS` and notes are passed over. Anything else must
/// be readable, since a file left out would be rows left out.
pub fn find_files(path: &Path) -> Result<Vec<FoundFile>, ScanError> {
    let name = || path.display().to_string();
    if !path.is_dir() {
        return Ok(vec![FoundFile { path: path.to_owned(), partition: BTreeMap::new() }]);
    }
    if ["_delta_log", ".hoodie"].iter().any(|log| path.join(log).exists()) {
        return Err(ScanError::ManagedTable { folder: name() });
    }
    let mut files = Vec::new();
    let walk = WalkDir::new(path).min_depth(1).follow_links(true).sort_by_file_name();
    for entry in walk.into_iter().filter_entry(holds_data) {
        let entry = entry.map_err(|error| ScanError::Io {
            file: error.path().unwrap_or(path).display().to_string(),
            cause: error.into(),
        })?;
        if !entry.file_type().is_dir() {
            let folders = entry.path().ancestors().take(entry.depth()).skip(1);
            let partition = folders.filter_map(partition_value).collect();
            files.push(FoundFile { path: entry.into_path(), partition });
        }
    }
    if files.is_empty() { Err(ScanError::EmptyFolder { folder: name() }) } else { Ok(files) }
}

fn holds_data(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy().to_lowercase();
    let marker = name.starts_with('_') && !name.contains(['=', '.']);
    !(marker || name.starts_with(['.', '~']) || name.starts_with("readme") || name.ends_with(".md"))
}

fn partition_value(folder: &Path) -> Option<(String, String)> {
    let (column, value) = folder.file_name()?.to_str()?.split_once('=')?;
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decode(column), decode(if value == HIVE_NULL { "" } else { value })))
}

/// A source with its folders' values added as columns.
pub struct Partitioned {
    inner: Box<dyn Source>,
    columns: Vec<String>,
    values: Vec<ArrayRef>,
    partition: BTreeMap<String, String>,
}

impl Partitioned {
    /// Adds the columns that `inner` does not hold itself.
    pub fn wrap(
        inner: Box<dyn Source>,
        mut partition: BTreeMap<String, String>,
    ) -> Box<dyn Source> {
        let held =
            |name: &str| inner.columns().iter().any(|c| normalize_name(c) == normalize_name(name));
        partition.retain(|name, _| !held(name));
        if partition.is_empty() {
            return inner;
        }
        let columns = inner.columns().iter().chain(partition.keys()).cloned().collect();
        let value = |text: &String| Arc::new(StringArray::from(vec![text.as_str()])) as ArrayRef;
        Box::new(Self {
            inner,
            columns,
            values: partition.values().map(value).collect(),
            partition,
        })
    }
}

impl Source for Partitioned {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn columns(&self) -> &[String] {
        &self.columns
    }

    fn pieces(&self) -> Vec<Piece> {
        self.inner.pieces()
    }

    fn read(&self, piece: Piece, columns: &[(usize, Usage)]) -> Result<Batches<'_>, ScanError> {
        let stored = self.inner.columns().len();
        let from_file: Vec<_> = columns.iter().copied().filter(|(at, _)| *at < stored).collect();
        let constant = |(at, _): &(usize, Usage)| self.values.get(at.checked_sub(stored)?);
        let constants: Vec<_> = columns.iter().map(constant).collect();
        let batches: Box<dyn Iterator<Item = _>> = if from_file.is_empty() {
            Box::new(split(piece.part, piece.rows, BATCH_ROWS).map(|b| Ok((b.rows, Vec::new()))))
        } else {
            let sized = |arrays: Vec<ArrayRef>| (arrays.first().map_or(0, |a| a.len()), arrays);
            Box::new(self.inner.read(piece, &from_file)?.map(move |arrays| arrays.map(sized)))
        };
        Ok(Box::new(batches.map(move |batch| {
            let (rows, arrays) = batch?;
            let keys = Int32Array::from_value(0, rows);
            let mut arrays = arrays.into_iter();
            let column = |constant: &Option<&ArrayRef>| match constant {
                Some(value) => {
                    Some(Arc::new(DictionaryArray::new(keys.clone(), Arc::clone(value))) as _)
                }
                None => arrays.next(),
            };
            Ok(constants.iter().filter_map(column).collect())
        })))
    }

    fn pages(&self, piece: Piece, columns: &[usize]) -> Result<Vec<Option<Pages>>, ScanError> {
        let is_stored = |at: &usize| *at < self.inner.columns().len();
        let stored: Vec<_> = columns.iter().copied().filter(is_stored).collect();
        let mut pages = self.inner.pages(piece, &stored)?.into_iter();
        Ok(columns.iter().map(|at| is_stored(at).then(|| pages.next()?).flatten()).collect())
    }

    fn holds_integers(&self, column: usize) -> bool {
        column < self.inner.columns().len() && self.inner.holds_integers(column)
    }

    fn digest(&self, abandoned: &dyn Fn() -> bool) -> Result<Option<Digest>, ScanError> {
        // The folder names are data too.
        Ok(self.inner.digest(abandoned)?.map(|file| Digest::of_json(&(file, &self.partition))))
    }

    fn row_number(&self, position: u64) -> u64 {
        self.inner.row_number(position)
    }
}
