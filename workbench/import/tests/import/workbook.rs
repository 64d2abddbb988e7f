//! xlsx workbooks.

use crate::support::{Folder, HEADER, labels, refused, rows, workbook};

#[test]
fn a_table_is_found_under_a_title_and_beside_notes() {
    let table = format!("Results\n\n,{HEADER}\n,007,correct,pass\n\n,=7,wrong,,see below");
    let bytes = workbook(&[("Notes", "About\nscore"), ("Data", &table), ("Sheet3", "")]);
    assert_eq!(rows("a.xlsx", bytes, ""), ["007 correct pass", "7 wrong -"]);
}

#[test]
fn of_two_sheets_with_rows_one_has_to_be_named() {
    let sheets = [format!("{HEADER}\na,correct,pass"), format!("{HEADER}\nb,wrong,pass")];
    let bytes = workbook(&[("May", &sheets[0]), ("June", &sheets[1])]);
    refused("a.xlsx", &bytes, "", &["`May`, `June`", "--sheet"]);
    refused("a.xlsx", &bytes, "sheet = 'July'", &["no sheet `July`"]);
    assert_eq!(rows("a.xlsx", &bytes, "sheet = 'june'"), ["b wrong pass"]);
}

#[test]
fn an_id_that_the_spreadsheet_rounded_is_refused() {
    let bytes = workbook(&[("S", &format!("{HEADER},n\n=1.23456789012346E+18,wrong,pass,=1"))]);
    refused("a.xlsx", &bytes, "", &["row 2", "not an exact id"]);
    refused("a.xlsx", &bytes, "columns.action_id = ['action_id', 'n']", &["not an exact id"]);
}

#[test]
fn a_damaged_workbook_is_refused_or_unchanged() {
    let (folder, bytes) = (Folder::new(), workbook(&[("S", &format!("{HEADER}\na,wrong,pass"))]));
    for at in (0..bytes.len()).step_by(3) {
        assert!(folder.read("a.xlsx", &bytes[..at], "").is_err(), "cut at {at}");
        let mut flipped = bytes.clone();
        flipped[at] ^= 0x10;
        if let Ok(dataset) = folder.read("a.xlsx", flipped, "") {
            assert_eq!(labels(&dataset), ["a wrong pass"], "flipped at {at}");
        }
    }
}
