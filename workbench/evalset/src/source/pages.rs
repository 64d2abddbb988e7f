//! The pages of a Parquet column, found, checked and decompressed.

use std::sync::Arc;

use arrow_schema::DataType;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding, Type};
use parquet::column::page::{self, PageReader};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

use super::damage::{UNDECODABLE, corrupt, guarded};
use super::steady_file::{SteadyFile, SteadyReader};
use super::{Piece, snappy};
use crate::ScanError;

/// A page of either of the format's versions.
pub(super) struct Page {
    pub is_dictionary: bool,
    /// Its rows, or a dictionary's values.
    pub count: usize,
    pub encoding: Encoding,
    /// Which rows have a value, where that is not kept at the front of `values`.
    pub present: Option<Bytes>,
    pub values: Bytes,
    is_compressed: bool,
}

/// The pages of one column of a [`Piece`].
pub struct Pages {
    file: Arc<SteadyFile>,
    reader: SerializedPageReader<SteadyReader>,
    /// Whether `reader` leaves its pages to be decompressed here.
    is_snappy: bool,
    /// A page that was decompressed together with the one before it.
    ahead: Option<Page>,
    pub(super) stored_as: Type,
    pub(super) nullable: bool,
    /// Rows that are still to be passed over: at first, those before the piece.
    pub(super) to_skip: usize,
    pub(super) ends_chunk: bool,
}

impl Pages {
    /// Whether a column that Arrow would give as `data_type` can be read this way.
    pub(super) fn can_read(chunk: &ColumnChunkMetaData, data_type: &DataType) -> bool {
        use Encoding as E;
        #[expect(deprecated, reason = "Spark lists it for the levels that a flat column lacks")]
        let known = [E::PLAIN, E::PLAIN_DICTIONARY, E::RLE_DICTIONARY, E::RLE, E::BIT_PACKED];
        let nullable = chunk.column_descr().max_def_level() > 0;
        (data_type.is_signed_integer() || matches!(data_type, DataType::Utf8 | DataType::Binary))
            && chunk.encodings().all(|encoding| known.contains(&encoding))
            && chunk.encodings().any(|encoding| encoding == E::RLE || !nullable)
    }

    pub(super) fn new(
        input: &SteadyReader,
        group: &RowGroupMetaData,
        chunk: &ColumnChunkMetaData,
        piece: Piece,
    ) -> Result<Self, ScanError> {
        let (file, rows) = (Arc::clone(input.file()), group.num_rows() as usize);
        let is_snappy = chunk.compression() == Compression::SNAPPY;
        let reader = || {
            let codec = if is_snappy { Compression::UNCOMPRESSED } else { chunk.compression() };
            let chunk = chunk.clone().into_builder().set_compression(codec).build()?;
            SerializedPageReader::new(Arc::new(input.clone()), &chunk, rows, None)
        };
        Ok(Self {
            reader: guarded(&file, reader)?,
            file,
            is_snappy,
            ahead: None,
            stored_as: chunk.column_type(),
            nullable: chunk.column_descr().max_def_level() > 0,
            to_skip: piece.offset,
            ends_chunk: piece.offset + piece.rows == rows,
        })
    }

    /// The next page, passing over those that hold only rows to be skipped.
    pub(super) fn next(&mut self) -> Result<Option<Page>, ScanError> {
        if self.ahead.is_some() {
            return Ok(self.ahead.take());
        }
        let mut next = self.read()?;
        if let Some(page) = next.as_mut().filter(|page| self.is_snappy && page.is_compressed) {
            if self.to_skip == 0 {
                self.ahead = self.read()?;
            }
            let ahead = self.ahead.as_mut().filter(|page| page.is_compressed);
            let both = snappy::decompress(&page.values, ahead.as_ref().map(|page| &*page.values));
            let both = both.ok_or_else(|| corrupt(&self.file, UNDECODABLE))?;
            for (page, values) in std::iter::once(page).chain(ahead).zip(both) {
                page.values = values.into();
            }
        }
        Ok(next)
    }

    pub(super) fn fault(&self, cause: &str) -> ScanError {
        corrupt(&self.file, cause)
    }

    fn read(&mut self) -> Result<Option<Page>, ScanError> {
        let stored = guarded(&self.file, || {
            while self.to_skip > 0
                && let Some(page) = self.reader.peek_next_page()?
                && let Some(rows) = page.num_levels.filter(|&n| !page.is_dict && n <= self.to_skip)
            {
                self.reader.skip_next_page()?;
                self.to_skip -= rows;
            }
            self.reader.get_next_page()
        })?;
        stored.map(|page| self.open(page).ok_or_else(|| self.fault(UNDECODABLE))).transpose()
    }

    fn open(&self, stored: page::Page) -> Option<Page> {
        use page::Page::{DataPage, DataPageV2, DictionaryPage};
        let mut page = Page {
            is_dictionary: stored.is_dictionary_page(),
            count: stored.num_values() as usize,
            encoding: stored.encoding(),
            present: None,
            values: stored.buffer().clone(),
            is_compressed: true,
        };
        match stored {
            DictionaryPage { .. } => {}
            DataPage { def_level_encoding, .. } => {
                (def_level_encoding == Encoding::RLE || !self.nullable).then_some(())?;
            }
            DataPageV2 { rep_levels_byte_len, def_levels_byte_len, is_compressed, .. } => {
                split_off(&mut page.values, rep_levels_byte_len)?;
                page.present = Some(split_off(&mut page.values, def_levels_byte_len)?);
                page.is_compressed = is_compressed;
            }
        }
        Some(page)
    }
}

/// Takes the first `length` bytes, if there are so many.
pub(super) fn split_off(bytes: &mut Bytes, length: u32) -> Option<Bytes> {
    (length as usize <= bytes.len()).then(|| bytes.split_to(length as usize))
}
