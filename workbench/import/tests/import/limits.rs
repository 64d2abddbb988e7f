//! Files past the stated limits.

use laas_import::limits;

use crate::support::{HEADER, refused, rows, workbook, workbook_of_xml};

#[test]
fn a_cell_has_a_limit() {
    let cell = "x".repeat(limits::CELL_BYTES + 1);
    refused("a.csv", format!("{HEADER}\n{cell},wrong,pass"), "", &["bytes in a cell"]);
    refused("a.jsonl", format!("{{\"a\": \"{cell}\"}}"), "", &["bytes in a cell"]);
}

#[test]
fn nesting_has_a_limit() {
    let row = |depth| {
        let nested = format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth));
        format!(
            r#"[{{"action_id":1,"ground_truth":"wrong","verifier_verdict":"pass","a":{nested}}}]"#
        )
    };
    assert_eq!(rows("a.json", row(limits::NESTING), ""), ["1 wrong pass"]);
    refused("a.json", row(limits::NESTING + 1), "", &["levels of nesting"]);
    refused("a.json", row(20_000), "", &["levels of nesting"]);
}

#[test]
fn columns_have_a_limit() {
    let names: Vec<_> = (0..=limits::COLUMNS).map(|at| format!("\"c{at}\"")).collect();
    refused("a.csv", names.join(","), "", &["16384 columns"]);
    refused("a.jsonl", format!("{{{}:1}}", names.join(":1,")), "", &["16384 columns"]);
}

#[test]
fn rows_that_each_bring_a_column_have_a_limit() {
    let text = "{}\n".repeat(1_000_000) + "{\"a\":1}";
    let wide: Vec<_> = (0..30).map(|at| format!("\"c{at}\":1")).collect();
    refused("a.jsonl", format!("{{{}}}\n{text}", wide.join(",")), "", &["absent cells"]);
}

#[test]
fn a_cell_in_the_far_corner_of_a_sheet_costs_nothing() {
    let cells = r#"<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>"#;
    refused("a.xlsx", workbook_of_xml(&[("S", cells.into())]), "", &["has no column"]);
}

#[test]
fn an_archive_is_held_to_the_sizes_that_it_states() {
    let restate = |size: u32| {
        let mut bytes = workbook(&[("S", HEADER)]);
        let directory = bytes.windows(4).position(|magic| magic == b"PK\x01\x02").unwrap();
        bytes[directory + 24..directory + 28].copy_from_slice(&size.to_le_bytes());
        bytes
    };
    refused("a.xlsx", restate(limits::ENTRY_BYTES as u32 + 1), "", &["bytes unpacked"]);
    refused("a.xlsx", restate(10), "", &["not readable as a zip archive"]);
}
