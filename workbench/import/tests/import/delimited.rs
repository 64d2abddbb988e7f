//! CSV and TSV as they are saved.

use laas_evalset::Query;
use laas_evidence::Digest;

use crate::support::{Folder, HEADER, cells, refused, rows, workbook};

const PLAIN: &str = "action_id,ground_truth,verifier_verdict\n007,correct,pass\n7,wrong,fail\n\
                     12345678901234567890123,wrong,\n";
const EXPECTED: [&str; 3] = ["007 correct pass", "7 wrong fail", "12345678901234567890123 wrong -"];

#[test]
fn every_way_of_saving_gives_the_same_rows() {
    let quoted = PLAIN.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\"")));
    let saved = [
        PLAIN.to_owned(),
        PLAIN.trim_end().to_owned(),
        format!("\u{feff}{PLAIN}"),
        PLAIN.replace('\n', "\r\n"),
        PLAIN.replace('\n', "\r"),
        PLAIN.replace('\n', "\n\n"),
        PLAIN.replace('\n', "\n,,\n"),
        PLAIN.replace('\n', "\n  \n"),
        PLAIN.replace('\n', ",\n"),
        PLAIN.replacen('\n', ",\n", 1),
        PLAIN.replace(',', ";"),
        PLAIN.replace(',', "\t"),
        PLAIN.replace(',', "|"),
        PLAIN.replace(',', " , "),
        PLAIN.replace("ground_truth", "Ground Truth"),
        format!("sep=;\n{}", PLAIN.replace(',', ";")),
        format!("Results, second run\n\nct,3\n{PLAIN}"),
        format!("Results,,\n,,\n{PLAIN}"),
        quoted.collect(),
    ];
    for text in saved {
        assert_eq!(rows("a.csv", &text, ""), EXPECTED, "{text:?}");
    }
}

#[test]
fn utf16_is_read_by_its_mark() {
    let units = || "\u{feff}".encode_utf16().chain(PLAIN.encode_utf16());
    assert_eq!(rows("a.txt", units().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), ""), EXPECTED);
    assert_eq!(rows("a.csv", units().flat_map(u16::to_be_bytes).collect::<Vec<_>>(), ""), EXPECTED);
}

#[test]
fn another_encoding_has_to_be_named() {
    let bytes = [HEADER.as_bytes(), b"\ncaf\xe9,wrong,pass\n"].concat();
    refused("a.csv", &bytes, "", &["row 2 is not UTF-8 text", "--encoding"]);
    assert_eq!(rows("a.csv", &bytes, "encoding = 'windows-1252'"), ["café wrong pass"]);
}

#[test]
fn decimal_commas_are_numbers_unless_they_could_be_thousands() {
    let file = |separator: &str, scores: [&str; 2]| {
        let text =
            format!("action_id|ground_truth|score\na|wrong|{}\nb|wrong|{}", scores[0], scores[1]);
        text.replace('|', separator)
    };
    let expected = ["a wrong fail", "b wrong pass"];
    assert_eq!(rows("a.csv", file(";", ["1,234", "3"]), "threshold = 2"), expected);
    assert_eq!(rows("a.csv", file(",", ["\"0,5\"", "\"2,125\""]), "threshold = 2"), expected);
    refused(
        "a.tsv",
        file("\t", ["1,234", "3"]),
        "threshold = 2",
        &["row 2", "`1,234` is not a number"],
    );
    refused(
        "a.csv",
        file(";", ["1.234", "0,5"]),
        "threshold = 2",
        &["row 3", "`0,5` is not a number"],
    );
}

#[test]
fn quoted_cells_hold_separators_quotes_and_lines() {
    let text = format!("{HEADER},note\na,wrong,pass,\"x,\"\"y\"\"\nz\"\nb,wrong,fail,5\" disk\n");
    let dataset = Folder::new().read("a.csv", text, "").unwrap();
    assert_eq!(cells(&dataset, &["action_id", "note"]), ["a x,\"y\"\nz", "b 5\" disk"]);
}

#[test]
fn a_row_of_the_wrong_length_is_refused() {
    let check = |body, row| refused("a.csv", format!("{HEADER}\n{body}"), "", &[row]);
    check("a,wrong,pass\nb,wrong", "row 3 does not have the header's 3 cells: it has 2");
    check("a,wrong,pass\nb,wrong\nc,wrong,pass,x\n", "row 3");
    check("a,wrong,pass,x\nb,wrong,pass\n", "row 2 does not have the header's 3 cells: it has 4");
    check("\"a\",wrong,pass,\nb,wrong\n", "row 3 does not have");
}

#[test]
fn an_unclosed_quote_never_swallows_rows() {
    for last in ["", "5\" disk"] {
        let text = format!("{HEADER},note\na,correct,pass,\"oops\nb,wrong,pass,{last}\n");
        refused("a.csv", text, "", &["row 2 opens a quotation"]);
    }
}

#[test]
fn data_above_the_header_is_not_taken_for_a_title() {
    refused(
        "a.csv",
        format!("a,wrong,\n{HEADER}\nb,correct,pass\n"),
        "",
        &["row 1 looks like data"],
    );
}

#[test]
fn empty_and_half_written_files_are_refused() {
    refused("a.csv", " \n", "", &["is empty"]);
    refused("a.csv", format!("{PLAIN}\0\0\0\0"), "", &["NUL character on line 5"]);
    refused("a.csv.gz", [0x1f, 0x8b, 8, 0], "", &["not readable as gzip"]);
    assert!(rows("a.csv", HEADER, "").is_empty());
}

