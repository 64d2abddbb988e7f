//! A gate's durable state, and one transaction on it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use laas_evidence::Envelope;
use laas_gate::live::{Change, Knowledge, Policy};
use laas_registry::{Checkpoint, Ledger};

use crate::archive::{AnchorArchive, Newest};
use crate::clock::{Time, Timekeeper};
use crate::service::DecisionLine;
use crate::store::{GateRow, Store};
use crate::tokenizer::Tokenizer;
use crate::trace::{Event, Tail};
use crate::watch::{InForce, Origin, RegistryWatch};
use crate::witness::{Mark, Witness};
use crate::{Clock, Error, StateAddress};

/// How the reason starts when a state is shut because it has been moved.
pub(crate) const MOVED_TO: &str = "it was moved to ";

const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Where a gate's state is, and what it runs on.
#[derive(Clone)]
pub struct StateOptions {
    /// The state's folder or database.
    pub address: StateAddress,
    /// The registry. It must verify, must have a signed bundle and rules, and must extend the one
    /// that this state last saw.
    pub origin: Origin,
    /// Where a new witness goes. It must never be put back from a copy together with the state.
    pub witnesses: PathBuf,
    /// Other folders of witnesses on this machine. A database is checked against those too.
    pub other_witnesses: Vec<PathBuf>,
    /// Declares that the actor can touch neither this process nor the state.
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
    pub(crate) epoch: u64,
    /// How far this process has seen the trace get.
    pub(crate) seen: Mark,
    /// The home in which it last saw a database, if commits there waited for a standby.
    pub(crate) replicated: Option<String>,
    /// When it last tried a transaction. A running gate does so every second.
    looked: Instant,
    pub(crate) archive: Option<HeldAgainst>,
    /// The registry of its last transaction, which the state and the witness both have.
    witnessed_registry: Option<Checkpoint>,
    /// Whether it is a running gate, and not a command.
    pub(crate) serves: bool,
    /// The session in which it last asked others' witnesses. See [`Store::back_since`].
    pub(crate) asked_others: Option<Option<Instant>>,
}

/// An archive, as a state last read it.
pub(crate) struct HeldAgainst {
    pub archive: Arc<dyn AnchorArchive>,
    /// See [`Store::back_since`]. There is none until it has been read.
    pub session: Option<Option<Instant>>,
    /// Until the state has been checked against it.
    pub newest: Option<Newest>,
}

/// One transaction, at one time and under one policy.
pub struct Transaction<'a> {
    pub(crate) store: &'a Store,
    pub(crate) policy: &'a Policy,
    pub(crate) ledger: &'a Ledger,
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
    /// Whether it takes the state on after a failover, which the archive must learn at once.
    pub(crate) failed_over: bool,
    pub(crate) decided: Vec<DecisionLine>,
}

/// The one guard that a recovery may pass.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Recovering {
    Copy,
    Clock,
}

impl GateState {
    /// Opens the state, and makes it if there is none.
    pub fn create(options: StateOptions) -> Result<Self, Error> {
        let snapshot = options.origin.snapshot()?;
        Policy::new(&snapshot)?;
        Store::create(&options.address, &snapshot.checkpoint())?;
        let state = Self::open(options)?;
        state.store.gate()?.check_open().map(|()| state)
    }

    /// Whether a state made here would be the first that its registry has had, as far as the
    /// witnesses show.
    pub fn is_first(options: &StateOptions) -> Result<bool, Error> {
        let registry = options.origin.snapshot()?.checkpoint();
        let mut folders = options.other_witnesses.iter().chain([&options.witnesses]);
        Ok(!folders.any(|folder| Witness::registry_mark(folder, &registry).exists()))
    }

    /// Whether there is a state at this address.
    pub fn exists(address: &StateAddress) -> Result<bool, Error> {
        Store::exists(address)
    }

    /// Opens a state that exists. A gate on a mistyped address would have forgotten everything.
    pub fn open(options: StateOptions) -> Result<Self, Error> {
        let StateOptions { address, witnesses, .. } = &options;
        let mut watch = RegistryWatch::start(options.origin.clone()).inspect_err(|_| {
            drop(Store::open(address).and_then(|store| options.keep_announced(&store)));
        })?;
        let in_force = watch.current((options.clock)().steady)?;
        let make_witness = |gate: &str| {
            let path = Witness::path_in(witnesses, gate, address.is_shared())?;
            if let StateAddress::Folder(folder) = address
                && std::path::absolute(folder).is_ok_and(|own| path.starts_with(own))
            {
                let cause = std::io::Error::other("it would be copied with the state");
                return Err(Error::NoWitness { file: path.display().to_string(), cause });
            }
            Witness::create(&Witness::registry_mark(witnesses, &in_force.checkpoint))?;

            Witness::create(&path).map(|()| path)
        };
        let store = Store::open_current(address, make_witness)?;
        let ((id, tokenizer), gate) = (store.identity()?, store.gate()?);
        // Before anything else can keep this gate from starting.
        if in_force.checkpoint.size > gate.checkpoint.size {
            options.keep_announced(&store)?;
        }
        // Any number of gates may join a database.
        if address.is_shared() {
            make_witness(&id)?;
        }
        let in_force = watch.current((options.clock)().steady)?;
        in_force.extends(&gate.checkpoint)?;
        options.check_registry(&gate, &in_force)?;
        let (timekeeper, knowledge, epoch) =
            (Timekeeper::default(), Knowledge::default(), gate.epoch);
        Ok(Self {
            options,
            store,
            id,
            watch,
            tokenizer,
            timekeeper,
            knowledge,
            read_to: 0,
            epoch,
            seen: Mark::default(),
            replicated: None,
            looked: Instant::now(),
            archive: None,
            witnessed_registry: None,
            serves: false,
            asked_others: None,
        })
    }

