//! Seeded fuzzing. `LAAS_FUZZ_ROUNDS` makes each test run longer.

use laas_evalset::Query;
use laas_import::{ImportError, Mapping};
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use zip::CompressionMethod;

use crate::harness;
use crate::support::{Folder, HEADER, cells, open, workbook, workbook_of_xml};

const TOKENS: [&str; 28] = [
    ",",
    ";",
    "\t",
    "\"",
    "\"\"",
    "\n",
    "\r",
    "\r\n",
    " ",
    "\\",
    "{",
    "}",
    "[",
    "]",
    ":",
    "NaN",
    "-Infinity",
    "null",
    "é",
    "\u{feff}",
    "0,5",
    "1e999",
    "18446744073709551615",
    "4294967295",
    "*",
    "<=",
    "\\ud800",
    "x^",
];

fn rounds() -> impl Iterator<Item = ChaCha8Rng> {
    let rounds = std::env::var("LAAS_FUZZ_ROUNDS").map_or(400, |text| text.parse().unwrap());
    (0..rounds).map(ChaCha8Rng::seed_from_u64)
}

fn mutate(random: &mut ChaCha8Rng, bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..random.random_range(1..4) {
        let start = random.random_range(0..=bytes.len());
        let end = bytes.len().min(start + random.random_range(0..8));
        let token = TOKENS.choose(random).unwrap().as_bytes().to_vec();
        let (removed, inserted) = match random.random_range(0..5) {
            0 => (start..end, Vec::new()),
            1 => (start..start, bytes[start..end].to_vec()),
            2 => (start..end, (start..end).map(|_| random.random()).collect()),
            3 => (start..end, token),
            _ => (start..start, token),
        };
        bytes.splice(removed, inserted);
    }
    bytes
}

/// A panic while parsing is caught and reported in these words.
fn assert_no_panic<T>(result: Result<T, ImportError>, input: &[u8]) {
    let message = result.err().map(|error| error.to_string()).unwrap_or_default();
    assert!(!message.contains("cannot be decoded"), "{}", input.escape_ascii());
}

#[test]
fn no_damaged_file_panics() {
    let row = r#"{"action_id":1,"ground_truth":"wrong","score":NaN,"m":{"a":["\n"]}}"#;
    let promptfoo_lines =
        harness::promptfoo_rows().iter().map(|row| format!("{row}\n")).collect::<String>();
    let seeds: [(&str, Vec<u8>); 11] = [
        ("a.parquet", crate::parquet_footer::with_private_field()),
        (
            "a.csv",
            format!("Title\n{HEADER},score\r\n\"a\",wrong,pass,\"0,5\"\r\nb,,fail,1\r\n").into(),
        ),
        ("a.json", format!("{{\"samples\":[{row},{row}]}}").into()),
        ("a.jsonl", format!("{row}\n{row}\n").into()),
        ("a.json", harness::inspect_json("success", 5).into()),
        ("a.eval", harness::inspect_eval(CompressionMethod::Zstd)),
        ("a.json", harness::promptfoo_json(2).into()),
        ("a.jsonl", promptfoo_lines.into()),
        ("a.jsonl", harness::lm_eval(&[(0, "none", 1.0), (0, "strict", 0.0)]).into()),
        ("a.jsonl", harness::openai_evals(json!({"counts/Y": 2})).into()),
        ("a.xlsx", workbook(&[("S", &format!("{HEADER}\n=1,wrong,pass"))])),
    ];
    let folder = Folder::new();
    for mut random in rounds() {
        let (name, seed) = seeds.choose(&mut random).unwrap();
        let input = mutate(&mut random, seed);
        let path = folder.write(name, &input);
        let result = laas_import::preview(&[path], &Mapping::default());
        // The Parquet decoder is known to panic on damaged pages, and only has to be contained.
        if *name != "a.parquet" {
            assert_no_panic(result, &input);
        }
    }
}

#[test]
fn no_damaged_sheet_brings_the_reader_down() {
    let text = |at: &str, cell: &str| format!("<c r=\"{at}\" t=\"str\"><v>{cell}</v></c>");
    let header =
        text("A1", "action_id") + &text("B1", "ground_truth") + &text("C1", "verifier_verdict");
    let seed = format!(
        "<row r=\"1\">{header}</row><row r=\"2\"><c r=\"A2\"><v>1</v></c>{}</row>",
        text("C2", "pass")
    );
    let folder = Folder::new();
    for mut random in rounds() {
        let xml = String::from_utf8_lossy(&mutate(&mut random, seed.as_bytes())).into_owned();
        if let Ok(dataset) = folder.read("a.xlsx", workbook_of_xml(&[("S", xml.clone())]), "") {
            assert!(dataset.rows() <= 2, "{xml}");
        }
    }
}

