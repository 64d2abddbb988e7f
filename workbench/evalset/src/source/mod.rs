//! Where rows come from.

mod damage;
mod folder;
mod hybrid;
mod page_column;
mod pages;
mod parquet_file;
mod private_field;
mod snappy;
mod steady_file;
mod table;
mod whole_write;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
pub use folder::{FoundFile, FoundSet, find_files, find_set};
use itertools::Itertools;
use laas_evidence::Digest;
pub(crate) use page_column::{Convert, PageColumn, each_text};
pub use pages::Pages;
pub use parquet_file::ParquetFile;
pub use steady_file::SteadyFile;
pub use table::{Table, UnusableColumn};

use crate::{Place, ScanError};

/// Rows decoded at a time: few enough that every column of a batch stays in cache.
pub const BATCH_ROWS: usize = 8192;

/// A run of rows that one thread reads.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    /// The source's row group or batch.
    pub part: usize,
    /// The first row within that part.
    pub offset: usize,
    /// How many rows.
    pub rows: usize,
}

/// How a column will be used, so that a source can decode it in the cheapest form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// Few values, often repeated.
    Category,
    /// Mostly different values.
    Value,
    /// An id, spelled as version 0.1.0 spelled it. Only one that is made from several columns differs.
    FirstReleasedId,
}

/// The requested columns, a batch at a time.
pub type Batches<'a> = Box<dyn Iterator<Item = Result<Vec<ArrayRef>, ScanError>> + 'a>;

/// One file's worth of rows.
pub trait Source: Send + Sync {
    /// What messages call it.
    fn name(&self) -> &str;

    /// Its columns' names, as it spells them.
    fn columns(&self) -> &[String];

    /// Where it keeps the first column that has this normalized name.
    fn position(&self, name: &str) -> Option<usize> {
        self.columns().iter().position(|held| laas_counts::normalize_name(held) == name)
    }

    /// All its rows, in order.
    fn pieces(&self) -> Vec<Piece>;

    /// Reads the columns at these positions, in this order.
    fn read(&self, piece: Piece, columns: &[(usize, Usage)]) -> Result<Batches<'_>, ScanError>;

    /// Reads the values at these positions in all its rows, a batch at a time.
    fn values(&self, columns: &[usize]) -> Batches<'_> {
        let columns: Vec<_> = columns.iter().map(|&at| (at, Usage::Value)).collect();
        let pieces = self.pieces().into_iter().map(move |piece| self.read(piece, &columns));
        Box::new(pieces.flatten_ok().map(Result::flatten))
    }

    /// The first batch of a column, if it can be read.
    fn first_values(&self, column: usize) -> Option<ArrayRef> {
        self.values(&[column]).next()?.ok()?.pop()
    }

    /// A quicker way to the same values, for each of these columns that has one.
    fn pages(&self, _: Piece, columns: &[usize]) -> Result<Vec<Option<Pages>>, ScanError> {
        Ok(columns.iter().map(|_| None).collect())
    }

    /// The type in which a column is stored. Nothing, for one that is made from others.
    fn data_type(&self, _column: usize) -> Option<DataType> {
        None
    }

    /// The digest of the bytes behind every row that [`Source::read`] has given or will give.
    /// Gives nothing if `abandoned` turns true on the way.
    fn digest(&self, abandoned: &dyn Fn() -> bool) -> Result<Option<Digest>, ScanError>;

    /// Where a person would find the row at this position.
    fn place(&self, position: u64) -> Place {
        Place { file: self.name().to_owned(), row: self.row_number(position) }
    }

    /// The number by which a person would find the row at this position.
    fn row_number(&self, position: u64) -> u64 {
        position + 1
    }
}

/// Whether the sources have an optional column, which all of them must if any `has` it.
pub fn in_every_source(
    sources: &[Box<dyn Source>],
    column: &str,
    has: impl Fn(&dyn Source) -> bool,
) -> Result<bool, ScanError> {
    let first =
        |holds| Some(sources.iter().find(|it| has(it.as_ref()) == holds)?.name().to_owned());
    match (first(true), first(false)) {
        (Some(has), Some(lacks)) => {
            Err(ScanError::UnevenColumns { column: column.to_owned(), has, lacks })
        }
        (has, _) => Ok(has.is_some()),
    }
}

/// Splits a part into pieces of at most `most` rows.
fn split(part: usize, rows: usize, most: usize) -> impl Iterator<Item = Piece> {
    (0..rows).step_by(most).map(move |offset| Piece { part, offset, rows: most.min(rows - offset) })
}

/// Once it has freed a block this large, glibc keeps the memory of smaller ones for the next page,
/// where it would otherwise return it to the system each time. See mallopt(3).
pub(crate) fn keep_freed_memory() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(16 << 20)));
}
