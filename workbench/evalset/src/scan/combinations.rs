//! Numbers each distinct combination of a row's categories.
//!
//! Labels are checked and groups looked up once for each combination, not once for each row.

use std::ops::{BitOr, Shl};

use hashbrown::HashMap;

use super::category::Category;
use crate::ScanError;

/// Up to this many bits a combination is looked up in an array.
const DENSE_BITS: u32 = 20;
const UNSEEN: u32 = u32::MAX;
/// Groups times the cells in use; far above any real set of slices.
const MAX_COMBINATIONS: usize = 2_000_000;

pub(super) struct Combinations {
    pub categories: Vec<Category>,
    /// The current batch's codes, for each category.
    pub codes: Vec<Vec<u32>>,
    /// Each combination's codes.
    known: Vec<Box<[u32]>>,
    widths: Vec<u32>,
    dense: Vec<u32>,
    sparse: HashMap<u64, u32>,
    packed: Vec<u64>,
}

impl Combinations {
    pub fn new(categories: usize) -> Self {
        Self {
            categories: (0..categories).map(|_| Category::new()).collect(),
            codes: vec![Vec::new(); categories],
            known: Vec::new(),
            widths: Vec::new(),
            dense: Vec::new(),
            sparse: HashMap::new(),
            packed: Vec::new(),
        }
    }

    /// Replaces `out` with each row's combination. `first_seen` is given the position and values
    /// of each new one, in the order of their numbers.
    pub fn number(
        &mut self,
        rows: usize,
        out: &mut Vec<u32>,
        mut first_seen: impl FnMut(usize, &[&[u8]]) -> Result<(), ScanError>,
    ) -> Result<(), ScanError> {
        self.fit_widths()?;
        out.clear();
        if self.codes.is_empty() {
            // With no categories, all the rows have the one empty combination.
            out.resize(rows, if self.known.is_empty() { UNSEEN } else { 0 });
        } else if self.dense.is_empty() {
            pack_rows(&self.codes, &self.widths, &mut self.packed);
            out.extend(self.packed.iter().map(|key| *self.sparse.get(key).unwrap_or(&UNSEEN)));
        } else {
            pack_rows(&self.codes, &self.widths, out);
            let dense = self.dense.as_slice();
            out.iter_mut().for_each(|key| *key = *dense.get(*key as usize).unwrap_or(&UNSEEN));
        }
        if !out.contains(&UNSEEN) {
            return Ok(());
        }
        for (at, number) in out.iter_mut().enumerate().filter(|(_, number)| **number == UNSEEN) {
            let codes: Box<[u32]> = self.codes.iter().filter_map(|c| c.get(at).copied()).collect();
            let (key, next) = (self.pack(&codes), self.known.len() as u32);
            let slot = self.slot(key);
            if *slot == UNSEEN {
                *slot = next;
            }
            *number = *slot;
            if *number == next {
                let values = self.categories.iter().zip(&codes).map(|(c, &code)| c.value(code));
                first_seen(at, &values.collect::<Vec<_>>())?;
                self.known.push(codes);
            }
        }
        if self.known.len() > MAX_COMBINATIONS { Err(too_many()) } else { Ok(()) }
    }

    /// Makes room for the codes that the categories have gained.
    fn fit_widths(&mut self) -> Result<(), ScanError> {
        let widths = self.categories.iter().map(|c| c.len().next_power_of_two().trailing_zeros());
        if widths.clone().eq(self.widths.iter().copied()) {
            return Ok(());
        }
        self.widths = widths.collect();
        let bits: u32 = self.widths.iter().sum();
        if bits > u64::BITS {
            return Err(too_many());
        }
        self.sparse.clear();
        self.dense = if bits <= DENSE_BITS { vec![UNSEEN; 1 << bits] } else { Vec::new() };
        let keys: Vec<_> = self.known.iter().map(|codes| self.pack(codes)).collect();
        (0..).zip(keys).for_each(|(number, key)| *self.slot(key) = number);
        Ok(())
    }

    fn pack(&self, codes: &[u32]) -> u64 {
        codes
            .iter()
            .zip(&self.widths)
            .fold(0, |key, (&code, &width)| key << width | u64::from(code))
    }

    fn slot(&mut self, key: u64) -> &mut u32 {
        match self.dense.get_mut(key as usize) {
            Some(slot) => slot,
            None => self.sparse.entry(key).or_insert(UNSEEN),
        }
    }
}

/// Replaces `out` with each row's codes side by side, which must fit in a `Key`.
fn pack_rows<Key>(codes: &[Vec<u32>], widths: &[u32], out: &mut Vec<Key>)
where
    Key: Copy + From<u32> + Shl<u32, Output = Key> + BitOr<Output = Key>,
{
    out.clear();
    out.extend(
        codes.first().map(Vec::as_slice).unwrap_or_default().iter().map(|&code| Key::from(code)),
    );
    for (codes, &width) in codes.iter().zip(widths).skip(1) {
        // A category has fewer than 2³¹ codes, and saying so lets the loop be vectorised.
        let width = width % u32::BITS;
        out.iter_mut().zip(codes).for_each(|(key, &code)| *key = *key << width | Key::from(code));
    }
}

fn too_many() -> ScanError {
    ScanError::Limit { what: "combinations of labels and groups", limit: MAX_COMBINATIONS as u64 }
}
