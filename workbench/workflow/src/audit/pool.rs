//! Draws rows from a pool of unlabelled actions.
//!
//! A row's place in the draw is a hash of the seed and its position, so the draw can be made again on
//! any platform, and only the rows that an audit can reach are kept.

use std::collections::{BTreeSet, HashSet};

use arrow_array::{Array, ArrayRef, StringViewArray, UInt32Array};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use laas_counts::canonical::{canonical, is_placeholder};
use laas_counts::{Answer, Selection};
use laas_engine::audit::{Design, Drawn};
use laas_evalset::{
    ANY_VALUE, Dataset, Piece, ScanError, Source, Usage, column, input_columns, input_digests,
    normalize_name, stored,
};
use laas_evidence::Digest;
use laas_policy::Tier;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Error;

/// What is kept of an action.
#[derive(Serialize, Deserialize)]
pub(crate) struct Row {
    pub id: String,
    /// The digest of its input, if the pool shows one.
    pub input: Option<String>,
    /// Its values in the columns that a sheet may show.
    pub cells: Vec<String>,
}

impl Row {
    /// What tells it from another pool's action with the same id, if anything does.
    pub(super) fn content(&self) -> Option<Digest> {
        let cells = (!self.cells.is_empty()).then(|| Digest::of_json(&self.cells));
        self.input.as_ref().map(Digest::of).or(cells)
    }

    /// Its cells' values, by which it is known in an export with other columns.
    pub(super) fn values(&self) -> BTreeSet<Digest> {
        let values = self.cells.iter().map(|cell| canonical(cell)).filter(|it| !it.is_empty());
        values.map(|value| Digest::of(&*value)).collect()
    }
}

/// Reads some rows of a batch as text, by column name.
pub(super) struct Picked<'a> {
    source: &'a dyn Source,
    columns: Vec<(usize, ArrayRef)>,
    pub rows: usize,
}

