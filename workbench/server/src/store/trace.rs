//! The trace's entries, payloads and anchors.

use std::collections::HashMap;

use jiff::Timestamp;
use laas_evidence::{Digest, Envelope};

use super::Store;
use super::row::{FromRow, Row, micros, time};
use crate::Error;
use crate::trace::{Entry, Payload};

/// What an anchor covers of one entry.
pub(crate) struct Leaf {
    pub sequence: u64,
    pub hash: Digest,
    pub at: Timestamp,
    pub stratum: Option<u8>,
    pub obligations: u16,
}

/// One entry's row, with its payload if that is still kept.
pub(crate) struct StoredEntry {
    pub leaf: Leaf,
    pub is_change: bool,
    pub text: String,
    pub payload: Option<String>,
}

const LEAF: &str = "sequence, hash, at, stratum, obligations";

impl FromRow for Leaf {
    fn from_row(row: &Row) -> Result<Self, Error> {
        Ok(Self {
            sequence: row.get::<i64>(0)?.unsigned_abs(),
            hash: row.get::<[u8; 32]>(1)?.into(),
            at: time(row.get(2)?),
            stratum: row.get(3)?,
            obligations: row.get(4)?,
        })
    }
}

impl Store {
    pub fn last_leaf(&self) -> Result<Option<Leaf>, Error> {
        self.row(&format!("SELECT {LEAF} FROM trace ORDER BY sequence DESC LIMIT 1"), ())
    }

    /// The entries from `first` to `last`, both included.
    pub fn leaves(&self, first: u64, last: u64) -> Result<Vec<Leaf>, Error> {
        let query =
            format!("SELECT {LEAF} FROM trace WHERE sequence BETWEEN ? AND ? ORDER BY sequence");
        self.rows(&query, [first as i64, last as i64])
    }

    pub fn add_entry(&self, entry: &Entry, text: &str, hash: Digest) -> Result<(), Error> {
        let (stratum, obligations, is_change) = entry.event.columns();
        let (sequence, at) = (entry.sequence as i64, micros(entry.timestamp));
        let row = (sequence, hash.bytes(), at, stratum, obligations, is_change, text);
        self.insert("INSERT INTO trace VALUES (?, ?, ?, ?, ?, ?, ?)", row)
    }

    pub fn entry_text(&self, sequence: u64) -> Result<Option<String>, Error> {
        self.value("SELECT entry FROM trace WHERE sequence = ?", [sequence as i64])
    }

    /// Some of the entries after this one that change the gate's knowledge, oldest first.
    pub fn changes_after(&self, sequence: u64) -> Result<Vec<Entry>, Error> {
        let query = "SELECT entry FROM trace INDEXED BY changes WHERE is_change AND sequence > ?
            ORDER BY sequence LIMIT 1000";
        self.json(query, [sequence as i64])
    }

    /// The text of the latest blocked decisions, the newest first.
    pub fn blocked_entries(&self, most: i64) -> Result<Vec<String>, Error> {
        let query = "SELECT entry FROM trace INDEXED BY blocked WHERE stratum = 5 ORDER BY sequence DESC LIMIT ?";
        Ok(self.rows::<(String,)>(query, [most])?.into_iter().map(|(text,)| text).collect())
    }

    /// Hands on the text of every decision, oldest first.
    pub fn each_decision<E: From<Error>>(
        &self,
        each: impl FnMut(String) -> Result<(), E>,
    ) -> Result<(), E> {
        self.each_text(
            "SELECT entry FROM trace WHERE stratum IS NOT NULL ORDER BY sequence",
            (),
            each,
        )
    }

    /// The same for the shadow decisions since a time.
    pub fn each_shadow_entry(
        &self,
        from: Timestamp,
        each: impl FnMut(String) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let query = r#"SELECT entry FROM trace
            WHERE stratum IS NULL AND at >= ? AND entry LIKE '%"kind":"shadow"%' ORDER BY sequence"#;
        self.each_text(query, [micros(from)], each)
    }

