//! A file that gives every reader the same bytes, or an error.
//!
//! The digest is taken in one pass while other threads decode, so the file is read twice. Each
//! block's checksum is noted by whoever reads it first and checked by everyone after. The digest
//! is therefore of the very bytes that were counted, without the file being held in memory.

use std::collections::VecDeque;
use std::fs::File;
use std::hash::BuildHasher;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use laas_evidence::Digest;
use parquet::file::reader::{ChunkReader, Length};
use sha2::{Digest as _, Sha256};

use crate::ScanError;

const BLOCK: u64 = 16 * 1024;
/// The digest reads this much at a time, which stays in cache.
const DIGEST_STEP: u64 = 16 * BLOCK;
/// A reader remembers this many blocks: one for each column that it is part way through.
const REMEMBERED_BLOCKS: usize = 32;

/// A file that gives every reader the same bytes, or an error.
pub struct SteadyFile {
    /// What messages call it.
    pub name: String,
    path: PathBuf,
    length: u64,
    /// Zero until the block is first read.
    checksums: Vec<AtomicU64>,
    /// Randomly keyed, so that a writer cannot aim at a checksum.
    hasher: foldhash::quality::RandomState,
    changed: AtomicBool,
    /// Locked while it is being taken.
    digest: Mutex<Option<Digest>>,
}

impl SteadyFile {
    /// Notes its length, and reads nothing yet.
    pub fn new(path: &Path) -> Result<Arc<Self>, ScanError> {
        super::keep_freed_memory();
        let name = path.display().to_string();
        let length =
            path.metadata().map_err(|cause| ScanError::Io { file: name.clone(), cause })?.len();
        Ok(Arc::new(Self {
            name,
            path: path.to_owned(),
            length,
            checksums: (0..length.div_ceil(BLOCK)).map(|_| AtomicU64::new(0)).collect(),
            hasher: Default::default(),
            changed: AtomicBool::new(false),
            digest: Mutex::default(),
        }))
    }

    /// In bytes.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// A handle for one thread. A set can have more files than a process may hold open.
    pub(super) fn reader(self: &Arc<Self>) -> Result<SteadyReader, ScanError> {
        let state = ReaderState { handle: self.open()?, blocks: VecDeque::new() };
        Ok(SteadyReader { file: Arc::clone(self), state: Arc::new(Mutex::new(state)), position: 0 })
    }

    /// These bytes of it, as far as it has them.
    pub fn read(self: &Arc<Self>, bytes: Range<u64>) -> Result<Bytes, ScanError> {
        let length = bytes.end.min(self.length).saturating_sub(bytes.start);
        self.reader()?.range(bytes.start, length as usize).map_err(|cause| self.io_error(cause))
    }

    /// Starts on the digest, which no second thread can help with, while the caller goes on.
    pub fn digest_in_background(self: &Arc<Self>) {
        let file = Arc::clone(self);
        std::thread::spawn(move || file.digest(&|| Arc::strong_count(&file) == 1).is_ok());
    }

    /// See [`crate::Source::digest`].
    pub fn digest(&self, abandoned: &dyn Fn() -> bool) -> Result<Option<Digest>, ScanError> {
        let mut known = self.digest.lock().unwrap_or_else(PoisonError::into_inner);
        if known.is_some() {
            return Ok(*known);
        }
        let (handle, mut sha, mut buffer) = (self.open()?, Sha256::new(), Vec::new());
        for start in (0..self.length).step_by(DIGEST_STEP as usize) {
            if abandoned() {
                return Ok(None);
            }
            let read = self.read_blocks(&handle, start, start + DIGEST_STEP, &mut buffer);
            read.map_err(|cause| self.io_error(cause))?;
            sha.update(&buffer);
        }
        *known = Some(<[u8; 32]>::from(sha.finalize()).into());
        Ok(*known)
    }

    /// The error to give in place of any other, once the file has been seen to change.
    pub(super) fn change(&self) -> Option<ScanError> {
        self.changed.load(Relaxed).then(|| ScanError::Changed { file: self.name.clone() })
    }

    fn open(&self) -> Result<File, ScanError> {
        File::open(&self.path).map_err(|cause| self.io_error(cause))
    }

    fn io_error(&self, cause: io::Error) -> ScanError {
        self.change().unwrap_or(ScanError::Io { file: self.name.clone(), cause })
    }

    /// Fills `buffer` from `start`, which begins a block, to `end`, which ends one.
    fn read_blocks(
        &self,
        mut handle: &File,
        start: u64,
        end: u64,
        buffer: &mut Vec<u8>,
    ) -> io::Result<()> {
        let length = end.min(self.length) - start;
        buffer.clear();
        buffer.reserve_exact(length as usize);
        handle.seek(SeekFrom::Start(start))?;
        let complete = handle.take(length).read_to_end(buffer)? as u64 == length;
        let noted = self.checksums.get((start / BLOCK) as usize..).unwrap_or_default();
        let same = buffer.chunks(BLOCK as usize).zip(noted).all(|(block, noted)| {
            let checksum = self.hasher.hash_one(block) | 1;
            noted
                .compare_exchange(0, checksum, Relaxed, Relaxed)
                .err()
                .is_none_or(|c| c == checksum)
        });
        if complete && same {
            return Ok(());
        }
        self.changed.store(true, Relaxed);
        Err(io::Error::other("the file changed"))
    }
}

struct ReaderState {
    handle: File,
    /// The last block of recent reads, by offset: the next page's header is usually in it.
    blocks: VecDeque<(u64, Bytes)>,
}

#[derive(Clone)]
pub(super) struct SteadyReader {
    file: Arc<SteadyFile>,
    state: Arc<Mutex<ReaderState>>,
    position: u64,
}

impl SteadyReader {
    pub fn file(&self) -> &Arc<SteadyFile> {
        &self.file
    }

    fn range(&self, start: u64, length: usize) -> io::Result<Bytes> {
        let end = start.checked_add(length as u64).filter(|&end| end <= self.file.length);
        let end = end.ok_or(io::ErrorKind::UnexpectedEof)?;
        if length == 0 {
            return Ok(Bytes::new());
        }
        let (first, last) = (start / BLOCK * BLOCK, (end - 1) / BLOCK * BLOCK);
        let wanted = (start - first) as usize..(end - first) as usize;
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, block)) = state.blocks.iter().find(|(at, _)| *at == first && *at == last) {
            return Ok(block.slice(wanted));
        }
        let mut buffer = Vec::new();
        self.file.read_blocks(&state.handle, first, last + BLOCK, &mut buffer)?;
        let tail = buffer.get((last - first) as usize..).unwrap_or_default();
        state.blocks.truncate(REMEMBERED_BLOCKS);
        state.blocks.push_front((last, Bytes::copy_from_slice(tail)));
        Ok(Bytes::from(buffer).slice(wanted))
    }
}

impl Read for SteadyReader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let left =
            self.file.length.saturating_sub(self.position).min(BLOCK - self.position % BLOCK);
        let read = self.range(self.position, out.len().min(left as usize))?.as_ref().read(out)?;
        self.position += read as u64;
        Ok(read)
    }
}

impl Length for SteadyReader {
    fn len(&self) -> u64 {
        self.file.length
    }
}

impl ChunkReader for SteadyReader {
    type T = io::BufReader<Self>;

    fn get_read(&self, position: u64) -> parquet::errors::Result<Self::T> {
        // Page headers are short and are read a byte at a time.
        Ok(io::BufReader::with_capacity(256, Self { position, ..self.clone() }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.range(start, length)?)
    }
}
