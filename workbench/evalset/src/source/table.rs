//! Arrow arrays in memory as a source of rows.

use std::collections::BTreeMap;

use arrow_array::RecordBatch;
use arrow_schema::DataType;
use laas_evidence::Digest;

use super::{BATCH_ROWS, Batches, Piece, Source, Usage, split};
use crate::ScanError;

const PIECE_ROWS: usize = 16 * BATCH_ROWS;

/// Why a column's cells cannot be believed. That stops only the jobs that read it.
#[derive(Clone, Debug)]
pub struct UnusableColumn {
    /// What is wrong, and where.
    pub cause: String,
    /// What to do about it.
    pub fix: &'static str,
}

/// Rows that something else has parsed.
pub struct Table {
    name: String,
    digest: Digest,
    columns: Vec<String>,
    batches: Vec<RecordBatch>,
    unusable: BTreeMap<usize, UnusableColumn>,
    row_numbers: Option<Box<dyn Fn(u64) -> u64 + Send + Sync>>,
}

impl Table {
    /// A table of `batches`, which all have these `columns`. `digest` is of the bytes that they
    /// were parsed from.
    pub fn new(
        name: String,
        digest: Digest,
        columns: Vec<String>,
        batches: Vec<RecordBatch>,
    ) -> Self {
        Self { name, digest, columns, batches, unusable: BTreeMap::new(), row_numbers: None }
    }

    /// Refuses to give the columns at these positions.
    #[must_use]
    pub fn with_unusable(self, unusable: BTreeMap<usize, UnusableColumn>) -> Self {
        Self { unusable, ..self }
    }

    /// Says how a position in the table maps to a row number in the original file.
    #[must_use]
    pub fn with_row_numbers(self, number: impl Fn(u64) -> u64 + Send + Sync + 'static) -> Self {
        Self { row_numbers: Some(Box::new(number)), ..self }
    }
}

impl Source for Table {
    fn name(&self) -> &str {
        &self.name
    }

    fn columns(&self) -> &[String] {
        &self.columns
    }

    fn pieces(&self) -> Vec<Piece> {
        let batches = self.batches.iter().enumerate();
        batches.flat_map(|(part, batch)| split(part, batch.num_rows(), PIECE_ROWS)).collect()
    }

    fn read(&self, piece: Piece, columns: &[(usize, Usage)]) -> Result<Batches<'_>, ScanError> {
        if let Some((at, UnusableColumn { cause, fix })) =
            columns.iter().find_map(|(at, _)| self.unusable.get_key_value(at))
        {
            let (file, column) = (self.name.clone(), self.columns.get(*at).cloned());
            let (column, cause) = (column.unwrap_or_default(), cause.clone());
            return Err(ScanError::UnusableColumn { file, column, cause, fix });
        }
        let arrays = self.batches.get(piece.part).map(RecordBatch::columns).unwrap_or_default();
        let wanted: Vec<_> = columns.iter().filter_map(|(at, _)| arrays.get(*at)).collect();
        Ok(Box::new(split(piece.part, piece.rows, BATCH_ROWS).map(move |batch| {
            Ok(wanted
                .iter()
                .map(|array| array.slice(piece.offset + batch.offset, batch.rows))
                .collect())
        })))
    }

    fn data_type(&self, column: usize) -> Option<DataType> {
        Some(self.batches.first()?.columns().get(column)?.data_type().clone())
    }

    fn digest(&self, _: &dyn Fn() -> bool) -> Result<Option<Digest>, ScanError> {
        Ok(Some(self.digest))
    }

    fn row_number(&self, position: u64) -> u64 {
        self.row_numbers.as_ref().map_or(position + 1, |number| number(position))
    }
}
