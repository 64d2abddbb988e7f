//! Turns counts into results. Nothing here does I/O or sees a row.
//!
//! Every result has a [`Verdict`], a [`Disposition`] that names the rule behind it, and notes that
//! say in plain words why, and what would change it.

pub mod backtest;
pub mod compare;
mod error;
pub mod independence;
mod measure;
pub mod monitor;
pub mod negative;
pub mod plan;
pub mod qualify;
pub mod text;
pub mod tune;
mod verdict;

pub use error::EngineError;
pub use measure::{Clustering, EscapeRate, Estimate, verifier_informative};
pub use verdict::{Cited, Disposition, Notes, Verdict, Warning};