    /// Lets a role of the state's database serve, and do nothing else to it.
    pub fn grant_serving(address: &StateAddress, role: &str) -> Result<(), Error> {
        let store = Store::open(address)?;
        store.begin()?;
        store.grant_serving(role)?;
        store.commit()
    }

    /// Refuses a database role that could rewrite the trace.
    pub fn check_serving_role(&self) -> Result<(), Error> {
        if self.store.role_could_rewrite()? { Err(Error::RoleTooStrong) } else { Ok(()) }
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
        // One that was paused did not see whether commits went on waiting for a standby.
        self.replicated.take_if(|_| self.looked.elapsed() > LONGEST_PAUSE);
        let outcome = self.read_archive().and_then(|()| self.begin_and_attempt(recovering, job));
        self.looked = Instant::now();
        // Either of the two may have commits that the other lacks.
        self.replicated.take_if(|_| matches!(outcome, Err(Error::TwoPrimaries)));
        outcome
    }

    fn begin_and_attempt<T>(
        &mut self,
        recovering: Option<Recovering>,
        job: impl FnOnce(&mut Transaction) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.store.begin()?;
        let revision = self.knowledge.revision();
        let outcome = self.attempt(recovering, job);
        self.store.roll_back();
        if outcome.is_err() && self.knowledge.revision() != revision {
            // It may hold changes that were just undone.
            (self.knowledge, self.read_to) = (Knowledge::default(), 0);
        }
        if outcome.is_err() && self.watch.has_more_than(self.witnessed_registry) {
            drop(self.options.keep_announced(&self.store));
        }
        // What was committed stands even if this fails, and it is tried again next time.
        drop(self.store.scrub());
        outcome?
    }

    /// The outer error is a fault, after which nothing has been committed.
    fn attempt<T>(
        &mut self,
        recovering: Option<Recovering>,
        job: impl FnOnce(&mut Transaction) -> Result<T, Error>,
    ) -> Result<Result<T, Error>, Error> {
        // Only now, since another gate may have applied a newer registry while this one waited.
        let in_force = self.watch.current((self.options.clock)().steady)?;
        let InForce { snapshot, checkpoint, policy } = &*in_force;
        let (gate, tail) = (self.store.gate()?, Tail::read(&self.store)?);
        if gate.id != self.id {
            return Err(Error::Unavailable(
                "another gate's state has taken this one's place".to_owned(),
            ));
        }
        let witness = match recovering {
            Some(Recovering::Copy) => self.lock_witness(&gate)?,
            _ => self.check_witness(&gate, tail.mark())?,
        };
        // The database's lock orders its gates, and unlike a file's it is taken from one that hangs.
        let witness = Some(witness).filter(|_| !self.options.address.is_shared());
        if witness.is_none() && recovering != Some(Recovering::Copy) {
            self.check_other_witnesses(&gate, tail.mark())?;
        }
        self.check_return(&gate, policy)?;
        let failed_over = self.check_home(&gate, recovering)?;
        in_force.extends(&gate.checkpoint)?;
        if *checkpoint != gate.checkpoint {
            self.store.set_checkpoint(checkpoint)?;
        }
        if self.witnessed_registry != Some(*checkpoint) {
            Witness::note_registry(&self.options.witness_path(&gate)?, checkpoint)?;
        }
        if std::mem::replace(&mut self.epoch, gate.epoch) != gate.epoch {
            (self.knowledge, self.read_to) = (Knowledge::default(), 0);
        }
        self.catch_up(tail.sequence)?;
        let changes = self.store.changes()?;
        let reading = (self.options.clock)();
        let time = self.timekeeper.tell(reading, &gate, tail.at);
        let (Time::Sound(now) | Time::Behind(now) | Time::Leapt(now)) = time;
        let (before, leapt) = (tail.sequence, time == Time::Leapt(now));
        let mut transaction = Transaction {
            store: &self.store,
            policy,
            ledger: snapshot.ledger(),
            knowledge: &mut self.knowledge,
            gate_id: &self.id,
            tokenizer: &self.tokenizer,
            protected: self.options.protected,
            now,
            wall: reading.wall,
            clock_behind: time == Time::Behind(now),
            forgot_at: gate.forgot_at,
            tail,
            weighty: failed_over,
            failed_over,
            decided: Vec::new(),
        };
        if failed_over {
            // The old primary lacks this entry, should it ever come back.
            let reason = "the database failed over".to_owned();
            transaction.append(None, Event::Restored { lost: None, reason })?;
        }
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
        if tail.sequence == before && self.store.changes()? != changes {
            self.store.set_time(now)?;
        }
        // A restore may have begun a new epoch.
        let gate = if recovering.is_some() { self.store.gate()? } else { gate };
        self.store.commit()?;
        (self.read_to, self.witnessed_registry) = (tail.sequence, Some(*checkpoint));
        let (mark, held) = (self.mark(&gate, tail.mark()), witness.is_some());
        self.seen = mark;
        let mut witness = witness.map_or_else(|| self.lock_witness(&gate), Ok)?;
        if held || !witness.is_past(mark) {
            witness.advance(mark)?;
        }
        if weighty {
            witness.sync()?;
        }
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

impl GateRow {
    pub(crate) fn check_open(&self) -> Result<(), Error> {
        let Some(why) = &self.shut else { return Ok(()) };
        let moved = why.strip_prefix(MOVED_TO).map(|to| Error::Moved(to.to_owned()));
        Err(moved.unwrap_or_else(|| Error::Copied(why.clone())))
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
