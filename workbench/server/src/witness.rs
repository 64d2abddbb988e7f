//! A file outside the state's folder that says how far the trace has got.
//!
//! A state that was put back from a copy has forgotten what it spent, and nothing inside it can show
//! that. It lacks the entry that its witness names.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};

use laas_evidence::Digest;

use crate::Error;
use crate::store::{Store, create_private};

/// An entry's number and hash. Before the first entry it is the default.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct TracePosition(pub u64, pub Option<Digest>);

/// A witness, locked so that two copies of one state cannot both go on.
pub(crate) struct Witness {
    file: File,
    path: PathBuf,
    /// There is none if the file cannot be understood.
    mark: Option<TracePosition>,
}

impl TracePosition {
    /// Always of one length, so that one write replaces it whole.
    fn line(self) -> String {
        format!("{:020} {}\n", self.0, self.1.unwrap_or([0; 32].into()).hex())
    }

    fn parse(line: &str) -> Option<Self> {
        let (sequence, hash) = line.trim_end().split_once(' ')?;
        let (sequence, hash) = (sequence.parse().ok()?, Digest::from_hex(hash).ok()?);
        Some(Self(sequence, (sequence > 0).then_some(hash)))
    }
}

impl Witness {
    /// Where a gate's witness goes in a folder of them.
    pub fn path_in(folder: &Path, gate: &str) -> Result<PathBuf, Error> {
        std::path::absolute(folder.join(format!("gate-{gate}.witness"))).map_err(Error::io(folder))
    }

    /// A file that says that a state has been made in this folder.
    pub fn folder_mark(witnesses: &Path, state: &Path) -> Result<PathBuf, Error> {
        let state = std::path::absolute(state).map_err(Error::io(state))?;
        let name =
            Digest::of(state.components().collect::<PathBuf>().as_os_str().as_encoded_bytes());
        Ok(witnesses.join(format!("folder-{:.32}", name.hex())))
    }

    /// Makes a witness that has seen nothing, unless the file is there already.
    pub fn create(path: &Path) -> Result<(), Error> {
        let made = create_private(path).and_then(|mut file| {
            file.write_all(TracePosition::default().line().as_bytes())?;
            file.sync_all()
        });
        match made {
            Err(cause) if cause.kind() != ErrorKind::AlreadyExists => {
                Err(Error::NoWitness { file: path.display().to_string(), cause })
            }
            _ => Ok(()),
        }
    }

    pub fn lock(path: &Path) -> Result<Self, Error> {
        let mut line = Vec::new();
        let opened = File::options().read(true).write(true).open(path).and_then(|mut file| {
            file.lock()?;
            file.read_to_end(&mut line)?;
            Ok(file)
        });
        let file = opened.map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => {
                Error::Copied(format!("its witness `{}` is gone", path.display()))
            }
            _ => Error::io(path)(cause),
        })?;
        let mark = TracePosition::parse(&String::from_utf8_lossy(&line));
        Ok(Self { file, path: path.to_owned(), mark })
    }

    /// Fails unless the trace, which ends at `end`, has the entry that was witnessed.
    pub fn check(&self, store: &Store, end: TracePosition) -> Result<(), Error> {
        let Some(seen) = self.mark else {
            return Err(Error::Copied(format!("its witness `{}` is damaged", self.path.display())));
        };
        // After a power cut the witness may be a little behind.
        let held = || Ok::<_, Error>(store.leaves(seen.0, seen.0)?.pop().map(|leaf| leaf.hash));
        match seen == end || held()? == seen.1 {
            true => Ok(()),
            false => Err(Error::Copied(format!("it lacks entry {} of its own trace", seen.0))),
        }
    }

    /// With `durably`, it returns only once the mark is on the disk.
    pub fn advance(&mut self, end: TracePosition, durably: bool) -> Result<(), Error> {
        if self.mark == Some(end) {
            return Ok(());
        }
        let (line, damaged, file) = (end.line(), self.mark.is_none(), &mut self.file);
        let written = file.rewind().and_then(|()| {
            file.write_all(line.as_bytes())?;
            if damaged {
                file.set_len(line.len() as u64)?;
            }
            if durably { file.sync_data() } else { Ok(()) }
        });
        written.map_err(Error::io(&self.path))
    }
}
