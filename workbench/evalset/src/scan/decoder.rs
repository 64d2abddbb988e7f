//! One thread's way from a piece of a file to checked rows.

use arrow_array::ArrayRef;

use super::catalog::{Catalog, Meaning};
use super::combinations::Combinations;
use super::identifiers::{Hasher, IdHash, Spelling, Spellings};
use super::layout::{Layout, Role};
use super::values::{Keys, Unusable, numbers};
use crate::dataset::PlacedPiece;
use crate::source::{BATCH_ROWS, PageColumn};
use crate::{Dataset, ScanError, column};

/// How much of each row is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    /// Nothing but its cluster, if it has one.
    Counts,
    /// Enough to match it with other rows.
    Cases,
}

/// A batch of rows whose labels and ids have been checked.
pub(super) struct Batch<'a> {
    pub first_row: u32,
    /// The ids themselves, where they came as an array.
    pub ids: Option<&'a Keys>,
    /// Each row's index into `meanings`.
    pub combinations: &'a [u32],
    pub meanings: &'a [Meaning],
    /// The hash of each row's id, verifier, actor and epoch.
    pub hashes: &'a [u64],
    /// Empty unless cases are kept.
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

/// The rows that are being decoded, with an array for each column that is not read by page.
struct Rows<'a> {
    dataset: &'a Dataset,
    first: u32,
    count: usize,
    arrays: std::vec::IntoIter<ArrayRef>,
}

impl Rows<'_> {
    fn with_array<T>(
        &mut self,
        column: &str,
        read: impl FnOnce(&ArrayRef) -> Result<T, Unusable>,
    ) -> Result<T, ScanError> {
        let array = self.arrays.next().ok_or(Unusable::Missing(0));
        let read = array.and_then(|array| read(&array));
        read.map_err(|fault| explain(self.dataset, self.first, column, fault))
    }
}

/// A column of ids or of clusters' names.
struct Identifiers<T> {
    hasher: Hasher<T>,
    pages: Option<PageColumn<T>>,
    hashes: Vec<T>,
}

impl<T: IdHash> Identifiers<T> {
    fn new(spelling: Spelling, only_numbers: bool) -> Self {
        Self { hasher: Hasher::new(spelling, only_numbers), pages: None, hashes: Vec::new() }
    }

    fn read(&mut self, column: &str, rows: &mut Rows) -> Result<Option<Keys>, ScanError> {
        let mut keys = None;
        if let Some(pages) = &mut self.pages {
            pages.read(&mut self.hasher, rows.count, &mut self.hashes)?;
        } else {
            let keys = keys.insert(
                rows.with_array(column, |array| Keys::identifiers(array, self.hasher.spelling))?,
            );
            keys.convert(&mut self.hasher, &mut self.hashes);
        }
        if self.hashes.contains(&T::MISSING) {
            let at = self.hashes.iter().take_while(|hash| **hash != T::MISSING).count();
            let fault = self
                .hasher
                .rounded
                .take()
                .map_or(Unusable::Missing(at), |value| Unusable::inexact(at, value));
            return Err(explain(rows.dataset, rows.first, column, fault));
        }
        Ok(keys)
    }
}

pub(super) struct Decoder<'a> {
    dataset: &'a Dataset,
    layout: &'a Layout,
    catalog: &'a Catalog<'a>,
    detail: Detail,
    /// Whether every batch must have its `ids`.
    pub keeps_ids: bool,
    ids: Identifiers<u64>,
    id_fingerprints: Identifiers<u128>,
    clusters: Identifiers<u128>,
    category_pages: Vec<Option<PageColumn<u32>>>,
    combinations: Combinations,
    pub meanings: Vec<Meaning>,
    /// The salt of each meaning, apart so that thousands stay in cache.
    salts: Vec<u64>,
    numbers: Vec<u32>,
}

impl<'a> Decoder<'a> {
    pub fn new(
        dataset: &'a Dataset,
        layout: &'a Layout,
        catalog: &'a Catalog<'a>,
        detail: Detail,
    ) -> Self {
        // Cases are matched with those of other sets, which may hold the same ids as text.
        let only_numbers = |at| detail == Detail::Counts && layout.holds_only_numbers(dataset, at);
        let mut ids = Identifiers::new(dataset.id_spelling, only_numbers(0));
        ids.hasher.expects_canonical = true;
        Self {
            dataset,
            layout,
            catalog,
            detail,
            keeps_ids: false,
            ids,
            id_fingerprints: Identifiers::new(dataset.id_spelling, false),
            clusters: Identifiers::new(Spelling::Folded, layout.has_cluster && only_numbers(1)),
            category_pages: Vec::new(),
            combinations: Combinations::new(layout.categories.len()),
            meanings: Vec::new(),
            salts: Vec::new(),
            numbers: Vec::new(),
        }
    }

