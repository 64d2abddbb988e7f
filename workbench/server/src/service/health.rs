//! Whether the gate is well, and the line that says when that changes.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use crate::{Error, Transaction, log};

/// A full disk can still be read, so reading shows nothing. After this long the gate calls itself
/// healthy anyway, or a load balancer would never send it the request that shows it.
const DOUBT_THE_DISK: Duration = Duration::from_secs(30);
/// Further ahead of the clock than this, the gate would find new grants expired.
const MAX_LEAD: SignedDuration = SignedDuration::from_mins(5);
/// There is a transaction every second, unless one is stuck.
const MAX_SILENCE: Duration = Duration::from_secs(10);

/// The gate as its last transaction left it.
#[derive(Clone)]
pub(crate) struct Vitals {
    pub trouble: Option<String>,
    /// When the last transaction ended, well or not.
    pub beat: Instant,
    pub now: Timestamp,
    pub entries: u64,
    pub unanchored: u64,
    pub registry_events: u64,
}

impl Vitals {
    pub(super) fn is_well(&self) -> bool {
        self.trouble.is_none() && self.beat.elapsed() < MAX_SILENCE
    }

    pub(super) fn of(transaction: &Transaction) -> Self {
        let troubles = [
            (
                transaction.clock_behind || transaction.lead() > MAX_LEAD,
                "the clock is behind the gate's own time; put it right, or if it is right, run `laas gate clock`",
            ),
            (
                transaction.policy.blocks_everything(transaction.now),
                "no actor can clear any tool; `laas gate pin` says why",
            ),
        ];
        Self {
            trouble: troubles.into_iter().find_map(|(is, what)| is.then(|| what.to_owned())),
            beat: Instant::now(),
            now: transaction.now,
            entries: transaction.tail.sequence,
            unanchored: transaction.unanchored(),
            registry_events: transaction.policy.size(),
        }
    }
}

#[derive(Default)]
pub(super) struct Health {
    /// What was last said to be wrong.
    told: Option<String>,
    /// Until then only a write shows that the disk is well again.
    doubted_until: Option<Instant>,
}

impl Health {
    /// Brings the vitals up to date with a transaction.
    pub fn note(&mut self, vitals: &mut Vitals, outcome: Result<Vitals, &Error>) {
        match outcome {
            Ok(mut new) => {
                self.doubted_until
                    .take_if(|until| new.entries > vitals.entries || Instant::now() >= *until);
                new.trouble = self.doubted_until.and(vitals.trouble.take()).or(new.trouble);
                *vitals = new;
            }
            Err(fault) => {
                vitals.trouble = Some(format!("blocking every action: {fault}"));
                let storage = matches!(fault, Error::Storage(_) | Error::Database(_));
                self.doubted_until = storage.then(|| Instant::now() + DOUBT_THE_DISK);
            }
        }
        vitals.beat = Instant::now();
    }

    pub fn tell(&mut self, trouble: Option<String>) {
        if self.told != trouble {
            log(format_args!("{}", trouble.as_deref().unwrap_or("the gate is deciding again")));
            self.told = trouble;
        }
    }
}
