//! Watches every host of an address. An old primary that comes back takes writes too, and lacks
//! all that was spent since.

use std::cell::Cell;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, SyncSender, channel, sync_channel};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::session::Session;
use crate::store::address::DatabaseAddress;
use crate::{Error, lock};

/// A host is asked this often even with no transaction, and a commit waits this long for it.
const ASK_EVERY: Duration = Duration::from_millis(250);
/// A host that has not answered for this long is out of reach.
const BELIEVE_FOR: Duration = Duration::from_secs(2);

/// What a host last said.
#[derive(Default)]
struct Sighting {
    /// When it was asked, unless it gave no answer in time.
    asked: Option<Instant>,
    /// Which server it is, if it takes writes, and when it said so.
    writer: Option<(String, Instant)>,
}

#[derive(Default)]
struct Host {
    sighting: Mutex<Sighting>,
    answered: Condvar,
}

/// One thread asks each host while a transaction runs, so that one that hangs holds up little.
pub(super) struct Rivals {
    hosts: Vec<(Arc<Host>, SyncSender<()>)>,
    began: Cell<Instant>,
}

impl Host {
    fn follow(&self, address: &DatabaseAddress, wanted: &Receiver<()>, untried: Sender<()>) {
        let (mut session, mut untried) = (None, Some(untried));
        loop {
            let (at, open) = (Instant::now(), session.map_or_else(|| Session::open(address), Ok));
            let said = open.and_then(|open| Ok((open.takes_writes()?, open))).ok();
            let writer = said.as_ref().filter(|(writes, _)| *writes);
            let writer = writer.map(|(_, open)| (open.started.clone(), Instant::now()));
            *lock(&self.sighting) = Sighting { asked: said.as_ref().map(|_| at), writer };
            self.answered.notify_all();
            session = said.map(|(_, open)| open);
            drop(untried.take());
            // One that is out of reach is not dialled for every transaction.
            if session.is_none() {
                std::thread::sleep(ASK_EVERY);
            }
            let pause = if session.is_some() { ASK_EVERY } else { Duration::ZERO };
            if wanted.recv_timeout(pause) == Err(RecvTimeoutError::Disconnected) {
                return;
            }
        }
    }
}

impl Rivals {
    /// Returns once each host has been tried.
    pub fn watch(address: &DatabaseAddress) -> Result<Self, Error> {
        let (mut hosts, (untried, all_tried)) = (Vec::new(), channel::<()>());
        for config in &address.hosts {
            let address = DatabaseAddress { config: config.clone(), ..address.clone() };
            let (host, (ask, wanted)) = (Arc::<Host>::default(), sync_channel(1));
            let (own, untried) = (Arc::clone(&host), untried.clone());
            let follow = move || own.follow(&address, &wanted, untried);
            std::thread::Builder::new().spawn(follow).map_err(|_| Error::Busy("threads"))?;
            hosts.push((host, ask));
        }
        drop(untried);
        all_tried.recv_timeout(BELIEVE_FOR).unwrap_or_default();
        Ok(Self { hosts, began: Instant::now().into() })
    }

    /// Has each host asked afresh, as a transaction begins.
    pub fn ask(&self) {
        self.began.set(Instant::now());
        self.hosts.iter().for_each(|(_, ask)| ask.try_send(()).unwrap_or_default());
    }

    /// Fails if any server but this session's takes writes.
    pub fn check(&self, own: &Session) -> Result<(), Error> {
        let is_old = |seen: &mut Sighting| seen.asked.is_some_and(|at| at < self.began.get());
        let is_rival = |(started, at): &(String, Instant)| {
            *started != own.started && at.elapsed() < BELIEVE_FOR
        };
        for (host, _) in &self.hosts {
            let waited = host.answered.wait_timeout_while(lock(&host.sighting), ASK_EVERY, is_old);
            let (mut seen, wait) = waited.unwrap_or_else(PoisonError::into_inner);
            seen.asked.take_if(|_| wait.timed_out());
            if seen.writer.as_ref().is_some_and(is_rival) {
                return Err(Error::TwoPrimaries);
            }
        }
        Ok(())
    }
}
