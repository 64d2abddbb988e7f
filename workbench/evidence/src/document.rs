//! Evidence that is named by its content.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use crate::{Digest, canonical_json};

/// What a piece of evidence is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum EvidenceKind {
    /// An escape-rate bound for one tier.
    Backtest,
    /// A bound on the correlation of errors.
    Independence,
    /// The results on known-bad cases and controls.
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

impl EvidenceKind {
    const ALL: [Self; 9] = [
        Self::Backtest,
        Self::Independence,
        Self::NegativeSuite,
        Self::Dossier,
        Self::Tuning,
        Self::Audit,
        Self::Search,
        Self::Bundle,
        Self::Rules,
    ];

    fn prefix(self) -> &'static str {
        match self {
            Self::Backtest => "ev_backtest_",
            Self::Independence => "ev_independence_",
            Self::NegativeSuite => "ev_negative_",
            Self::Dossier => "ev_dossier_",
            Self::Tuning => "ev_tuning_",
            Self::Audit => "ev_audit_",
            Self::Search => "ev_search_",
            Self::Bundle => "ev_bundle_",
            Self::Rules => "ev_rules_",
        }
    }
}

/// A kind, and the SHA-256 of the evidence's canonical JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
        let read = |kind: EvidenceKind| {
            Some(Self { kind, digest: Digest::from_hex(text.strip_prefix(kind.prefix())?).ok()? })
        };
        EvidenceKind::ALL.into_iter().find_map(read).ok_or(NotAnEvidenceId)
    }
}

impl fmt::Display for EvidenceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.kind.prefix(), self.digest.hex())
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
