//! Whole copies of a state: backups, restores and moves.

use std::path::Path;

use rusqlite::types::Value;

use super::sqlite::{self, Sqlite, create_private};
use super::{Database, StateAddress, Store, VERSION};
use crate::Error;

/// No one witness knows all that a database's gates have spent since.
const FROM_A_DATABASE: &str = "it is a backup of a database";

impl Store {
    /// Writes a whole and consistent copy to a new SQLite file.
    pub fn copy_to(&self, file: &Path) -> Result<(), Error> {
        let made = create_private(file).map_err(Error::io(file))?;
        let copy = || match &self.database {
            Database::Sqlite(_) => self.write("VACUUM INTO ?", [file.to_string_lossy()]),
            Database::Postgres(source) => {
                let copy = Self::from(Sqlite::connect(file)?);
                source.freeze()?;
                copy.begin()?;
                copy.fill_from(self)?;
                copy.shut(Some(FROM_A_DATABASE))?;
                copy.commit()
            }
        };
        let synced = copy().and_then(|()| made.sync_all().map_err(Error::io(file)));
        synced.inspect_err(|_| drop(std::fs::remove_file(file)))
    }

    /// Makes a backup the state at an address that has none.
    pub fn unpack(backup: &Path, address: &StateAddress) -> Result<(), Error> {
        backup.metadata().map_err(Error::io(backup))?;
        let source = Self::from(Sqlite::connect(backup)?).known(&backup.display())?;
        if let StateAddress::Folder(folder) = address {
            return source.copy_to(&sqlite::file_in(folder));
        }
        let target = source.copy_into(address)?;
        // So that a restore that is cut short leaves it shut.
        target.shut(Some("it was filled from a backup"))?;
        target.commit()
    }

    /// Copies everything to a database that has no state, in a transaction that is left open.
    pub fn copy_into(&self, address: &StateAddress) -> Result<Self, Error> {
        if self.version()? != VERSION {
            return Err(Error::Conflict("restore a state of version 1 to a folder, and move that"));
        }
        let target = Self::connect(address)?;
        target.begin()?;
        if target.version()? != 0 {
            return Err(Error::Conflict("the database has a state already"));
        }
        target.fill_from(self).map(|()| target)
    }

    /// One of the two is SQLite's, and says which tables and columns there are.
    fn fill_from(&self, source: &Self) -> Result<(), Error> {
        let described = match &self.database {
            Database::Sqlite(file) => file.upgrade_to(VERSION).map(|()| self)?,
            Database::Postgres(server) => server.create_tables().map(|()| source)?,
        };
        let tables = "SELECT name FROM sqlite_schema
            WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY name = 'pending', name";
        for (table,) in described.rows::<(String,)>(tables, ())? {
            let columns =
                described.rows::<(String,)>("SELECT name FROM pragma_table_info(?)", [&table])?;
            let names = Vec::from_iter(columns.iter().map(|(name,)| name.as_str())).join(", ");
            let places = vec!["?"; columns.len()].join(", ");
            let insert = format!("INSERT INTO {table} ({names}) VALUES ({places})");
            let ordered = matches!(table.as_str(), "reviews" | "manifests" | "inputs");
            let order = if ordered { "ORDER BY rowid" } else { "" };
            source.each_row(&format!("SELECT {names} FROM {table} {order}"), (), |row| {
                let values = (0..columns.len()).map(|at| row.get::<Value>(at));
                self.insert(&insert, values.collect::<Result<Vec<_>, _>>()?.as_slice())
            })?;
        }
        self.set_witness(Path::new(""))?;
        self.claim_home()
    }
}
