//! A file with the `column=value` folders that it is in as columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, DictionaryArray, Int32Array, StringArray};
use arrow_schema::DataType;
use laas_evidence::Digest;

use super::{BATCH_ROWS, Batches, Pages, Piece, Source, Usage, split};
use crate::{ScanError, normalize_name};

/// A source with its folders' values added as columns.
pub struct Partitioned {
    inner: Box<dyn Source>,
    columns: Vec<String>,
    values: Vec<ArrayRef>,
    partition: BTreeMap<String, String>,
}

impl Partitioned {
    /// Adds the columns that `inner` does not hold itself.
    pub fn wrap(
        inner: Box<dyn Source>,
        mut partition: BTreeMap<String, String>,
    ) -> Box<dyn Source> {
        let held =
            |name: &str| inner.columns().iter().any(|c| normalize_name(c) == normalize_name(name));
        partition.retain(|name, _| !held(name));
        if partition.is_empty() {
            return inner;
        }
        let columns = inner.columns().iter().chain(partition.keys()).cloned().collect();
        let value = |text: &String| Arc::new(StringArray::from(vec![text.as_str()])) as ArrayRef;
        Box::new(Self {
            inner,
            columns,
            values: partition.values().map(value).collect(),
            partition,
        })
    }
}

impl Source for Partitioned {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn columns(&self) -> &[String] {
        &self.columns
    }

    fn pieces(&self) -> Vec<Piece> {
        self.inner.pieces()
    }

    fn read(&self, piece: Piece, columns: &[(usize, Usage)]) -> Result<Batches<'_>, ScanError> {
        let stored = self.inner.columns().len();
        let from_file: Vec<_> = columns.iter().copied().filter(|(at, _)| *at < stored).collect();
        let constant = |(at, _): &(usize, Usage)| self.values.get(at.checked_sub(stored)?);
        let constants: Vec<_> = columns.iter().map(constant).collect();
        let batches: Box<dyn Iterator<Item = _>> = if from_file.is_empty() {
            Box::new(split(piece.part, piece.rows, BATCH_ROWS).map(|b| Ok((b.rows, Vec::new()))))
        } else {
            let sized = |arrays: Vec<ArrayRef>| (arrays.first().map_or(0, |a| a.len()), arrays);
            Box::new(self.inner.read(piece, &from_file)?.map(move |arrays| arrays.map(sized)))
        };
        Ok(Box::new(batches.map(move |batch| {
            let (rows, arrays) = batch?;
            let keys = Int32Array::from_value(0, rows);
            let mut arrays = arrays.into_iter();
            let column = |constant: &Option<&ArrayRef>| match constant {
                Some(value) => {
                    Some(Arc::new(DictionaryArray::new(keys.clone(), Arc::clone(value))) as _)
                }
                None => arrays.next(),
            };
            Ok(constants.iter().filter_map(column).collect())
        })))
    }

    fn pages(&self, piece: Piece, columns: &[usize]) -> Result<Vec<Option<Pages>>, ScanError> {
        let stored = columns.iter().map(|&at| (at < self.inner.columns().len()).then_some(at));
        super::pages_of_stored(self.inner.as_ref(), piece, stored.collect())
    }

    fn data_type(&self, column: usize) -> Option<DataType> {
        self.inner.data_type(column)
    }

    fn digest(&self, abandoned: &dyn Fn() -> bool) -> Result<Option<Digest>, ScanError> {
        // The folder names are data too.
        Ok(self.inner.digest(abandoned)?.map(|file| Digest::of_json(&(file, &self.partition))))
    }

    fn row_number(&self, position: u64) -> u64 {
        self.inner.row_number(position)
    }
}
