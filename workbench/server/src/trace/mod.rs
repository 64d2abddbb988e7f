//! The trace: a hash chain for each actor, anchored to signed Merkle roots.
//!
//! An [`Entry`] holds no argument, and is kept for ever. It names its [`Payload`] by digest,
//! so a payload can be removed at the end of its retention and every chain still verifies.

mod anchor;
mod entry;
mod tail;
mod verify;
mod write;

pub use anchor::{Anchor, Signers};
pub(crate) use anchor::{MAX_SPAN, Span, Tree};
pub use entry::{Decided, Entry, Escalation, Event, Payload, Shadowed};
pub(crate) use entry::{STRATA, receipt_id, ticket_for, ticket_of};
use laas_evidence::{Digest, Envelope};
pub(crate) use tail::Tail;
pub use verify::Verified;

use crate::store::Store;
use crate::{Error, StateAddress};

/// A gate's trace as it stood when it was opened. The gate may go on writing meanwhile.
pub struct Trace {
    pub(crate) store: Store,
}

impl Trace {
    /// Opens the trace of a state.
    pub fn open(address: &StateAddress) -> Result<Self, Error> {
        Ok(Self { store: Store::open_frozen(address)? })
    }

    /// Every anchor, oldest first, to be kept where the gate cannot change it.
    pub fn anchors(&self) -> Result<Vec<Envelope>, Error> {
        self.store.anchors()
    }

    /// Hands on each decision, oldest first, with its receipt's id and its entry's text.
    pub fn decisions<E: From<Error>>(
        &self,
        mut each: impl FnMut(String, &Entry, &Decided, &str) -> Result<(), E>,
    ) -> Result<(), E> {
        self.store.each_decision(|text| {
            let entry: Entry = serde_json::from_str(&text).map_err(Error::from)?;
            let Event::Decision(decided) = &entry.event else { return Ok(()) };
            each(receipt_id(entry.sequence, Digest::of(&text)), &entry, decided, &text)
        })
    }
}
