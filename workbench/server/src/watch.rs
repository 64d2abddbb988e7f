//! Follows a registry as it grows, and refuses one that shrinks.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use laas_evidence::TrustedKeys;
use laas_gate::Snapshot;
use laas_gate::live::Policy;
use laas_registry::Checkpoint;

use crate::Error;

/// A registry that does not verify is read again this often, since it may be half copied.
const RETRY_AFTER: Duration = Duration::from_millis(250);
/// For this long, an addition that has partly arrived is as one that has not arrived yet.
const LONGEST_ARRIVAL: Duration = Duration::from_secs(60);
/// One that could take something away holds up decisions for this long, before they are refused.
const LONGEST_HOLD: Duration = Duration::from_secs(2);
const OVERWRITE_PAUSE: Duration = Duration::from_millis(50);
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
    /// The file that they were read from. A key that is taken out of it is trusted no more.
    pub trust_file: Option<PathBuf>,
}

impl Origin {
    /// The registry, verified.
    pub fn snapshot(&self) -> Result<Snapshot, Error> {
        Ok(Snapshot::load(&self.registry, &self.trusted_now()?)?)
    }

    fn trusted_now(&self) -> Result<TrustedKeys, Error> {
        let Some(file) = &self.trust_file else {
            return Ok(self.trusted.clone());
        };
        let text = std::fs::read_to_string(file).map_err(Error::io(file))?;
        let unread = |why| Error::Unavailable(format!("cannot use `{}`: {why}", file.display()));
        text.trim_start_matches('\u{feff}').parse().map_err(unread)
    }

    /// See [`Snapshot::announced`].
    pub(crate) fn announced(&self, since: &Checkpoint) -> Option<Checkpoint> {
        Snapshot::announced(&self.registry, &self.trusted_now().ok()?, since)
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
        self.trust_file.iter().for_each(|it| std::fs::read(it).ok().hash(&mut hasher));
        hasher.finish()
    }
}

/// A verified registry, and the policy that it makes.
pub(crate) struct InForce {
    pub snapshot: Snapshot,
    pub checkpoint: Checkpoint,
    pub policy: Policy,
}

/// Why the registry's folder cannot be read as it stands.
struct Fault {
    cause: String,
    tried: Instant,
    /// If all that is amiss is a harmless addition that has not wholly arrived: since when, by the
    /// steady clock.
    arriving_since: Option<Duration>,
    is_addition: bool,
}

pub(crate) struct RegistryWatch {
    origin: Origin,
    stamp: Option<(u64, SystemTime)>,
    survey: u64,
    next_survey: Instant,
    newest: Arc<InForce>,
    fault: Option<Fault>,
    /// The end of a signed log that could take something away, until its files have come.
    announced: Option<Checkpoint>,
}

impl InForce {
    fn read(origin: &Origin, earlier: Option<&Checkpoint>) -> Result<Arc<Self>, Error> {
        let snapshot = origin.snapshot()?;
        earlier.map(|earlier| snapshot.prove_consistency(earlier)).transpose()?;
        let (checkpoint, policy) = (snapshot.checkpoint(), Policy::new(&snapshot)?);
        Ok(Arc::new(Self { snapshot, checkpoint, policy }))
    }

    /// Fails unless it extends the newest registry that any gate has applied to this state.
    pub fn extends(&self, applied: &Checkpoint) -> Result<(), Error> {
        match self.checkpoint == *applied {
            true => Ok(()),
            false => Ok(self.snapshot.prove_consistency(applied).map(drop)?),
        }
    }
}

impl RegistryWatch {
    pub fn start(origin: Origin) -> Result<Self, Error> {
        let (stamp, survey, newest) =
            (origin.stamp(), origin.survey(), InForce::read(&origin, None)?);
        let next_survey = Instant::now() + SURVEY_EVERY;
        Ok(Self { origin, stamp, survey, next_survey, newest, fault: None, announced: None })
    }

    /// The registry as it stands now, by the steady clock. An older one is used in its place only
    /// while an addition is arriving.
    pub fn current(&mut self, now: Duration) -> Result<Arc<InForce>, Error> {
        let stamp = self.origin.stamp();
        let due = self.fault.as_ref().is_some_and(|fault| fault.tried.elapsed() >= RETRY_AFTER);
        let (started, mut survey) = (Instant::now(), self.survey);
        if stamp != self.stamp || started >= self.next_survey {
            survey = self.origin.survey();
            self.next_survey = started + SURVEY_EVERY.max(started.elapsed() * SURVEY_SHARE);
        }
        if due || (stamp, survey) != (self.stamp, self.survey) {
            (self.stamp, self.survey) = (stamp, survey);
            let was_deciding = self.blocking(now).is_none();
            self.reload(now);
            // A copy may have been writing over an old file just then, or be about to end.
            let mut waits = was_deciding && self.blocking(now).is_some();
            while waits {
                std::thread::sleep(OVERWRITE_PAUSE);
                self.reload(now);
                waits = started.elapsed() < LONGEST_HOLD
                    && self.blocking(now).is_some_and(|it| it.is_addition);
            }
        }
        match self.blocking(now) {
            Some(fault) => Err(Error::Unavailable(fault.cause.clone())),
            None => Ok(Arc::clone(&self.newest)),
        }
    }

    /// Whether the folder may hold events that this registry lacks.
    pub fn has_more_than(&self, stored: Option<Checkpoint>) -> bool {
        self.fault.is_some() || stored != Some(self.newest.checkpoint)
    }

    fn blocking(&self, now: Duration) -> Option<&Fault> {
        let overdue = |since: Duration| now.saturating_sub(since) >= LONGEST_ARRIVAL;
        self.fault.as_ref().filter(|fault| fault.arriving_since.is_none_or(overdue))
    }

    fn reload(&mut self, now: Duration) {
        let earlier = self.announced.unwrap_or(self.newest.checkpoint);
        match InForce::read(&self.origin, Some(&earlier)) {
            Ok(read) => (self.newest, self.fault, self.announced) = (read, None, None),
            Err(cause) => {
                let known = &self.newest;
                let is_addition =
                    matches!(&cause, Error::Registry(cause) if known.snapshot.awaits(cause));
                let can_wait = is_addition && known.snapshot.can_wait();
                let end = self.origin.announced(&known.checkpoint);
                self.announced = end.filter(|end| end.size > earlier.size).or(self.announced);
                let since = self.fault.as_ref().and_then(|fault| fault.arriving_since);
                let arriving_since =
                    (can_wait && self.announced.is_none()).then(|| since.unwrap_or(now));
                let (cause, tried) = (cause.to_string(), Instant::now());
                self.fault = Some(Fault { cause, tried, arriving_since, is_addition });
            }
        }
    }
}
