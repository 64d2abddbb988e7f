//! Bad input is an error that names its cause, and never a smaller count.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, Float64Array, Int32Array, RecordBatch};
use laas_evalset::Query;
use laas_samples::Set;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use xxhash_rust::xxh3::xxh3_64;

use crate::{LABELS, count, open, write};

fn clean(rows: usize) -> Set {
    Set::new(LABELS).with(rows, "correct,pass")
}

fn with_ids(ids: ArrayRef) -> RecordBatch {
    let labels = clean(ids.len()).batch().unwrap();
    RecordBatch::try_from_iter([
        ("action_id", ids),
        ("ground_truth", labels.column(1).clone()),
        ("verifier_verdict", labels.column(2).clone()),
    ])
    .unwrap()
}

#[track_caller]
fn assert_refused(batches: &[RecordBatch], parts: &[&str]) {
    let error = count(batches, &Query::default()).unwrap_err().to_string();
    assert!(parts.iter().all(|part| error.contains(part)), "{error}");
}

#[test]
fn a_repeat_is_found_across_files_types_and_outer_spaces() {
    let mut text = clean(20_000);
    text.push("\u{a0}42 ,correct,pass");
    let numbers = with_ids(Arc::new(Int32Array::from(vec![7, 42])));
    assert_refused(
        &[numbers, text.batch().unwrap()],
        &["`42` is repeated", "0.parquet` row 2 and", "1.parquet` row 20001"],
    );
}

#[test]
fn different_ids_with_one_hash_are_not_a_repeat() {
    // XXH3 multiplies the two halves of a 16-byte input, each mixed with a constant. Cancelling
    // either constant makes the product zero, and leaves a sum that the other half can match.
    let (low, high, other) = (
        0x1f67_b3b7_a4a4_4072_u64 ^ 0x78e5_c0cc_4ee6_79cb,
        0x2172_ffcc_7dd0_5a82_u64 ^ 0x8e24_43f7_7446_08b8,
        0x1234_u64,
    );
    let id = |first: u64, second: u64| [first.to_le_bytes(), second.to_le_bytes()].concat();
    let ids = [id(low, high ^ other), id(low ^ other.swap_bytes(), high)];
    assert_eq!(xxh3_64(&ids[0]), xxh3_64(&ids[1]));
    let counts =
        count(&[with_ids(Arc::new(BinaryArray::from_iter_values(ids)))], &Query::default());
    assert_eq!(counts.unwrap().groups[0].sample.tally.rows(), 2);
}

#[test]
fn a_row_that_cannot_be_placed_is_an_error() {
    let columns = ["action_id", "ct", "verifier_id", "actor_id", "epoch", "cluster"];
    for (at, column) in columns.into_iter().enumerate() {
        for blank in ["", "  "] {
            let mut set = Set::new(&format!("{} {LABELS}", columns[1..].join(" ")))
                .with(9, "2,v,a,1,c,correct,pass");
            set.rows[4][at] = blank.into();
            assert_refused(
                &[set.batch().unwrap()],
                &[&format!("row 5, column `{column}`: the value is missing")],
            );
        }
    }
    assert_refused(
        &[with_ids(Arc::new(Float64Array::from(vec![1.0, 1e17])))],
        &["row 2", "not an exact id"],
    );
    assert_refused(
        &[with_ids(Arc::new(Float64Array::from(vec![1.0, f64::NAN])))],
        &["row 2", "missing"],
    );
}

#[test]
fn the_earliest_bad_label_is_the_one_named() {
    let bad = |rows, label: &str| clean(rows).with(2, &format!("wrong,{label}")).batch().unwrap();
    assert_refused(
        &[bad(30_000, "passed"), bad(0, "ok")],
        &["0.parquet` row 30001, column `verifier_verdict`: `passed`"],
    );
}

#[test]
fn columns_must_be_unambiguous_and_the_same_in_every_file() {
    let clustered =
        Set::new(&format!("{LABELS} cluster")).with(1, "correct,pass,c").batch().unwrap();
    assert_refused(
        &[clean(0).batch().unwrap(), clustered],
        &["has a column `cluster` and", "does not"],
    );
    let twice =
        Set::new(&format!("{LABELS} Ground-Truth")).with(1, "correct,pass,wrong").batch().unwrap();
    assert_refused(&[twice], &["more than one column named `ground_truth`"]);
}

#[test]
fn one_case_cannot_be_in_two_clusters() {
    let mut set = Set::new(&format!("{LABELS} epoch cluster"));
    (1..=3).for_each(|epoch| set.push(&format!("only,correct,pass,{epoch},{epoch}")));
    assert_refused(
        &[set.batch().unwrap()],
        &["`only` has one cluster on", "row 1 and another on", "row 2"],
    );
}

#[test]
fn a_file_that_changes_while_it_is_read_gives_no_counts() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let rows = |verdict: &str| clean(50_000).with(1, &format!("wrong,{verdict}")).batch().unwrap();
    write(file.path(), &rows("abstain"));
    let dataset = open(file.path()).unwrap();
    dataset.digest().unwrap();
    write(file.path(), &rows("pass   "));
    assert!(
        dataset
            .count(&Query::default())
            .unwrap_err()
            .to_string()
            .contains("changed while it was being read")
    );
}

#[test]
fn a_damaged_file_is_an_error_or_has_all_its_rows() {
    let (rng, file) = (&mut ChaCha8Rng::seed_from_u64(4), tempfile::NamedTempFile::new().unwrap());
    let whole = clean(100).with(10, "wrong,pass").parquet().unwrap();
    let rows = |bytes: &[u8]| {
        std::fs::write(file.path(), bytes).unwrap();
        open(file.path())
            .and_then(|dataset| dataset.count(&Query::default()))
            .map(|c| c.groups[0].sample.tally.rows())
            .ok()
    };
    assert!((0..whole.len()).step_by(7).all(|length| rows(&whole[..length]).is_none()));
    for at in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[at] = rng.random();
        assert!(rows(&damaged).is_none_or(|rows| rows == 110), "byte {at}");
    }
}
