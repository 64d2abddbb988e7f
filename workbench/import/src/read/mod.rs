//! One file, whatever its format, as a source of rows.

pub(crate) mod archive;
mod compressed;
mod contents;
mod decimal_comma;
mod delimited;
mod encoding;
mod footer;
mod formulas;
mod header;
pub(crate) mod json;
mod json_layouts;
mod json_parts;
pub(crate) mod json_path;
pub(crate) mod json_row;
mod merged;
pub(crate) mod plain_csv;
mod quotes;
mod regular_csv;
pub(crate) mod rows;
mod workbook;

use std::fs::File;
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use bytes::Bytes;
pub(crate) use encoding::decode;
use encoding_rs::Encoding;
pub(crate) use header::Hints;
use laas_evalset::{ParquetFile, ScanError, Source, Table};
use laas_evidence::Digest;
use plain_csv::{Lines, PlainCsv};
use rows::Grid;

use crate::{Fault, ImportError, harness};

/// Where a converted file keeps the mapping that made it.
pub(crate) const MAPPING_PROPERTY: &str = "laas.mapping";
pub(crate) const PARQUET: &str = "Parquet";

/// What a file's own bytes cannot say.
#[derive(Clone, Copy)]
pub(crate) struct Options<'a> {
    /// For text without a byte-order mark.
    pub encoding: &'static Encoding,
    pub sheet: Option<&'a str>,
    pub rows_key: Option<&'a str>,
    pub hints: &'a Hints,
    /// Whether a threshold will be applied in the usual direction.
    pub passes_high_scores: bool,
    /// The column that the ground truth comes from.
    pub truth: &'a str,
}

/// A file's rows, and the name of the format that they were in.
pub(crate) struct Opened {
    pub source: Box<dyn Source>,
    pub format: &'static str,
    /// A workbook's sheets that were passed over.
    pub other_sheets: Vec<String>,
    /// See [`coded_times`].
    pub coded_times: Vec<String>,
}

pub(crate) fn file(path: &Path, options: Options) -> Result<Opened, ImportError> {
    let unreadable = |cause| ImportError::unreadable(path, cause);
    let (file, extension) = (path.display().to_string(), extension(path));
    let (mut handle, mut start) = (File::open(path).map_err(unreadable)?, Vec::new());
    handle.by_ref().take(4).read_to_end(&mut start).map_err(unreadable)?;
    if start == b"PAR1" || path.extension().is_some_and(|e| e.eq_ignore_ascii_case("parquet")) {
        let source = Box::new(ParquetFile::open(path)?);
        let mapping =
            source.property(MAPPING_PROPERTY).and_then(|text| text.parse::<toml::Table>().ok());
        if options.passes_high_scores
            && mapping.is_some_and(|keys| keys.contains_key("lower_is_better"))
        {
            return Err(ImportError::File { file, fault: Fault::LowerIsBetter });
        }
        let coded_times = coded_times(&source).unwrap_or_default();
        return Ok(Opened { source, format: PARQUET, other_sheets: Vec::new(), coded_times });
    }
    let stored = contents::read(&handle, start).map_err(unreadable)?;

    // Other people's parsers can panic on damaged files; that is the file's fault like any other.
    let guarded = || {
        let parse = || parse(&compressed::unpack(&stored)?, &extension, options);
        catch_unwind(AssertUnwindSafe(parse))
            .unwrap_or_else(|_| Err(Fault::malformed("a table", "its contents cannot be decoded")))
    };
    // A digest takes one thread, so it starts early where it cannot be left to the scan.
    let early_digest = || extension.contains("json").then(|| Digest::of(&stored));
    let (parsed, (is_unchanged, digest)) =
        rayon::join(guarded, || (contents::is_unchanged(&handle, &stored), early_digest()));
    if !is_unchanged.map_err(unreadable)? {
        return Err(ScanError::Changed { file }.into());
    }
    Ok(match parsed.map_err(|fault| ImportError::File { file: file.clone(), fault })? {
        Parsed::Lines(lines, format) => Opened {
            source: Box::new(PlainCsv::new(file, stored, lines)),
            format,
            other_sheets: Vec::new(),
            coded_times: Vec::new(),
        },
        Parsed::Grid(Grid { format, columns, batches, numbers, unusable, other_sheets }) => {
            let table =
                Table::new(file, digest.unwrap_or_else(|| Digest::of(&stored)), columns, batches);
            let table = table.with_unusable(unusable).with_row_numbers(move |at| numbers.get(at));
            Opened { source: Box::new(table), format, other_sheets, coded_times: Vec::new() }
        }
    })
}

