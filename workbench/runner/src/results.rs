//! The eval set that a run writes, and the stamp that says who gave its verdicts.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use jiff::Timestamp;
use laas_evalset::column;
use laas_evidence::Digest;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::{KeyValue, ParquetMetaDataReader};
use parquet::file::properties::WriterProperties;
use serde::{Deserialize, Serialize};

use crate::RunError;

const STAMP_KEY: &str = "laas.run.v1";

/// Whose verdicts a file holds. It guards against mix-ups; it is not a signature.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    /// The verifier's fingerprint.
    pub verifier: Digest,
    /// The actor's fingerprint.
    pub actor: Digest,
    /// When the oldest verdict was given.
    pub ran_at: Timestamp,
}

impl Stamp {
    /// The stamp of a file, if it is Parquet and has one.
    pub fn read(path: &Path) -> Result<Option<Self>, RunError> {
        let file = File::open(path).map_err(RunError::io(path))?;
        let Ok(footer) = ParquetMetaDataReader::new().parse_and_finish(&file) else {
            return Ok(None);
        };
        let stamp = footer
            .file_metadata()
            .key_value_metadata()
            .into_iter()
            .flatten()
            .find(|entry| entry.key.starts_with("laas.run."));
        let read = |entry: &KeyValue| {
            entry
                .value
                .as_deref()
                .filter(|_| entry.key == STAMP_KEY)
                .and_then(|text| serde_json::from_str(text).ok())
        };
        let unreadable = || {
            RunError::setting(
                format!("`{}` has a stamp that this version cannot read", path.display()),
                "run it again, or upgrade laas",
            )
        };
        stamp.map(|entry| read(entry).ok_or_else(unreadable)).transpose()
    }
}

/// Columns of text, filled in row by row. An empty value is a null.
#[derive(Default)]
pub(crate) struct Rows {
    columns: BTreeMap<String, Vec<Option<String>>>,
    count: usize,
}

impl Rows {
    pub fn push<'a>(&mut self, values: impl Iterator<Item = (&'a str, &'a str)>) {
        for (name, value) in values {
            if !self.columns.contains_key(name) {
                self.columns.insert(name.to_owned(), Vec::new());
            }
            if let Some(column) = self.columns.get_mut(name) {
                column.resize(self.count, None);
                column.push(Some(value.to_owned()).filter(|value| !value.is_empty()));
            }
        }
        self.count += 1;
    }

    pub fn batch(self) -> Result<RecordBatch, ParquetError> {
        let arrays = self.columns.into_iter().map(|(name, mut values)| {
            values.resize(self.count, None);
            let array: ArrayRef = match name.as_str() {
                column::SCORE => Arc::new(
                    values.iter().map(|v| v.as_ref()?.parse().ok()).collect::<Float64Array>(),
                ),
                _ => Arc::new(StringArray::from(values)),
            };
            (name, array, true)
        });
        Ok(RecordBatch::try_from_iter_with_nullable(arrays)?)
    }
}

pub(crate) fn parquet(batch: &RecordBatch, stamp: Option<Stamp>) -> Result<Vec<u8>, ParquetError> {
    let stamp = stamp
        .map(|stamp| vec![KeyValue::new(STAMP_KEY.to_owned(), serde_json::to_string(&stamp).ok())]);
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_key_value_metadata(stamp);
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build()))?;
    writer.write(batch)?;
    writer.into_inner()
}
