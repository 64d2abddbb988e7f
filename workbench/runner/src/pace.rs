//! When the next request may go out, for all of a run's threads.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// A waiting thread notices this soon that the run has stopped.
const WAKE_EVERY: Duration = Duration::from_millis(100);

pub(crate) struct Pace {
    interval: Duration,
    next: Mutex<Instant>,
    stopped: AtomicBool,
}

impl Pace {
    pub fn new(per_second: Option<f64>) -> Self {
        let interval = per_second.and_then(|rate| Duration::try_from_secs_f64(1.0 / rate).ok());
        Self {
            interval: interval.unwrap_or_default(),
            next: Mutex::new(Instant::now()),
            stopped: AtomicBool::new(false),
        }
    }

    /// Waits for a turn no earlier than `not_before`. False means that the run has stopped.
    pub fn take_turn(&self, not_before: Instant) -> bool {
        while !self.stopped() {
            let (mut next, now) =
                (self.next.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
            let due = not_before.max(*next);
            if due <= now {
                *next = now + self.interval;
                return true;
            }
            drop(next);
            std::thread::sleep(WAKE_EVERY.min(due - now));
        }
        false
    }

    /// Holds back every thread, as a server's `Retry-After` asks.
    pub fn pause(&self, wait: Duration) {
        let mut next = self.next.lock().unwrap_or_else(PoisonError::into_inner);
        *next = (Instant::now() + wait).max(*next);
    }

    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    pub fn stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }
}
