//! The SQLite file, and the few ways in which it is used.

use std::path::Path;
use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use laas_evidence::Digest;
use laas_registry::Checkpoint;
use rusqlite::types::FromSql;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, TransactionBehavior};
use serde::de::DeserializeOwned;
use sha2::Sha256;

use crate::Error;

const FILE: &str = "gate.sqlite";
const VERSION: i32 = 1;
/// How long to wait for a command that has the file open for writing.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Store(pub Connection);

impl Store {
    /// Opens the state in a folder, and makes it if there is none. Only its owner may read it.
    pub fn create(folder: &Path, checkpoint: &Checkpoint) -> Result<Self, Error> {
        let mut builder = std::fs::DirBuilder::new();
        let mut file = std::fs::OpenOptions::new();
        #[cfg(unix)]
        {
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
            std::os::unix::fs::OpenOptionsExt::mode(&mut file, 0o600);
        }
        builder.recursive(true).create(folder).map_err(Error::io(folder))?;
        // Never opened once it exists: closing it would drop this process's locks on it.
        if !folder.join(FILE).exists() {
            file.append(true).create(true).open(folder.join(FILE)).map_err(Error::io(folder))?;
        }

        let mut store = Self::connect(folder)?;
        // A commit returns only once it is on the disk, and what is deleted is overwritten.
        store.0.execute_batch(
            "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
             PRAGMA foreign_keys = ON; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; PRAGMA cache_size = -65536;",
        )?;
        let setup = store.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if setup.pragma_query_value(None, "user_version", |row| row.get::<_, i32>(0))? == 0 {
            setup.execute_batch(include_str!("schema.sql"))?;
            let row =
                (hex::encode(random::<6>()?), random::<32>()?, serde_json::to_string(checkpoint)?);
            setup.execute("INSERT INTO gate VALUES (?, ?, ?)", row)?;
            setup.pragma_update(None, "user_version", VERSION)?;
        }
        setup.commit()?;
        store.checked(folder)
    }

    /// Opens a state that exists.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        Self::connect(folder)?.checked(folder)
    }

    fn connect(folder: &Path) -> Result<Self, Error> {
        if !folder.join(FILE).exists() {
            let folder = folder.display();
            return Err(Error::Unavailable(format!(
                "no gate has kept its state in `{folder}`; name its folder with `--state`, or make one with `laas gate init`"
            )));
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(folder.join(FILE), flags)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(64);
        Ok(Self(connection))
    }

    fn checked(self, folder: &Path) -> Result<Self, Error> {
        match self.0.pragma_query_value(None, "user_version", |row| row.get(0))? {
            VERSION => Ok(self),
            other => Err(Error::Unavailable(format!(
                "`{}` holds gate state of version {other}, and this laas reads version {VERSION}",
                folder.display()
            ))),
        }
    }

    pub fn run(&self, sql: &str, parameters: impl Params) -> Result<usize, Error> {
        Ok(self.0.prepare_cached(sql)?.execute(parameters)?)
    }

    /// The first column of the first row, if there is one.
    pub fn value<T: FromSql>(
        &self,
        sql: &str,
        parameters: impl Params,
    ) -> Result<Option<T>, Error> {
        Ok(self.0.prepare_cached(sql)?.query_row(parameters, |row| row.get(0)).optional()?)
    }

    pub fn count(&self, sql: &str, parameters: impl Params) -> Result<u64, Error> {
        Ok(self.value::<Option<i64>>(sql, parameters)?.flatten().unwrap_or(0).unsigned_abs())
    }

    /// Every row, as a tuple.
    pub fn rows<T>(&self, sql: &str, parameters: impl Params) -> Result<Vec<T>, Error>
    where
        T: for<'a> TryFrom<&'a rusqlite::Row<'a>, Error = rusqlite::Error>,
    {
        let mut statement = self.0.prepare_cached(sql)?;
        Ok(statement.query_map(parameters, |row| T::try_from(row))?.collect::<Result<_, _>>()?)
    }

    /// The JSON in each row's one column.
    pub fn json<T: DeserializeOwned>(
        &self,
        sql: &str,
        parameters: impl Params,
    ) -> Result<Vec<T>, Error> {
        let rows = self.rows::<(String,)>(sql, parameters)?;
        Ok(rows.iter().map(|(text,)| serde_json::from_str(text)).collect::<Result<_, _>>()?)
    }

    /// What names this gate, and its tokenizer.
    pub fn identity(&self) -> Result<(String, Tokenizer), Error> {
        let row = self.rows::<(String, Vec<u8>)>("SELECT id, secret FROM gate", ())?.pop();
        let keyed =
            row.and_then(|(id, secret)| Some((id, Tokenizer(Hmac::new_from_slice(&secret).ok()?))));
        keyed.ok_or_else(|| Error::Unsound("the gate's state has no identity".to_owned()))
    }
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::Unavailable(format!("no randomness: {cause}")))?;
    Ok(bytes)
}

/// Gives equal values equal tokens. A plain digest of an account number could be searched for.
#[derive(Clone)]
pub(crate) struct Tokenizer(Hmac<Sha256>);

impl Tokenizer {
    pub fn digest(&self, parts: &[&[u8]]) -> Digest {
        let mut mac = self.0.clone();
        for part in parts {
            mac.update(&(part.len() as u64).to_le_bytes());
            mac.update(part);
        }
        <[u8; 32]>::from(mac.finalize().into_bytes()).into()
    }

    pub fn key(&self, parts: &[&[u8]]) -> [u8; 16] {
        self.digest(parts).bytes().first_chunk().copied().unwrap_or_default()
    }

    pub fn token(&self, parts: &[&[u8]]) -> String {
        format!("tok_{}", hex::encode(self.key(parts)))
    }
}
