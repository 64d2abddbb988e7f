//! Proving that recorded numbers follow from the data.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use laas_counts::Origin;
use laas_engine::backtest::{self, Backtest};
use laas_engine::independence::{self, Independence};
use laas_engine::negative::{self, NegativeSuite};
use laas_engine::search::Search;
use laas_engine::tune::{Aim, Tuning};
use laas_engine::{Estimate, Verdict};
use laas_evalset::{Dataset, Query, Reading, column};
use laas_evidence::{EvidenceId, EvidenceKind};
use laas_policy::Bundle;
use laas_registry::{Entry, Event, Snapshot};
pub use laas_results::Recomputed;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::analysis::{Results, independence_reading, sliced_columns};
use crate::files::folder_of;
use crate::qualify::Plan;
use crate::search::Searcher;
use crate::verification::{content, first_recorded, typed};
use crate::{Error, Mapping, tuning};

/// Platforms differ in the last digits of a logarithm.
const RELATIVE_ERROR: f64 = 1e-9;
/// Wording may improve between versions without a result being any different.
const PROSE: [&str; 2] = ["notes", "message"];
/// The kinds of evidence that hold no numbers of their own.
const NOT_COMPUTED: [EvidenceKind; 4] =
    [EvidenceKind::Audit, EvidenceKind::Dossier, EvidenceKind::Bundle, EvidenceKind::Rules];

/// Makes results again, a dossier standing for all that it cites.
///
/// Data is recognised by its digest, and a count table by its query, among `data`, taken together or one by one. Without `data`,
/// the files that the recorded plan names now, under `workspace`, are tried.
pub fn recompute(
    snapshot: &Snapshot,
    ids: &[EvidenceId],
    data: &[PathBuf],
    workspace: &Path,
) -> Result<Results<Recomputed>, Error> {
    let mut wanted = BTreeSet::new();
    for &id in ids {
        let cited = first_recorded(snapshot, id).filter(|_| id.kind == EvidenceKind::Dossier);
        wanted.extend(cited.map_or(vec![id], |entry| entry.event.evidence()));
    }
    wanted.retain(|id| !NOT_COMPUTED.contains(&id.kind));
    let results = wanted.into_iter().map(|id| recompute_one(snapshot, id, data, workspace));
    Ok(Results::new(results.collect::<Result<_, _>>()?, |result| result.verdict))
}

