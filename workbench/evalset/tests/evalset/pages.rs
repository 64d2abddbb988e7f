//! Pages read directly give what Arrow's reader gives.

use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, Int64Array, RecordBatch, StringArray};
use laas_counts::VerifierCounts;
use laas_evalset::{Batches, Dataset, Pages, ParquetFile, Piece, Query, ScanError, Source, Usage};
use laas_evidence::Digest;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterVersion};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::write_with;

/// One column of any file as the `stratum` of an eval set, cut into pieces of `piece_rows`.
struct Strata {
    file: ParquetFile,
    column: usize,
    by_page: bool,
    piece_rows: usize,
    names: [String; 4],
}

impl Source for Strata {
    fn name(&self) -> &str {
        self.file.name()
    }

    fn columns(&self) -> &[String] {
        &self.names
    }

    fn pieces(&self) -> Vec<Piece> {
        let cut = |whole: Piece| {
            (0..whole.rows).step_by(self.piece_rows).map(move |at| Piece {
                offset: whole.offset + at,
                rows: self.piece_rows.min(whole.rows - at),
                ..whole
            })
        };
        self.file.pieces().into_iter().flat_map(cut).collect()
    }

    /// A row's labels follow from its position, so a value in the wrong row changes the counts.
    fn read(&self, piece: Piece, columns: &[(usize, Usage)]) -> Result<Batches<'_>, ScanError> {
        let (mut first, columns) = (piece.part << 32 | piece.offset, columns.to_vec());
        Ok(Box::new(self.file.read(piece, &[(self.column, Usage::Value)])?.map(move |arrays| {
            let strata = arrays?.remove(0);
            let rows = first..first + strata.len();
            first = rows.end;
            let cycle = |labels: &[&str]| {
                let values = rows.clone().map(|row| labels[row % labels.len()]);
                Arc::new(StringArray::from_iter_values(values)) as ArrayRef
            };
            let all = [
                Arc::new(Int64Array::from_iter_values(rows.clone().map(|row| row as i64))),
                cycle(&["correct", "wrong", ""]),
                cycle(&["pass", "fail", "abstain", "indeterminate", "error"]),
                strata,
            ];
            Ok(columns.iter().map(|(at, _)| all[*at].clone()).collect())
        })))
    }

    fn pages(&self, piece: Piece, columns: &[usize]) -> Result<Vec<Option<Pages>>, ScanError> {
        let mut pages = self.file.pages(piece, &[self.column])?.remove(0);
        Ok(columns.iter().map(|&at| pages.take_if(|_| self.by_page && at == 3)).collect())
    }

    fn digest(&self, abandoned: &dyn Fn() -> bool) -> Result<Option<Digest>, ScanError> {
        self.file.digest(abandoned)
    }
}

/// Compares the two ways for each column that has both, and returns how many did.
fn columns_that_agree(path: &Path, piece_rows: usize) -> usize {
    let Ok(file) = ParquetFile::open(path) else { return 0 };
    let Some(&piece) = file.pieces().first() else { return 0 };
    let count = |column, by_page| -> Option<Vec<VerifierCounts>> {
        let names = ["action_id", "ground_truth", "verifier_verdict", "stratum"].map(String::from);
        let file = ParquetFile::open(path).unwrap();
        let source = Box::new(Strata { file, column, by_page, piece_rows, names });
        let query = Query { slice_by: vec!["stratum".into()], ..Query::default() };
        Some(Dataset::new(vec![source], None).unwrap().count(&query).ok()?.groups)
    };
    let has_pages = |&at: &usize| file.pages(piece, &[at]).is_ok_and(|pages| pages[0].is_some());
    let agrees = |&column: &usize| {
        let expected = count(column, false);
        assert!(count(column, true) == expected, "{}, column {column}", path.display());
        expected.is_some()
    };
    (0..file.columns().len()).filter(has_pages).filter(agrees).count()
}

#[test]
fn at_every_index_width_page_size_and_share_of_nulls() {
    let (rng, file) = (&mut ChaCha8Rng::seed_from_u64(5), tempfile::NamedTempFile::new().unwrap());
    for round in 0..24 {
        let (distinct, nulls) = (1 << (round % 12), [0.0, 0.02, 0.6, 1.0, 0.0][round % 5]);
        let mut values = Vec::new();
        while values.len() < 9000 {
            let value = (!rng.random_bool(nulls)).then(|| rng.random_range(0..distinct) - 3);
            let run = if rng.random_bool(0.03) { rng.random_range(1..100) } else { 1 };
            values.extend(std::iter::repeat_n(value, run));
        }
        let text = |n: &i32| format!("{n}{}", "x".repeat(n.unsigned_abs() as usize % 15));
        let texts = values.iter().map(|value| value.as_ref().map(text));
        let wide = values.iter().map(|value| value.map(|n| i64::from(n) << 33));
        let columns: [(_, ArrayRef, _); 3] = [
            ("text", Arc::new(texts.collect::<StringArray>()), round % 5 < 4),
            ("wide", Arc::new(wide.collect::<Int64Array>()), round % 5 < 4),
            ("narrow", Arc::new(Int32Array::from(values)), true),
        ];
        let by_dictionary = round % 7 != 6;
        let version = [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][round / 12];
        let properties = WriterProperties::builder()
            .set_writer_version(version)
            .set_encoding(parquet::basic::Encoding::PLAIN)
            .set_compression([Compression::SNAPPY, Compression::UNCOMPRESSED][round % 3 / 2])
            .set_dictionary_enabled(by_dictionary)
            .set_dictionary_page_size_limit([1 << 20, 3000][round % 2])
            .set_write_batch_size(rng.random_range(50..500))
            .set_data_page_row_count_limit([100, 1500, 20_000][rng.random_range(0..3)]);
        let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
        write_with(file.path(), &batch, properties);
        assert_eq!(columns_that_agree(file.path(), rng.random_range(2000..12_000)), 3);
    }
}

#[test]
#[ignore = "needs LAAS_SHARED_DATA"]
fn in_apache_parquets_own_fixtures() {
    let folder = Path::new(&std::env::var("LAAS_SHARED_DATA").unwrap()).join("parquet");
    let files = laas_evalset::find_files(&folder).unwrap().into_iter().map(|file| file.path);
    // That one decompresses to gigabytes.
    let files = files.filter(|path| !path.to_string_lossy().contains("large_string_map"));
    let agreed: usize = files.map(|path| columns_that_agree(&path, 3001)).sum();
    assert!(agreed > 40, "{agreed}");
}