    pub fn spellings(&self) -> Spellings {
        self.id_fingerprints.hasher.met
    }

    pub fn read(
        &mut self,
        PlacedPiece { source, piece, first_row }: PlacedPiece,
        mut take: impl FnMut(Batch) -> Result<(), ScanError>,
    ) -> Result<(), ScanError> {
        let (dataset, layout) = (self.dataset, self.layout);
        let (positions, source) = (layout.positions(source), dataset.source(source));
        let columns: Vec<_> = positions.iter().map(|(at, _)| *at).collect();
        let mut pages = source.pages(piece, &columns)?.into_iter();
        let (mut positions, mut as_arrays) = (positions.iter(), Vec::new());
        let mut next = |by_page: bool| {
            let (pages, position) = (pages.next().flatten().filter(|_| by_page), positions.next());
            as_arrays.extend(position.filter(|_| pages.is_none()));
            pages
        };
        match self.detail {
            Detail::Counts => self.ids.pages = next(!self.keeps_ids).map(PageColumn::new),
            Detail::Cases => {
                self.id_fingerprints.pages = next(!self.keeps_ids).map(PageColumn::new)
            }
        }
        self.clusters.pages = layout.has_cluster.then(|| next(true)).flatten().map(PageColumn::new);
        if layout.number.is_some() {
            next(false);
        }
        self.category_pages =
            layout.categories.iter().map(|_| next(true).map(PageColumn::new)).collect();

        let mut first = first_row;
        let mut decode = |count: usize, arrays: Vec<ArrayRef>| {
            self.decode(Rows { dataset, first, count, arrays: arrays.into_iter() }, &mut take)?;
            first += count as u32;
            Ok::<_, ScanError>(())
        };
        if as_arrays.is_empty() {
            for start in (0..piece.rows).step_by(BATCH_ROWS) {
                decode(BATCH_ROWS.min(piece.rows - start), Vec::new())?;
            }
        } else {
            for arrays in source.read(piece, &as_arrays)? {
                let arrays = arrays?;
                decode(arrays.first().map_or(0, |array| array.len()), arrays)?;
            }
        }

        let fingerprints = [self.id_fingerprints.pages.take(), self.clusters.pages.take()];
        self.ids.pages.take().into_iter().try_for_each(PageColumn::finish)?;
        fingerprints.into_iter().flatten().try_for_each(PageColumn::finish)?;
        self.category_pages.drain(..).flatten().try_for_each(PageColumn::finish)
    }

    fn decode(
        &mut self,
        mut rows: Rows,
        take: &mut impl FnMut(Batch) -> Result<(), ScanError>,
    ) -> Result<(), ScanError> {
        let (dataset, layout, first_row) = (self.dataset, self.layout, rows.first);
        let ids = if self.detail == Detail::Counts {
            self.ids.read(column::ACTION_ID, &mut rows)?
        } else {
            let ids = self.id_fingerprints.read(column::ACTION_ID, &mut rows)?;
            self.ids.hashes.clear();
            self.ids.hashes.extend(self.id_fingerprints.hashes.iter().map(|id| (id >> 64) as u64));
            ids
        };
        if layout.has_cluster {
            self.clusters.read(column::CLUSTER, &mut rows)?;
        }
        let numbers = layout
            .number
            .as_deref()
            .map(|name| rows.with_array(name, |array| numbers(array, name != column::SCORE)));
        let numbers = numbers.transpose()?;

        let Combinations { categories, codes, .. } = &mut self.combinations;
        let columns = self.category_pages.iter_mut().zip(&layout.categories);
        for ((category, codes), (pages, (name, _))) in categories.iter_mut().zip(codes).zip(columns)
        {
            match pages {
                Some(pages) => pages.read(category, rows.count, codes)?,
                None => rows.with_array(name, |array| Ok(category.encode(array, codes)?))?,
            }
        }
        self.combinations.number(rows.count, &mut self.numbers, |at, values| {
            let meaning =
                self.catalog.interpret(values, || dataset.place(first_row + at as u32))?;
            self.salts.push(meaning.salt);
            self.meanings.push(meaning);
            Ok(())
        })?;
        if [Role::Verifier, Role::Actor, Role::Epoch].iter().any(|role| layout.has(role)) {
            let salts = self.salts.as_slice();
            for (hash, &number) in self.ids.hashes.iter_mut().zip(&self.numbers) {
                *hash ^= salts.get(number as usize).unwrap_or(&0);
            }
        }

        take(Batch {
            first_row,
            ids: ids.as_ref(),
            combinations: &self.numbers,
            meanings: &self.meanings,
            hashes: &self.ids.hashes,
            id_fingerprints: &self.id_fingerprints.hashes,
            cluster_fingerprints: &self.clusters.hashes,
            numbers,
        })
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
        Unusable::Type(cause) => ScanError::column_type(&place(0).file, &column, cause),
    }
}
