//! One thread's way from a stretch of a file to checked rows.

use arrow_array::ArrayRef;
use xxhash_rust::xxh3::xxh3_64;

use super::catalog::{Catalog, Meaning};
use super::combinations::Combinations;
use super::layout::Layout;
use super::values::{Keys, Unusable, numbers};
use crate::clusters::fingerprint;
use crate::dataset::Stretch;
use crate::{Dataset, ScanError, column};

/// A batch of rows whose labels and ids have been checked.
pub(super) struct Batch<'a> {
    pub first_row: u32,
    pub ids: &'a Keys,
    /// Each row's index into `meanings`.
    pub combinations: &'a [u32],
    pub meanings: &'a [Meaning],
    /// The hash of each row's id, verifier, actor and epoch.
    pub hashes: &'a [u64],
    /// Empty unless fingerprints were asked for.
    pub id_fingerprints: &'a [u128],
    /// Empty without a `cluster` column.
    pub cluster_fingerprints: &'a [u128],
    pub numbers: Option<Vec<f64>>,
}

impl Batch<'_> {
    /// Each row's meaning.
    pub fn row_meanings(&self) -> impl Iterator<Item = &Meaning> {
        self.combinations.iter().filter_map(|&number| self.meanings.get(number as usize))
    }
}

pub(super) struct Decoder<'a> {
    dataset: &'a Dataset,
    layout: &'a Layout,
    catalog: &'a Catalog<'a>,
    wants_fingerprints: bool,
    combinations: Combinations,
    pub meanings: Vec<Meaning>,
    // Buffers, kept from batch to batch.
    numbers: Vec<u32>,
    hashes: Vec<u64>,
    id_fingerprints: Vec<u128>,
    cluster_fingerprints: Vec<u128>,
}

impl<'a> Decoder<'a> {
    pub fn new(
        dataset: &'a Dataset,
        layout: &'a Layout,
        catalog: &'a Catalog<'a>,
        wants_fingerprints: bool,
    ) -> Self {
        Self {
            dataset,
            layout,
            catalog,
            wants_fingerprints,
            combinations: Combinations::new(layout.categories.len()),
            meanings: Vec::new(),
            numbers: Vec::new(),
            hashes: Vec::new(),
            id_fingerprints: Vec::new(),
            cluster_fingerprints: Vec::new(),
        }
    }

    pub fn read(&mut self, stretch: Stretch, mut take: impl FnMut(Batch)) -> Result<(), ScanError> {
        let source = self.dataset.source(stretch.source);
        let mut first_row = stretch.first_row;
        for arrays in source.read(stretch.piece, self.layout.positions(stretch.source))? {
            first_row += self.decode(&arrays?, first_row, &mut take)?;
        }
        Ok(())
    }

    /// Returns how many rows the batch had.
    fn decode(
        &mut self,
        arrays: &[ArrayRef],
        first_row: u32,
        take: &mut impl FnMut(Batch),
    ) -> Result<u32, ScanError> {
        let (dataset, layout) = (self.dataset, self.layout);
        let blame = |column| move |fault| explain(dataset, first_row, column, fault);
        let mut arrays = arrays.iter();
        let mut next = || arrays.next().ok_or(Unusable::Missing(0));

        let ids = next().and_then(Keys::identifiers).map_err(blame(column::ACTION_ID))?;
        ids.map_into(&mut self.hashes, xxh3_64).map_err(blame(column::ACTION_ID))?;
        if self.wants_fingerprints {
            ids.map_into(&mut self.id_fingerprints, fingerprint)
                .map_err(blame(column::ACTION_ID))?;
        }
        if layout.has_cluster {
            let clusters = next().and_then(Keys::identifiers);
            clusters
                .and_then(|clusters| clusters.map_into(&mut self.cluster_fingerprints, fingerprint))
                .map_err(blame(column::CLUSTER))?;
        }
        let numbers = layout.number.as_deref().map(|name| {
            next().and_then(|array| numbers(array, name != column::SCORE)).map_err(blame(name))
        });
        let numbers = numbers.transpose()?;

        let Combinations { categories, codes, .. } = &mut self.combinations;
        for ((category, codes), (name, _)) in
            categories.iter_mut().zip(codes).zip(&layout.categories)
        {
            next().and_then(|array| Ok(category.encode(array, codes)?)).map_err(blame(name))?;
        }
        self.combinations.number(&mut self.numbers, |at, values| {
            let meaning =
                self.catalog.interpret(values, || dataset.place(first_row + at as u32))?;
            self.meanings.push(meaning);
            Ok(())
        })?;
        for (hash, &number) in self.hashes.iter_mut().zip(&self.numbers) {
            *hash ^= self.meanings.get(number as usize).map_or(0, |meaning| meaning.salt);
        }

        take(Batch {
            first_row,
            ids: &ids,
            combinations: &self.numbers,
            meanings: &self.meanings,
            hashes: &self.hashes,
            id_fingerprints: &self.id_fingerprints,
            cluster_fingerprints: &self.cluster_fingerprints,
            numbers,
        });
        Ok(self.hashes.len() as u32)
    }
}

pub(super) fn explain(
    dataset: &Dataset,
    first_row: u32,
    column: &str,
    fault: Unusable,
) -> ScanError {
    let (place, column) = (|at: usize| dataset.place(first_row + at as u32), column.to_owned());
    match fault {
        Unusable::Missing(at) => ScanError::MissingValue { place: place(at), column },
        Unusable::Value { at, value, expected, fix } => {
            ScanError::Value { place: place(at), column, value, expected, fix }
        }
        Unusable::Type(cause) => {
            let cause = cause.to_string().replace("Cast error: ", "");
            ScanError::ColumnType { file: place(0).file, column, cause }
        }
    }
}
