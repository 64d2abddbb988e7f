//! One file, whatever its format, as a source of rows.

pub(crate) mod archive;
mod contents;
mod decimal_comma;
mod delimited;
mod footer;
mod header;
pub(crate) mod json;
mod json_parts;
pub(crate) mod json_row;
pub(crate) mod plain_csv;
mod quotes;
mod regular_csv;
pub(crate) mod rows;
mod workbook;

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use bytes::Bytes;
use encoding_rs::Encoding;
pub(crate) use header::Hints;
use laas_evalset::{ParquetFile, Source, Table};
use laas_evidence::Digest;
use plain_csv::{Lines, PlainCsv};
use rows::Grid;

use crate::{Fault, ImportError, harness};

/// What a file's own bytes cannot say.
#[derive(Clone, Copy)]
pub(crate) struct Options<'a> {
    /// For text without a byte-order mark.
    pub encoding: &'static Encoding,
    pub sheet: Option<&'a str>,
    pub rows_key: Option<&'a str>,
    pub hints: &'a Hints,
}

/// A file's rows, and the name of the format that they were in.
pub(crate) struct Opened {
    pub source: Box<dyn Source>,
    pub format: &'static str,
}

pub(crate) fn file(path: &Path, options: Options) -> Result<Opened, ImportError> {
    let unreadable = |cause| ImportError::unreadable(path, cause);
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let (mut handle, mut bytes) = (File::open(path).map_err(unreadable)?, Vec::new());
    handle.by_ref().take(4).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes == b"PAR1" || extension == "parquet" {
        return Ok(Opened { source: Box::new(ParquetFile::open(path)?), format: "Parquet" });
    }
    let bytes = contents::read(handle, bytes).map_err(unreadable)?;

    // Other people's parsers can panic on damaged files; that is the file's fault like any other.
    let guarded = || {
        catch_unwind(AssertUnwindSafe(|| parse(&bytes, &extension, options)))
            .unwrap_or_else(|_| Err(Fault::malformed("a table", "its contents cannot be decoded")))
    };
    // A digest takes one thread, so it starts early where it cannot be left to the scan.
    let (parsed, digest) =
        rayon::join(guarded, || extension.contains("json").then(|| Digest::of(&bytes)));
    let file = path.display().to_string();
    Ok(match parsed.map_err(|fault| ImportError::File { file: file.clone(), fault })? {
        Parsed::Lines(lines, format) => {
            Opened { source: Box::new(PlainCsv::new(file, bytes, lines)), format }
        }
        Parsed::Grid(Grid { format, columns, batches, numbers }) => {
            let table =
                Table::new(file, digest.unwrap_or_else(|| Digest::of(&bytes)), columns, batches);
            Opened { source: Box::new(table.with_row_numbers(move |at| numbers.get(at))), format }
        }
    })
}

enum Parsed {
    Grid(Grid),
    /// Lines that are split as they are scanned, and their format.
    Lines(Lines, &'static str),
}

fn parse(bytes: &Bytes, extension: &str, options: Options) -> Result<Parsed, Fault> {
    match bytes.as_ref() {
        [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            return Err(Fault::Unsupported("a compressed file"));
        }
        [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            return Err(Fault::Unsupported("an xls or password-protected workbook"));
        }
        _ if bytes.starts_with(b"PK\x03\x04") || ["xlsx", "xlsm", "eval"].contains(&extension) => {
            return parse_archive(bytes, options).map(Parsed::Grid);
        }
        _ => {}
    }
    let text = decode(bytes, options.encoding)?;
    match (extension, text.trim_start().chars().next()) {
        (_, None) => Err(Fault::Empty),
        ("jsonl" | "ndjson", Some('{')) => json::read_lines(&text).map(Parsed::Grid),
        ("csv" | "tsv", _) => delimited::read(&text, bytes, options.hints),
        ("json" | "jsonl" | "ndjson", _) | (_, Some('[' | '{')) => {
            json::read(&text, options.rows_key).map(Parsed::Grid)
        }
        _ => delimited::read(&text, bytes, options.hints),
    }
}

fn parse_archive(bytes: &[u8], options: Options) -> Result<Grid, Fault> {
    let archive = archive::Archive::open(bytes)?;
    let names = archive.names();
    if names.iter().any(|name| name == "header.json" || name.starts_with("_journal/")) {
        harness::inspect::read_archive(&archive)
    } else if names.iter().any(|name| name.ends_with("workbook.xml")) {
        archive.verify()?;
        workbook::read(bytes, options.sheet, options.hints)
    } else {
        Err(Fault::Unsupported("a zip archive other than an xlsx workbook or an Inspect log"))
    }
}

/// A byte-order mark overrides `encoding`.
pub(crate) fn decode<'a>(
    bytes: &'a [u8],
    encoding: &'static Encoding,
) -> Result<Cow<'a, str>, Fault> {
    let (text, encoding, malformed) = encoding.decode(bytes);
    // No table holds a NUL, but a half-written file or UTF-16 read as UTF-8 does.
    let bad = match malformed {
        true => text.find(char::REPLACEMENT_CHARACTER),
        false => memchr::memchr(0, text.as_bytes()),
    };
    let Some(bad) = bad else { return Ok(text) };
    let line = 1 + text.bytes().take(bad).filter(|&byte| byte == b'\n').count();
    Err(if malformed {
        Fault::Encoding { encoding: encoding.name(), line }
    } else {
        Fault::Nul { line }
    })
}
