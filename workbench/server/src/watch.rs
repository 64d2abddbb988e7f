//! Follows a registry as it grows, and refuses one that shrinks.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use laas_evidence::TrustedKeys;
use laas_gate::Snapshot;
use laas_gate::live::Policy;

use crate::Error;
use crate::store::Store;

/// A registry that does not verify is read again this often, since it may be half copied.
const RETRY_AFTER: Duration = Duration::from_millis(250);
/// Every file is looked at this often, or less in a registry so large that it would cost more than
/// one part in `SURVEY_SHARE` of the gate's time.
const SURVEY_EVERY: Duration = Duration::from_secs(1);
const SURVEY_SHARE: u32 = 50;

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

    /// Changes when any file does. Damage to an old event leaves the log as it was.
    fn survey(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        let files = walkdir::WalkDir::new(&self.registry).sort_by_file_name().into_iter().flatten();
        for file in files.filter(|file| !file.file_type().is_dir()) {
            let stamp = file.metadata().ok().map(|known| (known.len(), known.modified().ok()));
            (file.path(), stamp).hash(&mut hasher);
        }
        hasher.finish()
    }
}

pub(crate) struct RegistryWatch {
    origin: Origin,
    stamp: Option<(u64, SystemTime)>,
    survey: u64,
    next_survey: Instant,
    policy: Result<Arc<Policy>, (String, Instant)>,
}

impl RegistryWatch {
    /// `open` opens the state, once the registry is known to be sound.
    pub fn start(
        origin: Origin,
        open: impl FnOnce() -> Result<Store, Error>,
    ) -> Result<(Self, Store), Error> {
        let (stamp, survey, snapshot) = (origin.stamp(), origin.survey(), origin.snapshot()?);
        let policy = Policy::new(&snapshot)?;
        let store = open()?;
        advance(&store, &snapshot)?;
        let (next_survey, policy) = (Instant::now() + SURVEY_EVERY, Ok(Arc::new(policy)));
        Ok((Self { origin, stamp, survey, next_survey, policy }, store))
    }

    /// The policy as the registry stands now. An older one is never used in its place.
    pub fn current(&mut self, store: &Store) -> Result<Arc<Policy>, Error> {
        let stamp = self.origin.stamp();
        let due = self.policy.as_ref().is_err_and(|(_, failed)| failed.elapsed() >= RETRY_AFTER);
        let (started, mut survey) = (Instant::now(), self.survey);
        if stamp != self.stamp || started >= self.next_survey {
            survey = self.origin.survey();
            self.next_survey = started + SURVEY_EVERY.max(started.elapsed() * SURVEY_SHARE);
        }
        if due || (stamp, survey) != (self.stamp, self.survey) {
            (self.stamp, self.survey) = (stamp, survey);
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
    if let Some(seen) = store.checkpoint()? {
        snapshot.prove_consistency(&seen)?;
    }
    store.advance_checkpoint(&snapshot.checkpoint())
}
