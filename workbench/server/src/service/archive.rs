//! The thread by which anchors leave the machine.

use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use laas_evidence::Envelope;

use super::Metrics;
use crate::archive::{AnchorArchive, Place, listed, unlisted, unreachable};
use crate::store::Store;
use crate::{Error, GateState, log};

const SEND_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// The archive is listed this often, or less if that would take more than one part in
/// `LISTING_SHARE` of the time.
const LIST_EVERY: Duration = Duration::from_secs(1);
const LISTING_SHARE: u32 = 5;
const AT_ONCE: i64 = 100;

/// The thread that sends anchors.
pub(super) struct Archiver {
    stop: Sender<()>,
    thread: JoinHandle<Result<(), Error>>,
}

struct Outbox {
    archive: Arc<dyn AnchorArchive>,
    store: Store,
    /// The archive has every anchor of this epoch up to this number.
    sent: Place,
    /// Whether it has been seen to list and give back an anchor that was put.
    proven: bool,
    next_listing: Instant,
    metrics: Arc<Metrics>,
}

impl Archiver {
    /// From here the state is held against the archive too.
    pub fn start(
        state: &mut GateState,
        archive: Box<dyn AnchorArchive>,
        metrics: Arc<Metrics>,
    ) -> Result<Self, Error> {
        let archive = Arc::<dyn AnchorArchive>::from(archive);
        state.hold_against(Arc::clone(&archive))?;
        let places = listed(&*archive, state.store.gate()?.epoch)?;
        let mut sent = Place { epoch: 0, number: 0 };
        if let Some(&newest) = places.last() {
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
            next_listing: Instant::now(),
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
    /// Another state may have gone on from this one, after a failover or a restore that it missed.
    fn look_ahead(&mut self) -> Result<(), Error> {
        let began = Instant::now();
        let names = self.archive.list().map_err(unreachable)?;
        self.next_listing = began + LIST_EVERY.max(began.elapsed() * LISTING_SHARE);
        let own = Place { epoch: self.store.gate()?.epoch, number: self.store.anchor_count()? };
        let newest = names.iter().filter_map(|name| Place::of(name)).max();
        newest.filter(|newest| *newest > own).map_or(Ok(()), |newest| Err(self.shut(newest)))
    }

    fn shut(&self, lacking: Place) -> Error {
        self.store.shut(Some(&lacking.lack())).err().unwrap_or(Error::Copied(lacking.lack()))
    }

    fn kept(&self, place: Place) -> Option<Envelope> {
        serde_json::from_slice(&self.archive.get(&place.name()).ok()?).ok()
    }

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
            let own = serde_json::from_str::<Envelope>(&text)?;
            match self.kept(place) {
                Some(kept) if kept == own => {}
                // Two states have gone on from one, and nobody can tell what the other has spent.
                Some(_) => return Err(self.shut(place)),
                None => self
                    .archive
                    .put(&place.name(), (text + "\n").as_bytes())
                    .map_err(unreachable)?,
            }
            if !self.proven && !self.archive.list().map_err(unreachable)?.contains(&place.name()) {
                return Err(unlisted(place));
            }
            if !self.proven && self.kept(place) != Some(own) {
                return Err(unreachable(format!("it does not give back `{}`", place.name())));
            }
            (self.sent, self.proven) = (place, true);
            unsent.set(all.saturating_sub(number) as i64);
        }
        if Instant::now() >= self.next_listing {
            self.look_ahead()?;
        }
        Ok(self.sent.number < all)
    }
}