#[test]
fn errors_name_the_line_that_a_person_sees() {
    for (body, row) in
        [("a,wrong,pass\r\n", "row 5"), ("\r\n\"a\r\nb\",wrong,pass\r\n,,\r\n", "row 8")]
    {
        let text = format!("Title\r\n\r\n{HEADER}\r\n{body}z,wrong,maybe\r\n");
        refused("a.csv", text, "", &[row, "`maybe`"]);
    }
}

#[test]
fn a_file_of_many_chunks_loses_no_row() {
    for (quote, lines) in [("", 1), ("\"", 1), ("\"", 3)] {
        let line =
            |id| format!("{quote}{id:a>60}{}{quote},wrong,pass\r\n", "\n.".repeat(lines - 1));
        let text = format!("{HEADER}\r\n{}", (0..60_000).map(line).collect::<String>());
        let counts =
            Folder::new().read("a.csv", &text, "").unwrap().count(&Query::default()).unwrap();
        assert_eq!(counts.groups[0].sample.tally.count(|_| true), 60_000);
        assert_eq!(counts.origin.dataset_sha256, Digest::of(&text));
        refused("a.csv", text + "z,wrong,maybe", "", &[&format!("row {}", 60_000 * lines + 2)]);
    }
}

#[test]
fn a_row_of_totals_is_not_a_case() {
    let table = |last: &str| format!("{HEADER},score\nsum,wrong,,1\n{last}\n");
    refused("a.csv", table("Total:,,,1"), "", &["row 3 looks like a total"]);
    refused(
        "a.xlsx",
        workbook(&[("S", &table("\nAverage,,,=1"))]),
        "",
        &["row 4 looks like a total"],
    );
    assert_eq!(rows("a.csv", table("b,,,1"), ""), ["sum wrong -", "b - -"]);
}

#[test]
fn a_mark_inside_the_file_is_read_alike_wherever_it_is() {
    let text = format!("{HEADER}\n\u{feff}a,wrong,pass\n\u{feff}a,wrong,pass\n");
    refused("a.csv", text, "", &["is repeated"]);
}

#[test]
fn a_no_break_space_does_not_split_a_group() {
    let text = format!("{HEADER},verifier_id\na,correct,pass,my judge\nb,wrong,pass,my\u{a0}judge");
    let counts = Folder::new().read("a.csv", text, "").unwrap().count(&Query::default()).unwrap();
    assert_eq!(counts.verifiers, [Some("my judge".to_owned())]);
}

#[test]
fn a_row_of_units_is_not_a_case() {
    refused("a.csv", format!("{HEADER},score\n,,,(%)\na,wrong,pass,1"), "", &["row 2", "missing"]);
}

#[test]
fn packed_files_that_were_joined_are_read_whole_or_refused() {
    let gzip = |text: &str| {
        let mut packed = Vec::new();
        std::io::copy(
            &mut flate2::read::GzEncoder::new(text.as_bytes(), Default::default()),
            &mut packed,
        )
        .unwrap();
        packed
    };
    let zstd = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    for (name, pack) in [("a.csv.gz", &gzip as &dyn Fn(&str) -> Vec<u8>), ("a.csv.zst", &zstd)] {
        let joined =
            [pack(&format!("{HEADER}\na,correct,pass\n")), pack("b,wrong,pass\n")].concat();
        assert_eq!(rows(name, &joined, ""), ["a correct pass", "b wrong pass"]);
        refused(name, &joined[..joined.len() - 9], "", &["not readable"]);
    }
}

/// Every version of the file that is ever on disk has escapes, since the writer adds those at the
/// start before it removes those at the end. Only a mix of two versions has none.
#[cfg(unix)]
#[test]
fn a_file_that_is_being_rewritten_never_gives_a_mix_of_its_versions() {
    use std::os::unix::fs::FileExt;
    let (folder, count) = (Folder::new(), 20_000);
    let row = |id| format!("{id:08},wrong,fail,{}\n", "x".repeat(200));
    let text = format!("{HEADER},note\n{}", (0..count).map(row).collect::<String>());
    let ends = [text.find("fail").unwrap(), text.rfind("fail").unwrap()].map(|at| at as u64);
    let path = folder.write("a.csv", &text);
    let file = std::fs::File::options().write(true).open(&path).unwrap();
    for delay in (0..4000).step_by(200) {
        file.write_all_at(b"pass", ends[1])
            .and_then(|()| file.write_all_at(b"fail", ends[0]))
            .unwrap();
        let opened = std::thread::scope(|threads| {
            let reader =
                threads.spawn(|| Ok(crate::support::open(&path, "")?.count(&Query::default())?));
            std::thread::sleep(std::time::Duration::from_micros(delay));
            file.write_all_at(b"pass", ends[0])
                .and_then(|()| file.write_all_at(b"fail", ends[1]))
                .unwrap();
            reader.join().unwrap()
        });
        match opened {
            Ok(counts) => {
                assert!(counts.groups[0].sample.tally.count(|cell| cell.escaped()) > 0);
            }
            changed => {
                crate::support::assert_refused(changed, &["changed while it was being read"])
            }
        }
    }
}

#[test]
fn folder_names_are_columns_and_part_of_the_digest() {
    let counts = |tier: &str| {
        let (folder, inner) = (Folder::new(), format!("ct={tier}/verifier_id=a%2Fb"));
        std::fs::create_dir_all(folder.path().join(&inner)).unwrap();
        folder.write(&format!("{inner}/part-0.csv"), PLAIN);
        crate::support::open(folder.path(), "").unwrap().count(&Query::default()).unwrap()
    };
    let group = counts("2").groups.remove(0);
    assert_eq!((group.verifier.as_deref(), group.tier), (Some("a/b"), "2".parse().ok()));
    assert_ne!(counts("2").origin, counts("3").origin);
}
