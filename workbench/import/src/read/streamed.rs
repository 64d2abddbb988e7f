//! Text that is read a chunk of rows at a time, so that memory does not grow with the file.
//!
//! A first pass finds the chunks and checks that they are regular. It refuses nothing: a file with
//! anything odd in it is read whole, by the reader that can say what is wrong and where.

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use bytes::Bytes;
use laas_evalset::{Batches, Piece, ScanError, Source, Usage};
use laas_evidence::Digest;

use super::contents::Contents;

/// A chunk and what is made of it fit in cache together.
pub(super) const CHUNK_BYTES: u64 = 256 << 10;

/// A run of whole rows.
pub(super) struct Chunk {
    pub bytes: Range<u64>,
    pub rows: usize,
    /// How many lines of the file they take.
    pub lines: u64,
}

/// What a format does with a chunk that the first pass found regular.
pub(super) trait ChunkFormat: Send + Sync {
    const TYPE: DataType;

    /// These columns of the chunk that is `at` this place in the file.
    fn arrays(&self, at: usize, text: &Bytes, columns: &[usize]) -> Option<Vec<ArrayRef>>;

    /// How many of a chunk's lines come before this row of it.
    fn lines_before(&self, text: &[u8], row: usize) -> Option<usize>;
}

pub(super) struct Streamed<F> {
    pub name: String,
    pub contents: Contents,
    pub columns: Vec<String>,
    pub first_line: u64,
    pub chunks: Vec<Chunk>,
    pub format: F,
}

/// The bytes as text, unless they are not UTF-8 or hold a NUL.
pub(super) fn utf8_without_nul(bytes: &[u8]) -> Option<std::borrow::Cow<'_, str>> {
    let text = encoding_rs::UTF_8.decode_without_bom_handling_and_without_replacement(bytes);
    text.filter(|_| memchr::memchr(0, bytes).is_none())
}

impl<F: ChunkFormat> Source for Streamed<F> {
    fn name(&self) -> &str {
        &self.name
    }

    fn columns(&self) -> &[String] {
        &self.columns
    }

    fn pieces(&self) -> Vec<Piece> {
        let chunks = self.chunks.iter().enumerate();
        chunks.map(|(part, chunk)| Piece { part, offset: 0, rows: chunk.rows }).collect()
    }

    fn read(&self, piece: Piece, columns: &[(usize, Usage)]) -> Result<Batches<'_>, ScanError> {
        let changed = || ScanError::Changed { file: self.name.clone() };
        let text =
            self.contents.read(self.chunks.get(piece.part).ok_or_else(changed)?.bytes.clone())?;
        let columns: Vec<_> = columns.iter().map(|(at, _)| *at).collect();
        let arrays = self.format.arrays(piece.part, &text, &columns);
        let arrays = arrays.filter(|arrays| arrays.iter().all(|array| array.len() == piece.rows));
        Ok(Box::new([arrays.ok_or_else(changed)].into_iter()))
    }

    fn data_type(&self, column: usize) -> Option<DataType> {
        (column < self.columns.len()).then_some(F::TYPE)
    }

    fn digest(&self, abandoned: &dyn Fn() -> bool) -> Result<Option<Digest>, ScanError> {
        self.contents.digest(abandoned)
    }

    fn row_number(&self, position: u64) -> u64 {
        let (mut line, mut row) = (self.first_line, position as usize);
        for chunk in &self.chunks {
            if row < chunk.rows {
                let text = self.contents.read(chunk.bytes.clone()).unwrap_or_default();
                return line + self.format.lines_before(&text, row).unwrap_or(row) as u64;
            }
            (line, row) = (line + chunk.lines, row - chunk.rows);
        }
        line
    }
}
