//! Locks, threads and lines for the operator.

use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Standard output belongs to the protocol.
pub(crate) fn log(line: &str) {
    let visible: String = line.chars().map(|c| if c.is_control() { ' ' } else { c }).collect();
    drop(writeln!(std::io::stderr(), "laas: {visible}"));
}

/// What these locks guard is whole after every step, so a panic elsewhere spoils nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn spawn(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().spawn(work).map(drop)
}
