//! Renders results for people. Each view reads the same value that `--json` prints, so the two
//! cannot disagree.

mod backtest;
mod change;
mod gate;
mod import;
mod independence;
mod page;
mod qualification;
mod registry;
mod run;

pub use backtest::{backtest, plan, tuning};
pub use change::{comparison, monitoring};
pub use gate::decision;
pub use import::{imported, preview};
pub use independence::independence;
pub use page::{WIDTH, printable};
pub use qualification::{dry_run, qualification};
pub use registry::{keys, listings, recomputed, status};
pub use run::run;
