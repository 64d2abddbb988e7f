//! Replies, saved as they arrive, so that a run that is killed loses none of them.

use std::collections::{BTreeMap, HashSet};
use std::fs::{File, TryLockError};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use laas_evidence::Digest;
use serde::{Deserialize, Serialize};

use crate::Models;
use crate::RunError;
use crate::adapter::surroundings::Surroundings;
use crate::call::Reply;
use crate::replies::{Raw, Replies, SavedReply};

const HEADER: &str = "{\"schema\":\"laas.journal/v1\"}\n";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    /// Everything before this belongs to an earlier run.
    Renewed(Timestamp),
    /// What was around the programs when the replies were given.
    Surroundings(Surroundings),
    Finished(Finished),
    Reply {
        key: Digest,
        at: Timestamp,
        reply: Box<Reply>,
        /// The digest of the request, and where the raw reply to it is kept.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        raw: Option<(Digest, u64)>,
    },
}

/// That a run left nothing to ask, with digests of who was asked and of how their replies were read.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Finished {
    pub asking: Digest,
    pub reading: Digest,
}

/// Half of a digest is as good for looking one up, and a large run holds very many.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key([u8; 16]);

impl From<Digest> for Key {
    fn from(digest: Digest) -> Self {
        Self(digest.bytes().first_chunk().copied().unwrap_or_default())
    }
}

/// What many replies have in common.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Outcome {
    pub said: Result<String, String>,
    pub stands: bool,
    pub model: Option<String>,
    pub member_models: BTreeMap<String, String>,
}

pub(crate) struct Entry {
    pub at: Timestamp,
    pub outcome: Arc<Outcome>,
    pub score: Option<f64>,
}

impl Entry {
    /// Whether asking again could only be in the hope of a better verdict.
    pub fn is_final(&self) -> bool {
        self.outcome.said.is_ok() || self.outcome.stands
    }
}

/// A file with one JSON line for each reply. It holds no case text, ids or keys.
pub struct Journal {
    path: PathBuf,
    /// Locked while this lives. A journal that is only looked at has none.
    file: Option<File>,
    entries: BTreeMap<Key, Entry>,
    outcomes: HashSet<Arc<Outcome>>,
    /// By request, when its latest raw reply came and where that is kept.
    raw: BTreeMap<Key, (Timestamp, u64)>,
    replies: Replies,
    surroundings: Surroundings,
    finished: Option<Finished>,
}

impl Journal {
    /// Opens or starts a journal. With `read_only`, nothing is created or written.
    pub fn open(path: &Path, read_only: bool) -> Result<Self, RunError> {
        let mut journal = Self {
            path: path.to_owned(),
            file: None,
            entries: BTreeMap::new(),
            outcomes: HashSet::new(),
            raw: BTreeMap::new(),
            replies: Replies::beside(path),
            surroundings: Surroundings::new(),
            finished: None,
        };
        let mut file =
            match File::options().read(true).append(!read_only).create(!read_only).open(path) {
                Err(cause) if read_only && cause.kind() == ErrorKind::NotFound => {
                    return Ok(journal);
                }
                opened => opened.map_err(RunError::io(path))?,
            };
        match if read_only { Ok(()) } else { file.try_lock() } {
            Err(TryLockError::WouldBlock) => {
                return Err(RunError::Busy(path.display().to_string()));
            }
            locked => locked.map_err(RunError::io(path))?,
        }
        let (mut reader, mut line, mut opening) = (BufReader::new(&file), Vec::new(), HEADER);
        while reader.read_until(b'\n', &mut line).map_err(RunError::io(path))? > 0 {
            if opening == HEADER && line != HEADER.as_bytes() {
                let fault =
                    format!("`{}` is not a journal that this version reads", path.display());
                return Err(RunError::setting(fault, "move it away, or upgrade laas"));
            }
            // A line that was cut short does not parse, and its case is asked again.
            serde_json::from_slice(&line).into_iter().for_each(|line| journal.apply(line));
            opening = if line.ends_with(b"\n") { "" } else { "\n" };
            line.clear();
        }
        if !read_only {
            file.write_all(opening.as_bytes()).map_err(RunError::io(path))?;
            journal.file = Some(file);
        }
        Ok(journal)
    }

    /// Starts a new run, in which every case is asked afresh.
    pub fn renew(&mut self) -> Result<(), RunError> {
        self.append(Line::Renewed(Timestamp::now()))
    }

