//! One file, whatever its format, as a source of rows.

mod json;
mod json_row;
mod rows;

use std::path::Path;

use laas_evalset::{ParquetFile, Source, Table};
use laas_evidence::Digest;

use crate::{Fault, ImportError, Mapping};

pub(crate) fn file(path: &Path, mapping: &Mapping) -> Result<Box<dyn Source>, ImportError> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    if !["json", "jsonl"].contains(&extension.as_str()) {
        return Ok(Box::new(ParquetFile::open(path)?));
    }
    let bytes = std::fs::read(path).map_err(|cause| ImportError::unreadable(path, cause))?;
    let parse = || {
        let text = str::from_utf8(&bytes).map_err(Fault::json)?;
        match extension.as_str() {
            "jsonl" => json::read_lines(text),
            _ => json::read(text, mapping.rows_key.as_deref()),
        }
    };
    let (grid, digest) = rayon::join(parse, || Digest::of(&bytes));
    let file = path.display().to_string();
    let grid = grid.map_err(|fault| ImportError::File { file: file.clone(), fault })?;
    let table = Table::new(file, digest, grid.columns, grid.batches);
    Ok(Box::new(table.with_row_numbers(move |position| grid.numbers.get(position))))
}
