//! What people write in a workbook outside its table.

use std::path::Path;

use super::archive::Archive;
use super::workbook;
use crate::{Fault, ImportError};

/// Nothing in it is read as a row of an eval set.
#[derive(Default)]
pub struct Asides {
    /// The comments on cells, each with its row's number.
    pub comments: Vec<(u64, String)>,
    /// The rows of every sheet, each with its sheet's name.
    pub rows: Vec<(String, Vec<String>)>,
}

impl Asides {
    /// Those of a file, which has none unless it is a workbook with comments or several sheets.
    pub fn of(path: &Path) -> Result<Self, ImportError> {
        let bytes = std::fs::read(path).unwrap_or_default();
        let Ok(archive) = Archive::open(&bytes) else { return Ok(Self::default()) };
        let read = || {
            let mut asides =
                Self { comments: Vec::new(), rows: workbook::rows_of_several(&bytes)? };
            for (at, name) in archive.names().iter().enumerate() {
                if name.to_lowercase().contains("comment") && name.ends_with(".xml") {
                    asides.comments.extend(comments(&String::from_utf8_lossy(&archive.read(at)?))?);
                }
            }
            Ok::<_, Fault>(asides)
        };
        read().map_err(|fault| fault.in_file(path.display()))
    }
}

fn comments(xml: &str) -> Result<Vec<(u64, String)>, Fault> {
    let xml = roxmltree::Document::parse(xml).map_err(|it| Fault::malformed("a workbook", it))?;
    let found = xml.descendants().filter_map(|node| {
        let row = node.attribute("ref")?.trim_start_matches(char::is_alphabetic).parse().ok()?;
        Some((
            row,
            node.descendants().filter(|it| it.is_text()).filter_map(|it| it.text()).collect(),
        ))
    });
    Ok(found.collect())
}