fn recompute_one(
    snapshot: &Snapshot,
    id: EvidenceId,
    data: &[PathBuf],
    workspace: &Path,
) -> Result<Recomputed, Error> {
    let (stored, origin) = (content(snapshot, id)?, typed::<Origin>(snapshot, id)?);
    // The count table that the plan names would only agree with itself.
    if let Some(counted) = origin.counted_by.as_ref().filter(|_| data.is_empty()) {
        let differences = vec![format!(
            "{counted}: run the query in its `counted_by` again, and give the result with `--data`"
        )];
        return Ok(Recomputed { evidence_id: id, verdict: Verdict::Indeterminate, differences });
    }
    let entry = first_recorded(snapshot, id);
    let plan = entry.and_then(|entry| match &entry.event {
        Event::Attempted(attempt) => Some(workspace.join(attempt.plan.as_ref()?)),
        _ => None,
    });
    let searched = entry.and_then(|entry| match &entry.event {
        Event::Searched(record) => {
            Some(Vec::from_iter(record.data.iter().map(|path| workspace.join(path))))
        }
        _ => None,
    });
    // A folder may be one set, or hold several.
    let folders = data.iter().filter(|path| path.is_dir());
    let within = folders.flat_map(|folder| laas_evalset::find_files(folder).unwrap_or_default());
    let mut files: Vec<_> = data.iter().cloned().chain(within.map(|file| file.path)).collect();
    let (base, candidates) = match (data, &plan) {
        ([], Some(path)) => {
            let sections = Plan::load(path).map(|plan| plan.sections).unwrap_or_default();
            let labels = sections.values().filter_map(|s| s.input.mapping.labels.as_ref());
            files.extend(labels.map(|labels| labels.file.clone()));
            let kept = vec![crate::running::results_path(path, origin.dataset_sha256)];
            let audited = stored.pointer("/audit/design/name").and_then(Value::as_str);
            let pool =
                audited.and_then(|name| crate::audit::pool_of(workspace, name)).unwrap_or_default();
            (
                folder_of(path),
                sections
                    .into_values()
                    .map(|planned| planned.input.paths)
                    .chain([kept, pool])
                    .collect(),
            )
        }
        ([], None) if let Some(paths @ [first, ..]) = searched.as_deref() => {
            (folder_of(first), vec![paths.to_vec()])
        }
        _ => (
            Path::new("."),
            [data.to_vec()]
                .into_iter()
                .chain(files.iter().map(|path| vec![path.clone()]))
                .collect::<Vec<_>>(),
        ),
    };
    let mapping = Mapping::recorded_as(origin.mapping.as_deref().unwrap_or_default(), base)?;
    let mappings = mapping.with_labels_among(&files);
    let filtered: Vec<_> = origin.selection.filters.keys().map(String::as_str).collect();
    let mut opened = candidates.iter().filter(|paths| !paths.is_empty()).flat_map(|paths| {
        mappings.iter().filter_map(|m| laas_import::open_with(paths, &[], m, &filtered).ok())
    });
    let is_its_data = |dataset: &Dataset| match &origin.counted_by {
        Some(counted) => {
            let table = dataset.count_table().ok().flatten();
            table.is_some_and(|table| table.counted_by().is_ok_and(|by| by == **counted))
        }
        None => dataset.digest().is_ok_and(|digest| digest == origin.dataset_sha256),
    };
    let Some(dataset) = opened.find(is_its_data) else {
        let differences = vec![match origin.counted_by {
            Some(_) => "no data given is a whole result of its query".to_owned(),
            None => format!("no data given has the digest {}", origin.dataset_sha256),
        }];
        return Ok(Recomputed { evidence_id: id, verdict: Verdict::Indeterminate, differences });
    };

    let bundle = bundle_before(snapshot, entry.map_or(0, |entry| entry.sequence))?;
    let mut differences = Vec::new();
    let is_first_format = entry.is_some_and(Entry::is_first_format);
    let mut fresh = make_again(snapshot, id, (&dataset, !is_first_format), origin, &bundle)?;
    // Evidence from before abstentions were counted apart has them among its false blocks.
    if let (None, Some(both), Some(fields)) = (
        stored.get("not_passed_rate"),
        fresh.get("not_passed_rate").cloned(),
        fresh.as_object_mut(),
    ) {
        fields.insert("false_block_rate".to_owned(), both);
    }
    compare(
        "",
        &stored,
        &if is_first_format { as_first_stored(fresh) } else { fresh },
        &mut differences,
    );
    Ok(Recomputed {
        evidence_id: id,
        verdict: if differences.is_empty() { Verdict::Pass } else { Verdict::Fail },
        differences,
    })
}

/// The policy that was in force when an event was recorded.
fn bundle_before(snapshot: &Snapshot, sequence: u64) -> Result<Bundle, Error> {
    let mut earlier =
        snapshot.ledger().entries().iter().rev().filter(|entry| entry.sequence < sequence);
    let pinned = earlier.find_map(|entry| {
        if let Event::BundlePinned { bundle, .. } = entry.event { Some(bundle) } else { None }
    });
    let id = pinned.ok_or(laas_gate::GateError::NoBundle)?;
    Bundle::parse(&content(snapshot, id)?.to_string())
        .map_err(|cause| Error::in_file(Path::new(&id.to_string()), &cause))
}

/// A result as events of version 1 hold it: rates unweighted and at their worst, and further cases
/// counted in rows.
fn as_first_stored(mut result: Value) -> Value {
    let Some(fields) = result.as_object_mut() else { return result };
    if let Some(rows) = fields.remove("more_clean_rows") {
        fields.insert("more_clean_cases".to_owned(), rows);
    }
    for field in fields.values_mut() {
        if let Ok(estimate) = Estimate::deserialize(&*field) {
            let [events, cases] =
                [estimate.events, estimate.cases].map(|rows| rows + estimate.unresolved);
            let rate = (cases > 0).then(|| events as f64 / cases as f64);
            let upper = estimate.unweighted_upper.unwrap_or(estimate.upper);
            *field = json!({"events": events, "cases": cases, "rate": rate, "upper": upper});
        }
    }
    result
}

