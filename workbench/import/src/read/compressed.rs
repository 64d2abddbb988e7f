//! Text that was compressed with gzip or zstd.

use std::io::Read;

use bytes::Bytes;

use crate::{Fault, limits};

/// The endings that a compressor adds to a file's name.
pub(super) const EXTENSIONS: [&str; 4] = ["gz", "gzip", "zst", "zstd"];

const GZIP: &[u8] = &[0x1f, 0x8b];
const ZSTD: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

pub(super) fn is_packed(start: &[u8]) -> bool {
    start.starts_with(GZIP) || start.starts_with(ZSTD)
}

/// What `bytes` unpack to, or the bytes themselves if they are not compressed.
pub(super) fn unpack(bytes: &Bytes) -> Result<Bytes, Fault> {
    if bytes.starts_with(GZIP) {
        // Files joined with `cat` have several members, and each holds rows.
        read_all(flate2::bufread::MultiGzDecoder::new(&bytes[..]), "gzip")
    } else if bytes.starts_with(ZSTD) {
        let frames = zstd::Decoder::with_buffer(&bytes[..]);
        read_all(frames.map_err(|cause| Fault::malformed("zstd", cause))?, "zstd")
    } else {
        Ok(bytes.clone())
    }
}

fn read_all(packed: impl Read, format: &'static str) -> Result<Bytes, Fault> {
    let (mut text, limit) = (Vec::new(), limits::UNPACKED_BYTES);
    let read = packed.take(limit + 1).read_to_end(&mut text);
    match read.map_err(|cause| Fault::malformed(format, cause))? as u64 > limit {
        true => Err(Fault::Limit { what: "bytes unpacked", limit }),
        false => Ok(text.into()),
    }
}