    /// Hands on every entry, oldest first.
    pub fn each_entry(
        &self,
        mut each: impl FnMut(StoredEntry) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let query = format!(
            "SELECT {LEAF}, is_change, entry, payload
             FROM trace LEFT JOIN payloads USING (sequence) ORDER BY sequence"
        );
        self.each_row(&query, (), |row| {
            let (is_change, text, payload) = (row.get(5)?, row.get(6)?, row.get(7)?);
            each(StoredEntry { leaf: Leaf::from_row(row)?, is_change, text, payload })
        })
    }

    pub fn add_payload(&self, sequence: u64, until: Timestamp, text: &str) -> Result<(), Error> {
        self.insert("INSERT INTO payloads VALUES (?, ?, ?)", (sequence as i64, micros(until), text))
    }

    pub fn payload(&self, sequence: u64) -> Result<Option<Payload>, Error> {
        Ok(self.json("SELECT payload FROM payloads WHERE sequence = ?", [sequence as i64])?.pop())
    }

    /// The last entry of a chain.
    pub fn head(&self, chain: &str) -> Result<Option<Digest>, Error> {
        let hash = self.value::<[u8; 32]>("SELECT hash FROM heads WHERE chain = ?", [chain])?;
        Ok(hash.map(Digest::from))
    }

    pub fn heads(&self) -> Result<HashMap<String, Digest>, Error> {
        let rows = self.rows::<(String, [u8; 32])>("SELECT chain, hash FROM heads", ())?;
        Ok(rows.into_iter().map(|(chain, hash)| (chain, hash.into())).collect())
    }

    pub fn set_head(&self, chain: &str, hash: Digest) -> Result<(), Error> {
        let upsert =
            "INSERT INTO heads VALUES (?1, ?2) ON CONFLICT (chain) DO UPDATE SET hash = ?2";
        self.write(upsert, (chain, hash.bytes()))
    }

    pub fn decisions_in(&self, stratum: usize) -> Result<u64, Error> {
        self.count("SELECT decisions FROM strata WHERE stratum = ?", [stratum as i64])
    }

    pub fn set_decisions_in(&self, stratum: usize, decisions: u64) -> Result<(), Error> {
        self.write(
            "INSERT INTO strata VALUES (?1, ?2) ON CONFLICT (stratum) DO UPDATE SET decisions = ?2",
            [stratum as i64, decisions as i64],
        )
    }

    /// The last entry that an anchor covers, and that anchor's digest.
    pub fn anchored(&self) -> Result<Option<(u64, Digest)>, Error> {
        let query = "SELECT last, digest FROM anchors ORDER BY number DESC LIMIT 1";
        let row = self.row::<(i64, [u8; 32])>(query, ())?;
        Ok(row.map(|(last, digest)| (last.unsigned_abs(), digest.into())))
    }

    pub fn last_anchor(&self) -> Result<Option<Envelope>, Error> {
        Ok(self.json("SELECT envelope FROM anchors ORDER BY number DESC LIMIT 1", ())?.pop())
    }

    pub fn anchors(&self) -> Result<Vec<Envelope>, Error> {
        self.json("SELECT envelope FROM anchors ORDER BY number", ())
    }

    /// Some of the anchors after this one, oldest first, each with its number.
    pub fn anchors_after(&self, number: u64, most: i64) -> Result<Vec<(u64, String)>, Error> {
        let query = "SELECT number, envelope FROM anchors WHERE number > ? ORDER BY number LIMIT ?";
        let rows = self.rows::<(i64, String)>(query, [number as i64, most])?.into_iter();
        Ok(rows.map(|(number, text)| (number.unsigned_abs(), text)).collect())
    }

    pub fn anchor_count(&self) -> Result<u64, Error> {
        self.count("SELECT max(number) FROM anchors", ())
    }

    pub fn anchor_digest(&self, number: u64) -> Result<Option<Digest>, Error> {
        let query = "SELECT digest FROM anchors WHERE number = ?";
        Ok(self.value::<[u8; 32]>(query, [number as i64])?.map(Digest::from))
    }

    pub fn add_anchor(
        &self,
        number: u64,
        last: u64,
        digest: Digest,
        signed: &Envelope,
    ) -> Result<(), Error> {
        let row = (number as i64, last as i64, digest.bytes(), serde_json::to_string(signed)?);
        self.write("INSERT INTO anchors VALUES (?, ?, ?, ?)", row)
    }
}
