//! Reads other people's files as eval sets.

use std::path::PathBuf;

use laas_evalset::{Dataset, FoundFile, ParquetFile, Partitioned, ScanError, find_files};
use rayon::prelude::*;

/// Opens files and folders as one eval set.
pub fn open(paths: &[PathBuf]) -> Result<Dataset, ScanError> {
    let files = paths.iter().map(|path| find_files(path)).collect::<Result<Vec<_>, _>>()?;
    let open = |FoundFile { path, partition }| {
        Ok(Partitioned::wrap(Box::new(ParquetFile::open(&path)?), partition))
    };
    let sources: Vec<Result<_, ScanError>> = files.into_par_iter().flatten().map(open).collect();
    Dataset::new(sources.into_iter().collect::<Result<_, _>>()?, None)
}
