//! Evidence that is named by its content.

use std::str::FromStr;

use serde::Serialize;
use strum::EnumString;

use crate::{Digest, canonical_json};

/// What a piece of evidence is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum EvidenceKind {
    /// An escape-rate bound for one tier.
    Backtest,
    /// A bound on the correlation of errors.
    Independence,
    /// The results on known-bad cases and controls.
    #[strum(serialize = "negative")]
    NegativeSuite,
    /// A qualification attempt as a whole.
    Dossier,
    /// A score threshold chosen on a set.
    Tuning,
    /// An audit's design, which is fixed before any label.
    Audit,
    /// A search for a scorecard, and its certificate.
    Search,
    /// A policy bundle.
    Bundle,
    /// A live gate's catalogue, sources and cases.
    Rules,
}

/// A kind, and the SHA-256 of the evidence's canonical JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
#[display("ev_{kind}_{}", digest.hex())]
pub struct EvidenceId {
    /// What the evidence is.
    pub kind: EvidenceKind,
    /// The digest of its bytes.
    pub digest: Digest,
}

/// Text that is not an evidence id.
#[derive(Debug, thiserror::Error)]
#[error("an evidence id is a prefix such as `ev_backtest_` and 64 lowercase hex digits")]
pub struct NotAnEvidenceId;

impl FromStr for EvidenceId {
    type Err = NotAnEvidenceId;

    fn from_str(text: &str) -> Result<Self, NotAnEvidenceId> {
        let parts = text.strip_prefix("ev_").and_then(|rest| rest.split_once('_'));
        let (kind, digits) = parts.ok_or(NotAnEvidenceId)?;
        let read = kind.parse().ok().zip(Digest::from_hex(digits).ok());
        read.map(|(kind, digest)| Self { kind, digest }).ok_or(NotAnEvidenceId)
    }
}

crate::stored_as_text!(EvidenceId, "^ev_[a-z]+_[0-9a-f]{64}$");

/// Evidence in the form in which it is stored, so that `sha256sum` on its file gives its id.
#[derive(Clone, Debug)]
pub struct Document {
    id: EvidenceId,
    bytes: Vec<u8>,
}

impl Document {
    /// Puts a value in canonical form.
    pub fn new(kind: EvidenceKind, content: &impl Serialize) -> Self {
        Self::from_bytes(kind, canonical_json(content))
    }

    /// Takes bytes as they were stored.
    pub fn from_bytes(kind: EvidenceKind, bytes: Vec<u8>) -> Self {
        Self { id: EvidenceId { kind, digest: Digest::of(&bytes) }, bytes }
    }

    /// The id that the content gives it.
    pub fn id(&self) -> EvidenceId {
        self.id
    }

    /// The stored bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}
