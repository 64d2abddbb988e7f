//! A source seen through a mapping. Columns are made a batch at a time and only when asked for,
//! so a mapped Parquet file streams like any other.

pub(crate) mod labels;
pub(crate) mod pattern;
mod recipe;

use arrow_schema::DataType;
use laas_evalset::{Batches, Pages, Piece, ScanError, Source, Usage, pages_of_stored};
use laas_evidence::Digest;
use recipe::{Planner, Recipe};

use crate::Mapping;
use crate::cells::{batches, placed_pieces, row_count};

pub(crate) struct Mapped {
    inner: Box<dyn Source>,
    columns: Vec<String>,
    /// The recipes of each pass over the rows: one pass for each verifier with its own columns.
    passes: Vec<Vec<Recipe>>,
    inner_pieces: Vec<(Piece, u64)>,
    inner_rows: u64,
}

impl Mapped {
    pub fn wrap(
        inner: Box<dyn Source>,
        mapping: &Mapping,
        filtered: &[&str],
    ) -> Result<Box<dyn Source>, ScanError> {
        if !mapping.changes_columns() {
            return Ok(inner);
        }
        let planner = Planner { source: inner.as_ref(), mapping, filtered };
        let verifiers = mapping.verifiers.iter().map(Some);
        let (mut columns, mut passes) = (Vec::new(), Vec::new());
        for verifier in verifiers.chain(mapping.verifiers.is_empty().then_some(None)) {
            let (names, recipes) = planner.plan(verifier)?.into_iter().unzip();
            columns = names;
            passes.push(recipes);
        }
        let (inner_pieces, inner_rows) = (placed_pieces(inner.as_ref()), row_count(inner.as_ref()));
        Ok(Box::new(Self { inner, columns, passes, inner_pieces, inner_rows }))
    }
}

impl Source for Mapped {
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

    #[expect(clippy::indexing_slicing, reason = "pieces and columns are the ones this source gave")]
    fn read(&self, piece: Piece, columns: &[(usize, Usage)]) -> Result<Batches<'_>, ScanError> {
        let count = self.inner_pieces.len();
        let (pass, piece) =
            (&self.passes[piece.part / count], self.inner_pieces[piece.part % count]);
        let recipes: Vec<_> = columns.iter().map(|&(at, usage)| (&pass[at], usage)).collect();
        let inputs = columns.iter().flat_map(|&(at, usage)| pass[at].inputs(usage)).collect();
        Ok(Box::new(batches(self.inner.as_ref(), piece, inputs)?.map(move |batch| {
            let batch = batch?;
            recipes.iter().map(|(recipe, usage)| recipe.make(&batch, *usage)).collect()
        })))
    }

    #[expect(clippy::indexing_slicing, reason = "pieces and columns are the ones this source gave")]
    fn pages(&self, piece: Piece, columns: &[usize]) -> Result<Vec<Option<Pages>>, ScanError> {
        let count = self.inner_pieces.len();
        let (pass, (piece, _)) =
            (&self.passes[piece.part / count], self.inner_pieces[piece.part % count]);
        pages_of_stored(
            self.inner.as_ref(),
            piece,
            columns.iter().map(|&at| pass[at].copied()).collect(),
        )
    }

    fn data_type(&self, column: usize) -> Option<DataType> {
        let mut copied = self.passes.iter().map(|pass| pass.get(column)?.copied());
        let first = copied.next()??;
        copied.all(|other| other == Some(first)).then(|| self.inner.data_type(first))?
    }

    fn digest(&self, abandoned: &dyn Fn() -> bool) -> Result<Option<Digest>, ScanError> {
        self.inner.digest(abandoned)
    }

    fn row_number(&self, position: u64) -> u64 {
        self.inner.row_number(position % self.inner_rows.max(1))
    }
}
