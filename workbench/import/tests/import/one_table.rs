//! One logical table, stored in many types, formats, batchings and folder layouts, always gives the
//! counts that this file works out from the table itself.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, FixedSizeBinaryArray, RecordBatch, StringArray, StructArray,
    TimestampSecondArray,
};
use arrow_cast::cast;
use arrow_schema::{DataType, Field, TimeUnit};
use laas_counts::{Sample, Selection};
use laas_evalset::{Dataset, Query};
use laas_import::{ImportError, Mapping, MemoryTable};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use rand::prelude::*;
use rand::rngs::ChaCha8Rng;

use crate::support::{Folder, assert_refused, workbook};

const ROUNDS: u64 = 150;
const MAPPING: &str = "threshold = 0.7\ncolumns.score = 'judge.score'";

#[derive(Clone)]
struct Row {
    id: u64,
    cluster: u64,
    /// Tenths.
    temperature: u64,
    /// Hundredths.
    score: u64,
    hour: i64,
    urgent: bool,
    wrong: bool,
}

fn table(rng: &mut ChaCha8Rng) -> Vec<Row> {
    let row = |id| Row {
        id,
        cluster: rng.random_range(0..12),
        temperature: if id == 0 { 10 } else { *[7, 10, 10].choose(rng).unwrap() },
        score: *[10, 69, 70, 70, 71, 100].choose(rng).unwrap(),
        hour: rng.random_range(0..2),
        urgent: rng.random(),
        wrong: rng.random(),
    };
    (0..60).map(row).collect()
}

fn pick(rng: &mut ChaCha8Rng, spellings: &[String]) -> String {
    spellings.choose(rng).unwrap().clone()
}

fn uuid_bytes(id: u64) -> [u8; 16] {
    u128::from(id + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835).to_be_bytes()
}

/// A row's values, each in one of the spellings that some program gives it.
fn as_text(row: &Row, has_uuids: bool, rng: &mut ChaCha8Rng) -> Vec<(&'static str, String)> {
    let Row { id, cluster, hour, .. } = *row;
    let mut uuid = format!("{:032x}", u128::from_be_bytes(uuid_bytes(id)));
    [20, 16, 12, 8].into_iter().for_each(|at| uuid.insert(at, '-'));
    let ids = match has_uuids {
        true => [uuid.to_uppercase(), format!(" {uuid}"), uuid],
        false => [format!("{id}"), format!("{id}.0"), format!("{id}\u{a0}")],
    };
    let clusters = ["caf\u{e9} ", "cafe\u{301}\u{a0}", "CAF\u{c9}  \u{200b}"];
    let temperature = row.temperature as f64 / 10.0;
    let temperatures =
        [format!("{temperature}"), format!("{temperature:.1}"), format!("{temperature:.1e}")];
    let times = [
        format!("1970-01-01T0{hour}:00:00Z"),
        format!("1970-01-01 0{hour}:00:00.000"),
        format!("1970-01-01 0{}:00:00+02:00", hour + 2),
    ];
    let urgent = row.urgent.to_string();
    vec![
        ("action_id", pick(rng, &ids)),
        ("cluster", pick(rng, &clusters.map(|name| format!("{name}{cluster}")))),
        ("temperature", pick(rng, &temperatures)),
        ("at", pick(rng, &times)),
        ("urgent", pick(rng, &[urgent.to_uppercase(), urgent])),
        ("ground_truth", if row.wrong { "Wrong" } else { "correct" }.to_owned()),
        ("judge.score", format!("{:.2}", row.score as f64 / 100.0)),
    ]
}

/// A column as text or, more often, in one of the types that can hold it.
fn typed(
    name: &str,
    rows: &[Row],
    text: Vec<String>,
    has_uuids: bool,
    rng: &mut ChaCha8Rng,
) -> ArrayRef {
    use DataType as T;
    let numbers = |value: &dyn Fn(&Row) -> String, kind: &DataType| {
        let text: StringArray = rows.iter().map(|row| Some(value(row))).collect();
        cast(&text, kind).unwrap()
    };
    let coded = T::Dictionary(Box::new(T::Int32), Box::new(T::Utf8));
    let whole = [T::Int64, T::UInt64, T::Int16, T::Float64, T::Float32, T::Decimal128(10, 2)];
    let fractions =
        [T::Float64, T::Float32, T::Float16, T::Decimal128(38, 20), T::Decimal128(4, 2)];
    match if rng.random_bool(0.25) { "" } else { name } {
        "action_id" if has_uuids => Arc::new(
            FixedSizeBinaryArray::try_from_iter(rows.iter().map(|row| uuid_bytes(row.id))).unwrap(),
        ),
        "action_id" => numbers(&|row| row.id.to_string(), whole.choose(rng).unwrap()),
        "temperature" => numbers(
            &|row| (row.temperature as f64 / 10.0).to_string(),
            fractions.choose(rng).unwrap(),
        ),
        "judge.score" => {
            numbers(&|row| (row.score as f64 / 100.0).to_string(), fractions.choose(rng).unwrap())
        }
        "urgent" => Arc::new(rows.iter().map(|row| Some(row.urgent)).collect::<BooleanArray>()),
        "at" => {
            let seconds =
                TimestampSecondArray::from_iter_values(rows.iter().map(|row| row.hour * 3600));
            let unit = *[TimeUnit::Millisecond, TimeUnit::Nanosecond].choose(rng).unwrap();
            let times = cast(&seconds, &T::Timestamp(unit, None)).unwrap().to_data().into_builder();
            let zone =
                [None, Some("UTC"), Some("Europe/Paris")].choose(rng).unwrap().map(Into::into);
            arrow_array::make_array(times.data_type(T::Timestamp(unit, zone)).build().unwrap())
        }
        _ => cast(
            &StringArray::from(text),
            [T::Utf8, T::LargeUtf8, T::Utf8View, T::Binary, coded].choose(rng).unwrap(),
        )
        .unwrap(),
    }
}

