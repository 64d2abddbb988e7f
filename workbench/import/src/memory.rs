//! A table that a program hands over in memory, as a source of rows.
//!
//! It has no file to take a digest of, so the digest is of its cells. It does not depend on the
//! order of the columns, on where batches end, or on how a library lays text out.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, SchemaRef};
use laas_evalset::{ScanError, Table};
use laas_evidence::Digest;
use rayon::prelude::*;

/// The rows of a column that are encoded and hashed together. Changing it changes every digest.
const BLOCK_ROWS: usize = 8192;
/// The first byte of an encoded cell is one of these, or else its length.
const MISSING: u8 = 253;
const REPEATED: u8 = 254;
const LONG: u8 = 255;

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

impl MemoryTable {
    pub(crate) fn source(&self) -> Result<Table, ScanError> {
        let fields = self.schema.fields();
        // No job can read a list or a record. pandas adds the row numbers of a filtered frame.
        let readable = fields.par_iter().enumerate().filter(|(_, field)| {
            !field.data_type().is_nested() && !field.name().starts_with("__index_level_")
        });
        let digests = readable.map(|(at, field)| {
            let unusable = |cause: ArrowError| ScanError::ColumnType {
                file: self.name.clone(),
                column: field.name().clone(),
                cause: cause.to_string(),
            };
            let width = field.data_type().primitive_width();
            let blocks = self.blocks(at).into_par_iter().map_init(Vec::new, |encoded, block| {
                encoded.clear();
                match width {
                    Some(width) => encode_fixed(&block, width, encoded),
                    None => encode_text(&block, encoded)?,
                }
                Ok(Digest::of(encoded))
            });
            let kind = width.map_or("text".to_owned(), |_| field.data_type().to_string());
            Ok((field.name(), kind, blocks.collect::<Result<Vec<_>, _>>().map_err(unusable)?))
        });
        let mut digests = digests.collect::<Result<Vec<_>, ScanError>>()?;
        digests.sort_unstable();
        let columns = fields.iter().map(|field| field.name().clone()).collect();
        Ok(Table::new(self.name.clone(), Digest::of_json(&digests), columns, self.batches.clone()))
    }

    /// A column in runs of [`BLOCK_ROWS`], each made of parts of batches.
    fn blocks(&self, column: usize) -> Vec<Vec<ArrayRef>> {
        let (mut blocks, mut block, mut room) = (Vec::new(), Vec::new(), BLOCK_ROWS);
        for array in self.batches.iter().map(|batch| batch.column(column)) {
            let mut start = 0;
            while start < array.len() {
                let rows = room.min(array.len() - start);
                block.push(array.slice(start, rows));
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
}

fn encode_fixed(block: &[ArrayRef], width: usize, out: &mut Vec<u8>) {
    let parts: Vec<_> = block.iter().map(Array::to_data).collect();
    let cells = parts.iter().flat_map(|part| {
        let values = part.buffers().iter().flat_map(move |bytes| bytes.chunks_exact(width));
        let values = values.skip(part.offset()).take(part.len()).enumerate();
        values.map(|(at, value)| part.is_valid(at).then_some(value))
    });
    encode(cells, out);
}

fn encode_text(block: &[ArrayRef], out: &mut Vec<u8>) -> Result<(), ArrowError> {
    let bytes = |part: &ArrayRef| cast(part, &DataType::BinaryView);
    let parts =
        block.iter().map(|part| bytes(part).or_else(|_| bytes(&cast(part, &DataType::Utf8View)?)));
    let parts = parts.collect::<Result<Vec<_>, _>>()?;
    encode(parts.iter().flat_map(|part| part.as_binary_view()), out);
    Ok(())
}

/// Most labels repeat the one above, and so cost one byte to hash.
fn encode<'a>(cells: impl Iterator<Item = Option<&'a [u8]>>, out: &mut Vec<u8>) {
    let mut above = None;
    cells.for_each(|cell| match (cell, std::mem::replace(&mut above, cell)) {
        (None, _) => out.push(MISSING),
        (cell, above) if cell == above => out.push(REPEATED),
        (Some(bytes), _) => {
            match u8::try_from(bytes.len()) {
                Ok(length @ ..MISSING) => out.push(length),
                _ => out.extend([LONG].into_iter().chain((bytes.len() as u64).to_le_bytes())),
            }
            out.extend_from_slice(bytes);
        }
    });
}
