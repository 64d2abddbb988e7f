//! Appends to a registry so that a crash or a full disk at any moment leaves it whole.
//!
//! 1. The new files are written and synced under `.staging`.
//! 2. The new log becomes `log.pending`, which signs for the files about to appear.
//! 3. The event and then its evidence move into place.
//! 4. `log.pending` becomes `log.txt`. That one rename publishes the event.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use laas_evidence::{
    Digest, Document, EvidenceKind, Name, Role, SecretKey, TrustedKey, TrustedKeys,
};
use laas_policy::Bundle;

use crate::files::{
    self, EVENTS, EVIDENCE, FORMAT, FORMAT_FILE, Files, GIT_FILES, LOG, PENDING_LOG, STAGING,
    event_path, evidence_path,
};
use crate::log::Log;
use crate::statement::Predicate;
use crate::{Entry, Event, Ledger, RegistryError};

/// The sole writer of a registry, for as long as it lives.
pub struct Publisher {
    folder: PathBuf,
    log: Log,
    ledger: Ledger,
    topic: Option<Name>,
    _lock: File,
}

/// A bundle in canonical form, so that layout and line endings do not make it another policy.
pub(crate) fn bundle_document(bundle: &Bundle) -> Document {
    let content: serde_json::Value = serde_json::from_str(bundle.text()).unwrap_or_default();
    Document::new(EvidenceKind::Bundle, &content)
}

