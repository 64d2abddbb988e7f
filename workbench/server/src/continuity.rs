//! Whether a state is the one that went before, by its witness, its archive and its database.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use laas_evidence::Role;
use laas_gate::live::Policy;

use crate::archive::{AnchorArchive, Newest, listed, unreachable};
use crate::state::{HeldAgainst, Recovering};
use crate::store::{Custody, GateRow, Store};
use crate::trace::{Anchor, Tail};
use crate::witness::{Mark, TracePosition, Witness};
use crate::{Error, GateState, StateAddress, StateOptions};

/// Longer than a running gate takes to connect again and look at the trace.
const SETTLE_FOR: Duration = Duration::from_secs(2);

impl StateOptions {
    pub(crate) fn witness_path(&self, gate: &GateRow) -> Result<PathBuf, Error> {
        match self.address {
            StateAddress::Folder(_) => Ok(gate.witness.clone()),
            StateAddress::Database(_) => Witness::path_in(&self.witnesses, &gate.id, true),
        }
    }
}

impl GateState {
    pub(crate) fn mark(&self, gate: &GateRow, end: TracePosition) -> Mark {
        Mark { epoch: if self.options.address.is_shared() { gate.epoch } else { 0 }, end }
    }

    pub(crate) fn lock_witness(&self, gate: &GateRow) -> Result<Witness, Error> {
        Witness::lock(&self.options.witness_path(gate)?)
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

    /// Fails if a database lacks what any other witness within reach has seen, so that it does not
    /// matter which folder a command was given. A database cannot go back within one session.
    pub(crate) fn check_other_witnesses(
        &mut self,
        gate: &GateRow,
        end: TracePosition,
    ) -> Result<(), Error> {
        let (session, now) = (Some(self.store.back_since()), self.mark(gate, end));
        if self.asked_others != session {
            for seen in marks_within_reach(&self.options, gate)? {
                match seen.missing(&self.store, now)? {
                    Some(why) if seen.epoch > now.epoch => return Err(Error::Copied(why)),
                    Some(why) => return Err(self.shut_for(why)?),
                    None => {}
                }
            }
            self.asked_others = session;
        }
        Ok(())
    }

    /// Fails if a witness here has seen an entry that a state lacks. It changes nothing, and a
    /// reader on another machine has no witness to ask.
    pub fn check_not_behind(options: &StateOptions) -> Result<(), Error> {
        let store = Store::open(&options.address)?;
        // A state of version 1 has no witness.
        let Ok(gate) = store.gate() else { return Ok(()) };
        let (own, epoch, mut marks) = match options.address.is_shared() {
            true => {
                let own = Witness::path_in(&options.witnesses, &gate.id, true)?;
                (own, gate.epoch, marks_within_reach(options, &gate)?)
            }
            false => (gate.witness, 0, Vec::new()),
        };
        marks.extend(Witness::lock(&own).ok().and_then(|witness| witness.mark));
        let now = Mark { epoch, end: Tail::read(&store)?.mark() };
        marks.into_iter().try_for_each(|seen| match seen.missing(&store, now)? {
            Some(why) => Err(Error::Unsound(format!("{why}, which its witness has seen"))),
            None => Ok(()),
        })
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
        let (stored, is_restore) = (gate.custody(), recovering == Some(Recovering::Copy));
        let mut vouches = false;
        if stored.home == home.id || stored.home.is_empty() {
            self.replicated = home.is_replicated.then(|| home.id.clone());
            self.check_settled()?;
        } else {
            let failed_over = stored.home.split('/').next() == home.id.split('/').next();
            vouches = failed_over && self.replicated.as_ref() == Some(&stored.home);
            if !vouches && !is_restore {
                let why = match failed_over {
                    true => {
                        "its database has been recovered or has failed over, and no running gate has vouched for it"
                    }
                    false => "its database is not the one that it was made in",
                };
                return Err(Error::Copied(why.to_owned()));
            }
        }
        let mut witnesses = if is_restore { BTreeSet::new() } else { stored.witnesses.clone() };
        if stored.started != home.started && !self.has_watched(&witnesses, gate) {
            let why = "its database has restarted, and no gate that served it has checked it since \
                (start one, with the `--witnesses` that it had)";
            return Err(Error::Copied(why.to_owned()));
        }
        if self.serves {
            let own = Witness::path_in(&self.options.witnesses, &self.id, true)?;
            witnesses.insert(own.to_string_lossy().as_ref().into());
        }
        let custody = Custody { home: home.id, started: home.started, witnesses };
        if custody != stored {
            self.store.set_custody(&custody)?;
        }
        Ok(vouches)
    }

    /// Whether it could have told a restart from a snapshot that was put back. Only a gate's witness
    /// has seen all that was spent.
    fn has_watched(&self, gates: &BTreeSet<PathBuf>, gate: &GateRow) -> bool {
        let is_current = |seen: Mark| seen.epoch == gate.epoch && seen.end.0 > 0;
        gates.is_empty()
            || (self.serves && is_current(self.seen))
            || gates.iter().filter_map(|path| Witness::glance(path)).any(is_current)
            || self.store.last_leaf().is_ok_and(|last| last.is_none())
    }
}

/// What the witnesses of a database's gates have seen, and those in this machine's other folders.
/// One of the latter that has followed a restore may only have been part of a rehearsal.
fn marks_within_reach(options: &StateOptions, gate: &GateRow) -> Result<Vec<Mark>, Error> {
    let mut marks =
        Vec::from_iter(gate.custody().witnesses.iter().filter_map(|it| Witness::glance(it)));
    for folder in &options.other_witnesses {
        let seen = Witness::glance(&Witness::path_in(folder, &gate.id, true)?);
        marks.extend(seen.filter(|seen| seen.epoch == gate.epoch));
    }
    Ok(marks)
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
