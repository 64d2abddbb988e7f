//! A quick look at some text, which shows that most ids need no change of spelling.
//!
//! It runs on every row of a scan. So it tests eight bytes at a time, and takes no branch on what
//! differs from one id to the next, such as whether the first character is a digit.

use super::{SHORT_BYTES, UUID_BYTES};

/// What a look has shown.
#[derive(Clone, Copy)]
pub struct Glance {
    /// [`super::canonical`] would change nothing. If false, it still may not.
    pub is_canonical: bool,
    /// It is a whole number with leading zeros.
    pub is_padded: bool,
    has_capitals: bool,
}

impl Glance {
    /// [`super::folded`] would change nothing.
    #[inline(always)]
    pub fn is_folded(self) -> bool {
        self.is_canonical & !self.is_padded & !self.has_capitals
    }
}

/// Looks at text.
#[inline(always)]
pub fn glance(text: &[u8]) -> Glance {
    let (found, first) = (Found::within(text), text.first().copied().unwrap_or_default());
    let has_capitals = found.capitals != 0;
    let is_printable = found.unprintable == 0 || has_only_single_spaces(text);
    let may_change = match text.len() {
        0 => true,
        UUID_BYTES if text.get(8) == Some(&b'-') && text.get(13) == Some(&b'-') => has_capitals,
        4 | 5 if has_capitals && first > b'9' => {
            [&b"true"[..], b"false"].iter().any(|word| text.eq_ignore_ascii_case(word))
        }
        _ => (first <= b'9') & (found.punctuation != 0) && starts_like_number_or_time(text),
    };
    let is_number = found.punctuation | found.above_digits | found.unprintable == 0;
    Glance {
        is_canonical: is_printable & !may_change,
        is_padded: is_number & (first == b'0') & (text.len() > 1),
        has_capitals,
    }
}

/// One look at many texts that lie end to end, each after its length in four bytes, as in Parquet.
/// It costs much less than a [`glance`] at each.
#[derive(Default)]
pub struct ManyTexts {
    /// How many of the lengths' bytes are unusual.
    expected: usize,
    may_hold_uuids: bool,
    is_in_doubt: bool,
}

impl ManyTexts {
    /// Takes the next text.
    #[inline(always)]
    pub fn note(&mut self, text: &[u8]) {
        if !self.note_lengths(text.len(), 1) {
            self.is_in_doubt |= text.len() > SHORT_BYTES || !glance(text).is_canonical;
        }
    }

    /// Takes `count` texts of one length, and says whether that is all there is to know of them.
    #[inline(always)]
    pub fn note_lengths(&mut self, length: usize, count: usize) -> bool {
        // A length below 256 is one byte and three zeros.
        self.expected = self
            .expected
            .wrapping_add(count.wrapping_mul(3 + usize::from(is_unusual(length as u8))));
        self.may_hold_uuids |= length == UUID_BYTES;
        (SHORT_BYTES + 1..256).contains(&length)
    }

    /// Whether all the texts are sure to be canonical, given the bytes that held them.
    pub fn are_canonical(self, bytes: &[u8]) -> bool {
        // A capital in a length counts too, which only makes for a closer look.
        let unusual = match self.may_hold_uuids {
            true => count(bytes, |byte| is_unusual(byte) | byte.is_ascii_uppercase()),
            false => count(bytes, is_unusual),
        };
        !self.is_in_doubt && unusual == self.expected
    }
}

/// White space, control characters and all beyond ASCII, and the marks of numbers and times.
#[inline(always)]
fn is_unusual(byte: u8) -> bool {
    (byte as i8 <= b' ' as i8) | (byte == b'.') | (byte == b':')
}

/// A sum that fits in a byte is compiled to vector instructions.
#[inline(always)]
fn count(bytes: &[u8], counts: impl Fn(u8) -> bool) -> usize {
    let within =
        |run: &[u8]| run.iter().fold(0_u8, |sum, &byte| sum.wrapping_add(counts(byte).into()));
    let (runs, rest) = bytes.as_chunks::<128>();
    runs.iter().map(|run| usize::from(within(run))).sum::<usize>() + usize::from(within(rest))
}

/// Which kinds of byte some text has. Zero means none.
#[derive(Default)]
struct Found {
    /// A space, a control character, or a byte that is not ASCII. The others then mean nothing,
    /// unless the byte is a space.
    unprintable: u64,
    /// A byte below the digits, as the signs and points of numbers are.
    punctuation: u64,
    above_digits: u64,
    capitals: u64,
}

impl Found {
    #[inline(always)]
    fn within(text: &[u8]) -> Self {
        const ONES: u64 = u64::from_ne_bytes([1; 8]);
        const TOP_BITS: u64 = ONES << 7;
        let add = |found: Self, word: &[u8; 8]| {
            let word = u64::from_le_bytes(*word);
            // Sets the top bit of each ASCII byte that is at least `limit`.
            let from = |limit: u8| word.wrapping_add(ONES * u64::from(0x80 - limit));
            Self {
                unprintable: found.unprintable | !from(b'!') | word,
                punctuation: found.punctuation | !from(b'0'),
                above_digits: found.above_digits | from(b'9' + 1),
                capitals: found.capitals | from(b'A') & !from(b'Z' + 1),
            }
        };
        let found = match (text.last_chunk(), text.first_chunk::<4>().zip(text.last_chunk::<4>())) {
            (Some(last), _) => text.as_chunks().0.iter().fold(add(Self::default(), last), add),
            (None, Some((&[a, b, c, d], &[e, f, g, h]))) => {
                add(Self::default(), &[a, b, c, d, e, f, g, h])
            }
            _ => text.iter().fold(Self::default(), |found, &byte| add(found, &[byte; 8])),
        };
        let [unprintable, punctuation, above_digits, capitals] =
            [found.unprintable, found.punctuation, found.above_digits, found.capitals]
                .map(|bits| bits & TOP_BITS);
        Self { unprintable, punctuation, above_digits, capitals }
    }
}

fn has_only_single_spaces(text: &[u8]) -> bool {
    let is_odd = |&[a, b]: &[u8; 2]| !(b' '..=b'~').contains(&a) | (a == b' ') & (b == b' ');
    text.first().is_some_and(u8::is_ascii_graphic)
        && text.last().is_some_and(u8::is_ascii_graphic)
        && !text.array_windows().fold(false, |found, pair| found | is_odd(pair))
}

fn starts_like_number_or_time(text: &[u8]) -> bool {
    let mut rest = text.iter().skip(1).skip_while(|byte| byte.is_ascii_digit());
    matches!(rest.next(), Some(b'.' | b'e' | b'E')) || text.get(13) == Some(&b':')
}
