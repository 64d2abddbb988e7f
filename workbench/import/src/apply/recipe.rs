//! How each column of the eval set is made from a source's columns.

use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, BooleanArray, DictionaryArray, StringArray};
use arrow_cast::cast;
use arrow_schema::DataType;
use arrow_select::nullif::nullif;
use laas_counts::Answer;
use laas_counts::canonical::canonical;
use laas_evalset::stored::rounded_to;
use laas_evalset::{ScanError, Source, Usage, column, normalize_name};

use super::failed_calls::CUT_NUMBER;
use super::labels::{Labelling, labels_of};
use super::pattern::{matches_any, widened};
use crate::cells::{Batch, Cells, composite, filled, find_column, has_column};
use crate::derived::{Recipe, Recipes};
use crate::mapping::{can_be_mapped, named};
use crate::{Mapping, ValueTables, VerifierColumns, Words};

/// Compares in the column's own width, as pandas, Polars and DuckDB do, so that a 32-bit 0.7 ties
/// with the threshold 0.7.
fn verdicts(
    cells: Cells,
    missing: &Words,
    threshold: f64,
    lower_is_better: bool,
) -> Result<ArrayRef, ScanError> {
    let kind = cells.array.data_type();
    // Both sides are rounded again below, so the digits of a narrow float need not be found.
    let wide =
        (kind.is_floating() && missing.is_empty()).then(|| cast(cells.array, &DataType::Float64));
    let wide = wide.transpose().map_err(|cause| cells.unusable(cause))?;
    let scores = Cells { array: wide.as_ref().unwrap_or(cells.array), ..cells }.scores(missing)?;
    let threshold = rounded_to(kind, threshold);
    let is_widened = widened(threshold);
    let passes = |score: f64| {
        (if lower_is_better { score <= threshold } else { score >= threshold }) || is_widened(score)
    };
    let keys = scores.unary::<_, Int32Type>(|score| passes(rounded_to(kind, score)).into());
    Ok(Arc::new(DictionaryArray::new(keys, Arc::new(StringArray::from(vec!["fail", "pass"])))))
}

