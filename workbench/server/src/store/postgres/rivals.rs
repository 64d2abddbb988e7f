//! Watches every host of an address. An old primary that comes back takes writes too, and lacks
//! all that was spent since.

use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::session::Session;
use crate::store::address::DatabaseAddress;
use crate::{Error, lock};

const ASK_EVERY: Duration = Duration::from_millis(250);
/// A host that has not answered for this long is out of reach.
const BELIEVE_FOR: Duration = Duration::from_secs(2);

/// Which server a host was when it was last seen to take writes, and when that was.
type Sighting = Mutex<Option<(String, Instant)>>;

/// One thread asks each host, so that one that hangs holds up no decision.
pub(super) struct Rivals(Vec<Arc<Sighting>>);

impl Rivals {
    /// Returns once each host has been tried.
    pub fn watch(address: &DatabaseAddress) -> Result<Self, Error> {
        let (mut sightings, (untried, all_tried)) = (Vec::new(), channel::<()>());
        for config in &address.hosts {
            let host = DatabaseAddress { config: config.clone(), ..address.clone() };
            let sighting = Arc::<Sighting>::default();
            let (own, mut untried, mut session) =
                (Arc::downgrade(&sighting), Some(untried.clone()), None);
            let ask = move || {
                while let Some(sighting) = own.upgrade() {
                    let open = session.take().map_or_else(|| Session::open(&host), Ok);
                    let asked = open.and_then(|open| Ok((open.takes_writes()?, open))).ok();
                    let writer = asked.as_ref().filter(|(writes, _)| *writes);
                    *lock(&sighting) =
                        writer.map(|(_, open)| (open.started.clone(), Instant::now()));
                    session = asked.map(|(_, open)| open);
                    drop((sighting, untried.take()));
                    std::thread::sleep(ASK_EVERY);
                }
            };
            std::thread::Builder::new().spawn(ask).map_err(|_| Error::Busy("threads"))?;
            sightings.push(sighting);
        }
        drop(untried);
        all_tried.recv_timeout(BELIEVE_FOR).unwrap_or_default();
        Ok(Self(sightings))
    }

    /// Fails if any server but this session's takes writes.
    pub fn check(&self, own: &Session) -> Result<(), Error> {
        let is_rival = |(started, at): &(String, Instant)| {
            *started != own.started && at.elapsed() < BELIEVE_FOR
        };
        match self.0.iter().any(|sighting| lock(sighting).as_ref().is_some_and(is_rival)) {
            true => Err(Error::TwoPrimaries),
            false => Ok(()),
        }
    }
}
