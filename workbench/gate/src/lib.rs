//! Decides on an action from a verified registry snapshot. Small enough to embed in a service.
//!
//! ```no_run
//! use laas_gate::{Gate, Snapshot, Timestamp};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! // The trusted keys come from the service's own configuration, never from the registry.
//! let trusted = std::fs::read_to_string("/etc/gate/trust.pub")?.parse()?;
//! let gate = Gate::with_registry(Snapshot::load("registry".as_ref(), &trusted)?)?;
//!
//! let record = std::fs::read_to_string("record.json")?;
//! let decision = gate.check(&record, Timestamp::now());
//! if !decision.allowed {
//!     eprintln!("blocked: {:?}", decision.violations);
//! }
//! # Ok(())
//! # }
//! ```

mod decision;
mod emit;
mod verified;

pub use decision::{Decision, Finding};
pub use emit::Declared;
pub use jiff::Timestamp;
pub use laas_policy::Bundle;
use laas_policy::{Malformed, Record, evaluate};
pub use laas_registry::Snapshot;
use verified::Registry;

/// Why a gate could not start, or could not make a record.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum GateError {
    /// The registry has no policy that a sound key signed.
    #[error("the registry has no signed bundle")]
    #[diagnostic(help("a validator pins one with `laas registry pin`"))]
    NoBundle,
    /// An action description does not make a well-formed record.
    #[error("the action does not make a well-formed record: {0}")]
    Action(#[from] Malformed),
    /// An action description has a field that means nothing.
    #[error("an action has no field `{0}`")]
    #[diagnostic(help("docs/gate.md lists the fields"))]
    UnknownField(String),
}

/// A policy, and optionally a registry to check claims against.
pub struct Gate {
    bundle: Bundle,
    retired: Vec<&'static str>,
    registry: Option<Registry>,
}

impl Gate {
    /// A gate that takes a record's claims as they stand. Use it to lint records, not to guard
    /// actions.
    pub fn trusting_claims(bundle: Bundle) -> Self {
        Self { retired: bundle.retired(), bundle, registry: None }
    }

    /// A gate that applies the registry's signed bundle, and believes no claim about a verifier.
    pub fn with_registry(snapshot: Snapshot) -> Result<Self, GateError> {
        let bundle = snapshot.bundle().ok_or(GateError::NoBundle)?.clone();
        Ok(Self {
            registry: Some(Registry::new(snapshot, &bundle)),
            ..Self::trusting_claims(bundle)
        })
    }

    /// The policy that it applies.
    pub fn bundle(&self) -> &Bundle {
        &self.bundle
    }

    /// Decides on the JSON of one decision record. A malformed one is never compliant.
    pub fn check(&self, record: &str, now: Timestamp) -> Decision<'_> {
        match Record::parse(record) {
            Ok(record) => self.check_record(record, now),
            Err(fault) => self.malformed(&fault),
        }
    }

    /// Decides on a record that has been parsed.
    pub fn check_record<'a>(&'a self, record: Record<'_>, now: Timestamp) -> Decision<'a> {
        let (action_id, blocked) = (record.action_id.to_string(), record.blocked);
        let assessment = match &self.registry {
            Some(registry) => registry.assess(&self.bundle, record, now),
            None => evaluate(&self.bundle, &record),
        };
        Decision::of(self, action_id, blocked, &assessment)
    }

    /// The decision on something that is not a record.
    pub fn malformed(&self, reason: &dyn std::fmt::Display) -> Decision<'_> {
        Decision::malformed(self, reason.to_string())
    }
}
