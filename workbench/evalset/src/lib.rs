//! Scans Parquet files or Arrow batches into counts. Only this crate touches rows.
//!
//! A [`Dataset`] is a list of [`Source`]s. [`Dataset::count`] streams them in parallel, keeping
//! eight bytes a row for the duplicate check. Questions that match rows to each other (repeats,
//! stacks, comparisons) go through [`Dataset::cases`], which keeps 32 bytes a row and no text.
//! What is kept goes to a temporary file once it passes the memory budget.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow_array::{ArrayRef, RecordBatch, StringArray};
//! use laas_evalset::{Dataset, Query, Table};
//!
//! let names = ["action_id", "ground_truth", "verifier_verdict"];
//! let columns = [["a", "b"], ["wrong", "correct"], ["pass", "pass"]];
//! let columns = columns.map(|cells| Arc::new(StringArray::from(cells.to_vec())) as ArrayRef);
//! let batch = RecordBatch::try_from_iter(names.into_iter().zip(columns))?;
//! let digest = laas_evidence::Digest::of("the bytes behind the table");
//! let table = Table::new("example".into(), digest, names.map(String::from).into(), vec![batch]);
//!
//! let counts = Dataset::new(vec![Box::new(table)], None)?.count(&Query::default())?;
//! assert_eq!(counts.groups[0].sample.tally.count(|cell| cell.escaped()), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cases;
mod clusters;
mod count_table;
mod dataset;
mod error;
mod failures;
mod groups;
mod jobs;
mod lookalikes;
mod partition;
mod party_columns;
mod progress;
mod query;
mod scan;
mod source;
pub mod stored;

pub use cases::{
    ByScore, CaseId, CaseLists, CaseOutcome, Cases, ContentDigests, INPUT_DIGEST, Lacking, Pairing,
    Timed, input_columns, input_digest, input_digests, pair,
};
pub use count_table::{CountRequest, CountTable};
pub use dataset::{Dataset, Demands};
pub use error::{Place, ScanError, quoted_list};
pub use failures::{FailureMark, names_failure, names_trouble, reports_failure};
pub use laas_counts::SqlEngine;
pub use lookalikes::{
    dates_verdicts, is_among, may_group_rows, may_hold_inputs, may_hold_versions, may_name_cases,
    may_number_repeats, resembles, spelled_apart, words,
};
pub use party_columns::Names;
pub use progress::scan_progress;
pub use query::{ANY_VALUE, Query, Reading, column, normalize_name};
pub use source::{
    BATCH_ROWS, Batches, FoundFile, FoundSet, Pages, ParquetFile, Piece, Source, SteadyFile, Table,
    UnusableColumn, Usage, find_files, find_set, in_every_source,
};
