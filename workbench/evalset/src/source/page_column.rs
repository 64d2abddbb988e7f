//! Text and whole numbers, converted straight from a Parquet column's pages.
//!
//! The scan wants a hash or a small code for each value. Building Arrow arrays on the way would
//! cost more than that does, and a dictionary need be converted only once. Against the parquet
//! crate's Arrow reader, a whole scan of 10 million rows takes 12 to 26% less processor time.

use bytes::{Buf, Bytes};
use parquet::basic::{Encoding, Type};

use super::BATCH_ROWS;
use super::damage::{ROWS_DIFFER, UNDECODABLE};
use super::hybrid::Hybrid;
use super::pages::{Page, Pages, split_off};
use crate::ScanError;

/// Turns a column's values into what the scan keeps of them.
pub(crate) trait Convert {
    type Out: Copy;
    const MISSING: Self::Out;

    /// For text of up to 12 bytes, `view` gives its length and bytes as one number, as Arrow does.
    fn text(&mut self, text: &[u8], view: impl FnOnce() -> u128) -> Self::Out;

    fn whole(&mut self, number: i64) -> Self::Out;

    /// Fills `out` from the front of `bytes`, where each text follows its length. Gives the rest.
    fn texts<'a>(&mut self, bytes: &'a [u8], out: &mut [Self::Out]) -> Option<&'a [u8]> {
        each_text(bytes, out, |text, from| self.text(text, || short_view(from, text.len())))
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
                let page = self.pages.next()?.ok_or_else(|| self.pages.fault(ROWS_DIFFER))?;
                self.start(page, convert).ok_or_else(|| self.pages.fault(UNDECODABLE))?;
                continue;
            }
            while self.pages.to_skip > 0 {
                let mut passed = vec![C::MISSING; self.pages.to_skip.min(BATCH_ROWS)];
                self.decode(convert, &mut passed).ok_or_else(|| self.pages.fault(UNDECODABLE))?;
                self.pages.to_skip -= passed.len();
            }
            let part;
            (part, rest) = rest.split_at_mut(rest.len().min(self.rows_left));
            self.decode(convert, part).ok_or_else(|| self.pages.fault(UNDECODABLE))?;
        }
        Ok(())
    }

    /// Checks, after the piece's last row, that the pages hold none that the footer omits.
    pub fn finish(mut self) -> Result<(), ScanError> {
        while self.pages.ends_chunk {
            match self.pages.next()? {
                None if self.rows_left == 0 => break,
                Some(page) if page.count == 0 => {}
                _ => return Err(self.pages.fault(ROWS_DIFFER)),
            }
        }
        Ok(())
    }

    fn start<C: Convert<Out = T>>(&mut self, page: Page, convert: &mut C) -> Option<()> {
        let Page { is_dictionary, count, encoding, present, mut values, .. } = page;
        if is_dictionary {
            let is_plain = matches!(encoding, Encoding::PLAIN | Encoding::PLAIN_DICTIONARY);
            // Every value takes four bytes at least.
            (is_plain && self.dictionary.is_empty() && count <= values.len() / 4).then_some(())?;
            self.dictionary.resize(count, C::MISSING);
            return read_plain(&mut values, self.pages.stored_as, convert, &mut self.dictionary);
        }
        let present = match present {
            None if self.pages.nullable => {
                let length = values.try_get_u32_le().ok()?;
                split_off(&mut values, length)?
            }
            apart => apart.unwrap_or_default(),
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
        _ => rest = convert.texts(rest, out)?,
    }
    bytes.advance(bytes.len() - rest.len());
    Some(())
}

/// See [`Convert::texts`]. `convert` is given each text, and the bytes from its length on.
#[inline(always)]
pub(crate) fn each_text<'a, T>(
    mut bytes: &'a [u8],
    out: &mut [T],
    mut convert: impl FnMut(&[u8], &[u8]) -> T,
) -> Option<&'a [u8]> {
    for value in out {
        let (length, after) = bytes.split_first_chunk()?;
        let (text, next) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        (*value, bytes) = (convert(text, bytes), next);
    }
    Some(bytes)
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
