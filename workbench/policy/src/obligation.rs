//! The twelve obligations, by name.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

/// One of the standard's rules. A new one is meant to break callers' exhaustive matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, VariantArray)]
pub enum Obligation {
    /// The assigned tier covers the effect surface.
    Tier,
    /// The bundle is signed and the gate is out of process.
    Enforcement,
    /// A person approves CT4.
    HumanApproval,
    /// The actor does not understate its tier.
    SelfReport,
    /// The assigned tier covers the cumulative window.
    Aggregation,
    /// A verifier passes the action before it commits.
    Verification,
    /// The verifier is independent of the actor.
    Independence,
    /// The verifier is qualified.
    Qualification,
    /// Untrusted input raises the tier.
    UntrustedInput,
    /// The escape rate is bounded within tolerance.
    Residual,
    /// A vendor is attributed and limited.
    Vendor,
    /// The trace is append-only.
    Trace,
}

impl Obligation {
    /// Every obligation.
    pub const ALL: [Self; 12] = *Self::VARIANTS.as_array().unwrap();

    /// Its bit in a set of obligations.
    pub fn bit(self) -> u16 {
        1 << self as u16
    }

    /// The standard's id.
    pub fn id(self) -> &'static str {
        match self {
            Self::Tier => "LAAS-OBL-TIER-001",
            Self::Enforcement => "LAAS-OBL-ENF-001",
            Self::HumanApproval => "LAAS-OBL-HUM-001",
            Self::SelfReport => "LAAS-OBL-SELF-001",
            Self::Aggregation => "LAAS-OBL-AGG-001",
            Self::Verification => "LAAS-OBL-IRR-001",
            Self::Independence => "LAAS-OBL-IND-001",
            Self::Qualification => "LAAS-OBL-VQ-001",
            Self::UntrustedInput => "LAAS-OBL-INP-001",
            Self::Residual => "LAAS-OBL-RES-001",
            Self::Vendor => "LAAS-OBL-VEN-001",
            Self::Trace => "LAAS-OBL-TRC-001",
        }
    }
}

/// What a violation does to a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The record is not compliant.
    Error,
    /// Reported only.
    Warning,
}

/// Where an obligation is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Not yet in force: it only warns.
    #[serde(alias = "proposed")]
    Propose,
    /// Enforced.
    Active,
    /// Still enforced.
    Deprecated,
    /// Switched off.
    Retired,
}
