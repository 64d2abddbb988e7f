//! Backups, moves, and the two recoveries: from a copy of the state, and from a wrong clock.

use std::path::Path;

use laas_gate::live::{Change, Reset};
pub use laas_results::live::{ClockSet, Restored};

use crate::clock::{MAX_JITTER, MAX_STEP};
use crate::state::{MOVED_TO, Recovering};
use crate::store::{GateRow, Store};
use crate::trace::{Event, Tail};
use crate::witness::{Mark, TracePosition, Witness};
use crate::{Error, GateState, StateAddress, StateOptions, Transaction};

impl GateState {
    /// Writes a whole copy of a state to a new file, while its gate runs. Gives how
    /// many entries the copy has at least.
    pub fn back_up(address: &StateAddress, file: &Path) -> Result<u64, Error> {
        let store = Store::open(address)?;
        let entries = Tail::read(&store)?.sequence;
        store.copy_to(file).map(|()| entries)
    }

    /// Moves the state from its folder to a database that has none, and shuts what is left behind.
    /// Gives how many entries it has.
    pub fn move_to(self, target: &StateAddress, serving_role: Option<&str>) -> Result<u64, Error> {
        if self.options.address.is_shared() || !target.is_shared() {
            return Err(Error::Conflict("a state moves from a folder to a database"));
        }
        let reason = format!("{MOVED_TO}{target}");
        self.store.begin()?;
        let (gate, end) = (self.store.gate()?, Tail::read(&self.store)?.mark());
        // Every earlier copy of the file lacks both of these, as it will the database's entries.
        let [moving, moved] = [1, 2]
            .map(|step| Mark { epoch: 0, end: TracePosition(end.0 + step, Some([0; 32].into())) });
        // A move that was cut short before the database had the state may be made again.
        let cut_short = gate.shut.as_ref() == Some(&reason);
        let gate = GateRow { shut: gate.shut.filter(|_| !cut_short), ..gate };
        let begun = Witness::lock(&gate.witness).ok().filter(|own| cut_short && own.is_at(moving));
        let mut witness = begun.map_or_else(|| self.check_witness(&gate, end), Ok)?;
        let copy = self.store.copy_into(target)?;
        copy.shut(None)?;
        serving_role.iter().try_for_each(|role| copy.grant_serving(role))?;
        // It has taken every row by now. From here there is never more than one state in use.
        Tail::read(&copy)?;
        self.store.shut(Some(&reason))?;
        self.store.commit()?;
        witness.advance(moving).and_then(|()| witness.sync())?;
        copy.commit()?;
        witness.advance(moved).and_then(|()| witness.sync()).map(|()| end.0)
    }

    /// Puts a backup at an address that has no state or, with none, takes on the state that is there.
    pub fn restore(
        options: StateOptions,
        backup: Option<&Path>,
        reason: String,
    ) -> Result<Restored, Error> {
        if let Some(backup) = backup {
            if Store::exists(&options.address)? {
                return Err(Error::Conflict(
                    "there is a state there already; move it aside, or name a new folder or database",
                ));
            }
            Store::unpack(backup, &options.address)?;
        }
        let mut state = Self::open(options)?;
        let (gate, end) = (state.store.gate()?, Tail::read(&state.store)?.mark());
        let lost = match state.options.address {
            StateAddress::Database(_) => {
                Some("no one witness speaks for all of a database's gates".to_owned())
            }
            StateAddress::Folder(_) => state.take_on_witness(&gate, Mark { epoch: 0, end })?,
        };
        let restored = Restored { entries: end.0, lost: gate.shut.or(lost) };
        let restored = state.transact_as(Some(Recovering::Copy), |transaction| {
            let (lost, now) = (restored.lost.clone(), transaction.now);
            transaction.append(None, Event::Restored { lost, reason })?;
            transaction.weighty = true;
            if restored.lost.is_some() {
                transaction.store.shut(None)?;
                transaction.store.start_epoch(now)?;
                transaction.store.remove_credentials(None)?;
                transaction.store.note_lost_amounts(now)?;
                transaction.reset()?;
            }
            Ok(restored)
        })?;
        state.retire_other_kind().map(|()| restored)
    }

    /// A folder and a database have a witness each. The other's is shown the restore's entry, which
    /// the original lacks.
    fn retire_other_kind(&self) -> Result<(), Error> {
        let is_shared = !self.options.address.is_shared();
        let path = Witness::path_in(&self.options.witnesses, &self.id, is_shared)?;
        let mark =
            Mark { epoch: if is_shared { self.store.gate()?.epoch } else { 0 }, ..self.seen };
        Witness::create(&path)?;
        let mut witness = Witness::lock(&path)?;
        witness.advance(mark).and_then(|()| witness.sync())
    }

    /// Finds or makes a file's witness, and says what that shows to be lost.
    fn take_on_witness(&self, gate: &GateRow, end: Mark) -> Result<Option<String>, Error> {
        // On another machine, the witness may have been brought to where new ones go.
        let known = Some(gate.witness.clone()).filter(|path| path.exists());
        let path =
            known.map_or_else(|| Witness::path_in(&self.options.witnesses, &self.id, false), Ok)?;
        let lost = match Witness::lock(&path).and_then(|witness| witness.missing(&self.store, end))
        {
            Err(Error::Copied(why)) => Some(why),
            told => told?,
        };
        // An empty file is a damaged witness, so a restore that is cut short leaves the gate shut.
        if !path.exists() {
            crate::store::create_private(&path).map_err(Error::io(&path))?;
        }
        self.store.set_witness(&path).map(|()| lost)
    }

    /// Sets the gate's time to this machine's clock, on the record.
    pub fn set_clock(&mut self, reason: String) -> Result<ClockSet, Error> {
        self.transact_as(Some(Recovering::Clock), |transaction| {
            let (from, lead, store) = (transaction.now, transaction.lead(), transaction.store);
            let went_back = lead > MAX_JITTER;
            let to = if went_back { transaction.wall } else { from.max(transaction.wall) };
            transaction.now = to;
            store.note_clock_setting(to)?;
            transaction.append(None, Event::ClockSet { from, reason })?;
            if went_back {
                let rules = transaction.policy.rules();
                let periods = rules.windows.values().map(|window| window.period);
                let longest =
                    periods.fold(rules.deadline.max(rules.refusal_budget().window), Ord::max);
                store.bring_forward(to, longest)?;
                transaction.reset()?;
            }
            // The windows rolled on by the wrong time.
            let windows_full = lead > MAX_STEP;
            if windows_full {
                store.note_lost_amounts(to)?;
            }
            Ok(ClockSet { from, to, went_back, windows_full })
        })
    }
}

impl Transaction<'_> {
    fn reset(&mut self) -> Result<(), Error> {
        self.store.close_tasks()?;
        self.learn(Change::Reset(Reset { at: self.now }), None)
    }
}
