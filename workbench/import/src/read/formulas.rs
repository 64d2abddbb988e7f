//! Whether the values saved with a workbook's formulas are their results.
//!
//! Libraries that write workbooks do not calculate. They save 0 or nothing for each formula, and
//! leave the work to the spreadsheet that opens the file.

use std::collections::BTreeMap;

use calamine::DataRef;
use laas_evalset::UnusableColumn;

use super::archive::Archive;
use crate::Fault;

/// A spreadsheet shows and compares this many digits of a result.
const SHOWN_DIGITS: usize = 15;

/// Whether the workbook's own settings say that it was calculated when it was saved.
pub(super) fn were_calculated(archive: &Archive, workbook_xml: usize) -> Result<bool, Fault> {
    let xml = archive.read(workbook_xml)?;
    let xml = super::decode(&xml, encoding_rs::UTF_8)?;
    let xml = roxmltree::Document::parse(&xml).map_err(|e| Fault::malformed("a workbook", e))?;
    let settings = xml.descendants().find(|node| node.tag_name().name() == "calcPr");
    Ok(settings.is_some_and(|settings| {
        let is_on = |name| settings.attribute(name).map(|flag| matches!(flag, "1" | "true"));
        let is_manual = settings.attribute("calcMode") == Some("manual");
        is_on("fullCalcOnLoad") != Some(true)
            && is_on("calcCompleted") != Some(false)
            && !(is_manual && is_on("calcOnSave") == Some(false))
    }))
}

/// A formula's result as the spreadsheet has it: 0.1 + 0.7 is 0.8, and not a little less.
pub(super) fn as_shown(result: DataRef) -> DataRef {
    match result {
        DataRef::Float(number) => {
            DataRef::Float(format!("{number:.*e}", SHOWN_DIGITS - 1).parse().unwrap_or(number))
        }
        other => other,
    }
}

/// For each column with formulas, the row of its first, and whether any has a value other than 0.
#[derive(Default)]
pub(super) struct Formulas(BTreeMap<usize, (u64, bool)>);

impl Formulas {
    pub fn note(&mut self, row: u64, column: usize, saved: &DataRef) {
        let is_placeholder =
            matches!(saved, DataRef::Empty | DataRef::Int(0) | DataRef::Float(0.0));
        self.0.entry(column).or_insert((row, false)).1 |= !is_placeholder;
    }

    /// A program that converts a workbook can keep its placeholders and drop its settings, so a
    /// column of nothing else is doubted whatever the settings say.
    pub fn unusable(self, were_calculated: bool) -> BTreeMap<usize, UnusableColumn> {
        let doubted =
            self.0.into_iter().filter(|(_, (_, has_result))| !were_calculated || !has_result);
        let unusable = |row| UnusableColumn {
            cause: format!("row {row} holds a formula that is not known to have been calculated"),
            fix: "open the workbook in a spreadsheet, recalculate it, and save it with the formulas replaced by their values, or as CSV",
        };
        doubted.map(|(column, (row, _))| (column, unusable(row))).collect()
    }
}
