//! The gate's own row, its tokens, and removing what is past its time.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use laas_evidence::{Digest, Name};
use laas_gate::live::Period;
use laas_registry::Checkpoint;
use serde::{Deserialize, Serialize};

use super::Store;
use super::row::{FromRow, Row, micros, time};
use crate::{Credential, Error};

/// Rows that one round of tidying removes from a table, so that no decision waits long for it.
const TIDY_ROWS: i64 = 2000;
/// Longer than they count, so that rules with a longer window find them.
const REFUSALS_KEPT: Period = Period::days(366);

/// What a transaction needs to know before it starts.
pub(crate) struct GateRow {
    pub id: String,
    /// The newest state of the registry that any gate has applied.
    pub checkpoint: Checkpoint,
    /// Each gate on a database has its own, so there it holds a [`Custody`].
    pub witness: PathBuf,
    /// Why no gate may use the state until it is restored.
    pub shut: Option<String>,
    /// It rises each time a restore starts over.
    pub epoch: u64,
    /// The latest time at which anything was written or removed.
    pub time: Timestamp,
    pub leapt: bool,
    pub clock_settings: i64,
    /// When the windows were last found to have lost amounts.
    pub forgot_at: Option<Timestamp>,
}

/// Where a database's state was last in use, and who watches over it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Custody {
    /// See [`Store::home`].
    pub home: String,
    /// When that server had started.
    pub started: String,
    /// The witness of each gate that has served it since its last restore.
    pub witnesses: BTreeSet<PathBuf>,
}

impl GateRow {
    pub fn custody(&self) -> Custody {
        let text = self.witness.to_string_lossy();
        // Earlier builds stored the home alone, or nothing.
        serde_json::from_str(&text)
            .unwrap_or_else(|_| Custody { home: text.into(), ..Custody::default() })
    }
}

impl FromRow for GateRow {
    fn from_row(row: &Row) -> Result<Self, Error> {
        Ok(Self {
            id: row.get(0)?,
            checkpoint: serde_json::from_str(&row.get::<String>(1)?)?,
            witness: row.get::<String>(2)?.into(),
            shut: row.get(3)?,
            epoch: row.get::<i64>(4)?.unsigned_abs(),
            time: time(row.get(5)?),
            leapt: row.get(6)?,
            clock_settings: row.get(7)?,
            forgot_at: row.get::<Option<i64>>(8)?.map(time),
        })
    }
}

impl Store {
    pub fn gate(&self) -> Result<GateRow, Error> {
        let query =
            "SELECT id, checkpoint, witness, shut, epoch, time, leapt, clock_settings, forgot_at
            FROM gate";
        self.row(query, ())?
            .ok_or_else(|| Error::Unsound("the gate's state has no identity".to_owned()))
    }

    /// With no reason, it opens the state again.
    pub fn shut(&self, why: Option<&str>) -> Result<(), Error> {
        self.write("UPDATE gate SET shut = ?", [why])
    }

    /// It is a time, so that it also passes the epochs that an older copy has forgotten.
    pub fn start_epoch(&self, now: Timestamp) -> Result<(), Error> {
        let update = "UPDATE gate SET epoch = CASE WHEN epoch < ?1 THEN ?1 ELSE epoch + 1 END";
        self.write(update, [micros(now)])
    }

    pub fn set_witness(&self, file: &Path) -> Result<(), Error> {
        self.write("UPDATE gate SET witness = ?", [file.to_string_lossy()])
    }

    pub fn set_custody(&self, custody: &Custody) -> Result<(), Error> {
        self.set_witness(serde_json::to_string(custody)?.as_ref())
    }

    /// Makes the database that a new state is in its home.
    pub(super) fn claim_home(&self) -> Result<(), Error> {
        let Some(home) = self.home()? else { return Ok(()) };
        self.set_custody(&Custody { home: home.id, ..Custody::default() })
    }

    pub fn set_time(&self, now: Timestamp) -> Result<(), Error> {
        self.write("UPDATE gate SET time = ?", [micros(now)])
    }

    pub fn set_leapt(&self, leapt: bool) -> Result<(), Error> {
        self.write("UPDATE gate SET leapt = ?", [leapt])
    }

    /// Tells every process that has the state open to take the time afresh.
    pub fn note_clock_setting(&self, now: Timestamp) -> Result<(), Error> {
        let update = "UPDATE gate SET time = ?, leapt = FALSE, clock_settings = clock_settings + 1";
        self.write(update, [micros(now)])
    }

