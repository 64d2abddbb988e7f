//! One file, whatever its format, as a source of rows.

pub(crate) mod archive;
pub(crate) mod asides;
mod cell_ends;
mod compressed;
mod contents;
mod decimal_comma;
mod delimited;
mod encoding;
mod footer;
mod formulas;
pub(crate) mod header;
pub(crate) mod json;
mod json_beside;
mod json_layouts;
mod json_lines;
mod json_parts;
pub(crate) mod json_path;
pub(crate) mod json_row;
mod merged;
mod quotes;
pub(crate) mod regular_csv;
pub(crate) mod rows;
pub(crate) mod stated;
mod streamed;
mod workbook;

use std::fs::File;
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use contents::Contents;
use delimited::Header;
pub(crate) use encoding::decode;
use encoding_rs::Encoding;
pub(crate) use header::Hints;
use json_lines::JsonLines;
use laas_evalset::{ParquetFile, Source, Table};
use regular_csv::RegularCsv;
use rows::Grid;
pub(crate) use stated::Stated;
use streamed::Streamed;

use crate::{Fault, ImportError, harness};

/// Where a converted file keeps the mapping that made it.
pub(crate) const MAPPING_PROPERTY: &str = "laas.mapping";
/// Where it says that its ground truth is from a harness's log.
pub(crate) const LOG_PROPERTY: &str = "laas.graded_by_log";
/// Where it keeps what its sources said of their judge.
pub(crate) const JUDGE_PROPERTY: &str = "laas.judge";
/// Where the results of a run say whose they are.
const RUN_PROPERTIES: [&str; 2] = ["laas.run.v1", "laas.run.unplanned.v1"];
pub(crate) const PARQUET: &str = "Parquet";
/// The extensions that are never CSV or JSON Lines.
const ARCHIVES: [&str; 3] = ["xlsx", "xlsm", "eval"];
/// A text file's format is told from this much of it.
const HEAD_BYTES: u64 = 1 << 20;
/// For a set of up to this size, what the first pass finds is kept. A larger one is parsed twice.
const KEPT_BYTES: u64 = 512 << 20;

/// What a file's own bytes cannot say.
#[derive(Clone, Copy)]
pub(crate) struct Options<'a> {
    /// For text without a byte-order mark.
    pub encoding: &'static Encoding,
    pub sheet: Option<&'a str>,
    pub rows_key: Option<&'a str>,
    pub hints: &'a Hints,
    /// Whether the lower scores are taken for the better ones, if that matters to the job.
    pub lower_is_better: Option<bool>,
    /// The column that the ground truth comes from.
    pub truth: &'a str,
    /// The size of all the set's files.
    pub set_bytes: u64,
}

/// A file's rows, and the name of the format that they were in.
pub(crate) struct Opened {
    pub source: Box<dyn Source>,
    pub format: &'static str,
    pub stated: Stated,
}

impl Opened {
    fn new(source: impl Source + 'static, format: &'static str) -> Self {
        Self { source: Box::new(source), format, stated: Stated::default() }
    }
}

pub(crate) fn file(path: &Path, options: Options) -> Result<Opened, ImportError> {
    let unreadable = |cause| ImportError::unreadable(path, cause);
    let (file, extension) = (path.display().to_string(), extension(path));
    let (mut handle, mut start) = (File::open(path).map_err(unreadable)?, Vec::new());
    handle.by_ref().take(4).read_to_end(&mut start).map_err(unreadable)?;
    if start == b"PAR1" || path.extension().is_some_and(|e| e.eq_ignore_ascii_case("parquet")) {
        let source = ParquetFile::open(path)?;
        let recorded = score_directions(&source).unwrap_or_default();
        if recorded.contains(&true)
            && options.lower_is_better.is_some_and(|lower| recorded.contains(&!lower))
        {
            return Err(ImportError::File { file, fault: Fault::LowerIsBetter });
        }
        let pandas_period_columns = pandas_period_columns(&source).unwrap_or_default();
        let is_run = RUN_PROPERTIES.iter().any(|key| source.property(key).is_some());
        let is_log = source.property(LOG_PROPERTY).is_some();
        let judge = source.property(JUDGE_PROPERTY).and_then(|it| serde_json::from_str(it).ok());
        let judge = judge.unwrap_or_default();
        let stated = Stated { pandas_period_columns, is_log, is_run, judge, ..Stated::default() };
        return Ok(Opened { stated, ..Opened::new(source, PARQUET) });
    }
    let contents = Contents::new(path, handle, start)?;
    if let Some(opened) = stream(&file, &contents, &extension, options) {
        return Ok(opened);
    }
    let bytes = contents.read(0..contents.len())?;
    // Other people's parsers can panic on damaged files; that is the file's fault like any other.
    let guarded = || {
        catch_unwind(AssertUnwindSafe(|| parse(&bytes, &extension, options)))
            .unwrap_or_else(|_| Err(Fault::malformed("a table", "its contents cannot be decoded")))
    };
    let (parsed, digest) = rayon::join(guarded, || contents.confirm(&bytes));
    let digest = digest?;
    let Grid { format, columns, batches, numbers, unusable, stated } =
        parsed.map_err(|fault| ImportError::File { file: file.clone(), fault })?;
    let table = Table::new(file, digest, columns, batches).with_unusable(unusable);
    Ok(Opened { stated, ..Opened::new(table.with_row_numbers(move |at| numbers.get(at)), format) })
}

