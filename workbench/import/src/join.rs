//! Joins a separate file of labels onto the results.
//!
//! Every result keeps its row: one with no label is unlabelled. A label with no result is a case
//! that the verifier may have let through, so it is an error unless the mapping allows it.

use std::sync::{Arc, OnceLock};

use arrow_array::{Array, ArrayRef, UInt32Array, new_null_array};
use arrow_schema::DataType;
use arrow_select::concat::concat;
use arrow_select::take::take;
use itertools::Itertools;
use laas_counts::canonical::{could_be_same, folded};
use laas_evalset::{
    INPUT_DIGEST, Names, ScanError, Source, column, may_hold_inputs, may_hold_versions,
    normalize_name, resembles, stored,
};
use laas_evidence::Digest;
use polars_core::prelude::{
    Column, DataFrame, IntoColumn, PolarsResult, StringChunked, StringChunkedBuilder,
};
use polars_ops::frame::DataFrameJoinOps;

use crate::cells::{
    Batch, check_constant, composite, filled, find_column, for_each_batch, has_column, unusable,
};
use crate::coverage::Coverage;
use crate::derived::{Derived, Recipe};
use crate::mapping::without_file_prefix;
use crate::{Fault, ImportError, LabelsFile, Mapping, resaved_ids};

/// A joined source's column that is missing where a row matched no label.
pub(crate) const MATCHED: &str = "labels_position";

/// A labels file. Each column is read whole when it is first needed.
struct Labels {
    source: Box<dyn Source>,
    columns: Vec<OnceLock<ArrayRef>>,
}

impl Labels {
    fn column(&self, at: usize) -> Result<ArrayRef, ScanError> {
        let held = self.columns.get(at);
        if let Some(known) = held.and_then(OnceLock::get) {
            return Ok(Arc::clone(known));
        }
        let parts: Vec<_> = self.source.values(&[at]).flatten_ok().try_collect()?;
        let whole = match parts.iter().map(AsRef::as_ref).collect::<Vec<_>>().as_slice() {
            [] => new_null_array(&DataType::Utf8View, 1),
            parts => concat(parts).map_err(|cause| unusable(self.source.as_ref(), at, cause))?,
        };
        drop(held.map(|held| held.set(Arc::clone(&whole))));
        Ok(whole)
    }
}

