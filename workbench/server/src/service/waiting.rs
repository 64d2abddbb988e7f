//! Callers that wait for a person's answer. Waiting writes nothing.

use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, watch};

use super::worker::Worker;
use crate::api::{Wait, Waited};
use crate::{CallerRole, Error};

/// For proxies, and again for everyone else.
const MAX_WAITERS: usize = 256;
/// Under the time that a server gives its requests at shutdown.
const LONGEST_SECONDS: u64 = 25;

pub(super) struct Waiters {
    proxies: Semaphore,
    others: Semaphore,
    /// It ticks about once a second. An answer may come through another process, so nothing
    /// here could announce it.
    ticks: watch::Receiver<()>,
}

impl Waiters {
    pub fn new(ticks: watch::Receiver<()>) -> Self {
        Self { proxies: Semaphore::new(MAX_WAITERS), others: Semaphore::new(MAX_WAITERS), ticks }
    }

    pub async fn wait(
        &self,
        worker: &Worker,
        role: CallerRole,
        asked: Wait,
    ) -> Result<Waited, Error> {
        let share = if role == CallerRole::Proxy { &self.proxies } else { &self.others };
        let _place = share.try_acquire().map_err(|_| Error::Busy("callers that wait"))?;
        let until = Instant::now() + Duration::from_secs(asked.seconds.min(LONGEST_SECONDS));
        let mut ticks = self.ticks.clone();
        loop {
            let ticket = asked.ticket.clone();
            let open = worker.run(move |state| Ok(state.review(&ticket)?.open)).await?;
            if !open || Instant::now() >= until {
                return Ok(Waited { open });
            }
            ticks.mark_unchanged();
            ticks.changed().await.map_err(|_| Error::Stopped)?;
        }
    }
}
