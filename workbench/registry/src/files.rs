//! Where a registry keeps things, and reading them back checked.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use laas_evidence::{Digest, Document, EvidenceId, Name};
use laas_policy::Bundle;
use rayon::prelude::*;

use crate::log::{Line, Log, line_for};
use crate::{Entry, Ledger, RegistryError, migrate, statement};

/// Names the format, and is the file that readers and writers lock.
pub(crate) const FORMAT_FILE: &str = "FORMAT";
pub(crate) const FORMAT: &str = "laas.registry/v1\n";
pub(crate) const LOG: &str = "log.txt";
/// The next log, while its event's files are being moved into place.
pub(crate) const PENDING_LOG: &str = "log.pending";
/// Half-written files. Nothing reads them.
pub(crate) const STAGING: &str = ".staging";
pub(crate) const EVENTS: &str = "events";
pub(crate) const EVIDENCE: &str = "evidence";
/// Git must not rewrite line endings on Windows, since every byte is signed.
pub(crate) const GIT_FILES: [(&str, &str); 2] =
    [(".gitattributes", "* -text\n"), (".gitignore", "/.staging/\n")];

pub(crate) fn event_path(sequence: u64) -> String {
    format!("{EVENTS}/{sequence:06}.json")
}

pub(crate) fn evidence_path(id: EvidenceId) -> String {
    format!("{EVIDENCE}/{id}.json")
}

/// Locks a registry until the returned file is dropped, and checks its format.
pub(crate) fn lock(folder: &Path, exclusive: bool) -> Result<File, RegistryError> {
    let path = folder.join(FORMAT_FILE);
    let mut file = File::open(&path).map_err(|cause| match cause.kind() {
        ErrorKind::NotFound if folder.is_dir() => RegistryError::damaged(FORMAT_FILE, "is missing"),
        ErrorKind::NotFound => RegistryError::Absent(folder.display().to_string()),
        _ => RegistryError::io(&path)(cause),
    })?;
    let mut format = Vec::new();
    let locked = if exclusive { file.lock() } else { file.lock_shared() };
    locked.and_then(|()| file.read_to_end(&mut format)).map_err(RegistryError::io(&path))?;
    RegistryError::check_format(FORMAT_FILE, &String::from_utf8_lossy(&format), FORMAT)?;
    Ok(file)
}

/// A registry's folder, or the part of one that an export carries.
#[derive(Clone)]
pub(crate) enum Files {
    Folder(PathBuf),
    Carried(BTreeMap<String, String>),
}

impl Files {
    pub fn read(&self, name: &str) -> Result<Vec<u8>, RegistryError> {
        let missing = || RegistryError::damaged(name, "is missing");
        match self {
            Self::Carried(files) => {
                files.get(name).map(|text| text.clone().into()).ok_or_else(missing)
            }
            Self::Folder(folder) => {
                fs::read(folder.join(name)).map_err(|cause| match cause.kind() {
                    ErrorKind::NotFound | ErrorKind::IsADirectory => missing(),
                    _ => RegistryError::io(&folder.join(name))(cause),
                })
            }
        }
    }

    fn read_exactly(&self, name: &str, digest: Digest) -> Result<Vec<u8>, RegistryError> {
        let bytes = self.read(name)?;
        if Digest::of(&bytes) == digest {
            Ok(bytes)
        } else {
            Err(RegistryError::damaged(name, "has been changed"))
        }
    }

    pub fn document(&self, id: EvidenceId) -> Result<Document, RegistryError> {
        let document = Document::from_bytes(id.kind, self.read(&evidence_path(id))?);
        let changed = || RegistryError::damaged(&evidence_path(id), "has been changed");
        Some(document).filter(|document| document.id() == id).ok_or_else(changed)
    }

    pub fn bundle(&self, ledger: &Ledger) -> Result<Option<Bundle>, RegistryError> {
        let read = |id| {
            let text = String::from_utf8_lossy(self.document(id)?.bytes()).into_owned();
            Bundle::parse(&text).map_err(|cause| RegistryError::damaged(&evidence_path(id), cause))
        };
        ledger.bundle().map(read).transpose()
    }

