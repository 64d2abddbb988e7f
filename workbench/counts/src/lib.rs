//! The count tables that the scan makes and the engine reads.
//!
//! They add up across row groups, files and machines, so a verdict never depends on the order of
//! rows or the number of threads.

mod accounts;
pub mod canonical;
mod cell;
mod listed;
mod outside;
mod paired;
mod sample;
mod scope;
mod scorecard;

pub use accounts::{ColumnSummary, Exchange, ImportTotals, InputFile, Preview, RunSummary};
pub use cell::{Answer, Cell, Tally, Truth};
pub use listed::{CaseLists, Concern, ListedCase};
pub use outside::{OutsideCount, SqlEngine};
pub use paired::{BlockChange, EscapeChange, PairKind, PairTally, Paired};
pub use sample::{
    CaseCounts, Counts, Origin, Sample, Selection, Slice, StackPattern, VerifierCounts,
};
pub use scope::{Scope, normalize_name};
pub use scorecard::{
    MAX_MEMBERS, Member, Output, Outputs, Panel, ScorePoints, Scorecard, Split, Strata,
};
