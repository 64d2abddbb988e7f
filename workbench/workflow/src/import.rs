//! Other people's files as eval sets.

use std::path::{Path, PathBuf};

pub use laas_import::{
    ColumnSummary, ImportTotals, InputFile, LabelsFile, MemoryTable, Pivot, Preview, ValueTable,
    ValueTables, VerifierColumns, Words,
};

use crate::{Error, Mapping};

/// Describes the files' columns and proposes a mapping.
pub fn preview(paths: &[PathBuf], mapping: &Mapping) -> Result<Preview, Error> {
    Ok(laas_import::preview(paths, mapping)?)
}

/// Writes the files to `out` as one canonical Parquet file.
pub fn convert(paths: &[PathBuf], mapping: &Mapping, out: &Path) -> Result<ImportTotals, Error> {
    Ok(laas_import::convert(paths, mapping, out)?)
}
