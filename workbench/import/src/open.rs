//! From paths to a dataset: read each file, join the labels, apply the mapping.

use std::path::PathBuf;

use laas_evalset::{Dataset, FoundFile, Partitioned, Source, find_files};
use rayon::prelude::*;
use serde::Serialize;

use crate::apply::Mapped;
use crate::cells::row_count;
use crate::read::{self, Hints, Opened, Options};
use crate::{ImportError, Mapping, MemoryTable, join};

/// A file that was read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct InputFile {
    /// Its path.
    pub file: String,
    /// The format that it was in.
    pub format: &'static str,
    /// Its rows, without titles, the header and empty rows.
    pub rows: u64,
}

type Input = (Box<dyn Source>, InputFile);

/// An eval set, and what went into it.
pub(crate) struct Assembled {
    pub dataset: Dataset,
    pub files: Vec<InputFile>,
    pub unused_labels: u64,
}

/// Opens files and folders as one eval set.
pub fn open(paths: &[PathBuf], mapping: &Mapping) -> Result<Dataset, ImportError> {
    open_with(paths, &[], mapping)
}

/// The same, with tables in memory after the files.
pub fn open_with(
    paths: &[PathBuf],
    tables: &[MemoryTable],
    mapping: &Mapping,
) -> Result<Dataset, ImportError> {
    Ok(assemble(paths, tables, mapping)?.dataset)
}

pub(crate) fn assemble(
    paths: &[PathBuf],
    tables: &[MemoryTable],
    mapping: &Mapping,
) -> Result<Assembled, ImportError> {
    mapping.check()?;
    let hints = Hints::new(mapping.mentioned_columns());
    let options = Options {
        encoding: mapping.text_encoding()?,
        sheet: mapping.sheet.as_deref(),
        rows_key: mapping.rows_key.as_deref(),
        hints: &hints,
    };
    let (mut sources, files): (Vec<_>, _) = read_all(paths, options)?.into_iter().unzip();
    for table in tables {
        sources.push(Box::new(table.source()?));
    }
    let mut unused_labels = 0;
    if let Some(labels) = &mapping.labels {
        let options = Options { sheet: labels.sheet.as_deref(), rows_key: None, ..options };
        let source = read::file(&labels.file, options)?.source;
        (sources, unused_labels) = join::join(sources, source.as_ref(), labels, mapping)?;
    }
    let sources = sources.into_iter().map(|source| Mapped::wrap(source, mapping));
    let dataset = Dataset::new(sources.collect::<Result<_, _>>()?, mapping.recorded()?)?;
    Ok(Assembled { dataset, files, unused_labels: unused_labels as u64 })
}

fn read_all(paths: &[PathBuf], options: Options) -> Result<Vec<Input>, ImportError> {
    let found = paths.iter().map(|path| find_files(path)).collect::<Result<Vec<_>, _>>()?;
    let open = |FoundFile { path, partition }| {
        let Opened { source, format } = read::file(&path, options)?;
        let file = InputFile { file: source.name().to_owned(), format, rows: row_count(&*source) };
        Ok((Partitioned::wrap(source, partition), file))
    };
    // Collected in two steps, so that the error is that of the first bad file whatever the timing.
    let opened: Vec<Result<_, ImportError>> = found.into_par_iter().flatten().map(open).collect();
    opened.into_iter().collect()
}
