//! An event in its place in the log.

use jiff::Timestamp;
use laas_evidence::PublicKey;
use serde::Serialize;

use crate::Event;

/// An event, with who recorded it, when and why.
#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    /// Its place in the log, from 1.
    pub sequence: u64,
    /// When it was recorded, by the signer's clock.
    pub recorded_at: Timestamp,
    /// The key that signed it.
    pub signer: PublicKey,
    /// The signer's reason.
    pub reason: Option<String>,
    /// What happened.
    pub event: Event,
    /// Whether it was stored in version 1 of the format.
    #[serde(skip)]
    pub(crate) first_format: bool,
}

impl Entry {
    /// Whether it was stored in version 1 of the format.
    pub fn is_first_format(&self) -> bool {
        self.first_format
    }
}
