//! Small files: read as text, and written whole or not at all.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

pub use laas_results::shell_word;

use crate::Error;

/// Plans, bundles, keys and action descriptions are far smaller than this.
const MAX_SETTINGS_BYTES: u64 = 16 << 20;
/// Decision records and exports are read whole.
pub(crate) const MAX_RECORDS_BYTES: u64 = 4 << 30;

/// A file, or standard input for `-`.
pub(crate) fn open_input(path: &Path) -> Result<Box<dyn Read + Send>, Error> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(path).map_err(Error::io("read", path))?))
}

/// Reads a file, or standard input for `-`, up to a limit.
pub(crate) fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>, Error> {
    let too_large =
        || Error::content(path, format!("it is larger than {} MiB", limit >> 20), "split it");
    let size = path.metadata().map_or(0, |metadata| metadata.len());
    if size > limit {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(size as usize + 1);
    let read = open_input(path)?.take(limit + 1).read_to_end(&mut bytes);
    if read.map_err(Error::io("read", path))? as u64 > limit { Err(too_large()) } else { Ok(bytes) }
}

/// Reads a small file as UTF-8, or as what its byte-order mark says.
pub fn read_text(path: &Path) -> Result<String, Error> {
    read_text_within(path, MAX_SETTINGS_BYTES)
}

/// The same for a file of up to `limit` bytes.
pub fn read_text_within(path: &Path, limit: u64) -> Result<String, Error> {
    match encoding_rs::UTF_8.decode(&read_bytes(path, limit)?) {
        (text, _, false) => Ok(text.into_owned()),
        (_, _, true) => Err(Error::content(path, "it is not valid text", "save it as UTF-8")),
    }
}

/// Refuses a path for a result that would destroy one of the files that it is made from.
pub fn check_output(path: &Path, inputs: &[PathBuf]) -> Result<(), Error> {
    let target = path.canonicalize().ok();
    let is_input = |input: &&PathBuf| {
        target.as_ref().zip(input.canonicalize().ok()).is_some_and(|(t, i)| t.starts_with(i))
    };
    if let Some(input) = inputs.iter().find(is_input) {
        let fault =
            format!("writing `{}` would overwrite the input `{}`", path.display(), input.display());
        return Err(Error::request(fault, "choose another name"));
    }
    Ok(())
}

/// Writes a result whole, and never over one of its inputs.
pub fn write_output(path: &Path, content: &[u8], inputs: &[PathBuf]) -> Result<(), Error> {
    check_output(path, inputs)?;
    match path.canonicalize().ok() {
        // A device or a pipe is written to, not replaced.
        _ if path.exists() && !path.is_file() => {
            fs::write(path, content).map_err(Error::io("write", path))
        }
        target => write_whole(target.as_deref().unwrap_or(path), content, false),
    }
}

/// Replaces a file in one step. A private one can be read by its owner alone.
pub(crate) fn write_whole(path: &Path, content: &[u8], private: bool) -> Result<(), Error> {
    let write = || {
        let folder = folder_of(path);
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(if private {
            0o600
        } else {
            0o666
        }));
        let mut file = builder.tempfile_in(folder)?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
    };
    write().map_err(Error::io("write", path))
}

/// Makes a folder, and any above it.
pub fn create_folder(path: &Path) -> Result<(), Error> {
    fs::create_dir_all(path).map_err(Error::io("create", path))
}

/// The folder that a file is in.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The way from a folder to a file, with forward slashes. What is stored travels, so it holds no
/// absolute path.
pub(crate) fn path_from(folder: &Path, file: &Path) -> Option<String> {
    let relative = pathdiff::diff_paths(file.canonicalize().ok()?, folder.canonicalize().ok()?)?;
    let parts = relative.iter().map(|part| part.to_str()).collect::<Option<Vec<_>>>()?;
    relative.is_relative().then(|| parts.join("/"))
}
