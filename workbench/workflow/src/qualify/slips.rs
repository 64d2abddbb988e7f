//! What a plan's files hold against calling a deterministic check exact. One slip is enough, so all
//! their rows go on the record, whichever the plan selects and whatever it claims.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use laas_counts::{Answer, Cell, Counts, Sample, Scope, Selection};
use laas_evalset::{Query, Reading, column};
use laas_policy::VerifierKind;
use laas_registry::{Ledger, Slips};

use super::Plan;
use crate::analysis::Input;
use crate::{Error, folders};

/// With more values than this, a column is not recorded.
const MOST_VALUES: usize = 100;

/// The rows that an exact check cannot have: escapes, rows left undecided, and changed verdicts.
fn in_sample(sample: &Sample) -> u64 {
    let is_slip = |cell: Cell| {
        cell.escaped() || matches!(cell.answer, Answer::Abstain | Answer::Indeterminate)
    };
    sample.tally.count(is_slip) + sample.cases.flipped
}

pub(super) fn count(counts: &Counts) -> u64 {
    counts.groups.iter().map(|group| in_sample(&group.sample)).sum()
}

/// Those of the plan's verifier and of each member in one input, whose selection names them. Each
/// comes with where it lies, by the columns that any scope of this claim class has.
pub(super) fn find(input: &Input, plan: &Plan, ledger: &Ledger) -> Result<Vec<Slips>, Error> {
    let (claim, verifier) = (&plan.claim, &plan.claim.verifier);
    let checks = verifier.components().filter(|part| part.kind == VerifierKind::Deterministic);
    let checks = Vec::from_iter(checks);
    if checks.is_empty() {
        return Ok(Vec::new());
    }
    let dataset = input.open()?;
    let table = dataset.count_table()?;
    if table.is_none() && !dataset.has_column(column::VERDICT) {
        return Ok(Vec::new());
    }
    let has = |name: &&str| {
        table.as_ref().map_or_else(|| dataset.has_column(name), |table| table.has_column(name))
    };
    let of_class = ledger.qualifications().filter(|known| known.claim_class == claim.claim_class);
    let scopes = of_class.flat_map(|known| &known.attempts).map(|it| &it.attempt.scope);
    let columns = scopes.chain([&claim.scope]).flat_map(Scope::columns).filter(has);
    let columns = BTreeSet::from_iter(columns.map(str::to_owned));

    let mut all = Selection { actor: None, split: None, ..input.selection.clone() };
    all.filters.retain(|name, _| super::whose::picks_own_rows(name));
    if verifier.members.is_empty() && has(&column::VERIFIER_VERSION) {
        all.filters.insert(column::VERIFIER_VERSION.to_owned(), verifier.version.to_string());
    }
    let mut found = Vec::new();
    for check in checks {
        let member = Some(check.id.clone()).filter(|_| *check != verifier.whole);
        let selection = match &member {
            // A stack that was run as one has no rows of its members.
            Some(_) if all.all_of.is_empty() => continue,
            Some(id) => all.clone().of_only(vec![id.to_string()]),
            None => all.clone(),
        };
        let slice_by = columns.iter().cloned().collect();
        let query = Query { selection, ..input.query(Reading::PooledVerdicts, None, slice_by) };
        let counts = match &table {
            Some(table) => table.count(&query)?.0,
            None => dataset.count(&query)?,
        };
        let (files, rows) = (counts.origin.dataset_sha256, count(&counts));
        let within = whereabouts(&counts, &columns, &input.paths);
        found.extend((rows > 0).then_some(Slips { member, files, rows, within }));
    }
    Ok(found)
}

/// A scope that holds every slip.
fn whereabouts(counts: &Counts, columns: &BTreeSet<String>, paths: &[PathBuf]) -> Scope {
    let (mut within, paths) = (Scope::default(), Vec::from_iter(paths.iter().map(AsRef::as_ref)));
    for (column, values) in folders::partitions(Some(Path::new("")), &paths) {
        within.limit(&column, values.iter().map(String::as_str));
    }
    for column in columns {
        let slices = counts.groups.iter().flat_map(|group| &group.slices);
        let slices = slices.filter(|it| it.column == *column && in_sample(&it.sample) > 0);
        let values: Option<BTreeSet<_>> = slices.map(|it| it.value.as_deref()).collect();
        if let Some(values) = values.filter(|it| (1..=MOST_VALUES).contains(&it.len())) {
            within.limit(column, values);
        }
    }
    within
}