struct Part<'a> {
    rows: &'a [Row],
    names: Vec<&'static str>,
    cells: Vec<Vec<String>>,
    has_uuids: bool,
}

impl Part<'_> {
    fn batch(&self, rng: &mut ChaCha8Rng) -> RecordBatch {
        let column = |(at, &name): (usize, &&'static str)| {
            let text = self.cells.iter().map(|row| row[at].clone()).collect();
            let array = typed(name, self.rows, text, self.has_uuids, rng);
            match name.split_once('.').filter(|_| rng.random()) {
                Some((outer, inner)) => {
                    let field = Arc::new(Field::new(inner, array.data_type().clone(), true));
                    (outer, Arc::new(StructArray::from(vec![(field, array)])) as ArrayRef)
                }
                None => (name, array),
            }
        };
        RecordBatch::try_from_iter(self.names.iter().enumerate().map(column)).unwrap()
    }

    fn delimited(&self, separator: &str, quote: &str, end: &str) -> String {
        let line = |cells: Vec<&str>| {
            format!("{quote}{}{quote}{end}", cells.join(&format!("{quote}{separator}{quote}")))
        };
        let rows = self.cells.iter().map(|row| line(row.iter().map(String::as_str).collect()));
        line(self.names.clone()) + &rows.collect::<String>()
    }

    /// A file's ending and contents.
    fn file(&self, rng: &mut ChaCha8Rng) -> (&'static str, Vec<u8>) {
        let object = |row: &Vec<String>| -> serde_json::Value {
            self.names.iter().copied().zip(row.clone()).collect()
        };
        let objects = || self.cells.iter().map(object);
        let lines = || objects().map(|row| format!("{row}\n")).collect::<String>();
        match rng.random_range(0..14) {
            0 => ("csv", self.delimited(",", "", "\n").into()),
            1 => ("csv", self.delimited(";", "\"", "\r\n").into()),
            2 => ("tsv", self.delimited("\t", "", "\n").into()),
            3 => ("xlsx", workbook(&[("Rows", &self.delimited(",", "", "\n"))])),
            4 => ("json", objects().collect::<serde_json::Value>().to_string().into()),
            5 => (
                "json",
                serde_json::json!({"columns": self.names, "data": self.cells}).to_string().into(),
            ),
            6 => ("jsonl", lines().into()),
            7 => ("jsonl.zst", zstd::encode_all(lines().as_bytes(), 1).unwrap()),
            8 => {
                let mut packed =
                    flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
                packed.write_all(self.delimited(",", "", "\n").as_bytes()).unwrap();
                ("csv.gz", packed.finish().unwrap())
            }
            _ => {
                let (batch, mut bytes) = (self.batch(rng), Vec::new());
                let properties = WriterProperties::builder()
                    .set_max_row_group_row_count(Some(rng.random_range(1..40)))
                    .set_dictionary_enabled(rng.random());
                let mut writer =
                    ArrowWriter::try_new(&mut bytes, batch.schema(), Some(properties.build()))
                        .unwrap();
                writer.write(&batch).unwrap();
                writer.close().unwrap();
                ("parquet", bytes)
            }
        }
    }
}

