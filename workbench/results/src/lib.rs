//! What the jobs give back: plain values that `--json` prints and `laas-report` puts into words.
//!
//! They are apart from the jobs so that showing a result needs no table reader or database.

mod analysis;
pub mod live;
mod qualification;
mod registry;

pub use analysis::{Compared, Monitored, Results};
pub use qualification::DryRun;
pub use registry::{Listing, Recomputed, RulesFault, State, Status, Statuses};