/// The columns of periods and durations, which pandas stores as bare counts: March 2027 is 686.
fn coded_times(file: &ParquetFile) -> Option<Vec<String>> {
    let described: serde_json::Value = serde_json::from_str(file.property("pandas")?).ok()?;
    let names = described.get("columns")?.as_array()?.iter().filter_map(|column| {
        let kind = column.get("numpy_type")?.as_str()?;
        let name = column.get("field_name")?.as_str()?;
        (kind.starts_with("period") || kind.starts_with("timedelta")).then(|| name.to_owned())
    });
    Some(names.collect())
}

/// In lower case, and that of the file inside if this one is compressed.
fn extension(path: &Path) -> String {
    let last = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    match compressed::EXTENSIONS.contains(&last.as_str()) {
        true => extension(&path.with_extension("")),
        false => last,
    }
}

enum Parsed {
    Grid(Grid),
    /// Lines that are split as they are scanned, and their format.
    Lines(Lines, &'static str),
}

fn parse(bytes: &Bytes, extension: &str, options: Options) -> Result<Parsed, Fault> {
    match bytes.as_ref() {
        [b'P', b'A', b'R', b'1', ..] => {
            return Err(Fault::Unsupported("a Parquet file inside a compressed one"));
        }
        [b'A', b'R', b'R', b'O', b'W', b'1', ..] => {
            return Err(Fault::Unsupported("an Arrow or Feather file"));
        }
        [b'B', b'Z', b'h', _, 0x31, 0x41, ..] | [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            return Err(Fault::Unsupported("compressed with bzip2 or xz"));
        }
        [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            return Err(Fault::Unsupported("an xls or password-protected workbook"));
        }
        _ if bytes.starts_with(b"PK\x03\x04") || ["xlsx", "xlsm", "eval"].contains(&extension) => {
            return parse_archive(bytes, options).map(Parsed::Grid);
        }
        _ => {}
    }
    let (text, broken) = encoding::decode_leniently(bytes, options.encoding)?;
    match (parse_text(&text, bytes, extension, options), broken) {
        (Ok(Parsed::Grid(grid)), Some(fault)) => {
            encoding::mark_broken_columns(grid, fault).map(Parsed::Grid)
        }
        (_, Some(fault)) => Err(fault),
        (parsed, None) => parsed,
    }
}

fn parse_text(
    text: &str,
    bytes: &Bytes,
    extension: &str,
    options: Options,
) -> Result<Parsed, Fault> {
    if let Some(log) = harness::read_text(text, options.truth) {
        return log.map(Parsed::Grid);
    }
    match (extension, text.trim_start().chars().next()) {
        (_, None) => Err(Fault::Empty),
        ("jsonl" | "ndjson", Some('{')) => json::read_lines(text, options.hints).map(Parsed::Grid),
        ("csv" | "tsv", _) => delimited::read(text, bytes, options.hints),
        ("json" | "jsonl" | "ndjson", _) | (_, Some('[' | '{')) => {
            json::read(text, options.rows_key, options.hints).map(Parsed::Grid)
        }
        _ => delimited::read(text, bytes, options.hints),
    }
}

fn parse_archive(bytes: &[u8], options: Options) -> Result<Grid, Fault> {
    let archive = archive::Archive::open(bytes)?;
    if let Some(log) = harness::read_archive(&archive, options.truth) {
        return log;
    }
    let workbook_xml = archive.names().iter().position(|name| name.ends_with("workbook.xml"));
    let other = Fault::Unsupported("a zip archive other than an xlsx workbook or a harness's log");
    let were_calculated = formulas::were_calculated(&archive, workbook_xml.ok_or(other)?)?;
    archive.verify()?;
    workbook::read(bytes, were_calculated, options.sheet, options.hints)
}
