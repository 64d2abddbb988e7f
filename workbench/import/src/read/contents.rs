//! A file's bytes, copied once into memory, so that what is hashed is what is parsed.

use std::fs::File;
use std::io::{self, Read};

use bytes::Bytes;
use memmap2::MmapMut;

const LARGE_BYTES: usize = 4 << 20;

/// `start`, which was read from `file`, and the rest of it.
pub(super) fn read(mut file: File, mut start: Vec<u8>) -> io::Result<Bytes> {
    let length = usize::try_from(file.metadata()?.len()).map_err(io::Error::other)?;
    if length < LARGE_BYTES {
        return file.read_to_end(&mut start).map(|_| start.into());
    }
    let mut memory = MmapMut::map_anon(length)?;
    // Faulting in small pages takes longer than the reading. This is only a hint.
    #[cfg(target_os = "linux")]
    drop(memory.advise(memmap2::Advice::HugePage));
    start.as_slice().chain(&file).read_exact(&mut memory)?;
    match file.read(&mut [0])? {
        0 => Ok(Bytes::from_owner(memory)),
        _ => Err(io::Error::other("it grew while it was being read")),
    }
}
