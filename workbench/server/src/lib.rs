//! The live gate with durable state, as a library and as its own process.
//!
//! [`GateService`] is the gate. It checks each caller's role, calls verifiers, gathers what
//! [`laas_gate::decide`] reads, and writes the decision and all that follows from it in one
//! transaction of a [`GateState`]. [`Server`] only translates HTTP to its methods. [`trace`] and
//! [`attest`] check what it wrote.

pub mod api;
pub mod attest;
mod clock;
mod credentials;
mod deciding;
mod effects;
mod error;
mod http;
mod proposal;
mod records;
mod recovery;
mod reviews;
mod service;
mod state;
mod store;
mod tokenizer;
pub mod trace;
mod verdicts;
mod watch;
mod windows;
mod witness;

pub use clock::{Clock, Reading, system_clock};
pub use credentials::{Caller, CallerRole, Credential};
pub use error::Error;
pub use http::{Server, openapi};
pub use recovery::{ClockSet, Restored};
pub use service::{Anchoring, Asked, GateService, NoVerifiers, Operation, Verifiers, wait};
pub use state::{GateState, StateOptions, Transaction};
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
