//! A gate's durable state, and one transaction on it.

use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use laas_evidence::Envelope;
use laas_gate::live::{Change, Knowledge, Policy};

use crate::clock::{Time, Timekeeper};
use crate::store::Store;
use crate::tokenizer::Tokenizer;
use crate::trace::{Event, Tail};
use crate::watch::{Origin, RegistryWatch};
use crate::witness::Witness;
use crate::{Clock, Error};

/// Where a gate's state is, and what it runs on.
#[derive(Clone)]
pub struct StateOptions {
    /// The state's folder.
    pub folder: PathBuf,
    /// The registry. It must verify, must have a signed bundle and rules, and must extend the one
    /// that this state last saw.
    pub origin: Origin,
    /// Where a new witness goes. It must never be put back from a copy together with the state.
    pub witnesses: PathBuf,
    /// Declares that the actor can touch neither this process nor the folder.
    pub protected: bool,
    /// The time.
    pub clock: Clock,
}

/// A gate's state. Several processes may have it open, and each sees what the others wrote.
pub struct GateState {
    pub(crate) options: StateOptions,
    pub(crate) store: Store,
    pub(crate) id: String,
    watch: RegistryWatch,
    tokenizer: Tokenizer,
    timekeeper: Timekeeper,
    knowledge: Knowledge,
    /// The last entry that `knowledge` reflects.
    read_to: u64,
}

/// One transaction, at one time and under one policy.
pub struct Transaction<'a> {
    pub(crate) store: &'a Store,
    pub(crate) policy: &'a Policy,
    pub(crate) knowledge: &'a mut Knowledge,
    pub(crate) gate_id: &'a str,
    pub(crate) tokenizer: &'a Tokenizer,
    pub(crate) protected: bool,
    pub(crate) now: Timestamp,
    /// What the machine's clock says.
    pub(crate) wall: Timestamp,
    /// See [`Time::Behind`].
    pub(crate) clock_behind: bool,
    /// When the windows were last found to have lost amounts.
    pub(crate) forgot_at: Option<Timestamp>,
    pub(crate) tail: Tail,
    /// Whether it spent a grant or learnt something, which the witness must never forget.
    pub(crate) weighty: bool,
}

/// The one guard that a recovery may pass.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Recovering {
    Copy,
    Clock,
}

impl GateState {
    /// Opens the state in a folder, and makes it if there is none.
    pub fn create(options: StateOptions) -> Result<Self, Error> {
        let snapshot = options.origin.snapshot()?;
        Policy::new(&snapshot)?;
        Store::create(&options.folder, &snapshot.checkpoint())?;
        Self::open(options)
    }

    /// Whether no state has been made in this folder, as far as its witnesses show.
    pub fn is_new(options: &StateOptions) -> Result<bool, Error> {
        let made = Witness::folder_mark(&options.witnesses, &options.folder)?.exists();
        Ok(!made && !Store::exists(&options.folder))
    }

    /// Opens a state that exists. A gate on a mistyped folder would have forgotten everything.
    pub fn open(options: StateOptions) -> Result<Self, Error> {
        let (watch, store) = RegistryWatch::start(options.origin.clone(), || {
            Store::open_current(&options.folder, |gate| {
                let path = Witness::path_in(&options.witnesses, gate)?;
                if std::path::absolute(&options.folder).is_ok_and(|own| path.starts_with(own)) {
                    let cause = std::io::Error::other("it would be copied with the state");
                    return Err(Error::NoWitness { file: path.display().to_string(), cause });
                }
                Witness::create(&Witness::folder_mark(&options.witnesses, &options.folder)?)?;
                Witness::create(&path).map(|()| path)
            })
        })?;
        let (id, tokenizer) = store.identity()?;
        let (timekeeper, knowledge) = Default::default();
        Ok(Self { options, store, id, watch, tokenizer, timekeeper, knowledge, read_to: 0 })
    }

    /// Runs a job and returns once what it wrote is on the disk. After a fault nothing is kept.
    /// After a refusal any bad news that was found on the way is.
    pub fn transact<T>(
        &mut self,
        job: impl FnOnce(&mut Transaction) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.transact_as(None, job)
    }

