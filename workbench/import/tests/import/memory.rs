//! Tables in memory, and their digests.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_cast::cast;
use arrow_schema::DataType;
use laas_evalset::Dataset;
use laas_evidence::Digest;
use laas_import::{Mapping, MemoryTable};

use crate::support::cells;

fn open(columns: &[(&str, ArrayRef)], batch_rows: usize) -> Dataset {
    let whole = RecordBatch::try_from_iter(columns.iter().cloned()).unwrap();
    let batch = |at: usize| whole.slice(at, batch_rows.min(whole.num_rows() - at));
    let batches = (0..whole.num_rows()).step_by(batch_rows).map(batch).collect();
    let table = MemoryTable { name: "table".into(), schema: whole.schema(), batches };
    laas_import::open_with(&[], &[table], &Mapping::default(), &[]).unwrap()
}

fn digest(columns: &[(&str, ArrayRef)], batch_rows: usize) -> Digest {
    open(columns, batch_rows).digest().unwrap()
}

#[test]
fn the_digest_does_not_depend_on_the_layout() {
    // The first block has few values, and the others many.
    let some = |at: i64| (at % 7 != 0).then_some(if at < 9000 { at % 64 / 2 } else { at / 3 });
    let numbers: ArrayRef = Arc::new((0..20_000).map(some).collect::<Int64Array>());
    let text = cast(&numbers, &DataType::Utf8).unwrap();
    let expected = digest(&[("a", numbers.clone()), ("b", text.clone())], 20_000);
    let coded = DataType::Dictionary(DataType::UInt32.into(), DataType::Utf8.into());
    for (layout, batch_rows) in
        [(DataType::LargeUtf8, 999), (DataType::Utf8View, 8192), (coded, 8193)]
    {
        let columns = [("b", cast(&text, &layout).unwrap()), ("a", numbers.clone())];
        assert_eq!(digest(&columns, batch_rows), expected, "{layout}");
        let shown = (0..20_000).map(|at| some(at).map_or("-".to_owned(), |n| n.to_string()));
        assert!(cells(&open(&columns, batch_rows), &["b"]).into_iter().eq(shown), "{layout}");
    }
}

#[test]
fn other_cells_or_names_give_another_digest() {
    let long = [253, 254, 255, 256].map(|length| "a".repeat(length));
    let cells = [None, Some(""), Some("a"), Some("aa"), Some("\u{1}a")];
    let cells: Vec<_> = cells.into_iter().chain(long.iter().map(|text| Some(&**text))).collect();
    let (mut digests, mut tables) = (BTreeSet::new(), 0);
    for name in ["a", "b"] {
        for pair in cells.iter().flat_map(|&one| cells.iter().map(move |&two| vec![one, two])) {
            digests.insert(digest(&[(name, Arc::new(StringArray::from(pair)))], 2));
            tables += 1;
        }
    }
    for last in [None, Some(0), Some(1)] {
        let numbers: Int64Array = std::iter::repeat_n(Some(0), 9000).chain([last]).collect();
        digests.insert(digest(&[("a", Arc::new(numbers))], 5000));
        tables += 1;
    }
    assert_eq!(digests.len(), tables);
}