impl Publisher {
    /// Makes a registry whose first validator is `key`. It appears whole or not at all.
    pub fn create(
        folder: &Path,
        key: &SecretKey,
        holder: &str,
        bundle: &Bundle,
        now: Timestamp,
    ) -> Result<TrustedKey, RegistryError> {
        let parent =
            folder.parent().filter(|p| !p.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let scratch = tempfile::Builder::new()
            .prefix(".registry")
            .tempdir_in(parent)
            .map_err(RegistryError::io(parent))?;
        let draft = scratch.path().join("registry");
        fs::create_dir(&draft).map_err(RegistryError::io(&draft))?;
        for (name, content) in GIT_FILES.into_iter().chain([(FORMAT_FILE, FORMAT)]) {
            write_synced(&draft.join(name), content.as_bytes())?;
        }

        let founder = TrustedKey::new(key.public(), [Role::Validator].into(), holder.to_owned());
        let _lock = files::lock(&draft, true)?;
        let (log, ledger) = (Log::default(), Ledger::default());
        let mut publisher = Self { folder: draft.clone(), log, ledger, topic: None, _lock };
        publisher.append(Event::KeyAdded(founder.clone()), &[], None, key, now)?;
        publisher.pin(bundle, key, now)?;
        drop(publisher);
        fs::rename(&draft, folder).map_err(RegistryError::io(folder))?;
        sync_folder(parent)?;
        Ok(founder)
    }

    /// Waits for the lock, and reads what publishing needs: the signed log, and the events that
    /// concern every verifier or the one named. The work does not grow with other verifiers.
    pub fn open(
        folder: &Path,
        trusted: &TrustedKeys,
        topic: Option<&Name>,
    ) -> Result<Self, RegistryError> {
        let _lock = files::lock(folder, true)?;
        let files = Files::Folder(folder.to_owned());
        let (log, ledger) = files.replay(topic.as_slice())?;
        ledger.check_trust(trusted)?;

        let unfinished = files.unfinished(&log, &ledger)?;
        if !unfinished.is_empty() {
            // Its evidence may be some earlier event's too.
            let (_, whole) = files.replay(&[])?;
            let kept = whole.entries().iter().flat_map(|entry| entry.event.evidence());
            let kept: BTreeSet<_> = kept.map(evidence_path).collect();
            for path in
                unfinished.iter().filter(|name| !kept.contains(*name)).map(|name| folder.join(name))
            {
                fs::remove_file(&path).map_err(RegistryError::io(&path))?;
                sync_folder(path.parent().unwrap_or(folder))?;
            }
        }
        Ok(Self { folder: folder.to_owned(), log, ledger, topic: topic.cloned(), _lock })
    }

    /// The state so far.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// The signed and pinned policy.
    pub fn bundle(&self) -> Result<Option<Bundle>, RegistryError> {
        Files::Folder(self.folder.clone()).bundle(&self.ledger)
    }

    /// Makes `bundle` the policy, and says whether that changed anything.
    pub fn pin(
        &mut self,
        bundle: &Bundle,
        key: &SecretKey,
        now: Timestamp,
    ) -> Result<bool, RegistryError> {
        let document = bundle_document(bundle);
        let changed = self.ledger.bundle() != Some(document.id());
        if changed {
            let event =
                Event::BundlePinned { bundle: document.id(), bundle_id: bundle.id().to_owned() };
            self.append(event, &[document], None, key, now)?;
        }
        Ok(changed)
    }

    /// The entry that an event would make, if it may come next.
    fn check(&self, event: Event, key: &SecretKey, now: Timestamp) -> Result<Entry, RegistryError> {
        if self.topic.is_some()
            && event.topic().is_some_and(|topic| Some(topic) != self.topic.as_ref())
        {
            return Err(RegistryError::Refused(
                "the registry was opened for another verifier".into(),
            ));
        }
        let entry = Entry {
            sequence: self.log.size() + 1,
            recorded_at: now,
            signer: key.public(),
            reason: None,
            event,
            first_format: false,
        };
        self.ledger.admit(&entry).map(|()| entry)
    }

    /// Signs and stores an event with its evidence, and gives its number once it is durable.
    pub fn append(
        &mut self,
        event: Event,
        evidence: &[Document],
        reason: Option<String>,
        key: &SecretKey,
        now: Timestamp,
    ) -> Result<u64, RegistryError> {
        let entry = Entry { reason, ..self.check(event, key, now)? };
        if !evidence.iter().map(Document::id).eq(entry.event.evidence()) {
            return Err(RegistryError::Refused(
                "an event must come with the evidence it names".into(),
            ));
        }
        let Entry { sequence, recorded_at, reason, event, .. } = entry.clone();
        let sealed =
            Predicate { sequence, previous: self.log.last_digest(), recorded_at, reason, event }
                .seal(key)?;
        let mut log = self.log.clone();
        log.append(Digest::of(&sealed), &entry.event, key)?;

        let mut files =
            vec![(PENDING_LOG.to_owned(), log.text().into_bytes()), (event_path(sequence), sealed)];
        files.extend(
            evidence
                .iter()
                .map(|document| (evidence_path(document.id()), document.bytes().to_vec())),
        );
        self.commit(&files, sequence)?;
        self.log = log;
        self.ledger.apply(entry);
        self.ledger.mark_reviews();
        Ok(sequence)
    }

    /// `files` are the pending log, the event and its evidence, in that order.
    fn commit(&self, files: &[(String, Vec<u8>)], sequence: u64) -> Result<(), RegistryError> {
        let at = |name: &str| self.folder.join(name);
        // A log restored on its own from an older copy must not cost the events after it.
        if at(&event_path(sequence)).exists() {
            return Err(RegistryError::damaged(&event_path(sequence), "is not in the log"));
        }
        for folder in [STAGING, EVENTS, EVIDENCE].map(at) {
            fs::create_dir_all(&folder).map_err(RegistryError::io(&folder))?;
        }
        let staged = |index: usize| at(STAGING).join(index.to_string());
        let written = files
            .iter()
            .enumerate()
            .try_for_each(|(index, (_, bytes))| write_synced(&staged(index), bytes));
        let moved = written.and_then(|()| {
            files.iter().enumerate().try_for_each(|(index, (name, _))| {
                fs::rename(staged(index), at(name)).map_err(RegistryError::io(&at(name)))?;
                // Each step must be on disk before the next, but evidence files are one step.
                let ends_step = index < 2 || index + 1 == files.len();
                if ends_step {
                    sync_folder(at(name).parent().unwrap_or(&self.folder))
                } else {
                    Ok(())
                }
            })
        });
        // Nothing reads what is left there, so failing to tidy up is no failure.
        drop(fs::remove_dir_all(at(STAGING)));
        moved?;
        fs::rename(at(PENDING_LOG), at(LOG)).map_err(RegistryError::io(&at(LOG)))?;
        sync_folder(&self.folder)
    }
}

fn write_synced(path: &Path, bytes: &[u8]) -> Result<(), RegistryError> {
    let written = File::create(path)
        .and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all()));
    written.map_err(RegistryError::io(path))
}

/// Makes renames in a folder durable. Windows cannot open a folder, and journals them itself.
fn sync_folder(path: &Path) -> Result<(), RegistryError> {
    if cfg!(windows) {
        return Ok(());
    }
    File::open(path).and_then(|folder| folder.sync_all()).map_err(RegistryError::io(path))
}
