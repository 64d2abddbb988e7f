//! The live gate with durable state, as a library and as its own process.
//!
//! [`GateService`] is the gate. It checks each caller's role, calls verifiers, gathers what
//! [`laas_gate::decide`] reads, and writes the decision and all that follows from it in one
//! transaction of a [`GateState`]. [`Server`] only translates HTTP to its methods. [`trace`] and
//! [`attest`] check what it wrote.
//!
//! ```
//! use std::sync::Arc;
//!
//! use laas_server::{Caller, CallerRole, GateService, GateState, NoVerifiers, Origin, StateOptions};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let fixture = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixture");
//! # let (registry, trust_file) = (fixture.join("registry"), fixture.join("trust.pub"));
//! # let scratch = tempfile::tempdir()?;
//! # let (address, witnesses) = (scratch.path().join("state").into(), scratch.path().join("witnesses"));
//! let trusted = std::fs::read_to_string(&trust_file)?.parse()?;
//! let origin = Origin { registry, trusted, trust_file: Some(trust_file) };
//! let (clock, other_witnesses) = (laas_server::system_clock(), Vec::new());
//! let options = StateOptions { address, origin, witnesses, other_witnesses, protected: true, clock };
//! let state = GateState::create(options)?;
//! let gate = GateService::start(state, Arc::new(NoVerifiers), None)?;
//!
//! let proposal = laas_server::api::read(br#"{"actor": "payments-agent", "tool": "ledger.read"}"#)?;
//! let answer = laas_server::wait(gate.decide(&Caller::local(CallerRole::Proxy)?, proposal))?;
//! assert!(answer.dispatch);
//! # Ok(())
//! # }
//! ```

pub mod api;
mod archive;
pub mod attest;
mod caller;
mod clock;
mod continuity;
mod credentials;
mod deciding;
mod distrust;
mod effects;
mod error;
mod foresight;
mod http;
mod inputs;
mod newest_registry;
mod proposal;
mod records;
mod recovery;
mod reviews;
mod runs;
mod salvage;
mod service;
mod shadow;
mod state;
mod store;
mod tls;
mod tokenizer;
pub mod trace;
mod verdicts;
mod verifiers;
mod watch;
mod windows;
mod witness;

pub use archive::AnchorArchive;
pub use caller::{Caller, CallerRole, Credential};
pub use clock::{Clock, Reading, system_clock};
pub use error::Error;
pub use http::{Server, openapi};
pub use inputs::KeptInput;
pub use recovery::{ClockSet, Restored};
pub use service::{Anchoring, FindKey, GateService, Operation, wait};
pub use state::{GateState, StateOptions, Transaction};
pub use store::{DatabaseAddress, StateAddress};
pub use tls::Transport;
pub use verifiers::{Asked, NoVerifiers, Shown, Verifiers};
pub use watch::Origin;

/// A line for the operator. A full disk or a closed pipe must not stop the gate from blocking.
fn log(message: std::fmt::Arguments) {
    use std::io::Write;
    drop(writeln!(std::io::stderr(), "{:.0} {message}", jiff::Timestamp::now()));
}

/// What these locks guard is whole after every step, so a panic elsewhere spoils nothing.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
