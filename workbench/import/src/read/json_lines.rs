//! JSON Lines as programs write them: UTF-8, with a whole object on each line.

use std::sync::Arc;

use arrow_array::{ArrayRef, new_null_array};
use arrow_schema::DataType;
use bytes::Bytes;
use foldhash::HashSet;
use memchr::memchr;
use rayon::prelude::*;

use super::contents::Contents;
use super::json::without_non_finite;
use super::json_row::put_line;
use super::rows::{Grid, Rows};
use super::streamed::{CHUNK_BYTES, Chunk, ChunkFormat, utf8_without_nul};
use crate::limits;

/// A line's end is looked for in this much at a time.
const STEP_BYTES: u64 = 4 << 10;

pub(super) struct JsonLines {
    /// The keys of all the rows.
    pub columns: Vec<String>,
    /// See [`super::Hints::whole`].
    whole: Arc<[String]>,
    /// The chunks that need not be parsed again.
    kept: Vec<Option<Grid>>,
}

impl JsonLines {
    /// The rows from the offset `start` on, or nothing if they are not regular. Any row can bring a
    /// new column, so all are parsed, and may then be kept.
    pub fn survey(
        contents: &Contents,
        mut start: u64,
        whole: &Arc<[String]>,
        keep: bool,
    ) -> Option<(Self, Vec<Chunk>)> {
        let mut ranges = Vec::new();
        while start < contents.len() {
            let end = end_of_line(contents, start + CHUNK_BYTES)?;
            ranges.push(std::mem::replace(&mut start, end)..end);
        }
        let mut format = Self { columns: Vec::new(), whole: Arc::clone(whole), kept: Vec::new() };
        let parts = ranges.len();
        let survey = |bytes: std::ops::Range<u64>| {
            let text = contents.read(bytes.clone()).ok()?;
            let grid = format.parse(&text, parts)?;
            let lines = memchr::memchr_iter(b'\n', &text).count() as u64;
            let chunk = Chunk { bytes, rows: grid.batches.first()?.num_rows(), lines };
            Some((chunk, grid.columns.clone(), keep.then_some(grid)))
        };
        let (mut chunks, mut seen) = (Vec::new(), HashSet::default());
        for (chunk, names, grid) in
            ranges.into_par_iter().map(survey).collect::<Option<Vec<_>>>()?
        {
            format.columns.extend(names.into_iter().filter(|name| seen.insert(name.clone())));
            format.kept.push(grid);
            chunks.push(chunk);
        }
        (format.columns.len() <= limits::COLUMNS).then_some((format, chunks))
    }

    /// Parses one of this many parts.
    fn parse(&self, text: &[u8], parts: usize) -> Option<Grid> {
        let parse = |text: &str| {
            let room = memchr::memchr_iter(b'\n', text.as_bytes()).count();
            let mut rows = Rows::one_of(parts, &self.whole).with_room(room);
            let (ends, mut start) =
                (memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]), 0);
            let lines =
                ends.filter_map(|end| text.get(std::mem::replace(&mut start, end + 1)..end));
            let mut lines = lines.filter(|line| !is_blank(line.as_bytes()));
            lines.try_for_each(|line| put_line(&mut rows, line)).ok()?;
            rows.finish("JSON Lines").ok()
        };
        let text = utf8_without_nul(text)?;
        parse(&text).or_else(|| parse(&without_non_finite(&text)))
    }
}

/// The offset after the first line feed from `start` on, or the file's end.
fn end_of_line(contents: &Contents, mut start: u64) -> Option<u64> {
    while start < contents.len() {
        match memchr(b'\n', &contents.read(start..start + STEP_BYTES).ok()?) {
            Some(at) => return Some(start + at as u64 + 1),
            None => start += STEP_BYTES,
        }
    }
    Some(contents.len())
}

fn is_blank(line: &[u8]) -> bool {
    line.iter().all(|byte| b" \t\r".contains(byte))
}

impl ChunkFormat for JsonLines {
    const TYPE: DataType = DataType::Utf8View;

    fn arrays(&self, at: usize, text: &Bytes, columns: &[usize]) -> Option<Vec<ArrayRef>> {
        let kept = self.kept.get(at)?.as_ref();
        let parsed = kept.is_none().then(|| self.parse(text, 1)).flatten();
        let grid = kept.or(parsed.as_ref())?;
        let batch = grid.batches.first()?;
        let column = |&at: &usize| {
            let held = grid.columns.iter().position(|name| Some(name) == self.columns.get(at));
            held.map_or_else(
                || new_null_array(&Self::TYPE, batch.num_rows()),
                |at| Arc::clone(batch.column(at)),
            )
        };
        Some(columns.iter().map(column).collect())
    }

    fn lines_before(&self, text: &[u8], row: usize) -> Option<usize> {
        let lines = text.split(|&byte| byte == b'\n').enumerate();
        lines.filter(|(_, line)| !is_blank(line)).nth(row).map(|(at, _)| at)
    }
}
