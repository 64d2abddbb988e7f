//! The hashes of ids that version 0.1.0 recorded.

use std::sync::Arc;

use arrow_array::{ArrayRef, FixedSizeBinaryArray, RecordBatch, StringArray};
use laas_evalset::{CaseId, Query};

use crate::{open, write};

const UUID: &str = "6ba7b810-9dad-11d1-80b4-00c04fd430c8";

/// The hash of one id now, and those that version 0.1.0 could have recorded.
fn hashes(id: ArrayRef) -> (CaseId, Vec<CaseId>) {
    let label = |text: &str| Arc::new(StringArray::from(vec![text])) as ArrayRef;
    let columns =
        [("action_id", id), ("ground_truth", label("wrong")), ("verifier_verdict", label("fail"))];
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("a.parquet"), &RecordBatch::try_from_iter(columns).unwrap());
    let (dataset, query) = (open(folder.path()).unwrap(), Query::default());
    let now = dataset.cases(&query).unwrap().ids().unwrap()[0];
    let earlier = dataset.cases_in_other_spellings(&query).unwrap();
    (now, earlier.iter().map(|cases| cases.ids().unwrap()[0]).collect())
}

#[test]
fn ids_are_still_found_under_their_first_hashes() {
    let hash =
        |bytes: &[u8]| *xxhash_rust::xxh3::xxh3_128(bytes).to_be_bytes().first_chunk().unwrap();
    let text = |id: &str| hashes(Arc::new(StringArray::from(vec![id])));
    let bytes = hex::decode(UUID.replace('-', "")).unwrap();
    assert_eq!(text(" case-1"), (hash(b"case-1"), vec![]));
    assert_eq!(text("7.0"), (hash(b"7"), vec![hash(b"7.0")]));
    assert_eq!(text("007"), (hash(b"007"), vec![hash(b"7")]));
    assert_eq!(text(UUID), (hash(UUID.as_bytes()), vec![hash(&bytes)]));
    assert!(text(&UUID.to_uppercase()).1.contains(&hash(UUID.to_uppercase().as_bytes())));
    let (now, earlier) =
        hashes(Arc::new(FixedSizeBinaryArray::try_from_iter([&bytes].into_iter()).unwrap()));
    assert!(now == hash(UUID.as_bytes()) && earlier.contains(&hash(&bytes)));
}