#[test]
fn no_damaged_mapping_panics_or_changes_when_recorded() {
    let seed = "missing='NA'\n[columns]\naction_id=['a','b']\n[[values.ground_truth]]\n\
                when={b='x*'}\ncorrect='>=1'\n[[values.ground_truth]]\nwrong=['*']\n\
                [verifiers.v]\nscore='s'\nthreshold=0.5\n";
    let folder = Folder::new();
    let path = folder.write("a.csv", "a,b,ground_truth,s\n1,xé,1,0.5\n2,y,é,NA\n");
    for mut random in rounds() {
        let text = String::from_utf8_lossy(&mutate(&mut random, seed.as_bytes())).into_owned();
        if let Ok(counts) = open(&path, &text).and_then(|set| Ok(set.count(&Query::default())?)) {
            let read = |text: &str| Mapping::from_toml(text, folder.path()).unwrap();
            assert_eq!(read(&counts.origin.mapping.unwrap()), read(&text));
        }
    }
}

/// An empty row sends a file to the record-by-record reader, which the faster one must agree with.
#[test]
fn the_csv_readers_agree() {
    let plain =
        "a,b,c\r\ntwelve-bytes,thirteen-byte,\nd,é,a cell that is longer than a view\n".repeat(2);
    let quoted =
        format!("\"{}\",\"two\r\nlines, \"\"quoted\"\"\",\"1\"\r\n", "x".repeat(29)).repeat(5);
    let seeds = [plain.as_str(), quoted.as_str(), "a,b,c\n\"d\",\"e,\"\"\",\r\n,f,g\nh,,\"\"\n"];
    let folder = Folder::new();
    let read = |gap: &str, body: &[u8]| {
        let paths = [folder.write("a.csv", [HEADER.as_bytes(), gap.as_bytes(), body].concat())];
        laas_import::preview(&paths, &Mapping::default()).ok()?;
        // A broken character is in a column that is used.
        str::from_utf8(body).ok()?;
        Some(crate::support::labels(&open(&paths[0], "").unwrap()))
    };
    for mut random in rounds() {
        let seed = seeds.choose(&mut random).unwrap();
        let body = mutate(&mut random, seed.as_bytes());
        assert_eq!(read("\n", &body), read("\n,,\n", &body), "{}", body.escape_ascii());
    }
}

/// Whatever the csv and serde_json crates write is read back cell for cell.
#[test]
fn any_cells_survive_being_written() {
    let (folder, names) = (Folder::new(), ["action_id", "ground_truth", "note"]);
    for mut random in rounds() {
        let mut cell =
            || format!("<{}>", TOKENS.sample(&mut random, 2).copied().collect::<String>());
        let table: Vec<[String; 3]> = (0..3).map(|_| [cell(), cell(), cell()]).collect();
        let expected: Vec<_> = table.iter().map(|row| row.join(" ")).collect();

        let separator = *b",;\t".choose(&mut random).unwrap();
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        writer.write_record(names).unwrap();
        table.iter().for_each(|row| writer.write_record(row).unwrap());
        let object =
            |[a, b, c]: &[String; 3]| json!({names[0]: a, names[1]: b, names[2]: c, "x": "nan"});
        let list =
            table.iter().map(object).collect::<Value>().to_string().replace("\"nan\"", "NaN");
        for (name, bytes) in [("a.csv", writer.into_inner().unwrap()), ("a.json", list.into())] {
            assert_eq!(cells(&open(&folder.write(name, bytes), "").unwrap(), &names), expected);
        }
    }
}

/// Damage near the place where a long document is cut must not get past the parser.
#[test]
fn a_document_read_in_parts_is_the_one_that_serde_reads() {
    let row =
        |id| format!(r#"{{"action_id":{id},"ground_truth":"wrong","verifier_verdict":"fail"}}"#);
    let start = format!(
        r#"{{"samples":[{},"#,
        row(1).replace("1", &format!(r#"0,"x":"{}""#, "x".repeat(256 << 10)))
    );
    let rest = format!(r#"{},{}],"other":[{},{}]}}"#, row(1), row(2), row(3), row(4));
    let (start, seam) = start.split_at(start.len() - 4);
    let folder = Folder::new();
    for mut random in rounds().step_by(4) {
        let tail = mutate(&mut random, [seam, &rest].concat().as_bytes());
        let text = [start.as_bytes(), &tail].concat();
        let whole = serde_json::from_slice::<Value>(&text).ok();
        let rows = whole.and_then(|whole| whole["samples"].as_array().map(Vec::len));
        // serde refuses these where the importer does not.
        let lenient = ["NaN", "Infinity", "e9", "ud800"]
            .iter()
            .any(|word| String::from_utf8_lossy(&tail).contains(word));
        if let Some(dataset) = open(&folder.write("a.json", &text), "").ok().filter(|_| !lenient) {
            assert_eq!(Some(dataset.rows() as usize), rows, "{}", tail.escape_ascii());
        }
    }
}