impl<'a> Picked<'a> {
    /// Shows `visit` the rows that `wanted` picks by their place in the piece, with those places.
    pub fn each(
        (source, piece): (&'a dyn Source, Piece),
        names: &[String],
        wanted: impl Fn(u64) -> bool,
        mut visit: impl FnMut(&Self, &[u64]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let all = source.columns().iter().enumerate();
        let read = all.filter(|(_, name)| names.contains(&normalize_name(name)));
        let read: Vec<_> = read.map(|(at, _)| (at, Usage::Value)).collect();
        let mut first = 0;
        for arrays in source.read(piece, &read)? {
            let arrays = arrays?;
            let rows = arrays.first().map_or(0, |array| array.len()) as u64;
            let places: Vec<_> = (first..first + rows).filter(|at| wanted(*at)).collect();
            let indices =
                UInt32Array::from_iter_values(places.iter().map(|at| (at - first) as u32));
            let mut picked = Self { source, columns: Vec::new(), rows: places.len() };
            for ((at, _), array) in read.iter().zip(&arrays) {
                let taken = arrow_select::take::take(array, &indices, None);
                picked.columns.push((*at, taken.map_err(|cause| picked.unusable(*at, cause))?));
            }
            visit(&picked, &places)?;
            first += rows;
        }
        Ok(())
    }

    /// Shows `visit` every row of a source.
    pub fn all(
        source: &'a dyn Source,
        names: &[String],
        mut visit: impl FnMut(&Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let each = |piece| Self::each((source, piece), names, |_| true, |rows, _| visit(rows));
        source.pieces().into_iter().try_for_each(each)
    }

    fn unusable(&self, column: usize, cause: impl ToString) -> ScanError {
        ScanError::UnusableColumn {
            file: self.source.name().to_owned(),
            column: self.source.columns().get(column).cloned().unwrap_or_default(),
            cause: cause.to_string(),
            fix: "store it as text",
        }
    }

    /// Nothing, if the source has no such column.
    pub fn text(&self, name: &str) -> Result<Option<Vec<String>>, ScanError> {
        let is_named = |(at, _): &&(usize, ArrayRef)| {
            self.source.columns().get(*at).is_some_and(|held| normalize_name(held) == name)
        };
        let Some((at, array)) = self.columns.iter().find(is_named) else { return Ok(None) };
        let flat = |cells: StringViewArray| {
            cells.iter().map(|cell| cell.unwrap_or_default().to_owned()).collect()
        };
        let cells = match array.data_type().is_nested() {
            true => ArrayFormatter::try_new(array, &FormatOptions::new()).and_then(|shown| {
                (0..self.rows).map(|row| shown.value(row).try_to_string()).collect()
            }),
            false => stored::text(array).map(flat),
        };
        cells.map(Some).map_err(|cause| self.unusable(*at, cause))
    }

    /// The same, with blanks for a column that it lacks.
    pub fn text_or_blank(&self, name: &str) -> Result<Vec<String>, ScanError> {
        Ok(self.text(name)?.unwrap_or_else(|| vec![String::new(); self.rows]))
    }

    pub fn to_rows(&self, shown: &[String]) -> Result<Vec<Row>, ScanError> {
        let array = |(_, at): &(String, usize)| self.columns.iter().find(|(held, _)| held == at);
        let inputs = input_columns(self.source);
        let inputs: Vec<_> = inputs.iter().filter_map(array).map(|(_, it)| it.clone()).collect();
        let digests = input_digests(self.source, &inputs)?;
        let mut digests = digests.iter();
        let columns = shown.iter().map(|name| Ok(self.text_or_blank(name)?.into_iter()));
        let mut columns = columns.collect::<Result<Vec<_>, ScanError>>()?;
        let row = |id| Row {
            id,
            input: digests.next().flatten().map(str::to_owned),
            cells: columns.iter_mut().filter_map(Iterator::next).collect(),
        };
        Ok(self.text_or_blank(column::ACTION_ID)?.into_iter().map(row).collect())
    }

    /// The scan has already refused any value that leaves this in doubt.
    fn selected(&self, selection: &Selection, tier: Tier) -> Result<Vec<bool>, ScanError> {
        let parties =
            [(column::VERIFIER_ID, &selection.verifier), (column::ACTOR_ID, &selection.actor)];
        let parties = parties.into_iter().filter_map(|(name, id)| Some((name, id.as_ref()?)));
        let mut selected = vec![true; self.rows];
        let mut limit = |name, holds: &dyn Fn(&str) -> bool| {
            let cells = self.text(name)?.into_iter().flatten();
            selected.iter_mut().zip(cells).for_each(|(it, cell)| *it &= holds(&canonical(&cell)));
            Ok::<_, ScanError>(())
        };
        for (name, wanted) in
            parties.chain(selection.filters.iter().map(|(name, it)| (&**name, it)))
        {
            limit(name, &|cell| match wanted == ANY_VALUE {
                true => !cell.is_empty() && !is_placeholder(cell),
                false => cell == canonical(wanted),
            })?;
        }
        limit(column::CT, &|cell| cell.parse().is_ok_and(|held: Tier| held == tier))?;
        Ok(selected)
    }
}

/// A number from 0 up to 1 that depends on nothing else.
fn uniform(seed: u64, row: u64, purpose: u32) -> f64 {
    let hash = xxh3_64_with_seed(&(row << 32 | u64::from(purpose)).to_le_bytes(), seed);
    (hash >> 11) as f64 / (1_u64 << 53) as f64
}

/// The rows of a design's draw, in order, each with what `keep` made of it. `shown` are the
/// normalized names of the columns to keep.
pub(crate) fn draw<Kept: Send>(
    (dataset, lower_is_better): (&Dataset, bool),
    design: &Design,
    shown: &[String],
    keep: impl Fn(Row) -> Result<Kept, Error> + Sync,
) -> Result<Vec<(Drawn, Kept)>, Error> {
    let (selection, seed) = (&design.origin.selection, design.seed);
    let share = design.reach as f64 / design.pool.total() as f64;
    let needed = [column::ACTION_ID, column::VERDICT, column::SCORE, column::CT];
    let needed =
        needed.into_iter().chain([column::VERIFIER_ID, column::ACTOR_ID]).map(str::to_owned);
    let inputs =
        dataset.sources().iter().flat_map(|it| input_columns(it.as_ref())).map(|(name, _)| name);
    let names: Vec<_> =
        needed.chain(inputs).chain(selection.filters.keys().chain(shown).cloned()).collect();

    let (mut pieces, mut rows) = (Vec::new(), 0);
    for source in dataset.sources() {
        for piece in source.pieces() {
            pieces.push(((source.as_ref(), piece), rows));
            rows += piece.rows as u64;
        }
    }
    let read = |(piece, first): ((&dyn Source, Piece), u64)| {
        let (wanted, mut found) = (|at| uniform(seed, first + at, 0) < share, Vec::new());
        Picked::each(piece, &names, wanted, |picked, places| {
            let [verdicts, scores] =
                [column::VERDICT, column::SCORE].map(|it| picked.text_or_blank(it));
            let said =
                verdicts?.into_iter().zip(scores?).zip(picked.selected(selection, design.ct)?);
            for ((at, row), ((verdict, score), is_selected)) in
                places.iter().zip(picked.to_rows(shown)?).zip(said)
            {
                if !is_selected {
                    continue;
                }
                let risk = risk(&score, lower_is_better).ok_or_else(|| {
                    let fault =
                        format!("the `score` of `{}` is `{score}`, which is no number", row.id);
                    Error::request(
                        fault,
                        "say `--missing VALUE`, or leave scores out with `--column score=`",
                    )
                })?;
                let answer = Answer::from_label(&canonical(&verdict)).unwrap_or(Answer::Missing);
                let drawn =
                    Drawn { answer, risk, coin: uniform(seed, first + at, 1), is_copy: false };
                found.push((uniform(seed, first + at, 0), drawn, row.input.clone(), keep(row)?));
            }
            Ok(())
        })?;
        Ok::<_, Error>(found)
    };
    let found = pieces.into_par_iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let (mut found, mut seen): (Vec<_>, _) =
        (found.into_iter().flatten().collect(), HashSet::new());
    found.sort_by(|(a, ..), (b, ..)| a.total_cmp(b));
    let marked = found.into_iter().map(|(_, drawn, input, kept)| {
        (Drawn { is_copy: input.is_some_and(|input| !seen.insert(input)), ..drawn }, kept)
    });
    Ok(marked.collect())
}

/// A row with no usable score is among the riskiest.
fn risk(score: &str, lower_is_better: bool) -> Option<f64> {
    let score = if score.trim().is_empty() { f64::NAN } else { score.trim().parse().ok()? };
    let risk = if lower_is_better { score } else { -score };
    Some(if risk.is_finite() { risk + 0.0 } else { f64::MAX })
}
