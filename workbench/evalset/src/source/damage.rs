//! The errors of a damaged Parquet file.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::steady_file::SteadyFile;
use crate::ScanError;

pub(super) const ROWS_DIFFER: &str = "a row group does not hold the rows that the footer states";
pub(super) const UNDECODABLE: &str = "its pages cannot be decoded";

/// The decoder panics on some damaged files; those are the file's fault like any other.
pub(super) fn guarded<T, E: Display>(
    file: &SteadyFile,
    decode: impl FnOnce() -> Result<T, E>,
) -> Result<T, ScanError> {
    match catch_unwind(AssertUnwindSafe(decode)) {
        Ok(result) => result.map_err(|cause| corrupt(file, cause)),
        Err(_) => Err(corrupt(file, UNDECODABLE)),
    }
}

pub(super) fn corrupt(file: &SteadyFile, cause: impl Display) -> ScanError {
    let cause =
        cause.to_string().replace("Parquet argument error: ", "").replace("Parquet error: ", "");
    file.change().unwrap_or_else(|| ScanError::Corrupt { file: file.name.clone(), cause })
}
