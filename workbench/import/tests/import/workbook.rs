//! xlsx workbooks.

use crate::support::{Folder, HEADER, labels, refused, rows, workbook, workbook_with_settings};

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
    refused(
        "a.xlsx",
        &bytes,
        "columns = { action_id = ['action_id', 'n'], cluster = [] }",
        &["not an exact id"],
    );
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

#[test]
fn a_sheet_that_may_continue_the_table_has_to_be_ruled_out() {
    let table = format!("{HEADER}\na,correct,pass");
    refused(
        "a.xlsx",
        workbook(&[("S", &format!("{table},,{HEADER}"))]),
        "",
        &["row 2 repeats the header"],
    );
    refused("a.xlsx", workbook(&[("S", &table), ("More", "b,wrong,pass")]), "", &["`S`, `More`"]);
    refused(
        "a.xlsx",
        workbook(&[("S", &format!("{table}\n{table}"))]),
        "",
        &["row 3 repeats the header"],
    );
}

#[test]
fn a_formula_counts_only_where_it_was_calculated() {
    let book = |settings: &str, result: &str| {
        let text = |cell: &str| format!("<c t=\"str\"><v>{cell}</v></c>");
        let header = ["action_id", "ground_truth", "score"].map(text).concat();
        let row = format!("{}{}<c><f>0.1+0.7</f>{result}</c>", text("a"), text("wrong"));
        workbook_with_settings(&[("S", format!("<row>{header}</row><row>{row}</row>"))], settings)
    };
    let (result, mapping) = ("<v>0.79999999999999993</v>", "threshold = 0.8");
    assert_eq!(
        rows("a.xlsx", book("<calcPr calcId=\"191029\"/>", result), mapping),
        ["a wrong pass"]
    );
    for (settings, result) in [
        ("<calcPr fullCalcOnLoad=\"1\"/>", result),
        ("<calcPr calcCompleted=\"false\"/>", result),
        ("<calcPr calcMode=\"manual\" calcOnSave=\"0\"/>", result),
        ("", result),
        ("<calcPr/>", "<v>0</v>"),
        ("<calcPr/>", ""),
    ] {
        refused("a.xlsx", book(settings, result), mapping, &["`score`", "row 2 holds a formula"]);
    }
}

#[test]
fn a_sheet_with_the_mappings_values_is_no_sheet_of_notes() {
    let table = format!("{HEADER}\na,correct,pass");
    let bytes = workbook(&[("S", &table), ("More", "ID,Truth,Judge\nb,Incorrect,Approved")]);
    let mapping =
        "values.ground_truth.wrong = 'incorrect'\nvalues.verifier_verdict.pass = 'approved'";
    refused("a.xlsx", bytes, mapping, &["`S`, `More`"]);
}
