//! A file's bytes, copied once into memory, so that what is hashed is what is parsed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};

use bytes::Bytes;
use memmap2::MmapMut;

const LARGE_BYTES: usize = 4 << 20;
/// The second reading takes this much at a time, which stays in cache.
const STEP_BYTES: usize = 128 << 10;

/// `start`, which was read from `file`, and the rest of it.
pub(super) fn read(mut file: &File, mut start: Vec<u8>) -> io::Result<Bytes> {
    let length = usize::try_from(file.metadata()?.len()).map_err(io::Error::other)?;
    if length < LARGE_BYTES {
        return file.read_to_end(&mut start).map(|_| start.into());
    }
    let mut memory = MmapMut::map_anon(length)?;
    // Faulting in small pages takes longer than the reading. This is only a hint.
    #[cfg(target_os = "linux")]
    drop(memory.advise(memmap2::Advice::HugePage));
    start.as_slice().chain(file).read_exact(&mut memory)?;
    Ok(Bytes::from_owner(memory))
}

/// Whether a second reading gives `bytes` again. One reading of a file that is being rewritten can
/// mix its versions, and its time of change is too coarse to show that.
pub(super) fn is_unchanged(mut file: &File, mut bytes: &[u8]) -> io::Result<bool> {
    // A pipe gives its bytes once.
    if !file.metadata()?.is_file() {
        return Ok(true);
    }
    file.rewind()?;
    let mut again = BufReader::with_capacity(STEP_BYTES, file);
    loop {
        let step = again.fill_buf()?;
        let Some(rest) = bytes.strip_prefix(step).filter(|_| !step.is_empty()) else {
            return Ok(step.is_empty() && bytes.is_empty());
        };
        again.consume(bytes.len() - rest.len());
        bytes = rest;
    }
}
