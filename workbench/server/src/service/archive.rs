//! Anchors leave the machine, and a starting gate checks its state against them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use laas_evidence::{Envelope, Role};

use super::Metrics;
use crate::store::Store;
use crate::trace::Anchor;
use crate::{Error, GateState, log};

const SEND_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(5);
const AT_ONCE: i64 = 100;

/// A place, out of the gate's reach, that keeps anchors as named files. An error says why not.
pub trait AnchorArchive: Send {
    /// The names of the files that it has.
    fn list(&self) -> Result<Vec<String>, String>;

    /// One of them.
    fn get(&self, name: &str) -> Result<Vec<u8>, String>;

    /// Keeps a file. Another gate may put the same content under the same name.
    fn put(&self, name: &str, content: &[u8]) -> Result<(), String>;
}

/// An anchor's place in the archive. A restore that starts over uses numbers again, in a new epoch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    epoch: u64,
    number: u64,
}

impl Place {
    fn name(self) -> String {
        format!("anchor-{:016}-{:010}.json", self.epoch, self.number)
    }

    fn of(name: &str) -> Option<Self> {
        let (epoch, number) =
            name.strip_prefix("anchor-")?.strip_suffix(".json")?.split_once('-')?;
        let place = Self { epoch: epoch.parse().ok()?, number: number.parse().ok()? };
        (place.name() == name).then_some(place)
    }
}

/// The thread that sends anchors.
pub(super) struct Archiver {
    stop: Sender<()>,
    thread: JoinHandle<Result<(), Error>>,
}

struct Outbox {
    archive: Box<dyn AnchorArchive>,
    store: Store,
    /// The archive has every anchor of this epoch up to this number.
    sent: Place,
    /// Whether it has been seen to list an anchor that was put.
    proven: bool,
    metrics: Arc<Metrics>,
}

fn unreachable(why: String) -> Error {
    Error::Unavailable(format!("the anchors' archive cannot be used: {why}"))
}

/// What the archive lists, in order. A listing that leaves out the newest would turn the check off,
/// so the anchor that would come next in this epoch is asked for by name.
fn listed(archive: &dyn AnchorArchive, epoch: u64) -> Result<Vec<Place>, Error> {
    let list = || {
        let names = archive.list().map_err(unreachable)?;
        let places = BTreeSet::from_iter(names.iter().filter_map(|name| Place::of(name)));
        Ok::<_, Error>(Vec::from_iter(places))
    };
    let places = list()?;
    let last = places.iter().rfind(|place| place.epoch == epoch).map_or(0, |place| place.number);
    let next = Place { epoch, number: last.saturating_add(1) };
    let found = archive.get(&next.name()).ok();
    if found.is_none_or(|text| serde_json::from_slice::<Envelope>(&text).is_err()) {
        return Ok(places);
    }
    // Another gate may just have sent it.
    let places = list()?;
    places.contains(&next).then_some(places).ok_or_else(|| unlisted(next))
}

fn unlisted(place: Place) -> Error {
    unreachable(format!("its list leaves out `{}`", place.name()))
}

/// Each anchor names the one before it, so the newest answers for them all.
fn check(state: &mut GateState, archive: &dyn AnchorArchive, newest: Place) -> Result<(), Error> {
    let name = newest.name();
    let envelope = serde_json::from_slice(&archive.get(&name).map_err(unreachable)?).ok();
    let opened = envelope.and_then(|envelope| Anchor::open(&envelope).ok());
    let (kept, signer) = (opened.filter(|(kept, _)| kept.number == newest.number))
        .ok_or_else(|| unreachable(format!("`{name}` is not the anchor that its name says")))?;
    state.transact(|transaction| {
        if kept.gate != transaction.gate_id
            || transaction.policy.once_held(signer, Role::Gate).is_none()
        {
            return Err(unreachable(format!("`{name}` is not an anchor of this gate's state")));
        }
        let (store, epoch) = (transaction.store, transaction.store.gate()?.epoch);
        let held = store.anchor_digest(kept.number)? == Some(kept.digest());
        if newest.epoch < epoch || (newest.epoch == epoch && held) {
            return Ok(Ok(()));
        }
        // Stored, so that `gate restore` starts over even if the witness was put back as well.
        let why = format!("it lacks anchor {}, which its archive has", kept.number);
        store.shut(Some(&why)).map(|()| Err(Error::Copied(why)))
    })?
}

impl Archiver {
    /// Fails unless the state has every anchor that the archive has.
    pub fn start(
        state: &mut GateState,
        archive: Box<dyn AnchorArchive>,
        metrics: Arc<Metrics>,
    ) -> Result<Self, Error> {
        let places = listed(&*archive, state.store.gate()?.epoch)?;
        let mut sent = Place { epoch: 0, number: 0 };
        if let Some(&newest) = places.last() {
            check(state, &*archive, newest)?;
            // From the first gap, if there is one.
            let own = places.iter().filter(|place| place.epoch == newest.epoch).zip(1..);
            let number = own.take_while(|(place, due)| place.number == *due).count() as u64;
            sent = Place { number, ..newest };
        }
        let mut outbox = Outbox {
            archive,
            store: Store::open(&state.options.address)?,
            sent,
            proven: false,
            metrics,
        };
        let (stop, stopped) = channel();
        let send = move || {
            let mut told = None;
            loop {
                let pause = if told.is_some() { RETRY_AFTER } else { SEND_EVERY };
                if stopped.recv_timeout(pause) == Err(RecvTimeoutError::Disconnected) {
                    while outbox.send()? {}
                    return Ok(());
                }
                let fault = outbox.send().err().map(|fault| fault.to_string());
                if fault != told {
                    log(format_args!(
                        "{}",
                        fault.as_deref().unwrap_or("anchors are being sent again")
                    ));
                    told = fault;
                }
            }
        };
        let thread = std::thread::Builder::new().spawn(send).map_err(|_| Error::Busy("threads"))?;
        Ok(Self { stop, thread })
    }

    /// Sends what is left.
    pub fn finish(self) -> Result<(), Error> {
        drop(self.stop);
        self.thread.join().unwrap_or(Err(Error::Stopped))
    }
}

impl Outbox {
    /// Sends some of the anchors that wait, and says whether more do.
    fn send(&mut self) -> Result<bool, Error> {
        let gate = self.store.gate()?;
        if gate.epoch > self.sent.epoch {
            self.sent = Place { epoch: gate.epoch, number: 0 };
        }
        // What a state that was put back has signed must not hide what was lost.
        if gate.shut.is_some() || gate.epoch < self.sent.epoch {
            return Ok(false);
        }
        let (all, unsent) = (self.store.anchor_count()?, &self.metrics.unsent_anchors);
        unsent.set(all.saturating_sub(self.sent.number) as i64);
        for (number, text) in self.store.anchors_after(self.sent.number, AT_ONCE)? {
            let place = Place { number, ..self.sent };
            self.archive.put(&place.name(), (text + "\n").as_bytes()).map_err(unreachable)?;
            if !self.proven && !self.archive.list().map_err(unreachable)?.contains(&place.name()) {
                return Err(unlisted(place));
            }
            (self.sent, self.proven) = (place, true);
            unsent.set(all.saturating_sub(number) as i64);
        }
        Ok(self.sent.number < all)
    }
}
