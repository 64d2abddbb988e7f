//! Replies as they came, kept beside the journal. They can repeat a case's text, so git ignores them.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use laas_evidence::Digest;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::RunError;

/// What came back for one case, before it is read.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Raw {
    /// From an endpoint.
    Completion(Completion),
    /// From a program.
    Line(String),
    /// From a program that has replied to this case already, and differently.
    Again(String),
    /// The verifier's own reply, with nothing in it to read: a filter's refusal, or a garbled one.
    Unusable { why: String, message: Option<String> },
    /// Nothing to read, and perhaps the server's own words for that.
    Failure { why: String, message: Option<String> },
}

impl Raw {
    pub fn failure(why: impl Into<String>) -> Self {
        Self::Failure { why: why.into(), message: None }
    }

    pub fn unusable(why: &str) -> Self {
        Self::Unusable { why: why.into(), message: None }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Completion(Completion { text, .. }) | Self::Line(text) | Self::Again(text) => {
                Some(text)
            }
            Self::Failure { message, .. } | Self::Unusable { message, .. } => message.as_deref(),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Completion {
    pub text: String,
    /// The server's word for why it ended.
    pub end: Option<String>,
    pub model: String,
    pub tokens: Option<[u64; 2]>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub logprobs: Vec<Token>,
}

/// Whether a server's word says that a reply ended because the model had finished.
pub(crate) fn is_normal_end(end: &str) -> bool {
    let normal = ["stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete", "completed"];
    normal.iter().any(|it| it.eq_ignore_ascii_case(end))
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Token {
    pub text: String,
    /// The likeliest tokens in its place, with their log probabilities.
    pub likeliest: Vec<(String, f64)>,
}

/// One line of the file.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedReply {
    pub action_id: Value,
    pub party: String,
    pub epoch: u32,
    /// What was read from it when it came.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read: Option<String>,
    /// Why nothing was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub raw: Raw,
    /// The digest of what was asked, and of whom.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Digest>,
}

/// The file is made when the first reply is kept. The journal's lock covers it too.
pub(crate) struct Replies {
    pub path: PathBuf,
    /// With its length.
    file: Option<(File, u64)>,
}

impl Replies {
    pub fn beside(journal: &Path) -> Self {
        Self { path: journal.with_extension("replies").join("replies.jsonl"), file: None }
    }

    /// Gives the offset of its line.
    pub fn keep(&mut self, kept: &SavedReply) -> Result<u64, RunError> {
        let mut line = serde_json::to_vec(kept).map_err(RunError::io(&self.path))?;
        line.push(b'\n');
        let opened = self.file.take().map_or_else(|| self.open(), Ok);
        let (file, length) = self.file.insert(opened.map_err(RunError::io(&self.path))?);
        file.write_all(&line).map_err(RunError::io(&self.path))?;
        Ok(std::mem::replace(length, *length + line.len() as u64))
    }

    fn open(&self) -> std::io::Result<(File, u64)> {
        self.path.parent().into_iter().try_for_each(fs::create_dir_all)?;
        fs::write(self.path.with_file_name(".gitignore"), "*\n")?;
        let mut file = File::options().read(true).append(true).create(true).open(&self.path)?;
        // A run that was killed may have left half a line.
        if file.seek(SeekFrom::End(-1)).is_ok() && BufReader::new(&file).fill_buf()? != b"\n" {
            file.write_all(b"\n")?;
        }
        let length = file.metadata()?.len();
        Ok((file, length))
    }

    /// The reply to this request, unless the file has been deleted or changed since it was kept.
    pub fn find(&self, offset: u64, request: Digest) -> Option<Raw> {
        let (mut file, mut line) = (BufReader::new(File::open(&self.path).ok()?), Vec::new());
        file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_until(b'\n', &mut line)).ok()?;
        let kept: SavedReply = serde_json::from_slice(&line).ok()?;
        (kept.request == Some(request)).then_some(kept.raw)
    }
}