    pub fn note_lost_amounts(&self, now: Timestamp) -> Result<(), Error> {
        self.write("UPDATE gate SET forgot_at = ?", [micros(now)])
    }

    pub fn set_checkpoint(&self, newest: &Checkpoint) -> Result<(), Error> {
        self.write("UPDATE gate SET checkpoint = ?", [serde_json::to_string(newest)?])
    }

    pub fn credential(&self, token: Digest, now: Timestamp) -> Result<Option<Credential>, Error> {
        let query = "SELECT credential FROM credentials WHERE hash = ? AND expires > ?";
        Ok(self.json(query, (token.bytes(), micros(now)))?.pop())
    }

    pub fn credentials(&self, now: Timestamp) -> Result<Vec<Credential>, Error> {
        let query = "SELECT credential FROM credentials WHERE expires > ? ORDER BY name, expires";
        self.json(query, [micros(now)])
    }

    pub fn add_credential(&self, token: Digest, credential: &Credential) -> Result<(), Error> {
        let (name, text) = (credential.caller.name.as_str(), serde_json::to_string(credential)?);
        let row = (token.bytes(), name, micros(credential.expires), text);
        self.write("INSERT INTO credentials VALUES (?, ?, ?, ?)", row)
    }

    /// Those in one name, or all. Gives how many there were.
    pub fn remove_credentials(&self, name: Option<&Name>) -> Result<usize, Error> {
        self.run("DELETE FROM credentials WHERE name = ?1 OR ?1 IS NULL", [name.map(Name::as_str)])
    }

    /// Closes every task, and so every review and receipt.
    pub fn close_tasks(&self) -> Result<(), Error> {
        self.cache.borrow_mut().reviews = None;
        self.erase("DELETE FROM reviews", ())?;
        self.keep_task_number(Timestamp::MAX)?;
        self.write("DELETE FROM tasks", ())
    }

    /// After the clock is put back, nothing stays for longer than `longest` from now.
    pub fn bring_forward(&self, now: Timestamp, longest: Period) -> Result<(), Error> {
        self.cache.borrow_mut().not_due.clear();
        for table in ["window_items", "refusals"] {
            let update = format!("UPDATE {table} SET expires = ?1 WHERE expires > ?1");
            self.write(&update, [micros(longest.after(now))])?;
        }
        for table in ["refused_calls", "asked"] {
            self.write(&format!("UPDATE {table} SET at = ?1 WHERE at > ?1"), [micros(now)])?;
        }
        let update = "UPDATE effects SET due = ?1 WHERE succeeded IS NULL AND due > ?1";
        self.write(update, [micros(now)])
    }

    /// Removes some of what is past its time, and says whether more is waiting.
    pub fn remove_due(&self, now: Timestamp, refusal_window: Period) -> Result<bool, Error> {
        // A closed task is kept a while, so that its actor is told why it is closed.
        let closed = Period::days(1).before(now);
        self.keep_task_number(closed)?;
        let due = [
            ("payloads", "sequence", "keep_until", now),
            ("inputs", "name", "expires", now),
            ("reviews", "task", "expires", now),
            ("questions", "ticket", "expires", closed),
            ("tasks", "number", "deadline", closed),
            ("refusals", "action", "expires", now),
            ("refused_calls", "budget", "at", refusal_window.max(REFUSALS_KEPT).before(now)),
            ("untrusted", "name", "at", Period::days(366).before(now)),
            ("passes", "id", "expires", now),
            ("proposals", "action", "expires", now),
            ("asked", "call", "at", refusal_window.max(Period::days(1)).before(now)),
        ];
        let mut more = false;
        for (table, key, end, before) in due {
            let sql = format!(
                "DELETE FROM {table} WHERE {end} <= ?1
                 AND {key} IN (SELECT {key} FROM {table} WHERE {end} <= ?1 LIMIT ?2)"
            );
            let limits = (micros(before), TIDY_ROWS);
            let holds_arguments = matches!(table, "payloads" | "inputs" | "reviews");
            let removed =
                if holds_arguments { self.erase(&sql, limits)? } else { self.run(&sql, limits)? };
            more |= removed as i64 >= TIDY_ROWS;
        }
        Ok(more)
    }
}
