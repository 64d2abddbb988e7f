//! Parquet's mix of repeated and bit-packed runs, which holds dictionary indexes and null flags.

use bytes::Bytes;

/// Values are packed in groups of this many.
const GROUP: usize = 8;
/// Enough bytes to read any value of a group as one word.
const WINDOW: usize = 40;

#[derive(Default)]
pub(super) struct Hybrid {
    bytes: Bytes,
    at: usize,
    width: usize,
    /// Values left in the current run, and their value if it is a repeated one.
    left: usize,
    repeated: Option<u32>,
    /// Runs are decoded a group at a time, so a few values beyond the last ones taken wait here.
    values: Vec<u32>,
    waiting: std::ops::Range<usize>,
}

impl Hybrid {
    /// Starts on other bytes, in which a value has `width` bits.
    pub fn reset(&mut self, bytes: Bytes, width: u8) -> Option<()> {
        let values = std::mem::take(&mut self.values);
        *self = Self { bytes, width: width.into(), values, ..Self::default() };
        (width <= 32).then_some(())
    }

    /// Whether the bytes start with `count` copies of `value` in one run.
    pub fn starts_with(&self, value: u8, count: usize) -> bool {
        let run = varint(&self.bytes, 0).filter(|(header, _)| header & 1 == 0);
        run.is_some_and(|(header, at)| header >> 1 >= count && self.bytes.get(at) == Some(&value))
    }

    /// The next `count` values, or nothing if the bytes do not hold them.
    pub fn take(&mut self, count: usize) -> Option<&[u32]> {
        // Labels take few bits, and a width that is known when it is compiled unpacks faster.
        match self.width {
            1 => self.take_of_width(count, 1),
            2 => self.take_of_width(count, 2),
            3 => self.take_of_width(count, 3),
            4 => self.take_of_width(count, 4),
            width => self.take_of_width(count, width),
        }
    }

    #[inline(always)]
    fn take_of_width(&mut self, count: usize, width: usize) -> Option<&[u32]> {
        self.values.copy_within(self.waiting.clone(), 0);
        self.values.resize(self.values.len().max(count + 4 * GROUP), 0);
        let (bytes, out) = (&*self.bytes, self.values.as_mut_slice());
        let (mut at, mut left, mut repeated) = (self.at, self.left, self.repeated);
        let mut filled = self.waiting.len();
        while filled < count {
            if left == 0 {
                let kind;
                (kind, at) = varint(bytes, at)?;
                (left, repeated) = ((kind >> 1) * GROUP, None);
                if kind & 1 == 0 {
                    let value = bytes.get(at..at + width.div_ceil(8))?.iter().rev();
                    repeated = Some(value.fold(0, |value, &byte| value << 8 | u32::from(byte)));
                    (left, at) = (kind >> 1, at + width.div_ceil(8));
                }
            }
            let run = left.min(count - filled);
            let run = if let Some(value) = repeated {
                // Writing past a short run spares a branch that could not be predicted.
                let blocks = out.get_mut(filled..)?.as_chunks_mut::<{ 4 * GROUP }>().0;
                blocks.iter_mut().take(run.div_ceil(4 * GROUP)).for_each(|block| block.fill(value));
                run
            } else {
                // Some writers leave out the padding of the last group, but no value may be absent.
                let packed = bytes.get(at..).filter(|rest| rest.len() * 8 >= run * width)?;
                let groups = run.div_ceil(GROUP);
                unpack(packed, width, out.get_mut(filled..)?.as_chunks_mut().0.get_mut(..groups)?);
                at += groups * width;
                let stored = (packed.len() * 8).checked_div(width).filter(|_| at > bytes.len());
                stored.unwrap_or(groups * GROUP)
            };
            (filled, left) = (filled + run, left - run);
        }
        (self.at, self.left, self.repeated, self.waiting) = (at, left, repeated, count..filled);
        self.values.get(..count)
    }
}

/// The number of up to five bytes that starts `at` this place, and where it ends.
#[inline(always)]
pub(super) fn varint(bytes: &[u8], at: usize) -> Option<(usize, usize)> {
    let mut number = 0;
    for (length, byte) in bytes.get(at..)?.iter().take(5).enumerate() {
        number |= usize::from(byte & 0x7f) << (7 * length);
        if *byte < 0x80 {
            return Some((number, at + length + 1));
        }
    }
    None
}

#[inline(always)]
fn unpack(mut packed: &[u8], width: usize, groups: &mut [[u32; GROUP]]) {
    let mask = (1_u64 << width) - 1;
    let word = |bytes: &[u8; WINDOW], at: usize| {
        bytes.get(at % 32..).and_then(<[u8]>::first_chunk).map_or(0, |w| u64::from_le_bytes(*w))
    };
    let mut padded;
    for group in groups {
        let window = match packed.first_chunk() {
            Some(window) => window,
            None => {
                padded = [0; WINDOW];
                padded.iter_mut().zip(packed).for_each(|(to, from)| *to = *from);
                &padded
            }
        };
        if width <= 8 {
            let mut all = word(window, 0);
            for value in group {
                *value = (all & mask) as u32;
                all >>= width;
            }
        } else {
            for (at, value) in group.iter_mut().enumerate() {
                let bit = at.wrapping_mul(width);
                *value = (word(window, bit / 8) >> (bit % 8) & mask) as u32;
            }
        }
        packed = packed.get(width..).unwrap_or_default();
    }
}
