//! The live gate with durable state, as a library and as its own process.
//!
//! A [`Keeper`] owns one SQLite file. It gathers what [`laas_gate::decide`] reads, and writes the
//! decision and all that follows from it in one transaction. [`Server`] puts a keeper behind HTTP,
//! and [`trace`] and [`attest`] check what it wrote.

pub mod api;
pub mod attest;
mod consult;
mod credentials;
mod deciding;
mod effects;
mod error;
mod http;
mod keeper;
mod records;
mod reviews;
mod routes;
mod store;
pub mod trace;
mod watch;
mod windows;

pub use consult::{Asked, NoVerifiers, Verifiers};
pub use credentials::{Caller, CallerRole, Credential};
pub use error::Error;
pub use http::{Clock, Server, openapi};
pub use keeper::{Keeper, Session};
pub use watch::Origin;