/// The results with the labels' columns added, and how many labels matched none of them.
pub(crate) fn join(
    results: Vec<Box<dyn Source>>,
    source: Box<dyn Source>,
    file: &LabelsFile,
    mapping: &Mapping,
    filtered: &[&str],
) -> Result<(Vec<Box<dyn Source>>, usize), ImportError> {
    let labels =
        Arc::new(Labels { columns: vec![OnceLock::new(); source.columns().len()], source });
    let (source, mut on) = (labels.source.as_ref(), mapping.join_columns());
    let mut names = if file.keys.is_empty() { on.clone() } else { file.keys.iter().collect() };
    let gives_truth = check_something_is_joined(&results, source, &names, mapping, filtered)?;
    for (ours, theirs) in owner_keys(&results, source, mapping).into_iter().filter(|_| gives_truth)
    {
        if !on.iter().any(|key| normalize_name(key) == normalize_name(ours)) {
            on.push(ours);
            names.push(theirs);
        }
    }
    // Labels that name their actor say nothing of the one that the mapping gives every row.
    if let Some(actor) = mapping.constant(column::ACTOR_ID) {
        let fix = "use the labels of this actor's actions";
        check_constant(source, column::ACTOR_ID, actor, ("the results' actor", fix))?;
    }
    let label_keys = keys(source, &names)?;
    check_label_keys(source, &names, &label_keys)?;

    let (mut joined, mut coverage) =
        (Vec::<Box<dyn Source>>::new(), Coverage::new(label_keys.len()));
    let (mut first_ids, mut unmatched) =
        (foldhash::HashMap::default(), foldhash::HashMap::default());
    for inner in results {
        let owners = |sources: Vec<&str>| {
            let sources: Vec<_> = sources
                .into_iter()
                .filter(|name| !on.contains(name) && has_column(inner.as_ref(), name))
                .collect();
            (!sources.is_empty()).then(|| keys(inner.as_ref(), &sources)).transpose()
        };
        // With labels joined on `id`, the rest of the id `id,run` says which repeat a row is.
        let id = mapping.sources_of(column::ACTION_ID);
        let rest_of_id = id.iter().copied().filter(|_| on.iter().any(|key| id.contains(key)));
        let repeats =
            [column::ACTOR_ID, column::EPOCH].into_iter().flat_map(|name| mapping.sources_of(name));
        let (verifiers, repeats) = (
            owners(mapping.sources_of(column::VERIFIER_ID))?,
            owners(repeats.chain(rest_of_id).collect())?,
        );
        let is_clustered = mapping.sources_of(column::CLUSTER).iter().all(|name| {
            has_column(inner.as_ref(), without_file_prefix(name))
                || has_column(source, without_file_prefix(name))
        });
        let ids = owners(id)?.filter(|_| gives_truth && !is_clustered && !mapping.is_recorded);
        let result_keys = keys(inner.as_ref(), &on)?;
        let matches = match_rows(result_keys.clone(), &label_keys)
            .map_err(|cause| Fault::malformed("a table to join", cause).in_file(inner.name()))?;
        for (row, at) in matches.iter().enumerate() {
            let owner = [&verifiers, &repeats]
                .map(|names| names.as_ref().and_then(|names| names.get(row)).unwrap_or_default());
            coverage.note(owner, at);
            if let Some(key) = result_keys
                .get(row)
                .filter(|_| at.is_none() && file.allow_unused && !mapping.is_recorded)
            {
                unmatched
                    .insert(folded(key).into_owned(), (key.to_owned(), inner.place(row as u64)));
            }
            let id = ids.as_ref().and_then(|ids| ids.get(row));
            if let Some((at, id)) = at.zip(id)
                && *first_ids.entry(at).or_insert_with(|| id.to_owned()) != id
            {
                let key = label_keys.get(at as usize).unwrap_or_default().to_owned();
                return Err(ImportError::SharedLabel { key, place: inner.place(row as u64) });
            }
        }
        let shaping =
            [column::CLUSTER, column::CT].into_iter().flat_map(|name| mapping.sources_of(name));
        // Ids such as row numbers match in any two sets, but inputs do not.
        let inputs = mapping.sources_of(column::INPUT);
        let inputs = inner.columns().iter().map(String::as_str).filter(|name| {
            let name = normalize_name(name);
            let is_within = |outer: &&str| name.split('.').next() == Some(&normalize_name(outer));
            !mapping.is_recorded
                && (inputs.iter().any(is_within)
                    || name == INPUT_DIGEST && inputs == [column::INPUT])
        });
        let alike = shaping.chain(filtered.iter().copied()).chain(inputs).map(|name| [name; 2]);
        // The labels file can have the eval set's own name for a column that the results need mapped.
        let mapped = [column::CLUSTER, column::CT, column::INPUT].into_iter().filter_map(|name| {
            let [own] = mapping.sources_of(name)[..] else { return None };
            (!mapping.is_recorded && own != name && own == without_file_prefix(own))
                .then_some([own, name])
        });
        let parties = parties_of_outputs(inner.as_ref(), source, mapping).map(|name| [name; 2]);
        for names in alike.chain(mapped).chain(parties).chain(lookalikes(inner.as_ref(), mapping)) {
            check_agreement(inner.as_ref(), &labels, &matches, names)?;
        }
        joined.push(Box::new(with_labels(inner, &labels, matches, mapping, &on)?));
    }
    let (verifier, unused) = coverage.worst();
    let count = unused.len();
    for (ours, theirs) in on.iter().zip(&names).filter(|_| count > 0) {
        let results = resaved_ids::columns(joined.iter().map(AsRef::as_ref), ours);
        resaved_ids::check(
            &[results, resaved_ids::columns([source].into_iter(), theirs)].concat(),
            true,
        )?;
    }
    let mut respelled = unused.iter().filter_map(|&at| {
        let key = label_keys.get(at)?;
        Some((key, at, unmatched.remove(&*folded(key))?))
    });
    if let Some((key, at, (id, result))) = respelled.next() {
        let places = Box::new((result, source.place(at as u64)));
        return Err(ImportError::ResavedIds {
            ids: [id, key.to_owned()],
            how: "may be one value, saved in two ways",
            places,
        });
    }
    match unused.first().copied().filter(|_| !file.allow_unused) {
        Some(at) => Err(ImportError::UnusedLabels {
            verifier,
            count,
            key: label_keys.get(at).unwrap_or_default().to_owned(),
            first: source.place(at as u64),
        }),
        None => Ok((joined, count)),
    }
}

/// Refuses labels of which no column is used. Says whether they give the ground truth.
fn check_something_is_joined(
    results: &[Box<dyn Source>],
    source: &dyn Source,
    names: &[&str],
    mapping: &Mapping,
    filtered: &[&str],
) -> Result<bool, ImportError> {
    let in_results = |name: &str| {
        name.starts_with("results.") || results.iter().any(|own| has_column(own.as_ref(), name))
    };
    let gives_truth = !mapping.sources_of(column::GROUND_TRUTH).into_iter().all(in_results);
    let mut read = mapping
        .mentioned_columns()
        .chain(column::ALL)
        .chain([column::INPUT])
        .chain(filtered.iter().copied());
    let is_added = |name: &str| {
        has_column(source, without_file_prefix(name)) && !in_results(name) && !names.contains(&name)
    };
    let is_in_both = mapping
        .sources_of(column::GROUND_TRUTH)
        .iter()
        .any(|name| has_column(source, without_file_prefix(name)));
    if !gives_truth && !is_in_both && !mapping.is_recorded && !read.any(is_added) {
        return Err(Fault::NothingJoined.in_file(source.name()));
    }
    Ok(gives_truth)
}

