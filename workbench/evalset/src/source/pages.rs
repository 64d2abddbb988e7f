//! Text and whole numbers, converted straight from a Parquet column's pages.
//!
//! The scan wants a hash or a small code for each value. Building Arrow arrays on the way would
//! cost more than that does, and a dictionary need be converted only once.

use std::sync::Arc;

use arrow_schema::DataType;
use bytes::{Buf, Bytes};
use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

use super::hybrid::Hybrid;
use super::parquet_file::{ROWS_DIFFER, UNDECODABLE, corrupt, guarded};
use super::steady_file::{SteadyFile, SteadyReader};
use super::{BATCH_ROWS, Piece};
use crate::ScanError;

/// Turns a column's values into what the scan keeps of them.
pub(crate) trait Convert {
    type Out: Copy;
    const MISSING: Self::Out;

    /// For text of up to 12 bytes, `view` gives its length and bytes as one number, as Arrow does.
    fn text(&mut self, text: &[u8], view: impl FnOnce() -> u128) -> Self::Out;

    fn whole(&mut self, number: i64) -> Self::Out;
}

/// The pages of one column of a [`Piece`].
pub struct Pages {
    file: Arc<SteadyFile>,
    reader: SerializedPageReader<SteadyReader>,
    stored_as: Type,
    nullable: bool,
    /// Rows that are still to be passed over: at first, those before the piece.
    to_skip: usize,
    ends_chunk: bool,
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
        let reader = || SerializedPageReader::new(Arc::new(input.clone()), chunk, rows, None);
        Ok(Self {
            reader: guarded(&file, reader)?,
            file,
            stored_as: chunk.column_type(),
            nullable: chunk.column_descr().max_def_level() > 0,
            to_skip: piece.offset,
            ends_chunk: piece.offset + piece.rows == rows,
        })
    }

    /// The next page that is a dictionary or has rows of the piece.
    fn next(&mut self) -> Result<Option<Page>, ScanError> {
        guarded(&self.file, || {
            while self.to_skip > 0
                && let Some(page) = self.reader.peek_next_page()?
                && let Some(rows) = page.num_levels.filter(|&n| !page.is_dict && n <= self.to_skip)
            {
                self.reader.skip_next_page()?;
                self.to_skip -= rows;
            }
            self.reader.get_next_page()
        })
    }
}

/// A column part way through its pages.
pub(crate) struct PageColumn<T> {
    pages: Pages,
    dictionary: Vec<T>,
    // The current page.
    rows_left: usize,
    has_nulls: bool,
    present: Hybrid,
    /// Its values if they are plain; otherwise they are `indexes`.
    plain: Option<Bytes>,
    indexes: Hybrid,
}

impl<T: Copy> PageColumn<T> {
    pub fn new(pages: Pages) -> Self {
        Self {
            pages,
            dictionary: Vec::new(),
            rows_left: 0,
            has_nulls: false,
            present: Hybrid::default(),
            plain: None,
            indexes: Hybrid::default(),
        }
    }

    /// Passes over rows, without decoding any page that holds only those.
    pub fn skip(&mut self, rows: usize) {
        self.pages.to_skip += rows;
    }

    /// Replaces `out` with the next `rows` rows.
    pub fn read<C: Convert<Out = T>>(
        &mut self,
        convert: &mut C,
        rows: usize,
        out: &mut Vec<T>,
    ) -> Result<(), ScanError> {
        out.resize(rows, C::MISSING);
        let mut rest = out.as_mut_slice();
        while !rest.is_empty() {
            if self.pages.to_skip >= self.rows_left {
                self.pages.to_skip -= std::mem::take(&mut self.rows_left);
                let page = self.pages.next()?.ok_or_else(|| self.fault(ROWS_DIFFER))?;
                self.start(page, convert).ok_or_else(|| self.fault(UNDECODABLE))?;
                continue;
            }
            while self.pages.to_skip > 0 {
                let mut passed = vec![C::MISSING; self.pages.to_skip.min(BATCH_ROWS)];
                self.decode(convert, &mut passed).ok_or_else(|| self.fault(UNDECODABLE))?;
                self.pages.to_skip -= passed.len();
            }
            let part;
            (part, rest) = rest.split_at_mut(rest.len().min(self.rows_left));
            self.decode(convert, part).ok_or_else(|| self.fault(UNDECODABLE))?;
        }
        Ok(())
    }

    /// Checks, after the piece's last row, that the pages hold none that the footer omits.
    pub fn finish(mut self) -> Result<(), ScanError> {
        while self.pages.ends_chunk {
            match self.pages.next()? {
                None if self.rows_left == 0 => break,
                Some(page) if page.num_values() == 0 => {}
                _ => return Err(self.fault(ROWS_DIFFER)),
            }
        }
        Ok(())
    }

    fn fault(&self, cause: &str) -> ScanError {
        corrupt(&self.pages.file, cause)
    }

