//! The end of the trace, as one transaction sees it.

use std::collections::HashMap;

use jiff::Timestamp;
use laas_evidence::Digest;

use crate::Error;
use crate::store::Store;
use crate::witness::TracePosition;

/// The end of the trace. What changes with every entry is written once for a whole transaction.
pub(crate) struct Tail {
    pub sequence: u64,
    pub(super) hash: Option<Digest>,
    /// The time of the last entry that was committed.
    pub at: Timestamp,
    /// The last entry that an anchor covers, and that anchor's digest.
    pub anchored: Option<(u64, Digest)>,
    pub(super) heads: HashMap<String, Digest>,
    pub(super) strata: HashMap<usize, u64>,
}

impl Tail {
    pub fn read(store: &Store) -> Result<Self, Error> {
        let last = store.last_leaf()?;
        Ok(Self {
            sequence: last.as_ref().map_or(0, |leaf| leaf.sequence),
            hash: last.as_ref().map(|leaf| leaf.hash),
            at: last.map(|leaf| leaf.at).unwrap_or_default(),
            anchored: store.anchored()?,
            heads: HashMap::new(),
            strata: HashMap::new(),
        })
    }

    pub fn mark(&self) -> TracePosition {
        TracePosition(self.sequence, self.hash)
    }

    pub fn write(&self, store: &Store) -> Result<(), Error> {
        self.heads.iter().try_for_each(|(chain, hash)| store.set_head(chain, *hash))?;
        self.strata.iter().try_for_each(|(stratum, count)| store.set_decisions_in(*stratum, *count))
    }
}
