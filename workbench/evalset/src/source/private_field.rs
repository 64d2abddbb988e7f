//! Dremio's footers keep a list in field 15 of a column's metadata, a number that Parquet later
//! gave to an integer. Thrift says to skip a field of the wrong type, but the parquet crate reads
//! it anyway and loses its place. Renumbering the field makes it an unknown one, which is skipped.

/// Field numbers from the footer down: row groups, columns, metadata, Bloom filter length.
const PATH: [u64; 4] = [4, 1, 3, 15];
const MAX_DEPTH: usize = 32;

/// Types of Thrift's compact protocol.
const LIST: u8 = 9;
const STRUCT: u8 = 12;

/// The footer with those fields renumbered, or nothing if it has none or is damaged.
pub(super) fn renumbered(footer: &[u8]) -> Option<Vec<u8>> {
    let mut walk = Walk { rest: footer, path: Vec::new(), found: Vec::new() };
    walk.value(STRUCT, 0)?;
    let mut footer = footer.to_vec();
    for remaining in &walk.found {
        let at = footer.len() - remaining;
        // The high bits are the step from the previous field's number.
        *footer.get_mut(at)? |= 0xf0;
    }
    (!walk.found.is_empty()).then_some(footer)
}

struct Walk<'a> {
    rest: &'a [u8],
    path: Vec<u64>,
    /// How many bytes remained at each such field's header.
    found: Vec<usize>,
}

impl Walk<'_> {
    /// Passes over one value. Each takes at least a byte, so no stated length can prolong the walk.
    fn value(&mut self, kind: u8, depth: usize) -> Option<()> {
        let length = match kind {
            _ if depth > MAX_DEPTH => return None,
            1..=3 => 1,
            4..=6 => self.varint().map(|_| 0)?,
            7 => 8,
            8 => usize::try_from(self.varint()?).ok()?,
            LIST => {
                let header = self.byte()?;
                let count = if header >> 4 == 15 { self.varint()? } else { (header >> 4).into() };
                return (0..count).try_for_each(|_| self.value(header & 15, depth + 1));
            }
            STRUCT => return self.fields(depth),
            _ => return None,
        };
        self.rest = self.rest.get(length..)?;
        Some(())
    }

    fn fields(&mut self, depth: usize) -> Option<()> {
        let mut number = 0_u64;
        while let header @ 1.. = self.byte()? {
            let (step, kind) = (u64::from(header >> 4), header & 15);
            number = if step == 0 { self.varint()? / 2 } else { number.checked_add(step)? };
            self.path.push(number);
            if self.path == PATH && kind == LIST && step > 0 {
                self.found.push(self.rest.len() + 1);
            }
            // A boolean field is all in its header.
            if !matches!(kind, 1 | 2) {
                self.value(kind, depth + 1)?;
            }
            self.path.pop();
        }
        Some(())
    }

    fn byte(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn varint(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }
}
