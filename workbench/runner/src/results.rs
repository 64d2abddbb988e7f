//! The eval set that a run writes, and the stamp that says who gave its verdicts.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{ArrayRef, Float64Array, RecordBatch};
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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    /// The verifier's fingerprint.
    pub verifier: Digest,
    /// The actor's fingerprint.
    pub actor: Digest,
    /// When the oldest verdict was given.
    pub ran_at: Timestamp,
    /// The model that the verifier's endpoint named in its replies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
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
pub(crate) struct Rows {
    columns: Vec<(String, StringBuilder)>,
    pub count: usize,
}

impl Rows {
    pub fn new<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        let names = names.collect::<BTreeSet<_>>().into_iter();
        Self { columns: names.map(|name| (name.into(), StringBuilder::new())).collect(), count: 0 }
    }

    pub fn names(&self) -> Vec<String> {
        self.columns.iter().map(|(name, _)| name.clone()).collect()
    }

    pub fn push<'a>(&mut self, value_of: impl Fn(&str) -> Option<&'a str>) {
        for (name, cells) in &mut self.columns {
            cells.append_option(value_of(name).filter(|value| !value.is_empty()));
        }
        self.count += 1;
    }

    /// Takes out the rows so far.
    pub fn batch(&mut self) -> Result<RecordBatch, ParquetError> {
        self.count = 0;
        let arrays = self.columns.iter_mut().map(|(name, cells)| {
            let cells = cells.finish();
            let array: ArrayRef = match name.as_str() {
                column::SCORE => {
                    Arc::new(cells.iter().map(|it| it?.parse().ok()).collect::<Float64Array>())
                }
                _ => Arc::new(cells),
            };
            (name.as_str(), array, true)
        });
        Ok(RecordBatch::try_from_iter_with_nullable(arrays)?)
    }
}

/// Writes rows as Parquet, and holds only one group of them unpacked.
pub(crate) struct ResultsWriter {
    rows: Rows,
    writer: ArrowWriter<Vec<u8>>,
}

impl ResultsWriter {
    const GROUP_ROWS: usize = 1 << 16;

    pub fn new(mut rows: Rows, stamp: Option<Stamp>) -> Result<Self, ParquetError> {
        let entry = |stamp| KeyValue::new(STAMP_KEY.to_owned(), serde_json::to_string(&stamp).ok());
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_key_value_metadata(stamp.map(|stamp| vec![entry(stamp)]));
        let schema = rows.batch()?.schema();
        Ok(Self {
            rows,
            writer: ArrowWriter::try_new(Vec::new(), schema, Some(properties.build()))?,
        })
    }

    pub fn push<'a>(
        &mut self,
        value_of: impl Fn(&str) -> Option<&'a str>,
    ) -> Result<(), ParquetError> {
        self.rows.push(value_of);
        if self.rows.count == Self::GROUP_ROWS {
            self.writer.write(&self.rows.batch()?)?;
            self.writer.flush()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<u8>, ParquetError> {
        self.writer.write(&self.rows.batch()?)?;
        self.writer.into_inner()
    }
}
