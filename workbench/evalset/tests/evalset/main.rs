//! The scan, on synthetic files.
#![cfg(test)]

mod faults;
mod invariance;
mod listing;
mod pages;
mod spelling;
mod spill;

use std::fs::File;
use std::path::Path;

use arrow_array::RecordBatch;
use laas_counts::Counts;
use laas_evalset::{Dataset, ParquetFile, Query, ScanError, find_files};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};

const LABELS: &str = "ground_truth verifier_verdict";

fn write_with(path: &Path, batch: &RecordBatch, properties: WriterPropertiesBuilder) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let file = File::create(path).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties.build())).unwrap();
    writer.write(batch).unwrap();
    writer.close().unwrap();
}

fn write(path: &Path, batch: &RecordBatch) {
    write_with(path, batch, WriterProperties::builder());
}

fn open(path: &Path) -> Result<Dataset, ScanError> {
    let files = find_files(path)?.into_iter();
    let sources = files.map(|file| Ok(Box::new(ParquetFile::open(&file.path)?) as _));
    Dataset::new(sources.collect::<Result<_, ScanError>>()?, None)
}

/// Counts these batches, each as a file of one folder.
fn count(batches: &[RecordBatch], query: &Query) -> Result<Counts, ScanError> {
    let folder = tempfile::tempdir().unwrap();
    for (at, batch) in batches.iter().enumerate() {
        write(&folder.path().join(format!("{at}.parquet")), batch);
    }
    open(folder.path())?.count(query)
}
