//! Turns counts into results. Nothing here does I/O, and only [`search`] sees single cases.
//!
//! Every result has a [`Verdict`], a [`Disposition`] that names the rule behind it, and notes that
//! say in plain words why, and what would change it.
//!
//! [`backtest`] bounds an escape rate, [`independence`] the correlation of errors, and [`negative`]
//! judges known-bad cases. [`qualify`] puts the three together into the highest tier earned.
//!
//! ```
//! use laas_counts::{Answer, Cell, Sample, Truth};
//! use laas_stats::Alpha;
//!
//! let row = |truth, answer| Cell { truth, answer, own_truth: Truth::Unknown };
//! let judged = |of_wrong| {
//!     let rows = [(row(Truth::Wrong, of_wrong), 50), (row(Truth::Correct, Answer::Pass), 950)];
//!     Sample::independent(rows.into_iter().collect())
//! };
//! assert!(laas_engine::verifier_informative(&judged(Answer::Fail), Alpha::STANDARD));
//! // One that passes everything is no better than chance.
//! assert!(!laas_engine::verifier_informative(&judged(Answer::Pass), Alpha::STANDARD));
//! ```

pub mod audit;
pub mod backtest;
pub mod compare;
mod error;
pub mod independence;
mod measure;
pub mod monitor;
pub mod negative;
pub mod plan;
pub mod qualify;
pub mod search;
pub mod text;
pub mod tune;
mod verdict;

pub use error::EngineError;
pub use measure::{Clustering, EscapeRate, Estimate, verifier_informative};
pub use verdict::{Cited, Disposition, Notes, Verdict, Warning};
