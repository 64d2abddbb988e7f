//! A source whose columns are made from another's: by its folders, its inner fields, a join or a
//! mapping. A column is made a batch at a time and only when asked for, so the rows still stream.

use std::sync::Arc;

use arrow_array::{ArrayRef, DictionaryArray, Int32Array, StringArray};
use arrow_schema::DataType;
use laas_evalset::{Batches, Pages, Piece, ScanError, Source, Usage};
use laas_evidence::Digest;

use crate::cells::{Batch, batches, placed_pieces, row_count};

type Make = dyn Fn(&Batch, Usage) -> Result<ArrayRef, ScanError> + Send + Sync;
type Digester = dyn Fn(Digest) -> Result<Digest, ScanError> + Send + Sync;

/// How one column is made.
pub(crate) enum Recipe {
    /// The inner source's column at this position.
    Copy(usize),
    /// From its columns at these positions.
    Made(Vec<usize>, Box<Make>),
}

/// Columns' names and recipes.
pub(crate) type Recipes = Vec<(String, Recipe)>;

impl Recipe {
    pub fn new(
        inputs: Vec<usize>,
        make: impl Fn(&Batch) -> Result<ArrayRef, ScanError> + Send + Sync + 'static,
    ) -> Self {
        Self::Made(inputs, Box::new(move |batch, _| make(batch)))
    }

    pub fn constant(value: Option<&str>) -> Self {
        let values: ArrayRef = Arc::new(StringArray::from(vec![value]));
        Self::new(Vec::new(), move |batch| {
            Ok(Arc::new(DictionaryArray::new(
                Int32Array::from_value(0, batch.rows),
                Arc::clone(&values),
            )))
        })
    }

    /// Each of a source's columns as it is.
    pub fn copies(source: &dyn Source) -> impl Iterator<Item = (String, Self)> {
        source.columns().iter().cloned().zip((0..).map(Self::Copy))
    }

    fn copied(&self) -> Option<usize> {
        if let Self::Copy(from) = self { Some(*from) } else { None }
    }

    /// The inner columns that are needed, when the result is for this `usage`.
    pub fn inputs(&self, usage: Usage) -> Vec<(usize, Usage)> {
        match self {
            Self::Copy(at) => vec![(*at, usage)],
            Self::Made(inputs, _) => inputs.iter().map(|&at| (at, Usage::Value)).collect(),
        }
    }

    pub fn make(&self, batch: &Batch, usage: Usage) -> Result<ArrayRef, ScanError> {
        match self {
            Self::Copy(at) => Ok(Arc::clone(batch.cells(*at)?.array)),
            Self::Made(_, make) => make(batch, usage),
        }
    }
}

pub(crate) struct Derived {
    inner: Box<dyn Source>,
    columns: Vec<String>,
    /// The recipes of each pass over the rows: one pass for each verifier with its own columns.
    passes: Vec<Vec<Recipe>>,
    inner_pieces: Vec<(Piece, u64)>,
    digester: Box<Digester>,
}

impl Derived {
    /// Every pass names the same columns.
    pub fn new(inner: Box<dyn Source>, passes: Vec<Recipes>) -> Self {
        let columns = passes.iter().take(1).flatten().map(|(name, _)| name.clone()).collect();
        let passes =
            passes.into_iter().map(|pass| pass.into_iter().map(|(_, recipe)| recipe).collect());
        let inner_pieces = placed_pieces(inner.as_ref());
        Self { inner, columns, passes: passes.collect(), inner_pieces, digester: Box::new(Ok) }
    }

    /// `inner` with more columns after its own.
    pub fn adding(inner: Box<dyn Source>, added: impl Iterator<Item = (String, Recipe)>) -> Self {
        let recipes = Recipe::copies(inner.as_ref()).chain(added).collect();
        Self::new(inner, vec![recipes])
    }

    /// The same, or `inner` itself if there are none.
    pub fn adding_any(inner: Box<dyn Source>, added: Recipes) -> Box<dyn Source> {
        if added.is_empty() { inner } else { Box::new(Self::adding(inner, added.into_iter())) }
    }

    /// For columns that come from outside the inner source, and so change its digest.
    pub fn with_digest(
        self,
        digester: impl Fn(Digest) -> Result<Digest, ScanError> + Send + Sync + 'static,
    ) -> Self {
        Self { digester: Box::new(digester), ..self }
    }

    #[expect(clippy::indexing_slicing, reason = "pieces and columns are the ones this source gave")]
    fn locate(
        &self,
        piece: Piece,
        columns: impl Iterator<Item = usize>,
    ) -> ((Piece, u64), Vec<&Recipe>) {
        let count = self.inner_pieces.len();
        let pass = &self.passes[piece.part / count];
        (self.inner_pieces[piece.part % count], columns.map(|at| &pass[at]).collect())
    }
}

impl Source for Derived {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn columns(&self) -> &[String] {
        &self.columns
    }

    fn pieces(&self) -> Vec<Piece> {
        let pieces = self.passes.iter().flat_map(|_| &self.inner_pieces).enumerate();
        pieces.map(|(part, (piece, _))| Piece { part, offset: 0, rows: piece.rows }).collect()
    }

    fn read(&self, piece: Piece, columns: &[(usize, Usage)]) -> Result<Batches<'_>, ScanError> {
        let (piece, recipes) = self.locate(piece, columns.iter().map(|(at, _)| *at));
        let recipes: Vec<_> =
            recipes.into_iter().zip(columns.iter().map(|(_, usage)| *usage)).collect();
        let inputs = recipes.iter().flat_map(|(recipe, usage)| recipe.inputs(*usage)).collect();
        Ok(Box::new(batches(self.inner.as_ref(), piece, inputs)?.map(move |batch| {
            let batch = batch?;
            recipes.iter().map(|(recipe, usage)| recipe.make(&batch, *usage)).collect()
        })))
    }

    fn pages(&self, piece: Piece, columns: &[usize]) -> Result<Vec<Option<Pages>>, ScanError> {
        let ((piece, _), recipes) = self.locate(piece, columns.iter().copied());
        let copied: Vec<_> = recipes.iter().filter_map(|recipe| recipe.copied()).collect();
        let mut pages = self.inner.pages(piece, &copied)?.into_iter();
        Ok(recipes.iter().map(|recipe| recipe.copied().and_then(|_| pages.next()?)).collect())
    }

    fn data_type(&self, column: usize) -> Option<DataType> {
        let mut copied = self.passes.iter().map(|pass| pass.get(column)?.copied());
        let first = copied.next()??;
        copied.all(|other| other == Some(first)).then(|| self.inner.data_type(first))?
    }

    fn digest(&self, abandoned: &dyn Fn() -> bool) -> Result<Option<Digest>, ScanError> {
        self.inner.digest(abandoned)?.map(&self.digester).transpose()
    }

    fn row_number(&self, position: u64) -> u64 {
        self.inner.row_number(position % row_count(self.inner.as_ref()).max(1))
    }
}
