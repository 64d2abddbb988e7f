//! Hashes of ids and of clusters' names.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hasher as _};
use std::marker::PhantomData;

use laas_counts::canonical::{ManyTexts, canonical, folded, glance, is_rounded, unpadded};
use xxhash_rust::xxh3::xxh3_128;

use crate::source::{Convert, each_text};
use crate::stored::text_of_bytes;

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
        // These are never stored, so the quickest good hash will do.
        let mut hasher = foldhash::quality::FixedState::default().build_hasher();
        hasher.write(text);
        hasher.finish().max(1)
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

/// Which spelling of an identifier is hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spelling {
    /// That of an id.
    Canonical,
    /// That of a cluster's name.
    Folded,
    /// That of an id once it has been through a program that took it for a number.
    Unpadded,
    /// As it is stored, without its outer spaces, which is what version 0.1.0 hashed.
    AsStored,
    /// A UUID's 16 bytes, which version 0.1.0 hashed where a Parquet file held it as a UUID.
    UuidBytes,
}

/// What a scan has seen of how ids are written.
#[derive(Clone, Copy, Default)]
pub(crate) struct Spellings {
    /// Whether some id was not stored in the spelling that was hashed.
    pub has_respelled: bool,
    /// Whether some id is a number with leading zeros.
    pub has_padded: bool,
}

impl Spellings {
    pub fn and(self, other: Self) -> Self {
        Self {
            has_respelled: self.has_respelled || other.has_respelled,
            has_padded: self.has_padded || other.has_padded,
        }
    }
}

/// Hashes identifiers.
pub(super) struct Hasher<T> {
    pub spelling: Spelling,
    /// Whether a number can be hashed as it is, since it will never be compared with text.
    only_numbers: bool,
    pub met: Spellings,
    /// Whether to hash a page as it is and check it afterwards, which leaves `met` incomplete.
    pub expects_canonical: bool,
    /// The first text that had lost digits. It was hashed as a missing value.
    pub rounded: Option<String>,
    hash: PhantomData<T>,
}

impl<T: IdHash> Hasher<T> {
    pub fn new(spelling: Spelling, only_numbers: bool) -> Self {
        Self {
            spelling,
            only_numbers,
            met: Spellings::default(),
            expects_canonical: false,
            rounded: None,
            hash: PhantomData,
        }
    }

    #[inline(never)]
    fn respell(&mut self, bytes: &[u8]) -> T {
        let text = text_of_bytes(bytes);
        if is_rounded(&text) {
            self.rounded.get_or_insert_with(|| text.into_owned());
            return T::MISSING;
        }
        let stored = if let Cow::Borrowed(text) = text { text.trim().as_bytes() } else { bytes };
        let (spelled, raw);
        let spelled = match self.spelling {
            Spelling::AsStored => stored,
            Spelling::UuidBytes => {
                raw = hex::decode(text.trim().replace('-', ""));
                raw.as_deref().unwrap_or(stored)
            }
            spelling => {
                spelled =
                    if spelling == Spelling::Folded { folded(&text) } else { canonical(&text) };
                if spelling == Spelling::Unpadded { unpadded(&spelled) } else { &spelled }
                    .as_bytes()
            }
        };
        self.met.has_respelled |= spelled != stored;
        self.met.has_padded |= glance(spelled).is_padded;
        if spelled.is_empty() { T::MISSING } else { T::of_text(spelled) }
    }
}

impl<T: IdHash> Convert for Hasher<T> {
    type Out = T;
    const MISSING: T = T::MISSING;

    #[inline(always)]
    fn text(&mut self, text: &[u8], _: impl FnOnce() -> u128) -> T {
        let glance = glance(text);
        self.met.has_padded |= glance.is_padded;
        match self.spelling {
            Spelling::Canonical if glance.is_canonical => T::of_text(text),
            Spelling::Unpadded if glance.is_canonical & !glance.is_padded => T::of_text(text),
            Spelling::Folded if glance.is_folded() => T::of_text(text),
            _ => self.respell(text),
        }
    }

    fn texts<'a>(&mut self, bytes: &'a [u8], out: &mut [T]) -> Option<&'a [u8]> {
        if self.expects_canonical {
            let (many, rest) = match hash_equal_lengths(bytes, out) {
                Some(hashed) => hashed,
                None => {
                    let mut many = ManyTexts::default();
                    let rest = each_text(bytes, out, |text, _| {
                        many.note(text);
                        T::of_text(text)
                    })?;
                    (many, rest)
                }
            };
            if many.are_canonical(bytes.get(..bytes.len() - rest.len())?) {
                return Some(rest);
            }
            self.expects_canonical = false;
        }
        each_text(bytes, out, |text, _| self.text(text, || 0))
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

/// Most ids are all of one length. None then has to wait for the length of the one before it.
#[inline(never)]
fn hash_equal_lengths<'a, T: IdHash>(
    bytes: &'a [u8],
    out: &mut [T],
) -> Option<(ManyTexts, &'a [u8])> {
    let (prefix, mut many) = (bytes.first_chunk()?, ManyTexts::default());
    let length = u32::from_le_bytes(*prefix) as usize;
    many.note_lengths(length, out.len()).then_some(())?;
    let (texts, rest) = bytes.split_at_checked((4 + length) * out.len())?;
    for (hash, text) in out.iter_mut().zip(texts.chunks_exact(4 + length)) {
        let (_, text) = text.split_first_chunk::<4>().filter(|(stated, _)| *stated == prefix)?;
        *hash = T::of_text(text);
    }
    Some((many, rest))
}

/// An id as a person would look for it in the file.
pub(super) fn shown(bytes: &[u8]) -> String {
    text_of_bytes(bytes).trim().to_owned()
}
