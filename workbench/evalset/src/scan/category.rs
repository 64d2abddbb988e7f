//! Turns a column with few distinct values into small numbers.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, DictionaryArray};
use arrow_schema::ArrowError;
use hashbrown::HashMap;

use super::values::Keys;
use crate::source::Convert;

/// Arrow keeps text of up to this length inside the view itself.
const INLINE_BYTES: u32 = 12;
const RECENT_SLOTS: usize = 256;
const MISSING: u32 = 0;

/// One column's values as one thread has met them. Code 0 is a missing value.
pub(super) struct Category {
    values: Vec<Box<[u8]>>,
    codes: HashMap<Vec<u8>, u32>,
    /// Short text and numbers lately seen, by their raw bits.
    recent: Box<[(u128, u32); RECENT_SLOTS]>,
    /// The current dictionary, which a row group's batches share, and its codes.
    dictionary: Option<(ArrayRef, Vec<u32>)>,
}

impl Category {
    pub fn new() -> Self {
        // No text or number has all bits set.
        let recent = Box::new([(u128::MAX, MISSING); RECENT_SLOTS]);
        Self { values: vec![Box::default()], codes: HashMap::new(), recent, dictionary: None }
    }

    /// How many codes there are so far.
    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// The value behind a code, as it was stored. It is empty for a missing one.
    pub fn value(&self, code: u32) -> &[u8] {
        self.values.get(code as usize).map_or(&[], |value| value)
    }

    /// Replaces `out` with the code of each row.
    pub fn encode(&mut self, array: &ArrayRef, out: &mut Vec<u32>) -> Result<(), ArrowError> {
        match array.as_dictionary_opt::<Int32Type>() {
            Some(dictionary) => self.encode_dictionary(dictionary, out),
            None => Keys::new(array).map(|keys| keys.convert(self, out)),
        }
    }

    fn encode_dictionary(
        &mut self,
        array: &DictionaryArray<Int32Type>,
        out: &mut Vec<u32>,
    ) -> Result<(), ArrowError> {
        let values = array.values();
        let codes = match self.dictionary.take() {
            Some((known, codes)) if known.to_data().ptr_eq(&values.to_data()) => codes,
            _ => {
                let mut codes = Vec::new();
                self.encode(values, &mut codes)?;
                codes
            }
        };
        let keys = array.keys().values().iter();
        out.clear();
        out.extend(keys.map(|&key| codes.get(key as usize).copied().unwrap_or(MISSING)));
        if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
            out.iter_mut().zip(nulls).for_each(|(code, valid)| *code *= u32::from(valid));
        }
        self.dictionary = Some((Arc::clone(values), codes));
        Ok(())
    }

    #[inline]
    #[expect(clippy::indexing_slicing, reason = "the slot is a byte, and there are 256")]
    fn recall(&mut self, bits: u128, look_up: impl FnOnce(&mut Self) -> u32) -> u32 {
        let folded = bits as u64 ^ (bits >> 64) as u64;
        let slot = (folded.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as usize;
        if self.recent[slot].0 != bits {
            self.recent[slot] = (bits, look_up(self));
        }
        self.recent[slot].1
    }

    #[inline(never)]
    fn intern(&mut self, value: &[u8]) -> u32 {
        *self.codes.entry_ref(value).or_insert_with(|| {
            self.values.push(value.into());
            self.values.len() as u32 - 1
        })
    }
}

impl Convert for Category {
    type Out = u32;
    const MISSING: u32 = MISSING;

    #[inline]
    fn text(&mut self, text: &[u8], view: impl FnOnce() -> u128) -> u32 {
        if text.len() <= INLINE_BYTES as usize {
            self.recall(view(), |category| category.intern(text))
        } else {
            self.intern(text)
        }
    }

    #[inline]
    fn whole(&mut self, number: i64) -> u32 {
        // A length that no inline text has keeps numbers and text apart.
        let bits = u128::from(number as u64) << 32 | u128::from(INLINE_BYTES + 1);
        self.recall(bits, |category| category.intern(number.to_string().as_bytes()))
    }
}
