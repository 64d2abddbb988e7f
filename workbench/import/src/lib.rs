//! Reads other people's files as eval sets.
//!
//! A file is parsed into columns of text (`read`, `harness`), given its inner fields as columns
//! (`nested`), turned into a row for each case if it has one for each score (`pivot`), joined with a labels file (`join`)
//! and seen through a [`Mapping`] (`apply`). Nothing here counts or judges a label: the result is
//! a dataset for the scan, whatever the format was. [`open`] gives that dataset, [`convert`]
//! writes it as Parquet, and [`preview`] helps to write the mapping.

mod apply;
mod cells;
mod convert;
mod error;
mod harness;
mod join;
pub mod limits;
mod lost_zeros;
mod mapping;
mod memory;
mod nested;
mod open;
mod pivot;
mod preview;
mod proposal;
mod read;

pub use convert::{Account, convert};
pub use error::{Fault, ImportError};
pub use mapping::{LabelsFile, Mapping, Pivot, ValueTable, ValueTables, VerifierColumns, Words};
pub use memory::MemoryTable;
pub use open::{InputFile, open, open_with};
pub use preview::{ColumnSummary, Preview, preview};
