//! Replies, saved as they arrive, so that a run that is killed loses none of them.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use laas_evidence::Digest;
use serde::{Deserialize, Serialize};

use crate::RunError;
use crate::adapter::Reply;

const HEADER: &str = "{\"schema\":\"laas.journal/v1\"}\n";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    /// Everything before this belongs to an earlier run.
    Renewed(Timestamp),
    Reply {
        key: Digest,
        at: Timestamp,
        reply: Reply,
    },
}

/// A file with one JSON line for each reply. It holds no case text, ids or keys.
pub struct Journal {
    path: PathBuf,
    /// Locked while this lives. A journal that is only looked at has none.
    file: Option<File>,
    replies: HashMap<Digest, (Timestamp, Reply)>,
}

impl Journal {
    /// Opens or starts a journal. With `read_only`, nothing is created or written.
    pub fn open(path: &Path, read_only: bool) -> Result<Self, RunError> {
        let mut journal = Self { path: path.to_owned(), file: None, replies: HashMap::new() };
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
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(RunError::io(path))?;
        if !bytes.is_empty() && !bytes.starts_with(HEADER.as_bytes()) {
            let fault = format!("`{}` is not a journal that this version reads", path.display());
            return Err(RunError::setting(fault, "move it away, or upgrade laas"));
        }
        // A line that was cut short does not parse, and its case is asked again.
        for line in
            bytes.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
        {
            journal.apply(line);
        }
        if !read_only {
            let opening = if bytes.is_empty() {
                HEADER
            } else if bytes.ends_with(b"\n") {
                ""
            } else {
                "\n"
            };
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
        self.replies.retain(|_, (at, _)| *at > time);
    }

    pub(crate) fn get(&self, key: Digest) -> Option<&(Timestamp, Reply)> {
        self.replies.get(&key)
    }

    pub(crate) fn record(&mut self, key: Digest, reply: Reply) -> Result<(), RunError> {
        self.append(Line::Reply { key, at: Timestamp::now(), reply })
    }

    /// Makes what has been written survive a power cut too.
    pub(crate) fn sync(&self) -> Result<(), RunError> {
        self.file.iter().try_for_each(File::sync_data).map_err(RunError::io(&self.path))
    }

    fn append(&mut self, line: Line) -> Result<(), RunError> {
        let mut text = serde_json::to_vec(&line).map_err(RunError::io(&self.path))?;
        text.push(b'\n');
        self.file
            .iter_mut()
            .try_for_each(|file| file.write_all(&text))
            .map_err(RunError::io(&self.path))?;
        self.apply(line);
        Ok(())
    }

    fn apply(&mut self, line: Line) {
        match line {
            Line::Renewed(_) => self.replies.clear(),
            Line::Reply { key, at, reply } => drop(self.replies.insert(key, (at, reply))),
        }
    }
}
