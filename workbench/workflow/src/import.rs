//! Other people's files as eval sets.

pub use laas_import::{
    LabelsFile, MemoryTable, Pivot, ValueTable, ValueTables, Words, convert, preview,
};
