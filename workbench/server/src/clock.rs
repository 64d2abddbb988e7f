//! Time only moves on.
//!
//! The gate's time follows the machine's clock forwards. When that clock goes back, the gate counts
//! on by a steady one, so that grants still expire. When it leaps ahead, the gate does not follow,
//! since that would empty the windows and delete payloads.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use crate::store::GateRow;

/// Steps forward that come to more than this in about a day are a leap.
pub(crate) const MAX_STEP: SignedDuration = SignedDuration::from_hours(1);
/// Two processes' readings of one clock may be this far out of order.
pub(crate) const MAX_JITTER: SignedDuration = SignedDuration::from_secs(5);

/// Both of a machine's clocks, at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    /// The date and time, which anyone may have set.
    pub wall: Timestamp,
    /// The time since some fixed moment, which nobody sets.
    pub steady: Duration,
}

/// Where a gate reads the time.
pub type Clock = Arc<dyn Fn() -> Reading + Send + Sync>;

/// This machine's clocks.
pub fn system_clock() -> Clock {
    let start = Instant::now();
    Arc::new(move || Reading { wall: Timestamp::now(), steady: start.elapsed() })
}

/// The gate's time, and how far it can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Time {
    Sound(Timestamp),
    /// The clock went back while this process was not there to count, so more may have passed.
    Behind(Timestamp),
    /// The clock has leapt ahead of this.
    Leapt(Timestamp),
}

/// What one process knows of the time that has passed.
#[derive(Default)]
pub(crate) struct Timekeeper {
    /// The last sound time, and the steady clock then.
    last: Option<(Timestamp, Duration)>,
    settings: i64,
    /// The steps forward that it has followed, of which an hour is forgotten each day.
    stepped: SignedDuration,
}

impl Timekeeper {
    /// `written` is the time of the trace's last entry.
    pub fn tell(&mut self, reading: Reading, gate: &GateRow, written: Timestamp) -> Time {
        if std::mem::replace(&mut self.settings, gate.clock_settings) != gate.clock_settings {
            (self.last, self.stepped) = (None, SignedDuration::ZERO);
        }
        let counted = self.last.map(|(then, steady)| {
            then.checked_add(reading.steady.saturating_sub(steady)).unwrap_or(Timestamp::MAX)
        });
        let stored = gate.time.max(written);
        let expected = counted.map_or(stored, |counted| counted.max(stored));
        let step = reading.wall.duration_since(expected);
        // A process that has just started cannot tell a leap from the time that it was stopped.
        let passed =
            counted.zip(self.last).map(|(counted, (then, _))| counted.duration_since(then));
        let stepped = (self.stepped - passed.unwrap_or_default() / 24).max(SignedDuration::ZERO);
        if step > MAX_JITTER.max(MAX_STEP - stepped) && (counted.is_some() || gate.leapt) {
            return Time::Leapt(expected);
        }
        if step < -MAX_JITTER && counted.is_none() {
            return Time::Behind(expected);
        }
        let now = expected.max(reading.wall);
        self.last = Some((now, reading.steady));
        self.stepped =
            stepped + counted.map_or(SignedDuration::ZERO, |_| now.duration_since(expected));
        Time::Sound(now)
    }
}