    pub(crate) fn transact_as<T>(
        &mut self,
        recovering: Option<Recovering>,
        job: impl FnOnce(&mut Transaction) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let policy = self.watch.current(&self.store)?;
        self.store.begin()?;
        let revision = self.knowledge.revision();
        let outcome = self.attempt(&policy, recovering, job);
        self.store.roll_back();
        if outcome.is_err() && self.knowledge.revision() != revision {
            // It may hold changes that were just undone.
            (self.knowledge, self.read_to) = (Knowledge::default(), 0);
        }
        // What was committed stands even if this fails, and it is tried again next time.
        drop(self.store.scrub());
        outcome?
    }

    /// The outer error is a fault, after which nothing has been committed.
    fn attempt<T>(
        &mut self,
        policy: &Policy,
        recovering: Option<Recovering>,
        job: impl FnOnce(&mut Transaction) -> Result<T, Error>,
    ) -> Result<Result<T, Error>, Error> {
        let (gate, tail, changes) =
            (self.store.gate()?, Tail::read(&self.store)?, self.store.changes());
        let mut witness = Witness::lock(&gate.witness)?;
        if recovering != Some(Recovering::Copy) {
            witness.check(&self.store, tail.mark())?;
        }
        self.catch_up(tail.sequence)?;
        let reading = (self.options.clock)();
        let time = self.timekeeper.tell(reading, &gate, tail.at);
        let (Time::Sound(now) | Time::Behind(now) | Time::Leapt(now)) = time;
        let (before, leapt) = (tail.sequence, time == Time::Leapt(now));
        let mut transaction = Transaction {
            store: &self.store,
            policy,
            knowledge: &mut self.knowledge,
            gate_id: &self.id,
            tokenizer: &self.tokenizer,
            protected: self.options.protected,
            now,
            wall: reading.wall,
            clock_behind: time == Time::Behind(now),
            forgot_at: gate.forgot_at,
            tail,
            weighty: false,
        };
        if leapt != gate.leapt {
            self.store.set_leapt(leapt)?;
            let leap = leapt.then_some(Event::ClockLeapt { to: reading.wall });
            leap.map(|event| transaction.append(None, event)).transpose()?;
        }
        let outcome = match leapt && recovering.is_none() {
            true => Err(Error::ClockLeapt),
            false => {
                self.store.roll_windows(now)?;
                match job(&mut transaction) {
                    Err(fault) if fault.is_fault() => return Err(fault),
                    outcome => outcome,
                }
            }
        };
        let Transaction { tail, now, weighty, .. } = transaction;
        tail.write(&self.store)?;
        // An entry has its own time. Without one, what was removed must not seem to be due still.
        if tail.sequence == before && self.store.changes() != changes {
            self.store.set_time(now)?;
        }
        self.store.commit()?;
        self.read_to = tail.sequence;
        witness.advance(tail.mark(), weighty)?;
        Ok(outcome)
    }

    fn catch_up(&mut self, last: u64) -> Result<(), Error> {
        while self.read_to < last {
            let entries = self.store.changes_after(self.read_to)?;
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

impl Transaction<'_> {
    /// The policy that it applies.
    pub fn policy(&self) -> &Policy {
        self.policy
    }

    /// How far the gate's time is ahead of the machine's clock.
    pub(crate) fn lead(&self) -> SignedDuration {
        self.now.duration_since(self.wall)
    }

    /// Traces a change, and adds it to what the gate knows.
    pub(crate) fn learn(
        &mut self,
        change: Change,
        envelope: Option<Envelope>,
    ) -> Result<(), Error> {
        self.append(None, Event::Change { change: change.clone(), envelope })?;
        self.knowledge.apply(change);
        self.weighty = true;
        Ok(())
    }

    pub(crate) fn learn_all(&mut self, changes: Vec<Change>) -> Result<(), Error> {
        changes.into_iter().try_for_each(|change| self.learn(change, None))
    }

    /// Stores the demotions that time alone has brought, and removes what is past its time.
    /// Returns whether more is waiting to be removed.
    pub(crate) fn tidy(&mut self) -> Result<bool, Error> {
        self.demote_all()?;
        self.store.remove_due(self.now, self.policy.rules().refusal_budget().window)
    }
}
