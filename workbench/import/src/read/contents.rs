//! A file's bytes, unpacked, such that what is hashed is what is parsed.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use laas_evalset::{ScanError, SteadyFile};
use laas_evidence::Digest;

use super::compressed;
use crate::ImportError;

#[derive(Clone)]
pub(super) enum Contents {
    OnDisk(Arc<SteadyFile>),
    /// What a pipe gave or a compressed file held, and the digest of the bytes as they came.
    InMemory(Bytes, Digest),
}

impl Contents {
    /// `start` has been read from `handle` already.
    pub fn new(path: &Path, mut handle: File, mut start: Vec<u8>) -> Result<Self, ImportError> {
        let (stored, digest) = if !path.is_file() {
            handle.read_to_end(&mut start).map_err(|cause| ImportError::unreadable(path, cause))?;
            let digest = Digest::of(&start);
            (start.into(), digest)
        } else if compressed::is_packed(&start) {
            let packed = Self::OnDisk(SteadyFile::new(path)?);
            let bytes = packed.read(0..packed.len())?;
            (bytes.clone(), packed.confirm(&bytes)?)
        } else {
            return Ok(Self::OnDisk(SteadyFile::new(path)?));
        };
        let refuse = |fault| ImportError::File { file: path.display().to_string(), fault };
        Ok(Self::InMemory(compressed::unpack(&stored).map_err(refuse)?, digest))
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::OnDisk(file) => file.length(),
            Self::InMemory(bytes, _) => bytes.len() as u64,
        }
    }

    /// These bytes, as far as there are any.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes, ScanError> {
        match self {
            Self::OnDisk(file) => file.read(range),
            Self::InMemory(bytes, _) => Ok(bytes
                .slice(range.start.min(self.len()) as usize..range.end.min(self.len()) as usize)),
        }
    }

    pub fn digest(&self, abandoned: &dyn Fn() -> bool) -> Result<Option<Digest>, ScanError> {
        match self {
            Self::OnDisk(file) => file.digest(abandoned),
            Self::InMemory(_, digest) => Ok(Some(*digest)),
        }
    }

    /// The digest of `bytes`, which are all there are. One reading of a file that is being rewritten
    /// can mix its versions, so the digest comes from another, which has to agree.
    pub fn confirm(&self, bytes: &[u8]) -> Result<Digest, ScanError> {
        Ok(self.digest(&|| false)?.unwrap_or_else(|| Digest::of(bytes)))
    }
}
