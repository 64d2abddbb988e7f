//! Finds where the cells of delimited text end, 64 bytes at a time with a bit for each.

use memchr::memchr;

const BLOCK: usize = 64;

/// The offset of each separator and line feed outside quotes, and of the end if that is outside too.
/// Nothing if a quote or a carriage return is anywhere but where a CSV writer puts one.
pub(super) fn cell_ends(text: &[u8], separator: u8) -> Option<Vec<u32>> {
    let has_returns = memchr(b'\r', text).is_some();
    let is_bare = !has_returns && memchr(b'"', text).is_none();
    let (blocks, rest) = text.as_chunks::<BLOCK>();
    let last = std::array::from_fn(|at| rest.get(at).copied().unwrap_or(b'\n'));
    let (mut ends, mut quotes) = (Vec::with_capacity(text.len() / 6), Quotes::default());
    for (block, start) in blocks.iter().chain([&last]).zip((0_u32..).step_by(BLOCK)) {
        let mut found = marks(block, |byte| (byte == separator) | (byte == b'\n'));
        if !is_bare {
            found = quotes.outside(block, found, has_returns)?;
        }
        ends.extend((0..found.count_ones()).map(|_| {
            let end = start | found.trailing_zeros();
            found &= found.wrapping_sub(1);
            end
        }));
    }
    ends.truncate(ends.partition_point(|&end| end as usize <= text.len()));
    Some(ends)
}

/// What the last byte of the previous block was, each as the lowest bit.
#[derive(Default)]
struct Quotes {
    inside: u64,
    within_bare_cell: u64,
    closing: u64,
    carriage_return: u64,
}

impl Quotes {
    /// Those of a block's `ends` that are not quoted.
    #[inline(always)]
    fn outside(&mut self, block: &[u8; BLOCK], ends: u64, has_returns: bool) -> Option<u64> {
        let quotes = marks(block, |byte| byte == b'"');
        if quotes == 0 && self.inside == 1 {
            return Some(0);
        }
        // A byte is inside if an odd number of quotes lead up to it.
        let odd = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |odd, shift| odd ^ odd << shift);
        let inside = odd ^ self.inside.wrapping_neg();
        let returns = if has_returns { marks(block, |byte| byte == b'\r') & !inside } else { 0 };
        let (closing, plain) = (quotes & !inside, !(ends | quotes | returns | inside));
        let after =
            |bits: u64, carried: &mut u64| bits << 1 | std::mem::replace(carried, bits >> 63);
        let after_returns = after(returns, &mut self.carriage_return);
        let misplaced = quotes & after(plain, &mut self.within_bare_cell)
            | plain & after(closing, &mut self.closing)
            | if after_returns == 0 {
                0
            } else {
                after_returns & !marks(block, |byte| byte == b'\n')
            };
        self.inside = inside >> 63;
        (misplaced == 0).then_some(ends & !inside)
    }
}

#[inline(always)]
fn marks(block: &[u8; BLOCK], is_marked: impl Fn(u8) -> bool) -> u64 {
    let flags = block.map(|byte| u8::from(is_marked(byte)));
    // The product gathers the eight flags into its highest byte.
    let gather =
        |word: &[u8; 8]| u64::from_le_bytes(*word).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |marks, word| marks << 8 | gather(word))
}
