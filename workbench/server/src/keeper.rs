//! The one writer of a gate's state.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use laas_evidence::Envelope;
use laas_gate::live::{Change, Knowledge, Period, Policy};

use crate::Error;
use crate::store::{Store, Tokenizer};
use crate::trace::{Entry, Event, Tail};
use crate::watch::{Origin, Watch};

/// Rows that one round of tidying removes from a table, so that no decision waits long for it.
const TIDY_ROWS: i64 = 2000;

/// A gate's state. Several processes may have it open, and each sees what the others wrote.
pub struct Keeper {
    folder: PathBuf,
    store: Store,
    watch: Watch,
    id: String,
    tokenizer: Tokenizer,
    protected: bool,
    knowledge: Knowledge,
    /// The last entry that `knowledge` reflects.
    read_to: u64,
}

/// One transaction, at one time and under one policy.
pub struct Session<'a> {
    pub(crate) store: &'a Store,
    pub(crate) policy: &'a Policy,
    pub(crate) knowledge: &'a mut Knowledge,
    pub(crate) gate_id: &'a str,
    pub(crate) tokenizer: &'a Tokenizer,
    pub(crate) protected: bool,
    pub(crate) now: Timestamp,
    pub(crate) tail: Tail,
}

impl Keeper {
    /// Opens or makes the state in a folder. The registry must verify, must have a signed bundle
    /// and rules, and must extend the one that this state last saw.
    ///
    /// `protected` declares that the actor can touch neither this process nor the folder.
    pub fn open(folder: &Path, origin: Origin, protected: bool) -> Result<Self, Error> {
        let (watch, store) = Watch::start(origin, |checkpoint| Store::create(folder, checkpoint))?;
        let (id, tokenizer) = store.identity()?;
        let (folder, knowledge) = (folder.to_owned(), Knowledge::default());
        Ok(Self { folder, store, watch, id, tokenizer, protected, knowledge, read_to: 0 })
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Runs a job and returns once what it wrote is on the disk. After a fault nothing is kept.
    /// After a refusal any demotion that was found on the way is.
    pub fn transact<T>(
        &mut self,
        now: Timestamp,
        job: impl FnOnce(&mut Session) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let policy = self.watch.current(&self.store)?;
        self.store.run("BEGIN IMMEDIATE", ())?;
        let revision = self.knowledge.revision();
        let outcome = self.attempt(&policy, now, job);
        if !self.store.0.is_autocommit() {
            drop(self.store.run("ROLLBACK", ()));
        }
        if outcome.as_ref().is_err_and(Error::is_fault) && self.knowledge.revision() != revision {
            // It may hold changes that were just undone.
            (self.knowledge, self.read_to) = (Knowledge::default(), 0);
        }
        outcome
    }

    fn attempt<T>(
        &mut self,
        policy: &Arc<Policy>,
        now: Timestamp,
        job: impl FnOnce(&mut Session) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let tail = Tail::read(&self.store)?;
        self.catch_up(tail.sequence)?;
        let mut session = Session {
            store: &self.store,
            policy,
            knowledge: &mut self.knowledge,
            gate_id: &self.id,
            tokenizer: &self.tokenizer,
            protected: self.protected,
            // A clock that is put back must not revive what has expired.
            now: now.max(tail.at),
            tail,
        };
        session.expire_window_items()?;
        let outcome = job(&mut session);
        if !outcome.as_ref().is_err_and(Error::is_fault) {
            session.tail.write(&self.store)?;
            self.store.run("COMMIT", ())?;
            self.read_to = session.tail.sequence;
        }
        outcome
    }

    fn catch_up(&mut self, last: u64) -> Result<(), Error> {
        while self.read_to < last {
            let later = "SELECT entry FROM trace INDEXED BY changes WHERE is_change AND sequence > ? LIMIT 1000";
            let entries = self.store.json::<Entry>(later, [self.read_to as i64])?;
            self.read_to = entries.last().map_or(last, |entry| entry.sequence);
            for entry in entries {
                if let Event::Change { change, .. } = entry.event {
                    self.knowledge.apply(change);
                }
            }
        }
        Ok(())
    }
}

impl Session<'_> {
    /// The policy that it applies.
    pub fn policy(&self) -> &Policy {
        self.policy
    }

    /// The time as the store writes it.
    pub(crate) fn micros(&self) -> i64 {
        self.now.as_microsecond()
    }

    /// Traces a change, and adds it to what the gate knows.
    pub(crate) fn learn(
        &mut self,
        change: Change,
        envelope: Option<Envelope>,
    ) -> Result<(), Error> {
        self.append(None, Event::Change { change: change.clone(), envelope })?;
        self.knowledge.apply(change);
        Ok(())
    }

    /// Stores the demotions that time alone has brought, and removes what is past its time.
    /// Returns whether more is waiting to be removed.
    pub fn tidy(&mut self) -> Result<bool, Error> {
        self.demote_all()?;
        // A closed task is kept a while, so that its actor is told why it is closed.
        let (now, closed) = (self.micros(), Period::days(1).before(self.now).as_microsecond());
        let due = [
            (
                "DELETE FROM payloads WHERE sequence IN (SELECT sequence FROM payloads WHERE keep_until <= ? LIMIT ?)",
                now,
            ),
            (
                "DELETE FROM tasks WHERE number IN (SELECT number FROM tasks WHERE deadline <= ? LIMIT ?)",
                closed,
            ),
            (
                "DELETE FROM reviews WHERE task IN (SELECT task FROM reviews WHERE expires <= ? LIMIT ?)",
                now,
            ),
            (
                "DELETE FROM refusals WHERE action IN (SELECT action FROM refusals WHERE expires <= ?1 LIMIT ?2) AND expires <= ?1",
                now,
            ),
        ];
        let mut more = false;
        for (sql, before) in due {
            more |= self.store.run(sql, (before, TIDY_ROWS))? as i64 >= TIDY_ROWS;
        }
        Ok(more)
    }
}
