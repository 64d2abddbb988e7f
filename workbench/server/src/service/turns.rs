//! Who may call a verifier now.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use laas_evidence::Digest;
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};

use crate::{CallerRole, Error, lock};

/// Verifier calls that run at once, and those that run or wait: for proxies, and again for actors.
const PROXY_CALLS: [usize; 2] = [64, 320];
const ACTOR_CALLS: [usize; 2] = [16, 80];
/// Copies of one action that are with its verifier or wait for it.
const MAX_COPIES: usize = 16;

type Turn = tokio::sync::Mutex<()>;

/// Actors have their own share, so they cannot use up the proxies'.
pub(super) struct Consultations {
    proxies: [Arc<Semaphore>; 2],
    actors: [Arc<Semaphore>; 2],
    /// One action is put to its verifier once at a time, so that a refusal is known before the
    /// next call. Otherwise sending it many times at once would find the verifier's lucky pass.
    turns: Mutex<HashMap<Digest, Weak<Turn>>>,
}

impl Consultations {
    pub fn new() -> Self {
        let share = |limits: [usize; 2]| limits.map(|most| Arc::new(Semaphore::new(most)));
        Self { proxies: share(PROXY_CALLS), actors: share(ACTOR_CALLS), turns: Mutex::default() }
    }

    /// A copy waits for its turn before it takes a place to run, so it delays only other copies.
    pub async fn admit(
        &self,
        role: CallerRole,
        call: Digest,
    ) -> Result<(OwnedMutexGuard<()>, [OwnedSemaphorePermit; 2]), Error> {
        let [running, admitted] =
            if role == CallerRole::Proxy { &self.proxies } else { &self.actors };
        let turn = {
            let mut turns = lock(&self.turns);
            turns.retain(|_, turn| turn.strong_count() > 0);
            let known = turns.entry(call).or_default();
            if known.strong_count() >= MAX_COPIES {
                return Err(Error::Busy("copies of one action"));
            }
            let turn = known.upgrade().unwrap_or_default();
            *known = Arc::downgrade(&turn);
            turn
        };
        let admitted = Arc::clone(admitted).try_acquire_owned();
        let admitted = admitted.map_err(|_| Error::Busy("calls of verifiers"))?;
        let turn = turn.lock_owned().await;
        let running = Arc::clone(running).acquire_owned().await.map_err(|_| Error::Stopped)?;
        Ok((turn, [admitted, running]))
    }
}