/// The columns that say whose a verifier's outputs are, where it is the labels file that has those.
fn parties_of_outputs<'a>(
    results: &dyn Source,
    labels: &'a dyn Source,
    mapping: &'a Mapping,
) -> impl Iterator<Item = &'a str> {
    let outputs = [column::VERDICT, column::SCORE, column::VERIFIER_TRUTH];
    let mut outputs = outputs.into_iter().flat_map(|name| mapping.sources_of(name));
    let is_joined = |name: &str| {
        name.starts_with("labels.") || has_column(labels, name) && !has_column(results, name)
    };
    let gives_outputs = !mapping.is_recorded && outputs.any(is_joined);
    let parties = [column::VERIFIER_ID, column::VERIFIER_VERSION, column::ACTOR_ID, column::EPOCH];
    let versions = labels.columns().iter().map(String::as_str).filter(|name| {
        may_hold_versions(name) && !mapping.sources_of(column::VERIFIER_VERSION).is_empty()
    });
    let parties = parties.into_iter().flat_map(|name| mapping.sources_of(name));
    parties.chain(versions).filter(move |_| gives_outputs)
}

/// The results' columns that may name their actor or hold their input, each with a column of the labels
/// that would say the same. Naming the columns to join on rules them out.
fn lookalikes<'a>(
    results: &'a dyn Source,
    mapping: &'a Mapping,
) -> impl Iterator<Item = [&'a str; 2]> {
    let is_open =
        !mapping.is_recorded && mapping.labels.as_ref().is_some_and(|file| file.on.is_empty());
    let names = results.columns().iter().map(String::as_str).filter(move |_| is_open);
    names
        .flat_map(|name| {
            let is_actor = name != column::ACTOR_ID
                && (resembles(name, column::ACTOR_ID)
                    || Names::of(&normalize_name(name)) == Some(Names::ActorModel));
            let is_input =
                may_hold_inputs(name) && mapping.sources_of(column::INPUT) == [column::INPUT];
            [
                (is_actor || is_input).then_some([name; 2]),
                is_actor.then_some([name, column::ACTOR_ID]),
            ]
        })
        .flatten()
}

/// The actor's and the epoch's columns, in the results and in the labels. A ground truth that is
/// marked as of one actor or epoch says nothing of another's action.
fn owner_keys<'a>(
    results: &[Box<dyn Source>],
    labels: &'a dyn Source,
    mapping: &'a Mapping,
) -> Vec<(&'a str, &'a str)> {
    let in_results = |name: &str| results.iter().any(|source| has_column(source.as_ref(), name));
    let pairs = [column::ACTOR_ID, column::EPOCH].into_iter().flat_map(|name| {
        mapping.sources_of(name).into_iter().filter_map(move |ours| {
            // Naming the columns to join on rules out those that are only named alike.
            let is_open = !mapping.is_recorded
                && mapping.labels.as_ref().is_some_and(|file| file.on.is_empty());
            let alike = labels.columns().iter().filter(|held| is_open && resembles(held, name));
            let theirs = [ours, name]
                .into_iter()
                .chain(alike.map(String::as_str))
                .find(|theirs| has_column(labels, theirs))?;
            Some((ours, theirs))
        })
    });
    pairs.filter(|(ours, _)| in_results(ours)).collect()
}

/// Where both files have a column that shapes the set, they must not tell two stories of one case.
fn check_agreement(
    results: &dyn Source,
    labels: &Labels,
    matches: &UInt32Array,
    [ours, theirs]: [&str; 2],
) -> Result<(), ScanError> {
    let (Ok(ours), Ok(theirs)) =
        (find_column(results, ours), find_column(labels.source.as_ref(), theirs))
    else {
        return Ok(());
    };
    // A record is compared by its fields, which are columns too.
    if [results.data_type(ours), labels.source.data_type(theirs)]
        .iter()
        .flatten()
        .any(DataType::is_nested)
    {
        return Ok(());
    }
    let stated = stored::text(&labels.column(theirs)?)
        .map_err(|cause| unusable(labels.source.as_ref(), theirs, cause))?;
    for_each_batch(results, &[ours], |batch| {
        let cells = batch.cells(ours)?;
        let (text, matches) = (cells.text()?, matches.slice(batch.start as usize, batch.rows));
        for (row, (cell, at)) in text.iter().zip(&matches).enumerate() {
            let other = filled(
                at.filter(|&at| stated.is_valid(at as usize)).map(|at| stated.value(at as usize)),
            );
            if let Some((cell, _)) = cell.zip(other).filter(|(a, b)| a != b && !could_be_same(a, b))
            {
                let fix = "check that these labels are of these results; `results.NAME` or `labels.NAME` chooses one column";
                return Err(cells.refuse(row, cell, "what the labels file has for that case", fix));
            }
        }
        Ok(())
    })
}

