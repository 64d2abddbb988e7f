//! The two places to which a gate can send its anchors.

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::time::Duration;

use laas_server::AnchorArchive;

use crate::{Error, program};

const TIMEOUT: Duration = Duration::from_secs(60);

/// A folder. It must exist, since a volume that is not mounted would pass for an empty archive.
pub struct FolderArchive(pub PathBuf);

/// A command line, to which `put NAME`, `get NAME` or `list` is added.
pub struct ProgramArchive(pub String);

impl FolderArchive {
    fn names(&self) -> std::io::Result<Vec<String>> {
        let entries = std::fs::read_dir(&self.0)?;
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    /// Every anchor in it and in its folders, one to a line.
    pub(super) fn everything(&self) -> Result<Vec<u8>, Error> {
        let names = self.names().map_err(Error::io("read", &self.0))?.into_iter();

        let mut all = Vec::new();
        for path in names.map(|name| self.0.join(name)) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if path.is_dir() && !path.is_symlink() && name != "lost+found" {
                all.extend(Self(path).everything()?);
            } else if name.starts_with("anchor-") {
                all.extend(std::fs::read(&path).map_err(Error::io("read", &path))?);
            }
        }
        Ok(all)
    }

    /// A file appears whole or not at all, and none is ever replaced.
    fn add(&self, name: &str, content: &[u8]) -> std::io::Result<()> {
        let (path, mut builder) = (self.0.join(name), tempfile::Builder::new());
        // An anchor holds no secret, and is for others to read.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644));
        let mut staged = builder.tempfile_in(&self.0)?;
        staged.write_all(content)?;
        staged.as_file().sync_all()?;
        match staged.persist_noclobber(&path).map_err(|failed| failed.error) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {
                match std::fs::read(&path)? == content {
                    true => Ok(()),
                    false => Err(std::io::Error::other(format!("it has another `{name}` already"))),
                }
            }
            added => added.map(drop),
        }
    }

    fn fault(&self, cause: std::io::Error) -> String {
        format!("`{}`: {cause}", self.0.display())
    }
}

impl AnchorArchive for FolderArchive {
    fn list(&self) -> Result<Vec<String>, String> {
        self.names().map_err(|cause| self.fault(cause))
    }

    fn get(&self, name: &str) -> Result<Vec<u8>, String> {
        std::fs::read(self.0.join(name)).map_err(|cause| self.fault(cause))
    }

    fn put(&self, name: &str, content: &[u8]) -> Result<(), String> {
        self.add(name, content).map_err(|cause| self.fault(cause))
    }
}

impl ProgramArchive {
    fn run(&self, words: &[&str], input: &[u8]) -> Result<Vec<u8>, String> {
        program::run(None, &self.0, words, input, TIMEOUT)
            .map_err(|fault| format!("given `{}`, its command {fault}", words.join(" ")))
    }
}

impl AnchorArchive for ProgramArchive {
    /// Sizes, dates and folders around the names are passed over, so a listing cannot look empty
    /// because of its layout.
    fn list(&self) -> Result<Vec<String>, String> {
        let printed = self.run(&["list"], &[])?;
        let apart = |c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '.');
        Ok(String::from_utf8_lossy(&printed).split(apart).map(str::to_owned).collect())
    }

    fn get(&self, name: &str) -> Result<Vec<u8>, String> {
        self.run(&["get", name], &[])
    }

    fn put(&self, name: &str, content: &[u8]) -> Result<(), String> {
        self.run(&["put", name], content).map(drop)
    }
}
