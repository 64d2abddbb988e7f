//! Renders results for people. Each view reads the same value that `--json` prints, so the two
//! cannot disagree.
//!
//! The functions here give text for a terminal. [`Report`] has a constructor for each kind of
//! result, and a method for each file format. A new kind of report is one file in `reports`, which
//! fills a [`Report`] with the blocks of `document` and draws with `plot`.

mod backtest;
mod change;
mod document;
mod files;
mod format;
mod gate;
mod import;
mod independence;
pub mod live;
mod page;
mod plot;
mod qualification;
mod registry;
mod reports;
mod run;

pub use backtest::{backtest, plan, tuning};
pub use change::{comparison, monitoring};
pub use document::{IDS_SHOWN, Report};
pub use files::{Target, write_qualification};
pub use gate::decision;
pub use import::{imported, preview};
pub use independence::independence;
pub use page::{WIDTH, printable};
pub use qualification::{dry_run, qualification};
pub use registry::{keys, listings, recomputed, status};
pub use run::run;