/// Stores the rows below `root` in some way, and opens them.
fn stored(
    mut rows: Vec<Row>,
    has_uuids: bool,
    root: &Path,
    rng: &mut ChaCha8Rng,
) -> Result<Dataset, ImportError> {
    let in_folders = *[None, Some("temperature"), Some("cluster")].choose(rng).unwrap();
    let key = |row: &Row| {
        in_folders.map_or(
            row.id % 3,
            |name| if name == "cluster" { row.cluster } else { row.temperature },
        )
    };
    rows.shuffle(rng);
    rows.sort_by_key(key);
    let (mut tables, mut children) = (Vec::new(), BTreeSet::<PathBuf>::new());
    for (at, rows) in
        rows.chunk_by(|a, b| key(a) == key(b)).flat_map(|same| same.chunks(17)).enumerate()
    {
        let mut text: Vec<_> = rows.iter().map(|row| as_text(row, has_uuids, rng)).collect();
        let is_table = in_folders.is_none() && at == 1 && rng.random();
        let folder = match text[0].iter().find(|(name, _)| Some(*name) == in_folders) {
            Some((name, value)) => format!("{name}={value}"),
            None => ["_hard", ".more", "readme-tasks", "file=CHANGES.md"]
                .choose(rng)
                .unwrap()
                .to_string(),
        };
        text.iter_mut().for_each(|row| row.retain(|(name, _)| Some(*name) != in_folders));
        let names = text[0].iter().map(|(name, _)| *name).collect();
        let cells =
            text.into_iter().map(|row| row.into_iter().map(|(_, cell)| cell).collect()).collect();
        let part = Part { rows, names, cells, has_uuids };
        if is_table {
            let batch = part.batch(rng);
            tables.push(MemoryTable {
                name: "frame".into(),
                schema: batch.schema(),
                batches: vec![batch],
            });
            continue;
        }
        let (ending, contents) = part.file(rng);
        let start = ["part", "readme_", "_", "~"].choose(rng).unwrap();
        std::fs::create_dir_all(root.join(&folder)).unwrap();
        std::fs::write(root.join(&folder).join(format!("{start}{at}.{ending}")), contents).unwrap();
        children.insert(root.join(folder));
    }
    std::fs::write(root.join("_SUCCESS"), "").unwrap();
    children.insert(root.join("_SUCCESS"));
    let paths = if rng.random() { vec![root.to_owned()] } else { children.into_iter().collect() };
    laas_import::open_with(&paths, &tables, &Mapping::from_toml(MAPPING, root)?, &[])
}

fn query() -> Query {
    let filters = [("temperature".to_owned(), "1".to_owned())].into();
    let slice_by = vec!["at".into(), "urgent".into()];
    Query { selection: Selection { filters, ..Selection::default() }, slice_by, ..Query::default() }
}

/// Rows, escapes and clusters.
fn figures(sample: &Sample) -> [u64; 3] {
    let clusters = sample.clusters.iter().map(|(_, copies)| copies).sum();
    let rows = sample.tally.rows();
    [
        rows,
        sample.tally.count(|cell| cell.could_escape()),
        if clusters == 0 { rows } else { clusters },
    ]
}

fn expected(rows: &[Row]) -> BTreeMap<String, [u64; 3]> {
    let mut samples = BTreeMap::<_, Vec<&Row>>::new();
    for row in rows.iter().filter(|row| row.temperature == 10) {
        let time = if row.hour == 0 { "1970-01-01" } else { "1970-01-01T01:00:00" };
        for name in ["all".to_owned(), time.to_owned(), row.urgent.to_string()] {
            samples.entry(name).or_default().push(row);
        }
    }
    let figures = |rows: Vec<&Row>| {
        let escapes = rows.iter().filter(|row| row.wrong && row.score >= 70).count();
        [rows.len(), escapes, rows.iter().map(|row| row.cluster).collect::<BTreeSet<_>>().len()]
            .map(|n| n as u64)
    };
    samples.into_iter().map(|(name, rows)| (name, figures(rows))).collect()
}

#[test]
fn every_form_gives_the_same_counts_and_the_same_cases() {
    for seed in 0..ROUNDS {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let (rows, has_uuids, mut ids) = (table(rng), seed % 2 == 0, BTreeSet::new());
        for folder in [Folder::new(), Folder::new()] {
            let dataset = stored(rows.clone(), has_uuids, folder.path(), rng);
            let dataset = dataset.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            let counts =
                dataset.count(&query()).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            let group = &counts.groups[0];
            let slices = group
                .slices
                .iter()
                .map(|slice| (slice.value.clone().unwrap(), figures(&slice.sample)));
            let found: BTreeMap<_, _> =
                slices.chain([("all".into(), figures(&group.sample))]).collect();
            assert_eq!(found, expected(&rows), "seed {seed}");
            ids.insert(dataset.cases(&query()).unwrap().ids().unwrap());
        }
        assert_eq!(ids.len(), 1, "seed {seed}");
    }
}

#[test]
fn a_repeated_id_is_found_in_every_form() {
    for seed in 0..ROUNDS {
        let (rng, folder) = (&mut ChaCha8Rng::seed_from_u64(seed), Folder::new());
        let mut rows = table(rng);
        rows[59].id = rng.random_range(0..59);
        let dataset = stored(rows, seed % 2 == 0, folder.path(), rng).unwrap();
        assert_refused(dataset.count(&query()).map_err(ImportError::from), &["is repeated"]);
    }
}
