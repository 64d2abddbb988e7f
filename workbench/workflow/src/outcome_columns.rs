//! The columns that say how a case came out, by which rows must not be selected.

use laas_counts::{Scope, Selection};
use laas_evalset::{column, normalize_name};
use laas_import::are_of_one_field;

use crate::{Error, Mapping};

/// The columns of the user's files that an eval set's column is made from.
pub(crate) fn sources(mapping: &Mapping, name: &str) -> Vec<String> {
    mapping.sources_of(name).into_iter().map(normalize_name).collect()
}

/// The columns that say how a case came out, under the eval set's names and the user's.
pub(crate) fn outcome_columns(mapping: &Mapping) -> Vec<String> {
    let own =
        mapping.verifiers.values().flat_map(|own| [&own.verdict, &own.score, &own.verifier_truth]);
    let names = [column::GROUND_TRUTH, column::VERDICT, column::SCORE, column::VERIFIER_TRUTH];
    let shared = names
        .into_iter()
        .flat_map(|name| sources(mapping, name).into_iter().chain([name.to_owned()]));
    shared.chain(own.flatten().map(|name| normalize_name(name))).collect()
}

/// Refuses to select rows by how they came out, which can give any result. Says whether the rows
/// were limited to those that have a label, for jobs that `take_labelled_rows`.
pub(crate) fn check_outcomes(
    mapping: &Mapping,
    selection: &Selection,
    take_labelled_rows: bool,
) -> Result<bool, Error> {
    let (outcomes, labels) = (outcome_columns(mapping), sources(mapping, column::GROUND_TRUTH));
    let mut selected = selection.filters.iter().filter(|(name, _)| {
        let is_outcome =
            |source: &String| outcomes.iter().any(|outcome| are_of_one_field(outcome, source));
        is_outcome(name) || sources(mapping, name).iter().any(is_outcome)
    });
    let is_limited = selected.clone().next().is_some();
    let is_labelled_sample = |name: &String, value: &str| {
        take_labelled_rows
            && value.trim() == Scope::ANY
            && (name == column::GROUND_TRUTH || labels.contains(name))
    };
    match selected.find(|(name, value)| !is_labelled_sample(name, value)) {
        None => Ok(is_limited),
        Some((name, _)) => Err(Error::request(
            format!("rows are selected by `{name}`"),
            "a choice of rows by their label or verdict can give any result; select by another column",
        )),
    }
}

/// The columns that a mapping leaves unused, and that are like one that it takes verdicts or scores from.
pub(crate) fn rival_columns(
    dataset: &laas_evalset::Dataset,
    mapping: &Mapping,
) -> Result<Vec<String>, Error> {
    let own = mapping
        .verifiers
        .values()
        .filter_map(|own| own.verdict.as_deref().or(own.score.as_deref()));
    let outputs = match mapping.threshold {
        Some(_) => &[column::SCORE][..],
        None => &[column::VERDICT, column::SCORE],
    };
    let mapped = outputs.iter().flat_map(|output| sources(mapping, output));
    let picked = own.map(normalize_name).chain(mapped).find(|name| !outputs.contains(&&**name));
    let mut alike = picked.map(|name| dataset.columns_like(&name)).transpose()?.unwrap_or_default();
    let used = outcome_columns(mapping);
    alike.retain(|name| !used.contains(name) && !column::ALL.contains(&name.as_str()));
    Ok(alike)
}
