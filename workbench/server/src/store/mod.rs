//! The database. All SQL is in this folder, behind methods that say what they are for.
//!
//! Each statement is written once, in the SQL that SQLite and PostgreSQL share.

mod actions;
mod address;
mod cache;
mod copy;
mod postgres;
mod remembering;
mod row;
mod runs;
mod sqlite;
mod trace;
mod upkeep;

use std::cell::RefCell;
use std::fmt::Display;
use std::path::PathBuf;
use std::time::Instant;

pub(crate) use actions::{EffectRow, NewEffect};
pub use address::{DatabaseAddress, StateAddress};
use cache::Cache;

use laas_registry::Checkpoint;
use postgres::{Home, Postgres};
use row::{FromRow, Params, Row};
use rusqlite::types::FromSql;
use serde::de::DeserializeOwned;
use sqlite::Sqlite;
pub(crate) use sqlite::create_private;
pub(crate) use trace::{Leaf, StoredEntry};
pub(crate) use upkeep::{Custody, GateRow};

use crate::Error;
use crate::tokenizer::{Tokenizer, random};

const VERSION: u64 = 2;

enum Database {
    Sqlite(Sqlite),
    Postgres(Box<Postgres>),
}

pub(crate) struct Store {
    database: Database,
    cache: RefCell<Cache>,
}

impl From<Sqlite> for Store {
    fn from(file: Sqlite) -> Self {
        Self { database: Database::Sqlite(file), cache: RefCell::default() }
    }
}

impl Store {
    fn connect(address: &StateAddress) -> Result<Self, Error> {
        let database = match address {
            StateAddress::Folder(folder) => {
                Database::Sqlite(Sqlite::connect(&sqlite::file_in(folder))?)
            }
            StateAddress::Database(server) => {
                Database::Postgres(Box::new(Postgres::connect(server)?))
            }
        };
        Ok(Self { database, cache: RefCell::default() })
    }

    pub fn exists(address: &StateAddress) -> Result<bool, Error> {
        match address {
            StateAddress::Folder(folder) => Ok(sqlite::file_in(folder).exists()),
            StateAddress::Database(_) => Ok(Self::connect(address)?.version()? != 0),
        }
    }

    /// Makes the state, unless there is one.
    pub fn create(address: &StateAddress, checkpoint: &Checkpoint) -> Result<(), Error> {
        // Never opened once it exists: closing it would drop this process's locks on it.
        if let StateAddress::Folder(folder) = address
            && !Self::exists(address)?
        {
            create_private(&sqlite::file_in(folder)).map_err(Error::io(folder))?;
        }
        let store = Self::connect(address)?;
        store.begin()?;
        if store.version()? == 0 {
            match &store.database {
                // Opening it takes the next step, which makes its witness.
                Database::Sqlite(file) => file.upgrade_to(1)?,
                Database::Postgres(server) => server.create_tables()?,
            }
            let row =
                (hex::encode(random::<6>()?), random::<32>()?, serde_json::to_string(checkpoint)?);
            store.write("INSERT INTO gate VALUES (?, ?, ?)", row)?;
            store.claim_home()?;
        }
        store.server().map(Postgres::add_later_tables).transpose()?;
        store.commit()
    }

    /// Opens a state of any version that this build knows, and changes nothing in it.
    pub fn open(address: &StateAddress) -> Result<Self, Error> {
        if !address.is_shared() && !Self::exists(address)? {
            return Err(Error::NoState(address.to_string()));
        }
        Self::connect(address)?.known(address)
    }

    fn known(self, place: &dyn Display) -> Result<Self, Error> {
        match self.version()? {
            0 => Err(Error::NoState(place.to_string())),
            1..=VERSION => Ok(self),
            other => Err(Error::Unavailable(format!(
                "`{place}` holds gate state of version {other}, and this laas reads versions 1 to {VERSION}"
            ))),
        }
    }

    /// Opens a state for writing, and brings it up to this version. `witness` makes the witness
    /// of the gate with this id, if a file has none yet.
    pub fn open_current(
        address: &StateAddress,
        witness: impl FnOnce(&str) -> Result<PathBuf, Error>,
    ) -> Result<Self, Error> {
        let store = Self::open(address)?;
        if let Database::Sqlite(file) = &store.database {
            file.make_durable()?;
            store.begin()?;
            let before = store.version()?;
            file.upgrade_to(VERSION)?;
            if before == 1 {
                store.set_witness(&witness(&store.identity()?.0)?)?;
            }
            store.commit()?;
        }
        if store.server().map(Postgres::has_later_tables).transpose()? == Some(false) {
            return Err(Error::Conflict(
                "an earlier laas made this state; run `laas gate init` as its owner, with `--serving-role`",
            ));
        }
        Ok(store)
    }

    /// Opens a state to read it as it stands now, while a gate may go on writing.
    pub fn open_frozen(address: &StateAddress) -> Result<Self, Error> {
        let store = Self::open(address)?;
        match &store.database {
            Database::Sqlite(file) => file.script("PRAGMA query_only = ON; BEGIN")?,
            Database::Postgres(server) => server.freeze()?,
        }
        Ok(store)
    }

    fn version(&self) -> Result<u64, Error> {
        match &self.database {
            Database::Sqlite(file) => file.version(),
            Database::Postgres(server) => server.version(),
        }
    }

    fn server(&self) -> Option<&Postgres> {
        match &self.database {
            Database::Sqlite(_) => None,
            Database::Postgres(server) => Some(server),
        }
    }

    /// Starts the one transaction that may write.
    pub fn begin(&self) -> Result<(), Error> {
        self.cache.take();
        match &self.database {
            Database::Sqlite(file) => file.run("BEGIN IMMEDIATE", &[]).map(drop),
            Database::Postgres(server) => server.begin(),
        }
    }

