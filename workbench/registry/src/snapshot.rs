//! A registry whose every byte has been checked.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use laas_evidence::{Digest, Document, EvidenceId, Name, TrustedKeys};
use laas_policy::Bundle;
use rayon::prelude::*;

use crate::files::{self, FORMAT_FILE, Files, GIT_FILES, LOG, event_path, evidence_path};
use crate::log::Log;
use crate::{Checkpoint, Ledger, Proof, RegistryError, statement};

/// The kinds of event that a reader may be a little late to see. Any other can take something away.
const CAN_WAIT: [&str; 4] = ["key-added", "tuned", "searched", "audit-started"];

/// Whether a log adds only such events to the first `known`.
fn adds_nothing_urgent(log: &Log, known: u64) -> bool {
    let mut added = log.lines().filter(|line| line.sequence > known);
    added.all(|line| line.text.split(' ').nth(2).is_some_and(|kind| CAN_WAIT.contains(&kind)))
}

/// A verified registry, as it stood when it was read.
pub struct Snapshot {
    pub(crate) files: Files,
    pub(crate) log: Log,
    ledger: Ledger,
    evidence: BTreeSet<EvidenceId>,
    bundle: Option<Bundle>,
}

impl Snapshot {
    /// Reads and verifies the registry in a folder. `trusted` must come from outside it.
    pub fn load(folder: &Path, trusted: &TrustedKeys) -> Result<Self, RegistryError> {
        let _lock = files::lock(folder, false)?;
        let files = Files::Folder(folder.to_owned());
        // They are only for git, and many ways of copying a folder leave them out.
        for (name, content) in GIT_FILES.into_iter().filter(|(name, _)| folder.join(name).exists())
        {
            if files.read(name)? != content.as_bytes() {
                return Err(RegistryError::damaged(name, "has been changed"));
            }
        }
        Self::verify(files, &[], trusted)
    }

    pub(crate) fn verify(
        files: Files,
        topics: &[&Name],
        trusted: &TrustedKeys,
    ) -> Result<Self, RegistryError> {
        let (log, ledger) = files.replay(topics)?;
        ledger.check_trust(trusted)?;
        let evidence: BTreeSet<_> =
            ledger.entries().iter().flat_map(|entry| entry.event.evidence()).collect();
        if let Some(error) = evidence.par_iter().find_map_first(|id| files.document(*id).err()) {
            return Err(error);
        }

        let mut expected = Self::names(&ledger, &evidence);
        expected.extend(files.unfinished(&log, &ledger)?);
        if let Some(stray) = files.list()?.into_iter().filter(|name| !expected.contains(name)).min()
        {
            return Err(RegistryError::damaged(&stray, "is not in the log"));
        }

        let bundle = files.bundle(&ledger)?;
        Ok(Self { files, log, ledger, evidence, bundle })
    }

    /// What its events add up to.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// The signed and pinned policy.
    pub fn bundle(&self) -> Option<&Bundle> {
        self.bundle.as_ref()
    }

    /// The policy that was pinned in an earlier state of this registry.
    pub fn bundle_in(&self, earlier: &Ledger) -> Result<Option<Bundle>, RegistryError> {
        self.files.bundle(earlier)
    }

    /// The file that every change to the registry in a folder replaces.
    pub fn log_path(folder: &Path) -> std::path::PathBuf {
        folder.join(LOG)
    }

    /// Where the signed log in a folder ends, if it adds anything that cannot wait to an earlier
    /// checkpoint. The files of what it adds need not have come.
    pub fn announced(
        folder: &Path,
        trusted: &TrustedKeys,
        since: &Checkpoint,
    ) -> Option<Checkpoint> {
        let (log, ledger) = Files::Folder(folder.to_owned()).replay_to(since.size, &[]).ok()?;
        ledger.check_trust(trusted).and(log.prove_consistency(since)).ok()?;
        (!adds_nothing_urgent(&log, since.size)).then(|| log.checkpoint())
    }

