//! The eval set that a run writes.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{ArrayRef, Float64Array, RecordBatch};
use laas_evalset::column;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;

use crate::stamp::Stamp;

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

    pub fn new(mut rows: Rows, stamp: &Stamp) -> Result<Self, ParquetError> {
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_key_value_metadata(Some(vec![stamp.entry()]));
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
