//! The SQLite file. All SQL is in this folder, behind methods that say what they are for.

mod actions;
mod runs;
mod trace;
mod upkeep;

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use actions::{EffectRow, NewEffect};
use jiff::Timestamp;
use laas_registry::Checkpoint;
use rusqlite::types::FromSql;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Params};
use serde::de::DeserializeOwned;
pub(crate) use trace::{Leaf, StoredEntry};
pub(crate) use upkeep::GateRow;

use crate::Error;
use crate::tokenizer::{Tokenizer, random};

const FILE: &str = "gate.sqlite";
const VERSION: i32 = 2;
/// How long to wait for a command that has the file open for writing.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Store {
    connection: Connection,
    /// Whether the write-ahead log may hold arguments that have been deleted.
    stale_log: Cell<bool>,
}

fn micros(time: Timestamp) -> i64 {
    time.as_microsecond()
}

fn time(micros: i64) -> Timestamp {
    Timestamp::from_microsecond(micros).unwrap_or_default()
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

impl Store {
    pub fn exists(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }

    /// Makes the state in a folder, unless it has one.
    pub fn create(folder: &Path, checkpoint: &Checkpoint) -> Result<(), Error> {
        // Never opened once it exists: closing it would drop this process's locks on it.
        if !Self::exists(folder) {
            create_private(&folder.join(FILE)).map_err(Error::io(folder))?;
        }
        let store = Self::connect(&folder.join(FILE))?;
        store.connection.execute_batch("PRAGMA page_size = 8192")?;
        store.begin()?;
        if store.version()? == 0 {
            store.connection.execute_batch(include_str!("version-1.sql"))?;
            let row =
                (hex::encode(random::<6>()?), random::<32>()?, serde_json::to_string(checkpoint)?);
            store.run("INSERT INTO gate VALUES (?, ?, ?)", row)?;
            store.connection.pragma_update(None, "user_version", 1)?;
        }
        store.commit()
    }

    /// Opens a state of any version that this build knows, and changes nothing in it.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        if !Self::exists(folder) {
            return Err(Error::NoState(folder.display().to_string()));
        }
        Self::open_file(&folder.join(FILE))
    }

    fn open_file(file: &Path) -> Result<Self, Error> {
        let store = Self::connect(file)?;
        match store.version()? {
            1..=VERSION => Ok(store),
            other => Err(Error::Unavailable(format!(
                "`{}` holds gate state of version {other}, and this laas reads versions 1 to {VERSION}",
                file.display()
            ))),
        }
    }

    /// Opens a state for writing, and brings it up to this version. `witness` makes the witness
    /// of the gate with this id, if the state has none yet.
    pub fn open_current(
        folder: &Path,
        witness: impl FnOnce(&str) -> Result<PathBuf, Error>,
    ) -> Result<Self, Error> {
        let store = Self::open(folder)?;
        // A commit returns only once it is on the disk, and what is deleted is overwritten.
        store.connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;
             PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; PRAGMA cache_size = -65536;",
        )?;
        store.begin()?;
        if store.version()? == 1 {
            store.connection.execute_batch(include_str!("version-2.sql"))?;
            store.set_witness(&witness(&store.identity()?.0)?)?;
            store.connection.pragma_update(None, "user_version", VERSION)?;
        }
        store.commit()?;
        // An earlier process may have died between deleting and emptying the log.
        store.stale_log.set(true);
        Ok(store)
    }

    /// Opens a state to read it as it stands now, while a gate may go on writing.
    pub fn open_frozen(folder: &Path) -> Result<Self, Error> {
        let store = Self::open(folder)?;
        store.connection.execute_batch("PRAGMA query_only = ON; BEGIN")?;
        Ok(store)
    }

    fn connect(file: &Path) -> Result<Self, Error> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(file, flags)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(96);
        Ok(Self { connection, stale_log: Cell::new(false) })
    }

    fn version(&self) -> Result<i32, Error> {
        Ok(self.connection.pragma_query_value(None, "user_version", |row| row.get(0))?)
    }

    /// Writes a whole and consistent copy to a new file.
    pub fn copy_to(&self, file: &Path) -> Result<(), Error> {
        let made = create_private(file).map_err(Error::io(file))?;
        let copied = self.run("VACUUM INTO ?", [file.to_string_lossy()]);
        let synced = copied.and_then(|_| made.sync_all().map_err(Error::io(file)));
        synced.inspect_err(|_| drop(std::fs::remove_file(file)))
    }

    /// Makes a backup the state of a folder that has none.
    pub fn unpack(backup: &Path, folder: &Path) -> Result<(), Error> {
        backup.metadata().map_err(Error::io(backup))?;
        Self::open_file(backup)?.copy_to(&folder.join(FILE))
    }

    /// Starts the one transaction that may write.
    pub fn begin(&self) -> Result<(), Error> {
        self.run("BEGIN IMMEDIATE", ()).map(drop)
    }

    pub fn commit(&self) -> Result<(), Error> {
        self.run("COMMIT", ()).map(drop)
    }

    /// Undoes a transaction that is still open.
    pub fn roll_back(&self) {
        if !self.connection.is_autocommit() {
            drop(self.run("ROLLBACK", ()));
        }
    }

    /// How many rows this connection has changed.
    pub fn changes(&self) -> u64 {
        self.connection.total_changes()
    }

    /// Empties the write-ahead log, if it may hold deleted arguments. It waits for nobody: while a
    /// reader is in the way, the next call tries again.
    pub fn scrub(&self) -> Result<(), Error> {
        if self.stale_log.get() {
            self.connection.busy_timeout(Duration::ZERO)?;
            let busy = self.value::<bool>("PRAGMA wal_checkpoint(TRUNCATE)", ());
            self.connection.busy_timeout(BUSY_TIMEOUT)?;
            self.stale_log.set(busy? != Some(false));
        }
        Ok(())
    }

    /// What names this gate, and its tokenizer.
    pub fn identity(&self) -> Result<(String, Tokenizer), Error> {
        let row = self.row::<(String, Vec<u8>)>("SELECT id, secret FROM gate", ())?;
        let keyed = row.and_then(|(id, secret)| Some((id, Tokenizer::new(&secret)?)));
        keyed.ok_or_else(|| Error::Unsound("the gate's state has no identity".to_owned()))
    }

    fn run(&self, sql: &str, parameters: impl Params) -> Result<usize, Error> {
        Ok(self.connection.prepare_cached(sql)?.execute(parameters)?)
    }

    fn write(&self, sql: &str, parameters: impl Params) -> Result<(), Error> {
        self.run(sql, parameters).map(drop)
    }

    /// Deletes rows that hold arguments.
    fn erase(&self, sql: &str, parameters: impl Params) -> Result<usize, Error> {
        let erased = self.run(sql, parameters)?;
        self.stale_log.set(self.stale_log.get() || erased > 0);
        Ok(erased)
    }

    /// The first column of the first row, if there is one.
    fn value<T: FromSql>(&self, sql: &str, parameters: impl Params) -> Result<Option<T>, Error> {
        let mut statement = self.connection.prepare_cached(sql)?;
        Ok(statement.query_row(parameters, |row| row.get(0)).optional()?)
    }

    fn count(&self, sql: &str, parameters: impl Params) -> Result<u64, Error> {
        Ok(self.value::<Option<i64>>(sql, parameters)?.flatten().unwrap_or(0).unsigned_abs())
    }

    /// Every row, as a tuple.
    fn rows<T>(&self, sql: &str, parameters: impl Params) -> Result<Vec<T>, Error>
    where
        T: for<'a> TryFrom<&'a rusqlite::Row<'a>, Error = rusqlite::Error>,
    {
        let mut statement = self.connection.prepare_cached(sql)?;
        Ok(statement.query_map(parameters, |row| T::try_from(row))?.collect::<Result<_, _>>()?)
    }

    fn row<T>(&self, sql: &str, parameters: impl Params) -> Result<Option<T>, Error>
    where
        T: for<'a> TryFrom<&'a rusqlite::Row<'a>, Error = rusqlite::Error>,
    {
        Ok(self.rows(sql, parameters)?.pop())
    }

    /// Hands on the text in each row's one column, a row at a time.
    fn each_text<E: From<Error>>(
        &self,
        sql: &str,
        parameters: impl Params,
        mut each: impl FnMut(String) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut statement = self.connection.prepare(sql).map_err(Error::from)?;
        let mut texts = statement.query_map(parameters, |row| row.get(0)).map_err(Error::from)?;
        texts.try_for_each(|text| each(text.map_err(Error::from)?))
    }

    /// The JSON in each row's one column.
    fn json<T: DeserializeOwned>(
        &self,
        sql: &str,
        parameters: impl Params,
    ) -> Result<Vec<T>, Error> {
        let rows = self.rows::<(String,)>(sql, parameters)?;
        Ok(rows.iter().map(|(text,)| serde_json::from_str(text)).collect::<Result<_, _>>()?)
    }
}