    pub fn entry(&self, line: &Line) -> Result<Entry, RegistryError> {
        let name = event_path(line.sequence);
        let entry = statement::open(&name, &self.read_exactly(&name, line.digest)?, line.previous)?;
        if entry.sequence != line.sequence
            || line_for(entry.sequence, line.digest, &entry.event) != line.text
        {
            return Err(RegistryError::damaged(&name, "is not the event that the log lists"));
        }
        Ok(entry)
    }

    /// Reads the log and replays its events: all, or those that can concern the verifiers named.
    pub fn replay(&self, topics: &[&Name]) -> Result<(Log, Ledger), RegistryError> {
        self.replay_to(u64::MAX, topics)
    }

    /// The same for its first events alone. One of their keys must have signed the whole log.
    pub fn replay_to(&self, last: u64, topics: &[&Name]) -> Result<(Log, Ledger), RegistryError> {
        let (log, signer) = Log::parse(LOG, &self.read(LOG)?)?;
        let is_named = |topic: &str| topics.iter().any(|name| name.as_str() == topic);
        let relevant = |line: &Line| topics.is_empty() || line.topic.is_none_or(is_named);
        let lines: Vec<_> =
            log.lines().take_while(|line| line.sequence <= last).filter(relevant).collect();
        let entries: Vec<_> = lines
            .par_iter()
            .map(|line| migrate::entry(self.entry(line)?, |id| self.document(id)))
            .collect();

        let mut ledger = Ledger::default();
        for entry in entries {
            let entry = entry?;
            let refused = |cause| {
                RegistryError::damaged(
                    &event_path(entry.sequence),
                    format_args!("is void: {cause}"),
                )
            };
            ledger.admit(&entry).map_err(refused)?;
            ledger.apply(entry);
        }
        ledger.mark_reviews();
        if !ledger.may_append(signer) {
            return Err(RegistryError::damaged(LOG, "is not signed by a current validator"));
        }
        Ok((log, ledger))
    }

    /// Every file's name. Anything else that is there, such as an empty folder, is listed too.
    pub fn list(&self) -> Result<Vec<String>, RegistryError> {
        let folder = match self {
            Self::Carried(files) => return Ok(files.keys().cloned().collect()),
            Self::Folder(folder) => folder,
        };
        let (mut names, mut prefixes) = (Vec::new(), vec![String::new()]);
        while let Some(prefix) = prefixes.pop() {
            let path = folder.join(&prefix);
            for entry in fs::read_dir(&path).map_err(RegistryError::io(&path))? {
                let name = entry.map_err(RegistryError::io(&path))?.file_name();
                match format!("{prefix}{}", name.to_string_lossy()) {
                    name if name == STAGING => {}
                    name if name == EVENTS || name == EVIDENCE => prefixes.push(name + "/"),
                    name => names.push(name),
                }
            }
        }
        Ok(names)
    }

    /// The files that an interrupted publish may have left, the pending log last. They are
    /// signed for, but are not part of the registry.
    pub fn unfinished(&self, log: &Log, ledger: &Ledger) -> Result<Vec<String>, RegistryError> {
        let Self::Folder(folder) = self else { return Ok(Vec::new()) };
        let exists = |name: &str| folder.join(name).exists();
        if !exists(PENDING_LOG) {
            return Ok(Vec::new());
        }
        let (next, signer) = Log::parse(PENDING_LOG, &self.read(PENDING_LOG)?)?;
        let follows =
            next.size() == log.size() + 1 && next.prove_consistency(&log.checkpoint()).is_ok();
        let line = next.lines().last().filter(|_| follows && ledger.may_append(signer));
        let line =
            line.ok_or_else(|| RegistryError::damaged(PENDING_LOG, "does not follow the log"))?;

        let mut left = Vec::new();
        if exists(&event_path(line.sequence)) {
            for id in self
                .entry(&line)?
                .event
                .evidence()
                .into_iter()
                .filter(|id| exists(&evidence_path(*id)))
            {
                left.push(evidence_path(self.document(id)?.id()));
            }
            left.push(event_path(line.sequence));
        }
        left.push(PENDING_LOG.to_owned());
        Ok(left)
    }
}
