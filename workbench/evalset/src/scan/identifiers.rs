//! Hashes of ids and of clusters' names.

use std::marker::PhantomData;

use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::source::Convert;

/// A hash that is never zero, which stands for a missing value.
pub(super) trait IdHash: Copy + PartialEq {
    const MISSING: Self;

    fn of_text(text: &[u8]) -> Self;

    /// Quicker than hashing the digits, but unrelated to their hash.
    fn of_number(number: i64) -> Self;
}

impl IdHash for u64 {
    const MISSING: Self = 0;

    #[inline(always)]
    fn of_text(text: &[u8]) -> Self {
        xxh3_64(text).max(1)
    }

    #[inline]
    fn of_number(number: i64) -> Self {
        Self::of_text(&number.to_le_bytes())
    }
}

/// A fingerprint: its top 96 bits count, and the low ones are free for a tag or a row number.
/// Among a billion values the chance that any two share one is below 1 in 10¹¹.
impl IdHash for u128 {
    const MISSING: Self = 0;

    #[inline(always)]
    fn of_text(text: &[u8]) -> Self {
        xxh3_128(text) | 1
    }

    #[inline]
    fn of_number(number: i64) -> Self {
        Self::of_text(&number.to_le_bytes())
    }
}

/// Hashes identifiers, without their outer spaces.
pub(super) struct Hasher<T> {
    /// Whether a number can be hashed as it is, since it will never be compared with text.
    only_numbers: bool,
    hash: PhantomData<T>,
}

impl<T> Hasher<T> {
    pub fn new(only_numbers: bool) -> Self {
        Self { only_numbers, hash: PhantomData }
    }
}

impl<T: IdHash> Convert for Hasher<T> {
    type Out = T;
    const MISSING: T = T::MISSING;

    #[inline(always)]
    fn text(&mut self, text: &[u8], _: impl FnOnce() -> u128) -> T {
        match trim(text) {
            [] => T::MISSING,
            text => T::of_text(text),
        }
    }

    #[inline]
    fn whole(&mut self, number: i64) -> T {
        if self.only_numbers {
            T::of_number(number)
        } else {
            T::of_text(itoa::Buffer::new().format(number).as_bytes())
        }
    }
}

/// Removes outer spaces, the no-break ones of spreadsheets included. Raw bytes stay as they are.
#[inline]
pub(super) fn trim(bytes: &[u8]) -> &[u8] {
    match bytes {
        [first, .., last] if first.is_ascii_graphic() && last.is_ascii_graphic() => bytes,
        _ => trim_slowly(bytes),
    }
}

#[cold]
fn trim_slowly(bytes: &[u8]) -> &[u8] {
    str::from_utf8(bytes).map_or(bytes, |text| text.trim().as_bytes())
}
