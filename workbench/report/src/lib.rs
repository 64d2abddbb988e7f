//! Puts results into words and pictures.
//!
//! - A [`Report`] is the one document on a result. Each kind of result has one *builder*, such as
//!   [`Report::backtest`], which reads the same value that `--json` prints.
//! - A report is made of *blocks*: a ruling, facts, a table, a figure. They hold no markup.
//! - Its *first screen* is the top of its page, and *sections* follow. The builder marks some
//!   blocks as its *summary*.
//! - A *format* writes the blocks, and never sorts or words a result. [`Report::html`] writes them
//!   all, [`Report::markdown`] the first screen and [`Report::text`] the summary.
//!   [`Report::junit`] writes a test for each part of the verdict.
//!
//! ```
//! use laas_engine::Verdict;
//! use laas_report::Report;
//!
//! let report = Report::statement(Verdict::Fail, "the log was cut short", Some("Event 7 is gone."));
//! assert_eq!(report.text(), "FAIL  the log was cut short\n  Event 7 is gone.\n");
//! assert!(report.markdown(false).starts_with("## ❌ FAIL: The log was cut short"));
//! assert!(report.html().contains("<p>Event 7 is gone.</p>"));
//! assert!(report.junit().contains("<failure"));
//! ```
//!
//! A new kind of result needs one file in `reports`, of which `monitoring.rs` is a short example.
//! It then appears in every format.

mod document;
mod format;
mod plot;
mod prose;
mod reports;

pub use document::{IDS_SHOWN, Report};
pub use format::cases::CSV_HEADER;
pub use format::text::WIDTH;
pub use prose::printable;
pub use reports::status::Pages;
