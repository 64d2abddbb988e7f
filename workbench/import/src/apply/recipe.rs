//! How each column of the eval set is made from a source's columns.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, StringViewArray};
use laas_evalset::{LOOKALIKES, ScanError, Source, Usage, column, normalize_name};

use super::labels::{Labelling, labels_of, matches_any};
use crate::cells::{Batch, composite, find_column, has_column};
use crate::mapping::named;
use crate::{Mapping, ValueTables, VerifierColumns, Words};

pub(super) enum Recipe {
    Copy(usize),
    Constant(Option<String>),
    Composite(Vec<usize>),
    Labels(Labelling),
    Score(Scores),
    Threshold { scores: Scores, threshold: f64, lower_is_better: bool },
}

pub(super) struct Scores {
    from: usize,
    missing: Words,
}

impl Scores {
    fn read(&self, batch: &Batch) -> Result<Float64Array, ScanError> {
        let cells = batch.cells(self.from)?;
        let stored = self.missing.is_empty().then(|| cells.stored_scores()).flatten();
        stored.map_or_else(|| cells.scores(|cell| matches_any(&self.missing, cell)), Ok)
    }
}

impl Recipe {
    /// The source's columns that are needed, when the result is for this `usage`.
    pub fn inputs(&self, usage: Usage) -> Vec<(usize, Usage)> {
        let values = |columns: &[usize]| columns.iter().map(|&at| (at, Usage::Value)).collect();
        match self {
            Self::Copy(at) => vec![(*at, usage)],
            Self::Constant(_) => Vec::new(),
            Self::Composite(parts) => values(parts),
            Self::Labels(labelling) => values(&labelling.inputs()),
            Self::Score(scores) | Self::Threshold { scores, .. } => values(&[scores.from]),
        }
    }

    pub fn make(&self, batch: &Batch) -> Result<ArrayRef, ScanError> {
        Ok(match self {
            Self::Copy(at) => Arc::clone(batch.cells(*at)?.array),
            Self::Constant(value) => {
                let cells = std::iter::repeat_n(value.as_deref(), batch.rows);
                Arc::new(cells.collect::<StringViewArray>())
            }
            Self::Composite(parts) => Arc::new(composite(batch, parts)?),
            Self::Labels(labelling) => Arc::new(labelling.apply(batch)?),
            Self::Score(scores) => Arc::new(scores.read(batch)?),
            &Self::Threshold { ref scores, threshold, lower_is_better } => {
                let passes = |s| if lower_is_better { s <= threshold } else { s >= threshold };
                let verdict = |score| if passes(score) { "pass" } else { "fail" };
                let scores = scores.read(batch)?;
                Arc::new(scores.iter().map(|score| score.map(verdict)).collect::<StringViewArray>())
            }
        })
    }
}

/// Works out the recipes for one source.
pub(super) struct Planner<'a> {
    pub source: &'a dyn Source,
    pub mapping: &'a Mapping,
}

type Recipes = Vec<(String, Recipe)>;

