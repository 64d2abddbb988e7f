//! The content-addressed store and its append-only log.
//!
//! A [`Snapshot`] is a registry whose every byte has been checked against keys given from outside
//! it. A [`Publisher`] holds the lock and appends one signed [`Event`] at a time, atomically.
//! `docs/registry.md` describes the files.

mod error;
mod event;
mod export;
mod files;
mod ledger;
mod log;
mod migrate;
mod publish;
mod qualification;
mod snapshot;
mod statement;

pub use error::RegistryError;
pub use event::{Attempt, Ending, Event, Grant, Look, SectionRecord};
pub use export::Export;
pub use laas_counts::Scope;
pub use ledger::{Entry, KeyState, Ledger};
pub use log::{Checkpoint, Proof};
pub use publish::Publisher;
pub use qualification::{Current, Judged, Qualification, Standing};
pub use snapshot::Snapshot;
pub use statement::EventFile;