/// Events of version 1 did not look for copied inputs.
fn make_again(
    snapshot: &Snapshot,
    id: EvidenceId,
    (dataset, finds_copies): (&Dataset, bool),
    origin: Origin,
    bundle: &Bundle,
) -> Result<Value, Error> {
    let query = |reading, tier, slice_by| Query {
        reading,
        selection: origin.selection.clone(),
        tier,
        slice_by,
        listed: 0,
    };
    let count = |query: &Query| {
        let mut counts = dataset.count(query)?;
        counts
            .groups
            .iter_mut()
            .filter(|_| !finds_copies)
            .for_each(|group| group.without_copies = None);
        Ok::<_, Error>(counts)
    };
    Ok(match id.kind {
        EvidenceKind::Backtest => {
            let Backtest { verifier_id, ct, slices, settings, audit, .. } = typed(snapshot, id)?;
            if let Some(record) = audit {
                let audit = crate::audit::replay(dataset, record.design, &record.steps)?;
                return Ok(json!(audit.backtest(ct, settings.alpha, bundle)?.content));
            }
            let columns: Vec<_> = slices.into_iter().map(|slice| slice.column).collect();
            let counts =
                count(&query(Reading::Verdicts, None, sliced_columns(&columns, &settings)))?;
            json!(backtest::one(&counts, verifier_id.as_deref(), ct, bundle, &settings)?.content)
        }
        EvidenceKind::Independence => {
            let Independence { verifier_id, settings, .. } = typed(snapshot, id)?;
            let counts = count(&query(independence_reading(settings), None, Vec::new()))?;
            json!(independence::one(&counts, verifier_id.as_deref(), bundle, settings)?.content)
        }
        EvidenceKind::NegativeSuite => {
            let NegativeSuite { origins, settings, .. } = typed(snapshot, id)?;
            let sliced = [column::STRATUM].into_iter().chain(origins.map(|_| negative::ORIGIN));
            let counts =
                count(&query(Reading::PooledVerdicts, None, sliced.map(str::to_owned).collect()))?;
            json!(negative::judge(&counts, &settings)?.content)
        }
        EvidenceKind::Search => {
            let Search { ct: tier, settings, level, .. } = typed(snapshot, id)?;
            let searcher = Searcher {
                dataset,
                mapping: &Mapping::recorded_as(
                    origin.mapping.as_deref().unwrap_or_default(),
                    ".".as_ref(),
                )?,
                selection: &origin.selection,
                tier,
                bundle,
                settings: &settings,
            };
            json!(searcher.find(searcher.read()?, level.attempt)?.content)
        }
        EvidenceKind::Tuning => {
            let Tuning { verifier_id, ct, lower_is_better, min_throughput, settings, .. } =
                typed(snapshot, id)?;
            let cases =
                dataset.cases(&query(Reading::Scores, Some(ct), sliced_columns(&[], &settings)))?;
            let aim = Aim { lower_is_better, min_throughput };
            let tune = |cases| tuning::tune_one(&cases, aim, (ct, bundle, &settings));
            let tuned: Vec<_> = cases.by_verifier()?.into_iter().map(tune).try_collect()?;
            let own = tuned.into_iter().find(|result| result.verifier_id == verifier_id);
            json!(own.map(|result| result.content))
        }
        EvidenceKind::Audit
        | EvidenceKind::Dossier
        | EvidenceKind::Bundle
        | EvidenceKind::Rules => Value::Null,
    })
}

/// Counts must be equal, and other numbers nearly so.
fn compare(path: &str, stored: &Value, fresh: &Value, differences: &mut Vec<String>) {
    match (stored, fresh) {
        (Value::Object(stored), Value::Object(fresh)) => {
            for (key, value) in stored.iter().filter(|(key, _)| !PROSE.contains(&key.as_str())) {
                compare(
                    &format!("{path}/{key}"),
                    value,
                    fresh.get(key).unwrap_or(&Value::Null),
                    differences,
                );
            }
        }
        (Value::Array(stored), Value::Array(fresh)) if stored.len() == fresh.len() => {
            for (at, (stored, fresh)) in stored.iter().zip(fresh).enumerate() {
                compare(&format!("{path}/{at}"), stored, fresh, differences);
            }
        }
        _ => {
            let numbers = stored.as_f64().zip(fresh.as_f64()).filter(|_| fresh.is_f64());
            if stored != fresh
                && !numbers.is_some_and(|(a, b)| (a - b).abs() <= RELATIVE_ERROR * a.abs())
            {
                differences
                    .push(format!("{path} is recorded as {stored} and comes out as {fresh}"));
            }
        }
    }
}
