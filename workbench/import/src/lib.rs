//! Reads other people's files as eval sets.
//!
//! An *eval set* has fixed columns and labels, and most files have others. A [`Mapping`] says which
//! of a file's columns and values stand for them. Nothing here counts or judges a label: the result
//! is a dataset for the scan, whatever the format was.
//!
//! ```
//! let folder = tempfile::tempdir()?;
//! let file = folder.path().join("results.csv");
//! std::fs::write(&file, "id,ground_truth,score\na,wrong,0.9\nb,correct,0.8\n")?;
//!
//! let mapping = "threshold = 0.5\ncolumns.action_id = 'id'";
//! let mapping = laas_import::Mapping::from_toml(mapping, folder.path())?;
//! let counts = laas_import::open(&[file], &mapping)?.count(&Default::default())?;
//! assert_eq!(counts.groups[0].sample.tally.count(|cell| cell.escaped()), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`open`] gives that dataset, [`convert`] writes it as Parquet, and [`preview`] helps to write the
//! mapping. A file goes through these modules in turn:
//!
//! | Module | Job |
//! |---|---|
//! | `read` | Bytes into columns. A new format is a file here, an arm of `parse`, and an extension that `stream` leaves alone |
//! | `harness` | An eval tool's JSON log into columns. A new tool is a file here, and a row of `LAYOUTS` |
//! | `nested` | Fields inside lists and records as columns |
//! | `pivot` | A row for each score into a row for each case |
//! | `join` | Labels from a second file |
//! | `apply` | The mapping's names, values and thresholds |
//!
//! `nested`, `join` and `apply` only write recipes for columns, which `derived` follows.

mod apply;
mod cells;
mod constants;
mod convert;
mod coverage;
mod derived;
mod error;
mod harness;
mod join;
pub mod limits;
mod mapping;
mod memory;
mod nested;
mod open;
mod pivot;
mod preview;
mod proposal;
mod read;
mod resaved_ids;
mod row_groups;
mod whole;

pub use convert::{ImportTotals, convert};
pub use error::{Fault, ImportError};
pub use mapping::{
    LabelsFile, Mapping, Pivot, ValueTable, ValueTables, VerifierColumns, Words, are_of_one_field,
};
pub use memory::MemoryTable;
pub use open::{InputFile, open, open_with};
pub use preview::{ColumnSummary, Preview, preview};
pub use read::asides::Asides;
pub use read::json::non_finite_as;