impl Planner<'_> {
    /// The columns of one verifier's rows or, without `verifier`, of the only rows. The source's
    /// other columns follow, for filters and slices.
    pub fn plan(
        &self,
        verifier: Option<(&String, &VerifierColumns)>,
    ) -> Result<Recipes, ScanError> {
        let mut recipes = match verifier {
            Some((id, columns)) => self.own_columns(id, columns)?,
            None => self.shared_threshold()?.into_iter().collect(),
        };
        let mut left_out = Vec::new();
        for name in column::ALL {
            let sources = self.mapping.sources_of(name);
            let asked_for = named(&self.mapping.columns, name).is_some()
                || named(&self.mapping.values, name).is_some();
            let recipe = if recipes.iter().any(|(made, _)| made == name) {
                continue;
            } else if let Some(value) = named(&self.mapping.constants, name) {
                Recipe::Constant(value.iter().next().map(str::to_owned))
            } else if sources.is_empty() {
                let lookalikes = LOOKALIKES.iter().filter(|(column, _)| *column == name);
                left_out.extend(lookalikes.flat_map(|(_, others)| others.iter().copied()));
                continue;
            } else if asked_for || has_column(self.source, name) {
                self.recipe(name, &sources, None)?
            } else {
                continue;
            };
            recipes.push((name.to_owned(), recipe));
        }
        for name in self.mapping.columns.keys() {
            if !column::ALL.contains(&normalize_name(name).as_str()) {
                find_column(self.source, name)?;
            }
        }
        left_out.extend(column::ALL);
        let others = self.source.columns().iter().enumerate();
        let others = others.filter(|(_, name)| !left_out.contains(&normalize_name(name).as_str()));
        recipes.extend(others.map(|(at, name)| (name.clone(), Recipe::Copy(at))));
        Ok(recipes)
    }

    fn recipe(
        &self,
        name: &str,
        sources: &[&str],
        own_values: Option<&ValueTables>,
    ) -> Result<Recipe, ScanError> {
        let found = sources.iter().map(|name| find_column(self.source, name));
        let found = found.collect::<Result<Vec<_>, _>>()?;
        let &[from] = found.as_slice() else { return Ok(Recipe::Composite(found)) };
        let missing = &self.mapping.missing;
        let tables = own_values.or_else(|| named(&self.mapping.values, name));
        Ok(if name == column::SCORE {
            Recipe::Score(Scores { from, missing: missing.clone() })
        } else if labels_of(name).is_some() && (tables.is_some() || !missing.is_empty()) {
            Recipe::Labels(Labelling::new(self.source, from, tables, missing)?)
        } else {
            Recipe::Copy(from)
        })
    }

    fn threshold(&self, score: &str, threshold: f64, lower: bool) -> Result<Recipe, ScanError> {
        let from = find_column(self.source, score)?;
        let scores = Scores { from, missing: self.mapping.missing.clone() };
        Ok(Recipe::Threshold { scores, threshold, lower_is_better: lower })
    }

    fn shared_threshold(&self) -> Result<Option<(String, Recipe)>, ScanError> {
        let Some(threshold) = self.mapping.threshold else { return Ok(None) };
        let score = self.mapping.sources_of(column::SCORE).pop().unwrap_or(column::SCORE);
        let recipe = self.threshold(score, threshold, self.mapping.lower_is_better)?;
        Ok(Some((column::VERDICT.to_owned(), recipe)))
    }

    /// Every verifier gets each column that any of them has, so that their rows line up.
    fn own_columns(&self, id: &str, own: &VerifierColumns) -> Result<Recipes, ScanError> {
        let Mapping { verifiers, threshold, lower_is_better, .. } = self.mapping;
        let threshold_of = |v: &VerifierColumns| v.score.as_ref().and(v.threshold.or(*threshold));
        let from = |name, source: &Option<String>, values| match source {
            Some(source) => self.recipe(name, &[source], values),
            None => Ok(Recipe::Constant(None)),
        };
        let mut recipes = vec![(column::VERIFIER_ID, Recipe::Constant(Some(id.to_owned())))];
        if verifiers.values().any(|v| v.verdict.is_some() || threshold_of(v).is_some()) {
            let verdict = match (&own.verdict, &own.score, threshold_of(own)) {
                (None, Some(score), Some(threshold)) => self.threshold(
                    score,
                    threshold,
                    own.lower_is_better.unwrap_or(*lower_is_better),
                ),
                (verdict, ..) => from(column::VERDICT, verdict, own.values.as_ref()),
            };
            recipes.push((column::VERDICT, verdict?));
        }
        if verifiers.values().any(|verifier| verifier.score.is_some()) {
            recipes.push((column::SCORE, from(column::SCORE, &own.score, None)?));
        }
        if verifiers.values().any(|verifier| verifier.verifier_truth.is_some()) {
            let name = column::VERIFIER_TRUTH;
            recipes.push((name, from(name, &own.verifier_truth, None)?));
        }
        Ok(recipes.into_iter().map(|(name, recipe)| (name.to_owned(), recipe)).collect())
    }
}
