//! Follows a registry as it grows, and refuses one that shrinks.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use laas_evidence::TrustedKeys;
use laas_gate::Snapshot;
use laas_gate::live::Policy;
use laas_registry::Checkpoint;

use crate::Error;
use crate::store::Store;

/// A registry that does not verify is read again this often, since it may be half copied.
const RETRY_AFTER: Duration = Duration::from_millis(250);

/// A registry, and the keys to verify it by.
#[derive(Clone, Debug)]
pub struct Origin {
    /// Its folder.
    pub registry: PathBuf,
    /// They must come from outside it.
    pub trusted: TrustedKeys,
}

impl Origin {
    /// The registry, verified.
    pub fn snapshot(&self) -> Result<Snapshot, Error> {
        Ok(Snapshot::load(&self.registry, &self.trusted)?)
    }

    /// Every event replaces the log with a longer one.
    fn stamp(&self) -> Option<(u64, SystemTime)> {
        let log = Snapshot::log_path(&self.registry).metadata().ok()?;
        Some((log.len(), log.modified().ok()?))
    }
}

pub(crate) struct Watch {
    origin: Origin,
    stamp: Option<(u64, SystemTime)>,
    policy: Result<Arc<Policy>, (String, Instant)>,
}

impl Watch {
    /// `open` opens the state, once the registry is known to be sound.
    pub fn start(
        origin: Origin,
        open: impl FnOnce(&Checkpoint) -> Result<Store, Error>,
    ) -> Result<(Self, Store), Error> {
        let (stamp, snapshot) = (origin.stamp(), origin.snapshot()?);
        let policy = Policy::new(&snapshot)?;
        let store = open(&snapshot.checkpoint())?;
        advance(&store, &snapshot)?;
        Ok((Self { origin, stamp, policy: Ok(Arc::new(policy)) }, store))
    }

    /// The policy as the registry stands now. An older one is never used in its place.
    pub fn current(&mut self, store: &Store) -> Result<Arc<Policy>, Error> {
        let stamp = self.origin.stamp();
        let due = self.policy.as_ref().is_err_and(|(_, failed)| failed.elapsed() >= RETRY_AFTER);
        if due || stamp != self.stamp {
            self.stamp = stamp;
            let read = self.origin.snapshot().and_then(|snapshot| {
                advance(store, &snapshot)?;
                Ok(Arc::new(Policy::new(&snapshot)?))
            });
            self.policy = read.map_err(|cause| (cause.to_string(), Instant::now()));
        }
        self.policy.clone().map_err(|(cause, _)| Error::Unavailable(cause))
    }
}

/// Checks that a registry extends the newest that was seen, and remembers it.
fn advance(store: &Store, snapshot: &Snapshot) -> Result<(), Error> {
    for seen in store.json::<Checkpoint>("SELECT checkpoint FROM gate", ())? {
        snapshot.prove_consistency(&seen)?;
    }
    let newest = snapshot.checkpoint();
    let update = "UPDATE gate SET checkpoint = ? WHERE checkpoint ->> 'size' < ?";
    store.run(update, (serde_json::to_string(&newest)?, newest.size as i64)).map(drop)
}
