//! Whether a state is the one that went before, by its witness, its archive and its database.

use std::sync::Arc;
use std::time::Duration;

use laas_evidence::Role;
use laas_gate::live::Policy;

use crate::archive::{AnchorArchive, Newest, listed, unreachable};
use crate::state::{HeldAgainst, Recovering};
use crate::store::{GateRow, Store};
use crate::trace::{Anchor, Tail};
use crate::witness::{Mark, TracePosition, Witness};
use crate::{Error, GateState, StateAddress, StateOptions};

/// Longer than a running gate takes to connect again and look at the trace.
const SETTLE_FOR: Duration = Duration::from_secs(2);

impl GateState {
    pub(crate) fn mark(&self, gate: &GateRow, end: TracePosition) -> Mark {
        Mark { epoch: if self.options.address.is_shared() { gate.epoch } else { 0 }, end }
    }

    pub(crate) fn lock_witness(&self, gate: &GateRow) -> Result<Witness, Error> {
        match self.options.address {
            StateAddress::Folder(_) => Witness::lock(&gate.witness),
            StateAddress::Database(_) => {
                Witness::lock(&Witness::path_in(&self.options.witnesses, &self.id, true)?)
            }
        }
    }

    /// Fails if the state is shut, or is behind its witness. It must come first in a transaction.
    pub(crate) fn check_witness(
        &self,
        gate: &GateRow,
        end: TracePosition,
    ) -> Result<Witness, Error> {
        gate.check_open()?;
        let (now, shared) = (self.mark(gate, end), self.options.address.is_shared());
        let read =
            self.lock_witness(gate).and_then(|own| Ok((own.missing(&self.store, now)?, own)));
        let why = match read {
            Ok((None, witness)) => return Ok(witness),
            // One that has followed a restored copy elsewhere says nothing against other gates.
            Ok((Some(why), witness)) if !shared || witness.is_of_later_epoch(now) => {
                return Err(Error::Copied(why));
            }
            Ok((Some(why), _)) => why,
            Err(Error::Copied(why)) if shared => {
                self.seen.missing(&self.store, now)?.ok_or_else(|| {
                    Error::Unavailable(format!("{why}; start this gate again without that file"))
                })?
            }
            Err(fault) => return Err(fault),
        };
        // The other gates' witnesses may not have seen what this one has.
        Err(self.shut_for(why)?)
    }

    /// Fails if a witness here has seen an entry that a state lacks. It changes nothing, and a
    /// reader on another machine has no witness to ask.
    pub fn check_not_behind(
        StateOptions { address, witnesses, .. }: &StateOptions,
    ) -> Result<(), Error> {
        let store = Store::open(address)?;
        // A state of version 1 has no witness.
        let Ok(gate) = store.gate() else { return Ok(()) };
        let (path, epoch) = match address.is_shared() {
            true => (Witness::path_in(witnesses, &gate.id, true)?, gate.epoch),
            false => (gate.witness, 0),
        };
        let Ok(witness) = Witness::lock(&path) else { return Ok(()) };
        let lack = match witness.missing(&store, Mark { epoch, end: Tail::read(&store)?.mark() }) {
            Err(Error::Copied(_damaged)) => None,
            told => told?,
        };
        lack.map_or(Ok(()), |why| Err(Error::Unsound(format!("{why}, which its witness has seen"))))
    }

    /// Stored, so that every gate stops and `gate restore` starts over.
    fn shut_for(&self, why: String) -> Result<Error, Error> {
        self.store.shut(Some(&why))?;
        self.store.commit().map(|()| Error::Copied(why))
    }

    /// Fails unless the state has every anchor of an archive, now and whenever a database comes back.
    pub(crate) fn hold_against(&mut self, archive: Arc<dyn AnchorArchive>) -> Result<(), Error> {
        self.archive = Some(HeldAgainst { archive, session: None, newest: None });
        self.transact(|_| Ok(()))
    }

