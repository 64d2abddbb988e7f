//! Sends cases to a verifier and writes the eval set.
//!
//! An [`Adapter`] is given a case's id and input and nothing else, so no label can reach it. Each
//! reply goes into a [`Journal`] as it arrives. Whatever is not a clear answer is an error, which
//! the scan counts against the verifier.

mod adapter;
mod cases;
mod error;
pub mod http;
mod journal;
mod marking;
mod pace;
mod results;
mod run;

pub use adapter::{Adapter, Limits, Settings, Task};
pub use cases::CaseFile;
pub use error::RunError;
pub use journal::Journal;
pub use results::Stamp;
pub use run::{Party, Progress, Run, Summary};
