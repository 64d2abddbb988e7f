//! Which rows a user asked for.

use std::collections::BTreeSet;

use laas_counts::canonical::canonical;
use laas_counts::{Answer, Counts};
use laas_counts::{Scope, Selection};
use laas_engine::text::{count, counted};
use laas_evalset::{
    Cases, Dataset, Lacking, Names, Query, Reading, column, normalize_name, quoted_list,
};

use crate::analysis::Input;
use crate::outcome_columns::{check_outcomes, outcome_columns};
use crate::overlap::is_beyond_chance;
use crate::{Error, Mapping};

/// The choice in one spelling, so that equal requests give evidence with equal ids.
pub fn selection(
    verifier: Option<&str>,
    actor: Option<&str>,
    all_of: &[String],
    filters: &[(String, String)],
) -> Result<Selection, Error> {
    let spell = |text: &str| canonical(text).into_owned();
    let mut selection = Selection {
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
    // Picking a verifier by a filter is no way round the checks on the others' rows.
    let picked = selection.filters.get(column::VERIFIER_ID).filter(|it| *it != Scope::ANY);
    if all_of.is_empty()
        && picked.is_some()
        && selection.verifier.as_ref().is_none_or(|it| Some(it) == picked)
    {
        selection.verifier = selection.filters.remove(column::VERIFIER_ID);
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
    // The rows that were not picked may be of other versions.
    let mut dataset = dataset.clone();
    dataset.demands_mut().one_version = false;
    let counts = dataset.count(&query)?;
    let values = |column: &String| {
        let slices = counts.groups.iter().flat_map(|group| &group.slices);
        BTreeSet::from_iter(slices.filter(|it| it.column == *column).map(|it| &it.value)).len()
    };
    Ok(query.slice_by.iter().fold(1, |scopes, it| scopes.saturating_mul(values(it).max(1) as u64)))
}

/// Refuses a verifier's cases where the other verifiers' rows give them other labels, or show that
/// it lacks more wrong ones than chance would explain. `query` is the one that they were read with.
pub(crate) fn check_against_others(cases: &Cases, query: &Query) -> Result<(), Error> {
    let Lacking { wrong: [lacked, wrong], all: [gaps, all] } = cases.against_others(query)?;
    if !is_beyond_chance([lacked, wrong], [gaps, all]) {
        return Ok(());
    }
    let fault = format!(
        "the chosen verifiers have no row for {} of the set's {}, and for {} of its other cases",
        count(lacked),
        counted(wrong, "wrong action"),
        count(gaps - lacked)
    );
    let help = "run those cases too, and give a failed call a row with `error`; if they are not part of the sample, keep them in another file";
    Err(Error::request(fault, help))
}

/// A member has no version to select by, and a good version's rows would dilute a bad one's.
pub(crate) fn check_one_version_each(
    dataset: &Dataset,
    query: &Query,
    members: &[String],
) -> Result<(), Error> {
    for member in members.iter().filter(|_| dataset.has_column(column::VERIFIER_VERSION)) {
        let counts = dataset.count(&Query {
            reading: if query.reading == Reading::Attempts {
                Reading::Attempts
            } else {
                Reading::Outputs
            },
            selection: query.selection.clone().of_only(vec![member.clone()]),
            slice_by: vec![column::VERIFIER_VERSION.to_owned()],
            ..query.clone()
        })?;
        let versions = versions_in(&counts);
        if versions.len() > 1 {
            let fault =
                format!("`{member}` has rows of several versions: {}", quoted_list(versions));
            return Err(Error::request(fault, "keep only the version that will be run"));
        }
    }
    Ok(())
}

/// The values of the one column that is sliced by. Beside a named version, a verdict of none is
/// of another. A failed call often names none.
pub(crate) fn versions_in(counts: &Counts) -> BTreeSet<&str> {
    let slices = || counts.groups.iter().flat_map(|group| &group.slices);
    let mut versions = BTreeSet::from_iter(slices().filter_map(|slice| slice.value.as_deref()));
    let mut blank = slices().filter(|slice| slice.value.is_none());
    if !versions.is_empty()
        && blank.any(|slice| slice.sample.tally.count(|cell| cell.answer != Answer::Missing) > 0)
    {
        versions.insert("");
    }
    versions
}

/// Refuses a pass where a column that says whose the rows are has a value whose rows `fail` alone.
/// One party's good rows must not hide another's failure.
pub(crate) fn check_none_fails_alone(
    (input, dataset): (&Input, &Dataset),
    is_wanted: fn(Names) -> bool,
    fails: impl Fn(&Input) -> bool,
) -> Result<(), Error> {
    /// A column with more values than this names people, or holds text.
    const MOST_PARTIES: usize = 100;
    let outcomes = outcome_columns(&input.mapping);
    let names = dataset.sources().iter().flat_map(|it| it.columns()).map(|it| normalize_name(it));
    let is_of_a_party = |name: &String| {
        !column::ALL.contains(&name.as_str())
            && name != column::VERIFIER_VERSION
            && !outcomes.contains(name)
            && !input
                .mapping
                .columns
                .iter()
                .any(|(own, from)| normalize_name(own) == *name && from.is_empty())
            && Names::of(name).is_some_and(is_wanted)
    };
    for name in BTreeSet::from_iter(names.filter(is_of_a_party)) {
        let count = |reading| dataset.count(&input.query(reading, None, vec![name.clone()])).ok();
        let Some(counts) = [Reading::PooledVerdicts, Reading::Attempts].into_iter().find_map(count)
        else {
            continue;
        };
        let values = versions_in(&counts);
        if values.contains("") && values.len() <= MOST_PARTIES {
            let help = format!("fill it in, or add `--column {name}=` if all are one party's");
            return Err(Error::request(format!("`{name}` does not say whose some rows are"), help));
        }
        // It may be a copy of the verdicts.
        let is_a_name = |it: &&&str| {
            (2..=MOST_PARTIES).contains(&values.len()) && Answer::from_label(it).is_none()
        };
        for &value in values.iter().filter(is_a_name) {
            let mut own = input.clone();
            own.selection.filters.insert(name.clone(), value.to_owned());
            if fails(&own) {
                let fault = format!("the rows whose `{name}` is `{value}` fail by themselves");
                return Err(Error::request(fault, format!("judge each with `--where {name}=…`")));
            }
        }
    }
    Ok(())
}
