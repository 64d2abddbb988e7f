//! How far this process's scans have got, for a progress bar to poll.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

static READ: AtomicU64 = AtomicU64::new(0);
static TOTAL: AtomicU64 = AtomicU64::new(0);

/// The rows that the latest pass over a set has read, and the rows of that set.
pub fn scan_progress() -> (u64, u64) {
    (READ.load(Relaxed), TOTAL.load(Relaxed))
}

pub(crate) fn start(rows: u32) {
    READ.store(0, Relaxed);
    TOTAL.store(rows.into(), Relaxed);
}

pub(crate) fn advance(rows: usize) {
    READ.fetch_add(rows as u64, Relaxed);
}
