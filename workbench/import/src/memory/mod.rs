//! A table that a program hands over in memory, as a source of rows.
//!
//! It has no file to take a digest of, so the digest is of its cells. It does not depend on the
//! order of the columns, on where batches end, or on how a library lays text out.

mod block;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{ArrowError, Field, SchemaRef};
use laas_evalset::{ScanError, Table};
use laas_evidence::Digest;
use rayon::prelude::*;

use crate::nested;
use crate::read::rows::batch;

/// The rows of a column that are hashed together. Changing it changes every digest.
const BLOCK_ROWS: usize = 8192;

/// Arrow batches, such as those of a data frame.
#[derive(Clone, Debug)]
pub struct MemoryTable {
    /// What messages call it.
    pub name: String,
    /// Its columns.
    pub schema: SchemaRef,
    /// Its rows.
    pub batches: Vec<RecordBatch>,
}

/// A job reads a list or a record through its fields, which are columns by now. pandas adds the row numbers of a filtered frame.
fn is_digested(field: &Field) -> bool {
    !field.data_type().is_nested() && !field.name().starts_with("__index_level_")
}

impl MemoryTable {
    /// With the fields inside its lists and records as columns, so that the digest covers them.
    pub(crate) fn with_fields(
        &self,
        wanted: &[&str],
        mapping: &crate::Mapping,
    ) -> Result<Self, ScanError> {
        let names = self.schema.fields().iter().map(|field| field.name().clone()).collect();
        let plain = Table::new(self.name.clone(), Digest::of(""), names, self.batches.clone());
        let fields = nested::Field::all(&plain, wanted, mapping)?;
        let widen = |batch: &RecordBatch| {
            let inner = fields.iter().map(|field| {
                Ok((&field.name, field.values(&self.name, batch.column(field.root))?, true))
            });
            let own = self.schema.fields().iter().zip(batch.columns());
            let own = own.map(|(field, array)| Ok((field.name(), array.clone(), true)));
            RecordBatch::try_from_iter_with_nullable(
                own.chain(inner).collect::<Result<Vec<_>, ScanError>>()?,
            )
            .map_err(|cause| ScanError::column_type(&self.name, "", cause))
        };
        if fields.is_empty() {
            return Ok(self.clone());
        }
        let batches = self.batches.iter().map(widen).collect::<Result<Vec<_>, _>>()?;
        let schema = batches.first().map_or_else(|| self.schema.clone(), RecordBatch::schema);
        Ok(Self { name: self.name.clone(), schema, batches })
    }

    pub(crate) fn source(&self) -> Result<Table, ScanError> {
        let read =
            self.blocks().into_par_iter().map_init(Vec::new, |bytes, rows| self.read(&rows, bytes));
        let (digests, batches): (Vec<_>, Vec<_>) = read.collect::<Result<_, _>>()?;
        let fields = self.schema.fields();
        let described = fields.iter().filter(|field| is_digested(field)).map(|field| {
            let kind = field.data_type();
            (field.name(), kind.primitive_width().map_or("text".to_owned(), |_| kind.to_string()))
        });
        let mut described: Vec<_> = described.collect();
        described.sort_unstable();
        let columns = fields.iter().map(|field| field.name().clone()).collect();
        let digest = Digest::of_json(&(described, digests));
        Ok(Table::new(self.name.clone(), digest, columns, batches.concat()))
    }

    /// Runs of [`BLOCK_ROWS`], each made of parts of batches.
    fn blocks(&self) -> Vec<Vec<RecordBatch>> {
        let (mut blocks, mut block, mut room) = (Vec::new(), Vec::new(), BLOCK_ROWS);
        for held in &self.batches {
            let mut start = 0;
            while start < held.num_rows() {
                let rows = room.min(held.num_rows() - start);
                block.push(held.slice(start, rows));
                (start, room) = (start + rows, room - rows);
                if room == 0 {
                    blocks.push(std::mem::take(&mut block));
                    room = BLOCK_ROWS;
                }
            }
        }
        blocks.extend((!block.is_empty()).then_some(block));
        blocks
    }

    /// A block's digest, and its rows in the form that is quickest to scan.
    fn read(
        &self,
        rows: &[RecordBatch],
        bytes: &mut Vec<u8>,
    ) -> Result<(Digest, Vec<RecordBatch>), ScanError> {
        let unusable =
            |column: &str, cause: String| ScanError::column_type(&self.name, column, cause);
        let (mut digests, mut arrays) = (Vec::new(), vec![Vec::new(); rows.len()]);
        for (at, field) in self.schema.fields().iter().enumerate() {
            let mut parts: Vec<ArrayRef> =
                rows.iter().map(|part| part.column(at).clone()).collect();
            if is_digested(field) {
                bytes.clear();
                block::encode(&mut parts, bytes)
                    .map_err(|cause: ArrowError| unusable(field.name(), cause.to_string()))?;
                digests.push((field.name(), Digest::of(&bytes)));
            }
            arrays.iter_mut().zip(parts).for_each(|(arrays, part)| arrays.push(part));
        }
        digests.sort_unstable();
        let digests: Vec<_> = digests.iter().flat_map(|(_, digest)| digest.bytes()).collect();
        let batches = arrays.into_iter().map(batch).collect::<Result<_, _>>();
        Ok((Digest::of(digests), batches.map_err(|fault| unusable("", fault.to_string()))?))
    }
}
