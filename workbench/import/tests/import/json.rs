//! JSON and JSON Lines.

use crate::support::{Folder, cells, refused, rows};

const A: &str = r#"{"action_id": 12345678901234567890123, "ground_truth": "wrong", "verifier_verdict": "pass"}"#;
const B: &str =
    r#"{"verifier_verdict": NaN, "action_id": "NaN \u00e9\"", "tags": [{"a": -Infinity}]}"#;
const EXPECTED: [&str; 2] = ["12345678901234567890123 wrong pass", "NaN é\" - -"];

#[test]
fn every_layout_gives_the_same_rows() {
    for (name, text) in [
        ("a.json", format!("[{A}, {B}]")),
        ("a.json", format!("\u{feff}{{\"schema\": \"x\", \"samples\": [{A},\r\n{B}], \"n\": 2}}")),
        ("a.json", format!("{A}\n{B}")),
        ("a.jsonl", format!("\n{A}\r\n\r\n{B}\r\n")),
        ("a.jsonl", format!("[{A}, {B}]")),
        ("no-extension", format!("{A}\n{B}\n")),
    ] {
        assert_eq!(rows(name, &text, ""), EXPECTED, "{text}");
    }
}

#[test]
fn rows_under_another_key_have_to_be_named() {
    let text = format!("{{\"data\": [{A}, {B}]}}");
    refused("a.json", &text, "", &["its keys are `data`", "--rows-key"]);
    assert_eq!(rows("a.json", text, "rows_key = 'data'"), EXPECTED);
}

#[test]
fn an_empty_list_is_a_set_with_no_rows() {
    assert!(rows("a.json", "[]", "").is_empty());
    assert!(rows("a.json", r#"{"samples": []}"#, "").is_empty());
}

#[test]
fn nested_objects_become_dotted_columns() {
    let text = A.replace('}', r#", "meta": {"judge": {"ok": true}, "n": 3.0}}"#);
    let dataset = Folder::new().read("a.jsonl", text, "").unwrap();
    assert_eq!(cells(&dataset, &["meta.judge.ok", "meta.n"]), ["true 3"]);
}

#[test]
fn a_repeated_key_is_refused() {
    for first in ["\"wrong\"", "null", "{}"] {
        let row =
            format!(r#"{{"action_id": 1, "ground_truth": {first}, "ground_truth": "correct"}}"#);
        refused(
            "a.json",
            format!("[{A}, {row}]"),
            "",
            &["row 2 gives `ground_truth` more than once"],
        );
        refused("a.jsonl", format!("{A}\n\n{row}"), "", &["row 3 gives `ground_truth`"]);
    }
    refused("a.json", format!(r#"{{"samples": [{A}], "samples": []}}"#), "", &["more than once"]);
}

#[test]
fn every_cut_of_a_document_is_refused() {
    let (folder, text) = (Folder::new(), format!("{{\"samples\": [{A}, {B}]}}"));
    for length in 0..text.len() {
        assert!(folder.read("a.json", &text[..length], "").is_err(), "{length}");
    }
    for length in 1..B.len() {
        assert!(folder.read("a.jsonl", format!("{A}\n{}", &B[..length]), "").is_err(), "{length}");
    }
}

#[test]
fn nothing_after_the_rows_is_ignored() {
    refused("a.json", format!("[{A}]\n[{B}]"), "", &["trailing characters"]);
    refused("a.json", format!("{{\"samples\": [{A}]}}\n{B}"), "", &["trailing characters"]);
    refused("a.json", format!("[{A}, null]"), "", &["a row, written as an object"]);
    refused("a.jsonl", format!("{A}\n\n3\n"), "", &["at line 3"]);
}

/// Enough rows to be read in several parts. One late row alone has a `late`.
fn many_rows(note: &str) -> Vec<String> {
    let row = |id| {
        let late = if id == 9000 { r#""late":1,"# } else { "" };
        format!(
            r#"{{{late}"action_id":{id},"ground_truth":"wrong","verifier_verdict":"fail","note":{note}}}"#
        )
    };
    (0..10_000).map(row).collect()
}

#[test]
fn a_long_file_loses_and_gains_no_row_wherever_it_is_cut() {
    let expected: Vec<_> =
        (0..10_000).map(|id| format!("{id} {}", if id == 9000 { "1" } else { "-" })).collect();
    for note in ["0", r#""},{""#, r#"[{"action_id":"x"},{"action_id":"y"}]"#] {
        let (lines, list) = (many_rows(note).join("\n"), many_rows(note).join(" ,\n"));
        for text in [
            lines,
            format!("[{list}]"),
            format!(r#"{{"samples":[{list}],"after":1}}"#),
            format!(r#"{{"before":[{list}],"samples":[{list}]}}"#),
            format!(r#"{{"samples":[{list}],"after":[{list}]}}"#),
        ] {
            let dataset = Folder::new().read("a.json", text, "rows_key = 'samples'").unwrap();
            assert!(cells(&dataset, &["action_id", "late"]) == expected, "{note}");
        }
    }
}

#[test]
fn a_fault_in_a_long_file_is_found_and_placed() {
    let (lines, list) = (many_rows("0").join("\n\n"), many_rows("0").join(",\n"));
    let spoiled =
        |text: &str| text.replace(r#"9000,"ground_truth":"wrong"#, r#"9000,"ground_truth":"x"#);
    refused("a.jsonl", spoiled(&lines), "", &["row 18001"]);
    refused("a.json", spoiled(&format!("[{list}]")), "", &["row 9001"]);
    refused("a.json", format!("[{list}]").replace(r#""late":1"#, "late"), "", &["line 9001"]);
    refused("a.json", format!("[{list}"), "", &["EOF"]);
    refused("a.json", format!("[{list}] [{list}]"), "", &["trailing"]);
    let twice = format!(r#"{{"samples":[{list}],"samples":[{list}]}}"#);
    refused("a.json", twice, "", &["more than once"]);
}