    pub fn commit(&self) -> Result<(), Error> {
        self.write_cache()?;
        match &self.database {
            Database::Sqlite(file) => file.commit(),
            Database::Postgres(server) => server.commit(),
        }
    }

    /// Undoes a transaction that is still open.
    pub fn roll_back(&self) {
        match &self.database {
            Database::Sqlite(file) => file.roll_back(),
            Database::Postgres(server) => server.roll_back(),
        }
    }

    /// How many rows this connection has changed.
    pub fn changes(&self) -> Result<u64, Error> {
        match &self.database {
            Database::Sqlite(file) => Ok(file.changes()),
            Database::Postgres(server) => server.changes(),
        }
    }

    /// Leaves no deleted argument in a file. A server's files are its administrator's to manage.
    pub fn scrub(&self) -> Result<(), Error> {
        match &self.database {
            Database::Sqlite(file) => file.scrub(),
            Database::Postgres(_) => Ok(()),
        }
    }

    /// Lets a role of the database serve, and do no more.
    pub fn grant_serving(&self, role: &str) -> Result<(), Error> {
        self.server().ok_or(Error::Conflict("only a database has roles"))?.grant_serving(role)
    }

    /// Whether the role that opened a database could change its trace.
    pub fn role_could_rewrite(&self) -> Result<bool, Error> {
        self.server().map_or(Ok(false), |server| server.could_rewrite(None))
    }

    /// It needs a transaction. A file has none.
    pub fn home(&self) -> Result<Option<Home>, Error> {
        self.server().map(Postgres::home).transpose()
    }

    /// When a database that was lost last came back.
    pub fn back_since(&self) -> Option<Instant> {
        self.server()?.back_since.get()
    }

    /// What names this gate, and its tokenizer.
    pub fn identity(&self) -> Result<(String, Tokenizer), Error> {
        let row = self.row::<(String, Vec<u8>)>("SELECT id, secret FROM gate", ())?;
        let keyed = row.and_then(|(id, secret)| Some((id, Tokenizer::new(&secret)?)));
        keyed.ok_or_else(|| Error::Unsound("the gate's state has no identity".to_owned()))
    }

    /// Gives how many rows it changed.
    fn run(&self, sql: &str, parameters: impl Params) -> Result<usize, Error> {
        match &self.database {
            Database::Sqlite(file) => file.run(sql, &parameters.list()),
            Database::Postgres(server) => server.run(sql, &parameters.list()),
        }
    }

    /// Its failure may show only in a later statement of the transaction.
    fn write(&self, sql: &str, parameters: impl Params) -> Result<(), Error> {
        match &self.database {
            Database::Sqlite(file) => file.run(sql, &parameters.list()).map(drop),
            Database::Postgres(server) => server.write(sql, &parameters.list()),
        }
    }

    /// A plain `INSERT` that ends in its values, of a row that no other inserted row depends on.
    /// A server is sent many of them as one statement.
    fn insert(&self, sql: &str, row: impl Params) -> Result<(), Error> {
        let row = row.list();
        match &self.database {
            Database::Sqlite(file) => file.run(sql, &row).map(drop),
            Database::Postgres(server) => server.insert(sql, &row),
        }
    }

    /// Deletes rows that hold arguments.
    fn erase(&self, sql: &str, parameters: impl Params) -> Result<usize, Error> {
        let erased = self.run(sql, parameters)?;
        if let (Database::Sqlite(file), 1..) = (&self.database, erased) {
            file.stale_log.set(true);
        }
        Ok(erased)
    }

    /// The first column of the one row, if there is one.
    fn value<T: FromSql>(&self, sql: &str, parameters: impl Params) -> Result<Option<T>, Error> {
        Ok(self.row::<(T,)>(sql, parameters)?.map(|(value,)| value))
    }

    fn count(&self, sql: &str, parameters: impl Params) -> Result<u64, Error> {
        Ok(self.value::<Option<i64>>(sql, parameters)?.flatten().unwrap_or(0).unsigned_abs())
    }

    /// Every row, as a tuple.
    fn rows<T: FromRow>(&self, sql: &str, parameters: impl Params) -> Result<Vec<T>, Error> {
        let mut rows = Vec::new();
        let mut keep = |row: &Row| T::from_row(row).map(|read| rows.push(read));
        match &self.database {
            Database::Sqlite(file) => file.each_row(sql, &parameters.list(), keep)?,
            Database::Postgres(server) => {
                let found = server.query(sql, &parameters.list())?;
                found.iter().try_for_each(|row| keep(&Row::Postgres(row)))?;
            }
        }
        Ok(rows)
    }

    fn row<T: FromRow>(&self, sql: &str, parameters: impl Params) -> Result<Option<T>, Error> {
        Ok(self.rows(sql, parameters)?.pop())
    }

    /// Hands on a row at a time, so that a result may be of any size.
    fn each_row<E: From<Error>>(
        &self,
        sql: &str,
        parameters: impl Params,
        each: impl FnMut(&Row) -> Result<(), E>,
    ) -> Result<(), E> {
        match &self.database {
            Database::Sqlite(file) => file.each_row(sql, &parameters.list(), each),
            Database::Postgres(server) => server.each_row(sql, &parameters.list(), each),
        }
    }

    /// The same for the text in each row's one column.
    fn each_text<E: From<Error>>(
        &self,
        sql: &str,
        parameters: impl Params,
        mut each: impl FnMut(String) -> Result<(), E>,
    ) -> Result<(), E> {
        self.each_row(sql, parameters, |row| each(row.get(0)?))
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
