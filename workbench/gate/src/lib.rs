//! Decides on an action from a verified registry snapshot. Small enough to embed in a service.
//!
//! [`decide`] derives everything from a proposed call, and is pure. [`Gate`] checks decision
//! records that something else has made.
//!
//! ```
//! use laas_gate::live::{Circumstances, Knowledge, Outcome, Policy, Request, Situation, State, Task};
//! use laas_gate::{Snapshot, Timestamp, decide};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let fixture = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../server/tests/fixture");
//! # let (registry, trust_file) = (fixture.join("registry"), fixture.join("trust.pub"));
//! // The trusted keys come from the service's own configuration, never from the registry.
//! let trusted = std::fs::read_to_string(trust_file)?.parse()?;
//! let policy = Policy::new(&Snapshot::load(&registry, &trusted)?)?;
//!
//! let request = Request {
//!     actor: "payments-agent".parse()?,
//!     tool: "ledger.read".parse()?,
//!     arguments: serde_json::json!({"account": "operating/main"}),
//!     // The host vouches that the actor can touch neither this process nor its trace.
//!     circumstances: Circumstances { protected: true, ..Circumstances::default() },
//! };
//! let now = Timestamp::now();
//! let task = Task::open("task-1".into(), &request.actor, &request.tool, &policy, now);
//! let (knowledge, situation) = (Knowledge::default(), Situation::fresh(task));
//! let state = State { policy: &policy, knowledge: &knowledge, situation: &situation };
//! assert_eq!(decide(&request, state, now).outcome, Outcome::Allow);
//!
//! let unknown = Request { tool: "shell".parse()?, ..request };
//! assert!(decide(&unknown, state, now).has("OUT_OF_SCOPE"));
//! # Ok(())
//! # }
//! ```

mod decision;
mod emit;
pub mod live;
mod verified;

pub use decision::{Decision, RecordViolation};
pub use emit::Declared;
pub use jiff::Timestamp;
pub use laas_policy::Bundle;
use laas_policy::{Malformed, Record, evaluate};
pub use laas_registry::Snapshot;
pub use live::decide;
use verified::Registry;

/// A record is about a kilobyte. Parsing a far larger one could exhaust the memory.
pub const MAX_RECORD_BYTES: usize = 16 << 20;

/// Why a gate could not start, or could not make a record.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum GateError {
    /// The registry has no policy that a sound key signed.
    #[error("the registry has no signed bundle")]
    #[diagnostic(help("a validator pins one with `laas registry pin`"))]
    NoBundle,
    /// The registry has no rules that a sound key signed.
    #[error("the registry has no signed rules for a live gate")]
    #[diagnostic(help("a validator pins them with `laas gate pin gate.toml`"))]
    NoRules,
    /// Rules or a case that make no sense.
    #[error("{0}")]
    #[diagnostic(help("docs/gate-rules.md and docs/cases.md list the keys"))]
    Rules(String),
    /// The registry could not be read again.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Registry(#[from] laas_registry::RegistryError),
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
    /// A gate that takes a record's claims as they stand. It lints records, and never
    /// allows one.
    pub fn trusting_claims(bundle: Bundle) -> Self {
        Self { retired: bundle.retired(), bundle, registry: None }
    }

    /// A gate that applies the registry's signed bundle, and believes no claim about a verifier.
    pub fn with_registry(snapshot: Snapshot) -> Result<Self, GateError> {
        let bundle = snapshot.bundle().ok_or(GateError::NoBundle)?.clone();
        Ok(Self {
            registry: Some(Registry::new(snapshot.ledger(), &bundle)),
            ..Self::trusting_claims(bundle)
        })
    }

    /// The policy that it applies.
    pub fn bundle(&self) -> &Bundle {
        &self.bundle
    }

    /// Decides on the JSON of one decision record. A malformed one is never compliant.
    pub fn check(&self, record: &str, now: Timestamp) -> Decision<'_> {
        if record.len() > MAX_RECORD_BYTES {
            return self.malformed(&format_args!(
                "the record is larger than {} MiB",
                MAX_RECORD_BYTES >> 20
            ));
        }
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
