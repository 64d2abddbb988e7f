//! The importer, from files to counts. Every file written here is synthetic.

#![expect(
    clippy::unwrap_used,
    clippy::indexing_slicing,
    clippy::panic,
    reason = "a test's helpers fail the test"
)]

mod convert;
mod delimited;
mod fuzz;
mod harness;
mod json;
mod labels_file;
mod limits;
mod mapping;
mod memory;
mod one_table;
mod outside_data;
mod parquet_footer;
mod support;
mod workbook;
