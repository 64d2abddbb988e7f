//! Writes files, and reads back what the importer made of them.

use std::cell::RefCell;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};

use arrow_array::cast::AsArray;
use arrow_schema::DataType;
use laas_counts::{Answer, Sample, Truth};
use laas_evalset::{Dataset, Query, Usage, normalize_name};
use laas_import::{ImportError, Mapping};
use miette::Diagnostic;
use tempfile::TempDir;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

pub const HEADER: &str = "action_id,ground_truth,verifier_verdict";

pub struct Folder(PathBuf);

thread_local! {
    /// A dataset reads its files again, so they last until the test ends.
    static FOLDERS: RefCell<Vec<TempDir>> = RefCell::default();
}

impl Folder {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().to_owned();
        FOLDERS.with_borrow_mut(|folders| folders.push(folder));
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        std::fs::write(&path, contents).unwrap();
        path
    }

    /// Opens and scans a new file.
    pub fn read(
        &self,
        name: &str,
        contents: impl AsRef<[u8]>,
        mapping: &str,
    ) -> Result<Dataset, ImportError> {
        let dataset = open(&self.write(name, contents), mapping)?;
        dataset.count(&Query::default())?;
        Ok(dataset)
    }
}

pub fn open(path: &Path, mapping: &str) -> Result<Dataset, ImportError> {
    laas_import::open(&[path.to_owned()], &Mapping::from_toml(mapping, path.parent().unwrap())?)
}

/// The rows of a file that must be accepted, as `id truth verdict`.
pub fn rows(name: &str, contents: impl AsRef<[u8]>, mapping: &str) -> Vec<String> {
    labels(&Folder::new().read(name, contents, mapping).unwrap())
}

pub fn labels(dataset: &Dataset) -> Vec<String> {
    cells(dataset, &["action_id", "ground_truth", "verifier_verdict"])
}

/// Each row's cells in these columns, with spaces between them and `-` for a missing one.
pub fn cells(dataset: &Dataset, names: &[&str]) -> Vec<String> {
    let mut rows = Vec::new();
    for source in dataset.sources() {
        let find = |name: &&str| {
            let mut held = source.columns().iter();
            let at = held.position(|held| normalize_name(held) == normalize_name(name));
            (at.unwrap_or_else(|| panic!("no {name} in {:?}", source.columns())), Usage::Value)
        };
        let columns: Vec<_> = names.iter().map(find).collect();
        for arrays in source.pieces().into_iter().flat_map(|p| source.read(p, &columns).unwrap()) {
            let text = |array| arrow_cast::cast(&array, &DataType::Utf8).unwrap();
            let arrays: Vec<_> = arrays.unwrap().into_iter().map(text).collect();
            let mut columns: Vec<_> = arrays.iter().map(|a| a.as_string::<i32>().iter()).collect();
            for _ in 0..arrays[0].len() {
                let row = columns.iter_mut().map(|cells| cells.next().unwrap().map(str::trim));
                let row = row.map(|cell| cell.filter(|cell| !cell.is_empty()).unwrap_or("-"));
                rows.push(row.collect::<Vec<_>>().join(" "));
            }
        }
    }
    rows
}

/// Asserts that the error's message or help has each of `parts`.
#[track_caller]
pub fn assert_refused<T>(result: Result<T, ImportError>, parts: &[&str]) {
    let Err(error) = result else { panic!("accepted, where {parts:?} was expected") };
    let said = format!("{error}\n{}", error.help().map(|h| h.to_string()).unwrap_or_default());
    assert!(parts.iter().all(|part| said.contains(part)), "{parts:?} is not in: {said}");
}

#[track_caller]
pub fn refused(name: &str, contents: impl AsRef<[u8]>, mapping: &str, parts: &[&str]) {
    assert_refused(Folder::new().read(name, contents, mapping), parts);
}

pub fn count(sample: &Sample, truth: Truth, answer: Answer) -> u64 {
    sample.tally.count(|cell| cell.truth == truth && cell.answer == answer)
}

pub fn zip(entries: &[(&str, &str)], method: CompressionMethod) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in entries {
        writer.start_file(*name, SimpleFileOptions::default().compression_method(method)).unwrap();
        writer.write_all(contents.as_bytes()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// A workbook's sheets from comma-separated lines. A cell that starts with `=` is a number.
pub fn workbook(sheets: &[(&str, &str)]) -> Vec<u8> {
    let sheet = |lines: &str| -> String {
        let row = |(line, row): (&str, u32)| {
            let cell = |(cell, letter): (&str, char)| match cell.strip_prefix('=') {
                Some(number) => format!("<c r=\"{letter}{row}\"><v>{number}</v></c>"),
                None if cell.is_empty() => String::new(),
                None => {
                    format!("<c r=\"{letter}{row}\" t=\"inlineStr\"><is><t>{cell}</t></is></c>")
                }
            };
            let cells: String = line.split(',').zip('A'..).map(cell).collect();
            format!("<row r=\"{row}\">{cells}</row>")
        };
        lines.lines().zip(1..).map(row).collect()
    };
    let sheets: Vec<_> = sheets.iter().map(|(name, lines)| (*name, sheet(lines))).collect();
    workbook_of_xml(&sheets)
}

pub fn workbook_of_xml(sheets: &[(&str, String)]) -> Vec<u8> {
    workbook_with_settings(sheets, "")
}

pub fn workbook_with_settings(sheets: &[(&str, String)], settings: &str) -> Vec<u8> {
    const TYPES: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let link = |id: usize, kind: &str, to: &str| {
        format!("<Relationship Id=\"r{id}\" Type=\"{TYPES}/{kind}\" Target=\"{to}\"/>")
    };
    let (mut listed, mut links, mut entries) = (String::new(), String::new(), Vec::new());
    for ((name, rows), id) in sheets.iter().zip(1..) {
        listed += &format!("<sheet name=\"{name}\" sheetId=\"{id}\" r:id=\"r{id}\"/>");
        links += &link(id, "worksheet", &format!("worksheets/sheet{id}.xml"));
        let xml = format!("<worksheet><sheetData>{rows}</sheetData></worksheet>");
        entries.push((format!("xl/worksheets/sheet{id}.xml"), xml));
    }
    let book =
        format!("<workbook xmlns:r=\"{TYPES}\"><sheets>{listed}</sheets>{settings}</workbook>");
    let root = link(1, "officeDocument", "xl/workbook.xml");
    entries.extend([
        ("_rels/.rels".into(), format!("<Relationships>{root}</Relationships>")),
        ("xl/workbook.xml".into(), book),
        ("xl/_rels/workbook.xml.rels".into(), format!("<Relationships>{links}</Relationships>")),
    ]);
    let entries: Vec<_> = entries.iter().map(|(name, xml)| (name.as_str(), xml.as_str())).collect();
    zip(&entries, CompressionMethod::Deflated)
}