    fn start<C: Convert<Out = T>>(&mut self, page: Page, convert: &mut C) -> Option<()> {
        let (count, encoding) = (page.num_values() as usize, page.encoding());
        let split = |bytes: &mut Bytes, length: u32| {
            (length as usize <= bytes.len()).then(|| bytes.split_to(length as usize))
        };
        let (present, mut values) = match page {
            Page::DictionaryPage { mut buf, .. } => {
                let is_plain = matches!(encoding, Encoding::PLAIN | Encoding::PLAIN_DICTIONARY);
                // Every value takes four bytes at least.
                (is_plain && self.dictionary.is_empty() && count <= buf.len() / 4).then_some(())?;
                self.dictionary.resize(count, C::MISSING);
                return read_plain(&mut buf, self.pages.stored_as, convert, &mut self.dictionary);
            }
            Page::DataPage { buf, .. } if !self.pages.nullable => (Bytes::new(), buf),
            Page::DataPage { mut buf, def_level_encoding: Encoding::RLE, .. } => {
                let length = buf.try_get_u32_le().ok()?;
                (split(&mut buf, length)?, buf)
            }
            Page::DataPage { .. } => return None,
            Page::DataPageV2 { mut buf, rep_levels_byte_len, def_levels_byte_len, .. } => {
                split(&mut buf, rep_levels_byte_len)?;
                (split(&mut buf, def_levels_byte_len)?, buf)
            }
        };
        self.rows_left = count;
        self.present.reset(present, 1)?;
        self.has_nulls = self.pages.nullable && !self.present.starts_with(1, count);
        self.plain = match encoding {
            Encoding::PLAIN => Some(values),
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                // A page of nothing but nulls may leave out even the width.
                let width = values.try_get_u8().unwrap_or(0);
                self.indexes.reset(values, width)?;
                None
            }
            _ => return None,
        };
        Some(())
    }

    /// Fills `out` from the current page.
    fn decode<C: Convert<Out = T>>(&mut self, convert: &mut C, out: &mut [T]) -> Option<()> {
        self.rows_left -= out.len();
        let present = if self.has_nulls { self.present.take(out.len())? } else { &[] };
        present.iter().all(|&flag| flag <= 1).then_some(())?;
        let mut stored = out.len() - present.iter().filter(|&&flag| flag == 0).count();
        let values = out.get_mut(..stored)?;
        if let Some(plain) = &mut self.plain {
            read_plain(plain, self.pages.stored_as, convert, values)?;
        } else {
            let dictionary = self.dictionary.as_slice();
            for (value, &index) in values.iter_mut().zip(self.indexes.take(stored)?) {
                *value = *dictionary.get(index as usize)?;
            }
        }
        // From the end, each value moves past the nulls that come before it.
        for (at, &flag) in present.iter().enumerate().rev() {
            if stored > at {
                break;
            }
            stored -= flag as usize;
            *out.get_mut(at)? = if flag == 0 { C::MISSING } else { *out.get(stored)? };
        }
        Some(())
    }
}

/// Fills `out` from the front of `bytes`.
fn read_plain<C: Convert>(
    bytes: &mut Bytes,
    stored_as: Type,
    convert: &mut C,
    out: &mut [C::Out],
) -> Option<()> {
    let (mut rest, count) = (&**bytes, out.len());
    match stored_as {
        Type::INT32 => {
            for (value, number) in out.iter_mut().zip(fixed(&mut rest, count)?) {
                *value = convert.whole(i32::from_le_bytes(*number).into());
            }
        }
        Type::INT64 => {
            for (value, number) in out.iter_mut().zip(fixed(&mut rest, count)?) {
                *value = convert.whole(i64::from_le_bytes(*number));
            }
        }
        _ => {
            for value in out {
                let (length, after) = rest.split_first_chunk()?;
                let (text, next) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
                *value = convert.text(text, || short_view(rest, text.len()));
                rest = next;
            }
        }
    }
    bytes.advance(bytes.len() - rest.len());
    Some(())
}

/// Takes `count` values of `N` bytes each.
fn fixed<'a, const N: usize>(bytes: &mut &'a [u8], count: usize) -> Option<&'a [[u8; N]]> {
    Some(bytes.split_off(..count * N)?.as_chunks().0)
}

/// The length at the front of `bytes` and the text after it, which is `length` of at most 12 bytes.
#[inline]
fn short_view(bytes: &[u8], length: usize) -> u128 {
    let padded = || std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0));
    let bits = u128::from_le_bytes(bytes.first_chunk().copied().unwrap_or_else(padded));
    const MASKS: [u128; 13] = {
        let (mut masks, mut length) = ([u128::MAX; 13], 0);
        #[expect(clippy::indexing_slicing, reason = "checked when it is compiled")]
        while length < 12 {
            masks[length] = (1 << (32 + 8 * length)) - 1;
            length += 1;
        }
        masks
    };
    bits & MASKS.get(length).unwrap_or(&u128::MAX)
}