fn keys(source: &dyn Source, names: &[&str]) -> Result<StringChunked, ScanError> {
    let columns = names.iter().map(|name| find_column(source, name));
    let columns = columns.collect::<Result<Vec<_>, _>>()?;
    let mut keys = StringChunkedBuilder::new("key".into(), 0);
    for_each_batch::<ScanError>(source, &columns, |batch| {
        composite(&batch, &columns, false)?.iter().for_each(|key| keys.append_option(key));
        Ok(())
    })?;
    Ok(keys.finish())
}

fn check_label_keys(
    source: &dyn Source,
    names: &[&str],
    keys: &StringChunked,
) -> Result<(), ImportError> {
    let mut seen = foldhash::HashMap::default();
    for (key, at) in keys.iter().zip(0..) {
        let missing =
            || ScanError::MissingValue { place: source.place(at), column: names.join(",") };
        let key = key.ok_or_else(missing)?;
        if let Some(earlier) = seen.insert(key, at) {
            let (first, second) = (source.place(earlier), source.place(at));
            return Err(ImportError::RepeatedLabel { key: key.to_owned(), first, second });
        }
    }
    Ok(())
}

/// Each result's position among the labels, whose keys are all different.
fn match_rows(results: StringChunked, labels: &StringChunked) -> PolarsResult<UInt32Array> {
    let numbered = |keys: Column, name: &str| {
        DataFrame::new_infer_height(vec![keys])?.with_row_index(name.into(), None)
    };
    let mut matches = vec![None; results.len()];
    let results = numbered(results.into_column(), "result")?;
    let pairs =
        results.inner_join(&numbered(labels.clone().into_column(), "label")?, ["key"], ["key"])?;
    let (results, labels) = (pairs.column("result")?.u32()?, pairs.column("label")?.u32()?);
    for (result, label) in results.into_no_null_iter().zip(labels.into_no_null_iter()) {
        matches.get_mut(result as usize).into_iter().for_each(|found| *found = Some(label));
    }
    Ok(matches.into())
}

/// A name that both files use means the results' column. `labels.` or `results.` before it chooses.
fn with_labels(
    inner: Box<dyn Source>,
    held: &Arc<Labels>,
    matches: UInt32Array,
    mapping: &Mapping,
    on: &[&str],
) -> Result<Derived, ImportError> {
    let (results, labels) = (inner.as_ref(), held.source.as_ref());
    let in_both = |name: &str| has_column(results, name) && has_column(labels, name);
    let is_key = |name: &str| on.iter().any(|key| normalize_name(key) == normalize_name(name));
    if let Some(truth) = mapping.sources_of(column::GROUND_TRUTH).into_iter().find(|n| in_both(n)) {
        let file = results.name().to_owned();
        return Err(ImportError::ColumnInBoth { file, column: truth.to_owned() });
    }
    let matched = move |batch: &Batch| matches.slice(batch.start as usize, batch.rows);
    let added = || {
        labels.columns().iter().enumerate().map(|(at, name)| {
            let (held, matched) = (Arc::clone(held), matched.clone());
            let make = move |batch: &Batch| {
                take(&held.column(at)?, &matched(batch), None)
                    .map_err(|cause| unusable(held.source.as_ref(), at, cause))
            };
            (name.clone(), Recipe::new(Vec::new(), make))
        })
    };
    let shared = Recipe::copies(results).filter(|(name, _)| in_both(name) && !is_key(name));
    let mut recipes: Vec<_> = (added().filter(|(name, _)| !has_column(results, name)))
        .chain(shared.map(|(name, recipe)| (format!("results.{name}"), recipe)))
        .chain(added().map(|(name, recipe)| (format!("labels.{name}"), recipe)))
        .collect();
    recipes.push((
        MATCHED.to_owned(),
        Recipe::new(Vec::new(), move |batch| Ok(Arc::new(matched(batch)))),
    ));
    let held = Arc::clone(held);
    Ok(Derived::adding(inner, recipes.into_iter()).with_digest(move |results| {
        Ok(Digest::of_json(&(results, held.source.digest(&|| false)?)))
    }))
}
