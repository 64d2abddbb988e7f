//! Reads other people's files as eval sets.

mod error;
pub mod limits;
mod mapping;
mod read;

use std::path::PathBuf;

pub use error::{Fault, ImportError};
use laas_evalset::{Dataset, FoundFile, Partitioned, find_files};
pub use mapping::Mapping;
use rayon::prelude::*;

/// Opens files and folders as one eval set.
pub fn open(paths: &[PathBuf], mapping: &Mapping) -> Result<Dataset, ImportError> {
    let files = paths.iter().map(|path| find_files(path)).collect::<Result<Vec<_>, _>>()?;
    let open = |FoundFile { path, partition }| {
        Ok(Partitioned::wrap(read::file(&path, mapping)?, partition))
    };
    let sources: Vec<Result<_, ImportError>> = files.into_par_iter().flatten().map(open).collect();
    Ok(Dataset::new(sources.into_iter().collect::<Result<_, _>>()?, mapping.recorded())?)
}
