//! The counts depend on the rows and on nothing else.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_schema::DataType;
use laas_counts::{Cell, Selection};
use laas_evalset::Query;
use laas_evidence::Digest;
use laas_samples::Set;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterVersion};
use rand::rngs::ChaCha8Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use crate::{LABELS, count, open, write_with};

/// Two verifiers' rows, with whichever of `cluster`, `actor_id` and `epoch` are named.
pub fn random_set(rng: &mut ChaCha8Rng, cases: u32, extra: &[&str]) -> Set {
    let mut set = Set::new(&format!("verifier_id ct stratum {LABELS} {}", extra.join(" ")));
    for case in 0..cases {
        let truth = ["correct", " Correct", "WRONG", ""].choose(rng).unwrap();
        let (tier, stratum) = (rng.random_range(2..4), rng.random_range(0..40));
        for run in 0..if extra.iter().any(|name| *name != "cluster") { 2 } else { 1 } {
            let more = extra
                .iter()
                .map(|name| format!(",{}", if *name == "cluster" { case / 7 } else { run }));
            let more: String = more.collect();
            for verifier in ["a", "b"] {
                let verdict = ["pass", "Pass ", "fail", "abstain", "indeterminate", "error", ""]
                    .choose(rng)
                    .unwrap();
                set.push(&format!(
                    "{case},{verifier},{tier},a long stratum name {stratum},{truth},{verdict}{more}"
                ));
            }
        }
    }
    set
}

pub fn by_stratum() -> Query {
    Query { slice_by: vec!["Stratum".into()], ..Query::default() }
}

#[test]
fn counts_and_clusters_equal_those_of_a_plain_loop() {
    for extra in [&["cluster"][..], &["epoch"], &["actor_id"], &["cluster", "epoch"]] {
        let set = random_set(&mut ChaCha8Rng::seed_from_u64(1), 3000, extra);
        let counts = count(&[set.batch().unwrap()], &Query::default()).unwrap();
        assert_eq!(counts.groups.len(), 4);
        for group in counts.groups {
            let ours = |row: &&Vec<String>| {
                Some(&row[1]) == group.verifier.as_ref() && row[2].parse().ok() == group.tier
            };
            let mut clusters: BTreeMap<&str, (u64, u64)> = BTreeMap::new();
            for row in set.rows.iter().filter(ours) {
                let cluster =
                    clusters.entry(&row[if extra[0] == "cluster" { 6 } else { 0 }]).or_default();
                *cluster = (
                    cluster.0
                        + u64::from(row[4] == "WRONG" && row[5].to_lowercase().trim() == "pass"),
                    cluster.1 + 1,
                );
            }
            let mut expected: Vec<_> = clusters.into_values().collect();
            let kinds = group.sample.clusters.iter();
            let mut actual: Vec<_> = kinds
                .flat_map(|(t, n)| vec![(t.count(Cell::escaped), t.rows()); *n as usize])
                .collect();
            expected.sort_unstable();
            actual.sort_unstable();
            assert_eq!(actual, expected);
            assert_eq!(
                group.sample.tally.count(Cell::escaped),
                expected.iter().map(|c| c.0).sum::<u64>()
            );
        }
    }
}

#[test]
fn row_order_file_splitting_and_thread_count_change_nothing() {
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    let stack = Selection { all_of: vec!["a".into(), "b".into()], ..Selection::default() };
    for extra in [&[][..], &["cluster"], &["actor_id"], &["cluster", "epoch"]] {
        for query in [by_stratum(), Query { selection: stack.clone(), ..by_stratum() }] {
            let mut set = random_set(rng, 600, extra);
            let expected = count(&[set.batch().unwrap()], &query).unwrap().groups;
            for threads in [1, 3, 8] {
                set.rows.shuffle(rng);
                let parts = set.rows.chunks(rng.random_range(100..1000));
                let batches: Vec<_> = parts
                    .map(|rows| {
                        Set { rows: rows.to_vec(), columns: set.columns.clone() }.batch().unwrap()
                    })
                    .collect();
                let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
                assert!(pool.install(|| count(&batches, &query)).unwrap().groups == expected);
            }
        }
    }
}

#[test]
fn codec_encoding_and_column_type_change_nothing_and_the_digest_is_the_files() {
    let (folder, batch) = (
        tempfile::tempdir().unwrap(),
        random_set(&mut ChaCha8Rng::seed_from_u64(3), 5000, &[]).batch().unwrap(),
    );
    let (path, expected) = (
        folder.path().join("set.parquet"),
        count(std::slice::from_ref(&batch), &by_stratum()).unwrap().groups,
    );
    let check = |batch: &RecordBatch, properties| {
        write_with(&path, batch, properties);
        let counts = open(&path).unwrap().count(&by_stratum()).unwrap();
        assert!(counts.groups == expected);
        assert_eq!(counts.origin.dataset_sha256, Digest::of(std::fs::read(&path).unwrap()));
    };
    let new = WriterProperties::builder;
    for codec in ["snappy", "gzip(1)", "brotli(1)", "lz4", "lz4_raw", "zstd(1)"] {
        check(&batch, new().set_compression(codec.parse::<Compression>().unwrap()));
    }
    for encoding in [Encoding::PLAIN, Encoding::DELTA_BYTE_ARRAY, Encoding::DELTA_LENGTH_BYTE_ARRAY]
    {
        check(
            &batch,
            new()
                .set_dictionary_enabled(false)
                .set_encoding(encoding)
                .set_writer_version(WriterVersion::PARQUET_2_0),
        );
    }
    check(
        &batch,
        new()
            .set_dictionary_page_size_limit(64)
            .set_write_batch_size(50)
            .set_max_row_group_row_count(Some(777)),
    );

    let dictionary = DataType::Dictionary(Box::new(DataType::Int16), Box::new(DataType::Utf8));
    let numbers =
        [DataType::Int32, DataType::UInt64, DataType::Float64, DataType::Decimal128(20, 0)];
    for (number, text) in numbers.into_iter().zip([
        dictionary,
        DataType::Binary,
        DataType::LargeUtf8,
        DataType::Utf8View,
    ]) {
        let columns =
            batch.schema_ref().fields().iter().zip(batch.columns()).map(|(field, array)| {
                let target = if ["action_id", "ct"].contains(&field.name().as_str()) {
                    &number
                } else {
                    &text
                };
                (
                    field.name().to_uppercase().replace('_', " "),
                    arrow_cast::cast(array, target).unwrap(),
                )
            });
        check(&RecordBatch::try_from_iter(columns).unwrap(), new());
    }
}

#[test]
fn one_large_row_group_is_shared_out_without_losing_or_repeating_a_row() {
    let rows = (1 << 20) + 12_345;
    let text = |value: fn(i64) -> &'static str| {
        Arc::new(StringArray::from_iter_values((0..rows).map(value))) as ArrayRef
    };
    let batch = RecordBatch::try_from_iter([
        ("action_id", Arc::new(Int64Array::from_iter_values(0..rows)) as ArrayRef),
        ("ground_truth", text(|row| if row % 1000 == 0 { "wrong" } else { "correct" })),
        ("verifier_verdict", text(|row| if row >= 1_000_000 { "pass" } else { "fail" })),
    ]);
    let file = tempfile::NamedTempFile::new().unwrap();
    write_with(
        file.path(),
        &batch.unwrap(),
        WriterProperties::builder().set_max_row_group_row_count(None),
    );
    let tally =
        open(file.path()).unwrap().count(&Query::default()).unwrap().groups.remove(0).sample.tally;
    assert_eq!((tally.rows(), tally.count(Cell::escaped)), (1_060_921, 61));
}
