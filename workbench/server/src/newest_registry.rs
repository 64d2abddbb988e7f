//! No gate on a state decides by an older registry than the newest that any of them has seen.

use crate::store::{GateRow, Store};
use crate::watch::InForce;
use crate::witness::Witness;
use crate::{Error, StateOptions};

impl StateOptions {
    /// Stores the end of a signed log by which this process may never decide, so that no gate decides
    /// by an older one. It is a transaction of its own.
    pub(crate) fn keep_announced(&self, store: &Store) -> Result<(), Error> {
        store.begin()?;
        let kept = store.gate().and_then(|gate| {
            let Some(end) = self.origin.announced(&gate.checkpoint) else { return Ok(()) };
            store.set_checkpoint(&end)?;
            // A gate that has never started has no witness.
            drop(Witness::note_registry(&self.witness_path(&gate)?, &end));
            store.commit()
        });
        store.roll_back();
        kept
    }

    /// Fails if a witness has seen a later registry. One that is put back together with the state
    /// would undo its revocations.
    pub(crate) fn check_registry(&self, gate: &GateRow, in_force: &InForce) -> Result<(), Error> {
        let mut witnesses = gate.custody().witnesses;
        witnesses.extend((!self.address.is_shared()).then(|| gate.witness.clone()));
        for folder in self.other_witnesses.iter().chain([&self.witnesses]) {
            witnesses.insert(Witness::path_in(folder, &gate.id, false)?);
            witnesses.insert(Witness::path_in(folder, &gate.id, true)?);
        }
        for (file, seen) in witnesses.iter().filter_map(|path| Witness::registry_seen(path)) {
            in_force.extends(&seen).map_err(|why| {
            Error::Unavailable(format!(
                "{why}; bring back the registry that had {} events or, if it is lost for good, remove `{}`",
                seen.size,
                file.display()
            ))
        })?;
        }
        Ok(())
    }
}
