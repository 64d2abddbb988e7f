//! Snappy decompression, two pages at a time.
//!
//! Ids compress to a few bytes of text and a few of repetition, in no order that a processor can
//! predict, so the usual decoder spends most of its time on wrong guesses. This one takes either
//! kind of element without a branch, and works on a second page while the first waits for a load.
//!
//! Against the `snap` crate, a whole scan of 10 million random text ids takes a tenth less processor
//! time. Integer ids gain nothing.

use std::hint::select_unpredictable;

use super::hybrid::varint;

/// No element gives more than 64 bytes for three.
const MAX_EXPANSION: usize = 22;
/// The longest element that has its length in its tag, and the next tag.
const LOOKAHEAD: usize = 66;

/// Decompresses one or two pages, or gives nothing if either is damaged.
pub(super) fn decompress(first: &[u8], second: Option<&[u8]>) -> Option<[Vec<u8>; 2]> {
    let [first, second] = [first, second.unwrap_or_default()].map(|input| {
        // A page with no values may have no bytes at all.
        let (length, start) = if input.is_empty() { (0, 0) } else { varint(input, 0)? };
        (length / MAX_EXPANSION <= input.len()).then_some((input.get(start..)?, length))
    });
    let (first, second) = (first?, second?);
    let [mut one, mut other] = [vec![0; first.1], vec![0; second.1]];
    let streams = [
        Stream { input: first.0, out: &mut one, written: 0 },
        Stream { input: second.0, out: &mut other, written: 0 },
    ];
    // Text that compresses well has longer elements.
    if first.1 / 4 > first.0.len() {
        run::<32>(streams)?
    } else {
        run::<16>(streams)?
    }
    Some([one, other])
}

fn run<const WIDTH: usize>([mut a, mut b]: [Stream; 2]) -> Option<()> {
    while !a.input.is_empty() && !b.input.is_empty() {
        while a.short_element::<WIDTH>().is_some() && b.short_element::<WIDTH>().is_some() {}
        // Neither is at its end: a short element leaves bytes after it.
        (a, b) = (a.any_element()?, b.any_element()?);
    }
    for mut stream in [a, b] {
        while !stream.input.is_empty() {
            while stream.short_element::<WIDTH>().is_some() {}
            stream = stream.any_element()?;
        }
        (stream.written == stream.out.len()).then_some(())?;
    }
    Some(())
}

/// What a tag says. A copy's offset is the masked bytes after the tag, with `high_bits`.
#[derive(Clone, Copy)]
struct Element {
    length: u16,
    mask: u16,
    high_bits: u16,
    /// A copy from nearer than its length overlaps itself, and is not a short element.
    least_offset: u16,
}

#[expect(clippy::indexing_slicing, reason = "checked when it is compiled")]
const fn short_elements(width: u16) -> [Element; 256] {
    let mut table = [Element { length: 0, mask: 0, high_bits: 0, least_offset: 1 }; 256];
    let mut tag = 0;
    while tag < 256 {
        let (length, mask, high_bits) = match tag & 3 {
            0 => ((tag >> 2) + 1, 0, 0),
            1 => ((tag >> 2 & 7) + 4, 0xff, tag >> 5 << 8),
            _ => ((tag >> 2) + 1, 0xffff, 0),
        };
        if length <= width && tag & 3 != 3 {
            let least_offset = if mask == 0 { 0 } else { length };
            table[tag as usize] = Element { length, mask, high_bits, least_offset };
        }
        tag += 1;
    }
    table
}

struct Stream<'a> {
    input: &'a [u8],
    out: &'a mut [u8],
    written: usize,
}

