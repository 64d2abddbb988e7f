//! How much memory the rows kept by all scans of this process may take.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::ScanError;

/// With the buffers that decoding needs, this keeps a scan within a gigabyte.
const DEFAULT_MEGABYTES: usize = 750;
/// With less, the index of what was spilled would outgrow the budget.
const LEAST_MEGABYTES: usize = 16;

static HELD: AtomicUsize = AtomicUsize::new(0);

/// The budget in bytes.
pub(crate) fn configured_budget() -> Result<usize, ScanError> {
    let Some(text) = std::env::var_os("LAAS_MEMORY_MB").filter(|text| !text.is_empty()) else {
        return Ok(DEFAULT_MEGABYTES * 1_000_000);
    };
    let text = text.to_string_lossy();
    let megabytes = text.trim().parse::<usize>().ok().filter(|given| *given >= LEAST_MEGABYTES);
    let bytes = megabytes.map(|megabytes| megabytes.saturating_mul(1_000_000));
    bytes.ok_or_else(|| ScanError::Budget { value: text.into_owned(), least: LEAST_MEGABYTES })
}

/// A part of the budget, given back when it is dropped.
pub(super) struct Lease {
    bytes: usize,
    budget: usize,
}

impl Lease {
    /// The first `bytes` are granted even past the budget, so that every scan can go on.
    pub fn new(bytes: usize, budget: usize) -> Self {
        HELD.fetch_add(bytes, Relaxed);
        Self { bytes, budget }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes `more`, if the budget has it.
    pub fn grow(&mut self, more: usize) -> bool {
        let within = |held: usize| held.checked_add(more).filter(|&sum| sum <= self.budget);
        let granted = HELD.fetch_update(Relaxed, Relaxed, within).is_ok();
        self.bytes += if granted { more } else { 0 };
        granted
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        HELD.fetch_sub(self.bytes, Relaxed);
    }
}
