//! What runs leave behind: manifests, tools' definitions, distrust and judged inputs.

use jiff::Timestamp;
use laas_evidence::{Digest, Name};
use laas_gate::live::Manifest;
use serde::Serialize;

use super::Store;
use super::row::{micros, time};
use crate::Error;
use crate::tokenizer::Key;

impl Store {
    pub fn add_manifest(
        &self,
        id: Digest,
        manifest: &Manifest,
        now: Timestamp,
    ) -> Result<(), Error> {
        if self.count("SELECT count(*) FROM manifests WHERE digest = ?", [id.bytes()])? > 0 {
            return Ok(());
        }
        let row = (id.bytes(), micros(now), serde_json::to_string(manifest)?);
        self.write("INSERT INTO manifests VALUES (?, ?, ?)", row)
    }

    /// Each with when it was first seen. A state that is still of version 1 has none.
    pub fn manifests(&self) -> Result<Vec<(Timestamp, Manifest)>, Error> {
        if self.version()? == 1 {
            return Ok(Vec::new());
        }
        let rows =
            self.rows::<(i64, String)>("SELECT at, manifest FROM manifests ORDER BY rowid", ())?;
        rows.into_iter().map(|(at, text)| Ok((time(at), serde_json::from_str(&text)?))).collect()
    }

    pub fn first_definition(&self, actor: &Name, tool: &Name) -> Result<Option<Digest>, Error> {
        let key = (actor.clone(), tool.clone());
        if let Some(known) = self.cache.borrow().definitions.get(&key) {
            return Ok(*known);
        }
        let query = "SELECT digest FROM definitions WHERE actor = ? AND tool = ?";
        let found =
            self.value::<[u8; 32]>(query, [actor.as_str(), tool.as_str()])?.map(Digest::from);
        self.cache.borrow_mut().definitions.insert(key, found);
        Ok(found)
    }

    pub fn set_first_definition(&self, actor: &Name, tool: &Name, id: Digest) -> Result<(), Error> {
        self.cache.borrow_mut().definitions.clear();
        let upsert = "INSERT INTO definitions VALUES (?1, ?2, ?3)
            ON CONFLICT (actor, tool) DO UPDATE SET digest = ?3 WHERE definitions.digest != ?3";
        self.write(upsert, (actor.as_str(), tool.as_str(), id.bytes()))
    }

    pub fn is_untrusted(&self, name: Key) -> Result<bool, Error> {
        let query = "SELECT at FROM untrusted WHERE name = ?";
        Ok(!self.are_unused(&[name]) && self.value::<i64>(query, [name])?.is_some())
    }

    pub fn set_untrusted(&self, name: Key, now: Timestamp) -> Result<(), Error> {
        if self.is_untrusted(name)? {
            return Ok(());
        }
        self.note_used(&[name]);
        self.insert("INSERT INTO untrusted VALUES (?, ?)", (name, micros(now)))
    }

    /// The first that is kept under a key stays.
    pub fn keep_input(
        &self,
        case: Key,
        until: Timestamp,
        kept: &impl Serialize,
    ) -> Result<(), Error> {
        let row = (case, micros(until), serde_json::to_string(kept)?);
        self.write("INSERT INTO inputs VALUES (?, ?, ?) ON CONFLICT DO NOTHING", row)
    }

    /// Hands on the text of each input that is within its time, oldest first.
    pub fn each_input<E: From<Error>>(
        &self,
        now: Timestamp,
        each: impl FnMut(String) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.version()? == 1 {
            return Ok(());
        }
        self.each_text(
            "SELECT input FROM inputs WHERE expires > ? ORDER BY rowid",
            [micros(now)],
            each,
        )
    }
}
