//! Which store the tests run on.
//!
//! It is SQLite unless `LAAS_TEST_POSTGRES` names a server, as `.ci/postgres.py` does. With
//! `LAAS_TEST_GATES=2` as well, calls alternate between two gates on one database.

use std::cell::Cell;
use std::path::Path;
use std::process::Command;

use laas_server::StateAddress;

thread_local!(static ONLY_SQLITE: Cell<bool> = const { Cell::new(false) });
thread_local!(static ONE_GATE: Cell<bool> = const { Cell::new(false) });

/// For a test of what each gate has for itself, such as its limits and its metrics.
pub fn on_one_gate() {
    ONE_GATE.set(true);
}

/// For a test that is about the SQLite file itself.
pub fn on_sqlite() {
    ONLY_SQLITE.set(true);
}

/// A database of one test's own.
pub struct Database {
    server: String,
    name: String,
}

impl Database {
    pub fn if_asked_for() -> Option<Self> {
        let server = std::env::var("LAAS_TEST_POSTGRES").ok().filter(|_| !ONLY_SQLITE.get())?;
        Some(Self::from_template(server, "template0"))
    }

    fn from_template(server: String, template: &str) -> Self {
        let name =
            format!("test_{:.16}", laas_evidence::SecretKey::generate().unwrap().public().hex());
        let made = Self { server, name };
        assert!(made.administer(&format!("CREATE DATABASE {} TEMPLATE {template}", made.name)));
        made
    }

    /// No gate may be running on it.
    pub fn copy(&self) -> Self {
        Self::from_template(self.server.clone(), &self.name)
    }

    pub fn gates(&self) -> usize {
        std::env::var("LAAS_TEST_GATES")
            .ok()
            .filter(|_| !ONE_GATE.get())
            .map_or(1, |gates| gates.parse().unwrap())
    }

    pub fn address(&self) -> StateAddress {
        StateAddress::parse(Path::new(&format!("{}/{}", self.server, self.name))).unwrap()
    }

    fn administer(&self, sql: &str) -> bool {
        let server = format!("{}/postgres", self.server);
        Command::new("psql").args(["-Xq", &server, "-c", sql]).status().unwrap().success()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.administer(&format!("DROP DATABASE {} WITH (FORCE)", self.name));
    }
}
