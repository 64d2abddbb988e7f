//! Which rows a user asked for.

use laas_counts::canonical::canonical;
use laas_counts::{Scope, Selection};
use laas_evalset::{Dataset, Query, Reading, column, normalize_name};

use crate::outcome_columns::check_outcomes;
use crate::{Error, Mapping};

/// The choice in one spelling, so that equal requests give evidence with equal ids.
pub fn selection(
    verifier: Option<&str>,
    actor: Option<&str>,
    all_of: &[String],
    filters: &[(String, String)],
) -> Result<Selection, Error> {
    let spell = |text: &str| canonical(text).into_owned();
    let selection = Selection {
        verifier: verifier.map(spell),
        all_of: all_of.iter().map(|id| spell(id)).collect(),
        actor: actor.map(spell),
        filters: filters.iter().map(|(name, value)| (normalize_name(name), spell(value))).collect(),
        ..Selection::default()
    };
    if selection.filters.len() < filters.len() {
        return Err(Error::request(
            "`--where` names one column twice",
            "a row has only one value in a column",
        ));
    }
    // A mapping can give those columns other names, so they are checked again when a set is opened.
    check_outcomes(&Mapping::default(), &selection, true)?;
    Ok(selection)
}

/// How many scopes could have been picked: the product of how many values there are in each column
/// that limits this one.
pub(crate) fn scope_choices(dataset: &Dataset, asked: &Query, scope: &Scope) -> Result<u64, Error> {
    let reading =
        if dataset.has_column(column::VERDICT) { Reading::PooledVerdicts } else { Reading::Scores };
    let mut query = Query { reading, listed: 0, ..asked.clone() };
    let picks = |column: &String, value: &mut String| {
        value != Scope::ANY && scope.columns().any(|c| c == column)
    };
    query.slice_by =
        query.selection.filters.extract_if(.., picks).map(|(column, _)| column).collect();
    if query.slice_by.is_empty() {
        return Ok(1);
    }
    let counts = dataset.count(&query)?;
    let slices =
        counts.groups.iter().flat_map(|group| group.slices.chunk_by(|a, b| a.column == b.column));
    Ok(slices.fold(1, |scopes, values| scopes.saturating_mul(values.len() as u64)))
}