impl Stream<'_> {
    /// Takes the next element if it is of at most `WIDTH` bytes, and far from either end. It copies
    /// all `WIDTH`, and later elements overwrite the excess.
    #[inline(always)]
    fn short_element<const WIDTH: usize>(&mut self) -> Option<()> {
        let [tag, after @ ..] = self.input.first_chunk::<LOOKAHEAD>()?;
        let (tag, table) = (usize::from(*tag), &const { short_elements(WIDTH as u16) });
        let (element, is_text) = (table.get(tag)?, tag & 3 == 0);
        let offset = u16::from_le_bytes(*after.first_chunk()?) & element.mask | element.high_bits;
        if offset < element.least_offset {
            return None;
        }
        let out = self.out.get_mut(..self.written.wrapping_add(WIDTH))?;
        let earlier =
            out.get(self.written.checked_sub(offset.into())?..)?.first_chunk::<WIDTH>()?;
        *out.last_chunk_mut()? = *select_unpredictable(is_text, after.first_chunk()?, earlier);
        self.written = self.written.wrapping_add(element.length.into());
        self.input =
            self.input.get(select_unpredictable(is_text, (tag >> 2) + 2, (tag & 3) + 1)..)?;
        Some(())
    }

    #[inline(always)]
    fn any_element(mut self) -> Option<Self> {
        let tag = usize::from(*self.input.split_off_first()?);
        let mut number = |bytes: usize| {
            let bytes = self.input.split_off(..bytes)?.iter().rev();
            Some(bytes.fold(0, |number, &byte| number << 8 | usize::from(byte)))
        };
        let (length, offset) = match (tag & 3, tag >> 2) {
            (0, short @ ..60) => (short + 1, None),
            (0, long) => (number(long - 59)?.checked_add(1)?, None),
            (1, bits) => ((bits & 7) + 4, Some(number(1)? | tag >> 5 << 8)),
            (2, bits) => (bits + 1, Some(number(2)?)),
            (_, bits) => (bits + 1, Some(number(4)?)),
        };
        let out = self.out.get_mut(..self.written.checked_add(length)?)?;
        match offset {
            None => out.get_mut(self.written..)?.copy_from_slice(self.input.split_off(..length)?),
            Some(offset) => {
                let (from, mut to) =
                    (self.written.checked_sub(offset).filter(|_| offset > 0)?, self.written);
                // What has been copied can be copied again, so an overlap doubles at each step.
                while to < out.len() {
                    let part = (to - from).min(out.len() - to);
                    out.copy_within(from..from + part, to);
                    to += part;
                }
            }
        }
        self.written += length;
        Some(self)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::decompress;

    fn sample(rng: &mut ChaCha8Rng) -> Vec<u8> {
        let (mut bytes, letters) = (vec![0], rng.random_range(1..=255));
        let (size, longest) = (1 << rng.random_range(0..15), 1 << rng.random_range(1..9));
        while bytes.len() < size {
            let (back, copies) = (rng.random_range(1..=bytes.len()), rng.random_bool(0.5));
            for _ in 0..rng.random_range(0..longest) {
                bytes.push(if copies {
                    bytes[bytes.len() - back]
                } else {
                    rng.random_range(0..letters)
                });
            }
        }
        bytes
    }

    #[test]
    fn it_agrees_with_the_snap_crate_on_sound_and_damaged_input() {
        let rng = &mut ChaCha8Rng::seed_from_u64(1);
        let compress = |bytes: &Vec<u8>| snap::raw::Encoder::new().compress_vec(bytes).unwrap();
        for _ in 0..300 {
            let pages = [sample(rng), sample(rng)];
            let [first, second] = pages.each_ref().map(compress);
            assert!(decompress(&first, Some(&second)).unwrap() == pages);
            for _ in 0..5 {
                let (mut damaged, at) = (first.clone(), rng.random_range(0..first.len()));
                damaged[at] = rng.random();
                damaged.truncate(if rng.random_bool(0.1) { at + 1 } else { first.len() });
                let expected = snap::raw::Decoder::new().decompress_vec(&damaged).ok();
                assert!(decompress(&damaged, None).map(|[page, _]| page) == expected);
                assert!(decompress(&second, Some(&damaged)).map(|[_, page]| page) == expected);
            }
        }
        // No compressor here writes an offset of four bytes.
        assert_eq!(decompress(b"\x07\x04ab\x13\x02\0\0\0", None).unwrap()[0], b"abababa");
    }
}
