//! Some rows of one column as bytes to hash, which depend on nothing but the cells.
//!
//! Labels are a few short values, so they are numbered. That leaves one byte a row to hash, and the
//! scan reads the numbers in place of the text.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{
    Array, ArrayRef, DictionaryArray, GenericStringArray, Int32Array, OffsetSizeTrait,
    StringViewArray,
};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType};

use crate::read::regular_csv::{INLINE_BYTES, view};

/// A block starts with one of these.
const NUMBERED: u8 = 0;
const WRITTEN_OUT: u8 = 1;
/// A cell that is written out starts with one of these, or else with its length.
const MISSING: u8 = 254;
const LONG: u8 = 255;

/// The most different values that are numbered.
const MOST_VALUES: usize = 64;
/// No view of text and no integer has all its bits set.
const NO_VALUE: u128 = u128::MAX;

/// Appends the encoding of `parts`, and may replace them with equal arrays.
pub(super) fn encode(parts: &mut [ArrayRef], out: &mut Vec<u8>) -> Result<(), ArrowError> {
    for part in parts.iter_mut() {
        if let DataType::Dictionary(_, values) = part.data_type()
            && values.is_string()
        {
            *part = cast(part, &DataType::Utf8View)?;
        }
    }
    let mut numbering = Numbering::new();
    if parts.iter().try_for_each(|part| numbering.add_array(part)).is_none() {
        out.push(WRITTEN_OUT);
        return parts.iter().try_for_each(|part| write_out(part, out));
    }
    let Numbering { values, codes, .. } = numbering;
    out.extend([NUMBERED, values.len() as u8]);
    out.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    out.extend_from_slice(&codes);

    let mut codes = codes.as_slice();
    for part in parts.iter_mut().filter(|part| part.data_type().is_string()) {
        let own = codes.split_off(..part.len()).unwrap_or_default();
        let keys = Int32Array::try_new(
            own.iter().map(|&code| i32::from(code)).collect(),
            part.nulls().cloned(),
        )?;
        let views = values.iter().map(|&view| if view == NO_VALUE { 0 } else { view });
        let text = StringViewArray::try_new(views.collect(), Vec::new(), None)?;
        *part = Arc::new(DictionaryArray::try_new(keys, Arc::new(text))?);
    }
    Ok(())
}

/// Values by their raw bits, in the order that they were met, and each row's place among them.
struct Numbering {
    values: Vec<u128>,
    codes: Vec<u8>,
    /// The code that each hash last stood for.
    recent: [u8; 256],
}

impl Numbering {
    fn new() -> Self {
        Self { values: Vec::new(), codes: Vec::new(), recent: [0; 256] }
    }

    /// Nothing if the cells are too long, too varied, or neither text nor integers.
    fn add_array(&mut self, part: &ArrayRef) -> Option<()> {
        match part.data_type() {
            DataType::Utf8 => self.add_text(part.as_string::<i32>()),
            DataType::LargeUtf8 => self.add_text(part.as_string::<i64>()),
            DataType::Utf8View => {
                let short = |&view: &u128| (view as u32 as usize <= INLINE_BYTES).then_some(view);
                self.add(part, part.as_string_view().views().iter().map(short))
            }
            kind if kind.is_signed_integer() => {
                let numbers = cast(part, &DataType::Int64).ok()?;
                let numbers = numbers.as_primitive::<Int64Type>().values().iter();
                self.add(part, numbers.map(|&number| Some(u128::from(number as u64))))
            }
            _ => None,
        }
    }

    fn add_text<Offset: OffsetSizeTrait>(
        &mut self,
        part: &GenericStringArray<Offset>,
    ) -> Option<()> {
        let views = part.value_offsets().array_windows().map(|[start, end]| {
            let (start, length) = (start.as_usize(), end.as_usize() - start.as_usize());
            (length <= INLINE_BYTES).then(|| view(part.value_data(), start, length))
        });
        self.add(part, views)
    }

    #[expect(clippy::indexing_slicing, reason = "the slot is a byte, and there are 256")]
    fn add(&mut self, part: &dyn Array, cells: impl Iterator<Item = Option<u128>>) -> Option<()> {
        let (nulls, start) = (part.nulls(), self.codes.len());
        self.codes.resize(start + part.len(), 0);
        for ((at, cell), code) in cells.enumerate().zip(self.codes.iter_mut().skip(start)) {
            let bits = if nulls.is_some_and(|nulls| nulls.is_null(at)) { NO_VALUE } else { cell? };
            let folded = bits as u64 ^ (bits >> 64) as u64;
            let slot =
                &mut self.recent[(folded.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as usize];
            if self.values.get(usize::from(*slot)) != Some(&bits) {
                let known = self.values.iter().position(|&value| value == bits);
                *slot = known.or(Some(self.values.len()).filter(|&next| next < MOST_VALUES))? as u8;
                self.values.extend(known.is_none().then_some(bits));
            }
            *code = *slot;
        }
        Some(())
    }
}

fn write_out(part: &ArrayRef, out: &mut Vec<u8>) -> Result<(), ArrowError> {
    let mut write = |cell: Option<&[u8]>| {
        match cell.map(|bytes| (bytes.len(), u8::try_from(bytes.len()))) {
            None => out.push(MISSING),
            Some((_, Ok(length @ ..MISSING))) => out.push(length),
            Some((length, _)) => {
                out.extend([LONG].into_iter().chain((length as u64).to_le_bytes()))
            }
        }
        out.extend_from_slice(cell.unwrap_or_default());
    };
    let mut write_text = |cell: Option<&str>| write(cell.map(str::as_bytes));
    match part.data_type() {
        DataType::Utf8 => part.as_string::<i32>().iter().for_each(&mut write_text),
        DataType::LargeUtf8 => part.as_string::<i64>().iter().for_each(&mut write_text),
        kind if let Some(width) = kind.primitive_width() => {
            let data = part.to_data();
            let values = data.buffers().iter().flat_map(|bytes| bytes.chunks_exact(width));
            let values = values.skip(data.offset()).take(data.len()).enumerate();
            values.for_each(|(at, value)| write(data.is_valid(at).then_some(value)));
        }
        _ => {
            let bytes = |part: &ArrayRef| cast(part, &DataType::BinaryView);
            let bytes = bytes(part).or_else(|_| bytes(&cast(part, &DataType::Utf8View)?))?;
            bytes.as_binary_view().iter().for_each(write);
        }
    }
    Ok(())
}