    /// It is for outside a transaction, where a slow archive holds up no other gate.
    pub(crate) fn read_archive(&mut self) -> Result<(), Error> {
        let session = Some(self.store.back_since());
        if let Some(held) = self.archive.as_mut().filter(|held| held.session != session) {
            held.newest = Newest::fetch(&*held.archive, self.epoch)?;
            held.session = session;
        }
        Ok(())
    }

    /// A database that has come back decides nothing until every running gate has had time to
    /// check it against its witness, and this one has checked it against its archive.
    pub(crate) fn check_return(&mut self, gate: &GateRow, policy: &Policy) -> Result<(), Error> {
        self.check_settled()?;
        let Some(newest) = self.archive.as_ref().and_then(|held| held.newest.as_ref()) else {
            return Ok(());
        };
        if let Some(why) = newest.missing(&self.store, gate, policy)? {
            return Err(self.shut_for(why)?);
        }
        self.archive.iter_mut().for_each(|held| held.newest = None);
        Ok(())
    }

    fn check_settled(&self) -> Result<(), Error> {
        let back_since = self.store.back_since();
        let unread = self.archive.as_ref().is_some_and(|held| held.session != Some(back_since));
        match unread || back_since.is_some_and(|since| since.elapsed() < SETTLE_FOR) {
            true => Err(Error::DatabaseAway("it has only just come back or changed".to_owned())),
            false => Ok(()),
        }
    }

    /// Fails if a database is a copy of the one that the state was in. A failover makes such a copy
    /// too, and only a gate that saw it wait for a standby can tell that nothing was lost. Says
    /// whether it has just vouched for one.
    pub(crate) fn check_home(
        &mut self,
        gate: &GateRow,
        recovering: Option<Recovering>,
    ) -> Result<bool, Error> {
        let Some(home) = self.store.home()? else { return Ok(false) };
        let stored = gate.witness.to_string_lossy();
        if stored == home.id {
            self.replicated = home.is_replicated.then_some(home.id);
            return self.check_settled().map(|()| false);
        }
        let failed_over = stored.split('/').next() == home.id.split('/').next();
        let vouches = failed_over && self.replicated.as_deref() == Some(&stored);
        if !vouches && recovering != Some(Recovering::Copy) {
            let why = match failed_over {
                true => {
                    "its database has been recovered or has failed over, and no running gate has vouched for it"
                }
                false => "its database is not the one that it was made in",
            };
            return Err(Error::Copied(why.to_owned()));
        }
        self.store.set_witness(home.id.as_ref()).map(|()| vouches)
    }
}

impl Newest {
    fn fetch(archive: &dyn AnchorArchive, epoch: u64) -> Result<Option<Self>, Error> {
        let Some(place) = listed(archive, epoch)?.pop() else { return Ok(None) };
        let name = place.name();
        let envelope = serde_json::from_slice(&archive.get(&name).map_err(unreachable)?).ok();
        let opened = envelope.and_then(|envelope| Anchor::open(&envelope).ok());
        let (kept, signer) = (opened.filter(|(kept, _)| kept.number == place.number))
            .ok_or_else(|| unreachable(format!("`{name}` is not the anchor that its name says")))?;
        Ok(Some(Self { place, digest: kept.digest(), gate: kept.gate, signer }))
    }

    /// Says what a state lacks.
    fn missing(
        &self,
        store: &Store,
        gate: &GateRow,
        policy: &Policy,
    ) -> Result<Option<String>, Error> {
        let Self { place, digest, signer, .. } = self;
        if self.gate != gate.id || policy.once_held(*signer, Role::Gate).is_none() {
            return Err(unreachable(format!(
                "`{}` is not an anchor of this gate's state",
                place.name()
            )));
        }
        let held = store.anchor_digest(place.number)? == Some(*digest);
        let whole = place.epoch < gate.epoch || (place.epoch == gate.epoch && held);
        Ok((!whole).then(|| place.lack()))
    }
}
