//! Anchors that have left the machine, and what they show of a state.

use std::collections::BTreeSet;

use laas_evidence::{Digest, Envelope, PublicKey};

use crate::Error;

/// A place, out of the gate's reach, that keeps anchors as named files. An error says why not.
pub trait AnchorArchive: Send + Sync {
    /// The names of all that it holds. One that is not an anchor's keeps a gate from starting.
    fn list(&self) -> Result<Vec<String>, String>;

    /// One of them.
    fn get(&self, name: &str) -> Result<Vec<u8>, String>;

    /// Keeps a file. Another gate may put the same content under the same name.
    fn put(&self, name: &str, content: &[u8]) -> Result<(), String>;
}

/// An anchor's place in the archive. A restore that starts over uses numbers again, in a new epoch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub epoch: u64,
    pub number: u64,
}

impl Place {
    pub fn name(self) -> String {
        format!("anchor-{:016}-{:010}.json", self.epoch, self.number)
    }

    /// Why a state that does not hold the archive's anchor of this place is shut.
    pub fn lack(self) -> String {
        format!("it lacks anchor {}, which its archive has", self.number)
    }

    pub fn of(name: &str) -> Option<Self> {
        let (epoch, number) =
            name.strip_prefix("anchor-")?.strip_suffix(".json")?.split_once('-')?;
        let place = Self { epoch: epoch.parse().ok()?, number: number.parse().ok()? };
        (place.name() == name).then_some(place)
    }
}

pub(crate) fn unreachable(why: String) -> Error {
    Error::Unavailable(format!("the anchors' archive cannot be used: {why}"))
}

/// What the archive lists, in order. A listing that leaves out the newest would turn the check off,
/// so the anchor that would come next in this epoch is asked for by name.
pub(crate) fn listed(archive: &dyn AnchorArchive, epoch: u64) -> Result<Vec<Place>, Error> {
    let list = || {
        let names = archive.list().map_err(unreachable)?;
        // Anything else may be, or may hold, an anchor that is newer.
        let place = |name: &String| {
            Place::of(name).ok_or_else(|| {
                let name = name.escape_debug();
                unreachable(format!(
                    "it lists `{name}`, and may hold only anchors as they were sent"
                ))
            })
        };
        names.iter().map(place).collect::<Result<BTreeSet<_>, _>>().map(Vec::from_iter)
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

pub(crate) fn unlisted(place: Place) -> Error {
    unreachable(format!("its list leaves out `{}`", place.name()))
}

/// The newest anchor in an archive. Each names the one before it, so it answers for them all.
pub(crate) struct Newest {
    pub place: Place,
    pub gate: String,
    pub digest: Digest,
    pub signer: PublicKey,
}
