//! An eval set built up row by row.

use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;

/// Rows of text. An empty value is written as a null.
#[derive(Clone, Debug)]
pub struct Set {
    /// The columns' names. The first is `action_id`.
    pub columns: Vec<String>,
    /// The rows.
    pub rows: Vec<Vec<String>>,
}

impl Set {
    /// An empty set with `action_id` and then these columns, separated by spaces.
    pub fn new(columns: &str) -> Self {
        let columns = std::iter::once("action_id").chain(columns.split_whitespace());
        Self { columns: columns.map(str::to_owned).collect(), rows: Vec::new() }
    }

    /// Adds one row. `values` are separated by commas, and start with its id.
    pub fn push(&mut self, values: &str) {
        self.rows.push(values.split(',').map(str::to_owned).collect());
    }

    /// Adds rows that are alike but for their ids, which are new.
    #[must_use]
    pub fn with(mut self, copies: usize, values: &str) -> Self {
        for _ in 0..copies {
            self.push(&format!("case-{},{values}", self.rows.len() + 1));
        }
        self
    }

    /// The rows as Arrow arrays.
    pub fn batch(&self) -> Result<RecordBatch> {
        let column = |at: usize| {
            let values = self.rows.iter().map(|row| row.get(at).filter(|value| !value.is_empty()));
            Arc::new(values.collect::<StringArray>()) as ArrayRef
        };
        let columns = self.columns.iter().enumerate().map(|(at, name)| (name, column(at), true));
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
    }

    /// The bytes of a Parquet file, marked as synthetic.
    pub fn parquet(&self) -> Result<Vec<u8>> {
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_created_by("laas-samples".to_owned())
            .set_key_value_metadata(Some(vec![KeyValue::new(
                "laas.synthetic".into(),
                "true".to_owned(),
            )]));
        let batch = self.batch()?;
        let mut writer =
            ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build()))?;
        writer.write(&batch)?;
        writer.into_inner()
    }

    /// Writes that file.
    pub fn write(&self, path: &Path) -> Result<()> {
        Ok(std::fs::write(path, self.parquet()?)?)
    }
}