    /// What names the registry in a folder, by its log alone. Nothing is verified.
    pub fn origin_in(folder: &Path) -> Option<Digest> {
        let (log, _) = Log::parse(LOG, &Files::Folder(folder.to_owned()).read(LOG).ok()?).ok()?;
        Some(log.checkpoint().origin)
    }

    /// Whether a later reading's fault can be that of an addition whose files are still arriving,
    /// since it is in no file that this reading verified.
    pub fn awaits(&self, fault: &RegistryError) -> bool {
        let RegistryError::Damaged { file, .. } = fault else { return false };
        !Self::names(&self.ledger, &self.evidence).contains(file)
    }

    /// Whether all that has come of such an addition is known to be harmless to miss.
    pub fn can_wait(&self) -> bool {
        let examine = || {
            let (log, _) = Log::parse(LOG, &self.files.read(LOG).ok()?).ok()?;
            log.prove_consistency(&self.checkpoint()).ok()?;
            // An event's file may come before the log that lists it, or the event before it.
            let (mut previous, mut next) = (log.last_digest(), log.size() + 1);
            while let Ok(bytes) = self.files.read(&event_path(next)) {
                let entry = statement::open(&event_path(next), &bytes, previous).ok()?;
                CAN_WAIT.contains(&entry.event.kind()).then_some(())?;
                (previous, next) = (Digest::of(bytes), next + 1);
            }
            let is_later = |name: &String| {
                let number =
                    Path::new(name).file_stem().and_then(|stem| stem.to_str()?.parse().ok());
                number.is_some_and(|number| number >= next && *name == event_path(number))
            };
            Some(
                adds_nothing_urgent(&log, self.log.size())
                    && !self.files.list().ok()?.iter().any(is_later),
            )
        };
        examine().unwrap_or(false)
    }

    /// The files that a registry with these events has.
    fn names(ledger: &Ledger, evidence: &BTreeSet<EvidenceId>) -> HashSet<String> {
        let fixed = [FORMAT_FILE, LOG].into_iter().chain(GIT_FILES.map(|(name, _)| name));
        let events = ledger.entries().iter().map(|entry| event_path(entry.sequence));
        fixed
            .map(str::to_owned)
            .chain(events)
            .chain(evidence.iter().copied().map(evidence_path))
            .collect()
    }

    /// Whether `bundle` says what the pinned one says, however it is laid out.
    pub fn pins(&self, bundle: &Bundle) -> bool {
        self.ledger.bundle() == Some(crate::publish::bundle_document(bundle).id())
    }

    /// The ids of all stored evidence.
    pub fn evidence(&self) -> impl Iterator<Item = EvidenceId> {
        self.evidence.iter().copied()
    }

    /// One piece of evidence, checked again as it is read.
    pub fn document(&self, id: EvidenceId) -> Result<Document, RegistryError> {
        if !self.evidence.contains(&id) {
            return Err(RegistryError::Refused(format!("the registry holds no {id}")));
        }
        self.files.document(id)
    }

    /// The commitment to the log as it stands.
    pub fn checkpoint(&self) -> Checkpoint {
        self.log.checkpoint()
    }

    /// The same as its signer wrote it, to be kept somewhere else.
    pub fn signed_checkpoint(&self) -> &str {
        &self.log.signed_checkpoint
    }

    /// The proof that an event is in the log.
    pub fn prove_inclusion(&self, sequence: u64) -> Result<Proof, RegistryError> {
        let absent =
            || RegistryError::Refused(format!("the log has events 1 to {}", self.log.size()));
        self.log.prove_inclusion(sequence).ok_or_else(absent)
    }

    /// The proof that the log has only grown since a checkpoint, or the reason that there is none.
    pub fn prove_consistency(&self, earlier: &Checkpoint) -> Result<Proof, RegistryError> {
        self.log.prove_consistency(earlier)
    }
}