/// Regular CSV or JSON Lines. Nothing, for a file that has to be read whole.
fn stream(name: &str, contents: &Contents, extension: &str, options: Options) -> Option<Opened> {
    (options.encoding.is_ascii_compatible() && !ARCHIVES.contains(&extension)).then_some(())?;
    let head = contents.read(0..HEAD_BYTES).ok()?;
    let marked = head.utf8_chunks().next()?.valid();
    let head = marked.strip_prefix('\u{feff}').unwrap_or(marked);
    let start = (marked.len() - head.len()) as u64;
    let is_json = is_json(head, extension);
    if harness::is_log(head)
        || is_json && (options.rows_key.is_some() || !json::starts_with_a_row(head))
    {
        return None;
    }
    let header = if is_json { None } else { Some(Header::find(head, options.hints).ok()?) };
    if let Contents::OnDisk(file) = contents
        && file.length() > HEAD_BYTES.max(options.set_bytes / 2)
    {
        file.digest_in_background();
    }
    let keep = options.set_bytes.max(contents.len()) <= KEPT_BYTES;
    let (name, contents) = (name.to_owned(), contents.clone());
    let Some(header) = header else {
        let (format, chunks) = JsonLines::survey(&contents, start, &options.hints.whole, keep)?;
        let columns = format.columns.clone();
        let source = Streamed { name, contents, columns, first_line: 1, chunks, format };
        return Some(Opened::new(source, "JSON Lines"));
    };
    // The header's line has to be whole.
    (header.body.0 < head.len() && streamed::utf8_without_nul(head.as_bytes()).is_some())
        .then_some(())?;
    let mut format = RegularCsv {
        separator: header.separator,
        columns: header.columns.len(),
        keeps: keep,
        kept: Vec::new(),
    };
    let chunks = format.chunks(&contents, start + header.body.0 as u64, &header)?;
    let (columns, first_line) = (header.columns, header.body.1);
    Some(Opened::new(
        Streamed { name, contents, columns, first_line, chunks, format },
        header.format,
    ))
}

/// For each column of scores that went into a converted file, whether its lower ones are better.
fn score_directions(file: &ParquetFile) -> Option<Vec<bool>> {
    let mapping: toml::Table = file.property(MAPPING_PROPERTY)?.parse().ok()?;
    let shared = mapping.contains_key("lower_is_better");
    let Some(verifiers) = mapping.get("verifiers") else { return Some(vec![shared]) };
    let scored = verifiers.as_table()?.values().filter(|own| own.get("score").is_some());
    Some(
        scored
            .map(|own| own.get("lower_is_better").and_then(toml::Value::as_bool).unwrap_or(shared))
            .collect(),
    )
}

fn pandas_period_columns(file: &ParquetFile) -> Option<Vec<String>> {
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

fn parse(bytes: &[u8], extension: &str, options: Options) -> Result<Grid, Fault> {
    match bytes {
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
        _ if bytes.starts_with(b"PK\x03\x04") || ARCHIVES.contains(&extension) => {
            return parse_archive(bytes, options);
        }
        _ => {}
    }
    let (text, broken) = encoding::decode_leniently(bytes, options.encoding)?;
    match (parse_text(&text, extension, options), broken) {
        (Ok(grid), Some(fault)) => encoding::mark_broken_columns(grid, fault),
        (_, Some(fault)) => Err(fault),
        (parsed, None) => parsed,
    }
}

fn parse_text(text: &str, extension: &str, options: Options) -> Result<Grid, Fault> {
    if let Some(log) = harness::read_text(text, options.truth) {
        return log.map(Grid::of_log);
    }
    match (extension, text.trim_start().chars().next()) {
        (_, None) => Err(Fault::Empty),
        ("jsonl" | "ndjson", Some('{')) => json::read_lines(text, options.hints),
        _ if is_json(text, extension) => json::read(text, options.rows_key, options.hints),
        _ => delimited::read(text, options.hints),
    }
}

fn is_json(text: &str, extension: &str) -> bool {
    match extension {
        "csv" | "tsv" => false,
        "json" | "jsonl" | "ndjson" => true,
        _ => text.trim_start().starts_with(['[', '{']),
    }
}

fn parse_archive(bytes: &[u8], options: Options) -> Result<Grid, Fault> {
    let archive = archive::Archive::open(bytes)?;
    if let Some(log) = harness::read_archive(&archive, options.truth) {
        return log.map(Grid::of_log);
    }
    let workbook_xml = archive.names().iter().position(|name| name.ends_with("workbook.xml"));
    let other = Fault::Unsupported("a zip archive other than an xlsx workbook or a harness's log");
    let were_calculated = formulas::were_calculated(&archive, workbook_xml.ok_or(other)?)?;
    archive.verify()?;
    workbook::read(bytes, were_calculated, options.sheet, options.hints)
}
