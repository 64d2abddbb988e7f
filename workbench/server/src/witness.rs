//! A file outside the state's folder that says how far the trace has got.
//!
//! A state that was put back from a copy has forgotten what it spent, and nothing inside it can show
//! that. It lacks the entry that its witness names. Each gate on a database has a witness of its own.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};

use laas_evidence::Digest;
use laas_registry::Checkpoint;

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
    pub mark: Option<Mark>,
}

/// What a witness has seen.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Mark {
    /// A database's epoch. A file's one witness is rewritten by each restore, so there it is 0.
    pub epoch: u64,
    pub end: TracePosition,
}

impl Mark {
    /// Says what the trace, which has got as far as `now`, lacks of what was seen here.
    pub fn missing(self, store: &Store, now: Self) -> Result<Option<String>, Error> {
        let TracePosition(sequence, hash) = self.end;
        // After a power cut a witness may be a little behind.
        let held = || Ok::<_, Error>(store.leaves(sequence, sequence)?.pop().map(|leaf| leaf.hash));
        let whole = self.epoch < now.epoch || self.end == now.end || held()? == hash;
        Ok((!whole).then(|| format!("it lacks entry {sequence} of its own trace")))
    }

    /// Always of one length, so that one write replaces it whole.
    fn line(self) -> String {
        let TracePosition(sequence, hash) = self.end;
        format!("{sequence:020} {} {:020}\n", hash.unwrap_or([0; 32].into()).hex(), self.epoch)
    }

    fn parse(line: &str) -> Option<Self> {
        let mut words = line.trim_end().splitn(3, ' ');
        let (sequence, hash) = (words.next()?.parse().ok()?, Digest::from_hex(words.next()?).ok()?);
        let epoch = words.next().map_or(Ok(0), str::parse).ok()?;
        Some(Self { epoch, end: TracePosition(sequence, (sequence > 0).then_some(hash)) })
    }
}

impl Witness {
    /// Where a gate's witness goes in a folder of them. A database's is apart from that of the
    /// file that it was moved from.
    pub fn path_in(folder: &Path, gate: &str, is_shared: bool) -> Result<PathBuf, Error> {
        let kind = if is_shared { "database" } else { "gate" };
        std::path::absolute(folder.join(format!("{kind}-{gate}.witness")))
            .map_err(Error::io(folder))
    }

    /// A file that says that a state has been made for this registry.
    pub fn registry_mark(witnesses: &Path, registry: &Checkpoint) -> PathBuf {
        witnesses.join(format!("registry-{:.32}", registry.origin.hex()))
    }

    /// The newest registry that the gate with this witness has seen, and the file that says so.
    pub fn registry_seen(path: &Path) -> Option<(PathBuf, Checkpoint)> {
        let file = path.with_extension("registry");
        let seen = serde_json::from_slice(&std::fs::read(&file).ok()?).ok()?;
        Some((file, seen))
    }

    /// It needs a transaction, which keeps other writers out.
    pub fn note_registry(path: &Path, newest: &Checkpoint) -> Result<(), Error> {
        if Self::registry_seen(path).is_some_and(|(_, seen)| seen.size >= newest.size) {
            return Ok(());
        }
        let (file, draft) = (path.with_extension("registry"), path.with_extension("draft"));
        let text = serde_json::to_vec(newest)?;
        let written = File::create(&draft)
            .and_then(|mut new| new.write_all(&text).and_then(|()| new.sync_all()));
        written.and_then(|()| std::fs::rename(draft, &file)).map_err(Error::io(&file))
    }

    /// What another's witness has seen, if it can be read here. One that is locked is in use by a
    /// process that asks it for itself.
    pub fn glance(path: &Path) -> Option<Mark> {
        let file = File::open(path).ok()?;
        file.try_lock_shared().ok()?;
        Mark::parse(&std::io::read_to_string(&file).ok()?)
    }

    /// Makes a witness that has seen nothing, unless the file is there already.
    pub fn create(path: &Path) -> Result<(), Error> {
        let made = create_private(path).and_then(|mut file| {
            file.write_all(Mark::default().line().as_bytes())?;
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
        let mark = Mark::parse(&String::from_utf8_lossy(&line));
        Ok(Self { file, path: path.to_owned(), mark })
    }

    /// Says what the trace, which has got as far as `now`, lacks of what was witnessed. It fails if
    /// the witness cannot tell.
    pub fn missing(&self, store: &Store, now: Mark) -> Result<Option<String>, Error> {
        let damaged = || Error::Copied(format!("its witness `{}` is damaged", self.path.display()));
        self.mark.ok_or_else(damaged)?.missing(store, now)
    }

    pub fn is_at(&self, mark: Mark) -> bool {
        self.mark == Some(mark)
    }

    /// Whether it was written after a restore that this state has not been through.
    pub fn is_of_later_epoch(&self, now: Mark) -> bool {
        self.mark.is_some_and(|seen| seen.epoch > now.epoch)
    }

    /// Whether a later transaction has got here first.
    pub fn is_past(&self, now: Mark) -> bool {
        self.mark.is_some_and(|seen| (seen.epoch, seen.end.0) > (now.epoch, now.end.0))
    }

    pub fn sync(&self) -> Result<(), Error> {
        self.file.sync_data().map_err(Error::io(&self.path))
    }

    pub fn advance(&mut self, end: Mark) -> Result<(), Error> {
        if self.mark == Some(end) {
            return Ok(());
        }
        let (line, damaged, file) = (end.line(), self.mark.is_none(), &mut self.file);
        let written = file.rewind().and_then(|()| {
            file.write_all(line.as_bytes())?;
            if damaged {
                file.set_len(line.len() as u64)?;
            }
            Ok(())
        });
        written.map_err(Error::io(&self.path)).map(|()| self.mark = Some(end))
    }
}
