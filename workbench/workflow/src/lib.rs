//! The jobs end to end: read, judge and publish. The command line and Python call these.

pub mod analysis;
pub mod audit;
mod case_lists;
pub mod demo;
mod error;
pub mod files;
mod folders;
pub mod gate;
pub mod import;
pub mod keys;
mod leaders;
pub mod lifecycle;
pub mod live;
pub mod monitoring;
mod outcome_columns;
mod overlap;
mod program;
pub mod qualify;
pub mod recomputing;
pub mod recorded_set;
pub mod reporting;
pub mod review;
mod rows;
pub mod running;
pub mod search;
mod selection;
pub mod status;
pub mod suite;
mod thinning;
pub mod tuning;
pub mod verification;
mod workspace;

pub use error::Error;
pub use laas_import::Mapping;
pub use selection::selection;
pub use workspace::Workspace;