/// Works out the recipes for one source.
pub(super) struct Planner<'a> {
    pub source: &'a dyn Source,
    pub mapping: &'a Mapping,
    /// The columns that select rows.
    pub filtered: &'a [&'a str],
}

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
        for name in column::ALL {
            let sources = self.mapping.sources_of(name);
            let asked_for = named(&self.mapping.columns, name).is_some()
                || named(&self.mapping.values, name).is_some();
            let recipe = if recipes.iter().any(|(made, _)| made == name) {
                continue;
            } else if let Some(value) = named(&self.mapping.constants, name) {
                Recipe::constant(value.iter().next())
            } else if sources.is_empty() {
                continue;
            } else if asked_for || has_column(self.source, name) {
                self.recipe(name, &sources, None)?
            } else {
                continue;
            };
            recipes.push((name.to_owned(), recipe));
        }
        for (name, sources) in &self.mapping.columns {
            if !can_be_mapped(&normalize_name(name)) && !sources.is_empty() {
                find_column(self.source, name)?;
            }
        }
        if let Some(at) = self.source.position(column::VERDICT)
            && self.mapping.cuts_numbers()
            && self.mapping.verifiers.is_empty()
            && self.mapping.sources_of(column::VERDICT) == [column::VERDICT]
        {
            recipes.push((CUT_NUMBER.to_owned(), Recipe::Copy(at)));
        }
        let others = self.source.columns().iter().enumerate();
        let others =
            others.filter(|(_, name)| !column::ALL.contains(&normalize_name(name).as_str()));
        let input = named(&self.mapping.columns, column::INPUT);
        let others = others.filter(|(_, name)| {
            let is_digest = normalize_name(name) == laas_evalset::INPUT_DIGEST;
            input.is_none_or(|sources| {
                within(name, column::INPUT).is_none() && (!is_digest || sources.is_empty())
            })
        });
        for (at, name) in others {
            recipes.push((name.clone(), self.plain(name, at)?));
        }
        recipes.extend(input.map(|sources| self.input(sources)).transpose()?.into_iter().flatten());
        Ok(recipes)
    }

    /// The columns that make the input, each with the fields inside it, under the name `input`.
    fn input(&self, sources: &Words) -> Result<Recipes, ScanError> {
        let mut recipes = Vec::new();
        for source in sources.iter() {
            find_column(self.source, source)?;
            let part =
                if sources.iter().count() > 1 { format!(".{source}") } else { String::new() };
            for (at, name) in self.source.columns().iter().enumerate() {
                let name =
                    within(name, source).map(|rest| format!("{}{part}{rest}", column::INPUT));
                recipes.extend(name.map(|name| (name, Recipe::Copy(at))));
            }
        }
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
        let &[from] = found.as_slice() else {
            let parts = found.clone();
            return Ok(Recipe::Made(
                found,
                Box::new(move |batch, usage| {
                    Ok(Arc::new(composite(batch, &parts, usage == Usage::FirstReleasedId)?))
                }),
            ));
        };
        let missing = self.mapping.missing.clone();
        let tables = own_values.or_else(|| named(&self.mapping.values, name));
        Ok(if name == column::SCORE {
            Recipe::new(found, move |batch| Ok(Arc::new(batch.cells(from)?.scores(&missing)?)))
        } else if labels_of(name).is_some() && (tables.is_some() || !missing.is_empty()) {
            let labels = self.labels(from, tables)?;
            let is_from_score = name == column::VERDICT
                && sources.iter().any(|source| normalize_name(source) == column::SCORE);
            if is_from_score { self.if_answered(labels, self.own_verdicts()) } else { labels }
        } else {
            self.plain(name, from)?
        })
    }

    fn labels(&self, from: usize, tables: Option<&ValueTables>) -> Result<Recipe, ScanError> {
        let mut labelling = Labelling::new(self.source, from, tables, &self.mapping.missing)?;
        labelling.selects = self.mapping.selects_by_label(self.filtered)
            && tables == named(&self.mapping.values, column::GROUND_TRUTH);
        Ok(Recipe::new(labelling.inputs(), move |batch| Ok(Arc::new(labelling.apply(batch)?))))
    }

    /// A column as it is. Where it selects rows, a value that stands for none must not drop one.
    fn plain(&self, name: &str, from: usize) -> Result<Recipe, ScanError> {
        let is_it = |held: &str| normalize_name(held) == normalize_name(name);
        let selects = self.filtered.iter().any(|it| is_it(it))
            && !self.mapping.kept_whole.iter().any(|it| is_it(it));
        Ok(match selects && !self.mapping.missing.is_empty() {
            true => self.labels(from, None)?,
            false => Recipe::Copy(from),
        })
    }

    fn threshold(&self, score: &str, threshold: f64, lower: bool) -> Result<Recipe, ScanError> {
        let (from, missing) = (find_column(self.source, score)?, self.mapping.missing.clone());
        let make = move |batch: &Batch| verdicts(batch.cells(from)?, &missing, threshold, lower);
        let is_mapped = named(&self.mapping.columns, column::VERDICT).is_some()
            || named(&self.mapping.values, column::VERDICT).is_some();
        let said = match self.mapping.sources_of(column::VERDICT).first() {
            Some(name) if is_mapped && self.mapping.verifiers.is_empty() => {
                let at = find_column(self.source, name)?;
                Some((at, self.labels(at, named(&self.mapping.values, column::VERDICT))?))
            }
            _ => self.own_verdicts(),
        };
        Ok(self.if_answered(Recipe::new(vec![from], make), said))
    }

    /// The file's own `verifier_verdict`, if it has one that can be of this verifier.
    fn own_verdicts(&self) -> Option<(usize, Recipe)> {
        let is_used = self.mapping.verifiers.len() <= 1
            && !self.mapping.sources_of(column::VERDICT).is_empty();
        let at = find_column(self.source, column::VERDICT).ok().filter(|_| is_used)?;
        Some((at, Recipe::Copy(at)))
    }

    /// A call that failed often has the score 0, which is no rejection. So a verdict that is made from
    /// a score stands only where the column of what was `said` shows an answer.
    fn if_answered(&self, made: Recipe, said: Option<(usize, Recipe)>) -> Recipe {
        let Some((column, said)) = said else { return made };
        let inputs = [&made, &said].into_iter().flat_map(|recipe| recipe.inputs(Usage::Value));
        let missing = self.mapping.missing.clone();
        Recipe::new(inputs.map(|(at, _)| at).collect(), move |batch| {
            let cells = Cells { array: &said.make(batch, Usage::Value)?, ..batch.cells(column)? };
            nullif(&made.make(batch, Usage::Value)?, &failed_calls(cells, &missing)?)
                .map_err(|cause| cells.unusable(cause))
        })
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
            None => Ok(Recipe::constant(None)),
        };
        let mut recipes = vec![(column::VERIFIER_ID, Recipe::constant(Some(id)))];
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

/// What follows `outer` in the name of that column, or of a field inside it.
fn within(name: &str, outer: &str) -> Option<String> {
    let rest = normalize_name(name).strip_prefix(&normalize_name(outer))?.to_owned();
    (rest.is_empty() || rest.starts_with('.')).then_some(rest)
}

/// For each of a file's own verdicts, whether the call gave none.
fn failed_calls(cells: Cells, missing: &Words) -> Result<BooleanArray, ScanError> {
    let failed = |(row, said): (usize, Option<&str>)| {
        let Some(said) = filled(said).filter(|said| !matches_any(missing, said)) else {
            return Ok(true);
        };
        match Answer::from_label(&canonical(said)) {
            Some(answer) => Ok(answer == Answer::Missing),
            None if ["true", "false", "1", "0"].contains(&&*canonical(said)) => Ok(false),
            None => {
                let fix = "if it marks a failed call, add `--missing VALUE`; if no call failed, leave the column out with `--column verifier_verdict=`";
                Err(cells.refuse(
                    row,
                    said,
                    "known to be an answer, so its score may not be one",
                    fix,
                ))
            }
        }
    };
    cells
        .text()?
        .iter()
        .enumerate()
        .map(failed)
        .collect::<Result<Vec<_>, _>>()
        .map(BooleanArray::from)
}
