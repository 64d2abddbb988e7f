//! Backups, and the two recoveries: from a copy of the state, and from a wrong clock.

use std::path::Path;

use laas_gate::live::{Change, Reset};
pub use laas_results::live::{ClockSet, Restored};

use crate::clock::{MAX_JITTER, MAX_STEP};
use crate::state::Recovering;
use crate::store::Store;
use crate::trace::{Event, Tail};
use crate::witness::Witness;
use crate::{Error, GateState, StateOptions, Transaction};

impl GateState {
    /// Writes a whole copy of the state in a folder to a new file, while its gate runs. Gives how
    /// many entries the copy has at least.
    pub fn back_up(folder: &Path, file: &Path) -> Result<u64, Error> {
        let store = Store::open(folder)?;
        let entries = Tail::read(&store)?.sequence;
        store.copy_to(file).map(|()| entries)
    }

    /// Puts a backup in a folder that has no state or, with none, takes on the state that is there.
    pub fn restore(
        options: StateOptions,
        backup: Option<&Path>,
        reason: String,
    ) -> Result<Restored, Error> {
        if let Some(backup) = backup {
            if Store::exists(&options.folder) {
                return Err(Error::Conflict(
                    "the folder has a state already; move it aside, or name a new folder",
                ));
            }
            Store::unpack(backup, &options.folder)?;
        }
        let mut state = Self::open(options)?;
        // On another machine, the witness may have been brought to where new ones go.
        let known = Some(state.store.gate()?.witness).filter(|path| path.exists());
        let path =
            known.map_or_else(|| Witness::path_in(&state.options.witnesses, &state.id), Ok)?;
        let end = Tail::read(&state.store)?.mark();
        let lost = match Witness::lock(&path).and_then(|witness| witness.check(&state.store, end)) {
            Err(Error::Copied(why)) => Some(why),
            sound => sound.map(|()| None)?,
        };
        let restored = Restored { entries: end.0, lost };
        // An empty file is a damaged witness, so a restore that is cut short leaves the gate shut.
        if !path.exists() {
            crate::store::create_private(&path).map_err(Error::io(&path))?;
        }
        state.store.set_witness(&path)?;
        state.transact_as(Some(Recovering::Copy), |transaction| {
            let (lost, now) = (restored.lost.clone(), transaction.now);
            transaction.append(None, Event::Restored { lost, reason })?;
            transaction.weighty = true;
            if restored.lost.is_some() {
                transaction.store.remove_credentials(None)?;
                transaction.store.note_lost_amounts(now)?;
                transaction.reset()?;
            }
            Ok(restored)
        })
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
