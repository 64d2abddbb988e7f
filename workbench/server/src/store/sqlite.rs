//! The state as one SQLite file.

use std::cell::{Cell, OnceCell};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, params_from_iter};

use super::row::Row;
use crate::Error;

/// How long to wait for a command that has the file open for writing.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// The step that makes each version from the one before.
const STEPS: [&str; 2] = [include_str!("version-1.sql"), include_str!("version-2.sql")];

pub(super) struct Sqlite {
    connection: Connection,
    /// Whether the write-ahead log may hold arguments that have been deleted.
    pub stale_log: Cell<bool>,
    /// The file and its log, each with the inode that it had at the first commit.
    places: OnceCell<[(PathBuf, Option<u64>); 2]>,
}

pub(super) fn file_in(folder: &Path) -> PathBuf {
    folder.join("gate.sqlite")
}

/// Makes an empty file, and any folder above it, that only its owner may read.
pub(crate) fn create_private(path: &Path) -> std::io::Result<std::fs::File> {
    let (mut builder, mut file) = (std::fs::DirBuilder::new(), std::fs::OpenOptions::new());
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
    }
    path.parent().map_or(Ok(()), |folder| builder.recursive(true).create(folder))?;
    file.write(true).create_new(true).open(path)
}

fn inode(path: &Path) -> Option<u64> {
    #[cfg(unix)]
    return path.metadata().ok().map(|known| std::os::unix::fs::MetadataExt::ino(&known));
    // Elsewhere a file that is open cannot be removed.
    #[cfg(not(unix))]
    None
}

impl Sqlite {
    pub fn connect(file: &Path) -> Result<Self, Error> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(file, flags)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(96);
        // It applies only to a file that is still empty.
        connection.execute_batch("PRAGMA page_size = 8192")?;
        Ok(Self { connection, stale_log: Cell::new(false), places: OnceCell::new() })
    }

    /// From here a commit returns only once it is on the disk, and what is deleted is overwritten.
    pub fn make_durable(&self) -> Result<(), Error> {
        // An earlier process may have died between deleting and emptying the log.
        self.stale_log.set(true);
        self.script(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;
             PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; PRAGMA cache_size = -65536;",
        )
    }

    pub fn version(&self) -> Result<u64, Error> {
        let version: i64 =
            self.connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        Ok(version.unsigned_abs())
    }

    /// Takes the steps from its version to this one.
    pub fn upgrade_to(&self, version: u64) -> Result<(), Error> {
        let from = self.version()?;
        for (step, number) in STEPS.iter().zip(1..=version).filter(|(_, number)| *number > from) {
            self.script(step)?;
            self.connection.pragma_update(None, "user_version", number as i64)?;
        }
        if version > 1 {
            self.script(include_str!("version-2-later.sql"))?;
        }
        Ok(())
    }

    pub fn script(&self, sql: &str) -> Result<(), Error> {
        Ok(self.connection.execute_batch(sql)?)
    }

    /// SQLite would go on writing to files that have been removed, and all that would be lost.
    pub fn commit(&self) -> Result<(), Error> {
        let file = self.connection.path().unwrap_or_default();
        let place = |end| {
            let path = PathBuf::from(format!("{file}{end}"));
            let inode = inode(&path);
            (path, inode)
        };
        let places = self.places.get_or_init(|| ["", "-wal"].map(place));
        if let Some((path, _)) =
            places.iter().find(|(path, was)| was.is_some() && inode(path) != *was)
        {
            return Err(Error::Unavailable(format!(
                "`{}` has been removed or replaced",
                path.display()
            )));
        }
        self.run("COMMIT", &[]).map(drop)
    }

    pub fn roll_back(&self) {
        if !self.connection.is_autocommit() {
            drop(self.run("ROLLBACK", &[]));
        }
    }

    pub fn changes(&self) -> u64 {
        self.connection.total_changes()
    }

    /// Empties the write-ahead log, if it may hold deleted arguments. It waits for nobody: while a
    /// reader is in the way, the next call tries again.
    pub fn scrub(&self) -> Result<(), Error> {
        if self.stale_log.get() {
            self.connection.busy_timeout(Duration::ZERO)?;
            let busy =
                self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", (), |row| row.get(0));
            self.connection.busy_timeout(BUSY_TIMEOUT)?;
            self.stale_log.set(busy?);
        }
        Ok(())
    }

    pub fn run(&self, sql: &str, parameters: &[ValueRef]) -> Result<usize, Error> {
        Ok(self.connection.prepare_cached(sql)?.execute(params_from_iter(parameters))?)
    }

    pub fn each_row<E: From<Error>>(
        &self,
        sql: &str,
        parameters: &[ValueRef],
        mut each: impl FnMut(&Row) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut statement = self.connection.prepare_cached(sql).map_err(Error::from)?;
        let mut rows = statement.query(params_from_iter(parameters)).map_err(Error::from)?;
        while let Some(row) = rows.next().map_err(Error::from)? {
            each(&Row::Sqlite(row))?;
        }
        Ok(())
    }
}
