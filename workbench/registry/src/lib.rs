//! The content-addressed store and its append-only log.
//!
//! A [`Snapshot`] is a registry whose every byte has been checked against keys given from outside
//! it. A [`Publisher`] holds the lock and appends one signed [`Event`] at a time, atomically.
//! `docs/registry.md` describes the files.
//!
//! The [`Ledger`] is what the events add up to. It has a [`Qualification`] for each verifier
//! version, actor and claim class, whose [`Grant`]s are what a gate may rely on.
//!
//! ```
//! use laas_registry::Snapshot;
//!
//! # let workspace = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
//! let trusted = std::fs::read_to_string(workspace.join("trust.pub"))?.parse()?;
//! let snapshot = Snapshot::load(&workspace.join("registry"), &trusted)?;
//! let put_forward = snapshot.ledger().qualifications().map(|known| known.verifier.pin());
//! assert!(put_forward.eq(["echo-judge@0.9.0", "fraud-judge@1.2.0"]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod actors;
mod audit_result;
mod audits;
mod bars;
mod ending;
mod entry;
mod error;
mod event;
mod export;
mod files;
mod ledger;
mod log;
mod migrate;
mod publish;
mod qualification;
mod review;
mod snapshot;
mod statement;

pub use audit_result::{AuditResult, AuditShows, AuditSubject};
pub use audits::{AuditBar, Claimed, may_be_one};
pub use entry::Entry;
pub use error::RegistryError;
pub use event::{
    Attempt, Chance, Ending, Event, Grant, Labels, PartRecord, SearchRecord, SectionRecord, Slips,
};
pub use export::Export;
pub use laas_counts::Scope;
pub use ledger::{KeyState, Ledger};
pub use log::{Checkpoint, Proof};
pub use publish::Publisher;
pub use qualification::{Current, Judged, Qualification, Standing};
pub use review::{
    Act, Challenge, Finding, Note, Remark, Review, Severity, SignOff, SignedNote, Step,
};
pub use snapshot::Snapshot;
pub use statement::EventFile;