    /// Sets aside the replies that were given by this time, as when they have expired.
    pub fn forget_until(&mut self, time: Timestamp) {
        self.entries.retain(|_, entry| entry.at > time);
        self.raw.retain(|_, (at, _)| *at > time);
    }

    pub(crate) fn surroundings(&self) -> &Surroundings {
        &self.surroundings
    }

    pub(crate) fn keep_surroundings(&mut self, now: Surroundings) -> Result<(), RunError> {
        if now == self.surroundings { Ok(()) } else { self.append(Line::Surroundings(now)) }
    }

    pub(crate) fn finished(&self) -> Option<Finished> {
        self.finished
    }

    pub(crate) fn finish(&mut self, run: Finished) -> Result<(), RunError> {
        if self.finished == Some(run) { Ok(()) } else { self.append(Line::Finished(run)) }
    }

    pub(crate) fn get(&self, key: Key) -> Option<&Entry> {
        self.entries.get(&key)
    }

    /// The latest raw reply to a request, and when it came.
    pub(crate) fn raw(&self, request: Digest) -> Option<(Timestamp, Raw)> {
        let &(at, offset) = self.raw.get(&request.into())?;
        Some((at, self.replies.find(offset, request)?))
    }

    /// Whether it has a verdict under this key, or a raw reply to this request.
    pub(crate) fn has(&self, key: Digest, request: Digest) -> bool {
        self.entries.contains_key(&key.into()) || self.raw.contains_key(&request.into())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn holds_raw_replies(&self) -> bool {
        !self.raw.is_empty()
    }

    pub(crate) fn replies_path(&self) -> &Path {
        &self.replies.path
    }

    /// Saves a reply that has just come.
    pub(crate) fn record(
        &mut self,
        key: Digest,
        reply: Reply,
        kept: &SavedReply,
    ) -> Result<(), RunError> {
        let raw = kept.request.zip(Some(self.replies.keep(kept)?));
        self.append(Line::Reply { key, at: Timestamp::now(), reply: reply.into(), raw })
    }

    /// Saves a new reading of a reply, which keeps its age.
    pub(crate) fn reread(
        &mut self,
        key: Digest,
        at: Timestamp,
        reply: Reply,
    ) -> Result<(), RunError> {
        self.append(Line::Reply { key, at, reply: reply.into(), raw: None })
    }

    /// Makes what has been written survive a power cut too.
    pub(crate) fn sync(&self) -> Result<(), RunError> {
        self.file.iter().try_for_each(File::sync_data).map_err(RunError::io(&self.path))
    }

    fn append(&mut self, mut line: Line) -> Result<(), RunError> {
        let mut text = serde_json::to_vec(&line).map_err(RunError::io(&self.path))?;
        text.push(b'\n');
        self.file
            .iter_mut()
            .try_for_each(|file| file.write_all(&text))
            .map_err(RunError::io(&self.path))?;
        // Only a later run looks for a raw reply, and a large one has no memory to spare.
        if let Line::Reply { raw, .. } = &mut line {
            *raw = None;
        }
        self.apply(line);
        Ok(())
    }

    fn apply(&mut self, line: Line) {
        match line {
            Line::Renewed(_) => {
                self.finished = None;
                self.forget_until(Timestamp::MAX);
            }
            Line::Finished(run) => self.finished = Some(run),
            Line::Surroundings(now) => self.surroundings = now,
            Line::Reply { key, at, reply, raw } => {
                let Reply { said, stands, score, model, member_models, .. } = *reply;
                let outcome = Outcome { said, stands, model, member_models };
                let outcome =
                    self.outcomes.get(&outcome).cloned().unwrap_or_else(|| outcome.into());
                self.outcomes.insert(Arc::clone(&outcome));
                self.entries.insert(key.into(), Entry { at, outcome, score });
                self.raw.extend(raw.map(|(request, offset)| (request.into(), (at, offset))));
            }
        }
    }
}

impl Outcome {
    /// A model that it names, and that is not the expected one.
    pub fn other_model(&self, expected: &Models) -> Option<String> {
        let members = self.member_models.iter().map(|(id, it)| (it, expected.of_members.get(id)));
        let mut named = members.chain(self.model.iter().map(|it| (it, expected.own.as_ref())));
        named.find_map(|(it, expected)| (!it.is_empty() && it != expected?).then(|| it.clone()))
    }
}
