//! A source seen through a mapping. Columns are made a batch at a time and only when asked for,
//! so a mapped Parquet file streams like any other.

pub(crate) mod labels;
mod recipe;

use laas_evalset::{Batches, Pages, Piece, ScanError, Source, Usage};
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
    pub fn wrap(inner: Box<dyn Source>, mapping: &Mapping) -> Result<Box<dyn Source>, ScanError> {
        if !mapping.changes_columns() {
            return Ok(inner);
        }
        let planner = Planner { source: inner.as_ref(), mapping };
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
        let recipes: Vec<_> = columns.iter().map(|&(at, _)| &pass[at]).collect();
        let inputs = columns.iter().flat_map(|&(at, usage)| pass[at].inputs(usage)).collect();
        Ok(Box::new(batches(self.inner.as_ref(), piece, inputs)?.map(move |batch| {
            let batch = batch?;
            recipes.iter().map(|recipe| recipe.make(&batch)).collect()
        })))
    }

    #[expect(clippy::indexing_slicing, reason = "pieces and columns are the ones this source gave")]
    fn pages(&self, piece: Piece, columns: &[usize]) -> Result<Vec<Option<Pages>>, ScanError> {
        let count = self.inner_pieces.len();
        let (pass, (piece, _)) =
            (&self.passes[piece.part / count], self.inner_pieces[piece.part % count]);
        let copied =
            |&at: &usize| if let Recipe::Copy(from) = pass[at] { Some(from) } else { None };
        let stored: Vec<_> = columns.iter().filter_map(copied).collect();
        let mut pages = self.inner.pages(piece, &stored)?.into_iter();
        Ok(columns.iter().map(|at| copied(at).and_then(|_| pages.next()?)).collect())
    }

    fn digest(&self, abandoned: &dyn Fn() -> bool) -> Result<Option<Digest>, ScanError> {
        self.inner.digest(abandoned)
    }

    fn row_number(&self, position: u64) -> u64 {
        self.inner.row_number(position % self.inner_rows.max(1))
    }
}
