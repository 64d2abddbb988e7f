//! Writes synthetic eval sets, for the demo, the tests and the benchmarks. No real agent, verifier
//! or payment is behind any of them.

mod demo;
mod ledger;
mod refunds;
mod set;
mod spreadsheet;
mod traffic;

pub use demo::demo_sets;
pub use ledger::{LEDGER_ENTRIES, LEDGER_SUITE, ledger_entries, ledger_suite};
pub use set::Set;
pub use spreadsheet::{SPREADSHEET, spreadsheet};
pub use traffic::{TRAFFIC, traffic};
