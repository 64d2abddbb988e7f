//! The two places to which a gate can send its anchors, and reading them back.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use laas_evidence::Envelope;
use laas_server::AnchorArchive;
use laas_server::trace::Anchor;

use crate::files::{MAX_RECORDS_BYTES, read_bytes};
use crate::{Error, program};

const TIMEOUT: Duration = Duration::from_secs(60);

/// A folder. It must exist, since a volume that is not mounted would pass for an empty archive.
pub struct FolderArchive(pub PathBuf);

/// A command line, to which `put NAME`, `get NAME` or `list` is added.
pub struct ProgramArchive(pub String);

/// What a file system or a copy that is under way keeps in a folder.
fn is_housekeeping(name: &str) -> bool {
    name.starts_with('.') || name.trim_end_matches('/') == "lost+found"
}

/// Reads anchors that were kept outside a gate: a file with one to a line, or an archive's folder.
pub fn read_anchors(path: Option<&Path>) -> Result<Vec<Envelope>, Error> {
    let Some(path) = path else { return Ok(Vec::new()) };
    if !path.is_dir() {
        return anchors_in(path);
    }
    let found = Some(FolderArchive(path.to_owned()).everything()?).filter(|all| !all.is_empty());
    found.ok_or_else(|| {
        Error::content(path, "it holds no anchor", "name a gate's `--anchors-to` folder")
    })
}

fn anchors_in(file: &Path) -> Result<Vec<Envelope>, Error> {
    let bytes = read_bytes(file, MAX_RECORDS_BYTES)?;
    let read =
        serde_json::Deserializer::from_slice(&bytes).into_iter().collect::<Result<Vec<_>, _>>();
    let anchors = read.ok().filter(|anchors| !anchors.is_empty()).ok_or_else(|| {
        Error::content(file, "it is not a list of anchors", "`laas trace anchors` writes one")
    })?;
    match Anchor::fit_name(&anchors, &file.file_name().unwrap_or_default().to_string_lossy()) {
        true => Ok(anchors),
        false => {
            Err(Error::content(file, "it is not the anchor that its name says", "copy it again"))
        }
    }
}

impl FolderArchive {
    fn names(&self) -> std::io::Result<Vec<String>> {
        let entries = std::fs::read_dir(&self.0)?;
        let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        names.filter(|name| !name.as_ref().is_ok_and(|name| is_housekeeping(name))).collect()
    }

    /// Every anchor in it and in its folders. Each file must hold some.
    pub(super) fn everything(&self) -> Result<Vec<Envelope>, Error> {
        let (mut names, mut all) = (self.names().map_err(Error::io("read", &self.0))?, Vec::new());
        names.sort_unstable();
        for name in names {
            let path = self.0.join(&name);
            all.extend(match path.is_dir() {
                true => Self(path).everything()?,
                false => anchors_in(&path)?,
            });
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
    /// Sizes, dates and folders around the names are passed over, as is a total. Any other line
    /// is given whole, so a listing cannot look empty because of its layout.
    fn list(&self) -> Result<Vec<String>, String> {
        let (printed, mut names) = (self.run(&["list"], &[])?, Vec::new());
        let apart = |c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '.');
        for line in String::from_utf8_lossy(&printed).lines() {
            let named =
                Vec::from_iter(line.split(apart).filter(|word| word.starts_with("anchor-0")));
            let is_idle = match Vec::from_iter(line.split_whitespace()).as_slice() {
                [] | ["total" | "TOTAL:", _, ..] => true,
                [.., last] => is_housekeeping(last.trim_start_matches("./")),
            };
            names.extend((named.is_empty() && !is_idle).then(|| line.to_owned()));
            names.extend(named.into_iter().map(str::to_owned));
        }
        Ok(names)
    }

    fn get(&self, name: &str) -> Result<Vec<u8>, String> {
        self.run(&["get", name], &[])
    }

    fn put(&self, name: &str, content: &[u8]) -> Result<(), String> {
        self.run(&["put", name], content).map(drop)
    }
}
