//! The sizes past which a file is refused. `docs/importing.md` lists them.

/// The longest cell, in bytes.
pub const CELL_BYTES: usize = 16 << 20;
/// The most columns, which is also the most that a spreadsheet holds.
pub const COLUMNS: usize = 16_384;
/// How deeply the objects of a JSON row may nest.
pub const NESTING: usize = 64;
/// The longest name of a JSON column, with the names of the objects around it.
pub const NAME_BYTES: usize = 4096;
/// Absent cells take memory but no room in the file. A table may have this many, and
/// [`ABSENT_CELLS_PER_CELL`] more for each cell that is there.
pub const ABSENT_CELLS: usize = 20_000_000;
/// See [`ABSENT_CELLS`].
pub const ABSENT_CELLS_PER_CELL: usize = 16;
/// What one entry of a workbook or an `.eval` log may unpack to, in bytes.
pub const ENTRY_BYTES: u64 = 1 << 30;
/// What all its entries may unpack to, in bytes.
pub const ARCHIVE_BYTES: u64 = 16 << 30;
/// What a gzip or zstd file may unpack to, in bytes.
pub const UNPACKED_BYTES: u64 = 4 << 30;
/// The most cells in a sheet.
pub const SHEET_CELLS: usize = 32_000_000;
